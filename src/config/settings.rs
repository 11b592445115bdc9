//! The settings that flags, task entries, agents, profiles and config files share.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::support::fields::{FieldError, FieldResult, Fields};
use crate::support::span::Span;

const DURATION: &str = "a duration such as 90, 90s, 5m or 1h30m";
const NUMBER: &str = "a whole number";

/// What can differ from task to task. `None` leaves the choice to the next source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub(crate) struct Settings {
    pub(crate) backend: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) profile: Option<String>,
    pub(crate) base_url: Option<String>,
    pub(crate) key_env: Option<String>,
    pub(crate) params: Option<Map<String, Value>>,
    pub(crate) timeout: Option<Span>,
    pub(crate) idle_timeout: Option<Span>,
    pub(crate) max_turns: Option<u64>,
    pub(crate) retries: Option<u32>,
    pub(crate) fallback: Option<String>,
    /// A schema, or the path of one.
    pub(crate) schema: Option<Value>,
    pub(crate) check: Option<String>,
    pub(crate) check_rounds: Option<u32>,
    #[schemars(rename = "isolation", with = "Option<String>", extend("enum" = ["worktree", "none", null]))]
    pub(crate) isolate: Option<bool>,
}

impl Settings {
    pub(crate) fn read(fields: &mut Fields) -> FieldResult<Self> {
        Ok(Self {
            backend: fields.word("backend")?,
            model: read_model(fields)?,
            profile: fields.word("profile")?,
            base_url: fields.checked("base_url", check_url)?,
            key_env: fields.checked("key_env", check_variable_name)?,
            params: fields.typed("params")?,
            timeout: fields.parsed("timeout", DURATION)?,
            idle_timeout: fields.parsed("idle_timeout", DURATION)?,
            max_turns: fields.parsed("max_turns", NUMBER)?,
            retries: fields.parsed("retries", NUMBER)?,
            fallback: fields.word("fallback")?,
            schema: fields.typed("schema")?.filter(|schema| schema != ""),
            check: fields.text("check")?,
            check_rounds: fields.parsed("check_rounds", NUMBER)?,
            isolate: fields.checked("isolation", |text| match text.to_lowercase().as_str() {
                "worktree" => Ok(true),
                "none" => Ok(false),
                _ => Err(format!("`{text}` is neither `worktree` nor `none`")),
            })?,
        })
    }
}

/// Copilot's agents list several models, best first.
fn read_model(fields: &mut Fields) -> FieldResult<Option<String>> {
    let value = match fields.raw("model")? {
        Some(Value::Array(models)) => models.into_iter().next(),
        value => value,
    };
    Fields::new(value.map(|value| ("model".to_owned(), value))).word("model")
}

/// What holds for a run as a whole.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub(crate) jobs: Option<usize>,
    pub(crate) stagger: Option<Span>,
    pub(crate) grace: Option<Span>,
    pub(crate) max_cost: Option<f64>,
    pub(crate) max_tokens: Option<u64>,
    pub(crate) max_depth: Option<u32>,
    pub(crate) fail_fast: Option<bool>,
}

impl Limits {
    pub(crate) fn has_cap(&self) -> bool {
        self.max_cost.is_some() || self.max_tokens.is_some()
    }

    pub(super) fn read(fields: &mut Fields) -> Result<Self, FieldError> {
        Ok(Self {
            jobs: fields.checked("jobs", parse_jobs)?,
            stagger: fields.checked("stagger", parse_stagger)?,
            grace: fields.parsed("grace", DURATION)?,
            max_cost: fields.checked("max_cost", parse_dollars)?,
            max_tokens: fields.checked("max_tokens", parse_tokens)?,
            // Only the caller can allow nesting, never a file.
            max_depth: None,
            fail_fast: fields.flag("fail_fast")?,
        })
    }

    pub(crate) fn or(self, lower: Self) -> Self {
        Self {
            jobs: self.jobs.or(lower.jobs),
            stagger: self.stagger.or(lower.stagger),
            grace: self.grace.or(lower.grace),
            max_cost: self.max_cost.or(lower.max_cost),
            max_tokens: self.max_tokens.or(lower.max_tokens),
            max_depth: self.max_depth.or(lower.max_depth),
            fail_fast: self.fail_fast.or(lower.fail_fast),
        }
    }

    pub(crate) fn jobs(&self) -> usize {
        self.jobs.unwrap_or(4)
    }

    /// The longest wait before a slot's first start.
    pub(crate) fn stagger(&self) -> Duration {
        self.stagger.map_or(Duration::from_millis(550), |span| span.0)
    }

    pub(crate) fn grace(&self) -> Duration {
        self.grace.map_or(Duration::from_secs(3), |span| span.0)
    }
}

pub(crate) fn parse_jobs(text: &str) -> Result<usize, String> {
    text.parse()
        .ok()
        .filter(|jobs| *jobs > 0)
        .ok_or_else(|| format!("`{text}` is not a number from 1 up"))
}

pub(crate) fn parse_stagger(text: &str) -> Result<Span, String> {
    let span: Span = text.parse()?;
    if span.0 > Duration::from_mins(1) {
        return Err(format!(
            "`{text}` is over a minute; a bare number means seconds, so write 500ms or the like"
        ));
    }
    Ok(span)
}

pub(crate) fn parse_dollars(text: &str) -> Result<f64, String> {
    let amount = text.trim_start_matches('$').parse::<f64>().ok();
    amount
        .filter(|amount| amount.is_finite() && *amount >= 0.0)
        .ok_or_else(|| format!("`{text}` is not an amount in US dollars; write it like 5 or 0.25"))
}

pub(crate) fn parse_tokens(text: &str) -> Result<u64, String> {
    let typed = text.to_ascii_lowercase().replace('_', "");
    let scaled = |suffix: char, scale: u64| {
        typed.strip_suffix(suffix)?.parse::<u64>().ok()?.checked_mul(scale)
    };
    let tokens =
        typed.parse().ok().or_else(|| scaled('k', 1000)).or_else(|| scaled('m', 1_000_000));
    tokens.ok_or_else(|| {
        format!("`{text}` is not a number of tokens; write it like 50000, 50k or 2M")
    })
}

pub(crate) fn check_url(text: &str) -> Result<String, String> {
    let url = reqwest::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    match url {
        Some(url) if url.password().is_some() => {
            Err("the address holds a password; name a key variable instead".to_owned())
        }
        Some(_) => Ok(text.to_owned()),
        None => Err(format!("`{text}` is not an address such as http://localhost:8080/v1")),
    }
}

/// Never repeats the text, which may be a key that was pasted by mistake.
pub(crate) fn check_variable_name(text: &str) -> Result<String, String> {
    let valid = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let looks_like_key =
        text.len() > 30 && text.contains(char::is_lowercase) && text.contains(char::is_numeric);
    if valid && !looks_like_key {
        return Ok(text.to_owned());
    }
    Err("give the name of the variable that holds the key, such as MY_API_KEY, not the key"
        .to_owned())
}
