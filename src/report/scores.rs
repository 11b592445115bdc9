//! How each variant of an eval has done, as a table.

use std::time::Duration;

use super::table::align;
use super::{forms, harmless};
use crate::model::{CostBasis, Score};
use crate::support::text::count;

pub(super) const HEADING: [&str; 7] =
    ["Variant", "Passed", "Rate", "95% interval", "Cost", "Per pass", "Median time"];

/// Only all is 100%, and only none is 0%.
pub(super) fn percent(share: f64) -> String {
    let is_end = share <= 0.0 || share >= 1.0;
    format!("{:.0}%", if is_end { share * 100.0 } else { (share * 100.0).clamp(1.0, 99.0) })
}

/// One of the score's costs. It is a dash where there is nothing to divide by.
pub(super) fn cost(score: &Score, dollars: Option<f64>) -> String {
    match dollars {
        None if score.cost_usd.is_none() => "unknown".to_owned(),
        None => "-".to_owned(),
        Some(dollars) if score.cost_basis == CostBasis::Unknown => format!("≥${dollars:.4}"),
        Some(_) => forms::cost(&score.as_usage(dollars)),
    }
}

pub(super) fn time(ms: Option<u64>) -> String {
    ms.map_or_else(|| "-".to_owned(), |ms| forms::elapsed(Duration::from_millis(ms)))
}

pub(super) fn row(score: &Score) -> [String; 7] {
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".to_owned());
    [
        harmless::line(&score.variant.to_string()),
        format!("{}/{}", score.count.passed, score.count.total()),
        or_dash(score.pass_rate.map(percent)),
        or_dash(score.interval.map(|ends| ends.map(percent).join(" to "))),
        cost(score, score.cost_usd),
        cost(score, score.cost_per_pass_usd),
        time(score.median_ms),
    ]
}

/// What a reader must know so as not to be misled by the table.
pub(super) fn caveats<'a>(scores: impl Iterator<Item = &'a Score> + Clone) -> Vec<String> {
    let unjudged = scores.clone().filter(|score| score.unjudged > 0).map(|score| {
        let (tasks, variant) = (count(score.unjudged, "task"), &score.variant);
        let of = if variant.0.is_empty() { String::new() } else { format!(" of {variant}") };
        harmless::line(&format!("The rate leaves out {tasks}{of} that could not be judged."))
    });
    let cached: usize = scores.map(|score| score.cached).sum();
    let cached = (cached > 0).then(|| {
        format!(
            "The cache gave {} at what that first cost. It keeps no failures, so the rates may be too high; --refresh asks again.",
            count(cached, "passing answer")
        )
    });
    unjudged.chain(cached).collect()
}

/// Nothing for a run that is no eval.
pub(crate) fn render(scores: &[Score]) -> String {
    if scores.is_empty() {
        return String::new();
    }
    let rows: Vec<_> =
        [HEADING.map(str::to_uppercase)].into_iter().chain(scores.iter().map(row)).collect();
    align(&rows).chain(caveats(scores.iter())).fold("\n".to_owned(), |all, line| all + &line + "\n")
}
