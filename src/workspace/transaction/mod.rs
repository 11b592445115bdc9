//! Changes files on disk, all or none.
//!
//! New content is written beside its place first. Then the old files are renamed aside and the new
//! ones into place, which a rename can take back even on a full disk. A log of those renames lets
//! the next command do the same after a kill.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::git::Git;
use super::present::{file_at, folders_above, is_direct};
use crate::support::fault::OrFault;
use crate::support::fault::Wording;
use crate::support::files::{self, PARTIAL_PREFIX, write_error};
use crate::workspace::fault::WorkspaceFault;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Content {
    File { bytes: Vec<u8>, mode: Mode },
    Link(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Exactly(u32),
    /// These bits less the umask, as for any new file.
    AtMost(u32),
}

#[derive(Debug, Default)]
pub(super) struct Changes {
    /// By path from the root. `None` removes the file.
    pub(super) files: BTreeMap<PathBuf, Option<Content>>,
    /// The modes of the folders that belong to the new state, where they are known.
    pub(super) folders: BTreeMap<PathBuf, u32>,
}

/// Asked before each write. An error takes back everything.
pub(crate) type Permission<'a> = &'a dyn Fn() -> io::Result<()>;

/// The sole right to change a working tree. Holding it means that no change is half made.
pub(super) struct Transaction {
    root: PathBuf,
    /// Where the log goes. It is inside `.git`, so that no clone can bring one along.
    log_folder: PathBuf,
    began: SystemTime,
    _lock: File,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Staging,
    Swapping,
    Done,
}

/// Paths are from the root, and need not be text.
#[derive(Default, Serialize, Deserialize)]
struct Log {
    /// Each old file or folder, and the name under which it waits to be deleted.
    set_aside: Vec<(OsString, OsString)>,
    /// The folders to make, outermost first.
    folders: BTreeSet<OsString>,
    /// Each new file's temporary name, and its place.
    staged: Vec<(OsString, OsString)>,
}

impl Transaction {
    /// Waits for any other transaction, and settles one that was killed.
    pub(super) fn begin(git: &Git) -> Result<Self> {
        Self::begin_in(git.folder.clone(), git.own_folder()?)
    }

    /// The same for files that may be in no repository.
    pub(super) fn begin_in(root: PathBuf, log_folder: PathBuf) -> Result<Self> {
        let lock = File::open(&log_folder)?;
        crate::process::lock(&lock)?;
        let transaction = Self { root, log_folder, began: SystemTime::now(), _lock: lock };
        transaction.recover().context("cannot take back an apply or restore that was killed")?;
        Ok(transaction)
    }

    fn recover(&self) -> Result<()> {
        for phase in [Phase::Staging, Phase::Swapping, Phase::Done] {
            let path = self.log_path(phase);
            if let Ok(text) = fs::read(&path) {
                let damaged = || WorkspaceFault::DamagedLog { path: path.clone() };
                self.settle(&serde_json::from_slice(&text).or_fault(damaged)?, phase)?;
            }
        }
        Ok(())
    }

    /// The caller has saved every file that `changes` names. Nothing else is replaced or removed.
    pub(super) fn commit(&self, changes: &Changes, may_write: Permission<'_>) -> Result<()> {
        let log = self.plan(changes)?;
        let mut phase = Phase::Staging;
        let outcome = self.advance(changes, &log, &mut phase, may_write);
        let settled = self.settle(&log, phase);
        if let Err(error) = outcome {
            return Err(match settled {
                Ok(()) => error,
                Err(second) => second.context(Unsettled(Wording::of(&error))),
            });
        }
        // Should old files be left, the log stays, and the next transaction names them.
        let working_folder = std::env::current_dir().unwrap_or_default();
        for (path, _) in changes.files.iter().filter(|(_, content)| content.is_none()) {
            let mut emptied = folders_above(path).into_iter().rev();
            let _ = emptied.all(|folder| {
                !changes.folders.contains_key(folder)
                    && self.root.join(folder) != working_folder
                    && fs::remove_dir(self.root.join(folder)).is_ok()
            });
        }
        Ok(())
    }

    /// Fails if something is in the way of the changes.
    pub(super) fn check(&self, changes: &Changes) -> Result<()> {
        self.plan(changes).map(drop)
    }

    fn plan(&self, changes: &Changes) -> Result<Log> {
        let is_removed = |path: &Path| matches!(changes.files.get(path), Some(None));
        let found = |path: &Path| self.root.join(path).symlink_metadata().ok();
        let spare_name = |folder: &Path| {
            folder.join(format!("{PARTIAL_PREFIX}{:016x}", fastrand::u64(..))).into_os_string()
        };
        let mut log = Log::default();
        let mut seen = HashSet::new();
        for (path, content) in &changes.files {
            let folders = folders_above(path);
            // A folder that a file replaces is set aside whole.
            let stays = |folder: &&&Path| {
                found(folder).is_some_and(|found| found.is_dir())
                    && !matches!(changes.files.get(**folder), Some(Some(_)))
            };
            let (staying, missing) = folders.split_at(folders.iter().take_while(stays).count());
            let beside = staying.last().copied().unwrap_or(Path::new(""));
            let old = found(path).filter(|_| missing.is_empty());
            if content.is_some() {
                let obstacle = match &old {
                    Some(old) if old.is_dir() => self.first_kept_file(path, &is_removed)?,
                    Some(_) => file_at(&self.root, path).is_none().then(|| path.clone()),
                    None => missing
                        .first()
                        .filter(|folder| found(folder).is_some() && !is_removed(folder))
                        .map(|folder| folder.to_path_buf()),
                };
                if let Some(obstacle) = obstacle {
                    bail!(WorkspaceFault::InTheWay { obstacle, path: path.clone() });
                }
                log.folders.extend(missing.iter().map(|folder| folder.as_os_str().to_owned()));
                log.staged.push((spare_name(beside), path.into()));
            }
            // Where letter case does not count, two paths can name one file.
            let is_new = |old: &Metadata| (old.ino(), path.as_os_str().to_ascii_lowercase());
            if old.is_some_and(|old| {
                (content.is_some() || !old.is_dir()) && seen.insert(is_new(&old))
            }) {
                log.set_aside.push((path.into(), spare_name(beside)));
            }
        }
        Ok(log)
    }

    fn first_kept_file(
        &self,
        folder: &Path,
        is_removed: &dyn Fn(&Path) -> bool,
    ) -> Result<Option<PathBuf>> {
        let mut pending = vec![folder.to_owned()];
        while let Some(path) = pending.pop() {
            let place = self.root.join(&path);
            if place.symlink_metadata()?.is_dir() {
                let entries = files::list(&place)?;
                pending
                    .extend(entries.iter().filter_map(|entry| Some(path.join(entry.file_name()?))));
            } else if !is_removed(&path) {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    fn advance(
        &self,
        changes: &Changes,
        log: &Log,
        phase: &mut Phase,
        may_write: Permission<'_>,
    ) -> Result<()> {
        let step = |path: &Path, write: &dyn Fn() -> io::Result<()>| {
            may_write().and_then(|()| write()).map_err(|error| write_error(path, &error))
        };
        let (log_path, text) = (self.log_path(Phase::Staging), serde_json::to_vec(log)?);
        step(&log_path, &|| files::write_atomic(&log_path, &text))?;
        for ((name, path), content) in log.staged.iter().zip(changes.files.values().flatten()) {
            let owner = file_at(&self.root, path.as_ref());
            step(path.as_ref(), &|| stage(&self.root.join(name), content, owner.as_ref()))?;
        }

        step(&log_path, &|| {
            File::options().write(true).open(&log_path)?.set_modified(SystemTime::now())?;
            fs::rename(&log_path, self.log_path(Phase::Swapping))
        })?;
        *phase = Phase::Swapping;
        for (path, name) in &log.set_aside {
            ensure!(
                !self.was_edited(path.as_ref(), self.began),
                WorkspaceFault::JustChanged { path: path.into() }
            );
            step(path.as_ref(), &|| self.rename(path, name))?;
        }
        for folder in log.folders.iter().map(Path::new) {
            let mode = changes.folders.get(folder).map_or(0o777, |mode| mode | 0o700);
            step(folder, &|| DirBuilder::new().mode(mode).create(self.root.join(folder)))?;
        }
        for (name, path) in &log.staged {
            step(path.as_ref(), &|| self.rename(name, path))?;
        }
        step(&log_path, &|| fs::rename(self.log_path(*phase), self.log_path(Phase::Done)))?;
        *phase = Phase::Done;
        Ok(())
    }

    /// Leaves the state before, or after `Done` the state after. It can be cut short and repeated.
    fn settle(&self, log: &Log, mut phase: Phase) -> Result<()> {
        let mut kept = Vec::new();
        if phase == Phase::Swapping {
            kept = self.swap_back(log)?;
            fs::rename(self.log_path(phase), self.log_path(Phase::Staging))?;
            phase = Phase::Staging;
        }
        let spare: Vec<_> = match phase {
            Phase::Done => log.set_aside.iter().map(|(_, name)| name).collect(),
            _ => log.staged.iter().map(|(name, _)| name).collect(),
        };
        for path in spare.into_iter().map(|name| self.root.join(name)) {
            match path.symlink_metadata() {
                Ok(found) if found.is_dir() => fs::remove_dir_all(&path),
                Ok(_) => fs::remove_file(&path),
                Err(_) => Ok(()),
            }
            .or_fault(|| WorkspaceFault::CannotRemove { path: path.clone() })?;
        }
        if self.log_path(phase).exists() {
            files::remove(&self.log_path(phase))?;
        }
        ensure!(kept.is_empty(), WorkspaceFault::BothVersionsKept { kept: kept.join("\n") });
        Ok(())
    }

    /// Returns the old files whose place someone else has taken.
    fn swap_back(&self, log: &Log) -> Result<Vec<String>> {
        let swapped = self.log_path(Phase::Swapping).metadata()?.modified()?;
        let exists = |path: &OsString| self.root.join(path).symlink_metadata().is_ok();
        let put_back = |from: &OsString, to: &OsString| {
            self.rename(from, to).map_err(|error| write_error(to.as_ref(), &error))
        };
        for (name, path) in &log.staged {
            let is_ours = file_at(&self.root, path.as_ref()).is_some()
                && !self.was_edited(path.as_ref(), swapped);
            if is_ours && !exists(name) {
                put_back(path, name)?;
            }
        }
        for folder in
            log.folders.iter().rev().filter(|folder| is_direct(&self.root, folder.as_ref()))
        {
            let _ = fs::remove_dir(self.root.join(folder));
        }
        let mut kept = Vec::new();
        for (path, name) in log.set_aside.iter().filter(|(_, name)| exists(name)) {
            if exists(path) {
                kept.push(format!("{} was {}", path.display(), name.display()));
            } else {
                put_back(name, path)?;
            }
        }
        Ok(kept)
    }

    /// A time in the future is a wrong clock, not an edit.
    fn was_edited(&self, path: &Path, since: SystemTime) -> bool {
        let modified = file_at(&self.root, path).and_then(|file| file.modified().ok());
        modified.is_some_and(|modified| since < modified && modified <= SystemTime::now())
    }

    /// Never replaces anything.
    fn rename(&self, from: &OsString, to: &OsString) -> io::Result<()> {
        if self.root.join(to).symlink_metadata().is_ok() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        fs::rename(self.root.join(from), self.root.join(to))
    }

    fn log_path(&self, phase: Phase) -> PathBuf {
        self.log_folder.join(match phase {
            Phase::Staging => "subagent-staging.json",
            Phase::Swapping => "subagent-swapping.json",
            Phase::Done => "subagent-done.json",
        })
    }
}

/// A failure after which the files may be neither as before nor as after.
#[derive(Debug, thiserror::Error)]
#[error("{0}; and taking that back failed too")]
pub(crate) struct Unsettled(Wording);

pub(super) fn stage(path: &Path, content: &Content, replaced: Option<&Metadata>) -> io::Result<()> {
    let (bytes, mode) = match content {
        Content::Link(target) => return std::os::unix::fs::symlink(target, path),
        Content::File { bytes, mode } => (bytes, *mode),
    };
    let (Mode::Exactly(bits) | Mode::AtMost(bits)) = mode;
    let mut file = File::options().write(true).create_new(true).mode(bits & 0o777).open(path)?;
    file.write_all(bytes)?;
    if let Some(old) = replaced {
        // Root in a container must not take over the user's files. Others cannot, and need not.
        let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
    }
    if mode == Mode::Exactly(bits) && file.metadata()?.mode() & 0o7777 != bits {
        file.set_permissions(Permissions::from_mode(bits))?;
    }
    file.sync_all()
}

#[cfg(test)]
mod tests;
