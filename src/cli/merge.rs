use std::path::PathBuf;

use anyhow::Result;

use super::flags::OutputFlags;
use crate::app::{Ending, merge};

/// Join the JSON results of a batch's shards, in input order
#[derive(clap::Args)]
#[command(after_help = "Example:
  subagent parallel --file tasks.csv --shard 1/2 --format json > 1.json
  subagent parallel --file tasks.csv --shard 2/2 --format json > 2.json
  subagent runs merge 1.json 2.json --junit report.xml")]
pub(super) struct Args {
    /// The output of each shard's --format json or jsonl
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputFlags,
}

impl Args {
    pub(super) fn run(self) -> Result<Ending> {
        merge(&self.files, &self.output.output()?)
    }
}
