//! The state of a run, and how each entry changes it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;

use super::node::NodeState;
use super::past::Past;
use super::queue::Queue;
use super::task::{Mark, TaskState};
use super::thread::Thread;
use crate::backend::is_writer;
use crate::model::{Checkpoint, Graph, Key, Node, NodeId, Stop, TaskResult, TreePolicy, Usage};
use crate::resolve::Recipe;
use crate::store::{Entry, Fact, Patch, Place, Retired, Tree};
use crate::workspace::{Head, Snapshot};

#[derive(Clone)]
pub(crate) struct State {
    pub(crate) graph: Arc<Graph>,
    pub(crate) nodes: Vec<NodeState>,
    pub(crate) queue: Queue,
    /// That of the last entry.
    pub(crate) seq: u64,
    /// The time of the first.
    pub(crate) began: Option<Timestamp>,
    /// Whether entries are missing between those that it was made from.
    pub(crate) has_holes: bool,
    /// How often the run has been started.
    pub(crate) starts: u32,
    /// Whether the latest start succeeded, and what stopped it, if it came to an end.
    pub(crate) ending: Option<(bool, Option<Stop>)>,
    pub(crate) tally: Tally,
    pub(crate) recipe: Option<Box<Recipe>>,
    pub(crate) retired: Vec<Retired>,
    /// Whether some tasks may have run by another plan, and whether a file has brought that about.
    pub(crate) is_replanned: bool,
    pub(crate) is_edited: bool,
    pub(crate) base: Option<Snapshot>,
    pub(crate) checkpoint: Option<Snapshot>,
    /// Whether the working tree has lost the run's edits to `runs restore`.
    pub(crate) is_restored: bool,
    /// The same for the state that `--undo` goes back to.
    pub(super) was_restored: bool,
    /// Where the run's own output has gone.
    pub(crate) own_files: Vec<PathBuf>,
    /// The user's files before the first step, and as the last start left them.
    pub(crate) tree_found: Option<String>,
    pub(crate) tree_left: Option<String>,
    /// The approvals that an earlier start has given.
    pub(super) kept_approvals: Vec<NodeId>,
    /// The conversations that some step with `continue` may go on in.
    pub(super) threads: HashMap<Key, Thread>,
    /// For those of them that go on from another, the task that began it all.
    pub(super) founders: HashMap<Key, Key>,
    /// The conversations that earlier starts have left open. Only [`Self::reopen`] reads them.
    pub(crate) pasts: HashMap<Key, Past>,
    /// The tasks whose answers some `each` node goes through.
    lists: HashSet<Key>,
    /// By file, oldest first.
    pub(super) patches: IndexMap<String, Patch>,
    /// Where the shared worktree's HEAD was, by the entry that says so.
    pub(super) heads: BTreeMap<u64, Head>,
    /// The tree that a reply starts from.
    pub(super) inherited: Option<Mark>,
    /// The files of the patches that each `runs apply` has taken, by the ref of the state before it.
    pub(crate) applied: HashMap<String, Vec<String>>,
    /// The user's files when the run began or went on, where they are not its base.
    pub(crate) users_files: Option<Snapshot>,
    /// The latest state of the shared worktree, and the start in which it was last used.
    pub(super) shared: (Option<Mark>, u32),
}

/// The counts of the present start, for a display.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) planned: usize,
    pub(crate) settled: usize,
    pub(crate) failed: usize,
    pub(crate) waiting: usize,
    pub(crate) reused: usize,
    /// Over every start.
    pub(crate) spent: Usage,
}

impl State {
    pub(crate) fn new(graph: Arc<Graph>) -> Self {
        let writers: Vec<_> = graph.specs.iter().map(is_writer).collect();
        let new =
            |node: &Node| NodeState::new(node, node.tasks().iter().any(|it| writers[it.spec]));
        let mut nodes: Vec<_> = graph.nodes.iter().map(new).collect();
        for (index, node) in graph.nodes.iter().enumerate() {
            node.edges().for_each(|need| nodes[need].dependents.push(index));
            if let (Some(by), None) = (node.opened_by(), &node.checkpoint) {
                nodes[by].opens += node.tasks().len();
            }
        }
        let lists = graph.nodes.iter().filter_map(Node::list).filter(|list| list.field.is_none());
        let sources = graph.tasks().filter_map(|(_, task)| task.extras().continues.as_ref());
        let speakers = |step| graph.meanings(step).flat_map(|key| graph.speakers(key));
        Self {
            tally: Tally { planned: graph.first_tasks().count(), ..Tally::default() },
            lists: lists.flat_map(speakers).collect(),
            threads: sources.flat_map(speakers).map(|key| (key, Thread::default())).collect(),
            founders: HashMap::new(),
            kept_approvals: Vec::new(),
            own_files: Vec::new(),
            tree_found: None,
            tree_left: None,
            has_holes: false,
            graph,
            nodes,
            queue: Queue::default(),
            seq: 0,
            began: None,
            starts: 0,
            ending: None,
            recipe: None,
            retired: Vec::new(),
            is_replanned: false,
            is_edited: false,
            base: None,
            checkpoint: None,
            is_restored: false,
            was_restored: false,
            pasts: HashMap::new(),
            patches: IndexMap::new(),
            heads: BTreeMap::new(),
            inherited: None,
            applied: HashMap::new(),
            users_files: None,
            shared: (None, 0),
        }
    }

    /// The state that a journal leaves, however it ends.
    pub(crate) fn replay(
        graph: Arc<Graph>,
        entries: impl IntoIterator<Item = (Entry, Option<Place>)>,
    ) -> Self {
        let mut state = Self::new(graph);
        for (entry, place) in entries {
            state.apply(&entry, place.as_ref());
        }
        state.cut_short();
        state
    }

    /// No more entries follow.
    pub(crate) fn cut_short(&mut self) {
        self.nodes.iter_mut().flat_map(|node| &mut node.tasks).for_each(TaskState::cut_short);
    }

    /// The same with the conversation of each task that has not succeeded, and of `also`.
    pub(crate) fn reopen(
        graph: Arc<Graph>,
        entries: impl IntoIterator<Item = (Entry, Option<Place>)>,
        also: Option<Key>,
    ) -> Self {
        let mut pasts = HashMap::<Key, Past>::new();
        let follow = |(Entry { key, fact, .. }, _): &(Entry, _)| match (*key, fact) {
            (None, _) | (_, Fact::TaskReused) => {}
            (Some(key), Fact::TaskFinished { result, .. })
                if result.is_done() && also != Some(key) =>
            {
                pasts.remove(&key);
            }
            (Some(key), fact) => pasts.entry(key).or_default().apply(fact),
        };
        let state = Self::replay(graph, entries.into_iter().inspect(follow));
        pasts.retain(|key, _| state.has(*key));
        Self { pasts, ..state }
    }

    /// Whether the task can go on in its conversation. An isolated one needs its edits for that.
    pub(crate) fn can_go_on(&self, key: Key) -> bool {
        self.pasts.get(&key).is_some_and(Past::can_go_on)
            && (self.graph.tree(key).is_none() || self.task(key).tree.is_some())
    }

    /// `place` is where the entry can be read back. An entry about no task of the graph is ignored.
    pub(crate) fn apply(&mut self, entry: &Entry, place: Option<&Place>) {
        self.has_holes |= entry.seq > self.seq.saturating_add(1);
        (self.seq, self.began) = (entry.seq, self.began.or(Some(entry.at)));
        match (&entry.fact, entry.key) {
            (Fact::Base(snapshot), _) => self.base = Some(snapshot.clone()),
            (Fact::Planned { recipe }, _) => self.recipe = Some(recipe.clone()),
            (Fact::Replanned { from_file }, _) => {
                (self.is_replanned, self.is_edited) = (true, self.is_edited || *from_file);
            }
            (Fact::Retired(task), _) => self.retired.push(task.clone()),
            (Fact::Checkpoint(snapshot), _) => self.checkpoint = Some(snapshot.clone()),
            (Fact::Inherited(patch), _) if self.has(patch.by) => {
                self.inherited =
                    Some(self.record(patch.by, &Tree { top: Some(patch.clone()), head: None }));
            }
            (Fact::Applied { saved_as, patches }, _) => {
                self.applied.insert(saved_as.clone(), patches.clone());
            }
            (Fact::UsersFiles(snapshot), _) => self.users_files = Some(snapshot.clone()),
            (Fact::OwnFiles { paths }, _) => self.own_files.extend_from_slice(paths),
            (Fact::TreeFound { tree }, _) => self.tree_found = Some(tree.clone()),
            (Fact::TreeLeft { tree }, _) => self.tree_left = Some(tree.clone()),
            (Fact::RunStarted, _) => self.start(),
            (Fact::RunEnded { success, stopped }, _) => self.ending = Some((*success, *stopped)),
            (Fact::Restored { undo }, _) => {
                let now = !undo || self.was_restored;
                self.was_restored = std::mem::replace(&mut self.is_restored, now);
            }
            (fact, Some(key)) if self.has(key) => self.apply_to_task(key, fact, place),
            _ => {}
        }
    }

    pub(crate) fn has(&self, key: Key) -> bool {
        self.nodes.get(key.node).is_some_and(|node| key.element < node.tasks.len())
    }

    fn apply_to_task(&mut self, key: Key, fact: &Fact, place: Option<&Place>) {
        let (seq, task) = (self.seq, self.task_mut(key));
        let before = task.usage;
        task.apply(fact, seq, place);
        let after = task.usage;
        if after != before {
            self.tally.spent = self.tally.spent.without(&before);
            self.tally.spent += after;
        }
        self.threads.entry(key).and_modify(|thread| thread.apply(fact));
        match fact {
            Fact::StepExpanded { items } if self.graph.nodes[key.node].list().is_some() => {
                let node = &mut self.nodes[key.node];
                node.resize(items.len(), true);
                node.items = Some(items.clone());
                self.tally.planned = (self.tally.planned + items.len()).saturating_sub(1);
                self.advance(key.node);
            }
            // A journal of format 1 does not say when a task got its slot.
            Fact::TaskScheduled | Fact::TaskStarted { .. } => self.claim(key),
            Fact::Answered { tree: Some(tree), .. } => self.mark(key, tree),
            Fact::TaskFinished { tree, .. } => {
                if let Some(tree) = tree {
                    self.mark(key, tree);
                }
                self.note_founder(key);
                self.close_contest(key);
                self.settle(key);
            }
            Fact::TaskReused => {
                self.tally.reused += usize::from(self.graph.spec(key).kind.is_work());
                self.settle(key);
            }
            Fact::ConversationDropped => {
                self.pasts.entry(key).and_modify(|past| past.apply(fact));
            }
            Fact::Picked => self.note_winner(key),
            Fact::Rescued { tree } => self.rescue(key, tree),
            _ => self.apply_to_node(key, fact),
        }
    }

    /// Takes in a tree's top patch.
    fn record(&mut self, key: Key, tree: &Tree) -> Mark {
        let top = tree.top.as_ref().filter(|patch| self.has(patch.by));
        let top = top.map(|patch| self.patches.insert_full(patch.file.clone(), patch.clone()).0);
        let mark = Mark { seq: self.seq, top };
        if self.graph.tree(key) == Some(TreePolicy::Shared) {
            self.shared.0 = Some(mark);
            self.heads.extend(tree.head.clone().map(|head| (mark.seq, head)));
        }
        mark
    }

    fn mark(&mut self, key: Key, tree: &Tree) {
        self.task_mut(key).tree = Some(self.record(key, tree));
    }

    /// A rescued tree goes to the tasks that were at work in it. An answer that has its own keeps that.
    fn rescue(&mut self, key: Key, tree: &Tree) {
        let mark = self.record(key, tree);
        let was_there = |other: &Key| {
            self.graph.tree(*other) == Some(TreePolicy::Shared)
                && self.task(*other).start == self.shared.1
        };
        let keys: Vec<_> = match self.graph.tree(key) {
            Some(TreePolicy::Shared) => self.keys().filter(was_there).collect(),
            _ => vec![key],
        };
        for key in keys {
            let task = self.task_mut(key);
            if task.success.is_none() && task.unjudged(true).is_none() {
                task.tree = Some(mark);
            }
        }
    }

    pub(crate) fn task(&self, key: Key) -> &TaskState {
        &self.nodes[key.node].tasks[key.element]
    }

    pub(super) fn task_mut(&mut self, key: Key) -> &mut TaskState {
        &mut self.nodes[key.node].tasks[key.element]
    }

    /// Whether the node is a step, in a round that has begun.
    pub(crate) fn is_shown(&self, index: NodeId) -> bool {
        let node = &self.graph.nodes[index];
        node.checkpoint.is_none() && node.opened_by().is_none_or(|by| self.nodes[by].lets_go_on())
    }

    /// The nodes from `first` on, passing over the rounds that have not begun.
    pub(crate) fn nodes_from(&self, first: NodeId) -> impl Iterator<Item = NodeId> {
        let next = |index: &NodeId| {
            let node = &self.graph.nodes[*index];
            let rest = match (node.checkpoint.as_deref(), node.turn.as_deref()) {
                (Some(Checkpoint::Round { width }), Some(turn))
                    if turn.round > 1 && !self.nodes[*index].lets_go_on() =>
                {
                    width.saturating_mul(turn.max_rounds.saturating_sub(turn.round) as usize + 1)
                }
                _ => 1,
            };
            Some(index.saturating_add(rest.max(1))).filter(|next| *next < self.nodes.len())
        };
        std::iter::successors(Some(first).filter(|first| *first < self.nodes.len()), next)
    }

    /// Every task that the run stands for now, in input order.
    pub(crate) fn keys(&self) -> impl Iterator<Item = Key> {
        let of_node = |(node, state): (NodeId, &NodeState)| {
            (0..state.width).map(move |element| Key { node, element })
        };
        self.nodes.iter().enumerate().filter(|(node, _)| self.is_shown(*node)).flat_map(of_node)
    }

    /// Also the tasks of a list that has since become shorter, which were paid for too.
    pub(crate) fn all_tasks(&self) -> impl Iterator<Item = (Key, &TaskState)> {
        self.nodes.iter().enumerate().flat_map(|(node, state)| {
            state.tasks.iter().enumerate().map(move |(element, task)| (Key { node, element }, task))
        })
    }

    pub(crate) fn usage(&self) -> Usage {
        let retired = self.retired.iter().map(Retired::usage);
        self.all_tasks().map(|(_, task)| task.usage).chain(retired).sum()
    }

    /// What reports call a task.
    pub(crate) fn id(&self, key: Key) -> String {
        let (id, node) = (&self.graph.task(key).id, &self.nodes[key.node]);
        if node.is_expanded || key.element >= node.width {
            format!("{id}.{}", key.element + 1)
        } else {
            id.clone()
        }
    }

    pub(crate) fn feeds_list(&self, key: Key) -> bool {
        self.lists.contains(&key)
    }

    pub(crate) fn find(&self, id: &str) -> Option<Key> {
        self.keys().find(|key| self.id(*key) == id)
    }

    /// The result of a task that has not started, with what its earlier starts have used.
    pub(crate) fn blank_result(&self, key: Key, text: String) -> TaskResult {
        let TaskState { usage, attempts, duration_ms, .. } = *self.task(key);
        TaskResult {
            attempts,
            duration_ms,
            usage,
            ..self.graph.blank_result((key, self.spec_index(key)), self.id(key), text)
        }
    }
}
