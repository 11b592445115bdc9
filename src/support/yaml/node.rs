//! A parsed value, and what it means as settings or as data.

use std::ops::Range;
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::Value;

use crate::support::text::fold_key;

/// The keys whose values are sentences, in which `#42` is no comment.
const PROSE_KEYS: [&str; 4] = ["task", "message", "description", "prompt"];
/// The keys whose values are passed on as JSON, in which a number must stay one.
const JSON_KEYS: [&str; 5] = ["params", "schema", "parameters", "prices", "metadata"];

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) line: usize,
    /// Its bytes in the text, and where its key starts if it has one.
    pub(crate) span: Range<usize>,
    pub(crate) key_start: usize,
    pub(super) content: Rc<Content>,
}

#[derive(Debug)]
pub(super) enum Content {
    /// `tail` is what follows on the line and may be text, such as ` #42`.
    Plain {
        text: String,
        tail: String,
    },
    Quoted(String),
    List(Vec<Node>),
    Map(IndexMap<String, Node>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reading {
    /// By the rules of YAML alone.
    Json,
    /// `3.10` is as likely a version as a quantity, so it is text until a setting wants a number.
    Setting,
    /// The same with the keys that only a pipeline has.
    Pipeline,
    Prose,
    /// Everything as it was typed.
    Data,
}

impl Node {
    pub(super) fn empty() -> Self {
        let content = Content::Plain { text: String::new(), tail: String::new() };
        Self { line: 1, span: 0..0, key_start: 0, content: Rc::new(content) }
    }

    pub(crate) fn as_list(&self) -> Option<&[Self]> {
        if let Content::List(list) = &*self.content { Some(list) } else { None }
    }

    pub(crate) fn as_map(&self) -> Option<&IndexMap<String, Self>> {
        if let Content::Map(map) = &*self.content { Some(map) } else { None }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(&*self.content, Content::Plain { text, .. } if typed(text).is_null())
    }

    pub(crate) fn to_json(&self) -> Value {
        self.read(Reading::Json)
    }

    pub(crate) fn to_settings(&self) -> Value {
        self.read(Reading::Setting)
    }

    pub(crate) fn to_pipeline(&self) -> Value {
        self.read(Reading::Pipeline)
    }

    pub(crate) fn to_data(&self) -> Value {
        self.read(Reading::Data)
    }

    fn read(&self, reading: Reading) -> Value {
        match &*self.content {
            Content::Quoted(text) => text.as_str().into(),
            Content::Plain { text, tail } => reading.plain(text, tail),
            Content::List(list) => list.iter().map(|node| node.read(reading)).collect(),
            Content::Map(map) => {
                map.iter().map(|(key, node)| (key, node.read(reading.below(key)))).collect()
            }
        }
    }
}

impl Reading {
    fn below(self, key: &str) -> Self {
        match (self, &*fold_key(key)) {
            (Self::Json | Self::Data, _) => self,
            (_, key) if JSON_KEYS.contains(&key) => Self::Json,
            (_, key) if PROSE_KEYS.contains(&key) => Self::Prose,
            (Self::Pipeline, "approve" | "stdin") => Self::Prose,
            (Self::Pipeline, "env" | "inputs") => Self::Data,
            (Self::Pipeline, _) => self,
            _ => Self::Setting,
        }
    }

    fn plain(self, text: &str, tail: &str) -> Value {
        match (self, typed(text)) {
            (Self::Prose | Self::Data, _) if !tail.is_empty() => {
                format!("{text}{tail}").trim_start().into()
            }
            (Self::Prose, Value::Number(_)) => text.into(),
            (Self::Data, Value::Number(number)) if number.to_string() != text => text.into(),
            (Self::Setting | Self::Pipeline, Value::Number(_))
                if text.contains('.') && text.ends_with('0') =>
            {
                text.into()
            }
            (_, value) => value,
        }
    }
}

fn typed(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => (text.parse::<serde_yaml::Number>().ok())
            .and_then(|number| serde_json::to_value(number).ok())
            .filter(Value::is_number)
            .unwrap_or_else(|| text.into()),
    }
}
