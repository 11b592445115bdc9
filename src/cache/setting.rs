//! What the tasks of one spec share: most of their key, and what they are able to do.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;

use super::fingerprint::Fingerprint;
use super::folder::Folder;
use super::key::{Definition, Parts};
use super::view::View;
use super::walk::{Skip, Walk};
use crate::agent::{McpServer, Rule, Tool};
use crate::backend::{self, Surroundings, Tools};
use crate::model::{Graph, Route, Spec};
use crate::support::files::MIB;
use crate::support::secrets::Secrets;

/// A larger file in a command is taken for an interpreter, which differs between machines.
const MAX_SCRIPT_BYTES: u64 = MIB as u64;
const MAX_PERSONAL_FILES: usize = 1000;

pub(crate) struct Setting {
    pub(super) folder: Arc<Folder>,
    pub(super) parts: Parts,
    pub(super) digest: String,
    /// The name of its working directory.
    pub(super) cwd: String,
    pub(super) powers: Powers,
    pub(super) instructions: &'static [&'static str],
    pub(super) settings: Vec<&'static [&'static str]>,
    pub(super) expands_paths: bool,
}

/// What a task can do, and what we learn of that.
#[derive(Clone, Copy)]
pub(super) struct Powers {
    pub(super) is_command: bool,
    pub(super) has_tools: bool,
    /// It may change files, if only through some commands that it is allowed.
    pub(super) writes: bool,
    /// It is meant to change files.
    pub(super) edits: bool,
    /// It may do so in other ways than by a call that names the file.
    pub(super) runs_programs: bool,
    pub(super) hides_reads: bool,
    pub(super) hides_calls: bool,
}

impl Powers {
    pub(super) fn of(spec: &Spec) -> Self {
        let has_tools = |it: &&Route| !matches!(backend::capabilities(it).tools, Tools::None);
        let rules = || spec.routes().filter(has_tools).flat_map(|route| route.grant.allowed());
        let is_command = !spec.kind.is_agent();
        let may = |does: fn(&Rule) -> bool| spec.is_writing_command || rules().any(does);
        let hides_calls =
            is_command || spec.routes().any(|route| backend::capabilities(route).hides_calls);
        let hides_reads = hides_calls
            || spec.routes().any(|it| backend::of(it).surroundings(spec, it).hides_reads);
        Self {
            is_command,
            has_tools: hides_reads || rules().next().is_some(),
            writes: may(|rule| !rule.is_read_only()),
            edits: may(|rule| !rule.is_read_only() && !matches!(rule, Rule::Scoped(Tool::Bash, _))),
            runs_programs: hides_reads
                || may(|rule| matches!(rule.tool(), None | Some(Tool::Bash))),
            hides_reads,
            hides_calls,
        }
    }
}

impl Setting {
    pub(crate) fn new(
        (graph, spec): (&Graph, &Spec),
        folder: Arc<Folder>,
        view: &View,
        secrets: &Secrets,
    ) -> Self {
        let mut definition = Definition::of(graph, spec, secrets);
        let mut add = |name, value| definition.add(name, &value, (&graph.root, secrets));
        let around: Vec<Surroundings> =
            spec.routes().map(|route| backend::of(route).surroundings(spec, route)).collect();
        add("the address", around.iter().map(|it| json!(it.address)).collect());
        let personal = around.iter().flat_map(|it| &it.personal);
        add(
            "your own settings or instructions for the CLI",
            personal.filter(|it| it.exists()).map(|it| json!(contents(it))).collect(),
        );
        add("a script of the backend or of a tool", json!(scripts(spec)));
        Self {
            folder,
            digest: definition.digest(),
            parts: definition.0,
            cwd: view.real_name(&spec.cwd),
            powers: Powers::of(spec),
            instructions: around
                .iter()
                .map(|it| it.instructions)
                .max_by_key(|it| it.len())
                .unwrap_or_default(),
            settings: around.iter().map(|it| it.settings).filter(|it| !it.is_empty()).collect(),
            expands_paths: spec.routes().any(|route| backend::capabilities(route).expands_paths),
        }
    }
}

/// What a file holds, or each file in a folder.
fn contents(place: &Path) -> BTreeMap<String, Fingerprint> {
    let take = |place: &Path| {
        Fingerprint::take(&place.canonicalize().unwrap_or_default(), &|_| None).fingerprint
    };
    let mut all = BTreeMap::from([(String::new(), take(place))]);
    let walk = Walk {
        skip: Skip::Nothing,
        depth: usize::MAX,
        max_files: MAX_PERSONAL_FILES,
        is_left_out: &|_| false,
    };
    let _ =
        walk.run((place, ""), &mut |name, it| drop(all.insert(name, take(&it.path()))), &mut drop);
    all
}

/// The files that the commands of a custom backend, a command tool or a server name.
fn scripts(spec: &Spec) -> Vec<BTreeMap<String, Fingerprint>> {
    let backends = spec.routes().filter_map(|it| it.custom.as_ref()).flat_map(|it| &it.command);
    let tools = spec.services.commands.values().flat_map(|tool| &tool.run);
    let servers = spec.services.servers.values().flat_map(|server| match server {
        McpServer::Stdio { command, args, .. } => [command].into_iter().chain(args).collect(),
        McpServer::Http { .. } => Vec::new(),
    });
    let places = backends.chain(tools).chain(servers).map(|word| spec.cwd.join(word));
    let is_script = |place: &Path| {
        place.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_SCRIPT_BYTES)
    };
    places.filter(|place| is_script(place)).map(|place| contents(&place)).collect()
}
