//! One way to parse the YAML and JSON that users write.

use std::fmt;

use serde::de::{self, DeserializeOwned, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// The YAML scanner takes quadratic time on open brackets, so they are counted first.
const MAX_OPEN_BRACKETS: usize = 1000;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct SyntaxError {
    pub(crate) line: usize,
    pub(crate) message: String,
}

pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, SyntaxError> {
    let mut open = 0usize;
    for (index, line) in text.lines().enumerate() {
        for byte in line.bytes() {
            match byte {
                b'[' | b'{' => open += 1,
                b']' | b'}' => open = open.saturating_sub(1),
                _ => {}
            }
            if open > MAX_OPEN_BRACKETS {
                let line = index + 1;
                let message =
                    format!("more than {MAX_OPEN_BRACKETS} brackets are open at line {line}");
                return Err(SyntaxError { line, message });
            }
        }
    }
    Ok(serde_yaml::from_str(text)?)
}

/// Parses a whole file, in which a repeated key is an error and `<<` merges.
pub(crate) fn parse_value(text: &str) -> Result<serde_json::Value, SyntaxError> {
    let mut value: serde_yaml::Value = parse(text)?;
    value.apply_merge()?;
    serde_json::to_value(value).map_err(|error| SyntaxError { line: 1, message: error.to_string() })
}

impl From<serde_yaml::Error> for SyntaxError {
    fn from(error: serde_yaml::Error) -> Self {
        Self { line: error.location().map_or(1, |at| at.line()), message: error.to_string() }
    }
}

/// Text that may have been typed as a number or a boolean.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Scalar(pub(crate) String);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ScalarVisitor).map(Self)
    }
}

struct ScalarVisitor;

impl Visitor<'_> for ScalarVisitor {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text or a number")
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<String, E> {
        Ok(value.to_owned())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<String, E> {
        Ok(value.to_string())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<String, E> {
        Ok(value.to_string())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<String, E> {
        Ok(value.to_string())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<String, E> {
        Ok(value.to_string())
    }
}
