//! The folder in which an agent keeps notes from task to task.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Memory {
    /// With no link on it.
    pub(crate) folder: PathBuf,
    pub(crate) keeping: Keeping,
    pub(crate) is_read_only: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Keeping {
    /// With the project's files, so a worktree has its own.
    Versioned,
    /// In the project, hidden from git.
    Hidden,
    Apart,
}

impl Memory {
    /// The file whose start goes into the prompt.
    pub(crate) const INDEX: &str = "MEMORY.md";
    /// The MCP server of ours through which a CLI reaches it.
    pub(crate) const SERVER: &str = "agent_memory";
}
