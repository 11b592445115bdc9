//! The words for a conversation with an agent.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
