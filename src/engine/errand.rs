//! Git's work for a run, under the same limits as an agent's.

use std::time::Duration;

use anyhow::Result;

use super::control::Control;
use super::runtime::Runtime;
use crate::model::{ErrorKind, Failure, Graph, Key};
use crate::support::span::Span;

/// Saving what was paid for gets at least this long, however short the timeout.
const LEAST_FOR_SAVING: Duration = Duration::from_secs(10);
/// The same once the run has been stopped, however short the grace period.
const LEAST_AFTER_STOP: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It ends as soon as the run is stopped.
    Preparing,
    Saving,
}

#[derive(Clone, Copy)]
pub(crate) struct Errands<'a> {
    pub(crate) runtime: &'a Runtime,
    pub(crate) control: &'a Control,
    pub(crate) timeout: Span,
    pub(crate) task: Option<Key>,
}

impl<'a> Errands<'a> {
    /// For work that belongs to no one task, which gets the longest timeout.
    pub(crate) fn of_run(graph: &Graph, runtime: &'a Runtime, control: &'a Control) -> Self {
        let timeouts = graph.specs.iter().map(|spec| spec.timeout);
        let longest = timeouts.max_by_key(|timeout| timeout.limit().unwrap_or(Duration::MAX));
        Self { runtime, control, timeout: longest.unwrap_or_default(), task: None }
    }

    /// If the work is given up, the error is the [`Failure`] that says why.
    pub(crate) async fn run<T: Send + 'static>(
        self,
        purpose: Purpose,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let clock = &self.runtime.supervisor;
        let is_saving = purpose == Purpose::Saving;
        let limit = self
            .timeout
            .limit()
            .map(|limit| if is_saving { limit.max(LEAST_FOR_SAVING) } else { limit });
        let stopped = async {
            let failure = self.control.stopped(self.task.filter(|_| !is_saving)).await;
            if is_saving {
                clock.sleep(clock.grace().max(LEAST_AFTER_STOP)).await;
            }
            failure
        };
        let give_up = async {
            tokio::select! {
                failure = stopped => failure,
                () = clock.sleep(limit.unwrap_or_default()), if limit.is_some() => {
                    let limit = Span(limit.unwrap_or_default());
                    let message = format!("git timed out after {limit}");
                    Failure::new(ErrorKind::Timeout, message).advise("check the repository's filters, or raise the limit with --timeout")
                }
            }
        };
        match clock.errand(work, give_up).await? {
            (Err(_), Some(failure)) => Err(failure.into()),
            (outcome, _) => outcome,
        }
    }
}
