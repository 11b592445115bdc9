//! A task file as rows, whatever its format.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Template, table};
use crate::support::files::{self, MIB};
use crate::support::yaml::{self, Rules};

const MAX_BYTES: usize = 256 * MIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Json,
    Jsonl,
    Yaml,
    Csv,
    Tsv,
    Lines,
}

pub(crate) struct TaskFile {
    pub(super) name: String,
    pub(super) folder: PathBuf,
    text: String,
    format: Option<Format>,
}

pub(super) struct Row {
    pub(super) line: Option<usize>,
    /// An object for a table's row, and text for a plain line.
    pub(super) value: Value,
}

/// The columns that the reader is looking for, which tell a table from plain lines.
#[derive(Clone, Copy)]
pub(super) enum Wanted<'a> {
    Tasks,
    Columns(&'a [String]),
}

impl Wanted<'_> {
    fn is_only_item(self) -> bool {
        matches!(self, Self::Columns(names) if names.iter().all(|name| name == "item"))
    }
}

impl TaskFile {
    /// `-` is stdin.
    pub(crate) fn open(path: &Path, format: Option<Format>) -> Result<Self> {
        if path == Path::new("-") {
            let bytes =
                files::read_limited(std::io::stdin(), 0, MAX_BYTES).context("cannot read stdin")?;
            return Ok(Self { format, ..Self::named("stdin", files::decode(bytes)) });
        }
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let format = format.or(match extension.as_str() {
            "json" => Some(Format::Json),
            "jsonl" | "ndjson" => Some(Format::Jsonl),
            "yaml" | "yml" => Some(Format::Yaml),
            "csv" => Some(Format::Csv),
            "tsv" | "tab" => Some(Format::Tsv),
            _ => None,
        });
        let folder = path.parent().unwrap_or(path).to_owned();
        Ok(Self {
            name: path.display().to_string(),
            folder,
            text: files::read_named(path, MAX_BYTES)?,
            format,
        })
    }

    pub(super) fn named(name: &str, text: String) -> Self {
        Self { name: name.to_owned(), folder: PathBuf::new(), text, format: None }
    }

    pub(super) fn format(&self, wanted: Wanted<'_>) -> Format {
        self.format.unwrap_or_else(|| self.guess_format(wanted))
    }

    fn guess_format(&self, wanted: Wanted<'_>) -> Format {
        let text = self.text.trim_start();
        let first = text
            .lines()
            .find(|line| !line.starts_with('#') && !line.trim().is_empty())
            .unwrap_or_default()
            .trim_end();
        // `[id].tsx` and `{a,b}.rs` are lines, but a JSON list with a slip in it is still JSON.
        let second = text.get(1..).unwrap_or_default().trim_start();
        if text.starts_with(['[', '{']) && second.starts_with(['"', '{', ']'])
            || serde_json::from_str::<Vec<&RawValue>>(text).is_ok()
        {
            return Format::Json;
        }
        let entry =
            first.strip_prefix("- ").is_some_and(|rest| rest.contains(": ") || rest.ends_with(':'));
        if !wanted.is_only_item()
            && (entry
                || first.starts_with("[{")
                || matches!(first, "---" | "-" | "tasks:" | "steps:"))
        {
            return Format::Yaml;
        }
        match wanted {
            _ if wanted.is_only_item() => Format::Lines,
            Wanted::Tasks if !table::is_task_table(&self.text) => Format::Lines,
            _ => Format::Csv,
        }
    }

    /// Calls `each` with every row that is not blank.
    pub(super) fn rows(
        &self,
        wanted: Wanted<'_>,
        mut each: impl FnMut(Row) -> Result<(), String>,
    ) -> Result<()> {
        let text = self.text.as_str();
        // `git ls-files -z` and `find -print0` end each item with a NUL.
        let nul_ended = wanted.is_only_item() && text.ends_with('\0') && !text.contains("\0\0");
        ensure!(
            nul_ended || !text.contains('\0'),
            "{} is not a text file; save it as CSV, JSON, YAML or plain lines",
            self.name
        );
        if text.trim().is_empty() {
            return Ok(());
        }
        let mut number = 0;
        let mut each = |row: Row| {
            number += 1;
            let line = row.line;
            each(row).map_err(|problem| {
                anyhow!("{}: {problem}", place(Some(&self.name), "entry", number, line))
            })
        };
        match self.format(wanted) {
            Format::Json | Format::Jsonl => self.json_rows(wanted, &mut each),
            Format::Yaml => self.yaml_rows(wanted, &mut each),
            Format::Csv | Format::Tsv => table::rows(&self.name, text, wanted, &mut each),
            Format::Lines => {
                let separator = ['\0', '\n']
                    .into_iter()
                    .find(|separator| text.contains(*separator))
                    .unwrap_or('\r');
                let mut lines = text
                    .split(separator)
                    .map(str::trim)
                    .enumerate()
                    .filter(|(_, line)| !line.is_empty());
                lines.try_for_each(|(index, line)| {
                    each(Row {
                        line: Some(index + 1),
                        value: unquote_git_path(line).unwrap_or_else(|| line.to_owned()).into(),
                    })
                })
            }
        }
    }

    /// Takes a list, or values one after another. Rows are parsed one at a time, to spare memory.
    fn json_rows(&self, wanted: Wanted<'_>, each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let text = self.text.as_str();
        let invalid = |error: serde_json::Error| {
            anyhow!("{}:{}: this is not valid JSON: {error}", self.name, error.line())
        };
        let mut values: Vec<&RawValue> = serde_json::Deserializer::from_str(text)
            .into_iter()
            .collect::<Result<_, _>>()
            .map_err(invalid)?;
        if let [only] = values[..] {
            let wrapper: IndexMap<String, &RawValue> =
                serde_json::from_str(only.get()).unwrap_or_default();
            let list = wrapper
                .iter()
                .find(|(key, _)| wrapper.len() == 1 && is_list_key(key))
                .map_or(only, |(_, list)| list);
            values = serde_json::from_str(list.get()).unwrap_or(values);
        }
        let (mut line, mut counted) = (1, 0);
        for raw in values {
            let offset = raw.get().as_ptr().addr() - text.as_ptr().addr();
            line += text[counted..offset].matches('\n').count();
            counted = offset;
            let mut value = serde_json::from_str(raw.get())
                .with_context(|| format!("{}:{line}: this entry cannot be read", self.name))?;
            if matches!(wanted, Wanted::Columns(_)) {
                let cells: IndexMap<String, &RawValue> =
                    serde_json::from_str(raw.get()).unwrap_or_default();
                respell(&mut value, raw.get(), cells.iter().map(|(name, cell)| (name, cell.get())));
            }
            each(Row { line: Some(line), value })?;
        }
        Ok(())
    }

    fn yaml_rows(&self, wanted: Wanted<'_>, each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let root = yaml::parse(&self.text, Rules { growth: MAX_BYTES, repeats: false })
            .map_err(|error| error.in_file(&self.name))?;
        let wrapped = root.as_map().filter(|map| map.len() == 1).and_then(IndexMap::first);
        let list = wrapped.filter(|(key, _)| is_list_key(key)).map_or(&root, |(_, list)| list);
        ensure!(
            list.as_list().is_some() || list.is_null(),
            "{}:{}: expected a list; start each entry with `- `, as in `- agent: scout`",
            self.name,
            list.line
        );
        list.as_list().unwrap_or_default().iter().try_for_each(|node| {
            let value = match wanted {
                Wanted::Tasks => node.to_settings(),
                Wanted::Columns(_) => node.to_data(),
            };
            each(Row { line: Some(node.line), value })
        })
    }
}

/// Puts back numbers as they were typed, since `1.10` is as likely a version as a quantity.
fn respell<'a>(row: &mut Value, typed: &str, cells: impl Iterator<Item = (&'a String, &'a str)>) {
    let mend = |value: &mut Value, typed: &str| {
        if value.is_number() && Template::spell(value) != typed {
            *value = typed.into();
        }
    };
    mend(row, typed);
    for (name, typed) in cells {
        row.get_mut(name).into_iter().for_each(|cell| mend(cell, typed));
    }
}

/// Git prints a path with other than ASCII letters in quotes, as in `"caf\303\251.rs"`.
fn unquote_git_path(line: &str) -> Option<String> {
    let mut pieces = line.strip_prefix('"')?.strip_suffix('"')?.split('\\');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        bytes.push(u8::from_str_radix(piece.get(..3)?, 8).ok()?);
        bytes.extend_from_slice(&piece.as_bytes()[3..]);
    }
    String::from_utf8(bytes).ok().filter(|_| line.contains('\\'))
}

fn is_list_key(key: &str) -> bool {
    matches!(key, "tasks" | "steps" | "chain")
}

/// How an error names a task or a step.
pub(super) fn place(file: Option<&str>, noun: &str, number: usize, line: Option<usize>) -> String {
    match (file, line) {
        (Some(file), Some(line)) => format!("{file}:{line}: {noun} {number}"),
        (Some(file), None) => format!("{file}: {noun} {number}"),
        (None, _) => format!("{noun} {number}"),
    }
}
