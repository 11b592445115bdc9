//! What the user wants to see of a run.

use anyhow::Result;
use jiff::Timestamp;

use super::console;
use super::events::{Event, EventLine};
use crate::engine::Summary;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
    Jsonl,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct View {
    /// `None` leaves stdout to the caller.
    pub(crate) format: Option<Format>,
    pub(crate) quiet: bool,
    pub(crate) verbose: bool,
    /// The events include text as it arrives.
    pub(crate) partial: bool,
    /// Nothing is said of a task until it has ended.
    pub(crate) is_still: bool,
    /// An approval is asked on the terminal.
    pub(crate) asks: bool,
}

impl Format {
    /// Prints the result document, if this format has one. `events` have come before it.
    pub(crate) fn print_document(self, summary: &Summary, events: u64) -> Result<()> {
        match self {
            Self::Text => Ok(()),
            Self::Json => console::print_json(&summary.document),
            Self::Jsonl => {
                let event = Event::Result(&summary.document);
                console::print_json_line(&EventLine {
                    event,
                    seq: events + 1,
                    at: Timestamp::now(),
                })
            }
        }
    }
}
