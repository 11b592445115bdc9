//! A run as one page, which needs no network.
//!
//! Text reaches the page only through the templates, which escape it, or through `prose`. The content
//! security policy then allows nothing but the page's own style and script.

mod chronicle;
mod flow;
mod matrix;
mod page;
mod prose;
mod tasks;
mod timeline;
mod tone;

pub(super) use page::render;
