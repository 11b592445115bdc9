//! `write` and `edit`. Each changes what the model named, and keeps the rest of a file's form.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use memchr::memmem;
use serde::Deserialize;
use serde_json::Value;

use super::encoding::{MAX_EDITED_BYTES, Storage};
use super::fence::{Fence, PATH, regular_file};
use super::output::{Outcome, Output, Parameters, Refusal, parse};
use crate::support::files;
use crate::support::text::{count, replace_bytes};

const LOCK_PATIENCE: Duration = Duration::from_mins(1);

pub(super) const WRITE: &str = "Create or overwrite a file, and any missing directories.";
pub(super) const WRITE_PARAMETERS: Parameters = &[
    PATH,
    ("content", "string", "The whole content"),
    (
        "convert?",
        "boolean",
        "Store it as given, in UTF-8, not in the old file's encoding and line endings",
    ),
];

#[derive(Deserialize)]
struct WriteArguments {
    path: String,
    content: String,
    convert: Option<bool>,
}

pub(super) fn write(fence: &Fence, arguments: Value) -> Outcome {
    let WriteArguments { path, mut content, convert } = parse(arguments)?;
    let real = fence.resolve_for_writing(&path)?;
    let _turn = real.exists().then(|| lock(fence, &real, &path)).transpose()?;
    let before = (convert != Some(true)).then(|| files::read_bytes(&real, MAX_EDITED_BYTES).ok());
    let before = before.flatten().and_then(|bytes| Storage::read(&bytes));
    let (storage, before) = before.unwrap_or((Storage::PLAIN, Vec::new()));
    if content.contains(char::REPLACEMENT_CHARACTER) && str::from_utf8(&before).is_err() {
        return Err(Refusal::Failed(format!(
            "U+FFFD stands for bytes of {path} that are no text, and this would lose them; use edit"
        )));
    }

    let mut kept = Vec::from_iter((storage != Storage::PLAIN).then(|| storage.name()));
    let [crlf, lf] = ["\r\n", "\n"].map(|end| memmem::find_iter(&before, end).count());
    if 2 * crlf > lf && !content.contains('\r') {
        content = with_crlf(&content);
        kept.push("CRLF line endings".to_owned());
    }
    let size = count(save(&real, &path, storage, content.as_bytes())?, "byte");
    Ok(Output::from(match &kept[..] {
        [] => format!("Wrote {size} to {path}."),
        _ => format!(
            "Wrote {size} to {path}, which keeps its {}. To change that, write with convert=true.",
            kept.join(" and ")
        ),
    }))
}

pub(super) const EDIT: &str =
    "Replace exact text in a file. It must occur once, unless replace_all is set.";
pub(super) const EDIT_PARAMETERS: Parameters = &[
    PATH,
    ("old_string", "string", "The text as it is in the file"),
    ("new_string", "string", "What to put in its place"),
    ("replace_all?", "boolean", "Replace every occurrence"),
];

#[derive(Deserialize)]
struct EditArguments {
    path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

pub(super) fn edit(fence: &Fence, arguments: Value) -> Outcome {
    let EditArguments { path, old_string, new_string, replace_all } = parse(arguments)?;
    if old_string.is_empty() {
        return Err(Refusal::Failed("old_string is empty; use write to create a file".to_owned()));
    }
    if old_string == new_string {
        return Err(Refusal::Failed("old_string and new_string are the same".to_owned()));
    }
    let real = fence.resolve_for_writing(&path)?;
    let _turn = lock(fence, &real, &path)?;
    let bytes = files::read_bytes(&real, MAX_EDITED_BYTES)?;
    let (storage, content) =
        Storage::read(&bytes).ok_or_else(|| Refusal::Failed(format!("{path} is a binary file")))?;
    if storage.encode(&content) != Ok(bytes) {
        return Err(Refusal::Failed(format!(
            "{path} holds bytes that are not valid {}, and an edit would change them",
            storage.name()
        )));
    }
    let has = |text: &str| memmem::find(&content, text.as_bytes());
    let ends_in_crlf = |at: usize| {
        memchr::memchr(b'\n', &content[at..])
            .map_or(has("\r\n").is_some(), |end| content[..at + end].ends_with(b"\r"))
    };
    let (old, new) = (with_crlf(&old_string), with_crlf(&new_string));
    // Where only the line endings differ, they are what the edit is about.
    let (old, new) = match has(&old) {
        Some(at) if ends_in_crlf(at) && old != new => (old, new),
        _ => (old_string, new_string),
    };
    match memmem::find_iter(&content, &old).count() {
        0 => Err(Refusal::Failed(format!(
            "old_string was not found in {path}; read the file and copy the text exactly"
        ))),
        found @ 2.. if replace_all != Some(true) => Err(Refusal::Failed(format!(
            "old_string occurs {found} times in {path}; add surrounding text, or set replace_all"
        ))),
        found => {
            save(&real, &path, storage, &replace_bytes(content.into(), &old, &new))?;
            Ok(format!("Made {} in {path}.", count(found, "replacement")).into())
        }
    }
}

fn with_crlf(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', "\r\n")
}

/// Returns the number of bytes.
fn save(real: &Path, shown: &str, storage: Storage, text: &[u8]) -> Result<usize, Refusal> {
    let bytes = storage.encode(text).map_err(|lacking| {
        Refusal::Failed(format!(
            "{shown} is in {}, which has no `{lacking}`; nothing was changed. Use another character, or write the whole file with convert=true",
            storage.name()
        ))
    })?;
    files::write_atomic(real, &bytes)?;
    Ok(bytes.len())
}

/// Keeps the tasks of any run from changing the file until the result is dropped.
fn lock(fence: &Fence, real: &Path, shown: &str) -> Result<File, Refusal> {
    let start = Instant::now();
    while fence.is_wanted() && start.elapsed() < LOCK_PATIENCE {
        let file = File::open(regular_file(real, shown)?)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
            // The last holder has put a new file in its place.
            Ok(()) if file.metadata()?.ino() != real.metadata()?.ino() => {}
            // A file system without locks is no reason to refuse.
            Ok(()) | Err(TryLockError::Error(_)) => return Ok(file),
        }
    }
    Err(Refusal::Failed(format!("{shown} is locked by another program")))
}
