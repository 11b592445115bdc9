//! The graph of a plan as a drawing, and how many tasks it can come to.

use indexmap::IndexSet;
use serde::Serialize;

use super::harmless;
use super::table::align;
use crate::backend::is_writer;
use crate::model::{Checkpoint, Graph, MAX_EACH_ITEMS, Node, NodeId, StepKind};
use crate::support::text::count;

#[derive(Serialize)]
pub(super) struct Sketch<'a> {
    /// Agents' tasks and commands, with every round run and every list at its cap.
    max_tasks: usize,
    max_agent_tasks: usize,
    /// As they are written. A loop comes after its own.
    steps: Vec<Step<'a>>,
    #[serde(skip)]
    has_each: bool,
}

#[derive(Serialize)]
struct Step<'a> {
    id: &'a str,
    kind: StepKind,
    needs: IndexSet<&'a str>,
    #[serde(rename = "if", skip_serializing_if = "Option::is_none")]
    when: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_rounds: Option<u32>,
    /// The id of the loop that it is in.
    #[serde(skip_serializing_if = "Option::is_none")]
    within: Option<&'a str>,
    #[serde(skip)]
    about: Vec<String>,
    /// How many loops are around it, and how many of those begin with it.
    #[serde(skip)]
    depth: (usize, usize),
}

/// A loop whose first round is being drawn.
struct Open<'a> {
    entrance: &'a Node,
    until: Option<String>,
}

impl<'a> Sketch<'a> {
    pub(super) fn new(graph: &'a Graph) -> Self {
        let (mut steps, mut open, mut begun) = (Vec::new(), Vec::<Open<'a>>::new(), 0);
        let first_rounds =
            graph.nodes.iter().enumerate().filter(|(_, it)| it.opened_by().is_none());
        for (index, node) in first_rounds {
            match (node.checkpoint.as_deref(), open.last_mut()) {
                (Some(Checkpoint::Round { .. }), _)
                    if node.turn.as_ref().is_some_and(|it| it.round > 1) => {}
                (Some(Checkpoint::Round { .. }), _) => {
                    open.push(Open { entrance: node, until: None });
                    begun += 1;
                }
                (Some(Checkpoint::Until(until)), Some(own)) => own.until = Some(until.to_string()),
                _ => {
                    let closed = open.pop_if(|_| graph.kind(index) == StepKind::Repeat);
                    let within = open.last().map(|it| it.entrance.id.as_str());
                    let depth = (open.len(), std::mem::take(&mut begun));
                    steps.push(Step { within, depth, ..Step::new(graph, index, closed) });
                }
            }
        }
        let is_past = past_last_test(graph);
        let most = |is_counted: fn(StepKind) -> bool| {
            let can_run = |index: &NodeId| !is_past[*index];
            let of_node = |index: NodeId| {
                let node = &graph.nodes[index];
                let tasks =
                    node.tasks().iter().filter(|task| is_counted(graph.specs[task.spec].kind));
                tasks.count() * if node.list().is_some() { MAX_EACH_ITEMS } else { 1 }
            };
            (0..graph.nodes.len()).filter(can_run).map(of_node).sum()
        };
        Self {
            max_tasks: most(StepKind::is_work),
            max_agent_tasks: most(|kind| kind.is_agent()),
            steps,
            has_each: graph.nodes.iter().any(|node| node.list().is_some()),
        }
    }

    /// A line for each of the first `limit` steps, with what it waits for before the arrow.
    pub(super) fn render(&self, limit: usize) -> String {
        let row = |step: &Step<'_>| {
            let (depth, begun) = step.depth;
            let is_loop = step.kind == StepKind::Repeat;
            let rails =
                ["│ ".repeat(depth - begun), "╭ ".repeat(begun), "╰ ".repeat(is_loop.into())];
            let needs = step.needs.iter().copied().collect::<Vec<_>>().join(" + ");
            let arrow = if needs.is_empty() { "●" } else { "▶" };
            [rails.concat() + &needs, format!("{arrow} {}", step.id), step.about.join(", ")]
                .map(|cell| harmless::line(cell.trim_end()))
        };
        let rows: Vec<_> = self.steps.iter().take(limit).map(row).collect();
        let mut text: String = align(&rows).map(|line| "\n  ".to_owned() + &line).collect();
        let more = self.steps.len().saturating_sub(limit);
        text.extend((more > 0).then(|| format!("\n  ... and {more} more")));
        text += &format!("\n\nAt most {} can run", count(self.max_tasks, "task"));
        text.extend(
            (self.max_agent_tasks < self.max_tasks)
                .then(|| format!(", {} of them by agents", self.max_agent_tasks)),
        );
        text.extend(
            self.has_each.then(|| format!(", since a list can have {MAX_EACH_ITEMS} elements")),
        );
        text + ".\n"
    }
}

impl<'a> Step<'a> {
    /// `closed` is the loop that the node stands for.
    fn new(graph: &'a Graph, index: NodeId, closed: Option<Open<'a>>) -> Self {
        let node = &graph.nodes[index];
        let entrance = closed.as_ref().map_or(node, |closed| closed.entrance);
        let name = |need: NodeId| match graph.nodes[need].checkpoint.as_deref() {
            None => Some(written_id(&graph.nodes[need])),
            Some(Checkpoint::Until(_)) => Some("until"),
            Some(Checkpoint::Round { .. }) => None,
        };
        let when = entrance.when.as_ref().map(ToString::to_string);
        let max_rounds =
            closed.as_ref().and_then(|it| it.entrance.turn.as_ref()).map(|it| it.max_rounds);
        let until = closed.and_then(|closed| closed.until);

        let mut about = remarks(graph, index);
        about.extend(until.iter().zip(max_rounds).map(|(until, rounds)| {
            format!("at most {}, until {until}", count(rounds as usize, "round"))
        }));
        about.extend(when.iter().filter(|_| node.when.is_none()).map(|when| format!("if {when}")));
        Self {
            id: written_id(node),
            kind: graph.kind(index),
            needs: entrance.edges().filter_map(name).collect(),
            when,
            until,
            max_rounds,
            within: None,
            about,
            depth: (0, 0),
        }
    }
}

/// What a node does, in a few words for each thing.
pub(super) fn remarks(graph: &Graph, index: NodeId) -> Vec<String> {
    let node = &graph.nodes[index];
    let labels = node.tasks().iter().map(|task| graph.specs[task.spec].label());
    let mut about = vec![match node.tasks() {
        [first, ..] if let Some(seat) = first.extras().seat.filter(|_| node.is_one()) => {
            format!("{}, best of {}", graph.specs[first.spec].label(), seat.candidates)
        }
        [_, _, ..] => format!(
            "{} at once ({})",
            node.tasks().len(),
            Vec::from_iter(labels.collect::<IndexSet<_>>()).join(", ")
        ),
        _ => labels.collect(),
    }];
    about.extend(node.list().map(|list| format!("for each of {}", list.id)));
    about.extend(node.when.iter().map(|when| format!("if {when}")));
    let mut notes = IndexSet::new();
    for task in node.tasks() {
        let extras = task.extras();
        notes.extend(extras.continues.iter().map(|source| format!("continues {}", source.id)));
        notes.extend(is_writer(&graph.specs[task.spec]).then(|| "may write".to_owned()));
        notes.extend(extras.may_fail.then(|| "may fail".to_owned()));
        notes.extend(extras.fail_if.iter().map(|condition| format!("fail if {condition}")));
    }
    about.extend(notes);
    about
}

/// Its id without the rounds.
fn written_id(node: &Node) -> &str {
    let mut id = node.id.as_str();
    while let Some((rest, round)) = id.rsplit_once('@')
        && node.turn.is_some()
        && round.parse::<u32>().is_ok()
    {
        id = rest;
    }
    id
}

/// By node, whether it comes after `until` in the last round of a loop, where no step runs.
fn past_last_test(graph: &Graph) -> Vec<bool> {
    let mut is_past = vec![false; graph.nodes.len()];
    for (index, node) in graph.nodes.iter().enumerate() {
        let Some(guard) = node.turn.as_ref().and_then(|turn| turn.guard) else { continue };
        let Node { checkpoint, turn, .. } = &graph.nodes[guard];
        let is_test = matches!(checkpoint.as_deref(), Some(Checkpoint::Until(_)));
        let is_last = turn.as_ref().is_some_and(|turn| turn.round == turn.max_rounds);
        // A test lies after the steps that it guards, and shares the fate of its round.
        let opening = if is_test { turn.as_ref().and_then(|turn| turn.guard) } else { Some(guard) };
        is_past[index] = (is_test && is_last) || opening.is_some_and(|opening| is_past[opening]);
    }
    is_past
}
