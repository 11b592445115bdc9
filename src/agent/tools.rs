//! One vocabulary for the tool names of every agent format.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::support::text::{fold_key, wildcard_match};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Tool {
    Read,
    List,
    Find,
    Grep,
    Write,
    Edit,
    Bash,
    WebFetch,
    WebSearch,
}

impl Tool {
    pub(crate) const ALL: [Self; 9] = [
        Self::Read,
        Self::List,
        Self::Find,
        Self::Grep,
        Self::Write,
        Self::Edit,
        Self::Bash,
        Self::WebFetch,
        Self::WebSearch,
    ];

    /// The tool that Claude Code, pi, Gemini, Copilot, Codex or `OpenCode` means by `name`.
    pub(crate) fn named(name: &str) -> Option<Self> {
        // Copilot writes `group/tool`. Any other name with a slash belongs to an MCP server.
        let name = match name.split_once('/') {
            Some(("read" | "search" | "edit" | "execute" | "web" | "runCommands", tool)) => tool,
            _ => name,
        };
        Some(match fold_key(name).as_str() {
            "read" | "readfile" | "readmanyfiles" | "view" | "notebookread" => Self::Read,
            "ls" | "list" | "listdirectory" | "listdir" => Self::List,
            "glob" | "find" | "filesearch" => Self::Find,
            "grep" | "rg" | "grepsearch" | "searchfilecontent" | "textsearch" | "search"
            | "codebase" => Self::Grep,
            "write" | "writefile" | "create" | "createfile" => Self::Write,
            "edit" | "multiedit" | "replace" | "editfiles" | "applypatch" | "patch"
            | "filechange" => Self::Edit,
            "bash" | "shell" | "runshellcommand" | "execute" | "runcommands" | "runinterminal"
            | "commandexecution" => Self::Bash,
            "webfetch" | "fetch" | "web" => Self::WebFetch,
            "websearch" | "googlewebsearch" => Self::WebSearch,
            _ => return None,
        })
    }

    pub(crate) fn is_read_only(self) -> bool {
        !matches!(self, Self::Write | Self::Edit | Self::Bash)
    }

    /// Whether a call by this name is known to change nothing.
    pub(crate) fn only_reads(name: &str) -> bool {
        Self::named(name).is_some_and(Self::is_read_only)
    }
}

/// Claude Code's spelling, which is also ours.
impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List => f.write_str("LS"),
            Self::Find => f.write_str("Glob"),
            _ => write!(f, "{self:?}"),
        }
    }
}

/// One entry of a tool list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rule {
    Tool(Tool),
    /// A tool limited by a pattern, as in `Bash(git log:*)`.
    Scoped(Tool, String),
    /// `mcp__SERVER__TOOL`, where `*` stands for anything.
    Mcp(String),
    /// A command tool, or a name that only some backend may know.
    Named(String),
}

impl Rule {
    pub(crate) fn parse(entry: &str) -> Self {
        if let Some(rest) = entry.strip_prefix("mcp__") {
            let whole_server = !rest.contains("__");
            return Self::Mcp(if whole_server { format!("{entry}__*") } else { entry.to_owned() });
        }
        let scoped = entry.strip_suffix(')').and_then(|rest| rest.split_once('('));
        let (name, pattern) =
            scoped.map_or((entry, "*"), |(name, pattern)| (name.trim(), pattern.trim()));
        match Tool::named(name) {
            Some(tool) if pattern == "*" => Self::Tool(tool),
            Some(tool) => Self::Scoped(tool, pattern.to_owned()),
            None => Self::Named(entry.to_owned()),
        }
    }

    /// Whether everything that `other` permits is permitted by this rule.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Tool(a), Self::Tool(b) | Self::Scoped(b, _)) => a == b,
            (Self::Scoped(Tool::Bash, a), Self::Scoped(Tool::Bash, b)) => {
                command_matches(a, &b.replace(":*", " *"))
            }
            (Self::Mcp(a), Self::Mcp(b)) => wildcard_match(a, b),
            (Self::Named(a), Self::Named(b)) => {
                wildcard_match(&a.to_lowercase(), &b.to_lowercase())
            }
            _ => self == other,
        }
    }

    /// Whether the two rules may permit some call in common.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        // Wildcards can only diverge in the text before the first of them.
        let compatible = |a: &str, b: &str| {
            let [a, b] = [a, b].map(|text| {
                text.split('*').next().unwrap_or_default().trim_end_matches([':', ' '])
            });
            a.starts_with(b) || b.starts_with(a)
        };
        match (self, other) {
            (Self::Scoped(Tool::Bash, a), Self::Scoped(Tool::Bash, b))
            | (Self::Mcp(a), Self::Mcp(b)) => compatible(a, b),
            _ => self.tool().is_some() && self.tool() == other.tool(),
        }
    }

    pub(crate) fn tool(&self) -> Option<Tool> {
        match self {
            Self::Tool(tool) | Self::Scoped(tool, _) => Some(*tool),
            Self::Mcp(_) | Self::Named(_) => None,
        }
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.tool().is_some_and(Tool::is_read_only)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tool(tool) => tool.fmt(f),
            Self::Scoped(tool, pattern) => write!(f, "{tool}({pattern})"),
            Self::Mcp(name) | Self::Named(name) => f.write_str(name),
        }
    }
}

/// The server and the tool in `mcp__SERVER__TOOL`.
pub(crate) fn split_mcp_name(name: &str) -> (&str, &str) {
    let rest = name.strip_prefix("mcp__").unwrap_or(name);
    rest.split_once("__").unwrap_or((rest, "*"))
}

/// The words before a closing `:*` or ` *`, if the pattern has no other wildcard.
pub(crate) fn command_prefix(pattern: &str) -> Option<&str> {
    open_ended(pattern).filter(|prefix| !prefix.contains('*'))
}

/// Matches one simple command. `git log:*` matches `git log` and `git log -3`, not `git logs`.
pub(crate) fn command_matches(pattern: &str, command: &str) -> bool {
    match open_ended(pattern) {
        Some(start) => {
            wildcard_match(start, command) || wildcard_match(&format!("{start} *"), command)
        }
        None => wildcard_match(pattern, command),
    }
}

fn open_ended(pattern: &str) -> Option<&str> {
    pattern.strip_suffix(":*").or_else(|| pattern.strip_suffix(" *"))
}
