//! `reply`: a new run that goes on from a task of an earlier one.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::fault::AppFault;
use super::launch::Inheritance;
use super::{recorded, revive};
use crate::backend::is_writer;
use crate::engine::{RunState, State, TaskProgress};
use crate::input::Draft;
use crate::model::{Contest, Graph, Key, Mode, Parent, TaskRef};
use crate::resolve::{Options, reply_to};
use crate::setup::Setup;
use crate::store::Record;
use crate::support::fault::OrFault;
use crate::support::text::some_of;

/// A reply's graph, warnings about it, and the tree that it starts from.
pub(super) struct Planned {
    pub(super) graph: Graph,
    pub(super) warnings: Vec<String>,
    pub(super) inheritance: Option<Inheritance>,
}

pub(super) fn plan(
    record: &Record,
    task: Option<&str>,
    setup: &Setup,
    options: &Options,
    message: Draft,
) -> Result<Planned> {
    let stored = recorded::read(record)?;
    let key =
        task.map_or_else(|| last_task(record, &stored), |id| recorded::task(record, &stored, id))?;
    let key = stored.speaker(key);
    let task = TaskRef { run_id: record.header.id.clone(), id: stored.id(key) };
    let (run, id) = (task.run_id.clone(), task.id.clone());
    ensure!(stored.graph.spec(key).kind.is_agent(), AppFault::NotAnAgent { id });
    let is_over = stored.task(key).progress == TaskProgress::Settled;
    ensure!(
        is_over || RunState::of(&stored, record) != RunState::Running,
        AppFault::ReplyToRunning { run, id }
    );

    let graph = revive::read(record)?;
    let folder = record.files(graph.secrets());
    let state = State::reopen(Arc::new(graph), record.entries(&folder.secrets)?, Some(key));
    let thread = state.pasts.get(&key).map(|past| &past.thread).filter(|thread| thread.has_reply());
    let thread =
        thread.or_fault(|| AppFault::NoConversation { run: run.clone(), id: id.clone() })?;
    let continued = state.parent_of(key);
    let before = continued.as_ref().or(state.graph.parent.as_ref()).map_or("", |it| &it.retold);
    let (session, retold) = (thread.session.clone(), thread.retold_whole(before));

    let mut warnings = Vec::from_iter(recorded::doubt(record, &state));
    let inheritance = match state.base.clone().filter(|_| state.graph.tree(key).is_some()) {
        Some(base) => {
            // An apply knows a winner's changes as those of its pick.
            let pick = state.graph.contest(key).filter(|_| state.has_won(key)).map(Contest::pick);
            let patches = pick.and_then(|pick| state.patches_after(pick));
            let patches = patches
                .or_else(|| state.patches_after(key))
                .or_fault(|| AppFault::EditsNotSaved { run, id })?;
            patches.iter().try_for_each(|patch| folder.read_patch(patch).map(drop))?;
            Some(Inheritance { base, patches, folder })
        }
        None if state.is_restored && is_writer(state.graph.spec(key)) => {
            warnings.push(format!(
                "`runs restore` took back the edits of run {run}, and the agent does not know that"
            ));
            None
        }
        None => None,
    };
    let parent =
        Parent { task, session, retold, is_isolated: inheritance.is_some(), skipped_check: None };
    let (mut graph, more) = reply_to(
        revive::read(record)?,
        (key, state.spec_index(key), parent),
        (setup, options),
        message,
    )?;
    warnings.extend(more);
    warnings.extend(revive::revive(&mut graph, setup, (&options.settings, options.limits))?);
    Ok(Planned { graph, warnings, inheritance })
}

/// The run's only task, or the last agent of a chain that has started.
fn last_task(record: &Record, state: &State) -> Result<Key> {
    let is_undecided =
        |key| state.graph.contest(key).is_some_and(|it| state.winner(it.pick()).is_none());
    let is_offered = |key: &Key| state.graph.task(*key).is_in_contest() == is_undecided(*key);
    let keys: Vec<_> = state.keys().filter(is_offered).map(|key| state.speaker(key)).collect();
    let has_started = |key: Key| {
        let task = state.task(key);
        task.attempts > 0 || task.result.as_ref().is_some_and(|result| result.is_cached)
    };
    let started =
        keys.iter().rfind(|key| has_started(**key) && state.graph.spec(**key).kind.is_agent());
    match (&keys[..], started) {
        ([only], _) => Ok(*only),
        (_, Some(last))
            if state.graph.mode == Mode::Chain
                && (state.nodes[last.node].width == 1 || state.has_won(*last)) =>
        {
            Ok(*last)
        }
        _ => bail!(AppFault::WhichTask {
            run: record.header.id.clone(),
            ids: some_of(keys.iter().map(|key| state.id(*key)))
        }),
    }
}
