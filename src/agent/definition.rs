//! What an agent file says.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::frontmatter::{self, Frontmatter};
use super::{Grant, Rule, Services, Tool, tool_list};
use crate::config::{Bounds, Claim, Settings};
use crate::support::fields::{FieldError, FieldResult, Fields};
use crate::support::files::MIB;
use crate::support::text::{fold_key, is_slip, line_of_key, suggest};

pub(crate) const MAX_FILE_BYTES: usize = 16 * MIB;

/// Claude Code's keys that have no effect here.
const INERT_KEYS: [&str; 6] =
    ["hooks", "skills", "memory", "background", "effort", "initialprompt"];

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct AgentError {
    pub(crate) line: usize,
    pub(crate) message: String,
}

impl AgentError {
    pub(crate) fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Workflow {
    #[default]
    Free,
    Phased,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Agent {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) prompt: String,
    /// As the file spells them. `None` is the standard set.
    pub(crate) tools: Option<Vec<String>>,
    pub(crate) disallowed: Vec<String>,
    /// What `OpenCode`'s `permission` holds back.
    pub(crate) withheld: Vec<String>,
    pub(crate) read_only: bool,
    pub(crate) disabled: bool,
    pub(crate) workflow: Workflow,
    pub(crate) settings: Settings,
    pub(crate) services: Services,
    /// The keys that are kept and ignored.
    pub(crate) other: Map<String, Value>,
}

impl Agent {
    /// `None` for markdown without frontmatter, which is no agent.
    pub(crate) fn parse(text: &str, path: &Path) -> Result<Option<Self>, AgentError> {
        let Some(frontmatter) = frontmatter::parse(text)? else { return Ok(None) };
        Self::from_frontmatter(frontmatter, path)
            .map(Some)
            .map_err(|error| AgentError::new(line_of_key(text, &error.key), error.to_string()))
    }

    fn from_frontmatter(frontmatter: Frontmatter, path: &Path) -> FieldResult<Self> {
        // Copilot's `mcp-servers` has tool lists of its own, which reading it as ours would lose.
        let (foreign, keys): (Vec<_>, Vec<_>) =
            frontmatter.keys.into_iter().partition(|(key, _)| key == "mcp-servers");
        let mut fields = Fields::new(keys);
        let mut agent = Self {
            name: fields.word("name")?.unwrap_or_else(|| name_from_path(path)),
            description: fields.word("description")?.unwrap_or_default(),
            prompt: frontmatter.body,
            disabled: fields.flag("enabled")? == Some(false),
            read_only: fields.flag("read_only")? == Some(true),
            settings: Settings::read(&mut fields)?,
            services: Services::read(&mut fields)?,
            ..Self::default()
        };
        agent.read_only |=
            fields.word("permissionMode")?.is_some_and(|mode| mode.eq_ignore_ascii_case("plan"));
        agent.read_tools(&mut fields)?;
        match fields.raw("workflow")? {
            Some(Value::String(name)) if name.eq_ignore_ascii_case("phased") => {
                agent.workflow = Workflow::Phased;
            }
            Some(Value::String(name)) if !suggest(&name, ["phased"]).is_empty() => {
                return Err(FieldError::new("workflow", format!("must be `phased`, not `{name}`")));
            }
            other => agent.other.extend(other.map(|value| ("workflow".to_owned(), value))),
        }
        agent.other.extend(fields.rest().into_iter().chain(foreign));
        Ok(agent)
    }

    fn read_tools(&mut self, fields: &mut Fields) -> FieldResult<()> {
        // `allowed-tools` is how skills and slash commands spell it.
        for key in ["allowedTools", "tools"] {
            if let Some(value) = fields.raw(key)? {
                let list = tool_list::read(key, &value)?;
                let listed = list.allowed.filter(|names| names.iter().all(|name| name != "*"));
                self.tools = match (self.tools.take(), listed) {
                    (Some(first), Some(mut second)) => {
                        second.retain(|name| {
                            first.iter().any(|other| Rule::parse(other).covers(&Rule::parse(name)))
                        });
                        Some(second)
                    }
                    (first, second) => first.or(second),
                };
                self.disallowed.extend(list.switched_off);
            }
        }
        if let Some(value) = fields.raw("disallowedTools")? {
            self.disallowed
                .extend(tool_list::read("disallowedTools", &value)?.allowed.into_iter().flatten());
        }
        for key in ["permission", "permissions"] {
            self.withheld.extend(fields.raw(key)?.iter().flat_map(tool_list::withheld));
        }
        Ok(())
    }

    /// Everything that the file allows, after what it takes away.
    pub(crate) fn grant(&self) -> Grant {
        let mut grant = Grant::new(self.tools.as_deref(), &self.services);
        grant.deny(&self.disallowed, &self.services);
        grant.deny(&self.withheld, &self.services);
        if self.read_only {
            grant.make_read_only();
        }
        grant
    }

    /// Says which denials look like a misspelt standard tool, and so leave that tool allowed.
    pub(crate) fn misspelt_denials(&self) -> impl Iterator<Item = String> {
        let entries = self
            .disallowed
            .iter()
            .filter(|entry| matches!(self.services.rule(entry), Rule::Named(_)));
        entries
            .flat_map(|entry| entry.split_whitespace().map(move |word| (entry, word)))
            .filter_map(|(entry, word)| {
                let meant = Tool::ALL
                    .into_iter()
                    .find(|tool| is_slip(&fold_key(word), &tool.to_string()))?;
                Some(format!("denying `{entry}` has no effect; did you mean `{meant}`?"))
            })
    }

    /// The programs and addresses that the file names.
    pub(crate) fn claims(&self, file: &Path, bounds: Bounds<'_>) -> Vec<Claim> {
        [self.settings.claims(file, bounds), self.services.claims()].concat()
    }

    /// What is legal in the file but may not do what its author expects, with its key.
    pub(crate) fn notices(&self) -> Vec<(String, String)> {
        let mut notices = Vec::new();
        for key in self.other.keys() {
            let folded = fold_key(key);
            if INERT_KEYS.contains(&folded.as_str())
                || matches!(key.as_str(), "mcp-servers" | "workflow")
            {
                notices.push((key.clone(), format!("`{key}` has no effect in subagent")));
            } else if let Some(meant) = ["tools", "disallowedTools", "permissionMode"]
                .into_iter()
                .find(|known| is_slip(&folded, known))
            {
                notices.push((key.clone(), format!("`{key}` is ignored; did you mean `{meant}`?")));
            }
        }
        notices
            .extend(self.misspelt_denials().map(|notice| ("disallowedTools".to_owned(), notice)));
        let unknown = |entry: &&String| matches!(self.services.rule(entry), Rule::Named(name) if !self.services.commands.contains_key(&name));
        let unknown: Vec<_> =
            self.tools.iter().flatten().filter(unknown).map(String::as_str).collect();
        if !unknown.is_empty() {
            notices.push((
                "tools".to_owned(),
                format!("most backends have no tool called {}", unknown.join(", ")),
            ));
        }
        if self.prompt.is_empty() {
            notices.push((
                "name".to_owned(),
                "the prompt is empty; write it below the frontmatter".to_owned(),
            ));
        }
        notices
    }
}

/// The file name less `.agent.md` or `.md`.
pub(crate) fn name_from_path(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    stem.strip_suffix(".agent").unwrap_or(&stem).to_owned()
}
