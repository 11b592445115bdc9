use std::path::PathBuf;

use anyhow::Result;
use clap_complete::ArgValueCandidates;

use super::comparing::EvalFlags;
use super::completions;
use super::flags::RunFlags;
use crate::app::{Ending, Tasks};
use crate::input::FileFormat;
use crate::model::Mode;
use crate::support::variables;

/// Run many tasks at the same time
#[derive(clap::Args)]
#[command(after_help = "Examples:
  subagent parallel --task scout \"find the models\" --task scout \"find the views\"
  subagent parallel --file tasks.json --jobs 8 --max-cost 5 --format json
  git ls-files | subagent parallel -a reviewer -f - --template \"Review {item}\"")]
pub(super) struct Args {
    /// An agent and its task (repeatable)
    #[arg(long = "task", num_args = 2, value_names = ["AGENT", "TASK"], allow_hyphen_values = true, required_unless_present = "file", add = ArgValueCandidates::new(completions::agents))]
    tasks: Vec<String>,
    /// Read tasks from JSON, JSON Lines, YAML, CSV, TSV or plain lines; - is stdin
    #[arg(short, long, conflicts_with = "tasks")]
    file: Option<PathBuf>,
    /// The file's format, if its name and content do not tell
    #[arg(long, value_name = "FORMAT", value_enum, conflicts_with = "tasks")]
    file_format: Option<FileFormat>,
    #[arg(
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        conflicts_with = "tasks",
        help = "Take the rows as data for this task: {COLUMN}, or {item} for a plain line"
    )]
    template: Option<String>,
    /// Run only share I of N, counted from 1; see `runs merge`
    #[arg(long, value_name = "I/N", env = variables::SHARD, value_parser = shard)]
    shard: Option<(usize, usize)>,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    eval: EvalFlags,
}

impl Args {
    pub(super) fn run(self) -> Result<Ending> {
        let mut request = self.eval.over(self.flags.request()?);
        request.options.shard = self.shard;
        request.start(match self.file {
            Some(path) => Tasks::Batch { path, format: self.file_format, template: self.template },
            None => Tasks::Pairs(Mode::Parallel, self.tasks),
        })
    }
}

fn shard(text: &str) -> Result<(usize, usize), String> {
    let parsed = text
        .split_once('/')
        .and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
    parsed
        .filter(|(index, count)| (1..=*count).contains(index))
        .ok_or_else(|| "write it as I/N with I from 1 to N, such as 2/4".to_owned())
}
