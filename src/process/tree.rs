//! Finding and signalling descendants.
//!
//! On Linux a subreaper inherits every orphan below it, so its descendants are all that a program
//! left behind. Elsewhere an orphan goes to init and cannot be traced any more.

use rustix::process::{self, Pid, Signal};

/// Whether [`adopt_orphans`] works on this platform.
pub(super) const ADOPTS_ORPHANS: bool = cfg!(target_os = "linux");

pub(super) fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = process::set_child_subreaper(Some(process::getpid()));
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Row {
    pid: Pid,
    parent: Pid,
}

/// The direct children of this process.
pub(super) fn children() -> Vec<Pid> {
    let me = process::getpid();
    table().into_iter().filter(|row| row.parent == me).map(|row| row.pid).collect()
}

/// Every process below this one, parents first.
pub(super) fn descendants() -> Vec<Pid> {
    let table = table();
    let mut found = vec![process::getpid()];
    let mut next = 0;
    // The table is not read at one instant, so it could in theory hold a cycle.
    while next < found.len() && found.len() <= table.len() {
        let parent = found[next];
        found.extend(table.iter().filter(|row| row.parent == parent).map(|row| row.pid));
        next += 1;
    }
    found.split_off(1)
}

/// Signals each process that still exists, and counts those that could be signalled.
pub(super) fn signal(pids: &[Pid], signal: Signal) -> usize {
    pids.iter().filter(|pid| process::kill_process(**pid, signal).is_ok()).count()
}

fn table() -> Vec<Row> {
    if ADOPTS_ORPHANS { table_from_proc() } else { table_from_ps() }
}

fn row(pid: &str, parent: &str) -> Option<Row> {
    let parse = |text: &str| Pid::from_raw(text.parse().ok().filter(|raw| *raw > 0)?);
    Some(Row { pid: parse(pid)?, parent: parse(parent)? })
}

fn table_from_proc() -> Vec<Row> {
    let read = |entry: std::fs::DirEntry| {
        let pid =
            entry.file_name().into_string().ok().filter(|name| name.parse::<u32>().is_ok())?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // The command name comes first and may hold anything, parentheses included.
        let stat = String::from_utf8_lossy(&stat);
        row(&pid, stat.rsplit_once(')')?.1.split_whitespace().nth(1)?)
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect()
}

fn table_from_ps() -> Vec<Row> {
    let mut ps = std::process::Command::new("/bin/ps");
    ps.args(["-A", "-o", "pid=", "-o", "ppid="]).stdout(std::process::Stdio::piped());
    let Ok(ps) = ps.spawn() else { return Vec::new() };
    let own = Pid::from_child(&ps);
    let listing = ps.wait_with_output().map(|output| output.stdout).unwrap_or_default();
    let parse = |line: &str| {
        let mut words = line.split_whitespace();
        row(words.next()?, words.next()?)
    };
    String::from_utf8_lossy(&listing)
        .lines()
        .filter_map(parse)
        .filter(|row| row.pid != own)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_tables_show_a_child() {
        let mut child = std::process::Command::new("/bin/sleep").arg("30").spawn().unwrap();
        let expected = Row { pid: Pid::from_child(&child), parent: process::getpid() };
        let native = table().contains(&expected);
        let portable =
            !std::path::Path::new("/bin/ps").exists() || table_from_ps().contains(&expected);
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(native && portable);
    }
}
