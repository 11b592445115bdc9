//! Passes on what an attempt's transcript has new: to the journal, the budget and the throttle.

use std::sync::Arc;
use std::time::Duration;

use super::job::Job;
use crate::agent::Tool;
use crate::backend::{self, Assignment, Billing, Confined, DeadServer, Feed, Metering, News, Step};
use crate::engine::throttle::Permit;
use crate::model::{
    CostBasis, ErrorKind, Failure, Memory, Route, Sandbox, Speaker, TaskResult, Usage,
};
use crate::store::Fact;

pub(super) struct Relay<'a> {
    job: &'a Job<'a>,
    route: &'a Route,
    feed: &'a Feed,
    attempt: u32,
    /// What the task had used before this attempt.
    earlier: Usage,
    /// This attempt's usage as the budget knows it.
    pub(super) charged: Usage,
    /// The tokens and turns that `charged` was priced from, so that deltas do not price it again.
    priced: Option<(u64, Option<u64>)>,
    /// The error that the backend said it was retrying, until the next tool call.
    pub(super) trouble: Option<Failure>,
    /// What makes any answer void: a server of the agent's did not start, or the answer was cut.
    pub(super) flaw: Option<Failure>,
    /// In a sandbox, the calls under way whose output may tell of a refusal.
    acting: Vec<u64>,
    /// The answer is in the journal already.
    pub(super) has_recorded: bool,
}

impl<'a> Relay<'a> {
    pub(super) fn new(job: &'a Job<'a>, assignment: &Assignment<'a>, earlier: Usage) -> Self {
        let Assignment { route, feed, attempt, .. } = *assignment;
        Self {
            job,
            route,
            feed,
            attempt,
            has_recorded: false,
            earlier,
            charged: Usage::ZERO,
            priced: None,
            trouble: None,
            flaw: None,
            acting: Vec::new(),
        }
    }

    /// Returns a reason to give up, if there is one.
    pub(super) fn pass_on(&mut self, permit: &Permit) -> Option<Failure> {
        self.pass_on_steps();
        let (job, news) = (self.job, std::mem::take(&mut self.feed.read().news));
        let mut aborted = None;
        for item in news {
            match item {
                News::Phase { name, text } => job.report(Fact::Phase { phase: name, text }),
                News::Warning(message) => job.warn(message),
                News::Abort(failure) if failure.kind == ErrorKind::Truncated => {
                    self.flaw = Some(failure);
                }
                News::Abort(failure) => aborted = Some(failure),
                News::ServerDown(server) => self.note_dead_server(&server),
                News::Unmetered => job.run.budget.unmetered(&self.route.backend),
                News::Retrying(failure) => {
                    if failure.kind == ErrorKind::RateLimit {
                        permit.rate_limited(Duration::ZERO);
                    }
                    self.note_trouble(failure);
                }
            }
        }
        self.flaw.clone().or(aborted)
    }

    fn pass_on_steps(&mut self) {
        let (job, transcript) = (self.job, &mut *self.feed.read());
        let call = |number| format!("{}.{number}", self.attempt);
        if let Some(session) = job.stash.take_change() {
            job.report(Fact::Conversation(Box::new(session)));
        }
        // Text that came with a call was written before it, and any other after the last result.
        let mut fresh = Some(std::mem::take(&mut transcript.fresh)).filter(|text| !text.is_empty());
        for step in transcript.steps.drain(..) {
            if let Some(text) = fresh.take_if(|_| !matches!(step, Step::CallEnded { .. })) {
                job.run.show_text(job.key, text);
            }
            job.report(match step {
                Step::Said { text, is_cut } => Fact::Said { by: Speaker::Agent, text, is_cut },
                Step::Replying => Fact::Replying,
                Step::Heard(text) => Fact::Said { by: Speaker::User, text, is_cut: false },
                Step::CallStarted { number, name, arguments } => {
                    self.trouble = None;
                    let acts = job.spec.sandbox.is_some() && !Tool::only_reads(&name);
                    self.acting.extend(acts.then_some(number));
                    Fact::ToolCall { call: call(number), name, arguments }
                }
                Step::CallEnded { number, end, output } => {
                    if self.acting.extract_if(.., |open| *open == number).count() > 0 {
                        note_refusal(job, self.route, &output);
                    }
                    Fact::ToolEnded { call: call(number), status: end, output }
                }
            });
        }
        if let Some(text) = fresh {
            job.run.show_text(job.key, text);
        }
    }

    fn note_dead_server(&mut self, DeadServer { name, reason }: &DeadServer) {
        let is_needed = name == Memory::SERVER
            || self.route.grant.mcp_tools().any(|(server, _)| server == name);
        if self.flaw.is_none() && is_needed {
            let message = format!("the MCP server `{name}` did not start ({reason})");
            self.flaw = Some(
                Failure::new(ErrorKind::Spawn, message).advise("check its command or address"),
            );
        }
    }

    pub(super) fn note_trouble(&mut self, failure: Failure) {
        if self.trouble.as_ref().is_none_or(|earlier| earlier.kind != failure.kind) {
            let message = format!("{} is retrying: {failure}", self.route.backend);
            self.job.warn(message);
        }
        self.trouble = Some(failure);
    }

    /// Brings the budget and the displays up to date.
    pub(super) fn charge(&mut self, is_final: bool) {
        let (runtime, transcript) = (self.job.run.runtime, self.feed.read());
        let reading = (transcript.meter.total(), transcript.meter.turns);
        let is_priced = self.priced.replace(reading) == Some(reading);
        if !is_final && (is_priced || transcript.meter.charges.is_empty()) {
            return;
        }
        let usage = runtime.prices.usage(&transcript.meter, Billing::of(self.route));
        let before = std::mem::replace(&mut self.charged, usage);
        self.job.run.budget.update(&before, &usage);
        let cost_may_follow =
            !is_final && backend::capabilities(self.route).reports.cost == Metering::AtEnd;
        if usage.cost_basis == CostBasis::Unknown && usage.tokens.total() > 0 && !cost_may_follow {
            let model = transcript.model.as_deref().or(self.route.model.as_deref());
            self.job.run.budget.unpriced(&self.route.backend, model);
        }
        if usage != before {
            let usage = self.earlier.followed_by(usage);
            self.job.report(Fact::Usage { usage });
        }
    }

    /// Records the answer now, since its program may be slow to end. `before` is the task's result.
    pub(super) fn record_answer(&mut self, before: &TaskResult) {
        self.feed.read().tell_answer();
        self.pass_on_steps();
        let mut result = before.clone();
        self.add_to(&mut result, true);
        self.job.report(Fact::Answered { result: Arc::new(result), tree: None });
        self.has_recorded = true;
    }

    /// What looked like the end was none, or the program failed after it.
    pub(super) fn take_back_answer(&mut self) {
        if std::mem::take(&mut self.has_recorded) {
            self.job.report(Fact::AnswerDropped);
        }
    }

    /// Adds the attempt to the task's result.
    pub(super) fn add_to(&self, result: &mut TaskResult, succeeded: bool) {
        let transcript = self.feed.read();
        result.attempts = result.attempts.saturating_add(1);
        result.usage = self.earlier.followed_by(self.charged);
        result.backend.clone_from(&self.route.backend);
        // An attempt with nothing to show must not wipe out what an earlier one said.
        match transcript.best_text() {
            _ if succeeded => result.output.clone_from(&transcript.answer),
            "" => {}
            text => text.clone_into(&mut result.output),
        }
        result.model = transcript.model.clone().or_else(|| self.route.model.clone());
        result.structured.clone_from(&transcript.structured);
        result.tool_calls.extend_from_slice(&transcript.calls.kept);
        result.denied.extend_from_slice(&transcript.calls.denied);
        if let omitted @ 1.. = transcript.calls.omitted() {
            *result.tool_calls_omitted.get_or_insert(0) += omitted;
        }
    }
}

fn note_refusal(job: &Job<'_>, route: &Route, output: &str) {
    let has_network = job.spec.sandbox.as_ref().is_some_and(|it| it.allows_network)
        || backend::capabilities(route).confined == Confined::Writes;
    let is_fenced = output.contains(Sandbox::TO_WRITE).then(|| format!("{}.", Sandbox::TO_WRITE));
    if let Some(advice) = Sandbox::advice(output, has_network).or(is_fenced) {
        job.run.warn(None, format!("a call of task {} has met a refusal. {advice}", job.id));
    }
}
