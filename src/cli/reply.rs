use std::path::PathBuf;

use anyhow::Result;
use clap::ValueHint;
use clap_complete::ArgValueCandidates;

use super::completions;
use super::flags::{OutputFlags, StartFlags, TaskFlags};
use super::settings::ForReply;
use crate::app::{Discovery, Ending, Tasks};
use crate::resolve::Options;
use crate::support::variables;

/// Follow up with an agent, in its own conversation
#[derive(clap::Args)]
#[command(after_help = "Examples:
  subagent reply \"and who calls it?\"
  cargo test 2>&1 | subagent reply \"That broke this: <previous>\"
  subagent reply --to 20260131-090000-123abcd --task 3 --read-only \"why?\"")]
pub(super) struct Args {
    #[arg(
        value_name = "MESSAGE",
        help = "What to say; <previous> in it stands for stdin. With - or nothing, stdin is the message"
    )]
    text: Option<String>,
    /// Read the message from a file
    #[arg(long, value_name = "FILE", conflicts_with = "text")]
    task_file: Option<PathBuf>,
    /// The run's label or id, or the id's start or end [default: this project's latest]
    #[arg(long, value_name = "RUN", add = ArgValueCandidates::new(completions::runs))]
    to: Option<String>,
    /// The task's id [default: the only one, or the last step of a chain]
    #[arg(long = "task", value_name = "ID")]
    id: Option<String>,
    /// Go without the task's check this once, as for a plain question
    #[arg(long, conflicts_with = "check")]
    no_check: bool,
    /// Look for the run in the project of this directory
    #[arg(short = 'C', long, value_name = "DIR", env = variables::CWD, value_hint = ValueHint::DirPath)]
    cwd: Option<PathBuf>,
    #[command(flatten)]
    start: StartFlags,
    #[command(flatten)]
    flags: TaskFlags<ForReply>,
    #[command(flatten)]
    output: OutputFlags,
}

impl Args {
    pub(super) fn run(self) -> Result<Ending> {
        let Self { text, task_file, to, id, no_check, cwd, start, flags, output } = self;
        let discovery = Discovery { cwd, ..Discovery::default() };
        let options = Options { skips_check: no_check, ..flags.options()? };
        let request = start.request(options, &flags, output.output()?, discovery);
        let message = task_file.map_or(Tasks::Text(text), Tasks::TextFile);
        request.reply(to.as_deref(), id.as_deref(), message)
    }
}
