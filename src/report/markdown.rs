//! Renders markdown for a terminal. It keeps the author's line breaks and drops no text.

use std::collections::HashMap;

use anstyle::Style;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use unicode_width::UnicodeWidthStr;

use super::console::{FAINT, Painter};
use super::harmless;
use super::wrap::{self, CODE};

/// Deeper quotes and lists are not indented further.
const MAX_INDENTS: usize = 16;

pub(super) fn render(markdown: &str, painter: Painter, columns: usize) -> String {
    if is_json(markdown) {
        return harmless::text(markdown).into_owned();
    }
    let mut page = Page {
        painter,
        text: String::new(),
        hangs: HashMap::new(),
        line_start: 0,
        is_verbatim: false,
        at_line_start: true,
        wants_gap: false,
        indents: Vec::new(),
        styles: Vec::new(),
        lists: Vec::new(),
        links: Vec::new(),
        table: None,
    };
    let options = Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS;
    for (event, span) in Parser::new_ext(markdown, options).into_offset_iter() {
        if is_dunder(&event, &markdown[span]) { page.write("__") } else { page.event(event) }
    }
    let mut start = 0;
    let fit = |line: &str| {
        let hang = page.hangs.get(&start);
        start += line.len() + 1;
        hang.map_or_else(|| line.to_owned(), |indent| wrap::line(line, columns, indent))
    };
    page.text.trim_end().split('\n').map(fit).collect::<Vec<_>>().join("\n")
}

/// It would lose its backslashes and indentation as markdown.
pub(super) fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// `__init__` is a name far more often than it is emphasis.
pub(super) fn is_dunder(event: &Event<'_>, source: &str) -> bool {
    matches!(event, Event::Start(Tag::Strong) | Event::End(TagEnd::Strong))
        && source.starts_with('_')
}

struct Page {
    painter: Painter,
    text: String,
    /// The lines that may be broken, by where they start, each with the indent that it goes on with.
    hangs: HashMap<usize, String>,
    line_start: usize,
    /// In code or a table.
    is_verbatim: bool,
    at_line_start: bool,
    /// A blank line is due before the next text.
    wants_gap: bool,
    indents: Vec<String>,
    styles: Vec<Style>,
    /// The next number of each open list, if it is numbered.
    lists: Vec<Option<u64>>,
    /// The address of each open link, and where its text starts.
    links: Vec<(String, usize)>,
    table: Option<Vec<Vec<String>>>,
}

impl Page {
    fn event(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Code(code) if self.painter.0 => self.write_as(CODE, &code),
            Event::Code(code) => self.write(&format!("`{code}`")),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.write(&text),
            Event::SoftBreak | Event::HardBreak => self.write("\n"),
            Event::TaskListMarker(done) => self.write(if done { "[x] " } else { "[ ] " }),
            Event::Rule => {
                self.write_as(FAINT, "────────");
                self.end_block();
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        let style = self.styles.last().copied().unwrap_or_default();
        match tag {
            Tag::Heading { level, .. } => {
                self.styles.push(style.bold().underline());
                if !self.painter.0 {
                    self.write(&format!("{} ", "#".repeat(level as usize)));
                }
            }
            Tag::Strong => self.styles.push(style.bold()),
            Tag::Emphasis => self.styles.push(style.italic()),
            Tag::CodeBlock(_) => {
                self.end_line();
                self.is_verbatim = true;
                self.styles.push(CODE);
                self.indents.push("  ".to_owned());
            }
            Tag::BlockQuote(_) => {
                self.end_line();
                self.open_gap();
                self.indents.push("│ ".to_owned());
            }
            Tag::List(first) => {
                self.end_line();
                self.lists.push(first);
            }
            Tag::Item => {
                let marker = match self.lists.last_mut() {
                    Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
                    _ => "• ".to_owned(),
                };
                self.write(&marker);
                self.indents.push(" ".repeat(marker.width()));
                self.hangs.insert(self.line_start, self.indent());
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.into_string(), self.text.len()));
            }
            Tag::Table(_) => self.table = Some(Vec::new()),
            Tag::TableHead | Tag::TableRow => {
                self.table.iter_mut().for_each(|rows| rows.push(Vec::new()));
            }
            Tag::TableCell => self
                .table
                .iter_mut()
                .filter_map(|rows| rows.last_mut())
                .for_each(|row| row.push(String::new())),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        if matches!(tag, TagEnd::Heading(_) | TagEnd::Strong | TagEnd::Emphasis | TagEnd::CodeBlock)
        {
            self.styles.pop();
        }
        if matches!(tag, TagEnd::CodeBlock | TagEnd::BlockQuote(_) | TagEnd::Item) {
            self.indents.pop();
        }
        match tag {
            TagEnd::Paragraph
            | TagEnd::Heading(_)
            | TagEnd::CodeBlock
            | TagEnd::BlockQuote(_)
            | TagEnd::HtmlBlock => self.end_block(),
            TagEnd::Item => self.end_line(),
            TagEnd::List(_) => {
                self.lists.pop();
                self.wants_gap |= self.lists.is_empty();
            }
            TagEnd::Link | TagEnd::Image => {
                if let Some((address, _)) = self
                    .links
                    .pop()
                    .filter(|(address, start)| !self.text[*start..].contains(address))
                {
                    self.write_as(FAINT, &format!(" ({address})"));
                }
            }
            TagEnd::Table => self.write_table(),
            _ => {}
        }
    }

    fn write_table(&mut self) {
        let rows = self.table.take().unwrap_or_default();
        self.is_verbatim = true;
        let width = |column: usize| {
            rows.iter()
                .filter_map(|row| row.get(column))
                .map(|cell| cell.width().min(60))
                .max()
                .unwrap_or(0)
        };
        let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
        for (index, row) in rows.iter().enumerate() {
            let cells: Vec<_> = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| {
                    format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width())))
                })
                .collect();
            self.write_as(
                if index == 0 { Style::new().bold() } else { Style::new() },
                cells.join(" │ ").trim_end(),
            );
            self.end_line();
        }
        self.end_block();
    }

    fn write_as(&mut self, style: Style, text: &str) {
        self.styles.push(style);
        self.write(text);
        self.styles.pop();
    }

    /// Text is made harmless here and not before, since an entity such as `&#27;` decodes to ESC.
    fn write(&mut self, text: &str) {
        let text = harmless::text(text);
        if let Some(cell) = self.table.as_mut().and_then(|rows| rows.last_mut()?.last_mut()) {
            return cell.push_str(&text);
        }
        self.open_gap();
        for line in text.split_inclusive('\n') {
            if self.at_line_start {
                let indent = self.indent();
                self.line_start = self.text.len();
                self.text += &indent;
                self.hangs.extend((!self.is_verbatim).then_some((self.line_start, indent)));
            }
            self.text += &self.painter.paint(
                self.styles.last().copied().unwrap_or_default(),
                line.trim_end_matches('\n'),
            );
            self.at_line_start = line.ends_with('\n');
            self.text.extend(self.at_line_start.then_some('\n'));
        }
    }

    fn indent(&self) -> String {
        self.indents.iter().take(MAX_INDENTS).map(String::as_str).collect()
    }

    fn open_gap(&mut self) {
        if std::mem::take(&mut self.wants_gap) {
            self.text.push('\n');
        }
    }

    fn end_line(&mut self) {
        if !std::mem::replace(&mut self.at_line_start, true) {
            self.text.push('\n');
        }
    }

    fn end_block(&mut self) {
        self.end_line();
        (self.wants_gap, self.is_verbatim) = (true, false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_structure_and_defuses_escapes() {
        let source = "# Title\n\nSee __init__ and [docs](http://d), `x` &#27;[2J \x1b[2J\n\n1. one\n   - deep\n2. two\n\n```\na *b*\n```\n\n|a|bb|\n|-|-|\n|ccc|d|";
        let expected = "# Title\n\nSee __init__ and docs (http://d), `x` ␛[2J ␛[2J\n\n1. one\n   • deep\n2. two\n\n  a *b*\n\na   │ bb\nccc │ d";
        assert_eq!(render(source, Painter::PLAIN, 80), expected);
    }

    #[test]
    fn breaks_prose_between_words_and_leaves_code_whole() {
        let source = "one two three four\n\n- five six seven eight\n\n> nine ten eleven\n\n```\nlet sum = one + two;\n```";
        let expected = "one two three\nfour\n\n• five six\n  seven eight\n\n│ nine ten\n│ eleven\n\n  let sum = one + two;";
        assert_eq!(render(source, Painter::PLAIN, 14), expected);
    }
}
