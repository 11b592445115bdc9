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

/// On a terminal, each row is cut to its width.
pub(crate) fn render<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| harmless::line(&cell))).collect();
    let width = |column: usize| {
        rows.iter().map(|row| row[column].width()).filter(|width| *width <= WIDEST_COLUMN).max()
    };
    let widths: Vec<_> = (0..N - 1).map(|column| width(column).unwrap_or(0)).collect();
    let columns = terminal_size(std::io::stdout()).map(|(columns, _)| columns);
    let mut text = String::new();
    for row in &rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(&widths) {
            line += cell;
            line.extend(std::iter::repeat_n(' ', width.saturating_sub(cell.width()) + 2));
        }
        line += &row[N - 1];
        match columns {
            Some(columns) => text += &fit(line.trim_end(), columns),
            None => text += line.trim_end(),
        }
        text.push('\n');
    }
    text
}

/// A name and its value, which may have several lines.
pub(crate) fn field(name: &str, value: &str) -> String {
    let mut label = format!("{name}:");
    let line =
        |line| format!("  {:<12} {line}", std::mem::take(&mut label)).trim_end().to_owned() + "\n";
    harmless::text(value).trim_end().split('\n').map(line).collect()
}
