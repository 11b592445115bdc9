//! What is known of a run: the fold of its entries. Running, resuming and every report read it.

mod fold;
mod node;
mod past;
mod task;
mod thread;
mod trees;

pub(crate) use fold::{State, Tally};
pub(crate) use node::NodeState;
pub(crate) use task::TaskProgress;
pub(crate) use thread::Thread;
