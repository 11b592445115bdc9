//! What is said about a task, and about a run, once it has ended.

use std::time::Duration;

use indexmap::IndexSet;

use super::console::{BAD, FAINT, GOOD, NOTABLE, Painter, STRONG};
use super::{forms, harmless};
use crate::backend::ECHO;
use crate::engine::Summary;
use crate::model::{Mode, Status, TaskResult};
use crate::support::text::{count, shorten};

const PARTIAL_LINES: usize = 3;
const ERROR_CHARS: usize = 80;
const FILES_NAMED: usize = 5;

/// The header, the last `calls` tool calls, any error, and the usage line.
pub(crate) fn block(result: &TaskResult, mode: Mode, calls: usize, painter: Painter) -> String {
    let mut text = header(result, mode, painter);
    let mut add =
        |style, line: &str| text += &format!("  {}\n", painter.paint(style, &harmless::line(line)));
    let shown = &result.tool_calls[result.tool_calls.len().saturating_sub(calls)..];
    let earlier = result.tool_calls.len() - shown.len();
    if earlier > 0 && calls > 0 {
        add(FAINT, &format!("... {}", count(earlier, "earlier item")));
    }
    for call in shown {
        let mark = if call.failed { " ✗" } else { "" };
        let error = call.error.as_ref().map(|error| format!(" {}", shorten(error, ERROR_CHARS)));
        let shown = forms::tool_call(&call.name, &call.arguments);
        add(FAINT, &format!("→ {shown}{mark}{}", error.unwrap_or_default()));
    }
    if let Some(later) = result.tool_calls_omitted {
        add(FAINT, &format!("... {later} more, not kept"));
    }
    if let Some(failure) = &result.error {
        if result.output != failure.cause {
            let partial: Vec<_> = result
                .output
                .lines()
                .rev()
                .filter(|line| !line.trim().is_empty())
                .take(PARTIAL_LINES)
                .collect();
            partial.iter().rev().for_each(|line| add(FAINT, &format!("│ {}", shorten(line, 200))));
        }
        let message = failure.message();
        let mut lines = message.lines();
        let style = if result.status == Status::Skipped { FAINT } else { BAD };
        add(style, &format!("{}: {}", failure.kind, lines.next().unwrap_or_default()));
        lines.for_each(|line| add(style, &format!("│ {line}")));
    }
    if let Some(changes) = &result.changes {
        let mut names: Vec<_> =
            changes.iter().take(FILES_NAMED).map(|file| file.path.as_str()).collect();
        names.extend((changes.len() > FILES_NAMED).then_some("..."));
        add(
            NOTABLE,
            format!("{}: {}", forms::diffstat(changes), names.join(", "))
                .trim_end_matches([':', ' ']),
        );
    }
    let usage = if result.backend == ECHO {
        "rehearsal: no model was called".to_owned()
    } else {
        forms::usage_line(&result.usage, result.model.as_deref())
    };
    if result.attempts > 0 && !usage.is_empty() {
        add(FAINT, &usage);
    }
    text
}

fn header(result: &TaskResult, mode: Mode, painter: Painter) -> String {
    let icon = match result.status {
        Status::Ok => painter.paint(GOOD, "✓"),
        Status::Skipped | Status::Queued => painter.paint(FAINT, "○"),
        Status::Running => "⏳".to_owned(),
        _ => painter.paint(BAD, "✗"),
    };
    let mut details = Vec::new();
    match mode {
        Mode::Single => {}
        Mode::Parallel => details.push(format!("task {}", result.id)),
        Mode::Chain => details.push(format!("step {}", result.id)),
    }
    details.extend(result.description.as_ref().map(|text| shorten(text, 60)));
    if matches!(result.status, Status::Running | Status::Queued) {
        details.push(result.status.to_string());
    } else if result.attempts > 0 {
        details.extend([
            result.backend.clone(),
            forms::elapsed(Duration::from_millis(result.duration_ms)),
        ]);
    }
    details.extend((result.attempts > 1).then(|| count(result.attempts as usize, "attempt")));
    let details: String = details.iter().flat_map(|detail| [" · ", detail]).collect();
    let source = result.source.map(|source| format!(" ({source})")).unwrap_or_default();
    format!(
        "{icon} {}{source}{}\n",
        painter.paint(STRONG, &harmless::line(result.agent_name())),
        painter.paint(FAINT, &harmless::line(&details))
    )
}

pub(crate) fn denial_warning(result: &TaskResult) -> Option<String> {
    let calls: IndexSet<_> = result
        .denied
        .iter()
        .map(|call| forms::tool_call(&call.name, &call.arguments))
        .take(FILES_NAMED)
        .collect();
    let message = format!(
        "{} was denied {}, so its answer may be incomplete: {}",
        result.agent_name(),
        count(result.denied.len(), "tool call"),
        Vec::from_iter(calls).join("; ")
    );
    (!result.denied.is_empty()).then_some(message)
}

/// `◐ parallel 2/3 tasks, 1 failed`, and the total.
pub(crate) fn verdict(summary: &Summary, painter: Painter) -> String {
    let document = &summary.document;
    let (planned, mode) = (document.results.len(), document.mode);
    let [running, queued] = [Status::Running, Status::Queued]
        .map(|status| document.results.iter().filter(|result| result.status == status).count());
    let icon = match (document.success, mode, summary.succeeded) {
        _ if running + queued > 0 => "⏳".to_owned(),
        (true, ..) => painter.paint(GOOD, "✓"),
        (false, Mode::Parallel, 1..) => painter.paint(NOTABLE, "◐"),
        _ => painter.paint(BAD, "✗"),
    };
    let mut line = format!(
        "{icon} {mode} {}/{planned} {}",
        summary.succeeded,
        if mode == Mode::Chain { "steps" } else { "tasks" }
    );
    let unfinished =
        planned - summary.succeeded - summary.failed - summary.timed_out - running - queued;
    for (number, what) in [
        (summary.failed, "failed"),
        (summary.timed_out, "timed out"),
        (running, "running"),
        (queued, "queued"),
        (unfinished, "not finished"),
    ] {
        if number > 0 {
            line += &format!(", {number} {what}");
        }
    }
    if let (Mode::Chain, Some((id, agent))) = (mode, &summary.first_failure) {
        line += &harmless::line(&format!("; step {id} ({agent}) failed"));
    }
    for overlap in &document.overlaps {
        let note = format!("{} was changed by tasks {}", overlap.path, overlap.tasks.join(", "));
        line += &format!("\n{} {}", painter.paint(NOTABLE, "overlap:"), harmless::line(&note));
    }
    format!("{line}\n{}\n", forms::total(&document.usage))
}
