//! The socket in a live run's record, and what is said on it: a line of JSON each way.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::Key;

const SOCKET: &str = "control";
/// The longest path that a socket can have on every system.
const MAX_PATH_BYTES: usize = 103;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    /// Answered with a [`Piece`] for all text from now on.
    Watch,
    /// This and the next are answered with a [`Receipt`].
    Send(Key, String),
    /// `None` is the whole run.
    Cancel(Option<Key>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Receipt {
    Taken,
    /// The same, by a task that has not started.
    Queued,
    TaskIsOver,
    /// It is an `each` step whose list is not known yet.
    NoTaskYet,
}

/// What an agent has written after the journal's entry `seq`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Piece {
    pub(crate) seq: u64,
    pub(crate) key: Key,
    pub(crate) text: String,
}

/// Its file goes when it is dropped.
pub(crate) struct Socket {
    pub(crate) listener: UnixListener,
    path: PathBuf,
}

impl Socket {
    /// Only for whoever holds the journal's lock. The folder is its owner's alone, too.
    pub(super) fn open(folder: &Path) -> io::Result<Self> {
        remove(folder);
        let socket = Self { listener: at(folder, UnixListener::bind)?, path: folder.join(SOCKET) };
        fs::set_permissions(&socket.path, Permissions::from_mode(0o600))?;
        socket.listener.set_nonblocking(true)?;
        Ok(socket)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub(super) fn connect(folder: &Path) -> io::Result<UnixStream> {
    at(folder, UnixStream::connect)
}

/// Removes what a killed run has left.
pub(super) fn remove(folder: &Path) {
    let _ = fs::remove_file(folder.join(SOCKET));
}

/// On Linux, a folder that is open has a short path whatever its own.
fn at<T>(folder: &Path, act: impl Fn(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let path = folder.join(SOCKET);
    if path.as_os_str().len() <= MAX_PATH_BYTES || !cfg!(target_os = "linux") {
        return act(path);
    }
    let open = File::open(folder)?;
    act(format!("/proc/self/fd/{}/{SOCKET}", open.as_raw_fd()).into())
}
