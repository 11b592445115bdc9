//! `runs diff`, `runs apply` and `runs restore`.

use anyhow::Result;
use clap_complete::ArgValueCandidates;

use super::completions;
use crate::app::{Ending, changes};

/// Print what an isolated or checkpointed run has changed
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  subagent runs diff --stat\n  subagent runs diff latest 2 | git apply --stat"
)]
pub(super) struct Diff {
    /// The run's label or id, or the id's start or end [default: the latest isolated or checkpointed run]
    #[arg(add = ArgValueCandidates::new(completions::runs))]
    pub(super) run: Option<String>,
    /// Only the patches of these tasks
    #[arg(value_name = "TASK")]
    tasks: Vec<String>,
    /// List the changed files, with their counts of lines
    #[arg(long)]
    stat: bool,
}

/// Apply an isolated run's patches to your files, all or nothing
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  subagent runs apply\n  subagent runs apply latest 2 5\n  subagent runs apply --undo"
)]
pub(super) struct Apply {
    /// The run's label or id, or the id's start or end [default: the latest isolated or checkpointed run]
    #[arg(add = ArgValueCandidates::new(completions::runs))]
    pub(super) run: Option<String>,
    /// Only the patches of these tasks, even if they failed
    #[arg(value_name = "TASK")]
    tasks: Vec<String>,
    /// Apply the tasks that fit, list the rest, and exit with 1 if there are any
    #[arg(long)]
    skip_conflicts: bool,
    /// Take the last apply back, and keep what you have changed since
    #[arg(long, conflicts_with_all = ["tasks", "skip_conflicts"])]
    undo: bool,
}

/// Save your files, and put them back to a run's checkpoint
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  subagent runs restore\n  subagent runs restore --undo")]
pub(super) struct Restore {
    /// The run's label or id, or the id's start or end [default: this project's latest]
    #[arg(add = ArgValueCandidates::new(completions::runs))]
    pub(super) run: Option<String>,
    /// Go back to the state from before the last restore
    #[arg(long)]
    undo: bool,
}

impl Diff {
    pub(super) fn run(&self) -> Result<Ending> {
        changes::diff(self.run.as_deref(), &self.tasks, self.stat)
    }
}

impl Apply {
    pub(super) fn run(&self) -> Result<Ending> {
        if self.undo {
            return changes::undo_apply(self.run.as_deref());
        }
        changes::apply(self.run.as_deref(), &self.tasks, self.skip_conflicts)
    }
}

impl Restore {
    pub(super) fn run(&self) -> Result<Ending> {
        changes::restore(self.run.as_deref(), self.undo)
    }
}
