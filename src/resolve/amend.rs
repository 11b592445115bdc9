//! Another model, backend, check or sandbox for a run that has begun.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, ensure};
use indexmap::IndexSet;

use super::fault::ResolveFault;
use super::guidance::{guide, needs_guidance};
use super::layers::{Layer, Origin, layers};
use super::levelling::Choices;
use super::router::Router;
use super::sandbox::{enclose_further, idle_flag};
use super::tuning::{provider, tune};
use crate::agent::Agent;
use crate::backend;
use crate::config::{Project, Settings};
use crate::model::{Graph, Role, Route, Spec, Task};
use crate::setup::{Setup, look_up_servers};
use crate::support::variables;

/// The flags of a resume that change more than its limits, if it has any.
pub(crate) fn amendment(given: &Settings) -> Option<Settings> {
    let Settings { backend, model, params, effort, check, check_rounds, .. } = given.clone();
    let Settings { sandbox, allow_network, writable, .. } = given.clone();
    Some(Settings {
        backend,
        model,
        params,
        effort,
        check,
        check_rounds,
        sandbox,
        allow_network,
        writable,
        ..Settings::default()
    })
    .filter(|it| *it != Settings::default())
}

/// Puts the flags over every agent of the graph, and returns warnings.
pub(crate) fn amend(
    graph: &mut Graph,
    setup: &Setup,
    given: &Settings,
) -> Result<IndexSet<String>> {
    let Settings { backend, model, effort, params, .. } = given;
    let reroutes = backend.is_some() || model.is_some() || effort.is_some() || params.is_some();
    ensure!(!reroutes || !graph.is_eval(), ResolveFault::EvalAmended);
    let has_rows =
        graph.tasks().any(|(node, task)| node.list().is_some() || task.extras().item.is_some());
    ensure!(
        has_rows || !given.check.as_ref().is_some_and(|check| check.contains(variables::ITEM)),
        ResolveFault::RowsNotRecorded
    );
    let asked = graph.tasks().filter(|(_, task)| task.extras().stub.is_none());
    let mut warnings = IndexSet::new();
    let is_judge = |task: &Task| task.role() == Some(Role::Judge);
    let specs = asked.flat_map(|(_, task)| task.specs().map(|spec| (spec, is_judge(task))));
    let (listed, mut choices) = (listed_specs(graph), Choices::default());
    for (index, is_judge) in specs.collect::<IndexSet<_>>() {
        let spec = &mut graph.specs[index];
        if spec.kind.gives_answer() {
            enclose_further(spec, setup, given, &mut warnings)?;
        }
        if !spec.kind.is_agent() {
            continue;
        }
        spec.check = given.check.clone().filter(|_| !is_judge).or(spec.check.take());
        spec.check_rounds = given.check_rounds.unwrap_or(spec.check_rounds);
        if !listed.contains(&index) {
            choices.add(Some(&spec.route.backend), spec.route.model.as_ref());
        }
        if listed.contains(&index) {
            let remark = "the candidates that `best_of` lists keep their backends and models";
            warnings.extend(
                (given.backend.is_some() || given.model.is_some()).then(|| remark.to_owned()),
            );
        } else if let Some(name) =
            given.backend.as_ref().filter(|it| !it.eq_ignore_ascii_case(&spec.route.backend))
        {
            let place = Project::locate(Some(&spec.cwd))?;
            warnings.extend(look_up_servers(&mut spec.services, setup, &place));
            let is_guided = needs_guidance(spec);
            spec.route = reroute(spec, setup, (name, given), &mut warnings)?;
            if !is_guided {
                guide(spec, setup, &mut warnings)?;
            }
        } else if given.model.is_some() {
            change_model(&mut spec.route, given.model.clone())?;
        }
        tune(spec, given, &mut warnings)?;
    }
    warnings.extend(idle_flag(graph, given).into_iter().chain(choices.warning(given)));
    graph.needs_trust |= setup.relied_on_trust.get();
    Ok(warnings)
}

/// The specs of candidates that differ from each other, and of the steps that go on from them.
fn listed_specs(graph: &Graph) -> HashSet<usize> {
    let is_candidate = |task: &Task| task.role() == Some(Role::Candidate);
    let rows = graph
        .nodes
        .iter()
        .flat_map(|node| node.tasks().chunk_by(|a, b| is_candidate(a) && is_candidate(b)));
    let lineups = rows.map(|row| row.iter().flat_map(Task::specs).collect::<HashSet<_>>());
    lineups.filter(|specs| specs.len() > 1).flatten().collect()
}

/// An address is for one service, and a key must not follow it to another.
fn change_model(route: &mut Route, model: Option<String>) -> Result<()> {
    let before = provider(route);
    route.model = model;
    route.model = backend::of(route).qualify(route)?;
    if route.backend == backend::api::API && provider(route) != before {
        (route.base_url, route.key_env, route.profile) = (None, None, None);
    }
    Ok(())
}

/// The tools are those that the old backend was left with, and its model is only a hint.
fn reroute(
    spec: &Spec,
    setup: &Setup,
    (name, given): (&str, &Settings),
    warnings: &mut IndexSet<String>,
) -> Result<Route> {
    let mut agent = Agent::default();
    spec.agent_name().unwrap_or_default().clone_into(&mut agent.name);
    agent.workflow = spec.workflow;
    let Route { backend, model, grant, effort, .. } = &spec.route;
    let (backend, model) = (Some(backend.clone()), model.clone());
    let before = Settings { backend, model, effort: *effort, ..Settings::default() };
    let (none, nowhere) = (Settings::default(), Path::new(""));
    let layers = layers(
        setup,
        [given, &none, &none],
        nowhere,
        Some(Layer::new(Origin::Agent, &before, nowhere)),
    );
    Router {
        setup,
        layers: &layers,
        agent: &agent,
        services: &spec.services,
        grant,
        profile: None,
        warnings,
    }
    .route(name, None, true)
}
