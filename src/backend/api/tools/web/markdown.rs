//! Turns a page into markdown, in a process of its own.
//!
//! A page can be nested so as to take minutes or to overflow the stack, and no thread can be ended.

use std::io::{self, Write};

use htmd::HtmlToMarkdown;

/// The first argument that makes this binary do that, from stdin to stdout.
pub(crate) const ARGUMENT: &str = "__markdown";

pub(crate) fn convert() -> io::Result<()> {
    let page = io::read_to_string(io::stdin())?;
    let unread = vec!["script", "style", "noscript", "template", "svg", "iframe"];
    let markdown = HtmlToMarkdown::builder().skip_tags(unread).build().convert(&page)?;
    io::stdout().write_all(markdown.as_bytes())
}
