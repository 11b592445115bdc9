//! An eval: its table, its pass rates against their costs, and the grid of its cases.

use std::collections::HashMap;

use super::tasks::Listed;
use super::tone::{Share, Tone};
use crate::model::{Evidence, Score, Trial};
use crate::report::{harmless, scores};
use crate::support::text::shorten;

const MAX_CELLS: usize = 4000;
const MAX_CASES: usize = 500;

pub(super) struct Matrix {
    pub(super) rows: Vec<[String; 7]>,
    pub(super) caveats: Vec<String>,
    pub(super) points: Vec<Point>,
    pub(super) costs: [String; 3],
    /// The worst first.
    pub(super) cases: Vec<Case>,
    pub(super) left_out: usize,
}

pub(super) struct Point {
    /// The variant's, from 1.
    pub(super) number: usize,
    pub(super) x: Share,
    pub(super) y: Share,
    pub(super) ends: [Share; 2],
    pub(super) words: String,
}

pub(super) struct Case {
    pub(super) name: String,
    pub(super) cells: Vec<Cell>,
    passed: f64,
}

pub(super) struct Cell {
    pub(super) words: String,
    pub(super) tone: Tone,
    /// Its first failure, or else its first task.
    pub(super) task: Option<usize>,
}

impl Matrix {
    /// `None` for a run that is no eval.
    pub(super) fn of(evidence: &Evidence, listed: &[Listed]) -> Option<Self> {
        let all = Some(evidence.scores()).filter(|all| !all.is_empty())?;
        let numbers: HashMap<_, _> = listed.iter().map(|task| (&*task.id, task.number)).collect();
        let cells = evidence.by(|trial| (&trial.case, &trial.variant));
        let case = |(id, trials): (&String, Vec<&Trial>)| {
            let cell = |score: &Score| {
                Cell::of(cells.get(&(id, &score.variant)).map_or(&[], Vec::as_slice), &numbers)
            };
            let about =
                trials[0].description.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
            Case {
                name: shorten(&harmless::line(&format!("{id}{about}")), 80),
                cells: all.iter().map(cell).collect(),
                passed: Trial::count(&trials).rate().unwrap_or(0.0),
            }
        };
        let mut cases: Vec<_> = evidence.by(|trial| &trial.case).into_iter().map(case).collect();
        cases.sort_by(|a, b| a.passed.total_cmp(&b.passed));
        let left_out = cases.drain(cases.len().min(MAX_CASES).min(MAX_CELLS / all.len())..).count();

        let cost = Score::whole_cost_per_task;
        let widest = round_up(all.iter().filter_map(cost).fold(0.0, f64::max));
        let point = |(score, number): (&Score, usize)| {
            let [name, _, rate, interval, ..] = scores::row(score);
            Some(Point {
                number,
                x: Share(cost(score)? / widest),
                y: Share(1.0 - score.pass_rate?),
                ends: score.interval?.map(|end| Share(1.0 - end)),
                words: format!(
                    "{name}: {rate} ({interval}) at {} a task",
                    scores::cost(score, score.cost_per_task_usd)
                ),
            })
        };
        Some(Self {
            rows: all.iter().map(scores::row).collect(),
            caveats: scores::caveats(all.iter()),
            points: all.iter().zip(1..).filter_map(point).collect(),
            costs: [0.0, 0.5, 1.0]
                .map(|part| format!("${}", crate::model::round_cost(widest * part))),
            cases,
            left_out,
        })
    }
}

impl Cell {
    fn of(trials: &[&Trial], numbers: &HashMap<&str, usize>) -> Self {
        let count = Trial::count(trials);
        let tone = match (count.passed, count.failed) {
            (0, 0) => Tone::Faint,
            (0, _) => Tone::Bad,
            (_, 0) => Tone::Good,
            _ => Tone::Notable,
        };
        let words = if count.total() == 0 {
            "none".to_owned()
        } else {
            format!("{}/{}", count.passed, count.total())
        };
        let telling = trials.iter().find(|trial| trial.passed != Some(true)).or(trials.first());
        Self { words, tone, task: telling.and_then(|trial| numbers.get(&*trial.id).copied()) }
    }
}

/// A round end for an axis, a little past `most`.
fn round_up(most: f64) -> f64 {
    let most = (most * 1.05).max(0.0001);
    let unit = 10_f64.powf(most.log10().floor());
    [1.0, 2.0, 4.0, 6.0, 8.0].into_iter().find(|it| it * unit >= most).unwrap_or(10.0) * unit
}
