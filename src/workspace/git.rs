//! The git commands that the rest is built on. Plumbing only, which the user's config cannot change.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::outcome::FileChange;
use crate::process::{self, Program};
use crate::record::Snapshot;

/// A git hook sets these, and they would send every command to the user's own repository.
pub(crate) const GIT_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];

pub(super) struct Git {
    folder: PathBuf,
    /// Holds the index that stands in for the real one.
    scratch: Option<TempDir>,
}

impl Git {
    pub(super) fn at(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), scratch: None }
    }

    pub(super) fn run(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let options = [
            "-c",
            "core.hooksPath=/dev/null",
            "-c",
            "core.fsmonitor=false",
            "-c",
            "core.splitIndex=false",
            "-c",
            "core.safecrlf=false",
        ];
        let mut program = Program::new("git", &[&options, args].concat(), &self.folder);
        program.env.extend(GIT_VARIABLES.map(|name| (name.to_owned(), None)));
        for role in ["AUTHOR", "COMMITTER"] {
            program.env.push((format!("GIT_{role}_NAME"), Some("subagent".to_owned())));
            program.env.push((format!("GIT_{role}_EMAIL"), Some("subagent@localhost".to_owned())));
        }
        program.env.extend(self.index().map(|index| {
            ("GIT_INDEX_FILE".to_owned(), Some(index.to_string_lossy().into_owned()))
        }));
        let output = process::capture(&program, input).with_context(|| {
            format!("cannot run git in {}; is git installed?", self.folder.display())
        })?;
        ensure!(
            output.status.success(),
            "git {}: {}",
            args[0],
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(output.stdout)
    }

    pub(super) fn text(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(args, &[])?).trim_end_matches('\n').to_owned())
    }

    fn index(&self) -> Option<PathBuf> {
        self.scratch.as_ref().map(|folder| folder.path().join("index"))
    }

    /// A git whose own index holds every file that is there now and is not ignored.
    pub(super) fn with_present_state(folder: &Path) -> Result<Self> {
        let real = folder.join(Self::at(folder).text(&["rev-parse", "--git-path", "index"])?);
        let git = Self {
            folder: folder.to_owned(),
            scratch: Some(tempfile::Builder::new().prefix("subagent-").tempdir()?),
        };
        if let (Ok(metadata), Some(copy)) = (fs::metadata(&real), git.index()) {
            fs::copy(&real, &copy)?;
            // Git trusts a cached entry only if it is older than the index itself.
            File::options().write(true).open(copy)?.set_modified(metadata.modified()?)?;
        }
        // Files that the user has told git not to look at are part of their state all the same.
        let listing = git.run(&["ls-files", "-v", "-z"], &[])?;
        for (flag, marks) in [("--no-assume-unchanged", &b"hs"[..]), ("--no-skip-worktree", b"Ss")]
        {
            let marked = listing
                .split(|byte| *byte == 0)
                .filter(|entry| entry.first().is_some_and(|mark| marks.contains(mark)));
            git.update_existing(flag, marked.filter_map(|entry| entry.get(2..)))?;
        }
        git.run(&["add", "--all"], &[])
            .context("cannot take a snapshot; mend or ignore the path that git names")?;
        Ok(git)
    }

    /// Runs `update-index` on those of `paths` that are files on disk.
    pub(super) fn update_existing<'a>(
        &self,
        flag: &str,
        paths: impl Iterator<Item = &'a [u8]>,
    ) -> Result<()> {
        let is_file = |path: &&[u8]| {
            self.folder
                .join(OsStr::from_bytes(path))
                .symlink_metadata()
                .is_ok_and(|metadata| !metadata.is_dir())
        };
        let input: Vec<_> =
            paths.filter(is_file).flat_map(|path| [path, b"\0"]).flatten().copied().collect();
        if input.is_empty() {
            Ok(())
        } else {
            self.run(&["update-index", flag, "-z", "--stdin"], &input).map(drop)
        }
    }

    pub(super) fn write_tree(&self) -> Result<String> {
        self.text(&["write-tree"])
    }

    pub(super) fn commit(&self, tree: &str) -> Result<String> {
        self.text(&["commit-tree", "--no-gpg-sign", "-m", "Snapshot by subagent", tree])
    }

    pub(super) fn patch(&self, from: &str, to: &str) -> Result<Vec<u8>> {
        self.run(
            &["diff-tree", "-r", "--patch", "--binary", "--full-index", "--no-renames", from, to],
            &[],
        )
    }

    pub(super) fn changed_files(&self, from: &str, to: &str) -> Result<Vec<FileChange>> {
        let listing =
            self.text(&["diff-tree", "-r", "--numstat", "-z", "--no-renames", from, to])?;
        let parse = |entry: &str| {
            let mut fields = entry.splitn(3, '\t');
            let (insertions, deletions) =
                (fields.next()?.parse().ok(), fields.next()?.parse().ok());
            Some(FileChange { path: fields.next()?.to_owned(), insertions, deletions })
        };
        Ok(listing.split('\0').filter_map(parse).collect())
    }
}

pub(crate) fn is_ignored(folder: &Path) -> bool {
    Git::at(folder).run(&["check-ignore", "--quiet", "."], &[]).is_ok()
}

/// Stores the present state of the repository at `root` as a tree.
pub(crate) fn snapshot(root: &Path) -> Result<Snapshot> {
    ensure!(
        root.join(".git").exists(),
        "{} is not in a git repository; run `git init` there",
        root.display()
    );
    let git = Git::with_present_state(root)?;
    let head = git.text(&["rev-parse", "--verify", "--quiet", "HEAD"]).ok();
    Ok(Snapshot { repository: root.to_owned(), head, tree: git.write_tree()? })
}
