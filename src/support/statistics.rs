//! How sure a pass rate is, and whether two differ beyond chance.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The 97.5th percentile of the standard normal distribution.
const Z_95: f64 = 1.959_963_984_540_054;
/// Smaller probabilities are dropped from the ends of a distribution, which keeps it short.
const NEGLIGIBLE: f64 = 1e-30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Count {
    pub(crate) passed: usize,
    pub(crate) failed: usize,
}

impl Count {
    pub(crate) fn total(self) -> usize {
        self.passed + self.failed
    }

    pub(crate) fn rate(self) -> Option<f64> {
        (self.total() > 0).then(|| self.passed as f64 / self.total() as f64)
    }

    /// Wilson's 95% score interval for the rate.
    pub(crate) fn interval(self) -> Option<[f64; 2]> {
        let (rate, total, square) = (self.rate()?, self.total() as f64, Z_95 * Z_95);
        let middle = rate + square / (2.0 * total);
        let reach = Z_95 * (rate * (1.0 - rate) / total + square / (4.0 * total * total)).sqrt();
        let [low, high] = [middle - reach, middle + reach].map(|end| end / (1.0 + square / total));
        Some([if self.passed == 0 { 0.0 } else { low }, if self.failed == 0 { 1.0 } else { high }])
    }
}

/// The probability that chance alone puts the first count of each pair this far ahead of the second.
///
/// For one pair that is Fisher's exact test, and for several the exact Mantel-Haenszel test, both one-sided.
pub(crate) fn chance_of_lead(pairs: impl IntoIterator<Item = [Count; 2]>) -> f64 {
    // The distribution of the first counts' passes in all, from `least` on.
    let (mut least, mut chances, mut seen) = (0, vec![1.0], 0);
    for [first, second] in pairs {
        let (from, own) = hypergeometric(first, second);
        let mut sums = vec![0.0; chances.len() + own.len() - 1];
        for (at, chance) in chances.iter().enumerate() {
            sums[at..].iter_mut().zip(&own).for_each(|(sum, other)| *sum += chance * other);
        }
        let dropped = sums.iter().take_while(|chance| **chance < NEGLIGIBLE).count();
        chances = sums.into_iter().skip(dropped).take_while(|it| *it >= NEGLIGIBLE).collect();
        (least, seen) = (least + from + dropped, seen + first.passed);
    }
    chances.iter().skip(seen.saturating_sub(least)).fold(0.0, |sum, chance| sum + chance).min(1.0)
}

/// The fewest passes that the first count could have if all were dealt out at random, and the
/// probability of each number from there on.
fn hypergeometric(first: Count, second: Count) -> (usize, Vec<f64>) {
    let (drawn, passes, failures) =
        (first.total(), first.passed + second.passed, first.failed + second.failed);
    let (least, most) = (drawn.saturating_sub(failures), drawn.min(passes));
    let mut logs = vec![0.0_f64];
    for taken in least..most {
        let gained = (passes - taken) as f64 * (drawn - taken) as f64;
        let lost = (taken + 1) as f64 * (failures + taken + 1 - drawn) as f64;
        logs.push(logs[taken - least] + (gained / lost).ln());
    }
    let peak = logs.iter().copied().fold(0.0, f64::max);
    let weights: Vec<_> = logs.iter().map(|log| (log - peak).exp()).collect();
    let sum: f64 = weights.iter().sum();
    (least, weights.iter().map(|weight| weight / sum).collect())
}

pub(crate) fn median(mut values: Vec<u64>) -> Option<u64> {
    values.sort_unstable();
    Some(values[values.len().checked_sub(1)? / 2].midpoint(values[values.len() / 2]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(passed: usize, total: usize) -> Count {
        Count { passed, failed: total - passed }
    }

    /// The examples of Newcombe, "Two-sided confidence intervals for the single proportion" (1998).
    #[test]
    fn the_interval_has_the_published_values() {
        for (passed, total, published) in [
            (81, 263, "0.2553 0.3662"),
            (15, 148, "0.0624 0.1605"),
            (0, 20, "0.0000 0.1611"),
            (1, 29, "0.0061 0.1718"),
        ] {
            let [low, high] = count(passed, total).interval().unwrap();
            assert_eq!(format!("{low:.4} {high:.4}"), published);
        }
        assert_eq!(Count::default().interval(), None);
    }

    /// The examples of `fisher.test` and `mantelhaen.test` in R's manual.
    #[test]
    fn the_test_has_the_published_values() {
        let tea = chance_of_lead([[count(3, 4), count(1, 4)]]);
        let twins = chance_of_lead([[count(10, 13), count(2, 17)]]);
        let rabbits = [(0, 6, 0, 5), (3, 6, 0, 6), (6, 6, 2, 6), (5, 6, 6, 6), (2, 2, 5, 5)];
        let rabbits = chance_of_lead(rabbits.map(|(a, m, b, n)| [count(a, m), count(b, n)]));
        assert_eq!(format!("{tea:.4} {twins:.7} {rabbits:.3}"), "0.2429 0.0004652 0.020");
    }

    #[test]
    fn large_counts_neither_overflow_nor_lose_the_distribution() {
        let even = chance_of_lead(vec![[count(500, 1000), count(500, 1000)]; 50]);
        assert!((0.5..0.51).contains(&even), "{even}");
        assert!(chance_of_lead([[count(1000, 1000), count(0, 1000)]]) < 1e-29);
        assert!(chance_of_lead([[count(0, 1000), count(1000, 1000)]]) > 0.999_999);
    }
}
