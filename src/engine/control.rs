//! How a run, or one task of it, is told to stop.

use std::collections::HashSet;

use tokio::sync::watch;

use crate::model::{ErrorKind, Failure, Key, Stop};

#[derive(Default)]
pub(crate) struct Control(watch::Sender<Stops>);

#[derive(Default)]
struct Stops {
    run: Option<Stop>,
    tasks: HashSet<Key>,
}

impl Control {
    /// The reason can only escalate.
    pub(crate) fn stop(&self, reason: Stop) {
        tracing::debug!(?reason, "stopping the run");
        self.0.send_modify(|stops| stops.run = stops.run.max(Some(reason)));
    }

    pub(super) fn cancel(&self, task: Key) {
        self.0.send_if_modified(|stops| stops.tasks.insert(task));
    }

    pub(super) fn is_cancelled(&self, task: Key) -> bool {
        self.0.borrow().tasks.contains(&task)
    }

    pub(crate) fn reason(&self) -> Option<Stop> {
        self.0.borrow().run
    }

    /// `None` asks about the work of no one task.
    pub(super) fn failure(&self, task: Option<Key>) -> Option<Failure> {
        let message = match self.reason() {
            None if task.is_some_and(|task| self.is_cancelled(task)) => {
                "the task was cancelled".to_owned()
            }
            None => return None,
            Some(Stop::Failure) => "another task failed, and --fail-fast is set".to_owned(),
            Some(Stop::Budget | Stop::Cancelled) => "the run was cancelled".to_owned(),
            Some(signal) => {
                format!("the run was interrupted by {}", format!("{signal:?}").to_uppercase())
            }
        };
        Some(Failure::new(ErrorKind::Cancelled, message))
    }

    pub(super) async fn stopped(&self, task: Option<Key>) -> Failure {
        let mut changes = self.0.subscribe();
        loop {
            if let Some(failure) = self.failure(task) {
                return failure;
            }
            let _ = changes.changed().await;
        }
    }
}
