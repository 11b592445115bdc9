use std::path::PathBuf;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use clap_complete::ArgValueCandidates;

use super::completions;
use super::flags::OutputFlags;
use super::settings::{ForResume, SettingFlags};
use crate::app::{Ending, Output, ResumeRequest};
use crate::store::Decision;
use crate::support::variables;

/// Run what a failed, stopped or waiting run has left undone
#[derive(clap::Args)]
#[command(after_help = "Examples:
  subagent resume
  subagent resume --approve deploy
  subagent resume --file pipeline.yaml
  subagent resume --model opus
  subagent resume 20260131-090000-123abcd --timeout 30m --max-cost 10")]
pub(super) struct Args {
    /// The run's label or id, or the id's start or end [default: this project's latest unfinished run]
    #[arg(add = ArgValueCandidates::new(completions::runs))]
    run: Option<String>,
    /// Plan the run again from this edited file, and keep the steps that are unchanged
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// Look for the run in the project of this directory
    #[arg(short = 'C', long, value_name = "DIR", env = variables::CWD)]
    cwd: Option<PathBuf>,
    /// Let the agent CLIs load the project's hooks and MCP servers
    #[arg(long, env = variables::TRUST, value_parser = BoolishValueParser::new())]
    trust: bool,
    /// Keep the backends' raw streams in the record
    #[arg(long, env = variables::KEEP_RAW, value_parser = BoolishValueParser::new())]
    keep_raw: bool,
    /// Begin each unfinished task anew, instead of going on in its conversation
    #[arg(long)]
    fresh: bool,
    /// Give an approval that waits (repeatable)
    #[arg(long, value_name = "ID")]
    approve: Vec<String>,
    /// Refuse an approval that waits, and skip what depends on it (repeatable)
    #[arg(long, value_name = "ID")]
    reject: Vec<String>,
    /// Why it is refused, for the record
    #[arg(long, value_name = "TEXT", requires = "reject", allow_hyphen_values = true)]
    reason: Option<String>,
    /// Once all is checked, print the run's id and go on in the background
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    limits: SettingFlags<ForResume>,
    #[command(flatten)]
    output: OutputFlags,
}

impl Args {
    pub(super) fn run(self) -> Result<Ending> {
        let Self {
            run,
            file,
            cwd,
            trust,
            keep_raw,
            fresh,
            approve,
            reject,
            reason,
            detach,
            limits,
            output,
        } = self;
        let rejected =
            reject.into_iter().map(|id| (id, Decision::Rejected { reason: reason.clone() }));
        let decisions =
            approve.into_iter().map(|id| (id, Decision::Approved)).chain(rejected).collect();
        let SettingFlags { settings, limits, .. } = limits;
        let output = Output { is_detached: detach, ..output.output()? };
        ResumeRequest {
            run,
            file,
            cwd,
            trust,
            keep_raw,
            fresh,
            decisions,
            settings,
            limits,
            output,
        }
        .resume()
    }
}
