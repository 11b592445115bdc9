//! What a tool gives back to the model, and how it takes its arguments.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::backend::media::Media;

/// What one call may return to the model.
pub(super) const MAX_OUTPUT_BYTES: usize = 48 * 1024;

#[derive(Debug)]
pub(super) enum Refusal {
    /// The agent is not allowed to do this.
    Denied(String),
    Failed(String),
}

impl Refusal {
    pub(super) fn into_text(self) -> String {
        let (Self::Denied(text) | Self::Failed(text)) = self;
        text
    }
}

pub(super) type Outcome = Result<Output, Refusal>;

pub(super) struct Output {
    pub(super) text: String,
    pub(super) image: Option<Box<Media>>,
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, image: None }
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// A parameter's name, type and description. A name that ends in `?` is optional.
pub(super) type Parameters = &'static [(&'static str, &'static str, &'static str)];

pub(super) fn schema(parameters: Parameters) -> Value {
    let property = |(name, kind, description): &(&str, &str, &str)| {
        (
            name.trim_end_matches('?').to_owned(),
            serde_json::json!({"type": kind, "description": description}),
        )
    };
    let properties: Map<_, _> = parameters.iter().map(property).collect();
    let required: Vec<_> =
        parameters.iter().map(|(name, ..)| *name).filter(|name| !name.ends_with('?')).collect();
    serde_json::json!({"type": "object", "properties": properties, "required": required})
}

pub(super) fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T, Refusal> {
    serde_path_to_error::deserialize(arguments)
        .map_err(|error| Refusal::Failed(format!("invalid arguments: {error}")))
}

/// Lines of output up to the size limit.
#[derive(Default)]
pub(super) struct Listing {
    pub(super) text: String,
    pub(super) lines: usize,
    pub(super) full: bool,
}

impl Listing {
    /// Says whether there was room.
    pub(super) fn push(&mut self, line: &str) -> bool {
        self.full |= self.text.len() + line.len() >= MAX_OUTPUT_BYTES;
        if !self.full {
            self.text += line;
            self.text.push('\n');
            self.lines += 1;
        }
        !self.full
    }

    pub(super) fn finish(self, empty: &str, advice: &str) -> Output {
        let text = match (self.full, self.lines) {
            (true, lines) => format!("{}[Output cut after {lines} lines. {advice}]", self.text),
            (false, 0) => empty.to_owned(),
            (false, _) => self.text,
        };
        text.into()
    }
}
