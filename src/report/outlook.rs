//! The end of a plan: what would run and why, and what that would cost.

use indexmap::IndexSet;
use serde::Serialize;

use super::{forms, harmless};
use crate::engine::{Foreseen, Outlook, Prospect};
use crate::model::{Graph, Saving};
use crate::support::text::{count, shorten, some_of};

#[derive(Default, Serialize)]
pub(crate) struct Forecast {
    /// The agents' tasks that would be paid for, and those that may be.
    pub(crate) tasks: usize,
    pub(crate) possible_tasks: usize,
    /// Null where it is not known.
    pub(crate) low_usd: Option<f64>,
    pub(crate) high_usd: Option<f64>,
    /// How many earlier tasks it goes by.
    pub(crate) based_on: usize,
    /// The agents and models that have none.
    pub(crate) unknown: IndexSet<String>,
}

#[derive(Serialize)]
pub(super) struct Prospects<'a> {
    /// This and the next only for a run that uses the cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    outlook: Option<Vec<Line<'a>>>,
    #[serde(flatten)]
    saving: Option<Saving>,
    forecast: Forecast,
}

#[derive(Serialize)]
struct Line<'a> {
    id: &'a str,
    status: Fate,
    reason: Option<&'a str>,
    #[serde(skip)]
    description: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Fate {
    Cached,
    Runs,
    MayRun,
}

impl<'a> Prospects<'a> {
    pub(super) fn new(graph: &'a Graph, outlook: &'a Outlook, forecast: Forecast) -> Self {
        let line = |Foreseen { key, id, prospect, .. }: &'a Foreseen| {
            let (status, reason) = match prospect {
                Prospect::Cached(_) => (Fate::Cached, None),
                Prospect::Runs(reason) => {
                    (Fate::Runs, Some(reason.as_deref().unwrap_or("it does not use the cache")))
                }
                Prospect::MayRun(reason) => (Fate::MayRun, Some(reason.as_str())),
            };
            Line { id, status, reason, description: graph.task(*key).description.as_deref() }
        };
        let saved = |task: &Foreseen| {
            if let Prospect::Cached(it) = task.prospect { Some(it) } else { None }
        };
        let saving = outlook.tasks.iter().filter_map(saved).fold(Saving::ZERO, Saving::plus);
        let lines = || outlook.tasks.iter().filter(|task| !task.is_remote).map(line).collect();
        Self {
            outlook: graph.caches().then(lines),
            saving: graph.caches().then_some(saving),
            forecast,
        }
    }

    /// The ids of the tasks that have a hit.
    pub(super) fn cached(&self) -> impl Iterator<Item = &str> {
        self.outlook.iter().flatten().filter(|line| line.status == Fate::Cached).map(|line| line.id)
    }

    /// It names no more than `most` tasks.
    pub(super) fn render(&self, most: usize) -> String {
        let mut text = String::new();
        for (fate, title) in [(Fate::Runs, "Would run"), (Fate::MayRun, "May run")] {
            let lines: Vec<_> =
                self.outlook.iter().flatten().filter(|it| it.status == fate).collect();
            text.extend((!lines.is_empty()).then(|| format!("\n{title}:\n")));
            for Line { id, reason, description, .. } in lines.iter().take(most) {
                let about =
                    description.map(|text| format!(" {}:", shorten(text, 60))).unwrap_or_default();
                let line = format!("[{id}]{about} {}", reason.unwrap_or_default());
                text += &format!("  {}\n", harmless::line(&line));
            }
            text.extend(
                (lines.len() > most).then(|| format!("  ... and {} more\n", lines.len() - most)),
            );
        }
        text.push('\n');
        if let Some(saving) = self.saving {
            let saved = forms::saved(saving).map(|it| format!(" ({it})")).unwrap_or_default();
            text += &format!("From the cache: {}{saved}\n", count(self.cached().count(), "answer"));
        }
        text + &format!("Forecast: {}\n", harmless::line(&self.forecast.render()))
    }
}

impl Forecast {
    fn render(&self) -> String {
        let Self { tasks, possible_tasks, low_usd, high_usd, based_on, unknown } = self;
        let how_many = match (possible_tasks, high_usd) {
            (0, _) if *tasks == 0 => return "no model would be asked".to_owned(),
            (0, _) => count(*tasks, "task"),
            (_, None) if unknown.is_empty() => format!("{tasks} or more tasks"),
            _ => format!("{tasks} to {} tasks", tasks + possible_tasks),
        };
        let cost = match (low_usd.filter(|low| *low > 0.0 || high_usd.is_some()), high_usd) {
            (Some(low), Some(high)) if format!("{low:.4}") == format!("{high:.4}") => {
                format!("about ${low:.4}")
            }
            (Some(low), Some(high)) => format!("${low:.4} to ${high:.4}"),
            (Some(low), None) => format!("at least ${low:.4}"),
            (None, _) => "an unknown cost".to_owned(),
        };
        let basis = if unknown.is_empty() {
            format!("going by {} of this project", count(*based_on, "earlier task"))
        } else {
            format!("since this project has no earlier cost for {}", some_of(unknown))
        };
        format!("{cost} for {how_many}, {basis}")
    }
}
