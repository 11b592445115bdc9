//! Keeps foreign text from acting on a terminal or on a CI system that reads the log.

use std::borrow::Cow;

/// Azure Pipelines, older GitHub runners and `TeamCity` obey these anywhere in a line.
const LOG_COMMANDS: [&str; 3] = ["##[", "##vso[", "##teamcity["];

/// Shows control characters as symbols. Line breaks and tabs stay.
pub(crate) fn text(text: &str) -> Cow<'_, str> {
    let acts = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t'))
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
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
        let mut line = line.to_owned();
        for (at, _) in line.clone().rmatch_indices("##") {
            let starts = |command: &&str| {
                line.get(at..at + command.len())
                    .is_some_and(|found| found.eq_ignore_ascii_case(command))
            };
            if LOG_COMMANDS.iter().any(starts) {
                line.insert(at + 1, ' ');
            }
        }
        if line.trim_start().starts_with("::") { line.replacen("::", ": :", 1) } else { line }
    };
    output.split_inclusive('\n').map(defuse).collect()
}
