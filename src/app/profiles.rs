//! `profiles list`, `show`, `save` and `delete`.

use anyhow::{Result, anyhow, ensure};
use serde_json::{Map, Value};

use super::discovery::Discovery;
use super::fault::AppFault;
use crate::agent::saved;
use crate::config::{
    Home, Profile, Settings, check_name, check_url, check_variable_name, typed_param,
};
use crate::model::Template;
use crate::report::{console, forms, table};
use crate::support::fault::Wording;
use crate::support::secrets::is_secret_name;

pub(crate) fn list(as_json: bool) -> Result<()> {
    let home = &Home::locate()?;
    let load = |name: &String| {
        Profile::load(home, name)
            .inspect_err(|error| console::warning(&Wording::of(error).to_string()))
            .ok()
    };
    let profiles: Vec<_> = Profile::names(home)?.iter().filter_map(load).collect();
    if as_json {
        return console::print_json(&profiles.iter().map(Profile::shown).collect::<Vec<_>>());
    }
    if profiles.is_empty() {
        console::note("There are no profiles. Make one with `subagent profiles save`.");
        return Ok(());
    }
    let row = |profile: Profile| {
        [
            Some(profile.name),
            profile.settings.backend,
            profile.settings.model,
            profile.settings.base_url,
        ]
        .map(Option::unwrap_or_default)
    };
    console::print(&table::render(
        [["NAME", "BACKEND", "MODEL", "BASE URL"].map(str::to_owned)]
            .into_iter()
            .chain(profiles.into_iter().map(row)),
    ))
}

pub(crate) fn show(name: &str, as_json: bool) -> Result<()> {
    let shown = Profile::load(&Home::locate()?, name)?.shown();
    if as_json {
        return console::print_json(&shown);
    }
    let is_set = |value: &Value| !value.is_null() && !value.as_object().is_some_and(Map::is_empty);
    let set = shown.iter().skip(1).filter(|(_, value)| is_set(value));
    let fields: String =
        set.map(|(key, value)| table::field(key, &Template::spell(value))).collect();
    console::print(&format!("{name}\n{fields}"))
}

pub(crate) fn delete(name: &str) -> Result<()> {
    let home = Home::locate()?;
    let users = saved::users_of(&home, name)?;
    ensure!(users.is_empty(), AppFault::ProfileInUse { users, name: name.to_string() });
    console::print(&if Profile::delete(&home, name)? {
        format!("Deleted profile `{name}`.\n")
    } else {
        format!("Nothing to delete: there is no profile `{name}`.\n")
    })
}

/// A profile as it was typed.
pub(crate) struct NewProfile {
    pub(crate) name: String,
    pub(crate) backend: String,
    pub(crate) model: Option<String>,
    pub(crate) base_url: Option<String>,
    pub(crate) key_env: Option<String>,
    pub(crate) params: Vec<(String, String)>,
}

impl NewProfile {
    pub(crate) fn save(self) -> Result<()> {
        check_name("profile", &self.name)?;
        Discovery::default().load()?.check_backend(&self.backend)?;
        let mut params = Map::new();
        for (key, value) in self.params.into_iter().map(typed_param) {
            ensure!(!(is_secret_name(&key) && value.is_string()), AppFault::KeyInProfile { key });
            params.insert(key, value);
        }
        let settings = Settings {
            model: self.model.filter(|model| !model.trim().is_empty()),
            base_url: self
                .base_url
                .map(|url| check_url(&url))
                .transpose()
                .map_err(|problem| anyhow!("--base-url: {problem}"))?,
            key_env: self
                .key_env
                .map(|name| check_variable_name(&name))
                .transpose()
                .map_err(|problem| anyhow!("--key-env: {problem}"))?,
            params: Some(params).filter(|params| !params.is_empty()),
            ..Settings::default()
        };
        let path = Profile::save(&Home::locate()?, &self.name, self.backend, settings)?;
        console::print(&format!("Saved profile `{}` in {}\n", self.name, forms::path(&path)))
    }
}
