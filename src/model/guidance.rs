//! What a CLI finds by itself, and the `api` backend has to be given.

use serde::{Deserialize, Serialize};

use crate::agent::Scope;

/// It is read once, before the run, so no task can change what a later one is told.
#[derive(Serialize, Deserialize)]
pub(crate) struct Guidance {
    /// This and the next say where to look, also if the task comes to `api` only on a resume.
    pub(crate) scope: Scope,
    pub(crate) reads_instructions: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) instructions: Vec<Instructions>,
}

/// That of a command, and of a record from before there was any.
impl Default for Guidance {
    fn default() -> Self {
        Self { scope: Scope::Neither, reads_instructions: false, instructions: Vec::new() }
    }
}

/// An `AGENTS.md`, or a file that it imports.
#[derive(Serialize, Deserialize)]
pub(crate) struct Instructions {
    /// The same in every clone.
    pub(crate) name: String,
    pub(crate) text: String,
}
