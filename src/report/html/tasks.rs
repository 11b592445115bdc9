//! The list of tasks, with failures first, cut to the page's size.

use std::time::Duration;

use anyhow::Result;
use askama::Template;

use super::chronicle::{Chronicle, Line, Transcript, cut};
use super::prose;
use super::tone::Tone;
use crate::model::{Key, StepKind, TaskResult};
use crate::report::masked::{MaskedHistory, MaskedRun};
use crate::report::{forms, harmless, task};
use crate::support::text::shorten;

/// With the rest of the page, whose parts have their own limits, that stays under 20 MB.
const ALL_BYTES: usize = 14_500_000;
const MOST_BYTES: usize = 2_000_000;
/// A task gets this much even if that leaves out the last ones.
const LEAST_BYTES: usize = 1200;
/// How many times the room of another task a failure gets.
const FAILURE_WEIGHT: usize = 3;
const OPENED: usize = 3;

/// What the other parts of the page need to know of a task.
pub(super) struct Listed {
    /// Its place among the results, which names it in links.
    pub(super) number: usize,
    pub(super) key: Option<Key>,
    pub(super) id: String,
    pub(super) tone: Tone,
    pub(super) status: String,
    pub(super) is_bad_news: bool,
    /// It is bad news because it has failed, and not because it is unfinished.
    pub(super) is_failure: bool,
}

impl Listed {
    pub(super) fn new(number: usize, key: Option<Key>, result: &TaskResult) -> Self {
        let has_failed = result.status.is_failure() || result.fail_if_matched;
        Self {
            number,
            key,
            id: harmless::line(&result.id),
            tone: task::icon(result).0.into(),
            status: task::status(result).replace('_', " "),
            is_bad_news: result.is_bad_news(),
            is_failure: has_failed && result.is_bad_news(),
        }
    }

    fn weight(&self) -> usize {
        if self.is_failure { FAILURE_WEIGHT } else { 1 }
    }
}

#[derive(Default)]
pub(super) struct Tasks {
    /// Each is HTML.
    pub(super) sections: Vec<String>,
    pub(super) cut: usize,
    pub(super) left_out: usize,
}

#[derive(Template)]
#[template(path = "task.html")]
struct Section<'a> {
    listed: &'a Listed,
    is_open: bool,
    icon: &'a str,
    about: String,
    figures: String,
    details: String,
    error: String,
    reason: String,
    task: String,
    /// It is HTML.
    answer: String,
    /// What a command has printed, or the changes that an approval shows.
    printed: String,
    changes: String,
    diff: Vec<(Option<Tone>, String)>,
    lines: Vec<Line>,
    is_cut: bool,
}

/// About how much of each transcript a page with this many tasks can show.
pub(super) fn transcript_bytes(tasks: usize) -> usize {
    (FAILURE_WEIGHT * ALL_BYTES / tasks.max(1)).clamp(LEAST_BYTES, MOST_BYTES)
}

impl Tasks {
    /// What a task leaves of its room goes to those after it.
    pub(super) fn of(
        run: &MaskedRun<'_>,
        listed: &[Listed],
        chronicle: &mut Chronicle,
    ) -> Result<Self> {
        let mut order: Vec<_> = listed.iter().collect();
        order.sort_by_key(|task| (!task.is_bad_news, !task.is_failure));
        let (mut room, mut weights) =
            (ALL_BYTES, order.iter().map(|it| it.weight()).sum::<usize>());
        let mut all = Self::default();
        for task in order {
            let allowed = (room / weights * task.weight()).clamp(LEAST_BYTES, MOST_BYTES);
            let result = run.result(task.number)?;
            let story = task.key.and_then(|key| chronicle.tasks.remove(&key));
            let transcript = story.map_or_else(|| calls_of(&result), |story| story.transcript);
            let patch =
                run.history.as_ref().zip(task.key).map(|(history, key)| patch_of(history, key));
            let parts = (&result, &transcript, &*patch.unwrap_or_default());
            let is_open = listed.len() == 1 || (task.is_failure && all.sections.len() < OPENED);
            // Escaping and markdown make a text longer by a factor that only trying tells.
            let mut bytes = allowed;
            let (section, is_cut) = loop {
                let section = Section::new((task, is_open), parts, bytes);
                let html = section.render()?;
                if html.len() <= allowed || bytes == 0 {
                    break (html, section.is_cut);
                }
                bytes = (bytes * allowed / html.len()).min(bytes * 2 / 3).saturating_sub(16);
            };
            let Some(left) = room.checked_sub(section.len()) else { break };
            (room, weights) = (left, weights - task.weight());
            all.cut += usize::from(is_cut);
            all.sections.push(section);
        }
        Ok(Self { left_out: listed.len() - all.sections.len(), ..all })
    }
}

/// A result has its calls, though not what came of them.
fn calls_of(result: &TaskResult) -> Transcript {
    let mut transcript = Transcript::default();
    for call in &result.tool_calls {
        transcript.push(Line {
            time: String::new(),
            tone: if call.failed { Tone::Bad } else { Tone::Notable },
            heading: format!("→ {}", forms::tool_call(&shorten(&call.name, 100), &call.arguments)),
            body: harmless::text(call.error.as_deref().unwrap_or_default()).into_owned(),
        });
    }
    transcript
}

/// A patch that is gone is no reason to have no page.
fn patch_of(history: &MaskedHistory<'_>, key: Key) -> String {
    history.patch(key).unwrap_or_else(|error| format!("[{error}]"))
}

impl<'a> Section<'a> {
    /// The answer and the error may have `bytes` each, and the rest less.
    fn new(
        (listed, is_open): (&'a Listed, bool),
        (result, transcript, patch): (&TaskResult, &Transcript, &str),
        bytes: usize,
    ) -> Self {
        let mut transcript = transcript.clone();
        transcript.fit(bytes / 2);
        let mut is_cut = transcript.is_cut;
        let mut fit = |text: &str, bytes: usize| {
            is_cut |= text.len() > bytes;
            harmless::text(&cut(text.trim_end(), bytes)).into_owned()
        };
        let error = result
            .error
            .as_ref()
            .map(|it| format!("{}: {}", it.kind, it.message()))
            .unwrap_or_default();
        let reasons = [
            ("", &result.reason),
            ("not cached: ", &result.cache_miss),
            ("not stored: ", &result.not_stored),
        ];
        let reasons = reasons
            .into_iter()
            .filter_map(|(words, it)| Some(format!("{words}{}\n", it.as_ref()?)));
        let changes = result.changes.as_ref().filter(|changes| !changes.is_empty());
        let is_prose = matches!(result.kind, StepKind::Agent | StepKind::Pick);
        let output = fit(&result.output, bytes);
        let files = changes.filter(|_| patch.is_empty()).map(|changes| forms::file_list(changes));
        let time = (result.attempts > 0)
            .then(|| forms::elapsed(Duration::from_millis(result.duration_ms)));
        let is_paid = result.kind.is_agent() && result.attempts > 0;
        let figures = time.into_iter().chain(is_paid.then(|| forms::cost(&result.usage)));
        let usage = forms::usage_line(&result.usage, result.model.as_deref());
        let details = [result.agent_name(), &result.backend, &usage];
        Self {
            listed,
            is_open,
            icon: task::icon(result).1,
            about: shorten(
                &harmless::line(
                    result
                        .description
                        .as_deref()
                        .unwrap_or(crate::support::text::head(&result.task, 400)),
                ),
                80,
            ),
            figures: figures.collect::<Vec<_>>().join(" · "),
            details: if result.kind.is_agent() {
                shorten(&harmless::line(&details.join(" · ")), 200)
            } else {
                String::new()
            },
            error: fit(&error, bytes.max(100)),
            reason: fit(&reasons.collect::<String>(), bytes.max(100)),
            task: fit(&result.task, bytes / 4),
            answer: if is_prose { prose::render(&output) } else { String::new() },
            printed: if is_prose { String::new() } else { output },
            changes: changes.map(|changes| forms::diffstat(changes)).unwrap_or_default(),
            diff: colour(&fit(files.as_deref().unwrap_or(patch), bytes)),
            lines: transcript.into_lines(),
            is_cut,
        }
    }
}

/// The stretches of a patch whose lines are of one kind.
fn colour(patch: &str) -> Vec<(Option<Tone>, String)> {
    let tone = |line: &str| match line.as_bytes() {
        [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] | [b'@' | b'd' | b'i', ..] => {
            Some(Tone::Faint)
        }
        [b'+', ..] => Some(Tone::Good),
        [b'-', ..] => Some(Tone::Bad),
        _ => None,
    };
    let lines: Vec<_> = patch.split_inclusive('\n').collect();
    lines
        .chunk_by(|a, b| tone(a) == tone(b))
        .map(|lines| (tone(lines[0]), lines.concat()))
        .collect()
}
