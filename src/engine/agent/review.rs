//! Judges an answer: by its denied calls, its schema and its check command.

use super::job::Job;
use crate::agent::Tool;
use crate::backend::is_writer;
use crate::cache::BOOKKEEPING;
use crate::engine::inputs::holds_list;
use crate::model::{ErrorKind, Failure, TaskResult, ToolCall, TreePolicy, letters};
use crate::support::answer::{NoPick, UNCLEAR, pick_json};
use crate::support::text::fold_key;

pub(super) enum Review {
    Passed,
    Failed(Failure),
    /// The agent gets another round to mend this.
    Again(Failure),
}

#[derive(Default)]
pub(super) struct Rounds {
    pub(super) schema_asked_again: bool,
    checks_failed: u32,
}

pub(super) struct Reviewer<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) result: &'a mut TaskResult,
}

/// The message that asks the agent to mend its answer.
pub(super) fn feedback(job: &Job<'_>, objection: &Failure) -> String {
    let cause = job.run.folder.secrets.mask(&objection.cause);
    if objection.kind != ErrorKind::Schema {
        return format!(
            "Your changes, if any, are still in place, but {cause}\n\n\
             Fix the cause, not the check, and give your full answer again."
        );
    }
    let wanted = match &job.spec.schema {
        Some(schema) => format!("The schema:\n{schema}"),
        None => "The next step needs exactly one list.".to_owned(),
    };
    format!(
        "That will not do, since {cause}\n\n{wanted}\n\n\
         Do not repeat work that is already done. Give the corrected JSON and nothing else."
    )
}

impl Reviewer<'_> {
    pub(super) async fn review(&mut self, rounds: &mut Rounds) -> Review {
        if self.is_empty() {
            return Review::Failed(Failure::empty_answer());
        }
        if self.job.run.graph.fail_on_denied && !self.result.denied.is_empty() {
            let names: indexmap::IndexSet<_> =
                self.result.denied.iter().map(|call| call.name.as_str()).collect();
            let message = format!(
                "a call to {} was denied, and --fail-on-denied is set",
                Vec::from_iter(names).join(", ")
            );
            return Review::Failed(
                Failure::new(ErrorKind::Denied, message)
                    .advise("grant the tool or change the task"),
            );
        }
        if let Err(faults) = self.validate() {
            let problem = match self.job.spec.schema {
                Some(_) => "does not match the schema",
                None => "is not one JSON list",
            };
            let failure =
                Failure::new(ErrorKind::Schema, format!("the answer {problem}: {faults}"));
            if std::mem::replace(&mut rounds.schema_asked_again, true) {
                return Review::Failed(failure);
            }
            return Review::Again(failure);
        }
        if self.job.spec.check.is_none() {
            return Review::Passed;
        }
        match Box::pin(self.job.untimed(self.job.check(&self.result.output))).await {
            Ok(()) => Review::Passed,
            Err(failure)
                if failure.kind == ErrorKind::Check
                    && rounds.checks_failed < self.job.spec.check_rounds =>
            {
                *rounds =
                    Rounds { schema_asked_again: false, checks_failed: rounds.checks_failed + 1 };
                Review::Again(failure)
            }
            Err(failure) => Review::Failed(failure),
        }
    }

    /// Whether the agent has said nothing and changed nothing.
    fn is_empty(&self) -> bool {
        let (spec, result) = (self.job.spec, &*self.result);
        // A patch tells what the file tools and the shell did, unless it may have gone to a sibling.
        let patch_tells = self.job.run.graph.tree(self.job.key) == Some(TreePolicy::Own);
        let changes = |call: &ToolCall| match Tool::named(&call.name) {
            _ if spec.services.commands.contains_key(&call.name) => true,
            Some(tool) => !tool.is_read_only() && !patch_tells,
            None => !BOOKKEEPING.contains(&&*fold_key(&call.name)),
        };
        let has_acted = result.tool_calls.iter().any(|call| !call.failed && changes(call))
            || (result.tool_calls_omitted.is_some() && !patch_tells);
        result.output.trim().is_empty()
            && result.structured.is_none()
            && result.changes.as_ref().is_none_or(Vec::is_empty)
            && !(has_acted && is_writer(spec))
    }

    fn validate(&mut self) -> Result<(), String> {
        let output = &self.result.output;
        if self.job.spec.schema.is_none() {
            // An answer with no list at all is left to the `each` step to refuse.
            let is_unclear =
                self.job.feeds_list && pick_json(output, holds_list) == Err(NoPick::Unclear);
            return if is_unclear { Err(UNCLEAR.to_owned()) } else { Ok(()) };
        }
        let schema = self.job.run.schema(self.job.spec_index).ok_or("the schema is not valid")?;
        let picked = || pick_json(output, |value| schema.fits(value));
        let value = match self.result.structured.take().map_or_else(picked, Ok) {
            Ok(value) | Err(NoPick::Unfit(value)) => value,
            Err(NoPick::NoJson) => return Err("it holds no valid JSON".to_owned()),
            Err(NoPick::Unclear) => return Err(UNCLEAR.to_owned()),
        };
        schema.check(&value)?;
        // The schema also has the letters of the candidates that have failed.
        let shown: Vec<_> = letters().take(self.job.finalists.unwrap_or(0)).collect();
        if !shown.is_empty() && !shown.iter().any(|letter| value["winner"] == *letter) {
            return Err(format!("`winner` must be one of {}", shown.join(", ")));
        }
        if self.result.output.trim().is_empty() {
            self.result.output = value.to_string();
        }
        self.result.structured = Some(value);
        Ok(())
    }
}
