//! `runs prune`.

use anyhow::Result;
use jiff::Timestamp;

use crate::app::ending::Ending;
use crate::app::recorded;
use crate::app::recover::locate;
use crate::report::{console, forms};
use crate::store::Record;
use crate::support::files;
use crate::support::span::Span;
use crate::support::text::count;
use crate::workspace::Pins;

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
