//! `resume`: runs what an earlier start of a run has left undone.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;

use super::drive::{Drive, Output};
use super::ending::Ending;
use super::fault::AppFault;
use super::launch::Origin;
use super::recorded;
use super::recover::recover_now;
use super::replan::{Replanned, replan};
use super::revive;
use crate::agent::{Scope, Tool};
use crate::backend::is_writer;
use crate::config::{Home, Limits, Project, Settings};
use crate::engine::{Carry, Ledger, RunState, State};
use crate::model::{Key, Mode, Spec, is_round_of};
use crate::resolve::{Preflight, amendment};
use crate::setup::Setup;
use crate::store::{Decision, Fact, Journal, Record};
use crate::support::fault::OrFault;
use crate::support::text::some_of;

pub(crate) struct ResumeRequest {
    pub(crate) run: Option<String>,
    /// The run is planned again from it.
    pub(crate) file: Option<PathBuf>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) trust: bool,
    pub(crate) keep_raw: bool,
    /// No task goes on in its earlier conversation.
    pub(crate) fresh: bool,
    /// The answers to approvals, by the id of their step.
    pub(crate) decisions: Vec<(String, Decision)>,
    /// This and the next go over what the run had.
    pub(crate) settings: Settings,
    pub(crate) limits: Limits,
    pub(crate) output: Output,
}

impl ResumeRequest {
    pub(crate) fn resume(&self) -> Result<Ending> {
        let home = Home::locate()?;
        recover_now(&home)?;
        let root = Project::locate(self.cwd.as_deref())?.root;
        let mut record = match (&self.run, &self.file) {
            (Some(id), _) => Record::find(&home, &root, Some(id))?,
            (None, Some(file)) => latest_for_file(&home, &root, file)?,
            (None, None) => latest_unfinished(&home, &root)?,
        };
        let mut lock = record.lock()?;
        ensure!(!record.has_gaps(), AppFault::RecordHasGaps { id: record.header.id.clone() });
        let graph = revive::read(&record)?;
        let mut setup = Setup::load(Some(&graph.root), Scope::Both, &[])?;
        setup.trusted_once = self.trust;
        let check = |mut graph, mut warnings: Vec<_>| {
            warnings.extend(revive::revive(&mut graph, &setup, (&self.settings, self.limits))?);
            Drive::new(Preflight::new(&setup).check(graph, warnings)?, &home, &self.output)
        };
        // Whoever waits for the old journal must not get it.
        let mut _old_lock = None;
        let mut drive = if self.file.is_some() || amendment(&self.settings).is_some() {
            let secrets = graph.secrets();
            let old = State::replay(Arc::new(graph), record.entries(&secrets)?);
            let Replanned { graph, carry, recipe, mut warnings } =
                replan(&old, self.file.as_deref(), (&self.settings, &setup))?;
            warnings.extend(recorded::doubt(&record, &old));
            warnings.extend(self.losses(&old, &carry, &record.header.id)?);
            let drive = check(graph.duplicate()?, warnings)?;
            let mut more = vec![Fact::Replanned { from_file: self.file.is_some() }];
            more.extend(recipe.map(|it| Fact::Planned { recipe: Box::new(it) }));
            let carried = || {
                let recorded = record.entries(&secrets)?.map(|it| it.0);
                anyhow::Ok(carry.entries((&old, &graph, &record.header.id), recorded, more.clone()))
            };
            if !self.decisions.is_empty() {
                let entries = carried()?.map(|entry| (entry, None));
                self.decisions_by_key(&State::replay(Arc::clone(&drive.graph), entries))?;
            }
            let new_lock = record.replace_journal(
                &graph,
                carried()?,
                &secrets.with(&drive.graph.secrets()),
            )?;
            _old_lock = Some(std::mem::replace(&mut lock, new_lock));
            drive
        } else {
            check(graph, Vec::new())?
        };

        let mut folder = record.files(drive.graph.secrets());
        folder.keeps_raw = self.keep_raw;
        let state = State::reopen(Arc::clone(&drive.graph), record.entries(&folder.secrets)?, None);
        let has_tree =
            state.graph.parent.as_ref().is_none_or(|it| !it.is_isolated || state.base.is_some());
        ensure!(has_tree, AppFault::ReplyNotBegun { id: record.header.id.clone() });
        let decisions = self.decisions_by_key(&state)?;
        let mut ledger = Ledger { journal: Journal::reopen(lock, folder)?, state };
        ledger.journal.try_room().or_fault(|| AppFault::NoRoom { id: record.header.id.clone() })?;
        drive.warnings.extend(recorded::doubt(&record, &ledger.state));
        if ledger.state.is_restored {
            for key in editing_tasks(&ledger.state)? {
                ledger.record(Some(key), Fact::AnswerDropped);
            }
            drive.warnings.push(
                "`runs restore` took back this run's edits, so the tasks that made them run again"
                    .to_owned(),
            );
        }
        for key in self.dropped_conversations(&ledger.state) {
            ledger.record(Some(key), Fact::ConversationDropped);
        }
        for (key, decision) in decisions {
            ledger.record(Some(key), Fact::Decided(decision.clone()));
        }
        drive.run(Origin::Resumed(Box::new(ledger))).map(|(_, ending)| ending)
    }

    /// Warns of the finished work that the new plan has no use for. A run that was only guessed at must keep some.
    fn losses(&self, old: &State, carry: &Carry, id: &str) -> Result<Vec<String>> {
        let done: Vec<_> = old.keys().filter(|key| old.task(*key).success.is_some()).collect();
        let Some(file) = &self.file else {
            // An eval's answers are all judged again.
            let is_left = |key| {
                old.graph.spec(key).kind.is_agent()
                    && (old.task(key).success.is_none() || old.graph.is_eval())
            };
            let idle = "no agent's task is left, so the flags for agents apply to none";
            let for_agents = Settings {
                sandbox: None,
                allow_network: None,
                writable: None,
                ..self.settings.clone()
            };
            let is_idle = amendment(&for_agents).is_some() && !old.keys().any(is_left);
            return Ok(Vec::from_iter(is_idle.then(|| idle.to_owned())));
        };
        let is_outdone = |key: &Key| carry.outdoes(&old.graph, *key);
        let is_meant = self.run.is_some() || is_from(old, file);
        ensure!(
            is_meant || !done.iter().all(is_outdone),
            AppFault::OtherPlan { id: id.to_owned(), file: file.clone() }
        );
        let gone = done.iter().filter(|key| carry.lacks(&old.graph, **key));
        let writers = editing_tasks(old)?.into_iter().filter(is_outdone);
        let told = [
            (
                some_of(gone.map(|key| old.id(*key))),
                format!("run {id} loses the answers of tasks that the file no longer has"),
            ),
            (
                some_of(writers.map(|key| old.id(key))),
                "your files keep the edits of tasks that are changed or gone".to_owned(),
            ),
        ];
        Ok(told
            .iter()
            .filter(|(ids, _)| !ids.is_empty())
            .map(|(ids, what)| format!("{what}: {ids}"))
            .collect())
    }

    /// Only an approval that has been shown can be answered. In a loop, its round may be left out.
    fn decisions_by_key(&self, state: &State) -> Result<IndexMap<Key, &Decision>> {
        let open: Vec<_> = state
            .keys()
            .filter(|key| state.takes_decision(*key))
            .map(|key| (state.id(key), key))
            .collect();
        let mut decisions = IndexMap::new();
        for (id, decision) in &self.decisions {
            let is_round = |(own, _): &&(String, Key)| is_round_of(own, id);
            let found =
                open.iter().find(|(own, _)| own == id).or_else(|| open.iter().rfind(is_round));
            let (_, key) = found.or_fault(|| {
                let (id, waiting) = (id.clone(), open.iter().map(|(id, _)| id.clone()).collect());
                if open.is_empty() {
                    AppFault::NothingWaits { id }
                } else {
                    AppFault::NotWaiting { id, waiting }
                }
            })?;
            ensure!(
                decisions.insert(*key, decision).is_none(),
                AppFault::DecidedTwice { id: id.clone() }
            );
        }
        Ok(decisions)
    }

    /// After a restore, a writer's conversation tells of edits that are gone.
    fn dropped_conversations(&self, state: &State) -> Vec<Key> {
        let is_undone = |spec: &Spec| state.is_restored && !spec.isolate && is_writer(spec);
        let open =
            state.keys().filter(|key| state.can_go_on(*key) && state.task(*key).answer.is_none());
        open.filter(|key| self.fresh || is_undone(state.graph.spec(*key))).collect()
    }
}

/// The latest run that was planned from the file, or else the latest that could be. It may have succeeded.
fn latest_for_file(home: &Home, root: &Path, file: &Path) -> Result<Record> {
    const RUNS_READ: usize = 20;
    let records =
        Record::of_project(home, root)?.filter(|record| record.header.mode != Mode::Single);
    let mut records: Vec<_> = records.take(RUNS_READ).collect();
    let is_from_it = |record: &Record| recorded::read(record).is_ok_and(|it| is_from(&it, file));
    ensure!(!records.is_empty(), AppFault::NothingToResume);
    Ok(records.swap_remove(records.iter().position(is_from_it).unwrap_or(0)))
}

fn is_from(state: &State, file: &Path) -> bool {
    let planned_from = state.recipe.as_ref().and_then(|recipe| recipe.file.as_ref());
    planned_from.is_some_and(|own| file.canonicalize().is_ok_and(|file| file == *own))
}

/// A run that is still going is returned too, so that it is refused and not silently passed over.
fn latest_unfinished(home: &Home, root: &Path) -> Result<Record> {
    let mut replies = Vec::new();
    for record in Record::of_project(home, root)? {
        let Ok(state) = recorded::read(&record) else { continue };
        let run = record.header.id.clone();
        if RunState::of(&state, &record) == RunState::Ok {
            replies.extend(state.graph.parent.as_ref().map(|parent| (parent.task.clone(), run)));
            continue;
        }
        let is_open =
            |id: &str| state.find(id).is_some_and(|key| state.task(key).success.is_none());
        return match replies.into_iter().find(|(task, _)| task.run_id == run && is_open(&task.id)) {
            Some((task, reply)) => bail!(AppFault::TakenOver { run, id: task.id, reply }),
            None => Ok(record),
        };
    }
    bail!(AppFault::NothingToResume)
}

/// The tasks whose answers may speak of edits in the user's own working tree.
fn editing_tasks(state: &State) -> Result<Vec<Key>> {
    let mut undone = Vec::new();
    for (key, task) in state.all_tasks() {
        let spec = state.graph.spec(key);
        let Some(answer) = task.success.as_ref().or(task.answer.as_ref()) else { continue };
        let answer = answer.load()?;
        // A custom program may not tell of its calls.
        let is_custom =
            spec.routes().any(|route| route.backend == answer.backend && route.custom.is_some());
        let only_read = !is_custom
            && !answer.cached
            && spec.kind.is_agent()
            && answer.tool_calls_omitted.is_none()
            && answer.tool_calls.iter().all(|call| Tool::only_reads(&call.name));
        if !spec.isolate && is_writer(spec) && !only_read {
            undone.push(key);
        }
    }
    Ok(undone)
}
