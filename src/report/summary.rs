//! A run as markdown, for a CI job's summary page.

use std::time::Duration;

use anyhow::Result;

use super::masked::MaskedRun;
use super::quotation::{self, escape};
use super::{forms, harmless, scores, task};
use crate::model::{Score, Status, StepKind, TaskResult};
use crate::support::text::{self, count, head, shorten};

/// GitHub drops a summary of more than 1 MiB.
const TABLE_BYTES: usize = 250_000;
const ANSWERS_BYTES: usize = 700_000;
const SHORTEST_SHARE: usize = 1000;

pub(super) fn render(run: &MaskedRun<'_>) -> Result<String> {
    let verdict = run.verdict();
    let mut lines = verdict.lines();
    let mut page = format!("## {}\n\n", escape(lines.next().unwrap_or_default()));
    page.extend(lines.rev().take(200).map(|line| format!("- {}\n", escape(&shorten(line, 200)))));
    page += &format!("- Run: {}\n\n{}", escape(run.id()), variants(&run.scores()?));
    page += "| Task | Agent | Status | Time | Usage |\n|---|---|---|---|---|\n";

    let share = (ANSWERS_BYTES / run.results().len().max(1)).max(SHORTEST_SHARE);
    let (mut answers, mut left_out) = (String::new(), 0);
    // Failures come first, so that they are never what is left out.
    for wanted in [false, true] {
        for result in run.results() {
            let result = result?;
            if !wanted && page.len() < TABLE_BYTES {
                page += &row(&result);
            }
            if result.is_bad_news() != wanted {
                let section = section(&result, share);
                if answers.len() + section.len() <= ANSWERS_BYTES + 50_000 {
                    answers += &section;
                } else {
                    left_out += 1;
                }
            }
        }
    }
    if left_out > 0 || page.len() >= TABLE_BYTES {
        answers += &format!(
            "\nThis page is cut to size, with {} left out. `--output-dir` and `--format json` have everything.\n",
            count(left_out, "answer")
        );
    }
    Ok(page + &answers)
}

fn variants(all: &[Score]) -> String {
    if all.is_empty() {
        return String::new();
    }
    let line =
        |cells: [String; 7]| format!("| {} |\n", cells.map(|cell| escape(&cell)).join(" | "));
    let rows: String = all.iter().map(scores::row).map(line).collect();
    let caveats = scores::caveats(all.iter()).into_iter().map(|caveat| escape(&caveat) + "\n\n");
    let (heading, rule) =
        (line(scores::HEADING.map(str::to_owned)), "|---".repeat(scores::HEADING.len()));
    format!("{heading}{rule}|\n{rows}\n{}", caveats.collect::<String>())
}

fn title(result: &TaskResult) -> String {
    escape(
        &result.description.as_ref().map_or_else(
            || result.id.clone(),
            |text| format!("{}: {}", result.id, shorten(text, 100)),
        ),
    )
}

fn row(result: &TaskResult) -> String {
    let time = forms::elapsed(Duration::from_millis(result.duration_ms));
    format!(
        "| {} | {} | {} | {time} | {} |\n",
        title(result),
        escape(result.agent_name()),
        task::status(result),
        escape(&forms::usage(&result.usage))
    )
}

fn section(result: &TaskResult, share: usize) -> String {
    let mut text = format!("\n### {} {}\n", task::icon(result).1, title(result));
    if let Some(reason) = &result.reason {
        text += &fenced(reason, share);
    }
    if result.kind == StepKind::Approve && result.status != Status::Skipped {
        text += &fenced(&result.task, share);
    }
    if let Some(failure) = &result.error {
        text += &fenced(&format!("{}: {}", failure.kind, failure.message()), share);
    }
    if let Some(changes) = &result.changes {
        let files: Vec<_> = changes.iter().map(|file| file.path.as_str()).collect();
        text += &fenced(&format!("{}\n{}", forms::diffstat(changes), files.join("\n")), share);
    }
    if !result.output.trim().is_empty() {
        let is_prose = result.kind.is_agent() || result.kind == StepKind::Pick;
        let quoted = is_prose.then(|| quotation::render(&cut(&result.output, share))).flatten();
        text += &quoted.map_or_else(|| fenced(&result.output, share), |it| format!("\n{it}\n"));
    }
    text
}

fn fenced(text: &str, limit: usize) -> String {
    format!("\n{}\n", text::fenced(&cut(text, limit)))
}

fn cut(text: &str, limit: usize) -> String {
    let kept = harmless::text(head(text, limit));
    match text.len().saturating_sub(limit) {
        0 => kept.into_owned(),
        more => format!("{}\n[{more} more bytes]", kept.trim_end()),
    }
}
