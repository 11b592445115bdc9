//! Serves the run's socket: takes other commands' orders to the dispatcher, and text to watchers.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::broadcast::{self, error::RecvError};
use tokio::sync::{mpsc, oneshot};

use super::run::Report;
use crate::model::MAX_MESSAGE_BYTES;
use crate::store::{Order, Piece, Socket};

/// The run needs its open files for its tasks.
const MAX_CALLERS: usize = 32;
/// In JSON, a byte may take six.
const MAX_ORDER_BYTES: u64 = 7 * MAX_MESSAGE_BYTES as u64;
/// A watcher that is further behind misses some text.
pub(super) const PIECES_KEPT: usize = 64;

pub(super) async fn serve(
    socket: Option<&Socket>,
    dispatcher: &mpsc::UnboundedSender<Report>,
    pieces: &broadcast::Sender<Piece>,
) -> Infallible {
    let listener = socket.map(|socket| UnixListener::from_std(socket.listener.try_clone()?));
    let Some(Ok(listener)) = listener else { return std::future::pending().await };
    let mut callers = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(_) = callers.next() => {}
            accepted = listener.accept() => match accepted {
                Ok((caller, _)) => callers.push(answer(caller, dispatcher, pieces, callers.len() < MAX_CALLERS)),
                // No more files can be opened just now.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            },
        }
    }
}

async fn answer(
    mut caller: UnixStream,
    dispatcher: &mpsc::UnboundedSender<Report>,
    pieces: &broadcast::Sender<Piece>,
    may_stay: bool,
) -> io::Result<()> {
    // Some systems and file systems ignore a socket's permissions.
    if caller.peer_cred()?.uid() != rustix::process::geteuid().as_raw() {
        return Ok(());
    }
    let mut line = Vec::new();
    BufReader::new((&mut caller).take(MAX_ORDER_BYTES)).read_until(b'\n', &mut line).await?;
    match serde_json::from_slice(&line)? {
        Order::Watch if may_stay => pass_on(caller, pieces.subscribe()).await,
        Order::Watch => Ok(()),
        order => {
            let (reply, receipt) = oneshot::channel();
            let _ = dispatcher.send(Report::Order(order, reply));
            tell(&mut caller, &receipt.await.map_err(io::Error::other)?).await
        }
    }
}

async fn pass_on(
    mut watcher: UnixStream,
    mut pieces: broadcast::Receiver<Piece>,
) -> io::Result<()> {
    loop {
        let piece = tokio::select! {
            piece = pieces.recv() => piece,
            // It says no more, so this is its leaving.
            _ = watcher.read_u8() => return Ok(()),
        };
        match piece {
            Ok(piece) => tell(&mut watcher, &piece).await?,
            Err(RecvError::Lagged(_)) => {}
            Err(RecvError::Closed) => return Ok(()),
        }
    }
}

async fn tell(caller: &mut UnixStream, what: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(what)?;
    line.push(b'\n');
    caller.write_all(&line).await
}
