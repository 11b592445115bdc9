//! Translates an agent into the agent format of Codex, Copilot or Gemini.

use anyhow::Result;
use indexmap::IndexSet;
use serde::Serialize;

use super::Target;
use super::catalog::Item;
use crate::agent::frontmatter::stray_restriction;
use crate::agent::{Abilities, Grant, Rule, Tool};
use crate::backend::{cli_named, gemini_tool_name};
use crate::config::Config;
use crate::support::text::{digest, shorten, some_of};

#[derive(Serialize)]
struct CodexAgent<'a> {
    name: &'a str,
    description: &'a str,
    model: Option<&'a str>,
    sandbox_mode: Option<&'a str>,
    developer_instructions: &'a str,
}

#[derive(Serialize)]
struct Header<'a> {
    name: &'a str,
    description: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_turns: Option<u64>,
}

/// The file's text, and each thing that the target cannot keep.
pub(super) fn render(
    target: Target,
    item: &Item,
    config: &Config,
) -> Result<(String, Vec<String>)> {
    let agent = &item.agent;
    let mut lost = lost_settings(target, item);
    if item.header.is_none() && stray_restriction(&agent.prompt).is_some() {
        lost.push("gives it every tool, since its restriction is not in frontmatter".to_owned());
    }
    let whole = agent.grant();
    let (grant, dropped) = whole.fit(
        &Abilities { own_servers: target != Target::Codex, ..Abilities::PLAIN },
        &agent.services,
    );
    let names = |rules: &[Rule]| rules.iter().map(Rule::to_string).collect::<Vec<_>>().join(", ");
    if !whole.denied().is_empty() {
        lost.push(format!("cannot keep the exception {}", names(whole.denied())));
    }
    if !dropped.is_empty() {
        lost.push(format!("cannot keep {}, which is left out", names(&dropped)));
    }
    let restricted = !grant.is_unrestricted() || agent.tools.is_some();

    let backend = target.to_string();
    let hint = agent.settings.model.as_deref().filter(|hint| !hint.eq_ignore_ascii_case("inherit"));
    let served = |hint| {
        cli_named(&backend).filter(|_| !str::contains(hint, ' ')).and_then(|cli| (cli.serves)(hint))
    };
    let model = hint.and_then(|hint| config.mapped_model(&backend, hint).or_else(|| served(hint)));
    if let (Some(hint), None) = (hint, model) {
        lost.push(format!("cannot serve the model `{hint}`, so the agent uses the session's; map it under `models:` in the config"));
    }
    // All three refuse an agent without a description.
    let summary = shorten(agent.prompt.lines().next().unwrap_or(&agent.name), 200);
    let description = if agent.description.is_empty() { &summary } else { &agent.description };

    if target == Target::Codex {
        let sandbox =
            if grant.tools().all(Tool::is_read_only) { "read-only" } else { "workspace-write" };
        if restricted {
            lost.push(format!("cannot keep the tool list; it gets the {sandbox} sandbox"));
        }
        let developer_instructions =
            if agent.prompt.is_empty() { description } else { &agent.prompt };
        let file = CodexAgent {
            name: &item.name,
            description,
            model,
            sandbox_mode: restricted.then_some(sandbox),
            developer_instructions,
        };
        return Ok((toml::to_string(&file)?, lost));
    }
    // Gemini takes only lower-case ASCII in a name.
    let mut gemini_name =
        item.name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    if !item.name.is_ascii() {
        let unique = format!("{}-{}", gemini_name.trim_matches('-'), &digest(&item.name)[..6]);
        gemini_name = unique.trim_start_matches('-').into();
    }
    let header = Header {
        name: if target == Target::Gemini { &gemini_name } else { &item.name },
        description,
        tools: restricted.then(|| tool_names(target, &grant)),
        model,
        max_turns: agent.settings.max_turns.filter(|turns| target == Target::Gemini && *turns > 0),
    };
    let prompt = if target == Target::Gemini {
        without_inputs(&agent.prompt, &mut lost)
    } else {
        agent.prompt.clone()
    };
    Ok((format!("---\n{}---\n\n{prompt}\n", serde_yaml::to_string(&header)?), lost))
}

/// Gemini takes `${NAME}` for an input of the agent, fails on any but `query`, and has no escape.
/// So it is respelt in a way that means the same in a shell, or else in JavaScript.
fn without_inputs(prompt: &str, lost: &mut Vec<String>) -> String {
    let mut pieces = prompt.split("${");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    let mut respelt = IndexSet::new();
    for piece in pieces {
        let is_word =
            |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        match piece.split_once('}') {
            Some((name, rest)) if is_word(name) && !matches!(name, "" | "query") => {
                let is_shell = !name.contains(char::is_lowercase);
                let spelt =
                    if is_shell { format!("${{{name}-}}") } else { format!("${{ {name} }}") };
                text += &spelt;
                text += rest;
                respelt.insert(spelt);
            }
            _ => text.extend(["${", piece]),
        }
    }
    if !respelt.is_empty() {
        lost.push(format!(
            "fails on `${{NAME}}` in a prompt, so its copy has {}",
            some_of(respelt)
        ));
    }
    text
}

fn tool_names(target: Target, grant: &Grant) -> Vec<String> {
    let gemini = target == Target::Gemini;
    // Copilot translates Claude Code's names itself, and has no tool that only lists.
    let name = |tool: Tool| {
        if gemini {
            Some(gemini_tool_name(tool).to_owned())
        } else {
            (tool != Tool::List).then(|| tool.to_string())
        }
    };
    let mcp_name = |(server, tool)| {
        if gemini { format!("mcp_{server}_{tool}") } else { format!("{server}/{tool}") }
    };
    grant.tools().filter_map(name).chain(grant.mcp_tools().map(mcp_name)).collect()
}

fn lost_settings(target: Target, item: &Item) -> Vec<String> {
    let settings = &item.agent.settings;
    [
        ("maxTurns", settings.max_turns.is_some() && target != Target::Gemini),
        ("effort", settings.effort.is_some()),
        ("timeout", settings.timeout.is_some()),
        ("idle_timeout", settings.idle_timeout.is_some()),
        ("isolation", settings.isolate == Some(true)),
        ("sandbox", settings.sandbox == Some(true)),
        ("setup", settings.setup.is_some()),
        ("schema", settings.schema.is_some()),
        ("check", settings.check.is_some()),
        ("workflow", item.agent.workflow != crate::agent::Workflow::Free),
        ("skills", !item.agent.skills.is_empty()),
        ("memory", item.agent.memory.is_some()),
        ("hooks", item.agent.other.contains_key("hooks")),
    ]
    .into_iter()
    .filter(|(_, lost)| *lost)
    .map(|(key, _)| format!("cannot keep `{key}`"))
    .collect()
}
