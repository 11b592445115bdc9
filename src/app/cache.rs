//! `cache prune`.

use anyhow::Result;

use super::discovery::Discovery;
use super::ending::Ending;
use crate::cache::{Folder, Pruning};
use crate::config::Settings;
use crate::report::{console, forms, harmless};
use crate::resolve::cache_of;
use crate::support::files;
use crate::support::span::Span;

/// `settings` say which cache, and how large it may stay.
pub(crate) fn prune_cache(settings: &Settings, age: Option<Span>, dry_run: bool) -> Result<Ending> {
    let cache = cache_of(&Discovery::default().load()?, settings)?;
    let folder = Folder::new(&cache.folder, cache.max_bytes, false);
    let Pruning { removed, kept } = folder.prune(age.map(|age| age.0), dry_run)?;
    let amount = |(entries, bytes): (usize, u64)| {
        format!(
            "{entries} {} ({})",
            if entries == 1 { "entry" } else { "entries" },
            forms::bytes(bytes)
        )
    };
    console::print(&format!(
        "{} {} and {} {} in {}.\n",
        if dry_run { "Would delete" } else { "Deleted" },
        amount(removed),
        if dry_run { "keep" } else { "kept" },
        amount(kept),
        harmless::line(&forms::path(&files::real(&cache.folder)))
    ))?;
    Ok(Ending::Success)
}
