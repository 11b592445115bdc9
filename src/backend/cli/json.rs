//! Reading the JSON lines of a stream.

use std::borrow::Cow;

use memchr::memmem::Finder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// `None` for a line that is not a `T`.
pub(super) fn parse<T: DeserializeOwned>(line: &[u8]) -> Option<T> {
    let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii_start();
    if !line.starts_with(b"{") {
        return None;
    }
    match serde_json::from_slice(line) {
        Err(error) if error.is_syntax() => serde_json::from_str(&mend(line)).ok(),
        parsed => parsed.ok(),
    }
}

/// JavaScript can cut a string inside a character. That must cost the character, not the line.
fn mend(line: &[u8]) -> String {
    let line = String::from_utf8_lossy(line);
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(line.len());
    let mut rest = &*line;
    while let Some(at) = rest.find('\\') {
        mended += &rest[..at];
        rest = &rest[at..];
        let length = match unit(rest) {
            Some(0xD800..0xDC00) if matches!(unit(&rest[6..]), Some(0xDC00..0xE000)) => 12,
            Some(0xD800..0xE000) => {
                mended.push(char::REPLACEMENT_CHARACTER);
                rest = &rest[6..];
                continue;
            }
            _ => rest.ceil_char_boundary(2),
        };
        mended += &rest[..length];
        rest = &rest[length..];
    }
    mended + rest
}

/// A tool's result, which is a text or a list of blocks. Of a block without text, its kind is told.
pub(super) fn text_of(content: &Value) -> Cow<'_, str> {
    let block = |block: &Value| match (block["text"].as_str(), block["type"].as_str()) {
        (Some(text), _) => text.to_owned(),
        (None, kind) => format!("[{}]", kind.unwrap_or("data")),
    };
    match content {
        Value::Array(blocks) => blocks.iter().map(block).collect::<Vec<_>>().join("\n").into(),
        other => other.as_str().unwrap_or_default().into(),
    }
}

/// Picks the text out of a delta line without parsing the rest, which is most of a long stream.
///
/// It depends on the order of keys, so callers parse the line whole where it finds nothing.
pub(super) struct DeltaScanner {
    line_start: &'static [u8],
    marker: Finder<'static>,
    key: Finder<'static>,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl DeltaScanner {
    /// The text is the string after the first `key` that follows `marker`.
    pub(super) fn new(line_start: &'static str, marker: &'static str, key: &'static str) -> Self {
        Self {
            line_start: line_start.as_bytes(),
            marker: Finder::new(marker),
            key: Finder::new(key),
        }
    }

    pub(super) fn scan<'a>(&self, line: &'a [u8]) -> Option<Cow<'a, str>> {
        let rest = line.strip_prefix(self.line_start)?;
        let rest = &rest[self.marker.find(rest)?..];
        let value = &rest[self.key.find(rest)? + self.key.needle().len()..];
        Text::deserialize(&mut serde_json::Deserializer::from_slice(value)).ok().map(|text| text.0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn half_a_character_costs_only_itself() {
        let line = br#"{"a":"x\ud83d y \ud83d\ude00 \\ud83d \ude00"}"#;
        assert_eq!(parse::<Value>(line), Some(json!({"a": "x\u{fffd} y 😀 \\ud83d \u{fffd}"})));
        assert_eq!(parse::<Value>(b"{\"a\":\"\xff\"}"), Some(json!({"a": "\u{fffd}"})));
        assert_eq!(parse::<Value>(b"{\"a\":\"\\"), None);
    }
}
