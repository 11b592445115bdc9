//! Whether a task uses the cache, where that is, and what the task says that it depends on.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use indexmap::IndexSet;

use super::fault::ResolveFault;
use super::layers::{Layer, Layers, layers};
use crate::config::Settings;
use crate::model::{Caching, Graph, StepKind, is_meant_by};
use crate::setup::Setup;
use crate::support::text::suggest;

const DEFAULT_BYTES: u64 = 1_000_000_000;

/// `own` are the task's settings. A command is skipped only on its own word, since it may deploy.
pub(super) fn caching(
    setup: &Setup,
    layers: &Layers<'_>,
    (kind, own): (StepKind, &Settings),
) -> Result<Option<Caching>> {
    let all: Vec<_> = layers.0.iter().map(|layer| layer.settings).collect();
    let heard = if kind.is_agent() { &all[..] } else { &[own] };
    let is_forbidden = all.first().into_iter().chain([&own]).any(|it| it.cache == Some(false));
    let choice = heard.iter().find_map(|it| it.cache.or(it.sources.as_ref().map(|_| true)));
    if is_forbidden || choice != Some(true) {
        return Ok(None);
    }
    // They add up, since a source that is left out would make for a stale answer.
    let sources: IndexSet<_> = heard.iter().flat_map(|it| it.sources.iter().flatten()).collect();
    for source in &sources {
        // Braces may be placeholders, which are not filled in yet.
        if let Err(error) = globset::Glob::new(&source.replace(['{', '}'], "")) {
            bail!(ResolveFault::NoGlob {
                source: (*source).clone(),
                why: error.kind().to_string()
            });
        }
    }
    Ok(Some(Caching { sources: sources.into_iter().cloned().collect(), ..place(setup, layers)? }))
}

/// The cache that a run with these flags would use.
pub(crate) fn cache_of(setup: &Setup, flags: &Settings) -> Result<Caching> {
    let none = Settings::default();
    place(setup, &layers(setup, [flags, &none, &none], Path::new(""), None))
}

fn place(setup: &Setup, layers: &Layers<'_>) -> Result<Caching> {
    let folder = |(given, layer): (&String, &Layer<'_>)| -> Result<PathBuf> {
        layer.approve(setup, "cache_dir")?;
        Ok(std::path::absolute(layer.folder.join(setup.home.expand(given)))?)
    };
    let folder = layers.find(|s| &s.cache_dir).map(folder).transpose()?;
    let folder = folder.unwrap_or_else(|| setup.home.cache());
    ensure!(folder.is_dir() || !folder.exists(), ResolveFault::CacheIsNoFolder { folder });
    let max_bytes = layers.approved(setup, "cache_size", |s| &s.cache_size)?;
    Ok(Caching { folder, max_bytes: max_bytes.unwrap_or(DEFAULT_BYTES), sources: Vec::new() })
}

/// Each id of `--refresh` must name a task or a step, or an element of an `each` step.
pub(super) fn check_refresh(graph: &Graph) -> Result<()> {
    let ids = || graph.tasks().flat_map(|(node, task)| [&*node.id, &*task.id]);
    for wanted in &graph.refresh {
        let step = wanted.rsplit_once('.').filter(|(_, place)| place.parse::<usize>().is_ok());
        let mut lists = graph.nodes.iter().filter(|node| node.list().is_some());
        let is_element = step.is_some_and(|(step, _)| lists.any(|node| node.id == step));
        ensure!(
            is_element || ids().any(|id| is_meant_by(id, wanted)),
            ResolveFault::UnknownRefresh { id: wanted.clone(), suggestion: suggest(wanted, ids()) }
        );
    }
    Ok(())
}
