//! What `--live` calls, and with which settings.

use std::path::Path;

use anyhow::{Result, anyhow};

use crate::agent::Scope;
use crate::app::discovery::Discovery;
use crate::backend::{Billing, CLIS, api};
use crate::config::{Declared, Limits, Profile, Settings, Topic};
use crate::input::{Draft, TaskEntry, TaskOptions};
use crate::model::{Mode, Template};
use crate::resolve::{Checked, Options, Preflight, backend_and_model, build};
use crate::setup::Setup;
use crate::support::text::variable;

/// The settings of one topic that `subagent run` would take from the environment.
pub(super) fn from_environment<Table: Declared>(topic: Topic) -> Result<Table> {
    let mut table = Table::default();
    for setting in Table::ALL.iter().filter(|one| one.places.topic == Some(topic)) {
        let name = setting.variable();
        let Some(text) = variable(&name) else { continue };
        (setting.set)(&mut table, &text).map_err(|problem| anyhow!("{name}: {problem}"))?;
    }
    Ok(table)
}

/// A check, a schema or a fallback would judge something other than the backend.
fn address_alone(settings: Settings) -> Settings {
    let Settings { backend, model, profile, base_url, key_env, params, .. } = settings;
    Settings { backend, model, profile, base_url, key_env, params, ..Settings::default() }
}

fn settings_for(name: &str) -> Settings {
    let (backend, model) = backend_and_model(name);
    let (backend, model) = (Some(backend.to_owned()), model.map(str::to_owned));
    Settings { backend, model, ..Settings::default() }
}

pub(super) struct Setups {
    /// For the default and for what the user names, which go where a run would.
    pub(super) configured: Setup,
    environment: Settings,
    /// For what is merely found, whose key must not go to an address that is meant for another.
    bare: Setup,
    pub(super) limits: Limits,
}

impl Setups {
    pub(super) fn load(discovery: &Discovery) -> Result<Self> {
        let load = |keep: fn(Settings) -> Settings| {
            // The probe is to cost the same for everyone.
            let mut setup = discovery.load()?;
            setup.scope = Scope::Neither;
            for file in [&mut setup.config.user, &mut setup.config.project] {
                file.settings = keep(std::mem::take(&mut file.settings));
            }
            anyhow::Ok(setup)
        };
        Ok(Self {
            configured: load(address_alone)?,
            environment: address_alone(from_environment(Topic::Backend)?),
            bare: load(|_| Settings::default())?,
            limits: from_environment(Topic::Limits)?,
        })
    }

    pub(super) fn targets(&self, names: &[String]) -> Result<Vec<Target<'_>>> {
        if !names.is_empty() {
            return names.iter().map(|name| self.named(name)).collect();
        }
        let clis = CLIS.iter().map(|cli| cli.name).filter(|name| which::which(name).is_ok());
        let custom = self.bare.config.user.backends.keys().map(String::as_str);
        let models = api::configured_models().map(|model| format!("{}:{model}", api::API));
        let found = clis.chain(custom).map(str::to_owned).chain(models);
        let mut targets: Vec<_> =
            found.map(|name| self.target(&self.bare, &name, settings_for(&name))).collect();

        // The default has the user's own model and address, so it stands in for its kind.
        let mut default = self.target(&self.configured, "", self.environment.clone());
        if let Ok(reach) = default.reach() {
            let is_alike = |other: Reach| {
                other.backend == reach.backend && other.provider() == reach.provider()
            };
            targets.retain(|target| !target.reach().is_ok_and(is_alike));
            let model = reach.model.as_ref().map(|model| format!(":{model}")).unwrap_or_default();
            default.name = format!("{}{model}", reach.backend);
            targets.insert(0, default);
        }
        Ok(targets)
    }

    fn named(&self, name: &str) -> Result<Target<'_>> {
        let mut settings = settings_for(name);
        if Profile::names(&self.configured.home)?.iter().any(|profile| profile == name) {
            settings = Settings { profile: Some(name.to_owned()), ..Settings::default() };
        } else {
            self.configured.check_backend(settings.backend.as_deref().unwrap_or(name))?;
        }
        Ok(self.target(&self.configured, name, settings.or(self.environment.clone())))
    }

    fn target<'a>(&self, setup: &'a Setup, name: &str, settings: Settings) -> Target<'a> {
        let settings = Settings { cache: Some(false), ..settings };
        let options =
            Options { settings, limits: self.limits, read_only: true, ..Options::default() };
        Target { name: name.to_owned(), setup, options }
    }
}

#[derive(Clone)]
pub(super) struct Target<'a> {
    pub(super) name: String,
    pub(super) setup: &'a Setup,
    pub(super) options: Options,
}

impl Target<'_> {
    pub(super) fn plan(&self, task: String, folder: Option<&Path>) -> Result<Checked> {
        let mut entry = TaskEntry::ready(None, Template::literal(task));
        let cwd = folder.map(Path::to_owned);
        entry.options = Some(Box::new(TaskOptions { cwd, ..TaskOptions::default() }));
        let draft = Draft::new(Mode::Single, vec![entry]);
        let (graph, warnings) = build(self.setup, &self.options, draft)?;
        Preflight { is_recorded: false, ..Preflight::new(self.setup) }.check(graph, warnings)
    }

    pub(super) fn reach(&self) -> Result<Reach> {
        let Checked { graph, .. } = self.plan("test".to_owned(), None)?;
        let route = &graph.specs.first().ok_or_else(|| anyhow!("nothing is planned"))?.route;
        let (backend, model) = (route.backend.clone(), route.model.clone());
        let mut reach = Reach { backend, model, is_local: Billing::of(route).is_local };
        reach.is_local |= reach.provider() == Some("ollama");
        Ok(reach)
    }
}

/// Where a target's settings lead.
pub(super) struct Reach {
    pub(super) backend: String,
    model: Option<String>,
    pub(super) is_local: bool,
}

impl Reach {
    fn provider(&self) -> Option<&str> {
        self.model.as_deref().filter(|_| self.backend == api::API)?.split('/').next()
    }
}
