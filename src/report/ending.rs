//! The last lines of a run: its failures, its verdict and bill, and what to do next.

use indexmap::IndexSet;

use super::console::{BAD, FAINT, GOOD, NOTABLE, Painter, STRONG};
use super::{forms, harmless, task};
use crate::engine::{State, Summary, UsersFiles};
use crate::model::{Mode, Status, Stop};
use crate::store::Stored;
use crate::support::secrets::Secrets;
use crate::support::text::{count, shell_words, some_of};

/// More tasks than this get a line each, and their failures are listed again at the end.
pub(crate) const FEW_TASKS: usize = 10;
const FAILURES_NAMED: usize = 10;

/// Those of a long run, which have scrolled away.
fn buried_failures(summary: &Summary) -> impl Iterator<Item = &Stored> {
    let results = &summary.document.results;
    results.iter().filter(|it| results.len() > FEW_TASKS && it.fails_run())
}

pub(crate) fn failures(summary: &Summary, secrets: &Secrets, painter: Painter) -> String {
    let (mut text, mut hints) = (String::new(), IndexSet::new());
    for result in buried_failures(summary).take(FAILURES_NAMED).filter_map(|it| it.load().ok()) {
        text += &task::line(&result, secrets, painter, usize::MAX);
        hints.extend(result.error.as_ref().and_then(|failure| failure.hint.clone()));
    }
    if text.is_empty() {
        return text;
    }
    let more = buried_failures(summary).skip(FAILURES_NAMED).count();
    text.extend((more > 0).then(|| format!("... and {more} more\n")));
    for hint in hints {
        text += &format!("{} {}\n", painter.paint(NOTABLE, "hint:"), harmless::line(&hint));
    }
    format!("\n{}\n{text}\n", painter.paint(STRONG, "Failures:"))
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

/// What the user can do now. Each command has a line of its own, so that it can be copied.
pub(crate) fn next_steps(
    summary: &Summary,
    state: &State,
    is_recorded: bool,
    painter: Painter,
) -> String {
    let id = &summary.document.run_id;
    let (diff, mut text) = (format!("runs diff {id}"), String::new());
    let mut add = |purpose: &str, commands: &[&str]| text += &step(purpose, commands, painter);
    if summary.has_changes {
        let untouched = if summary.users_files == UsersFiles::Untouched {
            "Your files are untouched. "
        } else {
            ""
        };
        let (what, task) = if state.graph.is_eval() { ("a task's", " TASK") } else { ("them", "") };
        let apply = format!("runs apply {id}{task}");
        add(&format!("{untouched}To see the changes, and to take {what}"), &[&diff, &apply]);
    } else if summary.has_rival_changes {
        add("To see the candidates' changes", &[&diff]);
    }
    if state.checkpoint.is_some() {
        add("To see what changed, and to go back", &[&diff, &format!("runs restore {id}")]);
    }
    if !is_recorded {
        return text;
    }
    if buried_failures(summary).next().is_some() {
        add("To see the failures in full", &[&format!("runs show {id} --failed")]);
    }
    if summary.can_resume() {
        let is_spent = summary.document.stopped == Some(Stop::Budget);
        let more = if is_spent { ", add a higher budget to this" } else { "" };
        add(&format!("To run what is left{more}"), &[&format!("resume {id}")]);
    }
    text + &ways_to_answer(summary, painter)
}

/// For each approval that waits.
pub(crate) fn ways_to_answer(summary: &Summary, painter: Painter) -> String {
    let ways = |id: &String| {
        let (run, id) = (&summary.document.run_id, shell_words(&[id]));
        let [approve, reject] =
            ["approve", "reject"].map(|way| format!("resume {run} --{way} {id}"));
        step("To go on, or to stop", &[&approve, &reject], painter)
    };
    summary.waiting.iter().map(ways).collect()
}

fn step(purpose: &str, commands: &[&str], painter: Painter) -> String {
    let lines = commands.iter().map(|command| format!("  subagent {}\n", harmless::line(command)));
    format!("{}\n{}", painter.paint(FAINT, &format!("{purpose}:")), lines.collect::<String>())
}
