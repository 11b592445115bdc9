//! What a task's calls tell of the files that it reads and writes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::Reason;
use super::company::Company;
use super::fingerprint::{Stamp, Time, now};
use super::setting::Powers;
use super::view::{View, is_outside};
use super::walk::is_within;
use super::words::{Shell, in_arguments, is_like_a_file};
use crate::agent::{SkillFile, Tool};
use crate::model::{CallEnd, Memory, Spec};
use crate::support::text::fold_key;

/// The CLIs' tools for an agent's own notes, which are no work done.
pub(crate) const BOOKKEEPING: [&str; 7] = [
    "todowrite",
    "writetodos",
    "updatetopic",
    "reportintent",
    "skill",
    "toolsearch",
    "structuredoutput",
];
const PATH_KEYS: [&str; 6] =
    ["file_path", "filePath", "path", "dir_path", "absolute_path", "notebook_path"];
/// A stream may tell of a call this much later than it has begun.
const LAG: Duration = Duration::from_millis(250);
/// Of the words of its commands that name nothing, each of which costs every lookup a system call.
const MAX_MISSING: usize = 1000;
const SEARCHED_OUTSIDE: &str = "it searched outside the project";

#[derive(Clone)]
enum Call {
    Read(String),
    Search(Option<String>),
    /// With the stamp that the file had.
    Write(String, Option<Stamp>),
    /// It may read and write any file, and names these.
    Command(BTreeSet<String>),
    /// The same for a patch or a command tool, whose words are not taken for reads.
    Program(BTreeSet<String>),
    /// And for a tool that has more to go by than files.
    Service(String, BTreeSet<String>),
    Web,
}

#[derive(Clone, Default)]
pub(super) struct Touch {
    /// After the last call that named the file.
    pub(super) stamp: Option<Stamp>,
    pub(super) is_written: bool,
    /// The times of the states that it has found the file in, other than those that it wrote.
    pub(super) found: Vec<Time>,
}

impl Touch {
    /// A state that is newer than `before` may be from a call that we have yet to hear of.
    fn note_found(&mut self, stamp: Option<Stamp>, before: Time) {
        let other = stamp.filter(|_| !self.is_written || stamp != self.stamp);
        self.found.extend(other.map(|it| it.changed).filter(|at| *at < before));
    }
}

/// A call that may have written any file.
#[derive(Clone)]
pub(super) struct Program {
    during: RangeInclusive<Time>,
    pub(super) names: BTreeSet<String>,
}

/// What the calls add up to.
#[derive(Clone, Default)]
pub(super) struct Trail {
    pub(super) touched: BTreeMap<String, Touch>,
    pub(super) has_searched: bool,
    pub(super) programs: Vec<Program>,
    /// What its searches and commands have named in the project, besides files.
    pub(super) folders: BTreeSet<String>,
    pub(super) missing: BTreeSet<String>,
    /// What it has used that no file stands for.
    pub(super) beyond: Option<Reason>,
    pub(super) was_steered: bool,
}

impl Trail {
    pub(super) fn programs_at(&self, time: Time) -> impl Iterator<Item = &Program> {
        self.programs.iter().filter(move |program| program.during.contains(&time))
    }

    pub(super) fn written(&self) -> impl Iterator<Item = &String> {
        self.touched.iter().filter(|(_, touch)| touch.is_written).map(|(name, _)| name)
    }
}

pub(crate) struct Footprint {
    view: View,
    cwd: String,
    shell: Shell,
    powers: Powers,
    command_tools: Vec<String>,
    /// The names and folders of the skills that `api` can load.
    skills: Vec<(String, String)>,
    /// The names that its memory may have. All of that is in the key.
    memory: Vec<String>,
    /// `None` for a task that cannot write, or has its tree to itself.
    pub(super) company: Option<Company>,
    open: HashMap<String, (Call, Time)>,
    pub(super) trail: Trail,
}

impl Footprint {
    /// `join` makes it known to the other writers in its tree.
    pub(crate) fn new(spec: &Spec, view: View, join: impl FnOnce() -> Option<Company>) -> Self {
        let powers = Powers::of(spec);
        let company = powers.writes.then(join).flatten();
        if let Some(company) = company.as_ref().filter(|_| powers.hides_calls) {
            company.announce(None);
        }
        let in_tree = |folder: &Path| {
            let inside = folder.strip_prefix(view.project());
            view.real_name(&inside.map_or_else(|_| folder.to_owned(), |it| view.root.join(it)))
        };
        let cwd = in_tree(&spec.cwd);
        let skills = spec.guidance.skills.iter().map(|it| (it.name.clone(), in_tree(&it.folder)));
        let memory =
            spec.memory.iter().flat_map(|it| [in_tree(&it.folder), view.real_name(&it.folder)]);
        Self {
            memory: memory.collect(),
            skills: skills.collect(),
            shell: Shell::new(&cwd),
            cwd,
            command_tools: spec.services.commands.keys().cloned().collect(),
            open: HashMap::new(),
            trail: Trail { has_searched: powers.hides_reads, ..Trail::default() },
            view,
            powers,
            company,
        }
    }

    /// A message of the user's has reached the agent.
    pub(crate) fn note_message(&mut self) {
        self.trail.was_steered = true;
    }

    pub(crate) fn begin_call(&mut self, id: &str, name: &str, arguments: &Value) {
        let Some(call) = self.classify(name, arguments) else { return };
        match (&call, &self.company) {
            (Call::Write(name, _), Some(company)) => company.announce(Some(name)),
            (Call::Command(_) | Call::Program(_) | Call::Service(..), Some(company)) => {
                company.announce(None);
            }
            _ => {}
        }
        self.open.insert(id.to_owned(), (call, now().saturating_sub(LAG)));
    }

    fn classify(&mut self, name: &str, arguments: &Value) -> Option<Call> {
        let given = PATH_KEYS.iter().find_map(|key| arguments[key].as_str());
        let path = given.map(|path| self.view.name_of(&self.cwd, path));
        let named = || in_arguments(&self.view, &self.cwd, arguments);
        if self.command_tools.iter().any(|tool| tool == name) {
            return Some(Call::Program(named()));
        }
        let is_in_memory = |folder: &String| {
            name.contains(Memory::SERVER) || path.as_ref().is_some_and(|it| is_within(it, folder))
        };
        if self.memory.iter().any(is_in_memory) {
            return None;
        }
        Some(match (Tool::named(name), path) {
            (Some(Tool::Read), Some(path)) => Call::Read(path),
            (Some(Tool::Read | Tool::List | Tool::Find | Tool::Grep), path) => Call::Search(path),
            (Some(Tool::Write | Tool::Edit), Some(path)) if !self.powers.hides_reads => {
                let place = self.view.place(&path);
                Call::Write(self.view.real_name(&place), Stamp::at(&place))
            }
            // A patch can be for any number of files.
            (Some(Tool::Write | Tool::Edit), _) => Call::Program(named()),
            (Some(Tool::Bash), _) => {
                let command = arguments["command"].as_str().unwrap_or_default();
                Call::Command(self.shell.names(&self.view, command))
            }
            (Some(Tool::WebFetch | Tool::WebSearch), _) => Call::Web,
            (None, _) if fold_key(name) == "skill" => {
                self.file_of_skill(arguments).map_or(Call::Search(None), Call::Read)
            }
            (None, _) if BOOKKEEPING.contains(&&*fold_key(name)) => return None,
            (None, _) => Call::Service(name.to_owned(), named()),
        })
    }

    fn file_of_skill(&self, arguments: &Value) -> Option<String> {
        let text = |keys: [&str; 2]| keys.iter().find_map(|key| arguments[key].as_str());
        let name = text(["name", "skill"])?;
        let (_, folder) = self.skills.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        let file = text(["file", "path"]).filter(|file| !file.is_empty());
        Some(self.view.name_of(folder, file.unwrap_or(SkillFile::NAME)))
    }

    pub(crate) fn end_call(&mut self, id: &str, end: CallEnd) {
        let Some((call, began)) = self.open.remove(id).filter(|_| end != CallEnd::Denied) else {
            return;
        };
        let mut program =
            |names| self.trail.programs.push(Program { during: began..=now(), names });
        match call {
            Call::Write(name, found) => return self.note_write(name, found, (began, end)),
            Call::Read(name) if !self.view.place(&name).is_dir() => return self.note_read(name),
            Call::Read(name) | Call::Search(Some(name)) if is_outside(&name) => {
                self.go_beyond(SEARCHED_OUTSIDE);
            }
            Call::Read(name) | Call::Search(Some(name)) => self.note_name(name),
            Call::Search(None) => {}
            Call::Command(names) => {
                program(names.clone());
                for name in names {
                    self.note_name(name);
                }
            }
            Call::Program(names) => program(names),
            Call::Service(tool, names) => {
                program(names);
                self.go_beyond(&format!("it used the tool {tool}"));
            }
            Call::Web => self.go_beyond("it used the web"),
        }
        self.trail.has_searched = true;
    }

    /// The command of a `run` step has ended. Its `sources` are the word on what is outside the project.
    pub(crate) fn note_command(&mut self, command: &str) {
        for name in self.shell.names(&self.view, command).into_iter().filter(|it| !is_outside(it)) {
            self.note_name(name);
        }
    }

    fn go_beyond(&mut self, how: &str) {
        self.trail.beyond.get_or_insert_with(|| how.to_owned());
    }

    /// A word that may stand for something that it has read.
    fn note_name(&mut self, name: String) {
        match (self.view.place(&name).metadata(), is_outside(&name)) {
            (Ok(it), false) if it.is_file() => self.note_read(name),
            (Ok(it), false) if it.is_dir() => drop(self.trail.folders.insert(name)),
            (Err(_), false) if is_like_a_file(&name) && self.trail.missing.len() < MAX_MISSING => {
                self.trail.missing.insert(name);
            }
            // A program out there is like one on the PATH.
            (Ok(it), true) if it.is_file() && it.mode() & 0o111 == 0 => self.note_read(name),
            (Ok(it), true) if it.is_dir() => self.go_beyond(SEARCHED_OUTSIDE),
            _ => {}
        }
    }

    /// A later read must not pass another's write off as this task's own, so the first stamp stays.
    fn note_read(&mut self, name: String) {
        let stamp = Stamp::at(&self.view.place(&name));
        let touch = self.trail.touched.entry(name).or_insert(Touch { stamp, ..Touch::default() });
        touch.note_found(stamp, now().saturating_sub(LAG));
    }

    fn note_write(&mut self, name: String, found: Option<Stamp>, (began, end): (Time, CallEnd)) {
        let stamp = Stamp::at(&self.view.place(&name));
        if end == CallEnd::Failed && stamp == found {
            return self.note_read(name);
        }
        let touch = self.trail.touched.entry(name).or_default();
        // We may have heard of the call only once it had written.
        touch.note_found(found.filter(|_| found != stamp), began);
        (touch.stamp, touch.is_written) = (stamp, true);
    }
}
