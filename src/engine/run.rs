//! What the tasks of one run share, and their line to its dispatcher.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::budget::Budget;
use super::control::Control;
use super::errand::Errands;
use super::quota::Quotas;
use super::reuse::Memo;
use super::runtime::Runtime;
use super::stagger::Stagger;
use crate::backend::Inbox;
use crate::cache::{Query, Question};
use crate::model::{Failure, Graph, Key};
use crate::store::{Fact, Order, Receipt, RunFolder};
use crate::support::schema::Schema;
use crate::workspace::Exposure;

pub(super) struct Run<'a> {
    pub(super) graph: &'a Graph,
    pub(super) runtime: &'a Runtime,
    pub(super) control: &'a Control,
    pub(super) folder: RunFolder,
    /// Its folder of conversations, if it is recorded.
    pub(super) conversations: Option<PathBuf>,
    /// Of the tasks that are at work, or have been sent a message.
    pub(super) inboxes: RefCell<HashMap<Key, Rc<Inbox>>>,
    /// Which start of the run this is.
    pub(super) start: u32,
    /// One for each spec, compiled on first use.
    pub(super) schemas: Vec<OnceCell<Option<Schema>>>,
    pub(super) budget: Budget,
    pub(super) quotas: Quotas,
    pub(super) stagger: Stagger,
    /// `None` if no task uses the cache.
    pub(super) memo: Option<Memo>,
    /// It begins with the first sandboxed task that can write in the repository.
    pub(super) exposure: tokio::sync::OnceCell<Exposure>,
    pub(super) reports: mpsc::UnboundedSender<Report>,
}

pub(super) enum Report {
    Fact {
        key: Option<Key>,
        fact: Fact,
        /// Hears whether the fact is safe on disk.
        receipt: Option<oneshot::Sender<bool>>,
    },
    /// A piece of a reply that is under way. It is shown and not recorded.
    Text(Key, String),
    /// From another command.
    Order(Order, oneshot::Sender<Receipt>),
}

impl Run<'_> {
    pub(super) fn report(&self, key: Key, fact: Fact) {
        let _ = self.reports.send(Report::Fact { key: Some(key), fact, receipt: None });
    }

    pub(super) fn schema(&self, spec: usize) -> Option<&Schema> {
        let compile = || Schema::compile(self.graph.specs[spec].schema.as_ref()?).ok();
        self.schemas[spec].get_or_init(compile).as_ref()
    }

    pub(super) fn query(&self, spec: usize, question: Option<Box<Question>>) -> Option<Arc<Query>> {
        self.memo.as_ref()?.query(spec, *question?, &self.folder.secrets)
    }

    /// Makes the cache look at the files anew, since some may have changed.
    pub(super) fn blink(&self) {
        self.memo.iter().for_each(|memo| memo.eyes.blink());
    }

    pub(super) fn inbox(&self, key: Key) -> Rc<Inbox> {
        Rc::clone(self.inboxes.borrow_mut().entry(key).or_default())
    }

    pub(super) fn show_text(&self, key: Key, text: String) {
        let _ = self.reports.send(Report::Text(key, text));
    }

    /// Says whether the fact is safe on disk.
    pub(super) async fn commit(&self, key: Key, fact: Fact) -> bool {
        let (receipt, is_safe) = oneshot::channel();
        let _ = self.reports.send(Report::Fact { key: Some(key), fact, receipt: Some(receipt) });
        is_safe.await.unwrap_or(false)
    }

    /// One that is about no task is given only once.
    pub(super) fn warn(&self, key: Option<Key>, message: String) {
        let fact = Fact::Warning { message };
        let _ = self.reports.send(Report::Fact { key, fact, receipt: None });
    }

    /// `None` is for the work of no one task.
    pub(super) fn errands(&self, key: Option<Key>) -> Errands<'_> {
        let Self { graph, runtime, control, .. } = *self;
        let of_task =
            |key| Errands { runtime, control, timeout: graph.spec(key).timeout, task: Some(key) };
        key.map_or_else(|| Errands::of_run(graph, runtime, control), of_task)
    }

    /// Why nothing more may be started, if that is so.
    pub(super) fn halt(&self) -> Option<Failure> {
        self.control.failure(None).or_else(|| self.budget.exhausted())
    }

    /// Waits for `future`, unless the task is stopped or the budget is spent first.
    pub(super) async fn unless_halted<T>(
        &self,
        task: Key,
        future: impl Future<Output = T>,
    ) -> Result<T, Failure> {
        tokio::select! {
            biased;
            failure = self.control.stopped(Some(task)) => Err(failure),
            failure = self.budget.runs_out() => Err(failure),
            value = future => Ok(value),
        }
    }
}
