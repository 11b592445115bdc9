//! A run's transcript: every message, call, result and check, the same on every backend.

use std::collections::HashMap;

use anstyle::Style;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::console::{BAD, FAINT, NOTABLE, Painter, STRONG};
use super::{forms, harmless};
use crate::model::{CallEnd, Failure, Speaker, Status, Usage};
use crate::store::Fact;
use crate::support::text::shorten;

/// How many lines of a result the text has at each end, unless it is to be whole.
const LINES_AT_EACH_END: usize = 5;

#[derive(Serialize)]
pub(crate) struct LogLine {
    at: Timestamp,
    /// The task's.
    id: String,
    #[serde(flatten)]
    item: Item,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item {
    Attempt {
        attempt: u32,
        backend: String,
        model: Option<String>,
    },
    Message {
        role: Speaker,
        text: String,
        cut: bool,
    },
    Sent {
        text: String,
    },
    ToolCall {
        call_id: String,
        name: String,
        arguments: Value,
    },
    ToolResult {
        call_id: String,
        status: CallEnd,
        output: String,
    },
    Command {
        command: String,
    },
    CommandResult {
        output: String,
    },
    Question {
        text: String,
    },
    Check {
        command: String,
    },
    CheckResult {
        passed: bool,
        output: String,
    },
    Retry {
        error: Failure,
    },
    Warning {
        message: String,
    },
    End {
        status: Status,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        error: Option<Failure>,
        usage: Usage,
    },
}

impl LogLine {
    pub(crate) fn printed(at: Timestamp, id: String, output: String) -> Self {
        Self { at, id, item: Item::CommandResult { output } }
    }

    /// `None` for what is no part of a transcript.
    pub(crate) fn of(at: Timestamp, id: String, fact: Fact) -> Option<Self> {
        let call_id = |call| format!("{id}/{call}");
        let item = match fact {
            Fact::TaskStarted { backend, model, attempt } => {
                Item::Attempt { attempt, backend, model }
            }
            Fact::Asked { text, .. } => Item::Message { role: Speaker::User, text, cut: false },
            Fact::Said { by, text, is_cut } => Item::Message { role: by, text, cut: is_cut },
            Fact::Sent { text } => Item::Sent { text },
            Fact::ToolCall { call, name, arguments } => {
                Item::ToolCall { call_id: call_id(call), name, arguments }
            }
            Fact::ToolEnded { call, status, output } => {
                Item::ToolResult { call_id: call_id(call), status, output }
            }
            Fact::CommandStarted { command, .. } => Item::Command { command },
            Fact::ApprovalAsked { text, .. } => Item::Question { text },
            Fact::CheckStarted { command } => Item::Check { command },
            Fact::CheckEnded { passed, output } => Item::CheckResult { passed, output },
            Fact::Retry { error, .. } => Item::Retry { error },
            Fact::Warning { message } => Item::Warning { message },
            Fact::TaskFinished { result, .. } => {
                let origin = || result.cached.then(|| "the answer is from the cache".to_owned());
                let (reason, error) = (result.reason.clone().or_else(origin), result.error.clone());
                Item::End { status: result.status, reason, error, usage: result.usage }
            }
            _ => return None,
        };
        Some(Self { at, id, item })
    }
}

/// Turns the lines into text, in their order.
pub(crate) struct LogText {
    painter: Painter,
    /// Results are shown whole, and calls with all their arguments.
    is_whole: bool,
    names_tasks: bool,
    zone: jiff::tz::TimeZone,
    /// The calls that have no result yet, as they were shown.
    open: HashMap<String, String>,
    /// The call on the line before, whose result needs no name.
    last_call: Option<String>,
}

impl LogText {
    pub(crate) fn new(is_whole: bool, names_tasks: bool) -> Self {
        let (painter, zone) = (Painter::stdout(), jiff::tz::TimeZone::system());
        Self { painter, is_whole, names_tasks, zone, open: HashMap::new(), last_call: None }
    }

    /// The line's style, its heading and the text below that. None of it is harmless yet.
    pub(super) fn describe(&mut self, LogLine { item, .. }: LogLine) -> (Style, String, String) {
        let last_call = self.last_call.take();
        match item {
            Item::Attempt { attempt, backend, model } => {
                let model = model.map(|model| format!(", {model}")).unwrap_or_default();
                (FAINT, format!("attempt {attempt} on {backend}{model}"), String::new())
            }
            Item::Message { role, text, cut } => {
                (STRONG, format!("{role}{}", if cut { " (cut short)" } else { "" }), text)
            }
            Item::Sent { text } => (FAINT, format!("sent: {}", shorten(&text, 60)), String::new()),
            Item::ToolCall { call_id, name, arguments } => {
                let call = forms::tool_call(&name, &arguments);
                self.open.insert(call_id.clone(), call.clone());
                self.last_call = Some(call_id);
                let body = if self.is_whole { arguments.to_string() } else { String::new() };
                (NOTABLE, format!("→ {call}"), body)
            }
            Item::ToolResult { call_id, status, output } => {
                let call = self.open.remove(&call_id).filter(|_| last_call != Some(call_id));
                let call = call.map(|call| format!(": {call}")).unwrap_or_default();
                let style = if status == CallEnd::Ok { FAINT } else { BAD };
                (style, format!("← {status}{call}"), self.abridge(output))
            }
            Item::Command { command } => (NOTABLE, format!("run: {command}"), String::new()),
            Item::CommandResult { output } => (FAINT, "printed".to_owned(), self.abridge(output)),
            Item::Question { text } => (NOTABLE, "asked for approval".to_owned(), text),
            Item::Check { command } => (NOTABLE, format!("check: {command}"), String::new()),
            Item::CheckResult { passed: true, output } => {
                (FAINT, "check passed".to_owned(), self.abridge(output))
            }
            Item::CheckResult { output, .. } => {
                (BAD, "check did not pass".to_owned(), self.abridge(output))
            }
            Item::Retry { error } => {
                let cause = error.cause.lines().next().unwrap_or_default();
                (NOTABLE, format!("↻ after {}: {cause}", error.kind), String::new())
            }
            Item::Warning { message } => (NOTABLE, "warning".to_owned(), message),
            Item::End { status, reason, error, usage } => {
                let style = if error.is_some() { BAD } else { STRONG };
                let body =
                    error.map(|error| self.abridge(error.message())).or(reason).unwrap_or_default();
                (style, format!("ended: {status}  {}", forms::usage(&usage)), body)
            }
        }
    }

    pub(crate) fn render(&mut self, line: LogLine) -> String {
        let time = line.at.to_zoned_datetime(self.zone.clone()).strftime("%T").to_string();
        let task = if self.names_tasks { format!("[{}] ", line.id) } else { String::new() };
        let (style, heading, body) = self.describe(line);
        let mut text = format!(
            "{} {}\n",
            self.painter.paint(FAINT, &time),
            self.painter.paint(style, harmless::line(&(task + &heading)).trim_end())
        );
        for line in harmless::text(&body).trim_end().lines() {
            text += format!("  │ {line}").trim_end();
            text.push('\n');
        }
        harmless::for_log(&text).into_owned()
    }

    fn abridge(&self, output: String) -> String {
        let lines: Vec<_> = output.trim_end().lines().collect();
        let left_out = lines.len().saturating_sub(2 * LINES_AT_EACH_END);
        if self.is_whole || left_out < 2 {
            return output;
        }
        let [start, end] = [&lines[..LINES_AT_EACH_END], &lines[LINES_AT_EACH_END + left_out..]]
            .map(|lines| lines.join("\n"));
        format!("{start}\n[{left_out} more lines; --verbose shows them]\n{end}")
    }
}
