//! Finishes what killed runs have left of their worktrees and conversations.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::blocking::supervised;
use super::fault::AppFault;
use super::recorded;
use crate::backend::collect_abandoned;
use crate::config::{Home, Project};
use crate::engine::Ledger;
use crate::model::Key;
use crate::process::Supervisor;
use crate::report::console;
use crate::store::{Fact, Record, Tree};
use crate::support::fault::Wording;
use crate::support::files;
use crate::workspace::{Changes, Label, Worktree};

/// Every command that starts or reads runs waits for this, so a filter that hangs must not hold it.
const PATIENCE: Duration = Duration::from_secs(20);

/// Saves and removes each such worktree alone.
pub(super) async fn recover(home: &Home, supervisor: &Supervisor) {
    collect_abandoned(home);
    for folder in
        files::list(&home.worktrees()).unwrap_or_default().iter().filter(|folder| folder.is_dir())
    {
        let record = Record::open(&home.runs().join(folder.file_name().unwrap_or_default()));
        let Some(mut record) = record.ok().filter(|record| !record.is_running()) else { continue };
        let id = record.header.id.clone();
        let complain = |error: anyhow::Error| {
            console::warning(&format!("cannot clean up after run {id}: {}", Wording::of(&error)));
        };
        let opened = recorded::reopen(&mut record)
            .and_then(|ledger| Ok((ledger, Worktree::left_in(folder)?)));
        let (mut ledger, worktrees) = match opened {
            Ok(opened) => opened,
            // Another command is at it.
            Err(_) if record.is_running() => continue,
            Err(error) => {
                complain(error);
                continue;
            }
        };
        let mut has_saved = false;
        for worktree in worktrees {
            match async { recover_one(&mut ledger, worktree?, supervisor).await }.await {
                Ok(saved) => has_saved |= saved,
                Err(error) => complain(error),
            }
        }
        let _ = std::fs::remove_dir(folder);
        if has_saved {
            console::warning(&format!(
                "run {id} was killed; its tasks' changes are saved, see `subagent runs diff {id}`"
            ));
        }
    }
}

/// Says whether there were changes for `runs diff`.
async fn recover_one(
    ledger: &mut Ledger,
    mut worktree: Worktree,
    supervisor: &Supervisor,
) -> Result<bool> {
    let key = ledger.state.find(&worktree.label.task).filter(|_| worktree.was_used());
    let (mut has_saved, mut place) = (false, None);
    if let Some(key) = key {
        let capture = move || (worktree.unsaved_changes(), worktree);
        let ((changes, back), timed_out) =
            supervisor.errand(capture, supervisor.sleep(PATIENCE)).await?;
        worktree = back;
        match changes {
            Ok(changes) => has_saved = save(ledger, key, &worktree.label, changes)?,
            // The user knows where it is, and may yet tidy it.
            Err(_) if worktree.is_known_unsaved && timed_out.is_none() => return Ok(false),
            Err(_) => {
                let name = worktree.path.file_name().unwrap_or_default().to_string_lossy();
                place = Some(ledger.journal.folder.path_of(&format!("unsaved/{name}")));
            }
        }
    }
    let notice = place.as_ref().map(|place| {
        format!(
            "no patch can hold what task {} of run {} has left, so its files are now in {}; copy what you need",
            worktree.label.task,
            ledger.journal.folder.id,
            place.display()
        )
    });
    let remove = move || match place {
        Some(place) => worktree.set_aside(&place),
        None => worktree.remove(),
    };
    let remarks = supervisor.errand(remove, supervisor.sleep(PATIENCE)).await?.0?;
    notice.iter().chain(&remarks).for_each(|remark| console::warning(remark));
    Ok(has_saved)
}

fn save(ledger: &mut Ledger, key: Key, label: &Label, changes: Option<Changes>) -> Result<bool> {
    let (state, folder) = (&ledger.state, &ledger.journal.folder);
    let (below, is_latest) = match label.start {
        Some(start) => {
            (label.on.as_ref().and_then(|file| state.patch(file)), start == state.last_use(key))
        }
        None => (state.last_patch(key), state.task(key).success.is_none()),
    };
    let on = below.map(|patch| patch.file.clone());
    let patch =
        changes.map(|changes| folder.write_patch((key, &label.task), on, changes)).transpose()?;
    if !is_latest {
        if let Some(patch) = patch {
            let (task, path) = (&label.task, folder.path_of(&patch.file));
            console::warning(&format!(
                "task {task} has run again, so what it had left before is only in {}",
                path.display()
            ));
        }
        return Ok(false);
    }
    let has_changes = patch.is_some();
    let tree = Tree { top: patch.or_else(|| below.cloned()), head: None };
    ledger.record(Some(key), Fact::Rescued { tree });
    ensure!(ledger.journal.sync(), AppFault::RecordUnwritable);
    Ok(has_changes)
}

pub(super) fn recover_now(home: &Home) -> Result<()> {
    supervised(async |supervisor| {
        recover(home, supervisor).await;
        Ok(())
    })
}

/// The user's folders and this project's root, with what killed runs have left recovered.
pub(super) fn locate() -> Result<(Home, PathBuf)> {
    let home = Home::locate()?;
    recover_now(&home)?;
    Ok((home, Project::locate(None)?.root))
}
