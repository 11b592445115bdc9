//! A run as it may go into a file. Every report is made from this, and so holds no key.

use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::console::Painter;
use super::ending;
use crate::engine::{Expense, State, Summary, expenses};
use crate::model::{Key, Mode, Score, TaskResult};
use crate::store::{Annals, Entry, Place, RunFolder};
use crate::support::secrets::Secrets;

/// What there is of a run besides its results.
pub(crate) struct History<'a> {
    pub(crate) state: &'a State,
    pub(crate) folder: &'a RunFolder,
    pub(crate) annals: Annals,
}

/// Keys are masked before a report escapes or cuts the text, after which they would not be found.
pub(super) struct MaskedRun<'a> {
    run: &'a Summary,
    secrets: &'a Secrets,
    pub(super) history: Option<MaskedHistory<'a>>,
}

pub(super) struct MaskedHistory<'a> {
    /// Its texts are to go through [`Self::mask`].
    pub(super) state: &'a State,
    history: &'a History<'a>,
    secrets: &'a Secrets,
}

impl MaskedHistory<'_> {
    pub(super) fn mask(&self, text: &str) -> String {
        self.secrets.mask(text)
    }

    /// Those of a live run end where its state does.
    fn placed_entries(&self) -> Result<impl Iterator<Item = (Entry, Option<Place>)>> {
        Ok(self.history.annals.entries()?.take_while(|(entry, _)| entry.seq <= self.state.seq))
    }

    pub(super) fn entries(&self) -> Result<impl Iterator<Item = Entry>> {
        Ok(self.placed_entries()?.map(|(entry, _)| entry))
    }

    pub(super) fn expenses(&self) -> Result<Vec<Expense>> {
        Ok(expenses(Arc::clone(&self.state.graph), self.placed_entries()?))
    }

    /// What the task has changed.
    pub(super) fn patch(&self, key: Key) -> Result<String> {
        let read = |patch| self.history.folder.sealed_patch(patch);
        let patches: Vec<_> =
            self.state.own_patches(key).into_iter().map(read).collect::<Result<_>>()?;
        Ok(self.mask(&String::from_utf8_lossy(&patches.concat())))
    }
}

impl<'a> MaskedRun<'a> {
    pub(super) fn new(
        run: &'a Summary,
        history: Option<&'a History<'a>>,
        secrets: &'a Secrets,
    ) -> Self {
        let history =
            history.map(|history| MaskedHistory { state: history.state, history, secrets });
        Self { run, secrets, history }
    }

    pub(super) fn id(&self) -> &str {
        &self.run.document.run_id
    }

    /// Its id, after its label if it has one.
    pub(super) fn name(&self) -> String {
        let labelled = |label| self.secrets.mask(&format!("{label} · {}", self.id()));
        self.run.document.label.as_ref().map_or_else(|| self.id().to_owned(), labelled)
    }

    pub(super) fn mode(&self) -> Mode {
        self.run.document.mode
    }

    pub(super) fn verdict(&self) -> String {
        self.secrets.mask(&ending::verdict(self.run, Painter::PLAIN))
    }

    pub(super) fn scores(&self) -> Result<Vec<Score>> {
        self.masked(&self.run.document.variants)
    }

    fn masked<T: DeserializeOwned>(&self, value: &impl Serialize) -> Result<T> {
        Ok(serde_json::from_value(self.secrets.mask_value(&serde_json::to_value(value)?))?)
    }

    pub(super) fn result(&self, place: usize) -> Result<TaskResult> {
        self.masked(&self.run.document.results[place])
    }

    pub(super) fn results(&self) -> impl ExactSizeIterator<Item = Result<TaskResult>> {
        self.run.document.results.iter().map(|stored| self.masked(stored))
    }
}
