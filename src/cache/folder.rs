//! The cache on disk. Each file is put in place whole and never changed, so no process needs a lock.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use super::entry::Envelope;
use super::fingerprint::{Stamp, Time, is_settled};
use super::view::locked;
use crate::support::files::{self, MIB, PARTIAL_PREFIX};

pub(super) const MAX_ENTRY_BYTES: usize = 160 * MIB;
/// How many states of a task's files are kept, as for the branches that one goes back and forth between.
const MAX_VARIANTS: usize = 16;
/// The time of an entry's last use is no more exact than this, which spares most hits a write.
const TOUCH_AFTER: Duration = Duration::from_mins(1);
/// A partial file of this age is one whose writer has died.
const ABANDONED_AFTER: Duration = Duration::from_hours(1);

pub(crate) struct Folder {
    given: PathBuf,
    /// All that is ours is in here, so the folder that was given may hold anything else.
    entries: PathBuf,
    max_bytes: u64,
    is_private: bool,
    subfolders: Mutex<HashMap<String, Listed>>,
    has_grown: AtomicBool,
}

struct Listed {
    /// They are sorted.
    names: Vec<Box<str>>,
    /// When the subfolder had last changed, if a further change would show in that.
    changed: Option<Time>,
}

/// What a pruning has removed, and what it has left.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pruning {
    pub(crate) removed: (usize, u64),
    pub(crate) kept: (usize, u64),
}

impl Folder {
    /// A private one is for its owner alone. Any other goes by the umask, since it is for sharing.
    pub(crate) fn new(path: &Path, max_bytes: u64, is_private: bool) -> Self {
        Self {
            given: path.to_owned(),
            entries: Self::own_part(path),
            max_bytes,
            is_private,
            subfolders: Mutex::default(),
            has_grown: AtomicBool::new(false),
        }
    }

    pub(crate) fn own_part(path: &Path) -> PathBuf {
        path.join("answers")
    }

    fn place(&self, name: &str) -> PathBuf {
        self.entries.join(name.get(..2).unwrap_or_default()).join(name)
    }

    /// The names that begin so. With `anew`, also those that have come since the last look.
    pub(super) fn names(&self, start: &str, anew: bool) -> Vec<String> {
        let (subfolder, mut known) = (start.get(..2).unwrap_or_default(), locked(&self.subfolders));
        if anew || !known.contains_key(subfolder) {
            let place = self.entries.join(subfolder);
            let changed =
                place.metadata().ok().map(|it| Stamp::time_of(&it)).filter(|at| is_settled(*at));
            if changed.is_none() || known.get(subfolder).is_none_or(|it| it.changed != changed) {
                let files = fs::read_dir(place).into_iter().flatten().flatten();
                let mut names: Vec<Box<str>> = files
                    .filter_map(|it| Some(it.file_name().into_string().ok()?.into()))
                    .collect();
                names.sort_unstable();
                known.insert(subfolder.to_owned(), Listed { names, changed });
            }
        }
        let names = known.get(subfolder).map(|it| it.names.as_slice()).unwrap_or_default();
        let from = names[names.partition_point(|name| **name < *start)..].iter();
        from.take_while(|name| name.starts_with(start)).map(ToString::to_string).collect()
    }

    /// The one that was used last comes first.
    pub(super) fn by_last_use(&self, mut names: Vec<String>) -> Vec<String> {
        let used = |name: &String| self.place(name).metadata().and_then(|it| it.modified()).ok();
        names.sort_by_cached_key(|name| std::cmp::Reverse(used(name)));
        names
    }

    /// It comes with what marks it as used.
    pub(super) fn read(&self, name: &str) -> Option<(Envelope, impl FnOnce() + use<>)> {
        let flags = libc::O_NONBLOCK | libc::O_NOFOLLOW;
        let file = File::options().read(true).custom_flags(flags).open(self.place(name)).ok()?;
        let found = file.metadata().ok().filter(fs::Metadata::is_file)?;
        let bytes = files::read_limited(&file, found.len(), MAX_ENTRY_BYTES).ok()?;
        let is_recent = found.modified().ok()?.elapsed().is_ok_and(|age| age < TOUCH_AFTER);
        let touch = move || drop((!is_recent).then(|| file.set_modified(SystemTime::now())));
        Some((Envelope::open(name, bytes)?, touch))
    }

    /// It is not synced, since a torn file is only a miss.
    pub(super) fn write(&self, name: &str, sections: &[&[u8]]) -> anyhow::Result<()> {
        let place = self.place(name);
        let write = || {
            if self.is_private {
                files::create_private_folder(&self.given)?;
            }
            let folder = place.parent().unwrap_or(&place);
            fs::create_dir_all(folder)?;
            if !self.has_grown.swap(true, Ordering::Relaxed) {
                let marker = File::create_new(self.entries.join(".gitignore"));
                let _ = marker.and_then(|mut file| file.write_all(b"*\n"));
            }
            let mut builder = tempfile::Builder::new();
            builder.prefix(PARTIAL_PREFIX).permissions(Permissions::from_mode(0o666));
            let mut file = builder.tempfile_in(folder)?;
            file.write_all(&Envelope::seal(name, sections))?;
            file.persist(&place)?;
            io::Result::Ok(())
        };
        write().map_err(|error| files::write_error(&self.given, &error))
    }

    pub(super) fn remove(&self, name: &str) {
        let _ = fs::remove_file(self.place(name));
    }

    /// Of the entries whose names begin so.
    pub(super) fn drop_old_variants(&self, start: &str) {
        let names = self.by_last_use(self.names(start, true));
        names.iter().skip(MAX_VARIANTS).for_each(|name| self.remove(name));
    }

    /// Brings it back under its limit, if this process has added to it.
    pub(crate) fn trim(&self) {
        if self.has_grown.load(Ordering::Relaxed) {
            let _ = self.prune(None, false);
        }
    }

    /// Removes what has not been used for `age`, and then the least recently used of the rest.
    pub(crate) fn prune(&self, age: Option<Duration>, is_dry_run: bool) -> anyhow::Result<Pruning> {
        let is_ours = |name: &str| name.bytes().all(|it| it.is_ascii_hexdigit() || it == b'-');
        let mut all = Vec::new();
        for folder in files::list(&self.entries)?.iter().filter(|it| !it.is_symlink()) {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let Some(file) = entry.metadata().ok().filter(fs::Metadata::is_file) else {
                    continue;
                };
                let unused =
                    file.modified().ok().and_then(|it| it.elapsed().ok()).unwrap_or_default();
                let name = entry.file_name().to_string_lossy().into_owned();
                let is_abandoned = name.starts_with(PARTIAL_PREFIX) && unused > ABANDONED_AFTER;
                if is_abandoned || (is_ours(&name) && self.place(&name) == entry.path()) {
                    let bytes = file.len().max(file.blocks().saturating_mul(512));
                    all.push((is_abandoned, unused, bytes, entry.path()));
                }
            }
        }
        all.sort_unstable();
        let (mut pruning, mut total) = (Pruning::default(), 0_u64);
        for (is_abandoned, unused, bytes, place) in all {
            // One that could never fit must not push out all the others.
            total = total.saturating_add(if bytes > self.max_bytes { 0 } else { bytes });
            let stays = !is_abandoned
                && total.max(bytes) <= self.max_bytes
                && age.is_none_or(|age| unused < age);
            if !stays && !is_dry_run {
                files::remove(&place)?;
            }
            let tally = if stays { &mut pruning.kept } else { &mut pruning.removed };
            *tally = (tally.0 + 1, tally.1.saturating_add(bytes));
        }
        Ok(pruning)
    }
}
