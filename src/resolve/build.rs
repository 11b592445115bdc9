//! Checks a draft whole, and turns it into a graph.

use std::collections::HashSet;

use anyhow::{Result, anyhow, ensure};

use super::fault::ResolveFault;
use super::options::Options;
use super::spec::Resolver;
use super::{batch, caching, commands, contest, pipeline, sandbox};
use crate::backend;
use crate::config::Declared;
use crate::input::{Draft, WrittenContest};
use crate::model::{Fan, Graph, Mode, Node, Shard, Task, TreePolicy};
use crate::setup::Setup;
use crate::support::schema::Schema;
use crate::support::text::{digest, variable};

/// The graph, and warnings about it.
pub(crate) fn build(
    setup: &Setup,
    options: &Options,
    mut draft: Draft,
) -> Result<(Graph, Vec<String>)> {
    let mode = if options.is_eval() { Mode::Parallel } else { draft.mode };
    let own_limits = draft.header.limits;
    let (mut warnings, columns) =
        (std::mem::take(&mut draft.warnings), std::mem::take(&mut draft.columns));
    let mut resolver = Resolver::new(setup, options, &draft);
    let nodes = if mode == Mode::Chain {
        let (nodes, remarks) = pipeline::nodes(&draft, &mut resolver, options)?;
        warnings.extend(remarks);
        nodes
    } else {
        batch::nodes(draft, &mut resolver, options)?
    };
    let (specs, remarks) = resolver.finish(mode == Mode::Chain)?;
    warnings.extend(remarks);
    let checks = specs.iter().filter_map(|spec| spec.check.as_ref());
    warnings.extend(checks.filter_map(|check| commands::in_check(check, &columns)));
    let (limits, lowered) = setup.limits(options.limits.or(own_limits));
    warnings.extend(lowered);
    let mut graph = Graph {
        mode,
        label: options.label.clone(),
        root: setup.project.root.clone(),
        limits,
        specs,
        nodes,
        stdin: None,
        context: options.context.clone(),
        fail_on_denied: options.fail_on_denied,
        checkpoint: options.checkpoint,
        shard: None,
        needs_trust: setup.relied_on_trust.get(),
        parent: None,
        refresh: options.refresh.clone(),
    };
    let has_contest = graph.tasks().any(|(_, task)| task.is_in_contest());
    ensure!(has_contest || options.contest == WrittenContest::default(), ResolveFault::NoContest);
    caching::check_refresh(&graph)?;
    warnings.extend(contest::warn_of_idleness(&graph));
    warnings.extend(idle_cache_flag(&graph, options));
    warnings.extend(sandbox::idle_flag(&graph, &options.settings));
    graph.shard = options.shard.and_then(|share| take_shard(&mut graph, share));
    if let Some(spec) =
        graph.specs.iter().find(|spec| spec.isolate && !spec.cwd.starts_with(&graph.root))
    {
        anyhow::bail!(ResolveFault::OutsideRepository {
            cwd: spec.cwd.clone(),
            root: graph.root.clone()
        });
    }
    for spec in &graph.specs {
        for route in spec.routes() {
            tracing::debug!(agent = spec.agent_name(), backend = route.backend, model = route.model, timeout = %spec.timeout, isolate = spec.isolate, "resolved");
        }
    }
    warnings.extend(warn_of_writers(&graph));
    if !graph.context.is_empty() {
        warnings.extend(check_context(&graph)?);
    }
    Ok((graph, warnings))
}

/// The variable for the folder is a default, which may well be set for runs that have no cache.
fn idle_cache_flag(graph: &Graph, options: &Options) -> Option<String> {
    let has_folder =
        options.settings.cache_dir.is_some() && variable("SUBAGENT_CACHE_DIR").is_none();
    let flag = [("--refresh", !options.refresh.is_empty()), ("--cache-dir", has_folder)];
    let (flag, _) = flag.into_iter().find(|(_, is_given)| *is_given)?;
    (!graph.caches() && options.settings.cache.is_none())
        .then(|| format!("{flag} has no effect, since the cache is off; add --sources or --cache"))
}

/// The model cannot mend a wrong value, so every call with it would fail and be paid for.
fn check_context(graph: &Graph) -> Result<Option<String>> {
    let mut tools = graph.specs.iter().flat_map(|spec| &spec.services.commands).peekable();
    if tools.peek().is_none() {
        return Ok(Some(
            "--context has no effect, since no agent of this run has command tools".to_owned(),
        ));
    }
    for (name, tool) in tools {
        if let Ok(schema) = Schema::compile(&tool.parameters) {
            schema.check_members(&tool.typed_context(&graph.context).into()).map_err(|faults| {
                anyhow!(ResolveFault::ContextMisfit {
                    faults: graph.secrets().mask(&faults),
                    name: name.clone()
                })
            })?;
        }
    }
    Ok(None)
}

/// Deals the tasks out in turn, so that a share depends on nothing but the batch.
fn take_shard(graph: &mut Graph, (index, count): (usize, usize)) -> Option<Shard> {
    let [Node { fan: Fan::Group(all), .. }] = &mut graph.nodes[..] else { return None };
    let identity = |task: &Task| {
        digest(format!(
            "{:?}",
            (&task.id, graph.specs[task.spec].agent_name(), task.text.preview(None))
        ))
    };
    let batch = all.iter().fold(String::new(), |so_far, task| digest(so_far + &identity(task)));
    // A contest stays together, and counts as one task.
    let mut tasks = 0;
    all.retain(|task| {
        let is_own = tasks % count == index - 1;
        tasks += usize::from(!task.is_in_contest());
        is_own
    });
    Some(Shard { index, count, tasks, batch })
}

fn warn_of_writers(graph: &Graph) -> Option<String> {
    for node in graph.nodes.iter().filter(|_| graph.limits.jobs() > 1) {
        let mut folders = HashSet::new();
        for task in node.tasks() {
            let spec = &graph.specs[task.spec];
            let shares_folder = !spec.isolate || node.tree_of(task) == TreePolicy::Shared;
            let writes = spec.kind.is_agent()
                && backend::may_write(&spec.route)
                && spec.route.grant.tools().any(|tool| !tool.is_read_only());
            if writes && shares_folder && (!folders.insert(&spec.cwd) || node.list().is_some()) {
                let advice = if node.tree == TreePolicy::Shared {
                    "--jobs 1"
                } else {
                    "--isolate, --read-only or --jobs 1"
                };
                return Some(format!(
                    "several agents can write in {} at once and may overwrite each other; consider {advice}",
                    spec.cwd.display()
                ));
            }
        }
    }
    None
}
