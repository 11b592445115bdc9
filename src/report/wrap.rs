//! Breaks long lines between words, where a terminal would break them anywhere.

use anstream::adapter::strip_str;
use anstyle::{AnsiColor, Style};
use textwrap::core::{Word, display_width};
use textwrap::{Options, WordSeparator, WordSplitter};

/// Text in this style is kept on one line, as is text in backticks, so that it can be copied.
pub(super) const CODE: Style = AnsiColor::Cyan.on_default();

/// `indent` starts each further line. A word that is too long is left to the terminal.
pub(super) fn line(text: &str, columns: usize, indent: &str) -> String {
    if display_width(text) <= columns || display_width(indent) > columns / 2 {
        return text.to_owned();
    }
    let options = Options::new(columns)
        .subsequent_indent(indent)
        .break_words(false)
        .word_splitter(WordSplitter::NoHyphenation)
        .word_separator(WordSeparator::Custom(words));
    textwrap::fill(text, options)
}

/// Each whole line of a message, with a hanging indent. A question and a command stay as they are.
pub(super) fn message(text: &str, columns: usize) -> String {
    let wrap = |whole: &str| {
        let plain = strip_str(whole).to_string();
        let words = plain.trim_start_matches(' ');
        let Some(text) = whole.strip_suffix('\n').filter(|_| !words.starts_with("subagent "))
        else {
            return whole.to_owned();
        };
        line(text, columns, &hang(&plain, columns)) + "\n"
    };
    text.split_inclusive('\n').map(wrap).collect()
}

/// A quotation goes on behind its bar, and a row of a table below its last cell.
fn hang(line: &str, columns: usize) -> String {
    let words = line.trim_start_matches(' ');
    let margin = &line[..line.len() - words.len()];
    let is_cell = |(at, c): &(usize, char)| *c != ' ' && words[..*at].ends_with("  ");
    let cells = words
        .char_indices()
        .filter(is_cell)
        .map(|(at, _)| margin.len() + display_width(&words[..at]));
    match cells.take_while(|start| *start <= columns / 2).last() {
        Some(start) if words.starts_with("│ ") => format!("{:start$}", format!("{margin}│")),
        Some(start) => " ".repeat(start),
        None if words.starts_with("│ ") => format!("{margin}│ "),
        None => format!("{margin}  "),
    }
}

fn words(text: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let (opening, closing) = (CODE.to_string(), format!("{CODE:#}"));
    let has_pairs = text.matches('`').count().is_multiple_of(2);
    let (mut is_quoted, mut is_styled, mut is_begun) = (false, false, false);
    let (mut words, mut start) = (Vec::new(), 0);
    for (at, c) in text.char_indices() {
        if c != ' ' && text[..at].ends_with(' ') && is_begun && !is_quoted && !is_styled {
            words.push(Word::from(&text[start..at]));
            start = at;
        }
        is_begun |= c != ' ';
        is_quoted ^= c == '`' && has_pairs;
        is_styled =
            text[at..].starts_with(&opening) || (is_styled && !text[at..].starts_with(&closing));
    }
    Box::new(words.into_iter().chain([Word::from(&text[start..])]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn breaks_between_words_and_never_inside_a_command() {
        let long = "hint: see them with `subagent runs diff 2026`, or not\n  │ one two three four five six seven\nGo on? ";
        let wrapped = "hint: see them with\n  `subagent runs diff 2026`,\n  or not\n  │ one two three four five\n  │ six seven\nGo on? ";
        assert_eq!(message(long, 28), wrapped);
        assert_eq!(
            message("  cwd:  one two three four\n", 20),
            "  cwd:  one two\n        three four\n"
        );
        let styled = format!("run {CODE}cargo test --all{CODE:#} now");
        assert_eq!(line(&styled, 12, ""), styled.replace("run ", "run\n").replace(" now", "\nnow"));
    }
}
