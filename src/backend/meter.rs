//! The tokens and costs that a backend has reported for one attempt.

use crate::model::{Tokens, Total, round_cost};

const MAX_MODELS: usize = 32;

/// In dollars. A larger figure is a garbled one, and sums of such would overflow.
const MAX_PLAUSIBLE_COST: f64 = 1e9;

pub(super) fn is_plausible(cost: f64) -> bool {
    (0.0..MAX_PLAUSIBLE_COST).contains(&cost)
}

/// Tokens that have one price.
#[derive(Clone, Debug, Default)]
pub(crate) struct Charge {
    pub(crate) model: Option<String>,
    pub(crate) tokens: Tokens,
    /// Of the cache writes, those that Anthropic keeps for an hour, at a higher price.
    pub(crate) hour_writes: u64,
    pub(crate) requests: Option<u64>,
    /// What the backend says that it cost.
    pub(crate) cost: Option<f64>,
}

impl Charge {
    pub(crate) fn request(model: Option<String>, tokens: Tokens, cost: Option<f64>) -> Self {
        // The CLIs price a model that they do not know at zero.
        Self {
            model,
            tokens,
            hour_writes: 0,
            requests: Some(1),
            cost: cost.filter(|cost| *cost > 0.0 && is_plausible(*cost)),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Meter {
    /// Empty while nothing is known.
    pub(crate) charges: Vec<Charge>,
    pub(crate) turns: Option<u64>,
    pub(crate) context: Option<u64>,
    /// Some request was made and not counted.
    pub(crate) lossy: bool,
    /// The totals of the whole conversation: as they were reported before this attempt, and in it.
    pub(super) earlier_totals: Vec<Total>,
    pub(super) totals: Vec<Total>,
}

impl Meter {
    pub(crate) fn add(&mut self, charge: Charge) {
        let full = self.charges.len() >= MAX_MODELS;
        let alike = |known: &&mut Charge| {
            (full || known.model == charge.model) && known.cost.is_some() == charge.cost.is_some()
        };
        match self.charges.iter_mut().find(alike) {
            Some(known) => {
                known.tokens += charge.tokens;
                known.hour_writes = known.hour_writes.saturating_add(charge.hour_writes);
                known.requests =
                    known.requests.zip(charge.requests).map(|(a, b)| a.saturating_add(b));
                known.cost = known.cost.zip(charge.cost).map(|(a, b)| a + b);
            }
            None => self.charges.push(charge),
        }
    }

    /// Adds one request of the main conversation.
    pub(crate) fn add_reply(&mut self, charge: Charge) {
        self.context = Some(charge.tokens.total()).filter(|total| *total > 0).or(self.context);
        self.add(charge);
    }

    /// What this attempt has added to a total of the whole conversation.
    pub(super) fn own_part(&mut self, total: Total) -> Total {
        self.totals.retain(|known| known.model != total.model);
        self.totals.extend((self.totals.len() < MAX_MODELS).then(|| total.clone()));
        // A total that has shrunk was begun anew.
        let is_start = |earlier: &&Total| {
            earlier.model == total.model && earlier.tokens.total() <= total.tokens.total()
        };
        let Some(earlier) = self.earlier_totals.iter().find(is_start) else { return total };
        Total {
            tokens: total.tokens.without(earlier.tokens),
            requests: total.requests.map(|all| all.saturating_sub(earlier.requests.unwrap_or(0))),
            cost: total.cost.map(|all| round_cost(all - earlier.cost.unwrap_or(0.0))),
            ..total
        }
    }

    /// Says that no charge so far means that there was none, not that it is unknown.
    pub(crate) fn settle(&mut self) {
        if self.charges.is_empty() {
            self.charges.push(Charge { tokens: Tokens::ZERO, ..Charge::default() });
            self.turns.get_or_insert(0);
        }
    }

    pub(crate) fn total(&self) -> u64 {
        self.charges.iter().map(|charge| charge.tokens.total()).fold(0, u64::saturating_add)
    }
}
