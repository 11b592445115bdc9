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
    /// Values contradict each other, or the only one is broken or a mere aside.
    Unclear,
}

/// What an agent is told when its answer is [`NoPick::Unclear`].
pub(crate) const UNCLEAR: &str = "it is unclear which JSON value is the answer, since they differ, or one is broken or only a remark";

/// A part of an answer that is JSON, or opens like it.
struct Candidate<'a> {
    text: &'a str,
    /// `None` if it is not valid.
    value: Option<Value>,
    /// It stands on lines of its own.
    is_apart: bool,
    /// No word follows it.
    is_closing: bool,
}

/// The one value that `fits`, among those on lines of their own or else among those in a sentence.
pub(crate) fn pick_json(answer: &str, fits: impl Fn(&Value) -> bool) -> Result<Value, NoPick> {
    let mut all = candidates(answer);
    // A line that is only a number or a quotation is prose, unless that is what was asked for.
    all.retain(|found| found.value.as_ref().is_none_or(|value| is_container(value) || fits(value)));
    let (asides, all): (Vec<_>, Vec<_>) = all.into_iter().partition(Candidate::is_aside);
    // An empty list below `Skipped:` must not outrank the real one.
    let is_any_apart =
        all.iter().any(|found| found.is_apart && !found.value.as_ref().is_some_and(is_hollow));
    let leads = |found: &Candidate| found.is_apart || !is_any_apart;
    let fitting = |found: &Candidate| found.value.clone().filter(&fits);

    let mut leading = all.iter().enumerate().filter(|(_, found)| leads(found));
    let Some((place, picked)) = leading.find_map(|(at, found)| Some((at, fitting(found)?))) else {
        let is_broken = all.iter().any(|found| found.is_apart && found.value.is_none());
        let last = all.into_iter().filter(leads).filter_map(|found| found.value).next_back();
        return Err(match last {
            _ if is_broken => NoPick::Unclear,
            Some(value) => NoPick::Unfit(value),
            None if asides.iter().any(|aside| fitting(aside).is_some()) => NoPick::Unclear,
            None => NoPick::NoJson,
        });
    };
    let contradicts = |(at, other): (usize, &Candidate)| match &other.value {
        Some(value) if *value == picked => false,
        Some(value) if leads(other) && fits(value) => true,
        // What does not fit and comes first is a template, or a draft.
        Some(_) if at < place => false,
        _ => (leads(other) || (other.is_closing && picked.is_object())) && other.resembles(&picked),
    };
    if all.iter().enumerate().any(contradicts) { Err(NoPick::Unclear) } else { Ok(picked) }
}

fn is_container(value: &Value) -> bool {
    value.is_array() || value.is_object()
}

fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Array(items) => matches!(items[..], [] | [Value::Number(_)]),
        other => other.as_object().is_some_and(|fields| fields.values().all(is_hollow)),
    }
}

impl Candidate<'_> {
    /// In a sentence, `[ ]` is a check box, `[1]` a footnote, and `[]` or `{}` a remark.
    fn is_aside(&self) -> bool {
        let has_keys = |value: &Value| value.as_object().is_some_and(|fields| !fields.is_empty());
        !self.is_apart && self.value.as_ref().is_some_and(|it| is_hollow(it) && !has_keys(it))
    }

    /// Whether this may be another try at `picked`: an object with one of its keys, or a broken list.
    fn resembles(&self, picked: &Value) -> bool {
        match (picked, &self.value) {
            (Value::Object(fields), Some(other)) => {
                fields.keys().any(|key| other.get(key).is_some())
            }
            (_, Some(_)) => false,
            (Value::Object(fields), None) if !is_hollow(picked) => {
                let words = self.text.split(['"', '\'', '{', ',', ':']);
                words.map(str::trim).any(|word| fields.contains_key(word))
            }
            (Value::Array(_), None) if !is_hollow(picked) => self.text.starts_with('['),
            (_, None) => true,
        }
    }
}

/// One pass, in which nothing inside a value, whole or broken, is a value itself.
fn candidates(answer: &str) -> Vec<Candidate<'_>> {
    let mut found = Vec::new();
    // How many candidates came before the reasoning that is now open.
    let mut reasoning = None;
    let mut may_be_reasoning = true;
    let closing = answer.trim_end_matches(|c: char| !c.is_alphanumeric()).len();
    let (mut at, mut starts_line, mut in_code_span) = (0, true, false);
    while let (before, rest) = answer.split_at(at)
        && let Some(first) = rest.chars().next()
    {
        let mut length = first.len_utf8();
        // A tag that is only quoted must not wipe out the answer before it.
        let ends_reasoning = |tag: &usize| {
            reasoning.is_some() || (may_be_reasoning && rest[*tag..].starts_with(['\r', '\n']))
        };
        if let Some(tag) = tag_at(rest, "</").filter(ends_reasoning) {
            found.truncate(reasoning.take().unwrap_or(0));
            (at, starts_line, in_code_span, may_be_reasoning) = (at + tag, true, false, false);
            continue;
        } else if starts_line && !in_code_span && tag_at(rest, "<").is_some() {
            reasoning = reasoning.or(Some(found.len()));
        } else if (starts_line && !first.is_whitespace() && !is_decoration(first))
            || (matches!(first, '{' | '[') && !is_code(before, rest, in_code_span))
        {
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
            let value = values.next().and_then(Result::ok);
            let end = match value {
                Some(_) => Some(values.byte_offset()),
                None => broken_json(rest, starts_line),
            };
            if let Some(end) = end {
                length = end;
                let is_apart = starts_line && ends_line(&rest[end..]);
                if is_apart || value.as_ref().is_none_or(is_container) {
                    let is_closing = at + end >= closing;
                    found.push(Candidate { text: &rest[..end], value, is_apart, is_closing });
                }
            }
        }
        starts_line = first == '\n' || (starts_line && is_decoration(first));
        in_code_span = first != '\n' && in_code_span != (first == '`' && !before.ends_with('`'));
        at += length;
    }
    // Reasoning that was cut off holds no answer either.
    found.truncate(reasoning.unwrap_or(found.len()));
    found
}

/// Whether the bracket that opens `rest` is part of code: `rows["a"]`, `args = ["-a"]` or `'{'`.
fn is_code(before: &str, rest: &str, in_code_span: bool) -> bool {
    let previous = before.chars().next_back().unwrap_or(' ');
    let word = before.trim_end_matches(' ');
    (previous.is_ascii_alphanumeric() && rest.starts_with('['))
        || (matches!(previous, '"' | '\'') && rest[1..].starts_with(previous))
        || word.ends_with('=')
        || (in_code_span && !word.trim_end_matches("json").ends_with('`'))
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
fn broken_json(text: &str, starts_line: bool) -> Option<usize> {
    let inside = text.strip_prefix(['{', '['])?.trim_start();
    // Past one more bracket only: `[[bin]]` is TOML, and a long run of them is read once.
    let innermost = inside.strip_prefix(['{', '[']).unwrap_or(inside).trim_start();
    let after_word = innermost.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
    let is_nested = inside.len() > innermost.len();
    let opens_like_json = innermost.starts_with(['"', '\''])
        || innermost.starts_with("//")
        || (text.starts_with('{') && after_word.starts_with(':'))
        || (is_nested && !innermost.starts_with(char::is_alphabetic));
    if !opens_like_json {
        return None;
    }
    // A bracket in a sentence may never be closed, and must not swallow the lines below.
    let mut is_in_sentence = !starts_line;
    let mut depth = 0usize;
    let end = text.char_indices().find_map(|(at, c)| {
        match c {
            '{' | '[' => depth += 1,
            '}' | ']' => depth -= 1,
            '\n' if is_in_sentence => {
                is_in_sentence = false;
                if !text[..at].trim_end().ends_with(['{', '[', ',']) {
                    return Some(at);
                }
            }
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
