//! Answers on stdout: byte for byte in a pipe, and rendered on a terminal.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};

use super::console::{self, Painter, STRONG};
use super::{harmless, markdown};
use crate::model::{StepKind, TaskResult};
use crate::process::terminal_size;
use crate::store::Stored;

/// The line above an answer that is one of several.
pub(crate) fn header(result: &TaskResult) -> String {
    let about = result.description.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
    harmless::for_log(&harmless::line(&format!(
        "─── [{}] {}{about}",
        result.id,
        result.agent_name()
    )))
    .into_owned()
}

/// An agent's markdown for the terminal on stdout.
pub(crate) fn rendered(answer: &str) -> String {
    let columns = terminal_size(io::stdout()).map_or(usize::MAX, |(columns, _)| columns);
    markdown::render(answer, Painter::stdout(), columns)
}

/// A task without an answer prints nothing.
pub(crate) fn print(stored: &Stored, headed: bool) -> Result<()> {
    let result = stored.load().context("cannot read an answer back")?;
    if !result.has_answer() {
        return Ok(());
    }
    let painter = Painter::stdout();
    console::write(|out| {
        if headed {
            writeln!(out, "{}", painter.paint(STRONG, &header(&result)))?;
        }
        if result.kind == StepKind::Run {
            let is_open = !result.output.is_empty() && !result.output.ends_with('\n');
            let text = if io::stdout().is_terminal() {
                harmless::text(&result.output)
            } else {
                (&*result.output).into()
            };
            return write!(out, "{text}{}", if is_open { "\n" } else { "" });
        }
        if io::stdout().is_terminal() {
            writeln!(out, "{}", rendered(&result.output))?;
            return if headed { writeln!(out) } else { Ok(()) };
        }
        writeln!(out, "{}", result.output)
    })
}
