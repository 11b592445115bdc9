//! `read` and `ls`.

use std::fs;
use std::io::{BufRead, Read};
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::encoding;
use super::fence::{Fence, PATH, regular_file};
use super::output::{Listing, MAX_OUTPUT_BYTES, Outcome, Output, Parameters, Refusal, parse};
use crate::backend::media::{MAX_ATTACHED_BYTES, Media};
use crate::support::text::count;

const SIGNATURE_BYTES: u64 = 32;

pub(super) const READ: &str = "Read a text file, or look at an image. Long files come in parts.";
pub(super) const READ_PARAMETERS: Parameters =
    &[PATH, ("offset?", "integer", "First line, from 1"), ("limit?", "integer", "Number of lines")];

#[derive(Deserialize)]
struct ReadArguments {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

pub(super) fn read(fence: &Fence, arguments: Value) -> Outcome {
    let ReadArguments { path, offset, limit } = parse(arguments)?;
    let real = fence.resolve(&path)?;
    if let Some(image) = image(regular_file(&real, &path)?)? {
        return Ok(Output { text: format!("{path} is this image."), image: Some(Box::new(image)) });
    }
    let mut reader = encoding::open(&real)?
        .ok_or_else(|| Refusal::Failed(format!("{path} is a binary file")))?;
    let first = offset.unwrap_or(1).max(1);
    for line in 1..first {
        if reader.skip_until(b'\n')? == 0 || !fence.is_wanted() {
            return Err(Refusal::Failed(format!("{path} has only {}", count(line - 1, "line"))));
        }
    }
    let mut bytes = Vec::new();
    reader.take(MAX_OUTPUT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    let line_ends =
        memchr::memchr_iter(b'\n', &bytes[..bytes.len().min(MAX_OUTPUT_BYTES)]).map(|at| at + 1);
    let line_ends: Vec<_> =
        line_ends.take(limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX)).collect();
    let is_whole = bytes.len() <= MAX_OUTPUT_BYTES
        && (Some(line_ends.len()) != limit
            || line_ends.last().is_none_or(|end| *end == bytes.len()));
    let note = match line_ends.last() {
        _ if is_whole => String::new(),
        Some(end) => {
            bytes.truncate(*end);
            format!(
                "[Cut after line {}. Continue with offset={}.]",
                first + line_ends.len() - 1,
                first + line_ends.len()
            )
        }
        None => format!(
            "\n[Line {first} is cut after {MAX_OUTPUT_BYTES} bytes. Continue with offset={}.]",
            first + 1
        ),
    };
    Ok((String::from_utf8_lossy(&bytes).into_owned() + &note).into())
}

fn image(path: &Path) -> Result<Option<Media>, Refusal> {
    let (mut file, mut bytes) = (fs::File::open(path)?, Vec::new());
    file.by_ref().take(SIGNATURE_BYTES).read_to_end(&mut bytes)?;
    // A text may begin with `GIF`.
    if !Media::is_image(&bytes) || str::from_utf8(&bytes).is_ok_and(|it| !it.contains('\0')) {
        return Ok(None);
    }
    file.take(MAX_ATTACHED_BYTES as u64).read_to_end(&mut bytes)?;
    Media::of(path, &bytes).transpose().map_err(Refusal::Failed)
}

pub(super) const LIST: &str = "List a directory. Directories end in a slash.";
pub(super) const LIST_PARAMETERS: Parameters =
    &[("path?", "string", "Default: the working directory")];

#[derive(Deserialize)]
struct ListArguments {
    path: Option<String>,
}

pub(super) fn list(fence: &Fence, arguments: Value) -> Outcome {
    let ListArguments { path } = parse(arguments)?;
    let name = |entry: fs::DirEntry| {
        let slash = if entry.file_type().is_ok_and(|kind| kind.is_dir()) { "/" } else { "" };
        format!("{}{slash}", entry.file_name().to_string_lossy())
    };
    let mut names: Vec<_> =
        fs::read_dir(fence.resolve(&path.unwrap_or_default())?)?.flatten().map(name).collect();
    names.sort();
    let mut listing = Listing::default();
    names.iter().all(|name| listing.push(name));
    Ok(listing.finish("(empty directory)", &format!("There are {} entries.", names.len())))
}
