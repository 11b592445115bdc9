//! The only code that prints. Text from agents, files and servers stays text in all of it.

pub(crate) mod answers;
pub(crate) mod comparison;
pub(crate) mod console;
pub(crate) mod costs;
pub(crate) mod debug;
pub(crate) mod ending;
mod events;
mod fault;
mod files;
pub(crate) mod forms;
pub(crate) mod harmless;
mod html;
mod junit;
mod live;
pub(crate) mod log;
mod markdown;
mod masked;
pub(crate) mod outlook;
pub(crate) mod plan;
mod printer;
mod progress;
mod quotation;
pub(crate) mod scores;
mod sketch;
mod summary;
pub(crate) mod table;
pub(crate) mod task;
mod view;
mod wrap;

pub(crate) use events::EventLine;
pub(crate) use files::Files;
pub(crate) use masked::History;
pub(crate) use printer::Printer;
pub(crate) use view::{Format, View};
