//! Turns entries into what stderr shows: a live view on a terminal, and plain lines elsewhere.

use std::time::{Duration, Instant};

use indexmap::IndexMap;
use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;

use super::console::{self, FAINT, NOTABLE, Painter, STRONG};
use super::events::Told;
use super::live::Live;
use super::table::{align, fit, fit_end};
use super::view::View;
use super::{forms, harmless, task};
use crate::engine::Tally;
use crate::model::{Graph, Mode, Status, StepKind, TaskResult, Usage, is_round_of, spelled_route};
use crate::store::Fact;
use crate::support::secrets::{Secrets, before_cut, shorten_unmasked, tail_unmasked};

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
/// How often a plain log says what a task is doing.
const PLAIN_INTERVAL: Duration = Duration::from_secs(1);
const MAX_LIVE_TASKS: usize = 12;
/// How much of the end of a reply is at hand. It is enough for a key and a wide terminal.
const WRITING_BYTES: usize = 2048;

struct Active {
    label: String,
    /// By the journal, since a watcher may come late.
    since: Timestamp,
    doing: String,
    /// The end of the reply that is under way.
    writing: String,
    usage: Usage,
    /// When a plain log last mentioned the task, and whether `doing` has changed since.
    logged: Instant,
    is_news: bool,
}

pub(super) struct Progress {
    view: View,
    pub(super) secrets: Secrets,
    live: Option<Live>,
    painter: Painter,
    /// Lines that are yet to be written.
    pending: String,
    drawn: Instant,
    /// The time of the last entry.
    latest: Timestamp,
    mode: Mode,
    /// The run has more than one task.
    names_tasks: bool,
    pub(super) tally: Tally,
    active: IndexMap<String, Active>,
    /// The ids of the steps to come, as far as a line has room for them.
    pub(super) upcoming: Vec<String>,
    /// The round of each loop that is under way, by the loop's id.
    rounds: IndexMap<String, String>,
    /// The approval whose question is on the screen. Nothing is drawn over it while it is open.
    asked: Option<String>,
    /// This start has done more than go over what an earlier one did.
    has_news: bool,
}

impl Progress {
    pub(super) fn new(view: View, graph: &Graph, secrets: Secrets) -> Self {
        Self {
            view,
            secrets,
            live: if view.quiet || view.is_still { None } else { Live::open() },
            painter: Painter::stderr(),
            pending: String::new(),
            drawn: Instant::now(),
            latest: Timestamp::now(),
            mode: graph.mode,
            names_tasks: graph.mode != Mode::Single || graph.tasks().nth(1).is_some(),
            tally: Tally::default(),
            active: IndexMap::new(),
            upcoming: Vec::new(),
            rounds: IndexMap::new(),
            asked: None,
            has_news: false,
        }
    }

    /// With `is_brief`, a task that goes as planned leaves one line.
    pub(super) fn take(&mut self, told: &Told<'_>, is_brief: bool) {
        let is_logged = self.live.is_none() && !is_brief;
        let (id, agent) = (told.id.unwrap_or_default(), told.label());
        (self.tally, self.latest) = (told.tally, told.entry.at);
        self.has_news |= match &told.entry.fact {
            Fact::TaskFinished { result, .. } => {
                result.kind == StepKind::Approve && result.status != Status::NotNeeded
            }
            fact => matches!(fact, Fact::TaskScheduled),
        };
        let ends_reply = matches!(
            told.entry.fact,
            Fact::ToolCall { .. }
                | Fact::CheckStarted { .. }
                | Fact::Retry { .. }
                | Fact::Said { .. }
        );
        if let Some(active) = self.active.get_mut(id).filter(|_| ends_reply) {
            active.writing.clear();
        }
        match &told.entry.fact {
            Fact::TaskStarted { backend, model, .. } => {
                self.started(told, backend, model.as_deref());
                if is_logged {
                    self.say(id, &format!("started on {backend}"));
                }
            }
            Fact::CommandStarted { command, .. } => {
                let about = told.description().map(|text| format!(" · {text}")).unwrap_or_default();
                let command = fit(&harmless::line(&self.secrets.mask(command.trim())), 200);
                self.activate(id, &format!("{agent}{about}")).doing.clone_from(&command);
                if is_logged {
                    self.say(id, &command);
                }
            }
            Fact::Passed { .. } => {
                if let Some((step, turn)) = told.new_round() {
                    self.begin_round(step, format!("round {} of {}", turn.round, turn.max_rounds));
                }
            }
            // A look may have had to set the worktree up.
            Fact::Looked { .. } => drop(self.active.shift_remove(id)),
            Fact::Decided(_) => self.asked = None,
            Fact::SetupStarted { command } => self.runs_command(id, agent, "setting up", command),
            Fact::CheckStarted { command } => self.runs_command(id, agent, "checking", command),
            Fact::ToolCall { name, arguments, .. } => {
                let call =
                    format!("→ {}", forms::tool_call(name, &self.secrets.mask_value(arguments)));
                let logs_now = self.view.verbose && self.live.is_none();
                if logs_now {
                    self.say(id, &call);
                }
                if let Some(active) = self.active.get_mut(id) {
                    (active.doing, active.is_news) = (call, !logs_now);
                }
            }
            Fact::ToolEnded { status, output, .. } if status.is_failure() => {
                let error = format!("✗ {}", harmless::line(&self.secrets.mask(output)));
                if self.view.verbose && self.live.is_none() {
                    self.say(id, &error);
                } else if let Some(active) = self.active.get_mut(id) {
                    active.doing = format!("{} {error}", fit(&active.doing, 30));
                }
            }
            Fact::Said { text, .. } => {
                let text = fit(&harmless::line(&self.secrets.mask(text)), 200);
                self.say(id, &format!("got the message: {text}"));
            }
            Fact::Usage { usage } => {
                self.active.get_mut(id).into_iter().for_each(|active| active.usage = *usage);
            }
            Fact::Phase { phase, text } if self.view.verbose => {
                self.say(id, &format!("after {phase}:"));
                self.pending
                    .extend(text.lines().map(|line| format!("  │ {}\n", harmless::line(line))));
            }
            Fact::Retry { error, delay_ms } => {
                let when = if *delay_ms == 0 {
                    "now".to_owned()
                } else {
                    format!("in {}", forms::elapsed(Duration::from_millis(*delay_ms)))
                };
                self.say(
                    id,
                    &format!(
                        "↻ trying again {when}, after {}: {}",
                        error.kind,
                        fit(&harmless::line(&error.message()), 300)
                    ),
                );
                if let Some(active) = self.active.get_mut(id) {
                    (active.doing, active.is_news) = ("waiting to retry".to_owned(), false);
                }
            }
            Fact::Warning { message } => self.warn(told.id, message),
            Fact::TaskFinished { result, .. } => self.finished(result, is_brief),
            _ => {}
        }
        if let Some(active) = self.active.get_mut(id) {
            active.is_news &= is_logged;
        }
    }

    /// A resume decides the conditions and rounds of its kept answers again, to the same end.
    fn is_catching_up(&self) -> bool {
        self.tally.reused > 0 && !self.has_news
    }

    fn begin_round(&mut self, step: &str, round: String) {
        if !self.view.quiet && !self.view.is_still && !self.is_catching_up() {
            let line = harmless::line(&format!("↻ step {step}: {round}"));
            self.pending += &format!("{}\n", self.painter.paint(STRONG, &line));
        }
        self.rounds.insert(step.to_owned(), round);
    }

    /// Shows an approval, and leaves the cursor to its question.
    pub(super) fn show_question(&mut self, waiting: &TaskResult) {
        self.pending += &task::block(waiting, self.mode, 0, self.painter);
        self.pending += &self.question(waiting);
        self.asked = Some(waiting.id.clone());
        self.clear();
    }

    /// Keys are masked before the text is cut into lines.
    fn question(&self, waiting: &TaskResult) -> String {
        let [task, output] = [&waiting.task, &waiting.output].map(|text| self.secrets.mask(text));
        task::question(&TaskResult { task, output, ..waiting.clone() }, self.painter)
    }

    pub(super) fn is_live(&self) -> bool {
        self.live.is_some()
    }

    pub(super) fn hear(&mut self, id: &str, text: &str) {
        if let Some(Active { writing, .. }) = self.active.get_mut(id) {
            *writing += text;
            *writing = tail_unmasked(writing, WRITING_BYTES).to_owned();
        }
    }

    /// What a task is writing or doing, in `room` columns.
    fn activity(&self, active: &Active, room: usize) -> String {
        // The last word may be the start of a key.
        let text = self.secrets.mask(before_cut(&active.writing));
        match text.split_whitespace().collect::<Vec<_>>().join(" ") {
            words if words.is_empty() => active.doing.clone(),
            words => format!("│ {}", fit_end(&harmless::line(&words), room.saturating_sub(2))),
        }
    }

    fn started(&mut self, told: &Told<'_>, backend: &str, model: Option<&str>) {
        let (id, agent) = (told.id.unwrap_or_default(), told.label());
        let about = told.description().map(|text| format!(" · {text}")).unwrap_or_default();
        // A plain log has the id to go by, whereas rows that come and go need their tasks.
        let about = match told.text().filter(|_| self.names_tasks && self.live.is_some()) {
            Some(text) if about.is_empty() => {
                format!(" · {}", shorten_unmasked(forms::topic(None, &text), 200))
            }
            _ => about,
        };
        // Candidates share their agent, and differ in what it runs on.
        let name = if told.is_in_contest() && self.live.is_some() {
            format!("{} {agent}", spelled_route(backend, model))
        } else {
            agent.to_owned()
        };
        self.activate(id, &format!("{name}{about}")).doing.clear();
    }

    fn runs_command(&mut self, id: &str, agent: &str, doing: &str, command: &str) {
        let doing = format!("{doing}: {}", fit(&harmless::line(&self.secrets.mask(command)), 200));
        let active = self.activate(id, agent);
        (active.doing, active.is_news) = (doing, true);
    }

    fn activate(&mut self, id: &str, name: &str) -> &mut Active {
        let name = self.secrets.mask(name);
        let label = harmless::line(&if self.names_tasks { format!("[{id}] {name}") } else { name });
        let now = Instant::now();
        let fresh = Active {
            label,
            since: self.latest,
            doing: String::new(),
            writing: String::new(),
            usage: Usage::ZERO,
            logged: now,
            is_news: false,
        };
        self.active.entry(id.to_owned()).or_insert(fresh)
    }

    fn finished(&mut self, result: &TaskResult, is_brief: bool) {
        self.active.shift_remove(&result.id);
        if result.kind == StepKind::Repeat {
            self.rounds.retain(|step, _| !is_round_of(&result.id, step) && result.id != *step);
        }
        if self.asked.take_if(|id| *id == result.id).is_some() {
            return;
        }
        // A batch can have thousands that never started, and its last lines count them.
        let is_plain_hit = result.cached && result.reason.is_none() && !self.view.verbose;
        let is_noise =
            (result.status == Status::Skipped || is_plain_hit) && self.mode == Mode::Parallel;
        let is_shown =
            !is_noise && (result.is_bad_news() || !(self.view.quiet || self.is_catching_up()));
        if is_shown && is_brief {
            let columns = self.live.as_ref().map_or(usize::MAX, |_| Live::size().0);
            self.pending += &task::line(result, &self.secrets, self.painter, columns);
        } else if is_shown {
            let calls = match self.mode {
                _ if self.view.quiet || (self.view.verbose && self.live.is_none()) => 0,
                _ if self.view.verbose => usize::MAX,
                Mode::Single => 10,
                _ => 5,
            };
            let mut result = std::borrow::Cow::Borrowed(result);
            if !result.tool_calls.is_empty() {
                result.to_mut().tool_calls.iter_mut().for_each(|call| {
                    call.arguments = self.secrets.mask_value(&call.arguments);
                    call.error = call.error.as_deref().map(|error| self.secrets.mask(error));
                });
            }
            self.pending += &task::block(&result, self.mode, calls, self.painter);
            if result.status == Status::Waiting {
                self.pending += &self.question(&result);
            }
        }
        if let Some(message) = task::denial_warning(result) {
            self.warn(Some(&result.id), &message);
        }
    }

    fn say(&mut self, id: &str, what: &str) {
        if let Some(active) =
            self.active.get(id).filter(|_| !self.view.quiet && !self.view.is_still)
        {
            self.pending += &format!(
                "⏳ {} {}\n",
                active.label,
                self.painter.paint(FAINT, &harmless::line(what))
            );
        }
    }

    pub(super) fn warn(&mut self, id: Option<&str>, message: &str) {
        let task = id.filter(|_| self.names_tasks).map(|id| format!("[{id}] ")).unwrap_or_default();
        self.pending += &console::labelled(NOTABLE, "warning:", &format!("{task}{message}"));
    }

    /// Adds lines that are already harmless.
    pub(super) fn add(&mut self, text: &str) {
        self.pending += text;
    }

    /// How long the display can go without [`Self::flush`] if no event comes.
    pub(super) fn patience(&self) -> Option<Duration> {
        let has_news = || !self.view.quiet && self.active.values().any(|active| active.is_news);
        (self.live.is_some() || has_news()).then_some(REDRAW_INTERVAL)
    }

    pub(super) fn flush(&mut self) {
        if self.live.is_none() {
            let due = |active: &Active| active.is_news && active.logged.elapsed() >= PLAIN_INTERVAL;
            for (id, doing) in self
                .active
                .iter()
                .filter(|(_, active)| due(active))
                .map(|(id, active)| (id.clone(), active.doing.clone()))
                .collect::<Vec<_>>()
            {
                self.say(&id, &doing);
                self.active
                    .entry(id)
                    .and_modify(|active| (active.logged, active.is_news) = (Instant::now(), false));
            }
            self.write(&[]);
        } else if self.asked.is_some() {
            self.write(&[]);
        } else if !self.pending.is_empty() || self.drawn.elapsed() >= REDRAW_INTERVAL {
            self.drawn = Instant::now();
            self.write(&self.lines());
        }
    }

    /// Writes what is pending and takes the live lines off the screen.
    pub(super) fn clear(&mut self) {
        self.write(&[]);
    }

    /// Clears the live lines before stdout is written, since that may reach the same terminal.
    pub(super) fn make_way(&mut self) {
        if self.live.is_some() {
            self.clear();
        }
    }

    pub(super) fn abandon(&mut self) {
        self.live.iter_mut().for_each(Live::abandon);
    }

    fn write(&mut self, lines: &[String]) {
        let text = self.secrets.mask(&std::mem::take(&mut self.pending));
        match &mut self.live {
            Some(live) => live.draw(&text, lines),
            None if text.is_empty() => {}
            None => console::log(&text),
        }
    }

    fn lines(&self) -> Vec<String> {
        let (columns, rows) = Live::size();
        let mut lines = Vec::new();
        if self.mode != Mode::Single {
            let Tally { planned, settled, failed, spent, .. } = self.tally;
            let failed = if failed > 0 { format!(", {failed} failed") } else { String::new() };
            let round =
                self.rounds.last().map(|(_, round)| format!(", {round}")).unwrap_or_default();
            lines.push(format!(
                "⏳ {} {settled}/{planned} done, {} running{failed}{round}  {}",
                self.mode,
                self.active.len(),
                brief(&spent, false)
            ));
        }
        let room = MAX_LIVE_TASKS.min(rows.saturating_sub(5)).max(1);
        let indent = if lines.is_empty() { "" } else { "  " };
        let cells = |active: &Active| {
            [
                fit(&active.label, (columns * 2 / 5).max(12)),
                forms::elapsed(Timestamp::now().duration_since(active.since).unsigned_abs()),
                brief(&active.usage, columns >= 80),
                // It stands for the activity, which gets all the room that is left.
                "…".to_owned(),
            ]
        };
        let rows: Vec<_> = self.active.values().take(room).map(cells).collect();
        for (row, active) in align(&rows).zip(self.active.values()) {
            let start = format!("{indent}⏳ {}", row.trim_end_matches('…'));
            let activity = self.activity(active, columns.saturating_sub(start.width() + 1));
            lines.push((start + &activity).trim_end().to_owned());
        }
        lines.extend(
            (self.active.len() > room)
                .then(|| format!("  ... and {} more", self.active.len() - room)),
        );
        let upcoming = harmless::line(&self.secrets.mask(&self.upcoming.join(", ")));
        lines.extend((!upcoming.is_empty()).then(|| format!("  next: {upcoming}")));
        lines
    }
}

/// The usage so far, in few columns.
fn brief(usage: &Usage, has_room: bool) -> String {
    let tokens = usage.tokens;
    let cost = usage.cost_usd.filter(|cost| *cost > 0.0).map(|_| forms::cost(usage));
    let counts = format!(
        "↑{} ↓{}",
        forms::tokens(tokens.input.unwrap_or(0)),
        forms::tokens(tokens.output.unwrap_or(0))
    );
    match cost {
        Some(cost) if has_room => format!("{counts} {cost}"),
        Some(cost) => cost,
        None if tokens.total() > 0 => counts,
        None => String::new(),
    }
}
