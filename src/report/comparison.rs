//! `runs compare` as text.

use std::time::Duration;

use serde::Serialize;

use super::scores::{cost, percent, time};
use super::table::align;
use super::{forms, harmless, scores};
use crate::model::{Case, Comparison, Score, Shift, Usage};
use crate::support::statistics::Count;
use crate::support::text::{count, shorten, some_of};

/// One of the two runs.
#[derive(Serialize)]
pub(crate) struct Side {
    pub(crate) run_id: String,
    pub(crate) label: Option<String>,
    pub(crate) usage: Usage,
    /// Of all its tasks together.
    pub(crate) duration_ms: u64,
}

impl Side {
    fn line(&self, title: &str) -> [String; 4] {
        let label = self.label.as_ref().map(|label| format!(" ({label})")).unwrap_or_default();
        let time = forms::elapsed(Duration::from_millis(self.duration_ms));
        let run = harmless::line(&format!("{}{label}", self.run_id));
        [title.to_owned(), run, forms::cost(&self.usage), format!("{time} of work")]
    }
}

pub(crate) fn render([before, after]: &[Side; 2], all: &Comparison) -> String {
    let mut lines: Vec<_> = align(&[before.line("Before:"), after.line("After:")]).collect();
    for (title, cases) in [
        ("Broke", &all.broke),
        ("Passed before, and has no verdict now", &all.unjudged),
        ("Mended", &all.mended),
        ("Fell, but within chance", &all.fell),
        ("Rose, but within chance", &all.rose),
    ] {
        lines.extend((!cases.is_empty()).then(|| format!("\n{title}:")));
        let rows: Vec<_> = cases.iter().map(row).collect();
        for (line, case) in align(&rows).zip(cases) {
            lines.push(format!("  {line}"));
            let reason = case.reason.as_ref().filter(|_| case.after.rate() <= case.before.rate());
            lines.extend(reason.map(|reason| format!("    {}", harmless::line(reason))));
        }
    }
    for (title, cases) in [("Only before", &all.removed), ("Only after", &all.added)] {
        let names = harmless::line(&some_of(cases.iter().map(name)));
        lines.extend((!cases.is_empty()).then(|| format!("\n{title}: {names}")));
    }
    all.variants.iter().for_each(|it| lines.extend(shift(it)));
    lines.push(String::new());
    lines.extend(scores::caveats(all.variants.iter().map(|shift| &shift.after)));
    if all.variants.iter().any(|shift| shift.p.is_some()) {
        lines.push(
            "p is by Fisher's exact test for a case, and by the exact Mantel-Haenszel test"
                .to_owned(),
        );
        lines.push(
            "for all cases together. Both are one-sided, with Bonferroni's correction.".to_owned(),
        );
    }
    lines.push(verdict(all));
    lines.join("\n") + "\n"
}

fn name(case: &Case) -> String {
    if case.variant.0.is_empty() {
        case.id.clone()
    } else {
        format!("{} ({})", case.id, case.variant)
    }
}

fn row(case: &Case) -> [String; 4] {
    let outcome = |count: Count| match (count.passed, count.failed) {
        (0, 0) => "no verdict".to_owned(),
        (passed, _) if case.p.is_some() || count.total() > 1 => {
            format!("{passed}/{}", count.total())
        }
        (0, _) => "failed".to_owned(),
        _ => "passed".to_owned(),
    };
    [
        name(case),
        format!("{} → {}", outcome(case.before), outcome(case.after)),
        case.p.map(probability).unwrap_or_default(),
        case.description.as_deref().map(|text| shorten(text, 40)).unwrap_or_default(),
    ]
    .map(|cell| harmless::line(&cell))
}

fn probability(p: f64) -> String {
    if p < 0.001 { "p<0.001".to_owned() } else { format!("p={p:.3}") }
}

fn shift(Shift { before, after, p, fell }: &Shift) -> Vec<String> {
    let row = |title: &str, show: fn(&Score) -> String, remark: Option<String>| {
        [
            format!("  {title}"),
            show(before),
            "→".to_owned(),
            show(after),
            remark.unwrap_or_default(),
        ]
    };
    let growth = |value: fn(&Score) -> Option<f64>| {
        let (was, is) = (value(before).filter(|was| *was > 0.0)?, value(after)?);
        let change = ((is / was - 1.0) * 100.0).round();
        Some(if change == 0.0 { "the same".to_owned() } else { format!("{change:+}%") })
    };
    let rate = |score: &Score| {
        let share = score.pass_rate.map(|rate| format!(" ({})", percent(rate))).unwrap_or_default();
        format!("{}/{}{share}", score.count.passed, score.count.total())
    };
    let tested = p
        .filter(|_| *fell || after.pass_rate < before.pass_rate)
        .map(|p| format!("{}, {} chance", probability(p), if *fell { "beyond" } else { "within" }));
    let rows = [
        row("passed", rate, tested),
        row(
            "cost per task",
            |score| cost(score, score.cost_per_task_usd),
            growth(Score::whole_cost_per_task),
        ),
        row(
            "median time",
            |score| time(score.median_ms),
            growth(|it| it.median_ms.map(|ms| ms as f64)),
        ),
    ];
    let title =
        if after.variant.0.is_empty() { "All cases".to_owned() } else { after.variant.to_string() };
    [format!("\n{}", harmless::line(&title))].into_iter().chain(align(&rows)).collect()
}

fn verdict(all: &Comparison) -> String {
    let mut line = format!(
        "{} {} broke, {} mended",
        if all.regressed { "✗" } else { "✓" },
        count(all.broke.len(), "case"),
        all.mended.len()
    );
    line.extend(
        (!all.unjudged.is_empty()).then(|| format!(", {} without a verdict", all.unjudged.len())),
    );
    line.extend(
        all.variants.iter().any(|shift| shift.fell).then_some("; the pass rate fell beyond chance"),
    );
    line
}
