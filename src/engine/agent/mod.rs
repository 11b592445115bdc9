//! A task that an agent does: its attempts, their limits and the review of its answer.

mod attachments;
mod attempt;
mod job;
mod opening;
mod pause;
mod relay;
mod retry;
mod review;
mod rounds;
mod timer;
mod watchdog;

pub(crate) use job::Job;
pub(crate) use rounds::complete;
