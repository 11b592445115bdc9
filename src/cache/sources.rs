//! The files that a task's `sources` name, and those that its backend loads by itself.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::{GlobBuilder, GlobMatcher};

use super::Reason;
use super::fingerprint::Fingerprint;
use super::view::{Set, View};
use super::walk::{Skip, below, is_within};
use crate::support::files::{self, MIB};
use crate::support::text::mentions;

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];
/// Of the files that one file of instructions brings in.
const MAX_IMPORTS: usize = 200;

impl View {
    /// What is there by its very name is no glob, so that `app/[id].tsx` means that file.
    pub(super) fn matching(&self, cwd: &str, source: &str) -> Result<Arc<Set>, Reason> {
        let ends = source.match_indices('/').map(|(at, _)| at).chain([source.len()]);
        let is_literal = |end: &usize| {
            let last = source[..*end].rsplit('/').next().unwrap_or_default();
            let is_there = || self.place(&self.name_of(cwd, &source[..*end])).exists();
            !last.contains(WILDCARDS) || is_there()
        };
        let (base, glob) = match ends.take_while(is_literal).last() {
            Some(end) if end == source.len() => return self.named(&self.name_of(cwd, source)),
            Some(end) => (self.name_of(cwd, &source[..=end]), &source[end + 1..]),
            None => (cwd.to_owned(), source),
        };
        // As in a shell, a glob that matches a folder names all that is in it.
        let built = GlobBuilder::new(glob.trim_end_matches('/')).literal_separator(true).build();
        let built =
            built.map_err(|it| format!("the source `{source}` is no glob: {}", it.kind()))?;
        self.files_in(&base, Some(&built.compile_matcher()))
    }

    /// A file, or all in a folder.
    pub(super) fn named(&self, name: &str) -> Result<Arc<Set>, Reason> {
        let seen = self.see(name);
        match seen.fingerprint {
            Fingerprint::Unreadable => Err(format!("{name} is no file that can be read")),
            Fingerprint::Missing => self.files_in(name, None),
            _ if seen.fingerprint.is_folder() => self.files_in(name, None),
            _ => Ok(Arc::new(Set::new([(name.to_owned(), seen)].into()))),
        }
    }

    fn files_in(&self, folder: &str, glob: Option<&GlobMatcher>) -> Result<Arc<Set>, Reason> {
        let belongs = |name: &str| {
            let rest = name.get(folder.len()..).unwrap_or_default().trim_start_matches('/');
            let mut paths = rest.match_indices('/').map(|(at, _)| &rest[..at]).chain([rest]);
            is_within(name, folder) && glob.is_none_or(|glob| paths.any(|it| glob.is_match(it)))
        };
        let written = glob.map_or("**", |glob| glob.glob().glob());
        let look = |view: &Self| {
            let levels = |name: &str| name.split('/').filter(|part| !part.is_empty()).count();
            let deepest =
                if written.contains("**") { usize::MAX } else { levels(folder) + levels(written) };
            let (mut files, mut entered) = (BTreeMap::new(), HashSet::new());
            // They are taken in order, so that a folder with two links gets the same name everywhere.
            let mut folders = BTreeSet::from([folder.to_owned()]);
            while let Some(next) = folders.pop_first() {
                let depth = if next != folder && belongs(&next) {
                    usize::MAX
                } else {
                    deepest.saturating_sub(levels(&next))
                };
                let place = view.place(&next);
                if depth == 0
                    || (place.is_symlink()
                        && next != folder
                        && !is_new_ground(&place, &mut entered))
                {
                    continue;
                }
                let mut links = Vec::new();
                let mut take = |name: String, entry: &std::fs::DirEntry| {
                    if entry.file_type().is_ok_and(|it| it.is_symlink()) && entry.path().is_dir() {
                        links.push(name.clone());
                    }
                    if belongs(&name) {
                        files.insert(name, view.see_at(&entry.path(), 0));
                    }
                };
                view.walk(&next, (Skip::ToolCaches, depth), &mut take, &mut |name| {
                    folders.insert(name);
                })?;
                folders.extend(links);
            }
            Ok(Set::new(files))
        };
        self.shared(&format!("{folder}\0{written}"), look, belongs)
    }

    /// The files of these names in a folder, with those that they bring in by `@path`.
    pub(super) fn instructions(&self, folder: &str, names: &[&str]) -> Result<Arc<Set>, Reason> {
        let look = |view: &Self| {
            let mut files = BTreeMap::new();
            for name in names {
                files.extend(view.named(&below(folder, name))?.files.clone());
            }
            let (mut unread, most): (Vec<_>, _) =
                (files.keys().cloned().collect(), files.len() + MAX_IMPORTS);
            while let Some(name) = unread.pop().filter(|_| files.len() < most) {
                let text = files::read_text(&view.place(&name), MIB).unwrap_or_default();
                let beside = name.rsplit_once('/').map_or("", |(folder, _)| folder);
                for name in mentions(&text).map(|path| view.name_of(beside, path)) {
                    if !files.contains_key(&name) && view.place(&name).is_file() {
                        files.insert(name.clone(), view.see(&name));
                        unread.push(name);
                    }
                }
            }
            Ok(Set::new(files))
        };
        let belongs = |name: &str| names.iter().any(|own| is_within(name, &below(folder, own)));
        self.shared(&format!("\0instructions\0{folder}"), look, belongs)
    }

    /// Those of these names in a folder that are files. A CLI keeps its own data in the folders.
    pub(super) fn settings(&self, folder: &str, names: &[&str]) -> Result<Arc<Set>, Reason> {
        let names = || names.iter().map(|name| below(folder, name));
        let look = |view: &Self| {
            let files = names().filter(|name| view.place(name).is_file());
            Ok(Set::new(files.map(|name| (name.clone(), view.see(&name))).collect()))
        };
        let what = format!("\0settings\0{}", names().next().unwrap_or_default());
        self.shared(&what, look, |name| names().any(|own| own == name))
    }
}

/// Whether a link leads to a folder that is not above it, and that no other link has led to.
fn is_new_ground(link: &Path, entered: &mut HashSet<PathBuf>) -> bool {
    let target = files::real(link);
    !files::real(link.parent().unwrap_or(link)).starts_with(&target) && entered.insert(target)
}

/// The folder with this name and those above it, up to the root.
pub(super) fn levels(folder: &str) -> impl Iterator<Item = &str> {
    let above = folder.match_indices('/').map(|(at, _)| &folder[..at]);
    [""].into_iter().chain(above).chain(Some(folder).filter(|it| !it.is_empty()))
}

/// A line is one source, and so is each text in a JSON list.
pub(super) fn split(filled: &str) -> Vec<String> {
    let listed = filled.starts_with('[').then(|| serde_json::from_str(filled).ok()).flatten();
    let lines = || filled.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned);
    listed.unwrap_or_else(|| lines().collect())
}
