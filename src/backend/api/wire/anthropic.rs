//! Anthropic's Messages API.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::complaint::Complaint;
use super::format::{Decoder, Progress, Request, Stop, Wire, append, parse, text_at};
use super::inline;
use crate::backend::api::history::{Call, CallResult, Message, Reply};
use crate::backend::media::Media;
use crate::backend::models::generation;
use crate::config::Effort;
use crate::model::{Failure, Tokens};

/// How many blocks before a cache mark the API looks for an entry.
const LOOKBACK: usize = 20;
const PLACES: [(&str, &str); 3] = [
    ("stop", "stop_sequences"),
    ("max_completion_tokens", "max_tokens"),
    ("max_output_tokens", "max_tokens"),
];

pub(crate) struct Anthropic;

impl Wire for Anthropic {
    fn path(&self, _model: &str) -> String {
        "messages".to_owned()
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        let version = ("anthropic-version", "2023-06-01".to_owned());
        [version].into_iter().chain(key.map(|key| ("x-api-key", key.to_owned()))).collect()
    }

    fn body(&self, request: &Request<'_>) -> Value {
        let Request { model, params, system, tools, .. } = *request;
        // With this parameter the API marks the end by itself, for as long as the user says.
        let automatic = params.sent.get("cache_control").filter(|mark| mark.is_object());
        let mark = automatic.cloned().unwrap_or_else(|| json!({"type": "ephemeral"}));
        let mut body = json!({"model": model, "max_tokens": output_limit(model), "stream": true});
        if !system.trim().is_empty() {
            body["system"] = json!([{"type": "text", "text": system, "cache_control": mark}]);
        }
        if !tools.is_empty() {
            let tools = tools.iter().map(|tool| {
                json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters})
            });
            body["tools"] = tools.collect();
        }
        let mut turns: Vec<_> = request.messages.iter().map(|one| blocks(one, &mark)).collect();
        mark_the_end(&mut turns, &mark, automatic.is_some());
        let turns = request.messages.iter().zip(turns).filter(|(_, blocks)| !blocks.is_empty());
        let message = |(message, blocks): (&Message, Vec<Value>)| {
            let role = if matches!(message, Message::Reply(_)) { "assistant" } else { "user" };
            Value::from_iter([("role", Value::from(role)), ("content", blocks.into())])
        };
        body["messages"] = turns.map(message).collect();
        if let Some(effort) = params.effort {
            set_effort(&mut body, model, effort);
        }
        if let Some(schema) = request.schema {
            body["output_config"]["format"] = json!({"type": "json_schema", "schema": schema});
        }
        params.lay_over(&mut body, &PLACES);
        if !params.sent.contains_key("thinking") {
            fit_budget(&mut body);
        }
        body
    }

    fn decoder(&self, request: &Request<'_>) -> Box<dyn Decoder> {
        inline::watched(Box::<Blocks>::default(), request)
    }
}

/// The API requires a limit, and refuses one above the model's own.
fn output_limit(model: &str) -> u64 {
    match generation(model).filter(|_| model.contains("claude")) {
        Some((3, 0)) => 4096,
        Some((3, 5)) => 8192,
        Some((4, 0 | 1)) if model.contains("opus") => 32_000,
        Some(generation) if generation >= (4, 8) => 128_000,
        _ => 64_000,
    }
}

fn set_effort(body: &mut Value, model: &str, effort: Effort) {
    let generation = generation(model).filter(|_| model.contains("claude")).unwrap_or_default();
    let always_thinks = generation >= (5, 5) || model.contains("fable") || model.contains("mythos");
    if effort == Effort::None && !always_thinks {
        if generation >= (5, 0) {
            body["thinking"] = json!({"type": "disabled"});
        }
    } else if generation >= (4, 6) || (generation == (4, 5) && model.contains("opus")) {
        let level = match effort {
            Effort::XHigh if generation < (4, 7) => Effort::High,
            Effort::Max if generation < (4, 6) => Effort::High,
            effort => effort.max(Effort::Low),
        };
        body["output_config"]["effort"] = json!(level);
        if generation >= (4, 6) {
            body["thinking"] = json!({"type": "adaptive"});
        }
    } else {
        body["thinking"] = json!({"type": "enabled", "budget_tokens": effort.budget()});
    }
}

/// Thinking must leave room for the answer, and cannot have less than 1,024 tokens.
fn fit_budget(body: &mut Value) {
    let (budget, limit) = (body["thinking"]["budget_tokens"].as_u64(), body["max_tokens"].as_u64());
    match budget.zip(limit) {
        Some((_, ..=1024)) => drop(body.as_object_mut().map(|body| body.shift_remove("thinking"))),
        Some((budget, limit)) if budget >= limit => {
            body["thinking"]["budget_tokens"] = (limit / 2).max(1024).into();
        }
        _ => {}
    }
}

fn blocks(message: &Message, mark: &Value) -> Vec<Value> {
    let text = |text: &str| json!({"type": "text", "text": text});
    match message {
        Message::User(said) => {
            let words = match said.halves() {
                Some((shared, rest)) => {
                    vec![json!({"type": "text", "text": shared, "cache_control": mark}), text(rest)]
                }
                None => vec![text(&said.text)],
            };
            words.into_iter().chain(said.media.iter().map(Media::block)).collect()
        }
        Message::Reply(reply) => {
            let is_taken = |block: &&Value| match text_at(block, "type") {
                "text" => !text_at(block, "text").trim().is_empty(),
                // Its signature covers all that came before it.
                "thinking" | "redacted_thinking" => !reply.is_unbound,
                _ => true,
            };
            reply.native.iter().filter(is_taken).cloned().collect()
        }
        Message::Results(results) => {
            let block = |CallResult { id, text: words, failed, image, .. }: &CallResult| {
                let content = image
                    .as_ref()
                    .map_or_else(|| json!(words), |it| json!([text(words), it.block()]));
                json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": failed})
            };
            results.iter().map(block).collect()
        }
    }
}

/// Marks what the next request will repeat. After many calls at once the last request's entry is
/// out of that mark's reach, and gets one of its own.
fn mark_the_end(turns: &mut [Vec<Value>], mark: &Value, is_automatic: bool) {
    let mark_last = |blocks: &mut Vec<Value>| {
        if let Some(block) = blocks.last_mut() {
            block["cache_control"] = mark.clone();
        }
    };
    if let [.., earlier, reply, results] = turns
        && reply.len() + results.len() >= LOOKBACK
    {
        mark_last(earlier);
    }
    turns.last_mut().filter(|_| !is_automatic).map(mark_last);
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    MessageStart {
        message: Opening,
    },
    ContentBlockStart {
        index: u64,
        content_block: Map<String, Value>,
    },
    ContentBlockDelta {
        index: u64,
        delta: Map<String, Value>,
    },
    MessageDelta {
        delta: Closing,
        usage: Option<Usage>,
    },
    MessageStop,
    Error {
        error: Value,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Opening {
    usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Closing {
    stop_reason: Option<String>,
    #[serde(default)]
    stop_details: Value,
}

#[derive(Deserialize)]
struct Usage {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    #[serde(default)]
    cache_creation: Value,
}

impl Usage {
    fn report(&self, progress: &mut Progress) {
        progress.tokens = self.update(progress.tokens);
        let for_an_hour = self.cache_creation["ephemeral_1h_input_tokens"].as_u64();
        progress.hour_writes = progress.hour_writes.max(for_an_hour.unwrap_or(0));
    }

    /// Counts are running totals. One that is left out, or that a gateway gives as 0, stands.
    fn update(&self, known: Option<Tokens>) -> Option<Tokens> {
        self.input_tokens.or(known.and_then(|known| known.input))?;
        let known = known.unwrap_or_default();
        let latest = |new: Option<u64>, old| new.filter(|new| *new > 0).or(old).unwrap_or(0);
        Some(Tokens::new(
            latest(self.input_tokens, known.input),
            latest(self.output_tokens, known.output),
            latest(self.cache_read_input_tokens, known.cache_read),
            latest(self.cache_creation_input_tokens, known.cache_write),
        ))
    }
}

/// By index, in the order in which they began.
#[derive(Default)]
struct Blocks {
    begun: Vec<Block>,
    places: IndexMap<u64, usize>,
}

struct Block {
    fields: Map<String, Value>,
    /// The JSON of a call's input.
    input: String,
}

impl Block {
    fn extend(&mut self, delta: Map<String, Value>, progress: &mut Progress) {
        for (key, value) in delta {
            match (&*key, value) {
                ("type", _) => {}
                ("partial_json", Value::String(json)) => self.input += &json,
                ("citation", citation) => match self.fields.get_mut("citations") {
                    Some(Value::Array(citations)) => citations.push(citation),
                    _ => drop(self.fields.insert("citations".to_owned(), json!([citation]))),
                },
                (_, Value::String(more)) => {
                    if key == "text" {
                        progress.delta += &more;
                    }
                    append(self.fields.entry(key).or_insert(Value::Null), &more);
                }
                (_, value) => drop(self.fields.insert(key, value)),
            }
        }
    }
}

impl Decoder for Blocks {
    fn frame(&mut self, data: &str, progress: &mut Progress) -> Result<(), Failure> {
        match parse(data)? {
            Event::MessageStart { message } => {
                // A gateway that starts again must not have the first start's calls run too.
                *self = Self::default();
                progress.has_begun = true;
                progress.tokens = None;
                message.usage.inspect(|usage| usage.report(progress));
            }
            Event::ContentBlockStart { index, content_block } => {
                progress.has_begun = true;
                self.places.insert(index, self.begun.len());
                self.begun.push(Block { fields: content_block, input: String::new() });
            }
            Event::ContentBlockDelta { index, delta } => {
                let block = self.places.get(&index).and_then(|place| self.begun.get_mut(*place));
                let lost = || Failure::cut("the model's stream adds to a block that never began");
                block.ok_or_else(lost)?.extend(delta, progress);
            }
            Event::MessageDelta { delta, usage } => {
                if let Some(usage) = usage {
                    usage.report(progress);
                    progress.is_counted = progress.tokens.is_some();
                }
                progress.stop = delta.stop().or(progress.stop.take());
            }
            Event::MessageStop => progress.is_over = true,
            Event::Error { error } => return Err(Complaint::in_stream(&error)),
            Event::Other => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Reply, Failure> {
        let (mut reply, mut seen) = (Reply::default(), HashSet::new());
        for Block { fields, input } in self.begun {
            let mut block = Value::from(fields);
            let [id, name] = ["id", "name"].map(|key| text_at(&block, key).to_owned());
            let call = match &*input {
                "" => Call { id, name, arguments: block["input"].clone() },
                input => Call::from_text(id, name, input),
            };
            if !input.is_empty() {
                // The API refuses a history in which an input is no object.
                block["input"] = call.object().unwrap_or_default().into();
            }
            match text_at(&block, "type") {
                "text" => reply.text += text_at(&block, "text"),
                "tool_use" if !seen.insert(call.clone()) => continue,
                "tool_use" => reply.calls.push(call),
                _ => {}
            }
            reply.native.push(block);
        }
        Ok(reply)
    }
}

impl Closing {
    fn stop(self) -> Option<Stop> {
        let reason = self.stop_reason?;
        Some(match &*reason {
            "end_turn" | "stop_sequence" => Stop::Done,
            "tool_use" => Stop::ForCalls,
            "max_tokens" => Stop::OutputLimit,
            "model_context_window_exceeded" => Stop::WindowFull,
            "refusal" => {
                let details =
                    ["category", "explanation"].map(|key| self.stop_details[key].as_str());
                let words: Vec<_> =
                    [&*reason].into_iter().chain(details.into_iter().flatten()).collect();
                Stop::Withheld(words.join(": "))
            }
            _ => Stop::Unknown(reason),
        })
    }
}
