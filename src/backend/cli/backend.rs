//! An agent CLI as a backend.

use anyhow::{Result, anyhow};

use super::adapter::Cli;
use super::fault::CliFault;
use super::guard::Guard;
use super::launch::Request;
use super::program::{self, Launcher, ProgramSession};
use crate::backend::api::memory_server;
use crate::backend::capabilities::{
    Address, Capabilities, Confined, HookSupport, MemoryAccess, TASK_PREFIX, Tools,
};
use crate::backend::interface::{Assignment, Backend, Session, Surroundings, Target};
use crate::backend::stash::Stash;
use crate::config::{Home, Project};
use crate::model::{Memory, Route, Spec};

impl Backend for Cli {
    fn name(&self) -> &'static str {
        self.name
    }

    fn capabilities(&self, _route: &Route) -> Capabilities {
        Capabilities {
            tools: Tools::Enforced(self.abilities),
            caveat: self.caveat,
            address: self.endpoint_variables.map_or(Address::Fixed, |_| Address::WithoutParameters),
            hooks: if self.runs_hooks { HookSupport::All } else { HookSupport::None },
            confined: self.state.map_or(Confined::ByItself, |_| Confined::Writes),
            memory: self.memory,
            takes: self.takes,
            takes_effort: self.effort.is_some(),
            needs_guidance: false,
            runs_phases: false,
            is_program: true,
            hides_calls: false,
            reports: self.reports,
            task_limit: self.task_limit,
            task_prefix: TASK_PREFIX,
            expands_paths: self.expands_paths,
        }
    }

    fn serves<'a>(&self, _route: &Route, hint: &'a str) -> Option<&'a str> {
        (self.serves)(hint)
    }

    fn inspect(&self, spec: &Spec) -> Result<Vec<String>> {
        Ok(Guard::new(self, &Project::locate(Some(&spec.cwd))?, spec)?.warnings(self).collect())
    }

    fn preflight(&self, route: &mut Route, _home: &Home) -> Result<()> {
        let missing = |_| {
            anyhow!(CliFault::NotInstalled {
                name: self.name.to_string(),
                package: self.package.to_string()
            })
        };
        route.program = std::path::absolute(which::which(self.name).map_err(missing)?)?;
        Ok(())
    }

    fn preview(&self, spec: &Spec, route: &Route, prompt: &str) -> Target {
        program::preview((spec, route, prompt), self.name, &launcher(self, spec, route))
    }

    fn surroundings(&self, spec: &Spec, route: &Route) -> Surroundings {
        let address = self.endpoint_variables.map(|[address, _]| address);
        let settings = if spec.trusted { self.project_files.settings } else { &[] };
        Surroundings { settings, ..self.personal.surroundings(route, address) }
    }

    fn can_take_up(&self, stash: &Stash<'_>) -> bool {
        self.sessions.are_in(stash)
    }

    fn open<'a>(&'a self, assignment: Assignment<'a>) -> Box<dyn Session + 'a> {
        let launcher = launcher(self, assignment.spec, assignment.route);
        let (format, sessions) = (Some(self), Some(&self.sessions));
        Box::new(ProgramSession { assignment, launcher, format, sessions })
    }
}

fn launcher<'a>(cli: &'a Cli, spec: &'a Spec, route: &'a Route) -> Launcher<'a> {
    Box::new(move |request| {
        // This is looked at for each attempt, since an earlier task may have planted such a file.
        let project = Project::locate(Some(request.cwd))?;
        let guard = Guard::new(cli, &project, spec)?;
        let distrusted = guard.switched_off.as_ref().map(|_| &project);
        let instructions = distrusted.and_then(|project| project.find(&["AGENTS.md", "CLAUDE.md"]));
        let mut request = Request {
            distrusted_root: distrusted.map(|project| project.root.as_path()),
            instructions: instructions.as_deref(),
            ..request
        };
        // It looks a name up by itself.
        request.servers.retain(|name, _| {
            !(cli.abilities.own_servers && spec.services.references.contains(name))
        });
        let with_memory;
        if let Some(memory) = request.memory.filter(|_| cli.memory == MemoryAccess::Server) {
            with_memory = route.grant.beside(Memory::SERVER);
            request.grant = &with_memory;
            request.servers.insert(Memory::SERVER.to_owned(), memory_server::entry(memory)?);
        }
        let mut launch = (cli.launch)(&request);
        let effort = cli.effort.zip(route.effort).map(|(spell, effort)| spell(effort));
        launch.put_in(effort.into_iter().flatten());
        if let Some([url, key]) = cli.endpoint_variables {
            let value = route.key_env.as_deref().and_then(request.inherited);
            launch.env.extend(route.base_url.clone().map(|value| (url.to_owned(), value)));
            launch.env.extend(value.map(|value| (key.to_owned(), value)));
        }
        let is_set = |name: &String| {
            launch.env.iter().any(|(set, _)| set == name)
                || std::env::var_os(name).is_some()
                || name == "PWD"
        };
        let unset: Vec<_> = guard.variables.into_iter().filter(|name| !is_set(name)).collect();
        launch.env.extend(unset.into_iter().map(|name| (name, String::new())));
        Ok(launch)
    })
}
