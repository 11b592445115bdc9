//! From a run's results to its trials and scores.

use std::hash::Hash;

use indexmap::IndexMap;

use super::failure::Failure;
use super::outcome::{Status, TaskResult};
use super::trial::{Score, Trial};
use super::usage::Usage;

#[derive(Default)]
pub(crate) struct Evidence {
    pub(crate) trials: Vec<Trial>,
    /// The candidates and the judge that have come before their pick.
    contest: Option<Contest>,
}

#[derive(Default)]
struct Contest {
    worth: Usage,
    /// Candidates work side by side, so only the slowest counts.
    duration_ms: u64,
    has_cached: bool,
}

impl Evidence {
    /// Takes the results in their order. A loop speaks for its rounds, as a pick does for its candidates.
    pub(crate) fn add(&mut self, result: &TaskResult) {
        if result.is_in_contest() {
            let contest = self.contest.get_or_insert_default();
            contest.worth += result.worth();
            contest.has_cached |= result.cached;
            contest.duration_ms = match result.candidate_of {
                Some(_) => contest.duration_ms.max(result.duration_ms),
                None => contest.duration_ms.saturating_add(result.duration_ms),
            };
            return;
        }
        let contest = self.contest.take().unwrap_or_default();
        if result.status == Status::NotNeeded || result.round.is_some() {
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
            worth: contest.worth.followed_by(result.worth()),
            duration_ms: contest.duration_ms.saturating_add(result.duration_ms),
            is_cached: result.cached || contest.has_cached,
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
