//! The one node of `run` and `parallel`, whose tasks know nothing of each other.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::contest::Lineup;
use super::fault::ResolveFault;
use super::options::Options;
use super::outline::check_id;
use super::shape::Shape;
use super::spec::Resolver;
use super::twist::Twist;
use crate::input::{
    Body, Draft, TaskEntry, TaskOptions, Text, WrittenCondition, fill_from_row, place,
};
use crate::model::{
    Condition, Extras, Fan, Node, Operand, Spec, Task, Template, TreePolicy, is_name,
};

pub(super) fn nodes(
    draft: Draft,
    resolver: &mut Resolver<'_>,
    options: &Options,
) -> Result<Vec<Node>> {
    let mut ids = HashSet::new();
    let mut task = |mut entry: TaskEntry, number: usize| {
        let attached = resolver.attached(&entry)?;
        let id = entry.id.take().unwrap_or_else(|| number.to_string());
        check_id(&id, ids.insert(id.clone()))?;
        let text = match std::mem::take(&mut entry.task) {
            Text::Ready(template) => template,
            Text::Written(text) => {
                ensure!(!text.trim().is_empty(), ResolveFault::EmptyTask);
                Template::parse(&text, |_| anyhow::Ok(None))?
            }
        };
        // Tasks that differ only in their files still share a spec.
        let mut own_sources = Vec::new();
        if let Some(TaskOptions { settings, .. }) = entry.options.as_deref_mut() {
            settings.attach = None;
            own_sources = settings.sources.as_mut().map(std::mem::take).unwrap_or_default();
        }
        let lineup = Lineup::of(&entry, (resolver, options), &Twist::default(), false)?;
        let spec = match &lineup {
            Some(lineup) => lineup.specs[0],
            None => resolver.spec(entry.agent.as_deref(), entry.options.as_deref(), false)?,
        };
        let resolved = &resolver.specs()[spec];
        let keeps_row = resolved.check.is_some() || options.keeps_rows;
        let is_row_needed = keeps_row || resolved.cache.is_some() || !attached.is_empty();
        let row =
            entry.item.filter(|_| is_row_needed).and_then(|row| serde_json::from_str(&row).ok());
        let sources = resolved.cache.iter().flat_map(|it| own_sources.iter().chain(&it.sources));
        let sources =
            sources.map(|glob| path("source", glob, row.as_ref())).collect::<Result<_>>()?;
        let own = entry.manner.as_ref().and_then(|it| it.fail_if.as_ref());
        let fail_if = own.into_iter().chain(&options.fail_if).map(|it| own_condition(it, resolved));
        let extras = Extras {
            attachments: attached.read(|file| path("attachment", file, row.as_ref()))?,
            fail_if: Condition::any_of(fail_if.collect::<Result<_>>()?),
            item: row.filter(|_| keeps_row),
            sources,
            ..Extras::default()
        };
        let task = Task { id, description: entry.description, spec, text, extras: extras.boxed() };
        let Some(lineup) = lineup else { return Ok(vec![task]) };
        let tasks = lineup.tasks(&task, |name| format!("{}.{name}", task.id));
        for Task { id, .. } in tasks.iter().filter(|it| it.is_in_contest()) {
            ensure!(ids.insert(id.clone()), ResolveFault::RepeatedId { id: id.clone() });
        }
        anyhow::Ok(tasks)
    };
    let noun = if draft.file.is_some() { "entry" } else { "task" };
    let node = |body| {
        let (id, fan) = match body {
            Body::Task(entry) => {
                let fan = <[Task; 1]>::try_from(task(entry, 1)?);
                ("1".to_owned(), fan.map_or_else(Fan::Contest, |[task]| Fan::One(task)))
            }
            Body::Group(entries) => {
                let mut tasks = Vec::with_capacity(entries.len());
                for (entry, number) in entries.into_iter().zip(1..) {
                    let line = entry.line;
                    let place = || place(draft.file.as_deref(), noun, number, line);
                    tasks.extend(task(entry, number).with_context(place)?);
                }
                ("1".to_owned(), Fan::Group(tasks))
            }
            Body::Repeat(_) => bail!("only a chain can repeat"),
        };
        Ok(Node::new(id, Vec::new(), TreePolicy::Own, fan))
    };
    draft.steps.into_iter().map(|step| step.body).map(node).collect()
}

fn path(noun: &'static str, glob: &str, row: Option<&Value>) -> Result<Template> {
    let Some(row) = row else {
        return Template::parse(glob, |name| {
            let fault =
                || ResolveFault::PathWithoutRow { noun, glob: glob.into(), name: name.into() };
            ensure!(!is_name(name), fault());
            Ok(None)
        });
    };
    fill_from_row(glob, row).with_context(|| format!("the {noun} `{glob}`"))
}

/// A `fail_if` where there is no other step to name.
pub(super) fn own_condition(written: &WrittenCondition, spec: &Spec) -> Result<Condition> {
    written.resolve(&mut |test| {
        let (written, field) = (format!("`{}`", test.operand), test.operand.trim_end_matches('?'));
        let is_foreign = ["steps.", "status.", "inputs."].iter().any(|it| field.starts_with(it));
        ensure!(!is_foreign, ResolveFault::OnlyOwnFields { written });
        if let Some(schema) = &spec.schema {
            Shape::of(schema, field, &written)?.check(test)?;
        }
        Ok(Operand::Own { field: field.to_owned(), is_optional: field != test.operand })
    })
}
