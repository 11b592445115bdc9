//! Which task a name means once the run is under way, and what that task hands on.

use super::fold::State;
use super::node::{Course, Hold, NodeState};
use super::thread::Thread;
use crate::model::{Key, NodeId, Parent, Status, StepKind, StepRef, TaskRef};
use crate::store::Stored;

/// A retelling has the start of a longer conversation, and this many of its last steps.
const STEPS_RETOLD: usize = 20;

impl State {
    /// The task that a reference means. `None` if the step was not needed.
    pub(crate) fn meant_by(&self, step: &StepRef) -> Option<Key> {
        self.graph.meanings(step).find(|key| self.nodes[key.node].course != Course::NotNeeded)
    }

    /// The node itself, or the last before it, that is neither an approval, a loop nor needless.
    pub(crate) fn answerer(&self, node: Option<NodeId>) -> Option<NodeId> {
        let before = |node: &NodeId| self.graph.nodes[*node].needs.last().copied();
        std::iter::successors(node, before).find(|node| {
            self.graph.kind(*node).gives_answer()
                && self.is_shown(*node)
                && self.nodes[*node].course != Course::NotNeeded
        })
    }

    /// The tasks in whose conversation this one goes on, the latest first.
    pub(crate) fn forerunners(&self, key: Key) -> impl Iterator<Item = Key> {
        let before = |key: &Key| {
            let source = self.graph.task(*key).extras().continues.as_ref()?;
            let meant = self.meant_by(source).or_else(|| self.graph.meanings(source).next())?;
            Some(self.speaker(meant))
        };
        let has_spoken = |key: &Key| {
            self.nodes[key.node].course != Course::NotNeeded
                && self.threads.get(key).is_some_and(Thread::has_reply)
        };
        std::iter::successors(before(&key), before).take(self.nodes.len()).filter(has_spoken)
    }

    /// Whether some step with `continue` may go on in the task's conversation.
    pub(crate) fn is_continued(&self, key: Key) -> bool {
        self.threads.contains_key(&key)
    }

    /// Notes who began the conversation that a task goes on in, if another may follow it there.
    pub(super) fn note_founder(&mut self, key: Key) {
        let before = self.threads.get(&key).and_then(|_| self.forerunners(key).next());
        let founder = before.map(|before| *self.founders.get(&before).unwrap_or(&before));
        self.founders.extend(founder.map(|founder| (key, founder)));
    }

    /// What a step with `continue` goes on from. It is in this run's record.
    pub(crate) fn parent_of(&self, key: Key) -> Option<Parent> {
        let mut line: Vec<_> = self.forerunners(key).take(STEPS_RETOLD).collect();
        line.extend(line.last().and_then(|oldest| self.founders.get(oldest)));
        let threads = line.iter().rev().filter_map(|key| self.threads.get(key));
        let retold = threads.fold(String::new(), |before, thread| thread.retold_whole(&before));
        let latest = *line.first()?;
        Some(Parent {
            task: TaskRef { run_id: String::new(), id: self.id(latest) },
            session: self.threads.get(&latest)?.session.clone(),
            retold,
            is_isolated: false,
            skipped_check: None,
        })
    }

    /// The approvals that were given, and that some step which is still to run relies on.
    pub(crate) fn approvals_in_use(&self) -> Vec<Key> {
        let is_approval = |node: NodeId| self.graph.kind(node) == StepKind::Approve;
        // What is behind a later approval is asked about there.
        let is_to_run = |node: NodeId| {
            let state = &self.nodes[node];
            let is_behind =
                state.blocker.is_some_and(|(by, hold)| hold == Hold::Waiting || is_approval(by));
            self.is_shown(node)
                && self.graph.kind(node).gives_answer()
                && !is_behind
                && state.course != Course::NotNeeded
                && state.tasks().iter().any(|task| task.success.is_none())
        };
        let is_in_use = |key: &Key| {
            let (mut seen, mut next) = (vec![false; self.nodes.len()], vec![key.node]);
            while let Some(node) = next.pop() {
                if is_to_run(node) {
                    return true;
                }
                let later = self.nodes[node].dependents.iter().filter(|it| !is_approval(**it));
                next.extend(later.filter(|it| !std::mem::replace(&mut seen[**it], true)));
            }
            false
        };
        let is_given = |key: &Key| is_approval(key.node) && self.task(*key).success.is_some();
        self.keys().filter(is_given).filter(is_in_use).collect()
    }

    /// The commands that only read and have a result, and that no writer has come after.
    pub(crate) fn latest_readings(&self) -> Vec<Key> {
        let writers = self.nodes.iter().filter(|node| node.writes).flat_map(NodeState::tasks);
        let last_write = writers.map(|task| task.worked_at).max().unwrap_or_default();
        let is_latest = |key: &Key| {
            let task = self.task(*key);
            self.graph.spec(*key).kind == StepKind::Run
                && task.success.is_some()
                && task.worked_at > last_write
        };
        self.keys().filter(is_latest).collect()
    }

    /// Whether some task has no result that lets the run succeed.
    pub(crate) fn is_unfinished(&self) -> bool {
        self.keys().any(|key| !self.task(key).result.as_ref().is_some_and(Stored::lets_run_succeed))
    }

    /// The files that an approval was last asked about.
    pub(crate) fn tree_shown(&self, key: Key) -> Option<&String> {
        self.nodes[key.node].approval.as_ref()?.shown.as_ref()?.1.as_ref()
    }

    /// Whether the task is an approval that has been shown, and has not been given.
    pub(crate) fn takes_decision(&self, key: Key) -> bool {
        let was_shown = self.nodes[key.node].approval.as_ref().is_some_and(|it| it.shown.is_some());
        let is_needless =
            self.task(key).result.as_ref().is_some_and(|it| it.status == Status::NotNeeded);
        was_shown && !is_needless && self.task(key).success.is_none()
    }
}
