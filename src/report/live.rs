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
    /// What [`echoed_bytes`] gave when they were drawn, and whether that was more than before.
    echoed: usize,
    was_entered: bool,
}

impl Live {
    pub(super) fn open() -> Option<Self> {
        let can_draw =
            io::stderr().is_terminal() && variable("TERM").is_none_or(|name| name != "dumb");
        // The debug log's lines would be drawn over.
        (can_draw && !super::debug::is_on()).then(|| Self {
            drawn: Vec::new(),
            echoed: 0,
            was_entered: false,
        })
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
        let up = rows + self.rows_entered();
        let mut text = if rows > 0 { format!("\r\x1b[{up}A\x1b[J") } else { String::new() };
        text += &super::console::for_stderr(above);
        for line in lines {
            let line = fit(line, columns - 1);
            self.drawn.push(line.width());
            text += &line;
            text.push('\n');
        }
        let _ = io::stderr().write_all(text.as_bytes());
    }

    /// How far Enter has moved the cursor since the last drawing. What was typed is left for the
    /// shell, so only its length is known: it is one line, unless the key is being held down.
    fn rows_entered(&mut self) -> usize {
        let echoed = echoed_bytes(io::stderr());
        let bytes = echoed.saturating_sub(std::mem::replace(&mut self.echoed, echoed));
        let is_held = std::mem::replace(&mut self.was_entered, bytes > 0) && bytes <= MAX_REPEATS;
        if is_held { bytes } else { bytes.min(1) }
    }

    /// Something else has written below the lines, so they can no longer be erased.
    pub(super) fn abandon(&mut self) {
        self.drawn.clear();
    }
}
