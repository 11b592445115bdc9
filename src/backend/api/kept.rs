//! The file in which an agent's memory outlasts the process: a line for the whole, then changes.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::backend::interface::Assignment;
use crate::backend::stash::Stash;
use crate::support::files;
use crate::support::json::read_own;

pub(super) const FILE: &str = "api.jsonl";

pub(super) struct MemoryFile<'a> {
    assignment: Assignment<'a>,
    /// `None` if the run is not recorded.
    path: Option<PathBuf>,
    is_broken: Cell<bool>,
}

impl<'a> MemoryFile<'a> {
    pub(super) fn new(assignment: Assignment<'a>) -> Self {
        let path = assignment.stash.recorded().map(|folder| folder.join(FILE));
        Self { assignment, path, is_broken: Cell::new(false) }
    }

    /// Begins the file anew.
    pub(super) fn replace(&self, whole: &impl Serialize) {
        self.attempt(|path| {
            let new = path.with_extension("new");
            files::create_private_folder(path.parent().unwrap_or(path))?;
            let file =
                File::options().write(true).create(true).truncate(true).mode(0o600).open(&new);
            file?.write_all(&self.line(whole)?)?;
            fs::rename(new, path)
        });
        self.assignment.stash.original.take();
    }

    pub(super) fn add(&self, change: &impl Serialize) {
        self.attempt(|path| {
            File::options().append(true).open(path)?.write_all(&self.line(change)?)
        });
    }

    fn line(&self, value: &impl Serialize) -> io::Result<Vec<u8>> {
        let json = serde_json::to_vec(value)?;
        let mut line = self.assignment.stash.secrets.seal_json(&json).unwrap_or(json);
        line.push(b'\n');
        Ok(line)
    }

    fn attempt(&self, write: impl FnOnce(&Path) -> io::Result<()>) {
        let Some(path) = self.path.as_ref().filter(|_| !self.is_broken.get()) else { return };
        if let Err(error) = write(path) {
            // Going on from an older state would repeat calls.
            let _ = fs::remove_file(path);
            self.is_broken.set(true);
            let message = format!("cannot keep the conversation in {}: {error}", path.display());
            self.assignment.feed.write(|transcript| transcript.warn(&message));
        }
    }
}

/// `None` if the file is missing or damaged. A last line that a kill has torn is left out.
pub(super) fn read<Whole: DeserializeOwned, Change: DeserializeOwned>(
    stash: &Stash<'_>,
    apply: impl Fn(&mut Whole, Change),
) -> Option<Whole> {
    let file = File::open(stash.source()?.join(FILE)).ok()?;
    let mut lines = BufReader::new(file).split(b'\n').peekable();
    let mut whole = read_own(&stash.secrets.unseal_json(&lines.next()?.ok()?)).ok()?;
    while let Some(line) = lines.next() {
        match read_own(&stash.secrets.unseal_json(&line.ok()?)) {
            Ok(change) => apply(&mut whole, change),
            Err(_) if lines.peek().is_none() => {}
            Err(_) => return None,
        }
    }
    Some(whole)
}
