//! `runs list`, `runs show` and `runs prune`.

mod list;
mod prune;
mod show;

pub(crate) use list::{Selection, list};
pub(crate) use prune::prune;
pub(crate) use show::show;
