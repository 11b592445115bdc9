//! What is said about a task, and about a run, once it has ended.

use std::time::Duration;

use anstyle::Style;
use indexmap::IndexSet;

use super::console::{BAD, FAINT, GOOD, NOTABLE, Painter, STRONG};
use super::{forms, harmless};
use crate::backend::ECHO;
use crate::engine::Summary;
use crate::model::{Mode, STUB, Status, StepKind, TaskResult};
use crate::support::text::{count, shorten, some_of};

const PARTIAL_LINES: usize = 3;
/// A command's last lines are all that says why it failed.
const COMMAND_LINES: usize = 10;
/// Of the changes that an approval shows.
const CHANGE_LINES: usize = 200;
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
                .take(if result.kind == StepKind::Run { COMMAND_LINES } else { PARTIAL_LINES })
                .collect();
            partial.iter().rev().for_each(|line| add(FAINT, &format!("│ {}", shorten(line, 200))));
        }
        let mut lines = failure.cause.lines();
        let style = icon(result).0;
        add(style, &format!("{}: {}", failure.kind, lines.next().unwrap_or_default()));
        lines.for_each(|line| add(style, &format!("│ {line}")));
        failure.hint.iter().for_each(|hint| add(NOTABLE, &format!("hint: {hint}")));
    }
    if let Some(reason) = &result.reason {
        add(if result.success && !result.fail_if_matched { FAINT } else { icon(result).0 }, reason);
    }
    let is_worth_a_line = |changes: &&Vec<_>| result.kind.is_agent() || !changes.is_empty();
    if let Some(changes) = result.changes.as_ref().filter(is_worth_a_line) {
        let mut names: Vec<_> =
            changes.iter().take(FILES_NAMED).map(|file| file.path.as_str()).collect();
        names.extend((changes.len() > FILES_NAMED).then_some("..."));
        add(
            NOTABLE,
            format!("{}: {}", forms::diffstat(changes), names.join(", "))
                .trim_end_matches([':', ' ']),
        );
    }
    result.cache_miss.iter().for_each(|reason| add(FAINT, &format!("not cached: {reason}")));
    result.not_stored.iter().for_each(|reason| add(NOTABLE, &format!("not stored: {reason}")));
    let usage = if result.backend == ECHO {
        "rehearsal: no model was called".to_owned()
    } else {
        forms::usage_line(&result.usage, result.model.as_deref())
    };
    if result.attempts > 0 && result.kind.is_agent() && !usage.is_empty() {
        add(FAINT, &usage);
    }
    text
}

/// What an approval shows. Its text comes last, where long changes cannot push it off the screen.
pub(crate) fn question(waiting: &TaskResult, painter: Painter) -> String {
    let line = |style, line: &str| format!("  {}\n", painter.paint(style, &harmless::line(line)));
    let changes: Vec<_> = waiting.output.lines().collect();
    let mut text =
        String::from_iter((!changes.is_empty()).then(|| line(FAINT, "The changes so far:")));
    for change in changes.iter().take(CHANGE_LINES) {
        let style = match change.bytes().next() {
            Some(b'+') => GOOD,
            Some(b'-') => BAD,
            _ => FAINT,
        };
        text += &line(style, &format!("│ {}", change.replace('\t', "    ")));
    }
    let more = count(changes.len().saturating_sub(CHANGE_LINES), "more line");
    let more = format!("... {more}; once the run waits, `subagent runs show` has all");
    text.extend((changes.len() > CHANGE_LINES).then(|| line(FAINT, &more)));
    text.extend(waiting.task.trim_end().lines().map(|it| line(STRONG, it)));
    text
}

pub(super) fn icon(result: &TaskResult) -> (Style, &'static str) {
    match result.status {
        _ if result.tolerated => (NOTABLE, "✗"),
        Status::Ok if !result.fail_if_matched => (GOOD, "✓"),
        Status::Skipped | Status::Queued => (FAINT, "○"),
        Status::NotNeeded => (FAINT, "–"),
        Status::Waiting => (NOTABLE, "⏸"),
        Status::Running => (Style::new(), "⏳"),
        _ if result.is_in_contest() => (NOTABLE, "✗"),
        _ => (BAD, "✗"),
    }
}

/// The status, with what qualifies it.
pub(super) fn status(result: &TaskResult) -> String {
    match (result.tolerated, result.fail_if_matched) {
        (true, _) => format!("{} (may fail)", result.status),
        (_, true) => format!("{} (fail_if holds)", result.status),
        _ if result.picked => format!("{} (picked)", result.status),
        _ if result.candidate_of.is_some() => format!("{} (candidate)", result.status),
        _ if result.cached => format!("{} (cached)", result.status),
        _ => result.status.to_string(),
    }
}

fn header(result: &TaskResult, mode: Mode, painter: Painter) -> String {
    let (style, icon) = icon(result);
    let icon = painter.paint(style, icon);
    let mut details = Vec::new();
    match mode {
        _ if result.candidate_of.is_some() => details.push(format!("candidate {}", result.id)),
        _ if result.judge_of.is_some() => details.push(format!("judge {}", result.id)),
        Mode::Single => {}
        Mode::Parallel => details.push(format!("task {}", result.id)),
        Mode::Chain => details.push(format!("step {}", result.id)),
    }
    let command = (result.kind == StepKind::Run).then(|| result.task.trim());
    details.extend(result.description.as_deref().or(command).map(|text| shorten(text, 60)));
    details.extend(match result.status {
        _ if result.tolerated => Some("may fail".to_owned()),
        _ if result.picked => Some("picked".to_owned()),
        Status::NotNeeded => Some("not needed".to_owned()),
        _ => None,
    });
    if matches!(result.status, Status::Running | Status::Queued | Status::Waiting) {
        details.push(result.status.to_string());
    } else if result.cached {
        details.push("cached".to_owned());
        details.extend(result.saved.and_then(forms::saved));
    } else if result.attempts > 0 {
        details.extend(result.kind.is_agent().then(|| result.backend.clone()));
        details.push(forms::elapsed(Duration::from_millis(result.duration_ms)));
    } else if result.backend == STUB {
        details.push(STUB.to_owned());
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
    let (planned, mode) = (document.results.len() - summary.in_contests, document.mode);
    let counted = || document.results.iter().filter(|result| !result.is_in_contest);
    let [running, queued] = [Status::Running, Status::Queued]
        .map(|status| counted().filter(|result| result.status == status).count());
    let icon = match (document.success, mode, summary.succeeded) {
        _ if running + queued > 0 => "⏳".to_owned(),
        (true, ..) => painter.paint(GOOD, "✓"),
        _ if summary.is_only_waiting() => painter.paint(NOTABLE, "⏸"),
        (false, Mode::Parallel, 1..) => painter.paint(NOTABLE, "◐"),
        _ => painter.paint(BAD, "✗"),
    };
    let mut line = format!(
        "{icon} {mode} {}/{planned} {}",
        summary.succeeded,
        if mode == Mode::Chain { "steps" } else { "tasks" }
    );
    let (waiting, ended) =
        (summary.waiting.len(), summary.succeeded + summary.failed + summary.timed_out);
    let unfinished =
        planned - ended - summary.not_needed - summary.tolerated - waiting - running - queued;
    for (number, what) in [
        (summary.failed, "failed"),
        (summary.timed_out, "timed out"),
        (summary.tolerated, "failed as allowed"),
        (summary.not_needed, "not needed"),
        (waiting, "waiting"),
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
    if !summary.matched.is_empty() {
        line += &harmless::line(&format!("; `fail_if` holds for {}", some_of(&summary.matched)));
    }
    for overlap in &document.overlaps {
        let note = format!("{} was changed by tasks {}", overlap.path, overlap.tasks.join(", "));
        line += &format!("\n{} {}", painter.paint(NOTABLE, "overlap:"), harmless::line(&note));
    }
    format!("{line}\n{}\n", total(summary))
}

/// What the run has used, and what the cache has spared it.
pub(crate) fn total(summary: &Summary) -> String {
    let document = &summary.document;
    let spared = document.saving.map(|saving| {
        let asked = document.results.iter().filter(|result| result.saving.is_some()).count();
        let reused = document.results.iter().filter(|result| result.is_cached).count();
        let saved = forms::saved(saving).map(|saved| format!(", {saved}")).unwrap_or_default();
        format!("; reused {reused} of {}{saved}", count(asked, "answer"))
    });
    forms::total(&document.usage) + &spared.unwrap_or_default()
}
