//! The flags that several commands share.

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use clap::builder::{BoolishValueParser, TypedValueParser};
use clap::{ArgAction, ArgMatches, ValueHint};
use clap_complete::ArgValueCandidates;

use super::comparing::ContestFlags;
use super::completions;
use super::settings::{Choice, ForNewRun, SettingFlags, heading, key_value};
use crate::agent::{Scope, split_tools};
use crate::app::{Discovery, Output, Recording, StartRequest};
use crate::config::Topic;
use crate::input::parse_condition;
use crate::report::{Files, Format, View};
use crate::resolve::Options;
use crate::setup::Setup;
use crate::store::Record;
use crate::support::fault::faults;
use crate::support::variables;

pub(super) const FINDING_AGENTS: &str = "Finding agents";

/// How a listing is printed.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Listing {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, clap::Args)]
pub(super) struct ListFlags {
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: Listing,
}

impl ListFlags {
    pub(super) fn is_json(self) -> bool {
        self.format == Listing::Json
    }
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = FINDING_AGENTS)]
pub(super) struct DiscoveryFlags {
    /// Work in this directory
    #[arg(short = 'C', long, value_name = "DIR", env = variables::CWD, value_hint = ValueHint::DirPath)]
    pub(super) cwd: Option<PathBuf>,
    /// Whose agents, pipelines and instructions to load, besides the system's and the bundled ones
    #[arg(long, value_enum, default_value_t, env = variables::SCOPE)]
    pub(super) scope: Scope,
    /// Look for agents here first (repeatable)
    #[arg(long, value_name = "DIR", env = variables::AGENTS_DIR, value_hint = ValueHint::DirPath)]
    pub(super) agents_dir: Vec<PathBuf>,
}

impl DiscoveryFlags {
    pub(super) fn discovery(&self) -> Discovery {
        let Self { cwd, scope, agents_dir } = self.clone();
        Discovery { cwd, scope, agents_dir }
    }

    pub(super) fn load(&self) -> Result<Setup> {
        self.discovery().load()
    }
}

/// The flags that decide what a task is run with.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = heading(Topic::Backend))]
pub(super) struct TaskFlags<For: Choice = ForNewRun> {
    #[command(flatten)]
    declared: SettingFlags<For>,
    /// Keep only these of the agent's tools, such as "Read,Bash(git log:*)"
    #[arg(long, value_name = "LIST", env = variables::TOOLS)]
    tools: Option<String>,
    /// Remove every tool that writes or runs something
    #[arg(long, env = variables::READ_ONLY, value_parser = BoolishValueParser::new())]
    read_only: bool,
    /// Trust the project's commands and addresses for this run
    #[arg(long, env = variables::TRUST, value_parser = BoolishValueParser::new())]
    pub(super) trust: bool,

    /// Exit with 5 if this holds for an answer, as in "verdict == reject"; in a chain, for the last
    #[arg(long, value_name = "CONDITION", env = variables::FAIL_IF, help_heading = heading(Topic::Checks))]
    fail_if: Option<String>,
    /// Fail a task if any of its tool calls was denied
    #[arg(long, env = variables::FAIL_ON_DENIED, help_heading = heading(Topic::Checks), value_parser = BoolishValueParser::new())]
    fail_on_denied: bool,

    /// Write no run record
    #[arg(long, env = variables::NO_RECORD, help_heading = heading(Topic::Record), value_parser = BoolishValueParser::new())]
    pub(super) no_record: bool,
    /// Keep the backends' raw streams in the record
    #[arg(long, env = variables::KEEP_RAW, help_heading = heading(Topic::Record), value_parser = BoolishValueParser::new())]
    pub(super) keep_raw: bool,
}

impl<For: Choice> TaskFlags<For> {
    pub(super) fn recording(&self) -> Recording {
        Recording { is_on: !self.no_record, keeps_raw: self.keep_raw }
    }

    pub(super) fn options(&self) -> Result<Options> {
        let SettingFlags { settings, limits, .. } = self.declared.clone();
        let fail_if = self.fail_if.as_ref().filter(|text| !text.trim().is_empty());
        Ok(Options {
            settings,
            limits,
            tools: self
                .tools
                .as_deref()
                .map(split_tools)
                .transpose()
                .map_err(|problem| anyhow!("--tools {problem}"))?,
            read_only: self.read_only,
            fail_if: fail_if.map(|text| parse_condition("--fail-if", text)).transpose()?,
            fail_on_denied: self.fail_on_denied,
            ..Options::default()
        })
    }
}

/// The same for tasks whose agents are yet to be chosen.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = heading(Topic::Backend))]
pub(super) struct NewTaskFlags {
    #[command(flatten)]
    pub(super) task: TaskFlags,
    #[arg(long, help = "Do not give the api backend AGENTS.md or CLAUDE.md", env = variables::NO_PROJECT_CONTEXT, value_parser = BoolishValueParser::new())]
    no_project_context: bool,
    /// Merge this into the arguments of every command tool (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    context: Vec<(String, String)>,
    /// Warn about an unknown agent and use the base prompt instead
    #[arg(long, env = variables::ALLOW_UNKNOWN_AGENT, value_parser = BoolishValueParser::new())]
    allow_unknown_agent: bool,
    /// Neither read nor fill the cache, whatever else says so
    #[arg(long, env = variables::NO_CACHE, help_heading = heading(Topic::Cache), value_parser = BoolishValueParser::new())]
    no_cache: bool,
}

impl NewTaskFlags {
    pub(super) fn options(&self) -> Result<Options> {
        let (allow_unknown_agent, context) =
            (self.allow_unknown_agent, self.context.iter().cloned().collect());
        let mut options = Options { allow_unknown_agent, context, ..self.task.options()? };
        options.settings.project_context = self.no_project_context.then_some(false);
        if self.no_cache {
            options.settings.cache = Some(false);
        }
        Ok(options)
    }
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct OutputFlags {
    /// What goes to stdout: the answers, one JSON document, or events as they happen
    #[arg(long, value_enum, default_value_t, env = variables::FORMAT)]
    pub(super) format: Format,
    /// With --format jsonl, add events for the agents' text as it arrives
    #[arg(long)]
    partial: bool,
    /// Show only warnings and failures on stderr
    #[arg(short, long, env = variables::QUIET, value_parser = BoolishValueParser::new())]
    pub(super) quiet: bool,
    /// Show every tool call, and a phased agent's memory; twice adds a debug log
    #[arg(short, long, env = variables::VERBOSE, action = ArgAction::Count, value_parser = verbosity)]
    verbose: u8,
    #[arg(long, value_name = "FILE", help = "Write a JUnit XML report")]
    junit: Option<PathBuf>,
    /// Write a markdown report, fit for a CI job summary
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
    /// Write a web page with the timeline, answers, transcripts and changes
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write each answer to DIR/ID.md
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    output_dir: Option<PathBuf>,
}

impl OutputFlags {
    pub(super) fn output(&self) -> Result<Output> {
        let Self { format, partial, quiet, verbose, junit, summary, html, output_dir } =
            self.clone();
        ensure!(!partial || format == Format::Jsonl, FlagFault::PartialWithoutEvents);
        let verbose = verbose > 0;
        let view = View {
            format: Some(format),
            quiet: quiet && !verbose,
            verbose,
            partial,
            ..View::default()
        };
        Ok(Output {
            view,
            files: Files { junit, summary, html, output_dir, ..Files::default() },
            is_detached: false,
        })
    }
}

/// What `run`, `parallel` and `chain` share.
#[derive(clap::Args)]
pub(super) struct RunFlags {
    /// The agent's name or path, for tasks that name none [default: the base prompt alone]
    #[arg(short, long, value_name = "NAME", env = variables::AGENT, add = ArgValueCandidates::new(completions::agents))]
    pub(super) agent: Option<String>,
    /// Run in spite of the cache, and store the new answers; with ID, only that task or step (repeatable)
    #[arg(long, value_name = "ID", num_args = 0..=1, require_equals = true, default_missing_value = "", help_heading = heading(Topic::Cache))]
    refresh: Vec<String>,
    #[command(flatten)]
    start: StartFlags,
    #[command(flatten)]
    new: NewTaskFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    discovery: DiscoveryFlags,
    #[command(flatten)]
    contest: ContestFlags,
}

impl RunFlags {
    pub(super) fn request(self) -> Result<StartRequest> {
        let Self { agent, refresh, start, new, output, discovery, contest } = self;
        let options = Options { agent, contest: contest.into(), refresh, ..new.options()? };
        Ok(start.request(options, &new.task, output.output()?, discovery.discovery()))
    }
}

/// How a new run starts, be it a reply or not.
#[derive(clap::Args)]
pub(super) struct StartFlags {
    /// Print the plan, commands and prompts, and start nothing
    #[arg(long, env = variables::DRY_RUN, value_parser = BoolishValueParser::new())]
    pub(super) dry_run: bool,
    /// Show the plan and ask before starting
    #[arg(long, env = variables::CONFIRM, value_parser = BoolishValueParser::new())]
    pub(super) confirm: bool,
    /// Exit with 0 if the input is blank, such as an empty diff
    #[arg(long, env = variables::SKIP_EMPTY, value_parser = BoolishValueParser::new())]
    pub(super) skip_empty: bool,
    /// Once all is checked, print the run's id and go on in the background
    #[arg(long)]
    detach: bool,
    /// Snapshot the working tree first, for `runs diff` and `runs restore`
    #[arg(long, env = variables::CHECKPOINT, help_heading = heading(Topic::Record), value_parser = BoolishValueParser::new())]
    pub(super) checkpoint: bool,
    /// Name the run, so that other commands take this name for its id
    #[arg(long, value_name = "NAME", help_heading = heading(Topic::Record), value_parser = label)]
    label: Option<String>,
}

impl StartFlags {
    pub(super) fn request(
        self,
        options: Options,
        task: &TaskFlags<impl Choice>,
        output: Output,
        discovery: Discovery,
    ) -> StartRequest {
        let Self { dry_run, confirm, skip_empty, detach, checkpoint, label } = self;
        StartRequest {
            options: Options { checkpoint, label, ..options },
            discovery,
            trust: task.trust,
            recording: task.recording(),
            output: Output { is_detached: detach, ..output },
            dry_run,
            confirm,
            skip_empty,
        }
    }
}

fn label(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        name if Record::means_latest(Some(name)) => Err("that word already means the latest run"),
        name if name.is_empty()
            || name.chars().count() > 100
            || name.contains(char::is_control) =>
        {
            Err("write one line of 1 to 100 characters")
        }
        name => Ok(name.to_owned()),
    }
}

/// A count, or a switch as the other variables take it.
fn verbosity(text: &str) -> Result<u8, &'static str> {
    let switch =
        || BoolishValueParser::new().parse_ref(&clap::Command::default(), None, text.as_ref());
    text.parse().or_else(|_| switch().map(u8::from)).map_err(|_| "write true or false")
}

pub(super) fn asks_to_detach(matches: &ArgMatches) -> bool {
    matches
        .subcommand()
        .is_some_and(|(_, chosen)| matches!(chosen.try_get_one("detach"), Ok(Some(true))))
}

/// Whether the command that was chosen has `-vv`.
pub(super) fn asks_for_log(matches: &ArgMatches) -> bool {
    match matches.subcommand() {
        Some((_, chosen)) => asks_for_log(chosen),
        None => matches!(matches.try_get_one::<u8>("verbose"), Ok(Some(2..))),
    }
}

faults!(
    enum FlagFault {
        #[cause("--partial adds events, and this format has none")]
        #[hint("pass --format jsonl")]
        PartialWithoutEvents,
    }
);
