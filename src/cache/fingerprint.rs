//! What a path holds, and what the file system says of it.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::support::files::is_absent;
use crate::support::text::{digest, hex};
use crate::workspace::Body;

/// The clock that dates files moves in steps, which are shorter than this.
pub(super) const CLOCK_STEP: Duration = Duration::from_millis(12);

pub(crate) type Time = Duration;

pub(crate) fn now() -> Time {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// It depends on nothing but content, and so is the same in every clone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Fingerprint {
    Missing,
    Folder,
    File(String),
    Program(String),
    /// The digest of its target's name, and what is there.
    Link(String, Option<Box<Self>>),
    /// A pipe, a device, or a file that we may not read.
    Unreadable,
}

impl Fingerprint {
    pub(super) fn of(body: Option<&Body>) -> Self {
        match body {
            None => Self::Missing,
            Some(Body::File(bytes) | Body::Private(bytes)) => Self::File(digest(bytes)),
            Some(Body::Program(bytes)) => Self::Program(digest(bytes)),
            Some(Body::Link(target)) => Self::Link(digest(target), None),
        }
    }

    /// Without what a link leads to, which is no part of a change to the link.
    pub(super) fn alone(&self) -> Self {
        match self {
            Self::Link(target, _) => Self::Link(target.clone(), None),
            Self::Folder => Self::Missing,
            other => other.clone(),
        }
    }

    pub(super) fn is_folder(&self) -> bool {
        match self {
            Self::Link(_, Some(behind)) => **behind == Self::Folder,
            other => *other == Self::Folder,
        }
    }

    pub(super) fn feed(&self, all: &mut Sha256) {
        let (kind, digest) = match self {
            Self::Missing => ("m", ""),
            Self::Folder => ("d", ""),
            Self::Unreadable => ("u", ""),
            Self::File(digest) => ("f", &**digest),
            Self::Program(digest) => ("x", &**digest),
            Self::Link(digest, _) => ("l", &**digest),
        };
        all.update(kind);
        all.update(digest);
        if let Self::Link(_, Some(behind)) = self {
            behind.feed(all);
        }
    }

    /// `known` may spare the reading of a file.
    pub(super) fn take(path: &Path, known: &dyn Fn(&Stamp) -> Option<Self>) -> Seen {
        let own = match path.symlink_metadata() {
            Ok(own) => own,
            Err(error) => {
                let fingerprint = if is_absent(&error) { Self::Missing } else { Self::Unreadable };
                return Seen { fingerprint, stamp: None };
            }
        };
        let (stamp, behind) = Stamp::through(path, &own);
        let read = |file: &Metadata| match () {
            () if file.is_dir() => Self::Folder,
            () if !file.is_file() => Self::Unreadable,
            () => match hash(path) {
                Ok(digest) if file.mode() & 0o100 == 0 => Self::File(digest),
                Ok(digest) => Self::Program(digest),
                Err(_) => Self::Unreadable,
            },
        };
        let fingerprint = known(&stamp).unwrap_or_else(|| {
            if !own.is_symlink() {
                return read(&own);
            }
            let target = fs::read_link(path).unwrap_or_default();
            let behind = behind.as_ref().map_or(Self::Missing, read);
            Self::Link(digest(target.as_os_str().as_bytes()), Some(Box::new(behind)))
        });
        Seen { fingerprint, stamp: Some(stamp) }
    }
}

fn hash(path: &Path) -> io::Result<String> {
    // A pipe may have taken the file's place.
    let mut file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let (mut all, mut buffer) = (Sha256::new(), [0; 16 * 1024]);
    while let length @ 1.. = file.read(&mut buffer)? {
        all.update(&buffer[..length]);
    }
    Ok(hex(&all.finalize()))
}

/// It differs after any write, even one that is taken back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Stamp {
    device: u64,
    inode: u64,
    pub(super) size: u64,
    pub(super) changed: Time,
}

impl Stamp {
    pub(super) fn of(file: &Metadata) -> Self {
        // A folder's own times tell of its files, which have theirs.
        if file.is_dir() {
            return Self::default();
        }
        Self {
            device: file.dev(),
            inode: file.ino(),
            size: file.size(),
            changed: Self::time_of(file),
        }
    }

    pub(super) fn time_of(file: &Metadata) -> Time {
        let seconds = u64::try_from(file.ctime()).unwrap_or_default();
        Time::new(seconds, u32::try_from(file.ctime_nsec()).unwrap_or_default())
    }

    /// That of a link also changes with what is behind it, which comes second.
    fn through(path: &Path, own: &Metadata) -> (Self, Option<Metadata>) {
        let (stamp, behind) = (Self::of(own), own.is_symlink().then(|| path.metadata().ok()));
        let Some(behind) = behind.flatten() else { return (stamp, None) };
        let Self { size, changed, .. } = Self::of(&behind);
        (Self { size, changed: changed.max(stamp.changed), ..stamp }, Some(behind))
    }

    pub(super) fn at(path: &Path) -> Option<Self> {
        Some(Self::through(path, &path.symlink_metadata().ok()?).0)
    }
}

/// Whether a further write would get a later time. Some file systems count in steps of two seconds.
pub(super) fn is_settled(changed: Time) -> bool {
    let step = if changed.subsec_nanos() == 0 { Duration::from_secs(2) } else { CLOCK_STEP };
    changed.saturating_add(step) < now()
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Seen {
    pub(super) fingerprint: Fingerprint,
    pub(super) stamp: Option<Stamp>,
}
