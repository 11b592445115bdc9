//! The sources of a task's settings, in order of precedence.

use std::path::Path;

use anyhow::Result;

use crate::config::{Claim, Settings};
use crate::setup::Setup;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// A flag, a variable or the task's own entry.
    Caller,
    Agent,
    Profile,
    Config,
}

#[derive(Clone, Copy)]
pub(super) struct Layer<'a> {
    pub(super) origin: Origin,
    pub(super) settings: &'a Settings,
    /// The backend that these settings were written for, if they say.
    pub(super) backend: Option<&'a str>,
    /// What a path among the settings is relative to.
    pub(super) folder: &'a Path,
    /// The file, if it is the project's and so needs trust.
    pub(super) project_file: Option<&'a Path>,
}

impl<'a> Layer<'a> {
    pub(super) fn new(origin: Origin, settings: &'a Settings, folder: &'a Path) -> Self {
        Self { origin, settings, backend: settings.backend.as_deref(), folder, project_file: None }
    }

    pub(super) fn of_file(
        origin: Origin,
        settings: &'a Settings,
        file: &'a Path,
        in_project: bool,
    ) -> Self {
        Self {
            project_file: in_project.then_some(file),
            ..Self::new(origin, settings, file.parent().unwrap_or(file))
        }
    }

    /// Lets a value that names a program or an address take effect.
    pub(super) fn approve(&self, setup: &Setup, key: &str, value: &str) -> Result<String> {
        if let Some(file) = self.project_file {
            setup.require_trust(file, &Claim::new(key, value.to_owned()))?;
        }
        Ok(value.to_owned())
    }
}

pub(super) struct Layers<'a>(pub(super) Vec<Layer<'a>>);

impl<'a> Layers<'a> {
    /// The first value of a setting, and where it is from.
    pub(super) fn find<T>(
        &self,
        setting: fn(&Settings) -> &Option<T>,
    ) -> Option<(&'a T, &Layer<'a>)> {
        self.0.iter().find_map(|layer| Some((setting(layer.settings).as_ref()?, layer)))
    }

    pub(super) fn get<T: Clone + 'a>(&self, setting: fn(&Settings) -> &Option<T>) -> Option<T> {
        self.find(setting).map(|(value, _)| value.clone())
    }

    /// Puts a profile right after the first layer that names one.
    pub(super) fn insert_profile(&mut self, settings: &'a Settings, folder: &'a Path) {
        if let Some(at) = self.0.iter().position(|layer| layer.settings.profile.is_some()) {
            let profile = Layer::new(Origin::Profile, settings, folder);
            self.0[at].backend = self.0[at].backend.or(profile.backend);
            self.0.insert(at + 1, profile);
        }
    }

    /// The flags, and the layers that were not written for some other backend.
    pub(super) fn for_backend(&self, backend: &str) -> Self {
        let fits = |layer: &&Layer<'a>| {
            layer.backend.is_none_or(|named| named.eq_ignore_ascii_case(backend))
        };
        Self(self.0.iter().take(1).chain(self.0.iter().skip(1).filter(fits)).copied().collect())
    }
}
