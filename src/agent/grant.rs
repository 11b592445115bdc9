//! What an agent may do. After it is made from the file, every operation only narrows it.

use serde::{Deserialize, Serialize};

use super::services::Services;
use super::tools::{Rule, Tool, command_prefix, split_mcp_name};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Grant {
    allowed: Vec<Rule>,
    /// Exceptions that cut into an allowed rule, such as `Bash(git push:*)` out of `Bash`.
    denied: Vec<Rule>,
    /// The file lists no tools, so a standard tool that a backend lacks is not missed.
    standard: bool,
    /// The part that is set aside while a sandbox has no network. It narrows with the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    offline: Option<Box<Self>>,
}

/// Which `Bash(...)` patterns a backend can enforce.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Patterns {
    None,
    Prefix,
    Any,
}

/// What a backend can express.
#[derive(Clone, Copy)]
pub(crate) struct Abilities {
    pub(crate) tools: &'static [Tool],
    pub(crate) shell_patterns: Patterns,
    /// The other tools that take a pattern.
    pub(crate) scoped: &'static [Tool],
    /// Whether it can deny a part of what it allows.
    pub(crate) exceptions: bool,
    /// Whether it takes the MCP servers that an agent defines.
    pub(crate) agent_servers: bool,
    /// Whether it can offer tools of the MCP servers in its own configuration.
    pub(crate) own_servers: bool,
    pub(crate) command_tools: bool,
    /// Tools of its own that have no equivalent elsewhere.
    pub(crate) named: &'static [&'static str],
}

impl Abilities {
    pub(crate) const PLAIN: Self = Self {
        tools: &Tool::ALL,
        shell_patterns: Patterns::None,
        scoped: &[],
        exceptions: false,
        agent_servers: false,
        own_servers: false,
        command_tools: false,
        named: &[],
    };

    fn expresses(&self, rule: &Rule, services: &Services) -> bool {
        match rule {
            Rule::Tool(tool) => self.tools.contains(tool),
            Rule::Scoped(Tool::Bash, pattern) => match self.shell_patterns {
                Patterns::None => false,
                Patterns::Prefix => command_prefix(pattern).is_some(),
                Patterns::Any => true,
            },
            Rule::Scoped(tool, _) => self.scoped.contains(tool),
            Rule::Mcp(name) => {
                let (server, _) = split_mcp_name(name);
                let is_defined = services.servers.contains_key(server);
                let is_named = services.references.iter().any(|named| named == server);
                (is_defined && self.agent_servers)
                    || (self.own_servers && (is_named || !is_defined))
            }
            Rule::Named(name) if services.commands.contains_key(name) => self.command_tools,
            Rule::Named(name) => self.named.contains(&name.as_str()),
        }
    }
}

impl Grant {
    /// `listed` is `None` for the standard set. Services that the list does not mention are whole.
    pub(crate) fn new(listed: Option<&[String]>, services: &Services) -> Self {
        let mut allowed = match listed {
            Some(entries) => entries.iter().map(|entry| services.rule(entry)).collect(),
            None => Tool::ALL.map(Rule::Tool).to_vec(),
        };

        // An unknown name may be a misspelt command, which must not bring in all the others.
        if !allowed.iter().any(|rule| matches!(rule, Rule::Named(_))) {
            allowed.extend(services.commands.keys().cloned().map(Rule::Named));
        }
        for server in services.servers.keys().chain(&services.references) {
            if !allowed
                .iter()
                .any(|rule| matches!(rule, Rule::Mcp(name) if split_mcp_name(name).0 == server))
            {
                allowed.push(Rule::Mcp(format!("mcp__{server}__*")));
            }
        }
        Self { allowed, denied: Vec::new(), standard: listed.is_none(), offline: None }
    }

    /// A copy for a CLI's command line, with a server of ours that is no part of the agent's power.
    pub(crate) fn beside(&self, server: &str) -> Self {
        let mut grant = self.clone();
        grant.allowed.push(Rule::Mcp(format!("mcp__{server}__*")));
        grant
    }

    /// Those of which it allows at least one tool. The others are never started.
    pub(crate) fn used_of(&self, services: &Services) -> Services {
        let mut kept = services.clone();
        kept.servers.retain(|name, _| self.mcp_tools().any(|(server, _)| server == name));
        kept.commands.retain(|name, _| self.permits(&Rule::Named(name.clone())));
        kept
    }

    pub(crate) fn deny(&mut self, entries: &[String], services: &Services) {
        for entry in entries {
            let denial = services.rule(entry);
            self.allowed.retain(|rule| entry != "*" && !denial.covers(rule));
            if self.allowed.iter().any(|rule| rule.overlaps(&denial)) {
                self.denied.push(denial);
            }
        }
    }

    /// Sets the tools of the web aside, or takes them up again. Returns whether any has moved.
    pub(crate) fn set_online(&mut self, is_online: bool) -> bool {
        if is_online {
            let Some(web) = self.offline.take() else { return false };
            self.allowed.extend(web.allowed);
            self.denied.extend(web.denied);
            return true;
        }
        let is_web =
            |rule: &mut Rule| matches!(rule.tool(), Some(Tool::WebFetch | Tool::WebSearch));
        let [allowed, denied]: [Vec<_>; 2] =
            [&mut self.allowed, &mut self.denied].map(|all| all.extract_if(.., is_web).collect());
        let has_moved = !allowed.is_empty();
        if has_moved {
            self.offline = Some(Box::new(Self { allowed, denied, ..Self::default() }));
        }
        has_moved
    }

    /// Keeps only what `entries` also allow, and returns the entries that match nothing.
    pub(crate) fn narrow<'a>(
        &mut self,
        entries: &'a [String],
        services: &Services,
    ) -> Vec<&'a str> {
        if entries.iter().any(|entry| entry == "*") {
            return Vec::new();
        }
        if let Some(web) = &mut self.offline {
            web.narrow(entries, services);
        }
        let mut kept = Vec::new();
        let mut unmatched = Vec::new();
        for entry in entries {
            let wanted = services.rule(entry);
            let before = kept.len();
            if self.permits(&wanted) {
                kept.push(wanted);
            } else {
                kept.extend(self.allowed.iter().filter(|rule| wanted.covers(rule)).cloned());
            }
            if kept.len() == before {
                unmatched.push(entry.as_str());
            }
        }
        (self.allowed, self.standard) = (kept, false);
        unmatched
    }

    /// Keeps of `tool` only what matches one of the patterns.
    pub(super) fn limit(&mut self, tool: Tool, patterns: impl Iterator<Item = String>) {
        let wanted: Vec<_> = patterns.map(|pattern| Rule::Scoped(tool, pattern)).collect();
        let permitted: Vec<_> = wanted.iter().filter(|rule| self.permits(rule)).cloned().collect();
        self.allowed.retain(|rule| {
            rule.tool() != Some(tool)
                || (wanted.iter().any(|other| other.covers(rule)) && !permitted.contains(rule))
        });
        self.allowed.extend(permitted);
    }

    pub(crate) fn make_read_only(&mut self) {
        self.allowed.retain(Rule::is_read_only);
    }

    /// The part that a backend can enforce, and the rules that had to go for that.
    pub(crate) fn fit(&self, abilities: &Abilities, services: &Services) -> (Self, Vec<Rule>) {
        let can_deny = |denial: &Rule| {
            abilities.exceptions
                && (matches!(denial, Rule::Mcp(_)) || abilities.expresses(denial, services))
        };
        let (allowed, mut dropped): (Vec<_>, Vec<_>) =
            self.allowed.iter().cloned().partition(|rule| {
                abilities.expresses(rule, services)
                    && self.denied.iter().all(|denial| !denial.overlaps(rule) || can_deny(denial))
            });
        let mut denied = self.denied.clone();
        denied.retain(|denial| allowed.iter().any(|rule| rule.overlaps(denial)));
        let offline = self.offline.as_ref().map(|web| Box::new(web.fit(abilities, services).0));
        let fitted = Self { allowed, denied, standard: self.standard, offline };
        dropped.retain(|rule| match rule {
            Rule::Tool(Tool::List) if fitted.has(Tool::Find) => false,
            Rule::Tool(tool) => !self.standard || abilities.tools.contains(tool),
            _ => !fitted.permits(rule),
        });
        (fitted, dropped)
    }

    pub(crate) fn allowed(&self) -> &[Rule] {
        &self.allowed
    }

    pub(crate) fn denied(&self) -> &[Rule] {
        &self.denied
    }

    pub(crate) fn permits(&self, wanted: &Rule) -> bool {
        let covers = |rule: &Rule| rule.covers(wanted);
        self.allowed.iter().any(covers) && !self.denied.iter().any(covers)
    }

    /// Whether `tool` is allowed without a pattern.
    pub(crate) fn has(&self, tool: Tool) -> bool {
        self.allowed.contains(&Rule::Tool(tool))
    }

    /// Whether `tool` is allowed at all.
    pub(crate) fn offers(&self, tool: Tool) -> bool {
        self.allowed.iter().any(|rule| rule.tool() == Some(tool))
    }

    pub(crate) fn tools(&self) -> impl Iterator<Item = Tool> {
        Tool::ALL.into_iter().filter(|tool| self.offers(*tool))
    }

    pub(crate) fn shell_patterns(&self) -> impl Iterator<Item = &str> {
        shell_patterns(&self.allowed)
    }

    pub(crate) fn denied_shell_patterns(&self) -> impl Iterator<Item = &str> {
        shell_patterns(&self.denied)
    }

    /// The allowed MCP tools as server and tool, where the tool may be `*`.
    pub(crate) fn mcp_tools(&self) -> impl Iterator<Item = (&str, &str)> {
        self.allowed.iter().filter_map(|rule| match rule {
            Rule::Mcp(name) => Some(split_mcp_name(name)),
            _ => None,
        })
    }

    pub(crate) fn can_change_things(&self) -> bool {
        !self.allowed.iter().all(Rule::is_read_only)
    }

    /// Whether someone has asked for each of its tools by name.
    pub(crate) fn lists_tools(&self) -> bool {
        !self.standard
    }

    /// Whether this is the whole standard set, with no exceptions.
    pub(crate) fn is_unrestricted(&self) -> bool {
        self.denied.is_empty() && Tool::ALL.into_iter().all(|tool| self.has(tool))
    }

    pub(crate) fn describe(&self) -> String {
        let join =
            |rules: &[Rule]| rules.iter().map(Rule::to_string).collect::<Vec<_>>().join(", ");
        match (self.allowed.is_empty(), self.denied.is_empty()) {
            (true, _) => "none".to_owned(),
            (false, true) => join(&self.allowed),
            (false, false) => format!("{}; but not {}", join(&self.allowed), join(&self.denied)),
        }
    }
}

fn shell_patterns(rules: &[Rule]) -> impl Iterator<Item = &str> {
    rules.iter().filter_map(|rule| match rule {
        Rule::Scoped(Tool::Bash, pattern) => Some(pattern.as_str()),
        _ => None,
    })
}
