//! `.subagent/sync.json`: which files are sync's, and where they came from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::fault::SyncFault;
use super::reconcile::{Files, linked_part};
use super::{Change, Target};
use crate::agent::{MAX_FILE_BYTES, OWN_FOLDER, PROJECT_FOLDERS};
use crate::support::fault::OrFault;
use crate::support::files::{self, MIB};
use crate::sync::reconcile::fingerprint;

const PATH: &str = ".subagent/sync.json";
const VERSION: u32 = 1;
pub(super) const DEFAULT_CATALOG: &str = "agents/agents";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) version: u32,
    /// What the last sync used, for a target that has no files yet.
    #[serde(flatten)]
    pub(super) source: Source,
    pub(super) targets: BTreeMap<Target, Owned>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Source {
    pub(super) catalog: String,
    pub(super) native: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Owned {
    #[serde(flatten)]
    pub(super) source: Source,
    pub(super) files: Files,
}

impl Manifest {
    pub(super) fn load(root: &Path) -> Result<Self> {
        if let Some(link) = linked_part(root, PATH) {
            anyhow::bail!(SyncFault::Symlink { path: link });
        }
        let path = root.join(PATH);
        let Some(text) = files::read_optional(&path, 64 * MIB)? else {
            let is_there = |folder: &&str| root.join(folder).is_dir();
            let catalog = [DEFAULT_CATALOG, OWN_FOLDER].into_iter().find(is_there);
            let source =
                Source { catalog: catalog.unwrap_or(DEFAULT_CATALOG).to_owned(), native: false };
            return Ok(Self { version: VERSION, source, targets: BTreeMap::new() });
        };
        let damaged = || SyncFault::DamagedManifest { path: path.clone() };
        let value: serde_json::Value = serde_json::from_str(&text).or_fault(damaged)?;
        ensure!(
            value["version"].as_u64() <= Some(VERSION.into()),
            SyncFault::NewerManifest { path: path.clone() }
        );
        serde_json::from_value(value).or_fault(damaged)
    }

    pub(super) fn save(&self, root: &Path) -> Result<()> {
        files::save(&root.join(PATH), (serde_json::to_string_pretty(self)? + "\n").as_bytes())
    }

    /// Sets what a target owns once `changes` are made.
    pub(super) fn own(&mut self, target: Target, source: Source, changes: &[Change]) {
        let kept = changes.iter().filter(|change| !change.ours_after.is_empty());
        let files: Files =
            kept.map(|change| (change.path.clone(), change.ours_after.clone())).collect();
        if files.is_empty() {
            self.targets.remove(&target);
        } else {
            self.targets.insert(target, Owned { source, files });
        }
    }

    /// The manifest to write first. It owns the old and the new content of each file, so that the
    /// next sync can finish or undo whatever an interruption leaves.
    pub(super) fn anticipate(&self, changes: &[Change]) -> Self {
        let mut manifest = self.clone();
        for change in changes.iter().filter(|change| change.action.changes_file()) {
            let owned = manifest
                .targets
                .entry(change.target)
                .or_insert_with(|| Owned { source: self.source.clone(), files: Files::new() });
            owned.files.entry(change.path.clone()).or_default().extend(change.ours_before.clone());
        }
        manifest
    }
}

/// The files that sync wrote and that discovery would find a second time.
pub(crate) struct Copies(BTreeMap<PathBuf, Vec<String>>);

impl Copies {
    pub(crate) fn load(root: &Path) -> Self {
        let targets = Manifest::load(root).map(|manifest| manifest.targets).unwrap_or_default();
        // From a catalog that discovery does not read, the first copy is the only listing.
        let is_second = |target: Target, owned: &Owned| {
            PROJECT_FOLDERS
                .iter()
                .any(|folder| Path::new(&owned.source.catalog).starts_with(folder))
                || (target != Target::Claude && targets.contains_key(&Target::Claude))
        };
        let repeated = targets
            .iter()
            .filter(|(target, owned)| is_second(**target, owned))
            .flat_map(|(_, owned)| &owned.files);
        Self(repeated.map(|(path, digests)| (root.join(path), digests.clone())).collect())
    }

    pub(crate) fn contains(&self, path: &Path) -> bool {
        let unedited = |digests: &Vec<String>| {
            files::read_bytes(path, MAX_FILE_BYTES)
                .is_ok_and(|content| digests.contains(&fingerprint(&content)))
        };
        self.0.get(path).is_some_and(unedited)
    }
}
