//! The flags that make several tries of a task.

use clap_complete::ArgValueCandidates;

use super::completions;
use crate::app::StartRequest;
use crate::input::{Axis, BestOf, WrittenContest};

const COMPARING: &str = "Comparing";

#[derive(clap::Args)]
#[command(next_help_heading = COMPARING)]
pub(super) struct ContestFlags {
    /// Let N candidates try each task, or one on each BACKEND[:MODEL], and keep the best that passes
    #[arg(long, value_name = "N|LIST")]
    best_of: Option<BestOf>,
    /// How the best is chosen: smallest, cheapest, or an agent as judge [default: smallest]
    #[arg(long, value_name = "RULE", add = ArgValueCandidates::new(completions::agents))]
    pick: Option<String>,
}

impl From<ContestFlags> for WrittenContest {
    fn from(ContestFlags { best_of, pick }: ContestFlags) -> Self {
        Self { best_of, pick: pick.filter(|it| !it.trim().is_empty()) }
    }
}

/// What makes an eval of `run` or `parallel`.
#[derive(clap::Args)]
#[command(next_help_heading = COMPARING)]
pub(super) struct EvalFlags {
    /// Run each task with every value of model, backend, profile, agent or effort (repeatable)
    #[arg(long, value_name = "KEY=A,B")]
    matrix: Vec<Axis>,
    /// Run each task this often, and give the pass rate
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeat: Option<u32>,
}

impl EvalFlags {
    pub(super) fn over(self, mut request: StartRequest) -> StartRequest {
        (request.options.matrix, request.options.repeat) = (self.matrix, self.repeat);
        request
    }
}
