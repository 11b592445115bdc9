//! What a run came to.

use std::collections::BTreeMap;

use serde::Serialize;

use super::state::{State, TaskProgress};
use crate::model::{
    DOCUMENT_VERSION, Document, ErrorKind, Failure, Key, Mode, Overlap, Shard, Status, Stop,
    TreePolicy, Usage,
};
use crate::store::{Record, Stored};

pub(crate) struct Summary {
    pub(crate) document: Document<Vec<Stored>>,
    pub(crate) succeeded: usize,
    pub(crate) failed: usize,
    pub(crate) timed_out: usize,
    /// The first task that failed or timed out, and its agent.
    pub(crate) first_failure: Option<(String, String)>,
    /// Some isolated task changed a file.
    pub(crate) has_changes: bool,
    /// Each changed file, and the tasks that changed it without seeing each other.
    pub(super) changed_by: BTreeMap<String, Vec<String>>,
    pub(crate) users_files: UsersFiles,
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
            mode,
            success: true,
            results: Vec::new(),
            usage: Usage::ZERO,
            stopped: None,
            overlaps: Vec::new(),
            shard,
            parent: None,
        };
        Self {
            document,
            succeeded: 0,
            failed: 0,
            timed_out: 0,
            first_failure: None,
            has_changes: false,
            changed_by: BTreeMap::new(),
            users_files: UsersFiles::NotLookedAt,
        }
    }

    /// `is_live` says that the run is going on, in another process.
    pub(crate) fn of(state: &State, run_id: &str, is_live: bool) -> Self {
        let graph = &state.graph;
        let mut summary = Self::new(run_id.to_owned(), graph.mode, graph.shard.clone());
        for key in state.keys() {
            summary.add(result(state, key, is_live), graph.tree(key) == Some(TreePolicy::Own));
        }
        summary.document.usage = state.usage();
        summary.document.parent = graph.parent.as_ref().map(|parent| parent.task.clone());
        summary
    }

    /// `may_collide` says that its changes were not made on top of the others'. Usage is not added.
    pub(crate) fn add(&mut self, stored: Stored, may_collide: bool) {
        self.document.success &= stored.status == Status::Ok;
        match stored.status {
            Status::Ok => self.succeeded += 1,
            Status::Failed => self.failed += 1,
            Status::Timeout => self.timed_out += 1,
            _ => {}
        }
        if stored.error == Some(ErrorKind::Budget) {
            self.document.stopped = self.document.stopped.max(Some(Stop::Budget));
        }
        let is_first_failure = stored.status.is_failure() && self.first_failure.is_none();
        self.has_changes |= stored.has_changes;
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

    pub(crate) fn finish(mut self, stopped: Option<Stop>) -> Self {
        let document = &mut self.document;
        document.stopped = document.stopped.max(stopped).filter(|_| !document.success);
        let changed = std::mem::take(&mut self.changed_by).into_iter();
        let overlap =
            |(path, tasks): (_, Vec<_>)| (tasks.len() > 1).then_some(Overlap { path, tasks });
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
            Some((false, None | Some(Stop::Failure | Stop::Budget))) => Self::Failed,
            None if record.is_running() => Self::Running,
            _ => Self::Interrupted,
        }
    }
}
