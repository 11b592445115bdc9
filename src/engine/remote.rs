//! Serves the run's socket: takes other commands' orders to the dispatcher, and text to watchers.

use std::collections::HashMap;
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
use crate::model::{Key, MAX_MESSAGE_BYTES};
use crate::store::{Order, Piece, Socket};
use crate::support::secrets::{Secrets, before_cut};

/// The run needs its open files for its tasks.
const MAX_CALLERS: usize = 32;
/// In JSON, a byte may take six.
const MAX_ORDER_BYTES: u64 = 7 * MAX_MESSAGE_BYTES as u64;
/// A watcher that is further behind misses some text.
pub(super) const PIECES_KEPT: usize = 64;

/// Hands them text with its keys masked, since a watcher's shell may not know those.
pub(super) struct Watchers<'a> {
    pieces: &'a broadcast::Sender<Piece>,
    secrets: &'a Secrets,
    /// The last word of each task's text, which may be the start of a key.
    held: HashMap<Key, String>,
}

impl<'a> Watchers<'a> {
    pub(super) fn new(pieces: &'a broadcast::Sender<Piece>, secrets: &'a Secrets) -> Self {
        Self { pieces, secrets, held: HashMap::new() }
    }

    pub(super) fn hear(&mut self, seq: u64, key: Key, text: &str) {
        if self.pieces.receiver_count() > 0 {
            let mut text = self.held.remove(&key).unwrap_or_default() + text;
            self.held.insert(key, text.split_off(before_cut(&text).len()));
            self.send(seq, key, &text);
        }
    }

    /// The task's message is whole.
    pub(super) fn finish(&mut self, seq: u64, key: Key) {
        if let Some(rest) = self.held.remove(&key) {
            self.send(seq, key, &rest);
        }
    }

    fn send(&self, seq: u64, key: Key, text: &str) {
        if !text.is_empty() {
            let _ = self.pieces.send(Piece { seq, key, text: self.secrets.mask(text) });
        }
    }
}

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
