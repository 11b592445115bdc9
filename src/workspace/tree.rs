//! Git trees and their blobs: reading, comparing and writing them. No file of the user's changes.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::fault::WorkspaceFault;
use super::git::{Git, items, nul_ended, scratch_folder};
use crate::model::FileChange;

pub(super) const FILE: u32 = 0o100_644;
pub(super) const PROGRAM: u32 = 0o100_755;
pub(super) const LINK: u32 = 0o120_000;
pub(super) const SUBMODULE: u32 = 0o160_000;

/// What a tree holds at one path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Version {
    pub(super) mode: u32,
    pub(super) blob: String,
}

impl Version {
    /// `None` for the zeros that stand for a missing file.
    pub(super) fn parse(mode: &str, blob: &str) -> Option<Self> {
        let mode = u32::from_str_radix(mode, 8).ok().filter(|mode| *mode != 0)?;
        Some(Self { mode, blob: blob.to_owned() })
    }

    pub(super) fn is_file(&self) -> bool {
        matches!(self.mode, FILE | PROGRAM)
    }
}

/// By path from the root of the repository.
pub(super) type Files = BTreeMap<PathBuf, Version>;

#[derive(Clone)]
pub(super) struct Difference {
    pub(super) path: PathBuf,
    pub(super) old: Option<Version>,
    pub(super) new: Option<Version>,
}

pub(crate) struct Changes {
    pub(crate) patch: Vec<u8>,
    pub(crate) files: Vec<FileChange>,
    pub(super) differences: Vec<Difference>,
}

pub(super) fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

pub(super) fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// Splits `WORD WORD ...<TAB>PATH`.
pub(super) fn fields(entry: &[u8]) -> Option<(Vec<&str>, PathBuf)> {
    let tab = memchr::memchr(b'\t', entry)?;
    let words = std::str::from_utf8(&entry[..tab]).ok()?.split(' ').collect();
    Some((words, path_of(&entry[tab + 1..])))
}

impl Git {
    pub(super) fn files(&self, tree: &str) -> Result<Files> {
        let listing = self.run(&["ls-tree", "-r", "-z", "--full-tree", tree], &[])?;
        let file = |entry| {
            let (words, path) = fields(entry)?;
            Some((path, Version::parse(words.first()?, words.get(2)?)?))
        };
        Ok(items(&listing).filter_map(file).collect())
    }

    pub(super) fn submodules(&self, tree: &str) -> Result<impl Iterator<Item = PathBuf> + use<>> {
        let files = self.files(tree)?.into_iter();
        Ok(files.filter(|(_, file)| file.mode == SUBMODULE).map(|(path, _)| path))
    }

    /// Those of `paths` that the ignore rules match, tracked or not.
    pub(super) fn ignored(&self, paths: impl Iterator<Item = PathBuf>) -> Result<HashSet<PathBuf>> {
        // With `./` before it, no name is taken for pathspec magic.
        let input = nul_ended(paths.map(|path| [b"./", bytes_of(&path)].concat()));
        let output = self.output(&["check-ignore", "--no-index", "-z", "--stdin"], &input)?;
        ensure!(
            matches!(output.status.code(), Some(0 | 1)),
            WorkspaceFault::GitFailed {
                stderr: String::from_utf8_lossy(&output.stderr).trim().to_string(),
                command: "check-ignore".to_owned()
            }
        );
        let path = |path: &[u8]| path_of(path.strip_prefix(b"./").unwrap_or(path));
        Ok(items(&output.stdout).map(path).collect())
    }

    pub(super) fn tree_of(&self, files: &Files) -> Result<String> {
        let entry = |(path, Version { mode, blob }): (&PathBuf, &Version)| {
            [format!("{mode:o} {blob}\t").as_bytes(), bytes_of(path)].concat()
        };
        let (git, _) = self.with_scratch_index()?;
        git.run(&["update-index", "-z", "--index-info"], &nul_ended(files.iter().map(entry)))?;
        git.write_tree()
    }

    pub(super) fn diff(&self, options: &[&str], from: &str, to: &str) -> Result<Vec<u8>> {
        let command = ["diff-tree", "-r", "--no-renames", "--ignore-submodules=none"];
        self.run(&[&command, options, &[from, to]].concat(), &[])
    }

    pub(super) fn differences(&self, from: &str, to: &str) -> Result<Vec<Difference>> {
        let listing = self.diff(&["--raw", "-z", "--no-abbrev"], from, to)?;
        read_differences(&items(&listing).collect::<Vec<_>>())
    }

    /// The former path of each file that was moved, by its new one.
    pub(super) fn renames(&self, from: &str, to: &str) -> Result<BTreeMap<PathBuf, PathBuf>> {
        let options = ["--find-renames", "-l1000", "--diff-filter=R", "--name-status", "-z"];
        let listing = self.diff(&options, from, to)?;
        let listing: Vec<_> = items(&listing).collect();
        Ok(listing.as_chunks().0.iter().map(|[_, old, new]| (path_of(new), path_of(old))).collect())
    }

    pub(super) fn changes(&self, from: &str, to: &str) -> Result<Changes> {
        let options =
            ["--raw", "--numstat", "-z", "--no-abbrev", "--patch", "--binary", "--full-index"];
        let mut output = self.diff(&options, from, to)?;
        // Two items for each file, then one with the counts of each, an empty one, and the patch.
        let patch =
            output.split_off(memchr::memmem::find(&output, b"\0\0").map_or(0, |end| end + 2));
        let listing: Vec<_> = items(&output).collect();
        let (raw, counts) = listing.split_at(listing.len() / 3 * 2);
        let files = counts.iter().copied().filter_map(read_count).collect();
        Ok(Changes { patch, files, differences: read_differences(raw)? })
    }

    pub(super) fn changed_files(&self, from: &str, to: &str) -> Result<Vec<FileChange>> {
        let listing = self.diff(&["--numstat", "-z"], from, to)?;
        Ok(items(&listing).filter_map(read_count).collect())
    }

    pub(super) fn store(&self, content: &[u8]) -> Result<String> {
        self.text_from(&["hash-object", "-w", "--no-filters", "--stdin"], content)
    }

    /// The blob id of each file's bytes as they are. `options` may ask to store them.
    pub(super) fn hash_files(&self, options: &[&str], paths: &[PathBuf]) -> Result<Vec<String>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        // This command has no `-z`, but it takes paths in C's quotes.
        let mut input = Vec::new();
        for path in paths {
            input.push(b'"');
            for byte in bytes_of(path) {
                match byte {
                    b'"' | b'\\' | ..b' ' => input.extend(format!("\\{byte:03o}").bytes()),
                    _ => input.push(*byte),
                }
            }
            input.extend(b"\"\n");
        }
        let command = [&["hash-object", "--no-filters", "--stdin-paths"], options].concat();
        let ids: Vec<_> = self.text_from(&command, &input)?.lines().map(str::to_owned).collect();
        ensure!(ids.len() == paths.len(), "git hash-object left out some files");
        Ok(ids)
    }

    /// The content of each blob.
    pub(super) fn blobs<'a>(&self, ids: impl IntoIterator<Item = &'a str>) -> Result<Vec<Vec<u8>>> {
        let input: String = ids.into_iter().flat_map(|id| [id, "\n"]).collect();
        if input.is_empty() {
            return Ok(Vec::new());
        }
        let output = self.run(&["cat-file", "--batch"], input.as_bytes())?;
        let mut rest = &output[..];
        let mut next = || {
            let (header, body) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
            let size = std::str::from_utf8(header).ok()?.split_whitespace().nth(2)?.parse().ok()?;
            let (content, after) = body.split_at_checked(size)?;
            rest = after.get(1..)?;
            Some(content.to_vec())
        };
        input
            .lines()
            .map(|id| next().with_context(|| format!("git has lost the object {id}")))
            .collect()
    }

    /// A folder with `paths` as a checkout of `tree` would write them, through filters and all.
    pub(super) fn check_out(&self, tree: &str, paths: &[&Path]) -> Result<TempDir> {
        let folder = scratch_folder()?;
        if !paths.is_empty() {
            // A git before 2.41 ignores the variable, and goes by the attributes on disk.
            let git = self.with_tree(tree)?.with_variable("GIT_ATTR_SOURCE", tree);
            let prefix = format!("--prefix={}/", folder.path().display());
            git.run_on(
                &["checkout-index", "--force", &prefix],
                paths.iter().copied().map(bytes_of),
            )?;
        }
        Ok(folder)
    }
}

fn read_differences(listing: &[&[u8]]) -> Result<Vec<Difference>> {
    let difference = |[header, path]: &[&[u8]; 2]| {
        let header = std::str::from_utf8(header).ok()?.trim_start_matches(':');
        let [old_mode, new_mode, old, new, _] = header.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (old, new) = (Version::parse(old_mode, old), Version::parse(new_mode, new));
        Some(Difference { path: path_of(path), old, new })
    };
    let differences: Option<_> = listing.as_chunks().0.iter().map(difference).collect();
    differences.context("git diff-tree printed a line of an unknown form")
}

fn read_count(entry: &[u8]) -> Option<FileChange> {
    let entry = String::from_utf8_lossy(entry);
    let mut fields = entry.splitn(3, '\t');
    let (insertions, deletions) = (fields.next()?.parse().ok(), fields.next()?.parse().ok());
    Some(FileChange { path: fields.next()?.to_owned(), insertions, deletions })
}
