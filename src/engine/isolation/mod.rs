//! Gives tasks their worktrees, and records what they changed before a worktree goes.

mod checkout;
mod strays;
mod unbuilt;
mod worktrees;

pub(crate) use worktrees::{Isolation, Stay};
