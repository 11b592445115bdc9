//! Replaces a journal as a whole.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::entry::{Header, VERSION};

/// `lines` come after the header. Returns the new journal, which is locked before it takes the place.
pub(super) fn write_journal(
    path: &Path,
    header: &Header,
    lines: impl Iterator<Item = io::Result<Vec<u8>>>,
) -> io::Result<File> {
    let copy = tempfile::Builder::new().append(true).tempfile_in(path.parent().unwrap_or(path))?;
    let mut out = BufWriter::new(copy.as_file());
    let header = serde_json::to_vec(&Header { version: VERSION, ..header.clone() })?;
    for line in [Ok(header)].into_iter().chain(lines) {
        out.write_all(&line?)?;
        out.write_all(b"\n")?;
    }
    out.into_inner()?.sync_all()?;
    let _ = copy.as_file().lock();
    Ok(copy.persist(path)?)
}
