//! The system's table of processes.
//!
//! Its ids are plain numbers, not [`Pid`]s: a parent or a session outside a container is 0, and a
//! sandbox may show the `/proc` of an outer namespace, whose numbers mean other processes here.

use std::fs;

use rustix::process::Pid;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Row {
    pub(super) id: u32,
    parent: u32,
    /// This and `started` are known only on Linux.
    pub(super) session: u32,
    /// In clock ticks since boot.
    pub(super) started: u64,
}

#[derive(Default)]
pub(super) struct Table {
    pub(super) rows: Vec<Row>,
    /// The id of this process in `rows`.
    pub(super) own: u32,
    /// How many PID namespaces this process is below the table's.
    depth: usize,
}

impl Table {
    /// Empty if the table cannot be read.
    pub(super) fn read() -> Self {
        if cfg!(target_os = "linux") { Self::from_proc() } else { Self::from_ps() }
            .unwrap_or_default()
    }

    pub(super) fn children(&self, parent: u32) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(move |row| row.parent == parent)
    }

    /// The number by which this process can signal a descendant.
    pub(super) fn pid(&self, row: &Row) -> Option<Pid> {
        let number = match self.depth {
            0 => row.id,
            depth => *ids_by_namespace(row.id).get(depth)?,
        };
        Pid::from_raw(number.try_into().ok()?)
    }

    fn from_proc() -> Option<Self> {
        let own = fs::read_link("/proc/self").ok()?.to_str()?.parse().ok()?;
        let read = |entry: fs::DirEntry| {
            let id = entry.file_name().to_str()?.parse().ok()?;
            let stat = fs::read(entry.path().join("stat")).ok()?;
            // The command name comes first and may hold anything, parentheses included.
            let stat = String::from_utf8_lossy(&stat);
            let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
            Some(Row {
                id,
                parent: fields.get(1)?.parse().ok()?,
                session: fields.get(3)?.parse().unwrap_or_default(),
                started: fields.get(19)?.parse().unwrap_or_default(),
            })
        };
        let rows = fs::read_dir("/proc").ok()?.flatten().filter_map(read).collect();
        // Ids that cannot be translated would be those of other processes.
        let ids = ids_by_namespace(own);
        (*ids.last().unwrap_or(&own) == std::process::id()).then(|| Self {
            rows,
            own,
            depth: ids.len().saturating_sub(1),
        })
    }

    fn from_ps() -> Option<Self> {
        let mut ps = std::process::Command::new("/bin/ps");
        ps.args(["-A", "-o", "pid=", "-o", "ppid="]).stdout(std::process::Stdio::piped());
        let ps = ps.spawn().ok()?;
        let lister = ps.id();
        let listing = ps.wait_with_output().ok()?.stdout;
        let parse = |line: &str| {
            let mut numbers = line.split_whitespace().map(|word| word.parse().ok());
            Some(Row { id: numbers.next()??, parent: numbers.next()??, ..Row::default() })
        };
        let rows = String::from_utf8_lossy(&listing)
            .lines()
            .filter_map(parse)
            .filter(|row| row.id != lister)
            .collect();
        Some(Self { rows, own: std::process::id(), depth: 0 })
    }
}

/// A process's id in each PID namespace, from that of `/proc` inwards.
fn ids_by_namespace(id: u32) -> Vec<u32> {
    let status = fs::read(format!("/proc/{id}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:")).unwrap_or_default();
    ids.split_whitespace().map_while(|id| id.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_tables_show_a_child() {
        let mut child = std::process::Command::new("/bin/sleep").arg("30").spawn().unwrap();
        let shows = |table: Table| {
            table.children(table.own).any(|row| table.pid(row) == Some(Pid::from_child(&child)))
        };
        let (native, portable) = (shows(Table::read()), Table::from_ps().is_none_or(shows));
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(native && portable);
    }
}
