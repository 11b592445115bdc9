//! What only a run's entries tell: when each task did what, and its transcript.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::tone::Tone;
use crate::model::{Checkpoint, Key, Passage, Status};
use crate::report::log::{LogLine, LogText};
use crate::report::masked::MaskedHistory;
use crate::report::{forms, harmless};
use crate::store::{Entry, Fact};
use crate::support::text::{count, head, shorten, tail};

/// What a line of a transcript takes on the page besides its text, and the least text worth showing.
const LINE_BYTES: usize = 120;
const LEAST_BODY_BYTES: usize = 160;

#[derive(Default)]
pub(super) struct Chronicle {
    pub(super) tasks: HashMap<Key, Story>,
    /// When each round after a first one began.
    pub(super) rounds: Vec<Duration>,
    /// It leaves out the time between an end and a resume.
    pub(super) length: Duration,
}

#[derive(Default)]
pub(super) struct Story {
    pub(super) spells: Vec<Spell>,
    is_at_work: bool,
    pub(super) transcript: Transcript,
}

#[derive(Clone, Copy)]
pub(super) struct Spell {
    pub(super) kind: Activity,
    pub(super) from: Duration,
    pub(super) to: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Activity {
    Setup,
    Work,
    Check,
    Failed,
    Retried,
    Stopped,
    Cached,
}

#[derive(Clone, Default)]
pub(super) struct Transcript {
    pub(super) lines: Vec<Line>,
    /// Where lines are left out, and how many.
    gap: (usize, usize),
    bytes: usize,
    pub(super) is_cut: bool,
}

#[derive(Clone)]
pub(super) struct Line {
    pub(super) time: String,
    pub(super) tone: Tone,
    pub(super) heading: String,
    pub(super) body: String,
}

/// The start and the end of a text that is longer than `bytes`.
pub(super) fn cut(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}\n[…]\n{}", head(text, bytes * 2 / 3), tail(text, bytes / 3))
}

impl Transcript {
    pub(super) fn push(&mut self, line: Line) {
        self.bytes += LINE_BYTES + line.body.len();
        self.lines.push(line);
    }

    /// Shortens the longest texts first, and then leaves out the lines in the middle.
    pub(super) fn fit(&mut self, bytes: usize) {
        if self.bytes <= bytes {
            return;
        }
        let kept = self.lines.len().min(bytes / (LINE_BYTES + LEAST_BODY_BYTES));
        let (at, gone) = (kept / 2, self.lines.len() - kept);
        if gone > 0 {
            self.lines.drain(at..at + gone);
            self.gap = (at, self.gap.1 + gone);
        }
        let size = |lines: &[Line], most: usize| {
            lines.iter().map(|it| LINE_BYTES + it.body.len().min(most)).sum()
        };
        let mut limits = std::iter::successors(Some(bytes), |most| {
            Some(most / 2).filter(|it| *it > LEAST_BODY_BYTES)
        });
        let most =
            limits.find(|most| bytes >= size(&self.lines, *most)).unwrap_or(LEAST_BODY_BYTES);
        self.lines.iter_mut().for_each(|line| line.body = cut(&line.body, most));
        (self.bytes, self.is_cut) = (size(&self.lines, most), true);
    }

    /// With a line in place of those that are left out.
    pub(super) fn into_lines(mut self) -> Vec<Line> {
        if let (at, gone @ 1..) = self.gap {
            let heading = format!("[{} left out]", count(gone, "line"));
            self.lines.insert(
                at.min(self.lines.len()),
                Line { time: String::new(), tone: Tone::Faint, heading, body: String::new() },
            );
        }
        self.lines
    }
}

impl Story {
    fn begin(&mut self, kind: Activity, now: Duration) {
        self.end(None, now);
        self.spells.push(Spell { kind, from: now, to: now });
        self.is_at_work = true;
    }

    /// `kind` is what the spell has turned out to be.
    fn end(&mut self, kind: Option<Activity>, now: Duration) {
        if let Some(spell) = self.spells.last_mut().filter(|_| std::mem::take(&mut self.is_at_work))
        {
            (spell.kind, spell.to) = (kind.unwrap_or(spell.kind), now);
        }
    }

    fn follow(&mut self, fact: &Fact, now: Duration) {
        match fact {
            Fact::SetupStarted { .. } => self.begin(Activity::Setup, now),
            Fact::TaskStarted { .. } | Fact::CommandStarted { .. } => {
                self.begin(Activity::Work, now);
            }
            Fact::CheckStarted { .. } => self.begin(Activity::Check, now),
            Fact::CheckEnded { passed, .. } => self.end((!passed).then_some(Activity::Failed), now),
            Fact::Retry { .. } => {
                self.end(None, now);
                self.spells.last_mut().into_iter().for_each(|spell| spell.kind = Activity::Retried);
            }
            Fact::TaskFinished { result, .. } if result.cached => {
                self.begin(Activity::Cached, now);
                self.end(None, now);
            }
            Fact::TaskFinished { result, .. } => {
                let failed =
                    if result.status.is_failure() { Activity::Failed } else { Activity::Stopped };
                self.end((result.status != Status::Ok).then_some(failed), now);
            }
            _ => {}
        }
    }
}

impl Chronicle {
    /// It keeps about `bytes` of each transcript. The run's own warnings come back too.
    pub(super) fn read(
        history: &MaskedHistory<'_>,
        bytes: usize,
    ) -> anyhow::Result<(Self, Vec<String>)> {
        let (mut all, mut words, mut warnings) =
            (Self::default(), LogText::new(true, false), Vec::new());
        // When the latest start began, and how long those before it took.
        let mut start = (Timestamp::MAX, Duration::ZERO);
        for Entry { at, key, fact, .. } in history.entries()? {
            if matches!(fact, Fact::RunStarted) {
                all.stop_work();
                start = (at, all.length);
            } else if is_of_the_moment(&fact) {
                let passed = Duration::try_from(at.duration_since(start.0)).unwrap_or_default();
                all.length = all.length.max(start.1.saturating_add(passed));
            }
            let Some(key) = key.filter(|key| history.state.has(*key)) else {
                if let Fact::Warning { message } = fact {
                    warnings.push(history.mask(&message));
                }
                continue;
            };
            let node = &history.state.graph.nodes[key.node];
            if let (Some(Checkpoint::Round { .. }), Fact::Passed { passage: Passage::GoOn }) =
                (node.checkpoint.as_deref(), &fact)
            {
                all.rounds
                    .extend(node.turn.as_ref().filter(|turn| turn.round > 1).map(|_| all.length));
            }
            let story = all.tasks.entry(key).or_default();
            story.follow(&fact, all.length);
            if let Some(line) = LogLine::of(at, format!("{key:?}"), fact) {
                let (style, heading, body) = words.describe(line);
                story.transcript.push(Line {
                    time: forms::elapsed(all.length),
                    tone: style.into(),
                    heading: shorten(&harmless::line(&history.mask(&heading)), 200),
                    body: harmless::text(history.mask(&body).trim_end()).into_owned(),
                });
            }
            if story.transcript.bytes > 2 * bytes {
                story.transcript.fit(bytes);
            }
        }
        all.stop_work();
        Ok((all, warnings))
    }

    fn stop_work(&mut self) {
        let now = self.length;
        self.tasks.values_mut().for_each(|story| story.end(Some(Activity::Stopped), now));
    }
}

/// Whether only a run that is under way records it. A rescue or an apply may come days later.
fn is_of_the_moment(fact: &Fact) -> bool {
    matches!(
        fact,
        Fact::SetupStarted { .. }
            | Fact::TaskStarted { .. }
            | Fact::CommandStarted { .. }
            | Fact::ToolCall { .. }
            | Fact::ToolEnded { .. }
            | Fact::Said { .. }
            | Fact::Usage { .. }
            | Fact::Retry { .. }
            | Fact::CheckStarted { .. }
            | Fact::CheckEnded { .. }
            | Fact::Passed { .. }
            | Fact::TaskFinished { .. }
            | Fact::RunEnded { .. }
    )
}
