use anyhow::Result;
use clap_complete::ArgValueCandidates;

use super::completions;
use super::flags::ListFlags;
use super::settings::key_value;
use crate::app::Ending;
use crate::app::profiles::{self, NewProfile};

/// Name a backend, model and parameters
#[derive(clap::Subcommand)]
#[command(after_help = "Example:
  subagent profiles save fast --backend claude --model haiku
  subagent run --profile fast \"summarise the README\"")]
pub(super) enum Command {
    /// List the profiles
    #[command(after_help = "Example:\n  subagent profiles list --format json")]
    List {
        #[command(flatten)]
        flags: ListFlags,
    },
    /// Show a profile, with any key masked
    #[command(after_help = "Example:\n  subagent profiles show fast")]
    Show {
        /// The profile
        #[arg(add = ArgValueCandidates::new(completions::profiles))]
        name: String,
        #[command(flatten)]
        flags: ListFlags,
    },
    Save(Box<Save>),
    /// Delete a profile that no saved agent uses
    #[command(after_help = "Example:\n  subagent profiles delete fast")]
    Delete {
        /// The profile
        #[arg(add = ArgValueCandidates::new(completions::profiles))]
        name: String,
    },
}

/// Create or replace a profile
#[derive(clap::Args)]
#[command(after_help = "Example:
  subagent profiles save local --backend api --model openai/qwen3 \\
      --base-url http://localhost:8080/v1 --param temperature=0.2")]
pub(super) struct Save {
    /// Letters, digits, - and _
    name: String,
    /// The backend
    #[arg(short, long, add = ArgValueCandidates::new(completions::backends))]
    backend: String,
    /// The model [default: the backend's]
    #[arg(short, long)]
    model: Option<String>,
    /// The address of a model server
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The name of the variable that holds the key
    #[arg(long, value_name = "VAR")]
    key_env: Option<String>,
    /// A model parameter, such as temperature=0.2 (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    param: Vec<(String, String)>,
}

impl Command {
    pub(super) fn run(self) -> Result<Ending> {
        let done = match self {
            Self::List { flags } => profiles::list(flags.is_json()),
            Self::Show { name, flags } => profiles::show(&name, flags.is_json()),
            Self::Save(args) => {
                let Save { name, backend, model, base_url, key_env, param } = *args;
                NewProfile { name, backend, model, base_url, key_env, params: param }.save()
            }
            Self::Delete { name } => profiles::delete(&name),
        };
        done.map(|()| Ending::Success)
    }
}
