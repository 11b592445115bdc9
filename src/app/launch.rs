//! From a checked graph to a run with its record, for every caller.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::fault::AppFault;
use super::recover::recover;
use crate::config::Home;
use crate::engine::{Control, Errands, Ledger, Purpose, Runtime, State, stores};
use crate::model::{Graph, StepKind};
use crate::report::Files;
use crate::store::{Fact, Journal, Patch, RunFolder};
use crate::support::repository;
use crate::workspace::{Checkpoint, Detail, Snapshot};

#[derive(Clone, Copy)]
pub(crate) struct Recording {
    pub(crate) is_on: bool,
    pub(crate) keeps_raw: bool,
}

pub(super) enum Origin {
    New(Recording),
    /// A reply to an isolated task.
    Heir(Recording, Box<Inheritance>),
    Resumed(Box<Ledger>),
}

/// The tree that a task has left, and the record that holds its patches.
pub(super) struct Inheritance {
    pub(super) base: Snapshot,
    pub(super) patches: Vec<Patch>,
    pub(super) folder: RunFolder,
}

impl Origin {
    pub(super) fn new(recording: Recording, inheritance: Option<Inheritance>) -> Self {
        inheritance.map_or(Self::New(recording), |tree| Self::Heir(recording, Box::new(tree)))
    }
}

/// Makes or takes the run's ledger, and sees to it that the state of the user's files is in it
/// before any task starts, where the run needs that.
pub(super) async fn open(
    graph: &Arc<Graph>,
    origin: Origin,
    (home, reports): (&Home, &Files),
    (runtime, control): (&Runtime, &Control),
) -> Result<Ledger> {
    let errands = Errands::of_run(graph, runtime, control);
    let mut ledger = open_ledger(graph, origin, home, errands).await?;
    let compares = !graph.isolates() && graph.looks_at_files();
    if compares || graph.caches() {
        let mut paths = own_files(graph, home, reports);
        paths.retain(|path| !ledger.state.own_files.contains(path));
        if !paths.is_empty() {
            ledger.record(None, Fact::OwnFiles { paths });
        }
    }
    if compares {
        Box::pin(compare_tree(&mut ledger, errands)).await?;
    }
    Ok(ledger)
}

/// What a run writes in its project by itself.
pub(super) fn own_files(graph: &Graph, home: &Home, reports: &Files) -> Vec<PathBuf> {
    let paths = reports.paths().into_iter().chain(stores(graph, home));
    paths.filter(|path| path.starts_with(&graph.root) && *path != graph.root).collect()
}

/// Notes the files that the first step finds. On a resume, approvals and tests no longer hold if they
/// are not as the run left them. After a kill that is not known, so an approval needs those that it showed.
async fn compare_tree(ledger: &mut Ledger, errands: Errands<'_>) -> Result<()> {
    let (state, graph) = (&ledger.state, &ledger.state.graph);
    let shows_changes = graph.has(StepKind::Approve) || graph.reads_diff();
    let is_first = shows_changes && state.tree_found.is_none() && repository::is_root(&graph.root);
    let mut outdated = state.approvals_in_use();
    outdated.extend(state.tree_left.iter().flat_map(|_| state.latest_readings()));
    if !is_first && outdated.is_empty() {
        return Ok(());
    }
    let files = state.working_tree();
    let sight = errands.run(Purpose::Preparing, move || files.look(None, Detail::None)).await;
    let tree = sight.context("cannot look at the files")?.tree;
    outdated.retain(|key| state.tree_left.as_ref().or(state.tree_shown(*key)) != tree.as_ref());
    for key in outdated {
        ledger.record(Some(key), Fact::AnswerDropped);
    }
    if let Some(tree) = tree.filter(|_| is_first) {
        ledger.record(None, Fact::TreeFound { tree });
    }
    Ok(())
}

async fn open_ledger(
    graph: &Arc<Graph>,
    origin: Origin,
    home: &Home,
    errands: Errands<'_>,
) -> Result<Ledger> {
    let is_heir = matches!(origin, Origin::Heir(..));
    let (has_base, has_checkpoint) = match &origin {
        Origin::New(_) | Origin::Heir(..) => {
            recover(home, &errands.runtime.supervisor).await;
            (is_heir, false)
        }
        Origin::Resumed(ledger) => (ledger.state.base.is_some(), ledger.state.checkpoint.is_some()),
    };
    let (needs_base, needs_checkpoint) =
        (graph.isolates() && !has_base, graph.checkpoint && !has_checkpoint);
    // A start that came to its end has compared the user's files, who may have worked on them since.
    let starts_afresh = match &origin {
        Origin::Resumed(ledger) => has_base && ledger.state.ending.is_some(),
        _ => is_heir,
    };
    let mut snapshot = None;
    if needs_base || needs_checkpoint || starts_afresh {
        home.hide_from_git();
        let root = graph.root.clone();
        let taken = errands.run(Purpose::Preparing, move || Snapshot::take(&root)).await;
        let what = if needs_checkpoint { "take a checkpoint" } else { "isolate the tasks" };
        snapshot = Some(taken.with_context(|| format!("cannot {what}"))?);
    }
    let mut ledger = match origin {
        Origin::Resumed(ledger) => *ledger,
        Origin::New(recording) => create(graph, recording, home),
        Origin::Heir(recording, inheritance) => {
            let mut ledger = create(graph, recording, home);
            ensure_recorded(&mut ledger)?;
            for patch in &inheritance.patches {
                let patch = ledger.journal.folder.inherit(&inheritance.folder, patch)?;
                ledger.record(None, Fact::Inherited(patch));
            }
            ledger.record(None, Fact::Base(inheritance.base));
            ledger
        }
    };
    // A file system may take no socket. That matters only to a run that is to be detached.
    let _ = ledger.journal.listen();
    let Some(snapshot) = snapshot else { return Ok(ledger) };
    if needs_checkpoint && ledger.journal.is_recording() {
        let (run, kept) = (ledger.journal.folder.id.clone(), snapshot.clone());
        errands
            .run(Purpose::Preparing, move || Checkpoint { run: &run, snapshot: &kept }.keep())
            .await?;
        ledger.record(None, Fact::Checkpoint(snapshot.clone()));
    }
    if needs_base {
        ledger.record(None, Fact::Base(snapshot));
    } else if starts_afresh {
        ledger.record(None, Fact::UsersFiles(snapshot));
    }
    ensure_recorded(&mut ledger).map(|()| ledger)
}

fn create(graph: &Arc<Graph>, Recording { is_on, keeps_raw }: Recording, home: &Home) -> Ledger {
    let mut folder = RunFolder::new(graph.secrets());
    folder.keeps_raw = keeps_raw;
    let journal = if is_on { Journal::create(home, graph, folder) } else { Journal::off(folder) };
    Ledger { journal, state: State::new(Arc::clone(graph)) }
}

fn ensure_recorded(ledger: &mut Ledger) -> Result<()> {
    ledger
        .journal
        .take_problem()
        .map_or(Ok(()), |problem| bail!(AppFault::RecordNeeded { problem }))
}
