use anyhow::Result;

use super::flags::{DiscoveryFlags, NewTaskFlags};
use crate::app::{Ending, serve_mcp};

/// Let any coding agent delegate to these, over MCP on stdio
#[derive(clap::Args)]
#[command(after_help = "Example:
  claude mcp add subagent -- subagent mcp --backend codex --read-only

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
