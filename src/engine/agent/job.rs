//! A task under way.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use super::timer::Timer;
use crate::backend::{self, Inbox, Stash};
use crate::engine::moves::Briefing;
use crate::engine::reuse::Reuse;
use crate::engine::run::Run;
use crate::engine::shell::{Environment, Role, Shell};
use crate::engine::site::Site;
use crate::engine::state::Thread;
use crate::model::{Failure, Key, Parent, Route, SessionRef, Spec};
use crate::store::Fact;

pub(crate) struct Job<'a> {
    pub(super) run: &'a Run<'a>,
    pub(super) key: Key,
    pub(super) id: String,
    pub(super) spec_index: usize,
    pub(super) spec: &'a Spec,
    pub(super) reuse: Option<&'a Reuse<'a>>,
    pub(super) site: &'a Site<'a>,
    /// The system prompts of its route and of its fallback, where they are more than the spec's.
    prompts: [OnceCell<Option<String>>; 2],
    pub(super) timer: Timer<'a>,
    /// It follows what the job reports.
    pub(super) thread: RefCell<Thread>,
    /// The step of this run whose conversation it goes on from.
    continued: Option<Box<Parent>>,
    /// For its check.
    pub(super) item_variables: Environment,
    /// The paths of its attachments.
    pub(super) attached: Vec<String>,
    /// The backend has failed to open the conversation that the task is a reply to.
    has_lost_parent: Cell<bool>,
    pub(super) stash: Stash<'a>,
    pub(super) inbox: Rc<Inbox>,
    /// An `each` step goes through its answer.
    pub(super) feeds_list: bool,
    /// How many candidates it is shown, if it is a judge.
    pub(super) finalists: Option<usize>,
}

impl<'a> Job<'a> {
    pub(in crate::engine) fn new(
        (run, key, spec_index): (&'a Run<'a>, Key, usize),
        id: String,
        (site, reuse): (&'a Site<'a>, Option<&'a Reuse<'a>>),
        briefing: Briefing,
    ) -> Self {
        let Briefing {
            mut thread, parent, feeds_list, finalists, item_variables, attached, ..
        } = briefing;
        let in_this_run = |mut parent: Parent| {
            parent.task.run_id.clone_from(&run.folder.id);
            Box::new(parent)
        };
        let spec = &run.graph.specs[spec_index];
        let timer = Timer::start(&run.runtime.supervisor, spec.timeout.limit());
        let (stash, inbox) =
            (Stash::new(run.conversations.as_deref(), &run.folder.secrets), run.inbox(key));
        inbox.put_back(std::mem::take(&mut thread.undelivered));
        let thread = RefCell::new(thread);
        Self {
            run,
            key,
            id,
            spec_index,
            spec,
            reuse,
            site,
            prompts: Default::default(),
            timer,
            thread,
            continued: parent.map(in_this_run),
            item_variables,
            attached,
            has_lost_parent: Cell::new(false),
            stash,
            inbox,
            feeds_list,
            finalists,
        }
    }

    /// It stays the same through the task, so that a provider can go on from its cache.
    pub(super) fn prompt(&self, route: &Route) -> &str {
        let is_fallback = !std::ptr::eq(route, &raw const self.spec.route);
        let make = || match backend::system_prompt(self.spec, route, self.site.memory.as_ref()) {
            Cow::Borrowed(_) => None,
            Cow::Owned(whole) => Some(whole),
        };
        self.prompts[usize::from(is_fallback)]
            .get_or_init(make)
            .as_ref()
            .unwrap_or(&self.spec.prompt)
    }

    pub(super) fn report(&self, fact: Fact) {
        self.thread.borrow_mut().apply(&fact);
        self.reuse.inspect(|reuse| reuse.note(&fact));
        self.run.report(self.key, fact);
    }

    /// For what does not count against the task's timeout.
    pub(crate) async fn untimed<T>(&self, work: impl Future<Output = T>) -> T {
        self.timer.excluding(work).await
    }

    /// Has the task's check judge an answer, if it has one.
    pub(crate) async fn check(&self, answer: &str) -> Result<(), Failure> {
        let Self { run, key, site, item_variables, .. } = self;
        let Site { cwd, stay, .. } = site;
        let Some(command) = &self.spec.check else { return Ok(()) };
        let env = &[&site.env[..], item_variables].concat();
        self.report(Fact::CheckStarted { command: command.clone() });
        let shell =
            Shell { role: Role::Check, command, cwd, env, confinement: site.confinement.as_ref() };
        let outcome = shell.run(run, *key, answer.as_bytes()).await;
        let output = outcome.as_ref().unwrap_or_else(|failure| &failure.cause).clone();
        self.report(Fact::CheckEnded { passed: outcome.is_ok(), output });
        if let Some(stay) = stay {
            stay.disown_new_files().await;
        }
        outcome.map(drop)
    }

    /// The task that it is a reply to, or goes on from.
    pub(super) fn parent(&self) -> Option<&Parent> {
        self.continued.as_deref().or(self.run.graph.parent.as_ref())
    }

    /// Where the agent has last replied: in this task, or else in the one that it is a reply to.
    pub(super) fn session(&self) -> Option<SessionRef> {
        let thread = self.thread.borrow();
        if thread.has_reply() {
            return thread.session.clone();
        }
        self.parent().filter(|_| !self.has_lost_parent.get())?.session.clone()
    }

    pub(super) fn lose_session(&self) {
        self.thread.borrow_mut().session = None;
        self.has_lost_parent.set(true);
    }

    pub(super) fn warn(&self, message: String) {
        self.run.warn(Some(self.key), message);
    }

    pub(super) fn announce_retry(&self, error: Failure, delay: Duration) {
        self.report(Fact::Retry { error, delay_ms: delay.as_millis() as u64 });
    }
}
