//! `runs diff`, `runs apply` and `runs restore`.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, ensure};
use indexmap::IndexSet;

use super::blocking::{with_git, with_signals_held};
use super::ending::Ending;
use super::fault::AppFault;
use super::recorded;
use super::recover::locate;
use crate::config::Home;
use crate::engine::{Ledger, State};
use crate::model::{FileChange, Mode};
use crate::report::{console, forms, harmless};
use crate::store::{Fact, Patch, Record, Stored};
use crate::support::fault::Fault;
use crate::support::fault::OrFault;
use crate::support::fault::Wording;
use crate::support::repository;
use crate::workspace::{self, Applied, Checkpoint, Misfit, Pile, Pins, Unsettled, Written};

pub(crate) fn diff(run: Option<&str>, tasks: &[String], is_summary: bool) -> Result<Ending> {
    let record = find_with_changes(run)?;
    let state = recorded::read(&record)?;
    if let (Some(snapshot), []) = (state.checkpoint.clone(), tasks) {
        let run = record.header.id.clone();
        let changes = with_git(move || Checkpoint { run: &run, snapshot: &snapshot }.changes())?;
        if is_summary {
            console::print(&format!(
                "{}{}\n",
                forms::file_list(&changes.files),
                forms::diffstat(&changes.files)
            ))?;
        } else {
            console::print_exact(&changes.patch)?;
        }
        if state.base.is_none() {
            return Ok(Ending::Success);
        }
    }
    let patches = select(&record, &state, tasks)?;
    if is_summary {
        return print_summary(&state, &patches).map(|()| Ending::Success);
    }
    if patches.is_empty() {
        console::note("No files were changed.");
    }
    let folder = record.files(recorded::secrets(&record)?);
    for patch in patches {
        let id = maker(&state, patch);
        // Git ignores text between patches.
        if tasks.len() != 1 {
            console::print(&format!(
                "# {}: {}\n",
                harmless::line(&id),
                forms::diffstat(&patch.changes)
            ))?;
        }
        let (content, masks) = folder.shown_patch(patch)?;
        console::print_exact(&content)?;
        if !masks.is_empty() {
            console::warning(&format!(
                "the patch of {id} has {} in place of a key; apply it with `subagent runs apply`, which puts the key back",
                masks.join(", ")
            ));
        }
    }
    Ok(Ending::Success)
}

fn maker(state: &State, patch: &Patch) -> String {
    let own = || match state.winner(patch.by) {
        Some(winner) => format!("task {} (picked {})", state.id(patch.by), state.id(winner)),
        None if state.graph.task(patch.by).is_in_contest() => {
            format!("candidate {}", state.id(patch.by))
        }
        None => format!("task {}", state.id(patch.by)),
    };
    patch.from_run.as_ref().map_or_else(own, |run| format!("run {run}"))
}

fn print_summary(state: &State, patches: &[&Patch]) -> Result<()> {
    let mut text = String::new();
    for patch in patches {
        let id = harmless::line(&maker(state, patch));
        text += &format!("{id}\n{}", forms::file_list(&patch.changes));
    }
    // The candidates' changes are instead of each other, and do not add up.
    let is_rival = |patch: &Patch| patches.len() > 1 && state.graph.task(patch.by).is_in_contest();
    if patches.iter().any(|patch| is_rival(patch)) {
        text += "Without the candidates: ";
    }
    let all =
        FileChange::sum(patches.iter().filter(|it| !is_rival(it)).flat_map(|patch| &patch.changes));
    console::print(&format!("{text}{}\n", forms::diffstat(&all)))
}

pub(crate) fn apply(run: Option<&str>, tasks: &[String], skips_conflicts: bool) -> Result<Ending> {
    let mut record = find_with_changes(run)?;
    let mut ledger = recorded::reopen(&mut record)?;
    let Ledger { journal, state } = &ledger;
    let (root, id) = (record.header.project.clone(), &record.header.id);
    let mut patches = select(&record, state, tasks)?;
    if tasks.is_empty() {
        ensure!(
            !state.graph.is_eval() || patches.is_empty(),
            AppFault::ApplyOfEval { id: id.clone() }
        );
        let all = std::mem::replace(&mut patches, state.succeeded_patches());
        let has_failed = |key| {
            let pick = state.graph.pick_of(key);
            !state.task(pick).success.as_ref().is_some_and(Stored::is_done)
        };
        let failed = all.iter().filter(|patch| has_failed(patch.by) && !patches.contains(patch));
        for key in failed.map(|patch| patch.by).collect::<IndexSet<_>>() {
            let task = state.id(key);
            let fate = if state.graph.task(key).is_in_contest() {
                "was not picked"
            } else {
                "did not succeed"
            };
            console::warning(&format!(
                "task {task} {fate}, so its changes are left out; take them with `subagent runs apply {id} {task}`"
            ));
        }
        if !all.is_empty() && patches.is_empty() {
            console::error(&Wording::of_fault(&AppFault::NoSuccessToApply));
            return Ok(Ending::Failure);
        }
    }
    let read = |patch: &&Patch| Ok((state.id(patch.by), journal.folder.read_patch(patch)?));
    let has_gone_on = state.graph.mode == Mode::Chain && state.starts > 1 && tasks.is_empty();
    let taken = taken_before(&root, &patches, has_gone_on);
    if let Some(last) = patches[..taken].last().map(|patch| harmless::line(&maker(state, patch))) {
        console::note(&format!("The changes up to {last} were applied before, and are left out."));
    }
    let piles = patches[taken..].chunk_by(|below, patch| patch.on.as_ref() == Some(&below.file));
    let piles: Vec<Pile> =
        piles.map(|pile| pile.iter().map(read).collect()).collect::<Result<_>>()?;
    let pins = Pins::of(&root, id);
    let (_held, applied) = with_signals_held(move |may_write| {
        workspace::apply(&root, &pins, &piles, skips_conflicts, may_write)
    })?;
    let (written, misfits) = match applied {
        Ok(outcome) => outcome,
        Err(error) => {
            let mut wording = Wording::of(&explain(error, "applied"));
            wording.hints.extend((!skips_conflicts).then(|| format!("You can apply what fits with --skip-conflicts, choose tasks with `subagent runs apply {id} TASK`, or merge by hand from `subagent runs diff {id} TASK`.")));
            console::error(&wording);
            return Ok(Ending::Failure);
        }
    };
    let fits = |patch: &&&Patch| misfits.iter().all(|misfit| misfit.task != state.id(patch.by));
    let patches = patches.iter().filter(fits).map(|patch| patch.file.clone()).collect();
    if let Some(Written { saved_as, .. }) = &written {
        ledger.record(None, Fact::Applied { saved_as: saved_as.clone(), patches });
    }
    console::print(&match written {
        None => format!("Applied: {}.\n", forms::diffstat(&[])),
        Some(Written { files, saved_as }) => format!(
            "Applied: {}.\nThe state before is saved as {saved_as}; go back with `subagent runs apply --undo`.\n",
            forms::diffstat(&files)
        ),
    })?;
    let ending = Ending::failure_if(!misfits.is_empty());
    for Misfit { task, reason } in misfits {
        console::error(&Wording::of(
            &AppFault::LeftOut { run: id.clone(), task }.caused_by(reason),
        ));
    }
    Ok(ending)
}

/// How many of the patches of a reply, or of a chain that `has_gone_on`, an earlier apply has taken,
/// and not been undone since.
fn taken_before(root: &Path, patches: &[&Patch], has_gone_on: bool) -> usize {
    if !has_gone_on && patches.iter().all(|patch| patch.from_run.is_none()) {
        return 0;
    }
    let files_of = |applied: Applied| {
        let record = Record::open(&Home::locate().ok()?.runs().join(&applied.run)).ok()?;
        recorded::read(&record).ok()?.applied.remove(&applied.before)
    };
    let taken: HashSet<_> =
        Applied::all(root).into_iter().flatten().filter_map(files_of).flatten().collect();
    // With nothing new, the same is asked for again, as after the user has reverted it by hand.
    let has_news = has_gone_on && patches.iter().any(|patch| !taken.contains(&patch.file));
    let is_taken =
        |patch: &&Patch| (has_news || patch.from_run.is_some()) && taken.contains(&patch.file);
    patches.iter().copied().take_while(is_taken).count()
}

/// Takes back the last apply of this run, or of any in this project.
pub(crate) fn undo_apply(run: Option<&str>) -> Result<Ending> {
    let (home, root) = locate()?;
    let chosen =
        run.map(|run| find_with_changes(Some(run))).transpose()?.map(|record| record.header);
    let root = chosen.as_ref().map_or(root, |header| header.project.clone());
    // The user's other worktrees share the refs, and are projects of their own.
    let is_meant = |applied: &Applied| match &chosen {
        Some(header) => header.id == applied.run,
        None => Record::find(&home, &root, Some(&applied.run))
            .is_ok_and(|record| record.header.project == root),
    };
    let all = if repository::is_root(&root) { Applied::all(&root)? } else { Vec::new() };
    let applied = all.into_iter().find(is_meant).or_fault(|| AppFault::NoApply)?;
    let id = applied.run.clone();
    let (_held, undone) =
        with_signals_held(move |may_write| workspace::undo(&root, &applied, may_write))?;
    console::print(&match undone {
        Ok(None) => format!("The changes of run {id} are gone already.\n"),
        Ok(Some(Written { files, saved_as })) => format!(
            "Took back the apply of run {id}: {}.\nThe state before is saved as {saved_as}.\n",
            forms::diffstat(&files)
        ),
        Err(error) => {
            console::error(&Wording::of(&explain(error, "taken back")));
            return Ok(Ending::Failure);
        }
    })?;
    Ok(Ending::Success)
}

pub(crate) fn restore(run: Option<&str>, undo: bool) -> Result<Ending> {
    let mut record = find(run)?;
    let mut ledger = recorded::reopen(&mut record)?;
    let run = record.header.id;
    let snapshot =
        ledger.state.checkpoint.clone().or_fault(|| match &ledger.state.graph.parent {
            Some(parent) => AppFault::ReplyWithoutCheckpoint {
                run: run.clone(),
                parent: parent.task.run_id.clone(),
            },
            None => AppFault::NoCheckpoint { run: run.clone() },
        })?;
    let id = run.clone();
    let (_held, restored) = with_signals_held(move |may_write| {
        Checkpoint { run: &id, snapshot: &snapshot }.restore(undo, may_write)
    })?;
    let Some(Written { files, saved_as }) = restored.map_err(|error| explain(error, "restored"))?
    else {
        console::print("Nothing to restore: the working tree is already in that state.\n")?;
        return Ok(Ending::Success);
    };
    ledger.record(None, Fact::Restored { undo });
    console::print(&format!(
        "Restored: {}.\nThe state before is saved as {saved_as}; get it back with `subagent runs restore {run} --undo`.\n",
        forms::diffstat(&files)
    ))?;
    Ok(Ending::Success)
}

fn find(run: Option<&str>) -> Result<Record> {
    let (home, root) = locate()?;
    Record::find(&home, &root, run)
}

/// The same, except that the latest run is the latest that was isolated or checkpointed.
fn find_with_changes(run: Option<&str>) -> Result<Record> {
    let (home, root) = locate()?;
    let keeps_changes = |record: &Record| {
        recorded::read(record).is_ok_and(|state| state.base.is_some() || state.checkpoint.is_some())
    };
    let latest = Record::of_project(&home, &root)?.find(keeps_changes);
    let Some(name) = run.filter(|_| !Record::means_latest(run)) else {
        return latest.map_or_else(|| Record::find(&home, &root, run), Ok);
    };
    recorded::find_named(&home, &root, name, latest.as_ref())
}

/// The patches of these tasks, or of all, in input order.
fn select<'a>(record: &Record, state: &'a State, tasks: &[String]) -> Result<Vec<&'a Patch>> {
    let id = &record.header.id;
    ensure!(state.base.is_some(), AppFault::NotIsolated { id: id.clone() });
    let key = |task: &String| recorded::task(record, state, task);
    let keys: Vec<_> = tasks.iter().map(key).collect::<Result<_>>()?;
    let mut patches = state.all_patches();
    // A winner's changes are there again as those of its pick.
    patches.retain(|patch| {
        if keys.is_empty() { !state.has_won(patch.by) } else { keys.contains(&patch.by) }
    });
    Ok(patches)
}

fn explain(error: anyhow::Error, done: &'static str) -> anyhow::Error {
    if error.is::<Unsettled>() {
        AppFault::PartlyWritten { done }.caused_by(error)
    } else {
        AppFault::NothingWritten { done }.caused_by(error)
    }
}
