//! The `api` backend: an agent loop in this process, straight on a model API.

mod backend;
mod client;
mod context;
mod conversation;
mod endpoint;
mod exchange;
mod fault;
mod history;
mod kept;
mod ollama;
mod params;
mod phased;
mod provider;
mod repeats;
mod summary;
mod tools;
mod trouble;
mod wire;

pub(crate) use backend::{API, Api};
pub(crate) use provider::{configured_models, is_configured, key_variables};
pub(crate) use tools::{markdown, memory_server};
