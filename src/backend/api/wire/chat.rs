//! Chat Completions, as `OpenAI` and the many servers that imitate it speak it.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::chat_calls::{Calls, merge};
use super::complaint::Complaint;
use super::format::{Decoder, Progress, Request, Stop, Wire, append, parse, text_at};
use super::inline::Markup;
use super::openai::{Usage, function, mend_function, with_media};
use crate::backend::Vendor;
use crate::backend::api::history::{Call, CallResult, Message, Reply};
use crate::backend::api::params::WireChoice;
use crate::backend::media::Media;
use crate::backend::models::generation;
use crate::model::{ErrorKind, Failure};

/// The fields that every server takes back.
const STANDARD: [&str; 3] = ["role", "content", "tool_calls"];

pub(crate) struct Chat;

impl Wire for Chat {
    fn path(&self, _model: &str) -> String {
        "chat/completions".to_owned()
    }

    fn body(&self, request: &Request<'_>) -> Value {
        let Request { provider, model, params, system, tools, .. } = *request;
        // Anthropic caches only what is marked, and OpenRouter passes the marks on.
        let mark = (provider == "openrouter" && model.contains("anthropic/")).then(|| {
            params.sent.get("cache_control").cloned().unwrap_or(json!({"type": "ephemeral"}))
        });
        let marked = |text: &str| json!({"type": "text", "text": text, "cache_control": mark});
        let mut messages = Vec::new();
        if !system.trim().is_empty() {
            let content = if mark.is_some() { json!([marked(system)]) } else { system.into() };
            messages.push(json!({"role": "system", "content": content}));
        }
        for message in request.messages {
            match message {
                Message::User(said) => {
                    let content = match said.halves().filter(|_| mark.is_some()) {
                        Some((shared, rest)) => {
                            json!([marked(shared), {"type": "text", "text": rest}])
                        }
                        None => said.text.as_str().into(),
                    };
                    let content = with_media(content, "text", said.media.iter().map(part));
                    messages.push(json!({"role": "user", "content": content}));
                }
                Message::Reply(reply) if reply.wire == Some(WireChoice::Responses) => {
                    messages.extend(rebuilt(reply));
                }
                Message::Reply(reply) => {
                    messages.extend(reply.native.iter().map(|one| sent_back(one, reply)));
                }
                Message::Results(results) => messages.extend(of_results(results)),
            }
        }
        let mut body =
            json!({"model": model, "stream": true, "stream_options": {"include_usage": true}});
        body["messages"] = messages.into();
        if !tools.is_empty() {
            let tools = tools.iter().map(|tool| json!({"type": "function", "function": tool}));
            body["tools"] = tools.collect();
        }
        if let Some(mark) = mark {
            body["cache_control"] = mark;
        }
        if let Some(effort) = params.effort {
            body["reasoning_effort"] = json!(effort);
        }
        if let Some(schema) = request.schema {
            let format = json!({"name": "result", "strict": true, "schema": schema});
            body["response_format"] = json!({"type": "json_schema", "json_schema": format});
        }
        // OpenAI's reasoning models refuse the old name, and many other servers know no other.
        let reasons = matches!(Vendor::of(model), Some((Vendor::OpenAi, name)) if name == model)
            && (model.starts_with('o') || generation(model) >= Some((5, 0)));
        let limit = if reasons { "max_completion_tokens" } else { "max_tokens" };
        params.lay_over(&mut body, &[("max_tokens", limit), ("max_output_tokens", limit)]);
        body
    }

    fn decoder(&self, request: &Request<'_>) -> Box<dyn Decoder> {
        let (markup, turn) = (Markup::of(request), request.messages.len());
        Box::new(Deltas { markup, turn, ..Deltas::default() })
    }
}

fn part(media: &Media) -> Value {
    if media.is_pdf() {
        return json!({"type": "file", "file": {"filename": media.name, "file_data": media.url()}});
    }
    json!({"type": "image_url", "image_url": {"url": media.url()}})
}

/// A tool's message holds only text, so its image follows as the user's.
fn of_results(results: &[CallResult]) -> impl Iterator<Item = Value> {
    let images = results.iter().filter_map(|result| result.image.as_deref()).map(part);
    let content = with_media("The images that you have read, in order:".into(), "text", images);
    let said =
        |it: &CallResult| json!({"role": "tool", "tool_call_id": it.id, "content": it.worded()});
    results
        .iter()
        .map(said)
        .chain(content.is_array().then(|| json!({"role": "user", "content": content})))
}

/// A reply from the Responses API, without its reasoning.
fn rebuilt(reply: &Reply) -> Option<Value> {
    let text = Some(&reply.text).filter(|text| !text.trim().is_empty());
    let mut message = json!({"role": "assistant", "content": text});
    if reply.calls.is_empty() {
        return text.map(|_| message);
    }
    let call = |call: &Call| json!({"id": call.id, "type": "function", "function": function(call)});
    message["tool_calls"] = reply.calls.iter().map(call).collect();
    Some(message)
}

fn sent_back(message: &Value, reply: &Reply) -> Value {
    let mut message = message.clone();
    let Value::Object(fields) = &mut message else { return message };
    if let Some(Value::Array(calls)) = fields.get_mut("tool_calls") {
        calls.iter_mut().filter_map(|call| call.get_mut("function")).for_each(mend_function);
        // Behind a gateway may be a provider that refuses blank text.
        if fields.get("content").and_then(Value::as_str).is_none_or(|text| text.trim().is_empty()) {
            fields.insert("content".to_owned(), Value::Null);
        }
    }
    // Of the reasoning that gateways pass on, only Anthropic's is bound to the history.
    let details = fields.get("reasoning_details").and_then(Value::as_array).into_iter().flatten();
    let is_anthropics = fields.contains_key("thinking_blocks")
        || details.into_iter().any(|detail| text_at(detail, "format").starts_with("anthropic"));
    if reply.is_unbound && is_anthropics {
        fields.retain(|key, _| STANDARD.contains(&&**key));
    }
    message
}

/// Some servers send fields that they refuse to take back.
#[derive(Default)]
pub(crate) struct RefusedFields(HashSet<String>);

impl RefusedFields {
    /// Drops the fields that a refusal names, and says whether there were any.
    pub(crate) fn learn(&mut self, refusal: &Failure, messages: &mut [Message]) -> bool {
        const UNWANTED: [&str; 6] = [
            "unsupported",
            "not supported",
            "not permitted",
            "not allowed",
            "unknown",
            "unrecognized",
        ];
        let (cause, known) = (refusal.cause.to_lowercase(), self.0.len());
        if refusal.kind != ErrorKind::Request || !UNWANTED.iter().any(|word| cause.contains(word)) {
            return false;
        }
        let words: Vec<_> =
            refusal.cause.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        for message in messages {
            let is_named = |key: &&String| !STANDARD.contains(&&***key) && words.contains(&&***key);
            self.0.extend(
                fields_of(message).iter().flat_map(|all| all.keys()).filter(is_named).cloned(),
            );
            self.drop_from(message);
        }
        self.0.len() > known
    }

    pub(crate) fn drop_from(&self, message: &mut Message) {
        if let Some(fields) = fields_of(message) {
            fields.retain(|key, _| !self.0.contains(key));
        }
    }
}

fn fields_of(message: &mut Message) -> Option<&mut Map<String, Value>> {
    let Message::Reply(Reply { native, wire: Some(WireChoice::Chat), .. }) = message else {
        return None;
    };
    native.first_mut()?.as_object_mut()
}

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Usage>,
    error: Option<Value>,
    object: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    index: Option<u64>,
    delta: Option<Map<String, Value>>,
    finish_reason: Option<String>,
    error: Option<Value>,
}

#[derive(Default)]
struct Deltas {
    markup: Markup,
    /// Sets the ids that are made up for this reply apart from earlier ones.
    turn: usize,
    content: String,
    calls: Calls,
    /// Reasoning, and whatever else the server sends.
    others: Map<String, Value>,
    /// Some servers give every chunk a blank reason, so it ends a reply only with `[DONE]`.
    has_blank_reason: bool,
}

impl Deltas {
    fn add(&mut self, delta: Map<String, Value>, progress: &mut Progress) {
        for (key, value) in delta {
            match (&*key, value) {
                ("role", _) | (_, Value::Null) => {}
                ("content", Value::String(text)) => self.say(&text, progress),
                ("content", Value::Array(parts)) => {
                    for part in &parts {
                        self.say(text_at(part, "text"), progress);
                    }
                }
                ("tool_calls", Value::Array(calls)) => {
                    for call in calls {
                        self.calls.add(call);
                    }
                }
                ("function_call", function) => self.calls.add(json!({"function": function})),
                ("reasoning_details" | "thinking_blocks", Value::Array(pieces)) => {
                    if let Value::Array(blocks) = self.others.entry(key).or_insert(json!([])) {
                        for piece in pieces {
                            add_reasoning(blocks, piece);
                        }
                    }
                }
                (_, Value::String(more)) if is_streamed(&key) => {
                    append(self.others.entry(key).or_insert(Value::Null), &more);
                }
                (_, value) => merge(self.others.entry(key).or_insert(Value::Null), value),
            }
        }
    }

    fn say(&mut self, text: &str, progress: &mut Progress) {
        self.content += text;
        progress.delta += text;
    }

    fn stop(&self, reason: &str) -> Stop {
        if let Some(refusal) = self.others.get("refusal").and_then(Value::as_str)
            && !refusal.is_empty()
        {
            return Stop::Withheld(format!("refusal: {refusal}"));
        }
        match &*reason.to_lowercase() {
            "" | "stop" | "eos" | "eos_token" | "end" | "end_turn" | "stop_sequence" | "done"
            | "finished" | "complete" | "completed" => Stop::Done,
            "tool_calls" | "tool_call" | "tool_use" | "function_call" => Stop::ForCalls,
            "length" | "max_tokens" => Stop::OutputLimit,
            "model_length" | "model_context_window_exceeded" => Stop::WindowFull,
            "content_filter" | "refusal" | "safety" | "sensitive" => {
                Stop::Withheld(reason.to_owned())
            }
            _ => Stop::Unknown(reason.to_owned()),
        }
    }
}

/// Whether a string field comes in pieces. Any other is repeated whole.
fn is_streamed(key: &str) -> bool {
    ["reasoning", "thinking", "text", "summary", "refusal"].iter().any(|word| key.contains(word))
}

/// A block of reasoning comes in pieces, and its signature closes it.
fn add_reasoning(blocks: &mut Vec<Value>, piece: Value) {
    let continues = |block: &&mut Value| {
        ["type", "index"].iter().all(|key| block[key] == piece[key])
            && (block["id"] == piece["id"] || block["id"].is_null() || piece["id"].is_null())
            && ["signature", "data"].iter().all(|key| text_at(block, key).is_empty())
    };
    match (blocks.last_mut().filter(continues), piece) {
        (Some(Value::Object(block)), Value::Object(fields)) => {
            let is_closing = fields.get("signature").is_some_and(|signed| signed != "");
            for (key, value) in fields {
                let known = block.entry(&key).or_insert(Value::Null);
                match value {
                    // LiteLLM repeats the whole text beside the signature.
                    _ if is_closing && key == "thinking" && *known == value => {}
                    Value::String(more) if is_streamed(&key) => append(known, &more),
                    value => merge(known, value),
                }
            }
        }
        (_, piece) => blocks.push(piece),
    }
}

impl Decoder for Deltas {
    fn frame(&mut self, data: &str, progress: &mut Progress) -> Result<(), Failure> {
        if data.trim() == "[DONE]" {
            if progress.stop.is_none() && self.has_blank_reason {
                progress.stop = Some(self.stop(""));
            }
            progress.is_counted = progress.stop.is_some() && progress.tokens.is_some();
            progress.is_over = true;
            return Ok(());
        }
        let Chunk { choices, usage, mut error, object } = parse(data)?;
        // vLLM's error is the event itself.
        if error.is_none() && object.is_some_and(|object| object == "error") {
            error = Some(parse(data)?);
        }
        let first = choices.into_iter().flatten().find(|choice| choice.index.unwrap_or(0) == 0);
        if let Some(Choice { delta, finish_reason, error: own, .. }) = first {
            error = error.or(own);
            progress.has_begun |= error.is_none();
            self.add(delta.unwrap_or_default(), progress);
            match finish_reason.as_deref() {
                Some("") => self.has_blank_reason = true,
                // A gateway may close a cut reply with a `stop` of its own.
                Some(reason) if progress.stop.as_ref().is_none_or(|stop| stop.check().is_ok()) => {
                    progress.stop = Some(self.stop(reason));
                }
                _ => {}
            }
        }
        usage.inspect(|usage| usage.report(progress));
        let Some(error) = error else { return Ok(()) };
        progress.stop = None;
        Err(Complaint::in_stream(&error))
    }

    fn finish(self: Box<Self>) -> Result<Reply, Failure> {
        let Self { markup, turn, mut content, mut calls, others, .. } = *self;
        let others = [Value::from(others)];
        let mut text = markup.answer(&content, &others)?.to_owned();
        if calls.is_empty()
            && let Some(written) = markup.calls(&text)
        {
            content.truncate(content.len() - (text.len() - written.start));
            text.truncate(written.start);
            for (function, index) in written.functions.into_iter().zip(0..) {
                calls.add(json!({"index": index, "function": function}));
            }
        }
        let calls = calls.finish(turn)?;
        let call = |call: &Value| {
            let (id, function) = (text_at(call, "id").to_owned(), &call["function"]);
            Call::from_text(
                id,
                text_at(function, "name").to_owned(),
                text_at(function, "arguments"),
            )
        };
        let wire = Some(WireChoice::Chat);
        let mut reply =
            Reply { text, calls: calls.iter().map(call).collect(), wire, ..Reply::default() };
        let mut message = Map::from_iter([
            ("role".to_owned(), "assistant".into()),
            ("content".to_owned(), content.into()),
        ]);
        if let [Value::Object(others)] = others {
            message.extend(others);
        }
        message.extend((!calls.is_empty()).then(|| ("tool_calls".to_owned(), calls.into())));
        reply.native.push(message.into());
        markup.check(&reply).map(|()| reply)
    }
}
