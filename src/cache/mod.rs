//! Answers that later runs can use again, with all that each depends on.
//!
//! Whatever is in doubt is a miss, or is not stored: a stale answer would be a false verdict.

mod authorship;
mod company;
mod entry;
mod fingerprint;
mod folder;
mod footprint;
mod key;
mod lookup;
mod outset;
mod own;
mod portable;
mod query;
mod setting;
mod sources;
mod stock;
mod view;
mod walk;
mod words;

pub(crate) use company::Company;
pub(crate) use entry::Answer;
pub(crate) use fingerprint::{Time, now};
pub(crate) use folder::{Folder, Pruning};
pub(crate) use footprint::{BOOKKEEPING, Footprint};
pub(crate) use key::{Definition, Question};
pub(crate) use lookup::{Hit, Lookup, Replay, unmatched_warning};
pub(crate) use outset::{Outset, Place};
pub(crate) use own::Own;
pub(crate) use query::{Query, Twins};
pub(crate) use setting::Setting;
pub(crate) use stock::Stock;
pub(crate) use view::{Eyes, View};

/// Why there is no hit, or why an answer is not stored, in words for the user.
pub(crate) type Reason = String;
