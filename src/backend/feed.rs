//! The line between a session and whoever watches it.

use std::cell::{RefCell, RefMut};

use tokio::sync::{Notify, watch};

use super::transcript::Transcript;

/// A transcript that wakes its reader whenever it is written, and the reader's request to stop.
#[derive(Default)]
pub(crate) struct Feed {
    transcript: RefCell<Transcript>,
    written: Notify,
    stop: watch::Sender<bool>,
}

impl Feed {
    pub(crate) fn write<T>(&self, change: impl FnOnce(&mut Transcript) -> T) -> T {
        self.written.notify_one();
        change(&mut self.transcript.borrow_mut())
    }

    pub(crate) async fn written(&self) {
        self.written.notified().await;
    }

    /// Lets the reader see what was written, and stop the turn, before more is spent.
    pub(super) async fn checkpoint(&self) {
        tokio::task::yield_now().await;
    }

    /// Lets what was written reach the journal, so that a kill cannot hide a call that has begun.
    /// The reader needs one pass of the executor to report it, and the dispatcher one to write it.
    pub(super) async fn await_record(&self) {
        self.checkpoint().await;
        self.checkpoint().await;
    }

    pub(crate) fn read(&self) -> RefMut<'_, Transcript> {
        self.transcript.borrow_mut()
    }

    /// Leaves an empty transcript for the next attempt.
    pub(crate) fn take(&self) -> Transcript {
        self.transcript.take()
    }

    pub(crate) fn set_stopping(&self, stopping: bool) {
        self.stop.send_replace(stopping);
    }

    pub(super) fn is_stopping(&self) -> bool {
        *self.stop.borrow()
    }

    pub(super) async fn stop_asked(&self) {
        let _ = self.stop.subscribe().wait_for(|stopping| *stopping).await;
    }
}
