//! From a run's results to its trials and scores.

use std::hash::Hash;
use std::mem::take;

use indexmap::IndexMap;

use super::failure::Failure;
use super::outcome::{Status, TaskResult};
use super::trial::{Score, Trial};
use super::usage::Usage;

#[derive(Default)]
pub(crate) struct Evidence {
    pub(crate) trials: Vec<Trial>,
    /// The candidates and the judge that have come before their pick.
    contest: Outlay,
    /// The steps of the rounds that have come before their loop.
    rounds: Outlay,
}

#[derive(Default)]
struct Outlay {
    worth: Usage,
    duration_ms: u64,
    has_cached: bool,
}

impl Outlay {
    fn of(result: &TaskResult) -> Self {
        Self { worth: result.worth(), duration_ms: result.duration_ms, has_cached: result.cached }
    }

    fn then(self, next: &Self) -> Self {
        Self {
            worth: self.worth.followed_by(next.worth),
            duration_ms: self.duration_ms.saturating_add(next.duration_ms),
            has_cached: self.has_cached || next.has_cached,
        }
    }

    fn beside(self, other: &Self) -> Self {
        Self { duration_ms: self.duration_ms.max(other.duration_ms), ..self.then(other) }
    }
}

impl Evidence {
    /// Takes the results in their order. A loop speaks for its rounds, as a pick does for its candidates.
    pub(crate) fn add(&mut self, result: &TaskResult) {
        let (before, own) = (take(&mut self.contest), Outlay::of(result));
        let outlay =
            if result.candidate_of.is_some() { before.beside(&own) } else { before.then(&own) };
        if result.is_in_contest() {
            self.contest = outlay;
            return;
        }
        let outlay = take(&mut self.rounds).then(&outlay);
        if result.round.is_some() {
            self.rounds = outlay;
            return;
        }
        if result.status == Status::NotNeeded {
            return;
        }
        let passed = match (&result.error, result.status) {
            (Some(failure), _) => failure.kind.is_verdict().then_some(false),
            (None, status) => (status == Status::Ok).then_some(!result.fail_if_matched),
        };
        let reason = || result.reason.clone().filter(|_| passed != Some(true));
        self.trials.push(Trial {
            id: result.id.clone(),
            case: result.case.clone().unwrap_or_else(|| result.id.clone()),
            description: result.description.clone(),
            variant: result.variant.clone().unwrap_or_default(),
            passed,
            objection: result.error.as_ref().map(Failure::gist).or_else(reason),
            worth: outlay.worth,
            duration_ms: outlay.duration_ms,
            is_cached: outlay.has_cached,
        });
    }

    /// The trials by some key, in the order in which each first comes.
    pub(crate) fn by<'a, K: Hash + Eq>(
        &'a self,
        key: impl Fn(&'a Trial) -> K,
    ) -> IndexMap<K, Vec<&'a Trial>> {
        let mut groups = IndexMap::<_, Vec<_>>::new();
        self.trials.iter().for_each(|trial| groups.entry(key(trial)).or_default().push(trial));
        groups
    }

    pub(crate) fn scores(&self) -> Vec<Score> {
        let variants = self.by(|trial| &trial.variant).into_iter();
        variants.map(|(variant, trials)| Score::of(variant.clone(), &trials)).collect()
    }
}
