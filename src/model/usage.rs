//! Tokens and cost, with one meaning on every backend.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Token counts. `None` is "not reported", which is never the same as zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Tokens {
    /// Input tokens, without those read from or written to a cache.
    pub(crate) input: Option<u64>,
    /// Output tokens, reasoning included.
    pub(crate) output: Option<u64>,
    pub(crate) cache_read: Option<u64>,
    pub(crate) cache_write: Option<u64>,
}

impl Tokens {
    pub(crate) const ZERO: Self = Self::new(0, 0, 0, 0);

    pub(crate) const fn new(input: u64, output: u64, cache_read: u64, cache_write: u64) -> Self {
        Self {
            input: Some(input),
            output: Some(output),
            cache_read: Some(cache_read),
            cache_write: Some(cache_write),
        }
    }

    /// For sources whose input count includes the cached tokens.
    pub(crate) fn from_inclusive(input: u64, output: u64, read: u64, write: u64) -> Self {
        Self::new(input.saturating_sub(read).saturating_sub(write), output, read, write)
    }

    /// What is left of a running total after an earlier reading of it.
    pub(crate) fn without(self, earlier: Self) -> Self {
        Self {
            input: less(self.input, earlier.input),
            output: less(self.output, earlier.output),
            cache_read: less(self.cache_read, earlier.cache_read),
            cache_write: less(self.cache_write, earlier.cache_write),
        }
    }

    pub(crate) fn is_known(&self) -> bool {
        self.input.is_some()
    }

    pub(crate) fn total(&self) -> u64 {
        [self.input, self.output, self.cache_read, self.cache_write]
            .into_iter()
            .flatten()
            .fold(0, u64::saturating_add)
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        self.input = add_counts(self.input, other.input);
        self.output = add_counts(self.output, other.output);
        self.cache_read = add_counts(self.cache_read, other.cache_read);
        self.cache_write = add_counts(self.cache_write, other.cache_write);
    }
}

/// Where a cost comes from. A sum takes the weakest basis among its parts.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CostBasis {
    Reported,
    Estimated,
    Unknown,
}

/// What a task or a run consumed, over all its attempts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Usage {
    /// Replies from the model.
    pub(crate) turns: Option<u64>,
    #[serde(flatten)]
    pub(crate) tokens: Tokens,
    /// Size of the conversation at the last reply.
    pub(crate) context: Option<u64>,
    /// With `cost_basis: unknown`, a number here is only the part that is known.
    pub(crate) cost_usd: Option<f64>,
    pub(crate) cost_basis: CostBasis,
    /// False when some request went uncounted, so that the figures are lower bounds.
    pub(crate) complete: bool,
}

impl Usage {
    /// Nothing was sent. Adding it to another usage changes nothing.
    pub(crate) const ZERO: Self = Self {
        turns: Some(0),
        tokens: Tokens::ZERO,
        context: Some(0),
        cost_usd: Some(0.0),
        cost_basis: CostBasis::Reported,
        complete: true,
    };

    /// `None` also if only a part of it is known.
    pub(crate) fn whole_cost(&self) -> Option<f64> {
        self.cost_usd.filter(|_| self.cost_basis != CostBasis::Unknown)
    }

    /// For sorting a bill, in which an unknown cost may be the highest.
    pub(crate) fn dearer_first(&self, other: &Self) -> std::cmp::Ordering {
        let cost = |usage: &Self| usage.cost_usd.unwrap_or(f64::INFINITY);
        cost(other).total_cmp(&cost(self))
    }

    /// Adds a later attempt of the same task, whose context replaces the earlier one.
    pub(crate) fn followed_by(mut self, next: Self) -> Self {
        self += next;
        self.context = next.context;
        self
    }

    /// What is left of a running total after an earlier reading of it.
    pub(crate) fn without(self, earlier: &Self) -> Self {
        Self {
            turns: less(self.turns, earlier.turns),
            tokens: self.tokens.without(earlier.tokens),
            cost_usd: self.cost_usd.map(|cost| round_cost(cost - earlier.cost_usd.unwrap_or(0.0))),
            ..self
        }
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::ZERO, |mut total, part| {
            total += part;
            total
        })
    }
}

impl Default for Usage {
    fn default() -> Self {
        Self::ZERO
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.turns = add_counts(self.turns, other.turns);
        self.tokens += other.tokens;
        self.context = add_counts(self.context, other.context);
        self.cost_usd = add_known(self.cost_usd, other.cost_usd, |a, b| round_cost(a + b));
        self.cost_basis = self.cost_basis.max(other.cost_basis);
        self.complete &= other.complete;
    }
}

/// Drops the noise that float sums leave far below a billionth of a dollar.
pub(crate) fn round_cost(dollars: f64) -> f64 {
    (dollars * 1e12).round() / 1e12
}

fn less(total: Option<u64>, part: Option<u64>) -> Option<u64> {
    total.map(|total| total.saturating_sub(part.unwrap_or(0)))
}

fn add_counts(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    add_known(a, b, u64::saturating_add)
}

/// Zero plus unknown stays unknown; anything else plus unknown is a lower bound.
fn add_known<T: Default + PartialEq>(a: Option<T>, b: Option<T>, add: fn(T, T) -> T) -> Option<T> {
    match (a, b) {
        (Some(a), Some(b)) => Some(add(a, b)),
        (a, b) => a.or(b).filter(|known| *known != T::default()),
    }
}
