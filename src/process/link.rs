//! The runner's end of one keeper.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{Pid, WaitOptions, waitpid};
use tokio::io::Interest;
use tokio::net::UnixStream;

use super::keeper;
use super::protocol::{Exit, Reply, Request};

pub(super) struct Link {
    pub(super) pid: Pid,
    socket: UnixStream,
    /// Kept here so that a wait which is dropped loses no bytes.
    reply: RefCell<Vec<u8>>,
}

impl Link {
    pub(super) fn start(env: &[(&str, String)], open_files: Option<u64>) -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let socket = UnixStream::from_std(ours)?;
        let child = Command::new(own_executable()?)
            .arg0("agent-keeper")
            .arg(keeper::ARGUMENT)
            .args(open_files.map(|limit| limit.to_string()))
            .envs(env.iter().cloned())
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { pid: Pid::from_child(&child), socket, reply: RefCell::default() })
    }

    pub(super) async fn send_with(
        &self,
        request: &Request,
        streams: &[BorrowedFd<'_>; 3],
    ) -> io::Result<()> {
        let frame = request.frame();
        let mut sent = 0;
        while sent < frame.len() {
            let send = || {
                let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
                let mut ancillary = SendAncillaryBuffer::new(&mut space);
                if sent == 0 {
                    ancillary.push(SendAncillaryMessage::ScmRights(streams));
                }
                Ok(sendmsg(
                    &self.socket,
                    &[IoSlice::new(&frame[sent..])],
                    &mut ancillary,
                    SendFlags::empty(),
                )?)
            };
            // No wait comes first: many tasks waiting at once would hold both ends of all their pipes.
            sent += match send() {
                Err(error) if io::Error::kind(&error) == io::ErrorKind::WouldBlock => {
                    self.socket.async_io(Interest::WRITABLE, send).await?
                }
                result => result?,
            };
        }
        Ok(())
    }

    /// Sends a small request. If that fails the keeper is gone, which [`Self::exit`] reports.
    pub(super) fn send(&self, request: &Request) {
        let _ = rustix::io::write(&self.socket, &request.frame());
    }

    /// `on_success` is called if the program succeeds before its descendants are gone.
    pub(super) async fn exit(&self, on_success: &dyn Fn()) -> Exit {
        loop {
            while let Some(line) = self.take_line() {
                match serde_json::from_slice(&line) {
                    Ok(Reply::Succeeded) => on_success(),
                    Ok(Reply::Ended(exit)) => return exit,
                    Err(_) => return Exit::KeeperLost,
                }
            }
            if self.socket.readable().await.is_err() {
                return Exit::KeeperLost;
            }
            let mut bytes = [0; 256];
            match self.socket.try_read(&mut bytes) {
                Ok(length @ 1..) => self.reply.borrow_mut().extend_from_slice(&bytes[..length]),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => return Exit::KeeperLost,
            }
        }
    }

    fn take_line(&self) -> Option<Vec<u8>> {
        let mut bytes = self.reply.borrow_mut();
        let end = memchr::memchr(b'\n', &bytes)?;
        Some(bytes.drain(..=end).collect())
    }

    /// Waits for the keeper process itself to end.
    pub(super) fn reap(&self) {
        let _ = rustix::net::shutdown(&self.socket, rustix::net::Shutdown::Write);
        let _ = rustix::io::retry_on_intr(|| waitpid(Some(self.pid), WaitOptions::empty()));
    }
}

pub(crate) fn own_executable() -> io::Result<PathBuf> {
    // This link still works after an upgrade has replaced the file.
    let link = PathBuf::from("/proc/self/exe");
    if cfg!(target_os = "linux") && link.exists() { Ok(link) } else { std::env::current_exe() }
}
