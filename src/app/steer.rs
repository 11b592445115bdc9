//! `runs send` and `runs cancel`.

use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::ending::Ending;
use super::fault::AppFault;
use super::recorded;
use super::recover::locate;
use crate::engine::{RunState, State, TaskProgress};
use crate::model::{Key, MAX_MESSAGE_BYTES};
use crate::report::console;
use crate::store::{Order, Receipt, Record};
use crate::support::fault::{Fault, OrFault};
use crate::support::files::{self, MIB};
use crate::support::secrets::Secrets;
use crate::support::text::some_of;

/// How often a live run's journal is looked at.
pub(super) const INTERVAL: Duration = Duration::from_millis(25);
/// A run answers at once, unless it is suspended.
const PATIENCE: Duration = Duration::from_secs(10);

/// A message of `-` is stdin. Without a task, the run must have only one left, or one at work.
pub(crate) fn send(run: &str, task: Option<&str>, message: &str) -> Result<Ending> {
    let (record, state) = find_live(Some(run))?;
    ensure!(task.is_some() || state.find(message).is_none(), AppFault::NoMessage);
    let key =
        task.map_or_else(|| only_task(&record, &state), |id| recorded::task(&record, &state, id))?;
    let message = if message == "-" {
        ensure!(!io::stdin().is_terminal(), AppFault::NoMessage);
        files::decode(files::read_limited(io::stdin(), 0, MIB).context("cannot read stdin")?)
    } else {
        message.to_owned()
    };
    ensure!(!message.trim().is_empty(), AppFault::NoMessage);
    ensure!(message.len() <= MAX_MESSAGE_BYTES, AppFault::MessageTooLong);
    let id = state.id(key);
    ensure!(state.graph.spec(key).kind.is_agent(), AppFault::NotAnAgent { id });
    console::note(&if is_queued(ask(&record, &Order::Send(key, message))?, &record, &id)? {
        format!("Task {id} gets the message when it starts.")
    } else {
        format!("Sent to task {id}.")
    });
    Ok(Ending::Success)
}

/// Returns once the task or the run has ended.
pub(crate) fn cancel(run: Option<&str>, task: Option<&str>) -> Result<Ending> {
    let (record, state) = find_live(run)?;
    let key = task.map(|id| recorded::task(&record, &state, id)).transpose()?;
    let (receipt, id) = (ask(&record, &Order::Cancel(key))?, task.unwrap_or_default());
    if is_queued(receipt, &record, id)? {
        console::note(&format!("Task {id} will not start."));
        return Ok(Ending::Success);
    }
    let secrets = Secrets::default();
    let (start, mut entries) = (state.starts, record.follow(&secrets)?);
    let mut state = State::new(Arc::clone(&state.graph));
    loop {
        let has_ended = !record.is_running();
        entries.by_ref().for_each(|(entry, place)| state.apply(&entry, place.as_ref()));
        let is_over = |key| state.has(key) && state.task(key).progress == TaskProgress::Settled;
        if has_ended || state.starts > start.max(1) || key.is_some_and(is_over) {
            break;
        }
        std::thread::sleep(INTERVAL);
    }
    let what = task.map_or_else(|| format!("Run {}", record.header.id), |id| format!("Task {id}"));
    console::note(&format!("{what} has ended."));
    Ok(Ending::Success)
}

pub(super) fn find_live(run: Option<&str>) -> Result<(Record, State)> {
    let (home, root) = locate()?;
    let record = recorded::find(&home, &root, run)?;
    let state = recorded::read(&record)?;
    record.tidy();
    let is_live = RunState::of(&state, &record) == RunState::Running;
    if is_live {
        return Ok((record, state));
    }
    let mut others = Record::of_project(&home, &root)?.filter(|_| Record::means_latest(run));
    let (run, live) = (record.header.id, others.find(Record::is_running));
    match live.map(|live| live.header.id).filter(|live| *live != run) {
        Some(live) => bail!(AppFault::OlderIsLive { run, live }),
        None => bail!(AppFault::NotLive { run }),
    }
}

fn only_task(record: &Record, state: &State) -> Result<Key> {
    let with = |wanted: &[TaskProgress]| -> Vec<_> {
        let agents = state.keys().filter(|key| state.graph.spec(*key).kind.is_agent());
        agents.filter(|key| wanted.contains(&state.task(*key).progress)).collect()
    };
    let (at_work, left) =
        (with(&[TaskProgress::Running]), with(&[TaskProgress::Running, TaskProgress::Queued]));
    let run = record.header.id.clone();
    match (&at_work[..], &left[..]) {
        ([only], _) | (_, [only]) => Ok(*only),
        (_, []) => bail!(AppFault::NotLive { run }),
        _ => bail!(AppFault::SendToWhich {
            run,
            ids: some_of(left.iter().map(|key| state.id(*key)))
        }),
    }
}

pub(super) fn give(record: &Record, order: &Order) -> io::Result<UnixStream> {
    let mut run = record.connect()?;
    run.set_write_timeout(Some(PATIENCE))?;
    run.write_all(&[&serde_json::to_vec(order)?[..], b"\n"].concat())?;
    Ok(run)
}

fn ask(record: &Record, order: &Order) -> Result<Receipt> {
    let answered = give(record, order).and_then(|run| {
        let mut line = String::new();
        run.set_read_timeout(Some(PATIENCE))?;
        BufReader::new(run).read_line(&mut line).map(|_| line)
    });
    let run = record.header.id.clone();
    match answered {
        Ok(line) => serde_json::from_str(&line).ok().or_fault(|| AppFault::NotLive { run }),
        Err(_) if !record.is_running() => bail!(AppFault::NotLive { run }),
        Err(error) => Err(AppFault::Unreachable { run }.caused_by(error)),
    }
}

/// Fails if the order was refused.
fn is_queued(receipt: Receipt, record: &Record, id: &str) -> Result<bool> {
    let (run, id) = (record.header.id.clone(), id.to_owned());
    match receipt {
        Receipt::Taken => Ok(false),
        Receipt::Queued => Ok(true),
        Receipt::TaskIsOver => bail!(AppFault::TaskIsOver { run, id }),
        Receipt::NoTaskYet => bail!(AppFault::NoTaskYet { id }),
    }
}
