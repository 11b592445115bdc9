//! Has a model write an agent's prompt.

use anyhow::{Context, Result, ensure};

use super::discovery::Discovery;
use super::drive::{Drive, Output};
use super::ending::Ending;
use super::fault::AppFault;
use super::launch::{Origin, Recording};
use crate::agent::Scope;
use crate::config::Settings;
use crate::input::{Draft, TaskEntry};
use crate::model::{Mode, Template};
use crate::resolve::{Options, Preflight, build};

/// An ordinary run without tools, so that it is billed, recorded and stopped like any other.
pub(crate) fn generate(profile: &str, purpose: &str) -> Result<Result<String, Ending>> {
    ensure!(!purpose.trim().is_empty(), AppFault::EmptyPurpose);
    let mut setup = Discovery::default().load()?;
    // The config's checks and isolation, and the instructions, are for the work of agents, not for this.
    (setup.config.project.settings, setup.config.user.settings) = Default::default();
    setup.scope = Scope::Neither;
    let options = Options {
        settings: Settings { profile: Some(profile.to_owned()), ..Settings::default() },
        tools: Some(Vec::new()),
        ..Options::default()
    };
    let task = format!(
        "Write the system prompt for an AI agent with this purpose:\n\n{purpose}\n\n\
         Address the agent as \"you\". Say what its job is, how to go about it, what to leave alone, \
         and the shape of its reply. It works alone and cannot ask questions. Keep it under a page. \
         Reply with the prompt and nothing else."
    );
    let (graph, warnings) = build(
        &setup,
        &options,
        Draft::new(Mode::Single, vec![TaskEntry::ready(None, Template::literal(task))]),
    )?;
    let (checked, output) = (Preflight::new(&setup).check(graph, warnings)?, Output::default());
    let recording = Recording { is_on: true, keeps_raw: false };
    let (summary, ending) =
        Drive::new(checked, &setup.home, &output)?.run(Origin::New(recording))?;
    let Some(summary) = summary.filter(|_| ending == Ending::Success) else {
        return Ok(Err(ending));
    };
    let result = summary.document.results.first().context("the run has no result")?.load()?;
    Ok(Ok(result.output.trim().to_owned()))
}
