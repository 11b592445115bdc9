//! One isolated working tree. A state file beside it lets a later command finish what a crash left.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::git::Git;
use crate::outcome::FileChange;
use crate::record::Snapshot;
use crate::support::files::{self, MIB};

/// Git reads the other worktrees' files while it adds or removes one, and fails on half-made ones.
static REGISTRY: Mutex<()> = Mutex::new(());

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Worktree {
    pub(crate) path: PathBuf,
    base: Snapshot,
    /// The branches that were there before it, and so are not its task's.
    branches: Vec<String>,
    task: String,
    /// The state that is safe in the record. `None` until the worktree is ready for a task.
    saved: Option<String>,
}

pub(crate) struct Changes {
    pub(crate) tree: String,
    pub(crate) patch: Vec<u8>,
    pub(crate) files: Vec<FileChange>,
}

impl Worktree {
    /// Checks out `base`, with its uncommitted edits staged, and applies `patches`.
    pub(crate) fn create(
        base: Snapshot,
        path: PathBuf,
        task: String,
        patches: &[Vec<u8>],
    ) -> Result<Self> {
        let folder = path.parent().unwrap_or(&path);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)
            .map_err(|error| files::write_error(folder, &error))?;
        let branches = branches(&Git::at(&base.repository), &[])?;
        let mut worktree = Self { path, base, branches, task, saved: None };
        worktree.store()?;
        match worktree.check_out(patches) {
            Ok(()) => Ok(worktree),
            Err(error) => worktree.remove().and(Err(error)),
        }
    }

    fn check_out(&mut self, patches: &[Vec<u8>]) -> Result<()> {
        let repository = Git::at(&self.base.repository);
        let head = self.base.head.clone().map_or_else(|| repository.commit(&self.base.tree), Ok)?;
        {
            let _alone = REGISTRY.lock().unwrap_or_else(PoisonError::into_inner);
            repository.run(
                &[
                    "worktree",
                    "add",
                    "--detach",
                    "--no-checkout",
                    &self.path.to_string_lossy(),
                    &head,
                ],
                &[],
            )?;
        }
        let git = Git::at(&self.path);
        git.run(&["read-tree", "--reset", "-u", &self.base.tree], &[])?;
        for patch in patches {
            git.run(&["apply", "--index", "--whitespace=nowarn"], patch)
                .context("cannot put back the edits of earlier steps")?;
        }
        self.mark_saved(git.write_tree()?)
    }

    /// The worktrees that have a state file in `folder`.
    pub(super) fn left_in(folder: &Path) -> Result<Vec<Self>> {
        let states =
            files::list(folder)?.into_iter().filter(|path| files::has_extension(path, "json"));
        states.map(|path| Ok(serde_json::from_str(&files::read_text(&path, 16 * MIB)?)?)).collect()
    }

    pub(crate) fn task(&self) -> &str {
        &self.task
    }

    /// Says whose changes come next.
    pub(crate) fn assign(&mut self, task: String) -> Result<()> {
        self.task = task;
        self.store()
    }

    /// What has changed since the last save, committed or not.
    pub(crate) fn changes(&self) -> Result<Option<Changes>> {
        let Some(saved) = self.saved.as_deref().filter(|_| self.path.exists()) else {
            return Ok(None);
        };
        let kept = || {
            format!(
                "the changes cannot be saved as a patch, so they stay in {}; copy what you need and delete that folder",
                self.path.display()
            )
        };
        // Without this file, git would find some repository further up.
        ensure!(self.path.join(".git").is_file(), kept());
        let git = Git::with_present_state(&self.path).with_context(kept)?;
        let tree = git.write_tree().with_context(kept)?;
        if tree == saved {
            return Ok(None);
        }
        let patch = git.patch(saved, &tree).with_context(kept)?;
        // A patch holds only a pointer to a repository that the task made inside this one.
        ensure!(
            memmem::find(&patch, b"\nnew file mode 160000\n").is_none(),
            "the task made a nested repository; {}",
            kept()
        );
        Ok(Some(Changes { files: git.changed_files(saved, &tree)?, tree, patch }))
    }

    pub(crate) fn mark_saved(&mut self, tree: String) -> Result<()> {
        self.saved = Some(tree);
        self.store()
    }

    /// Removes the worktree, and the branches made in it whose work is in its patches.
    pub(crate) fn remove(mut self) -> Result<()> {
        let made = self.own_branches().unwrap_or_default();
        // A crash from here on must not be read as the task deleting files.
        self.saved = None;
        let _ = self.store();
        let _alone = REGISTRY.lock().unwrap_or_else(PoisonError::into_inner);
        let repository = Git::at(&self.base.repository);
        let unregister = || {
            repository.run(
                &["worktree", "remove", "--force", "--force", &self.path.to_string_lossy()],
                &[],
            )
        };
        if unregister().is_err() && self.path.exists() {
            fs::remove_dir_all(&self.path).with_context(|| {
                format!("cannot remove {}; delete it yourself", self.path.display())
            })?;
            let _ = unregister();
        }
        for branch in made {
            let _ = repository.run(&["update-ref", "-d", &branch], &[]);
        }
        files::remove(&self.state_file()).map(drop)
    }

    /// The user may make branches during a run too, so a new one must show that it is from here.
    fn own_branches(&self) -> Result<Vec<String>> {
        ensure!(self.path.join(".git").is_file(), "no worktree");
        let git = Git::at(&self.path);
        let current = git.text(&["symbolic-ref", "--quiet", "HEAD"]).unwrap_or_default();
        let moves =
            git.text(&["log", "--walk-reflogs", "--format=%gs", "HEAD"]).unwrap_or_default();
        let old_work = self
            .base
            .head
            .as_ref()
            .map(|head| branches(&git, &["--merged", head]))
            .transpose()?
            .unwrap_or_default();
        let mut made = branches(&git, &["--merged", "HEAD"])?;
        made.retain(|branch| {
            let visited = moves
                .lines()
                .any(|line| line.rsplit(' ').next() == branch.strip_prefix("refs/heads/"));
            !self.branches.contains(branch)
                && (*branch == current || visited || !old_work.contains(branch))
        });
        Ok(made)
    }

    fn state_file(&self) -> PathBuf {
        self.path.with_extension("json")
    }

    fn store(&self) -> Result<()> {
        files::save(&self.state_file(), &serde_json::to_vec(self)?)
    }
}

fn branches(git: &Git, filter: &[&str]) -> Result<Vec<String>> {
    let listing =
        git.text(&[&["for-each-ref", "--format=%(refname)"], filter, &["refs/heads"]].concat())?;
    Ok(listing.lines().map(str::to_owned).collect())
}
