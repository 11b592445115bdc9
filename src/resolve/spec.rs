//! Works out how a task runs, from its agent and every source of settings.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::IndexSet;
use serde_json::Value;

use super::attachments::Attached;
use super::caching::caching;
use super::fault::ResolveFault;
use super::guidance::{guide, preload};
use super::layers::{Layer, Layers, Origin, layers};
use super::levelling::Choices;
use super::options::Options;
use super::router::{Router, narrow_tools};
use super::sandbox::enclose;
use super::twist::Twist;
use crate::agent::{Agent, BASE_PROMPT, Entry, Grant, Hooks, LookupError, Source, Workflow};
use crate::backend::{self, ECHO, Tools, Turns};
use crate::config::{Claim, Profile, Project, Settings};
use crate::input::{Draft, TaskEntry, TaskOptions};
use crate::model::{AgentOrigin, Guidance, Memory, Route, Spec, StepKind};
use crate::setup::{Border, Setup, find_memory, look_up_servers};
use crate::support::files::{self, MIB};
use crate::support::schema::{self, Schema};
use crate::support::span::Span;
use crate::support::text::digest;
use crate::support::yaml;

const DEFAULT_TIMEOUT: Span = Span(Duration::from_mins(5));

pub(super) struct Resolver<'a> {
    setup: &'a Setup,
    options: &'a Options,
    /// The folder of the task file.
    folder: PathBuf,
    /// What the top of a pipeline sets for its steps.
    defaults: Settings,
    /// An agent cannot be given by its path, which would count as the user's own word.
    names_only: bool,
    specs: Vec<Spec>,
    /// The setup command of each spec. Whether it counts is known once all of them are.
    setups: Vec<Option<SetupCommand>>,
    known: HashMap<String, usize>,
    choices: Choices,
    warnings: IndexSet<String>,
}

struct SetupCommand {
    command: String,
    origin: Origin,
    /// With its file, if it needs trust.
    claim: Option<(PathBuf, Claim)>,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(setup: &'a Setup, options: &'a Options, draft: &Draft) -> Self {
        Self {
            setup,
            options,
            folder: draft.folder.clone(),
            defaults: draft.header.settings.clone(),
            names_only: options.is_delegated || draft.is_projects,
            specs: Vec::new(),
            setups: Vec::new(),
            known: HashMap::new(),
            choices: Choices::default(),
            warnings: IndexSet::new(),
        }
    }

    pub(super) fn specs(&self) -> &[Spec] {
        &self.specs
    }

    pub(super) fn attached(&self, entry: &TaskEntry) -> Result<Attached> {
        let none = Settings::default();
        let own = entry.options.as_ref().map_or(&none, |own| &own.settings);
        // A conversation has what it began with.
        let goes_on = entry.manner.as_ref().is_some_and(|it| it.continues.is_some());
        if !entry.kind().is_agent() || (goes_on && own.attach.is_none()) {
            return Ok(Attached::default());
        }
        Attached::to(self.setup, [&self.options.settings, own, &self.defaults], self.names_only)
    }

    /// `share_tree` says that isolated tasks build on each other's changes.
    pub(super) fn finish(mut self, share_tree: bool) -> Result<(Vec<Spec>, Vec<String>)> {
        let isolates = self.specs.iter().any(|spec| spec.isolate);
        for (spec, given) in self.specs.iter_mut().zip(self.setups) {
            // A step outside the shared worktree would not see what the others changed.
            spec.isolate |= isolates && share_tree;
            let Some(SetupCommand { command, origin, claim }) = given else { continue };
            ensure!(isolates || origin != Origin::Caller, ResolveFault::SetupWithoutWorktree);
            match claim {
                _ if !spec.isolate => {}
                Some((file, claim)) if !self.setup.admits(&file, &claim)? => {
                    self.warnings.insert(self.setup.left_out(&file, &claim));
                }
                _ => spec.setup = Some(command),
            }
        }
        self.warnings.extend(self.choices.warning(&self.options.settings));
        Ok((self.specs, self.warnings.into_iter().collect()))
    }

    /// The index of the spec for this agent and these options. A task that is stubbed needs no backend.
    pub(super) fn spec(
        &mut self,
        agent: Option<&str>,
        own: Option<&TaskOptions>,
        is_stubbed: bool,
    ) -> Result<usize> {
        self.twisted(agent, own, is_stubbed, None)
    }

    /// The same for one of several versions of a task.
    pub(super) fn twisted(
        &mut self,
        agent: Option<&str>,
        own: Option<&TaskOptions>,
        is_stubbed: bool,
        twist: Option<&Twist>,
    ) -> Result<usize> {
        let varied = twist.and_then(|twist| twist.agent.as_deref());
        let agent = [varied, agent, self.options.agent.as_deref()]
            .into_iter()
            .flatten()
            .find(|it| !it.is_empty());
        self.remember(serde_json::to_string(&(agent, own, is_stubbed, twist))?, |resolver| {
            let entry = agent.map(|name| resolver.find_agent(name)).transpose()?.flatten();
            let (own, twist) =
                (own.cloned().unwrap_or_default(), twist.cloned().unwrap_or_default());
            resolver.resolve(entry.as_ref(), (&own, &twist), is_stubbed)
        })
    }

    /// The same for a command, an approval or a loop.
    pub(super) fn without_agent(
        &mut self,
        kind: StepKind,
        own: Option<&TaskOptions>,
    ) -> Result<usize> {
        self.remember(serde_json::to_string(&(kind, own))?, |resolver| {
            resolver.resolve_without_agent(kind, &own.cloned().unwrap_or_default())
        })
    }

    fn remember(
        &mut self,
        key: String,
        make: impl FnOnce(&mut Self) -> Result<Spec>,
    ) -> Result<usize> {
        if let Some(index) = self.known.get(&key) {
            return Ok(*index);
        }
        let spec = make(self)?;
        self.specs.push(spec);
        self.known.insert(key, self.specs.len() - 1);
        Ok(self.specs.len() - 1)
    }

    fn resolve_without_agent(&mut self, kind: StepKind, own: &TaskOptions) -> Result<Spec> {
        let is_writing_command = kind == StepKind::Run && !own.read_only;
        ensure!(!is_writing_command || !self.options.read_only, ResolveFault::CommandMayWrite);
        let (folder, defaults) = (self.folder.clone(), self.defaults.clone());
        let layers =
            layers(self.setup, [&self.options.settings, &own.settings, &defaults], &folder, None);
        let timeout = layers.get(|s| &s.timeout).unwrap_or(DEFAULT_TIMEOUT);
        let backend = if kind == StepKind::Run { "shell" } else { "none" };
        let schema = own.settings.schema.as_ref();
        let mut spec = Spec {
            is_writing_command,
            schema: schema.map(|it| load_schema(it, &folder, files::read_named)).transpose()?,
            isolate: kind == StepKind::Pick || self.isolates(&layers),
            cache: caching(self.setup, &layers, (kind, &own.settings))?,
            ..Spec::without_agent(kind, backend, self.place(own)?.cwd, timeout)
        };
        if kind == StepKind::Run {
            enclose(&mut spec, self.setup, &layers, &mut self.warnings)?;
        }
        self.note_setup(&layers);
        Ok(spec)
    }

    fn place(&self, own: &TaskOptions) -> Result<Project> {
        let project = &self.setup.project;
        let Some(cwd) = &own.cwd else { return Ok(project.clone()) };
        Project::locate(Some(&project.cwd.join(cwd))).context("`cwd` is wrong")
    }

    fn note_setup(&mut self, layers: &Layers<'_>) {
        self.setups.push(layers.find(|s| &s.setup).map(|(command, layer)| SetupCommand {
            command: command.clone(),
            origin: layer.origin,
            claim: layer.claim(self.setup, "setup").map(|(file, claim)| (file.to_owned(), claim)),
        }));
    }

    fn find_agent(&mut self, name: &str) -> Result<Option<Entry>> {
        let catalog = &self.setup.catalog;
        match if self.names_only { catalog.find(name).cloned() } else { catalog.resolve(name) } {
            Ok(Entry { agent, path: Some(path), .. }) if agent.disabled => {
                bail!(ResolveFault::DisabledAgent { name: agent.name, path })
            }
            Err(LookupError::Unknown { .. }) if self.options.allow_unknown_agent => {
                self.warnings
                    .insert(format!("unknown agent `{name}`; using the base prompt instead"));
                Ok(None)
            }
            found => Ok(Some(found?)),
        }
    }

    fn resolve(
        &mut self,
        entry: Option<&Entry>,
        (own, twist): (&TaskOptions, &Twist),
        is_stubbed: bool,
    ) -> Result<Spec> {
        let setup = self.setup;
        let base = Agent::default();
        let agent = entry.map_or(&base, |entry| &entry.agent);
        let agent_file = entry.and_then(|entry| entry.path.as_deref()).unwrap_or(Path::new(""));
        let in_project = entry.is_some_and(|entry| entry.source == Source::Project);
        let (folder, defaults) = (self.folder.clone(), self.defaults.clone());
        let mut flags = twist.over(&self.options.settings);
        flags.backend = is_stubbed.then(|| ECHO.to_owned()).or(flags.backend);
        let of_agent = Layer::of_file(Origin::Agent, &agent.settings, agent_file, in_project);
        let mut layers = layers(setup, [&flags, &own.settings, &defaults], &folder, Some(of_agent));
        let profile =
            layers.get(|s| &s.profile).map(|name| Profile::load(&setup.home, &name)).transpose()?;
        if let Some(profile) = &profile {
            layers.insert_profile(&profile.settings, &setup.home.config);
        }
        if !is_stubbed && twist.settings.backend.is_none() && twist.settings.model.is_none() {
            self.choices.note(&layers);
        }

        let grant = self.grant(agent, own, profile.as_ref());
        let place = self.place(own)?;
        let mut services = agent.services.clone();
        let unfound = look_up_servers(&mut services, setup, &place);
        let mut router = Router {
            setup,
            layers: &layers,
            agent,
            services: &services,
            grant: &grant,
            profile: profile.as_ref(),
            warnings: &mut self.warnings,
        };
        let (route, fallback) = router.routes()?;
        if [&route].into_iter().chain(&fallback).any(needs_servers_defined) {
            self.warnings.extend(unfound);
        } else {
            services.clone_from(&agent.services);
        }
        let services = grant.used_of(&services);
        for claim in grant.used_of(&agent.services).claims().iter().filter(|_| in_project) {
            setup.require_trust(agent_file, claim)?;
        }
        for (name, tool) in &services.commands {
            Schema::compile(&tool.parameters).map_err(|problem| {
                anyhow!("{}: `commands.{name}.parameters` {problem}", agent_file.display())
            })?;
        }

        let schema = layers
            .find(|s| &s.schema)
            .map(|(schema, layer)| {
                layer.approve(setup, "schema")?;
                let read = if layer.file.is_some() { files::read_text } else { files::read_named };
                load_schema(schema, layer.folder, read)
            })
            .transpose()?;
        ensure!(
            schema.is_none() || agent.workflow == Workflow::Free,
            ResolveFault::PhasedWithSchema { name: agent.name.clone() }
        );
        let (guidance, skills) = preload(agent, (setup, &place), &mut self.warnings);
        let mut spec = Spec {
            kind: StepKind::Agent,
            is_writing_command: false,
            agent: entry.map(origin),
            prompt: system_prompt(agent, &skills, schema.as_ref()),
            guidance: Guidance {
                reads_instructions: layers.get(|s| &s.project_context).unwrap_or(true),
                ..guidance
            },
            route,
            fallback: fallback.filter(|_| !is_stubbed),
            services,
            hooks: self.hooks(agent, in_project.then_some(agent_file)),
            memory: entry.and_then(|entry| self.memory(entry, own, &place)),
            workflow: agent.workflow,
            trusted: setup.trusts(&place),
            trusts_variables: setup.trusts_variables(&place),
            cwd: place.cwd.clone(),
            timeout: layers.get(|s| &s.timeout).unwrap_or(DEFAULT_TIMEOUT),
            idle_timeout: layers.get(|s| &s.idle_timeout).unwrap_or_default(),
            max_turns: layers.get(|s| &s.max_turns).filter(|turns| *turns > 0),
            retries: layers.get(|s| &s.retries).unwrap_or(1),
            schema,
            check: if twist.is_judge {
                None
            } else {
                layers.approved(setup, "check", |s| &s.check)?
            },
            check_rounds: layers.get(|s| &s.check_rounds).unwrap_or(0),
            isolate: self.isolates(&layers),
            sandbox: None,
            setup: None,
            cache: caching(setup, &layers, (StepKind::Agent, &own.settings))?,
        };
        self.warnings.extend(twist.keep_apart(&mut spec, &setup.project.root)?);
        self.note_setup(&layers);
        enclose(&mut spec, setup, &layers, &mut self.warnings)?;
        guide(&mut spec, setup, &mut self.warnings)?;
        self.check_routes(&spec);
        Ok(spec)
    }

    fn memory(&mut self, entry: &Entry, own: &TaskOptions, place: &Project) -> Option<Memory> {
        let mut border = Border::new(self.setup, place);
        let memory = find_memory(&mut border, entry);
        self.warnings.extend(border.warnings);
        let is_read_only = entry.agent.read_only || own.read_only || self.options.read_only;
        Some(Memory { is_read_only, ..memory? })
    }

    /// `file` is the agent's, if it is the project's.
    fn hooks(&mut self, agent: &Agent, file: Option<&Path>) -> Hooks {
        match file.zip(agent.hooks.claim()) {
            Some((file, claim)) if !self.setup.lets_in((file, &claim), &mut self.warnings) => {
                Hooks::default()
            }
            _ => agent.hooks.clone(),
        }
    }

    fn isolates(&mut self, layers: &Layers<'_>) -> bool {
        let Some((isolate, layer)) = layers.find(|s| &s.isolate) else { return false };
        match layer.claim(self.setup, "isolation") {
            Some((file, claim)) if !self.setup.covers(file, &claim) => {
                self.warnings.insert(self.setup.left_out(file, &claim));
                true
            }
            _ => *isolate,
        }
    }

    fn grant(&mut self, agent: &Agent, own: &TaskOptions, profile: Option<&Profile>) -> Grant {
        let mut grant = agent.grant();
        self.warnings
            .extend(agent.cautions().map(|(_, notice)| format!("{}: {notice}", agent.name)));
        if let Some(profile) = profile {
            grant.deny(&profile.denied_tools, &agent.services);
            if let Some(allowed) = &profile.allowed_tools {
                grant.narrow(allowed, &agent.services);
            }
        }
        for wanted in [&own.tools, &self.options.tools].into_iter().flatten() {
            let who = if agent.name.is_empty() { "the standard set" } else { &agent.name };
            self.warnings.extend(narrow_tools(&mut grant, wanted, &agent.services, who));
        }
        if own.read_only || self.options.read_only {
            grant.make_read_only();
        }
        grant
    }

    fn check_routes(&mut self, spec: &Spec) {
        for route in spec.routes() {
            let capabilities = backend::capabilities(route);
            if capabilities.is_program && self.options.settings.project_context == Some(false) {
                self.warnings.insert(format!(
                    "--no-project-context is for api; {} reads the project's instructions by itself",
                    route.backend
                ));
            }
            if spec.max_turns.is_some() && capabilities.reports.turns == Turns::Hidden {
                self.warnings.insert(format!(
                    "{} does not show turns, so the turn limit cannot be enforced; use --timeout",
                    route.backend
                ));
            }
        }
    }
}

fn needs_servers_defined(route: &Route) -> bool {
    matches!(backend::capabilities(route).tools, Tools::Enforced(it) if !it.own_servers)
}

fn origin(entry: &Entry) -> AgentOrigin {
    AgentOrigin {
        name: entry.agent.name.clone(),
        source: entry.source,
        digest: entry.path.as_ref().and_then(|_| entry.text().ok()).map(digest),
        path: entry.path.clone(),
    }
}

fn system_prompt(agent: &Agent, skills: &[String], schema: Option<&Value>) -> String {
    let shape = schema.map(|schema| {
        format!(
            "Your result must be JSON that matches the schema below. If you have a tool for returning \
             it, call that; otherwise make your last message that JSON and nothing else.\n{schema}"
        )
    });
    let parts =
        [BASE_PROMPT, &agent.prompt, &skills.join("\n\n"), shape.as_deref().unwrap_or_default()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// Reads and checks a schema that is given inline, or as a path relative to `folder`.
pub(crate) fn load_schema(
    given: &Value,
    folder: &Path,
    read: fn(&Path, usize) -> Result<String>,
) -> Result<Value> {
    let (schema, name) = match given {
        Value::String(path) => {
            let path = folder.join(path);
            let text = read(&path, MIB)?;
            let parsed = if files::has_extension(&path, "json") {
                serde_json::from_str(&text).map_err(|error| {
                    anyhow!(ResolveFault::SchemaNotJson {
                        path: path.clone(),
                        line: error.line(),
                        error: error.to_string()
                    })
                })
            } else {
                let parsed = yaml::parse(&text, yaml::Rules::for_settings(&text));
                parsed.map(|root| root.to_json()).map_err(|error| error.in_file(path.display()))
            };
            (parsed?, path.display().to_string())
        }
        inline => (inline.clone(), "`schema`".to_owned()),
    };
    schema::unwrap(schema)
        .and_then(|schema| Schema::compile(&schema).map(|_| schema))
        .map_err(|problem| anyhow!("{name} {problem}"))
}
