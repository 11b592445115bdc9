//! A run as it may go into a file. Every report is made from this, and so holds no key.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::console::Painter;
use super::task;
use crate::engine::Summary;
use crate::model::{Mode, Score, TaskResult};
use crate::support::secrets::Secrets;

/// Keys are masked before a report escapes or cuts the text, after which they would not be found.
pub(super) struct MaskedRun<'a> {
    run: &'a Summary,
    secrets: &'a Secrets,
}

impl<'a> MaskedRun<'a> {
    pub(super) fn new(run: &'a Summary, secrets: &'a Secrets) -> Self {
        Self { run, secrets }
    }

    pub(super) fn id(&self) -> &str {
        &self.run.document.run_id
    }

    pub(super) fn mode(&self) -> Mode {
        self.run.document.mode
    }

    pub(super) fn verdict(&self) -> String {
        self.secrets.mask(&task::verdict(self.run, Painter::PLAIN))
    }

    pub(super) fn scores(&self) -> Result<Vec<Score>> {
        self.masked(&self.run.document.variants)
    }

    fn masked<T: DeserializeOwned>(&self, value: &impl Serialize) -> Result<T> {
        Ok(serde_json::from_value(self.secrets.mask_value(&serde_json::to_value(value)?))?)
    }

    pub(super) fn results(&self) -> impl ExactSizeIterator<Item = Result<TaskResult>> {
        self.run.document.results.iter().map(|stored| self.masked(stored))
    }
}
