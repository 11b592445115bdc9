//! What the scheduler can decide on, and what it tells a task that is to start.

use super::command::Invocation;
use super::shell::Environment;
use super::state::Thread;
use crate::cache::Question;
use crate::model::{Key, Parent, TaskResult};
use crate::store::{Fact, Patch};
use crate::workspace::{Detail, WorkingTree};

pub(super) enum Move {
    /// This fact about the key follows from the state alone.
    Record(Key, Fact),
    /// The same for `TaskReused`, of a task with this spec that the cache must count.
    Keep(Key, usize, Box<Question>),
    Start(Box<Start>),
    /// The node's files have to be looked at.
    Look(Key, Detail),
    /// The user has to be asked. The result is the one for no answer, with the tree that it shows.
    Ask(Key, Box<TaskResult>, Option<String>),
}

impl Move {
    pub(super) fn key(&self) -> Key {
        match self {
            Self::Record(key, _)
            | Self::Keep(key, ..)
            | Self::Look(key, _)
            | Self::Ask(key, ..) => *key,
            Self::Start(start) => start.key,
        }
    }
}

/// All that a task needs to know of the run's state.
pub(super) struct Start {
    pub(super) key: Key,
    /// An index into the graph's specs.
    pub(super) spec: usize,
    /// With the task's text, and what earlier starts of the run have used for it.
    pub(super) result: TaskResult,
    /// `result` holds an answer already, which only needs judging.
    pub(super) has_answer: bool,
    /// It had a conversation, but the edits that this tells of are lost.
    pub(super) has_lost_edits: bool,
    /// What its own worktree starts with.
    pub(super) patches: Vec<Patch>,
    pub(super) work: Work,
    pub(super) comparison: Option<Comparison>,
    /// `None` if it does not use the cache.
    pub(super) question: Option<Box<Question>>,
}

/// The files to compare before and after a writer whose followers may keep their answers.
pub(super) struct Comparison {
    pub(super) files: WorkingTree,
    /// Otherwise only a failure counts.
    pub(super) after_success: bool,
}

pub(super) enum Work {
    Agent(Box<Briefing>),
    Command(Invocation),
    /// A pick makes the changes of its winner.
    Adoption(Vec<Patch>),
}

impl Work {
    /// Whether an `each` node goes through its answer, and whether a step may go on from it.
    pub(super) fn readers(&self) -> (bool, bool) {
        match self {
            Self::Agent(briefing) => (briefing.feeds_list, briefing.is_continued),
            Self::Command(_) | Self::Adoption(_) => (false, false),
        }
    }
}

pub(super) struct Briefing {
    /// The conversation that it goes on in, if the agent has replied there.
    pub(super) thread: Thread,
    /// The step whose conversation it goes on from.
    pub(super) parent: Option<Parent>,
    /// An `each` node goes through its answer.
    pub(super) feeds_list: bool,
    pub(super) is_continued: bool,
    /// How many candidates it is shown, if it is a judge.
    pub(super) finalists: Option<usize>,
    /// What its check is told of its item.
    pub(super) item_variables: Environment,
    /// The paths of the task's attachments, filled in.
    pub(super) attached: Vec<String>,
}
