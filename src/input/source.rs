//! The text of a pipeline, which can say where any of its values is written.

use std::fmt::Display;
use std::ops::Range;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use crate::support::text::fold_key;
use crate::support::yaml::{self, Node, Rules};

/// The keys and positions that lead from the top of a file to a value.
#[derive(Clone, Default)]
pub(crate) struct Spot(Vec<String>);

impl Spot {
    pub(crate) fn below(&self, key: impl Display) -> Self {
        Self(self.0.iter().cloned().chain([key.to_string()]).collect())
    }
}

#[derive(Clone, Copy)]
pub(super) enum Syntax {
    Yaml,
    Json,
    /// JSON values one after another, which count as a list.
    JsonValues,
}

/// Places are worked out only for an error, so a file without one pays nothing for them.
pub(crate) struct Source {
    pub(super) name: String,
    pub(super) text: String,
    pub(super) syntax: Syntax,
}

/// Where a value's key starts, and the value itself, in bytes.
type Extent = (usize, Range<usize>);

impl Source {
    /// `FILE:LINE:COLUMN` of `word` in the value, or else of its key. A key that is missing is
    /// placed at what should hold it.
    pub(crate) fn place(&self, spot: &Spot, word: Option<&str>) -> String {
        let (key, value) = match self.syntax {
            Syntax::Yaml => self.in_yaml(&spot.0),
            Syntax::Json | Syntax::JsonValues => self.in_json(&spot.0),
        }
        .unwrap_or_default();
        let find = |word| Some(value.start + self.text.get(value.clone())?.find(word)?);
        let before = self.text.get(..word.and_then(find).unwrap_or(key)).unwrap_or_default();
        let start_of_line = before.rsplit(['\n', '\r']).next().unwrap_or_default();
        let line = 1 + before.matches('\n').count().max(before.matches('\r').count());
        format!("{}:{line}:{}", self.name, start_of_line.chars().count() + 1)
    }

    fn in_yaml(&self, path: &[String]) -> Option<Extent> {
        let root = yaml::parse(&self.text, Rules { growth: usize::MAX, repeats: true }).ok()?;
        let mut node: &Node = &root;
        for part in path {
            let in_list = || node.as_list()?.get(part.parse::<usize>().ok()?);
            let in_map = || member(node.as_map()?, part).map(|(_, value)| value);
            let Some(inner) = in_list().or_else(in_map) else { break };
            node = inner;
        }
        Some((node.key_start, node.span.clone()))
    }

    fn in_json(&self, path: &[String]) -> Option<Extent> {
        let start = |value: &RawValue| value.get().as_ptr().addr() - self.text.as_ptr().addr();
        let (number, path) = match (self.syntax, path) {
            (Syntax::JsonValues, [number, rest @ ..]) => (number.parse().ok()?, rest),
            _ => (0, path),
        };
        let mut values = serde_json::Deserializer::from_str(&self.text).into_iter::<&RawValue>();
        let mut value = values.nth(number)?.ok()?;
        let mut key = start(value);
        for part in path {
            let list: Vec<&RawValue> = serde_json::from_str(value.get()).unwrap_or_default();
            let map: IndexMap<String, _> = serde_json::from_str(value.get()).unwrap_or_default();
            if let Some(inner) = part.parse().ok().and_then(|at: usize| list.get(at)) {
                (value, key) = (inner, start(inner));
            } else if let Some((name, inner)) = member(&map, part) {
                value = *inner;
                key = self.text[..start(value)].rfind(&format!("\"{name}\"")).unwrap_or(key);
            } else {
                break;
            }
        }
        Some((key, start(value)..start(value) + value.get().len()))
    }
}

fn member<'a, T>(map: &'a IndexMap<String, T>, key: &str) -> Option<(&'a String, &'a T)> {
    let folded = fold_key(key);
    map.get_key_value(key).or_else(|| map.iter().find(|(name, _)| fold_key(name) == folded))
}
