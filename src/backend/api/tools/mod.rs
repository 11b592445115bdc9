//! The tools that the model is offered. Whatever goes wrong in one goes back to the model.

mod bash;
mod built_in;
mod changes;
mod command;
mod dispatch;
mod encoding;
mod fence;
mod files;
mod flat;
mod habits;
mod hooks;
pub(crate) mod memory_server;
mod output;
mod patterns;
mod program;
mod search;
mod skill;
mod toolbox;
mod web;

pub(super) use toolbox::Toolbox;
pub(crate) use web::markdown;
