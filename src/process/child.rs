//! A running program and its pipes.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Poll, ready};

use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};
use tokio::net::unix::pipe;

use super::link::Link;
use super::{Exit, Program, Scope};
use crate::support::secrets::{after_cut, before_cut};

const READ_BYTES: usize = 64 * 1024;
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

pub(crate) struct Child<'a> {
    scope: &'a Scope<'a>,
    keeper: Rc<Link>,
    running: Cell<bool>,
}

impl<'a> Child<'a> {
    pub(super) fn new(scope: &'a Scope<'a>, keeper: Rc<Link>) -> Self {
        Self { scope, keeper, running: Cell::new(true) }
    }

    /// SIGTERM to everything that the program started, and SIGKILL after the grace period.
    pub(crate) fn terminate(&self) {
        if self.running.get() {
            self.scope.supervisor.terminate(&self.keeper);
        }
    }

    /// Writes `input` while reading both outputs, until the program and its descendants are gone.
    pub(crate) async fn exchange(
        &self,
        pipes: Pipes,
        input: &[&[u8]],
        mut on_stdout: impl FnMut(&[u8]),
        mut on_stderr: impl FnMut(&[u8]),
    ) -> Exit {
        let Pipes { mut stdin, mut stdout, mut stderr } = pipes;
        let write = async move {
            for part in input {
                // A program may exit without reading its input; its exit tells the rest.
                if stdin.write_all(part).await.is_err() {
                    break;
                }
            }
        };
        let transfer = async {
            tokio::join!(
                write,
                pump(&mut stdout, &mut on_stdout),
                pump(&mut stderr, &mut on_stderr)
            );
            std::future::pending().await
        };
        // Exit and end of file are separate events, and only the exit is sure to come.
        let exit = tokio::select! {
            exit = self.scope.supervisor.finish(&self.keeper) => exit,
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
            loop {
                let mut read = ReadBuf::new(buffer);
                let result = ready!(Pin::new(&mut *pipe).poll_read(context, &mut read));
                if result.is_err() || read.filled().is_empty() {
                    return Poll::Ready(());
                }
                each(read.filled());
            }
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

/// The start and end of an output of any length.
pub(crate) struct Clipped {
    head: Vec<u8>,
    head_limit: usize,
    tail: VecDeque<u8>,
    tail_limit: usize,
    omitted: usize,
}

impl Clipped {
    pub(crate) fn new(head_limit: usize, tail_limit: usize) -> Self {
        Self { head: Vec::new(), head_limit, tail: VecDeque::new(), tail_limit, omitted: 0 }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(self.head_limit - self.head.len()));
        self.head.extend_from_slice(head);
        let (skipped, kept) = rest.split_at(rest.len().saturating_sub(self.tail_limit));
        let displaced = (self.tail.len() + kept.len()).saturating_sub(self.tail_limit);
        self.tail.drain(..displaced);
        self.tail.extend(kept);
        self.omitted += skipped.len() + displaced;
    }

    /// The text, with a line that says how much was cut.
    pub(crate) fn into_text(mut self) -> String {
        if self.omitted == 0 {
            self.head.extend(self.tail);
            return String::from_utf8_lossy(&self.head).into_owned();
        }
        let [head, tail] =
            [&self.head[..], self.tail.make_contiguous()].map(String::from_utf8_lossy);
        let (start, end) = (before_cut(&head), after_cut(&tail));
        let omitted = self.omitted + (head.len() - start.len()) + (tail.len() - end.len());
        format!("{start}\n[{omitted} bytes cut]\n{end}")
    }
}

pub(crate) struct Captured {
    pub(crate) exit: Exit,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Captured {
    /// Both outputs as one text.
    pub(crate) fn output(&self) -> String {
        let parts = [self.stdout.trim_end(), self.stderr.trim_end()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

impl Scope<'_> {
    /// Runs `program` to its end, keeping at most `limit` bytes of each output.
    pub(crate) async fn capture(&self, program: Program, input: &[u8], limit: usize) -> Captured {
        let [mut stdout, mut stderr] = [(); 2].map(|()| Clipped::new(limit / 2, limit / 2));
        let exit = match self.spawn(program).await {
            Ok((child, pipes)) => {
                child
                    .exchange(
                        pipes,
                        &[input],
                        |bytes| stdout.push(bytes),
                        |bytes| stderr.push(bytes),
                    )
                    .await
            }
            Err(error) => Exit::NotStarted(error.to_string()),
        };
        Captured { exit, stdout: stdout.into_text(), stderr: stderr.into_text() }
    }
}
