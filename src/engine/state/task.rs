//! What the journal says of one task, over every start of its run.

use crate::model::{ErrorKind, Status, TaskResult, Usage};
use crate::store::{Fact, Place, Stored};

/// How far a task has come in the present start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum TaskProgress {
    #[default]
    Queued,
    Running,
    Settled,
}

#[derive(Clone, Default)]
pub(crate) struct TaskState {
    pub(crate) progress: TaskProgress,
    pub(crate) usage: Usage,
    pub(crate) attempts: u32,
    pub(crate) duration_ms: u64,
    /// The latest result, unless the task has started again since.
    pub(crate) result: Option<Stored>,
    /// The latest result that a resume keeps. A resume may have skipped the task since.
    pub(crate) success: Option<Stored>,
    /// An answer that has had no verdict.
    pub(crate) answer: Option<Stored>,
    /// The entries in which it last began to work, and last gave an answer.
    pub(super) worked_at: u64,
    pub(crate) answered_at: u64,
    /// The entry of the result that a resume keeps.
    pub(super) judged_at: u64,
    /// `worked_at` before its latest job slot.
    worked_before: u64,
    /// The digest of what its command was last given.
    pub(crate) input: Option<Box<str>>,
    /// The cache's name for its answer, if some step goes on from that.
    pub(crate) entry: Option<Box<str>>,
    /// The latest state of its worktree, since its last attempt began.
    pub(super) tree: Option<Mark>,
    /// The start of the run in which it last had a job slot.
    pub(super) start: u32,
    /// Its answer is judged once more, which makes it no newer.
    pub(crate) is_judged_again: bool,
    /// It is the candidate that was last picked.
    pub(crate) is_picked: bool,
    check_timed_out: bool,
    in_attempt: bool,
    backend: String,
    /// What it used on the backends before that one.
    elsewhere: Vec<(String, Usage)>,
}

/// A recorded tree. Later marks compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mark {
    pub(super) seq: u64,
    /// An index into the run's patches, or `None` for the base.
    pub(super) top: Option<usize>,
}

impl TaskState {
    pub(super) fn apply(&mut self, fact: &Fact, seq: u64, place: Option<&Place>) {
        match fact {
            // It costs nothing, so one that is cut short leaves the bill whole.
            Fact::CommandStarted { attempt, input, .. } => {
                self.drop_answer();
                (self.attempts, self.worked_at, self.tree) = (*attempt, seq, None);
                self.input = Some(input.as_str().into());
            }
            Fact::TaskStarted { backend, attempt, .. } => {
                self.drop_answer();
                (self.attempts, self.worked_at, self.in_attempt) = (*attempt, seq, true);
                (self.tree, self.check_timed_out) = (None, false);
                if self.backend != *backend {
                    self.elsewhere = self.by_backend().collect();
                    self.backend.clone_from(backend);
                }
            }
            Fact::Cached { entry, input } => {
                (self.entry, self.input) =
                    (Some(entry.as_str().into()), input.as_deref().map(Into::into));
            }
            Fact::TaskScheduled => self.worked_before = self.worked_at,
            Fact::LeftAsFound => self.worked_at = self.worked_before,
            Fact::Usage { usage } => self.usage = *usage,
            // The cache still has it, and judges it by rules of its own.
            Fact::Answered { result, .. } if result.cached => self.drop_answer(),
            Fact::Answered { result, .. } => {
                (self.answer, self.result) = (Some(Stored::new(result, place)), None);
                self.note_answer(seq);
                if result.error.is_none() {
                    (self.usage, self.in_attempt) = (result.usage, false);
                }
            }
            Fact::AnswerDropped => self.drop_answer(),
            Fact::VerdictDropped => (self.success, self.is_judged_again) = (None, true),
            Fact::TaskFinished { result, .. } => {
                (self.usage, self.attempts) = (result.usage, result.attempts);
                (self.duration_ms, self.in_attempt) = (result.duration_ms, false);
                if self.is_verdict(result) {
                    self.answer = None;
                }
                self.result = Some(Stored::new(result, place));
                if result.cached {
                    self.worked_at = seq;
                }
                if result.is_final() {
                    self.note_answer(seq);
                    (self.success, self.judged_at) = (self.result.clone(), seq);
                }
            }
            Fact::TaskReused => self.result.clone_from(&self.success),
            _ => {}
        }
    }

    /// Its result, unless a pick speaks for it.
    pub(crate) fn outcome(&self) -> Option<&Stored> {
        self.result.as_ref().filter(|result| !result.is_in_contest)
    }

    /// Whether `result` says anything about the task's answer.
    fn is_verdict(&mut self, result: &TaskResult) -> bool {
        match result.error.as_ref().map(|error| error.kind) {
            _ if matches!(result.status, Status::Skipped | Status::NotNeeded) => false,
            Some(ErrorKind::Cancelled | ErrorKind::Budget | ErrorKind::Workspace) => false,
            // The limit may have been too low, or the agent's edits may make the check hang.
            Some(ErrorKind::Timeout) => std::mem::replace(&mut self.check_timed_out, true),
            _ => true,
        }
    }

    /// Forgets what it has answered, but not what that cost.
    fn drop_answer(&mut self) {
        (self.result, self.success, self.answer, self.entry) = (None, None, None, None);
        self.is_judged_again = false;
    }

    fn note_answer(&mut self, seq: u64) {
        if !self.is_judged_again {
            self.answered_at = seq;
        }
    }

    /// An attempt that the journal leaves open may have spent more than it recorded.
    pub(super) fn cut_short(&mut self) {
        self.usage.complete &= !std::mem::take(&mut self.in_attempt);
    }

    /// The answer that only needs judging. That of an isolated task is nothing without its edits.
    pub(crate) fn unjudged(&self, is_isolated: bool) -> Option<&Stored> {
        let has_edits = !is_isolated || self.tree.is_some();
        self.answer.as_ref().filter(|answer| answer.error.is_none() && has_edits)
    }

    /// A fallback makes more than one.
    pub(crate) fn by_backend(&self) -> impl Iterator<Item = (String, Usage)> {
        let rest = self.elsewhere.iter().fold(self.usage, |rest, (_, part)| rest.without(part));
        let latest = (!self.backend.is_empty()).then(|| (self.backend.clone(), rest));
        self.elsewhere.iter().cloned().chain(latest)
    }
}
