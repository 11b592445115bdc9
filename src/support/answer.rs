//! Picks the JSON out of a model's answer.
//!
//! A wrong pick passes work that was not done, so in doubt there is none.

use serde_json::Value;

/// Some models write their reasoning into the answer. The opening tag may be in their template.
const REASONING_TAGS: [&str; 4] = ["think", "thinking", "thought", "reasoning"];

#[derive(Debug, PartialEq)]
pub(crate) enum NoPick {
    NoJson,
    /// No value fits. This is the last one.
    Unfit(Value),
    /// Values that differ fit, or one is broken or a mere aside.
    Unclear,
}

#[derive(Default)]
struct Candidates {
    /// On lines of their own. `None` is one that is not valid JSON.
    apart: Vec<Option<Value>>,
    in_prose: Vec<Value>,
}

/// What an agent is told when its answer is [`NoPick::Unclear`].
pub(crate) const UNCLEAR: &str = "it is unclear which JSON value is the answer, since they differ, or one is broken or only a remark";

/// The one value that `fits`, among those on lines of their own or else among those in a sentence.
pub(crate) fn pick_json(answer: &str, fits: impl Fn(&Value) -> bool) -> Result<Value, NoPick> {
    let Candidates { mut apart, in_prose } = Candidates::of(answer);
    // A line that is only a number or a quotation is prose, unless that is what was asked for.
    apart.retain(|value| value.as_ref().is_none_or(|value| is_container(value) || fits(value)));
    let (asides, mut values): (Vec<_>, Vec<_>) = in_prose.into_iter().partition(is_aside);
    if !apart.is_empty() {
        let apart: Vec<_> = apart.into_iter().collect::<Option<_>>().ok_or(NoPick::Unclear)?;
        if apart.iter().all(is_aside) {
            // An empty list below `Skipped:` must not outrank the real one.
            values.extend(apart);
        } else {
            values = apart;
        }
    }
    let mut fitting = values.iter().enumerate().filter(|(_, value)| fits(value));
    match fitting.next() {
        Some((at, first)) if fitting.all(|(_, other)| other == first) => Ok(values.swap_remove(at)),
        Some(_) => Err(NoPick::Unclear),
        None if values.is_empty() && asides.iter().any(fits) => Err(NoPick::Unclear),
        None => Err(values.pop().map_or(NoPick::NoJson, NoPick::Unfit)),
    }
}

fn is_container(value: &Value) -> bool {
    value.is_array() || value.is_object()
}

/// In a sentence, `[ ]` is a check box, `[1]` a footnote, and `[]` or `{}` a remark.
fn is_aside(value: &Value) -> bool {
    match value {
        Value::Array(items) => matches!(items[..], [] | [Value::Number(_)]),
        other => other.as_object().is_some_and(serde_json::Map::is_empty),
    }
}

impl Candidates {
    /// One pass, in which nothing inside a value, whole or broken, is a value itself.
    fn of(answer: &str) -> Self {
        let mut found = Self::default();
        let mut in_reasoning = tag_at(answer.trim_start(), "<").is_some();
        let mut may_be_reasoning = true;
        let (mut rest, mut starts_line, mut previous) = (answer, true, ' ');
        while let Some(first) = rest.chars().next() {
            let mut length = first.len_utf8();
            // `rows["a"]` and `String[]` are code.
            let is_index = previous.is_ascii_alphanumeric() && first == '[';
            // A tag that is only quoted must not wipe out the answer before it.
            let ends_reasoning = |tag: &usize| {
                in_reasoning || (may_be_reasoning && rest[*tag..].starts_with(['\r', '\n']))
            };
            if let Some(tag) = tag_at(rest, "</").filter(ends_reasoning) {
                (found, starts_line, previous) = (Self::default(), true, ' ');
                (in_reasoning, may_be_reasoning) = (false, false);
                rest = &rest[tag..];
                continue;
            } else if (matches!(first, '{' | '[') && !is_index)
                || (starts_line && !first.is_whitespace() && !is_decoration(first))
            {
                let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
                if let Some(Ok(value)) = values.next() {
                    length = values.byte_offset();
                    if starts_line && ends_line(&rest[length..]) {
                        found.apart.push(Some(value));
                    } else if is_container(&value) {
                        found.in_prose.push(value);
                    }
                } else if let Some(broken) = broken_json(rest) {
                    length = broken;
                    if starts_line && ends_line(&rest[length..]) {
                        found.apart.push(None);
                    }
                }
            }
            starts_line = first == '\n' || (starts_line && is_decoration(first));
            (previous, rest) = (first, &rest[length..]);
        }
        if in_reasoning { Self::default() } else { found }
    }
}

fn is_decoration(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\r' | '`' | '*')
}

fn ends_line(rest: &str) -> bool {
    rest.trim_start_matches(is_decoration).chars().next().is_none_or(|next| next == '\n')
}

/// The length of a reasoning tag that opens `text` with `opening`.
fn tag_at(text: &str, opening: &str) -> Option<usize> {
    let rest = text.strip_prefix(opening)?;
    let closes = |tag: &&str| rest.strip_prefix(*tag).is_some_and(|rest| rest.starts_with('>'));
    REASONING_TAGS.into_iter().find(closes).map(|tag| opening.len() + tag.len() + 1)
}

/// The length of what opens like JSON: up to its closing bracket, or to the end of its block.
fn broken_json(text: &str) -> Option<usize> {
    let inside = text.strip_prefix(['{', '['])?.trim_start();
    if !inside.starts_with(['"', '\'', '{', '[']) && !inside.starts_with("//") {
        return None;
    }
    let mut depth = 0usize;
    let end = text.char_indices().find_map(|(at, c)| {
        match c {
            '{' | '[' => depth += 1,
            '}' | ']' => depth -= 1,
            _ if text[at..].starts_with("\n```") || tag_at(&text[at..], "</").is_some() => {
                return Some(at);
            }
            _ => {}
        }
        (depth == 0).then_some(at + 1)
    });
    Some(end.unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::support::seeded())]

        #[test]
        fn no_remark_or_reasoning_takes_the_place_of_the_answer(
            before in "([a \n\\[\\]{}\",:é`1]|<think>){0,20}",
            after in "([a \\[\\]{}\",:é`1]){0,20}",
            is_reasoning: bool,
        ) {
            let tag = if is_reasoning { "</think>" } else { "" };
            let answer = format!("{before}{tag}\n[\"x\", \"</think>\"]\nSee {after}");
            let picked = pick_json(&answer, Value::is_array);
            if is_reasoning {
                prop_assert_eq!(picked, Ok(json!(["x", "</think>"])));
            } else if let (Ok(value), false) = (picked, before.contains(['[', '{'])) {
                prop_assert_eq!(value, json!(["x", "</think>"]));
            }
        }
    }
}
