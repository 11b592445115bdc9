//! `OpenAI`'s Responses API, with nothing stored on its side.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::complaint::Complaint;
use super::format::{Decoder, Progress, Request, Stop, Wire, parse, text_at};
use super::inline;
use super::openai::{Usage, function, has_cache_breakpoints, mend_function, with_media};
use crate::backend::Vendor;
use crate::backend::api::history::{Call, CallResult, Message, Reply};
use crate::backend::api::params::WireChoice;
use crate::backend::media::Media;
use crate::model::Failure;

const PLACES: [(&str, &str); 3] = [
    ("max_tokens", "max_output_tokens"),
    ("max_completion_tokens", "max_output_tokens"),
    ("verbosity", "text.verbosity"),
];

pub(crate) struct Responses;

impl Wire for Responses {
    fn path(&self, _model: &str) -> String {
        "responses".to_owned()
    }

    fn body(&self, request: &Request<'_>) -> Value {
        let Request { model, params, system, tools, .. } = *request;
        let marks = has_cache_breakpoints(model);
        let mut input = Vec::new();
        if !system.trim().is_empty() {
            let content = if marks { json!([marked(system)]) } else { system.into() };
            input.push(json!({"role": "system", "content": content}));
        }
        input.extend(request.messages.iter().flat_map(|message| items(message, marks)));
        let mut body = json!({"model": model, "stream": true, "store": false});
        body["input"] = input.into();
        if !tools.is_empty() {
            // The default is strict, which makes every optional parameter a required one.
            let tools = tools.iter().map(|tool| {
                json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": false})
            });
            body["tools"] = tools.collect();
        }
        // A model that does not reason refuses this.
        if !["gpt-3", "gpt-4", "-chat"].iter().any(|older| model.contains(older)) {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if matches!(Vendor::of(model), Some((Vendor::OpenAi, _))) {
            body["prompt_cache_key"] = format!("subagent-{:016x}", request.cache_key).into();
        }
        if let Some(effort) = params.effort {
            body["reasoning"] = json!({"effort": effort});
        }
        if let Some(schema) = request.schema {
            body["text"]["format"] =
                json!({"type": "json_schema", "name": "result", "strict": true, "schema": schema});
        }
        params.lay_over(&mut body, &PLACES);
        body
    }

    fn decoder(&self, request: &Request<'_>) -> Box<dyn Decoder> {
        inline::watched(Box::<Items>::default(), request)
    }
}

/// The end of the conversation is cached without a mark.
fn marked(text: &str) -> Value {
    json!({"type": "input_text", "text": text, "prompt_cache_breakpoint": {"mode": "explicit"}})
}

fn items(message: &Message, marks: bool) -> Vec<Value> {
    match message {
        Message::User(said) => {
            let content = match said.halves().filter(|_| marks) {
                Some((shared, rest)) => {
                    json!([marked(shared), {"type": "input_text", "text": rest}])
                }
                None => said.text.as_str().into(),
            };
            let content = with_media(content, "input_text", said.media.iter().map(part));
            vec![json!({"role": "user", "content": content})]
        }
        Message::Reply(reply) if reply.wire == Some(WireChoice::Chat) => rebuilt(reply),
        Message::Reply(reply) => {
            // Reasoning that came as an id alone would be looked up, and nothing is stored.
            let is_bare = |item: &Value| {
                item["type"] == "reasoning"
                    && item["encrypted_content"].is_null()
                    && item["content"][0].is_null()
            };
            // The API also refuses the id of an item without the reasoning that led to it.
            let drops_ids = reply.native.iter().any(is_bare);
            let mend = |item: &Value| {
                let mut item = item.clone();
                if let Value::Object(fields) = &mut item {
                    fields.retain(|key, value| !(value.is_null() || (drops_ids && key == "id")));
                }
                if item["type"] == "function_call" {
                    mend_function(&mut item);
                }
                item
            };
            reply.native.iter().filter(|item| !is_bare(item)).map(mend).collect()
        }
        Message::Results(results) => results.iter().map(output).collect(),
    }
}

/// A reply from Chat Completions, without its reasoning.
fn rebuilt(reply: &Reply) -> Vec<Value> {
    let said = json!({"role": "assistant", "content": reply.text});
    let item = |call: &Call| {
        let mut item = function(call);
        (item["type"], item["call_id"]) = ("function_call".into(), call.id.as_str().into());
        item
    };
    let said = (!reply.text.trim().is_empty()).then_some(said);
    said.into_iter().chain(reply.calls.iter().map(item)).collect()
}

fn output(result: &CallResult) -> Value {
    let image = result.image.as_deref().map(part);
    let output = with_media(result.worded().into(), "input_text", image.into_iter());
    json!({"type": "function_call_output", "call_id": result.id, "output": output})
}

fn part(media: &Media) -> Value {
    if media.is_pdf() {
        return json!({"type": "input_file", "filename": media.name, "file_data": media.url()});
    }
    json!({"type": "input_image", "image_url": media.url(), "detail": "auto"})
}

#[derive(Deserialize)]
struct Event {
    #[serde(default, rename = "type")]
    kind: String,
    #[serde(default)]
    delta: Value,
    output_index: Option<u64>,
    item: Option<Map<String, Value>>,
    response: Option<Response>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Response {
    status: Option<String>,
    output: Option<Vec<Map<String, Value>>>,
    usage: Option<Usage>,
    error: Option<Value>,
    #[serde(default)]
    incomplete_details: Value,
}

#[derive(Default)]
struct Items {
    /// By their id, so that one which is sent twice counts once.
    done: IndexMap<String, Value>,
    /// The ids of the calls that were announced.
    begun: HashSet<String>,
    /// For a server that sends its text in deltas alone.
    text: String,
}

impl Items {
    fn keep(&mut self, item: Map<String, Value>, index: Option<u64>) {
        let item = Value::from(item);
        let key = match text_at(&item, "call_id") {
            "" => json!([index, item["id"], item["type"]]),
            id => json!([id, item["name"], item["arguments"]]),
        };
        self.done.insert(key.to_string(), item);
    }

    fn end(
        &mut self,
        kind: &str,
        response: Response,
        progress: &mut Progress,
    ) -> Result<(), Failure> {
        let Response { status, output, usage, error, incomplete_details } = response;
        // The closing event repeats the items, but some servers send them only there or not there.
        if let Some(output) = output.filter(|output| output.len() > self.done.len()) {
            self.done.clear();
            output.into_iter().zip(0..).for_each(|(item, index)| self.keep(item, Some(index)));
        }
        let refusal = self.done.values().flat_map(parts).find_map(|part| part["refusal"].as_str());
        let status = status.filter(|_| kind == "completed").unwrap_or_else(|| kind.to_owned());
        let stop = match (&*status, text_at(&incomplete_details, "reason"), refusal) {
            (.., Some(refusal)) => Stop::Withheld(format!("refusal: {refusal}")),
            ("completed", ..) => Stop::Done,
            (_, "max_output_tokens", _) => Stop::OutputLimit,
            (_, "content_filter", _) => Stop::Withheld("content_filter".to_owned()),
            (_, "", _) => Stop::Unknown(status),
            (_, reason, _) => Stop::Unknown(reason.to_owned()),
        };
        (progress.stop, progress.is_over) = (Some(stop), true);
        usage.inspect(|usage| usage.report(progress));
        let Some(error) = error else { return Ok(()) };
        progress.stop = None;
        Err(Complaint::in_stream(&error))
    }
}

fn parts(item: &Value) -> impl Iterator<Item = &Value> {
    item["content"].as_array().into_iter().flatten()
}

impl Decoder for Items {
    fn frame(&mut self, data: &str, progress: &mut Progress) -> Result<(), Failure> {
        let Event { kind, delta, output_index, item, response, error } = parse(data)?;
        if error.is_some() || kind == "error" {
            return Err(Complaint::in_stream(&error.map_or_else(|| parse(data), Ok)?));
        }
        progress.has_begun |= item.is_some() || delta.is_string();
        match (kind.trim_start_matches("response."), item, response) {
            ("output_text.delta", ..) => {
                self.text += delta.as_str().unwrap_or_default();
                progress.delta += delta.as_str().unwrap_or_default();
            }
            ("output_item.added", Some(item), _) => {
                let item = Value::from(item);
                let is_call = item["type"] == "function_call";
                self.begun.extend(is_call.then(|| text_at(&item, "call_id").to_owned()));
            }
            ("output_item.done", Some(item), _) => self.keep(item, output_index),
            (kind @ ("completed" | "incomplete" | "failed"), _, Some(response)) => {
                return self.end(kind, response, progress);
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Reply, Failure> {
        let mut native: Vec<_> = self.done.into_values().collect();
        if native.iter().filter(|item| item["type"] == "function_call").count() < self.begun.len() {
            return Err(Failure::cut("the reply begins a tool call and does not finish it"));
        }
        let is_message = |item: &&Value| item["type"] == "message";
        if !self.text.is_empty() && !native.iter().any(|item| is_message(&item)) {
            native.insert(0, json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": self.text, "annotations": []}]}));
        }
        let (comments, answers): (Vec<_>, Vec<_>) =
            native.iter().filter(is_message).partition(|item| item["phase"] == "commentary");
        let text_of = |item: &&Value| parts(item).map(|part| text_at(part, "text")).collect();
        let call = |item: &Value| {
            let [id, name] = ["call_id", "name"].map(|key| text_at(item, key).to_owned());
            Call::from_text(id, name, text_at(item, "arguments"))
        };
        Ok(Reply {
            text: answers.iter().map(text_of).collect::<Vec<String>>().join("\n\n"),
            calls: native.iter().filter(|item| item["type"] == "function_call").map(call).collect(),
            is_interim: answers.is_empty() && !comments.is_empty(),
            native,
            wire: Some(WireChoice::Responses),
            is_unbound: false,
        })
    }
}
