use std::path::PathBuf;

use anyhow::Result;

use super::flags::ListFlags;
use crate::app::{Ending, SyncRequest};
use crate::support::variables;
use crate::sync::Target;

/// Copy agents to Claude Code, Codex, Copilot and Gemini
#[derive(clap::Args)]
#[command(after_help = "Examples:
  subagent sync
  subagent sync --native --skip gemini
  subagent sync --check")]
pub(super) struct Args {
    /// The catalog [default: the one last used, else agents/agents, else .subagent/agents]
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
    /// Only these targets
    #[arg(long, value_name = "TARGETS", value_enum, value_delimiter = ',', ignore_case = true)]
    only: Vec<Target>,
    /// All targets but these
    #[arg(long, value_name = "TARGETS", value_enum, value_delimiter = ',', ignore_case = true)]
    skip: Vec<Target>,
    /// Write each tool's own agent format instead of skills; remembered
    #[arg(long, overrides_with = "no_native")]
    native: bool,
    /// Go back to skills
    #[arg(long)]
    no_native: bool,
    /// Overwrite or remove this agent's files even if they were edited (repeatable)
    #[arg(long, value_name = "NAME")]
    force: Vec<String>,
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
    /// Change nothing, and exit with 1 if anything would change or is skipped
    #[arg(long)]
    check: bool,
    /// Sync the project of this directory
    #[arg(short = 'C', long, value_name = "DIR", env = variables::CWD)]
    cwd: Option<PathBuf>,
    #[command(flatten)]
    flags: ListFlags,
}

impl Args {
    pub(super) fn run(self) -> Result<Ending> {
        let Self { from, only, skip, native, no_native, force, dry_run, check, cwd, flags } = self;
        let native = (native || no_native).then_some(native);
        SyncRequest { cwd, from, only, skip, native, force, dry_run, check }.sync(flags.is_json())
    }
}
