//! `agents new`, `edit`, `save` and `delete`.

use std::path::PathBuf;

use anyhow::Result;
use clap_complete::ArgValueCandidates;

use super::completions;
use super::flags::DiscoveryFlags;
use crate::app::Ending;
use crate::app::authoring::{self, PromptSource};

/// Start a markdown agent
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  subagent agents new migrator\n  subagent agents new reviewer --from reviewer --global"
)]
pub(super) struct New {
    /// Letters, digits, - and _
    name: String,
    /// Put it in your own folder instead of the project's .subagent/agents
    #[arg(long)]
    global: bool,
    /// Start from a copy of this agent
    #[arg(long, value_name = "AGENT", add = ArgValueCandidates::new(completions::agents))]
    from: Option<String>,
    #[command(flatten)]
    discovery: DiscoveryFlags,
}

impl New {
    pub(super) fn run(self) -> Result<Ending> {
        authoring::new(&self.name, self.global, self.from.as_deref(), &self.discovery.discovery())
    }
}

/// Open an agent in your editor, and check it afterwards
#[derive(clap::Args)]
#[command(after_help = "Example:\n  EDITOR=nano subagent agents edit migrator")]
pub(super) struct Edit {
    /// Its name or path
    #[arg(add = ArgValueCandidates::new(completions::agents))]
    agent: String,
    #[command(flatten)]
    discovery: DiscoveryFlags,
}

impl Edit {
    pub(super) fn run(self) -> Result<Ending> {
        authoring::edit(&self.agent, &self.discovery.load()?)
    }
}

/// Save an agent as a profile and a prompt, in your own folder
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("text").required(true),
    override_usage = "subagent agents save <NAME> --profile <PROFILE> --prompt <TEXT>",
    after_help = "Examples:
  subagent agents save french --profile fast --prompt \"Translate into French.\"
  subagent agents save sql --profile fast --generate \"reviews SQL migrations\""
)]
pub(super) struct Save {
    /// Letters, digits, - and _
    name: String,
    /// The profile that it runs on (required)
    #[arg(long, add = ArgValueCandidates::new(completions::profiles))]
    profile: Option<String>,
    /// Its system prompt
    #[arg(long, value_name = "TEXT", group = "text", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Read the prompt from a file; - is stdin
    #[arg(long, value_name = "FILE", group = "text")]
    prompt_file: Option<PathBuf>,
    /// Have the profile's model write the prompt for this purpose
    #[arg(long, value_name = "PURPOSE", group = "text")]
    generate: Option<String>,
}

impl Save {
    pub(super) fn run(self) -> Result<Ending> {
        let prompt = match (self.prompt_file, self.generate) {
            (Some(path), _) => PromptSource::File(path),
            (_, Some(purpose)) => PromptSource::Purpose(purpose),
            _ => PromptSource::Text(self.prompt.unwrap_or_default()),
        };
        authoring::save(&self.name, self.profile, prompt)
    }
}

/// Delete a saved agent
#[derive(clap::Args)]
#[command(after_help = "Example:\n  subagent agents delete translator")]
pub(super) struct Delete {
    /// The name that it was saved under
    #[arg(add = ArgValueCandidates::new(completions::agents))]
    name: String,
}

impl Delete {
    pub(super) fn run(self) -> Result<Ending> {
        authoring::delete(&self.name)
    }
}
