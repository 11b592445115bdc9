//! `runs compare`.

use std::borrow::Borrow;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::ending::Ending;
use super::fault::AppFault;
use super::recover::locate;
use super::{documents, recorded};
use crate::engine::Summary;
use crate::model::{Comparison, Document, Evidence, TaskResult};
use crate::report::comparison::{self, Side};
use crate::report::console;
use crate::store::{Record, Stored};
use crate::support::text::some_of;

#[derive(Serialize)]
struct Printed<'a> {
    version: u32,
    before: &'a Side,
    after: &'a Side,
    #[serde(flatten)]
    comparison: &'a Comparison,
}

/// Each is a run or a saved result. Without `after`, it is the latest run.
pub(crate) fn compare(before: &str, after: Option<&str>, as_json: bool) -> Result<Ending> {
    let ((earlier, was), (later, is)) = (read(Some(before))?, read(after)?);
    let has_file = after.is_some_and(|after| is_file(before) || is_file(after));
    ensure!(
        has_file || earlier.run_id != later.run_id,
        AppFault::ComparedWithItself { id: later.run_id }
    );
    let all = Comparison::of(&was, &is);
    let example = |evidence: &Evidence| {
        evidence.trials.first().map_or_else(|| "no task".to_owned(), |it| format!("`{}`", it.id))
    };
    ensure!(
        !all.variants.is_empty(),
        AppFault::NothingInCommon { before: example(&was), after: example(&is) }
    );
    if !all.mismatched.is_empty() {
        console::warning(&format!(
            "these ids are described differently in the two runs, and may be other cases: {}. Give each case an `id` of its own",
            some_of(&all.mismatched)
        ));
    }
    if as_json {
        console::print_json(&Printed {
            version: 1,
            before: &earlier,
            after: &later,
            comparison: &all,
        })?;
    } else {
        console::print(&comparison::render(&[earlier, later], &all))?;
    }
    Ok(Ending::failure_if(all.regressed))
}

/// A pipe counts too.
fn is_file(name: &str) -> bool {
    Path::new(name).metadata().is_ok_and(|found| !found.is_dir())
}

fn read(name: Option<&str>) -> Result<(Side, Evidence)> {
    if let Some(path) = name.filter(|name| is_file(name)) {
        return weigh(documents::read(Path::new(path))?, Ok);
    }
    let (home, root) = locate()?;
    let record = Record::find(&home, &root, name).map_err(|error| match name {
        Some(name) if name.contains(['.', '/']) => {
            AppFault::NoFileOrRun { name: name.to_owned() }.into()
        }
        _ => error,
    })?;
    let state = recorded::read_to_show(&record)?;
    let summary = Summary::of(&state, &record.header.id, record.is_running());
    weigh(summary.document, |stored: Stored| Ok(stored.load()?))
}

fn weigh<T, Loaded: Borrow<TaskResult>>(
    document: Document<Vec<T>>,
    load: impl Fn(T) -> Result<Loaded>,
) -> Result<(Side, Evidence)> {
    let Document { run_id, label, usage, results, .. } = document;
    let (mut evidence, mut duration_ms) = (Evidence::default(), 0_u64);
    for result in results {
        let result = load(result)?;
        duration_ms = duration_ms.saturating_add(result.borrow().duration_ms);
        evidence.add(result.borrow());
    }
    Ok((Side { run_id, label, usage, duration_ms }, evidence))
}
