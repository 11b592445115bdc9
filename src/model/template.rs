//! Placeholders. The user's text is scanned once, and what is put in is never scanned.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::text::fold_key;

const ANGLED_PREVIOUS: &str = "<previous>";
const MAX_NAME_BYTES: usize = 200;

/// Something that is known only once the run is under way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Slot {
    Previous,
    Step(StepRef),
    /// All that the steps have changed so far.
    Diff,
    /// The element of an `each` step, or one of its fields.
    Item(Option<String>),
}

/// The answers of another node, or of one task in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StepRef {
    /// The id that names them.
    #[serde(default)]
    pub(crate) id: String,
    pub(crate) node: usize,
    pub(crate) element: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) field: Option<String>,
    /// It is blank if the step was not needed, or the field is missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_optional: bool,
    /// From outside a loop, it means the last round that has run the step, back to this node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) since: Option<usize>,
}

impl fmt::Display for StepRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "steps.{}", self.id)?;
        self.field.iter().try_for_each(|field| write!(f, ".{field}"))?;
        f.write_str(if self.is_optional { "?" } else { "" })
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Previous => f.write_str(ANGLED_PREVIOUS),
            Self::Step(step) => write!(f, "{{{step}}}"),
            Self::Diff => f.write_str("{steps.diff}"),
            Self::Item(None) => f.write_str("{item}"),
            Self::Item(Some(field)) => write!(f, "{{item.{field}}}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Part {
    Text(String),
    Slot(Slot),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Template(Vec<Part>);

impl Template {
    pub(crate) fn literal(text: String) -> Self {
        Self(vec![Part::Text(text)])
    }

    /// The task is whatever arrives on stdin.
    pub(crate) fn stdin() -> Self {
        Self(vec![Part::Slot(Slot::Previous)])
    }

    /// `meaning` says what a name in braces is: plain text, a part, or a mistake.
    /// `{{name}}` gives `{name}` wherever `{name}` would not be plain text.
    pub(crate) fn parse<E>(
        text: &str,
        mut meaning: impl FnMut(&str) -> Result<Option<Part>, E>,
    ) -> Result<Self, E> {
        let mut template = Self::default();
        let mut rest = text;
        while let Some(at) = rest.find(['{', '<']) {
            template.push_text(&rest[..at]);
            rest = &rest[at..];
            let escaped = enclosed(rest, "{{", "}}")
                .filter(|name| *name == "previous" || !matches!(meaning(name), Ok(None)));
            let (part, length) = if let Some(name) = escaped {
                (Some(Part::Text(format!("{{{name}}}"))), name.len() + 4)
            } else if rest.starts_with(ANGLED_PREVIOUS) {
                (Some(Part::Slot(Slot::Previous)), ANGLED_PREVIOUS.len())
            } else {
                match enclosed(rest, "{", "}") {
                    Some(name @ "previous") => (Some(Part::Slot(Slot::Previous)), name.len() + 2),
                    Some(name) => (meaning(name)?, name.len() + 2),
                    None => (None, 0),
                }
            };
            let length = if part.is_some() { length } else { 1 };
            match part {
                Some(Part::Text(text)) => template.push_text(&text),
                Some(slot) => template.0.push(slot),
                None => template.push_text(&rest[..1]),
            }
            rest = &rest[length..];
        }
        template.push_text(rest);
        template.0.shrink_to_fit();
        Ok(template)
    }

    fn push_text(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Part::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.0.push(Part::Text(text.to_owned())),
        }
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.0.iter().filter_map(|part| match part {
            Part::Slot(slot) => Some(slot),
            Part::Text(_) => None,
        })
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = &StepRef> {
        self.slots().filter_map(|slot| if let Slot::Step(step) = slot { Some(step) } else { None })
    }

    /// The bytes of its own text.
    pub(crate) fn size(&self) -> usize {
        self.0.iter().map(|part| if let Part::Text(text) = part { text.len() } else { 0 }).sum()
    }

    pub(crate) fn uses(&self, slot: &Slot) -> bool {
        self.slots().any(|used| used == slot)
    }

    pub(crate) fn render<'a, E>(
        &self,
        mut fill: impl FnMut(&Slot) -> Result<Cow<'a, str>, E>,
    ) -> Result<String, E> {
        let mut text = String::new();
        for part in &self.0 {
            match part {
                Part::Text(piece) => text += piece,
                Part::Slot(slot) => text += &fill(slot)?,
            }
        }
        Ok(text)
    }

    /// The text, with the slots that cannot be filled yet shown by name.
    pub(crate) fn preview(&self, previous: Option<&str>) -> String {
        let Ok(text) = self.render(|slot| {
            let known = previous.filter(|_| *slot == Slot::Previous);
            Ok::<_, std::convert::Infallible>(
                known.map_or_else(|| slot.to_string().into(), Cow::Borrowed),
            )
        });
        text
    }

    /// The member that `path` names, as in `title`, `author.login` or `labels.0.name`.
    pub(crate) fn field<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
        let member = |value: &'a Value, name: &str| match value {
            Value::Object(members) => members.get(name).or_else(|| {
                let name = fold_key(name);
                members.iter().find(|(key, _)| fold_key(key) == name).map(|(_, member)| member)
            }),
            Value::Array(members) => members.get(name.parse::<usize>().ok()?),
            _ => None,
        };
        member(value, path).or_else(|| {
            let (first, rest) = path.split_once('.')?;
            // As with `"assignee": null`, whose `login` is as empty as it is.
            let inner = member(value, first)?;
            if inner.is_null() { Some(inner) } else { Self::field(inner, rest) }
        })
    }

    /// A JSON value as it goes into a task: text as it is, anything else as JSON.
    pub(crate) fn spell(value: &Value) -> Cow<'_, str> {
        value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
    }
}

/// Whether the text in braces looks meant as a name, unlike `"a":1` or ` x `.
pub(crate) fn is_name(name: &str) -> bool {
    // A column's name may end in its unit, as in `Size (KB)`.
    let name = name
        .strip_suffix(')')
        .and_then(|rest| rest.split_once(" ("))
        .map_or(name, |(start, _)| start);
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && !name.ends_with(' ')
        && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | '.' | ' '))
}

fn enclosed<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    let inside = text.strip_prefix(open)?;
    let end =
        inside.bytes().take(MAX_NAME_BYTES).position(|byte| matches!(byte, b'{' | b'}' | b'\n'))?;
    (end > 0 && inside[end..].starts_with(close)).then(|| &inside[..end])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::support::seeded())]

        #[test]
        fn text_without_placeholders_is_unchanged(text in "[{}<>a-c€\"$& \n]{0,40}") {
            prop_assert_eq!(Template::parse(&text, |_| anyhow::Ok(None)).unwrap().preview(Some("x")), text);
        }

        #[test]
        fn what_is_put_in_is_not_scanned(
            pieces in prop::collection::vec("[a<>$&}€]{0,5}[a ]", 4),
            value in "(<previous>|\\{previous\\}|\\{x\\}|\\$&|\\{\\{|é){0,4}",
        ) {
            let [a, b, c, d] = &pieces[..] else { unreachable!() };
            let text = format!("{a}<previous>{b}{{previous}}{c}{{x}}{d}{{{{x}}}}");
            let template = Template::parse(&text, |name| anyhow::Ok((name == "x").then(|| Part::Text(value.clone())))).unwrap();
            prop_assert_eq!(template.preview(Some(&value)), format!("{a}{value}{b}{value}{c}{value}{d}{{x}}"));
        }
    }
}
