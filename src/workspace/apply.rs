//! Applies patches to the user's working tree, all or nothing.

use std::path::Path;

use anyhow::{Result, anyhow};

use super::git::Git;
use crate::outcome::FileChange;

/// `patches` are pairs of a task's id and its patch. Returns the files that changed.
pub(crate) fn apply(root: &Path, patches: &[(&str, Vec<u8>)]) -> Result<Vec<FileChange>> {
    let git = Git::with_present_state(root)?;
    let before = git.write_tree()?;
    // They are merged in a scratch index, so that a conflict leaves no trace.
    for (task, patch) in patches {
        git.run(&["apply", "--cached", "--3way", "--whitespace=nowarn"], patch).map_err(
            |error| {
                let conflicts = git
                    .text(&["diff-files", "--name-only", "--diff-filter=U"])
                    .ok()
                    .filter(|names| !names.is_empty());
                let cause = conflicts.map_or_else(
                    || error.to_string(),
                    |names| format!("it conflicts in {}", names.replace('\n', ", ")),
                );
                anyhow!("nothing was applied, since the patch of task {task} does not fit: {cause}")
            },
        )?;
    }
    let after = git.write_tree()?;
    if after != before {
        // One `git apply` checks every file before it writes any.
        Git::at(root).run(&["apply", "--whitespace=nowarn"], &git.patch(&before, &after)?)?;
    }
    git.changed_files(&before, &after)
}
