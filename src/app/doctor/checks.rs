//! The checks that cost nothing.

use std::time::Duration;

use anyhow::Result;

use super::finding::{Check, DEFAULT, State, render};
use super::live;
use super::targets::from_environment;
use crate::agent::{self, Catalog, Source};
use crate::app::blocking::block_on;
use crate::app::discovery::Discovery;
use crate::app::ending::Ending;
use crate::backend::{CLIS, Cli, api};
use crate::config::{Config, Home, Profile, Project, Topic};
use crate::input::{Draft, TaskEntry};
use crate::model::Mode;
use crate::process::{Program, Supervisor, enforced};
use crate::report::{console, forms};
use crate::resolve::{Checked, Options, Preflight, build};
use crate::setup::discover;
use crate::store::Record;
use crate::support::fault::Wording;
use crate::support::secrets::Secrets;
use crate::support::text::{count, shorten, variable};

const VERSION_TIMEOUT: Duration = Duration::from_secs(15);
const LARGE_RECORDS: u64 = 1_000_000_000;

/// `live` names what to call for real, or is empty for all that is set up.
pub(crate) fn doctor(
    discovery: &Discovery,
    live: Option<&[String]>,
    as_json: bool,
) -> Result<Ending> {
    let (home, project) = (Home::locate()?, Project::locate(discovery.cwd.as_deref())?);
    let config = Config::load(&home, &project);
    let mut checks = block_on(async {
        let supervisor = Supervisor::new(CLIS.len(), Duration::from_secs(1), Vec::new());
        Ok(futures::future::join_all(CLIS.map(|cli| probe(cli, &supervisor))).await)
    })?;
    let live = live.filter(|_| config.is_ok());
    checks.extend(config.is_ok().then(|| default_backend(discovery)));
    checks.extend(api::key_variables().map(|name| match variable(name) {
        Some(_) => Check::new("Keys", name, State::Ok, "set"),
        None => Check::new("Keys", name, State::Absent, "not set"),
    }));
    checks.extend(configuration(&home, &project, config.err())?);
    checks.extend(agents(&discover(&home, &project, discovery.scope, &discovery.agents_dir)?));
    checks.push(match enforced() {
        Ok(what) => Check::new("Sandbox", "--sandbox", State::Ok, what),
        Err(why) => Check::new(
            "Sandbox",
            "--sandbox",
            State::Absent,
            format!("{why}, so only Codex has one"),
        ),
    });
    checks.push(records(&home));
    let mut stop = None;
    if let Some(names) = live {
        stop = live::check(discovery, names, &mut checks)?;
    }

    if as_json {
        console::print_json(&checks)?;
    } else {
        console::print(&render(&checks))?;
    }
    let has_problem = checks.iter().any(|check| check.state == State::Problem);
    Ok(stop.map_or(Ending::failure_if(has_problem), Ending::Stopped))
}

async fn probe(cli: &Cli, supervisor: &Supervisor) -> Check {
    let check = |state, detail: String| Check::new("Backends", cli.name, state, detail);
    let install = format!("npm install -g {}@{}", cli.package, cli.tested_version);
    let Ok(path) = which::which(cli.name) else {
        return check(State::Absent, format!("not on PATH; to get it: {install}"));
    };
    let scope = supervisor.scope();
    let asked =
        scope.capture(Program::new(&path, &["--version"], std::path::Path::new(".")), &[], 4096);
    let answer = tokio::time::timeout(VERSION_TIMEOUT, asked)
        .await
        .ok()
        .filter(|answer| answer.exit.success());
    scope.settle().await;
    let output = answer.map(|answer| answer.output()).unwrap_or_default();
    let mut words =
        output.split_whitespace().map(|word| word.trim_start_matches('v').trim_end_matches('.'));
    let path = forms::path(&path);
    match words.find(|word| word.starts_with(char::is_numeric) && word.contains('.')) {
        Some(version) if version == cli.tested_version => {
            check(State::Ok, format!("{version}, the tested version, at {path}"))
        }
        Some(version) => check(
            State::Warning,
            format!("{} at {path}; tested with {}", shorten(version, 40), cli.tested_version),
        )
        .advise(format!("if it misbehaves: {install}")),
        None => check(
            State::Warning,
            format!(
                "at {path}, but `{} --version` gave no version; tested with {}",
                cli.name, cli.tested_version
            ),
        )
        .advise(format!("reinstall it: {install}")),
    }
}

/// Plans a task as `subagent run` would, and starts nothing.
fn default_backend(discovery: &Discovery) -> Check {
    let plan = || {
        let setup = discovery.load()?;
        let (graph, _) = build(
            &setup,
            &Options { settings: from_environment(Topic::Backend)?, ..Options::default() },
            Draft::new(Mode::Single, vec![TaskEntry::written(None, "test".to_owned())]),
        )?;
        Preflight::new(&setup).check(graph, Vec::new())
    };
    match plan() {
        Ok(Checked { graph, .. }) => Check::new(
            "Backends",
            DEFAULT,
            State::Ok,
            graph.specs.iter().map(|spec| &*spec.route.backend).collect::<String>(),
        ),
        Err(error) => Check::new(
            "Backends",
            DEFAULT,
            State::Problem,
            "a plain `subagent run` would not start",
        )
        .advise(Secrets::from_environment().mask(&Wording::of(&error).to_string())),
    }
}

fn configuration(
    home: &Home,
    project: &Project,
    error: Option<anyhow::Error>,
) -> Result<Vec<Check>> {
    const SECTION: &str = "Configuration";
    let mut checks = Vec::new();
    for (name, path) in [("user", home.config_file()), ("project", project.config_file())] {
        checks.push(Check::new(
            SECTION,
            name,
            if path.exists() { State::Ok } else { State::Absent },
            forms::path(&path),
        ));
    }
    checks.extend(error.map(|error| {
        Check::new(SECTION, "config", State::Problem, Wording::of(&error).to_string())
            .advise("mend that line")
    }));
    for name in Profile::names(home)? {
        let check = |state, detail: String| Check::new(SECTION, "profile", state, detail);
        checks.push(match Profile::load(home, &name).map(|profile| profile.settings.key_env) {
            Err(error) => check(State::Problem, Wording::of(&error).to_string())
                .advise("save it again with `subagent profiles save`"),
            Ok(Some(key)) if variable(&key).is_none() => {
                check(State::Warning, format!("{name} needs {key}, which is not set"))
                    .advise(format!("export {key}"))
            }
            Ok(_) => check(State::Ok, name),
        });
    }
    if which::which("git").is_err() {
        checks.push(
            Check::new(SECTION, "git", State::Warning, "not on PATH")
                .advise("install it to use --isolate and --checkpoint"),
        );
    }
    Ok(checks)
}

fn agents(catalog: &Catalog) -> Vec<Check> {
    const SECTION: &str = "Agents";
    let folder = |(source, folder): &(Source, std::path::PathBuf)| {
        let found = catalog
            .entries
            .iter()
            .filter(|entry| entry.path.as_ref().is_some_and(|path| path.starts_with(folder)))
            .count();
        let (state, what) = if folder.is_dir() {
            (State::Ok, format!(": {}", count(found, "agent")))
        } else {
            (State::Absent, String::new())
        };
        Check::new(SECTION, source.to_string(), state, forms::path(folder) + &what)
    };
    let mut checks: Vec<_> = catalog.folders.iter().map(folder).collect();
    checks.push(Check::new(
        SECTION,
        "bundled",
        State::Ok,
        count(
            catalog.entries.iter().filter(|entry| entry.source == Source::Bundled).count(),
            "agent",
        ),
    ));
    checks.extend(catalog.broken.iter().map(|broken| {
        Check::new(SECTION, "broken", State::Problem, broken.to_string())
            .advise("mend it, then run `subagent agents validate`")
    }));
    let twins = |group: Vec<&agent::Entry>| {
        Check::new(SECTION, "ambiguous", State::Problem, group[0].agent.name.clone())
            .advise("see which files with `subagent agents validate`")
    };
    checks.extend(agent::twins(&catalog.entries).into_iter().map(twins));
    checks
}

fn records(home: &Home) -> Check {
    let folder = home.runs();
    let check = |state, detail: String| Check::new("Records", "runs", state, detail);
    let nearest = folder.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(&folder);
    if let Err(error) = tempfile::tempfile_in(nearest) {
        return check(State::Problem, format!("cannot write in {}: {error}", forms::path(&folder)))
            .advise("set SUBAGENT_HOME to a writable folder");
    }
    let size = Record::size(&folder);
    let detail = format!(
        "{}, {}, in {}",
        count(Record::folders(home).map_or(0, Iterator::count), "run"),
        forms::bytes(size),
        forms::path(&folder)
    );
    if size < LARGE_RECORDS {
        check(State::Ok, detail)
    } else {
        check(State::Warning, detail)
            .advise("free space with `subagent runs prune --older-than 30d`")
    }
}
