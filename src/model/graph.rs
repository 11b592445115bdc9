//! A run as checked tasks, and what each waits for. The run record stores it.
//!
//! `run` makes one node of one task, `parallel` one node of many, and `chain` a node for each step.

use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::contest::{Contest, Role};
use super::conversation::Parent;
use super::flow::{Checkpoint, StepKind, is_round_of};
use super::key::{Key, NodeId};
use super::node::{Fan, Node, Task, TreePolicy, find_circle};
use super::outcome::{Mode, Shard, Status, TaskResult};
use super::spec::Spec;
use super::template::{Slot, StepRef};
use super::usage::Usage;
use crate::config::Limits;
use crate::support::json::read_own;
use crate::support::secrets::Secrets;
use crate::support::text::variable;

/// A model's list can be of any length, and each element costs money.
pub(crate) const MAX_EACH_ITEMS: usize = 1000;
pub(crate) const MAX_ID_BYTES: usize = 200;

#[derive(Serialize, Deserialize)]
pub(crate) struct Graph {
    /// A label for reports. It decides nothing.
    pub(crate) mode: Mode,
    /// What `--label` has named the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) label: Option<String>,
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
    /// The tasks and steps that run in spite of the cache. An empty id is all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) refresh: Vec<String>,
}

impl Graph {
    /// Each task as it was written.
    pub(crate) fn tasks(&self) -> impl Iterator<Item = (&Node, &Task)> {
        self.nodes.iter().flat_map(|node| node.tasks().iter().map(move |task| (node, task)))
    }

    /// The same without checkpoints, and with only the first round of each loop.
    pub(crate) fn first_tasks(&self) -> impl Iterator<Item = (&Node, &Task)> {
        self.tasks().filter(|(node, _)| node.checkpoint.is_none() && node.opened_by().is_none())
    }

    /// The tasks that a reference may mean, the one of the latest round first.
    pub(crate) fn meanings(&self, step: &StepRef) -> impl Iterator<Item = Key> {
        let earlier = |node: &NodeId| {
            let earlier = self.nodes[*node].turn.as_ref()?.earlier?;
            (step.since? <= earlier).then_some(earlier)
        };
        let element = match &self.nodes[step.node].fan {
            Fan::Contest(tasks) => tasks.len().saturating_sub(1),
            _ => step.element.unwrap_or(0),
        };
        std::iter::successors(Some(step.node), earlier).map(move |node| Key { node, element })
    }

    pub(crate) fn task(&self, key: Key) -> &Task {
        match &self.nodes[key.node].fan {
            Fan::One(task) | Fan::Each { task, .. } => task,
            Fan::Group(tasks) | Fan::Contest(tasks) => &tasks[key.element],
        }
    }

    pub(crate) fn spec(&self, key: Key) -> &Spec {
        &self.specs[self.task(key).spec]
    }

    /// The contest that the task is in.
    pub(crate) fn contest(&self, key: Key) -> Option<Contest> {
        Some(self.task(key).extras().seat?.contest(key))
    }

    /// The contest that the task decides, if it is a pick.
    pub(crate) fn decided_by(&self, pick: Key) -> Option<Contest> {
        self.contest(pick).filter(|contest| contest.pick() == pick)
    }

    /// The pick of the task's contest, or else the task itself.
    pub(crate) fn pick_of(&self, key: Key) -> Key {
        self.contest(key).map_or(key, Contest::pick)
    }

    /// The task itself, or for a pick the candidates, one of which gives its answer.
    pub(crate) fn speakers(&self, key: Key) -> Vec<Key> {
        let contest = self.decided_by(key);
        contest.map_or_else(|| vec![key], |contest| contest.candidates().collect())
    }

    /// What tells the task from the other tries at the same, for the cache. It is empty for the first.
    pub(crate) fn sample(&self, key: Key) -> String {
        let before =
            self.contest(key).into_iter().flat_map(Contest::keys).take_while(|it| *it != key);
        let alike = before.filter(|other| self.task(*other).spec == self.task(key).spec).count();
        match (self.task(key).extras().cell.as_ref().map_or(1, |cell| cell.repeat), alike) {
            (1, 0) => String::new(),
            (repeat, alike) => format!(" {repeat} {alike}"),
        }
    }

    /// That of a group is that of its first task.
    pub(crate) fn kind(&self, node: NodeId) -> StepKind {
        let first = self.nodes[node].tasks().first();
        first.map_or(StepKind::Agent, |task| self.specs[task.spec].kind)
    }

    pub(crate) fn has(&self, kind: StepKind) -> bool {
        self.specs.iter().any(|spec| spec.kind == kind)
    }

    /// Whether what some step says may hold only for the files as they then were.
    pub(crate) fn looks_at_files(&self) -> bool {
        self.specs.iter().any(|spec| !spec.kind.is_agent()) || self.reads_diff()
    }

    pub(crate) fn reads_diff(&self) -> bool {
        self.tasks().any(|(_, task)| task.uses(&Slot::Diff))
    }

    /// `None` for a task that works in the user's own files.
    pub(crate) fn tree(&self, key: Key) -> Option<TreePolicy> {
        self.spec(key).isolate.then(|| self.nodes[key.node].tree_of(self.task(key)))
    }

    /// The commands that set up a task's worktree. The shared one gets those of all its tasks.
    pub(crate) fn setups(&self, key: Key) -> Vec<String> {
        if self.tree(key).is_none() || self.nodes[key.node].tree == TreePolicy::Own {
            // A judge and a pick take a worktree that a candidate has left.
            let first = self.contest(key).map_or(key, |contest| contest.first);
            return Vec::from_iter(self.spec(first).setup.clone());
        }
        let shared = self.tasks().filter(|(node, _)| node.tree == TreePolicy::Shared);
        let commands = shared.filter_map(|(_, task)| self.specs[task.spec].setup.as_ref());
        commands.collect::<IndexSet<_>>().into_iter().cloned().collect()
    }

    pub(crate) fn needs_stdin(&self) -> bool {
        self.tasks().any(|(node, task)| task.uses(&Slot::Previous) && self.follows_stdin(node))
    }

    /// Whether no step that gives an answer leads up to the node.
    fn follows_stdin(&self, node: &Node) -> bool {
        let before = |node: &NodeId| self.nodes[*node].needs.last().copied();
        std::iter::successors(node.needs.last().copied(), before)
            .all(|node| !self.kind(node).gives_answer())
    }

    /// The task's text, as far as it is known before the run.
    pub(crate) fn preview(&self, node: &Node, task: &Task) -> String {
        task.text.preview(self.stdin.as_deref().filter(|_| self.follows_stdin(node)))
    }

    /// As a record would give it back, without what the preflight has found.
    pub(crate) fn duplicate(&self) -> serde_json::Result<Self> {
        read_own(&serde_json::to_vec(self)?)
    }

    pub(crate) fn is_eval(&self) -> bool {
        self.tasks().next().is_some_and(|(_, task)| task.extras().cell.is_some())
    }

    pub(crate) fn caches(&self) -> bool {
        self.specs.iter().any(|spec| spec.cache.is_some())
    }

    /// Whether `--refresh` names a task, which reports call `id`, or its step.
    pub(crate) fn refreshes(&self, key: Key, id: &str) -> bool {
        let pick = self.pick_of(key);
        let names = [id, &self.task(key).id, &self.task(pick).id, &self.nodes[key.node].id];
        self.refresh.iter().any(|wanted| names.iter().any(|name| is_meant_by(name, wanted)))
    }

    pub(crate) fn isolates(&self) -> bool {
        self.specs.iter().any(|spec| spec.isolate)
    }

    /// Whether every index in it leads somewhere, which a damaged record's may not.
    pub(crate) fn is_whole(&self) -> bool {
        let has = |node: NodeId, element: Option<usize>| {
            self.nodes.get(node).is_some_and(|node| element < Some(node.tasks().len()))
        };
        let is_linked = |(index, node): (NodeId, &Node)| {
            let turn = node.turn.iter().flat_map(|turn| [turn.guard, turn.opened_by, turn.earlier]);
            let rounds_before = node.turn.as_ref().map_or(0, |turn| turn.round.clamp(1, 3) - 1);
            let has_rounds_before = match node.checkpoint.as_deref() {
                Some(Checkpoint::Round { width }) => {
                    width.saturating_mul(rounds_before as usize) <= index
                }
                _ => true,
            };
            node.edges().all(|need| has(need, None))
                && node.references().all(|step| has(step.node, step.element))
                && turn.flatten().all(|other| other < self.nodes.len())
                && node.turn.iter().filter_map(|turn| turn.earlier).all(|earlier| {
                    earlier < index && self.nodes[earlier].tasks().len() == node.tasks().len()
                })
                && has_rounds_before
                && node.has_whole_contests()
        };
        self.nodes.iter().enumerate().all(is_linked)
            && find_circle(&self.nodes).is_none()
            && self.tasks().flat_map(|(_, task)| task.specs()).all(|spec| spec < self.specs.len())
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
    pub(crate) fn blank_result(
        &self,
        (key, spec): (Key, usize),
        id: String,
        text: String,
    ) -> TaskResult {
        let (task, spec) = (self.task(key), &self.specs[spec]);
        let cell = task.extras().cell.as_ref();
        let serves = |role| {
            let contest = self.contest(key).filter(|_| task.role() == Some(role))?;
            Some(self.task(contest.pick()).id.clone())
        };
        TaskResult {
            id,
            description: task.description.clone(),
            kind: spec.kind,
            round: self.nodes[key.node].turn.as_ref().map(|turn| turn.round),
            case: cell.map(|cell| cell.case.clone()),
            variant: cell.map(|cell| cell.variant.clone()),
            repeat: cell.map(|cell| cell.repeat),
            candidate_of: serves(Role::Candidate),
            picked: false,
            judge_of: serves(Role::Judge),
            agent: spec.agent_name().map(str::to_owned),
            source: spec.agent.as_ref().map(|agent| agent.source),
            backend: spec.route.backend.clone(),
            model: spec.route.model.clone(),
            task: text,
            success: false,
            status: Status::Skipped,
            reason: None,
            tolerated: false,
            fail_if_matched: false,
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
            cached: false,
            saved: None,
            cache_miss: None,
            not_stored: None,
        }
    }
}

/// Whether an id of `--refresh` means this task or step.
pub(crate) fn is_meant_by(id: &str, wanted: &str) -> bool {
    wanted.is_empty() || wanted == id || is_round_of(id, wanted)
}

pub(crate) fn is_valid_id(id: &str) -> bool {
    id.len() <= MAX_ID_BYTES && !id.contains(|c: char| c.is_control() || matches!(c, '{' | '}'))
}
