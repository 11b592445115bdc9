//! What a task's calls tell of the files that it reads and writes.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use serde_json::Value;

use super::Reason;
use super::company::Company;
use super::fingerprint::{Stamp, Time, now};
use super::setting::Powers;
use super::view::{View, is_outside};
use crate::agent::Tool;
use crate::model::{CallEnd, Spec};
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

#[derive(Clone)]
enum Call {
    Read(String),
    Search(Option<String>),
    Write(String),
    /// It may read and write any file, and names these.
    Program(Vec<String>),
    /// The same for a tool that has more to go by than files.
    Service(String),
    Web,
}

#[derive(Clone, Copy)]
pub(super) struct Touch {
    /// After the last call that named the file.
    pub(super) stamp: Option<Stamp>,
    pub(super) is_written: bool,
}

/// What the calls add up to.
#[derive(Clone, Default)]
pub(super) struct Trail {
    pub(super) touched: BTreeMap<String, Touch>,
    pub(super) has_searched: bool,
    /// From when to when programs of its own have run.
    pub(super) programs: Vec<(Time, Time)>,
    /// What it has used that no file stands for.
    pub(super) beyond: Option<Reason>,
    pub(super) was_steered: bool,
}

impl Trail {
    /// Whether one of its programs ran when a file got this stamp. Nothing tells when one was deleted.
    pub(super) fn had_program_at(&self, stamp: Option<Stamp>) -> bool {
        let is_during =
            |(from, to): &(Time, Time)| stamp.is_none_or(|it| (*from..=*to).contains(&it.changed));
        self.programs.iter().any(is_during)
    }
}

pub(crate) struct Footprint {
    view: View,
    cwd: String,
    powers: Powers,
    command_tools: Vec<String>,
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
        let cwd = spec.cwd.strip_prefix(view.project()).map(|inside| view.root.join(inside));
        Self {
            cwd: view.real_name(cwd.as_deref().unwrap_or(&spec.cwd)),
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
            (Call::Write(name), Some(company)) => company.announce(Some(name)),
            (Call::Program(_) | Call::Service(_), Some(company)) => company.announce(None),
            _ => {}
        }
        self.open.insert(id.to_owned(), (call, now().saturating_sub(LAG)));
    }

    fn classify(&self, name: &str, arguments: &Value) -> Option<Call> {
        let given = PATH_KEYS.iter().find_map(|key| arguments[key].as_str());
        let path = given.map(|path| self.view.name_of(&self.cwd, path));
        if self.command_tools.iter().any(|tool| tool == name) {
            return Some(Call::Program(Vec::new()));
        }
        Some(match (Tool::named(name), path) {
            (Some(Tool::Read), Some(path)) => Call::Read(path),
            (Some(Tool::Read | Tool::List | Tool::Find | Tool::Grep), path) => Call::Search(path),
            (Some(Tool::Write | Tool::Edit), Some(path)) if !self.powers.hides_reads => {
                Call::Write(self.view.real_name(&self.view.place(&path)))
            }
            // A patch can be for any number of files.
            (Some(Tool::Write | Tool::Edit), _) => Call::Program(Vec::new()),
            (Some(Tool::Bash), _) => {
                let command = arguments["command"].as_str().unwrap_or_default();
                let quoted = command.split(['"', '\'']);
                let words =
                    command.split(|c: char| c.is_whitespace() || "\"'`;|&<>()=".contains(c));
                let words = words.chain(quoted).filter(|word| !word.is_empty());
                Call::Program(words.map(|word| self.view.name_of(&self.cwd, word)).collect())
            }
            (Some(Tool::WebFetch | Tool::WebSearch), _) => Call::Web,
            (None, _) if fold_key(name) == "skill" => Call::Search(None),
            (None, _) if BOOKKEEPING.contains(&&*fold_key(name)) => return None,
            (None, _) => Call::Service(name.to_owned()),
        })
    }

    pub(crate) fn end_call(&mut self, id: &str, end: CallEnd) {
        let Some((call, began)) = self.open.remove(id).filter(|_| end != CallEnd::Denied) else {
            return;
        };
        if matches!(call, Call::Program(_) | Call::Service(_)) {
            self.trail.programs.push((began, now()));
        }
        let is_file = |name: &String| !is_outside(name) && self.view.place(name).is_file();
        let (read, beyond) = match call {
            Call::Write(name) => return self.touch(name, true),
            Call::Read(name) if !self.view.place(&name).is_dir() => return self.touch(name, false),
            Call::Read(name) | Call::Search(Some(name)) if is_outside(&name) => {
                (Vec::new(), Some("it searched outside the project".to_owned()))
            }
            Call::Read(name) | Call::Search(Some(name)) => (vec![name], None),
            Call::Search(None) => (Vec::new(), None),
            Call::Program(words) => (words, None),
            Call::Service(tool) => (Vec::new(), Some(format!("it used the tool {tool}"))),
            Call::Web => (Vec::new(), Some("it used the web".to_owned())),
        };
        for name in read.into_iter().filter(is_file).collect::<Vec<_>>() {
            self.touch(name, false);
        }
        self.trail.has_searched = true;
        self.trail.beyond = self.trail.beyond.take().or(beyond);
    }

    fn touch(&mut self, name: String, is_written: bool) {
        let stamp = Stamp::at(&self.view.place(&name));
        let touch = self.trail.touched.entry(name).or_insert(Touch { stamp, is_written });
        // A later read must not pass another's write off as this task's own.
        if is_written {
            *touch = Touch { stamp, is_written };
        }
    }
}
