//! The files that a command or a patch may mean by its words.

use std::collections::BTreeSet;
use std::fs;

use globset::Glob;
use serde_json::Value;

use super::view::View;
use super::walk::{below, spell};

/// Of the files that one glob stands for.
const MAX_MATCHES: usize = 1000;

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'`;|&<>()=".contains(c));
    words.chain(text.split(['"', '\''])).filter(|word| !matches!(*word, "" | "/"))
}

/// The names that any text among a call's arguments may stand for.
pub(super) fn in_arguments(view: &View, cwd: &str, arguments: &Value) -> BTreeSet<String> {
    let inner = |value| in_arguments(view, cwd, value);
    match arguments {
        Value::String(text) => words(text).map(|word| view.name_of(cwd, word)).collect(),
        Value::Array(values) => values.iter().flat_map(inner).collect(),
        Value::Object(values) => values.values().flat_map(inner).collect(),
        _ => BTreeSet::new(),
    }
}

/// An agent's shell, which may or may not stay where a `cd` has taken it.
pub(super) struct Shell {
    start: String,
    latest: String,
}

impl Shell {
    pub(super) fn new(cwd: &str) -> Self {
        Self { start: cwd.to_owned(), latest: cwd.to_owned() }
    }

    pub(super) fn names(&mut self, view: &View, command: &str) -> BTreeSet<String> {
        let (mut names, mut previous) = (BTreeSet::new(), "");
        for word in words(command) {
            let both = [&self.latest, &self.start].map(|cwd| view.name_of(cwd, word));
            if matches!(previous, "cd" | "pushd")
                && let Some(folder) = both.iter().find(|name| view.place(name).is_dir())
            {
                self.latest.clone_from(folder);
            }
            names.extend(both);
            previous = word;
        }
        let matches: Vec<_> = names.iter().flat_map(|name| expand(view, name)).collect();
        names.extend(matches);
        names
    }
}

/// The folder that a glob begins with, and what its next part matches there.
fn expand(view: &View, name: &str) -> Vec<String> {
    let Some(star) = name.find('*') else { return Vec::new() };
    let (folder, rest) =
        name[..star].rfind('/').map_or(("", name), |at| (&name[..at], &name[at + 1..]));
    let Ok(glob) = Glob::new(rest.split('/').next().unwrap_or(rest)) else { return Vec::new() };
    let glob = glob.compile_matcher();
    let entries = fs::read_dir(view.place(folder)).into_iter().flatten().flatten();
    let matches = entries
        .map(|entry| spell(entry.file_name().as_ref()))
        .filter(|own| (rest.starts_with('.') || !own.starts_with('.')) && glob.is_match(own))
        .map(|own| below(folder, &own));
    matches.take(MAX_MATCHES).chain([folder.to_owned()]).collect()
}

/// Whether a word that names nothing may be a file that was looked for. It leaves out what may be a
/// password, since a cache is shared.
pub(super) fn is_like_a_file(name: &str) -> bool {
    let last = name.rsplit('/').next().unwrap_or(name);
    let is_plain = |c: char| c.is_alphanumeric() || "._-/@+".contains(c);
    name.len() < 200
        && name.chars().all(is_plain)
        && !last.starts_with('-')
        && (last.contains('.') || !last.contains(char::is_numeric))
}
