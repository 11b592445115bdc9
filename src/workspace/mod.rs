//! Git trees and the files on disk: snapshots, worktrees, merges, and changing the user's files.
//!
//! Nothing here touches the user's index, HEAD or stash, and nothing knows of a run's record.

mod applied;
mod apply;
mod carry;
mod checkpoint;
mod edits;
mod exposure;
mod fault;
mod fit;
mod git;
mod head;
mod include;
mod merge;
mod pin;
mod planted;
mod present;
mod rewrite;
mod shelf;
mod sight;
mod snapshot;
mod survey;
mod traces;
mod transaction;
mod tree;
mod watch;
mod worktree;

pub(crate) use applied::Applied;
pub(crate) use apply::{Written, apply, undo};
pub(crate) use checkpoint::Checkpoint;
pub(crate) use edits::{Body, Edits};
pub(crate) use exposure::accept_git_settings;
pub(crate) use fit::{Misfit, Pile};
pub(crate) use git::{GIT_VARIABLES, head_of, ignores, visible_paths};
pub(crate) use head::Head;
pub(crate) use pin::Pins;
pub(crate) use planted::{Exposure, planted, warn_of_planted};
pub(crate) use sight::{Detail, Sight, WorkingTree};
pub(crate) use snapshot::Snapshot;
pub(crate) use transaction::{Permission, Unsettled};
pub(crate) use tree::Changes;
pub(crate) use worktree::{Label, Worktree};
