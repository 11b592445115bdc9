//! What a run came to.

use std::collections::BTreeMap;

use serde::Serialize;

use super::state::{State, TaskProgress};
use crate::model::{
    DOCUMENT_VERSION, Document, ErrorKind, Evidence, Failure, Key, Mode, Overlap, Saving, Shard,
    Status, Stop, TreePolicy, Usage,
};
use crate::store::{Record, Stored};

pub(crate) struct Summary {
    pub(crate) document: Document<Vec<Stored>>,
    pub(crate) succeeded: usize,
    pub(crate) failed: usize,
    pub(crate) timed_out: usize,
    pub(crate) not_needed: usize,
    /// Those that failed and may.
    pub(crate) tolerated: usize,
    /// The candidates and judges, which are in no other count.
    pub(crate) in_contests: usize,
    /// The ids of the approvals that wait.
    pub(crate) waiting: Vec<String>,
    /// The ids of the tasks whose `fail_if` holds.
    pub(crate) matched: Vec<String>,
    /// Some task was stopped, or kept from starting, by something other than a step before it.
    pub(crate) is_cut_short: bool,
    /// Some failure might be mended by a resume, which that of a loop cannot be.
    pub(super) has_mendable: bool,
    /// The results whose answers are the run's output, in input order.
    pub(crate) output: Vec<Stored>,
    /// That is several answers, or might have been.
    pub(crate) is_headed: bool,
    /// The first task that failed or timed out, and its agent.
    pub(crate) first_failure: Option<(String, String)>,
    /// Some isolated task changed a file, and some candidate did.
    pub(crate) has_changes: bool,
    pub(crate) has_rival_changes: bool,
    /// Each changed file, and the tasks that changed it without seeing each other.
    pub(super) changed_by: BTreeMap<String, Vec<String>>,
    pub(crate) users_files: UsersFiles,
    /// Empty unless the run is an eval.
    pub(crate) evidence: Evidence,
}

/// What an isolated run did to the working tree that it was to leave alone.
#[derive(PartialEq, Eq)]
pub(crate) enum UsersFiles {
    NotLookedAt,
    Untouched,
    /// With the warning that says why.
    InDoubt(String),
}

impl Summary {
    pub(crate) fn new(run_id: String, mode: Mode, shard: Option<Shard>) -> Self {
        let document = Document {
            version: DOCUMENT_VERSION,
            run_id,
            label: None,
            mode,
            success: true,
            results: Vec::new(),
            usage: Usage::ZERO,
            saving: None,
            stopped: None,
            overlaps: Vec::new(),
            shard,
            variants: Vec::new(),
            parent: None,
        };
        Self {
            document,
            succeeded: 0,
            failed: 0,
            timed_out: 0,
            not_needed: 0,
            tolerated: 0,
            in_contests: 0,
            waiting: Vec::new(),
            matched: Vec::new(),
            is_cut_short: false,
            has_mendable: false,
            output: Vec::new(),
            is_headed: false,
            first_failure: None,
            has_changes: false,
            has_rival_changes: false,
            changed_by: BTreeMap::new(),
            users_files: UsersFiles::NotLookedAt,
            evidence: Evidence::default(),
        }
    }

    /// `is_live` says that the run is going on, in another process.
    pub(crate) fn of(state: &State, run_id: &str, is_live: bool) -> Self {
        let graph = &state.graph;
        let mut summary = Self::new(run_id.to_owned(), graph.mode, graph.shard.clone());
        // A loop or an approval at the end hands on the answer before it, unless it holds that back.
        let last = graph.nodes.len().checked_sub(1).filter(|last| {
            let mut results = state.nodes[*last].tasks().iter().map(|task| task.result.as_ref());
            graph.kind(*last).gives_answer() || results.all(|it| it.is_some_and(Stored::is_fine))
        });
        let last = state.answerer(last);
        for key in state.keys() {
            let mut result = result(state, key, is_live);
            result.is_picked = state.has_won(key);
            let is_output = Some(key.node) == last || result.is_matched;
            if is_output && result.is_done() && !result.is_in_contest {
                summary.output.push(result.clone());
            }
            summary.add(result, graph.tree(key) == Some(TreePolicy::Own));
        }
        summary.is_headed =
            summary.output.len() > 1 || last.is_some_and(|node| !graph.nodes[node].is_one());
        summary.is_cut_short |= state.ending.is_none() && state.tally.settled < state.tally.planned;
        summary.document.label.clone_from(&graph.label);
        summary.document.usage = state.usage();
        summary.document.parent = graph.parent.as_ref().map(|parent| parent.task.clone());
        summary
    }

    /// `may_collide` says that its changes were not made on top of the others'. Usage is not added.
    pub(crate) fn add(&mut self, stored: Stored, may_collide: bool) {
        self.document.success &= stored.lets_run_succeed();
        self.document.saving =
            self.document.saving.into_iter().chain(stored.saving).reduce(Saving::plus);
        self.has_changes |= stored.has_changes && !stored.is_in_contest;
        self.has_rival_changes |= stored.has_changes && stored.is_in_contest;
        if let Some(Ok(result)) = stored.is_in_eval.then(|| stored.load()) {
            self.evidence.add(&result);
        }
        // Tries at one task are meant to change the same files.
        let may_collide = may_collide && !stored.is_in_eval;
        if stored.is_in_contest {
            self.in_contests += 1;
            return self.document.results.push(stored);
        }
        let id = || stored.load().map(|result| result.id.clone()).unwrap_or_default();
        self.matched.extend(stored.is_matched.then(id));
        let is_failure = stored.status.is_failure() && !stored.is_tolerated;
        self.has_mendable |=
            is_failure && !stored.is_final && !matches!(stored.error, Some(ErrorKind::Repeat));
        match stored.status {
            _ if stored.is_tolerated => self.tolerated += 1,
            Status::NotNeeded => self.not_needed += 1,
            Status::Waiting => self.waiting.push(id()),
            Status::Ok => self.succeeded += 1,
            Status::Failed => self.failed += 1,
            Status::Timeout => self.timed_out += 1,
            _ => self.is_cut_short |= stored.error != Some(ErrorKind::Skipped),
        }
        if stored.error == Some(ErrorKind::Budget) {
            self.document.stopped = self.document.stopped.max(Some(Stop::Budget));
        }
        let is_first_failure = is_failure && self.first_failure.is_none();
        if (is_first_failure || (stored.has_changes && may_collide))
            && let Ok(result) = stored.load()
        {
            if is_first_failure {
                self.first_failure = Some((result.id.clone(), result.agent_name().to_owned()));
            }
            for change in result.changes.iter().flatten().filter(|_| may_collide) {
                self.changed_by.entry(change.path.clone()).or_default().push(result.id.clone());
            }
        }
        self.document.results.push(stored);
    }

    /// Whether nothing went wrong, and what kept the run from succeeding is a verdict or a wait.
    pub(crate) fn is_only_held(&self) -> bool {
        self.failed + self.timed_out == 0
            && !self.is_cut_short
            && !(self.matched.is_empty() && self.waiting.is_empty())
    }

    pub(crate) fn is_only_waiting(&self) -> bool {
        self.is_only_held() && self.matched.is_empty()
    }

    /// Whether a plain resume could get any further.
    pub(crate) fn can_resume(&self) -> bool {
        let has_reason = self.failed + self.timed_out + self.matched.len() + self.waiting.len() > 0;
        !self.document.success && (self.has_mendable || self.is_cut_short || !has_reason)
    }

    pub(crate) fn finish(mut self, stopped: Option<Stop>) -> Self {
        let document = &mut self.document;
        document.stopped = document.stopped.max(stopped).filter(|_| !document.success);
        let changed = std::mem::take(&mut self.changed_by).into_iter();
        let overlap =
            |(path, tasks): (_, Vec<_>)| (tasks.len() > 1).then_some(Overlap { path, tasks });
        document.variants = self.evidence.scores();
        document.overlaps = changed.filter_map(overlap).collect();
        self
    }
}

/// A result for any task, also for one that has not finished.
fn result(state: &State, key: Key, is_live: bool) -> Stored {
    let task = state.task(key);
    let is_due = is_live && task.progress != TaskProgress::Settled;
    let recorded = match task.progress {
        TaskProgress::Queued if is_due => task.success.as_ref(),
        _ => task.result.as_ref().filter(|_| !is_due),
    };
    if let Some(result) = recorded {
        return result.clone();
    }
    let mut result = state.blank_result(key, state.graph.task(key).text.preview(None));
    if let Some(answer) = task.answer.as_ref().and_then(|answer| answer.load().ok()) {
        result.output.clone_from(&answer.output);
    }
    match task.progress {
        TaskProgress::Queued if is_due => result.status = Status::Queued,
        _ if is_due => result.status = Status::Running,
        _ if task.attempts > 0 => result.conclude(Some(Failure::unfinished())),
        _ => result.skip(Failure::new(ErrorKind::Skipped, "the run never came to this task")),
    }
    result.into()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RunState {
    Running,
    Ok,
    Failed,
    /// For an approval.
    Waiting,
    Interrupted,
}

impl std::fmt::Display for RunState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl RunState {
    pub(crate) fn of(state: &State, record: &Record) -> Self {
        match state.ending {
            Some((true, _)) => Self::Ok,
            Some((false, None)) if state.tally.waiting > 0 && state.tally.failed == 0 => {
                Self::Waiting
            }
            Some((false, None | Some(Stop::Failure | Stop::Budget))) => Self::Failed,
            None if record.is_running() => Self::Running,
            _ => Self::Interrupted,
        }
    }
}
