//! Gives tasks their worktrees, and saves what they changed before a worktree goes.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::sync::Mutex;

use super::Run;
use crate::config::Home;
use crate::outcome::{ErrorKind, Failure, FileChange, Mode, TaskResult};
use crate::plan::Plan;
use crate::record::{History, Note, Record, Recorder, Snapshot};
use crate::workspace::Worktree;

pub(crate) struct Isolation {
    base: Snapshot,
    folder: PathBuf,
    /// The worktree of a chain, made on first use. `None` where each task has its own.
    shared: Option<Mutex<Option<Worktree>>>,
    /// What a resumed chain had changed before.
    earlier: Vec<Vec<u8>>,
    /// The tasks whose agent had finished when the run was stopped, with any edits not in `earlier`.
    unjudged: RefCell<HashMap<String, Option<Edits>>>,
    /// Some changes are only in the shared worktree.
    unsaved: Cell<bool>,
}

struct Edits {
    /// Its name in the record.
    file: String,
    patch: Vec<u8>,
}

/// A task's time in a worktree.
pub(super) struct Stay {
    pub(super) cwd: PathBuf,
    own: Option<Worktree>,
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

impl Isolation {
    pub(crate) fn new(plan: &Plan, home: &Home, run: &str, base: Snapshot) -> Self {
        Self {
            base,
            folder: home.worktrees().join(run),
            shared: (plan.mode == Mode::Chain).then(Mutex::default),
            earlier: Vec::new(),
            unjudged: RefCell::default(),
            unsaved: Cell::new(false),
        }
    }

    /// Sets aside the patches of tasks that will run again, and brings back those of a chain.
    pub(crate) fn resume(
        &mut self,
        record: &Record,
        recorder: &Recorder,
        history: &History,
    ) -> Result<()> {
        // A later step's patch may build on a failed one's, which must then stay.
        let last_kept = history.patches.iter().rposition(|patch| history.succeeded(&patch.id));
        let kept = last_kept.filter(|_| self.shared.is_some()).map_or(0, |last| last + 1);
        let (kept, loose) = history.patches.split_at(kept);
        for patch in kept {
            self.earlier.push(record.read_patch(patch, &recorder.secrets)?);
        }
        // In a shared worktree, one task's patch holds the edits of those that ran beside it.
        if self.shared.is_none() || history.unfinished().count() == 1 {
            for (task, _) in history.unfinished().filter(|(_, past)| past.is_restorable()) {
                let mut patches = loose.iter().filter(|patch| patch.id == *task);
                let edits = match (patches.next(), patches.next()) {
                    (None, _) => None,
                    (Some(patch), None) => Some(Edits {
                        file: patch.file.clone(),
                        patch: record.read_patch(patch, &recorder.secrets)?,
                    }),
                    _ => continue,
                };
                self.unjudged.get_mut().insert(task.clone(), edits);
            }
        }
        for patch in loose.iter().filter(|patch| !history.succeeded(&patch.id)) {
            if !self.unjudged.get_mut().contains_key(&patch.id) {
                recorder.note(&Note::PatchSuperseded { file: patch.file.clone() });
            }
        }
        Ok(())
    }

    /// Sets aside the patch of a task's unjudged answer, and puts its edits back if that answer is
    /// `wanted`. Says whether the worktree is now as the agent left it.
    pub(super) async fn take_up(
        &self,
        run: &Run<'_>,
        task: &str,
        stay: &Stay,
        wanted: bool,
    ) -> bool {
        let Some(edits) = self.unjudged.borrow_mut().remove(task) else { return false };
        let Some(Edits { file, patch }) = edits else { return true };
        run.recorder.note(&Note::PatchSuperseded { file });
        let worktree = match &self.shared {
            Some(shared) => shared.lock().await.clone(),
            None => stay.own.clone(),
        };
        match worktree.filter(|_| wanted) {
            Some(worktree) => blocking(move || worktree.apply(&patch)).await.is_ok(),
            None => false,
        }
    }

    pub(super) async fn enter(&self, task: &str, cwd: &Path) -> Result<Stay> {
        let (root, own) = if let Some(shared) = &self.shared {
            let mut slot = shared.lock().await;
            let worktree = match &mut *slot {
                Some(worktree) => worktree,
                empty => empty.insert(self.create(task).await?),
            };
            worktree.assign(task.to_owned())?;
            (worktree.path.clone(), None)
        } else {
            let worktree = self.create(task).await?;
            (worktree.path.clone(), Some(worktree))
        };
        let cwd = root.join(cwd.strip_prefix(&self.base.repository)?);
        std::fs::create_dir_all(&cwd)?;
        Ok(Stay { cwd: cwd.canonicalize()?, own })
    }

    async fn create(&self, task: &str) -> Result<Worktree> {
        let path = self.folder.join(format!("{:08x}", fastrand::u32(..)));
        let (base, task, patches) = (self.base.clone(), task.to_owned(), self.earlier.clone());
        blocking(move || Worktree::create(base, path, task, &patches)).await
    }

    pub(super) async fn leave(&self, run: &Run<'_>, stay: Stay, result: &mut TaskResult) {
        let saved = match (stay.own, &self.shared) {
            (Some(mut worktree), _) => {
                let saved = save(run, &mut worktree, &result.id).await;
                if saved.is_ok() {
                    remove(run, worktree).await;
                }
                saved
            }
            (None, Some(shared)) => match &mut *shared.lock().await {
                Some(worktree) => save(run, worktree, &result.id).await,
                None => return,
            },
            (None, None) => return,
        };
        self.unsaved.set(saved.is_err());
        match saved {
            Ok(changes) => result.changes = Some(changes),
            Err(error) => {
                result.conclude(Some(Failure::new(ErrorKind::Workspace, format!("{error:#}"))));
            }
        }
    }

    pub(super) async fn close(&self, run: &Run<'_>) {
        if let Some(shared) = self.shared.as_ref().filter(|_| !self.unsaved.get())
            && let Some(worktree) = shared.lock().await.take()
        {
            remove(run, worktree).await;
        }
        let _ = std::fs::remove_dir(&self.folder);
    }
}

async fn save(run: &Run<'_>, worktree: &mut Worktree, task: &str) -> Result<Vec<FileChange>> {
    let copy = worktree.clone();
    let Some(changes) = blocking(move || copy.changes()).await? else { return Ok(Vec::new()) };
    let patch = run.recorder.patch(task, &changes.patch, changes.files);
    let patch = patch.with_context(|| {
        format!(
            "cannot record the task's patch, so its changes stay in {}",
            worktree.path.display()
        )
    })?;
    worktree.mark_saved(changes.tree)?;
    Ok(patch.changes)
}

async fn remove(run: &Run<'_>, worktree: Worktree) {
    let task = worktree.task().to_owned();
    for remark in
        blocking(move || worktree.remove()).await.unwrap_or_else(|error| vec![format!("{error:#}")])
    {
        run.warn(Some(&task), &remark);
    }
}
