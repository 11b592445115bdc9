use std::path::PathBuf;

use anyhow::Result;

use super::comparing::EvalFlags;
use super::flags::RunFlags;
use crate::app::{Ending, Tasks};

/// Run one agent on one task
#[derive(clap::Args)]
#[command(after_help = "Examples:
  subagent run --agent scout \"where is auth handled?\"
  git diff | subagent run --agent reviewer \"Review this: <previous>\"
  subagent run --backend echo \"a rehearsal that calls no model\"")]
pub(super) struct Args {
    #[arg(
        value_name = "TASK",
        help = "What to do; <previous> in it stands for stdin. With - or nothing, stdin is the task"
    )]
    text: Option<String>,
    /// Read the task from a file
    #[arg(long, value_name = "FILE", conflicts_with = "text")]
    task_file: Option<PathBuf>,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    eval: EvalFlags,
}

impl Args {
    pub(super) fn run(self) -> Result<Ending> {
        self.eval
            .over(self.flags.request()?)
            .start(self.task_file.map_or(Tasks::Text(self.text), Tasks::TextFile))
    }
}
