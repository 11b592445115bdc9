//! Aligned columns.

use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

use super::harmless;
use crate::process::terminal_size;

/// A wider cell pushes its own row out rather than every row.
const WIDEST_COLUMN: usize = 40;

/// `text` in at most `columns` columns.
pub(super) fn fit(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }
    format!(
        "{}{}",
        text.unicode_truncate(columns.saturating_sub(1)).0,
        if columns > 0 { "…" } else { "" }
    )
}

/// The same, but the start gives way.
pub(super) fn fit_end(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }
    format!("…{}", text.unicode_truncate_start(columns.saturating_sub(1)).0)
}

/// A line for each row. A column with nothing in it takes no room.
pub(super) fn align(rows: &[impl AsRef<[String]>]) -> impl Iterator<Item = String> {
    let width = |column: usize| {
        let widths = rows.iter().filter_map(|row| Some(row.as_ref().get(column)?.width()));
        widths.filter(|width| *width <= WIDEST_COLUMN).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, |row| row.as_ref().len())).map(width).collect();
    rows.iter().map(move |row| {
        let mut line = String::new();
        for (cell, width) in row
            .as_ref()
            .iter()
            .zip(widths.iter().copied())
            .filter(|(cell, width)| *width > 0 || !cell.is_empty())
        {
            line += cell;
            line.extend(std::iter::repeat_n(' ', width.saturating_sub(cell.width()) + 2));
        }
        line.trim_end().to_owned()
    })
}

/// On a terminal, each row is cut to its width.
pub(crate) fn render<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| harmless::line(&cell))).collect();
    let columns = terminal_size(std::io::stdout()).map_or(usize::MAX, |(columns, _)| columns);
    align(&rows).map(|line| fit(&line, columns) + "\n").collect()
}

/// A name and its value, which may have several lines.
pub(crate) fn field(name: &str, value: &str) -> String {
    let mut label = format!("{name}:");
    let line =
        |line| format!("  {:<12} {line}", std::mem::take(&mut label)).trim_end().to_owned() + "\n";
    harmless::text(value).trim_end().split('\n').map(line).collect()
}
