//! What the journal says of a task's conversation. A running task and a resume both fold it.

use std::collections::VecDeque;

use crate::model::{
    CallEnd, ErrorKind, Failure, MAX_MESSAGE_BYTES, SessionRef, Speaker, Status, TaskResult,
};
use crate::process::Clipped;
use crate::store::Fact;
use crate::support::secrets::shorten_unmasked;
use crate::support::text::digest;

/// What a retelling keeps of the start. Of the end, it keeps as much as one message may have.
const RETOLD_START_BYTES: usize = 32 * 1024;
const CALLS_RECALLED: usize = 5;
const RECALLED_CALL_CHARS: usize = 300;
const RETOLD_RESULT_BYTES: usize = 2 * 1024;

#[derive(Clone, Default)]
pub(crate) struct Thread {
    /// The digest of the task that it began with.
    asked: Option<String>,
    /// As much of that task as the transcript keeps.
    task: String,
    /// The session that was opened last. It counts once the agent has replied in it.
    opened: Option<SessionRef>,
    pub(crate) session: Option<SessionRef>,
    /// All after the task, as text. `None` until the agent has replied to that.
    retold: Option<Clipped>,
    /// The last few calls, by their id, with how each ended.
    last_calls: VecDeque<(String, String, CallEnd)>,
    /// The messages since the agent's last word.
    pub(crate) unanswered: Vec<(Speaker, String)>,
    /// The user's messages before those.
    heeded: Vec<String>,
    /// The user's messages that have not reached the agent.
    pub(crate) undelivered: VecDeque<String>,
    /// The agent has answered, and not been asked again.
    has_answered: bool,
    /// Why that answer did not pass.
    pub(crate) objection: Option<Failure>,
}

impl Thread {
    pub(crate) fn apply(&mut self, fact: &Fact) {
        match fact {
            Fact::Asked { digest, text } => {
                self.forget();
                (self.asked, self.task) = (Some(digest.clone()), text.clone());
            }
            Fact::ConversationDropped => self.forget(),
            Fact::TaskStarted { .. } | Fact::AnswerDropped | Fact::VerdictDropped => {
                self.has_answered = false;
            }
            Fact::Conversation(session) => {
                if self.session.as_ref().is_some_and(|own| own.name == session.name) {
                    self.session = Some(*session.clone());
                }
                self.opened = Some(*session.clone());
            }
            Fact::Sent { text } => self.undelivered.push_back(text.clone()),
            Fact::Said { by: Speaker::Agent, is_cut: true, .. } => {}
            Fact::Said { by: Speaker::Agent, text, .. } => self.note_reply(&["You said: ", text]),
            Fact::Said { by, text, .. } => {
                self.undelivered.pop_front_if(|_| *by == Speaker::User);
                self.unanswered.push((*by, text.clone()));
                self.objection = None;
            }
            Fact::Replying => self.note_reply(&[]),
            Fact::ToolCall { call, name, arguments } => {
                let what = format!("{name}: {arguments}");
                self.note_reply(&["You called ", &what]);
                self.last_calls.drain(..self.last_calls.len().saturating_sub(CALLS_RECALLED - 1));
                let what = shorten_unmasked(&what, RECALLED_CALL_CHARS);
                self.last_calls.push_back((call.clone(), what, CallEnd::Unfinished));
            }
            Fact::ToolEnded { call, status, output } => {
                if let Some((.., end)) = self.last_calls.iter_mut().find(|(id, ..)| id == call) {
                    *end = *status;
                }
                let output = Clipped::within(output, RETOLD_RESULT_BYTES);
                self.retell(&["The result (", &status.to_string(), "): ", &output]);
            }
            Fact::Answered { result, .. } if result.error.is_none() && !result.cached => {
                self.note_answer(result);
            }
            // An answer from the cache has no conversation but itself.
            Fact::TaskFinished { result, .. } if result.cached => {
                *self = Self::default();
                self.note_end(result);
            }
            Fact::TaskFinished { result, .. } => self.note_end(result),
            _ => {}
        }
    }

    pub(crate) fn has_reply(&self) -> bool {
        self.retold.is_some()
    }

    pub(crate) fn is_about(&self, task: &str) -> bool {
        self.asked.as_ref().is_some_and(|asked| *asked == digest(task))
    }

    /// All after the task as text, for where the conversation cannot be opened again.
    pub(crate) fn retold(&self) -> String {
        self.retold.clone().map(Clipped::into_text).unwrap_or_default()
    }

    /// A line for each of the last few calls.
    pub(crate) fn last_calls(&self) -> String {
        let lines = self.last_calls.iter().map(|(_, what, end)| format!("- {what} ({end})"));
        lines.collect::<Vec<_>>().join("\n")
    }

    /// The retelling with the task, and with what came before it.
    pub(crate) fn retold_whole(&self, before: &str) -> String {
        let task = &self.task;
        let whole = format!("{before}The user said: {task}\n\n{}", self.retold());
        Clipped::within(&whole, 3 * MAX_MESSAGE_BYTES)
    }

    /// Keeps only the user's messages, which the agent is to get again with the task.
    pub(crate) fn forget(&mut self) {
        let Self { heeded, mut unanswered, undelivered, .. } = std::mem::take(self);
        unanswered.retain(|(by, _)| *by == Speaker::User);
        unanswered.splice(..0, heeded.into_iter().map(|text| (Speaker::User, text)));
        *self = Self { unanswered, undelivered, ..Self::default() };
    }

    /// An answer may have no text, and a record of format 1 has nothing else.
    pub(crate) fn note_answer(&mut self, result: &TaskResult) {
        if self.asked.is_none() {
            self.task = Clipped::within(&result.task, MAX_MESSAGE_BYTES);
        }
        if self.has_reply() || result.output.is_empty() {
            self.note_reply(&[]);
        } else {
            self.note_reply(&["You said: ", &result.output]);
        }
        self.has_answered = true;
    }

    fn note_end(&mut self, result: &TaskResult) {
        match &result.error {
            _ if result.status == Status::NotNeeded || !result.kind.is_agent() => {}
            None => self.note_answer(result),
            Some(failure) if failure.is_halt() || result.status == Status::Skipped => {}
            Some(failure)
                if matches!(failure.kind, ErrorKind::Check | ErrorKind::Schema)
                    || (self.has_answered && failure.kind == ErrorKind::Timeout) =>
            {
                self.objection = Some(failure.clone());
            }
            Some(_) => {}
        }
    }

    fn note_reply(&mut self, words: &[&str]) {
        if let Some(opened) = self.opened.take() {
            self.session = Some(opened);
        }
        self.retold.get_or_insert_with(|| Clipped::new(RETOLD_START_BYTES, MAX_MESSAGE_BYTES));
        for (by, text) in std::mem::take(&mut self.unanswered) {
            self.retell(&["You were told: ", &text]);
            self.heeded.extend((by == Speaker::User).then_some(text));
        }
        self.retell(words);
    }

    fn retell(&mut self, words: &[&str]) {
        if let Some(retold) = self.retold.as_mut().filter(|_| !words.is_empty()) {
            words.iter().chain(&["\n\n"]).for_each(|part| retold.push(part.as_bytes()));
        }
    }
}
