//! `runs watch` and `runs wait`: another process's run, shown from its journal.

use std::io::{self, BufRead, BufReader};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};

use anyhow::Result;

use super::blocking::block_on;
use super::drive::Output;
use super::ending::Ending;
use super::fault::AppFault;
use super::recorded;
use super::recover::locate;
use super::steer::{self, INTERVAL};
use crate::engine::{Observer, State, Summary};
use crate::process::HeldSignals;
use crate::report::console::{self, Painter};
use crate::report::ending::next_steps;
use crate::report::{History, Printer, View};
use crate::store::{Annals, Entry, Fact, Order, Piece, Place, Record};
use crate::support::fault::Wording;

pub(crate) fn watch(run: Option<&str>, output: &Output) -> Result<Ending> {
    let (record, state) = steer::find_live(run)?;
    follow(&record, state.starts, output, output.view, pieces(&record))
}

pub(crate) fn wait(run: Option<&str>, output: &Output) -> Result<Ending> {
    let (home, root) = locate()?;
    let record = Record::find(&home, &root, run)?;
    let (view, starts) = (View { is_still: true, ..output.view }, recorded::read(&record)?.starts);
    follow(&record, starts, output, view, output.view.partial.then(|| pieces(&record)).flatten())
}

/// What the agents write from now on. It is in no journal, and the view does without it if need be.
fn pieces(record: &Record) -> Option<Receiver<Piece>> {
    let run = BufReader::new(steer::give(record, &Order::Watch).ok()?);
    let (sender, pieces) = mpsc::sync_channel(1);
    let read = move || {
        let pieces = run.lines().map_while(|line| serde_json::from_str(&line.ok()?).ok());
        pieces.map(|piece| sender.send(piece)).all(|sent| sent.is_ok())
    };
    std::thread::Builder::new().spawn(read).ok().map(|_| pieces)
}

/// One start of a run, as far as its journal has been read.
struct Follower<Entries, O> {
    entries: Entries,
    observer: O,
    state: State,
    start: u32,
    /// The run has been started again.
    is_superseded: bool,
    report_failure: Option<String>,
}

impl<Entries: Iterator<Item = (Entry, Option<Place>)>, O: Observer> Follower<Entries, O> {
    fn read_up_to(&mut self, seq: u64) {
        while !self.is_superseded
            && self.state.seq < seq
            && let Some((entry, place)) = self.entries.next()
        {
            let is_followed = self.state.starts == self.start;
            match &entry.fact {
                Fact::RunStarted if is_followed => return self.is_superseded = true,
                Fact::ReportFailed { message } if is_followed => {
                    self.report_failure = Some(message.clone());
                }
                _ => {}
            }
            self.state.apply(&entry, place.as_ref());
            if self.state.starts == self.start && entry.key.is_none_or(|key| self.state.has(key)) {
                self.observer.tell(entry, place, &self.state);
            }
        }
    }

    /// Fails if `may_stay` does.
    fn read_to_the_end(
        &mut self,
        record: &Record,
        mut pieces: Option<Receiver<Piece>>,
        may_stay: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        while !self.is_superseded && record.is_running() {
            may_stay()?;
            match pieces.as_ref().map(|pieces| pieces.recv_timeout(INTERVAL)) {
                Some(Ok(Piece { seq, key, text })) => {
                    self.read_up_to(seq);
                    if self.state.has(key) {
                        self.observer.hear(key, text, &self.state);
                    }
                    continue;
                }
                Some(Err(RecvTimeoutError::Disconnected)) => pieces = None,
                Some(Err(RecvTimeoutError::Timeout)) => {}
                None => std::thread::sleep(INTERVAL),
            }
            self.read_up_to(u64::MAX);
        }
        self.read_up_to(u64::MAX);
        self.state.cut_short();
        Ok(())
    }
}

/// Shows the start with this number until it ends.
fn follow(
    record: &Record,
    start: u32,
    output: &Output,
    view: View,
    pieces: Option<Receiver<Piece>>,
) -> Result<Ending> {
    output.files.check()?;
    let folder = record.files(recorded::secrets(record)?);
    let graph = Arc::new(record.graph(&folder.secrets)?);
    let printer = Printer::start(view, Arc::clone(&graph), &folder)?;
    let mut follower = Follower {
        entries: record.follow(&folder.secrets)?,
        observer: printer.teller(),
        state: State::new(graph),
        start: start.max(1),
        is_superseded: false,
        report_failure: None,
    };
    // Only a live view leaves anything to tidy up, and then the signal ends this process.
    let signals = printer.is_live().then(HeldSignals::hold).transpose()?;
    let check = signals.as_ref().map(HeldSignals::check);
    if follower
        .read_to_the_end(record, pieces, || check.as_ref().map_or(Ok(()), |check| check()))
        .is_err()
    {
        let remark = format!("The run goes on. Stop it with `subagent runs cancel {}`.", folder.id);
        return block_on(printer.leave(&remark)).map(|()| Ending::Failure);
    }
    record.tidy();

    let Follower { state, report_failure, .. } = follower;
    let stopped = state.ending.and_then(|(_, stopped)| stopped);
    let summary = Arc::new(Summary::of(&state, &folder.id, false).finish(stopped));
    let history =
        History { state: &state, folder: &folder, annals: Annals::Record(record.clone()) };
    let reported = output.files.write(&summary, Some(&history), &folder.secrets);
    let next = next_steps(&summary, &state, true, Painter::stderr());
    let printed = block_on(printer.finish(Arc::clone(&summary), next));

    let mut problems = Vec::from_iter(reported.and(printed).err());
    problems.extend(report_failure.map(anyhow::Error::msg));
    match recorded::doubt(&Record::open(&record.folder)?, &state) {
        Some(doubt) => console::warning(&doubt),
        None => problems.extend(
            state.ending.is_none().then(|| AppFault::Killed { run: folder.id.clone() }.into()),
        ),
    }
    for problem in &problems {
        console::error(&Wording::of(problem));
    }
    let ending = Ending::of(&summary);
    Ok(if problems.is_empty() { ending } else { ending.at_least_failure() })
}
