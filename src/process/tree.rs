//! Finding and signalling descendants.
//!
//! On Linux a subreaper inherits every orphan below it, so its descendants are all that a program
//! left behind. Elsewhere an orphan goes to init and cannot be traced any more.

use rustix::process::{self, Pid, Signal};

use super::table::{Row, Table};

/// Whether [`adopt_orphans`] works on this platform.
pub(super) const ADOPTS_ORPHANS: bool = cfg!(target_os = "linux");

pub(super) fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = process::set_child_subreaper(Some(process::getpid()));
}

/// The direct children of this process.
pub(super) fn children() -> Vec<Pid> {
    let table = Table::read();
    table.children(table.own).filter_map(|row| table.pid(row)).collect()
}

/// Every process below this one, parents first.
pub(super) fn descendants() -> Vec<Pid> {
    let table = Table::read();
    let mut found: Vec<&Row> = table.children(table.own).collect();
    let mut next = 0;
    // The table is not read at one instant, so it could in theory hold a cycle.
    while next < found.len() && found.len() <= table.rows.len() {
        found.extend(table.children(found[next].id));
        next += 1;
    }
    found.into_iter().filter_map(|row| table.pid(row)).collect()
}

/// Signals each process that still exists, and counts those that could be signalled.
pub(super) fn signal(pids: &[Pid], signal: Signal) -> usize {
    pids.iter().filter(|pid| process::kill_process(**pid, signal).is_ok()).count()
}

/// Tells the orphans of a dead keeper from this process's other children.
///
/// Those are its own tools, which share its session, and whatever its caller started before
/// `exec`, which is older than any keeper.
pub(super) struct Orphans {
    since: u64,
}

impl Orphans {
    /// `keeper` must not have been reaped yet.
    pub(super) fn of(keeper: Pid) -> Option<Self> {
        let table = ADOPTS_ORPHANS.then(Table::read)?;
        let row = table.children(table.own).find(|row| table.pid(row) == Some(keeper))?;
        Some(Self { since: row.started })
    }

    /// They include the keepers that are still alive.
    pub(super) fn list(&self) -> Vec<Pid> {
        let table = Table::read();
        let own_session = table.rows.iter().find(|row| row.id == table.own).map(|row| row.session);
        table
            .children(table.own)
            .filter(|row| Some(row.session) != own_session && row.started >= self.since)
            .filter_map(|row| table.pid(row))
            .collect()
    }
}
