//! A folder where a worktree's files that no patch holds wait for the next worktree.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::present::is_direct;
use super::survey::Survey;
use super::tree::Files;
use crate::support::files;

/// Moves `paths`, in which each folder comes before what is in it.
pub(super) fn move_files(paths: Vec<PathBuf>, from: &Path, to: &Path) -> Result<()> {
    paths.into_iter().try_for_each(|path| {
        let (source, target) = (from.join(&path), to.join(&path));
        let moved = if source.is_dir() && !source.is_symlink() {
            fs::create_dir_all(&target)
        } else {
            fs::create_dir_all(target.parent().unwrap_or(to))
                .and_then(|()| fs::rename(source, &target))
        };
        moved.map_err(|error| files::write_error(&target, &error))
    })
}

/// Empties the shelf into a worktree. The `saved` files, which are the tasks' work, stay as they are.
pub(super) fn take_down(shelf: &Path, worktree: &Path, saved: &Files) -> Result<()> {
    let mut paths = Survey::default().differences(&Survey::take(shelf)?);
    paths.retain(|path| {
        is_direct(worktree, path) && !path.ancestors().any(|above| saved.contains_key(above))
    });
    move_files(paths, shelf, worktree)?;
    Ok(files::remove_tree(shelf)?)
}
