//! The words for a conversation with an agent.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::Route;
use super::usage::Tokens;

/// What a transcript keeps of one message.
pub(crate) const MAX_MESSAGE_BYTES: usize = 256 * 1024;
/// The same for the result of a tool call.
pub(crate) const MAX_RESULT_BYTES: usize = 8 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Speaker {
    User,
    Agent,
    /// `subagent` itself, as with the feedback of a check.
    Runner,
}

impl fmt::Display for Speaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What it takes to go on with a conversation, besides its files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SessionRef {
    /// The name of its folder in the record's `conversations`.
    pub(crate) name: String,
    pub(crate) backend: String,
    pub(crate) model: Option<String>,
    /// Where the agent has worked last.
    pub(crate) cwd: PathBuf,
    /// What a CLI calls it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<String>,
    /// The last figures of a CLI that reports the usage of the whole conversation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) totals: Vec<Total>,
}

impl SessionRef {
    pub(crate) fn is_on(&self, route: &Route) -> bool {
        self.backend == route.backend && self.model == route.model
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Total {
    /// Null where the figures are for all models together.
    pub(crate) model: Option<String>,
    pub(crate) tokens: Tokens,
    pub(crate) requests: Option<u64>,
    pub(crate) cost: Option<f64>,
}

/// A task of another run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TaskRef {
    pub(crate) run_id: String,
    pub(crate) id: String,
}

/// What a reply, or a step with `continue`, goes on from.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Parent {
    pub(crate) task: TaskRef,
    /// It is in the record of that run.
    pub(crate) session: Option<SessionRef>,
    /// The whole conversation as text, should the session be gone.
    pub(crate) retold: String,
    /// The reply starts from the tree that the task left.
    pub(crate) is_isolated: bool,
    /// The check that this reply goes without, and the next one has again.
    pub(crate) skipped_check: Option<String>,
}
