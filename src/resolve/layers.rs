//! The sources of a task's settings, in order of precedence.

use std::path::Path;

use anyhow::Result;

use crate::config::{Claim, Settings};
use crate::setup::Setup;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// A flag, a variable or the task's own entry.
    Caller,
    /// The top of a pipeline's file.
    Pipeline,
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
    pub(super) file: Option<&'a Path>,
    /// The file is the project's, and so some of its values need trust.
    in_project: bool,
}

impl<'a> Layer<'a> {
    pub(super) fn new(origin: Origin, settings: &'a Settings, folder: &'a Path) -> Self {
        Self {
            origin,
            settings,
            backend: settings.backend.as_deref(),
            folder,
            file: None,
            in_project: false,
        }
    }

    pub(super) fn of_file(
        origin: Origin,
        settings: &'a Settings,
        file: &'a Path,
        in_project: bool,
    ) -> Self {
        Self {
            file: Some(file),
            in_project,
            ..Self::new(origin, settings, file.parent().unwrap_or(file))
        }
    }

    /// The value of `key` as a claim, with its file, if it is the project's and needs trust.
    pub(super) fn claim(&self, setup: &Setup, key: &str) -> Option<(&'a Path, Claim)> {
        let file = self.file.filter(|_| self.in_project)?;
        let mut claims = self.settings.claims(file, setup.bounds()).into_iter();
        Some((file, claims.find(|claim| claim.key == key)?))
    }

    /// Fails unless the value of `key` may take effect.
    pub(super) fn approve(&self, setup: &Setup, key: &str) -> Result<()> {
        self.claim(setup, key).map_or(Ok(()), |(file, claim)| setup.require_trust(file, &claim))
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

    /// The same for a setting that may need trust.
    pub(super) fn approved<T: Clone + 'a>(
        &self,
        setup: &Setup,
        key: &str,
        setting: fn(&Settings) -> &Option<T>,
    ) -> Result<Option<T>> {
        let found = self.find(setting);
        found.map(|(value, layer)| layer.approve(setup, key).map(|()| value.clone())).transpose()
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

/// The sources of a task's settings, from the flags, the task and its pipeline down to the config.
pub(super) fn layers<'a>(
    setup: &'a Setup,
    [flags, own, defaults]: [&'a Settings; 3],
    folder: &'a Path,
    agent: Option<Layer<'a>>,
) -> Layers<'a> {
    let config = &setup.config;
    let above = [
        Layer::new(Origin::Caller, flags, Path::new("")),
        Layer::new(Origin::Caller, own, folder),
        Layer::new(Origin::Pipeline, defaults, folder),
    ];
    let below = [
        Layer::of_file(Origin::Config, &config.project.settings, &config.project.path, true),
        Layer::of_file(Origin::Config, &config.user.settings, &config.user.path, false),
    ];
    Layers(above.into_iter().chain(agent).chain(below).collect())
}
