//! The working tree as it was before a run. Refs under `refs/subagent/` keep git from pruning it.

use anyhow::Result;

use super::git::Git;
use crate::outcome::FileChange;
use crate::record::Snapshot;

pub(crate) struct Checkpoint<'a> {
    pub(crate) run: &'a str,
    pub(crate) snapshot: &'a Snapshot,
}

pub(crate) struct Restored {
    pub(crate) files: Vec<FileChange>,
    /// The ref that holds the state from before the restore.
    pub(crate) saved_as: String,
}

impl Checkpoint<'_> {
    pub(crate) fn keep(&self) -> Result<()> {
        self.pin("checkpoint", &self.snapshot.tree).map(drop)
    }

    /// What has changed since.
    pub(crate) fn patch(&self) -> Result<Vec<u8>> {
        let git = self.present_state(&self.snapshot.tree)?;
        git.patch(&self.snapshot.tree, &git.write_tree()?)
    }

    /// Goes back to the checkpoint, or with `undo` to the state before the last restore.
    pub(crate) fn restore(&self, undo: bool) -> Result<Option<Restored>> {
        let refs = self.refs()?;
        let mut saves = refs.iter().filter(|name| name.contains("/before-restore-"));
        let number = saves.clone().count() + 1;
        let target = match (undo, saves.next_back()) {
            (false, _) => &self.snapshot.tree,
            (true, Some(latest)) => latest,
            (true, None) => {
                anyhow::bail!("run {} was never restored, so there is nothing to undo", self.run)
            }
        };
        let git = self.present_state(target)?;
        let present = git.write_tree()?;
        let mut files = git.changed_files(&present, target)?;
        if files.is_empty() {
            return Ok(None);
        }
        let saved_as = self.pin(&format!("before-restore-{number:03}"), &present)?;
        // A file that was ignored at the time is not in the checkpoint, yet is not the run's to
        // delete. So the ignore files go back first, and then say which files are still ours.
        for file in files.iter().filter(|file| file.path.rsplit('/').next() == Some(".gitignore")) {
            let _ = git.run(
                &[
                    "--literal-pathspecs",
                    "restore",
                    "--source",
                    target,
                    "--worktree",
                    "--",
                    &file.path,
                ],
                &[],
            );
        }
        let added = git.run(
            &["diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", target, &present],
            &[],
        )?;
        if let Ok(ignored) = git.run(&["check-ignore", "--no-index", "-z", "--stdin"], &added) {
            git.run(&["update-index", "--force-remove", "-z", "--stdin"], &ignored)?;
            files.retain(|file| {
                !ignored.split(|byte| *byte == 0).any(|path| path == file.path.as_bytes())
            });
        }
        git.run(&["read-tree", "--reset", "-u", target], &[])?;
        Ok(Some(Restored { files, saved_as }))
    }

    /// The present state, with the files of `target` that have come to be ignored since.
    fn present_state(&self, target: &str) -> Result<Git> {
        let git = Git::with_present_state(&self.snapshot.repository)?;
        let missing = git.run(
            &[
                "diff-tree",
                "-r",
                "-z",
                "--name-only",
                "--diff-filter=D",
                target,
                &git.write_tree()?,
            ],
            &[],
        )?;
        let paths = missing.split(|byte| *byte == 0);
        // A file behind what is now a symlink fails the whole call. It is not overwritten either.
        if git.update_existing("--add", paths.clone()).is_err() {
            for path in paths {
                let _ = git.update_existing("--add", [path].into_iter());
            }
        }
        Ok(git)
    }

    /// Lets git prune the checkpoint.
    pub(crate) fn forget(&self) -> Result<()> {
        let git = Git::at(&self.snapshot.repository);
        self.refs()?.iter().try_for_each(|name| git.run(&["update-ref", "-d", name], &[]).map(drop))
    }

    fn pin(&self, name: &str, tree: &str) -> Result<String> {
        let git = Git::at(&self.snapshot.repository);
        let name = format!("refs/subagent/{}/{name}", self.run);
        git.run(&["update-ref", &name, &git.commit(tree)?], &[]).map(|_| name)
    }

    fn refs(&self) -> Result<Vec<String>> {
        let listing = Git::at(&self.snapshot.repository).text(&[
            "for-each-ref",
            "--format=%(refname)",
            &format!("refs/subagent/{}", self.run),
        ])?;
        Ok(listing.lines().map(str::to_owned).collect())
    }
}
