//! How far one node has come in the present start of its run.

use std::sync::Arc;

use serde_json::Value;

use super::queue::Lane;
use super::task::{TaskProgress, TaskState};
use crate::model::{Failure, Key, Node, NodeId, Passage};
use crate::store::Decision;
use crate::workspace::Sight;

#[derive(Clone, Default)]
pub(crate) struct NodeState {
    /// There are more than `width` if an earlier start had a longer list.
    pub(super) tasks: Vec<TaskState>,
    /// How many tasks it stands for. An `each` node counts as one until its list is known.
    pub(crate) width: usize,
    /// The list of an `each` node, once this start knows it.
    pub(crate) items: Option<Vec<Value>>,
    /// A list is known, if only from an earlier start.
    pub(super) is_expanded: bool,
    /// The first task that is still queued, and waits for no other of its contest.
    pub(crate) next: usize,
    /// The node that keeps this one from running, and why it does.
    pub(crate) blocker: Option<(NodeId, Hold)>,
    /// Why this one keeps others from running.
    pub(super) hold: Option<Hold>,
    pub(crate) course: Course,
    /// The latest entry in which a node that it waits for, however far back, set out to write.
    pub(crate) last_write: u64,
    /// What a checkpoint has found, if only in an earlier start.
    pub(crate) passage: Option<Arc<Passage>>,
    /// How many tasks become a part of the run if it lets its loop go on.
    pub(super) opens: usize,
    pub(crate) look: Option<Box<Look>>,
    pub(crate) approval: Option<Box<Approval>>,
    pub(super) lane: Lane,
    /// Some task of it may change files.
    pub(crate) writes: bool,
    /// How many of the nodes that it needs are not done.
    pub(super) waiting_for: usize,
    pub(super) settled: usize,
    pub(crate) dependents: Vec<NodeId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Course {
    #[default]
    Open,
    Done,
    /// Its condition was false, or its loop ended before it.
    NotNeeded,
}

/// A later variant outranks an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Hold {
    Waiting,
    /// Its `fail_if` holds.
    Matched,
    Failed,
}

/// The latest look at the node's files.
#[derive(Clone)]
pub(crate) struct Look {
    pub(crate) seq: u64,
    pub(crate) sight: Sight,
    pub(crate) error: Option<Failure>,
    /// It was taken in this start, and nobody has been asked since.
    pub(crate) is_fresh: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Approval {
    /// The text and the tree that were last shown.
    pub(crate) shown: Option<(String, Option<String>)>,
    /// The answer to that, until the step has ended with it.
    pub(crate) decision: Option<Decision>,
    /// The writers that a resume has started before it came to this approval, since it was shown.
    pub(crate) overtaken_by: Vec<Key>,
}

impl NodeState {
    pub(super) fn new(node: &Node, writes: bool) -> Self {
        let width = node.tasks().len();
        Self { tasks: vec![TaskState::default(); width], width, writes, ..Self::default() }
    }

    pub(super) fn restart(&mut self, node: &Node) {
        (self.items, self.blocker, self.hold, self.course) = (None, None, None, Course::Open);
        (self.next, self.settled, self.waiting_for) = (0, 0, node.edges().count());
        (self.last_write, self.lane) = (0, if self.writes { Lane::Writes } else { Lane::Reads });
        self.outdate_look();
        for task in &mut self.tasks {
            task.progress = TaskProgress::Queued;
            task.cut_short();
        }
    }

    pub(super) fn outdate_look(&mut self) {
        self.look.iter_mut().for_each(|look| look.is_fresh = false);
    }

    pub(super) fn resize(&mut self, width: usize, is_expanded: bool) {
        (self.width, self.is_expanded) = (width, is_expanded);
        self.tasks.resize_with(self.tasks.len().max(width), TaskState::default);
    }

    /// The tasks that it stands for now.
    pub(crate) fn tasks(&self) -> &[TaskState] {
        &self.tasks[..self.width]
    }

    /// Whether it is an approval whose turn to be asked has been noted.
    pub(crate) fn is_due(&self) -> bool {
        self.lane == Lane::Asks
    }

    pub(crate) fn lets_go_on(&self) -> bool {
        self.passage.as_deref() == Some(&Passage::GoOn)
    }
}
