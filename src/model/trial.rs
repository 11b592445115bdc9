//! The tasks of an eval, as evidence of how well each variant does.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::usage::{CostBasis, Usage, round_cost};
use crate::support::statistics::{Count, median};

/// The value of each key of `--matrix`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub(crate) struct Variant(pub(crate) BTreeMap<String, String>);

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.0.iter().map(|(key, value)| format!("{key}={value}")).collect();
        f.write_str(&if pairs.is_empty() { "all".to_owned() } else { pairs.join(" ") })
    }
}

/// Where a task stands in an eval.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Cell {
    /// The id of the task as it was written.
    pub(crate) case: String,
    pub(crate) variant: Variant,
    /// Counted from 1.
    pub(crate) repeat: u32,
}

/// What one task, or one contest, has shown.
pub(crate) struct Trial {
    pub(crate) id: String,
    pub(crate) case: String,
    pub(crate) description: Option<String>,
    pub(crate) variant: Variant,
    /// `None` if it was not judged.
    pub(crate) passed: Option<bool>,
    /// The gist of why it did not pass.
    pub(crate) objection: Option<String>,
    /// With the cost that an answer from the cache once had.
    pub(crate) worth: Usage,
    pub(crate) duration_ms: u64,
    pub(crate) is_cached: bool,
}

impl Trial {
    pub(crate) fn count(trials: &[&Self]) -> Count {
        let with = |passed| trials.iter().filter(|trial| trial.passed == Some(passed)).count();
        Count { passed: with(true), failed: with(false) }
    }
}

/// How a variant has done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Score {
    pub(crate) variant: Variant,
    #[serde(flatten)]
    pub(crate) count: Count,
    /// Tasks that did not finish, or failed for a reason that says nothing of the agent. They are in no rate.
    pub(crate) unjudged: usize,
    /// The passes that are from the cache.
    pub(crate) cached: usize,
    pub(crate) pass_rate: Option<f64>,
    /// Wilson's 95% interval for the pass rate.
    pub(crate) interval: Option<[f64; 2]>,
    /// It includes what answers from the cache cost when they were made.
    pub(crate) cost_usd: Option<f64>,
    /// What the tasks that were judged have cost, for each of them and for each that passed.
    pub(crate) cost_per_task_usd: Option<f64>,
    pub(crate) cost_per_pass_usd: Option<f64>,
    /// With `unknown`, the costs are only the part that is known.
    pub(crate) cost_basis: CostBasis,
    /// Of the tasks that were judged and are not from the cache.
    pub(crate) median_ms: Option<u64>,
}

impl Score {
    pub(crate) fn of(variant: Variant, trials: &[&Trial]) -> Self {
        let count = Trial::count(trials);
        let worth: Usage = trials.iter().map(|trial| trial.worth).sum();
        let judged = || trials.iter().filter(|trial| trial.passed.is_some());
        let spent = judged().map(|trial| trial.worth).sum::<Usage>().cost_usd;
        let each = |tasks: usize| Some(round_cost(spent.filter(|_| tasks > 0)? / tasks as f64));
        let timed = judged().filter(|trial| !trial.is_cached);
        Self {
            variant,
            count,
            unjudged: trials.len() - count.total(),
            cached: trials.iter().filter(|it| it.is_cached && it.passed == Some(true)).count(),
            pass_rate: count.rate(),
            interval: count.interval(),
            cost_usd: worth.cost_usd,
            cost_per_task_usd: each(count.total()),
            cost_per_pass_usd: each(count.passed),
            cost_basis: if worth.complete { worth.cost_basis } else { CostBasis::Unknown },
            median_ms: median(timed.map(|trial| trial.duration_ms).collect()),
        }
    }

    pub(crate) fn whole_cost_per_task(&self) -> Option<f64> {
        self.as_usage(self.cost_per_task_usd).whole_cost()
    }

    /// One of its costs, for the forms that show a usage.
    pub(crate) fn as_usage(&self, cost_usd: Option<f64>) -> Usage {
        Usage { cost_usd, cost_basis: self.cost_basis, ..Usage::ZERO }
    }
}
