//! `agents list` and `agents show`.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value};
use std::path::Path;

use super::ending::Ending;
use crate::agent::{Entry, Services, Source, Workflow};
use crate::config::Settings;
use crate::model::Template;
use crate::report::{console, forms, table};
use crate::setup::Setup;
use crate::support::text::{head, shell_words};

#[derive(Serialize)]
struct Listed<'a> {
    name: &'a str,
    description: &'a str,
    source: Source,
    path: Option<std::borrow::Cow<'a, str>>,
    tools: Option<&'a [String]>,
    model: Option<&'a str>,
    enabled: bool,
    shadowed: bool,
}

impl<'a> From<&'a Entry> for Listed<'a> {
    fn from(entry: &'a Entry) -> Self {
        let agent = &entry.agent;
        Self {
            name: &agent.name,
            description: &agent.description,
            source: entry.source,
            path: entry.path.as_deref().map(Path::to_string_lossy),
            tools: agent.tools.as_deref(),
            model: agent.settings.model.as_deref(),
            enabled: !agent.disabled,
            shadowed: entry.shadowed,
        }
    }
}

pub(crate) fn list(setup: Setup, all: bool, as_json: bool) -> Result<Ending> {
    setup.catalog.broken.iter().for_each(|broken| console::warning(&broken.to_string()));
    let mut listed: Vec<_> = setup.catalog.entries.iter().map(Listed::from).collect();
    listed.sort_by_cached_key(|agent| agent.name.to_lowercase());
    if as_json {
        console::print_json(&listed)?;
    } else {
        let row = |agent: &Listed<'_>| {
            let state = if agent.shadowed {
                " (shadowed)"
            } else if agent.enabled {
                ""
            } else {
                " (disabled)"
            };
            let summary = agent.description.lines().next().unwrap_or_default();
            [
                agent.name.to_owned(),
                format!("{}{state}", agent.source),
                head(summary, 200).to_owned(),
            ]
        };
        let shown = listed.iter().filter(|agent| all || (agent.enabled && !agent.shadowed));
        console::print(&table::render(
            [["NAME", "SOURCE", "DESCRIPTION"].map(str::to_owned)]
                .into_iter()
                .chain(shown.map(row)),
        ))?;
    }
    // The process ends here, and freeing thousands of agents one by one would only delay that.
    drop(listed);
    std::mem::forget(setup);
    Ok(Ending::Success)
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    listed: Listed<'a>,
    prompt: &'a str,
    disallowed: &'a [String],
    read_only: bool,
    /// What the agent may do, once its restrictions are applied.
    capabilities: Vec<String>,
    workflow: Workflow,
    #[serde(flatten)]
    services: &'a Services,
    #[serde(flatten)]
    settings: &'a Settings,
    other: &'a Map<String, Value>,
}

pub(crate) fn show(setup: &Setup, name: &str, as_json: bool) -> Result<Ending> {
    let entry = setup.catalog.resolve(name)?;
    let agent = &entry.agent;
    let grant = agent.grant();
    let mut secrets = setup.secrets();
    agent.services.collect_secrets(&mut secrets);
    let shown = serde_json::to_value(Shown {
        listed: Listed::from(&entry),
        prompt: &agent.prompt,
        disallowed: &agent.disallowed,
        read_only: !grant.can_change_things(),
        capabilities: grant.allowed().iter().map(ToString::to_string).collect(),
        workflow: agent.workflow,
        services: &agent.services,
        settings: &agent.settings,
        other: &agent.other,
    })?;
    if as_json {
        return console::print_json(&secrets.mask_value(&shown)).map(|()| Ending::Success);
    }

    let mut fields = vec![
        ("description".to_owned(), agent.description.clone()),
        ("tools".to_owned(), grant.describe()),
    ];
    fields.extend(entry.path.as_deref().map(|path| ("file".to_owned(), forms::path(path))));
    fields.extend(agent.disabled.then(|| ("enabled".to_owned(), "false".to_owned())));
    fields.extend(
        (agent.workflow == Workflow::Phased).then(|| ("workflow".to_owned(), "phased".to_owned())),
    );
    fields.push(("skills".to_owned(), agent.skills.join(", ")));
    fields.push(("hooks".to_owned(), agent.hooks.describe()));
    fields.extend(agent.memory.map(|it| ("memory".to_owned(), format!("{it:?}").to_lowercase())));
    let settings = serde_json::to_value(&agent.settings)?;
    let set = settings.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    fields.extend(set.map(|(key, value)| (key.clone(), Template::spell(value).into_owned())));
    fields.extend(
        agent.services.servers.iter().map(|(name, server)| {
            ("MCP server".to_owned(), format!("{name}: {}", server.describe()))
        }),
    );
    fields.extend(agent.services.commands.iter().map(|(name, tool)| {
        ("command".to_owned(), format!("{name}: {} ({})", tool.description, shell_words(&tool.run)))
    }));
    let untrusted = entry.path.iter().any(|path| {
        entry.source == Source::Project
            && agent.claims(path, setup.bounds()).iter().any(|claim| !setup.covers(path, claim))
    });
    fields
        .extend(untrusted.then(|| ("trust".to_owned(), "needed; see `subagent trust`".to_owned())));
    let mut text = format!("{} ({})\n", agent.name, entry.source);
    fields
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .for_each(|(key, value)| text += &table::field(key, value));
    console::print(&secrets.mask(&format!("{text}\n{}\n", agent.prompt)))?;
    Ok(Ending::Success)
}
