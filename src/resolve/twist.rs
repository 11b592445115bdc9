//! How one of several versions of a task differs from what was written.

use serde::Serialize;

use super::router::backend_and_model;
use crate::backend::ECHO;
use crate::config::{Declared, Settings};

#[derive(Clone, Default, Serialize)]
pub(super) struct Twist {
    /// They go over the flags.
    pub(super) settings: Settings,
    /// It goes over the task's own.
    pub(super) agent: Option<String>,
    /// It is one of an eval, and so may leave nothing for the others to find.
    pub(super) is_trial: bool,
    /// A judge takes no check, and always a schema of its own.
    pub(super) is_judge: bool,
}

impl Twist {
    /// The same on another `BACKEND[:MODEL]`.
    pub(super) fn on(mut self, route: &str) -> Self {
        let (backend, model) = backend_and_model(route);
        self.settings.backend = Some(backend.trim().to_owned());
        let model = model.map(str::trim).filter(|model| !model.is_empty());
        self.settings.model = model.map(str::to_owned).or(self.settings.model);
        self
    }

    pub(super) fn isolated(mut self) -> Self {
        self.settings.isolate = Some(true);
        self
    }

    /// The flags as if these settings had been typed. A rehearsal stays one.
    pub(super) fn over(&self, flags: &Settings) -> Settings {
        let (mut own, mut flags) = (self.settings.clone(), flags.clone());
        match (&own.backend, &flags.backend) {
            (_, Some(typed)) if typed.eq_ignore_ascii_case(ECHO) => own.backend = None,
            // An address is for one service, and a key must not follow it to another.
            (Some(backend), Some(typed)) if !backend.eq_ignore_ascii_case(typed) => {
                (flags.model, flags.base_url, flags.params) = (None, None, None);
            }
            _ => {}
        }
        own.or(flags)
    }
}
