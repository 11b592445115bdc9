use anyhow::Result;

use super::settings::{ForPruning, SettingFlags};
use crate::app::{Ending, prune_cache};
use crate::support::span::Span;

/// Look after the answers that the cache has stored
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  subagent cache prune --older-than 30d")]
pub(super) enum Command {
    /// Delete the least recently used entries, down to the cache's size
    #[command(after_help = "Examples:
  subagent cache prune --older-than 30d
  subagent cache prune --cache-dir ci-cache --cache-size 200MB
  subagent cache prune --all")]
    Prune {
        /// Also delete those that have not been used for this long, such as 12h or 30d
        #[arg(long, value_name = "TIME")]
        older_than: Option<Span>,
        /// Delete every entry
        #[arg(long, conflicts_with = "older_than")]
        all: bool,
        /// Only say what would be deleted
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        flags: SettingFlags<ForPruning>,
    },
}

impl Command {
    pub(super) fn run(self) -> Result<Ending> {
        let Self::Prune { older_than, all, dry_run, flags } = self;
        prune_cache(&flags.settings, all.then(Span::default).or(older_than), dry_run)
    }
}
