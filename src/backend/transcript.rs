//! What one attempt has shown so far. Every backend writes it; only the runner reads it.

use std::collections::VecDeque;

use serde_json::Value;

use super::calls::{Calls, MAX_ARGUMENT_CHARS};
use super::inbox::Inbox;
use super::meter::Meter;
use super::step::Step;
use crate::model::{CallEnd, ErrorKind, Failure, MAX_MESSAGE_BYTES};
use crate::process::Clipped;
use crate::support::files::MIB;
use crate::support::secrets::shorten_unmasked;
use crate::support::text::head;

const MAX_ANSWER_BYTES: usize = 64 * MIB;
/// An unfinished reply is only kept in case the task fails.
const MAX_PARTIAL_BYTES: usize = 4 * MIB;
const MAX_WARNINGS: usize = 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Verdict {
    #[default]
    Open,
    /// A failure that the backend may still recover from.
    Failing(Failure),
    Failed(Failure),
    Succeeded,
}

impl Verdict {
    pub(crate) fn is_final(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::Succeeded)
    }
}

/// What the runner should hear of at once.
#[derive(Debug)]
pub(crate) enum News {
    Phase {
        name: String,
        text: String,
    },
    Warning(String),
    /// The backend met an error and is trying again by itself.
    Retrying(Failure),
    /// An MCP server did not start. It may be one that this agent does not use.
    ServerDown(DeadServer),
    /// A reply came without its usage.
    Unmetered,
    /// Waiting for the backend would be pointless.
    Abort(Failure),
}

#[derive(Debug)]
pub(crate) struct DeadServer {
    pub(crate) name: String,
    pub(crate) reason: String,
}

#[derive(Debug, Default)]
pub(crate) struct Transcript {
    /// The text of the latest reply, unless a tool call followed it.
    pub(crate) answer: String,
    /// The text before that.
    earlier: String,
    /// The deltas of a reply that is under way.
    partial: String,
    /// How much of the answer is among the steps already.
    told: usize,
    /// The text that has arrived since the runner last took it.
    pub(crate) fresh: String,
    /// The backend sends deltas, so a whole message brings no fresh text.
    has_deltas: bool,
    pub(crate) structured: Option<Value>,
    /// The backend has already asked the model once more for a structured result.
    pub(crate) asked_again: bool,
    /// The backend is repeating a request after a passing fault, and has had no reply yet.
    pub(crate) is_retrying: bool,
    pub(crate) model: Option<String>,
    pub(crate) meter: Meter,
    pub(crate) verdict: Verdict,
    /// The reply is paid for and its closing event is next, so stopping now would only lose that.
    pub(crate) finishing: bool,
    /// A request is about to be sent. Only a backend that waits at a checkpoint can say so.
    pub(crate) is_asking: bool,
    pub(crate) calls: Calls,
    /// What a CLI calls the conversation, until the session has taken note.
    pub(super) session_id: Option<String>,
    /// The user's messages that a CLI has been given, and has not yet shown to the model.
    pub(super) handed: VecDeque<String>,
    /// The MCP server that is starting.
    pub(super) starting: Option<String>,
    warnings: usize,
    pub(crate) steps: Vec<Step>,
    pub(crate) news: Vec<News>,
}

impl Transcript {
    pub(crate) fn begin_turn(&mut self) {
        *self.meter.turns.get_or_insert(0) += 1;
        self.steps.extend(self.calls.give_up());
        self.calls.begin_turn();
        self.is_asking = false;
    }

    /// Whether another request is next.
    pub(crate) fn needs_another_turn(&self) -> bool {
        self.is_asking || (self.calls.are_answered() && self.verdict != Verdict::Succeeded)
    }

    /// What it waits for, if that is not the model.
    pub(crate) fn awaited(&self) -> Option<String> {
        match (&self.starting, self.calls.open_names().next()) {
            (Some(server), _) => Some(format!("the MCP server `{server}` to start")),
            (None, tool) => tool.map(|tool| format!("the tool `{tool}`")),
        }
    }

    pub(crate) fn reached_model(&self) -> bool {
        self.meter.turns > Some(0) || self.meter.total() > 0 || self.has_output()
    }

    pub(crate) fn has_output(&self) -> bool {
        !self.calls.kept.is_empty() || !self.best_text().is_empty()
    }

    pub(crate) fn note_retry(&mut self, failure: Failure) {
        self.is_retrying = failure.transient;
        self.news.push(News::Retrying(failure));
    }

    pub(crate) fn push_delta(&mut self, text: &str) {
        self.is_retrying &= text.is_empty();
        self.has_deltas |= !text.is_empty();
        self.fresh.push_str(text);
        self.partial.push_str(head(text, MAX_PARTIAL_BYTES - self.partial.len()));
    }

    pub(crate) fn deltas(&self) -> &str {
        &self.partial
    }

    /// Forgets the deltas of a reply that was abandoned or has arrived whole.
    pub(crate) fn drop_deltas(&mut self) {
        self.partial.clear();
    }

    pub(crate) fn set_answer(&mut self, text: String) {
        self.take_whole(&text);
        if !text.starts_with(&self.answer) {
            self.tell_answer();
            self.told = 0;
        }
        let previous = std::mem::replace(&mut self.answer, text);
        if !previous.is_empty() {
            self.earlier = previous;
        }
    }

    pub(crate) fn extend_answer(&mut self, text: &str) {
        self.take_whole(text);
        if self.answer.len() + text.len() <= MAX_ANSWER_BYTES {
            self.answer.push_str(text);
        } else if !self.news.iter().any(|news| matches!(news, News::Abort(_))) {
            let message = "the answer is over the limit of 64 MiB";
            self.news.push(News::Abort(
                Failure::new(ErrorKind::Truncated, message)
                    .advise("have the agent write a file instead"),
            ));
        }
    }

    fn take_whole(&mut self, text: &str) {
        self.is_retrying &= text.is_empty();
        self.drop_deltas();
        if !self.has_deltas {
            self.fresh.push_str(text);
        }
    }

    /// Makes a step of the text that is whole by now.
    pub(crate) fn tell_answer(&mut self) {
        self.steps.extend(said(&self.answer[self.told..], false));
        self.told = self.answer.len();
    }

    /// A message of the user's has reached the agent, so what it has said before is not its answer.
    pub(super) fn hear(&mut self, message: String) {
        self.set_answer(String::new());
        (self.verdict, self.finishing, self.structured) = (Verdict::Open, false, None);
        self.steps.push(Step::Heard(message));
    }

    /// Takes a CLI's repetition of what it gives the model as the user's words.
    pub(super) fn take_echo(&mut self, echo: &str) {
        while let Some(message) = self.handed.pop_front_if(|one| echo.contains(&Inbox::worded(one)))
        {
            self.hear(message);
        }
    }

    /// Makes steps of all that is still open when a turn has ended.
    pub(crate) fn conclude(&mut self, succeeded: bool) {
        self.steps.extend(self.calls.give_up());
        if succeeded {
            return self.tell_answer();
        }
        let texts = [&self.answer[self.told..], &self.partial];
        self.steps.extend(texts.into_iter().filter_map(|text| said(text, true)));
        self.told = self.answer.len();
    }

    /// The latest text of any kind, for a task that failed.
    pub(crate) fn best_text(&self) -> &str {
        [&self.partial, &self.answer, &self.earlier]
            .into_iter()
            .find(|text| !text.is_empty())
            .map_or("", String::as_str)
    }

    /// Notes a call. A second mention of a call that is still open changes nothing.
    pub(crate) fn start_call(&mut self, id: &str, name: &str, arguments: Value) {
        if !self.calls.is_open(id) {
            self.set_answer(String::new());
            self.is_retrying = false;
            self.calls.start(id, name, arguments, &mut self.steps);
        }
    }

    pub(crate) fn end_call(&mut self, id: &str, end: CallEnd, output: &str) {
        self.steps.extend(self.calls.end(id, end, output));
    }

    pub(crate) fn warn(&mut self, message: &str) {
        self.warnings += 1;
        if self.warnings <= MAX_WARNINGS {
            self.news.push(News::Warning(shorten_unmasked(message, MAX_ARGUMENT_CHARS)));
        }
    }
}

fn said(text: &str, is_cut: bool) -> Option<Step> {
    let step = || Step::Said { text: Clipped::within(text, MAX_MESSAGE_BYTES), is_cut };
    (!text.trim().is_empty()).then(step)
}
