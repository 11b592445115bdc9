//! The engine's side of the cache: a task that needs no agent, and what is kept of one that does.

mod memo;
mod task;

pub(super) use memo::Memo;
pub(crate) use memo::stores;
pub(super) use task::{Reuse, answered, off_thread};
