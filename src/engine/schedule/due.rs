//! The task whose turn has come, and what holds for one of any kind.

use std::sync::Arc;

use crate::engine::moves::Move;
use crate::engine::state::{Hold, Look, State, TaskState};
use crate::engine::{conditions, inputs, loops};
use crate::model::{ErrorKind, Failure, Key, Passage, Slot, Status, StepKind, TaskResult};
use crate::store::{Fact, RunFolder, Stored};

/// The first task that is queued and may go.
pub(super) struct Due<'a> {
    pub(super) state: &'a State,
    pub(super) key: Key,
    pub(super) halt: Option<Failure>,
    pub(super) folder: &'a RunFolder,
}

impl Due<'_> {
    pub(super) fn next(&self) -> Result<Move, Failure> {
        let Self { state, key, .. } = *self;
        let (written, node) = (&state.graph.nodes[key.node], &state.nodes[key.node]);
        let kind = state.graph.spec(key).kind;
        if let Some((blocker, hold)) = node.blocker {
            return Err(held_up(&state.graph.nodes[blocker].id, hold));
        }
        if kind == StepKind::Repeat {
            return self.end_of_loop();
        }
        if node.items.is_none() {
            let when = || conditions::needless(state, written.when.as_deref());
            if let Some(reason) =
                loops::ended(state, key.node).map_or_else(when, |it| Ok(Some(it)))?
            {
                return Ok(self.settle(Status::NotNeeded, reason));
            }
            if let Some(list) = written.list() {
                return Ok(self.record(Fact::StepExpanded { items: inputs::list(state, list)? }));
            }
        }
        if kind != StepKind::Pick && self.is_outdated() {
            return Ok(self.record(Fact::AnswerDropped));
        }
        match kind {
            StepKind::Approve => self.approval(),
            _ => self.work(),
        }
    }

    pub(super) fn task(&self) -> &TaskState {
        self.state.task(self.key)
    }

    pub(super) fn record(&self, fact: Fact) -> Move {
        Move::Record(self.key, fact)
    }

    pub(super) fn finish(&self, result: TaskResult) -> Move {
        self.record(Fact::TaskFinished { result: Arc::new(result), tree: None })
    }

    fn unstarted(&self) -> TaskResult {
        self.state.blank_result(self.key, self.state.graph.task(self.key).text.preview(None))
    }

    pub(super) fn settle(&self, status: Status, reason: String) -> Move {
        let mut result = self.unstarted();
        result.settle(status, reason);
        self.finish(result)
    }

    pub(super) fn fail(&self, failure: Failure) -> Move {
        let mut result = self.unstarted();
        // A failed step explains a skipped one better than a stop that came after it.
        let is_explained = failure.kind == ErrorKind::Skipped && self.state.tally.failed > 0;
        match self.halt.clone().filter(|_| !is_explained && failure.kind != ErrorKind::Repeat) {
            Some(halt) => result.skip(halt),
            None => result.conclude(Some(failure)),
        }
        self.finish(result)
    }

    pub(super) fn unless_halted(&self, next: Move) -> Result<Move, Failure> {
        self.halt.clone().map_or(Ok(next), Err)
    }

    /// The last checkpoint of a loop lies just before the node that stands for it.
    fn end_of_loop(&self) -> Result<Move, Failure> {
        let last = self.key.node.checked_sub(1).map(|last| &self.state.nodes[last]);
        match last.and_then(|last| last.passage.as_deref()) {
            Some(Passage::Done(reason)) => Ok(self.settle(Status::Ok, reason.clone())),
            Some(Passage::NotNeeded(reason)) => Ok(self.settle(Status::NotNeeded, reason.clone())),
            Some(Passage::Failed(failure)) => Err(failure.clone()),
            Some(Passage::GoOn) | None => Err(Failure::unfinished()),
        }
    }

    /// Whether a recorded answer is older than what it speaks of: the files, or its conversation.
    /// A plain task's answer stands for as long as its text does.
    fn is_outdated(&self) -> bool {
        let Self { state, key, .. } = *self;
        let (task, written) = (self.task(), state.graph.task(key));
        if task.success.is_none() && task.answer.is_none() {
            return false;
        }
        let (extras, judged) = (written.extras(), state.graph.pick_of(key));
        let is_plain = state.graph.spec(key).kind.is_agent()
            && state.graph.spec(key).cache.is_none()
            && !state.is_edited
            && state.graph.nodes[key.node].turn.is_none()
            && state.graph.task(judged).extras().fail_if.is_none()
            && extras.continues.is_none();
        let before = state.forerunners(key).next().map_or(0, |it| state.task(it).answered_at);
        let node = &state.nodes[key.node];
        (!is_plain && task.answered_at < node.last_write.max(before))
            || node.approval.as_ref().is_some_and(|it| !it.overtaken_by.is_empty())
    }

    /// The look that counts: one of this start, or one that work which is kept was done under.
    pub(super) fn look(&self) -> Option<&Look> {
        let (state, index) = (self.state, self.key.node);
        let node = &state.nodes[index];
        let is_kept = |(element, task): (usize, &TaskState)| {
            task.success.is_some()
                || task.answer.is_some()
                || state.can_go_on(Key { node: index, element })
        };
        node.look.as_deref().filter(|look| {
            look.is_fresh
                || (look.error.is_none()
                    && look.seq > node.last_write
                    && node.tasks().iter().enumerate().any(is_kept))
        })
    }

    /// A recorded answer stands only for the same text: an earlier step may have changed.
    pub(super) fn standing(&self, stored: Option<&Stored>, text: &str) -> Option<Arc<TaskResult>> {
        let result = stored?.load().ok()?;
        (result.task == text || result.task == self.folder.secrets.mask(text)).then_some(result)
    }

    pub(super) fn reads_diff(&self) -> bool {
        self.state.graph.task(self.key).uses(&Slot::Diff)
    }
}

fn held_up(step: &str, hold: Hold) -> Failure {
    let message = match hold {
        Hold::Waiting => format!("step {step} waits for approval"),
        Hold::Matched => format!("the `fail_if` of step {step} holds"),
        Hold::Failed => format!("step {step} did not succeed"),
    };
    Failure::new(ErrorKind::Skipped, message)
}
