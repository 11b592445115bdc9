//! Keeps a judge from telling who made a candidate.

use std::collections::HashSet;

use crate::backend::{CLIS, cli_named};
use crate::model::TaskResult;

pub(super) const BLANK: &str = "[…]";

/// Vendors and families of models, besides the names of the CLIs.
const MAKERS: &str = "anthropic openai google chatgpt claudecode gpt sonnet opus haiku deepseek qwen mistral grok llama";

/// The names to blank out, in lower case.
pub(super) struct Blinding {
    in_answers: Vec<String>,
    /// Code must keep its meaning, so these are only the CLIs and models that tell the candidates apart.
    in_changes: Vec<String>,
}

impl Blinding {
    /// A name that the task has is what it is about, and stays.
    pub(super) fn new(task: &str, candidates: &[&TaskResult]) -> Self {
        let words =
            task.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
        let words: HashSet<_> = words.map(str::to_ascii_lowercase).collect();
        // `pi` and `api` are ordinary words.
        let keep = |names: Vec<&str>| {
            let names = names.into_iter().map(str::to_ascii_lowercase);
            names.filter(|it| !matches!(&**it, "" | "pi" | "api") && !words.contains(it)).collect()
        };
        let models = candidates.iter().filter_map(|it| it.model.as_ref()?.rsplit('/').next());
        let backends = candidates.iter().map(|it| it.backend.as_str());
        let own = models.clone().chain(backends.clone().filter(|name| cli_named(name).is_some()));
        let is_alike = |it: &&TaskResult| {
            candidates
                .iter()
                .all(|other| (&other.backend, &other.model) == (&it.backend, &it.model))
        };
        let are_alike = candidates.first().is_none_or(is_alike);
        let known = CLIS.map(|cli| cli.name).into_iter().chain(MAKERS.split(' '));
        Self {
            in_answers: keep(models.chain(backends).chain(known).collect()),
            in_changes: keep(own.filter(|_| !are_alike).collect()),
        }
    }

    pub(super) fn answer(&self, text: String) -> String {
        self.in_answers.iter().fold(text, |text, name| without(&text, name))
    }

    pub(super) fn changes(&self, patch: String) -> String {
        self.in_changes.iter().fold(patch, |patch, name| without(&patch, name))
    }
}

/// A version's number may follow the name, but no other word may hold it.
fn without(text: &str, name: &str) -> String {
    let (mut kept, mut from) = (String::new(), 0);
    for (at, _) in text.to_ascii_lowercase().match_indices(name) {
        let end = at + name.len();
        if !text[..at].ends_with(char::is_alphanumeric)
            && !text[end..].starts_with(char::is_alphabetic)
        {
            kept.extend([&text[from..at], BLANK]);
            from = end;
        }
    }
    kept + &text[from..]
}
