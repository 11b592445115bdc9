//! A recorded graph under today's flags, trust and files, for a resume or a reply.

use anyhow::{Result, bail, ensure};

use super::fault::AppFault;
use crate::agent::{self, MAX_FILE_BYTES};
use crate::config::{Declared, Limits, Project, Settings};
use crate::model::{Graph, Spec};
use crate::setup::{Setup, look_up_servers};
use crate::store::Record;
use crate::support::files;
use crate::support::secrets::{MASK_START, Secrets};
use crate::support::text::digest;

/// The run's graph with its keys put back.
pub(super) fn read(record: &Record) -> Result<Graph> {
    let graph = record.graph(&Secrets::from_environment())?;
    if let Some(name) = record.lost_variable(&graph.secrets())? {
        bail!(AppFault::SecretNotSet { name });
    }
    Ok(graph)
}

/// The settings and limits go over what the run had. Returns warnings.
pub(super) fn revive(
    graph: &mut Graph,
    setup: &Setup,
    (settings, limits): (&Settings, Limits),
) -> Result<Vec<String>> {
    let trusts_all = setup.trusted_once;
    graph.limits = limits.or(graph.limits);
    ensure!(
        trusts_all || !graph.needs_trust || setup.trust.is_some(),
        AppFault::NoLongerTrusted { root: graph.root.clone() }
    );
    let mut warnings = Vec::new();
    for spec in &mut graph.specs {
        ensure!(spec.cwd.is_dir(), AppFault::FolderGone { cwd: spec.cwd.clone() });
        override_limits(spec, settings);
        let place = Project::locate(Some(&spec.cwd))?;
        spec.trusted = trusts_all || (spec.trusted && setup.trusts(&place));
        spec.trusts_variables = trusts_all || (spec.trusted && setup.trusts_variables(&place));
        warnings.extend(refresh_agent(spec, setup, &place)?);
    }
    Ok(warnings)
}

fn override_limits(spec: &mut Spec, given: &Settings) {
    spec.timeout = given.timeout.unwrap_or(spec.timeout);
    spec.idle_timeout = given.idle_timeout.unwrap_or(spec.idle_timeout);
    spec.retries = given.retries.unwrap_or(spec.retries);
    spec.max_turns = given.max_turns.or(spec.max_turns).filter(|turns| *turns > 0);
}

/// Takes from the agent's file the keys that the record does not hold, and warns if it has changed.
fn refresh_agent(spec: &mut Spec, setup: &Setup, place: &Project) -> Result<Option<String>> {
    let Some((path, recorded)) =
        spec.agent.as_ref().and_then(|agent| agent.path.as_ref().zip(agent.digest.as_ref()))
    else {
        return Ok(None);
    };
    let unchanged =
        files::read_text(path, MAX_FILE_BYTES).is_ok_and(|text| digest(text) == *recorded);
    if spec.services.claims().iter().any(|claim| claim.value.contains(MASK_START)) {
        if !unchanged {
            bail!(AppFault::AgentKeysLost { path: path.clone() });
        }
        let mut services = agent::load_path(path)?.agent.services;
        look_up_servers(&mut services, setup, place);
        if !spec.services.servers.keys().all(|name| services.servers.contains_key(name)) {
            bail!(AppFault::AgentKeysLost { path: place.root.join(".mcp.json") });
        }
        services.servers.retain(|name, _| spec.services.servers.contains_key(name));
        spec.services = spec.route.grant.used_of(&services);
    }
    Ok((!unchanged).then(|| {
        format!(
            "{} has changed since the run began; the run goes on with the agent as it was",
            path.display()
        )
    }))
}
