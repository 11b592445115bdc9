//! CSV and TSV as spreadsheets save them. The wanted columns tell the separator and the header.

use std::cmp::Reverse;

use anyhow::{Result, bail};
use csv::StringRecord;
use serde_json::{Map, Value};

use super::fault::InputFault;
use super::row::{Row, Wanted};
use crate::support::text::{fold_key, is_spelling, suggest};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// A table of one column has no separator, so a comma in it is text.
const NO_SEPARATOR: u8 = 0;
const ROWS_SEARCHED: usize = 30;
/// The columns that usually stand beside `task`.
const COMPANIONS: [&str; 8] =
    ["agent", "subagent_type", "id", "description", "cwd", "model", "backend", "timeout"];

struct Header {
    separator: u8,
    /// How many records come before it.
    position: usize,
    names: Vec<String>,
    /// A blank line follows it, as one follows a title.
    before_gap: bool,
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    // The text is UTF-8 and rows may differ in length, so no record can fail.
    reader.from_reader(text.as_bytes()).into_records().flatten()
}

impl Header {
    /// The rows that could be a header: those that no row as wide comes before, unless a blank
    /// line sets that one off as a title. So a cell of data is never taken for a column's name.
    fn candidates(text: &str, separator: u8) -> Vec<Self> {
        let mut found: Vec<Self> = Vec::new();
        let mut widest = 0;
        for (position, record) in records(text, separator).take(ROWS_SEARCHED).enumerate() {
            let names: Vec<_> = record.iter().map(|name| unquote(name).to_owned()).collect();
            let header = Self { separator, position, names, before_gap: false };
            let start = record.position().map_or(0, |at| at.byte() as usize);
            let breaks = &text[text[..start].trim_end_matches(['\r', '\n']).len()
                ..text.len() - text[start..].trim_start_matches(['\r', '\n']).len()];
            if header.width() == 0 || breaks.replace("\r\n", "\n").len() > 1 {
                widest = 0;
                found
                    .iter_mut()
                    .filter(|above| above.position + 1 == position)
                    .for_each(|above| above.before_gap = true);
            }
            let fits = if separator == NO_SEPARATOR {
                header.width() == 1
            } else {
                header.names.len() > 1 && header.width() > widest
            };
            widest = widest.max(header.width());
            found.extend(fits.then_some(header));
        }
        found
    }

    fn width(&self) -> usize {
        self.names.iter().filter(|name| !name.is_empty()).count()
    }

    fn count(&self, column: &str) -> usize {
        self.names.iter().filter(|name| is_spelling(name, column)).count()
    }

    fn hits(&self, wanted: Wanted<'_>) -> usize {
        match wanted {
            Wanted::Tasks => (self.count("task") + self.count("message")).min(1),
            Wanted::Columns(columns) => {
                columns.iter().filter(|column| self.count(column) > 0).count()
            }
        }
    }

    fn companions(&self, wanted: Wanted<'_>) -> usize {
        COMPANIONS
            .iter()
            .filter(|column| matches!(wanted, Wanted::Tasks) && self.count(column) > 0)
            .count()
    }

    /// The row with most wanted columns. A title can repeat one, so a real row of names beats it.
    fn find(text: &str, wanted: Wanted<'_>) -> Option<Self> {
        let rank = |header: &Self| {
            let hits = header.hits(wanted);
            // With no hit, the widest row gives the most useful error.
            let width = if hits == 0 { header.width() } else { header.width().min(2) };
            Reverse((
                hits,
                header.companions(wanted),
                width,
                !header.before_gap,
                Reverse(header.position),
                header.width(),
            ))
        };
        SEPARATORS
            .into_iter()
            .chain([NO_SEPARATOR])
            .flat_map(|separator| Self::candidates(text, separator))
            .min_by_key(rank)
    }
}

/// In `a, "b"` the space keeps the parser from seeing the quotes.
fn unquote(cell: &str) -> &str {
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

/// Whether text of no stated format is a table of tasks, and not lines that happen to say "task".
pub(super) fn is_task_table(text: &str) -> bool {
    let Some(header) = Header::find(text, Wanted::Tasks) else { return false };
    if header.hits(Wanted::Tasks) == 0 || header.companions(Wanted::Tasks) == 0 {
        return header.hits(Wanted::Tasks) > 0 && header.width() == 1 && header.position == 0;
    }
    // A sentence can list columns too, but it does not start with one, and no full rows follow it.
    let first = header.names.iter().find(|name| !name.is_empty()).map(|name| fold_key(name));
    let mut known = COMPANIONS.into_iter().chain(["task", "message"]);
    let below = records(text, header.separator).skip(header.position + 1).take(ROWS_SEARCHED);
    let (full, other): (Vec<_>, Vec<_>) = below.partition(|row| row.len() == header.names.len());
    known.any(|column| Some(fold_key(column)) == first) || full.len() > other.len()
}

/// The line of the header in a table of tasks, if other lines come before it.
pub(super) fn header_below_title(text: &str) -> Option<usize> {
    let header = Header::find(text, Wanted::Tasks).filter(|header| header.position > 0)?;
    let record = records(text, header.separator).nth(header.position)?;
    Some(text[..start_of(&record, text)].matches('\n').count() + 1)
}

/// A record's own position is that of the line break or blank lines before it.
fn start_of(record: &StringRecord, text: &str) -> usize {
    let start = record.position().map_or(0, |at| at.byte() as usize);
    text.len() - text[start..].trim_start_matches(['\r', '\n']).len()
}

/// The line below the header of a table that markdown or a database has drawn, such as `|---|:-:|`.
fn is_rule(record: &StringRecord, separator: u8) -> bool {
    let drawn = record.as_slice();
    drawn.bytes().all(|byte| b"-:+= ".contains(&byte))
        && (separator == b'|' || drawn.contains("---"))
}

pub(super) fn rows(
    file: &str,
    text: &str,
    wanted: Wanted<'_>,
    each: &mut dyn FnMut(Row) -> Result<()>,
) -> Result<()> {
    let Some(header) = Header::find(text, wanted) else { return Ok(()) };
    check_columns(file, &header, wanted)?;
    let text = &match tighten_quotes(text, header.separator) {
        Ok(text) => text,
        Err(line) => bail!(InputFault::OpenQuote { line, file: file.to_string() }),
    };
    let (mut line, mut counted) = (1, 0);
    let mut below = records(text, header.separator).skip(header.position + 1).peekable();
    below.next_if(|record| is_rule(record, header.separator));
    for record in below {
        let start = start_of(&record, text);
        line += text[counted..start].matches('\n').count();
        counted = start;
        let repeats_header = header.width() > 1 && record.iter().eq(&header.names);
        if record.iter().all(str::is_empty) || repeats_header {
            continue;
        }
        let named_columns =
            header.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if record.iter().skip(named_columns).any(|cell| !cell.is_empty()) {
            let separator = char::from(header.separator);
            bail!(InputFault::RaggedRow {
                cells: record.len(),
                columns: named_columns,
                line,
                separator,
                file: file.to_string()
            });
        }
        let cells = record.iter().chain(std::iter::repeat(""));
        let named = header.names.iter().zip(cells).filter(|(name, _)| !name.is_empty());
        let row: Map<_, _> = named.map(|(name, cell)| (name.clone(), Value::from(cell))).collect();
        each(Row { line, value: row.into() })?;
    }
    Ok(())
}

fn check_columns(file: &str, header: &Header, wanted: Wanted<'_>) -> Result<()> {
    let found = header.names.iter().filter(|name| !name.is_empty()).map(String::as_str);
    let listed = found.clone().collect::<Vec<_>>().join(", ");
    let used: Vec<_> = match wanted {
        Wanted::Tasks if header.hits(wanted) == 0 => {
            bail!(InputFault::NoTaskColumn { file: file.to_string(), listed })
        }
        Wanted::Tasks => found.clone().collect(),
        Wanted::Columns([only]) if only == "item" && header.count(only) == 0 => {
            bail!(InputFault::NoItemColumn { file: file.to_string() })
        }
        Wanted::Columns(columns) => columns.iter().map(String::as_str).collect(),
    };
    for column in used {
        match header.count(column) {
            0 => bail!(InputFault::UnknownColumn {
                suggestion: suggest(column, found),
                column: column.to_string(),
                file: file.to_string(),
                listed
            }),
            1 => {}
            _ => bail!(InputFault::RepeatedColumn {
                file: file.to_string(),
                column: column.to_string()
            }),
        }
    }
    Ok(())
}

/// Drops the spaces before a cell's opening quote, which would make the parser take it for text.
///
/// The error is the line of a quote that is never closed, or is closed in the middle of its cell.
/// The parser would accept both, and silently swallow rows or quotes.
fn tighten_quotes(text: &str, separator: u8) -> Result<String, usize> {
    let bytes = text.as_bytes();
    let ends_cell = |byte: Option<&u8>| {
        byte.is_none_or(|byte| *byte == separator || matches!(byte, b'\n' | b'\r'))
    };
    let (mut tightened, mut copied) = (String::with_capacity(text.len()), 0);
    let mut quotes = memchr::memchr_iter(b'"', bytes);
    while let Some(open) = quotes.next() {
        let before = text[..open].trim_end_matches(' ');
        if !ends_cell(before.as_bytes().last()) {
            continue;
        }
        tightened += &before[copied..];
        copied = open;
        let closed = loop {
            match quotes.next() {
                Some(at) if bytes.get(at + 1) == Some(&b'"') => drop(quotes.next()),
                Some(at) => break ends_cell(bytes[at + 1..].iter().find(|byte| **byte != b' ')),
                None => break false,
            }
        };
        if !closed {
            return Err(before.matches('\n').count() + 1);
        }
    }
    Ok(tightened + &text[copied..])
}
