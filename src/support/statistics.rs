//! How sure a pass rate is, and whether two differ beyond chance.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The 97.5th percentile of the standard normal distribution.
const Z_95: f64 = 1.959_963_984_540_054;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Count {
    pub(crate) passed: usize,
    pub(crate) failed: usize,
}

impl AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        *self = Self { passed: self.passed + other.passed, failed: self.failed + other.failed };
    }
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
}
