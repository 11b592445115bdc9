//! The four formats in which models are asked. Each builds a request and decodes frames, with no I/O.

mod anthropic;
mod chat;
mod chat_calls;
mod complaint;
mod format;
mod frames;
mod gemini;
mod inline;
mod openai;
mod responses;
#[cfg(test)]
mod tests;

pub(super) use anthropic::Anthropic;
pub(super) use chat::{Chat, RefusedFields};
pub(super) use complaint::{Complaint, is_about_images, is_about_signatures, is_too_long};
pub(super) use format::{Progress, Request, Wire};
pub(super) use frames::Reading;
pub(super) use gemini::Gemini;
pub(super) use openai::has_cache_breakpoints;
pub(super) use responses::Responses;
