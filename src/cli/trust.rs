use std::path::PathBuf;

use anyhow::Result;

use super::flags::ListFlags;
use crate::app::{Ending, trust};

/// Let this project's files start programs and name addresses
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  subagent trust --dry-run\n  subagent trust\n  subagent trust --revoke"
)]
pub(super) struct Args {
    /// The project, or a directory in it
    #[arg(value_name = "DIR", conflicts_with = "list")]
    folder: Option<PathBuf>,
    /// Only show what trust would cover
    #[arg(long, group = "action")]
    dry_run: bool,
    /// List the trusted projects
    #[arg(long, group = "action")]
    list: bool,
    /// Take the trust back
    #[arg(long, group = "action")]
    revoke: bool,
    #[command(flatten)]
    flags: ListFlags,
}

impl Args {
    pub(super) fn run(self) -> Result<Ending> {
        let (folder, as_json) = (self.folder.as_deref(), self.flags.is_json());
        let done = if self.list {
            trust::list(as_json)
        } else if self.revoke {
            trust::revoke(folder)
        } else {
            trust::grant(folder, self.dry_run, as_json)
        };
        done.map(|()| Ending::Success)
    }
}
