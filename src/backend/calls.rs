//! The tool calls of one attempt.

use indexmap::IndexMap;
use serde_json::Value;

use super::step::{Step, clip_output};
use crate::agent::Tool;
use crate::model::{CallEnd, MAX_CALLS, ToolCall};
use crate::support::secrets::shorten_unmasked;

pub(super) const MAX_ARGUMENT_CHARS: usize = 1000;
const MAX_ARGUMENTS_BYTES: usize = 8 * 1024;

#[derive(Debug, Default)]
pub(crate) struct Calls {
    pub(crate) kept: Vec<ToolCall>,
    pub(crate) denied: Vec<ToolCall>,
    /// One was made that may write or run something.
    pub(crate) acted: bool,
    started: u64,
    /// How many had started when the present turn began.
    before_turn: u64,
    /// By the backend's id, which need not be unique.
    open: IndexMap<String, OpenCall>,
}

#[derive(Debug)]
struct OpenCall {
    number: u64,
    name: String,
}

impl Calls {
    /// How many are past the number that is kept.
    pub(crate) fn omitted(&self) -> u64 {
        self.started - self.kept.len() as u64
    }

    pub(super) fn is_open(&self, id: &str) -> bool {
        !id.is_empty() && self.open.contains_key(id)
    }

    pub(super) fn open_names(&self) -> impl Iterator<Item = &str> {
        self.open.values().map(|call| call.name.as_str())
    }

    /// Whether the present turn made calls, and they have all ended.
    pub(super) fn are_answered(&self) -> bool {
        self.started > self.before_turn && self.open.is_empty()
    }

    pub(super) fn start(&mut self, id: &str, name: &str, arguments: Value, steps: &mut Vec<Step>) {
        steps.extend(self.end(id, CallEnd::Unfinished, ""));
        if self.open.len() == MAX_CALLS {
            steps.extend(self.give_up());
        }
        self.acted |= !Tool::only_reads(name);
        self.started += 1;
        let (name, arguments) = (shorten_unmasked(name, MAX_ARGUMENT_CHARS), abridge(arguments));
        if self.kept.len() < MAX_CALLS {
            self.kept.push(ToolCall::new(name.clone(), arguments.clone()));
        }
        let number = self.started;
        self.open.insert(id.to_owned(), OpenCall { number, name: name.clone() });
        steps.push(Step::CallStarted { number, name, arguments });
    }

    pub(super) fn end(&mut self, id: &str, end: CallEnd, output: &str) -> Option<Step> {
        let OpenCall { number, name } = self.open.swap_remove(id)?;
        let (mut arguments, output) = (Value::Null, clip_output(output));
        if let Some(call) = self.kept.get_mut(number as usize - 1) {
            call.conclude(end, &output);
            arguments.clone_from(&call.arguments);
        }
        if end == CallEnd::Denied {
            self.deny(name, arguments);
        }
        Some(Step::CallEnded { number, end, output })
    }

    pub(super) fn deny(&mut self, name: String, arguments: Value) {
        if self.denied.len() < MAX_CALLS {
            self.denied.push(ToolCall { failed: true, ..ToolCall::new(name, abridge(arguments)) });
        }
    }

    pub(super) fn begin_turn(&mut self) {
        self.before_turn = self.started;
    }

    /// Ends the calls of which the backend will say no more.
    pub(super) fn give_up(&mut self) -> impl Iterator<Item = Step> {
        self.open.drain(..).map(|(_, OpenCall { number, .. })| Step::CallEnded {
            number,
            end: CallEnd::Unfinished,
            output: String::new(),
        })
    }
}

/// Arguments can hold whole files, and a transcript must not grow with them.
fn abridge(mut arguments: Value) -> Value {
    fn cut_strings(value: &mut Value) {
        match value {
            Value::String(text) if text.len() > MAX_ARGUMENT_CHARS => {
                let mut short = shorten_unmasked(text, MAX_ARGUMENT_CHARS);
                if short != *text {
                    short += &format!(" [{} lines in all]", text.lines().count());
                }
                *text = short;
            }
            Value::Array(items) => items.iter_mut().for_each(cut_strings),
            Value::Object(map) => map.values_mut().for_each(cut_strings),
            _ => {}
        }
    }
    cut_strings(&mut arguments);
    let json = arguments.to_string();
    if json.len() > MAX_ARGUMENTS_BYTES {
        shorten_unmasked(&json, MAX_ARGUMENT_CHARS).into()
    } else {
        arguments
    }
}
