//! The many shapes in which files list their tools.

use indexmap::IndexSet;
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
    /// `OpenCode`'s map, which switches some tools off and leaves on those that it does not name.
    pub(super) is_open: bool,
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
            list.is_open = !list.switched_off.is_empty() && !switches.contains_key("*");
            // With `"*": false`, those that are `true` are all that there is.
            if let Some(at) = list.switched_off.iter().position(|name| name == "*") {
                list.switched_off.remove(at);
                list.allowed.get_or_insert_default();
            }
            return Ok(list);
        }
        _ => Err(shape()),
    };
    let listed = listed.map_err(|problem| FieldError::new(key, problem))?;
    Ok(ToolList { allowed: Some(listed), ..ToolList::default() })
}

/// The entries with each of Copilot's groups of tools spelt out, as GitHub's reference has them.
pub(super) fn expand_copilot_groups(entries: &[String]) -> Vec<String> {
    let members = |entry: &String| {
        let group: &[&str] = match entry.to_lowercase().trim_end_matches("/*") {
            // Spelt as Claude Code's one tool, it is taken to mean no more.
            _ if entry == "Edit" => &["Edit"],
            "read" => &["Read"],
            "edit" => &["Edit", "Write"],
            "search" => &["Grep", "Glob"],
            "web" => &["WebFetch", "WebSearch"],
            "execute" | "powershell" => &["Bash"],
            // It finds code and gives it to the model, which here takes all three.
            "codebase" | "search/codebase" => &["Read", "Grep", "Glob"],
            _ => return vec![entry.clone()],
        };
        group.iter().map(|name| (*name).to_owned()).collect()
    };
    entries.iter().flat_map(members).collect::<IndexSet<_>>().into_iter().collect()
}
