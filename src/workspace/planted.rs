//! A sandboxed run's time with a repository, and what it has left in git's configuration.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::exposure::{Programs, accept_git_settings};
use super::git::Git;
use crate::support::text::some_of;

pub(crate) struct Exposure {
    root: PathBuf,
    lock: File,
}

impl Exposure {
    pub(crate) fn begin(root: &Path) -> Result<Self> {
        // Without git, nothing is known that may run.
        let programs = Git::at(root).programs().unwrap_or_default();
        let programs = Programs::noted(root)?.unwrap_or(programs);
        Ok(Self { root: root.to_owned(), lock: programs.note(root)? })
    }

    /// The note stays if something is planted. Returns the warning about that.
    pub(crate) fn end(&self) -> Option<String> {
        let _ = self.lock.unlock();
        warn_of_planted(&self.root)
    }
}

/// The settings that are new since a sandboxed task had the repository. If there are none, the
/// notes of the runs that have ended go.
pub(crate) fn planted(root: &Path) -> Vec<(String, String)> {
    let Ok(Some(known)) = Programs::noted(root) else { return Vec::new() };
    let Ok(now) = Git::at(root).programs() else { return Vec::new() };
    let new: Vec<_> = now.new_since(&known).cloned().collect();
    if new.is_empty() {
        accept_git_settings(root);
    }
    new
}

pub(crate) fn warn_of_planted(root: &Path) -> Option<String> {
    let keys = Some(planted(root)).filter(|keys| !keys.is_empty())?;
    Some(format!(
        "git's configuration for {} has gained {} since a sandboxed task could write there. subagent ignores that, but your own git does not; remove it, or accept it with `subagent trust`",
        root.display(),
        some_of(keys.iter().map(|(key, _)| key))
    ))
}
