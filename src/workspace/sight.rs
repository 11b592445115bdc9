//! A look at the files that steps work in: whether they are the same as before, and what has changed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::fault::WorkspaceFault;
use super::git::Git;
use super::present::Present;
use super::tree::bytes_of;
use crate::support::files::{self, MIB};
use crate::support::repository;
use crate::support::text::digest;

const MAX_DIFF_BYTES: usize = 16 * MIB;
/// A folder that is no repository may be a whole home.
const MAX_PLAIN_FILES: usize = 20_000;
/// A larger file there is known by its size and time.
const MAX_PLAIN_BYTES: usize = 64 * 1024;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Sight {
    /// It is the same for the same files. Null if they cannot be told apart.
    pub(crate) tree: Option<String>,
    /// What the steps have changed so far, as a list of files and as a patch.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) stat: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) diff: String,
}

/// How much of the changes a look is to bring back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    None,
    /// As much as there is room for, for a person.
    Shown,
    /// All, or an error.
    Whole,
}

/// The user's own files, but for those that a run's output goes to.
#[derive(Clone)]
pub(crate) struct WorkingTree {
    pub(crate) root: PathBuf,
    pub(crate) own_files: Vec<PathBuf>,
}

impl WorkingTree {
    /// `found` is the tree of an earlier look.
    pub(crate) fn look(&self, found: Option<&str>, detail: Detail) -> Result<Sight> {
        let is_own = |path: &Path| self.own_files.iter().any(|own| path.starts_with(own));
        if !repository::is_root(&self.root) {
            return Ok(Sight { tree: plain_digest(&self.root, &is_own), ..Sight::default() });
        }
        let git = Git::at(&self.root);
        let tree = Present::read_without(&git, &|path| is_own(&self.root.join(path)))?.tree;
        let sight = found.map(|found| Sight::between(&git, found, &tree, detail)).transpose()?;
        Ok(Sight { tree: Some(tree), ..sight.unwrap_or_default() })
    }
}

impl Sight {
    /// The changes from one tree to another, with no `tree` yet.
    pub(super) fn between(git: &Git, from: &str, to: &str, detail: Detail) -> Result<Self> {
        if detail == Detail::None || from == to {
            return Ok(Self::default());
        }
        // A step could otherwise mark its changes as binary.
        let git = git.with_attributes_of(from)?;
        let text = |options: &[&str]| {
            let output = git.diff(&[&["--find-renames"], options].concat(), from, to)?;
            anyhow::Ok(String::from_utf8_lossy(&output).into_owned())
        };
        let mut diff = text(&["--patch"])?;
        if diff.len() > MAX_DIFF_BYTES {
            let limit = MAX_DIFF_BYTES / MIB;
            ensure!(detail == Detail::Shown, WorkspaceFault::DiffTooLong { limit });
            diff = format!("(The patch is over {limit} MiB, and is left out.)\n");
        }
        Ok(Self { tree: None, stat: text(&["--stat=100"])?, diff })
    }

    /// The same in a worktree, whose trees may hold what its setup has made this time.
    pub(super) fn in_worktree(git: &Git, from: &str, to: &str, detail: Detail) -> Result<Self> {
        let tree = Some(digest(git.diff(&["--raw", "--no-abbrev"], from, to)?));
        Ok(Self { tree, ..Self::between(git, from, to, detail)? })
    }
}

fn plain_digest(root: &Path, is_own: &dyn Fn(&Path) -> bool) -> Option<String> {
    let (mut all, mut folders, mut seen) = (Sha256::new(), vec![root.to_owned()], 0);
    while let Some(folder) = folders.pop() {
        for path in files::list(&folder).unwrap_or_default().into_iter().filter(|it| !is_own(it)) {
            seen += 1;
            if seen > MAX_PLAIN_FILES {
                return None;
            }
            let Ok(file) = path.symlink_metadata() else { continue };
            if file.is_dir() {
                folders.push(path);
                continue;
            }
            let is_small = file.is_file() && file.len() <= MAX_PLAIN_BYTES as u64;
            let content =
                is_small.then(|| files::read_bytes(&path, MAX_PLAIN_BYTES).ok()).flatten();
            let stamp = || format!("{:?}", (file.len(), file.modified().ok()));
            all.update(bytes_of(&path));
            all.update(format!("\0{:o} {}\0", file.mode(), content.map_or_else(stamp, digest)));
        }
    }
    Some(format!("{:x}", all.finalize()))
}
