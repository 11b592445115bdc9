//! Questions about this process's open files.

use std::io;

use rustix::fs::FileType;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::termios::LocalModes;

/// The soft limit on open files before and after an attempt to raise it to `wanted`.
pub(super) fn raise_limit(wanted: u64) -> (Option<u64>, u64) {
    let limit = getrlimit(Resource::Nofile);
    let before = limit.current.unwrap_or(u64::MAX);
    let mut target = wanted.min(limit.maximum.unwrap_or(u64::MAX));
    // macOS calls its hard limit unlimited, yet refuses large values.
    while target > before {
        if setrlimit(Resource::Nofile, Rlimit { current: Some(target), ..limit }).is_ok() {
            return (limit.current, target);
        }
        target /= 2;
    }
    (limit.current, before)
}

/// Gives programs the limit that the user set, which those that use `select` rely on.
pub(super) fn restore_limit(current: Option<u64>) {
    if current.is_some() {
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..getrlimit(Resource::Nofile) });
    }
}

/// Whether unread bytes wait in a pipe or file on stdin. Nothing is consumed.
pub(crate) fn stdin_has_data() -> bool {
    let stdin = io::stdin();
    let Ok(stat) = rustix::fs::fstat(&stdin) else { return false };
    let kind = FileType::from_raw_mode(stat.st_mode);
    matches!(kind, FileType::Fifo | FileType::Socket | FileType::RegularFile)
        && rustix::io::ioctl_fionread(&stdin).is_ok_and(|bytes| bytes > 0)
}

/// Columns and rows of the terminal on `stream`.
pub(crate) fn terminal_size(stream: impl std::os::fd::AsFd) -> Option<(usize, usize)> {
    let size = rustix::termios::tcgetwinsize(stream).ok().filter(|size| size.ws_col > 0)?;
    Some((size.ws_col.into(), size.ws_row.into()))
}

/// Whether another job has the terminal on `stream`.
pub(crate) fn is_in_background(stream: impl std::os::fd::AsFd) -> bool {
    rustix::termios::tcgetpgrp(stream).is_ok_and(|group| group != rustix::process::getpgrp())
}

/// Drops what has been typed on a terminal and not yet read.
pub(crate) fn discard_typed(terminal: impl std::os::fd::AsFd) {
    let _ = rustix::termios::tcflush(terminal, rustix::termios::QueueSelector::IFlush);
}

/// The bytes of the lines that were typed and echoed on a terminal, and that nothing has read yet.
pub(crate) fn echoed_bytes(terminal: impl std::os::fd::AsFd) -> usize {
    let modes = rustix::termios::tcgetattr(&terminal).map(|it| it.local_modes);
    let echoes = modes.is_ok_and(|modes| modes.contains(LocalModes::ECHO | LocalModes::ICANON));
    rustix::io::ioctl_fionread(&terminal).ok().filter(|_| echoes).unwrap_or(0) as usize
}
