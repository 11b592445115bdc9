//! Which values in a project's files the user has agreed to.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::fault::ConfigFault;
use super::{Home, Project};
use crate::support::fault::OrFault;
use crate::support::files::{self, MIB};
use crate::support::text::{digest, shell_words};

const VERSION: u32 = 1;
/// Counts the times that more kinds of value came to need trust.
const EDITION: u32 = 5;

/// A value in a project's file that needs trust.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub(crate) key: String,
    pub(crate) value: String,
    pub(crate) standing: Standing,
    /// The first edition of trust that lists such values.
    pub(crate) edition: u32,
}

/// How a claim bears on the trust in its project as a whole, which lets the CLIs load their files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// If it is new or has changed, that trust lapses.
    Whole,
    /// The same, but trust of edition 0 gave it without listing it.
    Added,
    /// It counts only for itself. Trust of an earlier edition does not give it.
    Separate,
}

impl Claim {
    pub(crate) fn new(key: impl Into<String>, value: String) -> Self {
        Self { key: key.into(), value, standing: Standing::Whole, edition: 0 }
    }

    pub(crate) fn separate(key: impl Into<String>, value: String) -> Self {
        Self { standing: Standing::Separate, ..Self::new(key, value).since(1) }
    }

    pub(crate) fn since(self, edition: u32) -> Self {
        Self { edition, ..self }
    }

    pub(crate) fn command(key: String, words: &[String]) -> Self {
        Self::new(key, shell_words(words))
    }
}

/// One project's trust. Values are kept as digests, since they may hold keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Trust {
    version: u32,
    #[serde(default)]
    edition: u32,
    pub(crate) project: PathBuf,
    pub(crate) granted: jiff::Timestamp,
    pub(crate) claims: Vec<Trusted>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Trusted {
    file: String,
    key: String,
    digest: String,
}

impl Trusted {
    fn new(root: &Path, file: &Path, claim: &Claim) -> Self {
        let file = file.strip_prefix(root).unwrap_or(file).to_string_lossy().into_owned();
        Self { file, key: claim.key.clone(), digest: digest(&claim.value) }
    }
}

impl Trust {
    pub(crate) fn load(home: &Home, root: &Path) -> Result<Option<Self>> {
        Self::read(&path(home, root))
    }

    pub(crate) fn all(home: &Home) -> Result<Vec<Self>> {
        let paths = files::list(&home.trust())?
            .into_iter()
            .filter(|path| files::has_extension(path, "json"));
        let mut all: Vec<_> =
            paths.filter_map(|path| Self::read(&path).transpose()).collect::<Result<_>>()?;
        all.sort_by(|a, b| a.project.cmp(&b.project));
        Ok(all)
    }

    fn read(path: &Path) -> Result<Option<Self>> {
        let Some(text) = files::read_optional(path, 16 * MIB)? else { return Ok(None) };
        let damaged = || ConfigFault::DamagedTrust { path: path.to_owned() };
        let trust: Self = serde_json::from_str(&text).or_fault(damaged)?;
        ensure!(trust.version == VERSION, ConfigFault::NewerTrust { path: path.to_path_buf() });
        Ok(Some(trust))
    }

    /// Trust in exactly these values, not yet stored.
    pub(crate) fn in_claims(root: &Path, claims: &[(PathBuf, Claim)]) -> Self {
        let claims = claims.iter().map(|(file, claim)| Trusted::new(root, file, claim)).collect();
        Self {
            version: VERSION,
            edition: EDITION,
            project: root.to_owned(),
            granted: jiff::Timestamp::now(),
            claims,
        }
    }

    /// Replaces the trust in the files that are seen from the working directory. What was granted
    /// from another folder of the project stays.
    pub(crate) fn grant(home: &Home, project: &Project, claims: &[(PathBuf, Claim)]) -> Result<()> {
        let root = &project.root;
        let is_seen = |file: &Path| {
            project.levels().any(|level| {
                file.strip_prefix(level).is_ok_and(|rest| {
                    rest.starts_with("agents/agents") || rest.to_string_lossy().starts_with('.')
                })
            })
        };
        let earlier =
            Self::load(home, root).unwrap_or_default().into_iter().flat_map(|trust| trust.claims);
        let elsewhere = earlier.filter(|old| {
            !is_seen(&root.join(&old.file))
                && claims.iter().all(|(file, _)| *file != root.join(&old.file))
        });
        let mut trust = Self::in_claims(root, claims);
        trust.claims.extend(elsewhere);
        files::save(&path(home, root), &serde_json::to_vec_pretty(&trust)?)
    }

    /// Says whether the project was trusted.
    pub(crate) fn revoke(home: &Home, root: &Path) -> Result<bool> {
        files::remove(&path(home, root))
    }

    pub(crate) fn predates(&self, claim: &Claim) -> bool {
        self.edition < claim.edition
    }

    pub(crate) fn covers(&self, file: &Path, claim: &Claim) -> bool {
        self.claims.contains(&Trusted::new(&self.project, file, claim))
    }
}

/// A file for each project, so that two commands at once cannot undo each other.
fn path(home: &Home, root: &Path) -> PathBuf {
    home.trust().join(format!("{}.json", &digest(root.as_os_str().as_encoded_bytes())[..32]))
}
