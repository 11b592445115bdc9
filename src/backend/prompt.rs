//! The whole system prompt.

use std::borrow::Cow;

use super::capabilities::Confined;
use super::registry::capabilities;
use crate::model::{Instructions, Route, Sandbox, Skill, Spec};

/// What tasks share comes first, where a provider can cache it.
pub(crate) fn system_prompt<'a>(spec: &'a Spec, route: &Route) -> Cow<'a, str> {
    let mut parts = Vec::new();
    if capabilities(route).needs_guidance {
        parts.extend(instructions(&spec.guidance.instructions));
        parts.extend(skills(spec.guidance.skills_for(&route.grant)));
    }
    parts.extend(spec.sandbox.as_ref().and_then(|it| sandbox(it, capabilities(route).confined)));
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

fn sandbox(Sandbox { allows_network, writable }: &Sandbox, confined: Confined) -> Option<String> {
    let places: String =
        writable.iter().flat_map(|it| [", ".into(), it.to_string_lossy()]).collect();
    let is_offline = !allows_network && confined != Confined::Writes;
    let (offline, flag) =
        if is_offline { (" They have no network.", " or --allow-network") } else { ("", "") };
    (confined != Confined::Nothing).then(|| {
        format!(
            "You are in a sandbox. Your commands can write only in the working directory{places} and \
             $TMPDIR.{offline} Do not try to get around that. If the task needs more, say so: the \
             user can pass --writable DIR{flag}."
        )
    })
}
