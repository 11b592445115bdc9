//! The pipelines that have a name: the project's, the user's and the bundled ones.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::IndexMap;

use super::batch::read_chain;
use super::claims::claims;
use super::draft::Draft;
use super::fault::InputFault;
use super::rows::TaskFile;
use crate::agent::{Scope, Source};
use crate::config::Claim;
use crate::setup::Setup;
use crate::support::fault::OrFault;
use crate::support::files::{self, MIB};
use crate::support::text::{is_plain_name, suggest};

pub(crate) const BUNDLED: [(&str, &str); 5] = [
    ("fix", include_str!("bundled/fix.yaml")),
    ("implement", include_str!("bundled/implement.yaml")),
    ("implement-and-review", include_str!("bundled/implement-and-review.yaml")),
    ("plan", include_str!("bundled/plan.yaml")),
    ("review", include_str!("bundled/review.yaml")),
];
const MAX_BYTES: usize = 16 * MIB;

pub(crate) struct Pipeline {
    pub(crate) name: String,
    pub(crate) source: Source,
    /// `None` for a bundled one.
    path: Option<PathBuf>,
}

/// By name. The nearest of the project's comes first, then the user's, then the bundled one.
pub(crate) struct Library(IndexMap<String, Pipeline>);

impl Library {
    pub(crate) fn load(setup: &Setup, scope: Scope) -> Self {
        let users = setup.home.config.join("pipelines");
        let projects = setup.project.levels().map(|level| level.join(".subagent/pipelines"));
        let projects =
            projects.filter(|_| scope.has(Scope::Project)).map(|it| (it, Source::Project));
        let folders = projects.chain(scope.has(Scope::Global).then_some((users, Source::Global)));
        let in_folder = |(folder, source): (PathBuf, _)| {
            let paths = files::list(&folder).unwrap_or_default().into_iter();
            paths.filter_map(move |path| {
                Some(Pipeline { name: name_of(&path)?.to_owned(), source, path: Some(path) })
            })
        };
        let bundled = BUNDLED.map(|(name, _)| Pipeline {
            name: name.to_owned(),
            source: Source::Bundled,
            path: None,
        });
        let mut all = IndexMap::new();
        for pipeline in folders.flat_map(in_folder).chain(bundled) {
            all.entry(pipeline.name.to_lowercase()).or_insert(pipeline);
        }
        Self(all)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Pipeline> {
        self.0.values()
    }

    /// Fails if it is the project's and has a value that is not trusted.
    pub(crate) fn open(&self, name: &str, setup: &Setup) -> Result<Draft> {
        let pipeline = self.0.get(&name.to_lowercase()).or_fault(|| {
            let names: Vec<_> = self.all().map(|pipeline| pipeline.name.clone()).collect();
            let suggestion = suggest(name, names.iter().map(String::as_str));
            InputFault::UnknownPipeline { name: name.to_owned(), suggestion, names }
        })?;
        let draft = pipeline.read()?;
        for (file, claim) in pipeline.claims(&draft, setup) {
            setup.require_trust(&file, &claim)?;
        }
        Ok(draft)
    }

    /// The values in the project's pipelines that need trust, and the errors of those that are broken.
    pub(crate) fn claims(setup: &Setup) -> (Vec<(PathBuf, Claim)>, Vec<anyhow::Error>) {
        let (mut claims, mut broken) = (Vec::new(), Vec::new());
        for pipeline in Self::load(setup, Scope::Project).all().filter(|it| it.path.is_some()) {
            match pipeline.read() {
                Ok(draft) => claims.extend(pipeline.claims(&draft, setup)),
                Err(error) => broken.push(error),
            }
        }
        (claims, broken)
    }
}

impl Pipeline {
    pub(crate) fn read(&self) -> Result<Draft> {
        let Some(path) = &self.path else { return bundled(&self.name) };
        let bytes = files::read_bytes(path, MAX_BYTES)
            .with_context(|| format!("cannot read {}", path.display()))?;
        let draft = read_chain(TaskFile::at(path, bytes, None))?;
        Ok(Draft { is_projects: self.source == Source::Project, ..draft })
    }

    /// Empty if it has none, or is broken.
    pub(crate) fn description(&self) -> String {
        self.read().ok().and_then(|draft| draft.header.description).unwrap_or_default()
    }

    fn claims(&self, draft: &Draft, setup: &Setup) -> Vec<(PathBuf, Claim)> {
        let Some(file) = self.path.as_ref().filter(|_| draft.is_projects) else {
            return Vec::new();
        };
        claims(draft, file, setup).into_iter().map(|claim| (file.clone(), claim)).collect()
    }
}

pub(crate) fn bundled(name: &str) -> Result<Draft> {
    let found = BUNDLED.iter().find(|(known, _)| *known == name);
    let (_, text) = found.with_context(|| format!("no pipeline `{name}` is bundled"))?;
    read_chain(TaskFile::named(&format!("pipeline {name}"), text.as_bytes().to_vec()))
}

fn name_of(path: &Path) -> Option<&str> {
    let is_pipeline = ["yaml", "yml", "json"].iter().any(|it| files::has_extension(path, it));
    path.file_stem()?.to_str().filter(|name| is_pipeline && is_plain_name(name))
}
