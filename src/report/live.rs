//! The lines at the bottom of the terminal that are drawn again and again.
//!
//! It changes no mode of the terminal and never hides the cursor, so no way of dying can leave
//! the terminal broken.

use std::io::{self, IsTerminal, Write};

use unicode_width::UnicodeWidthStr;

use super::table::fit;
use crate::process::{echoed_bytes, terminal_size};
use crate::support::text::variable;

/// How often a key can repeat between two drawings.
const MAX_REPEATS: usize = 5;

pub(super) struct Live {
    /// The width of each line that is on the screen.
    drawn: Vec<usize>,
    entered: Entered,
}

impl Live {
    pub(super) fn open() -> Option<Self> {
        let can_draw =
            io::stderr().is_terminal() && variable("TERM").is_none_or(|name| name != "dumb");
        // The debug log's lines would be drawn over.
        (can_draw && !super::debug::is_on())
            .then(|| Self { drawn: Vec::new(), entered: Entered::default() })
    }

    /// Columns and rows.
    pub(super) fn size() -> (usize, usize) {
        terminal_size(io::stderr()).unwrap_or((80, 24))
    }

    /// Replaces the live lines with `above`, which stays, and then `lines`.
    pub(super) fn draw(&mut self, above: &str, lines: &[String]) {
        let (columns, _) = Self::size();
        // A terminal that was made narrower has wrapped the old lines.
        let rows: usize = self.drawn.drain(..).map(|width| width.div_ceil(columns).max(1)).sum();
        let up = rows + self.entered.rows(echoed_bytes(io::stderr()), above.is_empty());
        // The space is for tmux, which adds the screen to its history if that is erased from its corner.
        let mut text = if rows > 0 { format!("\r\x1b[{up}A \x1b[J\x08") } else { String::new() };
        text += &super::console::for_stderr(above);
        for line in lines {
            let line = fit(line, columns - 1);
            self.drawn.push(line.width());
            text += &line;
            text.push('\n');
        }
        let _ = io::stderr().write_all(text.as_bytes());
    }

    /// Something else has written below the lines, so they can no longer be erased.
    pub(super) fn abandon(&mut self) {
        self.drawn.clear();
    }
}

/// Tells how far Enter has moved the cursor. What was typed is left for the shell, so only its length
/// is known. It is one line, unless more comes at once, which means that the key is being held down.
#[derive(Default)]
struct Entered {
    bytes: usize,
    /// If something came before the last drawing, how many more rows it may have been.
    doubtful: Option<usize>,
}

impl Entered {
    /// Rows that were missed can be erased later only if nothing that stays is written below them.
    fn rows(&mut self, bytes: usize, can_make_up: bool) -> usize {
        let new = bytes.saturating_sub(std::mem::replace(&mut self.bytes, bytes));
        let missed = self.doubtful.take().filter(|_| (1..=MAX_REPEATS).contains(&new));
        let is_doubtful = missed.is_none() && can_make_up && new <= MAX_REPEATS;
        self.doubtful = new.checked_sub(1).map(|more| if is_doubtful { more } else { 0 });
        missed.map_or(new.min(1), |missed| missed + new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typed_line_is_one_row_and_a_held_key_is_many() {
        let mut entered = Entered::default();
        let rows = [0, 1, 1, 4, 4, 7, 10, 11, 11].map(|bytes| entered.rows(bytes, true));
        assert_eq!(rows, [0, 1, 0, 1, 0, 1, 5, 1, 0]);
    }
}
