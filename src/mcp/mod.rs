//! The Model Context Protocol, both ways. Only this module knows the SDK.

mod bounded;
mod client;
mod plain;
mod server;

pub(crate) use client::Connection;
pub(crate) use plain::serve_tools;
pub(crate) use server::{Answer, Call, Caller, Offer, Progress, Request, serve};
