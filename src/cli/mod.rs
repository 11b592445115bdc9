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
mod help;
mod live;
mod man;
mod mcp;
mod merge;
mod mistakes;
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

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::error::ErrorKind;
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
    // Only the command that was typed gets its flags made.
    defer = true,
    after_help = "Examples:
  subagent run --agent scout \"where is auth handled?\"
  subagent reply \"and who calls it?\"
  git diff | subagent run --agent reviewer \"Review this: <previous>\"
  subagent parallel --task scout \"find the models\" --task scout \"find the views\"
  subagent chain implement --input \"add a --json flag\"

Exit codes: 0 all succeeded, 1 a task failed, 2 nothing was started, 3 over budget, \
4 waiting for approval, 5 --fail-if holds, 124 timed out, 130 or 143 interrupted."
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
    let arguments: Vec<_> = arguments.map(|(_, it)| it).collect();
    let matches = match parser().try_get_matches_from(&arguments) {
        Ok(matches) => matches,
        Err(error) => return help_or_refuse(&error, &arguments),
    };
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

/// The pages of help are laid out only now, which spares every run the time.
fn help_or_refuse(error: &clap::Error, arguments: &[OsString]) -> ExitCode {
    let typed: Vec<_> = arguments.iter().skip(1).map(|it| it.display().to_string()).collect();
    let page = match error.kind() {
        ErrorKind::DisplayHelp if typed.iter().any(|it| it == "--help" || it == "help") => {
            help::long
        }
        ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => help::short,
        _ => {
            console::error(
                &mistakes::explain(error, Command::command, &typed).unwrap_or_else(|| error.exit()),
            );
            return exit::USAGE.into();
        }
    };
    page(built(parser())).try_get_matches_from(arguments).as_ref().err().unwrap_or(error).exit()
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
fn parser() -> clap::Command {
    let blank: Vec<_> = std::env::vars_os()
        .filter(|(name, value)| {
            value.is_empty() && name.as_encoded_bytes().starts_with(variables::PREFIX.as_bytes())
        })
        .map(|(name, _)| name)
        .collect();
    if blank.is_empty() { Command::command() } else { unset(built(Command::command()), &blank) }
}

/// With the flags of every subcommand.
fn built(mut command: clap::Command) -> clap::Command {
    command.build();
    command
}

fn unset(command: clap::Command, variables: &[OsString]) -> clap::Command {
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
            command.get_subcommands().filter(|it| it.get_name() != "help").for_each(check);
        }
        check(&built(Command::command()));
        Command::command().debug_assert();
    }
}
