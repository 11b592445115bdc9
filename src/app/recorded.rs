//! Opens the record of an earlier run.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::fault::AppFault;
use crate::config::Home;
use crate::engine::{Ledger, State};
use crate::model::{Key, Mode, is_round_of};
use crate::report::console;
use crate::store::{Journal, Record};
use crate::support::fault::{OrFault, Wording};
use crate::support::secrets::Secrets;
use crate::support::text::suggest;

/// For a command that takes a run and then a task.
pub(super) fn find(home: &Home, root: &Path, run: Option<&str>) -> Result<Record> {
    let Some(name) = run.filter(|_| !Record::means_latest(run)) else {
        return Record::find(home, root, run);
    };
    find_named(home, root, name, Record::of_project(home, root)?.next().as_ref())
}

/// Refuses the id of a task of `latest`, since `2` is also the start of every run's id.
pub(super) fn find_named(
    home: &Home,
    root: &Path,
    name: &str,
    latest: Option<&Record>,
) -> Result<Record> {
    let found = Record::find(home, root, Some(name));
    let is_label = found.as_ref().is_ok_and(|record| record.header.label.as_deref() == Some(name));
    let has_task = |record| read(record).is_ok_and(|state| state.find(name).is_some());
    ensure!(
        is_label || !latest.is_some_and(has_task),
        AppFault::TaskForRun { task: name.to_owned() }
    );
    found
}

pub(super) fn task(record: &Record, state: &State, task: &str) -> Result<Key> {
    state.find(task).or_fault(|| {
        let ids: Vec<_> = state.keys().map(|key| state.id(key)).collect();
        AppFault::UnknownTask {
            id: record.header.id.clone(),
            task: task.to_owned(),
            suggestion: suggest(task, ids.iter().map(String::as_str)),
        }
    })
}

/// One task, or those of a step in all its rounds, of a contest or of an eval's case.
pub(super) fn tasks(record: &Record, state: &State, id: &str) -> Result<Vec<Key>> {
    let is_member = |key: &Key| {
        let node = &state.graph.nodes[key.node];
        let is_round = node.turn.is_some() && is_round_of(&node.id, id);
        let pick = state.graph.contest(*key).map(|contest| &*state.graph.task(contest.pick()).id);
        let task = state.graph.task(*key);
        let is_of_case = task.extras().cell.is_some() && is_round_of(&task.id, id);
        pick == Some(id)
            || is_of_case
            || (state.graph.mode == Mode::Chain && (node.id == id || is_round))
    };
    let members: Vec<_> = state.keys().filter(is_member).collect();
    if members.is_empty() { Ok(vec![task(record, state, id)?]) } else { Ok(members) }
}

/// The run as it is stored, with its masks.
pub(super) fn read(record: &Record) -> Result<State> {
    let secrets = Secrets::default();
    Ok(State::replay(Arc::new(record.graph(&secrets)?), record.entries(&secrets)?))
}

/// The same for the user's eyes, with a warning if it is not whole.
pub(super) fn read_to_show(record: &Record) -> Result<State> {
    let state = read(record)?;
    doubt(record, &state).inspect(|doubt| console::warning(doubt));
    Ok(state)
}

/// The runs that are wanted, newest first, with a warning for each that cannot be read whole.
pub(super) fn all(
    home: &Home,
    is_wanted: impl Fn(&Record) -> bool,
) -> Result<impl Iterator<Item = (Record, State)>> {
    Ok(Record::folders(home)?.filter_map(move |folder| {
        let open = |record: Record| {
            is_wanted(&record).then(|| Ok((read_to_show(&record)?, record))).transpose()
        };
        let opened = Record::open(&folder).and_then(open);
        let (state, record) = opened
            .inspect_err(|error| console::warning(&Wording::of(error).to_string()))
            .ok()??;
        Some((record, state))
    }))
}

/// The keys in the environment, and those that the run's graph names.
pub(super) fn secrets(record: &Record) -> Result<Secrets> {
    Ok(record.graph(&Secrets::from_environment())?.secrets())
}

/// Takes the sole right to add to a run that is not going on.
pub(super) fn reopen(record: &mut Record) -> Result<Ledger> {
    let lock = record.lock()?;
    let journal = Journal::reopen(lock, record.files(secrets(record)?))?;
    Ok(Ledger { journal, state: read(record)? })
}

/// A warning for a record that does not tell all that happened.
pub(super) fn doubt(record: &Record, state: &State) -> Option<String> {
    let reason = match (record.has_gaps(), state.has_holes) {
        (true, _) => "could not be written to its end",
        (_, true) => "has lines that cannot be read",
        _ => return None,
    };
    let id = &record.header.id;
    Some(format!(
        "the record of run {id} {reason}, so more may have been done and spent than it shows"
    ))
}
