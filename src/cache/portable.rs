//! Takes the checkout's path out of text, so that it means the same in another clone.

use std::borrow::Cow;
use std::path::Path;

use memchr::memmem;
use serde_json::Value;

use crate::support::secrets::rewrite_strings;
use crate::support::text::replace_bytes;

/// It stands for the path. Its characters are for private use, and JSON needs no escape for them.
const ROOT: &str = "\u{e000}root\u{e001}";

/// A path as short as `/app` is left as it is, since it turns up in text with other meanings.
pub(super) fn without_root<'a>(text: &'a [u8], root: &Path) -> Cow<'a, [u8]> {
    let path = root.as_os_str().as_encoded_bytes();
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let (mut portable, mut copied) = (Vec::new(), 0);
    let is_long = || root.components().nth(2).is_some();
    for at in memmem::find_iter(text, path).filter(|_| is_long()) {
        let after = &text[at + path.len()..];
        let goes_on = after.strip_prefix(b".").unwrap_or(after).first().is_some_and(is_in_name);
        if !goes_on && !text[..at].last().is_some_and(is_in_name) {
            portable.extend([&text[copied..at], ROOT.as_bytes()].concat());
            copied = at + path.len();
        }
    }
    if copied == 0 { text.into() } else { [&portable, &text[copied..]].concat().into() }
}

pub(super) fn with_root<'a>(text: &'a [u8], root: &Path) -> Cow<'a, [u8]> {
    replace_bytes(text.into(), ROOT, &root.to_string_lossy())
}

pub(super) fn text_without_root(text: &str, root: &Path) -> String {
    String::from_utf8_lossy(&without_root(text.as_bytes(), root)).into_owned()
}

pub(super) fn text_with_root(text: &str, root: &Path) -> String {
    text.replace(ROOT, &root.to_string_lossy())
}

pub(super) fn rewrite(mut value: Value, change: &dyn Fn(&str) -> String) -> Value {
    rewrite_strings(&mut value, change);
    value
}
