//! Gives tasks their worktrees, and saves what they changed before a worktree goes.

use std::cell::Cell;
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
    /// The edits of each task whose agent had finished when the run was stopped.
    unjudged: HashMap<String, Vec<u8>>,
    /// Some changes are only in the shared worktree.
    unsaved: Cell<bool>,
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
            unjudged: HashMap::new(),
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
        let mut set_aside = Vec::new();
        for (index, patch) in history.patches.iter().enumerate() {
            if self.shared.is_some() && Some(index) <= last_kept {
                self.earlier.push(record.read_patch(patch, &recorder.secrets)?);
            } else if !history.succeeded(&patch.id) {
                recorder.note(&Note::PatchSuperseded { file: patch.file.clone() });
                set_aside.push(patch);
            }
        }
        for patch in set_aside.iter().filter(|patch| history.is_unjudged(&patch.id)) {
            // In a shared worktree, a task's edits may be in a sibling's patch.
            let related =
                set_aside.iter().filter(|other| self.shared.is_some() || other.id == patch.id);
            if related.count() == 1
                && let Ok(content) = record.read_patch(patch, &recorder.secrets)
            {
                self.unjudged.insert(patch.id.clone(), content);
            }
        }
        Ok(())
    }

    /// Puts back the edits that go with an unjudged answer, and says whether that could be done.
    pub(super) async fn restore(&self, task: &str, stay: &Stay) -> bool {
        let worktree = match &self.shared {
            Some(shared) => shared.lock().await.clone(),
            None => stay.own.clone(),
        };
        let Some((worktree, patch)) = worktree.zip(self.unjudged.get(task).cloned()) else {
            return false;
        };
        blocking(move || worktree.apply(&patch)).await.is_ok()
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
