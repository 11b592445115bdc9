//! `runs cost`.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;

use super::recorded;
use super::recover::locate;
use crate::engine::{Expense, expenses};
use crate::model::Usage;
use crate::report::costs::{Costs, Facet, Sum};
use crate::report::forms;
use crate::store::Record;
use crate::support::secrets::Secrets;

/// By day the sums are in order of time, and else the dearest comes first.
pub(crate) fn add_up(
    by: Vec<Facet>,
    since: Option<Timestamp>,
    all_projects: bool,
) -> Result<Costs> {
    let (home, root) = locate()?;
    let is_wanted = |record: &Record| {
        (all_projects || by.contains(&Facet::Project) || record.header.project == root)
            && record.last_written().is_none_or(|written| Some(written) >= since)
    };
    let mut sums = BTreeMap::<Vec<_>, (usize, Usage)>::new();
    for (record, state) in recorded::all(&home, is_wanted)? {
        let spent = expenses(state.graph, record.entries(&Secrets::NONE)?);
        for Expense { at, agent, backend, model, usage } in
            spent.into_iter().filter(|it| Some(it.at) >= since)
        {
            let name = |facet: &Facet| match facet {
                Facet::Agent => Some(agent.clone()),
                Facet::Model => model.clone(),
                Facet::Backend => Some(backend.clone()),
                Facet::Project => Some(record.header.project.display().to_string()),
                Facet::Day => Some(forms::local_time(at, "%F")),
            };
            let sum = sums.entry(by.iter().map(name).collect()).or_default();
            *sum = (sum.0 + 1, sum.1.followed_by(usage));
        }
    }
    let sum = |(names, (attempts, usage))| Sum {
        names,
        attempts,
        usage: Usage { context: None, ..usage },
    };
    let mut sums: Vec<_> = sums.into_iter().map(sum).collect();
    if !by.contains(&Facet::Day) {
        sums.sort_by(|a, b| a.usage.dearer_first(&b.usage));
    }
    Ok(Costs { by, sums })
}
