//! Google's Gemini API.

use std::collections::HashSet;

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

const PLACES: [(&str, &str); 14] = [
    ("temperature", "generationConfig.temperature"),
    ("top_p", "generationConfig.topP"),
    ("topP", "generationConfig.topP"),
    ("top_k", "generationConfig.topK"),
    ("topK", "generationConfig.topK"),
    ("max_tokens", "generationConfig.maxOutputTokens"),
    ("max_completion_tokens", "generationConfig.maxOutputTokens"),
    ("max_output_tokens", "generationConfig.maxOutputTokens"),
    ("maxOutputTokens", "generationConfig.maxOutputTokens"),
    ("seed", "generationConfig.seed"),
    ("stop", "generationConfig.stopSequences"),
    ("frequency_penalty", "generationConfig.frequencyPenalty"),
    ("presence_penalty", "generationConfig.presencePenalty"),
    ("thinkingConfig", "generationConfig.thinkingConfig"),
];

const FILTERS: [&str; 7] =
    ["SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR"];

pub(crate) struct Gemini;

impl Wire for Gemini {
    fn path(&self, model: &str) -> String {
        format!("models/{}:streamGenerateContent?alt=sse", model.trim_start_matches("models/"))
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        key.map(|key| ("x-goog-api-key", key.to_owned())).into_iter().collect()
    }

    fn body(&self, request: &Request<'_>) -> Value {
        let Request { model, params, system, tools, .. } = *request;
        let mut body = json!({});
        if !system.trim().is_empty() {
            body["systemInstruction"] = json!({"parts": [{"text": system}]});
        }
        if !tools.is_empty() {
            // `parameters` takes only a subset of JSON Schema.
            let declarations = tools.iter().map(|tool| {
                json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters})
            });
            body["tools"] = json!([{"functionDeclarations": declarations.collect::<Value>()}]);
        }
        body["contents"] = request.messages.iter().filter_map(content).collect();
        if let Some(effort) = params.effort {
            body["generationConfig"]["thinkingConfig"] = thinking(model, effort);
        }
        if let Some(schema) = request.schema {
            body["generationConfig"]["responseMimeType"] = "application/json".into();
            body["generationConfig"]["responseJsonSchema"] = schema.clone();
        }
        params.lay_over(&mut body, &PLACES);
        body
    }

    fn decoder(&self, request: &Request<'_>) -> Box<dyn Decoder> {
        inline::watched(Box::<Parts>::default(), request)
    }
}

fn thinking(model: &str, effort: Effort) -> Value {
    if generation(model) < Some((3, 0)) {
        return json!({"thinkingBudget": effort.budget()});
    }
    let level = match effort {
        Effort::Minimal => "MINIMAL",
        // These models cannot stop thinking, and not all of them have the level below.
        Effort::None | Effort::Low => "LOW",
        Effort::Medium => "MEDIUM",
        Effort::High | Effort::XHigh | Effort::Max => "HIGH",
    };
    json!({"thinkingLevel": level})
}

fn content(message: &Message) -> Option<Value> {
    let response = |CallResult { id, name, text, failed, .. }: &CallResult| {
        let key = if *failed { "error" } else { "output" };
        let mut response = json!({"name": name, "response": {key: text}});
        if !id.is_empty() {
            response["id"] = id.as_str().into();
        }
        json!({"functionResponse": response})
    };
    let inline = |it: &Media| json!({"inlineData": {"mimeType": it.mime, "data": it.data}});
    let is_taken = |part: &&Value| **part != json!({"text": ""});
    let (role, parts): (_, Vec<_>) = match message {
        Message::User(said) => (
            "user",
            [json!({"text": said.text})].into_iter().chain(said.media.iter().map(inline)).collect(),
        ),
        Message::Reply(reply) => ("model", reply.native.iter().filter(is_taken).cloned().collect()),
        Message::Results(results) => {
            let images = results.iter().filter_map(|result| result.image.as_deref());
            ("user", results.iter().map(response).chain(images.map(inline)).collect())
        }
    };
    (!parts.is_empty())
        .then(|| Value::from_iter([("role", Value::from(role)), ("parts", parts.into())]))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk {
    candidates: Option<Vec<Candidate>>,
    usage_metadata: Option<Usage>,
    #[serde(default)]
    prompt_feedback: Value,
    error: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate {
    index: Option<u64>,
    content: Option<Content>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Content {
    parts: Option<Vec<Map<String, Value>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_field_names, reason = "these are the names on the wire")]
struct Usage {
    prompt_token_count: Option<u64>,
    cached_content_token_count: Option<u64>,
    candidates_token_count: Option<u64>,
    thoughts_token_count: Option<u64>,
}

impl Usage {
    fn tokens(&self) -> Option<Tokens> {
        let [cached, answer, thoughts] = [
            self.cached_content_token_count,
            self.candidates_token_count,
            self.thoughts_token_count,
        ]
        .map(Option::unwrap_or_default);
        let output = answer.saturating_add(thoughts);
        Some(Tokens::from_inclusive(self.prompt_token_count?, output, cached, 0))
    }
}

#[derive(Default)]
struct Parts(Vec<Value>);

impl Parts {
    /// Bare text joins the bare text before it. A part with a signature must stay as it is.
    fn add(&mut self, part: Value) {
        let is_bare = |part: &Value| {
            part["text"].is_string() && part.as_object().is_some_and(|fields| fields.len() == 1)
        };
        match self.0.last_mut() {
            Some(last) if is_bare(last) && is_bare(&part) => {
                append(&mut last["text"], text_at(&part, "text"));
            }
            _ => self.0.push(part),
        }
    }
}

fn spoken(part: &Value) -> &str {
    if part["thought"] == true { "" } else { text_at(part, "text") }
}

impl Decoder for Parts {
    fn frame(&mut self, data: &str, progress: &mut Progress) -> Result<(), Failure> {
        let Chunk { candidates, usage_metadata, prompt_feedback, error } = parse(data)?;
        if let Some(error) = error {
            return Err(Complaint::in_stream(&error));
        }
        progress.has_begun = true;
        let first = candidates.into_iter().flatten().find(|one| one.index.unwrap_or(0) == 0);
        if let Some(Candidate { content, finish_reason, .. }) = first {
            for part in content.and_then(|content| content.parts).into_iter().flatten() {
                let part = Value::from(part);
                progress.delta += spoken(&part);
                self.add(part);
            }
            match finish_reason.as_deref() {
                None | Some("" | "FINISH_REASON_UNSPECIFIED") => {}
                Some("STOP") => progress.stop = Some(Stop::Done),
                Some("MAX_TOKENS") => progress.stop = Some(Stop::OutputLimit),
                Some(reason) if FILTERS.iter().any(|filter| reason.ends_with(filter)) => {
                    progress.stop = Some(Stop::Withheld(reason.to_owned()));
                }
                Some(reason) => progress.stop = Some(Stop::Unknown(reason.to_owned())),
            }
        }
        if let Some(reason) = prompt_feedback["blockReason"].as_str() {
            progress.stop = Some(Stop::Withheld(reason.to_owned()));
        }
        if let Some(tokens) = usage_metadata.and_then(|usage| usage.tokens()) {
            (progress.tokens, progress.is_counted) = (Some(tokens), progress.stop.is_some());
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Reply, Failure> {
        let call = |call: &Value| Call {
            id: text_at(call, "id").to_owned(),
            name: text_at(call, "name").to_owned(),
            arguments: call["args"].clone(),
        };
        let mut seen = HashSet::new();
        self.0.retain(|part| {
            let call = part.get("functionCall").map(call).filter(|call| !call.id.is_empty());
            call.is_none_or(|call| seen.insert(call))
        });
        Ok(Reply {
            text: self.0.iter().map(spoken).collect(),
            calls: self.0.iter().filter_map(|part| part.get("functionCall")).map(call).collect(),
            native: self.0,
            ..Reply::default()
        })
    }
}
