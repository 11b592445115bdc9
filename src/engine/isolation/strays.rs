//! Notices what isolated tasks have written outside their worktrees, as they can without a sandbox.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::agent::Tool;
use crate::model::ToolCall;
use crate::support::fault::Wording;
use crate::support::text::some_of;
use crate::workspace::Snapshot;

/// The user's files that the agents' own calls name. Ignored ones show in no other way.
#[derive(Default)]
pub(super) struct Strays(RefCell<BTreeSet<PathBuf>>);

impl Strays {
    /// `own` are the folders in which the task is meant to write.
    pub(super) fn note(&self, calls: &[ToolCall], base: &Snapshot, own: &[&PathBuf]) {
        let writes = calls.iter().filter(|call| {
            !call.failed && matches!(Tool::named(&call.name), Some(Tool::Write | Tool::Edit))
        });
        let paths = writes
            .flat_map(|call| {
                ["file_path", "filePath", "path"].map(|key| call.arguments[key].as_str())
            })
            .flatten()
            .map(Path::new)
            .filter(|path| own.iter().all(|folder| !path.starts_with(folder)));
        let inside = paths.filter_map(|path| path.strip_prefix(&base.repository).ok());
        self.0.borrow_mut().extend(inside.map(Path::to_owned));
    }

    /// A warning, unless the user's files are as they were when the run began.
    pub(super) fn warning(&self, base: &Snapshot, changed: Result<Vec<PathBuf>>) -> Option<String> {
        let root = &base.repository;
        let mut paths = self.0.take();
        match changed {
            Ok(changed) => paths.extend(changed),
            Err(error) => {
                return Some(format!(
                    "cannot tell whether your files are untouched: {}",
                    Wording::of(&error)
                ));
            }
        }
        paths.retain(|path| !root.join(path).metadata().is_ok_and(|file| is_our_output(&file)));
        (!paths.is_empty()).then(|| {
            format!(
                "your own files have changed since the run began: {}. Unless that was you, an agent wrote outside its worktree, and no patch holds it; see `git status`",
                some_of(paths.iter().map(|path| path.display()))
            )
        })
    }
}

/// As after `> answers.md`.
fn is_our_output(file: &Metadata) -> bool {
    let streams = ["/dev/stdout", "/dev/stderr"].into_iter().flat_map(std::fs::metadata);
    streams.into_iter().any(|stream| (stream.dev(), stream.ino()) == (file.dev(), file.ino()))
}
