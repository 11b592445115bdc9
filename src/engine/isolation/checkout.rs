//! A worktree in use, and the patches that make up its state.

use std::path::PathBuf;
use std::sync::{Arc, MutexGuard, PoisonError};

use anyhow::{Context, Result};

use crate::engine::errand::{Errands, Purpose};
use crate::engine::run::Run;
use crate::engine::shell::{Role, Shell, environment};
use crate::model::{FileChange, Key, TreePolicy};
use crate::store::{Fact, Patch, Tree};
use crate::support::fault::Wording;
use crate::workspace::{Label, Worktree};

pub(super) struct Checkout {
    /// It is lent to the thread that runs git.
    worktree: Arc<std::sync::Mutex<Worktree>>,
    pub(super) path: PathBuf,
    /// Lowest first.
    pub(super) pile: Vec<Patch>,
    /// The git tree below the top patch, if that was made here and so can be replaced.
    below_top: Option<String>,
    /// The tasks that are at work in it, with their ids.
    pub(super) tasks: Vec<(Key, String)>,
    /// Some changes are in no patch.
    pub(super) has_unsaved: bool,
    /// The commands that have set it up.
    pub(super) setups: Vec<String>,
}

impl Checkout {
    pub(super) fn new(worktree: Worktree, setups: Vec<String>) -> Self {
        Self {
            setups,
            path: worktree.path.clone(),
            worktree: Arc::new(worktree.into()),
            pile: Vec::new(),
            below_top: None,
            tasks: Vec::new(),
            has_unsaved: false,
        }
    }

    pub(super) async fn with<T: Send + 'static>(
        &self,
        errands: Errands<'_>,
        purpose: Purpose,
        work: impl FnOnce(&mut Worktree) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let worktree = Arc::clone(&self.worktree);
        errands
            .run(purpose, move || {
                work(&mut worktree.lock().unwrap_or_else(PoisonError::into_inner))
            })
            .await
    }

    /// Makes it ready for its first task. Whatever the outcome, it is to be removed in the end.
    pub(super) async fn prepare(&self, run: &Run<'_>, key: Key) -> Result<()> {
        let errands = run.errands(Some(key));
        self.with(errands, Purpose::Preparing, Worktree::check_out).await?;
        for command in &self.setups {
            run.report(key, Fact::SetupStarted { command: command.clone() });
            let env = environment(&self.path, true);
            let shell =
                Shell { role: Role::Setup, command, cwd: &self.path, env: &env, confinement: None };
            shell.run(run, key, &[]).await?;
        }
        if self.setups.is_empty() {
            return Ok(());
        }
        self.with(errands, Purpose::Preparing, Worktree::furnish).await
    }

    /// Makes it hold the base and `pile`, for a task to work on.
    pub(super) async fn open(&mut self, run: &Run<'_>, key: Key, pile: Vec<Patch>) -> Result<()> {
        let patches: Vec<_> =
            pile.iter().map(|patch| run.folder.read_patch(patch)).collect::<Result<_>>()?;
        self.pile = pile;
        self.with(run.errands(Some(key)), Purpose::Preparing, move |worktree| {
            worktree.open(&patches)
        })
        .await
    }

    /// Ends the use of it, unless it has changes that are in no patch. With `keeps`, it is reset
    /// for another task if that can be done. Says whether it was.
    pub(super) async fn release(&mut self, run: &Run<'_>, key: Option<Key>, keeps: bool) -> bool {
        if self.has_unsaved {
            let _ = self.worktree().leave_unsaved();
            return false;
        }
        let work = if keeps { Worktree::vacate } else { Worktree::remove };
        let remarks = self.with(run.errands(key), Purpose::Saving, work).await;
        for remark in remarks.unwrap_or_else(|error| vec![Wording::of(&error).to_string()]) {
            run.warn(key, remark);
        }
        (self.pile, self.below_top) = (Vec::new(), None);
        self.worktree().is_kept()
    }

    /// Says beside the worktree whose changes come next, should the run be killed.
    pub(super) fn label(&self, run: &Run<'_>, saved: Option<String>) -> Result<()> {
        let mut worktree = self.worktree();
        let task = self.tasks.last().map_or(&worktree.label.task, |(_, id)| id).clone();
        let on = self.pile.last().map(|patch| patch.file.clone());
        worktree.relabel(Label { task, start: Some(run.start), on }, saved)
    }

    /// Makes the changes since the last time a patch of `key`, and returns the git tree.
    pub(super) async fn capture(&mut self, run: &Run<'_>, key: Key, id: &str) -> Result<String> {
        // A task's changes stay one patch, for as long as no other's come between.
        let is_own_top = self.pile.last().is_some_and(|patch| patch.by == key);
        let replaced = self.below_top.clone().filter(|_| is_own_top);
        let kept = self.pile.len() - usize::from(replaced.is_some());
        let captured = self.with(run.errands(Some(key)), Purpose::Saving, move |worktree| {
            let (saved, tree) = (worktree.saved()?, worktree.capture()?);
            let from = replaced.unwrap_or_else(|| saved.clone());
            let changes = (tree != saved).then(|| worktree.changes(&from, &tree)).transpose()?;
            Ok((from, tree, changes))
        });
        let (from, tree, Some(changes)) = captured.await? else { return self.worktree().saved() };
        let on = self.pile[..kept].last().map(|patch| patch.file.clone());
        let patch = (tree != from).then(|| run.folder.write_patch((key, id), on, changes));
        let patch = patch.transpose().with_context(|| self.unrecorded())?;
        self.pile.truncate(kept);
        self.below_top = patch.as_ref().map(|_| from);
        self.pile.extend(patch);
        Ok(tree)
    }

    fn worktree(&self) -> MutexGuard<'_, Worktree> {
        self.worktree.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn unrecorded(&self) -> String {
        format!("cannot record the task's patch, so its changes stay in {}", self.path.display())
    }

    pub(super) async fn tree(&self, run: &Run<'_>, key: Key) -> Tree {
        let mut head = None;
        if run.graph.tree(key) == Some(TreePolicy::Shared) {
            let read = self.with(run.errands(Some(key)), Purpose::Saving, |it| Ok(it.head()));
            head = read.await.ok().flatten();
        }
        Tree { top: self.pile.last().cloned(), head }
    }

    /// What one task has changed in it, by path.
    pub(super) fn changes_by(&self, key: Key) -> Vec<FileChange> {
        let own = self.pile.iter().filter(|patch| patch.by == key && patch.from_run.is_none());
        FileChange::sum(own.flat_map(|patch| &patch.changes))
    }
}
