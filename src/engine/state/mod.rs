//! What is known of a run: the fold of its entries. Running, resuming and every report read it.

mod contests;
mod flow;
mod fold;
mod lineage;
mod node;
mod past;
mod queue;
mod task;
mod thread;
mod trees;

pub(crate) use fold::{State, Tally};
pub(crate) use node::{Course, Hold, Look, NodeState};
pub(crate) use task::{TaskProgress, TaskState};
pub(crate) use thread::Thread;
