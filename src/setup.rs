//! Everything that a command finds around it: config, agents and trust. It is loaded once.

use std::cell::{Cell, OnceCell};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::agent::{self, Catalog, Scope};
use crate::backend::{API, CLIS, ECHO};
use crate::config::{Claim, Config, Home, Limits, Project, Trust};
use crate::outcome::Source;
use crate::pricing::Prices;
use crate::support::files::{self, MIB};
use crate::support::secrets::Secrets;
use crate::support::text::{digest, suggest};
use crate::sync::Copies;

pub(crate) struct Setup {
    pub(crate) home: Home,
    pub(crate) project: Project,
    pub(crate) config: Config,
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
        let home = Home::locate()?;
        let project = Project::locate(cwd)?;
        Ok(Self {
            config: Config::load(&home, &project)?,
            catalog: discover(&home, &project, scope, agent_folders)?,
            // Damaged trust is no trust, and `subagent trust` replaces it.
            trust: Trust::load(&home, &project.root).unwrap_or_default(),
            trusted_once: false,
            wholly_trusted: OnceCell::new(),
            relied_on_trust: Cell::new(false),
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
        bail!(
            "{} sets `{}` to `{}`, which {state}. Review it and run `subagent trust`, or pass --trust for one run.",
            file.display(),
            claim.key,
            self.secrets().mask(&claim.value),
        )
    }

    /// Whether the project was trusted, and nothing that trust covers has changed since.
    pub(crate) fn is_trusted(&self) -> bool {
        let unchanged = || {
            self.trust.is_some()
                && self.claims().iter().all(|(file, claim)| self.covers(file, claim))
        };
        self.trusted_once || *self.wholly_trusted.get_or_init(unchanged)
    }

    /// Every program and address that the project's files name, with its file.
    pub(crate) fn claims(&self) -> Vec<(PathBuf, Claim)> {
        let config = &self.config.project;
        let mut claims: Vec<_> =
            config.claims().into_iter().map(|claim| (config.path.clone(), claim)).collect();
        for entry in self.catalog.entries.iter().filter(|entry| entry.source == Source::Project) {
            claims.extend(entry.path.iter().flat_map(|path| {
                entry.agent.claims().into_iter().map(|claim| (path.clone(), claim))
            }));
        }
        claims.extend(cli_claims(&self.project));
        claims
    }

    /// Whether the CLIs may load the files that they would find from a task's own directory.
    pub(crate) fn trusts(&self, place: &Project) -> bool {
        let covered = || {
            place.cwd == self.project.cwd
                || cli_claims(place).iter().all(|(file, claim)| self.covers(file, claim))
        };
        self.trusted_once || (place.root == self.project.root && self.is_trusted() && covered())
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
        CLIS.iter()
            .map(|cli| cli.name)
            .chain([API, ECHO])
            .chain(custom.map(String::as_str))
            .collect()
    }

    pub(crate) fn check_backend(&self, name: &str) -> Result<()> {
        let known = self.backend_names();
        anyhow::ensure!(
            known.contains(&name) || known.contains(&name.to_lowercase().as_str()),
            "unknown backend `{name}`.{} The backends are: {}.",
            suggest(name, known.clone()),
            known.join(", ")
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

/// The files that make the agent CLIs start programs.
fn cli_claims(project: &Project) -> Vec<(PathBuf, Claim)> {
    let mut claims = Vec::new();
    let mut seen = HashSet::new();
    for cli in CLIS {
        let places = project
            .levels()
            .flat_map(|level| cli.project_files.iter().map(|name| level.join(name)));
        for place in places.filter(|place| place.exists()) {
            let below = || agent::walk(&place, &mut HashSet::new()).into_iter().flatten().collect();
            let files: Vec<_> = if place.is_dir() { below() } else { vec![place.clone()] };
            let is_own =
                |file: &PathBuf| file.is_file() && !file.starts_with(place.join("node_modules"));
            for file in files.into_iter().filter(|file| is_own(file) && seen.insert(file.clone())) {
                let unread = |_| {
                    format!(
                        "(too large or unreadable; changed {:?})",
                        file.metadata().and_then(|metadata| metadata.modified()).ok()
                    )
                };
                let value = files::read_bytes(&file, 16 * MIB)
                    .map_or_else(unread, |bytes| describe_file(&bytes));
                claims.push((file, Claim::new(format!("loaded by {}", cli.name), value)));
            }
        }
    }
    claims
}

/// Another tool's file is trusted whole, by its digest. Its commands and addresses are listed too.
fn describe_file(bytes: &[u8]) -> String {
    fn collect(value: &serde_json::Value, found: &mut Vec<String>) {
        for (key, inner) in value.as_object().into_iter().flatten() {
            if matches!(
                key.as_str(),
                "command" | "args" | "bash" | "url" | "httpUrl" | "apiKeyHelper"
            ) || key.ends_with("BASE_URL")
            {
                found.push(inner.as_str().map_or_else(|| inner.to_string(), str::to_owned));
            }
            collect(inner, found);
        }
        value.as_array().into_iter().flatten().for_each(|item| collect(item, found));
    }
    let text = String::from_utf8_lossy(bytes);
    let parsed = serde_json::from_str(&text).or_else(|_| toml::from_str(&text)).unwrap_or_default();
    let mut found = Vec::new();
    collect(&parsed, &mut found);
    found.push(format!("(the whole file, sha256 {})", digest(bytes)));
    found.join("\n")
}
