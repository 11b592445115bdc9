//! Keeps our git from running what a sandboxed task has put into git's configuration.
//!
//! Before such a task can write there, the settings that name programs are noted outside its reach.
//! For as long as the note is there, every call of ours goes by it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::fault::WorkspaceFault;
use crate::config::Home;
use crate::support::fault::OrFault;
use crate::support::files::{self, MIB};
use crate::support::text::{digest, wildcard_match};

/// They start a program, have git fetch, or move its files.
const POTENT: &str = "filter.* diff.external diff.*.command diff.*.textconv merge.*.driver hook.*.command \
lfs.*.path lfs.*.args lfs.*.clean lfs.*.smudge lfs.*standalonetransferagent credential.*helper gpg.*program \
core.sshcommand core.askpass core.gitproxy core.alternaterefscommand core.worktree \
remote.*.uploadpack remote.*.vcs remote.*.promisor extensions.partialclone";

static NOTES: LazyLock<Option<PathBuf>> = LazyLock::new(|| Some(Home::locate().ok()?.exposures()));

/// The potent settings, in git's order.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Programs(Vec<(String, String)>);

impl Programs {
    /// From `git config --list -z`.
    pub(super) fn read(listing: &[u8]) -> Self {
        let listing = String::from_utf8_lossy(listing);
        let entries =
            listing.split_terminator('\0').map(|it| it.split_once('\n').unwrap_or((it, "true")));
        let is_potent = |key: &str| POTENT.split(' ').any(|it| wildcard_match(it, key));
        Self(
            entries
                .filter(|(key, _)| is_potent(key))
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        )
    }

    pub(super) fn new_since(&self, known: &Self) -> impl Iterator<Item = &(String, String)> {
        self.0.iter().filter(|entry| !known.0.contains(entry))
    }

    /// The values for `git -c` that take back what is new.
    pub(super) fn undoing(&self, known: &Self) -> Result<Vec<String>> {
        let mut undoing = Vec::new();
        for key in self.new_since(known).map(|(key, _)| key).collect::<BTreeSet<_>>() {
            let can_be_named = !key.contains(['=', char::REPLACEMENT_CHARACTER]);
            ensure!(can_be_named, WorkspaceFault::PlantedSetting { key: key.clone() });
            // An empty value also clears a list.
            let values = known.0.iter().filter(|(own, _)| own == key).map(|(_, value)| &**value);
            undoing.extend([""].into_iter().chain(values).map(|value| format!("{key}={value}")));
        }
        Ok(undoing)
    }

    /// What holds for the repository at `root`, if a task has had it. Each run has a note of its own.
    pub(super) fn noted(root: &Path) -> Result<Option<Self>> {
        let read = |path: &PathBuf| {
            let text = files::read_optional(path, 16 * MIB)?;
            let damaged = || WorkspaceFault::DamagedExposure { path: path.clone() };
            text.map(|text| serde_json::from_str::<Self>(&text).or_fault(damaged)).transpose()
        };
        let notes = notes_of(root)
            .iter()
            .filter_map(|it| read(it).transpose())
            .collect::<Result<Vec<_>>>()?;
        Ok(notes.into_iter().reduce(|mut common, note| {
            common.0.retain(|entry| note.0.contains(entry));
            common
        }))
    }

    /// The file stays locked while its run lasts.
    pub(super) fn note(&self, root: &Path) -> Result<File> {
        let folder = NOTES.as_ref().or_fault(|| WorkspaceFault::NoTempFolder)?;
        let path = folder.join(format!("{}{:08x}", prefix(root), fastrand::u32(..)));
        let write = || {
            files::create_private_folder(folder)?;
            let mut note = tempfile::NamedTempFile::new_in(folder)?;
            let _ = note.as_file().lock();
            note.write_all(&serde_json::to_vec(self)?)?;
            Ok(note.persist(&path)?)
        };
        write().map_err(|error| files::write_error(&path, &error))
    }
}

fn prefix(root: &Path) -> String {
    format!("{}-", &digest(root.as_os_str().as_encoded_bytes())[..32])
}

fn notes_of(root: &Path) -> Vec<PathBuf> {
    let mut notes = NOTES.as_ref().and_then(|folder| files::list(folder).ok()).unwrap_or_default();
    notes.retain(|note| {
        note.file_name().is_some_and(|it| it.to_string_lossy().starts_with(&prefix(root)))
    });
    notes
}

/// Removes the notes of the runs that have ended, so that git's configuration holds as it is.
pub(crate) fn accept_git_settings(root: &Path) {
    for path in notes_of(root) {
        if File::open(&path)
            .is_ok_and(|note| !matches!(note.try_lock(), Err(fs::TryLockError::WouldBlock)))
        {
            let _ = fs::remove_file(path);
        }
    }
}
