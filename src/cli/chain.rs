use std::path::PathBuf;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap_complete::ArgValueCandidates;

use super::completions;
use super::flags::RunFlags;
use super::settings::key_value;
use crate::app::{Ending, Tasks};
use crate::input::BUNDLED;
use crate::model::Mode;
use crate::resolve::StubFlag;

/// Run steps in order, or a pipeline with loops and approvals
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("source").required(true).args(["name", "steps", "file", "preset"]),
    override_usage = "subagent chain [OPTIONS] <NAME | --step AGENT TASK | --file FILE>",
    after_help = "Examples:
  subagent chain --step scout \"find the cache\" --step planner \"Plan: <previous>\"
  subagent chain fix --input \"add a --json flag\" --set test=\"cargo test\"
  git diff main | subagent chain review
  subagent chain --file pipeline.yaml --set base=main --dry-run"
)]
pub(super) struct Args {
    /// A pipeline in .subagent/pipelines or of your own, or fix, review, plan, implement or implement-and-review
    #[arg(add = ArgValueCandidates::new(completions::pipelines))]
    name: Option<String>,
    #[arg(long = "step", num_args = 2, value_names = ["AGENT", "TASK"], allow_hyphen_values = true, add = ArgValueCandidates::new(completions::agents),
        help = "An agent and its task, in which <previous> is the output of the step before (repeatable)")]
    steps: Vec<String>,
    /// Read the steps from a JSON or YAML file; - is stdin
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// Run a bundled pipeline, even if another has its name
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(BUNDLED.map(|(name, _)| name)))]
    preset: Option<String>,
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help = "The text for {input}")]
    input: Option<String>,
    /// Give one of the pipeline's inputs its value (repeatable)
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = key_value)]
    sets: Vec<(String, String)>,
    /// Take a step's answer from a file instead of running it; ID@2 is one round (repeatable)
    #[arg(long = "stub", value_name = "ID=FILE", value_parser = key_value)]
    stubs: Vec<(String, String)>,
    /// The same, and the step counts as failed (repeatable)
    #[arg(long = "stub-failure", value_name = "ID=FILE", value_parser = key_value)]
    failures: Vec<(String, String)>,
    #[command(flatten)]
    flags: RunFlags,
}

impl Args {
    pub(super) fn run(self) -> Result<Ending> {
        let mut request = self.flags.request()?;
        let stub =
            |fails| move |(id, file): (String, String)| StubFlag { id, file: file.into(), fails };
        let stubs = self.stubs.into_iter().map(stub(false));
        request.options.stubs = stubs.chain(self.failures.into_iter().map(stub(true))).collect();
        request.options.sets = self.sets.into_iter().collect();
        request.options.input = self.input;
        request.start(match (self.name, self.file, self.preset) {
            (Some(name), ..) => Tasks::Named(name),
            (_, Some(path), _) => Tasks::Chain(path),
            (.., Some(name)) => Tasks::Preset(name),
            _ => Tasks::Pairs(Mode::Chain, self.steps),
        })
    }
}
