//! The commands that reach a live run.

use anyhow::Result;
use clap_complete::ArgValueCandidates;

use super::completions;
use super::flags::OutputFlags;
use crate::app::{Ending, follow, steer};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show a live run until it ends; leaving it stops nothing
    #[command(
        after_help = "Example:\n  subagent runs watch \"$(subagent run --detach 'fix the tests')\""
    )]
    Watch(Follow),
    /// Wait for a run's end, and print and exit as it would have
    #[command(after_help = "Example:\n  subagent runs wait --format json")]
    Wait(Follow),
    /// Give a message to an agent that is at work
    #[command(
        override_usage = "subagent runs send <RUN> [TASK] <MESSAGE>",
        allow_missing_positional = true,
        after_help = "Examples:
  subagent runs send latest \"use pytest\"
  cargo test 2>&1 | subagent runs send 20260131-090000-123abcd 3 -"
    )]
    Send {
        /// The run's label or id, the id's start or end, or `latest`
        #[arg(add = ArgValueCandidates::new(completions::runs))]
        run: String,
        /// The task's id [default: the only one that is at work]
        task: Option<String>,
        /// What to say; - is stdin
        message: String,
    },
    /// Stop a live run or one of its tasks, and wait until it has ended
    #[command(after_help = "Examples:\n  subagent runs cancel\n  subagent runs cancel latest 3")]
    Cancel {
        /// The run's label or id, or the id's start or end [default: this project's latest]
        #[arg(add = ArgValueCandidates::new(completions::runs))]
        run: Option<String>,
        /// Only this task
        task: Option<String>,
    },
}

#[derive(clap::Args)]
pub(super) struct Follow {
    /// The run's label or id, or the id's start or end [default: this project's latest]
    #[arg(add = ArgValueCandidates::new(completions::runs))]
    run: Option<String>,
    #[command(flatten)]
    output: OutputFlags,
}

impl Command {
    pub(super) fn run(self) -> Result<Ending> {
        match self {
            Self::Watch(Follow { run, output }) => follow::watch(run.as_deref(), &output.output()?),
            Self::Wait(Follow { run, output }) => follow::wait(run.as_deref(), &output.output()?),
            Self::Send { run, task, message } => steer::send(&run, task.as_deref(), &message),
            Self::Cancel { run, task } => steer::cancel(run.as_deref(), task.as_deref()),
        }
    }
}
