//! What the tasks of one spec share: most of their key, and what they are able to do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;

use super::Reason;
use super::fingerprint::{Fingerprint, Seen, Stamp};
use super::folder::Folder;
use super::key::{Definition, Parts};
use super::view::View;
use super::walk::{Skip, Walk};
use crate::agent::{McpServer, Rule, Tool};
use crate::backend::{self, Surroundings, Tools};
use crate::model::{Graph, Keeping, Route, Spec};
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
    /// That of a memory of which a worktree has its own.
    pub(super) memory: Option<String>,
    pub(super) powers: Powers,
    pub(super) instructions: &'static [&'static str],
    pub(super) settings: Vec<&'static [&'static str]>,
    pub(super) expands_paths: bool,
    /// The files in its key, as they were when that was made.
    keyed: Vec<(PathBuf, Seen)>,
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
        add("the instructions", json!(spec.guidance.instructions));
        let listed = spec.routes().flat_map(|route| spec.guidance.skills_for(&route.grant));
        add("the skills", listed.map(|skill| json!([skill.name, skill.summary])).collect());
        let instructions: &[&str] =
            around.iter().map(|it| it.instructions).max_by_key(|it| it.len()).unwrap_or_default();
        let in_folder = |folder| {
            let plain = instructions.iter().filter(|name| !name.contains('/'));
            plain.map(move |name| Path::join(folder, name))
        };
        let mut keyed = Vec::new();
        for (name, places) in [
            (
                "your own settings or instructions for the CLI",
                around.iter().flat_map(|it| it.personal.clone()).collect(),
            ),
            (
                "the instructions above the project",
                graph.root.ancestors().skip(1).flat_map(in_folder).collect(),
            ),
            ("the agent's memory", spec.memory.iter().map(|it| it.folder.clone()).collect()),
            ("a script of the backend, a tool or a hook", scripts(spec, &graph.root)),
        ] {
            // A folder that is made on first use is as good as none.
            let is_empty = |place: &Path| place.read_dir().is_ok_and(|mut it| it.next().is_none());
            let present = places.iter().filter(|place| place.exists() && !is_empty(place));
            add(name, present.map(|place| json!(contents(place, &mut keyed))).collect());
        }
        Self {
            folder,
            digest: definition.digest(),
            parts: definition.0,
            cwd: view.real_name(&spec.cwd),
            memory: spec
                .memory
                .as_ref()
                .filter(|it| it.keeping == Keeping::Versioned)
                .map(|it| view.real_name(&it.folder)),
            powers: Powers::of(spec),
            instructions,
            keyed,
            settings: around.iter().map(|it| it.settings).filter(|it| !it.is_empty()).collect(),
            expands_paths: spec.routes().any(|route| backend::capabilities(route).expands_paths),
        }
    }

    /// Fails once a file in its key is no longer as it was.
    pub(super) fn is_current(&self) -> Result<(), Reason> {
        let has_changed = |(place, seen): &&(PathBuf, Seen)| {
            let known =
                |stamp: &Stamp| (seen.stamp == Some(*stamp)).then(|| seen.fingerprint.clone());
            Fingerprint::take(place, &known).fingerprint != seen.fingerprint
        };
        let changed = self.keyed.iter().find(has_changed);
        changed
            .map_or(Ok(()), |(place, _)| Err(format!("{} changed during the run", place.display())))
    }
}

/// What a file holds, or each file in a folder.
fn contents(place: &Path, keyed: &mut Vec<(PathBuf, Seen)>) -> BTreeMap<String, Fingerprint> {
    let mut take = |place: &Path| {
        let place = place.canonicalize().unwrap_or_default();
        let seen = Fingerprint::take(&place, &|_| None);
        keyed.push((place, seen.clone()));
        seen.fingerprint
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

/// The files that the commands of a custom backend, a command tool, a server or a hook name.
fn scripts(spec: &Spec, root: &Path) -> Vec<PathBuf> {
    let backends = spec.routes().filter_map(|it| it.custom.as_ref()).flat_map(|it| &it.command);
    let tools = spec.services.commands.values().flat_map(|tool| &tool.run);
    let servers = spec.services.servers.values().flat_map(|server| match server {
        McpServer::Stdio { command, args, .. } => [command].into_iter().chain(args).collect(),
        McpServer::Http { .. } => Vec::new(),
    });
    let hooks: Vec<_> = spec.hooks.all().flat_map(|it| it.words(&root.to_string_lossy())).collect();
    let places = backends.chain(tools).chain(servers).chain(&hooks).map(|word| spec.cwd.join(word));
    let is_script = |place: &Path| {
        place.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_SCRIPT_BYTES)
    };
    places.filter(|place| is_script(place)).collect()
}
