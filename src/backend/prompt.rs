//! The whole system prompt.

use std::borrow::Cow;

use super::capabilities::{Confined, MemoryAccess};
use super::registry::capabilities;
use crate::model::{Instructions, Memory, Route, Sandbox, Skill, Spec};
use crate::support::files::{self, MIB};
use crate::support::text::head;

/// Of a memory's index, as in Claude Code.
const INDEX_LINES: usize = 200;
const INDEX_BYTES: usize = 25_000;

/// What tasks share comes first, where a provider can cache it.
pub(crate) fn system_prompt<'a>(
    spec: &'a Spec,
    route: &Route,
    memory: Option<&Memory>,
) -> Cow<'a, str> {
    let mut parts = Vec::new();
    if capabilities(route).needs_guidance {
        parts.extend(instructions(&spec.guidance.instructions));
        parts.extend(skills(spec.guidance.skills_for(&route.grant)));
    }
    parts.extend(spec.sandbox.as_ref().and_then(|it| sandbox(it, capabilities(route).confined)));
    parts.extend(memory.map(|it| remembered(it, capabilities(route).memory)));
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

fn remembered(Memory { folder, is_read_only, .. }: &Memory, access: MemoryAccess) -> String {
    let (index, place) = (Memory::INDEX, folder.display());
    let file = Some(files::real(&folder.join(index))).filter(|file| file.starts_with(folder));
    let whole = file.and_then(|file| files::read_text(&file, 16 * MIB).ok()).unwrap_or_default();
    let lines: String = whole.split_inclusive('\n').take(INDEX_LINES).collect();
    let start = head(&lines, INDEX_BYTES);
    let rest =
        if start.len() < whole.len() { "\n[It goes on, and should be made shorter.]" } else { "" };
    let tools = match access {
        MemoryAccess::IndexOnly => String::new(),
        MemoryAccess::FileTools => " Your file tools reach it by that path.".to_owned(),
        MemoryAccess::Server => {
            format!(" Use only the tools of the `{}` server for it.", Memory::SERVER)
        }
    };
    let duty = if *is_read_only || access == MemoryAccess::IndexOnly {
        "In this task you can only read it.".to_owned()
    } else {
        format!(
            "Before you answer, note there what will help in later tasks, and correct what is wrong. Keep \
             {index} an index of under {INDEX_LINES} lines, with the details in files beside it."
        )
    };
    format!(
        "You have a memory that lasts from task to task, in {place}.{tools} {duty}\n\n\
         <memory file=\"{index}\">\n{}{rest}\n</memory>",
        start.trim_end()
    )
}
