//! Runs AI agents that are defined in markdown: alone, in parallel or in chains, on any agent CLI
//! or model API.
//!
//! The command line and its JSON are the interface. The library exposes only the entry point.

mod agent;
mod app;
mod backend;
mod cache;
mod cli;
mod config;
mod engine;
mod input;
mod mcp;
mod model;
mod process;
mod report;
mod resolve;
mod setup;
mod store;
mod support;
mod sync;
mod workspace;

use std::process::ExitCode;

use crate::backend::api::{markdown, memory_server};
use crate::process::keeper;

/// Runs the `subagent` command with this process's arguments.
///
/// Call it first thing in `main`: the process starts copies of its own executable to watch over
/// agents, and those must arrive here too.
#[must_use]
pub fn main() -> ExitCode {
    process::hide_own_memory();
    let mut args = std::env::args_os().skip(1);
    let helped = match args.next().as_ref().and_then(|first| first.to_str()) {
        Some(keeper::ARGUMENT) => {
            keeper::serve(args.next().and_then(|it| it.to_str()?.parse().ok()))
        }
        Some(markdown::ARGUMENT) => markdown::convert(),
        Some(memory_server::ARGUMENT) => memory_server::serve(args),
        _ => return cli::main(),
    };
    helped.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
