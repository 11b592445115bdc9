//! What Chat Completions and Responses have in common.

use serde::Deserialize;
use serde_json::{Value, json};

use super::format::{Progress, text_at};
use crate::backend::api::history::{Call, acceptable_name};
use crate::backend::models::generation;
use crate::model::Tokens;

/// From this model on, `OpenAI` matches a cached prompt only where it was marked, and takes tools
/// together with reasoning only on Responses.
pub(crate) fn has_cache_breakpoints(model: &str) -> bool {
    model.starts_with("gpt-") && generation(model) >= Some((5, 6))
}

/// Makes a call's `name` and `arguments` such that a server takes them back.
pub(super) fn mend_function(function: &mut Value) {
    let (name, arguments) = (text_at(function, "name"), text_at(function, "arguments"));
    let call = Call::from_text(String::new(), acceptable_name(name), arguments);
    if !call.arguments.is_object() {
        function["arguments"] = Value::from(call.object().unwrap_or_default()).to_string().into();
    }
    function["name"] = call.name.into();
}

/// A call as both wires spell it, for one that did not come over the wire that it goes back on.
pub(super) fn function(call: &Call) -> Value {
    let arguments = Value::from(call.object().unwrap_or_default()).to_string();
    json!({"name": acceptable_name(&call.name), "arguments": arguments})
}

/// Gateways send the counts under one API's names or the other's, and some under both.
#[derive(Deserialize)]
pub(super) struct Usage {
    prompt_tokens: Option<Count>,
    input_tokens: Option<Count>,
    completion_tokens: Option<Count>,
    output_tokens: Option<Count>,
    total_tokens: Option<Count>,
    prompt_tokens_details: Option<Details>,
    input_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
    /// `DeepSeek`'s.
    prompt_cache_hit_tokens: Option<Count>,
    /// `OpenRouter`'s, as are the next two.
    #[serde(default)]
    cost: Value,
    #[serde(default)]
    cost_details: Value,
    is_byok: Option<bool>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[expect(clippy::struct_field_names, reason = "these are the names on the wire")]
struct Details {
    cached_tokens: Option<Count>,
    cache_write_tokens: Option<Count>,
    /// `LiteLLM`'s name for the same.
    cache_creation_tokens: Option<Count>,
    reasoning_tokens: Option<Count>,
}

/// Some servers write a count as `10.0`.
#[derive(Clone, Copy, Deserialize)]
struct Count(f64);

#[expect(clippy::cast_sign_loss, reason = "a count below zero is no count")]
fn number(count: Option<Count>) -> u64 {
    count.map_or(0, |count| count.0 as u64)
}

impl Usage {
    pub(super) fn report(&self, progress: &mut Progress) {
        let input = number(self.prompt_tokens.or(self.input_tokens));
        // No request is empty, so a zero only fills the field, unless a gateway says it was free.
        if input == 0 && (progress.tokens.is_some() || self.cost().is_none()) {
            return;
        }
        let output = number(self.completion_tokens.or(self.output_tokens));
        let details = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        let read = number(details.cached_tokens.or(self.prompt_cache_hit_tokens));
        let write = number(details.cache_write_tokens).max(number(details.cache_creation_tokens));
        // Some servers count reasoning in the total only.
        let reasoning = self.completion_tokens_details.and_then(|output| output.reasoning_tokens);
        let uncounted = number(self.total_tokens).saturating_sub(input.saturating_add(output));
        let output = output.saturating_add(uncounted.min(number(reasoning)));
        progress.tokens = Some(Tokens::from_inclusive(input, output, read, write));
        progress.cost = self.cost();
        progress.is_counted = progress.stop.is_some();
    }

    /// With the user's own provider key, `cost` is only the gateway's fee. Without one, the
    /// upstream cost repeats it.
    fn cost(&self) -> Option<f64> {
        let fee = self.cost.as_f64()?;
        let upstream = self.cost_details["upstream_inference_cost"].as_f64();
        let is_own_key = self.is_byok.unwrap_or(upstream.is_some_and(|upstream| upstream > fee));
        if is_own_key { Some(fee + upstream?) } else { Some(fee) }
    }
}

/// Adds parts to a message's content. Without any it stays text, which every server takes.
pub(super) fn with_media(
    content: Value,
    text_kind: &str,
    media: impl Iterator<Item = Value>,
) -> Value {
    let mut media = media.peekable();
    let words = match content {
        _ if media.peek().is_none() => return content,
        Value::Array(parts) => parts,
        text => vec![serde_json::json!({"type": text_kind, "text": text})],
    };
    words.into_iter().chain(media).collect()
}
