//! Three-way merges of trees. No merge driver runs, and no working tree is looked at.

use std::ops::Bound;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::git::{Git, scratch_folder};
use super::tree::{Difference, Files, Version};

/// The merged tree, or the paths that conflict.
pub(super) type Merged = Result<String, Vec<PathBuf>>;

/// What a patch does to each file. `tree` stands in for the patch's base if git has pruned that.
pub(super) fn differences_in(git: &Git, patch: &[u8], tree: &str) -> Result<Vec<Difference>> {
    let applied_to = |git: &Git| {
        let before = git.write_tree()?;
        git.run(&["apply", "--cached", "--whitespace=nowarn"], patch)?;
        git.differences(&before, &git.write_tree()?)
    };
    let (current, (base, index)) = (git.with_tree(tree)?, git.with_scratch_index()?);
    let option = format!("--build-fake-ancestor={}", index.display());
    current
        .run(&["apply", "--whitespace=nowarn", &option], patch)
        .and_then(|_| applied_to(&base))
        .or_else(|_| applied_to(&current))
}

/// `tree` with the `differences` that someone else made to an ancestor of it.
pub(super) fn merge(git: &Git, tree: &str, differences: &[Difference]) -> Result<Merged> {
    let mut files = git.files(tree)?;
    let mut conflicts = Vec::new();
    for Difference { path, old, new } in differences {
        let ours = files.remove(path);
        let merged = match (choose(old, &ours, new), old, &ours, new) {
            (Some(version), ..) => Some(version.clone()),
            (None, old, Some(ours), Some(new)) => {
                merge_file(git, old.as_ref(), ours, new)?.map(Some)
            }
            _ => None,
        };
        match merged {
            Some(version) => files.extend(version.map(|version| (path.clone(), version))),
            None => conflicts.push(path.clone()),
        }
    }
    let paths = differences.iter().map(|difference| &difference.path);
    conflicts.extend(paths.filter(|path| is_both_file_and_folder(&files, path)).cloned());
    Ok(if conflicts.is_empty() { Ok(git.tree_of(&files)?) } else { Err(conflicts) })
}

/// The side that changed, unless both did so in different ways.
fn choose<'a, T: PartialEq>(base: &T, ours: &'a T, theirs: &'a T) -> Option<&'a T> {
    if ours == base || ours == theirs { Some(theirs) } else { (theirs == base).then_some(ours) }
}

fn merge_file(
    git: &Git,
    base: Option<&Version>,
    ours: &Version,
    theirs: &Version,
) -> Result<Option<Version>> {
    let Some(base) = base.filter(|base| [base, ours, theirs].iter().all(|side| side.is_file()))
    else {
        return Ok(None);
    };
    let mode = *choose(&base.mode, &ours.mode, &theirs.mode).unwrap_or(&theirs.mode);
    if let Some(blob) = choose(&base.blob, &ours.blob, &theirs.blob) {
        return Ok(Some(Version { mode, blob: blob.clone() }));
    }
    let folder = scratch_folder()?;
    let paths = ["ours", "base", "theirs"].map(|name| folder.path().join(name));
    let contents = git.blobs([ours, base, theirs].map(|side| &*side.blob))?;
    paths.iter().zip(contents).try_for_each(|(path, content)| std::fs::write(path, content))?;
    let [ours, base, theirs] = paths.each_ref().map(|path| path.to_string_lossy());
    let merged = git.output(&["merge-file", "--stdout", &ours, &base, &theirs], &[])?;
    let blob = merged.status.success().then(|| git.store(&merged.stdout)).transpose()?;
    Ok(blob.map(|blob| Version { mode, blob }))
}

/// Paths sort by their parts, so whatever is below one comes right after it.
fn is_both_file_and_folder(files: &Files, path: &Path) -> bool {
    let next = files.range::<Path, _>((Bound::Excluded(path), Bound::Unbounded)).next();
    files.contains_key(path)
        && (next.is_some_and(|(next, _)| next.starts_with(path))
            || path.ancestors().skip(1).any(|folder| files.contains_key(folder)))
}
