//! Which node goes next. Those that only read overlap, and one that may write has its tree to itself.

use std::collections::BTreeSet;

use crate::model::NodeId;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Lane {
    #[default]
    Reads,
    Writes,
    /// An approval waits until nothing else can run, so that it shows the files as they stay.
    Asks,
}

#[derive(Clone, Default)]
pub(crate) struct Queue {
    /// By lane, the nodes that wait for no other and have a task that is queued.
    ready: [BTreeSet<NodeId>; 3],
    /// Those that have begun and are not done.
    busy: BTreeSet<NodeId>,
    /// The one among them that must be alone.
    sole: Option<(NodeId, Lane)>,
}

impl Queue {
    pub(crate) fn first(&self) -> Option<NodeId> {
        let first = |lane: Lane| self.ready[lane as usize].first().copied();
        match self.sole {
            Some((node, lane)) => self.ready[lane as usize].get(&node).copied(),
            None if !self.busy.is_empty() => first(Lane::Reads),
            None => first(Lane::Reads)
                .into_iter()
                .chain(first(Lane::Writes))
                .min()
                .or(first(Lane::Asks)),
        }
    }

    /// Whether some node other than this one is at work or could be.
    pub(crate) fn has_other(&self, node: NodeId) -> bool {
        self.ready.iter().chain([&self.busy]).flatten().any(|other| *other != node)
    }

    pub(super) fn insert(&mut self, node: NodeId, lane: Lane) {
        self.ready[lane as usize].insert(node);
    }

    pub(super) fn remove(&mut self, node: NodeId, lane: Lane) {
        self.ready[lane as usize].remove(&node);
    }

    pub(super) fn begin(&mut self, node: NodeId, lane: Lane) {
        self.busy.insert(node);
        if lane != Lane::Reads {
            self.sole = Some((node, lane));
        }
    }

    pub(super) fn end(&mut self, node: NodeId) {
        self.busy.remove(&node);
        self.sole.take_if(|(sole, _)| *sole == node);
    }
}
