//! One task and the cache: the look for an answer, and the watch on its work if there is none.

use std::cell::RefCell;
use std::sync::Arc;

use super::memo::Memo;
use crate::backend::is_writer;
use crate::cache::{
    Answer, Company, Footprint, Hit, Lookup, Outset, Place, Query, Reason, Replay, Stock, View,
    unmatched_warning,
};
use crate::engine::isolation::{Isolation, Stay};
use crate::engine::run::Run;
use crate::model::{ErrorKind, Failure, Key, Speaker, Spec, TaskResult, TreePolicy};
use crate::store::Fact;
use crate::support::fault::Wording;
use crate::support::text::some_of;
use crate::workspace::Edits;

/// Reading files must not hold up the timeouts of other tasks.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Reason> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())
}

pub(crate) struct Reuse<'a> {
    run: &'a Run<'a>,
    memo: &'a Memo,
    key: Key,
    spec: &'a Spec,
    /// `None` for a task without the cache, of which the others only need to know what it writes.
    query: Option<Arc<Query>>,
    feeds_list: bool,
    /// Its entry must be in the journal, for a step that goes on in its conversation.
    is_continued: bool,
    /// The entry that holds for its files, and that it has not taken.
    superseded: RefCell<Option<String>>,
    footprint: RefCell<Option<Footprint>>,
    outset: RefCell<Result<Arc<Outset>, Reason>>,
    stock: RefCell<Result<Stock, Reason>>,
}

impl<'a> Reuse<'a> {
    pub(crate) fn new(
        run: &'a Run<'a>,
        (key, spec): (Key, &'a Spec),
        query: Option<Arc<Query>>,
        (feeds_list, is_continued): (bool, bool),
    ) -> Option<Box<Self>> {
        let memo = run.memo.as_ref().filter(|_| query.is_some() || is_writer(spec))?;
        Some(Box::new(Self {
            run,
            memo,
            key,
            spec,
            query,
            feeds_list,
            is_continued,
            superseded: RefCell::default(),
            footprint: RefCell::default(),
            outset: Err(Reason::new()).into(),
            stock: Err(Reason::new()).into(),
        }))
    }

    fn view(&self, stay: Option<&Stay<'_>>) -> View {
        self.memo.eyes.view(stay.map(|stay| &*stay.root))
    }

    fn place(&self) -> Place {
        match self.run.graph.tree(self.key) {
            None => Place::UsersFiles,
            Some(TreePolicy::Shared) => Place::SharedWorktree,
            Some(TreePolicy::Own) => Place::OwnWorktree,
        }
    }

    fn company(&self, view: &View) -> Option<Company> {
        let join = || Company::join(&self.memo.home.writers(), &self.run.graph.root, &view.root);
        (self.place() != Place::OwnWorktree).then(join)
    }

    /// It ends at once if the run is stopped.
    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Reason> {
        tokio::select! {
            biased;
            done = off_thread(work) => done,
            _ = self.run.control.stopped(Some(self.key)) => Err("the run was stopped".to_owned()),
        }
    }

    async fn look_up(&self, query: &Arc<Query>, view: View, id: &str) -> Result<Hit, Reason> {
        let Lookup { found, unmatched } = if query.is_light(&view) {
            query.look_up(&view)
        } else {
            let query = Arc::clone(query);
            self.read(move || query.look_up(&view)).await?
        };
        for source in unmatched {
            self.run.warn(None, unmatched_warning(&source));
        }
        self.superseded.replace(found.as_ref().ok().map(|hit| hit.name.clone()));
        let hit = self.memo.vet((self.key, id), self.feeds_list, found)?;
        self.has_message().map_or(Ok(hit), Err)
    }

    fn has_message(&self) -> Option<Reason> {
        let inboxes = self.run.inboxes.borrow();
        inboxes
            .get(&self.key)
            .filter(|it| !it.is_empty())
            .map(|_| "it was sent a message".to_owned())
    }

    /// Returns what takes the changes back.
    async fn replay(&self, replay: &Replay, view: View) -> Result<Edits, Reason> {
        if replay.edits.is_empty() {
            return Ok(Edits::default());
        }
        let company = self.company(&view);
        if let Some(company) = &company {
            replay.paths().for_each(|path| company.announce(Some(path)));
        }
        let (replay, logs) = (replay.clone(), self.memo.home.writers());
        let made = off_thread(move || replay.make(&view, &logs)).await?;
        made.map_err(|error| format!("its stored changes cannot be made: {}", Wording::of(&error)))
    }

    /// Ends a task that has a hit and no check, without a job slot or a worktree. Says whether it has.
    pub(crate) async fn finish_at_once(
        &self,
        isolation: Option<&Isolation>,
        blank: &TaskResult,
    ) -> bool {
        let (run, key) = (self.run, self.key);
        let Some(query) = self.query.as_ref().filter(|_| self.spec.check.is_none()) else {
            return false;
        };
        let Some(isolation) = isolation else {
            let Ok(hit) = self.look_up(query, self.view(None), &blank.id).await else {
                return false;
            };
            if self.replay(&hit.replay, self.view(None)).await.is_err() {
                return false;
            }
            self.note_entry(query, &hit.name);
            run.report(
                key,
                Fact::TaskFinished { result: Arc::new(answered(blank, hit)), tree: None },
            );
            return true;
        };
        let Some(mut unbuilt) = isolation.unbuilt(run, key, self.view(None)).await else {
            return false;
        };
        let hit = self.look_up(query, unbuilt.view(), &blank.id).await;
        let Some(hit) = hit.ok().filter(|hit| unbuilt.can_take(hit)) else { return false };
        let Ok(changes) = Box::pin(unbuilt.take(run, (key, &blank.id), &hit.replay)).await else {
            return false;
        };
        self.note_entry(query, &hit.name);
        unbuilt
            .finish(run, key, TaskResult { changes: Some(changes), ..answered(blank, hit) })
            .await;
        true
    }

    /// The same where the task would work, with `check` as the judge of an answer. After a miss,
    /// `result` says why, and the task's work is watched.
    pub(crate) async fn conclude(
        &self,
        stay: Option<&Stay<'_>>,
        result: &mut TaskResult,
        check: impl AsyncFnOnce(&str) -> Result<(), Failure>,
    ) -> bool {
        let view = self.view(stay);
        if let Some(query) = &self.query {
            match self.try_hit(query, stay, result, check).await {
                Ok(()) => return true,
                Err(reason) => result.cache_miss = Some(self.run.folder.secrets.mask(&reason)),
            }
        }
        let footprint = Footprint::new(self.spec, view.clone(), || self.company(&view));
        self.footprint.replace(Some(footprint));
        if let Some(query) = self.query.clone() {
            let place = self.place();
            let outset = self.read(move || Outset::take(query, view, place)).await;
            *self.outset.borrow_mut() = outset.flatten();
        }
        false
    }

    async fn try_hit(
        &self,
        query: &Arc<Query>,
        stay: Option<&Stay<'_>>,
        result: &mut TaskResult,
        check: impl AsyncFnOnce(&str) -> Result<(), Failure>,
    ) -> Result<(), Reason> {
        let view = self.view(stay);
        let hit = self.look_up(query, view.clone(), &result.id).await?;
        let (name, replay) = (hit.name.clone(), hit.replay.clone());
        let undoing = self.replay(&replay, view.clone()).await?;
        let mut answered = answered(result, hit);
        let judged = async {
            if let Some(stay) = stay.filter(|_| !undoing.is_empty()) {
                Box::pin(stay.record_answer(&mut answered)).await?;
            }
            check(&answered.output).await
        };
        let reason = match (judged.await, self.has_message()) {
            (Ok(()), None) => {
                self.note_entry(query, &name);
                *result = answered;
                return Ok(());
            }
            (Ok(()), Some(reason)) => reason,
            (Err(failure), _) if failure.kind == ErrorKind::Check => {
                "the stored answer failed its check".to_owned()
            }
            // That is no verdict on the answer, and an agent would fare no better.
            (Err(failure), _) => {
                result.conclude(Some(failure));
                return Ok(());
            }
        };
        if !undoing.is_empty() {
            let (logs, is_private) = (self.memo.home.writers(), stay.is_some());
            let undone =
                off_thread(move || replay.take_back(&undoing, (&view, is_private), &logs)).await;
            if !matches!(undone, Ok(Ok(()))) {
                let message = "its stored changes stay, since their files have changed again";
                self.run.warn(Some(self.key), message.to_owned());
            }
            self.run.report(self.key, Fact::AnswerDropped);
        }
        Err(reason)
    }

    fn note_entry(&self, query: &Query, name: &str) {
        if self.is_continued || query.input.is_some() {
            self.run.report(
                self.key,
                Fact::Cached { entry: name.to_owned(), input: query.input.clone() },
            );
        }
    }

    /// Follows what the agent does.
    pub(crate) fn note(&self, fact: &Fact) {
        let Some(footprint) = &mut *self.footprint.borrow_mut() else { return };
        match fact {
            Fact::ToolCall { call, name, arguments } => footprint.begin_call(call, name, arguments),
            Fact::ToolEnded { call, status, .. } => footprint.end_call(call, *status),
            Fact::Said { by: Speaker::User, .. } => footprint.note_message(),
            _ => {}
        }
    }

    /// Once the task has answered, and before a check can change its files.
    pub(crate) async fn take_stock(&self) {
        let command = self.query.as_ref().and_then(|query| query.command.as_deref());
        if let (Some(footprint), Some(command)) = (&mut *self.footprint.borrow_mut(), command) {
            footprint.note_command(command);
        }
        let stocktaking = match (&*self.outset.borrow(), &*self.footprint.borrow()) {
            (Ok(outset), Some(footprint)) => Ok(outset.stocktaking(footprint)),
            (outset, _) => Err(outset.as_ref().err().cloned().unwrap_or_default()),
        };
        let stock = async { self.read(stocktaking?).await? }.await;
        *self.stock.borrow_mut() = stock;
    }

    /// Once the task's work has ended, in whatever way.
    pub(crate) async fn store(&self, result: &mut TaskResult) {
        self.footprint.take();
        let Some(query) = self.query.as_ref().filter(|_| result.success) else { return };
        let (stock, superseded) = (self.stock.replace(Err(Reason::new())), self.superseded.take());
        let (answer, secrets) = (Answer::of(result), self.run.folder.secrets.clone());
        let changed = stock.iter().flat_map(Stock::changed);
        let changed =
            Some(some_of(changed)).filter(|it| !it.is_empty() && self.place() == Place::UsersFiles);
        let store = move || stock?.store(answer, superseded.as_deref(), &secrets);
        match off_thread(store).await.flatten() {
            Ok(name) => {
                self.note_entry(query, &name);
                let told = changed.map(|names| format!("stored with its changes: {names}"));
                result.reason = result.reason.take().or(told);
            }
            Err(reason) => result.not_stored = Some(self.run.folder.secrets.mask(&reason)),
        }
    }
}

pub(crate) fn answered(blank: &TaskResult, hit: Hit) -> TaskResult {
    let mut result = blank.clone();
    hit.answer.fill(&mut result);
    result.reason = if hit.replay.edits.is_empty() {
        hit.is_up_to_date.then(|| "its files are up to date".to_owned())
    } else {
        Some(format!("its stored changes were made again: {}", some_of(hit.replay.paths())))
    };
    result
}
