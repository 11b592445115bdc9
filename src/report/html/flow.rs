//! A pipeline's graph as it ran: a row for each step, and an arrow from each step that it waited for.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::tasks::Listed;
use super::tone::Tone;
use crate::engine::State;
use crate::model::{Mode, NodeId};
use crate::report::harmless;
use crate::report::masked::MaskedHistory;
use crate::report::sketch::remarks;
use crate::support::text::shorten;

const MAX_STEPS: usize = 200;
/// In pixels. The style sheet gives the rows the same height.
const ROW: usize = 48;
const DOT_X: usize = 66;

pub(super) struct Flow {
    pub(super) steps: Vec<Step>,
    /// The outlines of the arrows.
    pub(super) arrows: Vec<String>,
    pub(super) left_out: usize,
}

pub(super) struct Step {
    pub(super) id: String,
    /// The task that says most about it.
    pub(super) task: Option<usize>,
    pub(super) tone: Tone,
    pub(super) status: String,
    pub(super) about: String,
    pub(super) after: String,
}

impl Flow {
    /// `None` for a run that is no pipeline.
    pub(super) fn of(history: &MaskedHistory<'_>, listed: &[Listed]) -> Option<Self> {
        let (state, graph) = (history.state, &history.state.graph);
        let mut nodes = (0..graph.nodes.len()).filter(|node| state.is_shown(*node));
        let shown: Vec<_> = nodes.by_ref().take(MAX_STEPS).collect();
        let rows: HashMap<_, _> = shown.iter().copied().zip(0_usize..).collect();
        let needs: Vec<_> = shown.iter().map(|node| rows_needed(state, *node, &rows)).collect();
        let mut telling = HashMap::<NodeId, &Listed>::new();
        for (key, task) in listed.iter().filter_map(|task| Some((task.key?, task))) {
            let known = telling.entry(key.node).or_insert(task);
            *known = if known.is_bad_news { *known } else { task };
        }
        let words = |text: &str| shorten(&harmless::line(&history.mask(text)), 200);
        let (mut steps, mut arrows) = (Vec::new(), Vec::new());
        for (row, node) in shown.iter().enumerate() {
            let (direct, task) = (direct_needs(&needs, row), telling.get(node));
            let after: Vec<_> = direct.iter().map(|need| &*graph.nodes[shown[*need]].id).collect();
            arrows.extend(direct.iter().map(|need| arrow(*need, row)));
            steps.push(Step {
                id: words(&graph.nodes[*node].id),
                task: task.map(|task| task.number),
                tone: task.map_or(Tone::Faint, |task| task.tone),
                status: task.map_or_else(|| "nothing to do".to_owned(), |task| task.status.clone()),
                about: words(&remarks(graph, *node).join(", ")),
                after: words(&after.join(", ")),
            });
        }
        (graph.mode == Mode::Chain).then(|| Self { steps, arrows, left_out: nodes.count() })
    }

    pub(super) fn height(&self) -> usize {
        self.steps.len() * ROW
    }
}

/// The steps that a node waits for, seen through checkpoints and rounds that never began.
fn rows_needed(state: &State, node: NodeId, rows: &HashMap<NodeId, usize>) -> BTreeSet<usize> {
    let (mut next, mut seen, mut needed) = (vec![node], HashSet::new(), BTreeSet::new());
    while let Some(node) = next.pop() {
        for need in state.graph.nodes[node].edges().filter(|need| seen.insert(*need)) {
            needed.extend(rows.get(&need));
            next.extend((!state.is_shown(need)).then_some(need));
        }
    }
    needed
}

/// Without those that it waits for by way of another, whose arrows would only be clutter.
fn direct_needs(needs: &[BTreeSet<usize>], row: usize) -> BTreeSet<usize> {
    let (mut next, mut further) = (Vec::from_iter(&needs[row]), BTreeSet::new());
    while let Some(need) = next.pop() {
        next.extend(needs[*need].iter().filter(|it| further.insert(**it)));
    }
    &needs[row] - &further
}

/// Straight to the next row, and else in a bow that is wider the further it goes.
fn arrow(from: usize, to: usize) -> String {
    let [start, end] = [from, to].map(|row| row * ROW + ROW / 2);
    if to == from + 1 {
        return format!("M{DOT_X} {}V{}", start + 9, end - 11);
    }
    let (side, out) = (DOT_X - 11, DOT_X - (18 + 8 * from.abs_diff(to)).min(DOT_X));
    format!("M{side} {start}C{out} {start} {out} {end} {side} {end}")
}
