//! One project's config, agents and trust.

use std::cell::{Cell, OnceCell};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::cli_files;
use super::fault::SetupFault;
use crate::agent::{Catalog, Scope, Source};
use crate::backend::{self, Prices};
use crate::config::{Bounds, Claim, Config, Declared, Home, Limits, Project, Standing, Trust};
use crate::support::secrets::Secrets;
use crate::support::text::suggest;
use crate::sync::Copies;

pub(crate) struct Setup {
    pub(crate) home: Home,
    pub(crate) project: Project,
    pub(crate) config: Config,
    pub(crate) scope: Scope,
    pub(crate) catalog: Catalog,
    pub(crate) trust: Option<Trust>,
    /// `--trust` was given.
    pub(crate) trusted_once: bool,
    wholly_trusted: OnceCell<bool>,
    /// Some value has taken effect because of stored trust.
    pub(crate) relied_on_trust: Cell<bool>,
}

impl Setup {
    pub(crate) fn load(
        cwd: Option<&Path>,
        scope: Scope,
        agent_folders: &[PathBuf],
    ) -> Result<Self> {
        Self::load_in(Home::locate()?, Project::locate(cwd)?, scope, agent_folders)
    }

    pub(crate) fn load_in(
        home: Home,
        project: Project,
        scope: Scope,
        agent_folders: &[PathBuf],
    ) -> Result<Self> {
        Ok(Self {
            config: Config::load(&home, &project)?,
            catalog: discover(&home, &project, scope, agent_folders)?,
            // Damaged trust is no trust, and `subagent trust` replaces it.
            trust: Trust::load(&home, &project.root).unwrap_or_default(),
            trusted_once: false,
            wholly_trusted: OnceCell::new(),
            relied_on_trust: Cell::new(false),
            scope,
            home,
            project,
        })
    }

    pub(crate) fn covers(&self, file: &Path, claim: &Claim) -> bool {
        self.trusted_once || self.trust.as_ref().is_some_and(|trust| trust.covers(file, claim))
    }

    /// Fails unless the user has agreed to this value of a project's file.
    pub(crate) fn require_trust(&self, file: &Path, claim: &Claim) -> Result<()> {
        if self.covers(file, claim) {
            self.relied_on_trust.set(!self.trusted_once);
            return Ok(());
        }
        let state = if self.trust.is_some() {
            "is new or has changed since you trusted this project"
        } else {
            "needs your trust"
        };
        bail!(SetupFault::Untrusted {
            file: file.to_path_buf(),
            key: claim.key.clone(),
            value: self.secrets().mask(&claim.value),
            state: state.to_string()
        })
    }

    /// The same, except that a value which older trust could not cover is only off.
    pub(crate) fn admits(&self, file: &Path, claim: &Claim) -> Result<bool> {
        if self.trust_predates(claim) && !self.covers(file, claim) {
            return Ok(false);
        }
        self.require_trust(file, claim).map(|()| true)
    }

    /// Whether the project was trusted before such values needed it.
    fn trust_predates(&self, claim: &Claim) -> bool {
        self.trust.as_ref().is_some_and(|trust| trust.predates(claim))
    }

    /// The warning for a value that is left out until the user agrees to it.
    pub(crate) fn left_out(&self, file: &Path, claim: &Claim) -> String {
        format!(
            "{} sets `{}` to `{}`, which needs your trust and is ignored; see `subagent trust`",
            file.display(),
            claim.key,
            self.secrets().mask(&claim.value)
        )
    }

    /// Whether a value may take effect, where a run can go without it. If not, it adds the warning.
    pub(crate) fn lets_in(
        &self,
        (file, claim): (&Path, &Claim),
        warnings: &mut impl Extend<String>,
    ) -> bool {
        let is_trusted = self.require_trust(file, claim).is_ok();
        warnings.extend((!is_trusted).then(|| self.left_out(file, claim)));
        is_trusted
    }

    fn covers_as_a_whole(&self, claims: &[(PathBuf, Claim)]) -> bool {
        claims.iter().all(|(file, claim)| {
            claim.standing == Standing::Separate
                || self.trust_predates(claim)
                || self.covers(file, claim)
        })
    }

    /// Whether the project was trusted, and no program or address in it has changed since.
    pub(crate) fn is_trusted(&self) -> bool {
        let unchanged = || self.trust.is_some() && self.covers_as_a_whole(&self.claims());
        self.trusted_once || *self.wholly_trusted.get_or_init(unchanged)
    }

    pub(crate) fn bounds(&self) -> Bounds<'_> {
        Bounds { root: &self.project.root, user: &self.config.user }
    }

    /// The caller's limits, filled in from the config, and warnings about that.
    pub(crate) fn limits(&self, given: Limits) -> (Limits, Vec<String>) {
        let (project, user) = (&self.config.project, &self.config.user);
        let mut limits = given.or(project.limits).or(user.limits);
        let mut warnings = Vec::new();
        for claim in project.limits.claims(self.bounds()) {
            match &*claim.key {
                _ if self.covers(&project.path, &claim) => continue,
                "max_cost" if given.max_cost.is_none() => limits.max_cost = user.limits.max_cost,
                "max_tokens" if given.max_tokens.is_none() => {
                    limits.max_tokens = user.limits.max_tokens;
                }
                _ => continue,
            }
            warnings.push(self.left_out(&project.path, &claim));
        }
        (limits, warnings)
    }

    /// Every value in the project's files that needs trust, with its file.
    pub(crate) fn claims(&self) -> Vec<(PathBuf, Claim)> {
        let config = &self.config.project;
        let mut claims: Vec<_> = config
            .claims(self.bounds())
            .into_iter()
            .map(|claim| (config.path.clone(), claim))
            .collect();
        for entry in self.catalog.entries.iter().filter(|entry| entry.source == Source::Project) {
            claims.extend(entry.path.iter().flat_map(|path| {
                entry
                    .agent
                    .claims(path, self.bounds())
                    .into_iter()
                    .map(|claim| (path.clone(), claim))
            }));
        }
        claims.extend(cli_files::claims(&self.project));
        claims
    }

    /// Whether the CLIs may load the files that they would find from a task's own directory.
    pub(crate) fn trusts(&self, place: &Project) -> bool {
        let covered =
            || place.cwd == self.project.cwd || self.covers_as_a_whole(&cli_files::claims(place));
        self.trusted_once || (place.root == self.project.root && self.is_trusted() && covered())
    }

    /// The same for its `.env` files, which change too often to take the rest of the trust along.
    pub(crate) fn trusts_variables(&self, place: &Project) -> bool {
        let is_covered = |(file, claim): &(PathBuf, Claim)| {
            claim.standing != Standing::Separate || self.covers(file, claim)
        };
        self.trusted_once || (self.trusts(place) && cli_files::claims(place).iter().all(is_covered))
    }

    /// Under a dollar cap, an untrusted project can raise a price but not lower one.
    pub(crate) fn prices(&self, limits: &Limits) -> Prices {
        let (user, project) = (self.config.user.prices.clone(), self.config.project.prices.clone());
        if limits.max_cost.is_some() && !project.is_empty() && !self.is_trusted() {
            return Prices { set: user, floors: project };
        }
        Prices { set: user.into_iter().chain(project).collect(), ..Prices::default() }
    }

    pub(crate) fn backend_names(&self) -> Vec<&str> {
        let custom = self.config.project.backends.keys().chain(self.config.user.backends.keys());
        backend::names().map(|name| name as &str).chain(custom.map(String::as_str)).collect()
    }

    pub(crate) fn check_backend(&self, name: &str) -> Result<()> {
        let known = self.backend_names();
        anyhow::ensure!(
            known.contains(&name) || known.contains(&name.to_lowercase().as_str()),
            SetupFault::UnknownBackend {
                suggestion: suggest(name, known.clone()),
                known: known.iter().map(ToString::to_string).collect(),
                name: name.to_string()
            }
        );
        Ok(())
    }

    /// The keys in the environment and in the agents' files.
    pub(crate) fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::from_environment();
        self.catalog
            .entries
            .iter()
            .for_each(|entry| entry.agent.services.collect_secrets(&mut secrets));
        secrets
    }
}

pub(crate) fn discover(
    home: &Home,
    project: &Project,
    scope: Scope,
    agent_folders: &[PathBuf],
) -> Result<Catalog> {
    let copies = Copies::load(&project.root);
    Catalog::discover(home, project, scope, agent_folders, &|path| copies.contains(path))
}
