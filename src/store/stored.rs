//! A result. It lives on disk where it can, so that memory does not grow with answers.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::{ErrorKind, Saving, Status, TaskResult};
use crate::support::json::read_own;

/// Where a line can be read back exactly as it was meant.
#[derive(Clone)]
pub(crate) struct Place {
    pub(super) file: Arc<File>,
    pub(super) offset: u64,
    pub(super) length: usize,
}

impl Place {
    pub(crate) fn length(&self) -> usize {
        self.length
    }

    pub(crate) fn read<T: DeserializeOwned>(&self) -> io::Result<T> {
        let mut line = vec![0; self.length];
        self.file.read_exact_at(&mut line, self.offset)?;
        Ok(read_own(&line)?)
    }
}

/// What a summary needs is at hand, and the rest is loaded.
#[derive(Clone)]
pub(crate) struct Stored {
    pub(crate) status: Status,
    pub(crate) error: Option<ErrorKind>,
    pub(crate) has_changes: bool,
    pub(crate) is_tolerated: bool,
    /// Its `fail_if` holds.
    pub(crate) is_matched: bool,
    pub(crate) is_cached: bool,
    /// A resume keeps it.
    pub(crate) is_final: bool,
    pub(crate) is_in_contest: bool,
    pub(crate) is_in_eval: bool,
    /// Its contest has made it the winner, which its line does not know.
    pub(crate) is_picked: bool,
    pub(crate) saving: Option<Saving>,
    body: Body,
}

#[derive(Clone)]
enum Body {
    Disk(Place),
    Memory(Arc<TaskResult>),
}

#[derive(Deserialize)]
struct Line {
    result: Arc<TaskResult>,
}

impl Stored {
    pub(crate) fn new(result: &Arc<TaskResult>, place: Option<&Place>) -> Self {
        Self {
            status: result.status,
            error: result.error.as_ref().map(|failure| failure.kind),
            has_changes: result.changes.as_ref().is_some_and(|changes| !changes.is_empty()),
            is_tolerated: result.tolerated,
            is_matched: result.fail_if_matched,
            is_cached: result.cached,
            is_final: result.is_final(),
            is_in_contest: result.is_in_contest(),
            is_in_eval: result.case.is_some(),
            is_picked: result.picked,
            saving: result.saving(),
            body: place.cloned().map_or_else(|| Body::Memory(Arc::clone(result)), Body::Disk),
        }
    }

    /// Whether it has an answer, or a failure that counts as one.
    pub(crate) fn is_done(&self) -> bool {
        self.status == Status::Ok || self.is_tolerated
    }

    /// Whether the task has gone as a run that succeeds needs it to, but for its `fail_if`.
    pub(crate) fn is_fine(&self) -> bool {
        self.is_done() || self.status == Status::NotNeeded || self.is_in_contest
    }

    pub(crate) fn lets_run_succeed(&self) -> bool {
        self.is_fine() && !self.is_matched
    }

    /// Whether it has failed, or its `fail_if` holds, in a way that counts for the run.
    pub(crate) fn fails_run(&self) -> bool {
        self.is_matched || (self.status.is_failure() && !self.is_fine())
    }

    pub(crate) fn load(&self) -> io::Result<Arc<TaskResult>> {
        let mut result = match &self.body {
            Body::Memory(result) => Arc::clone(result),
            Body::Disk(place) => place.read::<Line>()?.result,
        };
        if self.is_picked {
            Arc::make_mut(&mut result).picked = true;
        }
        Ok(result)
    }
}

impl From<TaskResult> for Stored {
    fn from(result: TaskResult) -> Self {
        Self::new(&Arc::new(result), None)
    }
}

impl serde::Serialize for Stored {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.load().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}
