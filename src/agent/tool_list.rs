//! The many shapes in which files list their tools.

use serde_json::Value;

use super::Rule;
use crate::support::fields::{FieldError, FieldResult};

const MAX_ENTRIES: usize = 1000;

/// The entries of a list that is written as text. Commas separate them, or else spaces.
pub(crate) fn split(text: &str) -> Result<Vec<String>, String> {
    let mut pieces = split_outside_parentheses(text, |c| matches!(c, ',' | ';' | '\n'))?;
    if pieces.len() == 1 {
        pieces = split_outside_parentheses(text, char::is_whitespace)?;
    }
    // In `Write Edit, Bash` a comma is missing; in `Web Search, Bash` none is.
    let is_known = |word: &&str| word.is_empty() || !matches!(Rule::parse(word), Rule::Named(_));
    let mut entries = Vec::new();
    for piece in pieces {
        let words = split_outside_parentheses(piece, char::is_whitespace)?;
        entries.extend(if words.iter().all(is_known) { words } else { vec![piece] });
    }
    tidy(entries)
}

fn split_outside_parentheses(text: &str, separates: fn(char) -> bool) -> Result<Vec<&str>, String> {
    let mut pieces = Vec::new();
    let (mut depth, mut start) = (0usize, 0);
    for (at, c) in text.char_indices() {
        match c {
            '(' => depth += 1,
            ')' => depth = depth.checked_sub(1).ok_or("has a `)` that closes nothing")?,
            // The space in `Bash (git log:*)` must not turn a pattern into the whole tool.
            ' ' if text[at + 1..].starts_with([' ', '(']) => {}
            _ if depth == 0 && separates(c) => {
                pieces.push(&text[start..at]);
                start = at + c.len_utf8();
            }
            _ => {}
        }
    }
    if depth > 0 {
        return Err("has a `(` that is never closed".to_owned());
    }
    pieces.push(&text[start..]);
    Ok(pieces)
}

fn tidy(pieces: Vec<&str>) -> Result<Vec<String>, String> {
    if pieces.len() > MAX_ENTRIES {
        return Err(format!("has more than {MAX_ENTRIES} entries"));
    }
    let mut entries: Vec<String> = Vec::new();
    for piece in pieces {
        let entry = piece.trim().trim_matches(['"', '\'', '`']);
        if !entry.is_empty() && entries.iter().all(|known| known != entry) {
            entries.push(entry.to_owned());
        }
    }
    Ok(entries)
}

/// What a `tools` value allows (`None` for everything) and what it switches off.
#[derive(Default)]
pub(super) struct ToolList {
    pub(super) allowed: Option<Vec<String>>,
    pub(super) switched_off: Vec<String>,
}

pub(super) fn read(key: &str, value: &Value) -> FieldResult<ToolList> {
    let shape = || "must be a list of tool names, such as `Read, Grep`".to_owned();
    let listed = match value {
        Value::Null => Ok(Vec::new()),
        Value::String(text) => {
            let inner = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
            split(inner.unwrap_or(text))
        }
        // YAML splits `[Agent(a, b)]` at the comma, so the items are joined and split again.
        Value::Array(items) => items
            .iter()
            .filter(|item| !item.is_null())
            .map(|item| item.as_str().ok_or_else(shape))
            .collect::<Result<Vec<_>, _>>()
            .and_then(|items| split(&(items.join(", ") + ","))),
        Value::Object(switches) => {
            let mut list = ToolList::default();
            for (name, switch) in switches {
                if switch.as_bool().ok_or_else(|| FieldError::new(key, shape()))? {
                    list.allowed.get_or_insert_default().push(name.clone());
                } else {
                    list.switched_off.push(name.clone());
                }
            }
            return Ok(list);
        }
        _ => Err(shape()),
    };
    let listed = listed.map_err(|problem| FieldError::new(key, problem))?;
    Ok(ToolList { allowed: Some(listed), switched_off: Vec::new() })
}

/// The tools that `OpenCode`'s `permission` denies, or would ask about when nobody can answer.
pub(super) fn withheld(permission: &Value) -> Vec<String> {
    let allows = |effect: &Value| effect == "allow" || effect == true;
    let mut names = Vec::new();
    match permission {
        Value::String(_) if !allows(permission) => names.push("*".to_owned()),
        Value::Object(tools) => {
            for (tool, effect) in tools {
                match effect {
                    Value::Object(patterns) => {
                        let refused = patterns.iter().filter(|(_, effect)| !allows(effect));
                        names.extend(refused.map(|(pattern, _)| format!("{tool}({pattern})")));
                    }
                    _ if !allows(effect) => names.push(tool.clone()),
                    _ => {}
                }
            }
            // `"*": deny` is the default for the tools that have no entry of their own.
            if let Some(at) = names.iter().position(|name| name == "*") {
                names.remove(at);
                let listed: Vec<_> =
                    tools.keys().filter_map(|name| super::Tool::named(name)).collect();
                let unlisted = super::Tool::ALL.into_iter().filter(|tool| !listed.contains(tool));
                names.extend(unlisted.map(|tool| tool.to_string()));
            }
        }
        Value::Array(rules) => {
            for rule in
                rules.iter().filter(|rule| rule.get("effect").is_some_and(|effect| !allows(effect)))
            {
                let tool = rule["action"].as_str().unwrap_or("*");
                names.push(match rule["resource"].as_str() {
                    Some(pattern) if tool != "*" => format!("{tool}({pattern})"),
                    _ => tool.to_owned(),
                });
            }
        }
        _ => {}
    }
    // There, `edit` is the permission to change files in any way.
    if names.iter().any(|name| name.starts_with("edit")) {
        names.push("write".to_owned());
    }
    names
}
