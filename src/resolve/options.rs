//! What flags and `SUBAGENT_*` variables ask of a run.

use indexmap::IndexMap;

use super::stubs::StubFlag;
use crate::config::{Limits, Settings};
use crate::input::WrittenCondition;

#[derive(Clone, Default)]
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
    pub(crate) context: IndexMap<String, String>,
    pub(crate) fail_on_denied: bool,
    /// Of a reply, and not of those after it.
    pub(crate) skips_check: bool,
    pub(crate) checkpoint: bool,
    /// The tasks and steps that run in spite of the cache. An empty id is all.
    pub(crate) refresh: Vec<String>,
    /// Index, from 1, and count.
    pub(crate) shard: Option<(usize, usize)>,
}
