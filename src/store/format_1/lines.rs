//! The events and notes of format 1, as entries.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::plan;
use crate::model::{
    Failure, FileChange, Graph, Key, MAX_EACH_ITEMS, Stop, Task, TaskResult, TreePolicy,
};
use crate::store::entry::{Entry, Fact, GraphLine, Header, Patch, Tree};
use crate::store::rewrite::write_journal;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line {
    Resumed {
        time: Timestamp,
    },
    Ended {
        time: Timestamp,
        success: bool,
        stopped: Option<Stop>,
    },
    StepExpanded {
        step: String,
        tasks: usize,
    },
    /// The agent had answered, and its program had not exited yet.
    Answer {
        output: String,
    },
    Unjudged {
        result: Arc<TaskResult>,
    },
    Patch {
        file: String,
        changes: Vec<FileChange>,
        #[serde(default)]
        masks: Vec<String>,
    },
    PatchSuperseded {
        file: String,
    },
    TaskFinished {
        result: Arc<TaskResult>,
    },
    /// Any other line has the keys of the fact of its name, or says nothing that is needed.
    #[serde(other)]
    Other,
}

struct Translator {
    graph: Graph,
    keys: HashMap<String, Key>,
    /// Those that were not superseded, oldest first.
    patches: Vec<Patch>,
    seq: u64,
    /// Its lines have no times but those of a start and an end.
    at: Timestamp,
}

/// Takes the lines after the header, and gives those of the present format.
pub(crate) fn translate<Lines: Iterator<Item = Vec<u8>>>(
    header: &Header,
    mut lines: Lines,
) -> impl Iterator<Item = Vec<u8>> + use<Lines> {
    let graph = lines.next().and_then(|line| plan::graph(&line)).filter(Graph::is_whole);
    let first = graph.as_ref().and_then(|graph| serde_json::to_vec(&GraphLine { graph }).ok());
    let mut translator = graph.map(|graph| Translator::new(graph, header.started));
    let entries = lines.filter_map(move |line| translator.as_mut()?.entry(&line));
    first.into_iter().chain(entries.filter_map(|entry| serde_json::to_vec(&entry).ok()))
}

/// Replaces the journal, whose lock the caller holds, and returns the new one, locked.
pub(crate) fn migrate(path: &Path, header: &Header) -> Result<File> {
    let migrate = || {
        let lines = BufReader::new(File::open(path)?).split(b'\n').skip(1);
        let lines = lines.collect::<io::Result<Vec<_>>>()?;
        let mut translated = translate(header, lines.into_iter()).peekable();
        translated.peek().ok_or_else(|| io::Error::other("its plan is damaged"))?;
        write_journal(path, header, translated.map(Ok))
    };
    migrate().with_context(|| format!("cannot bring {} to the present format", path.display()))
}

impl Translator {
    fn new(graph: Graph, at: Timestamp) -> Self {
        let mut keys = HashMap::new();
        for (index, node) in graph.nodes.iter().enumerate() {
            let key = |(task, element): (&Task, _)| (task.id.clone(), Key { node: index, element });
            keys.extend(node.tasks().iter().zip(0..).map(key));
        }
        Self { graph, keys, patches: Vec::new(), seq: 0, at }
    }

    fn entry(&mut self, line: &[u8]) -> Option<Entry> {
        let mut value: Value = serde_json::from_slice(line).ok()?;
        let id =
            ["/id", "/result/id", "/step"].into_iter().find_map(|at| value.pointer(at)?.as_str());
        let key = id.and_then(|id| self.keys.get(id)).copied();
        let fact = match Line::deserialize(&value).ok()? {
            Line::Resumed { time } => {
                self.at = time;
                return None;
            }
            Line::Ended { time, success, stopped } => {
                self.at = time;
                Fact::RunEnded { success, stopped }
            }
            Line::StepExpanded { step, tasks } => {
                let (node, tasks) = (key?.node, tasks.min(MAX_EACH_ITEMS));
                let member = |element| (format!("{step}.{}", element + 1), Key { node, element });
                self.keys.extend((0..tasks).map(member));
                Fact::StepExpanded { items: vec![Value::Null; tasks] }
            }
            // It does not say whether the agent had succeeded, so the text is only shown.
            Line::Answer { output } => {
                let task = self.graph.task(key?);
                let text = task.text.preview(None);
                let mut result = self.graph.blank_result((key?, task.spec), id?.to_owned(), text);
                result.output = output;
                result.conclude(Some(Failure::unfinished()));
                Fact::Answered { result: Arc::new(result), tree: None }
            }
            Line::Unjudged { result } => Fact::Answered { result, tree: None },
            Line::Patch { file, changes, masks } => {
                let on = self.tree(key?).top.map(|patch| patch.file);
                self.patches.push(Patch { file, on, by: key?, changes, masks, from_run: None });
                Fact::Rescued { tree: self.tree(key?) }
            }
            Line::PatchSuperseded { file } => {
                self.patches.retain(|patch| patch.file != file);
                return None;
            }
            Line::TaskFinished { result } => {
                let tree = key.filter(|_| result.changes.is_some()).map(|key| self.tree(key));
                Fact::TaskFinished { result, tree }
            }
            Line::Other => {
                value.as_object_mut()?.insert("call".to_owned(), self.seq.to_string().into());
                serde_json::from_value(value).ok()?
            }
        };
        self.seq += 1;
        Some(Entry { seq: self.seq, at: self.at, key, fact })
    }

    fn tree(&self, key: Key) -> Tree {
        let is_shared = self.graph.tree(key) == Some(TreePolicy::Shared);
        Tree {
            top: self.patches.iter().rfind(|patch| is_shared || patch.by == key).cloned(),
            head: None,
        }
    }
}
