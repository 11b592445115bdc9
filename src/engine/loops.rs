//! Decides at each checkpoint of a `repeat` whether it goes on.

use super::conditions::{self, Finding};
use super::inputs::load;
use super::state::{Course, State, TaskState};
use crate::model::{Checkpoint, Condition, ErrorKind, Failure, NodeId, Passage, Turn};
use crate::support::text::count;

/// `None` if the files have to be looked at first.
pub(super) fn passage(
    state: &State,
    index: NodeId,
    (checkpoint, turn): (&Checkpoint, Turn),
    halt: Option<Failure>,
) -> Option<Passage> {
    let is_entrance = turn.round == 1 && matches!(checkpoint, Checkpoint::Round { .. });
    if state.nodes[index].blocker.is_some() {
        return Some(Passage::Failed(Failure::new(
            ErrorKind::Skipped,
            "a step before it did not succeed",
        )));
    }
    if let Some(reason) = ended(state, index).filter(|_| is_entrance) {
        return Some(Passage::NotNeeded(reason));
    }
    if let Some(end) = closed_guard(state, index) {
        return Some(end.clone());
    }
    let found = match checkpoint {
        Checkpoint::Until(condition) => until(state, condition, turn),
        Checkpoint::Round { .. } if is_entrance => {
            let needless = conditions::needless(state, state.graph.nodes[index].when.as_deref());
            needless.map(|reason| reason.map_or(Passage::GoOn, Passage::NotNeeded))
        }
        Checkpoint::Round { width } if needs_look(state, index, *width, turn) => Err(halt?),
        Checkpoint::Round { width } => refuse_standstill(state, index, *width, turn),
    };
    Some(found.unwrap_or_else(Passage::Failed))
}

fn closed_guard(state: &State, index: NodeId) -> Option<&Passage> {
    let guard = state.graph.nodes[index].turn.as_ref()?.guard?;
    state.nodes[guard].passage.as_deref().filter(|passage| **passage != Passage::GoOn)
}

/// Why a node is not needed, if the loop around it has ended.
pub(super) fn ended(state: &State, index: NodeId) -> Option<String> {
    Some(match closed_guard(state, index)? {
        Passage::Done(_) => "`until` holds, so its loop has ended".to_owned(),
        Passage::NotNeeded(reason) => reason.clone(),
        Passage::Failed(_) | Passage::GoOn => "its loop has failed".to_owned(),
    })
}

fn until(state: &State, condition: &Condition, turn: Turn) -> Result<Passage, Failure> {
    let Finding { holds, values } = conditions::test(state, ("until", condition), None)?;
    if holds {
        return Ok(Passage::Done(format!(
            "`until` holds in round {} of {}",
            turn.round, turn.max_rounds
        )));
    }
    if turn.round < turn.max_rounds {
        return Ok(Passage::GoOn);
    }
    let rounds = count(turn.max_rounds as usize, "round");
    let message = format!("`until` does not hold after {rounds}: {values}");
    Err(Failure::new(ErrorKind::Repeat, message)
        .advise("see what the last round found, or raise `max_rounds`"))
}

fn last_round_writes(state: &State, index: NodeId, width: usize) -> bool {
    state.nodes[index - width..index].iter().any(|node| node.writes)
}

/// The tree after a round is wanted if the round after it or before it can be compared with it.
fn needs_look(state: &State, index: NodeId, width: usize, turn: Turn) -> bool {
    let node = &state.nodes[index];
    let has_look = node.look.as_ref().is_some_and(|look| look.seq > node.last_write);
    turn.max_rounds > 2 && last_round_writes(state, index, width) && !has_look
}

/// A round that has changed nothing would be followed by the same again.
fn refuse_standstill(
    state: &State,
    index: NodeId,
    width: usize,
    turn: Turn,
) -> Result<Passage, Failure> {
    let tree = |node: NodeId| state.nodes[node].look.as_ref()?.sight.tree.as_ref();
    let has_same_tree = || tree(index).is_some() && tree(index) == tree(index - width);
    if turn.round < 3 || (last_round_writes(state, index, width) && !has_same_tree()) {
        return Ok(Passage::GoOn);
    }
    let outputs = |node: NodeId| {
        let has_run =
            state.graph.kind(node).gives_answer() && state.nodes[node].course == Course::Done;
        let tasks = state.nodes[node].tasks().iter().filter(|_| has_run);
        let output = |stored| load(stored).map(|result| (result.status, result.output.clone()));
        tasks.filter_map(TaskState::outcome).map(output).collect::<Result<Vec<_>, _>>()
    };
    for node in index - width..index {
        if outputs(node)? != outputs(node - width)? {
            return Ok(Passage::GoOn);
        }
    }
    let last = turn.round - 1;
    let message = format!(
        "round {last} left the same files and outputs as round {}, so the loop gets no further",
        last - 1
    );
    Err(Failure::new(ErrorKind::Repeat, message).advise("see what that round found with `subagent runs show`, mend it yourself, and start the run again"))
}
