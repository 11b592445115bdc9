//! A worktree that hits of the cache have spared so far. It is the user's files and some patches.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::MappedMutexGuard;

use crate::cache::{Hit, Replay, Time, View};
use crate::engine::errand::Purpose;
use crate::engine::run::Run;
use crate::model::{ErrorKind, Failure, FileChange, Key, TaskResult};
use crate::store::{Fact, Patch, Tree};
use crate::workspace::Snapshot;

/// What the hits have changed.
#[derive(Default)]
pub(super) struct Pretence {
    pub(super) pile: Vec<Patch>,
    /// The git tree that the patches make, and the files as they would be.
    edited: Option<(String, View)>,
}

pub(crate) struct Unbuilt<'a> {
    pub(super) base: &'a Snapshot,
    /// The user's files stand for the base only as far as they are older than this.
    pub(super) taken: Time,
    pub(super) users_files: View,
    /// `None` for a task with a worktree of its own.
    pub(super) shared: Option<MappedMutexGuard<'a, Pretence>>,
    pub(super) own: Pretence,
}

impl Unbuilt<'_> {
    fn pretence(&self) -> &Pretence {
        self.shared.as_deref().unwrap_or(&self.own)
    }

    pub(crate) fn view(&self) -> View {
        self.pretence().edited.as_ref().map_or(&self.users_files, |(_, view)| view).clone()
    }

    pub(crate) fn can_take(&self, hit: &Hit) -> bool {
        hit.latest <= self.taken && (self.shared.is_none() || hit.replay.fits_a_patch())
    }

    /// Makes a patch of the stored changes, and returns what that changes.
    pub(crate) async fn take(
        &mut self,
        run: &Run<'_>,
        (key, id): (Key, &str),
        replay: &Replay,
    ) -> Result<Vec<FileChange>> {
        if replay.edits.is_empty() {
            return Ok(Vec::new());
        }
        let (mut view, Pretence { pile, edited }) = (self.view(), self.pretence());
        let from = edited.as_ref().map_or(&self.base.tree, |(tree, _)| tree).clone();
        let (edits, repository) = (replay.edits.clone(), self.base.repository.clone());
        let edit = move || edits.on_tree(&repository, &from);
        let (tree, changes) = run.errands(Some(key)).run(Purpose::Preparing, edit).await?;
        if changes.files.is_empty() {
            return Ok(Vec::new());
        }
        let on = pile.last().map(|patch| patch.file.clone());
        let patch = run.folder.write_patch((key, id), on, changes)?;
        replay.pretend(&mut view);
        let (files, pretence) =
            (patch.changes.clone(), self.shared.as_deref_mut().unwrap_or(&mut self.own));
        pretence.pile.push(patch);
        pretence.edited = Some((tree, view));
        Ok(files)
    }

    /// Records the task's result and its tree as one entry.
    pub(crate) async fn finish(self, run: &Run<'_>, key: Key, mut result: TaskResult) {
        let tree = Some(Tree { top: self.pretence().pile.last().cloned(), head: None });
        let fact = Fact::TaskFinished { result: Arc::new(result.clone()), tree };
        if result.changes.as_ref().is_none_or(Vec::is_empty) {
            return run.report(key, fact);
        }
        if !run.commit(key, fact).await {
            result.conclude(Some(Failure::new(
                ErrorKind::Workspace,
                "cannot record the task's patch",
            )));
            run.report(key, Fact::TaskFinished { result: Arc::new(result), tree: None });
        }
    }
}
