//! The page as a whole, with its verdict and its bill.

use anyhow::Result;
use askama::Template;
use base64::Engine;
use indexmap::{IndexMap, IndexSet};
use sha2::{Digest, Sha256};

use super::chronicle::Chronicle;
use super::flow::Flow;
use super::matrix::Matrix;
use super::tasks::{Listed, Tasks, transcript_bytes};
use super::timeline::Timeline;
use super::tone::Tone;
use crate::model::{Evidence, Usage};
use crate::report::masked::{MaskedHistory, MaskedRun};
use crate::report::{forms, harmless, scores};
use crate::support::text::shorten;

const STYLE: &str = include_str!("../../../templates/page.css");
const SCRIPT: &str = include_str!("../../../templates/page.js");
/// Of the lines below the verdict, of the failures named there, and of the rows of the bill.
const MAX_REMARKS: usize = 20;
const FAILURES_NAMED: usize = 5;
const MAX_BILL_ROWS: usize = 100;

#[derive(Template)]
#[template(path = "page.html")]
struct Page {
    policy: String,
    run: String,
    verdict: String,
    tone: Tone,
    total: String,
    /// When it began and how long it took, if its entries are at hand.
    times: Option<String>,
    remarks: Vec<String>,
    /// The first ones, each with its number, its id and what went wrong.
    failures: Vec<(usize, String, String)>,
    bad: usize,
    bill: Vec<[String; 5]>,
    matrix: Option<Matrix>,
    flow: Option<Flow>,
    timeline: Option<Timeline>,
    tasks: Tasks,
}

pub(crate) fn render(run: &MaskedRun<'_>) -> Result<String> {
    let history = run.history.as_ref();
    let mut keys = history.into_iter().flat_map(|history| history.state.keys());
    let (mut listed, mut evidence, mut failures) = (Vec::new(), Evidence::default(), Vec::new());
    let line = |text: &str| shorten(&harmless::line(text), 300);
    for (number, result) in run.results().enumerate() {
        let result = result?;
        let task = Listed::new(number, keys.next(), &result);
        if result.case.is_some() {
            evidence.add(&result);
        }
        if task.is_failure && failures.len() < FAILURES_NAMED {
            let why = result.error.map(|failure| failure.gist()).or(result.reason);
            failures.push((number, line(&result.id), line(&why.unwrap_or_default())));
        }
        listed.push(task);
    }
    let read = history.map(|it| Chronicle::read(it, transcript_bytes(listed.len())));
    let (mut chronicle, warnings) = read.transpose()?.unwrap_or_default();
    let verdict = run.verdict();
    let mut lines = verdict.lines().map(line);
    let (verdict, total) =
        (lines.next().unwrap_or_default(), lines.next_back().unwrap_or_default());
    let remarks: IndexSet<_> = warnings
        .iter()
        .map(|it| line(&format!("warning: {it}")))
        .chain(lines)
        .take(MAX_REMARKS)
        .collect();
    let began = history.and_then(|history| history.state.began);
    let page = Page {
        policy: format!(
            "default-src 'none'; style-src '{}'; script-src '{}'; img-src data:; base-uri 'none'; form-action 'none'",
            hash(STYLE),
            hash(SCRIPT)
        ),
        run: line(&run.name()),
        tone: match verdict.chars().next() {
            Some('✓') => Tone::Good,
            Some('⏸' | '⏳') => Tone::Notable,
            _ => Tone::Bad,
        },
        verdict,
        total,
        times: began.map(|at| {
            let length = (!chronicle.length.is_zero())
                .then(|| format!(" · {}", forms::elapsed(chronicle.length)));
            format!("{}{}", at.strftime("%F %R UTC"), length.unwrap_or_default())
        }),
        remarks: remarks.into_iter().collect(),
        failures,
        bad: listed.iter().filter(|task| task.is_bad_news).count(),
        bill: history.map(bill).transpose()?.unwrap_or_default(),
        matrix: Matrix::of(&evidence, &listed),
        flow: history.and_then(|history| Flow::of(history, &listed)),
        timeline: Timeline::of(&chronicle, &listed),
        tasks: Tasks::of(run, &listed, &mut chronicle)?,
    };
    Ok(page.render()?)
}

fn hash(source: &str) -> String {
    format!("sha256-{}", base64::engine::general_purpose::STANDARD.encode(Sha256::digest(source)))
}

/// By agent, backend and model, the dearest first.
fn bill(history: &MaskedHistory<'_>) -> Result<Vec<[String; 5]>> {
    let mut sums = IndexMap::<_, Usage>::new();
    for expense in history.expenses()? {
        let model = expense.model.unwrap_or_else(|| "unknown".to_owned());
        *sums.entry([expense.agent, expense.backend, model]).or_default() += expense.usage;
    }
    sums.sort_by(|_, a, _, b| a.dearer_first(b));
    let rest = sums
        .drain(sums.len().min(MAX_BILL_ROWS)..)
        .map(|(_, usage)| usage)
        .reduce(Usage::followed_by);
    sums.extend(rest.map(|usage| (["all others", "", ""].map(str::to_owned), usage)));
    let row = |(names, usage): ([String; 3], Usage)| {
        let [agent, backend, model] =
            names.map(|name| shorten(&harmless::line(&history.mask(&name)), 80));
        [forms::cost(&usage), forms::known_tokens(&usage), agent, backend, model]
    };
    Ok(sums.into_iter().map(row).collect())
}
