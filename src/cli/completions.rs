//! Shell completions. The shell calls the binary back, so agent names are live.

use anyhow::{Context, Result};
use clap_complete::env::Shells;
use clap_complete::{CompleteEnv, CompletionCandidate};

use crate::app::Ending;
use crate::app::offers::{self, Offer};
use crate::report::console;
use crate::support::variables;

/// Print the script that sets up completion, agent names included
#[derive(clap::Args)]
#[command(after_help = "Examples:
  echo 'source <(subagent completions bash)' >> ~/.bashrc
  echo 'source <(subagent completions zsh)' >> ~/.zshrc
  echo 'subagent completions fish | source' >> ~/.config/fish/config.fish")]
pub(super) struct Args {
    /// Your shell
    #[arg(value_parser = ["bash", "zsh", "fish", "elvish", "powershell"])]
    shell: String,
}

impl Args {
    pub(super) fn run(self) -> Result<Ending> {
        let shells = Shells::builtins();
        let shell = shells.completer(&self.shell).context("that shell is not supported")?;
        console::write(|out| {
            shell.write_registration(variables::COMPLETE, "subagent", "subagent", "subagent", out)
        })?;
        Ok(Ending::Success)
    }
}

/// If a shell is asking for completions, answers it and exits.
pub(super) fn answer_shell(command: fn() -> clap::Command) {
    CompleteEnv::with_factory(command).var(variables::COMPLETE).complete();
}

pub(super) fn agents() -> Vec<CompletionCandidate> {
    candidates(offers::agents())
}

pub(super) fn pipelines() -> Vec<CompletionCandidate> {
    candidates(offers::pipelines())
}

pub(super) fn backends() -> Vec<CompletionCandidate> {
    candidates(offers::backends())
}

pub(super) fn profiles() -> Vec<CompletionCandidate> {
    candidates(offers::profiles())
}

pub(super) fn runs() -> Vec<CompletionCandidate> {
    candidates(offers::runs())
}

fn candidates(offers: Result<Vec<Offer>>) -> Vec<CompletionCandidate> {
    let candidate =
        |Offer { word, about }| CompletionCandidate::new(word).help(about.map(Into::into));
    offers.into_iter().flatten().map(candidate).collect()
}
