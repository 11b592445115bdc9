//! `find` and `grep`, on ripgrep's crates. Both skip what git ignores, and follow no link.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use grep_regex::RegexMatcherBuilder;
use grep_searcher::sinks::Lossy;
use grep_searcher::{BinaryDetection, SearcherBuilder};
use ignore::WalkBuilder;
use serde::Deserialize;
use serde_json::Value;

use super::encoding;
use super::fence::Fence;
use super::output::{Listing, Outcome, Parameters, Refusal, parse};
use crate::support::files::MIB;
use crate::support::secrets::shorten_unmasked;

const MAX_LINE_CHARS: usize = 400;
const FOLDER: (&str, &str, &str) =
    ("path?", "string", "Where to search. Default: the working directory");

#[derive(Deserialize)]
struct Arguments {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    ignore_case: Option<bool>,
}

pub(super) const FIND: &str = "Find files by glob, skipping those that git ignores.";
pub(super) const FIND_PARAMETERS: Parameters =
    &[("pattern", "string", "Such as *.rs or src/**/test_*.py"), FOLDER];

pub(super) fn find(fence: &Fence, arguments: Value) -> Outcome {
    let Arguments { pattern, path, .. } = parse(arguments)?;
    let mut listing = Listing::default();
    files(fence, path.as_deref(), Some(&pattern))?
        .all(|file| listing.push(&fence.relative(&file).to_string_lossy()));
    Ok(listing.finish("No files match.", "Narrow the pattern or the path."))
}

pub(super) const GREP: &str = "Search file contents by regular expression, skipping files that git ignores. Gives path:line:text.";
pub(super) const GREP_PARAMETERS: Parameters = &[
    ("pattern", "string", "A regular expression"),
    FOLDER,
    ("glob?", "string", "Only files that match, such as *.rs"),
    ("ignore_case?", "boolean", "Default: false"),
];

pub(super) fn grep(fence: &Fence, arguments: Value) -> Outcome {
    let Arguments { pattern, path, glob, ignore_case } = parse(arguments)?;
    let matcher = RegexMatcherBuilder::new()
        .case_insensitive(ignore_case == Some(true))
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .build(&pattern);
    let matcher = matcher.map_err(|error| Refusal::Failed(format!("invalid pattern: {error}")))?;
    let mut searcher = SearcherBuilder::new()
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(64 * MIB))
        .build();
    let mut listing = Listing::default();
    for file in files(fence, path.as_deref(), glob.as_deref())? {
        let name = fence.relative(&file).display();
        let sink = Lossy(|number, line: &str| {
            Ok(listing.push(&format!(
                "{name}:{number}:{}",
                shorten_unmasked(line.trim_end(), MAX_LINE_CHARS)
            )))
        });
        // One unreadable file does not end a search.
        if let Ok(Some(text)) = encoding::open(&file) {
            let _ = searcher.search_reader(&matcher, text, sink);
        }
        if listing.full {
            break;
        }
    }
    Ok(listing.finish("No matches.", "Narrow the pattern, the path or the glob."))
}

/// A glob without a slash matches a file's name at any depth.
fn files<'a>(
    fence: &'a Fence,
    path: Option<&str>,
    glob: Option<&str>,
) -> Result<impl Iterator<Item = PathBuf> + use<'a>, Refusal> {
    let start = fence.resolve(path.unwrap_or_default())?;
    start
        .metadata()
        .map_err(|error| Refusal::Failed(format!("{}: {error}", path.unwrap_or_default())))?;
    let glob = glob.map(|glob| {
        if glob.contains('/') {
            glob.trim_start_matches("./").to_owned()
        } else {
            format!("**/{glob}")
        }
    });
    let matcher =
        glob.map(|glob| GlobBuilder::new(&glob).literal_separator(true).build()).transpose();
    let matcher = matcher
        .map_err(|error| Refusal::Failed(error.to_string()))?
        .map(|glob| glob.compile_matcher());
    let walk = WalkBuilder::new(&start)
        .hidden(false)
        .require_git(false)
        .filter_entry(|entry| entry.file_name() != ".git")
        .sort_by_file_name(Ord::cmp)
        .build();
    let matches = move |file: &Path| {
        let spellings = [file.strip_prefix(&start).unwrap_or(file), fence.relative(file)];
        matcher
            .as_ref()
            .is_none_or(|matcher| spellings.iter().any(|spelling| matcher.is_match(spelling)))
    };
    let entries = walk.take_while(|_| fence.is_wanted()).flatten();
    Ok(entries
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .map(ignore::DirEntry::into_path)
        .filter(move |file| matches(file)))
}
