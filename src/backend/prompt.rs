//! The whole system prompt.

use std::borrow::Cow;

use super::registry::capabilities;
use crate::model::{Instructions, Route, Spec};

/// What tasks share comes first, where a provider can cache it.
pub(crate) fn system_prompt<'a>(spec: &'a Spec, route: &Route) -> Cow<'a, str> {
    let mut parts = Vec::new();
    if capabilities(route).needs_guidance {
        parts.extend(instructions(&spec.guidance.instructions));
    }
    if parts.is_empty() {
        return Cow::Borrowed(&spec.prompt);
    }
    format!("{}\n\n{}", spec.prompt, parts.join("\n\n")).into()
}

fn instructions(files: &[Instructions]) -> Option<String> {
    let quote = |Instructions { name, text }: &Instructions| {
        format!("\n\n<instructions from=\"{name}\">\n{text}\n</instructions>")
    };
    let start = "Follow these standing instructions. Where they disagree, a later one wins, and \
        your own prompt and task win over all of them.";
    (!files.is_empty()).then(|| files.iter().map(quote).fold(start.to_owned(), |all, it| all + &it))
}
