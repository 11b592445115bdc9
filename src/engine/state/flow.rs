//! The part of the fold that follows the graph's edges: what is ready, what is held up, what is done.

use std::sync::Arc;

use super::fold::{State, Tally};
use super::node::{Approval, Course, Hold, Look, NodeState};
use super::queue::{Lane, Queue};
use super::task::TaskProgress;
use crate::model::{Key, NodeId, Status, TreePolicy};
use crate::store::Fact;

impl State {
    pub(super) fn start(&mut self) {
        (self.starts, self.ending, self.tree_left) = (self.starts.saturating_add(1), None, None);
        // From here on, an undo would take back what this start does.
        (self.is_restored, self.was_restored) = (false, true);
        let graph = Arc::clone(&self.graph);
        self.nodes.iter_mut().zip(&graph.nodes).for_each(|(state, node)| state.restart(node));
        let is_given = |index: &NodeId| {
            let node = &self.nodes[*index];
            node.approval.is_some() && node.tasks().iter().any(|task| task.success.is_some())
        };
        self.kept_approvals = (0..self.nodes.len()).filter(is_given).collect();
        let planned = graph.first_tasks().count();
        (self.tally, self.queue) =
            (Tally { planned, spent: self.usage(), ..Tally::default() }, Queue::default());
        for (index, node) in graph.nodes.iter().enumerate() {
            if node.edges().next().is_none() {
                self.open(index);
                self.advance(index);
            }
        }
    }

    /// A node's turn has come. One of a round that never began is passed over with no entry.
    fn open(&mut self, index: NodeId) {
        let written = &self.graph.nodes[index];
        if written.opened_by().is_some_and(|by| !self.nodes[by].lets_go_on()) {
            let guard = written.turn.as_ref().and_then(|turn| turn.guard);
            self.nodes[index].passage = guard.and_then(|guard| self.nodes[guard].passage.clone());
            self.nodes[index].course = Course::NotNeeded;
            return;
        }
        let node = &mut self.nodes[index];
        node.resize(written.tasks().len(), false);
        self.queue.insert(index, node.lane);
    }

    /// Follows up a change in the progress of a node's tasks.
    pub(super) fn advance(&mut self, index: NodeId) {
        let mut changed = vec![index];
        while let Some(index) = changed.pop() {
            let can_go = |element: &usize| {
                let key = Key { node: index, element: *element };
                self.task(key).progress == TaskProgress::Queued && !self.awaits_contest(key)
            };
            let NodeState { next, width, .. } = self.nodes[index];
            self.nodes[index].next = (next..width).find(can_go).unwrap_or(width);
            let node = &mut self.nodes[index];
            if node.next == node.width {
                self.queue.remove(index, node.lane);
            }
            if node.course == Course::Open && node.settled == node.width {
                let result = node.tasks().last().and_then(|task| task.result.as_ref());
                let is_needless = result.is_some_and(|result| result.status == Status::NotNeeded);
                node.course = if is_needless { Course::NotNeeded } else { Course::Done };
            } else if node.course != Course::NotNeeded || node.settled > 0 {
                continue;
            }
            self.queue.end(index);
            self.release_dependents(index, &mut changed);
        }
    }

    /// Adds those whose turn has come to `opened`.
    fn release_dependents(&mut self, index: NodeId, opened: &mut Vec<NodeId>) {
        let node = &self.nodes[index];
        let blocker = node.blocker.or(node.hold.map(|hold| (index, hold)));
        let own_writes = node.tasks().iter().filter(|_| node.writes).map(|task| task.worked_at);
        let last_write = own_writes.fold(node.last_write, u64::max);
        for dependent in node.dependents.clone() {
            let waiting = &mut self.nodes[dependent];
            if blocker.map(|(_, hold)| hold) > waiting.blocker.map(|(_, hold)| hold) {
                waiting.blocker = blocker;
            }
            waiting.last_write = waiting.last_write.max(last_write);
            waiting.waiting_for = waiting.waiting_for.saturating_sub(1);
            if waiting.waiting_for == 0 {
                self.open(dependent);
                opened.push(dependent);
            }
        }
    }

    pub(super) fn claim(&mut self, key: Key) {
        let (starts, tree) = (self.starts, self.graph.tree(key));
        if tree == Some(TreePolicy::Shared) {
            self.shared.1 = starts;
        }
        let task = self.task_mut(key);
        if task.progress == TaskProgress::Queued {
            (task.progress, task.start) = (TaskProgress::Running, starts);
            // One that has lost its edits must not be paired with those of this start.
            task.answer = task.unjudged(tree.is_some()).cloned();
            self.queue.begin(key.node, self.nodes[key.node].lane);
            if self.nodes[key.node].writes {
                self.overtake_approvals(|writers| writers.push(key));
            }
            self.advance(key.node);
        }
    }

    /// Changes who has overtaken the kept approvals that this start has not come to yet.
    fn overtake_approvals(&mut self, change: impl Fn(&mut Vec<Key>)) {
        self.kept_approvals.retain(|index| self.nodes[*index].settled == 0);
        for index in &self.kept_approvals {
            self.nodes[*index].approval.iter_mut().for_each(|it| change(&mut it.overtaken_by));
        }
    }

    /// The task has ended with the result that its state holds.
    pub(super) fn settle(&mut self, key: Key) {
        let task = self.task_mut(key);
        if std::mem::replace(&mut task.progress, TaskProgress::Settled) == TaskProgress::Settled {
            return;
        }
        let result = task.result.clone();
        let hold = result.as_ref().and_then(|result| match result.status {
            _ if result.is_matched => Some(Hold::Matched),
            Status::Waiting => Some(Hold::Waiting),
            _ => (!result.is_fine()).then_some(Hold::Failed),
        });
        let status = result.map_or(Status::Ok, |result| result.status);
        self.tally.settled += 1;
        self.tally.failed += usize::from(status.is_failure() && hold.is_some());
        self.tally.waiting += usize::from(status == Status::Waiting);
        let node = &mut self.nodes[key.node];
        // `continue_on_error` gets past a failure, and must not take a verdict along.
        let passes = self.graph.nodes[key.node].continues_on_error && hold == Some(Hold::Failed);
        node.hold = node.hold.max(hold.filter(|_| !passes));
        node.settled += 1;
        if let Some(approval) = node.approval.as_mut().filter(|_| status != Status::Skipped) {
            approval.decision = None;
        }
        if let Some(contest) = self.graph.contest(key) {
            let due = contest.keys().find(|it| self.task(*it).progress == TaskProgress::Queued);
            if let Some(due) = due.filter(|due| !self.awaits_contest(*due)) {
                let node = &mut self.nodes[key.node];
                node.next = node.next.min(due.element);
                self.queue.insert(key.node, node.lane);
            }
        }
        self.advance(key.node);
    }

    /// The facts that are about a node as a whole.
    pub(super) fn apply_to_node(&mut self, Key { node: index, element }: Key, fact: &Fact) {
        let node = &mut self.nodes[index];
        let is_ready =
            node.waiting_for == 0 && node.course == Course::Open && self.ending.is_none();
        match fact {
            Fact::Passed { passage } if node.settled == 0 => {
                node.passage = Some(Arc::new(passage.clone()));
                (node.tasks[element].progress, node.settled) = (TaskProgress::Settled, 1);
                self.tally.planned += if node.lets_go_on() { node.opens } else { 0 };
                self.advance(index);
            }
            Fact::LeftAsFound => self.overtake_approvals(|writers| {
                let own = writers.iter().rposition(|it| *it == Key { node: index, element });
                if let Some(at) = own {
                    writers.remove(at);
                }
            }),
            Fact::LookStarted => self.pause(index),
            Fact::Looked { sight, error } => {
                let (seq, sight, error) = (self.seq, sight.clone(), error.clone());
                node.look = Some(Box::new(Look { seq, sight, error, is_fresh: true }));
                self.queue.insert(index, node.lane);
            }
            Fact::ApprovalDue => {
                self.queue.remove(index, std::mem::replace(&mut node.lane, Lane::Asks));
                self.queue.insert(index, node.lane);
            }
            Fact::ApprovalAsked { text, tree } => {
                let shown = Some((text.clone(), tree.clone()));
                node.approval = Some(Box::new(Approval { shown, ..Approval::default() }));
                self.pause(index);
            }
            Fact::Decided(decision) => {
                node.approval.get_or_insert_default().decision = Some(decision.clone());
                // The files may have changed while the user was reading.
                node.outdate_look();
                if is_ready {
                    self.queue.insert(index, node.lane);
                }
            }
            _ => {}
        }
    }

    /// The node keeps its hold on the tree, and has nothing to schedule for now.
    fn pause(&mut self, index: NodeId) {
        self.queue.remove(index, self.nodes[index].lane);
        self.queue.begin(index, self.nodes[index].lane);
    }
}
