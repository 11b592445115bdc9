//! What flags and `SUBAGENT_*` variables ask of a run.

use indexmap::IndexMap;

use crate::config::{Limits, Settings};

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(crate) settings: Settings,
    pub(crate) limits: Limits,
    /// For the tasks that name none.
    pub(crate) agent: Option<String>,
    pub(crate) tools: Option<Vec<String>>,
    pub(crate) read_only: bool,
    pub(crate) allow_unknown_agent: bool,
    /// An agent cannot be given by its path, which would count as the user's own word.
    pub(crate) names_only: bool,
    pub(crate) input: Option<String>,
    pub(crate) context: IndexMap<String, String>,
    pub(crate) fail_on_denied: bool,
    /// Of a reply, and not of those after it.
    pub(crate) skips_check: bool,
    pub(crate) checkpoint: bool,
    /// Index, from 1, and count.
    pub(crate) shard: Option<(usize, usize)>,
}
