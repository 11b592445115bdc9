//! Decides when a turn must be stopped. It is the same for every backend.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use super::job::Job;
use super::relay::Relay;
use crate::backend::{Feed, Metering, Reports, Turns, Verdict};
use crate::engine::throttle::Permit;
use crate::model::{ErrorKind, Failure, TaskResult};

/// How long a program may take to exit after its final event.
const LINGER: Duration = Duration::from_secs(2);

/// An answer whose program has not exited after this long is recorded ahead of the task's result.
const PROMPT_EXIT: Duration = Duration::from_millis(10);

pub(super) struct Watchdog<'a, 'b> {
    pub(super) job: &'a Job<'a>,
    pub(super) feed: &'a Feed,
    pub(super) reports: Reports,
    pub(super) permit: &'b Permit,
    pub(super) relay: &'b mut Relay<'a>,
    /// The task's result before this attempt.
    pub(super) result: &'b TaskResult,
}

impl Watchdog<'_, '_> {
    /// Passes on the turn's progress, and stops it if need be. `reason` then says why, unless the
    /// backend had given its verdict and was only slow to end.
    pub(super) async fn guard(&mut self, reason: &mut Option<Failure>) -> Infallible {
        *reason = self.await_reason().await.filter(|_| !self.feed.read().verdict.is_final());
        self.feed.set_stopping(true);
        loop {
            self.feed.written().await;
            self.relay.pass_on(self.permit);
            self.relay.charge(false);
        }
    }

    async fn await_reason(&mut self) -> Option<Failure> {
        let (run, spec) = (self.job.run, self.job.spec);
        let clock = &run.runtime.supervisor;
        let overall = self.job.timer.deadline();
        let mut heard = clock.now();
        let mut settled = None;
        let mut stopped = pin!(run.control.stopped(Some(self.job.key)));
        let mut over_budget = pin!(run.budget.runs_out());
        loop {
            let idle = spec.idle_timeout.limit().map(|limit| heard + limit);
            // One fixed deadline, so that a grandchild that keeps talking cannot put it off.
            let deadline =
                settled.map(|at| at + LINGER).or([overall, idle].into_iter().flatten().min());
            // Stopping a backend that reports usage only at its end would lose the bill.
            let budget_applies = self.reports.usage == Metering::EachReply
                && settled.is_none()
                && !self.feed.read().finishing;
            let has_answer = self.feed.read().verdict == Verdict::Succeeded;
            if !has_answer {
                self.relay.take_back_answer();
            }
            let is_unrecorded = has_answer && settled.is_some() && !self.relay.has_recorded;
            tokio::select! {
                biased;
                () = self.feed.written() => {
                    heard = clock.now();
                    let aborted = self.relay.pass_on(self.permit);
                    self.relay.charge(false);
                    if let Some(failure) = aborted.or_else(|| self.out_of_turns()) {
                        return Some(failure);
                    }
                    settled = self.feed.read().verdict.is_final().then(|| settled.unwrap_or(heard));
                }
                failure = &mut stopped => return Some(failure),
                () = clock.sleep_until(settled.unwrap_or_default() + PROMPT_EXIT), if is_unrecorded => {
                    self.relay.record_answer(self.result);
                }
                failure = &mut over_budget, if budget_applies => return Some(failure),
                () = clock.sleep_until(deadline.unwrap_or_default()), if deadline.is_some() => {
                    return settled.is_none().then(|| self.timed_out(deadline == overall));
                }
            }
        }
    }

    /// The one place where the turn limit is kept.
    pub(super) fn out_of_turns(&self) -> Option<Failure> {
        let limit = self.job.spec.max_turns?;
        let transcript = self.feed.read();
        let turns = transcript.meter.turns?;
        // A backend that keeps to the limit by itself ends with its bill, which stopping would lose.
        let would_go_on = turns == limit
            && transcript.needs_another_turn()
            && !transcript.finishing
            && !transcript.verdict.is_final()
            && self.reports.turns != Turns::Limited;
        (turns > limit || would_go_on).then(|| Failure::max_turns(limit))
    }

    fn timed_out(&self, overall: bool) -> Failure {
        let (spec, transcript) = (self.job.spec, self.feed.read());
        let (limit, hint) = if overall {
            (
                spec.timeout.to_string(),
                "raise the limit with --timeout, or `timeout:` in the agent's file (0 for none)",
            )
        } else {
            (
                format!("{} of silence", spec.idle_timeout),
                "raise the limit with --idle-timeout (0 for none)",
            )
        };
        let last_error = match &transcript.verdict {
            Verdict::Failing(failure) => Some(failure),
            _ => self.relay.trouble.as_ref(),
        };
        let cause = match (last_error, transcript.awaited()) {
            (Some(trouble), _) => format!("timed out after {limit}\nThe last error was: {trouble}"),
            (None, Some(awaited)) => format!("timed out after {limit}, waiting for {awaited}"),
            (None, None) => format!("timed out after {limit}"),
        };
        // Time that went into the backend's own retries is a case for the fallback.
        Failure { transient: transcript.is_retrying, ..Failure::new(ErrorKind::Timeout, cause) }
            .advise(hint)
    }
}
