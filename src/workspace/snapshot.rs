//! The state of the user's working tree at one moment.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fault::WorkspaceFault;
use super::git::{Git, head_of};
use super::present::Present;
use super::transaction::Transaction;
use crate::support::repository;

/// Uncommitted edits and untracked files are part of it. Run records store it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Snapshot {
    pub(crate) repository: PathBuf,
    /// `None` in a repository without commits.
    pub(crate) head: Option<String>,
    pub(crate) tree: String,
}

impl Snapshot {
    pub(crate) fn take(root: &Path) -> Result<Self> {
        ensure!(
            repository::is_root(root),
            WorkspaceFault::NotARepository { root: root.to_path_buf() }
        );
        let git = Git::at(root);
        let _no_change_is_half_made = Transaction::begin(&git)?;
        Ok(Self {
            repository: root.to_owned(),
            head: head_of(root),
            tree: Present::read(&git)?.tree,
        })
    }

    /// The files that are no longer as they were.
    pub(crate) fn changed_since(&self) -> Result<Vec<PathBuf>> {
        let git = Git::at(&self.repository);
        let differences = git.differences(&self.tree, &Present::read(&git)?.tree)?;
        Ok(differences.into_iter().map(|difference| difference.path).collect())
    }
}
