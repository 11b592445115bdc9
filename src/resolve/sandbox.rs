//! Whether a task has a sandbox, what that allows, and whether it can be enforced.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use indexmap::IndexSet;

use super::fault::ResolveFault;
use super::layers::{Layer, Layers, Origin};
use crate::agent::McpServer;
use crate::backend::{self, Confined};
use crate::config::Settings;
use crate::model::{Graph, Sandbox, Spec, StepKind};
use crate::process;
use crate::setup::Setup;
use crate::support::files;

/// Gives the spec the sandbox that the layers ask for. One that it has stays, and can only widen.
pub(super) fn enclose(
    spec: &mut Spec,
    setup: &Setup,
    layers: &Layers<'_>,
    warnings: &mut IndexSet<String>,
) -> Result<()> {
    let mut holds = |layer: &Layer<'_>, key| {
        layer.claim(setup, key).is_none_or(|(file, it)| setup.lets_in((file, &it), warnings))
    };
    let mut switch = |key, setting: fn(&Settings) -> Option<bool>| {
        let mut given = layers.0.iter().filter_map(|it| Some((setting(it.settings)?, it)));
        given.clone().any(|(is_on, _)| is_on)
            && given.find(|(_, layer)| holds(layer, key)).is_some_and(|(is_on, _)| is_on)
    };
    if spec.sandbox.is_none() && !switch("sandbox", |it| it.sandbox) {
        return Ok(());
    }
    let sandbox = spec.sandbox.get_or_insert_default();
    sandbox.allows_network |= switch("allow_network", |it| it.allow_network);
    for layer in layers.0.iter().filter(|layer| holds(layer, "writable")) {
        for written in layer.settings.writable.iter().flatten() {
            let folder = files::real(&layer.folder.join(setup.home.expand(written)));
            ensure!(folder.exists(), ResolveFault::WritableIsMissing { folder });
            sandbox.writable.push(folder);
        }
    }
    let is_online = sandbox.allows_network;
    warnings.extend(set_online(spec, is_online));
    Ok(())
}

/// The same for the flags of a resume or a reply.
pub(super) fn enclose_further(
    spec: &mut Spec,
    setup: &Setup,
    flags: &Settings,
    warnings: &mut IndexSet<String>,
) -> Result<()> {
    enclose(spec, setup, &Layers(vec![Layer::new(Origin::Caller, flags, Path::new(""))]), warnings)
}

fn set_online(spec: &mut Spec, is_online: bool) -> Option<String> {
    let mut is_missed = false;
    for route in spec.routes_mut() {
        is_missed |= route.grant.set_online(is_online) && !is_online && route.grant.lists_tools();
    }
    let (who, way) = (spec.label(), Sandbox::TO_CONNECT);
    is_missed.then(|| format!("the sandbox takes the web from {who}; {way}"))
}

pub(super) fn idle_flag(graph: &Graph, flags: &Settings) -> Option<String> {
    let given = [
        ("--allow-network", flags.allow_network == Some(true)),
        ("--writable", flags.writable.is_some()),
    ];
    let (flag, _) = given.into_iter().find(|(_, is_given)| *is_given)?;
    (graph.specs.iter().all(|spec| spec.sandbox.is_none()))
        .then(|| format!("{flag} has no effect, since nothing is confined; add --sandbox"))
}

/// Fails where writes cannot be confined, and returns what stays open.
pub(super) fn check_sandbox(graph: &Graph) -> Result<IndexSet<String>> {
    let (mut notices, mut is_ours) = (IndexSet::new(), false);
    for (spec, sandbox) in graph.specs.iter().filter_map(|it| Some((it, it.sandbox.as_ref()?))) {
        is_ours |= spec.check.is_some() || spec.kind == StepKind::Run;
        for route in spec.routes() {
            let (name, confined) = (&route.backend, backend::capabilities(route).confined);
            is_ours |= matches!(confined, Confined::Commands | Confined::Writes);
            let mut servers = route.grant.used_of(&spec.services).servers.into_iter();
            let program = servers.find(|(_, server)| matches!(server, McpServer::Stdio { .. }));
            match (confined, program) {
                (Confined::ByItself, Some((server, _))) => {
                    bail!(ResolveFault::ServerOutsideSandbox { backend: name.clone(), server });
                }
                (Confined::Writes, _) if !sandbox.allows_network => drop(notices.insert(format!(
                    "{name} and its commands keep the network, since it must reach its model; it can write only in the task's directory and its own folders"
                ))),
                _ => {}
            }
        }
    }
    match is_ours.then(process::enforced) {
        Some(Err(why)) => bail!(ResolveFault::NoSandbox { why }),
        _ => Ok(notices),
    }
}
