//! One thing that was checked, and how a list of them is shown.

use indexmap::IndexSet;
use serde::Serialize;

use crate::model::Usage;
use crate::report::{forms, harmless};
use crate::support::text::count;

/// The name of the check of the backend that a plain run gets.
pub(super) const DEFAULT: &str = "default";

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Ok,
    Absent,
    Warning,
    Problem,
}

#[derive(Serialize)]
pub(super) struct Check {
    section: &'static str,
    name: String,
    pub(super) state: State,
    detail: String,
    advice: Option<String>,
    /// What a live check used.
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
}

impl Check {
    pub(super) fn new(
        section: &'static str,
        name: impl Into<String>,
        state: State,
        detail: impl Into<String>,
    ) -> Self {
        Self { section, name: name.into(), state, detail: detail.into(), advice: None, usage: None }
    }

    pub(super) fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    pub(super) fn with_usage(self, usage: Usage) -> Self {
        Self { usage: Some(usage), ..self }
    }
}

pub(super) fn render(checks: &[Check]) -> String {
    let mut text = String::new();
    for section in checks.chunk_by(|a, b| a.section == b.section) {
        text += &format!("{}\n", section[0].section);
        let width = section.iter().map(|check| check.name.len()).max().unwrap_or(0);
        for Check { name, state, detail, advice, .. } in section {
            let icon = match state {
                State::Ok => '✓',
                State::Absent => '·',
                State::Warning => '!',
                State::Problem => '✗',
            };
            text += &format!("  {icon} {name:<width$}  {}\n", harmless::line(detail));
            text.extend(advice.iter().map(|advice| {
                format!(
                    "    {:width$}  → {}\n",
                    "",
                    harmless::text(advice).replace('\n', &format!("\n    {:width$}    ", ""))
                )
            }));
        }
        text.push('\n');
    }
    let mut used = checks.iter().filter_map(|check| check.usage).peekable();
    if used.peek().is_some() {
        text += &format!("{}\n", forms::total(&used.sum()));
    }
    // The backends are at the top, and have scrolled away.
    let default = checks.iter().find(|check| check.name == DEFAULT && check.state == State::Ok);
    text.extend(
        default.map(|it| format!("Tasks run on {} by default. ", harmless::line(&it.detail))),
    );
    let problems = checks.iter().filter(|check| check.state == State::Problem);
    let names: Vec<_> = problems.map(|check| check.section).collect();
    let places =
        IndexSet::<_>::from_iter(&names).into_iter().copied().collect::<Vec<_>>().join(", ");
    let places = if places.is_empty() { places } else { format!(", under {places}") };
    text + &format!("{} found{places}.\n", count(names.len(), "problem"))
}
