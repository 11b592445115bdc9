//! What a JSON Schema says of a field, so that a mistake in a reference is found before the run.
//!
//! Only what the schema rules out is refused. Where it is silent, the run has to tell.

use anyhow::{Result, bail};
use serde_json::Value;

use super::fault::ResolveFault;
use crate::model::{Template, Test, equals, parse_number};
use crate::support::text::{is_spelling, suggest};

/// A schema may refer to itself.
const MAX_ALTERNATIVES: usize = 256;

/// The parts of a schema that may describe one value. With none, it can be anything.
pub(super) struct Shape<'a> {
    root: &'a Value,
    alternatives: Vec<&'a Value>,
}

impl<'a> Shape<'a> {
    /// That of the field at `path`, which is empty for the whole. `written` is what errors call it.
    pub(super) fn of(schema: &'a Value, path: &str, written: &str) -> Result<Self> {
        Self::new(schema, vec![schema]).below(path, written)
    }

    fn new(root: &'a Value, mut alternatives: Vec<&'a Value>) -> Self {
        let mut next = 0;
        while let Some(&schema) = alternatives.get(next) {
            let referred = schema["$ref"].as_str().map(|to| root.pointer(to.strip_prefix('#')?));
            if referred == Some(None) || alternatives.len() > MAX_ALTERNATIVES {
                return Self { root, alternatives: Vec::new() };
            }
            let lists = ["anyOf", "oneOf", "allOf"].map(|key| schema[key].as_array());
            let branches = ["then", "else"].map(|key| schema.get(key));
            alternatives.extend(lists.into_iter().flatten().flatten());
            alternatives.extend(branches.into_iter().flatten().chain(referred.flatten()));
            next += 1;
        }
        Self { root, alternatives }
    }

    fn below(self, path: &str, written: &str) -> Result<Self> {
        if path.is_empty() {
            return Ok(self);
        }
        let (name, rest) = match path.split_once('.') {
            Some(parts) if self.members(path).is_empty() => parts,
            _ => (path, ""),
        };
        let members = self.members(name);
        if members.is_empty() && self.rules_out(name) {
            let fields: Vec<_> = self.properties().map(|(name, _)| name.clone()).collect();
            let written = written.to_owned();
            if fields.is_empty() {
                bail!(ResolveFault::NoFields { written, name: name.to_owned() });
            }
            let suggestion = suggest(name, fields.iter().map(String::as_str));
            bail!(ResolveFault::UnknownField {
                written,
                name: name.to_owned(),
                suggestion,
                fields
            });
        }
        Self::new(self.root, members).below(rest, written)
    }

    fn properties(&self) -> impl Iterator<Item = (&'a String, &'a Value)> {
        self.alternatives.iter().filter_map(|schema| schema["properties"].as_object()).flatten()
    }

    fn members(&self, name: &str) -> Vec<&'a Value> {
        let named = self.properties().filter(|(key, _)| is_spelling(key, name));
        let lists = self.alternatives.iter().filter(|it| it.get("prefixItems").is_none());
        let items = lists.filter_map(|schema| schema.get("items"));
        let items = items.filter(|_| name.parse::<usize>().is_ok());
        named.map(|(_, member)| member).chain(items).collect()
    }

    fn rules_out(&self, name: &str) -> bool {
        let allows = |schema: &&Value| {
            schema["required"].as_array().is_some_and(|names| names.contains(&name.into()))
                || schema.get("patternProperties").is_some()
                || schema["additionalProperties"].is_object()
                || (types(schema).contains(&"array") && name.parse::<usize>().is_ok())
        };
        let kinds: Vec<_> = self.alternatives.iter().flat_map(|schema| types(schema)).collect();
        let is_no_object = !kinds.is_empty() && !kinds.contains(&"object");
        (self.properties().next().is_some() || is_no_object)
            && !self.alternatives.iter().any(allows)
    }

    /// Fails if the test compares with a value that the field cannot have.
    pub(super) fn check(&self, test: &Test<String>) -> Result<()> {
        let (mut listed, mut kinds) = (Vec::new(), Vec::new());
        for schema in &self.alternatives {
            match (schema["enum"].as_array(), schema.get("const")) {
                (Some(values), _) => listed.extend(values),
                (_, Some(value)) => listed.push(value),
                _ => kinds.extend(types(schema)),
            }
        }
        let fits = |written: &str| {
            let is_of = |kind: &&str| match *kind {
                "number" | "integer" => parse_number(written).is_some(),
                _ if test.operator.is_ordering() => *kind == "string",
                "boolean" => matches!(written, "true" | "false"),
                "null" => written == "null",
                "array" => written.starts_with('['),
                "object" => written.starts_with('{'),
                _ => true,
            };
            let is_listed = |value: &&Value| {
                if test.operator.is_ordering() {
                    parse_number(&Template::spell(value)).is_some()
                } else {
                    equals(value, written) == Some(true)
                }
            };
            kinds.iter().any(is_of) || listed.iter().any(is_listed)
        };
        let says_nothing = listed.is_empty() && kinds.is_empty();
        let Some(value) = test.values.iter().find(|value| !says_nothing && !fits(value)) else {
            return Ok(());
        };
        let listed: Vec<_> =
            listed.into_iter().map(|it| Template::spell(it).into_owned()).collect();
        let suggestion = suggest(value, listed.iter().map(String::as_str));
        let kinds = kinds.into_iter().map(|kind| format!("any {kind}"));
        bail!(ResolveFault::ImpossibleValue {
            operand: test.operand.clone(),
            value: value.clone(),
            suggestion,
            values: listed.into_iter().chain(kinds).collect(),
        })
    }
}

fn types(schema: &Value) -> Vec<&str> {
    let several = schema["type"].as_array().into_iter().flatten();
    several.chain([&schema["type"]]).filter_map(Value::as_str).collect()
}
