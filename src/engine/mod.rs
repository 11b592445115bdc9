//! Runs a graph. One scheduler serves every mode, backend and caller.
//!
//! Everything here is on one thread. The dispatcher alone owns the state and the journal, and tasks
//! are futures that send it facts.

mod agent;
mod blinding;
mod budget;
mod carry;
mod command;
mod conditions;
mod contest;
mod control;
mod dispatcher;
mod errand;
mod expenses;
mod inputs;
mod isolation;
mod ledger;
mod loops;
mod moves;
mod outlook;
mod pauses;
mod quota;
mod remote;
mod reuse;
mod rewind;
mod run;
mod runtime;
mod schedule;
mod shell;
mod site;
mod stagger;
mod state;
mod summary;
mod task;
#[cfg(test)]
mod tests;
mod throttle;

pub(crate) use carry::Carry;
pub(crate) use control::Control;
pub(crate) use dispatcher::{Observer, execute};
pub(crate) use errand::{Errands, Purpose};
pub(crate) use expenses::{Expense, expenses};
pub(crate) use ledger::Ledger;
pub(crate) use outlook::{Foreseen, Outlook, Prospect};
pub(crate) use pauses::Answer;
pub(crate) use reuse::stores;
pub(crate) use runtime::Runtime;
pub(crate) use state::{Course, NodeState, State, Tally, TaskProgress};
pub(crate) use summary::{RunState, Summary, UsersFiles};
