//! Keeps the links and paths in a project's files inside that project, unless they are trusted.

use std::path::{Path, PathBuf};

use super::loaded::Setup;
use crate::config::{Claim, Project};
use crate::support::files;

pub(crate) struct Border<'a> {
    pub(super) setup: &'a Setup,
    pub(super) place: &'a Project,
    /// Each way out that has been met, with its file.
    pub(crate) claims: Vec<(PathBuf, Claim)>,
    pub(crate) warnings: Vec<String>,
}

impl<'a> Border<'a> {
    pub(crate) fn new(setup: &'a Setup, place: &'a Project) -> Self {
        Self { setup, place, claims: Vec::new(), warnings: Vec::new() }
    }

    /// Git's own folder may hold a token, and is no part of the project.
    pub(super) fn holds(&self, real: &Path) -> bool {
        real.strip_prefix(&self.place.root).is_ok_and(|rest| rest.iter().all(|it| it != ".git"))
    }

    /// Where `path` really leads, if the project's `file` may send us there. `key` says how it does.
    pub(super) fn cross(&mut self, file: &Path, key: &str, path: &Path) -> Option<PathBuf> {
        let real = files::real(path);
        if self.holds(&real) {
            return Some(real);
        }
        self.ask(file, key, real)
    }

    /// The same for a place that needs trust wherever it is.
    pub(super) fn ask(&mut self, file: &Path, key: &str, real: PathBuf) -> Option<PathBuf> {
        let claim = Claim::separate(key, real.display().to_string()).since(5);
        let is_open = self.setup.lets_in((file, &claim), &mut self.warnings);
        self.claims.push((file.to_owned(), claim));
        is_open.then_some(real)
    }
}
