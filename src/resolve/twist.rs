//! How one of several versions of a task differs from what was written.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::fault::ResolveFault;
use super::router::backend_and_model;
use crate::backend::{ECHO, is_writer};
use crate::config::{Declared, Settings};
use crate::model::Spec;
use crate::support::repository;

#[derive(Clone, Default, Serialize)]
pub(super) struct Twist {
    /// They go over the flags.
    pub(super) settings: Settings,
    /// It goes over the task's own.
    pub(super) agent: Option<String>,
    /// It is one of an eval, and so may leave nothing for the others to find.
    pub(super) is_trial: bool,
    /// It may lose, and so leaves nothing in the agent's memory.
    pub(super) is_candidate: bool,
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

    /// Keeps one try from leaving anything for another, and an eval's from running on anything but
    /// its variant. Returns a warning.
    pub(super) fn keep_apart(&self, spec: &mut Spec, root: &Path) -> Result<Option<String>> {
        if let Some(memory) = &mut spec.memory {
            memory.is_read_only |= self.is_trial || self.is_candidate;
        }
        if !self.is_trial {
            return Ok(None);
        }
        let (fallback, writes) = (spec.fallback.take(), is_writer(spec));
        ensure!(
            !writes || repository::is_root(root),
            ResolveFault::EvalWithoutRepository { root: root.to_owned() }
        );
        spec.isolate |= writes;
        Ok(fallback.map(|_| {
            "the fallback is off, since its answers would count for the variant".to_owned()
        }))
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
