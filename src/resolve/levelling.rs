//! Notices when `--model` or `--backend` levels tasks that were meant to differ.

use indexmap::IndexSet;

use super::layers::Layers;
use crate::backend::ECHO;
use crate::config::Settings;
use crate::support::text::some_of;

/// The backend and the model that each task would have without the flags.
#[derive(Default)]
pub(super) struct Choices(IndexSet<[Option<String>; 2]>);

impl Choices {
    pub(super) fn note(&mut self, layers: &Layers<'_>) {
        let below_flags = || layers.0.iter().skip(1).map(|layer| layer.settings);
        let backend = below_flags().find_map(|it| it.backend.as_ref());
        self.add(backend, below_flags().find_map(|it| it.model.as_ref()));
    }

    pub(super) fn add(&mut self, backend: Option<&String>, model: Option<&String>) {
        let model = model.filter(|name| !name.eq_ignore_ascii_case("inherit"));
        self.0.insert([backend, model].map(|name| name.map(|name| name.to_lowercase())));
    }

    pub(super) fn warning(&self, flags: &Settings) -> Option<String> {
        let given = [("--backend", &flags.backend), ("--model", &flags.model)];
        let given =
            given.iter().filter_map(|(flag, value)| Some(format!("{flag} {}", value.as_ref()?)));
        let given = given.collect::<Vec<_>>().join(" ");
        let replaced = |[backend, model]: &[Option<String>; 2]| {
            let model = model.iter().filter(|_| flags.model.is_some());
            backend.iter().chain(model).cloned().collect::<Vec<_>>().join(":")
        };
        let names: IndexSet<_> = self.0.iter().map(replaced).filter(|it| !it.is_empty()).collect();
        let is_rehearsal = flags.backend.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(ECHO));
        (!given.is_empty() && names.len() > 1 && !is_rehearsal).then(|| {
            format!(
                "{given} goes for every task, though they were set up to differ: {}",
                some_of(names)
            )
        })
    }
}
