//! What a shell's completion offers.

use anyhow::Result;

use super::discovery::Discovery;
use crate::agent::{Agent, Scope};
use crate::config::{Home, Profile, Project};
use crate::input::{Library, Pipeline};
use crate::report::harmless;
use crate::store::Record;
use crate::support::text::{is_plain_name, shorten};

const RUNS_OFFERED: usize = 20;

pub(crate) struct Offer {
    pub(crate) word: String,
    pub(crate) about: Option<String>,
}

fn plain(word: impl Into<String>) -> Offer {
    Offer { word: word.into(), about: None }
}

pub(crate) fn agents() -> Result<Vec<Offer>> {
    // A shell would put the name on the command line as it is, and the name is a project's to choose.
    let is_safe =
        |name: &str| name.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_' | '.'));
    let offer = |agent: &Agent| Offer {
        word: agent.name.clone(),
        about: Some(harmless::line(&shorten(&agent.description, 60))),
    };
    let setup = Discovery::default().load()?;
    let agents = setup.catalog.usable().map(|entry| &entry.agent);
    Ok(agents.filter(|agent| is_safe(&agent.name)).map(offer).collect())
}

pub(crate) fn pipelines() -> Result<Vec<Offer>> {
    let library = Library::load(&Discovery::default().load()?, Scope::Both);
    let offer = |it: &Pipeline| Offer {
        word: it.name.clone(),
        about: Some(harmless::line(&shorten(&it.description(), 60))),
    };
    Ok(library.all().map(offer).collect())
}

pub(crate) fn backends() -> Result<Vec<Offer>> {
    let setup = Discovery::default().load()?;
    Ok(setup.backend_names().into_iter().filter(|name| is_plain_name(name)).map(plain).collect())
}

pub(crate) fn profiles() -> Result<Vec<Offer>> {
    Ok(Profile::names(&Home::locate()?)?.into_iter().map(plain).collect())
}

/// This project's latest runs.
pub(crate) fn runs() -> Result<Vec<Offer>> {
    let offer = |Record { header, .. }| Offer {
        word: header.id,
        about: header.label.or_else(|| Some(header.mode.to_string())),
    };
    let (home, project) = (Home::locate()?, Project::locate(None)?);
    Ok(Record::of_project(&home, &project.root)?.take(RUNS_OFFERED).map(offer).collect())
}
