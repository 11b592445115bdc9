//! Blocking work that runs programs, such as git, whose filters can hang or start anything.
//!
//! The work has a thread of its own, and hands each program back to be run under a keeper.

use std::cell::RefCell;
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::pin::{Pin, pin};
use std::process::{ExitStatus, Output};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::direct;
use super::protocol::{Exit, Program};
use super::{Scope, Supervisor};

const LOCK_INTERVAL: Duration = Duration::from_millis(5);

thread_local! {
    /// Set on the thread of an errand.
    static ORDERS: RefCell<Option<mpsc::UnboundedSender<Order>>> = const { RefCell::new(None) };
}

struct Order {
    program: Program,
    input: Vec<u8>,
    reply: oneshot::Sender<io::Result<Output>>,
}

impl Supervisor {
    /// Once `give_up` is ready, the work's program is ended and each further one fails. Its reason
    /// then comes second. Either way this returns only when the work has.
    pub(crate) async fn errand<T: Send + 'static, Reason>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
        give_up: impl Future<Output = Reason>,
    ) -> io::Result<(T, Option<Reason>)> {
        let (done, outcome) = oneshot::channel();
        let mut reason = None;
        let work = Box::new(move || drop(done.send(work())));
        self.serve_errand(work, pin!(async { reason = Some(give_up.await) })).await?;
        Ok((outcome.await.map_err(io::Error::other)?, reason))
    }

    /// It is not generic, since a copy for each caller would slow the build.
    async fn serve_errand(
        &self,
        work: Box<dyn FnOnce() + Send>,
        give_up: Pin<&mut dyn Future<Output = ()>>,
    ) -> io::Result<()> {
        let (orders, mut inbox) = mpsc::unbounded_channel::<Order>();
        std::thread::Builder::new().spawn(move || {
            ORDERS.set(Some(orders));
            work();
        })?;
        let scope = &self.scope();
        let serve = async move {
            while let Some(Order { program, input, reply }) = inbox.recv().await {
                let _ = reply.send(output(scope, program, &input).await);
            }
        };
        tokio::select! {
            biased;
            () = serve => {}
            () = give_up => {}
        }
        scope.settle().await;
        Ok(())
    }
}

async fn output(scope: &Scope<'_>, program: Program, input: &[u8]) -> io::Result<Output> {
    let (child, pipes) = scope.spawn(program).await?;
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let on_stdout = |bytes: &[u8]| stdout.extend_from_slice(bytes);
    match child.exchange(pipes, &[input], on_stdout, |bytes| stderr.extend_from_slice(bytes)).await
    {
        Exit::Code(code) => Ok(Output { status: ExitStatus::from_raw(code << 8), stdout, stderr }),
        Exit::NotStarted(reason) => Err(io::Error::new(io::ErrorKind::NotFound, reason)),
        exit => Err(io::Error::other(format!("it {exit}"))),
    }
}

fn given_up() -> io::Error {
    io::Error::other("the command was interrupted")
}

/// Runs `program` to its end: under a keeper in an errand, and else directly.
pub(crate) fn capture(program: Program, input: &[u8]) -> io::Result<Output> {
    let Some(orders) = ORDERS.with_borrow(Clone::clone) else {
        return direct::capture(&program, input);
    };
    let (reply, output) = oneshot::channel();
    orders.send(Order { program, input: input.to_vec(), reply }).map_err(|_| given_up())?;
    output.blocking_recv().map_err(|_| given_up())?
}

/// For tidying up, with programs that cannot hang, even after the errand was given up.
pub(crate) fn regardless<T>(work: impl FnOnce() -> T) -> T {
    let orders = ORDERS.take();
    let outcome = work();
    ORDERS.set(orders);
    outcome
}

/// Fails once the errand has been given up. It is for long work that starts no program.
pub(crate) fn go_on() -> io::Result<()> {
    let is_given_up =
        ORDERS.with_borrow(|orders| orders.as_ref().is_some_and(mpsc::UnboundedSender::is_closed));
    if is_given_up { Err(given_up()) } else { Ok(()) }
}

/// Waits for the sole lock on `file`, unless the errand is given up first.
pub(crate) fn lock(file: &File) -> io::Result<()> {
    // A file system without locks cannot tell, which is no reason to refuse.
    while let Err(TryLockError::WouldBlock) = file.try_lock() {
        go_on()?;
        std::thread::sleep(LOCK_INTERVAL);
    }
    Ok(())
}
