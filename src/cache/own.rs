//! What a run writes in its project by itself, such as its reports, which no task depends on.

use std::collections::HashSet;
use std::path::PathBuf;

use super::walk::{is_within, spell};
use crate::model::Graph;
use crate::support::text::slug;

#[derive(Default)]
pub(crate) struct Own {
    whole: Vec<String>,
    /// An `--output-dir` may hold the user's files too.
    answer_folders: Vec<String>,
    stems: HashSet<String>,
}

/// What the name of an answer's file keeps of its step's id, whatever its item and its round.
fn stem(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric());
    words.filter(|word| !word.chars().all(char::is_numeric)).map(str::to_lowercase).collect()
}

impl Own {
    /// A folder among `paths` is for answers, unless `is_whole` says otherwise.
    pub(crate) fn new(
        graph: &Graph,
        paths: &[PathBuf],
        is_whole: impl Fn(&PathBuf) -> bool,
    ) -> Self {
        let mut own = Self::default();
        for path in paths {
            let Ok(name) = path.strip_prefix(&graph.root).map(spell) else { continue };
            if path.is_dir() && !is_whole(path) { &mut own.answer_folders } else { &mut own.whole }
                .push(name);
        }
        if !own.answer_folders.is_empty() {
            own.stems = graph.nodes.iter().map(|node| stem(&slug(&node.id))).collect();
        }
        own
    }

    pub(super) fn includes(&self, name: &str) -> bool {
        let is_answer = |folder: &String| {
            let file = name.strip_prefix(folder)?.strip_prefix('/')?.strip_suffix(".md")?;
            Some(!file.contains('/') && self.stems.contains(&stem(file)))
        };
        self.whole.iter().any(|own| is_within(name, own))
            || self.answer_folders.iter().any(|folder| is_answer(folder) == Some(true))
    }

    /// Whoever names such a folder means the run's own files too.
    pub(super) fn covers(&self, folder: &str) -> bool {
        self.whole.iter().chain(&self.answer_folders).any(|own| is_within(folder, own))
    }
}
