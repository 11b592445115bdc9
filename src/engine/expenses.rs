//! What a run has spent, attempt by attempt.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::state::State;
use crate::model::{CostBasis, Graph, Key, Status, Tokens, Usage};
use crate::store::{Entry, Fact, Place, Retired};

pub(crate) struct Expense {
    /// When the attempt began.
    pub(crate) at: Timestamp,
    pub(crate) agent: String,
    pub(crate) backend: String,
    /// As the backend has reported it, or else as it was asked for.
    pub(crate) model: Option<String>,
    pub(crate) usage: Usage,
}

/// They add up to the run's usage.
pub(crate) fn expenses(
    graph: Arc<Graph>,
    entries: impl Iterator<Item = (Entry, Option<Place>)>,
) -> Vec<Expense> {
    let mut state = State::new(graph);
    // Until the end, an expense's usage is that of its task before it.
    let mut attempts = HashMap::<Key, Vec<Expense>>::new();
    for (entry, place) in entries {
        match (entry.key.filter(|key| state.has(*key)), &entry.fact) {
            (Some(key), Fact::TaskStarted { backend, model, .. }) => {
                attempts.entry(key).or_default().push(Expense {
                    at: entry.at,
                    agent: state.graph.spec(key).label().to_owned(),
                    backend: backend.clone(),
                    model: model.clone(),
                    usage: state.task(key).usage,
                });
            }
            (Some(key), Fact::TaskFinished { result, .. } | Fact::Answered { result, .. })
                if result.model.is_some() && result.status != Status::Skipped =>
            {
                let own = attempts.get_mut(&key).map(Vec::as_mut_slice).unwrap_or_default();
                let asked = own.last().and_then(|last| last.model.clone());
                let is_same = |it: &&mut Expense| it.backend == result.backend && it.model == asked;
                for expense in own.iter_mut().rev().take_while(is_same) {
                    expense.model.clone_from(&result.model);
                }
            }
            _ => {}
        }
        state.apply(&entry, place.as_ref());
    }
    state.cut_short();
    let mut all = Vec::new();
    for (key, task) in state.all_tasks() {
        let mut after = task.usage;
        for expense in attempts.remove(&key).into_iter().flatten().rev() {
            let before = expense.usage;
            all.push(Expense { usage: between(&before, after), ..expense });
            after = before;
        }
    }
    // A plan that has lost a task keeps only its usage on each backend.
    for Retired { agent, backends, .. } in &state.retired {
        all.extend(backends.iter().map(|(backend, usage)| Expense {
            at: state.began.unwrap_or_default(),
            agent: agent.clone(),
            backend: backend.clone(),
            model: None,
            usage: *usage,
        }));
    }
    all
}

/// An attempt that has added nothing to a sum with unknown parts is one of those, and was not free.
fn between(before: &Usage, after: Usage) -> Usage {
    let mut usage = after.without(before);
    if usage.cost_basis == CostBasis::Unknown && usage.cost_usd == Some(0.0) {
        usage.cost_usd = None;
        if usage.tokens.total() == 0 {
            usage.tokens = Tokens::default();
        }
    }
    usage
}
