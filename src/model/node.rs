//! A node of the graph, and its tasks.

use serde::{Deserialize, Serialize};

use super::condition::Condition;
use super::contest::{Role, Seat};
use super::flow::{Checkpoint, Extras, Turn};
use super::key::NodeId;
use super::template::{Slot, StepRef, Template};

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
    /// An index into the graph's specs.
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

    /// `None` outside a contest.
    pub(crate) fn role(&self) -> Option<Role> {
        Some(self.extras().seat?.role())
    }

    /// Whether it is a candidate or a judge, for which the pick speaks.
    pub(crate) fn is_in_contest(&self) -> bool {
        self.role().is_some_and(|role| role != Role::Pick)
    }

    /// Every spec that it may run with.
    pub(crate) fn specs(&self) -> impl Iterator<Item = usize> {
        [self.spec].into_iter().chain(self.extras().specs_by_winner.iter().copied())
    }

    pub(crate) fn uses(&self, slot: &Slot) -> bool {
        self.templates().any(|template| template.uses(slot))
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
    pub(super) fn has_whole_contests(&self) -> bool {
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
