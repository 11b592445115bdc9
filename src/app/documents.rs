//! Result documents that were saved from `--format json` or `jsonl`.

use std::path::Path;

use anyhow::{Result, ensure};

use super::fault::AppFault;
use crate::model::{DOCUMENT_VERSION, Document, TaskResult};
use crate::support::fault::OrFault;
use crate::support::files::{self, MIB};
use crate::support::json::read_own;

const MAX_FILE_BYTES: usize = 2048 * MIB;

pub(super) fn read(path: &Path) -> Result<Document<Vec<TaskResult>>> {
    let text = files::read_named(path, MAX_FILE_BYTES)?;
    let last_line = text.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
    let document: Document<Vec<TaskResult>> = read_own(text.as_bytes())
        .or_else(|error| read_own(last_line.as_bytes()).map_err(|_| error))
        .or_fault(|| AppFault::NotAResult { path: path.to_path_buf() })?;
    ensure!(
        document.version <= DOCUMENT_VERSION,
        AppFault::NewerResult { path: path.to_path_buf() }
    );
    Ok(document)
}
