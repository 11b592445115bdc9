//! The user's messages to a task that is under way.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use tokio::sync::Notify;

/// A session takes them in mid-turn if it can. What it leaves becomes the next turn.
#[derive(Default)]
pub(crate) struct Inbox {
    waiting: RefCell<VecDeque<String>>,
    arrived: Notify,
    /// The task has had its last turn.
    pub(crate) is_closed: Cell<bool>,
}

impl Inbox {
    pub(crate) fn put(&self, message: String) {
        self.waiting.borrow_mut().push_back(message);
        self.arrived.notify_one();
    }

    /// For messages that are older than all that wait.
    pub(crate) fn put_back(&self, mut messages: VecDeque<String>) {
        messages.extend(self.waiting.take());
        self.waiting.replace(messages);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.borrow().is_empty()
    }

    pub(crate) fn take(&self) -> Option<String> {
        self.waiting.borrow_mut().pop_front()
    }

    pub(super) async fn next(&self) -> String {
        loop {
            if let Some(message) = self.take() {
                return message;
            }
            self.arrived.notified().await;
        }
    }

    /// A message as the agent gets it. Its reply to that must not take the place of the answer.
    pub(crate) fn worded(message: &str) -> String {
        format!(
            "The user adds:\n\n{message}\n\nTake that into account, and end with your full answer to the task."
        )
    }
}
