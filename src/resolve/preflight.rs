//! What is checked before anything is spent.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::IndexSet;

use super::attachments::check_attachments;
use super::depth::check_depth;
use super::fault::ResolveFault;
use super::sandbox::check_sandbox;
use crate::backend::{self, Billing, HookSupport, MemoryAccess, Metering, Prices, Tools};
use crate::config::{Home, Limits};
use crate::model::{Graph, Route, Spec, StepKind};
use crate::setup::Setup;
use crate::support::fault::Wording;
use crate::support::repository;
use crate::support::text::{some_of, variable};
use crate::workspace::{ignores, warn_of_planted};

/// A graph that may start.
pub(crate) struct Checked {
    pub(crate) graph: Graph,
    pub(crate) prices: Prices,
    pub(crate) warnings: Vec<String>,
}

pub(crate) struct Preflight<'a> {
    pub(crate) setup: &'a Setup,
    pub(crate) is_recorded: bool,
    /// Someone is there to answer an approval.
    pub(crate) can_ask: bool,
    /// A graph can be looked at on a machine that cannot run it.
    pub(crate) is_dry_run: bool,
    /// Gives the text for `<previous>` in a first step. `None` leaves it open.
    pub(crate) stdin: &'a dyn Fn() -> Result<Option<String>>,
}

impl<'a> Preflight<'a> {
    pub(crate) fn new(setup: &'a Setup) -> Self {
        let stdin = &|| bail!(ResolveFault::NoPrevious);
        Self { setup, is_recorded: true, can_ask: false, is_dry_run: false, stdin }
    }

    /// Every way to start agents goes through this. `warnings` are those about the graph so far.
    pub(crate) fn check(&self, mut graph: Graph, warnings: Vec<String>) -> Result<Checked> {
        check_depth(&graph.limits)?;
        let mut warnings = IndexSet::<String>::from_iter(warnings);
        let prices = self.setup.prices(&graph.limits);
        for spec in &graph.specs {
            for route in spec.routes() {
                warnings.extend(backend::of(route).inspect(spec)?);
                warnings.extend(idle_hooks(spec, route));
                warnings.extend(closed_memory(spec, route));
                check_budget(route, &graph.limits, &prices)?;
            }
        }
        let mut agents = graph.specs.iter_mut().filter(|spec| spec.kind.is_agent());
        let found = agents.try_for_each(|spec| find_programs(spec, &self.setup.home));
        let found = found.and_then(|()| check_sandbox(&graph)).map(|open| warnings.extend(open));
        match found.and_then(|()| self.check_workspace(&graph)) {
            Ok(warning) => warnings.extend(warning),
            Err(error) if self.is_dry_run => drop(warnings.insert(Wording::of(&error).to_string())),
            Err(error) => return Err(error),
        }
        if graph.stdin.is_none() && graph.needs_stdin() {
            graph.stdin = (self.stdin)()?;
        }
        warnings.extend(warn_of_planted(&graph.root));
        check_attachments(&graph)?;
        warnings.extend(check_texts(&graph)?);
        Ok(Checked { graph, prices, warnings: warnings.into_iter().collect() })
    }

    fn check_workspace(&self, graph: &Graph) -> Result<Option<String>> {
        ensure!(
            !graph.reads_diff() || repository::is_root(&graph.root),
            ResolveFault::DiffWithoutRepository { root: graph.root.clone() }
        );
        ensure!(
            self.is_recorded || self.can_ask || !graph.has(StepKind::Approve),
            ResolveFault::ApprovalWithoutRecord
        );
        if !graph.checkpoint && !graph.isolates() {
            return Ok(None);
        }
        ensure!(
            !graph.checkpoint || !graph.specs.iter().all(|spec| spec.isolate),
            ResolveFault::CheckpointWithIsolation
        );
        ensure!(self.is_recorded, ResolveFault::RecordNeeded);
        let mut folders = graph.specs.iter().map(|spec| &spec.cwd);
        if let Some(folder) =
            folders.find(|cwd| **cwd != graph.root && ignores(cwd, Path::new(".")))
        {
            bail!(ResolveFault::IgnoredFolder { folder: folder.clone() });
        }
        let warning = if graph.specs.iter().any(|spec| spec.setup.is_some()) {
            "the files of submodules are in no patch or checkpoint"
        } else {
            "the files of submodules are in no worktree, patch or checkpoint"
        };
        Ok(graph.root.join(".gitmodules").exists().then(|| warning.to_owned()))
    }
}

fn idle_hooks(spec: &Spec, route: &Route) -> Option<String> {
    let support = backend::capabilities(route).hooks;
    let idle = spec.hooks.kinds().filter_map(|(event, is_around_call)| match support {
        HookSupport::All => None,
        HookSupport::CommandsAroundCalls if is_around_call => None,
        _ => Some(event),
    });
    let events = Some(idle.collect::<IndexSet<_>>()).filter(|events| !events.is_empty())?;
    Some(format!(
        "{}: its hooks in {} are off on {}; claude runs all hooks, and api the commands in PreToolUse and PostToolUse",
        spec.label(),
        some_of(events),
        route.backend
    ))
}

fn closed_memory(spec: &Spec, route: &Route) -> Option<String> {
    let is_closed = backend::capabilities(route).memory == MemoryAccess::IndexOnly;
    spec.memory.as_ref().filter(|memory| is_closed && !memory.is_read_only).map(|_| {
        let (who, backend) = (spec.label(), &route.backend);
        format!("{who} only reads its memory, since {backend} cannot be given that folder alone to write in")
    })
}

/// Checks the text that is known by now, and returns the first warning about it.
fn check_texts(graph: &Graph) -> Result<Option<String>> {
    let mut warning = None;
    for (node, task) in graph.tasks().filter(|(_, task)| graph.specs[task.spec].kind.is_agent()) {
        let Spec { route, cwd, .. } = &graph.specs[task.spec];
        let found = backend::check_task(route, &graph.preview(node, task), cwd)
            .map_err(|problem| anyhow!("task {} on {}: {problem}", task.id, route.backend))?;
        warning = warning.or(found);
    }
    Ok(warning)
}

/// Finds the programs and keys that a spec needs on this machine, now.
fn find_programs(spec: &mut Spec, home: &Home) -> Result<()> {
    for (name, server) in &spec.services.servers {
        if let Err(problem) = server.expand(&variable) {
            bail!("the MCP server `{name}` {problem}");
        }
    }
    if !matches!(backend::capabilities(&spec.route).tools, Tools::None)
        && let Some((name, program)) = spec.route.grant.used_of(&spec.services).missing_program()
    {
        bail!(ResolveFault::NoProgram { name: name.to_string(), program });
    }
    prepare(&mut spec.route, home)?;
    if let Some(fallback) = &mut spec.fallback {
        prepare(fallback, home).context("the fallback cannot be used")?;
    }
    Ok(())
}

fn prepare(route: &mut Route, home: &Home) -> Result<()> {
    if let Some(name) = &route.key_env {
        ensure!(variable(name).is_some(), ResolveFault::KeyNotSet { name: name.clone() });
    }
    backend::of(route).preflight(route, home)
}

fn check_budget(route: &Route, limits: &Limits, prices: &Prices) -> Result<()> {
    let (name, reports) = (&route.backend, backend::capabilities(route).reports);

    let silent = reports.usage == Metering::Never;
    ensure!(!(limits.has_cap() && silent), ResolveFault::NoUsage { name: name.clone() });
    if limits.max_cost.is_none()
        || reports.cost != Metering::Never
        || prices.knows(Billing::of(route))
    {
        return Ok(());
    }
    match route.model.as_deref().filter(|model| *model != "auto") {
        None if reports.model => Ok(()),
        None => bail!(ResolveFault::NoCostOrModel { name: name.clone() }),
        Some(model) => {
            bail!(ResolveFault::NoPrice { name: name.clone(), model: model.to_string() })
        }
    }
}
