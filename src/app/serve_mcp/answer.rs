//! A finished run, as its caller gets it.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::{Value, json};

use crate::engine::{Summary, UsersFiles};
use crate::mcp::{Answer, Caller};
use crate::model::{Mode, Status, TaskResult};
use crate::report::console::Painter;
use crate::report::{answers, ending, task};
use crate::support::secrets::shorten_unmasked;

const TASK_CHARS: usize = 40;
const DENIAL_CHARS: usize = 120;

pub(super) struct Finished<'a> {
    summary: &'a Summary,
    warnings: &'a [String],
    takes_reply: bool,
    /// The ids of the tasks whose answers are a chain's output.
    output: HashSet<String>,
}

impl<'a> Finished<'a> {
    pub(super) fn new(summary: &'a Summary, warnings: &'a [String], takes_reply: bool) -> Self {
        let output = summary.output.iter().filter(|_| summary.document.mode == Mode::Chain);
        let output = output.filter_map(|it| Some(it.load().ok()?.id.clone())).collect();
        Self { summary, warnings, takes_reply, output }
    }

    pub(super) fn answer(&self, caller: Caller) -> Result<Answer> {
        let document = match caller {
            Caller::ClaudeCode => self.short_document()?,
            Caller::Other => serde_json::to_value(&self.summary.document)?,
        };
        let failed = !self.summary.document.success;
        Ok(Answer { text: self.text()?, document: Some(document), failed })
    }

    /// After a failure, the earlier steps' answers are all that the caller gets for its money.
    fn is_wanted(&self, result: &TaskResult) -> bool {
        self.summary.document.mode != Mode::Chain
            || !self.summary.document.success
            || self.output.contains(&result.id)
    }

    fn notes(&self) -> Vec<String> {
        let mut notes: Vec<_> =
            self.warnings.iter().map(|warning| format!("warning: {warning}")).collect();
        if let UsersFiles::InDoubt(warning) = &self.summary.users_files {
            notes.push(format!("warning: {warning}"));
        }
        if self.summary.has_changes {
            let run = &self.summary.document.run_id;
            notes.push(format!("The changes are kept as patches: `subagent runs apply {run}`."));
        }
        for step in &self.summary.waiting {
            let run = &self.summary.document.run_id;
            notes.push(format!("Step {step} waits for the user, who alone can answer it, with `subagent resume {run}`."));
        }
        notes
    }

    /// The answers, then the failures, warnings and usage that the caller should know of.
    fn text(&self) -> Result<String> {
        let mode = self.summary.document.mode;
        let mut parts = Vec::new();
        for stored in &self.summary.document.results {
            let result = stored.load()?;
            if result.is_bad_news() {
                parts.push(task::block(&result, mode, 0, Painter::PLAIN));
            }
            if result.status == Status::Waiting {
                parts.push(task::question(&result, Painter::PLAIN));
            } else if result.has_answer() && mode == Mode::Single {
                parts.push(result.output.clone());
            } else if result.has_answer() && self.is_wanted(&result) {
                parts.push(format!("{}\n{}", answers::header(&result), result.output));
            }
            parts.extend(task::denial_warning(&result));
        }
        parts.extend(self.notes());
        let run = &self.summary.document.run_id;
        parts.extend(self.takes_reply.then(|| format!("run_id: {run}")));
        parts.push(if mode == Mode::Single {
            ending::total(self.summary)
        } else {
            ending::verdict(self.summary, Painter::PLAIN)
        });
        Ok(parts.join("\n\n"))
    }

    /// Every key of the document, and only as much in them as the text says.
    fn short_document(&self) -> Result<Value> {
        let mut document = serde_json::to_value(&self.summary.document)?;
        let mut notes = Vec::new();
        let entries = document["results"].as_array_mut().into_iter().flatten();
        for (entry, stored) in entries.zip(&self.summary.document.results) {
            let result = stored.load()?;
            entry["task"] = shorten_unmasked(&result.task, TASK_CHARS).into();
            if !self.is_wanted(&result) {
                (entry["output"], entry["structured"]) = (json!(""), Value::Null);
            }
            for list in ["tool_calls", "denied", "changes"] {
                count_and_empty(entry, list);
            }
            notes.extend(
                task::denial_warning(&result).map(|note| shorten_unmasked(&note, DENIAL_CHARS)),
            );
        }
        count_and_empty(&mut document, "overlaps");
        notes.extend(self.notes());
        if !notes.is_empty() {
            document["notes"] = notes.into();
        }
        Ok(document)
    }
}

fn count_and_empty(object: &mut Value, list: &str) {
    let entries = object.get_mut(list).and_then(Value::as_array_mut).map(std::mem::take);
    if let Some(length @ 1..) = entries.map(|entries| entries.len() as u64) {
        let omitted = &mut object[format!("{list}_omitted")];
        *omitted = (omitted.as_u64().unwrap_or(0) + length).into();
    }
}
