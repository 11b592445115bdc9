//! A run as checked tasks, and what each waits for. The run record stores it.
//!
//! `run` makes one node of one task, `parallel` one node of many, and `chain` a node for each step.

use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::Condition;
use super::contest::{Role, Rule, Seat};
use super::conversation::Parent;
use super::flow::{Checkpoint, Extras, StepKind, Turn, is_round_of};
use super::outcome::{Mode, Shard, Status, TaskResult};
use super::spec::Spec;
use super::template::{Slot, StepRef, Template};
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

/// An index into [`Graph::nodes`].
pub(crate) type NodeId = usize;

#[derive(Serialize, Deserialize)]
pub(crate) struct Node {
    pub(crate) id: String,
    /// It starts once these are done. The last is what `<previous>` means.
    pub(crate) needs: Vec<NodeId>,
    /// It waits for these too, since it reads them or they guard it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) also_needs: Vec<NodeId>,
    /// Its failure holds up nothing, but is still one of the run.
    #[serde(rename = "may_fail")]
    pub(crate) continues_on_error: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) when: Option<Box<Condition>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) turn: Option<Box<Turn>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) checkpoint: Option<Box<Checkpoint>>,
    pub(crate) tree: TreePolicy,
    pub(crate) fan: Fan,
}

/// Where the node's isolated tasks work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TreePolicy {
    /// Each starts from the user's files, and sees no other task's changes.
    Own,
    /// In the one worktree of all such nodes, on top of what was done there before. A
    /// candidate or a judge has a worktree of its own, which starts as a copy of that.
    Shared,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fan {
    One(Task),
    Group(Vec<Task>),
    /// The tasks of one contest, whose last gives the node's answer.
    Contest(Vec<Task>),
    /// The task runs for each element of the list that `list` answers with.
    Each {
        list: StepRef,
        task: Task,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<String>,
    /// An index into [`Graph::specs`].
    pub(crate) spec: usize,
    pub(crate) text: Template,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) extras: Option<Box<Extras>>,
}

impl Task {
    pub(crate) fn extras(&self) -> &Extras {
        static NONE: Extras = Extras::NONE;
        self.extras.as_deref().unwrap_or(&NONE)
    }

    /// Its text, its sources and attachments, and what goes into its command.
    pub(crate) fn templates(&self) -> impl Iterator<Item = &Template> {
        let inputs = self.extras().command.iter();
        let inputs = inputs.flat_map(|command| command.env.values().chain(&command.stdin));
        let attached = self.extras().attachments.iter().map(|it| &it.path);
        [&self.text].into_iter().chain(inputs).chain(&self.extras().sources).chain(attached)
    }

    /// Whether it is a candidate or a judge, for which the pick speaks.
    pub(crate) fn is_in_contest(&self) -> bool {
        self.extras().seat.is_some_and(|seat| seat.role() != Role::Pick)
    }

    /// Every spec that it may run with.
    pub(crate) fn specs(&self) -> impl Iterator<Item = usize> {
        [self.spec].into_iter().chain(self.extras().specs_by_winner.iter().copied())
    }

    pub(crate) fn uses(&self, slot: &Slot) -> bool {
        self.templates().any(|template| template.uses(slot))
    }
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

/// Where the tasks of a contest are.
#[derive(Clone, Copy)]
pub(crate) struct Contest {
    first: Key,
    candidates: usize,
    pub(crate) rule: Rule,
}

impl Contest {
    fn seat(self, key: Key) -> Seat {
        Seat {
            place: key.element - self.first.element,
            candidates: self.candidates,
            rule: self.rule,
        }
    }

    fn at(self, place: usize) -> Key {
        Key { element: self.first.element + place, ..self.first }
    }

    pub(crate) fn role(self, key: Key) -> Role {
        self.seat(key).role()
    }

    pub(crate) fn keys(self) -> impl Iterator<Item = Key> {
        (0..self.seat(self.first).width()).map(move |place| self.at(place))
    }

    pub(crate) fn candidates(self) -> impl Iterator<Item = Key> {
        self.keys().take(self.candidates)
    }

    pub(crate) fn judge(self) -> Option<Key> {
        (self.rule == Rule::Judge).then(|| self.at(self.candidates))
    }

    pub(crate) fn pick(self) -> Key {
        self.at(self.seat(self.first).width() - 1)
    }
}

impl Node {
    pub(crate) fn new(id: String, needs: Vec<NodeId>, tree: TreePolicy, fan: Fan) -> Self {
        Self {
            id,
            needs,
            also_needs: Vec::new(),
            continues_on_error: false,
            when: None,
            turn: None,
            checkpoint: None,
            tree,
            fan,
        }
    }

    /// Every node that it waits for.
    pub(crate) fn edges(&self) -> impl Iterator<Item = NodeId> {
        self.needs.iter().chain(&self.also_needs).copied()
    }

    /// The steps that it reads or goes on from.
    pub(crate) fn references(&self) -> impl Iterator<Item = &StepRef> {
        let until = self.checkpoint.as_deref().and_then(|checkpoint| match checkpoint {
            Checkpoint::Until(condition) => Some(condition),
            Checkpoint::Round { .. } => None,
        });
        let of_tasks = self.tasks().iter().flat_map(|task| {
            let Extras { fail_if, continues, .. } = task.extras();
            let judged = fail_if.iter().flat_map(Condition::references);
            task.templates().flat_map(Template::references).chain(judged).chain(continues)
        });
        let conditions = self.when.as_deref().into_iter().chain(until);
        conditions.flat_map(Condition::references).chain(self.list()).chain(of_tasks)
    }

    pub(crate) fn tests_until(&self) -> bool {
        matches!(self.checkpoint.as_deref(), Some(Checkpoint::Until(_)))
    }

    /// The checkpoint that must let its loop go on for it to be a part of the run.
    pub(crate) fn opened_by(&self) -> Option<NodeId> {
        self.turn.as_ref()?.opened_by
    }

    /// The tasks as they were written.
    pub(crate) fn tasks(&self) -> &[Task] {
        match &self.fan {
            Fan::One(task) | Fan::Each { task, .. } => std::slice::from_ref(task),
            Fan::Group(tasks) | Fan::Contest(tasks) => tasks,
        }
    }

    /// Whether it gives one answer.
    pub(crate) fn is_one(&self) -> bool {
        matches!(self.fan, Fan::One(_) | Fan::Contest(_))
    }

    /// Where one of its tasks works, if that is isolated.
    pub(crate) fn tree_of(&self, task: &Task) -> TreePolicy {
        if task.is_in_contest() { TreePolicy::Own } else { self.tree }
    }

    /// Whether every contest in it has all its tasks, in their order.
    fn has_whole_contests(&self) -> bool {
        let mut seats = self.tasks().iter().map(|task| task.extras().seat);
        while let Some(seat) = seats.next() {
            let Some(first) = seat else { continue };
            let follows = |place| seats.next() == Some(Some(Seat { place, ..first }));
            if first.place != 0 || first.candidates == 0 || !(1..first.width()).all(follows) {
                return false;
            }
        }
        true
    }

    pub(crate) fn list(&self) -> Option<&StepRef> {
        if let Fan::Each { list, .. } = &self.fan { Some(list) } else { None }
    }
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
        let Seat { place, candidates, rule } = self.task(key).extras().seat?;
        Some(Contest { first: Key { element: key.element - place, ..key }, candidates, rule })
    }

    /// The task itself, or for a pick the candidates, one of which gives its answer.
    pub(crate) fn speakers(&self, key: Key) -> Vec<Key> {
        let contest = self.contest(key).filter(|contest| contest.pick() == key);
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
        let pick = self.contest(key).map_or(key, Contest::pick);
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
            let contest = self.contest(key).filter(|contest| contest.role(key) == role)?;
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

/// Nodes that each wait for the next, and the last for the first.
pub(crate) fn find_circle(nodes: &[Node]) -> Option<Vec<NodeId>> {
    let (mut is_clear, mut is_on_path) = (vec![false; nodes.len()], vec![false; nodes.len()]);
    for start in 0..nodes.len() {
        let mut path = vec![(start, nodes[start].edges())];
        while let Some((node, edges)) = path.last_mut() {
            is_on_path[*node] = true;
            match edges.find(|need| !is_clear[*need]) {
                Some(need) if is_on_path[need] => {
                    let path = path.into_iter().map(|(node, _)| node);
                    return Some(path.skip_while(|node| *node != need).collect());
                }
                Some(need) => path.push((need, nodes[need].edges())),
                None => {
                    (is_clear[*node], is_on_path[*node]) = (true, false);
                    path.pop();
                }
            }
        }
    }
    None
}
