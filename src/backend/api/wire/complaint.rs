//! A provider's error, in any of the shapes that they give it.

use std::time::Duration;

use serde_json::Value;

use super::format::text_at;
use crate::backend::{classify, retry_after};
use crate::model::{ErrorKind, Failure};

/// How the providers name a kind of error where no HTTP status comes with it.
const STATUSES: [(u16, &[&str]); 3] = [
    (401, &["authentication_error", "permission_error", "invalid_api_key", "unauthenticated"]),
    (429, &["rate_limit", "resource_exhausted", "insufficient_quota", "slow_down"]),
    (500, &["server_error", "api_error", "overloaded", "timeout", "internal", "unavailable"]),
];

const TOO_LONG: [&str; 11] = [
    "context length",
    "context_length",
    "context limit",
    "context size",
    "context window",
    "maximum context",
    "prompt length",
    "request_too_large",
    "token count",
    "too long",
    "too many tokens",
];

#[derive(Default)]
pub(crate) struct Complaint {
    message: String,
    /// Its type, code and status, as far as they are words.
    labels: Vec<String>,
    status: Option<u16>,
    wait: Option<Duration>,
    /// The quota is a day's, whatever wait is named beside it.
    is_spent: bool,
    /// `OpenRouter` gives a flagged prompt the status of a bad key.
    is_moderation: bool,
}

impl Complaint {
    /// The body of a response that is known to be an error.
    pub(crate) fn of_body(body: &[u8]) -> Self {
        let verbatim = || Self { message: String::from_utf8_lossy(body).into(), ..Self::default() };
        Self::in_body(body).unwrap_or_else(verbatim)
    }

    pub(super) fn in_body(body: &[u8]) -> Option<Self> {
        let value: Value = serde_json::from_slice(body).ok()?;
        // Gemini's comes in a list.
        let value = value.get(0).unwrap_or(&value);
        let error = value.get("error").filter(|error| !error.is_null());
        error.or_else(|| value["message"].is_string().then_some(value)).map(Self::of)
    }

    pub(super) fn of(error: &Value) -> Self {
        let mut message = match error.as_str().or(error["message"].as_str()) {
            Some(message) => message.to_owned(),
            None => error.to_string(),
        };
        // OpenRouter's own message is only "Provider returned error".
        let metadata = &error["metadata"];
        if let Some(raw) = metadata.get("raw").filter(|raw| !raw.is_null()) {
            let raw = raw.as_str().map_or_else(|| raw.to_string(), str::to_owned);
            let name = metadata["provider_name"].as_str().unwrap_or("the provider");
            message += &format!("; {name} says: {}", Self::of_body(raw.as_bytes()).worded());
        }
        let codes = ["type", "code", "status"].map(|key| &error[key]);
        let number = |code: &Value| code.as_u64().or_else(|| code.as_str()?.parse().ok());
        let words = codes.iter().filter(|code| number(code).is_none());
        let mut labels: Vec<_> = words.filter_map(|code| code.as_str()).collect();
        labels.retain(|label| !matches!(*label, "" | "error"));
        labels.dedup();
        let mut numbers = codes.into_iter().filter_map(|code| number(code)?.try_into().ok());
        let details = || error["details"].as_array().into_iter().flatten();
        let mut quotas = details().filter_map(|detail| detail["violations"].as_array()).flatten();
        Self {
            message,
            labels: labels.into_iter().map(str::to_owned).collect(),
            status: numbers.find(|status| (400..600).contains(status)),
            wait: details().find_map(|detail| retry_after(detail["retryDelay"].as_str()?)),
            is_spent: quotas.any(|quota| text_at(quota, "quotaId").contains("PerDay")),
            is_moderation: metadata["flagged_input"].is_string(),
        }
    }

    fn worded(&self) -> String {
        match &self.labels[..] {
            [] => self.message.clone(),
            labels => format!("{} ({})", self.message, labels.join(", ")),
        }
    }

    /// For an error that arrived inside a stream.
    pub(super) fn in_stream(error: &Value) -> Failure {
        let complaint = Self::of(error);
        complaint.judge(None, &complaint.worded())
    }

    pub(crate) fn failure(&self, status: Option<u16>, address: &str) -> Failure {
        let what = status.map_or_else(|| "an error".to_owned(), |status| format!("HTTP {status}"));
        self.judge(status, &format!("{what} from {address}: {}", self.worded()))
    }

    fn judge(&self, status: Option<u16>, message: &str) -> Failure {
        let labels = self.labels.join(" ").to_lowercase();
        let named = STATUSES.iter().find(|(_, names)| names.iter().any(|n| labels.contains(n)));
        let status = status.or(self.status).or(named.map(|(status, _)| *status));
        let mut failure = classify(if self.is_moderation { Some(400) } else { status }, message);
        if self.is_spent {
            (failure.transient, failure.retry_after) = (false, None);
        } else {
            failure.retry_after = self.wait.or(failure.retry_after);
        }
        if failure.kind == ErrorKind::Auth { failure.advise("check the key") } else { failure }
    }
}

/// Whether the conversation does not fit the model.
pub(crate) fn is_too_long(failure: &Failure) -> bool {
    let message = failure.cause.to_lowercase();
    failure.kind == ErrorKind::Request && TOO_LONG.iter().any(|words| message.contains(words))
}

/// Whether Anthropic finds its thinking changed, as it is after a gateway has put it in one place.
pub(crate) fn is_about_signatures(failure: &Failure) -> bool {
    let cause = failure.cause.to_lowercase();
    failure.kind == ErrorKind::Request
        && cause.contains("thinking")
        && ["signature", "cannot be modified"].iter().any(|words| cause.contains(words))
}

/// Some local servers call this an error of their own.
pub(crate) fn is_about_images(failure: &Failure) -> bool {
    let cause = failure.cause.to_lowercase();
    matches!(failure.kind, ErrorKind::Request | ErrorKind::Server)
        && ["image", "vision", "multimodal"].iter().any(|word| cause.contains(word))
}
