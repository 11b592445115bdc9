//! How a task runs: its agent, its backend and its limits.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::flow::StepKind;
use super::guidance::Guidance;
use super::memory::Memory;
use super::sandbox::Sandbox;
use crate::agent::{Agent, Grant, Hooks, Services, Source, Workflow};
use crate::config::{Credentials, Effort};
use crate::support::secrets::model_keys;
use crate::support::span::Span;

/// How a task runs: everything but its text.
#[derive(Serialize, Deserialize)]
pub(crate) struct Spec {
    /// Only that of an agent has a route that leads anywhere.
    #[serde(default, skip_serializing_if = "StepKind::is_agent")]
    pub(crate) kind: StepKind,
    /// It is a command that is not declared `read_only`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_writing_command: bool,
    pub(crate) agent: Option<AgentOrigin>,
    /// The part of the system prompt that is the same on every backend.
    pub(crate) prompt: String,
    #[serde(default)]
    pub(crate) guidance: Guidance,
    pub(crate) route: Route,
    pub(crate) fallback: Option<Route>,
    pub(crate) services: Services,
    #[serde(default, skip_serializing_if = "Hooks::is_empty")]
    pub(crate) hooks: Hooks,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) memory: Option<Memory>,
    pub(crate) workflow: Workflow,
    pub(crate) cwd: PathBuf,
    /// Whether a CLI may load the project's hooks and MCP servers.
    pub(crate) trusted: bool,
    /// The same for its `.env` files.
    #[serde(default)]
    pub(crate) trusts_variables: bool,
    pub(crate) timeout: Span,
    pub(crate) idle_timeout: Span,
    pub(crate) max_turns: Option<u64>,
    pub(crate) retries: u32,
    pub(crate) schema: Option<Value>,
    pub(crate) check: Option<String>,
    pub(crate) check_rounds: u32,
    pub(crate) isolate: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sandbox: Option<Sandbox>,
    /// It runs once in a worktree, before any task.
    pub(crate) setup: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cache: Option<Caching>,
}

/// Where a task's answers are kept for later runs.
#[derive(Serialize, Deserialize)]
pub(crate) struct Caching {
    pub(crate) folder: PathBuf,
    pub(crate) max_bytes: u64,
    /// As they were written. Each task has them among its own, with their placeholders.
    #[serde(skip)]
    pub(crate) sources: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AgentOrigin {
    pub(crate) name: String,
    pub(crate) source: Source,
    pub(crate) path: Option<PathBuf>,
    /// Of the file's text, to notice a change on resume.
    pub(crate) digest: Option<String>,
}

impl Spec {
    /// That of a task which asks no model. Results name `backend` as where it ran.
    pub(crate) fn without_agent(
        kind: StepKind,
        backend: &str,
        cwd: PathBuf,
        timeout: Span,
    ) -> Self {
        let route = Route::new(backend.to_owned(), Agent::default().grant());
        Self {
            kind,
            is_writing_command: false,
            agent: None,
            prompt: String::new(),
            guidance: Guidance::default(),
            route,
            fallback: None,
            services: Services::default(),
            hooks: Hooks::default(),
            memory: None,
            workflow: Workflow::Free,
            cwd,
            trusted: false,
            trusts_variables: false,
            timeout,
            idle_timeout: Span::default(),
            max_turns: None,
            retries: 0,
            schema: None,
            check: None,
            check_rounds: 0,
            isolate: false,
            sandbox: None,
            setup: None,
            cache: None,
        }
    }

    /// The ways to a model. A task without an agent has none.
    pub(crate) fn routes(&self) -> impl Iterator<Item = &Route> {
        [&self.route].into_iter().filter(|_| self.kind.is_agent()).chain(&self.fallback)
    }

    pub(crate) fn routes_mut(&mut self) -> impl Iterator<Item = &mut Route> {
        self.kind.is_agent().then_some(&mut self.route).into_iter().chain(&mut self.fallback)
    }

    /// The variables that hold some provider's key.
    pub(crate) fn key_variables(&self) -> impl Iterator<Item = String> {
        let own = self.routes().filter_map(|route| route.key_env.clone());
        model_keys().map(|(name, _)| name).chain(own)
    }

    /// What reports call its agent, or what it has in place of one.
    pub(crate) fn label(&self) -> &str {
        self.kind.label(self.agent_name())
    }

    pub(crate) fn agent_name(&self) -> Option<&str> {
        self.agent.as_ref().map(|agent| agent.name.as_str())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Route {
    pub(crate) backend: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) custom: Option<CustomProgram>,
    pub(crate) model: Option<String>,
    /// The part of the agent's grant that this backend can enforce.
    pub(crate) grant: Grant,
    pub(crate) base_url: Option<String>,
    pub(crate) key_env: Option<String>,
    pub(crate) params: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) effort: Option<Effort>,
    /// The profile that may hold a key.
    pub(crate) profile: Option<String>,
    /// This and the next are set by the preflight, and never stored.
    #[serde(skip)]
    pub(crate) program: PathBuf,
    #[serde(skip)]
    pub(crate) credentials: Credentials,
}

/// What the config says of a backend that is not built in.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CustomProgram {
    pub(crate) command: Vec<String>,
    /// The CLI in whose format it writes, or `text`.
    pub(crate) format: String,
}

impl Route {
    /// With nothing chosen but the backend and the tools.
    pub(crate) fn new(backend: String, grant: Grant) -> Self {
        Self {
            backend,
            custom: None,
            model: None,
            grant,
            base_url: None,
            key_env: None,
            params: Map::new(),
            effort: None,
            profile: None,
            program: PathBuf::new(),
            credentials: Credentials::default(),
        }
    }
}
