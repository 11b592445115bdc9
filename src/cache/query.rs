//! A task as the cache sees it.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::Reason;
use super::fingerprint::Fingerprint;
use super::folder::Folder;
use super::key::{DIGITS, Definition, Parts, Question};
use super::portable::without_root;
use super::sources::levels;
use super::view::{Set, View, is_outside, locked};
use super::walk::{Skip, Walk};
use crate::agent::{McpServer, Rule, Tool};
use crate::backend::{self, Surroundings, Tools};
use crate::model::{Graph, Route, Spec};
use crate::support::files::MIB;
use crate::support::secrets::Secrets;
use crate::support::text::{digest, mentions};

/// A larger file in a command is taken for an interpreter, which differs between machines.
const MAX_SCRIPT_BYTES: u64 = MIB as u64;
const MAX_PERSONAL_FILES: usize = 1000;

/// What the tasks of one spec share.
pub(crate) struct Setting {
    pub(super) folder: Arc<Folder>,
    parts: Parts,
    digest: String,
    /// The name of its working directory.
    pub(super) cwd: String,
    pub(super) powers: Powers,
    pub(super) instructions: &'static [&'static str],
    settings: Vec<&'static [&'static str]>,
    expands_paths: bool,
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

/// How many tasks of a run have had each key. The same task twice, as in two rounds, is asked twice.
#[derive(Default)]
pub(crate) struct Twins(Mutex<HashMap<u128, u32>>);

pub(crate) struct Query {
    pub(super) setting: Arc<Setting>,
    /// This and the next begin the name of its entries.
    pub(super) task: String,
    pub(super) rest: String,
    /// The parts of its key that are not the spec's.
    own: [(&'static str, String); 4],
    pub(super) sources: Vec<String>,
    mentioned: Vec<String>,
    /// The digest of a command's variables and stdin.
    pub(crate) input: Option<String>,
    pub(super) obstacle: Option<Reason>,
}

impl Query {
    pub(crate) fn new(
        setting: Arc<Setting>,
        question: Question,
        root: &Path,
        twins: &Twins,
    ) -> Self {
        let Question { text, sources, output, input, conversation: entry, obstacle } = question;
        let task = digest(without_root(text.as_bytes(), root))[..DIGITS].to_owned();
        let given = input.as_ref().map(|it| format!("{it} {}", json!(output))).unwrap_or_default();
        let has_sources = if sources.is_empty() { "" } else { "sources" };
        let first = digest([&*setting.digest, &task, &entry, &given, has_sources].join("\0"));
        let count = {
            let mut twins = locked(&twins.0);
            let count = twins
                .entry(u128::from_str_radix(&first[..DIGITS], 16).unwrap_or_default())
                .or_default();
            std::mem::replace(count, count.saturating_add(1)).to_string()
        };
        let rest = if count == "0" { first } else { digest(first + &count) };
        let mentioned =
            mentions(&text).filter(|_| setting.expands_paths).map(str::to_owned).collect();
        Self {
            rest: rest[..DIGITS].to_owned(),
            own: [
                ("the conversation before it", entry),
                ("its `env`, `stdin` or `output`", given),
                ("the use of `sources`", has_sources.to_owned()),
                (TWIN, count),
            ],
            setting,
            task,
            sources,
            mentioned,
            input,
            obstacle,
        }
    }

    pub(super) fn parts(&self) -> Parts {
        let own = self.own.iter().map(|(name, value)| ((*name).to_owned(), value.clone()));
        let all = self.setting.parts.clone().into_iter().chain(own);
        // They serve only to say what has changed.
        all.map(|(name, value)| (name, digest(value)[..8].to_owned())).collect()
    }

    pub(super) fn has_sources(&self) -> bool {
        !self.sources.is_empty()
    }

    /// The files that it is known to depend on before it runs, and the sources that match none.
    pub(super) fn known_files(&self, view: &View) -> Result<(Vec<Arc<Set>>, Vec<String>), Reason> {
        let Setting { cwd, instructions, settings, .. } = &*self.setting;
        let (mut sets, mut unmatched) = (Vec::new(), Vec::new());
        for source in &self.sources {
            let set = view.matching(cwd, source)?;
            unmatched.extend(set.files.is_empty().then(|| source.clone()));
            sets.push(set);
        }
        for path in &self.mentioned {
            sets.push(view.named(&view.name_of(cwd, path))?);
        }
        let is_looked_in =
            |folder: &&str| !instructions.is_empty() && (!is_outside(cwd) || folder == cwd);
        for folder in levels(cwd).filter(is_looked_in) {
            sets.push(view.instructions(folder, instructions)?);
            for names in settings {
                sets.push(view.settings(folder, names)?);
            }
        }
        Ok((sets, unmatched))
    }

    /// The instructions beside and above files that it has worked with, which a CLI loads then.
    pub(super) fn nested_instructions<'a>(
        &self,
        view: &View,
        files: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<Arc<Set>>, Reason> {
        let Setting { cwd, instructions, .. } = &*self.setting;
        let folders = files.filter_map(|name| Some(name.rsplit_once('/')?.0));
        let folders = folders.filter(|folder| !instructions.is_empty() && !is_outside(folder));
        let folders: std::collections::BTreeSet<_> = folders.flat_map(levels).collect();
        let nested = folders.into_iter().filter(|folder| levels(cwd).all(|own| own != *folder));
        nested.map(|folder| view.instructions(folder, instructions)).collect()
    }
}

/// The part of a key that counts the equal tasks before this one.
pub(super) const TWIN: &str = "its place among equal tasks";
