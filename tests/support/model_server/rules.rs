//! What the vendors answer with HTTP 400.

use std::collections::HashSet;

use serde_json::Value;

use super::events::Wire;
use super::signatures::{Prefix, REASONED, SEAL, blocks, is_blank, list};

type Checked = Result<(), String>;

fn require(holds: bool, problem: &str) -> Checked {
    if holds { Ok(()) } else { Err(problem.to_owned()) }
}

fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key].as_str().unwrap_or_default()
}

pub(super) fn check(wire: Wire, path: &str, body: &Value) -> Checked {
    check_tools(wire, body)?;
    match wire {
        Wire::Anthropic => anthropic(body),
        Wire::Chat => chat(body),
        Wire::Responses => responses(body),
        Wire::Gemini => gemini(body, path.contains("gemini-3")),
    }
}

fn check_name(name: &str) -> Checked {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    require(is_plain && (1..=64).contains(&name.len()), &format!("invalid tool name `{name}`"))
}

fn check_tools(wire: Wire, body: &Value) -> Checked {
    let tools = list(&body["tools"]).iter();
    let (tools, key): (Vec<_>, _) = match wire {
        Wire::Anthropic => (tools.filter(|tool| tool["type"].is_null()).collect(), "input_schema"),
        Wire::Chat => (tools.filter_map(|tool| tool.get("function")).collect(), "parameters"),
        Wire::Responses => {
            (tools.filter(|tool| tool["type"] == "function").collect(), "parameters")
        }
        Wire::Gemini => (
            tools.flat_map(|tool| list(&tool["functionDeclarations"])).collect(),
            "parametersJsonSchema",
        ),
    };
    let mut names = HashSet::new();
    for tool in tools {
        let (name, schema) = (text(tool, "name"), &tool[key]);
        check_name(name)?;
        let starts_well = name.starts_with(|c: char| c.is_alphabetic() || c == '_');
        require(starts_well || wire != Wire::Gemini, "a function's name must start with a letter")?;
        require(names.insert(name), "tool names must be unique")?;
        require(
            schema.is_null() || schema["type"] == "object",
            "a tool's schema must be of type object",
        )?;
        let is_flat = ["anyOf", "oneOf", "allOf"].iter().all(|keyword| schema[keyword].is_null());
        require(is_flat, "a tool's schema may not have oneOf, allOf or anyOf at the top level")?;
    }
    Ok(())
}

/// The calls that wait for their results.
#[derive(Default)]
struct Open<'a>(Vec<&'a str>);

impl<'a> Open<'a> {
    fn call(&mut self, id: &'a str) -> Checked {
        require(!id.is_empty() && !self.0.contains(&id), "each tool call needs an id of its own")?;
        self.0.push(id);
        Ok(())
    }

    fn answer(&mut self, id: &str) -> Checked {
        let place = self.0.iter().position(|open| *open == id);
        self.0.remove(place.ok_or("a tool result belongs to no call")?);
        Ok(())
    }

    fn require_none(&self) -> Checked {
        require(self.0.is_empty(), "a tool call has no result right after it")
    }
}

const UNBOUND: &str =
    "invalid signature in a thinking block: it is bound to a different conversation";

fn anthropic(body: &Value) -> Checked {
    let limit = body["max_tokens"].as_u64().unwrap_or(0);
    let fits = body["thinking"]["budget_tokens"]
        .as_u64()
        .is_none_or(|budget| (1024..limit).contains(&budget));
    require(fits, "the thinking budget must be at least 1024, and less than max_tokens")?;
    let messages = list(&body["messages"]);
    require(body["max_tokens"].is_u64(), "max_tokens is required")?;
    let contents = messages.iter().map(|message| &message["content"]).chain([&body["system"]]);
    let all: Vec<_> = contents.flat_map(blocks).collect();
    require(!all.iter().any(is_blank), "text blocks must hold more than whitespace")?;
    let marked = all.iter().chain(list(&body["tools"])).chain([body]);
    require(
        marked.filter(|part| part["cache_control"].is_object()).count() <= 4,
        "at most 4 cache marks",
    )?;
    let mut open = Open::default();
    for (place, message) in messages.iter().enumerate() {
        let content = list(&message["content"]);
        require(
            !content.is_empty() || message["content"].is_string(),
            "a message may not be empty",
        )?;
        for block in content.iter().take_while(|block| block["type"] == "tool_result") {
            open.answer(text(block, "tool_use_id"))?;
        }
        open.require_none()?;
        let is_signed = content.iter().any(|block| block["type"] == "thinking");
        let mut prefix = Prefix::of(body, if is_signed { place } else { 0 });
        for block in content {
            if block["type"] == "thinking" {
                require(block["signature"] == prefix.sign(text(block, "thinking")), UNBOUND)?;
            } else if block["type"] == "tool_use" {
                require(block["input"].is_object(), "a call's input must be an object")?;
                open.call(text(block, "id"))?;
            }
            prefix.add(block);
        }
    }
    require(messages.last().is_some_and(|last| last["role"] != "assistant"), "no prefill")?;
    open.require_none()
}

fn check_function(function: &Value) -> Checked {
    let arguments = serde_json::from_str::<Value>(text(function, "arguments"));
    require(arguments.is_ok_and(|arguments| arguments.is_object()), "arguments must be JSON")?;
    check_name(text(function, "name"))
}

fn chat(body: &Value) -> Checked {
    let model = text(body, "model");
    require(
        !model.starts_with("gpt-5.6") || body["tools"].is_null(),
        "Function tools with reasoning are not supported for this model here. Use /v1/responses.",
    )?;
    require(
        !model.starts_with("gpt-5") || body["max_tokens"].is_null(),
        "use max_completion_tokens",
    )?;
    let mut open = Open::default();
    for (place, message) in list(&body["messages"]).iter().enumerate() {
        if message["role"] == "tool" {
            let is_text = list(&message["content"]).iter().all(|part| part["type"] == "text");
            require(is_text, "only a message of the user may hold an image")?;
            open.answer(text(message, "tool_call_id"))?;
            continue;
        }
        open.require_none()?;
        for call in list(&message["tool_calls"]) {
            open.call(text(call, "id"))?;
            require(call["type"] == "function" && call["index"].is_null(), "malformed tool call")?;
            check_function(&call["function"])?;
        }
        let details = list(&message["reasoning_details"]);
        let reasoned = text(&message["tool_calls"][0], "id").starts_with(REASONED);
        if model.starts_with("anthropic/") {
            let is_valid = |detail: &Value| {
                detail["signature"] == Prefix::of(body, place).sign(text(detail, "text"))
            };
            require(details.iter().all(is_valid), UNBOUND)?;
        } else if reasoned && model.contains('/') {
            let is_sealed = details.iter().any(|detail| detail["data"] == SEAL);
            require(is_sealed, "reasoning_details must be sent back")?;
        } else if reasoned {
            let has_reasoning = !text(message, "reasoning_content").is_empty();
            require(has_reasoning, "reasoning_content must be sent back")?;
        }
    }
    open.require_none()
}

fn responses(body: &Value) -> Checked {
    let (mut open, mut reasoned) = (Open::default(), false);
    require(body["max_tokens"].is_null(), "unknown parameter: max_tokens")?;
    for item in list(&body["input"]) {
        match text(item, "type") {
            "reasoning" => {
                require(item["encrypted_content"] == SEAL, "the item was not stored")?;
                reasoned = true;
            }
            "function_call" | "custom_tool_call" => {
                let id = text(item, "call_id");
                let needs_reasoning = id.starts_with(REASONED) && item["id"].is_string();
                require(reasoned || !needs_reasoning, "a call came without its reasoning item")?;
                open.call(id)?;
                if item["type"] == "function_call" {
                    check_function(item)?;
                }
            }
            "function_call_output" | "custom_tool_call_output" => {
                open.answer(text(item, "call_id"))?;
                reasoned = false;
            }
            _ => {}
        }
    }
    open.require_none()
}

fn gemini(body: &Value, needs_signatures: bool) -> Checked {
    const FIELDS: &str = "contents systemInstruction tools toolConfig generationConfig safetySettings cachedContent labels";
    for key in body.as_object().into_iter().flatten().map(|(key, _)| key) {
        // Google's JSON takes a name in either spelling.
        let is_known =
            FIELDS.split(' ').any(|field| field.eq_ignore_ascii_case(&key.replace('_', "")));
        require(is_known, &format!("unknown name `{key}`"))?;
    }
    let mut open = Vec::new();
    for content in list(&body["contents"]) {
        let parts = list(&content["parts"]);
        let is_void = |part: &Value| part["text"] == "" && part["thoughtSignature"].is_null();
        require(!parts.is_empty() && !parts.iter().any(is_void), "a part may not be empty")?;
        let names = |kinds: [&'static str; 2]| {
            parts
                .iter()
                .filter_map(move |part| kinds.iter().find_map(|kind| part[kind]["name"].as_str()))
        };
        require(
            names(["functionResponse", "function_response"]).eq(open),
            "each call needs its response, in order",
        )?;
        open = names(["functionCall", "function_call"]).collect();
        let first = parts
            .iter()
            .find(|part| part["functionCall"].is_object() || part["function_call"].is_object());
        let is_signed = first.is_none_or(|part| part["thoughtSignature"].is_string());
        require(is_signed || !needs_signatures, "a function call lacks its thought signature")?;
    }
    require(open.is_empty(), "each call needs its response, in order")
}
