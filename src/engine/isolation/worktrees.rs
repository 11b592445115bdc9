//! The worktrees of a run, and a task's time in one.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::future::join_all;
use tokio::sync::{Mutex, MutexGuard};

use super::checkout::Checkout;
use super::strays::Strays;
use super::unbuilt::{Pretence, Unbuilt};
use crate::backend::is_writer;
use crate::cache::{Time, View, now};
use crate::config::Home;
use crate::engine::errand::Purpose;
use crate::engine::run::Run;
use crate::engine::state::State;
use crate::engine::summary::UsersFiles;
use crate::model::{ErrorKind, Failure, Key, TaskResult, TreePolicy};
use crate::store::{Fact, Patch, Tree};
use crate::support::fault::Wording;
use crate::support::files;
use crate::workspace::{Detail, Head, Sight, Snapshot, Worktree};

/// The folder in the record where the shared worktree's other files wait for a resume.
const SHELF: &str = "shelf";

pub(crate) struct Isolation {
    base: Snapshot,
    /// What the run is to leave as it is.
    users_files: Snapshot,
    folder: PathBuf,
    /// It is made on first use.
    shared: tokio::sync::OnceCell<Rc<Mutex<Checkout>>>,
    /// What the shared worktree starts with.
    kept: Vec<Patch>,
    kept_head: Option<Head>,
    /// What hits of the cache have put on top of the base. `None` once the shared worktree is needed.
    pretence: Mutex<Option<Pretence>>,
    /// When the user's files were last known to be the base. `None` if they are not.
    taken: Option<Time>,
    /// The other worktrees, between two tasks. There is at most one for each job slot.
    idle: RefCell<Vec<Rc<Mutex<Checkout>>>>,
    strays: Strays,
}

/// A task's time in a worktree.
pub(crate) struct Stay<'a> {
    run: &'a Run<'a>,
    isolation: &'a Isolation,
    key: Key,
    pub(crate) root: PathBuf,
    pub(crate) cwd: PathBuf,
    checkout: Rc<Mutex<Checkout>>,
}

fn failure(error: &anyhow::Error) -> Failure {
    Failure::of(ErrorKind::Workspace, error)
}

impl Isolation {
    /// `None` for a run without isolated tasks.
    pub(crate) fn new(state: &State, home: &Home, run: &str) -> Option<Self> {
        let (base, kept) = (state.base.clone()?, state.kept_patches(None));
        let users_files = state.users_files.clone().unwrap_or_else(|| base.clone());
        // A start that was killed is followed by no new look at the user's files.
        let is_current = users_files == base && (state.starts == 0 || state.ending.is_some());
        Some(Self {
            taken: is_current.then(now),
            pretence: Mutex::new(
                (kept.is_empty() && state.kept_head().is_none()).then(Pretence::default),
            ),
            base,
            users_files,
            folder: home.worktrees().join(run),
            shared: tokio::sync::OnceCell::new(),
            kept,
            kept_head: state.kept_head(),
            idle: RefCell::default(),
            strays: Strays::default(),
        })
    }

    /// `patches` are what a worktree of its own starts with.
    pub(crate) async fn enter<'a>(
        &'a self,
        run: &'a Run<'a>,
        key: Key,
        id: &str,
        patches: Vec<Patch>,
    ) -> Result<Stay<'a>, Failure> {
        let entered = async {
            let checkout = if run.graph.tree(key) == Some(TreePolicy::Shared) {
                Rc::clone(self.shared(run, key).await?)
            } else if patches.is_empty() && run.graph.nodes[key.node].tree == TreePolicy::Shared {
                self.provide(run, key, self.shared_pile().await).await?
            } else {
                self.provide(run, key, patches).await?
            };
            let root = {
                let mut checkout = checkout.lock().await;
                checkout.tasks.push((key, id.to_owned()));
                checkout.label(run, None)?;
                files::real(&checkout.path)
            };
            let cwd = root.join(run.graph.spec(key).cwd.strip_prefix(&self.base.repository)?);
            std::fs::create_dir_all(&cwd)?;
            anyhow::Ok(Stay { run, isolation: self, key, root, cwd: cwd.canonicalize()?, checkout })
        };
        entered.await.map_err(|error| Failure::in_workspace(error, "cannot isolate the task"))
    }

    async fn shared(&self, run: &Run<'_>, key: Key) -> Result<&Rc<Mutex<Checkout>>> {
        let build = async || {
            let mut pretence = self.pretence.lock().await;
            let pile = pretence.as_ref().map_or(&self.kept, |pretence| &pretence.pile).clone();
            self.provide(run, key, pile).await.inspect(|_| *pretence = None)
        };
        self.shared.get_or_try_init(build).await
    }

    /// What the shared worktree holds, or would if it were made now.
    async fn shared_pile(&self) -> Vec<Patch> {
        if let Some(shared) = self.shared.get() {
            return shared.lock().await.pile.clone();
        }
        self.pretence.lock().await.as_ref().map_or(&self.kept, |pretence| &pretence.pile).clone()
    }

    /// `None` if only a real worktree can tell what the task would find.
    pub(crate) async fn unbuilt(
        &self,
        run: &Run<'_>,
        key: Key,
        users_files: View,
    ) -> Option<Unbuilt<'_>> {
        let (taken, mut shared) = (self.taken?, None);
        if run.graph.tree(key) == Some(TreePolicy::Shared) {
            shared = Some(MutexGuard::try_map(self.pretence.lock().await, Option::as_mut).ok()?);
        } else if !self.shared_pile().await.is_empty() {
            return None;
        }
        Some(Unbuilt { base: &self.base, taken, users_files, shared, own: Pretence::default() })
    }

    /// What the steps have made of the shared worktree.
    pub(crate) async fn look(&self, run: &Run<'_>, key: Key, detail: Detail) -> Result<Sight> {
        let checkout = self.shared(run, key).await?.lock().await;
        checkout.with(run.errands(Some(key)), Purpose::Preparing, move |it| it.look(detail)).await
    }

    /// A worktree that holds the base and `pile`, open for the task's work.
    async fn provide(
        &self,
        run: &Run<'_>,
        key: Key,
        pile: Vec<Patch>,
    ) -> Result<Rc<Mutex<Checkout>>> {
        let setups = run.graph.setups(key);
        let used = self.take_idle(run, &setups).await;
        let is_new = used.is_none();
        let checkout = if let Some(used) = used {
            used
        } else {
            let path = self.folder.join(format!("{:08x}", fastrand::u32(..)));
            let worktree = Worktree::reserve(self.base.clone(), path)?;
            Rc::new(Mutex::new(Checkout::new(worktree, setups)))
        };
        let mut locked = checkout.lock().await;
        let opened = async {
            if is_new {
                locked.prepare(run, key).await?;
            }
            locked.open(run, key, pile).await?;
            if run.graph.tree(key) == Some(TreePolicy::Shared) && run.start > 1 {
                let (head, shelf) = (self.kept_head.clone(), run.folder.path_of(SHELF));
                let take_over = move |it: &mut Worktree| it.take_over(head.as_ref(), &shelf);
                let remark = locked.with(run.errands(Some(key)), Purpose::Preparing, take_over);
                remark.await?.into_iter().for_each(|remark| run.warn(None, remark));
            }
            anyhow::Ok(())
        };
        if let Err(error) = opened.await {
            locked.release(run, Some(key), false).await;
            return Err(error);
        }
        Ok(Rc::clone(&checkout))
    }

    /// An idle worktree with these setups. If none has them, one goes to make room for a new one.
    async fn take_idle(&self, run: &Run<'_>, setups: &[String]) -> Option<Rc<Mutex<Checkout>>> {
        let fits =
            |idle: &Rc<Mutex<Checkout>>| idle.try_lock().is_ok_and(|idle| idle.setups == setups);
        let fitting = self.idle.borrow().iter().position(fits);
        if let Some(at) = fitting {
            return Some(self.idle.borrow_mut().swap_remove(at));
        }
        let unfit = self.idle.borrow_mut().pop()?;
        unfit.lock().await.release(run, None, false).await;
        None
    }

    /// With `shelves`, the files that no patch holds are kept for the steps to come.
    pub(crate) async fn close(&self, run: &Run<'_>, shelves: bool) -> UsersFiles {
        if let Some(shared) = self.shared.get().filter(|_| shelves) {
            let (checkout, shelf) = (shared.lock().await, run.folder.path_of(SHELF));
            if !checkout.has_unsaved {
                let moved =
                    checkout.with(run.errands(None), Purpose::Saving, move |it| it.shelve(&shelf));
                if let Err(error) = moved.await {
                    let error = error.context("cannot keep the files that are in no patch");
                    run.warn(None, Wording::of(&error).to_string());
                }
            }
        }
        let idle = self.idle.take();
        let remove = async |checkout: &Rc<Mutex<Checkout>>| {
            checkout.lock().await.release(run, None, false).await
        };
        join_all(idle.iter().chain(self.shared.get()).map(remove)).await;
        let _ = std::fs::remove_dir(&self.folder);
        let mut writers = run.graph.specs.iter().filter(|spec| is_writer(spec)).peekable();
        if writers.peek().is_none() || writers.any(|spec| !spec.isolate) {
            return UsersFiles::NotLookedAt;
        }
        let before = self.users_files.clone();
        let changed = run.errands(None).run(Purpose::Saving, move || before.changed_since()).await;
        let Some(warning) = self.strays.warning(&self.base, changed) else {
            return UsersFiles::Untouched;
        };
        run.warn(None, warning.clone());
        UsersFiles::InDoubt(warning)
    }
}

impl Stay<'_> {
    /// Records an answer and the tree that it left as one entry.
    pub(crate) async fn record_answer(&self, result: &mut TaskResult) -> Result<(), Failure> {
        let mut checkout = self.checkout.lock().await;
        let answered = |result, tree| Fact::Answered { result, tree };
        self.record(&mut checkout, result, answered, true).await.map_err(|error| failure(&error))
    }

    /// Makes the changes of another worktree here, as this task's own.
    pub(crate) async fn adopt(&self, patches: Vec<Patch>) -> Result<()> {
        let patches: Vec<_> =
            patches.iter().map(|patch| self.run.folder.read_patch(patch)).collect::<Result<_>>()?;
        let (checkout, errands) = (self.checkout.lock().await, self.run.errands(Some(self.key)));
        checkout.with(errands, Purpose::Saving, move |it| it.adopt(&patches)).await
    }

    /// It is the same for the same files.
    pub(crate) async fn tree(&self) -> Option<String> {
        let (checkout, errands) = (self.checkout.lock().await, self.run.errands(Some(self.key)));
        checkout.with(errands, Purpose::Saving, Worktree::capture).await.ok()
    }

    /// Keeps what the task's check has just made out of the patches. Beside another writer, that
    /// cannot be told from paid work.
    pub(crate) async fn disown_new_files(&self) {
        let checkout = self.checkout.lock().await;
        let writes =
            |(other, _): &(Key, _)| *other != self.key && is_writer(self.run.graph.spec(*other));
        if !checkout.tasks.iter().any(writes) {
            let errands = self.run.errands(Some(self.key));
            // If this fails, the patch only holds more.
            let _ = checkout.with(errands, Purpose::Saving, Worktree::disown_new_files).await;
        }
    }

    /// Records the task's result and its tree as one entry, and frees a worktree of its own.
    pub(crate) async fn leave(self, mut result: TaskResult) {
        let Self { run, isolation, key, .. } = self;
        let memory = run.graph.spec(key).memory.iter().map(|memory| &memory.folder);
        let own: Vec<_> = memory.chain([&isolation.folder]).collect();
        isolation.strays.note(&result.tool_calls, &isolation.base, &own);
        let mut checkout = self.checkout.lock().await;
        checkout.tasks.retain(|(other, _)| *other != key);
        let finished = |result, tree| Fact::TaskFinished { result, tree };
        let is_own = run.graph.tree(key) == Some(TreePolicy::Own);
        let is_as_answered = is_own
            && result.success
            && result.kind.is_agent()
            && run.graph.spec(key).check.is_none();
        if result.error.as_ref().is_some_and(|error| error.kind == ErrorKind::Workspace) {
            run.report(key, finished(Arc::new(result), None));
        } else if let Err(error) =
            self.record(&mut checkout, &mut result, finished, !is_as_answered).await
        {
            result.conclude(Some(failure(&error)));
            run.report(key, finished(Arc::new(result), None));
        }
        if is_own && checkout.release(run, Some(key), run.halt().is_none()).await {
            isolation.idle.borrow_mut().push(Rc::clone(&self.checkout));
        }
    }

    /// The caller's lock keeps the trees of a shared worktree in the order of their entries.
    async fn record(
        &self,
        checkout: &mut Checkout,
        result: &mut TaskResult,
        fact: fn(Arc<TaskResult>, Option<Tree>) -> Fact,
        may_have_changed: bool,
    ) -> Result<()> {
        checkout.has_unsaved = true;
        let mut saved = None;
        if may_have_changed {
            let captured = checkout.capture(self.run, self.key, &result.id).await;
            saved = Some(captured.map_err(|error| {
                if error.is::<Failure>() { error.context(checkout.unrecorded()) } else { error }
            })?);
        }
        result.changes = Some(checkout.changes_by(self.key));
        let fact = fact(Arc::new(result.clone()), Some(checkout.tree(self.run, self.key).await));
        ensure!(self.run.commit(self.key, fact).await, checkout.unrecorded());
        checkout.has_unsaved = false;
        // With an older label, a rescue would only save the same changes once more.
        if saved.is_some() {
            let _ = checkout.label(self.run, saved);
        }
        Ok(())
    }
}
