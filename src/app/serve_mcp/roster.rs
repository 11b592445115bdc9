//! The agents and pipelines, in as many characters as a caller will read.

use crate::agent::{Agent, Catalog};
use crate::input::{Library, Pipeline};
use crate::mcp::Caller;
use crate::report::harmless;
use crate::support::text::shorten;

/// Claude Code cuts a description at about 4,100 characters.
const CLAUDES_ROOM: usize = 3600;
const ROOM: usize = 48_000;
const PIPELINES_ROOM: usize = 1500;

/// `taken` bytes of the room are needed for something else.
pub(super) fn all(catalog: &Catalog, caller: Caller, taken: usize) -> String {
    let agents: Vec<_> = catalog.usable().map(|entry| &entry.agent).collect();
    list(
        &agents,
        if caller == Caller::ClaudeCode { CLAUDES_ROOM } else { ROOM }.saturating_sub(taken),
    )
}

/// Those that a caller can run, with the inputs that it can set.
pub(super) fn pipelines(library: &Library) -> String {
    let line = |pipeline: &Pipeline| {
        let header = pipeline.read().ok()?.header;
        let (commands, settable): (Vec<_>, Vec<_>) =
            header.inputs.iter().flatten().partition(|(_, it)| it.command);
        let names: Vec<_> = settable.into_iter().map(|(name, _)| name.as_str()).collect();
        let inputs = if names.is_empty() {
            String::new()
        } else {
            format!(" (inputs: {})", names.join(", "))
        };
        let about = shorten(header.description.as_deref().unwrap_or_default(), 100);
        let can_run = commands.iter().all(|(_, input)| input.default.is_some());
        can_run.then(|| {
            format!("- {}\n", harmless::line(&format!("{}{inputs}: {about}", pipeline.name)))
        })
    };
    let mut text = "\nPipelines, for {pipeline: NAME, input, inputs}:\n".to_owned();
    for line in library.all().filter_map(line) {
        text.extend((text.len() + line.len() <= PIPELINES_ROOM).then_some(line));
    }
    text
}

pub(super) fn find(catalog: &Catalog, words: &str) -> String {
    let words = words.to_lowercase().replace('*', " ");
    let has_words = |agent: &&Agent| {
        let text = format!("{} {}", agent.name, agent.description).to_lowercase();
        words.split_whitespace().all(|word| text.contains(word))
    };
    match &catalog.usable().map(|entry| &entry.agent).filter(has_words).collect::<Vec<_>>()[..] {
        [] => "No agent has all of these words. Try fewer, or * for all.".to_owned(),
        agents => list(agents, ROOM),
    }
}

/// Descriptions give way before names do.
fn list(agents: &[&Agent], room: usize) -> String {
    let line = |agent: &Agent, chars| {
        let text = match chars {
            0 => agent.name.clone(),
            _ => format!("{}: {}", agent.name, shorten(&agent.description, chars)),
        };
        format!("- {}\n", harmless::line(&text))
    };
    for chars in [200, 80, 40] {
        let text: String = agents.iter().map(|agent| line(agent, chars)).collect();
        if text.len() <= room {
            return text;
        }
    }
    let mut used = 0;
    let names = agents.iter().map(|agent| line(agent, 0)).take_while(|name| {
        used += name.len();
        used <= room
    });
    let names: Vec<_> = names.collect();
    format!(
        "{}These are {} of {} names. Pass {{find_agents: WORDS}} to search them and their descriptions.\n",
        names.concat(),
        names.len(),
        agents.len()
    )
}
