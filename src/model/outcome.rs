//! How a task and a run ended. These types are the published JSON.

use std::fmt;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::conversation::TaskRef;
use super::failure::{ErrorKind, Failure};
use super::flow::StepKind;
use super::trial::{Score, Variant};
use super::usage::{CostBasis, Usage};
use crate::agent::Source;
use crate::support::secrets::shorten_unmasked;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    Single,
    Parallel,
    Chain,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Ok,
    Failed,
    Timeout,
    Cancelled,
    OverBudget,
    Skipped,
    /// Its condition was false, or its loop had ended. That is no failure.
    NotNeeded,
    /// It is an approval that has had no answer.
    Waiting,
    /// This and `queued` appear only where a live run is shown.
    Running,
    Queued,
}

impl Status {
    /// The task itself went wrong, and was not just stopped.
    pub(crate) fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Timeout)
    }

    pub(crate) fn of(failure: &Failure) -> Self {
        match failure.kind {
            ErrorKind::Timeout => Self::Timeout,
            ErrorKind::Cancelled => Self::Cancelled,
            ErrorKind::Budget => Self::OverBudget,
            ErrorKind::Skipped => Self::Skipped,
            _ => Self::Failed,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How many calls of one attempt a result keeps.
pub(crate) const MAX_CALLS: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ToolCall {
    /// The backend's own name for the tool.
    pub(crate) name: String,
    pub(crate) arguments: Value,
    pub(crate) failed: bool,
    /// The gist of what a call that failed gave back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
}

impl ToolCall {
    pub(crate) fn new(name: String, arguments: Value) -> Self {
        Self { name, arguments, failed: false, error: None }
    }

    pub(crate) fn conclude(&mut self, end: CallEnd, output: &str) {
        self.failed = end.is_failure();
        self.error = end.error(output);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CallEnd {
    Ok,
    Failed,
    Denied,
    /// The attempt or the turn ended, and the backend had not said how the call went.
    Unfinished,
}

impl fmt::Display for CallEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl CallEnd {
    pub(crate) fn new(failed: bool, denied: bool) -> Self {
        match (failed, denied) {
            (false, _) => Self::Ok,
            (true, false) => Self::Failed,
            (true, true) => Self::Denied,
        }
    }

    pub(crate) fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Denied)
    }

    /// The last line of a failed call's output that says more than an exit code.
    pub(crate) fn error(self, output: &str) -> Option<String> {
        const CHARS: usize = 200;
        let is_status = |line: &str| {
            let line = line.to_lowercase();
            line.len() < 60 && line.contains("exit") && line.contains("code")
        };
        let lines = || output.lines().rev().map(str::trim).filter(|line| !line.is_empty());
        let gist = || lines().find(|line| !is_status(line)).or_else(|| lines().next());
        self.is_failure().then(gist).flatten().map(|line| shorten_unmasked(line, CHARS))
    }
}

/// One file in the patch of an isolated task. Line counts are null for a binary file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct FileChange {
    pub(crate) path: String,
    pub(crate) insertions: Option<u64>,
    pub(crate) deletions: Option<u64>,
}

impl FileChange {
    /// One for each path.
    pub(crate) fn sum<'a>(changes: impl Iterator<Item = &'a Self>) -> Vec<Self> {
        let add = |a: Option<u64>, b: Option<u64>| Some(a?.saturating_add(b?));
        let mut sums = IndexMap::<&str, Self>::new();
        for change in changes {
            let entry = sums.entry(&change.path).and_modify(|sum| {
                sum.insertions = add(sum.insertions, change.insertions);
                sum.deletions = add(sum.deletions, change.deletions);
            });
            entry.or_insert_with(|| change.clone());
        }
        sums.into_values().collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TaskResult {
    pub(crate) id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<String>,
    /// Left out for the task of an agent.
    #[serde(default, skip_serializing_if = "StepKind::is_agent")]
    pub(crate) kind: StepKind,
    /// That of the innermost `repeat` around it, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) round: Option<u32>,
    /// In an eval, the id of the task as it was written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) case: Option<String>,
    /// In an eval, its value for each key of `--matrix`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) variant: Option<Variant>,
    /// In an eval, which repeat it is, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) repeat: Option<u32>,
    /// The id of the task that it is one try at. Its failure is none of the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) candidate_of: Option<String>,
    /// It is the candidate that has won.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) picked: bool,
    /// The id of the task among whose candidates it chooses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) judge_of: Option<String>,
    /// Null when the task ran on the base prompt alone, or has no agent.
    pub(crate) agent: Option<String>,
    pub(crate) source: Option<Source>,
    pub(crate) backend: String,
    pub(crate) model: Option<String>,
    /// The task with its placeholders filled in.
    pub(crate) task: String,
    pub(crate) success: bool,
    pub(crate) status: Status,
    /// Why it was not needed or is waiting, why its loop ended, or what `fail_if` found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
    /// It failed, and `may_fail` makes that no failure of the run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) tolerated: bool,
    /// It succeeded, and its `fail_if` holds.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) fail_if_matched: bool,
    /// The answer, or the partial text of a task that failed.
    pub(crate) output: String,
    pub(crate) structured: Option<Value>,
    pub(crate) error: Option<Failure>,
    pub(crate) exit_code: Option<i32>,
    pub(crate) attempts: u32,
    pub(crate) duration_ms: u64,
    pub(crate) tool_calls: Vec<ToolCall>,
    /// Calls past the number that `tool_calls` keeps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tool_calls_omitted: Option<u64>,
    pub(crate) denied: Vec<ToolCall>,
    pub(crate) usage: Usage,
    /// What an isolated task changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) changes: Option<Vec<FileChange>>,
    /// The answer is from the cache.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) cached: bool,
    /// What that answer cost when it was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) saved: Option<Saving>,
    /// Why the cache had no answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cache_miss: Option<String>,
    /// Why the cache has not kept this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) not_stored: Option<String>,
}

/// What answers from the cache cost when they were made.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Saving {
    /// With `saved_basis: unknown`, a number here is only the part that is known.
    pub(crate) saved_usd: Option<f64>,
    pub(crate) saved_basis: CostBasis,
}

impl Saving {
    pub(crate) const ZERO: Self = Self::of(&Usage::ZERO);

    pub(crate) const fn of(usage: &Usage) -> Self {
        Self { saved_usd: usage.cost_usd, saved_basis: usage.cost_basis }
    }

    pub(crate) fn as_usage(self) -> Usage {
        Usage { cost_usd: self.saved_usd, cost_basis: self.saved_basis, ..Usage::ZERO }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self::of(&self.as_usage().followed_by(other.as_usage()))
    }
}

impl TaskResult {
    pub(crate) fn conclude(&mut self, error: Option<Failure>) {
        self.success = error.is_none();
        self.status = error.as_ref().map_or(Status::Ok, Status::of);
        self.error = error;
    }

    /// Ends a task that never started, whatever the reason.
    pub(crate) fn skip(&mut self, reason: Failure) {
        self.conclude(Some(reason));
        self.status = Status::Skipped;
    }

    /// Ends it without an error, in a way that calls for an explanation.
    pub(crate) fn settle(&mut self, status: Status, reason: String) {
        (self.success, self.status) = (status != Status::Waiting, status);
        (self.error, self.reason) = (None, Some(reason));
    }

    /// Whether it has an answer, or a failure that counts as one.
    pub(crate) fn is_done(&self) -> bool {
        self.status == Status::Ok || self.tolerated
    }

    /// Whether a resume keeps it. A second try for a candidate or in an eval would skew the comparison.
    pub(crate) fn is_final(&self) -> bool {
        let is_judged = self.error.as_ref().is_some_and(|failure| failure.kind.is_verdict());
        let is_compared =
            self.candidate_of.is_some() || (self.case.is_some() && self.judge_of.is_none());
        self.is_done() || (is_judged && is_compared)
    }

    /// Whether it is a candidate or a judge, for which the pick speaks.
    pub(crate) fn is_in_contest(&self) -> bool {
        self.candidate_of.is_some() || self.judge_of.is_some()
    }

    /// What it has used, with the cost that an answer from the cache once had.
    pub(crate) fn worth(&self) -> Usage {
        self.saved.map(Saving::as_usage).into_iter().chain([self.usage]).sum()
    }

    /// Whether it keeps its run from succeeding.
    pub(crate) fn is_bad_news(&self) -> bool {
        !(self.success || self.tolerated || self.is_in_contest()) || self.fail_if_matched
    }

    /// Zero for a task that missed the cache, and `None` for one that does not use it.
    pub(crate) fn saving(&self) -> Option<Saving> {
        self.saved.or(self.cache_miss.as_ref().map(|_| Saving::ZERO))
    }

    pub(crate) fn has_answer(&self) -> bool {
        self.is_done() && self.kind.gives_answer() && !self.is_in_contest()
    }

    /// What reports call its agent, or what it has in place of one.
    pub(crate) fn agent_name(&self) -> &str {
        self.kind.label(self.agent.as_deref())
    }
}

/// Why a run ended early. A later variant outranks an earlier one.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stop {
    Failure,
    Budget,
    Cancelled,
    Sighup,
    Sigquit,
    Sigterm,
    Sigint,
}

/// A file that more than one isolated task changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Overlap {
    pub(crate) path: String,
    pub(crate) tasks: Vec<String>,
}

/// Which share of a batch a run took.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Shard {
    /// Counted from 1.
    pub(crate) index: usize,
    pub(crate) count: usize,
    /// Tasks in the whole batch.
    pub(crate) tasks: usize,
    /// A digest of the whole batch, so that shards of different batches are not joined.
    pub(crate) batch: String,
}

pub(crate) const DOCUMENT_VERSION: u32 = 1;

/// The result of a run.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Result")]
pub(crate) struct Document<Results> {
    pub(crate) version: u32,
    pub(crate) run_id: String,
    /// What `--label` has named the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) label: Option<String>,
    pub(crate) mode: Mode,
    pub(crate) success: bool,
    /// One entry for each planned task, in input order.
    pub(crate) results: Results,
    pub(crate) usage: Usage,
    /// Only where some task has used the cache.
    #[serde(flatten)]
    pub(crate) saving: Option<Saving>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stopped: Option<Stop>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) overlaps: Vec<Overlap>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) shard: Option<Shard>,
    /// How each variant of an eval has done.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) variants: Vec<Score>,
    /// The task that this run is a reply to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) parent: Option<TaskRef>,
}
