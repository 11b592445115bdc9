use anyhow::Result;

use super::flags::{DiscoveryFlags, NewTaskFlags};
use crate::app::{Ending, serve_mcp};

/// Serve one MCP tool on stdio, so that any coding agent can delegate to these agents
#[derive(clap::Args)]
#[command(after_help = "Example:
  claude mcp add subagent -- subagent mcp --backend codex --read-only --max-cost 5

The flags hold for every call. The budget and --jobs cover all calls together.")]
pub(super) struct Args {
    #[command(flatten)]
    flags: NewTaskFlags,
    #[command(flatten)]
    discovery: DiscoveryFlags,
}

impl Args {
    pub(super) fn run(self) -> Result<Ending> {
        let (options, recording) = (self.flags.options()?, self.flags.task.recording());
        serve_mcp(options, &self.discovery.discovery(), self.flags.task.trust, recording)
    }
}
