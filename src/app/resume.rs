//! `resume`: runs what an earlier start of a run has left undone.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::drive::{Drive, Output};
use super::ending::Ending;
use super::fault::AppFault;
use super::launch::Origin;
use super::recorded;
use super::recover::recover_now;
use crate::agent::{self, MAX_FILE_BYTES, Scope, Tool};
use crate::backend::is_writer;
use crate::config::{Declared, Home, Limits, Project, Settings};
use crate::engine::{Ledger, RunState, State};
use crate::model::{Graph, Key, Spec};
use crate::resolve::{Checked, Preflight};
use crate::setup::Setup;
use crate::store::{Fact, Journal, Record};
use crate::support::fault::OrFault;
use crate::support::files;
use crate::support::secrets::{MASK_START, Secrets};
use crate::support::text::digest;

pub(crate) struct ResumeRequest {
    pub(crate) run: Option<String>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) trust: bool,
    pub(crate) keep_raw: bool,
    /// No task goes on in its earlier conversation.
    pub(crate) fresh: bool,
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
        let mut record = match &self.run {
            Some(id) => Record::find(&home, &root, Some(id))?,
            None => latest_unfinished(&home, &root)?,
        };
        let lock = record.lock()?;
        ensure!(!record.has_gaps(), AppFault::RecordHasGaps { id: record.header.id.clone() });
        let graph = record.graph(&Secrets::from_environment())?;
        if let Some(name) = record.lost_variable(&graph.secrets())? {
            bail!(AppFault::SecretNotSet { name });
        }
        let setup = Setup::load(Some(&graph.root), Scope::Both, &[])?;
        let mut drive = Drive::new(self.check(graph, &setup)?, &home, &self.output)?;

        let mut folder = record.files(drive.graph.secrets());
        folder.keeps_raw = self.keep_raw;
        let state = State::reopen(Arc::clone(&drive.graph), record.entries(&folder.secrets)?, None);
        let mut ledger = Ledger { journal: Journal::reopen(lock, folder)?, state };
        ledger.journal.try_room().or_fault(|| AppFault::NoRoom { id: record.header.id.clone() })?;
        drive.warnings.extend(recorded::doubt(&record, &ledger.state));
        for key in self.dropped_conversations(&ledger.state) {
            ledger.record(Some(key), Fact::ConversationDropped);
        }
        if ledger.state.is_restored {
            for key in undone_tasks(&ledger.state)? {
                ledger.record(Some(key), Fact::AnswerDropped);
            }
            drive.warnings.push(
                "`runs restore` took back this run's edits, so the tasks that made them run again"
                    .to_owned(),
            );
        }
        drive.run(Origin::Resumed(Box::new(ledger))).map(|(_, ending)| ending)
    }

    /// After a restore, a writer's conversation tells of edits that are gone.
    fn dropped_conversations(&self, state: &State) -> Vec<Key> {
        let is_undone = |spec: &Spec| state.is_restored && !spec.isolate && is_writer(spec);
        let open = state.keys().filter(|key| state.can_go_on(*key));
        open.filter(|key| self.fresh || is_undone(state.graph.spec(*key))).collect()
    }

    /// The recorded graph under today's flags, trust and files.
    fn check(&self, mut graph: Graph, setup: &Setup) -> Result<Checked> {
        graph.limits = self.limits.or(graph.limits);
        ensure!(
            self.trust || !graph.needs_trust || setup.trust.is_some(),
            AppFault::NoLongerTrusted { root: graph.root.clone() }
        );
        let mut warnings = Vec::new();
        for spec in &mut graph.specs {
            ensure!(spec.cwd.is_dir(), AppFault::FolderGone { cwd: spec.cwd.clone() });
            override_limits(spec, &self.settings);
            let place = Project::locate(Some(&spec.cwd))?;
            spec.trusted = self.trust || (spec.trusted && setup.trusts(&place));
            spec.trusts_variables = self.trust || (spec.trusted && setup.trusts_variables(&place));
            warnings.extend(refresh_agent(spec)?);
        }
        Preflight::new(setup).check(graph, warnings)
    }
}

/// A run that is still going is returned too, so that it is refused and not silently passed over.
fn latest_unfinished(home: &Home, root: &Path) -> Result<Record> {
    let unfinished = |record: &Record| {
        recorded::read(record).is_ok_and(|state| RunState::of(&state, record) != RunState::Ok)
    };
    Record::of_project(home, root)?.find(unfinished).or_fault(|| AppFault::NothingToResume)
}

/// The tasks whose answers may speak of edits in the user's own working tree.
fn undone_tasks(state: &State) -> Result<Vec<Key>> {
    let mut undone = Vec::new();
    for (key, task) in state.all_tasks() {
        let spec = state.graph.spec(key);
        let Some(answer) = task.success.as_ref().or(task.answer.as_ref()) else { continue };
        let answer = answer.load()?;
        // A custom program may not tell of its calls.
        let is_custom =
            spec.routes().any(|route| route.backend == answer.backend && route.custom.is_some());
        let only_read = !is_custom
            && answer.tool_calls_omitted.is_none()
            && answer.tool_calls.iter().all(|call| Tool::only_reads(&call.name));
        if !spec.isolate && is_writer(spec) && !only_read {
            undone.push(key);
        }
    }
    Ok(undone)
}

fn override_limits(spec: &mut Spec, given: &Settings) {
    spec.timeout = given.timeout.unwrap_or(spec.timeout);
    spec.idle_timeout = given.idle_timeout.unwrap_or(spec.idle_timeout);
    spec.retries = given.retries.unwrap_or(spec.retries);
    spec.max_turns = given.max_turns.or(spec.max_turns).filter(|turns| *turns > 0);
}

/// Takes from the agent's file the keys that the record does not hold, and warns if it has changed.
fn refresh_agent(spec: &mut Spec) -> Result<Option<String>> {
    let Some((path, recorded)) =
        spec.agent.as_ref().and_then(|agent| agent.path.as_ref().zip(agent.digest.as_ref()))
    else {
        return Ok(None);
    };
    let unchanged =
        files::read_text(path, MAX_FILE_BYTES).is_ok_and(|text| digest(text) == *recorded);
    if spec.services.claims().iter().any(|claim| claim.value.contains(MASK_START)) {
        if !unchanged {
            bail!(AppFault::AgentKeysLost { path: path.clone() });
        }
        spec.services = spec.route.grant.used_of(&agent::load_path(path)?.agent.services);
    }
    Ok((!unchanged).then(|| {
        format!(
            "{} has changed since the run began; the run goes on with the agent as it was",
            path.display()
        )
    }))
}
