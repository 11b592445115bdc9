//! What the runs of one process share: keepers, job slots, budget and connections.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::Semaphore;

use super::Control;
use super::budget::Budget;
use super::throttle::Throttle;
use crate::backend::{Clients, Prices};
use crate::config::{Home, Limits};
use crate::model::Stop;
use crate::process::{Signal, Signals, Supervisor};
use crate::resolve::check_depth;
use crate::support::variables::{DEPTH, DEPTH_LIMIT};

pub(crate) struct Runtime {
    pub(crate) supervisor: Supervisor,
    pub(super) home: Home,
    pub(super) slots: Semaphore,
    pub(super) budget: Rc<Budget>,
    pub(super) prices: Prices,
    pub(super) clients: Clients,
    throttles: RefCell<HashMap<String, Rc<Throttle>>>,
}

impl Runtime {
    pub(crate) fn new(limits: &Limits, prices: Prices, home: Home) -> Result<Self> {
        let (depth, limit) = check_depth(limits)?;
        let env = vec![(DEPTH, (depth + 1).to_string()), (DEPTH_LIMIT, limit.to_string())];
        // An inner run must be done killing before the outer one loses patience with it.
        let grace = limits.grace() / (depth + 1);
        let supervisor = Supervisor::new(limits.jobs().min(Semaphore::MAX_PERMITS), grace, env);
        Ok(Self {
            slots: Semaphore::new(supervisor.capacity()),
            supervisor,
            home,
            budget: Rc::new(Budget::new(limits, None)),
            prices,
            clients: Clients::default(),
            throttles: RefCell::default(),
        })
    }

    pub(super) fn throttle(&self, backend: &str) -> Rc<Throttle> {
        Rc::clone(self.throttles.borrow_mut().entry(backend.to_owned()).or_default())
    }

    /// Waits for a signal that ends runs. Ctrl-Z on the way suspends them.
    pub(crate) async fn next_stop(&self, signals: &mut Signals, on_resume: &dyn Fn()) -> Stop {
        loop {
            return match signals.next().await {
                Signal::Interrupt => Stop::Sigint,
                Signal::Terminate => Stop::Sigterm,
                Signal::Hangup => Stop::Sighup,
                Signal::Quit => Stop::Sigquit,
                Signal::Suspend => {
                    self.supervisor.suspend();
                    on_resume();
                    continue;
                }
            };
        }
    }

    /// The first signal stops the run, and any further one skips the grace period.
    pub(crate) async fn obey_signals(
        &self,
        signals: &mut Signals,
        control: &Control,
        on_stop: &dyn Fn(),
        on_resume: &dyn Fn(),
    ) -> std::convert::Infallible {
        control.stop(self.next_stop(signals, on_resume).await);
        on_stop();
        loop {
            self.next_stop(signals, on_resume).await;
            self.supervisor.kill_all();
        }
    }
}
