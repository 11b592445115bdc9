//! What is said about a task once it has ended.

use std::time::Duration;

use anstyle::Style;
use indexmap::IndexSet;
use unicode_width::UnicodeWidthStr;

use super::console::{BAD, FAINT, GOOD, NOTABLE, Painter, STRONG};
use super::table::fit;
use super::{forms, harmless};
use crate::backend::ECHO;
use crate::model::{Failure, Mode, STUB, Status, StepKind, TaskResult};
use crate::support::secrets::Secrets;
use crate::support::text::{count, shorten};

const PARTIAL_LINES: usize = 3;
/// A command's last lines are all that says why it failed.
const COMMAND_LINES: usize = 10;
/// Of the changes that an approval shows.
const CHANGE_LINES: usize = 200;
const ERROR_CHARS: usize = 80;
const TOPIC_CHARS: usize = 60;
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

/// The same in one line, for one of many tasks.
pub(super) fn line(
    result: &TaskResult,
    secrets: &Secrets,
    painter: Painter,
    columns: usize,
) -> String {
    let (style, icon) = icon(result);
    let topic = forms::topic(result.description.as_deref(), &result.task);
    let (icon, topic) = (painter.paint(style, icon), shorten(&secrets.mask(topic), TOPIC_CHARS));
    let mut details =
        Vec::from_iter(result.error.as_ref().map(Failure::gist).or_else(|| result.reason.clone()));
    details.extend(result.changes.as_deref().map(forms::diffstat));
    details.extend(result.not_stored.iter().map(|reason| format!("not stored: {reason}")));
    if result.cached {
        details.push("cached".to_owned());
    } else if result.attempts > 0 {
        details.push(forms::elapsed(Duration::from_millis(result.duration_ms)));
        details.extend((result.usage.cost_usd != Some(0.0)).then(|| forms::cost(&result.usage)));
    }
    details.extend((result.attempts > 1).then(|| count(result.attempts as usize, "attempt")));
    let miss = result.cache_miss.iter().filter(|_| result.success);
    details.extend(miss.map(|reason| format!("not cached: {reason}")));
    let details: String = details.iter().flat_map(|detail| [" · ", detail]).collect();
    let name = fit(&harmless::line(&format!("[{}] {topic}", result.id)), columns.saturating_sub(2));
    let details =
        fit(&harmless::line(&secrets.mask(&details)), columns.saturating_sub(2 + name.width()));
    format!("{icon} {name}{}\n", painter.paint(FAINT, &details))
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
