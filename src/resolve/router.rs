//! Chooses the backend, address, model and tools of a task.

use anyhow::{Context, Result, anyhow, ensure};
use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::fault::ResolveFault;
use super::layers::{Layers, Origin};
use super::tuning::{check_param, idle_effort, idle_params, provider, provider_of};
use crate::agent::{Agent, Grant, Rule, Services, Workflow};
use crate::backend::api::{self, API};
use crate::backend::{self, Address, CLIS, TEXT, Tools, cli_named};
use crate::config::{Effort, Profile, Settings};
use crate::model::{CustomProgram, Route};
use crate::setup::Setup;

/// The backend for a run that names none.
fn detect_backend(has_base_url: bool) -> Option<&'static str> {
    let cli = CLIS.iter().map(|cli| cli.name).find(|name| which::which(name).is_ok());
    cli.or_else(|| (has_base_url || api::is_configured()).then_some(API))
}

pub(super) struct Router<'a> {
    pub(super) setup: &'a Setup,
    pub(super) layers: &'a Layers<'a>,
    pub(super) agent: &'a Agent,
    /// The agent's, with the servers that it names.
    pub(super) services: &'a Services,
    pub(super) grant: &'a Grant,
    pub(super) profile: Option<&'a Profile>,
    pub(super) warnings: &'a mut IndexSet<String>,
}

/// The parts of `BACKEND[:MODEL]`.
pub(crate) fn backend_and_model(text: &str) -> (&str, Option<&str>) {
    text.split_once(':').map_or((text, None), |(name, model)| (name, Some(model)))
}

impl Router<'_> {
    /// The route, and the one to fall back on.
    pub(super) fn routes(&mut self) -> Result<(Route, Option<Route>)> {
        let backend = self.backend()?;
        let fallback = self.layers.get(|s| &s.fallback);
        let fallback = fallback.as_deref().map(backend_and_model);
        // An address is for one service, and a key must not follow it to another.
        let for_fallback = backend != API && fallback.is_some_and(|(name, _)| name == API);
        let route = self.route(&backend, None, !for_fallback)?;
        let Some((name, model)) = fallback else { return Ok((route, None)) };
        let same_service = name == backend
            && model.and_then(provider_of).is_none_or(|other| Some(other) == provider(&route));
        let choice = Some(model.filter(|model| !model.is_empty()));
        let fallback =
            self.route(name, choice, for_fallback || same_service).context("--fallback")?;
        Ok((route, Some(fallback)))
    }

    fn backend(&self) -> Result<String> {
        let own_address = self
            .layers
            .0
            .iter()
            .take_while(|layer| layer.settings.backend.is_none())
            .any(|layer| layer.origin != Origin::Config && layer.settings.base_url.is_some());
        let has_base_url = self.layers.find(|s| &s.base_url).is_some();
        let wants_api =
            self.agent.workflow == Workflow::Phased || !self.agent.services.commands.is_empty();
        match self.layers.find(|s| &s.backend) {
            Some((name, layer)) if layer.origin != Origin::Config || !own_address => {
                Ok(name.clone())
            }
            _ if own_address || (wants_api && (has_base_url || api::is_configured())) => {
                Ok(API.to_owned())
            }
            _ => detect_backend(has_base_url).map(str::to_owned).ok_or_else(|| {
                anyhow!(ResolveFault::NoBackend {
                    clis: CLIS.map(|cli| cli.name).to_vec(),
                    package: CLIS[0].package.to_string()
                })
            }),
        }
    }

    fn named(&self, name: &str) -> Result<(String, Option<CustomProgram>)> {
        let config = &self.setup.config;
        let custom =
            [(&config.project, &self.setup.project.root), (&config.user, &self.setup.home.config)]
                .into_iter()
                .find_map(|(file, folder)| Some((file, folder, file.backends.get(name)?)));
        if let Some((file, folder, custom)) = custom {
            if file.path == config.project.path {
                self.setup.require_trust(&file.path, &custom.claim(name))?;
            }
            let format = custom.format.as_deref().unwrap_or(TEXT).to_lowercase();
            let formats = CLIS.map(|cli| cli.name).join(", ");
            ensure!(
                format == TEXT || cli_named(&format).is_some(),
                ResolveFault::UnknownFormat {
                    path: file.path.clone(),
                    name: name.to_string(),
                    format,
                    formats
                }
            );
            let mut command = custom.command();
            if let Some(program) = command.first_mut().filter(|program| program.contains('/')) {
                *program = folder.join(&program).to_string_lossy().into_owned();
            }
            return Ok((name.to_owned(), Some(CustomProgram { command, format })));
        }
        self.setup.check_backend(name)?;
        let lower = name.to_lowercase();
        if backend::names().any(|known| known == lower) {
            Ok((lower, None))
        } else {
            self.named(&lower)
        }
    }

    /// `choice` is set for a fallback, and holds the model that came with it.
    #[expect(clippy::option_option, reason = "a fallback may or may not name a model")]
    pub(super) fn route(
        &mut self,
        name: &str,
        choice: Option<Option<&str>>,
        takes_address: bool,
    ) -> Result<Route> {
        let (backend, custom) = self.named(name)?;
        let who = if self.agent.name.is_empty() { "the task" } else { &self.agent.name };
        let mut route = Route { custom, ..Route::new(backend, self.grant.clone()) };
        ensure!(
            self.agent.workflow == Workflow::Free || backend::capabilities(&route).runs_phases,
            ResolveFault::PhasedNeedsApi { who: who.to_string() }
        );
        if takes_address {
            self.address(&mut route)?;
        }
        route.effort = self.effort(&route);
        route.model = match choice {
            Some(Some(model)) => Some(model.to_owned()),
            _ => self.model(&route, choice.is_some()),
        };
        route.model = backend::of(&route).qualify(&route)?;
        self.warnings.extend(fit_tools(&mut route, self.services, who));
        Ok(route)
    }

    /// Sets where the requests go, with which key and which parameters.
    fn address(&mut self, route: &mut Route) -> Result<()> {
        let mut layers = self.layers.for_backend(&route.backend);
        let takes = backend::capabilities(route).address;
        if takes != Address::WithParameters {
            // In a config file, an address without a backend is a default for `api`.
            layers.0.retain(|layer| layer.origin != Origin::Config || layer.backend.is_some());
        }
        route.base_url = layers.approved(self.setup, "base_url", |s| &s.base_url)?;
        route.key_env = layers.approved(self.setup, "key_env", |s| &s.key_env)?;
        route.profile = self
            .profile
            .filter(|_| layers.0.iter().any(|layer| layer.origin == Origin::Profile))
            .map(|profile| profile.name.clone());
        match takes {
            Address::WithParameters => {
                return self.params(&layers).map(|params| route.params = params);
            }
            Address::WithoutParameters => {}
            Address::Ignored => {
                (route.base_url, route.key_env) = (None, None);
                return Ok(());
            }
            Address::Fixed => ensure!(
                route.base_url.is_none() && route.key_env.is_none(),
                ResolveFault::AddressNotTaken { backend: route.backend.clone() }
            ),
        }
        let mut params = layers.0.iter().filter_map(|layer| layer.settings.params.as_ref());
        if params.any(|params| !params.is_empty()) {
            self.warnings.insert(idle_params(route));
        }
        Ok(())
    }

    /// The first value of each parameter.
    fn params(&mut self, layers: &Layers<'_>) -> Result<Map<String, Value>> {
        let setup = self.setup;
        let mut params = Map::new();
        for layer in &layers.0 {
            for (name, value) in layer.settings.params.iter().flatten() {
                let source = match (layer.file, layer.origin, self.profile) {
                    (Some(file), ..) => format!("{}: ", file.display()),
                    (_, Origin::Profile, Some(profile)) => format!("{}: ", profile.path.display()),
                    _ => String::new(),
                };
                check_param(&source, name, value)?;
                if params.contains_key(name) {
                    continue;
                }
                if let Some((file, claim)) = layer.claim(setup, &format!("params.{name}"))
                    && !setup.admits(file, &claim)?
                {
                    self.warnings.insert(setup.left_out(file, &claim));
                    continue;
                }
                params.insert(name.clone(), value.clone());
            }
        }
        Ok(params)
    }

    /// `None` too where the parameter for it is set with more say.
    fn effort(&mut self, route: &Route) -> Option<Effort> {
        let has_parameter = |params: &Map<_, _>| params.contains_key(Effort::PARAMETER);
        let is_open = |settings: &&Settings| {
            !(has_parameter(&route.params) && settings.params.as_ref().is_some_and(has_parameter))
        };
        let all = self.layers.0.iter().map(|layer| layer.settings);
        let effort = all.take_while(is_open).find_map(|settings| settings.effort)?;
        self.warnings.extend(idle_effort(route));
        Some(effort)
    }

    /// A model that was meant for this backend is passed as typed. Any other is a hint.
    fn model(&mut self, route: &Route, is_fallback: bool) -> Option<String> {
        let backend = route.backend.as_str();
        let mut unserved = None;
        let chosen = self.layers.0.iter().find_map(|layer| {
            let model = layer.settings.model.as_deref()?;
            let is_callers =
                matches!(layer.origin, Origin::Caller | Origin::Pipeline) && !is_fallback;
            let meant =
                layer.backend.map_or(is_callers, |named| named.eq_ignore_ascii_case(backend));
            let mapped = self.setup.config.mapped_model(backend, model);
            if model.eq_ignore_ascii_case("inherit") && !is_callers {
                return mapped;
            }
            if meant {
                return Some(model);
            }
            // `Claude Sonnet 4.5 (copilot)` is a label in an editor's menu.
            let served = backend::of(route).serves(route, model).filter(|_| !model.contains(' '));
            unserved = unserved.or(Some(model).filter(|_| mapped.or(served).is_none()));
            mapped.or(served)
        });
        if let Some(hint) = unserved {
            let instead =
                chosen.map_or_else(|| "its default model".to_owned(), |model| format!("`{model}`"));
            self.warnings.insert(format!("{backend} cannot serve the model `{hint}` and uses {instead}; to choose, set `models: {{{backend}: {{{hint}: MODEL}}}}` in the config"));
        }
        chosen.map(str::to_owned)
    }
}

/// Leaves of the grant what is `wanted`, and returns a warning if it lacks some of that.
pub(super) fn narrow_tools(
    grant: &mut Grant,
    wanted: &[String],
    services: &Services,
    who: &str,
) -> Option<String> {
    let unmatched = grant.narrow(wanted, services);
    (!unmatched.is_empty()).then(|| {
        format!("--tools can only narrow, and {who} does not have {}", unmatched.join(", "))
    })
}

/// Leaves of the route's grant what its backend can enforce, and returns warnings about the rest.
pub(super) fn fit_tools(route: &mut Route, services: &Services, who: &str) -> Vec<String> {
    let (capabilities, backend) = (backend::capabilities(route), &route.backend);
    let abilities = match capabilities.tools {
        Tools::Enforced(abilities) => abilities,
        Tools::Unenforced if !route.grant.is_unrestricted() => {
            return vec![format!(
                "{backend} is a custom backend, so the tool limits of {who} hold only if it enforces SUBAGENT_TASK_TOOLS"
            )];
        }
        _ => return Vec::new(),
    };
    let (fitted, dropped) = route.grant.fit(&abilities, services);
    let mut warnings = Vec::new();
    if !dropped.is_empty() {
        let names: Vec<_> = dropped.iter().map(Rule::to_string).collect();
        let has_commands = names.iter().any(|name| services.commands.contains_key(name));
        let is_undefined = |server: &String| {
            let prefix = format!("mcp__{server}__");
            !services.servers.contains_key(server) && names.iter().any(|it| it.starts_with(&prefix))
        };
        let advice = match services.references.iter().find(|server| is_undefined(server)) {
            _ if has_commands => "; command tools need --backend api".to_owned(),
            Some(server) => {
                format!("; `{server}` must be defined there, or in a trusted .mcp.json")
            }
            None => String::new(),
        };
        warnings.push(format!("dropped from {who}, since {backend} cannot offer it within the file's limits: {}{advice}", names.join(", ")));
    }
    warnings
        .extend((capabilities.caveat)(&fitted).map(|caveat| format!("{who}: {backend} {caveat}")));
    route.grant = fitted;
    warnings
}
