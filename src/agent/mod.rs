//! Agents: what a file says, and which files there are.

mod catalog;
mod definition;
mod fault;
mod foreign;
mod foreign_keys;
pub(crate) mod frontmatter;
mod grant;
mod hooks;
mod memory;
mod permission;
pub(crate) mod saved;
mod services;
mod skill;
mod source;
mod tool_list;
mod tools;

pub(crate) use catalog::{
    Catalog, Entry, LookupError, OWN_FOLDER, PROJECT_FOLDERS, Scope, load_path, twins, walk,
};
pub(crate) use definition::{Agent, MAX_FILE_BYTES, Workflow, name_from_path};
pub(crate) use fault::AgentError;
pub(crate) use grant::{Abilities, Grant, Patterns};
pub(crate) use hooks::{Hook, Hooks, Moment};
pub(crate) use memory::MemoryScope;
pub(crate) use services::{CommandTool, McpServer, Services};
pub(crate) use skill::SkillFile;
pub(crate) use source::Source;
pub(crate) use tool_list::split as split_tools;
pub(crate) use tools::{Rule, Tool, command_matches, command_prefix, split_mcp_name};

/// Every run's system prompt starts with this.
pub(crate) const BASE_PROMPT: &str = "You are a subagent, working alone on one task. \
Nobody can answer questions, so ask none: make sensible assumptions and state them. \
End with the result itself, complete and able to stand alone, since the caller sees only your \
last message.";
