//! A run as checked tasks, and what each waits for. The run record stores it.
//!
//! `run` makes one node of one task, `parallel` one node of many, and `chain` a node for each step.

use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::conversation::Parent;
use super::outcome::{Mode, Shard, Status, TaskResult};
use super::spec::Spec;
use super::template::{Slot, Template};
use super::usage::Usage;
use crate::config::Limits;
use crate::support::secrets::Secrets;
use crate::support::text::variable;

/// A model's list can be of any length, and each element costs money.
pub(crate) const MAX_EACH_ITEMS: usize = 1000;
pub(crate) const MAX_ID_BYTES: usize = 200;

#[derive(Serialize, Deserialize)]
pub(crate) struct Graph {
    /// A label for reports. It decides nothing.
    pub(crate) mode: Mode,
    /// The project's root.
    pub(crate) root: PathBuf,
    pub(crate) limits: Limits,
    /// Tasks that are set up alike share one.
    pub(crate) specs: Vec<Spec>,
    /// In input order. The answers of the last are the run's output.
    pub(crate) nodes: Vec<Node>,
    /// What `<previous>` means in a node that has none before it.
    pub(crate) stdin: Option<String>,
    /// Merged into the arguments of every command tool.
    pub(crate) context: IndexMap<String, String>,
    pub(crate) fail_on_denied: bool,
    /// The working tree is saved before the first task starts.
    pub(crate) checkpoint: bool,
    pub(crate) shard: Option<Shard>,
    /// It holds a command or an address from the project, so a resume needs the trust to stand.
    pub(crate) needs_trust: bool,
    /// Its one task is a reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) parent: Option<Parent>,
}

/// An index into [`Graph::nodes`].
pub(crate) type NodeId = usize;

#[derive(Serialize, Deserialize)]
pub(crate) struct Node {
    pub(crate) id: String,
    /// It starts once these are done. The last is what `<previous>` means.
    pub(crate) needs: Vec<NodeId>,
    /// Its failure holds up nothing.
    pub(crate) may_fail: bool,
    pub(crate) tree: TreePolicy,
    pub(crate) fan: Fan,
}

/// Where the node's isolated tasks work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TreePolicy {
    /// Each starts from the user's files, and sees no other task's changes.
    Own,
    /// In the one worktree of all such nodes, on top of what was done there before.
    Shared,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fan {
    One(Task),
    Group(Vec<Task>),
    /// The task runs for each element of the list that `list` answers with.
    Each {
        list: Key,
        task: Task,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<String>,
    /// An index into [`Graph::specs`].
    pub(crate) spec: usize,
    pub(crate) text: Template,
}

/// One task of a run. Both numbers count from 0.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub(crate) struct Key {
    pub(crate) node: NodeId,
    /// Its place in the node's group or list.
    pub(crate) element: usize,
}

impl Node {
    /// The tasks as they were written.
    pub(crate) fn tasks(&self) -> &[Task] {
        match &self.fan {
            Fan::One(task) | Fan::Each { task, .. } => std::slice::from_ref(task),
            Fan::Group(tasks) => tasks,
        }
    }

    pub(crate) fn is_one(&self) -> bool {
        matches!(self.fan, Fan::One(_))
    }

    pub(crate) fn list(&self) -> Option<Key> {
        if let Fan::Each { list, .. } = self.fan { Some(list) } else { None }
    }
}

impl Graph {
    /// Each task as it was written.
    pub(crate) fn tasks(&self) -> impl Iterator<Item = (&Node, &Task)> {
        self.nodes.iter().flat_map(|node| node.tasks().iter().map(move |task| (node, task)))
    }

    pub(crate) fn task(&self, key: Key) -> &Task {
        match &self.nodes[key.node].fan {
            Fan::One(task) | Fan::Each { task, .. } => task,
            Fan::Group(tasks) => &tasks[key.element],
        }
    }

    pub(crate) fn spec(&self, key: Key) -> &Spec {
        &self.specs[self.task(key).spec]
    }

    /// `None` for a task that works in the user's own files.
    pub(crate) fn tree(&self, key: Key) -> Option<TreePolicy> {
        self.spec(key).isolate.then_some(self.nodes[key.node].tree)
    }

    /// The commands that set up a task's worktree. The shared one gets those of all its tasks.
    pub(crate) fn setups(&self, key: Key) -> Vec<String> {
        if self.tree(key) != Some(TreePolicy::Shared) {
            return Vec::from_iter(self.spec(key).setup.clone());
        }
        let shared = self.tasks().filter(|(node, _)| node.tree == TreePolicy::Shared);
        let commands = shared.filter_map(|(_, task)| self.specs[task.spec].setup.as_ref());
        commands.collect::<IndexSet<_>>().into_iter().cloned().collect()
    }

    pub(crate) fn needs_stdin(&self) -> bool {
        self.tasks().any(|(node, task)| node.needs.is_empty() && task.text.uses(&Slot::Previous))
    }

    /// The task's text, as far as it is known before the run.
    pub(crate) fn preview(&self, node: &Node, task: &Task) -> String {
        task.text.preview(self.stdin.as_deref().filter(|_| node.needs.is_empty()))
    }

    pub(crate) fn isolates(&self) -> bool {
        self.specs.iter().any(|spec| spec.isolate)
    }

    /// Whether every index in it leads somewhere, which a damaged record's may not.
    pub(crate) fn is_whole(&self) -> bool {
        let has = |node: NodeId, element: Option<usize>| {
            self.nodes.get(node).is_some_and(|node| element < Some(node.tasks().len()))
        };
        let can_be_filled = |slot: &Slot| match slot {
            Slot::Step { node, element, .. } => has(*node, *element),
            Slot::Previous | Slot::Item(_) => true,
        };
        let is_linked = |node: &Node| {
            node.needs.iter().all(|need| has(*need, None))
                && node.list().is_none_or(|list| has(list.node, Some(list.element)))
        };
        self.nodes.iter().all(is_linked)
            && self.has_no_circle()
            && self.tasks().all(|(_, task)| {
                task.spec < self.specs.len() && task.text.slots().all(can_be_filled)
            })
    }

    fn has_no_circle(&self) -> bool {
        let mut needed_by = vec![0usize; self.nodes.len()];
        for need in self.nodes.iter().flat_map(|node| &node.needs) {
            needed_by[*need] += 1;
        }
        let mut last: Vec<_> = (0..self.nodes.len()).filter(|node| needed_by[*node] == 0).collect();
        while let Some(node) = last.pop() {
            for need in &self.nodes[node].needs {
                needed_by[*need] -= 1;
                last.extend((needed_by[*need] == 0).then_some(*need));
            }
        }
        needed_by.iter().all(|count| *count == 0)
    }

    /// The keys in the environment, and those that the graph brings along.
    pub(crate) fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::from_environment();
        for spec in &self.specs {
            spec.services.collect_secrets(&mut secrets);
            for route in spec.routes() {
                route.credentials.collect_secrets(&mut secrets);
                if let Some(name) = &route.key_env {
                    secrets.add(name, &variable(name).unwrap_or_default());
                }
            }
        }
        secrets
    }

    /// The result of a task that has not started.
    pub(crate) fn blank_result(&self, key: Key, id: String, text: String) -> TaskResult {
        let (task, spec) = (self.task(key), self.spec(key));
        TaskResult {
            id,
            description: task.description.clone(),
            agent: spec.agent_name().map(str::to_owned),
            source: spec.agent.as_ref().map(|agent| agent.source),
            backend: spec.route.backend.clone(),
            model: spec.route.model.clone(),
            task: text,
            success: false,
            status: Status::Skipped,
            output: String::new(),
            structured: None,
            error: None,
            exit_code: None,
            attempts: 0,
            duration_ms: 0,
            tool_calls: Vec::new(),
            tool_calls_omitted: None,
            denied: Vec::new(),
            usage: Usage::ZERO,
            changes: None,
        }
    }
}

pub(crate) fn is_valid_id(id: &str) -> bool {
    id.len() <= MAX_ID_BYTES && !id.contains(|c: char| c.is_control() || matches!(c, '{' | '}'))
}
