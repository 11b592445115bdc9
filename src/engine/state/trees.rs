//! Which patches make up the trees of a run.

use super::fold::State;
use super::task::Mark;
use crate::model::{Key, TreePolicy};
use crate::store::Patch;
use crate::workspace::Head;

impl State {
    /// The patches of a tree, lowest first.
    fn pile(&self, mark: Option<Mark>) -> Vec<&Patch> {
        // Only an older patch can lie below another, so a damaged journal cannot make a circle.
        let below = |index: &usize| {
            let on = self.patches[*index].on.as_ref()?;
            self.patches.get_index_of(on).filter(|below| below < index)
        };
        let downward = std::iter::successors(mark.and_then(|mark| mark.top), below);
        let mut pile: Vec<_> = downward.map(|index| &self.patches[index]).collect();
        pile.reverse();
        pile
    }

    /// The latest tree of those of a worktree's tasks that `counts`.
    fn latest(&self, worktree: Option<Key>, counts: impl Fn(Key) -> bool) -> Option<Mark> {
        let mark = |key| self.task(key).tree.filter(|_| counts(key));
        if let Some(key) = worktree {
            return mark(key);
        }
        let shared =
            self.all_tasks().filter(|(key, _)| self.graph.tree(*key) == Some(TreePolicy::Shared));
        shared.filter_map(|(key, _)| mark(key)).max()
    }

    /// Each task that has a worktree of its own, and `None` for the shared one.
    fn worktrees(&self) -> impl Iterator<Item = Option<Key>> {
        let own = self.keys().filter(|key| self.graph.tree(*key) == Some(TreePolicy::Own));
        own.map(Some).chain([None])
    }

    /// A task's own worktree, or else the shared one, as the last work that is kept left it.
    fn kept(&self, worktree: Option<Key>) -> Option<Mark> {
        self.latest(worktree, |key| {
            let task = self.task(key);
            task.success.is_some() || task.unjudged(true).is_some() || self.can_go_on(key)
        })
    }

    pub(crate) fn kept_patches(&self, worktree: Option<Key>) -> Vec<Patch> {
        self.pile(self.kept(worktree)).into_iter().cloned().collect()
    }

    pub(crate) fn kept_head(&self) -> Option<Head> {
        self.heads.range(..=self.kept(None)?.seq).next_back().map(|(_, head)| head.clone())
    }

    /// What a task's own worktree holds before the task has done anything.
    pub(crate) fn inherited_patches(&self) -> Vec<Patch> {
        self.pile(self.inherited).into_iter().cloned().collect()
    }

    /// A worktree as this task left it. `None` if that was not recorded.
    pub(crate) fn patches_after(&self, key: Key) -> Option<Vec<Patch>> {
        Some(self.pile(Some(self.task(key).tree?)).into_iter().cloned().collect())
    }

    /// Those of them that the task has made itself.
    pub(crate) fn own_patches(&self, key: Key) -> Vec<&Patch> {
        let mut pile = self.pile(self.task(key).tree);
        pile.retain(|patch| patch.by == key && patch.from_run.is_none());
        pile
    }

    /// The topmost of all.
    pub(crate) fn patch_after(&self, key: Key) -> Option<&Patch> {
        Some(&self.patches[self.task(key).tree?.top?])
    }

    /// Every worktree as the last task that succeeded there left it, in input order.
    pub(crate) fn succeeded_patches(&self) -> Vec<&Patch> {
        let counts = |key| {
            let kept = self.task(key).success.as_ref();
            kept.is_some_and(|result| result.is_done() && !result.is_in_contest)
        };
        self.worktrees().flat_map(|worktree| self.pile(self.latest(worktree, counts))).collect()
    }

    /// Every worktree as it was left, in input order.
    pub(crate) fn all_patches(&self) -> Vec<&Patch> {
        let pile = |worktree: Option<Key>| match worktree {
            // It may lie on top of the shared one's.
            Some(key) if self.graph.task(key).is_in_contest() => self.own_patches(key),
            Some(key) => self.pile(self.task(key).tree),
            None => self.pile(self.shared.0),
        };
        self.worktrees().flat_map(pile).collect()
    }

    /// The last recorded tree of the worktree that a task used.
    pub(crate) fn last_patch(&self, key: Key) -> Option<&Patch> {
        let is_shared = self.graph.tree(key) == Some(TreePolicy::Shared);
        self.pile(if is_shared { self.shared.0 } else { self.task(key).tree }).pop()
    }

    /// Oldest first.
    pub(crate) fn patches(&self) -> impl Iterator<Item = &Patch> {
        self.patches.values()
    }

    pub(crate) fn patch(&self, file: &str) -> Option<&Patch> {
        self.patches.get(file)
    }

    /// The start of the run in which a task's worktree was last used.
    pub(crate) fn last_use(&self, key: Key) -> u32 {
        let is_shared = self.graph.tree(key) == Some(TreePolicy::Shared);
        if is_shared { self.shared.1 } else { self.task(key).start }
    }
}
