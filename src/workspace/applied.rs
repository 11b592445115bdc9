//! The applies that can still be taken back, as refs.
//!
//! `refs/subagent-applied/RUN/NAME-ORDER` holds what an apply made of the state that is saved as
//! `refs/subagent/RUN/NAME`. `ORDER` counts across the runs of the repository.

use std::path::Path;

use anyhow::{Context, Result};

use super::git::Git;

pub(super) const SAVED: &str = "refs/subagent/";
const APPLIED: &str = "refs/subagent-applied/";

pub(crate) struct Applied {
    pub(crate) run: String,
    pub(crate) before: String,
    pub(super) after: String,
    order: u64,
}

impl Applied {
    /// Those of every run in the repository, newest first.
    pub(crate) fn all(root: &Path) -> Result<Vec<Self>> {
        let listing = Git::at(root).text(&["for-each-ref", "--format=%(refname)", APPLIED])?;
        let mut all: Vec<_> = listing.lines().filter_map(Self::named).collect();
        all.sort_by_key(|applied| std::cmp::Reverse(applied.order));
        Ok(all)
    }

    fn named(after: &str) -> Option<Self> {
        let (start, order) = after.rsplit_once('-')?;
        Some(Self {
            run: after.split('/').nth(2)?.to_owned(),
            before: start.replacen(APPLIED, SAVED, 1),
            after: after.to_owned(),
            order: order.parse().ok()?,
        })
    }

    /// Pins `tree` as what becomes of the state that is saved as `before`.
    pub(super) fn note(git: &Git, before: &str, tree: &str) -> Result<Self> {
        let last = Self::all(&git.folder)?.first().map_or(0, |applied| applied.order);
        let after = format!("{}-{}", before.replacen(SAVED, APPLIED, 1), last.saturating_add(1));
        git.run(&["update-ref", &after, &git.commit(tree, None)?], &[])?;
        Self::named(&after).context("the run's id cannot name a ref")
    }

    pub(super) fn forget(&self, git: &Git) -> Result<()> {
        git.run(&["update-ref", "-d", &self.after], &[]).map(drop)
    }
}
