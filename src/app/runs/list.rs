//! `runs list`.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use crate::app::ending::Ending;
use crate::app::recorded;
use crate::app::recover::locate;
use crate::engine::{RunState, State};
use crate::model::{Mode, Status, Usage};
use crate::process::terminal_size;
use crate::report::{console, forms, table};
use crate::store::Record;
use crate::support::text::shorten;

const TASK_CHARS: usize = 100;
/// On a narrower terminal the task gets the room of the mode, and of the time that the id has too.
const WIDE: usize = 120;

/// Which runs are listed, and added up.
#[derive(Clone, Copy)]
pub(crate) struct Selection {
    pub(crate) all_projects: bool,
    /// Those that have failed or were interrupted.
    pub(crate) only_failed: bool,
    /// Only so many of the latest.
    pub(crate) limit: Option<usize>,
}

#[derive(Serialize)]
struct Row {
    run_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    started: Timestamp,
    project: PathBuf,
    mode: Mode,
    status: RunState,
    /// The first line of the first task.
    task: String,
    tasks: usize,
    succeeded: usize,
    usage: Usage,
}

#[derive(Default, Serialize)]
struct Totals {
    all: Usage,
    agent: BTreeMap<String, Usage>,
    backend: BTreeMap<String, Usage>,
    day: BTreeMap<String, Usage>,
}

impl Totals {
    fn add_tasks(&mut self, state: &State) {
        let asked = state
            .all_tasks()
            .filter(|(key, task)| task.attempts > 0 && state.graph.spec(*key).kind.is_agent());
        let present = asked.map(|(key, task)| {
            (state.graph.spec(key).label(), task.usage, task.by_backend().collect())
        });
        let retired =
            state.retired.iter().map(|task| (&*task.agent, task.usage(), task.backends.clone()));
        for (agent, usage, backends) in present.chain(retired) {
            *self.agent.entry(agent.to_owned()).or_default() += usage;
            for (backend, usage) in backends {
                *self.backend.entry(backend).or_default() += usage;
            }
        }
    }

    fn render(&self) -> String {
        let line = |(name, usage): (&String, &Usage)| {
            [
                format!("  {name}"),
                forms::cost(usage),
                format!("{} tokens", forms::known_tokens(usage)),
            ]
        };
        let groups = [("agent", &self.agent), ("backend", &self.backend), ("day", &self.day)].map(
            |(title, group)| format!("\nBy {title}\n{}", table::render(group.iter().map(line))),
        );
        format!("{}\n{}\n", groups.concat(), forms::total(&self.all))
    }
}

impl Row {
    fn new(record: Record, state: &State, status: RunState) -> Self {
        let (header, graph) = (record.header, &state.graph);
        let counted = || state.keys().filter(|key| !graph.task(*key).is_in_contest());
        let successes = counted().filter_map(|key| state.task(key).success.as_ref());
        let first = graph.first_tasks().next().map(|(node, task)| graph.preview(node, task));
        Self {
            run_id: header.id,
            label: header.label,
            started: header.started,
            project: header.project,
            mode: header.mode,
            status,
            task: shorten(forms::topic(None, &first.unwrap_or_default()), TASK_CHARS),
            tasks: counted().count(),
            succeeded: successes.filter(|result| result.status == Status::Ok).count(),
            usage: state.usage(),
        }
    }
}

pub(crate) fn list(selection: Selection, as_json: bool) -> Result<Ending> {
    let Selection { all_projects, only_failed, limit } = selection;
    let (home, root) = &locate()?;
    let runs = recorded::all(home, |record| all_projects || record.header.project == *root)?
        .map(|(record, state)| (RunState::of(&state, &record), record, state))
        .filter(|(status, ..)| {
            !only_failed || matches!(status, RunState::Failed | RunState::Interrupted)
        });
    let (mut rows, mut totals) = (Vec::new(), Totals::default());
    for (status, record, state) in runs.take(limit.unwrap_or(usize::MAX)) {
        if state.ending.is_none() {
            record.tidy();
        }
        let row = Row::new(record, &state, status);
        totals.add_tasks(&state);
        totals.all += row.usage;
        *totals.day.entry(forms::local_time(row.started, "%F")).or_default() += row.usage;
        rows.push(row);
    }
    if as_json {
        console::print_json(&serde_json::json!({"runs": rows, "totals": totals}))?;
    } else if rows.is_empty() {
        let runs = if only_failed { "failed runs" } else { "recorded runs" };
        console::note(&if all_projects {
            format!("There are no {runs}.")
        } else {
            format!("This project has no {runs}. --all lists those of every project.")
        });
    } else {
        console::print(&(table_of(&rows, all_projects) + &totals.render()))?;
    }
    Ok(Ending::Success)
}

fn table_of(rows: &[Row], names_projects: bool) -> String {
    let is_wide = terminal_size(io::stdout()).is_none_or(|(columns, _)| columns >= WIDE);
    let has_labels = rows.iter().any(|row| row.label.is_some());
    let shown = [true, is_wide, is_wide, true, true, true, has_labels, names_projects, true];
    let heading =
        ["RUN", "STARTED", "MODE", "STATUS", "TASKS", "COST", "LABEL", "PROJECT", "FIRST TASK"];
    let cells = |row: &Row| {
        [
            row.run_id.clone(),
            forms::local_time(row.started, "%F %R"),
            row.mode.to_string(),
            row.status.to_string(),
            format!("{}/{}", row.succeeded, row.tasks),
            forms::cost(&row.usage),
            row.label.clone().unwrap_or_default(),
            forms::path(&row.project),
            row.task.clone(),
        ]
    };
    let lines = [heading.map(str::to_owned)].into_iter().chain(rows.iter().map(cells));
    table::render(lines.map(|mut line| {
        line.iter_mut().zip(shown).filter(|(_, shown)| !shown).for_each(|(cell, _)| cell.clear());
        line
    }))
}
