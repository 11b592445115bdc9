//! The whole system prompt.

use std::borrow::Cow;

use super::registry::capabilities;
use crate::model::{Instructions, Route, Skill, Spec};

/// What tasks share comes first, where a provider can cache it.
pub(crate) fn system_prompt<'a>(spec: &'a Spec, route: &Route) -> Cow<'a, str> {
    let mut parts = Vec::new();
    if capabilities(route).needs_guidance {
        parts.extend(instructions(&spec.guidance.instructions));
        parts.extend(skills(spec.guidance.skills_for(&route.grant)));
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

fn skills(skills: &[Skill]) -> Option<String> {
    let line = |skill: &Skill| Some(format!("\n- {}: {}", skill.name, skill.summary.as_ref()?));
    let lines: String = skills.iter().filter_map(line).collect();
    (!lines.is_empty()).then(|| {
        format!("If one of these skills fits the task, load it with the `skill` tool first:{lines}")
    })
}
