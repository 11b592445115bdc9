//! What a node can wait for besides its tasks: a look at its files, and the user's answer.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::errand::Purpose;
use super::isolation::Isolation;
use super::run::Run;
use super::state::State;
use crate::model::{Failure, Key, StepKind, TaskResult};
use crate::store::{Decision, Fact};
use crate::workspace::{Detail, Sight, WorkingTree};

/// It hears nothing if the user leaves the question for later.
pub(crate) type Answer = oneshot::Receiver<Decision>;

impl State {
    pub(crate) fn working_tree(&self) -> WorkingTree {
        WorkingTree { root: self.graph.root.clone(), own_files: self.own_files.clone() }
    }
}

/// `files` are those of a run that is not isolated, with their tree before its first step.
pub(super) async fn look(
    run: &Run<'_>,
    isolation: Option<&Isolation>,
    (key, detail): (Key, Detail),
    (files, found): (WorkingTree, Option<String>),
) {
    let seen = if let Some(isolation) = isolation.filter(|_| run.graph.tree(key).is_some()) {
        isolation.look(run, key, detail).await
    } else {
        let look = move || files.look(found.as_deref(), detail);
        run.errands(Some(key)).run(Purpose::Preparing, look).await
    };
    let (sight, error) = match seen {
        Ok(sight) => (sight, None),
        Err(error) => {
            (Sight::default(), Some(Failure::in_workspace(error, "cannot look at the files")))
        }
    };
    run.report(key, Fact::Looked { sight, error });
}

/// `waiting` is the result if nobody answers.
pub(super) async fn ask(run: &Run<'_>, key: Key, waiting: TaskResult, answer: Option<Answer>) {
    let decision = tokio::select! {
        biased;
        _ = run.control.stopped(Some(key)) => None,
        decision = async { answer?.await.ok() } => decision,
    };
    let unanswered = || Fact::TaskFinished { result: Arc::new(waiting), tree: None };
    run.report(key, decision.map_or_else(unanswered, Fact::Decided));
}

/// It is the same for the same files.
pub(super) async fn tree_of(run: &Run<'_>, key: Option<Key>, files: WorkingTree) -> Option<String> {
    let look = run.errands(key).run(Purpose::Saving, move || files.look(None, Detail::None));
    look.await.ok()?.tree
}

/// Notes the user's files for the next start, which does not rely on what was said of other files.
pub(super) async fn tree_left(run: &Run<'_>, state: &State) -> Option<Fact> {
    let is_relied_on = || {
        !state.approvals_in_use().is_empty()
            || (!state.latest_readings().is_empty() && state.is_unfinished())
    };
    let may_be_relied_on = run.graph.has(StepKind::Approve) || run.graph.has(StepKind::Run);
    if run.graph.isolates() || !may_be_relied_on || !is_relied_on() {
        return None;
    }
    Some(Fact::TreeLeft { tree: tree_of(run, None, state.working_tree()).await? })
}
