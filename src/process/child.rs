//! The programs of one piece of work, and their pipes.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};
use tokio::net::unix::pipe;
use tokio::sync::Notify;

use super::Supervisor;
use super::link::Link;
use super::protocol::{Exit, Program, Request};

const READ_BYTES: usize = 64 * 1024;
/// After so many, what was read is dealt with, so that it cannot pile up.
const READS_IN_A_ROW: usize = 16;
/// More than a pipe holds, yet an end even if some outsider keeps writing to it.
const READS_AFTER_EXIT: usize = 64;

thread_local! {
    /// Shared by all tasks, so that a waiting task costs no buffer.
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_BYTES]);
}

pub(crate) struct Pipes {
    pub(crate) stdin: pipe::Sender,
    pub(crate) stdout: pipe::Receiver,
    pub(crate) stderr: pipe::Receiver,
}

/// The programs of one piece of work. Dropping a child asks it to stop; [`Self::settle`] waits.
pub(crate) struct Scope<'a> {
    supervisor: &'a Supervisor,
    abandoned: RefCell<Vec<Rc<Link>>>,
}

impl Supervisor {
    pub(crate) fn scope(&self) -> Scope<'_> {
        Scope { supervisor: self, abandoned: RefCell::default() }
    }
}

impl Scope<'_> {
    pub(crate) async fn spawn(&self, program: Program) -> io::Result<(Child<'_>, Pipes)> {
        program.log_start();
        let (their_stdin, stdin) = io::pipe()?;
        let (stdout, their_stdout) = io::pipe()?;
        let (stderr, their_stderr) = io::pipe()?;
        // Tokio's checked conversions spend three system calls on what is known here.
        for ours in [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()] {
            rustix::io::ioctl_fionbio(ours, true)?;
        }
        let pipes = Pipes {
            stdin: pipe::Sender::from_owned_fd_unchecked(stdin.into())?,
            stdout: pipe::Receiver::from_owned_fd_unchecked(stdout.into())?,
            stderr: pipe::Receiver::from_owned_fd_unchecked(stderr.into())?,
        };
        let scratch = self.supervisor.scratch_if_made().map(Into::into);
        let request = Request::Spawn { program, scratch };
        let streams = [their_stdin.as_fd(), their_stdout.as_fd(), their_stderr.as_fd()];
        loop {
            let reused = self.supervisor.has_idle_keeper();
            let keeper = self.supervisor.take_keeper()?;
            let Err(error) = keeper.send_with(&request, &streams).await else {
                return Ok((Child::new(self, keeper), pipes));
            };
            // A keeper that was killed while idle is no fault of this program.
            self.supervisor.bury(&keeper);
            if !reused {
                return Err(error);
            }
        }
    }

    /// A private folder that goes when the runner ends, however it ends.
    pub(crate) fn scratch(&self) -> io::Result<&Path> {
        self.supervisor.scratch()
    }

    /// Sleeps by the supervisor's clock.
    pub(crate) async fn sleep(&self, duration: Duration) {
        self.supervisor.sleep(duration).await;
    }

    /// Waits until the children that were dropped are gone.
    pub(crate) async fn settle(&self) {
        for keeper in self.abandoned.take() {
            self.supervisor.finish(&keeper, &|| ()).await;
        }
    }
}

pub(crate) struct Child<'a> {
    scope: &'a Scope<'a>,
    keeper: Rc<Link>,
    running: Cell<bool>,
    succeeded: Notify,
    stdout_ended: Notify,
}

impl<'a> Child<'a> {
    fn new(scope: &'a Scope<'a>, keeper: Rc<Link>) -> Self {
        Self {
            scope,
            keeper,
            running: Cell::new(true),
            succeeded: Notify::new(),
            stdout_ended: Notify::new(),
        }
    }

    /// SIGTERM to everything that the program started, and SIGKILL after the grace period.
    pub(crate) fn terminate(&self) {
        if self.running.get() {
            self.scope.supervisor.terminate(&self.keeper);
        }
    }

    /// Ends, during an exchange, if the program has succeeded and all of stdout is read while its
    /// descendants are still there.
    pub(crate) async fn leaves_only_helpers(&self) {
        self.succeeded.notified().await;
        self.stdout_ended.notified().await;
    }

    /// Writes `input` while reading both outputs, until the program and its descendants are gone.
    pub(crate) async fn exchange(
        &self,
        pipes: Pipes,
        input: &[&[u8]],
        on_stdout: impl FnMut(&[u8]),
        on_stderr: impl FnMut(&[u8]),
    ) -> Exit {
        let write = async |mut stdin: pipe::Sender| {
            for part in input {
                // A program may exit without reading its input; its exit tells the rest.
                if stdin.write_all(part).await.is_err() {
                    break;
                }
            }
        };
        self.converse(pipes, write, on_stdout, on_stderr).await
    }

    /// The same with input that is not known in advance. It ends when `write` does.
    pub(crate) async fn converse(
        &self,
        Pipes { stdin, mut stdout, mut stderr }: Pipes,
        write: impl AsyncFnOnce(pipe::Sender),
        mut on_stdout: impl FnMut(&[u8]),
        mut on_stderr: impl FnMut(&[u8]),
    ) -> Exit {
        let transfer = async {
            tokio::join!(
                write(stdin),
                async {
                    pump(&mut stdout, &mut on_stdout).await;
                    self.stdout_ended.notify_one();
                },
                pump(&mut stderr, &mut on_stderr)
            );
            std::future::pending().await
        };
        let on_success = || self.succeeded.notify_one();
        // Exit and end of file are separate events, and only the exit is sure to come.
        let exit = tokio::select! {
            exit = self.scope.supervisor.finish(&self.keeper, &on_success) => exit,
            never = transfer => never,
        };
        self.running.set(false);
        drain(&stdout, on_stdout);
        drain(&stderr, on_stderr);
        exit
    }
}

impl Drop for Child<'_> {
    fn drop(&mut self) {
        if self.running.get() {
            self.terminate();
            self.scope.abandoned.borrow_mut().push(Rc::clone(&self.keeper));
        }
    }
}

async fn pump(pipe: &mut pipe::Receiver, each: &mut impl FnMut(&[u8])) {
    std::future::poll_fn(|context| {
        BUFFER.with_borrow_mut(|buffer| {
            for _ in 0..READS_IN_A_ROW {
                let mut read = ReadBuf::new(buffer);
                let result = ready!(Pin::new(&mut *pipe).poll_read(context, &mut read));
                if result.is_err() || read.filled().is_empty() {
                    return Poll::Ready(());
                }
                each(read.filled());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        })
    })
    .await;
}

fn drain(pipe: &pipe::Receiver, mut each: impl FnMut(&[u8])) {
    BUFFER.with_borrow_mut(|buffer| {
        for _ in 0..READS_AFTER_EXIT {
            let Ok(length @ 1..) = rustix::io::read(pipe, &mut buffer[..]) else { break };
            each(&buffer[..length]);
        }
    });
}
