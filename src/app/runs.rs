//! `runs list`, `runs show` and `runs prune`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::drive::{Output, ways_to_answer};
use super::ending::Ending;
use super::recorded;
use super::recover::recover_now;
use crate::config::{Home, Project};
use crate::engine::{RunState, State, Summary};
use crate::model::{Mode, Status, Usage};
use crate::report::console::{self, Painter};
use crate::report::{Format, History, View, answers, forms, harmless, scores, table, task};
use crate::store::{Annals, Record};
use crate::support::files;
use crate::support::secrets::Secrets;
use crate::support::span::Span;
use crate::support::text::count;
use crate::workspace::Pins;

#[derive(Serialize)]
struct Row {
    run_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    started: Timestamp,
    project: PathBuf,
    mode: Mode,
    status: RunState,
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
}

pub(crate) fn list(all: bool, as_json: bool) -> Result<Ending> {
    let (home, root) = &locate()?;
    let project = (!all).then_some(root);
    let local = |time: Timestamp, format: &str| {
        time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
    };
    let (mut rows, mut totals) = (Vec::new(), Totals::default());
    for (record, state) in
        recorded::all(home, |record| project.is_none_or(|root| record.header.project == *root))?
    {
        if state.ending.is_none() {
            record.tidy();
        }
        totals.add_tasks(&state);
        let (status, usage, header) = (RunState::of(&state, &record), state.usage(), record.header);
        totals.all += usage;
        *totals.day.entry(local(header.started, "%F")).or_default() += usage;
        let counted = || state.keys().filter(|key| !state.graph.task(*key).is_in_contest());
        let successes = counted().filter_map(|key| state.task(key).success.as_ref());
        let succeeded = successes.filter(|result| result.status == Status::Ok).count();
        rows.push(Row {
            run_id: header.id,
            label: header.label,
            started: header.started,
            project: header.project,
            mode: header.mode,
            status,
            tasks: counted().count(),
            succeeded,
            usage,
        });
    }
    if as_json {
        console::print_json(&serde_json::json!({"runs": rows, "totals": totals}))?;
    } else if rows.is_empty() {
        console::note(if project.is_some() {
            "This project has no recorded runs. --all lists those of every project."
        } else {
            "There are no recorded runs."
        });
    } else {
        let heading = [
            "RUN",
            "STARTED",
            "MODE",
            "STATUS",
            "TASKS",
            "COST",
            if rows.iter().any(|row| row.label.is_some()) { "LABEL" } else { "" },
            if project.is_some() { "" } else { "PROJECT" },
        ]
        .map(str::to_owned);
        let cells = |row: &Row| {
            let (tasks, place) = (
                format!("{}/{}", row.succeeded, row.tasks),
                project.map_or_else(|| forms::path(&row.project), |_| String::new()),
            );
            [
                row.run_id.clone(),
                local(row.started, "%F %R"),
                row.mode.to_string(),
                row.status.to_string(),
                tasks,
                forms::cost(&row.usage),
                row.label.clone().unwrap_or_default(),
                place,
            ]
        };
        let mut text = table::render([heading].into_iter().chain(rows.iter().map(cells)));
        for (title, group) in
            [("agent", &totals.agent), ("backend", &totals.backend), ("day", &totals.day)]
        {
            let line = |(name, usage): (&String, &Usage)| {
                [
                    format!("  {name}"),
                    forms::cost(usage),
                    format!("{} tokens", forms::known_tokens(usage)),
                ]
            };
            text += &format!("\nBy {title}\n{}", table::render(group.iter().map(line)));
        }
        console::print(&format!("{text}\n{}\n", forms::total(&totals.all)))?;
    }
    Ok(Ending::Success)
}

pub(crate) fn prune(age: Span, dry_run: bool) -> Result<Ending> {
    let (home, _) = &locate()?;
    let cutoff = Timestamp::now().checked_sub(age.0)?;
    let (mut pruned, mut freed, mut with_patches) = (0, 0, 0);
    for folder in Record::folders(home)? {
        let record = Record::open(&folder).ok();
        let modified = || Timestamp::try_from(folder.metadata().ok()?.modified().ok()?).ok();
        let started = record.as_ref().map(|record| record.header.started).or_else(modified);
        // A worktree that is still there holds changes that its record is needed to save.
        let in_use = record.as_ref().is_some_and(|record| {
            record.is_running() || home.worktrees().join(&record.header.id).exists()
        });
        if in_use || started.is_none_or(|started| started > cutoff) {
            continue;
        }
        (pruned, freed) = (pruned + 1, freed + Record::size(&folder));
        with_patches += usize::from(record.as_ref().is_some_and(Record::has_patches));
        if dry_run {
            continue;
        }
        if let Some(record) = &record
            && let Some(snapshot) =
                recorded::read(record).ok().and_then(|state| state.checkpoint.or(state.base))
        {
            // Its repository may be gone, and the refs with it.
            let _ = Pins::of(&snapshot.repository, &record.header.id).forget();
        }
        files::remove_tree(&folder).map_err(|error| files::write_error(&folder, &error))?;
    }
    let patches = if with_patches > 0 {
        format!(", {with_patches} with patches from --isolate")
    } else {
        String::new()
    };
    console::print(&format!(
        "{} {} ({}){patches}.\n",
        if dry_run { "Would delete" } else { "Deleted" },
        count(pruned, "run"),
        forms::bytes(freed)
    ))?;
    Ok(Ending::Success)
}

pub(crate) fn show(run: Option<&str>, output: &Output) -> Result<Ending> {
    let (home, root) = locate()?;
    let record = Record::find(&home, &root, run)?;
    let state = recorded::read(&record)?;
    recorded::doubt(&record, &state).inspect(|doubt| console::warning(doubt));
    let (graph, id, status) = (&state.graph, &record.header.id, RunState::of(&state, &record));
    let summary = Summary::of(&state, id, status == RunState::Running);
    let summary = summary.finish(state.ending.and_then(|(_, stopped)| stopped));
    let (View { quiet, verbose, .. }, painter) = (output.view, Painter::stdout());
    match output.format() {
        Format::Text if quiet => {
            summary.output.iter().try_for_each(|it| answers::print(it, summary.is_headed))?;
        }
        Format::Text => {
            let parent = summary.document.parent.as_ref();
            let parent =
                parent.map(|it| format!("In reply to task {} of run {}\n", it.id, it.run_id));
            let (place, parent) = (forms::path(&graph.root), parent.unwrap_or_default());
            let label = graph.label.as_ref().map(|label| format!(" ({label})")).unwrap_or_default();
            console::print(&format!("Run {id}{label} in {place}: {status}\n{parent}\n"))?;
            for stored in &summary.document.results {
                let result = stored.load()?;
                let block =
                    task::block(&result, graph.mode, if verbose { usize::MAX } else { 5 }, painter);
                console::write(|out| out.write_all(harmless::for_log(&block).as_bytes()))?;
                if result.status == Status::Waiting {
                    console::print(&format!("\n{}\n", result.task.trim_end()))?;
                }
                let text = if result.output.is_empty() {
                    "\n".to_owned()
                } else {
                    format!("\n{}\n\n", result.output)
                };
                console::print_exact(text.as_bytes())?;
            }
            console::write(|out| out.write_all(task::verdict(&summary, painter).as_bytes()))?;
            console::print(&scores::render(&summary.document.variants))?;
            ways_to_answer(&summary).try_for_each(|hint| console::print(&format!("{hint}\n")))?;
        }
        Format::Json | Format::Jsonl => {}
    }
    let folder = &record.files(Secrets::NONE);
    let history = History { state: &state, folder, annals: Annals::Record(record.clone()) };
    // Showing a run that failed is no failure.
    output.deliver(&summary, Some(&history)).map(|_| Ending::Success)
}

/// The user's folders and this project's root, with what killed runs have left recovered.
pub(super) fn locate() -> Result<(Home, PathBuf)> {
    let home = Home::locate()?;
    recover_now(&home)?;
    Ok((home, Project::locate(None)?.root))
}
