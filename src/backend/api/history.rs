//! A conversation, in a form that every wire can send and that can be stored.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::params::WireChoice;
use crate::backend::media::Media;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Message {
    User(Said),
    Reply(Reply),
    /// One for each call of the reply before, in its order.
    Results(Vec<CallResult>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Said {
    pub(super) text: String,
    /// How many bytes at its start other tasks send too, so that they are worth caching apart.
    pub(super) shared: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) media: Vec<Media>,
}

/// What the model said, twice: as the loop reads it, and as the provider wants it back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reply {
    /// Without reasoning or commentary.
    pub(super) text: String,
    pub(super) calls: Vec<Call>,
    /// The model only said what it is about to do.
    pub(super) is_interim: bool,
    /// Its blocks, items, parts or message, with every field that came. Only its wire reads these.
    pub(super) native: Vec<Value>,
    /// Which of `OpenAI`'s wires gave it, since a conversation can go on over the other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) wire: Option<WireChoice>,
    /// Something before it has been rewritten, which voids a signature that covers the history.
    pub(super) is_unbound: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Call {
    /// Empty where the wire pairs calls and results by their order.
    pub(super) id: String,
    pub(super) name: String,
    /// A string here is text that is no JSON.
    pub(super) arguments: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CallResult {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) text: String,
    pub(super) failed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) image: Option<Box<Media>>,
}

/// A tool as the model is told of it.
#[derive(Hash, Serialize)]
pub(crate) struct Definition {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) parameters: Arc<Value>,
}

impl Message {
    pub(super) fn user(text: impl Into<String>) -> Self {
        Self::showing(text, &[])
    }

    pub(super) fn showing(text: impl Into<String>, media: &[Media]) -> Self {
        Self::User(Said { text: text.into(), shared: 0, media: media.to_vec() })
    }

    /// About how many bytes of it the model reads.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::User(said) => {
                said.text.len() + said.media.iter().map(Media::weight).sum::<usize>()
            }
            Self::Reply(reply) => reply.native.iter().map(|part| part.to_string().len()).sum(),
            Self::Results(results) => results.iter().map(CallResult::size).sum(),
        }
    }
}

impl Said {
    /// The shared start and the rest, if there is text in both.
    pub(super) fn halves(&self) -> Option<(&str, &str)> {
        let (start, rest) = self.text.split_at_checked(self.shared)?;
        [start, rest].iter().all(|half| !half.trim().is_empty()).then_some((start, rest))
    }
}

impl Call {
    pub(super) fn from_text(id: String, name: String, arguments: &str) -> Self {
        let arguments = serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into());
        Self { id, name, arguments }
    }

    /// Some models encode their arguments twice, and some send none for a tool that takes none.
    pub(super) fn object(&self) -> Result<Map<String, Value>, String> {
        match &self.arguments {
            Value::Object(arguments) => Ok(arguments.clone()),
            Value::Null => Ok(Map::new()),
            Value::String(text) if text.trim().is_empty() => Ok(Map::new()),
            Value::String(text) => serde_json::from_str(text)
                .map_err(|error| format!("the arguments are not a valid JSON object: {error}")),
            _ => Err("the arguments must be a JSON object".to_owned()),
        }
    }
}

impl Definition {
    pub(super) fn size(&self) -> usize {
        self.name.len() + self.description.len() + self.parameters.to_string().len()
    }
}

impl CallResult {
    pub(super) fn size(&self) -> usize {
        self.text.len() + self.image.as_deref().map_or(0, Media::weight)
    }

    /// For a wire that has no field to mark a failure.
    pub(super) fn worded(&self) -> String {
        if self.failed { format!("Error: {}", self.text) } else { self.text.clone() }
    }
}

/// The providers' limit on a tool's name.
pub(super) const MAX_NAME_BYTES: usize = 64;

/// `name` in the characters and the length that every provider takes.
pub(super) fn acceptable_name(name: &str) -> String {
    let mut name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        name.insert(0, '_');
    }
    name.truncate(MAX_NAME_BYTES);
    name
}
