//! The command line: one file for each subcommand. Only this module knows exit codes.

mod agents;
mod authoring;
mod cache;
mod chain;
mod changes;
mod comparing;
mod completions;
mod cost;
mod doctor;
mod exit;
mod flags;
mod live;
mod man;
mod mcp;
mod merge;
mod parallel;
mod profiles;
mod reply;
mod resume;
mod run;
mod runs;
mod schema;
mod settings;
mod sync;
mod trust;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches};

use crate::app::Ending;
use crate::process::detach;
use crate::report::{console, debug};
use crate::support::fault::Wording;
use crate::support::variables;

/// Run AI agents, defined in markdown, alone, in parallel or in chains
#[derive(clap::Parser)]
#[command(
    name = "subagent",
    version,
    max_term_width = 100,
    after_help = "Examples:
  subagent run --agent scout \"where is auth handled?\"
  subagent reply \"and who calls it?\"
  git diff | subagent run --agent reviewer \"Review this: <previous>\"
  subagent parallel --task scout \"find the models\" --task scout \"find the routes\"
  subagent chain implement --input \"add a --json flag\"

Exit codes: 0 all succeeded, 1 a task failed, 2 nothing was started, 3 over budget,
124 timed out, 130 or 143 interrupted."
)]
enum Command {
    Run(Box<run::Args>),
    Parallel(Box<parallel::Args>),
    Chain(Box<chain::Args>),
    Reply(Box<reply::Args>),
    Resume(Box<resume::Args>),
    #[command(subcommand)]
    Runs(runs::Command),
    #[command(subcommand)]
    Cache(Box<cache::Command>),
    #[command(subcommand)]
    Agents(agents::Command),
    #[command(subcommand)]
    Profiles(profiles::Command),
    Sync(sync::Args),
    Trust(trust::Args),
    Doctor(doctor::Args),
    Mcp(Box<mcp::Args>),
    Schema(schema::Args),
    Completions(completions::Args),
    Man(man::Args),
}

pub(crate) fn main() -> ExitCode {
    completions::answer_shell(Command::command);
    crate::process::survive_file_size_limit();
    let is_copy = detach::is_the_copy();
    let arguments = std::env::args_os().enumerate().filter(|(place, _)| !is_copy || *place != 1);
    let matches =
        ignore_blank_variables(Command::command()).get_matches_from(arguments.map(|(_, it)| it));
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if flags::asks_to_detach(&matches) && !is_copy {
        return hand_over().unwrap_or_else(|error| refuse(&error));
    }
    let log = debug::start(flags::asks_for_log(&matches));
    tracing::debug!(version = env!("CARGO_PKG_VERSION"), command = matches.subcommand_name());
    let ending = command.run();
    drop(log);
    ending.map_or_else(|error| refuse(&error), exit::code)
}

fn refuse(error: &anyhow::Error) -> ExitCode {
    console::error(&Wording::of(error));
    exit::USAGE.into()
}

/// Has a copy of this process do the work, and ends as soon as that has detached.
fn hand_over() -> Result<ExitCode> {
    let (printed, code) = detach::start_copy().context("cannot start the run in the background")?;
    // The run has begun, whether or not its id can be printed.
    Ok(console::print_exact(&printed).map_or_else(
        |error| {
            console::error(&Wording::of(&error));
            exit::code(Ending::Failure)
        },
        |()| code,
    ))
}

impl Command {
    /// An error means that nothing was started.
    fn run(self) -> Result<Ending> {
        match self {
            Self::Run(args) => args.run(),
            Self::Parallel(args) => args.run(),
            Self::Chain(args) => args.run(),
            Self::Reply(args) => args.run(),
            Self::Resume(args) => args.run(),
            Self::Runs(command) => command.run(),
            Self::Cache(command) => command.run(),
            Self::Agents(command) => command.run(),
            Self::Profiles(command) => command.run(),
            Self::Sync(args) => args.run(),
            Self::Trust(args) => args.run(),
            Self::Doctor(args) => args.run(),
            Self::Mcp(args) => args.run(),
            Self::Schema(args) => args.run(),
            Self::Completions(args) => args.run(),
            Self::Man(args) => args.run(Self::command()),
        }
    }
}

/// CI systems set a variable to nothing where they mean not to set it.
fn ignore_blank_variables(command: clap::Command) -> clap::Command {
    let blank: Vec<_> = std::env::vars_os()
        .filter(|(name, value)| {
            value.is_empty() && name.as_encoded_bytes().starts_with(variables::PREFIX.as_bytes())
        })
        .map(|(name, _)| name)
        .collect();
    if blank.is_empty() { command } else { unset(command, &blank) }
}

fn unset(command: clap::Command, variables: &[std::ffi::OsString]) -> clap::Command {
    let forget = |arg: clap::Arg| {
        if variables.iter().any(|name| arg.get_env() == Some(name)) { arg.env(None) } else { arg }
    };
    command.mut_args(forget).mut_subcommands(|inner| unset(inner, variables))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_help_page_has_an_example() {
        fn check(command: &clap::Command) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(
                help.starts_with("Example") && help.contains("subagent "),
                "{}",
                command.get_name()
            );
            command.get_subcommands().for_each(check);
        }
        check(&Command::command());
        Command::command().debug_assert();
    }
}
