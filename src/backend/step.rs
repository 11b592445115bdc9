//! What an attempt says and does, in the same words on every backend.

use serde_json::Value;

use crate::model::{CallEnd, MAX_RESULT_BYTES};
use crate::process::Clipped;

/// Calls are numbered from 1, and each that starts also ends.
#[derive(Debug)]
pub(crate) enum Step {
    /// `is_cut` marks the last words of a turn that failed.
    Said {
        text: String,
        is_cut: bool,
    },
    /// The model has begun a reply, of which the stream will tell only later.
    Replying,
    /// A message of the user's has reached the agent in mid-turn.
    Heard(String),
    CallStarted {
        number: u64,
        name: String,
        arguments: Value,
    },
    CallEnded {
        number: u64,
        end: CallEnd,
        output: String,
    },
}

pub(super) fn clip_output(output: &str) -> String {
    Clipped::within(output, MAX_RESULT_BYTES)
}
