//! What the user wrote: task files, tables and pipelines. Only their syntax is checked here.

mod batch;
mod claims;
mod condition;
mod contest;
mod draft;
mod fault;
mod library;
mod lines;
mod matrix;
mod output;
mod pipeline;
mod row;
mod rows;
mod schema;
mod source;
mod table;

pub(crate) use batch::{fill_from_row, read_batch, read_chain};
pub(crate) use condition::{WrittenCondition, parse_condition};
pub(crate) use contest::{BestOf, WrittenContest};
pub(crate) use draft::{Body, Draft, Repeat, Step, TaskEntry, TaskOptions, Text};
pub(crate) use library::{BUNDLED, Library, Pipeline, bundled};
pub(crate) use matrix::{Axis, Dimension};
pub(crate) use output::read_output;
pub(crate) use rows::{FileFormat, TaskFile, place};
pub(crate) use schema::file_schema;
pub(crate) use source::Spot;
