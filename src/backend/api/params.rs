//! A model's parameters: checked once, and then put where each wire wants them.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};

use super::fault::ApiFault;
use crate::config::Effort;
use crate::support::fault::OrFault;
use crate::support::fields::whole;

const COUNTS: [&str; 4] =
    ["max_tokens", "max_completion_tokens", "max_output_tokens", "context_window"];
const NUMBERS: [&str; 8] = [
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "repetition_penalty",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum WireChoice {
    Chat,
    Responses,
}

#[derive(Clone, Default)]
pub(crate) struct Params {
    pub(super) wire: Option<WireChoice>,
    pub(super) context_window: Option<u64>,
    pub(super) effort: Option<Effort>,
    /// The rest, which goes to the model.
    pub(super) sent: Map<String, Value>,
}

impl Params {
    pub(super) fn read(given: &Map<String, Value>) -> Result<Self> {
        let mut params = Self::default();
        for (name, value) in given {
            let is_count = COUNTS.contains(&&**name);
            let wrong = |wanted| {
                move || ApiFault::BadParam { name: name.clone(), wanted, given: value.to_string() }
            };
            let word = || Value::from(value.as_str().map(|word| word.trim().to_lowercase()));
            match &**name {
                "wire" => {
                    let wire = WireChoice::deserialize(word()).ok();
                    params.wire = Some(wire.or_fault(wrong("`chat` or `responses`"))?);
                }
                "reasoning_effort"
                    if value.is_null() || word() == "default" || word() == "auto" => {}
                "reasoning_effort" => {
                    let effort = value.as_str().and_then(|word| word.parse().ok());
                    params.effort = Some(effort.or_fault(wrong(Effort::LEVELS))?);
                }
                _ if !is_count && !NUMBERS.contains(&&**name) => {
                    params.sent.insert(name.clone(), value.clone());
                }
                // llama.cpp's way to say that there is no limit.
                _ if value.is_null() || (is_count && number_in(value) == Some((-1).into())) => {}
                _ => {
                    let number = number_in(value).or_fault(wrong("a number"))?;
                    ensure!(!is_count || number.is_u64(), wrong("a number of tokens")());
                    params.sent.insert(name.clone(), number.into());
                }
            }
        }
        params.context_window =
            params.sent.shift_remove("context_window").and_then(|tokens| tokens.as_u64());
        Ok(params)
    }

    /// Whether some have no counterpart on the Responses API.
    pub(super) fn need_chat(&self) -> bool {
        const CHATS: [&str; 6] = [
            "seed",
            "stop",
            "response_format",
            "frequency_penalty",
            "presence_penalty",
            "logit_bias",
        ];
        CHATS.iter().any(|name| self.sent.contains_key(*name))
    }

    /// Without those that give the answer its form.
    pub(super) fn for_notes(&self) -> Self {
        const SHAPING: [&str; 6] =
            ["response_format", "text", "stop", "stop_sequences", "grammar", "json_schema"];
        let mut params = self.clone();
        params.sent.retain(|name, _| !SHAPING.contains(&&**name));
        params
    }

    /// Lays the parameters over a request. `places` gives the dotted path of each that this wire
    /// spells differently.
    pub(super) fn lay_over(&self, body: &mut Value, places: &[(&str, &str)]) {
        // The providers refuse these in a request without tools, such as the one for a summary.
        let has_tools = body.get("tools").is_some();
        let applies =
            |name: &str| has_tools || !["tool_choice", "parallel_tool_calls"].contains(&name);
        for (name, value) in self.sent.iter().filter(|(name, _)| applies(name)) {
            let Some((_, path)) = places.iter().find(|(known, _)| known == name) else {
                merge(&mut body[name], value.clone());
                continue;
            };
            let value = match value {
                Value::String(_) if name == "stop" => vec![value.clone()].into(),
                _ => value.clone(),
            };
            let nest = |inner, key: &str| Map::from_iter([(key.to_owned(), inner)]).into();
            merge(body, path.rsplit('.').fold(value, nest));
        }
    }
}

/// People quote numbers in YAML, and a spreadsheet adds `.0`.
fn number_in(value: &Value) -> Option<Number> {
    let number: Number = match value {
        Value::String(text) => text.trim().parse().ok()?,
        _ => value.as_number()?.clone(),
    };
    Some(whole(&number.to_string()).parse().unwrap_or(number))
}

fn merge(target: &mut Value, value: Value) {
    match (target, value) {
        // Another `type` has other fields.
        (Value::Object(target), Value::Object(fields)) if !fields.contains_key("type") => {
            for (key, value) in fields {
                merge(target.entry(key).or_insert(Value::Null), value);
            }
        }
        (target, value) => *target = value,
    }
}
