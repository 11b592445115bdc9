//! The kinds of value that settings have, and how each is written.

use std::str::FromStr;
use std::time::Duration;

use serde_json::{Map, Value};

use super::declaration::Syntax;
use super::effort::Effort;
use crate::support::fields::{FieldError, FieldResult, Fields};
use crate::support::span::Span;
use crate::support::yaml::Scalar;

pub(super) const fn word(placeholder: &'static str) -> Syntax<String> {
    Syntax { placeholder: Some(placeholder), parse: |text| Ok(given(text)), read: Fields::word }
}

pub(super) const fn number<T: FromStr>() -> Syntax<T> {
    Syntax {
        placeholder: Some("N"),
        parse: |text| text.parse().map(Some).map_err(|_| format!("`{text}` is not a whole number")),
        read: |fields, key| fields.parsed(key, "a whole number"),
    }
}

/// A value that one function checks, wherever it is written.
macro_rules! checked {
    ($placeholder:literal, $check:expr) => {
        Syntax {
            placeholder: Some($placeholder),
            parse: |text| $check(text).map(Some),
            read: |fields, key| fields.checked(key, $check),
        }
    };
}

pub(super) const COMMAND: Syntax<String> = Syntax { read: Fields::text, ..word("COMMAND") };
pub(super) const MODEL: Syntax<String> = Syntax { read: read_model, ..word("MODEL") };
pub(super) const VARIABLE: Syntax<String> = checked!("VAR", check_variable_name);
pub(super) const JOBS: Syntax<usize> = checked!("N", parse_jobs);
pub(super) const DEPTH: Syntax<u32> = checked!("N", parse_depth);
pub(super) const STAGGER: Syntax<Span> = checked!("TIME", parse_stagger);
pub(super) const DOLLARS: Syntax<f64> = checked!("USD", parse_dollars);
pub(super) const TOKENS: Syntax<u64> = checked!("N", parse_tokens);
pub(super) const SIZE: Syntax<u64> = checked!("SIZE", parse_size);

pub(super) const EFFORT: Syntax<Effort> = Syntax {
    parse: |text| given(text).map(|level| level.parse()).transpose(),
    ..checked!("LEVEL", str::parse)
};

pub(super) const GLOBS: Syntax<Vec<String>> =
    Syntax { placeholder: Some("GLOB"), parse: |text| Ok(lines([text])), read: read_globs };

pub(super) const FOLDERS: Syntax<Vec<String>> = Syntax { placeholder: Some("DIR"), ..GLOBS };
pub(super) const FILES: Syntax<Vec<String>> = Syntax { placeholder: Some("FILE"), ..GLOBS };

pub(super) const URL: Syntax<String> = Syntax {
    parse: |text| given(text).map(|url| check_url(&url)).transpose(),
    ..checked!("URL", check_url)
};

pub(super) const TIME: Syntax<Span> = Syntax {
    placeholder: Some("TIME"),
    parse: |text| text.parse().map(Some),
    read: |fields, key| fields.parsed(key, "a duration such as 90, 90s, 5m or 1h30m"),
};

pub(super) const SWITCH: Syntax<bool> =
    Syntax { placeholder: None, parse: |text| Ok(Some(text == "true")), read: Fields::flag };

/// A switch on the command line, and Claude Code's word in a file.
pub(super) const ISOLATION: Syntax<bool> =
    Syntax { read: |fields, key| fields.checked(key, parse_isolation), ..SWITCH };

/// The path of a schema, or in a file also the schema itself.
pub(super) const SCHEMA: Syntax<Value> = Syntax {
    placeholder: Some("FILE"),
    parse: |text| Ok(given(text).map(Value::String)),
    read: |fields, key| Ok(fields.typed(key)?.filter(|schema| schema != "")),
};

pub(super) const OBJECT: Syntax<Map<String, Value>> = Syntax {
    placeholder: Some("JSON"),
    parse: |text| serde_json::from_str(text).map_err(|error| error.to_string()),
    read: Fields::typed,
};

/// The two sides of `--param KEY=VALUE`. A value that is no JSON is text.
pub(crate) fn typed_param((key, text): (String, String)) -> (String, Value) {
    (key, serde_json::from_str(&text).unwrap_or(Value::String(text)))
}

fn given(text: &str) -> Option<String> {
    (!text.trim().is_empty()).then(|| text.to_owned())
}

/// `None` if all are blank.
fn lines<'a>(texts: impl IntoIterator<Item = &'a str>) -> Option<Vec<String>> {
    let lines = texts.into_iter().flat_map(str::lines).filter_map(|line| given(line.trim()));
    Some(lines.collect::<Vec<_>>()).filter(|lines| !lines.is_empty())
}

fn read_globs(fields: &mut Fields, key: &'static str) -> FieldResult<Option<Vec<String>>> {
    let Some(value) = fields.typed::<Value>(key)? else { return Ok(None) };
    let list = if value.is_array() { value } else { vec![value].into() };
    let globs = serde_json::from_value::<Vec<Scalar>>(list).map_err(|_| {
        FieldError::new(key, "must list paths or globs")
            .advise("put quotes around one that starts with a brace, as in \"{item}\"")
    })?;
    Ok(lines(globs.iter().map(|glob| glob.0.as_str())))
}

fn parse_size(text: &str) -> Result<u64, String> {
    let typed = text.to_ascii_lowercase();
    let (number, unit) = typed.split_at(typed.find(char::is_alphabetic).unwrap_or(typed.len()));
    let (prefix, base) = match unit.trim_end_matches('b').strip_suffix('i') {
        Some(prefix) => (prefix, 1024_f64),
        None => (unit.trim_end_matches('b'), 1000_f64),
    };
    let power = ["", "k", "m", "g", "t"].into_iter().zip(0..).find(|(known, _)| *known == prefix);
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
    #[expect(clippy::cast_sign_loss, reason = "it is not negative")]
    let bytes = number.zip(power).map(|(number, (_, power))| (number * base.powi(power)) as u64);
    bytes.ok_or_else(|| format!("`{text}` is not a size; write it like 500MB or 2GB"))
}

/// Copilot's agents list several models, best first.
fn read_model(fields: &mut Fields, key: &'static str) -> FieldResult<Option<String>> {
    let value = match fields.raw(key)? {
        Some(Value::Array(models)) => models.into_iter().next(),
        value => value,
    };
    Fields::new(value.map(|value| (key.to_owned(), value))).word(key)
}

fn parse_isolation(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "worktree" => Ok(true),
        "none" => Ok(false),
        _ => Err(format!("`{text}` is neither `worktree` nor `none`")),
    }
}

fn parse_depth(text: &str) -> Result<u32, String> {
    let depth = text.parse().ok().filter(|depth| (1..=100).contains(depth));
    depth.ok_or_else(|| format!("`{text}` is not a number from 1 to 100"))
}

fn parse_jobs(text: &str) -> Result<usize, String> {
    text.parse()
        .ok()
        .filter(|jobs| *jobs > 0)
        .ok_or_else(|| format!("`{text}` is not a number from 1 up"))
}

fn parse_stagger(text: &str) -> Result<Span, String> {
    let span: Span = text.parse()?;
    if span.0 > Duration::from_mins(1) {
        return Err(format!(
            "`{text}` is over a minute; a bare number means seconds, so write 500ms or the like"
        ));
    }
    Ok(span)
}

fn parse_dollars(text: &str) -> Result<f64, String> {
    let amount = text.trim_start_matches('$').parse::<f64>().ok();
    amount
        .filter(|amount| amount.is_finite() && *amount >= 0.0)
        .ok_or_else(|| format!("`{text}` is not an amount in US dollars; write it like 5 or 0.25"))
}

fn parse_tokens(text: &str) -> Result<u64, String> {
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
