//! The run record: a private folder for each run, with an append-only journal of JSON lines.

mod annals;
mod entry;
mod fault;
mod folder;
mod format_1;
mod journal;
mod raw;
mod record;
mod rewrite;
mod socket;
mod stored;

pub(crate) use annals::Annals;
pub(crate) use entry::{Decision, Entry, Fact, Patch, Retired, Tree};
pub(crate) use folder::RunFolder;
pub(crate) use journal::Journal;
pub(crate) use record::Record;
pub(crate) use socket::{Order, Piece, Receipt, Socket};
pub(crate) use stored::{Place, Stored};
