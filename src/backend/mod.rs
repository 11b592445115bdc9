//! Whatever answers a task: an agent CLI, a model API, a program of the user's, or `echo`.

pub(crate) mod api;
mod calls;
mod capabilities;
mod cli;
mod custom;
mod echo;
mod errors;
mod feed;
mod http;
mod inbox;
mod interface;
mod media;
mod meter;
mod models;
mod prices;
mod prompt;
mod registry;
#[cfg(test)]
mod scripted;
mod stash;
mod step;
mod transcript;
mod warmup;

pub(crate) use capabilities::{
    Address, Confined, HookSupport, MemoryAccess, Metering, Reports, Tools, Turns,
};
pub(crate) use cli::{
    CLIS, Cli, MAX_PROJECT_FILE_BYTES, TEXT, cli_named, collect_abandoned, gemini_tool_name,
    project_files,
};
pub(crate) use echo::ECHO;
pub(crate) use errors::{classify, retry_after};
pub(crate) use feed::Feed;
pub(crate) use http::Clients;
pub(crate) use inbox::Inbox;
pub(crate) use interface::{Assignment, Prompt, RawStreams, Session, Surroundings, Target};
pub(crate) use media::{MAX_ATTACHED_BYTES, Media};
pub(crate) use models::Vendor;
pub(crate) use prices::{Billing, Prices};
pub(crate) use prompt::system_prompt;
pub(crate) use registry::{
    capabilities, check_attachment, check_task, is_writer, may_write, names, of,
};
pub(crate) use stash::Stash;
pub(crate) use step::Step;
pub(crate) use transcript::{DeadServer, News, Verdict};
