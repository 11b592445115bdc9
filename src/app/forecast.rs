//! What a plan would cost, going by what the same agents and models have cost in this project.

use std::collections::HashMap;

use super::recorded;
use crate::backend::ECHO;
use crate::config::Home;
use crate::engine::{Outlook, Prospect};
use crate::model::{Graph, Spec, Status, round_cost};
use crate::report::outlook::Forecast;
use crate::store::Record;

/// Only the latest runs are read, and only until every agent has this many tasks among them.
const RUNS_READ: usize = 100;
const ENOUGH_TASKS: usize = 100;

/// An agent, its backend and its model.
type Kind = (String, String, Option<String>);

fn kind_of(spec: &Spec) -> Kind {
    (spec.label().to_owned(), spec.route.backend.clone(), spec.route.model.clone())
}

/// From every task that runs at the lowest earlier cost, to every task that may at the highest.
pub(super) fn forecast(graph: &Graph, outlook: &Outlook, home: &Home) -> Forecast {
    let is_paid = |spec: &Spec| spec.kind.is_agent() && spec.route.backend != ECHO;
    let paid = outlook.tasks.iter().filter(|task| {
        let spec = graph.spec(task.key);
        // A stored answer may yet fail its check.
        is_paid(spec) && (spec.check.is_some() || !matches!(task.prospect, Prospect::Cached(_)))
    });
    let mut costs = paid.clone().map(|task| (kind_of(graph.spec(task.key)), Vec::new())).collect();
    read_costs(graph, home, &mut costs);
    let range = |costs: &Vec<f64>| {
        let all = || costs.iter().copied();
        all().reduce(f64::min).zip(all().reduce(f64::max))
    };
    let ranges: HashMap<_, _> = costs.iter().map(|(kind, costs)| (kind, range(costs))).collect();

    let mut forecast =
        Forecast { based_on: costs.values().map(Vec::len).sum(), ..Forecast::default() };
    let (mut low, mut high, mut is_open) = (0.0, 0.0, false);
    for task in paid {
        let (spec, is_sure) = (graph.spec(task.key), matches!(task.prospect, Prospect::Runs(_)));
        *(if is_sure { &mut forecast.tasks } else { &mut forecast.possible_tasks }) += 1;
        is_open |= task.is_many;
        if let Some((least, most)) = ranges.get(&kind_of(spec)).copied().flatten() {
            (low, high) = (low + if is_sure { least } else { 0.0 }, high + most);
        } else {
            let model = spec.route.model.as_ref().map(|model| format!(":{model}"));
            forecast.unknown.insert(format!(
                "{} on {}{}",
                spec.label(),
                spec.route.backend,
                model.unwrap_or_default()
            ));
        }
    }
    let is_whole = forecast.unknown.is_empty();
    forecast.low_usd = Some(round_cost(low)).filter(|low| is_whole || *low > 0.0);
    forecast.high_usd = (is_whole && !is_open).then(|| round_cost(high));
    forecast
}

/// Adds what each task of these kinds has cost, if it succeeded and that is known.
fn read_costs(graph: &Graph, home: &Home, costs: &mut HashMap<Kind, Vec<f64>>) {
    for record in Record::of_project(home, &graph.root).into_iter().flatten().take(RUNS_READ) {
        if costs.values().all(|costs| costs.len() >= ENOUGH_TASKS) {
            return;
        }
        // Its tasks may have run on another model than its plan now has.
        let Some(state) = recorded::read(&record).ok().filter(|it| !it.is_replanned) else {
            continue;
        };
        for (key, task) in state.all_tasks() {
            let (spec, usage) = (&state.graph.specs[state.spec_index(key)], task.usage);
            let is_sample =
                task.success.as_ref().is_some_and(|it| it.status == Status::Ok && !it.is_cached)
                    && task.by_backend().next().is_some()
                    && task.by_backend().all(|(backend, _)| backend == spec.route.backend);
            if let Some(costs) = costs.get_mut(&kind_of(spec)).filter(|_| is_sample) {
                costs.extend(usage.whole_cost());
            }
        }
    }
}
