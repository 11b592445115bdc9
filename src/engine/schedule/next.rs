//! The next move of a run.

use super::due::Due;
use crate::engine::loops;
use crate::engine::moves::Move;
use crate::engine::state::State;
use crate::model::{Failure, Key};
use crate::store::{Fact, RunFolder};
use crate::workspace::Detail;

/// `None` if every task that is left runs or waits for another. `halt` says why nothing may start.
pub(in crate::engine) fn next(
    state: &State,
    halt: Option<Failure>,
    folder: &RunFolder,
) -> Option<Move> {
    let index = state.queue.first()?;
    let (node, key) =
        (&state.graph.nodes[index], Key { node: index, element: state.nodes[index].next });
    if let (Some(checkpoint), Some(turn)) = (&node.checkpoint, &node.turn) {
        return Some(match loops::passage(state, index, (checkpoint, **turn), halt) {
            Some(passage) => Move::Record(key, Fact::Passed { passage }),
            None => Move::Look(key, Detail::None),
        });
    }
    let task = Due { state, key, halt, folder };
    Some(task.next().unwrap_or_else(|failure| task.fail(failure)))
}
