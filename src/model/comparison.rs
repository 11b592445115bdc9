//! What has changed between two runs of the same cases. These types are published JSON.

use indexmap::IndexMap;
use serde::Serialize;

use super::evidence::Evidence;
use super::trial::{Score, Trial, Variant};
use crate::support::statistics::{Count, chance_of_lead};

/// The slack lets in a probability of exactly 1/20, whatever rounding has done to it.
const SIGNIFICANCE: f64 = 0.05 + 1e-9;

#[derive(Default, Serialize)]
pub(crate) struct Comparison {
    /// Some case broke or was not judged, or a variant fell beyond chance.
    pub(crate) regressed: bool,
    pub(crate) broke: Vec<Case>,
    pub(crate) mended: Vec<Case>,
    /// This and the next have changed by no more than chance would explain.
    pub(crate) fell: Vec<Case>,
    pub(crate) rose: Vec<Case>,
    /// They passed before, and have no verdict now.
    pub(crate) unjudged: Vec<Case>,
    pub(crate) added: Vec<Case>,
    pub(crate) removed: Vec<Case>,
    /// Over the cases that both runs have.
    pub(crate) variants: Vec<Shift>,
    /// The ids that both runs have, but for tasks that are described differently.
    #[serde(skip)]
    pub(crate) mismatched: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Case {
    pub(crate) id: String,
    pub(crate) variant: Variant,
    pub(crate) description: Option<String>,
    pub(crate) before: Count,
    pub(crate) after: Count,
    /// With repeats, the corrected one-sided probability of a change this large.
    pub(crate) p: Option<f64>,
    /// Why it first did not pass in the later run.
    pub(crate) reason: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Shift {
    pub(crate) before: Score,
    pub(crate) after: Score,
    /// With repeats, the corrected one-sided probability of a fall this large.
    pub(crate) p: Option<f64>,
    pub(crate) fell: bool,
}

/// A case's trials in the earlier run and in the later.
struct Pair<'a>([&'a [&'a Trial]; 2]);

impl Pair<'_> {
    fn counts(&self) -> [Count; 2] {
        self.0.map(Trial::count)
    }

    fn has_repeats(&self) -> bool {
        self.0.iter().any(|trials| trials.len() > 1)
    }

    /// Only such a case could show a change by chance.
    fn varies(&self) -> bool {
        let [before, after] = self.counts();
        before.passed + after.passed > 0 && before.failed + after.failed > 0
    }

    fn case(&self, (id, variant): (&str, &Variant), p: Option<f64>) -> Case {
        let ([before, after], [earlier, later]) = (self.counts(), self.0);
        Case {
            id: id.to_owned(),
            variant: variant.clone(),
            description: later.iter().chain(earlier).find_map(|trial| trial.description.clone()),
            before,
            after,
            p,
            reason: later.iter().find_map(|trial| trial.objection.clone()),
        }
    }
}

impl Comparison {
    pub(crate) fn of(before: &Evidence, after: &Evidence) -> Self {
        let [earlier, later] =
            [before, after].map(|it| it.by(|trial| (&*trial.case, &trial.variant)));
        let (mut all, mut pairs) = (Self::default(), IndexMap::new());
        for (name, trials) in earlier.iter().filter(|(name, _)| !later.contains_key(*name)) {
            all.removed.push(Pair([trials, &[]]).case(*name, None));
        }
        for (name, trials) in &later {
            match earlier.get(name) {
                Some(old) => drop(pairs.insert(*name, Pair([old, trials]))),
                None => all.added.push(Pair([&[], trials]).case(*name, None)),
            }
        }
        let tests = pairs.values().filter(|pair| pair.has_repeats() && pair.varies()).count();
        let mut by_variant = IndexMap::<_, Vec<_>>::new();
        for (name, pair) in &pairs {
            all.add(*name, pair, tests);
            by_variant.entry(name.1).or_default().push(pair);
        }
        let shift =
            |(variant, pairs): (&&Variant, &Vec<_>)| Shift::of(variant, pairs, by_variant.len());
        all.variants = by_variant.iter().map(shift).collect();
        all.mismatched.dedup();
        all.regressed =
            all.broke.len() + all.unjudged.len() > 0 || all.variants.iter().any(|it| it.fell);
        all
    }

    /// `tests` is how many cases are tested, for Bonferroni's correction.
    fn add(&mut self, name: (&str, &Variant), pair: &Pair<'_>, tests: usize) {
        let [was, is] = pair.0.map(|trials| trials.first().and_then(|it| it.description.as_ref()));
        self.mismatched
            .extend(was.zip(is).filter(|(was, is)| was != is).map(|_| name.0.to_owned()));
        let [before, after] = pair.counts();
        let (has_fallen, lead) = match (before.rate(), after.rate()) {
            (Some(_), None) if before.passed > 0 => {
                return self.unjudged.push(pair.case(name, None));
            }
            (Some(was), Some(is)) if was > is => (true, [before, after]),
            (Some(was), Some(is)) if was < is => (false, [after, before]),
            _ => return,
        };
        let p = pair.has_repeats().then(|| corrected(chance_of_lead([lead]), tests));
        let list = match (has_fallen, p.is_none_or(|p| p <= SIGNIFICANCE)) {
            (true, true) => &mut self.broke,
            (true, false) => &mut self.fell,
            (false, true) => &mut self.mended,
            (false, false) => &mut self.rose,
        };
        list.push(pair.case(name, p));
    }
}

impl Shift {
    fn of(variant: &Variant, pairs: &[&Pair<'_>], tests: usize) -> Self {
        let [before, after] = [0, 1].map(|side| {
            let trials: Vec<_> = pairs.iter().flat_map(|pair| pair.0[side]).copied().collect();
            Score::of(variant.clone(), &trials)
        });
        let chance = || corrected(chance_of_lead(pairs.iter().map(|pair| pair.counts())), tests);
        let p = pairs.iter().any(|pair| pair.has_repeats()).then(chance);
        Self { before, after, p, fell: p.is_some_and(|p| p <= SIGNIFICANCE) }
    }
}

fn corrected(p: f64, tests: usize) -> f64 {
    (p * tests as f64).min(1.0)
}
