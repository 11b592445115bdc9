//! One session with a backend, and what it adds to the task's result.

use super::job::Job;
use super::relay::Relay;
use super::watchdog::Watchdog;
use crate::backend::{self, Assignment, Feed, Media, Prompt, RawStreams, Session, Verdict};
use crate::engine::throttle::Permit;
use crate::model::{ErrorKind, Failure, Route, TaskResult};
use crate::process::Scope;
use crate::store::Fact;

pub(super) struct Attempt<'a> {
    job: &'a Job<'a>,
    assignment: Assignment<'a>,
    session: Box<dyn Session + 'a>,
    relay: Relay<'a>,
    exit_code: Option<i32>,
    /// The backend could not open the conversation.
    pub(super) is_lost: bool,
}

/// The parts of an assignment that are not the job's.
#[derive(Clone, Copy)]
pub(super) struct Means<'a> {
    pub(super) route: &'a Route,
    pub(super) attachments: &'a [Media],
    pub(super) folder_name: &'a str,
    pub(super) scope: &'a Scope<'a>,
    pub(super) feed: &'a Feed,
    pub(super) attempt: u32,
    pub(super) raw_streams: RawStreams<'a>,
}

impl<'a> Attempt<'a> {
    pub(super) fn begin(job: &'a Job<'a>, means: Means<'a>, result: &TaskResult) -> Self {
        let Means { route, attachments, folder_name, scope, feed, attempt, raw_streams } = means;
        let assignment = Assignment {
            spec: job.spec,
            route,
            prompt: job.prompt(route),
            attachments,
            cwd: job.site.cwd,
            env: &job.site.env,
            memory: job.site.memory.as_ref(),
            confinement: job.site.confinement.as_ref(),
            context: &job.run.graph.context,
            folder_name,
            clients: &job.run.runtime.clients,
            scope,
            feed,
            stash: &job.stash,
            inbox: &job.inbox,
            home: &job.run.runtime.home,
            attempt,
            raw_streams,
        };
        job.report(Fact::TaskStarted {
            backend: route.backend.clone(),
            model: route.model.clone(),
            attempt,
        });
        let (session, relay) =
            (backend::of(route).open(assignment), Relay::new(job, &assignment, result.usage));
        Self { job, assignment, session, relay, exit_code: None, is_lost: false }
    }

    pub(super) async fn turn(
        &mut self,
        prompt: Prompt<'_>,
        permit: &Permit,
        result: &TaskResult,
    ) -> Result<(), Failure> {
        let Assignment { feed, route, .. } = self.assignment;
        feed.set_stopping(false);
        let reports = backend::capabilities(route).reports;
        let mut watchdog =
            Watchdog { job: self.job, feed, reports, permit, relay: &mut self.relay, result };
        let mut stopped_for = None;
        let end = tokio::select! {
            biased;
            never = watchdog.guard(&mut stopped_for) => match never {},
            end = self.session.turn(prompt) => end,
        };
        let out_of_turns = watchdog.out_of_turns();
        feed.read().conclude(end.failure.is_none() && (end.is_whole || stopped_for.is_none()));
        self.relay.pass_on(permit);
        self.relay.charge(true);
        (self.exit_code, self.is_lost) = (end.exit_code, end.is_lost && stopped_for.is_none());

        // An agent that got to its end while it was being stopped has been paid in full.
        let stopped_for =
            stopped_for.filter(|reason| !end.is_whole || reason.kind == ErrorKind::Timeout);
        let failure = self.relay.flaw.clone().or(stopped_for).or(end.failure);
        if !self.relay.charged.tokens.is_known() {
            self.note_unknown_usage(failure.is_none());
        }
        failure.or(out_of_turns).map_or(Ok(()), Err).inspect_err(|_| self.relay.take_back_answer())
    }

    fn note_unknown_usage(&self, succeeded: bool) {
        let (run, backend) = (self.job.run, &self.assignment.route.backend);
        if succeeded {
            run.budget.unmetered(backend);
        } else if run.budget.has_cap() && self.assignment.feed.read().has_output() {
            run.warn(None, format!(
                "{backend} reported no usage for a failed attempt, so the budget does not count it"
            ));
        }
    }

    pub(super) fn replies(&self) -> u64 {
        self.assignment.feed.read().meter.turns.unwrap_or(0)
    }

    /// Whether it may have changed files in ways that no further attempt could be told of.
    pub(super) fn has_acted_unseen(&self) -> bool {
        let Assignment { feed, route, .. } = self.assignment;
        feed.read().calls.acted && backend::capabilities(route).hides_calls
    }

    /// A resume would send the same conversation, and so may be refused in the same way.
    pub(super) fn advise_on(&self, failure: Failure) -> Failure {
        if failure.kind != ErrorKind::Request || !self.assignment.stash.goes_on.get() {
            return failure;
        }
        failure.advise(
            "If it is the conversation that is refused, `subagent resume --fresh` begins anew.",
        )
    }

    /// Makes ready to go on after `failure`, if the session can.
    pub(super) fn go_on_after(&mut self, failure: &Failure) -> bool {
        let can = self.session.can_go_on();
        if can {
            let transcript = &mut *self.assignment.feed.read();
            transcript.drop_deltas();
            (transcript.verdict, transcript.is_retrying) = (Verdict::Open, true);
            self.relay.note_trouble(failure.clone());
        }
        can
    }

    /// Returns whether the backend has itself asked the model again for a structured result.
    pub(super) async fn end(self, result: &mut TaskResult, succeeded: bool) -> bool {
        drop(self.session);
        self.assignment.scope.settle().await;
        self.relay.add_to(result, succeeded);
        result.exit_code = self.exit_code;
        self.assignment.feed.take().asked_again
    }
}
