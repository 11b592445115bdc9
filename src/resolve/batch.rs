//! The one node of `run` and `parallel`, whose tasks know nothing of each other.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::attachments::Attached;
use super::contest::Lineup;
use super::fault::ResolveFault;
use super::matrix::Matrix;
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
use crate::support::files::MIB;

/// Of an eval, and of the texts and rows of all tasks that are copies of one that was written.
const MAX_TRIALS: usize = 100_000;
const MAX_COPIED_BYTES: usize = 256 * MIB;

pub(super) fn nodes(
    draft: Draft,
    resolver: &mut Resolver<'_>,
    options: &Options,
) -> Result<Vec<Node>> {
    let matrix = Matrix::of(options)?;
    let written: usize = draft.steps.iter().map(|step| step.entries().len()).sum();
    ensure!(
        !options.is_eval() || written.saturating_mul(matrix.factor()) <= MAX_TRIALS,
        ResolveFault::TooManyTrials { written, factor: matrix.factor(), limit: MAX_TRIALS }
    );
    let mut batch = Batch {
        resolver,
        options,
        matrix: &matrix,
        ids: HashSet::new(),
        tasks: Vec::new(),
        copied_bytes: 0,
    };
    let noun = if draft.file.is_some() { "entry" } else { "task" };
    let node = |body| {
        let is_alone = matches!(body, Body::Task(_)) && !options.is_eval();
        match body {
            Body::Task(entry) => batch.add(entry, 1)?,
            Body::Group(entries) => {
                batch.tasks.reserve_exact(entries.len() * matrix.factor());
                for (entry, number) in entries.into_iter().zip(1..) {
                    let line = entry.line;
                    let place = || place(draft.file.as_deref(), noun, number, line);
                    batch.add(entry, number).with_context(place)?;
                }
            }
            Body::Repeat(_) => bail!("only a chain can repeat"),
        }
        let tasks = std::mem::take(&mut batch.tasks);
        let fan = if is_alone {
            <[Task; 1]>::try_from(tasks).map_or_else(Fan::Contest, |[task]| Fan::One(task))
        } else {
            Fan::Group(tasks)
        };
        Ok(Node::new("1".to_owned(), Vec::new(), TreePolicy::Own, fan))
    };
    draft.steps.into_iter().map(|step| step.body).map(node).collect()
}

struct Batch<'a, 'r> {
    resolver: &'a mut Resolver<'r>,
    options: &'a Options,
    matrix: &'a Matrix,
    ids: HashSet<String>,
    tasks: Vec<Task>,
    copied_bytes: usize,
}

impl Batch<'_, '_> {
    /// Adds every task that the entry becomes.
    fn add(&mut self, mut entry: TaskEntry, number: usize) -> Result<()> {
        let attached = self.resolver.attached(&entry)?;
        let id = entry.id.take().unwrap_or_else(|| number.to_string());
        check_id(&id, self.ids.insert(id.clone()))?;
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
        let written =
            Task { id, description: entry.description.take(), spec: 0, text, extras: None };
        let files = (&attached, &own_sources[..]);
        if self.matrix.variants.is_empty() {
            let (spec, lineup) = self.arrange(&entry, None)?;
            let extras = self.extras(&entry, spec, files)?.boxed();
            let task = Task { spec, extras, ..written };
            return self.push(task, lineup.as_ref(), &entry);
        }
        for (variant, twist) in &self.matrix.variants {
            let (spec, lineup) = self.arrange(&entry, Some(twist))?;
            let extras = self.extras(&entry, spec, files)?;
            for (id, cell) in self.matrix.cells(&written.id, variant) {
                let extras = Extras { cell: Some(cell), ..extras.clone() }.boxed();
                let task = Task { id, spec, extras, ..written.clone() };
                self.note_copy(&task, &entry)?;
                self.push(task, lineup.as_ref(), &entry)?;
            }
        }
        Ok(())
    }

    /// The entry's spec, which with candidates is that of the first.
    fn arrange(
        &mut self,
        entry: &TaskEntry,
        twist: Option<&Twist>,
    ) -> Result<(usize, Option<Lineup>)> {
        if let Some(lineup) = Lineup::of(entry, (self.resolver, self.options), twist, false)? {
            return Ok((lineup.specs[0], Some(lineup)));
        }
        let (agent, own) = (entry.agent.as_deref(), entry.options.as_deref());
        Ok((self.resolver.twisted(agent, own, false, twist)?, None))
    }

    fn extras(
        &self,
        entry: &TaskEntry,
        spec: usize,
        (attached, own_sources): (&Attached, &[String]),
    ) -> Result<Extras> {
        let (resolved, options) = (&self.resolver.specs()[spec], self.options);
        let keeps_row = resolved.check.is_some() || options.keeps_rows || options.is_eval();
        let is_row_needed = keeps_row || resolved.cache.is_some() || !attached.is_empty();
        let row = entry
            .item
            .as_ref()
            .filter(|_| is_row_needed)
            .and_then(|row| serde_json::from_str(row).ok());
        let sources = resolved.cache.iter().flat_map(|it| own_sources.iter().chain(&it.sources));
        let sources =
            sources.map(|glob| path("source", glob, row.as_ref())).collect::<Result<_>>()?;
        let own = entry.manner.as_ref().and_then(|it| it.fail_if.as_ref());
        let fail_if = own.into_iter().chain(&options.fail_if).map(|it| own_condition(it, resolved));
        Ok(Extras {
            attachments: attached.read(|file| path("attachment", file, row.as_ref()))?,
            fail_if: Condition::any_of(fail_if.collect::<Result<_>>()?),
            item: row.filter(|_| keeps_row),
            sources,
            ..Extras::default()
        })
    }

    fn push(&mut self, task: Task, lineup: Option<&Lineup>, entry: &TaskEntry) -> Result<()> {
        let Some(lineup) = lineup else {
            self.tasks.push(task);
            return Ok(());
        };
        for member in lineup.tasks(&task, |name| format!("{}.{name}", task.id)) {
            if member.is_in_contest() {
                self.note_copy(&member, entry)?;
            }
            self.tasks.push(member);
        }
        Ok(())
    }

    fn note_copy(&mut self, task: &Task, entry: &TaskEntry) -> Result<()> {
        ensure!(self.ids.insert(task.id.clone()), ResolveFault::RepeatedId { id: task.id.clone() });
        self.copied_bytes += task.text.size() + entry.item.as_ref().map_or(0, |row| row.len());
        let limit = MAX_COPIED_BYTES / MIB;
        ensure!(self.copied_bytes <= MAX_COPIED_BYTES, ResolveFault::CopiesTooLarge { limit });
        Ok(())
    }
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
