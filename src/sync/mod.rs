//! Copies a catalog of agents into the project folders of other coding tools.
//!
//! It changes only files that it wrote, which it knows by the digests in its manifest.

mod catalog;
mod fault;
mod manifest;
mod native;
mod reconcile;
mod render;
mod target;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

pub(crate) use manifest::Copies;
pub(crate) use reconcile::{Action, Change};
pub(crate) use target::Target;

use self::fault::SyncFault;
use crate::agent;
use crate::config::Config;
use crate::support::fault::OrFault;
use crate::support::text::{some_of, suggest};
use catalog::{Item, file_name};
use manifest::{DEFAULT_CATALOG, Manifest, Source};

pub(crate) struct Request<'a> {
    pub(crate) root: &'a Path,
    pub(crate) config: &'a Config,
    pub(crate) targets: Vec<Target>,
    /// This and the next are remembered from the last sync where they are `None`.
    pub(crate) from: Option<PathBuf>,
    pub(crate) native: Option<bool>,
    /// The agents whose files may be overwritten or removed although they are not ours.
    pub(crate) force: Vec<String>,
    pub(crate) dry_run: bool,
}

#[derive(Default, Serialize)]
pub(crate) struct Counts {
    pub(crate) created: usize,
    pub(crate) updated: usize,
    /// Those of the created and updated files that are skills.
    pub(crate) converted: usize,
    pub(crate) skipped: usize,
    pub(crate) removed: usize,
    pub(crate) unchanged: usize,
}

#[derive(Serialize)]
pub(crate) struct Report {
    version: u32,
    pub(crate) dry_run: bool,
    /// Whether any file, the manifest included, was or would be written or removed.
    pub(crate) changed: bool,
    pub(crate) targets: IndexMap<Target, Counts>,
    pub(crate) files: Vec<Change>,
    pub(crate) warnings: IndexSet<String>,
}

pub(crate) fn sync(request: &Request<'_>) -> Result<Report> {
    let before = Manifest::load(request.root)?;
    let from = request.from.as_deref().map(|from| catalog_name(request.root, from)).transpose()?;
    let choose = |remembered: &Source| Source {
        catalog: from.clone().unwrap_or_else(|| remembered.catalog.clone()),
        native: request.native.unwrap_or(remembered.native),
    };
    let mut after = before.clone();
    if request.targets == Target::ALL {
        after.source = choose(&before.source);
    }
    let mut report = Report {
        version: 1,
        dry_run: request.dry_run,
        changed: false,
        targets: IndexMap::new(),
        files: Vec::new(),
        warnings: IndexSet::new(),
    };

    let mut catalogs = IndexMap::new();
    for target in &request.targets {
        let owned = before.targets.get(target);
        let source = choose(owned.map_or(&before.source, |owned| &owned.source));
        check_catalog(request.root, &source.catalog, *target)?;
        if !catalogs.contains_key(&source.catalog) {
            catalogs.insert(
                source.catalog.clone(),
                catalog::read(request.root, &source.catalog, &mut report.warnings)?,
            );
        }
        let mut problems = render::Problems::default();
        let render = |item| target.render(item, source.native, request.config, &mut problems);
        let items = &catalogs[&source.catalog];
        let outputs = items.iter().map(render).collect::<Result<_>>()?;
        report.warnings.extend(problems.warnings());
        let owned = owned.map(|owned| owned.files.clone()).unwrap_or_default();
        let forced: Vec<_> = request.force.iter().map(|name| file_name(items, name)).collect();
        let changes = reconcile::compare(
            request.root,
            &forced,
            *target,
            outputs,
            owned,
            &mut report.warnings,
        );
        report.add(*target, source.native, &changes);
        if *target == Target::Claude {
            report.warnings.extend(namesakes(request.root, items, &changes));
        }
        after.own(*target, source, &changes);
        report.files.extend(changes);
    }
    if request.from.is_none() && catalogs.keys().all(|catalog| catalog == DEFAULT_CATALOG) {
        report.warnings.extend(left_out(request.root));
    }
    for name in &request.force {
        let names = report.files.iter().map(|change| change.name.as_str());
        let meant: Vec<_> = catalogs.values().map(|items| file_name(items, name)).collect();
        if !names.clone().any(|known| meant.contains(&known.to_lowercase())) {
            bail!(SyncFault::UnknownForced {
                suggestion: suggest(name, names),
                name: name.clone()
            });
        }
    }

    let writes = report.files.iter().any(|change| change.action.changes_file());
    // A project that has never synced anything needs no manifest.
    let remembers = after != before && (!after.targets.is_empty() || !before.targets.is_empty());
    report.changed = writes || remembers;
    if !request.dry_run {
        if writes {
            after.anticipate(&report.files).save(request.root)?;
        }
        reconcile::apply(request.root, &report.files)?;
        if report.changed {
            after.save(request.root)?;
        }
    }
    Ok(report)
}

impl Report {
    fn add(&mut self, target: Target, native: bool, changes: &[Change]) {
        let count =
            |action: Action| changes.iter().filter(|change| change.action == action).count();
        let (created, updated) = (count(Action::Created), count(Action::Updated));
        let converted = if target.takes_skills(native) { created + updated } else { 0 };
        if converted > 0 {
            self.warnings.insert(format!("{target}: agents are converted to skills, which keep no tool limits or model; use --native for its own agents"));
        }
        let (skipped, removed, unchanged) =
            (count(Action::Skipped), count(Action::Removed), count(Action::Unchanged));
        self.targets
            .insert(target, Counts { created, updated, converted, skipped, removed, unchanged });
    }
}

/// `agents new` writes to a folder that is not the usual catalog.
fn left_out(root: &Path) -> Option<String> {
    let files = agent::walk(&root.join(agent::OWN_FOLDER), &mut HashSet::new());
    let agents = files.into_iter().flatten().filter(|file| agent::load_path(file).is_ok());
    let names = some_of(
        agents.filter_map(|file| Some(file.strip_prefix(root).ok()?.display().to_string())),
    );
    (!names.is_empty()).then(|| format!("not synced, since the catalog is {DEFAULT_CATALOG}: {names}; move there what you want synced"))
}

/// Claude Code goes by the name inside a file, and picks either of two that have the same.
fn namesakes(root: &Path, items: &[Item], changes: &[Change]) -> Vec<String> {
    let files =
        agent::walk(&root.join(".claude/agents"), &mut HashSet::new()).into_iter().flatten();
    let others = files.filter(|file| changes.iter().all(|change| root.join(&change.path) != *file));
    let clash = |file: PathBuf| {
        let name = agent::load_path(&file).ok()?.agent.name;
        let meant = file_name(items, &name);
        let ours = changes.iter().find(|change| {
            change.action != Action::Removed && change.name.to_lowercase() == meant
        })?;
        Some(format!(
            "{} and {} both define `{name}`; rename or delete one",
            file.strip_prefix(root).ok()?.display(),
            ours.path
        ))
    };
    others.filter_map(clash).collect()
}

/// How the manifest names a catalog: relative to the root if it is inside.
fn catalog_name(root: &Path, from: &Path) -> Result<String> {
    let real = from.canonicalize().ok().filter(|real| real.is_dir());
    let real = real.or_fault(|| SyncFault::NoSuchFolder { path: from.to_path_buf() })?;
    Ok(real.strip_prefix(root).unwrap_or(&real).to_string_lossy().into_owned())
}

fn check_catalog(root: &Path, catalog: &str, target: Target) -> Result<()> {
    let folder = root.join(catalog);
    // Git keeps no empty folder, so inside the project a missing catalog is an empty one.
    let is_inside = Path::new(catalog).is_relative() && !catalog.contains("..");
    ensure!(
        folder.is_dir() || (is_inside && !folder.is_symlink() && !folder.exists()),
        SyncFault::NoCatalog { folder, usual: DEFAULT_CATALOG }
    );
    let overlap = target.layouts().find(|layout| {
        Path::new(catalog).starts_with(layout.folder)
            || (!catalog.is_empty() && Path::new(layout.folder).starts_with(catalog))
    });
    ensure!(
        overlap.is_none(),
        SyncFault::CatalogIsTarget { catalog: catalog.to_string(), target: target.to_string() }
    );
    Ok(())
}
