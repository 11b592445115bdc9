//! The retry loop: turns and attempts until one gives an answer, or more are useless or unsafe.

use std::io::Write;
use std::time::Duration;

use tokio::time::Instant;

use super::attachments;
use super::attempt::{Attempt, Means};
use super::job::Job;
use super::opening::Opening;
use super::pause::{Pause, backoff};
use crate::backend::{self, Feed, Prompt};
use crate::engine::quota::{Way, time_after};
use crate::engine::throttle::Permit;
use crate::model::{ErrorKind, Failure, Route, TaskResult};

const HAS_ACTED: &str = "Not retried, because it may already have changed files. Check them, then run `subagent resume`.";

pub(super) struct Asker<'a> {
    job: &'a Job<'a>,
    on_fallback: bool,
    /// When the quota that sent it to the fallback resets, if `--wait-for-quota` knows that.
    first_reopens: Option<Instant>,
    /// The backend has itself asked the model again for a structured result.
    pub(super) asked_again: bool,
}

/// What follows a failure.
#[derive(Clone, Copy, Debug)]
enum Next {
    /// The same route once more, after this long.
    Retry(Duration),
    /// The same once a quota has reset. That wait is not the task's time, and no retry.
    Wait(Duration),
    Fallback,
    /// The same route at once, with the conversation as text.
    Retell,
    GiveUp,
}

impl<'a> Asker<'a> {
    pub(super) fn new(job: &'a Job<'a>) -> Self {
        // A conversation stays where it is.
        let session = job.session();
        let holds_it = |route: &Route| session.as_ref().is_some_and(|session| session.is_on(route));
        let on_fallback =
            job.spec.fallback.as_ref().is_some_and(holds_it) && !holds_it(&job.spec.route);
        Self { job, on_fallback, first_reopens: None, asked_again: false }
    }

    fn route(&self) -> &'a Route {
        let spec = self.job.spec;
        spec.fallback.as_ref().filter(|_| self.on_fallback).unwrap_or(&spec.route)
    }

    /// Has the agent answer all that it has not yet: the task, `feedback` and the user's messages.
    pub(super) async fn ask(
        &mut self,
        mut feedback: Option<String>,
        result: &mut TaskResult,
    ) -> Result<(), Failure> {
        let (job, run) = (self.job, self.job.run);
        let attachments = attachments::read(job)?;
        let (feed, scope) = (Feed::default(), run.runtime.supervisor.scope());
        let folders = [0, 1].map(|route| format!("{}-{}-{route}", run.folder.id, job.spec_index));
        let raw_streams = |attempt, stream| {
            Some(Box::new(run.folder.raw(&job.id, attempt, stream)?) as Box<dyn Write>)
        };
        let (mut open, mut retries): (Option<Attempt<'_>>, u32) = (None, 0);
        let mut waits = 0;
        let outcome = loop {
            let permit = match self.admit(open.is_some()).await {
                Ok(permit) => permit,
                Err(refusal) => break Err(refusal),
            };
            let route = self.route();
            let opening = open.is_none().then(|| self.open(&result.task, feedback.take()));
            let mut opening = match opening.transpose() {
                Ok(opening) => opening,
                Err(refusal) => break Err(refusal),
            };
            let attempt = open.get_or_insert_with(|| {
                let folder_name = &folders[usize::from(self.on_fallback)];
                let (scope, feed, raw_streams) = (&scope, &feed, &raw_streams);
                let attempt = result.attempts.saturating_add(1);
                let has_task = opening.as_ref().is_some_and(|opening| opening.has_task);
                let attachments = if has_task { &attachments[..] } else { &[] };
                let means =
                    Means { route, attachments, folder_name, scope, feed, attempt, raw_streams };
                Attempt::begin(job, means, result)
            });
            if let Some(opening) = &mut opening {
                opening.report(job);
            }
            let prompt = opening.as_ref().map_or(Prompt::GoOn, Opening::prompt);
            let replies = attempt.replies();
            let end = attempt.turn(prompt, &permit, result).await;
            run.quotas.note(route, end.as_ref().err());
            let Err(failure) = end else {
                permit.succeeded();
                break Ok(());
            };
            // A conversation that has got further has its retries anew.
            if opening.is_none() && attempt.replies() > replies {
                retries = 0;
            }
            let (next, failure) = if attempt.is_lost {
                job.lose_session();
                (Next::Retell, failure)
            } else {
                self.next(failure, (retries, waits), permit)
            };
            tracing::debug!(failure = %failure.kind, transient = failure.transient, retries, ?next);
            let goes_on =
                matches!(next, Next::Retry(_) | Next::Wait(_)) && attempt.go_on_after(&failure);
            let delay = match next {
                Next::GiveUp => break Err(attempt.advise_on(failure)),
                _ if attempt.has_acted_unseen() => break Err(failure.advise(HAS_ACTED)),
                Next::Retell => Duration::ZERO,
                Next::Retry(delay) => {
                    retries += 1;
                    delay
                }
                Next::Wait(delay) => {
                    waits += 1;
                    if goes_on { delay } else { self.sooner_of_both(delay) }
                }
                Next::Fallback => {
                    retries = 0;
                    self.fall_back(
                        run.quotas.patience(&failure).map(|wait| wait.max(backoff(waits))),
                    );
                    Duration::ZERO
                }
            };
            if let Some(attempt) = open.take_if(|_| !goes_on) {
                attempt.end(result, false).await;
                let has_moved = matches!(next, Next::Fallback);
                let failure =
                    if has_moved { failure.advise(&self.falling_back()) } else { failure };
                job.announce_retry(failure, delay);
            }
            let slept = match next {
                Next::Wait(_) => self.wait_for_quota(delay).await,
                _ => run.unless_halted(job.key, tokio::time::sleep(delay)).await,
            };
            if let Err(halt) = slept {
                break Err(halt);
            }
        };
        if let Some(attempt) = open {
            self.asked_again = attempt.end(result, outcome.is_ok()).await;
        }
        outcome
    }

    fn open(&self, task: &str, feedback: Option<String>) -> Result<Opening, Failure> {
        let (job, route) = (self.job, self.route());
        let opening = Opening::new(job, route, task, feedback);
        let warning = backend::check_task(route, opening.prompt().text(), job.site.cwd)
            .map_err(|problem| Failure::new(ErrorKind::Input, problem))?;
        if let Some(warning) = warning {
            job.run.warn(None, warning);
        }
        Ok(opening)
    }

    fn falling_back(&self) -> String {
        let Route { backend, model, .. } = self.route();
        let model = model.as_ref().map(|model| format!(":{model}"));
        format!("falling back to {backend}{}", model.unwrap_or_default())
    }

    fn fall_back(&mut self, first_reopens_in: Option<Duration>) {
        self.on_fallback = true;
        self.first_reopens = first_reopens_in.and_then(|wait| Instant::now().checked_add(wait));
        self.job.timer.restart();
    }

    /// The wait for the present route, or a shorter one for the first, to which it then goes back.
    fn sooner_of_both(&mut self, wait: Duration) -> Duration {
        let other = self.first_reopens.map(|at| at.saturating_duration_since(Instant::now()));
        let Some(other) = other.filter(|other| *other <= wait) else { return wait };
        (self.on_fallback, self.first_reopens) = (false, None);
        other
    }

    /// Waits until a route may be used, which may be the fallback. That time is not the task's.
    async fn admit(&mut self, is_under_way: bool) -> Result<Permit, Failure> {
        let (job, run) = (self.job, self.job.run);
        let mut permit = None;
        loop {
            // A conversation is not given up for what another task has met.
            let way =
                if is_under_way { Way::Open } else { run.quotas.way(job.spec, self.on_fallback) };
            match (way, permit.take()) {
                (Way::Open, Some(permit)) => return Ok(permit),
                // The route may close while this waits, so it is asked about again.
                (Way::Open, None) => {
                    let throttle = run.runtime.throttle(&self.route().backend);
                    permit = Some(
                        job.timer.excluding(run.unless_halted(job.key, throttle.admit())).await?,
                    );
                }
                (Way::Fallback(first_reopens_in), _) => {
                    let closed = &self.route().backend;
                    self.fall_back(first_reopens_in);
                    let other = &self.route().backend;
                    run.warn(
                        None,
                        format!("{closed} takes no more tasks for now, so they go to {other}"),
                    );
                }
                (Way::Wait(delay), permit) => {
                    drop(permit);
                    let delay = self.sooner_of_both(delay);
                    self.wait_for_quota(delay).await?;
                }
                (Way::Shut(refusal), _) => {
                    run.warn(None, refusal.message());
                    return Err(refusal);
                }
            }
        }
    }

    async fn wait_for_quota(&self, delay: Duration) -> Result<(), Failure> {
        let job = self.job;
        job.warn(format!(
            "waiting for the quota of {} until {}",
            self.route().backend,
            time_after(delay)
        ));
        job.timer.excluding(job.run.unless_halted(job.key, tokio::time::sleep(delay))).await
    }

    /// `retries` and `waits` have been made already. The failure gains why no retry follows.
    fn next(
        &self,
        failure: Failure,
        (retries, waits): (u32, u32),
        permit: Permit,
    ) -> (Next, Failure) {
        let (spec, quotas) = (self.job.spec, &self.job.run.quotas);
        let Pause { length, obstacle } = Pause::after(&failure, retries, self.job.timer.left());
        if failure.kind == ErrorKind::RateLimit && failure.transient {
            permit.rate_limited(length);
        }
        drop(permit);
        let wants_retry =
            failure.transient && failure.kind != ErrorKind::Timeout && retries < spec.retries;
        let may_help = failure.transient || failure.kind == ErrorKind::RateLimit;
        let has_fallback =
            spec.fallback.as_ref().is_some_and(|route| !self.on_fallback && quotas.is_open(route));
        match (obstacle, quotas.patience(&failure)) {
            (None, _) if wants_retry => (Next::Retry(length), failure),
            _ if may_help && has_fallback => (Next::Fallback, failure),
            (_, Some(wait)) => (Next::Wait(wait.max(backoff(waits))), failure),
            (Some(obstacle), _) if wants_retry || failure.retry_after.is_some() => {
                (Next::GiveUp, failure.advise(&obstacle))
            }
            _ => (Next::GiveUp, failure),
        }
    }
}
