//! From what the user asked for to stages of checked tasks.
//!
//! A single run is one stage of one task, a parallel run one stage of many, a chain many stages.
//! A plan is stored in the run record, so its serialised form is a released format.

mod batch;
mod build;
mod draft;
mod layers;
mod lines;
mod presets;
mod resolve;
mod route;
mod router;
mod rows;
mod table;
mod template;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use batch::{read_batch, read_chain};
pub(crate) use build::{Options, build};
pub(crate) use draft::{Draft, Entry, file_schema};
pub(crate) use presets::{PRESETS, preset};
pub(crate) use resolve::load_schema;
pub(crate) use route::{Driver, Route};
pub(crate) use rows::{Format, TaskFile};
pub(crate) use template::{Slot, Template};

use crate::agent::{Services, Workflow};
use crate::config::{Home, Limits};
use crate::outcome::{Mode, Shard, Source, Status, TaskResult};
use crate::pricing::Prices;
use crate::support::secrets::Secrets;
use crate::support::span::Span;
use crate::support::text::variable;
use crate::usage::Usage;

/// A model's list can be of any length, and each element costs money.
pub(crate) const MAX_EACH_ITEMS: usize = 1000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) mode: Mode,
    /// The project's root.
    pub(crate) root: PathBuf,
    pub(crate) limits: Limits,
    /// Tasks that are set up alike share one.
    pub(crate) specs: Vec<Spec>,
    pub(crate) stages: Vec<Stage>,
    /// What `<previous>` means in the first stage.
    pub(crate) stdin: Option<String>,
    /// Merged into the arguments of every command tool.
    pub(crate) context: IndexMap<String, String>,
    pub(crate) fail_on_denied: bool,
    pub(crate) shard: Option<Shard>,
    /// It holds a command or an address from the project, so a resume needs the trust to stand.
    #[serde(default)]
    pub(crate) needs_trust: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Stage {
    pub(crate) id: String,
    pub(crate) kind: StageKind,
    pub(crate) continue_on_error: bool,
    pub(crate) tasks: Vec<Task>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StageKind {
    One,
    Many,
    /// Its one task runs for each element of the list that this earlier stage gave.
    Each(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<String>,
    /// An index into [`Plan::specs`].
    pub(crate) spec: usize,
    pub(crate) text: Template,
}

impl Task {
    /// The task that an `each` stage runs for the element at `index`.
    pub(crate) fn member(&self, index: usize) -> Self {
        Self { id: format!("{}.{}", self.id, index + 1), ..self.clone() }
    }
}

/// How a task runs: everything but its text.
#[derive(Serialize, Deserialize)]
pub(crate) struct Spec {
    pub(crate) agent: Option<AgentOrigin>,
    /// The whole system prompt.
    pub(crate) prompt: String,
    pub(crate) route: Route,
    pub(crate) fallback: Option<Route>,
    pub(crate) services: Services,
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
    pub(crate) fn may_write(&self) -> bool {
        self.routes().any(Route::may_write)
    }

    pub(crate) fn routes(&self) -> impl Iterator<Item = &Route> {
        [&self.route].into_iter().chain(&self.fallback)
    }

    pub(crate) fn agent_name(&self) -> Option<&str> {
        self.agent.as_ref().map(|agent| agent.name.as_str())
    }
}

impl Plan {
    pub(crate) fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.stages.iter().flat_map(|stage| &stage.tasks)
    }

    pub(crate) fn needs_stdin(&self) -> bool {
        self.stages
            .iter()
            .take(1)
            .flat_map(|stage| &stage.tasks)
            .any(|task| task.text.uses(&Slot::Previous))
    }

    /// Whether an `each` step goes through this task's answer.
    pub(crate) fn feeds_each(&self, task: &str) -> bool {
        self.stages
            .iter()
            .any(|stage| matches!(&stage.kind, StageKind::Each(source) if source == task))
    }

    pub(crate) fn isolates(&self) -> bool {
        self.specs.iter().any(|spec| spec.isolate)
    }

    /// The result of a task that has not started.
    pub(crate) fn blank_result(&self, task: &Task, text: String) -> TaskResult {
        let spec = &self.specs[task.spec];
        TaskResult {
            id: task.id.clone(),
            description: task.description.clone(),
            agent: spec.agent_name().map(str::to_owned),
            source: spec.agent.as_ref().map(|agent| agent.source),
            backend: spec.route.backend.clone(),
            model: spec.route.model.clone(),
            task: text,
            success: false,
            status: Status::Skipped,
            output: String::new(),
            structured: None,
            error: None,
            exit_code: None,
            attempts: 0,
            duration_ms: 0,
            tool_calls: Vec::new(),
            tool_calls_omitted: None,
            denied: Vec::new(),
            usage: Usage::ZERO,
            changes: None,
        }
    }

    /// Finds the programs and keys that the plan needs on this machine, now.
    pub(crate) fn prepare(&mut self, home: &Home) -> Result<()> {
        for spec in &mut self.specs {
            for (name, server) in &spec.services.servers {
                if let Err(problem) = server.expand(&variable) {
                    bail!("the MCP server `{name}` {problem}");
                }
            }
            if spec.route.driver != Driver::Echo
                && let Some((name, program)) =
                    spec.services.within(&spec.route.grant).missing_program()
            {
                bail!(
                    "the agent's `{name}` needs `{program}`, which is not found or not executable; install it"
                );
            }
            spec.route.prepare(home)?;
            if let Some(fallback) = &mut spec.fallback {
                fallback.prepare(home).context("the fallback cannot be used")?;
            }
        }
        Ok(())
    }

    /// Checks the text that is known by now, and returns the first warning about it.
    pub(crate) fn check_texts(&self) -> Result<Option<String>> {
        let mut warning = None;
        for (index, stage) in self.stages.iter().enumerate() {
            for task in &stage.tasks {
                let Spec { route, cwd, .. } = &self.specs[task.spec];
                let text = task.text.preview(self.stdin.as_deref().filter(|_| index == 0));
                if let Err(problem) = route.check_size(&text) {
                    bail!("task {} on {}: {problem}", task.id, route.backend);
                }
                warning = warning.or_else(|| route.expansion_warning(&text, cwd));
            }
        }
        Ok(warning)
    }

    /// Fails if it is already plain that a cap could not be kept.
    pub(crate) fn check_budget(&self, prices: &Prices) -> Result<()> {
        self.specs
            .iter()
            .flat_map(Spec::routes)
            .try_for_each(|route| route.check_budget(&self.limits, prices))
    }

    /// The keys in the environment, and those that the plan brings along.
    pub(crate) fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::from_environment();
        for spec in &self.specs {
            spec.services.collect_secrets(&mut secrets);
            for route in spec.routes() {
                route.credentials.collect_secrets(&mut secrets);
                if let Some(name) = &route.key_env {
                    secrets.add(name, &variable(name).unwrap_or_default());
                }
            }
        }
        secrets
    }
}
