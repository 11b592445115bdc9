//! From the rows of a file to tasks: each row is a task, a step, or data for a template.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, bail};
use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::draft::{Draft, TaskEntry};
use super::fault::InputFault;
use super::pipeline;
use super::row::{Row, Wanted};
use super::rows::{FileFormat, Rows, TaskFile};
use crate::config::Settings;
use crate::model::{Mode, Part, Slot, Template, is_name, is_valid_id};
use crate::support::fields::Fields;
use crate::support::secrets::shorten_unmasked;
use crate::support::text::{fold_key, some_of, suggest};

/// A sheet may have such a column for its own reasons, as `check` for ticking rows off.
const POTENT_COLUMNS: [(&str, &str); 3] = [
    ("check", "is run as a shell command"),
    ("baseurl", "is where requests and your key are sent"),
    ("keyenv", "names the variable that is sent as the key"),
];

pub(crate) fn read_batch(mut file: TaskFile, template: Option<&str>) -> Result<Draft> {
    let columns = template.map(placeholders).transpose()?.unwrap_or_default();
    let (entries, warnings) = match template {
        Some(template) => (fill_template(&mut file, template, &columns)?, Vec::new()),
        None => read_tasks(&file.rows(Wanted::Tasks)?)?,
    };
    Ok(Draft { columns, warnings, ..from_file(file, Draft::new(Mode::Parallel, entries)) })
}

pub(crate) fn read_chain(mut file: TaskFile) -> Result<Draft> {
    let rows = file.rows(Wanted::Tasks)?;
    let Some((source, root)) = rows.pipeline()? else {
        let (entries, warnings) = read_tasks(&rows)?;
        return Ok(Draft { warnings, ..from_file(file, Draft::new(Mode::Chain, entries)) });
    };
    let (header, steps) = pipeline::read(&source, root)?;
    let source = Some(source);
    Ok(Draft { header, source, ..from_file(file, Draft::of_steps(Mode::Chain, steps)) })
}

fn from_file(file: TaskFile, draft: Draft) -> Draft {
    Draft { file: Some(file.name), folder: file.folder, ..draft }
}

fn read_tasks(rows: &Rows<'_>) -> Result<(Vec<TaskEntry>, Vec<String>)> {
    let mut entries = Vec::new();
    let mut ignored = BTreeSet::new();
    let mut potent = IndexMap::<_, IndexSet<String>>::new();
    rows.each(|Row { line, value }| {
        let entry = match (rows.format, value) {
            (FileFormat::Lines, Value::String(task)) => TaskEntry::written(None, task),
            // A sheet has columns of notes, and an empty cell sets nothing.
            (FileFormat::Csv | FileFormat::Tsv, Value::Object(row)) => {
                for (column, cell) in row.iter().filter(|(_, cell)| *cell != "") {
                    if let Some((_, effect)) =
                        POTENT_COLUMNS.iter().find(|(key, _)| *key == fold_key(column))
                    {
                        let cell = format!("`{}`", shorten_unmasked(&Template::spell(cell), 200));
                        potent.entry((column.clone(), effect)).or_default().insert(cell);
                    }
                }
                let cells = row.into_iter().filter(|(_, cell)| cell != "");
                let (data, settings): (Vec<_>, Vec<_>) =
                    cells.partition(|(column, _)| Settings::is_data_column(column));
                let mut fields = Fields::new(settings);
                let entry = TaskEntry::read(&mut fields)?;
                ignored.extend(fields.rest().into_iter().chain(data).map(|(column, _)| column));
                entry
            }
            (_, value) => TaskEntry::from_value(value)?,
        };
        entries.push(TaskEntry { line: Some(line), ..entry });
        Ok(())
    })?;
    let warning =
        |column| format!("{}: the column `{column}` is no task setting, and is ignored", rows.name);
    let notices = potent.into_iter().map(|((column, effect), cells)| {
        format!(
            "{}: the column `{column}` {effect}: {}. If it is a column of notes, rename it",
            rows.name,
            some_of(cells)
        )
    });
    Ok((entries, notices.chain(rows.warning()).chain(ignored.into_iter().map(warning)).collect()))
}

fn fill_template(
    file: &mut TaskFile,
    template: &str,
    columns: &[String],
) -> Result<Vec<TaskEntry>> {
    let mut entries = Vec::new();
    file.rows(Wanted::Columns(columns))?.each(|Row { line, value }| {
        let cells: Vec<_> =
            columns.iter().map(|column| cell(&value, column)).collect::<Result<_, _>>()?;
        let Some(label) = cells.iter().find(|cell| !cell.trim().is_empty()) else {
            bail!(InputFault::EmptyRow { columns: columns.join("`, `") });
        };
        let text = fill_from_row(template, &value)?;
        let id = cell(&value, "id").ok().filter(|id| !id.is_empty());
        entries.push(TaskEntry {
            id,
            description: Some(shorten_unmasked(label, 80)),
            line: Some(line),
            item: Some(value.to_string().into()),
            ..TaskEntry::ready(None, text)
        });
        Ok(())
    })?;
    // The data's own `id` names the tasks only if it can name them all.
    let mut ids = HashSet::new();
    if !entries
        .iter()
        .all(|entry| entry.id.as_deref().is_some_and(|id| is_valid_id(id) && ids.insert(id)))
    {
        for entry in &mut entries {
            entry.id = None;
        }
    }
    Ok(entries)
}

pub(crate) fn fill_from_row(template: &str, row: &Value) -> Result<Template> {
    Ok(Template::parse(template, |name| match cell(row, name) {
        Ok(text) => Ok(Some(Part::Text(text))),
        Err(problem) if is_name(name) => Err(problem),
        Err(_) => Ok(None),
    })?)
}

/// The names that the template fills in, leaving out those that it only escapes.
fn placeholders(template: &str) -> Result<Vec<String>> {
    let marked = Template::parse(template, |name| {
        anyhow::Ok(is_name(name).then(|| Part::Slot(Slot::Item(Some(name.to_owned())))))
    });
    let mut names = Vec::new();
    for slot in marked?.slots() {
        if let Slot::Item(Some(name)) = slot
            && !names.contains(name)
        {
            names.push(name.clone());
        }
    }
    if names.is_empty() {
        bail!(InputFault::TemplateIsConstant);
    }
    Ok(names)
}

fn cell(row: &Value, name: &str) -> Result<String, InputFault> {
    let Value::Object(columns) = row else {
        let problem = || InputFault::PlainLine { name: name.to_owned() };
        return (name == "item").then(|| Template::spell(row).into_owned()).ok_or_else(problem);
    };
    match Template::field(row, name) {
        Some(Value::Null) => Ok(String::new()),
        Some(value) => Ok(Template::spell(value).into_owned()),
        None if name == "item" => Ok(row.to_string()),
        None => {
            let suggestion = suggest(name, columns.keys().map(String::as_str));
            let columns = columns.keys().cloned().collect();
            Err(InputFault::UnknownField { name: name.to_owned(), columns, suggestion })
        }
    }
}
