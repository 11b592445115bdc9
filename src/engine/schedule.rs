//! What to do next, as a function of the state. It starts nothing and reads no clock.

use std::sync::Arc;

use super::inputs;
use super::state::{State, Thread};
use crate::model::{ErrorKind, Failure, Key, TaskResult, TreePolicy};
use crate::store::{Fact, Patch, Stored};
use crate::support::secrets::Secrets;

pub(super) enum Move {
    /// This fact about the key follows from the state alone.
    Record(Key, Fact),
    Start(Box<Start>),
}

/// All that a task needs to know of the run's state.
pub(super) struct Start {
    pub(super) key: Key,
    /// With the task's text, and what earlier starts of the run have used for it.
    pub(super) result: TaskResult,
    /// `result` holds an answer already, which only needs judging.
    pub(super) has_answer: bool,
    /// The conversation that it goes on in, if the agent has replied there.
    pub(super) thread: Thread,
    /// It had a conversation, but the edits that this tells of are lost.
    pub(super) has_lost_edits: bool,
    /// What its own worktree starts with.
    pub(super) patches: Vec<Patch>,
    /// An `each` node goes through its answer.
    pub(super) feeds_list: bool,
}

/// `None` if every task that is left runs or waits for another. `halt` says why nothing may start.
pub(super) fn next(state: &State, halt: Option<Failure>, secrets: &Secrets) -> Option<Move> {
    let (graph, index) = (&state.graph, *state.ready.first()?);
    let node = &state.nodes[index];
    let key = Key { node: index, element: node.next };
    let text = match (node.blocker, graph.nodes[index].list()) {
        (Some(blocker), _) => {
            let message = format!("step {} did not succeed", graph.nodes[blocker].id);
            Err(Failure::new(ErrorKind::Skipped, message))
        }
        (None, Some(list)) if node.items.is_none() => match inputs::list(state, list) {
            Ok(items) => return Some(Move::Record(key, Fact::StepExpanded { items })),
            Err(failure) => Err(failure),
        },
        (None, _) => inputs::render(state, key),
    };

    // A recorded answer stands only for the same text: an earlier step may have changed.
    let standing = |stored: Option<&Stored>| {
        let (result, text) = (stored?.load().ok()?, text.as_ref().ok()?);
        (result.task == *text || result.task == secrets.mask(text)).then_some(result)
    };
    let task = state.task(key);
    if standing(task.success.as_ref()).is_some() {
        return Some(Move::Record(key, Fact::TaskReused));
    }
    let answer = standing(task.unjudged(graph.tree(key).is_some()));

    // A failed step explains a skipped one better than a stop that came after it.
    let halt = halt.filter(|_| node.blocker.is_none() || state.tally.failed == 0);
    let (mut result, failure) = match text {
        Ok(text) => (state.blank_result(key, text), None),
        Err(failure) => {
            (state.blank_result(key, graph.task(key).text.preview(None)), Some(failure))
        }
    };
    match (halt, failure) {
        (Some(halt), _) => result.skip(halt),
        (None, Some(failure)) => result.conclude(Some(failure)),
        (None, None) => return Some(Move::Start(Box::new(start(state, key, result, answer)))),
    }
    Some(Move::Record(key, Fact::TaskFinished { result: Arc::new(result), tree: None }))
}

fn start(state: &State, key: Key, blank: TaskResult, answer: Option<Arc<TaskResult>>) -> Start {
    let has_answer = answer.is_some();
    let past = state.pasts.get(&key);
    let open = past.filter(|past| past.can_go_on() && past.thread.is_about(&blank.task));
    let goes_on = open.is_some() && state.can_go_on(key);
    let mut thread = past.map(|past| past.thread.clone()).unwrap_or_default();
    let mut result = blank;
    match (answer, open) {
        (Some(answer), _) => {
            let TaskResult { task, usage, duration_ms, .. } = result;
            result = TaskResult { task, duration_ms, usage, ..Arc::unwrap_or_clone(answer) };
            thread.note_answer(&result);
        }
        (None, Some(past)) if goes_on => past.add_calls_to(&mut result),
        (None, _) => thread.forget(),
    }
    let has_own_edits = (has_answer || goes_on) && state.graph.tree(key) == Some(TreePolicy::Own);
    let patches =
        if has_own_edits { state.kept_patches(Some(key)) } else { state.inherited_patches() };
    let (has_lost_edits, feeds_list) = (open.is_some() && !goes_on, state.feeds_list(key));
    Start { key, result, has_answer, thread, has_lost_edits, patches, feeds_list }
}
