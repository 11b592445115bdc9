//! `runs log`.

use anyhow::Result;
use serde::{Serialize, Serializer};

use super::ending::Ending;
use super::recorded;
use super::runs::locate;
use crate::engine::State;
use crate::model::Key;
use crate::report::console;
use crate::report::log::{LogLine, LogText};
use crate::store::Record;
use crate::support::secrets::Secrets;

/// The lines are read as they are printed, since a long run has many.
struct Transcript<'a> {
    record: &'a Record,
    state: &'a State,
    task: Option<Key>,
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
    let state = recorded::read(&record)?;
    recorded::doubt(&record, &state).inspect(|doubt| console::warning(doubt));
    let task = task.map(|task| recorded::task(&record, &state, task)).transpose()?;
    let transcript = Transcript { record: &record, state: &state, task };
    if as_json {
        console::print_json(&Document {
            version: 1,
            run_id: &record.header.id,
            entries: transcript,
        })?;
    } else {
        let mut text = LogText::new(is_whole, task.is_none() && state.keys().nth(1).is_some());
        let mut lines = transcript.lines()?;
        console::write(|out| {
            lines.try_for_each(|line| out.write_all(text.render(line).as_bytes()))
        })?;
    }
    Ok(Ending::Success)
}

impl Transcript<'_> {
    fn lines(&self) -> Result<impl Iterator<Item = LogLine>> {
        static MASKED: Secrets = Secrets::NONE;
        Ok(self.record.entries(&MASKED)?.filter_map(|(entry, _)| {
            let is_wanted =
                |key: &Key| self.state.has(*key) && self.task.is_none_or(|task| task == *key);
            let id = self.state.id(entry.key.filter(is_wanted)?);
            LogLine::of(entry, id)
        }))
    }
}

impl Serialize for Transcript<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.lines().map_err(serde::ser::Error::custom)?)
    }
}
