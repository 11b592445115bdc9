//! `runs log`.

use std::collections::HashSet;

use anyhow::Result;
use serde::{Serialize, Serializer};

use super::ending::Ending;
use super::recorded;
use super::recover::locate;
use crate::engine::State;
use crate::model::{Key, Speaker, StepKind, TaskResult};
use crate::report::console;
use crate::report::log::{LogLine, LogText};
use crate::store::{Fact, Record};
use crate::support::secrets::Secrets;

/// The lines are read as they are printed, since a long run has many.
struct Transcript<'a> {
    record: &'a Record,
    state: &'a State,
    /// `None` is all of them.
    tasks: Option<Vec<Key>>,
}

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    run_id: &'a str,
    entries: Transcript<'a>,
}

pub(crate) fn log(
    run: Option<&str>,
    task: Option<&str>,
    as_json: bool,
    is_whole: bool,
) -> Result<Ending> {
    let (home, root) = locate()?;
    let record = recorded::find(&home, &root, run)?;
    let state = recorded::read_to_show(&record)?;
    let tasks = task.map(|id| recorded::tasks(&record, &state, id)).transpose()?;
    let count = tasks.as_ref().map_or_else(|| state.keys().count(), Vec::len);
    let transcript = Transcript { record: &record, state: &state, tasks };
    if as_json {
        console::print_json(&Document {
            version: 1,
            run_id: &record.header.id,
            entries: transcript,
        })?;
    } else {
        let mut text = LogText::new(is_whole, count > 1);
        let mut lines = transcript.lines()?;
        console::write(|out| {
            lines.try_for_each(|line| {
                out.write_all(console::fitted(&text.render(line), std::io::stdout()).as_bytes())
            })
        })?;
    }
    Ok(Ending::Success)
}

impl Transcript<'_> {
    fn lines(&self) -> Result<impl Iterator<Item = LogLine>> {
        static MASKED: Secrets = Secrets::NONE;
        let mut told = HashSet::new();
        Ok(self.record.entries(&MASKED)?.flat_map(move |(entry, _)| {
            let is_wanted = |key: &Key| {
                self.state.has(*key) && self.tasks.as_ref().is_none_or(|tasks| tasks.contains(key))
            };
            let Some(key) = entry.key.filter(is_wanted) else { return Vec::new() };
            let mut facts = match &entry.fact {
                Fact::Asked { .. } => {
                    told.insert(key);
                    Vec::new()
                }
                Fact::TaskFinished { result, .. }
                    if !told.contains(&key) && result.kind.is_agent() =>
                {
                    messages_of(result)
                }
                _ => Vec::new(),
            };
            let command =
                entry.fact.result().filter(|it| it.kind == StepKind::Run && !it.output.is_empty());
            let printed =
                command.map(|it| LogLine::printed(entry.at, self.state.id(key), it.output.clone()));
            facts.push(entry.fact);
            let line = |fact| LogLine::of(entry.at, self.state.id(key), fact);
            printed.into_iter().chain(facts.into_iter().filter_map(line)).collect()
        }))
    }
}

/// A record of format 1 has no transcript, but its results have the task and the answer.
fn messages_of(result: &TaskResult) -> Vec<Fact> {
    let said = |(by, text, is_cut): (_, &String, _)| {
        (result.attempts > 0 && !text.is_empty()).then(|| Fact::Said {
            by,
            text: text.clone(),
            is_cut,
        })
    };
    let both =
        [(Speaker::User, &result.task, false), (Speaker::Agent, &result.output, !result.success)];
    both.into_iter().filter_map(said).collect()
}

impl Serialize for Transcript<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.lines().map_err(serde::ser::Error::custom)?)
    }
}
