//! Text helpers.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

/// `1 task`, `2 tasks`.
pub(crate) fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// The first few of `items`, and how many more there are.
pub(crate) fn some_of(items: impl IntoIterator<Item = impl ToString>) -> String {
    const NAMED: usize = 10;
    let mut items = items.into_iter();
    let named: Vec<_> = items.by_ref().take(NAMED).map(|item| item.to_string()).collect();
    match items.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// The longest start of `text` that fits in `bytes`.
pub(crate) fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The longest end of `text` that fits in `bytes`.
pub(crate) fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// `text` cut to `chars` characters, with `...` where something was left out.
pub(crate) fn shorten(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// A markdown code block. The fence is longer than any inside, so the text cannot close it.
pub(crate) fn fenced(text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}text\n{}\n{fence}", text.trim_end())
}

/// A key without the differences between `maxTurns`, `max_turns` and `Max Turns`.
pub(crate) fn fold_key(key: &str) -> String {
    folded(key).collect()
}

/// Whether two keys differ in no other way.
pub(crate) fn is_spelling(key: &str, other: &str) -> bool {
    folded(key).eq(folded(other))
}

fn folded(key: &str) -> impl Iterator<Item = char> {
    key.chars().filter(|c| !matches!(c, '-' | '_' | ' ')).flat_map(char::to_lowercase)
}

/// Whether `name` holds only ASCII letters, digits, `-` and `_`.
pub(crate) fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
}

/// `name` if it is a safe file name, else its letters and digits joined by hyphens.
pub(crate) fn slug(name: &str) -> String {
    const LONGEST: usize = 100;
    let safe = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
    if name.len() <= LONGEST && name.chars().all(safe) && !name.starts_with(['.', '-']) {
        return name.to_owned();
    }
    let words: Vec<_> =
        name.split(|c: char| !c.is_alphanumeric()).filter(|w| !w.is_empty()).collect();
    head(&words.join("-").to_lowercase(), LONGEST).to_owned()
}

pub(crate) fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(bytes))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble & 15)]);
    let mut text = String::with_capacity(2 * bytes.len());
    for byte in bytes {
        text.extend([digit(byte >> 4), digit(*byte)]);
    }
    text
}

/// The first paths that a text mentions as `@path`.
pub(crate) fn mentions(text: &str) -> impl Iterator<Item = &str> {
    const CHECKED: usize = 1000;
    let words = text.split_whitespace();
    let mentions =
        words.filter_map(|word| word.trim_start_matches(['(', '"', '\'']).strip_prefix('@'));
    let paths = mentions.map(|path| {
        path.trim_end_matches(['.', ',', ';', ':', '?', '!', ')', '"', '\''])
            .trim_start_matches('"')
    });
    paths.filter(|path| !path.is_empty()).take(CHECKED)
}

/// ` Did you mean ...?` with the candidates nearest to `typed`, or nothing if none is near.
pub(crate) fn suggest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let typed = head(typed, 100).to_lowercase();
    let mut near: Vec<_> = candidates
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&typed, &head(name, 100).to_lowercase()), name))
        .filter(|(score, _)| *score > 0.75)
        .collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    near.dedup();
    let names: Vec<_> = near.iter().take(3).map(|(_, name)| format!("`{name}`")).collect();
    if names.is_empty() { String::new() } else { format!("Did you mean {}? ", names.join(" or ")) }
}

/// Whether `typed` is `meant` but for letter case and at most one slip of the finger.
pub(crate) fn is_slip(typed: &str, meant: &str) -> bool {
    let (typed, meant) = (typed.to_lowercase(), meant.to_lowercase());
    // Every foreign key of every agent comes by here, and the length rules out most.
    typed.chars().count().abs_diff(meant.chars().count()) <= 1
        && strsim::osa_distance(&typed, &meant) <= 1
}

/// Matches `text` against a pattern in which `*` stands for any run of characters.
pub(crate) fn wildcard_match(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(mut rest) = text.strip_prefix(parts.next().unwrap_or_default()) else {
        return false;
    };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    for part in parts {
        let Some(at) = rest.find(part) else { return false };
        rest = &rest[at + part.len()..];
    }
    rest.ends_with(last)
}

/// The words as a shell would need them typed.
pub(crate) fn shell_words<S: AsRef<str>>(words: &[S]) -> String {
    let quote = |word: &S| {
        let word = word.as_ref();
        let plain = |c: char| c.is_alphanumeric() || "-_./=,:@+%".contains(c);
        if !word.is_empty() && word.chars().all(plain) {
            word.to_owned()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// The value of an environment variable, where a blank one counts as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The first line that sets `key` in a YAML or JSON text, however broken, and its value as typed.
pub(crate) fn find_key<'a>(text: &'a str, key: &str) -> Option<(usize, &'a str)> {
    let key = fold_key(key);
    let find = |indented: bool| {
        text.lines().enumerate().find_map(|(index, line)| {
            let (name, value) = line.split_once(':')?;
            let found = name.starts_with([' ', '\t']) == indented
                && fold_key(name.trim().trim_matches('"')) == key;
            found.then(|| (index + 1, value.trim()))
        })
    };
    find(false).or_else(|| find(true))
}

pub(crate) fn line_of_key(text: &str, key: &str) -> usize {
    find_key(text, key).map_or(1, |(line, _)| line)
}

pub(crate) fn replace_bytes<'a>(bytes: Cow<'a, [u8]>, from: &str, to: &str) -> Cow<'a, [u8]> {
    let mut replaced = Vec::new();
    let mut copied = 0;
    for at in memchr::memmem::find_iter(&bytes, from) {
        replaced.extend_from_slice(&bytes[copied..at]);
        replaced.extend_from_slice(to.as_bytes());
        copied = at + from.len();
    }
    if copied == 0 {
        return bytes;
    }
    replaced.extend_from_slice(&bytes[copied..]);
    replaced.into()
}
