//! What an agent file says.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::frontmatter::{self, Frontmatter};
use super::permission::Permission;
use super::tool_list::ToolList;
use super::{AgentError, Grant, Hooks, MemoryScope, Rule, Services, Tool, tool_list};
use crate::config::Declared;
use crate::config::{Bounds, Claim, Settings};
use crate::support::fault::Wording;
use crate::support::fields::{FieldError, FieldResult, Fields};
use crate::support::files::MIB;
use crate::support::text::{fold_key, is_slip, line_of_key, suggest};

pub(crate) const MAX_FILE_BYTES: usize = 16 * MIB;

/// Claude Code's keys that have no effect here.
const INERT_KEYS: [&str; 2] = ["background", "initialprompt"];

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
    /// `tools` only names some of the standard set, and takes none away.
    pub(super) tools_are_open: bool,
    /// The file is Copilot's, so a name in it may stand for a group of tools.
    pub(super) is_copilots: bool,
    pub(crate) disallowed: Vec<String>,
    pub(super) permission: Permission,
    pub(crate) read_only: bool,
    pub(crate) disabled: bool,
    pub(crate) workflow: Workflow,
    pub(crate) settings: Settings,
    pub(crate) services: Services,
    pub(crate) hooks: Hooks,
    pub(crate) memory: Option<MemoryScope>,
    /// The names of those that go into its prompt.
    pub(crate) skills: Vec<String>,
    /// The keys that are not ours.
    pub(crate) other: Map<String, Value>,
    /// The keys that limit the agent in a way that Claude Code does not read.
    pub(crate) foreign_limits: Vec<String>,
    /// What the file asks for and does not get, with its key.
    pub(super) cautions: Vec<(String, String)>,
}

impl Agent {
    /// `None` for markdown without frontmatter, which is no agent.
    pub(crate) fn parse(text: &str, path: &Path) -> Result<Option<Self>, AgentError> {
        let Some(frontmatter) = frontmatter::parse(text)? else { return Ok(None) };
        Self::from_frontmatter(frontmatter, path).map(Some).map_err(|error| {
            AgentError::new(line_of_key(text, &error.key), Wording::of_fault(&error).to_string())
        })
    }

    fn from_frontmatter(frontmatter: Frontmatter, path: &Path) -> FieldResult<Self> {
        // Copilot's `mcp-servers` has tool lists of its own, which reading it as ours would lose.
        let is_foreign = |entry: &(String, Value)| {
            entry.0 == "mcp-servers"
                || Settings::is_task_key(&entry.0)
                || Settings::is_namesake(entry)
        };
        let (foreign, keys): (Vec<_>, Vec<_>) = frontmatter.keys.into_iter().partition(is_foreign);
        let mut fields = Fields::new(keys);
        let mut agent = Self {
            name: fields.word("name")?.unwrap_or_else(|| name_from_path(path)),
            description: fields.word("description")?.unwrap_or_default(),
            prompt: frontmatter.body,
            disabled: fields.flag("enabled")? == Some(false),
            read_only: fields.flag("read_only")? == Some(true),
            settings: Settings::read(&mut fields)?,
            is_copilots: is_copilots(path),
            ..Self::default()
        };
        let (services, unused) = Services::read(&mut fields)?;
        agent.services = services;
        agent.cautions.extend(unused.into_iter().map(|caution| ("mcpServers".to_owned(), caution)));
        agent.foreign_limits.extend(agent.read_only.then(|| "read_only".to_owned()));
        let mode = fields.word("permissionMode")?;
        let caution = mode.and_then(|mode| agent.read_mode("permissionMode", &mode));
        agent.cautions.extend(caution.map(|message| ("permissionMode".to_owned(), message)));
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
        agent.read_foreign();
        Ok(agent)
    }

    fn read_tools(&mut self, fields: &mut Fields) -> FieldResult<()> {
        // `allowed-tools` is how skills and slash commands spell it.
        for key in ["allowedTools", "tools"] {
            if let Some(value) = fields.raw(key)? {
                self.foreign_limits
                    .extend((key != "tools" || value.is_object()).then(|| key.to_owned()));
                self.narrow_tools(tool_list::read(key, &value)?);
            }
        }
        if let Some(value) = fields.raw("disallowedTools")? {
            self.disallowed
                .extend(tool_list::read("disallowedTools", &value)?.allowed.into_iter().flatten());
        }
        for key in ["permission", "permissions"] {
            fields.raw(key)?.iter().for_each(|value| self.permission.read(value));
        }
        self.foreign_limits
            .extend(self.permission.withholds_anything().then(|| "permission".to_owned()));
        Ok(())
    }

    /// Where a file has several lists, a tool must be on each.
    pub(super) fn narrow_tools(&mut self, list: ToolList) {
        let is_off = |name: &str| list.switched_off.iter().any(|off| off == name);
        let is_on = |name: &str| list.allowed.iter().flatten().any(|on| on == name);
        let edit_is_unsaid = is_off("write") && !is_off("edit") && !is_on("edit");
        if list.is_open && is_off("edit") && !is_on("write") {
            self.permission.read(&serde_json::json!({"write": "deny"}));
        } else if list.is_open && edit_is_unsaid && is_off("bash") {
            // Edit would be its only way to change a file, which its author cannot have meant.
            self.permission.read(&serde_json::json!({"edit": "deny"}));
        } else if list.is_open && edit_is_unsaid {
            let message = "`write: false` leaves Edit on here; add `edit: false` or `edit: true`";
            self.cautions.push(("tools".to_owned(), message.to_owned()));
        }
        let listed = list.allowed.filter(|names| names.iter().all(|name| name != "*"));
        match (&self.tools, listed) {
            (Some(first), Some(mut second)) if !self.tools_are_open && !list.is_open => {
                second.retain(|name| {
                    first.iter().any(|other| Rule::parse(other).covers(&Rule::parse(name)))
                });
                self.tools = Some(second);
            }
            (Some(_), _) if list.is_open => {}
            (_, Some(second)) => (self.tools, self.tools_are_open) = (Some(second), list.is_open),
            (_, None) => {}
        }
        self.disallowed.extend(list.switched_off);
    }

    /// Everything that the file allows, after what it takes away.
    pub(crate) fn grant(&self) -> Grant {
        let spelt_out = |names: &Vec<String>| {
            if self.is_copilots { tool_list::expand_copilot_groups(names) } else { names.clone() }
        };
        let listed = self.tools.as_ref().filter(|_| !self.tools_are_open).map(spelt_out);
        let mut grant = Grant::new(listed.as_deref(), &self.services);
        grant.deny(&spelt_out(&self.disallowed), &self.services);
        self.permission.narrow(&mut grant, &self.services);
        if self.read_only {
            grant.make_read_only();
        }
        grant
    }

    /// Says which denials look like a misspelt standard tool, and so leave that tool allowed.
    fn misspelt_denials(&self) -> impl Iterator<Item = String> {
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

    /// What in the file needs trust, if it is the project's. A new key must be classed here.
    pub(crate) fn claims(&self, file: &Path, bounds: Bounds<'_>) -> Vec<Claim> {
        let Self {
            settings,
            services,
            hooks,
            memory,
            // Naming an agent is consent to its prompt and its tools.
            name: _,
            description: _,
            prompt: _,
            skills: _,
            workflow: _,
            tools: _,
            tools_are_open: _,
            is_copilots: _,
            // These only take away.
            disallowed: _,
            permission: _,
            read_only: _,
            disabled: _,
            // These have no effect of their own.
            other: _,
            foreign_limits: _,
            cautions: _,
        } = self;
        let own = hooks.claim().into_iter().chain(memory.and_then(MemoryScope::claim)).collect();
        [settings.claims(file, bounds), services.claims(), own].concat()
    }

    /// What each run warns of, with its key: the agent is not held back as its file may intend.
    pub(crate) fn cautions(&self) -> impl Iterator<Item = (String, String)> {
        let denials = self.misspelt_denials().map(|notice| ("disallowedTools".to_owned(), notice));
        self.cautions.iter().cloned().chain(denials)
    }

    /// What is legal in the file but may not do what its author expects, with its key.
    pub(crate) fn notices(&self) -> Vec<(String, String)> {
        let mut notices: Vec<_> = self.cautions().collect();
        for key in self.other.keys() {
            let is_inert = INERT_KEYS.contains(&&*fold_key(key))
                || matches!(key.as_str(), "mcp-servers" | "workflow");
            if Settings::is_task_key(key) {
                let notice = format!("`{key}` has no effect in an agent; give it to the task");
                notices.push((key.clone(), notice));
            }
            if is_inert && notices.iter().all(|(noticed, _)| noticed != key) {
                notices.push((key.clone(), format!("`{key}` has no effect in subagent")));
            }
        }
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

fn is_copilots(path: &Path) -> bool {
    path.to_string_lossy().to_lowercase().ends_with(".agent.md")
        || path.ancestors().any(|folder| folder.ends_with(".github/agents"))
}

/// The file name less `.agent.md` or `.md`.
pub(crate) fn name_from_path(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    stem.strip_suffix(".agent").unwrap_or(&stem).to_owned()
}
