//! CSV and TSV as spreadsheets save them. The wanted columns tell the separator and the header.

use anyhow::{Result, bail};
use csv::StringRecord;
use serde_json::{Map, Value};

use super::rows::{Row, Wanted};
use crate::support::text::{fold_key, suggest};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// A table of one column has no separator, so a comma in it is text.
const NO_SEPARATOR: u8 = 0;
const ROWS_SEARCHED: usize = 30;

struct Header {
    separator: u8,
    /// How many records come before it.
    position: usize,
    names: Vec<String>,
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    // The text is UTF-8 and rows may differ in length, so no record can fail.
    reader.from_reader(text.as_bytes()).into_records().flatten()
}

impl Header {
    fn candidates(text: &str) -> impl Iterator<Item = Self> {
        SEPARATORS.into_iter().chain([NO_SEPARATOR]).flat_map(move |separator| {
            let header = move |(position, record): (usize, StringRecord)| {
                let names: Vec<_> = record.iter().map(|name| unquote(name).to_owned()).collect();
                ((names.len() > 1) == (separator != NO_SEPARATOR)).then_some(Self {
                    separator,
                    position,
                    names,
                })
            };
            records(text, separator).take(ROWS_SEARCHED).enumerate().filter_map(header)
        })
    }

    fn width(&self) -> usize {
        self.names.iter().filter(|name| !name.is_empty()).count()
    }

    fn count(&self, column: &str) -> usize {
        self.names.iter().filter(|name| fold_key(name) == fold_key(column)).count()
    }

    fn hits(&self, wanted: Wanted<'_>) -> usize {
        match wanted {
            Wanted::Tasks => (self.count("task") + self.count("message")).min(1),
            Wanted::Columns(columns) => {
                columns.iter().filter(|column| self.count(column) > 0).count()
            }
        }
    }

    /// The row with most wanted columns. A title can repeat one, so a real row of names beats it.
    fn find(text: &str, wanted: Wanted<'_>) -> Option<Self> {
        let rank = |header: &Self| {
            let hits = header.hits(wanted);
            // With no hit, the widest row gives the most useful error.
            let width = if hits == 0 { header.width() } else { header.width().min(2) };
            std::cmp::Reverse((hits, width, std::cmp::Reverse(header.position), header.width()))
        };
        Self::candidates(text).min_by_key(rank)
    }
}

/// In `a, "b"` the space keeps the parser from seeing the quotes.
fn unquote(cell: &str) -> &str {
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

/// Whether text of no stated format is a table of tasks, and not lines that happen to say "task".
pub(super) fn is_task_table(text: &str) -> bool {
    const COMPANIONS: [&str; 8] =
        ["agent", "subagent_type", "id", "description", "cwd", "model", "backend", "timeout"];
    Header::find(text, Wanted::Tasks).filter(|header| header.hits(Wanted::Tasks) > 0).is_some_and(
        |header| {
            COMPANIONS.iter().any(|column| header.count(column) > 0)
                || (header.width() == 1 && header.position == 0)
        },
    )
}

pub(super) fn rows(
    file: &str,
    text: &str,
    tabs: bool,
    wanted: Wanted<'_>,
    each: &mut dyn FnMut(Row) -> Result<()>,
) -> Result<()> {
    let Some(header) = Header::find(text, wanted) else { return Ok(()) };
    check_columns(file, &header, wanted)?;
    if let Some(line) = broken_quote(text, header.separator) {
        let advice = if tabs { "quote the whole cell" } else { "close it" };
        bail!(
            "{file}:{line}: a quoted cell is not closed at its end; {advice}, and double each quote inside it"
        );
    }
    let (mut line, mut counted) = (1, 0);
    for record in records(text, header.separator).skip(header.position + 1) {
        // A record's own position is that of the line break or blank lines before it.
        let start = record.position().map_or(counted, |at| at.byte() as usize);
        let start = text.len() - text[start..].trim_start_matches(['\r', '\n']).len();
        line += text[counted..start].matches('\n').count();
        counted = start;
        let repeats_header = header.width() > 1 && record.iter().eq(&header.names);
        if record.iter().all(str::is_empty) || repeats_header {
            continue;
        }
        if record.iter().skip(header.names.len()).any(|cell| !cell.is_empty()) {
            let separator = char::from(header.separator);
            bail!(
                "{file}:{line}: this row has {} cells, but the header has {}; quote any cell that holds {separator:?}",
                record.len(),
                header.names.len()
            );
        }
        let cells = record.iter().chain(std::iter::repeat(""));
        let named = header.names.iter().zip(cells).filter(|(name, _)| !name.is_empty());
        let row: Map<_, _> = named.map(|(name, cell)| (name.clone(), Value::from(cell))).collect();
        each(Row { line: Some(line), value: row.into() })?;
    }
    Ok(())
}

fn check_columns(file: &str, header: &Header, wanted: Wanted<'_>) -> Result<()> {
    let found = header.names.iter().filter(|name| !name.is_empty()).map(String::as_str);
    let listed = found.clone().collect::<Vec<_>>().join(", ");
    let used: Vec<_> = match wanted {
        Wanted::Tasks if header.hits(wanted) == 0 => {
            bail!(
                "{file} has no `task` column, only: {listed}. Add one, or use the rows as data with --template."
            )
        }
        Wanted::Tasks => found.clone().collect(),
        Wanted::Columns(columns) => columns.iter().map(String::as_str).collect(),
    };
    for column in used {
        match header.count(column) {
            0 => bail!(
                "the template's {{{column}}} matches no column of {file}, which has: {listed}.{} For the text itself, write {{{{{column}}}}}.",
                suggest(column, found)
            ),
            1 => {}
            _ => bail!("{file} has several columns called `{column}`; rename all but one"),
        }
    }
    Ok(())
}

/// The line of a cell whose opening quote is never closed, or closed in the middle of the cell.
/// The parser would accept both, and silently swallow rows or quotes.
fn broken_quote(text: &str, separator: u8) -> Option<usize> {
    let bytes = text.as_bytes();
    let ends_cell = |byte: Option<&u8>| {
        byte.is_none_or(|byte| *byte == separator || matches!(byte, b'\n' | b'\r'))
    };
    let mut quotes = memchr::memchr_iter(b'"', bytes);
    while let Some(open) = quotes.next() {
        if !ends_cell(open.checked_sub(1).and_then(|before| bytes.get(before))) {
            continue;
        }
        let closed = loop {
            match quotes.next() {
                Some(at) if bytes.get(at + 1) == Some(&b'"') => drop(quotes.next()),
                Some(at) => break ends_cell(bytes[at + 1..].iter().find(|byte| **byte != b' ')),
                None => break false,
            }
        };
        if !closed {
            return Some(text[..open].matches('\n').count() + 1);
        }
    }
    None
}
