//! `runs merge`: joins the results of shards.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::documents;
use super::drive::Output;
use super::ending::Ending;
use super::fault::AppFault;
use crate::engine::Summary;
use crate::model::{Document, Mode, Shard, TaskResult};
use crate::report::console::{self, Painter};
use crate::report::{Format, answers, ending, scores, task};
use crate::support::fault::OrFault;
use crate::support::secrets::Secrets;

const MISSING_NAMED: usize = 20;

struct Part<'a> {
    path: &'a Path,
    shard: Shard,
    document: Document<Vec<TaskResult>>,
}

pub(crate) fn merge(paths: &[PathBuf], output: &Output) -> Result<Ending> {
    let parts = read_all(paths)?;
    let ids: Vec<_> = parts.iter().map(|part| part.document.run_id.as_str()).collect();
    let mut summary = Summary::new(ids.join("+"), Mode::Parallel, None);
    summary.document.label = parts.iter().find_map(|part| part.document.label.clone());
    let stopped = parts.iter().filter_map(|part| part.document.stopped).max();
    let total = parts.first().map_or(0, |part| part.shard.tasks);
    let mut shares: Vec<_> =
        parts.into_iter().map(|part| part.document.results.into_iter()).collect();
    let painter = Painter::stderr();
    // The tasks were dealt out in turn.
    for position in 0..total {
        let count = shares.len();
        for result in shares[position % count].by_ref() {
            summary.document.usage += result.usage;
            if result.is_bad_news() && total <= ending::FEW_TASKS {
                console::log(&task::block(&result, Mode::Parallel, 0, painter));
            }
            // A contest was dealt out as one task, and ends with its pick.
            let is_last = !result.is_in_contest();
            summary.add(result.into(), true);
            if is_last {
                break;
            }
        }
    }
    let summary = summary.finish(stopped);
    if output.format() == Format::Text {
        summary.document.results.iter().try_for_each(|result| answers::print(result, true))?;
    }
    let exit = output.deliver(&summary, None)?;
    console::log(&ending::failures(&summary, &Secrets::from_environment(), painter));
    if !output.view.quiet {
        console::log(&ending::verdict(&summary, painter));
    }
    console::log(&scores::render(&summary.document.variants));
    Ok(exit)
}

/// Every shard exactly once, in order.
fn read_all(paths: &[PathBuf]) -> Result<Vec<Part<'_>>> {
    let mut parts: BTreeMap<usize, Part<'_>> = BTreeMap::new();
    for path in paths {
        let part = read(path)?;
        let Shard { index, count, .. } = part.shard;
        if let Some(other) = parts
            .values()
            .next()
            .filter(|other| Shard { index, ..other.shard.clone() } != part.shard)
        {
            bail!(AppFault::ShardsOfDifferentBatches {
                first: other.path.to_path_buf(),
                second: path.clone()
            });
        }
        if let Some(other) = parts.insert(index, part) {
            bail!(AppFault::RepeatedShard {
                first: other.path.to_path_buf(),
                second: path.clone(),
                index,
                count
            });
        }
    }
    let count = parts.values().next().map_or(0, |part| part.shard.count);
    let missing: Vec<_> = (1..=count)
        .filter(|index| !parts.contains_key(index))
        .take(MISSING_NAMED)
        .map(|index| format!("{index}/{count}"))
        .collect();
    ensure!(missing.is_empty(), AppFault::MissingShards { missing });
    Ok(parts.into_values().collect())
}

fn read(path: &Path) -> Result<Part<'_>> {
    let mut document = documents::read(path)?;
    let shard =
        document.shard.take().or_fault(|| AppFault::NotAShard { path: path.to_path_buf() })?;
    let expected = (1..=shard.count)
        .contains(&shard.index)
        .then(|| shard.tasks.saturating_sub(shard.index - 1).div_ceil(shard.count));
    ensure!(
        expected == Some(document.results.iter().filter(|it| !it.is_in_contest()).count()),
        AppFault::ShardIncomplete {
            path: path.to_path_buf(),
            index: shard.index,
            count: shard.count
        }
    );
    Ok(Part { path, shard, document })
}
