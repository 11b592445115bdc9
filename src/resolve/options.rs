//! What flags and `SUBAGENT_*` variables ask of a run.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::stubs::StubFlag;
use crate::agent::Scope;
use crate::config::{Limits, Settings};
use crate::input::{Axis, FileFormat, WrittenCondition, WrittenContest};

/// A record stores them, so a new one must do with its default.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Options {
    pub(crate) settings: Settings,
    pub(crate) limits: Limits,
    /// For the tasks that name none.
    pub(crate) agent: Option<String>,
    pub(crate) tools: Option<Vec<String>>,
    pub(crate) read_only: bool,
    pub(crate) allow_unknown_agent: bool,
    /// The caller is a model, whose word is not the user's. It can give no path and no command.
    pub(crate) is_delegated: bool,
    pub(crate) input: Option<String>,
    /// The values for a pipeline's `inputs`.
    pub(crate) sets: IndexMap<String, String>,
    pub(crate) stubs: Vec<StubFlag>,
    pub(crate) fail_if: Option<WrittenCondition>,
    pub(crate) contest: WrittenContest,
    pub(crate) matrix: Vec<Axis>,
    pub(crate) repeat: Option<u32>,
    pub(crate) context: IndexMap<String, String>,
    pub(crate) fail_on_denied: bool,
    /// Of a reply, and not of those after it.
    pub(crate) skips_check: bool,
    pub(crate) checkpoint: bool,
    pub(crate) label: Option<String>,
    /// The tasks and steps that run in spite of the cache. An empty id is all.
    pub(crate) refresh: Vec<String>,
    /// Index, from 1, and count.
    pub(crate) shard: Option<(usize, usize)>,
    /// Tasks keep their rows for a check that is yet to be given.
    #[serde(skip)]
    pub(crate) keeps_rows: bool,
}

impl Options {
    pub(crate) fn is_eval(&self) -> bool {
        !self.matrix.is_empty() || self.repeat.is_some()
    }
}

/// All that it takes to plan a run again from another file.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Recipe {
    /// What the paths among the flags are relative to.
    pub(crate) began_in: PathBuf,
    pub(crate) options: Options,
    /// This and the next two say where agents are found.
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) scope: Scope,
    pub(crate) agents_dir: Vec<PathBuf>,
    /// The file that the tasks are from, if they are from one.
    pub(crate) file: Option<PathBuf>,
    pub(crate) format: Option<FileFormat>,
    pub(crate) template: Option<String>,
    /// What resumes have put over the flags, in their order.
    pub(crate) amendments: Vec<Settings>,
}

/// The flags may hold a key.
impl std::fmt::Debug for Recipe {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Recipe").finish_non_exhaustive()
    }
}
