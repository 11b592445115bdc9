//! `runs show`.

use std::collections::HashSet;
use std::io::{self, IsTerminal};

use anyhow::Result;

use crate::app::drive::Output;
use crate::app::ending::Ending;
use crate::app::recorded;
use crate::app::recover::locate;
use crate::engine::{RunState, State, Summary};
use crate::model::{Graph, Status, TaskResult};
use crate::report::console::{self, Painter};
use crate::report::{Format, History, View, answers, ending, forms, scores, task};
use crate::store::{Annals, Record};
use crate::support::secrets::Secrets;

/// `task` and `only_failed` choose among the results. The verdict and the bill stay the whole run's.
pub(crate) fn show(
    run: Option<&str>,
    task: Option<&str>,
    only_failed: bool,
    output: &Output,
) -> Result<Ending> {
    let (home, root) = locate()?;
    let record = recorded::find(&home, &root, run)?;
    let state = recorded::read_to_show(&record)?;
    let status = RunState::of(&state, &record);
    let summary = Summary::of(&state, &record.header.id, status == RunState::Running);
    let mut summary = summary.finish(state.ending.and_then(|(_, stopped)| stopped));
    let painter = Painter::stdout();
    let closing = ending::verdict(&summary, painter)
        + &scores::render(&summary.document.variants)
        + &ending::ways_to_answer(&summary, painter);
    if task.is_some() || only_failed {
        choose(&mut summary, (&record, &state), task, only_failed)?;
    }
    let View { quiet, verbose, .. } = output.view;
    match output.format() {
        Format::Text if quiet => {
            summary.output.iter().try_for_each(|it| answers::print(it, summary.is_headed))?;
        }
        Format::Text => {
            console::print(&heading(&summary, &state.graph, status))?;
            for stored in &summary.document.results {
                print(&*stored.load()?, &state.graph, verbose || task.is_some())?;
            }
            console::say(&closing)?;
        }
        Format::Json | Format::Jsonl => {}
    }
    let folder = &record.files(Secrets::NONE);
    let history = History { state: &state, folder, annals: Annals::Record(record.clone()) };
    // Showing a run that failed is no failure.
    output.deliver(&summary, Some(&history)).map(|_| Ending::Success)
}

fn choose(
    summary: &mut Summary,
    (record, state): (&Record, &State),
    task: Option<&str>,
    only_failed: bool,
) -> Result<()> {
    let named = task.map(|id| recorded::tasks(record, state, id).map(HashSet::<_>::from_iter));
    let (named, mut keys) = (named.transpose()?, state.keys());
    summary.document.results.retain(|result| {
        let key = keys.next();
        named.as_ref().zip(key).is_none_or(|(named, key)| named.contains(&key))
            && (!only_failed || result.fails_run())
    });
    summary.output.clone_from(&summary.document.results);
    summary.is_headed = task.is_none() || summary.output.len() > 1;
    Ok(())
}

fn heading(summary: &Summary, graph: &Graph, status: RunState) -> String {
    let parent = summary.document.parent.as_ref();
    let parent = parent.map(|it| format!("In reply to task {} of run {}\n", it.id, it.run_id));
    let (place, parent) = (forms::path(&graph.root), parent.unwrap_or_default());
    let label = graph.label.as_ref().map(|label| format!(" ({label})")).unwrap_or_default();
    format!("Run {}{label} in {place}: {status}\n{parent}\n", summary.document.run_id)
}

fn print(result: &TaskResult, graph: &Graph, has_all_calls: bool) -> Result<()> {
    let calls = if has_all_calls { usize::MAX } else { 5 };
    console::say(&task::block(result, graph.mode, calls, Painter::stdout()))?;
    if result.status == Status::Waiting {
        console::print(&format!("\n{}\n", result.task.trim_end()))?;
    }
    match &*result.output {
        "" => console::print("\n"),
        answer if result.kind.is_agent() && io::stdout().is_terminal() => {
            console::write(|out| writeln!(out, "\n{}\n", answers::rendered(answer)))
        }
        output => console::print_exact(format!("\n{output}\n\n").as_bytes()),
    }
}
