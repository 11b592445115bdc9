//! A program from the config as a backend.

use anyhow::{Result, anyhow, bail};

use super::capabilities::{Capabilities, Confined, Reports, TASK_PREFIX, Tools, Turns};
use super::cli::program::{self, Launcher, ProgramSession};
use super::cli::{Cli, INSTRUCTIONS, Launch, cli_named};
use super::interface::{Assignment, Backend, Session, Surroundings, Target};
use crate::config::Home;
use crate::model::{Route, Spec};
use crate::support::fault::faults;
use crate::support::variables;

pub(super) struct Custom;

impl Backend for Custom {
    fn name(&self) -> &'static str {
        "custom"
    }

    fn capabilities(&self, route: &Route) -> Capabilities {
        let format = format(route);
        let reports = format.map_or(Reports::NOTHING, |cli| cli.reports);
        // It gets no flags, so it cannot have been told the turn limit.
        let turns = if reports.turns == Turns::Limited { Turns::Shown } else { reports.turns };
        Capabilities {
            tools: Tools::Unenforced,
            confined: Confined::Writes,
            is_program: true,
            hides_calls: format.is_none(),
            reports: Reports { turns, ..reports },
            task_prefix: format.map_or("", |_| TASK_PREFIX),
            ..Capabilities::PLAIN
        }
    }

    fn preflight(&self, route: &mut Route, _home: &Home) -> Result<()> {
        let name = &route.backend;
        let Some(program) = command(route).first() else {
            bail!(CustomFault::Unknown { name: name.clone() })
        };
        let missing =
            |_| anyhow!(CustomFault::NoProgram { name: name.clone(), program: program.clone() });
        route.program = std::path::absolute(which::which(program).map_err(missing)?)?;
        Ok(())
    }

    fn preview(&self, spec: &Spec, route: &Route, prompt: &str) -> Target {
        let name = command(route).first().map_or("", String::as_str);
        program::preview((spec, route, prompt), name, &launcher(route))
    }

    /// It may be a wrapper around any CLI.
    fn surroundings(&self, _spec: &Spec, route: &Route) -> Surroundings {
        let hides_reads = format(route).is_none_or(|cli| cli.personal.hides_reads);
        Surroundings { instructions: INSTRUCTIONS, hides_reads, ..Surroundings::default() }
    }

    fn open<'a>(&'a self, assignment: Assignment<'a>) -> Box<dyn Session + 'a> {
        let route = assignment.route;
        let (launcher, format) = (launcher(route), format(route));
        Box::new(ProgramSession { assignment, launcher, format, sessions: None })
    }
}

fn command(route: &Route) -> &[String] {
    route.custom.as_ref().map_or(&[], |custom| &custom.command)
}

fn format(route: &Route) -> Option<&'static Cli> {
    cli_named(&route.custom.as_ref()?.format)
}

/// The program gets its arguments as written, and the rest in variables.
fn launcher(route: &Route) -> Launcher<'_> {
    Box::new(|request| {
        let args = command(route).iter().skip(1).cloned().collect();
        let mut launch = Launch { args, writes_usage_file: true, ..Launch::default() };
        let prompt = launch.file(&request, "prompt.md", request.prompt);
        let tools: Vec<_> = request.grant.allowed().iter().map(ToString::to_string).collect();
        launch.env(variables::TASK_PROMPT_FILE, &prompt);
        launch.env(variables::TASK_MODEL, request.model.unwrap_or_default());
        launch.env(variables::TASK_TOOLS, &tools.join(","));
        launch.env(variables::TASK_USAGE_FILE, &request.usage_file.to_string_lossy());
        Ok(launch)
    })
}

faults!(
    enum CustomFault {
        #[cause("this version has no backend `{name}`")]
        #[hint("upgrade subagent")]
        Unknown { name: String },
        #[cause("the backend `{name}` needs `{program}`, which is not found or not executable")]
        #[hint("check its `command`")]
        NoProgram { name: String, program: String },
    }
);
