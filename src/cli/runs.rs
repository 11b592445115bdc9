use std::num::NonZeroUsize;

use anyhow::Result;
use clap_complete::ArgValueCandidates;

use super::flags::{ListFlags, OutputFlags};
use super::{changes, completions, cost, live, merge};
use crate::app::{Ending, compare, log, runs};
use crate::support::span::Span;

/// A report of some tasks would pass for one of the run.
const REPORTS: [&str; 3] = ["junit", "summary", "html"];

/// Look at runs and their changes, and steer live ones
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:\n  subagent runs list\n  subagent runs show")]
pub(super) enum Command {
    /// List this project's runs, and what they cost
    #[command(
        after_help = "Examples:\n  subagent runs list --failed -n 5\n  subagent runs list --all --format json"
    )]
    List {
        /// List the runs of every project
        #[arg(long)]
        all: bool,
        /// List only those that have failed or were interrupted
        #[arg(long)]
        failed: bool,
        /// List only so many of the latest
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<NonZeroUsize>,
        #[command(flatten)]
        flags: ListFlags,
    },
    /// Print a run's results
    #[command(
        after_help = "Examples:\n  subagent runs show --failed\n  subagent runs show latest 3\n  subagent runs show 20260131-090000-123abcd --format json"
    )]
    Show {
        /// The run's label or id, or the id's start or end [default: this project's latest]
        #[arg(add = ArgValueCandidates::new(completions::runs))]
        run: Option<String>,
        /// Only this task, or the tasks of this step
        #[arg(conflicts_with_all = REPORTS)]
        task: Option<String>,
        /// Only the tasks that have failed
        #[arg(long, conflicts_with_all = REPORTS)]
        failed: bool,
        #[command(flatten)]
        output: OutputFlags,
    },
    /// Print a run's messages, tool calls and checks, with their times
    #[command(
        after_help = "Examples:\n  subagent runs log\n  subagent runs log latest 3 --format json"
    )]
    Log {
        /// The run's label or id, or the id's start or end [default: this project's latest]
        #[arg(add = ArgValueCandidates::new(completions::runs))]
        run: Option<String>,
        /// Only this task, or the tasks of this step
        task: Option<String>,
        /// Show all that is kept of each call and result
        #[arg(short = 'v', long = "verbose")]
        whole: bool,
        #[command(flatten)]
        flags: ListFlags,
    },
    /// List the cases that broke between two runs; exit with 1 if any
    #[command(
        after_help = "Examples:\n  subagent runs compare before after\n  subagent runs compare baseline.json"
    )]
    Compare {
        /// A run's id or label, or a file from --format json
        #[arg(add = ArgValueCandidates::new(completions::runs))]
        before: String,
        /// The same for the later run [default: this project's latest]
        #[arg(add = ArgValueCandidates::new(completions::runs))]
        after: Option<String>,
        #[command(flatten)]
        flags: ListFlags,
    },
    Cost(cost::Args),
    #[command(flatten)]
    Live(live::Command),
    Diff(changes::Diff),
    Apply(changes::Apply),
    Restore(changes::Restore),
    Merge(merge::Args),
    /// Delete old records, of every project
    #[command(after_help = "Example:\n  subagent runs prune --older-than 30d")]
    Prune {
        /// Such as 12h or 30d
        #[arg(long, value_name = "TIME")]
        older_than: Span,
        /// Only say what would be deleted
        #[arg(long)]
        dry_run: bool,
    },
}

impl Command {
    pub(super) fn run(self) -> Result<Ending> {
        match self {
            Self::List { all, failed, limit, flags } => {
                let limit = limit.map(NonZeroUsize::get);
                runs::list(
                    runs::Selection { all_projects: all, only_failed: failed, limit },
                    flags.is_json(),
                )
            }
            Self::Show { run, task, failed, output } => {
                runs::show(run.as_deref(), task.as_deref(), failed, &output.output()?)
            }
            Self::Log { run, task, whole, flags } => {
                log(run.as_deref(), task.as_deref(), flags.is_json(), whole)
            }
            Self::Compare { before, after, flags } => {
                compare(&before, after.as_deref(), flags.is_json())
            }
            Self::Cost(args) => args.run(),
            Self::Live(command) => command.run(),
            Self::Diff(args) => args.run(),
            Self::Apply(args) => args.run(),
            Self::Restore(args) => args.run(),
            Self::Merge(args) => args.run(),
            Self::Prune { older_than, dry_run } => runs::prune(older_than, dry_run),
        }
    }
}
