//! From a draft, the settings and trust to a graph that is checked whole.

mod amend;
mod arrange;
mod attachments;
mod batch;
mod build;
mod caching;
mod commands;
mod contest;
mod depth;
mod fault;
mod guidance;
mod layers;
mod links;
mod matrix;
mod options;
mod outline;
mod pipeline;
mod preflight;
mod reply;
mod router;
mod sandbox;
mod shape;
mod spec;
mod stubs;
mod tuning;
mod twist;

pub(crate) use amend::{amend, amendment};
pub(crate) use build::build;
pub(crate) use caching::cache_of;
pub(crate) use depth::check_depth;
pub(crate) use options::{Options, Recipe};
pub(crate) use preflight::{Checked, Preflight};
pub(crate) use reply::reply_to;
pub(crate) use router::backend_and_model;
pub(crate) use spec::load_schema;
pub(crate) use stubs::StubFlag;
