//! The thread that shows a run, so that a slow reader can never hold up a timeout or a signal.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, Thread};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokio::sync::oneshot;

use super::console::{self, Painter};
use super::events::{Event, EventLine, Told};
use super::fault::ReportFault;
use super::progress::Progress;
use super::view::{Format, View};
use super::{answers, ending, scores};
use crate::engine::{Answer, Course, NodeState, Observer, State, Summary, Tally, TaskProgress};
use crate::model::{Graph, Key, Mode, Speaker, StepKind, TaskResult};
use crate::store::{Decision, Entry, Fact, Place, RunFolder, Stored};
use crate::support::fault::OrFault;
use crate::support::text::count;

/// The display is refreshed at least this often, however fast events come.
const EVENTS_PER_FLUSH: usize = 256;

/// How long events gather after a flush, since waking the thread for each costs more than showing it.
const GATHER: Duration = Duration::from_millis(10);

/// A longer entry waits on disk, so that a reader that has stalled costs no memory.
const LONGEST_IN_MEMORY: usize = 2048;

/// Text is dropped while this much of it waits for such a reader.
const MAX_TEXT_WAITING: usize = 16 << 20;

/// More than a line of the live view has room for.
const STEPS_NAMED: usize = 30;

enum Message {
    /// The id of a task, and a piece of what its agent is writing.
    Text(String, String, Timestamp),
    Entry(Result<Box<Entry>, Place>, Box<Standing>),
    /// The ids of the steps to come.
    Upcoming(Vec<String>),
    Question(Box<TaskResult>, oneshot::Sender<Decision>),
    /// One of several that are the run's output, in input order.
    Answer(Stored),
    Remark(String),
    /// The shell has written to the terminal while the run was suspended.
    Resumed,
    /// The run goes on without this view.
    Leave,
    /// The summary, and what to tell the user to do next.
    Finish(Arc<Summary>, String),
}

/// What the state says of an entry.
struct Standing {
    /// Of its task, if it has one.
    id: Option<String>,
    is_one_of_many: bool,
    tally: Tally,
}

pub(crate) struct Printer {
    messages: Sender<Message>,
    thread: Thread,
    is_live: bool,
    asks: bool,
    /// The bytes of text that wait to be shown, if any is.
    text_waiting: Option<Arc<AtomicUsize>>,
    done: oneshot::Receiver<Result<()>>,
}

impl Printer {
    pub(crate) fn start(view: View, graph: Arc<Graph>, folder: &RunFolder) -> Result<Self> {
        let (messages, inbox) = mpsc::channel();
        let (report, done) = oneshot::channel();
        let screen = Screen {
            view,
            progress: Progress::new(view, &graph, folder.secrets.clone()),
            graph,
            run_id: folder.id.clone(),
            events: 0,
            printed: 0,
            written: Ok(()),
            text_waiting: Arc::default(),
        };
        let is_live = screen.progress.is_live();
        let text_waiting = (view.partial || is_live).then(|| Arc::clone(&screen.text_waiting));
        let spawned = thread::Builder::new()
            .spawn(move || report.send(screen.serve(&inbox)))
            .or_fault(|| ReportFault::NoThread)?;
        Ok(Self {
            messages,
            thread: spawned.thread().clone(),
            is_live,
            asks: view.asks,
            text_waiting,
            done,
        })
    }

    pub(crate) fn teller(&self) -> Teller {
        let (messages, text_waiting) = (self.messages.clone(), self.text_waiting.clone());
        let first_open = self.is_live.then_some(0);
        Teller { messages, text_waiting, delivered: 0, first_open, asks: self.asks }
    }

    pub(crate) fn remark(&self, text: &str) {
        self.send_at_once(Message::Remark(text.to_owned()));
    }

    pub(crate) fn resumed(&self) {
        self.send_at_once(Message::Resumed);
    }

    /// Waits until everything is printed.
    pub(crate) async fn finish(self, summary: Arc<Summary>, next: String) -> Result<()> {
        self.send_at_once(Message::Finish(summary, next));
        self.done.await.context("the output was cut short")?
    }

    pub(crate) async fn leave(self, remark: &str) -> Result<()> {
        self.remark(remark);
        self.send_at_once(Message::Leave);
        self.done.await.context("the output was cut short")?
    }

    pub(crate) fn is_live(&self) -> bool {
        self.is_live
    }

    fn send_at_once(&self, message: Message) {
        let _ = self.messages.send(message);
        self.thread.unpark();
    }
}

/// What a printer is told of a run.
pub(crate) struct Teller {
    messages: Sender<Message>,
    text_waiting: Option<Arc<AtomicUsize>>,
    /// How many answers of the last node it has passed on.
    delivered: usize,
    /// All nodes before this one are done. `None` if the steps to come are not shown.
    first_open: Option<usize>,
    asks: bool,
}

impl Teller {
    fn tell_upcoming(&mut self, state: &State) {
        let Some(first) = self.first_open.as_mut().filter(|_| state.graph.mode == Mode::Chain)
        else {
            return;
        };
        *first += state.nodes[*first..].iter().take_while(|it| it.course != Course::Open).count();
        let is_to_come = |index: &usize| {
            let node = &state.nodes[*index];
            node.course == Course::Open
                && node.next == 0
                && state.is_shown(*index)
                && state.graph.kind(*index) != StepKind::Repeat
        };
        let steps = state.nodes_from(*first).filter(is_to_come).take(STEPS_NAMED);
        let _ = self
            .messages
            .send(Message::Upcoming(steps.map(|it| state.graph.nodes[it].id.clone()).collect()));
    }
}

impl Observer for Teller {
    fn tell(&mut self, mut entry: Entry, place: Option<Place>, state: &State) {
        if matches!(
            entry.fact,
            Fact::TaskScheduled | Fact::TaskFinished { .. } | Fact::Passed { .. }
        ) {
            self.tell_upcoming(state);
        }
        match &mut entry.fact {
            Fact::TaskScheduled
            | Fact::Asked { .. }
            | Fact::Said { by: Speaker::Agent | Speaker::Runner, .. }
            | Fact::Conversation(_)
            | Fact::Answered { .. }
            | Fact::CheckEnded { .. } => return,
            Fact::ToolEnded { status, output, .. } => {
                *output = status.error(output).unwrap_or_default();
            }
            _ => {}
        }
        let siblings = entry.key.map_or(0, |key| state.nodes[key.node].tasks().len());
        let standing = Standing {
            id: entry.key.map(|key| state.id(key)),
            is_one_of_many: siblings > ending::FEW_TASKS,
            tally: state.tally,
        };
        let entry = place
            .filter(|place| place.length() > LONGEST_IN_MEMORY)
            .map_or_else(|| Ok(Box::new(entry)), Err);
        let _ = self.messages.send(Message::Entry(entry, Box::new(standing)));
        let is_several = state.graph.nodes.last().is_some_and(|node| !node.is_one());
        let output =
            state.nodes.last().filter(|_| is_several).map(NodeState::tasks).unwrap_or_default();
        while let Some(task) =
            output.get(self.delivered).filter(|task| task.progress == TaskProgress::Settled)
        {
            self.delivered += 1;
            let answer = task.outcome().cloned().filter(Stored::is_done);
            let _ = answer.map(|answer| self.messages.send(Message::Answer(answer)));
        }
    }

    fn ask(&mut self, waiting: &TaskResult) -> Option<Answer> {
        let (reply, answer) = self.asks.then(oneshot::channel)?;
        self.messages.send(Message::Question(Box::new(waiting.clone()), reply)).ok()?;
        Some(answer)
    }

    fn hear(&mut self, key: Key, text: String, state: &State) {
        if let Some(waiting) = &self.text_waiting
            && waiting.load(Ordering::Relaxed) < MAX_TEXT_WAITING
        {
            waiting.fetch_add(text.len(), Ordering::Relaxed);
            let _ = self.messages.send(Message::Text(state.id(key), text, Timestamp::now()));
        }
    }
}

struct Screen {
    view: View,
    graph: Arc<Graph>,
    run_id: String,
    /// How many are on stdout.
    events: u64,
    progress: Progress,
    /// How many answers are on stdout already. They are the last of the run's output.
    printed: usize,
    /// The first failure to write to stdout.
    written: Result<()>,
    text_waiting: Arc<AtomicUsize>,
}

impl Screen {
    fn serve(mut self, inbox: &Receiver<Message>) -> Result<()> {
        let on_terminal = io::stdout().is_terminal();
        loop {
            let first = match self
                .progress
                .patience()
                .map_or_else(|| inbox.recv().map_err(Into::into), |wait| inbox.recv_timeout(wait))
            {
                Err(RecvTimeoutError::Disconnected) => return self.written,
                received => received.ok(),
            };
            let mut shown = 0;
            for message in first.into_iter().chain(inbox.try_iter()).take(EVENTS_PER_FLUSH) {
                shown += 1;
                match message {
                    Message::Entry(entry, standing) => self.show(entry, &standing),
                    Message::Text(id, text, at) => self.show_text(&id, &text, at),
                    Message::Upcoming(steps) => self.progress.upcoming = steps,
                    Message::Question(waiting, reply) => self.ask(&waiting, reply),
                    // On a terminal the answers come last, rather than between lines of progress.
                    Message::Answer(_) if self.view.format != Some(Format::Text) || on_terminal => {
                    }
                    Message::Answer(result) => {
                        self.printed += 1;
                        self.print(|| answers::print(&result, true));
                    }
                    Message::Remark(text) => self.progress.add(&format!("{text}\n")),
                    Message::Resumed => self.progress.abandon(),
                    Message::Leave => {
                        self.progress.clear();
                        return self.written;
                    }
                    Message::Finish(summary, next) => return self.finish(&summary, &next),
                }
            }
            self.progress.flush();
            if shown < EVENTS_PER_FLUSH {
                thread::park_timeout(GATHER);
            }
        }
    }

    /// Another thread waits for the answer, so that this one can still show the run's end.
    fn ask(&mut self, waiting: &TaskResult, reply: oneshot::Sender<Decision>) {
        self.progress.show_question(waiting);
        let step = waiting.id.clone();
        let _ = thread::Builder::new().spawn(move || {
            console::ask_approval(&step).map(|yes| {
                reply.send(if yes {
                    Decision::Approved
                } else {
                    Decision::Rejected { reason: None }
                })
            })
        });
    }

    fn show(&mut self, entry: Result<Box<Entry>, Place>, standing: &Standing) {
        let entry = match entry.or_else(|place| place.read()) {
            Ok(entry) => entry,
            Err(error) => return self.print(|| Err(error).context("cannot read a result back")),
        };
        let (graph, run_id) = (Arc::clone(&self.graph), self.run_id.clone());
        let (id, tally) = (standing.id.as_deref(), standing.tally);
        let told = Told { run_id: &run_id, graph: &graph, entry: &entry, id, tally };
        self.progress.take(&told, standing.is_one_of_many && !self.view.verbose);
        if self.view.format == Some(Format::Jsonl)
            && let Some(event) = told.event()
        {
            self.print_event(event, entry.at);
        }
    }

    fn show_text(&mut self, id: &str, text: &str, at: Timestamp) {
        self.text_waiting.fetch_sub(text.len(), Ordering::Relaxed);
        self.progress.hear(id, text);
        if self.view.partial {
            self.print_event(Event::Text { id, text }, at);
        }
    }

    fn print_event(&mut self, event: Event<'_>, at: Timestamp) {
        self.events += 1;
        let line = EventLine { event, seq: self.events, at };
        self.print(|| console::print_json_line(&line));
    }

    fn print(&mut self, print: impl FnOnce() -> Result<()>) {
        self.progress.make_way();
        if self.written.is_ok() {
            self.written = print();
        }
    }

    fn finish(mut self, summary: &Summary, next: &str) -> Result<()> {
        let (painter, document) = (Painter::stderr(), &summary.document);
        if self.progress.tally.reused > 0 && !self.view.quiet {
            self.progress.add(&format!(
                "Kept {} from the record.\n",
                count(self.progress.tally.reused, "answer")
            ));
        }
        // One answer alone comes last in a pipe too: whatever reads it may print while the last
        // lines of progress are still due.
        let left = summary.output.len().saturating_sub(self.printed);
        let left =
            if self.view.format == Some(Format::Text) { &summary.output[..left] } else { &[] };
        let gap = io::stdout().is_terminal() && !self.view.quiet && !left.is_empty();
        self.progress.add(if gap { "\n" } else { "" });
        self.progress.clear();
        for result in left {
            self.print(|| answers::print(result, summary.is_headed));
        }
        let (format, events) = (self.view.format.unwrap_or_default(), self.events);
        self.print(|| format.print_document(summary, events));
        if document.mode != Mode::Single
            && (!self.view.quiet || !document.success || !document.overlaps.is_empty())
        {
            self.progress.add(&ending::failures(summary, &self.progress.secrets, painter));
            self.progress.add(&ending::verdict(summary, painter));
        } else if (document.saving.is_some() || summary.in_contests > 0) && !self.view.quiet {
            self.progress.add(&format!("{}\n", ending::total(summary)));
        }
        self.progress.add(&scores::render(&document.variants));
        self.progress.add(next);
        self.progress.clear();
        self.written
    }
}
