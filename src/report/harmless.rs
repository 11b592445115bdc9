//! Keeps foreign text from acting on a terminal or on a CI system that reads the log.

use std::borrow::Cow;
use std::io::{self, Write};

/// Azure Pipelines, older GitHub runners and `TeamCity` obey these anywhere in a line.
const LOG_COMMANDS: [&str; 3] = ["##[", "##vso[", "##teamcity["];

fn acts(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t'))
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn starts_log_command(text: &str) -> bool {
    let starts = |command: &&str| {
        text.get(..command.len()).is_some_and(|found| found.eq_ignore_ascii_case(command))
    };
    LOG_COMMANDS.iter().any(starts)
}

/// Shows control characters as symbols. Line breaks and tabs stay.
pub(crate) fn text(text: &str) -> Cow<'_, str> {
    if !text.contains(acts) {
        return text.into();
    }
    let symbol = |c: char| match c {
        '\0'..' ' if acts(c) => {
            char::from_u32(0x2400 + u32::from(c)).unwrap_or(char::REPLACEMENT_CHARACTER)
        }
        _ if acts(c) => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.replace("\r\n", "\n").chars().map(symbol).collect()
}

/// Harmless text on one line.
pub(crate) fn line(foreign: &str) -> String {
    text(foreign).replace(['\n', '\t', '\u{2028}', '\u{2029}'], " ")
}

/// Breaks up whatever a CI system would take for a command.
pub(crate) fn for_log(output: &str) -> Cow<'_, str> {
    if !output.contains("##") && !output.contains("::") {
        return output.into();
    }
    let defuse = |line: &str| {
        let spaced =
            |(at, c): (usize, char)| [Some(c), starts_log_command(&line[at..]).then_some(' ')];
        let line: String = line.char_indices().flat_map(spaced).flatten().collect();
        if line.trim_start().starts_with("::") { line.replacen("::", ": :", 1) } else { line }
    };
    output.split_inclusive('\n').map(defuse).collect()
}

/// Takes JSON, and spells what would act as an escape. Every string keeps its value.
///
/// The serialiser writes each stretch of a string between its own escapes in one call.
pub(super) struct Json<'a>(pub(super) &'a mut dyn Write);

impl Write for Json<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = std::str::from_utf8(bytes).map_err(io::Error::other)?;
        let mut written = 0;
        for (at, c) in text.char_indices() {
            if acts(c) || (c == '#' && starts_log_command(&text[at..])) {
                write!(self.0, "{}\\u{:04x}", &text[written..at], u32::from(c))?;
                written = at + c.len_utf8();
            }
        }
        self.0.write_all(&bytes[written..]).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
