//! `web_fetch`.

mod fetch;
pub(crate) mod markdown;
mod reach;

pub(super) use fetch::{PARAMETERS, description, run};
