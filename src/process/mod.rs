//! The only code that starts processes, and the only platform code.
//!
//! Whatever an agent can influence runs under a keeper: a second copy of this binary that adopts
//! every process which the program leaves behind and ends them all, even if the runner is killed.

mod captured;
mod child;
mod confine;
mod descriptors;
pub(crate) mod detach;
mod direct;
mod errand;
pub(crate) mod keeper;
mod lines;
mod link;
mod protocol;
mod signals;
mod supervisor;
mod table;
mod tree;

pub(crate) use captured::{Captured, Clipped};
pub(crate) use child::{Child, Pipes, Scope};
pub(crate) use confine::{Confinement, enforced, hide_own_memory, within};
pub(crate) use descriptors::{
    discard_typed, echoed_bytes, is_in_background, stdin_has_data, terminal_size,
};
pub(crate) use direct::interact;
pub(crate) use errand::{capture, go_on, lock, regardless};
pub(crate) use lines::Lines;
pub(crate) use link::own_executable;
pub(crate) use protocol::{Exit, Program};
pub(crate) use signals::{HeldSignals, Signal, Signals, survive_file_size_limit};
pub(crate) use supervisor::Supervisor;
