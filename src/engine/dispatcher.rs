//! The one owner of a running run: it follows the schedule and records what its tasks report.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::{broadcast, mpsc};
use tracing::Instrument;

use super::budget::Budget;
use super::conditions;
use super::control::Control;
use super::isolation::Isolation;
use super::ledger::Ledger;
use super::moves::Move;
use super::pauses::{self, Answer};
use super::quota::Quotas;
use super::remote::{self, PIECES_KEPT, Watchers};
use super::reuse::{Memo, off_thread};
use super::run::{Report, Run};
use super::runtime::Runtime;
use super::schedule;
use super::stagger::Stagger;
use super::state::{State, TaskProgress};
use super::summary::{Summary, UsersFiles};
use super::task::perform;
use crate::model::{Contest, Document, Key, Stop, TaskResult, Usage};
use crate::store::{Entry, Fact, Order, Place, Receipt};
use crate::workspace::Exposure;

/// A warning about the whole run is given once, unless there are this many others.
const WARNINGS_REMEMBERED: usize = 100;

/// Whoever shows a run.
pub(crate) trait Observer {
    /// `state` includes the entry, and `place` is where that can be read back.
    fn tell(&mut self, entry: Entry, place: Option<Place>, state: &State);

    /// A piece of what a task's agent is writing.
    fn hear(&mut self, _key: Key, _text: String, _state: &State) {}

    /// Puts an approval to the user, if one is there. `waiting` has its text and the changes.
    fn ask(&mut self, _waiting: &TaskResult) -> Option<Answer> {
        None
    }
}

struct Dispatcher<'a> {
    run: &'a Run<'a>,
    ledger: &'a mut Ledger,
    observer: &'a mut dyn Observer,
    warned: HashSet<String>,
    watchers: Watchers<'a>,
}

/// Runs what the ledger's state leaves undone. `warnings` are about its graph.
pub(crate) async fn execute(
    ledger: &mut Ledger,
    warnings: Vec<String>,
    (runtime, control): (&Runtime, &Control),
    observer: &mut dyn Observer,
) -> Summary {
    let graph = Arc::clone(&ledger.state.graph);
    let (reports, mut inbox) = mpsc::unbounded_channel();
    let run = Run {
        graph: &graph,
        runtime,
        control,
        folder: ledger.journal.folder.clone(),
        conversations: ledger.journal.is_recording().then(|| ledger.journal.folder.conversations()),
        inboxes: RefCell::default(),
        start: ledger.state.starts.saturating_add(1),
        schemas: graph.specs.iter().map(|_| OnceCell::new()).collect(),
        budget: Budget::new(&graph.limits, Some(Rc::clone(&runtime.budget))),
        quotas: Quotas::new(graph.limits.wait_for_quota == Some(true)),
        stagger: Stagger::default(),
        memo: Memo::new(&ledger.state, &runtime.home),
        exposure: tokio::sync::OnceCell::new(),
        reports,
    };
    let isolation = Isolation::new(&ledger.state, &runtime.home, &run.folder.id);
    let (socket, pieces) = (ledger.journal.socket.take(), &broadcast::Sender::new(PIECES_KEPT));
    let watchers = Watchers::new(pieces, &run.folder.secrets);
    let mut dispatcher =
        Dispatcher { run: &run, ledger, observer, warned: HashSet::new(), watchers };
    dispatcher.begin(warnings);
    let mut serving = Box::pin(remote::serve(socket.as_ref(), &run.reports, pieces));
    tokio::select! {
        biased;
        () = dispatcher.run_tasks(isolation.as_ref(), &mut inbox) => {}
        never = &mut serving => match never {},
    }
    // The order that has ended the run is yet to get its receipt.
    serving.now_or_never();
    drop(socket);
    let users_files = match &isolation {
        Some(isolation) => {
            let shelves = graph.looks_at_files() && dispatcher.ledger.state.is_unfinished();
            Box::pin(isolation.close(&run, shelves)).await
        }
        None => UsersFiles::NotLookedAt,
    };
    if let Some(memo) = &run.memo {
        let _ = off_thread(memo.trimming()).await;
    }
    if let Some(warning) = run.exposure.get().and_then(Exposure::end) {
        run.warn(None, warning);
    }
    dispatcher.take_reports(&mut inbox);
    if let Some(fact) = Box::pin(pauses::tree_left(&run, &dispatcher.ledger.state)).await {
        dispatcher.record(None, fact);
    }
    Summary { users_files, ..dispatcher.finish() }
}

impl Dispatcher<'_> {
    fn begin(&mut self, mut warnings: Vec<String>) {
        let Run { graph, runtime, .. } = self.run;
        self.record(None, Fact::RunStarted);
        let (capacity, tally) = (runtime.supervisor.capacity(), self.ledger.state.tally);
        if capacity < graph.limits.jobs().min(tally.planned) {
            warnings.push(format!("the limit on open files allows {capacity} tasks at once, so the rest queue; raise it with `ulimit -n`"));
        }
        for message in warnings {
            self.record(None, Fact::Warning { message });
        }
        self.run.budget.update(&Usage::ZERO, &tally.spent);
    }

    async fn run_tasks(
        &mut self,
        isolation: Option<&Isolation>,
        inbox: &mut mpsc::UnboundedReceiver<Report>,
    ) {
        let run = self.run;
        let mut running = FuturesUnordered::new();
        loop {
            self.take_reports(inbox);
            while running.len() < run.runtime.supervisor.capacity()
                && let Some(next) = schedule::next(&self.ledger.state, run.halt(), &run.folder)
            {
                match next {
                    Move::Record(key, fact) => self.record(Some(key), fact),
                    Move::Keep(key, spec, question) => {
                        run.query(spec, Some(question));
                        self.record(Some(key), Fact::TaskReused);
                    }
                    Move::Start(mut start) => {
                        self.record(Some(start.key), Fact::TaskScheduled);
                        let span =
                            tracing::debug_span!("task", id = self.ledger.state.id(start.key));
                        let query = run.query(start.spec, start.question.take());
                        let task = perform(run, isolation, start, query);
                        running.push(task.instrument(span).left_future());
                    }
                    Move::Look(key, detail) => {
                        self.record(Some(key), Fact::LookStarted);
                        let state = &self.ledger.state;
                        let files = (state.working_tree(), state.tree_found.clone());
                        let look = pauses::look(run, isolation, (key, detail), files);
                        running.push(look.boxed_local().right_future());
                    }
                    Move::Ask(key, waiting, tree) => {
                        let text = waiting.task.clone();
                        self.record(Some(key), Fact::ApprovalAsked { text, tree });
                        let answer = self.observer.ask(&waiting);
                        let asking = pauses::ask(run, key, *waiting, answer);
                        running.push(asking.boxed_local().right_future());
                    }
                }
            }
            self.flush();
            if running.is_empty() {
                return;
            }
            let report = tokio::select! {
                biased;
                report = inbox.recv() => report,
                _ = running.next() => None,
            };
            self.ledger.journal.hold();
            if let Some(report) = report {
                self.take(report);
            }
        }
    }

    fn take_reports(&mut self, inbox: &mut mpsc::UnboundedReceiver<Report>) {
        while let Ok(report) = inbox.try_recv() {
            self.take(report);
        }
    }

    fn take(&mut self, report: Report) {
        match report {
            Report::Fact { key, fact, receipt } => {
                if let (Some(key), Fact::Said { .. }) = (key, &fact) {
                    self.watchers.finish(self.ledger.state.seq, key);
                }
                self.record(key, fact);
                if let Some(receipt) = receipt {
                    self.flush();
                    let _ = receipt.send(self.ledger.journal.sync());
                }
            }
            Report::Text(key, text) => {
                self.watchers.hear(self.ledger.state.seq, key, &text);
                self.observer.hear(key, text, &self.ledger.state);
            }
            Report::Order(order, reply) => drop(reply.send(self.obey(order))),
        }
    }

    fn obey(&mut self, order: Order) -> Receipt {
        let (key, message) = match order {
            Order::Send(key, text) => (key, Some(text)),
            Order::Cancel(Some(key)) => (key, None),
            Order::Cancel(None) => {
                self.run.control.stop(Stop::Cancelled);
                return Receipt::Taken;
            }
            Order::Watch => return Receipt::Taken,
        };
        let receipt = self.receipt(key);
        match (&receipt, message) {
            (Receipt::TaskIsOver | Receipt::NoTaskYet, _) => {}
            (_, None) => {
                let contest = self.run.graph.decided_by(key);
                let tasks = contest.into_iter().flat_map(Contest::keys).chain([key]);
                tasks.for_each(|task| self.run.control.cancel(task));
            }
            (_, Some(text)) => {
                self.record(Some(key), Fact::Sent { text: text.clone() });
                self.flush();
                self.run.inbox(key).put(text);
            }
        }
        receipt
    }

    /// Whether the task can still take an order.
    fn receipt(&self, key: Key) -> Receipt {
        let state = &self.ledger.state;
        if !state.has(key) {
            return Receipt::NoTaskYet;
        }
        let (task, node) = (state.task(key), &state.nodes[key.node]);
        let is_closed = self.run.inboxes.borrow().get(&key).is_some_and(|it| it.is_closed.get());
        match task.progress {
            _ if self.run.control.is_cancelled(key) => Receipt::TaskIsOver,
            TaskProgress::Running if !is_closed => Receipt::Taken,
            TaskProgress::Queued
                if node.items.is_none() && state.graph.nodes[key.node].list().is_some() =>
            {
                Receipt::NoTaskYet
            }
            TaskProgress::Queued if task.success.is_none() => Receipt::Queued,
            _ => Receipt::TaskIsOver,
        }
    }

    fn record(&mut self, key: Option<Key>, mut fact: Fact) {
        let Run { graph, control, folder, .. } = self.run;
        let state = &self.ledger.state;
        if let (Fact::TaskFinished { result, .. }, Some(key)) = (&mut fact, key)
            && conditions::has_rules(state, key)
        {
            conditions::judge(state, key, Arc::make_mut(result));
        }
        match (&mut fact, key) {
            (Fact::Warning { message }, None) if !self.is_new(message) => return,
            (Fact::Warning { message }, _) => *message = folder.secrets.mask(message),
            (Fact::Retry { error, .. }, _) => error.mask(&folder.secrets),
            (Fact::TaskFinished { result, .. }, Some(key)) if !result.success => {
                if let Some(failure) = &mut Arc::make_mut(result).error {
                    failure.mask(&folder.secrets);
                }
                let node = &graph.nodes[key.node];
                let fails_fast = graph.limits.fail_fast == Some(true) && !node.continues_on_error;
                let has_others = !node.is_one() || self.ledger.state.queue.has_other(key.node);
                if fails_fast && result.status.is_failure() && result.is_bad_news() && has_others {
                    control.stop(Stop::Failure);
                }
            }
            _ => {}
        }
        let ended = key.filter(|_| matches!(fact, Fact::TaskFinished { .. }));
        let inbox = ended.and_then(|key| self.run.inboxes.borrow_mut().remove(&key));
        if inbox.is_some_and(|inbox| !inbox.is_empty()) {
            let message = "the task ends before a message has reached it; a resume delivers that";
            self.record(key, Fact::Warning { message: message.to_owned() });
        }
        let (entry, place) = self.ledger.record(key, fact);
        self.observer.tell(entry, place, &self.ledger.state);
        self.warn_of_problem();
    }

    fn flush(&mut self) {
        self.ledger.journal.flush();
        self.warn_of_problem();
    }

    fn warn_of_problem(&mut self) {
        if let Some(problem) = self.ledger.journal.take_problem() {
            let message = format!(
                "{problem}. The answers are still delivered, but this run cannot be resumed."
            );
            self.record(None, Fact::Warning { message });
        }
    }

    fn is_new(&mut self, warning: &str) -> bool {
        !self.warned.contains(warning)
            && (self.warned.len() >= WARNINGS_REMEMBERED || self.warned.insert(warning.to_owned()))
    }

    fn finish(mut self) -> Summary {
        let run = self.run;
        if let Some(failure) = run.budget.exhausted() {
            self.record(None, Fact::Warning { message: failure.message() });
        }
        let summary =
            Summary::of(&self.ledger.state, &run.folder.id, false).finish(run.control.reason());
        let Document { success, stopped, .. } = summary.document;
        self.record(None, Fact::RunEnded { success, stopped });
        summary
    }
}
