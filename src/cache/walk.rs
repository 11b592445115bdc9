//! The files below a folder.

use std::fs::{self, DirEntry};
use std::path::Path;

use super::Reason;

/// Which folders are left out, besides git's own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Skip {
    Nothing,
    /// Python's `__pycache__`, and those that a `CACHEDIR.TAG` marks, as Cargo and pytest do.
    ToolCaches,
}

pub(super) struct Walk<'a> {
    pub(super) skip: Skip,
    pub(super) depth: usize,
    pub(super) max_files: usize,
    /// Takes the name of a file or a folder.
    pub(super) is_left_out: &'a dyn Fn(&str) -> bool,
}

/// The name of a path in a folder. The root's own name is empty.
pub(super) fn below(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

pub(super) fn is_within(name: &str, folder: &str) -> bool {
    let rest = name.strip_prefix(folder);
    folder.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// A name that is no UTF-8 is spelt with escapes, so that two of them stay apart.
pub(super) fn spell(path: &Path) -> String {
    let escaped = || path.as_os_str().as_encoded_bytes().escape_ascii().to_string();
    path.to_str().map_or_else(escaped, str::to_owned)
}

impl Walk<'_> {
    /// Links are not followed. `name` is that of the folder at `place`, and `too_deep` gets those of
    /// the folders that are not entered.
    pub(super) fn run(
        &self,
        (place, name): (&Path, &str),
        visit: &mut dyn FnMut(String, &DirEntry),
        too_deep: &mut dyn FnMut(String),
    ) -> Result<(), Reason> {
        let (mut folders, mut seen) = (vec![(place.to_owned(), name.to_owned(), 1)], 0);
        while let Some((place, folder, depth)) = folders.pop() {
            for entry in fs::read_dir(place).into_iter().flatten().flatten() {
                let own = spell(entry.file_name().as_ref());
                let path = below(&folder, &own);
                seen += 1;
                if seen > self.max_files {
                    let name = if name.is_empty() { "the project" } else { name };
                    return Err(format!("{name} has more than {} files", self.max_files));
                }
                if own == ".git" || (self.is_left_out)(&path) {
                    continue;
                }
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    visit(path, &entry);
                    continue;
                }
                let is_cache =
                    || own == "__pycache__" || entry.path().join("CACHEDIR.TAG").exists();
                match self.skip {
                    Skip::ToolCaches if is_cache() => {}
                    _ if depth < self.depth => folders.push((entry.path(), path, depth + 1)),
                    _ => too_deep(path),
                }
            }
        }
        Ok(())
    }
}
