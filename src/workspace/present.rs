//! The files that are in a working tree now, as the tree that committing all of them would make.

use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::fault::WorkspaceFault;
use super::git::{Git, items};
use super::tree::{bytes_of, path_of};
use crate::support::fault::OrFault;
use crate::support::repository::is_root;

/// Git gives up on a file that vanishes between its listing and its reading.
const TRIES: usize = 5;

pub(super) struct Present {
    pub(super) tree: String,
    /// Nested repositories without a commit, which no tree can name.
    pub(super) unborn: Vec<PathBuf>,
    /// Its own index holds `tree`.
    git: Git,
}

impl Present {
    /// Everything that is not ignored.
    pub(super) fn read(repository: &Git) -> Result<Self> {
        Self::read_without(repository, &|_| false)
    }

    /// The same, but for the untracked files that `is_left_out` names by their path from the root.
    pub(super) fn read_without(
        repository: &Git,
        is_left_out: &dyn Fn(&Path) -> bool,
    ) -> Result<Self> {
        despite_vanishing_files(|| Self::read_once(repository, is_left_out))
            .or_fault(|| WorkspaceFault::NoSnapshot)
    }

    fn read_once(repository: &Git, is_left_out: &dyn Fn(&Path) -> bool) -> Result<Self> {
        let real = repository.own_folder()?.join("index");
        let (git, copy) = repository.with_scratch_index()?;
        if let Ok(metadata) = fs::metadata(&real) {
            fs::copy(&real, &copy)?;
            // Git trusts a cached entry only if it is older than the index itself.
            File::options().write(true).open(copy)?.set_modified(metadata.modified()?)?;
        }
        // Files that the user has told git not to look at are part of their state all the same.
        // Only one that a sparse checkout leaves out is not deleted by being absent.
        let listing = git.run(&["ls-files", "-v", "-z"], &[])?;
        let marked = |marks: &'static [u8]| {
            items(&listing)
                .filter(|entry| marks.contains(&entry[0]))
                .filter_map(|entry| entry.get(2..))
        };
        git.run_on(&["update-index", "--no-assume-unchanged"], marked(b"hs"))?;
        let is_there = |path: &&[u8]| file_at(&git.folder, &path_of(path)).is_some();
        git.run_on(&["update-index", "--no-skip-worktree"], marked(b"Ss").filter(is_there))?;
        // `add --update` would run `status` in each nested repository, under that one's configuration.
        let changed = ["diff-files", "--name-only", "-z", "--ignore-submodules=dirty"];
        let changed = git.run(&changed, &[])?;
        let (here, gone): (Vec<_>, Vec<_>) = items(&changed).partition(|path| {
            let name = path_of(path);
            is_there(path) || (is_direct(&git.folder, &name) && is_root(&git.folder.join(&name)))
        });
        git.run_on(&["update-index", "--force-remove"], gone)?;
        git.run_on(ADD, here)?;

        let untracked = git.run(&["ls-files", "-z", "--others", "--exclude-standard"], &[])?;
        let (nested, files): (Vec<_>, Vec<_>) = items(&untracked)
            .filter(|path| !is_left_out(&path_of(path)))
            .partition(|path| path.ends_with(b"/"));
        git.run_on(ADD, files)?;
        let nested = nested.into_iter().map(|path| &path[..path.len() - 1]);
        let unborn = nested.filter(|path| git.run_on(ADD, [path]).is_err()).map(path_of).collect();
        Ok(Self { tree: git.write_tree()?, unborn, git })
    }

    /// Takes in those of `paths` that are files on disk, even if they are ignored.
    pub(super) fn include<'a>(&mut self, paths: impl Iterator<Item = &'a Path>) -> Result<()> {
        let existing = paths.filter(|path| file_at(&self.git.folder, path).is_some());
        self.git.run_on(ADD, existing.map(bytes_of))?;
        self.tree = self.git.write_tree()?;
        Ok(())
    }
}

const ADD: &[&str] = &["update-index", "--add", "--remove", "--replace"];

pub(super) fn despite_vanishing_files<T>(mut read: impl FnMut() -> Result<T>) -> Result<T> {
    (1..TRIES).fold(read(), |outcome, _| outcome.or_else(|_| read()))
}

/// The file or link at `path` below `root`, unless the way there leads through a link.
pub(super) fn file_at(root: &Path, path: &Path) -> Option<Metadata> {
    let metadata = root.join(path).symlink_metadata().ok()?;
    ((metadata.is_file() || metadata.is_symlink()) && is_direct(root, path)).then_some(metadata)
}

pub(super) fn is_direct(root: &Path, path: &Path) -> bool {
    folders_above(path).iter().all(|folder| !root.join(folder).is_symlink())
}

/// Outermost first, and without the root.
pub(super) fn folders_above(path: &Path) -> Vec<&Path> {
    let mut folders: Vec<_> =
        path.ancestors().skip(1).filter(|folder| *folder != Path::new("")).collect();
    folders.reverse();
    folders
}
