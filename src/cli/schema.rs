use anyhow::Result;

use crate::app::{Ending, SchemaName};

/// Print the JSON Schema of a file or of the output
#[derive(clap::Args)]
#[command(after_help = "Example:\n  subagent schema chain > chain.schema.json")]
pub(super) struct Args {
    /// Which one
    #[arg(value_enum)]
    name: SchemaName,
}

impl Args {
    pub(super) fn run(self) -> Result<Ending> {
        self.name.print()
    }
}
