//! What a CLI finds by itself, and the `api` backend has to be given.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::agent::{Grant, Rule, Scope, Tool};

/// It is read once, before the run, so no task can change what a later one is told.
#[derive(Serialize, Deserialize)]
pub(crate) struct Guidance {
    /// This and the next say where to look, also if the task comes to `api` only on a resume.
    pub(crate) scope: Scope,
    pub(crate) reads_instructions: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) instructions: Vec<Instructions>,
    /// The agent's file does not deny it `Skill`.
    #[serde(default)]
    pub(crate) lists_skills: bool,
    /// Those that are in its prompt come first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) skills: Vec<Skill>,
}

/// That of a command, and of a record from before there was any.
impl Default for Guidance {
    fn default() -> Self {
        Self {
            scope: Scope::Neither,
            reads_instructions: false,
            instructions: Vec::new(),
            lists_skills: false,
            skills: Vec::new(),
        }
    }
}

/// An `AGENTS.md`, or a file that it imports.
#[derive(Serialize, Deserialize)]
pub(crate) struct Instructions {
    /// The same in every clone.
    pub(crate) name: String,
    pub(crate) text: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Skill {
    pub(crate) name: String,
    /// `None` for one that is not offered, since it is in the prompt already.
    pub(crate) summary: Option<String>,
    /// Its `SKILL.md`. This and the next have no link on them.
    pub(crate) file: PathBuf,
    pub(crate) folder: PathBuf,
    /// The folder as the agent is told of it, which holds in a worktree too.
    pub(crate) place: PathBuf,
}

impl Skill {
    /// What tool lists call the tool that loads one.
    pub(crate) const TOOL: &str = "Skill";
}

impl Guidance {
    /// A skill is files, so it takes leave to read them.
    pub(crate) fn skills_for(&self, grant: &Grant) -> &[Skill] {
        let may_load = grant.has(Tool::Read) || grant.permits(&Rule::Named(Skill::TOOL.to_owned()));
        if may_load && self.lists_skills { &self.skills } else { &[] }
    }
}
