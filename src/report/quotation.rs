//! An agent's markdown, written anew as a block quote that has no link, image, tag or mention.

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::harmless;
use super::markdown::{is_dunder, is_json};
use crate::support::text::fenced;

/// Deeper quotes and lists are shown as code.
const MAX_DEPTH: usize = 16;

/// `None` for text that is better shown as code.
pub(super) fn render(markdown: &str) -> Option<String> {
    let parser = Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter();
    let events = parser.map(|(event, span)| match event {
        _ if is_dunder(&event, &markdown[span]) => Event::Text("__".into()),
        other => other,
    });
    let text = (!is_json(markdown)).then(|| content(&mut events.into_iter(), 0))??;
    Some(indented(text.trim(), "> ", "> "))
}

/// Text that means nothing to markdown or to GitHub.
pub(super) fn escape(text: &str) -> String {
    let escape = |c: char| match c {
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' | '@' | '!' => format!("\\{c}"),
        _ => c.to_string(),
    };
    harmless::line(text).chars().map(escape).collect()
}

type Events<'a, 'e> = &'a mut dyn Iterator<Item = Event<'e>>;

/// All up to the end of the element that is open.
fn content(events: Events<'_, '_>, depth: usize) -> Option<String> {
    let mut text = String::new();
    while let Some(event) = events.next() {
        let piece = match event {
            Event::End(_) => break,
            Event::Start(_) if depth > MAX_DEPTH => return None,
            Event::Start(tag) => element(tag, events, depth + 1)?,
            // Next to a backtick, or with a cell's border in it, it would end somewhere else.
            Event::Code(code) if !code.contains(['`', '|']) && !text.ends_with('`') => {
                format!("`{}`", harmless::line(&code))
            }
            Event::Text(words) | Event::Code(words) | Event::InlineHtml(words) => escape(&words),
            Event::SoftBreak | Event::HardBreak => "  \n".to_owned(),
            Event::Rule => block("---"),
            _ => String::new(),
        };
        let has_gap = text.is_empty() || text.ends_with("\n\n");
        text += if has_gap { piece.trim_start_matches('\n') } else { &piece };
    }
    Some(text)
}

fn element(tag: Tag<'_>, events: Events<'_, '_>, depth: usize) -> Option<String> {
    Some(match tag {
        Tag::CodeBlock(_) | Tag::HtmlBlock => {
            let lines = events.map_while(|event| match event {
                Event::Text(line) | Event::Html(line) => Some(line.into_string()),
                _ => None,
            });
            block(&fenced(&harmless::text(&lines.collect::<String>())))
        }
        Tag::List(first) => {
            let mut items = Vec::new();
            while let Some(Event::Start(_)) = events.next() {
                let number = first.map(|first| first + items.len() as u64);
                let marker =
                    number.map_or("- ".to_owned(), |it| format!("{}. ", it % 1_000_000_000));
                items.push(indented(
                    content(events, depth)?.trim(),
                    &marker,
                    &" ".repeat(marker.len()),
                ));
            }
            block(&items.join("\n"))
        }
        _ => {
            let text = content(events, depth)?;
            match tag {
                // The report's own headings stay above those of an answer.
                Tag::Heading { .. } => block(&format!("#### {}", text.replace('\n', ""))),
                Tag::BlockQuote(_) => block(&indented(text.trim(), "> ", "> ")),
                Tag::Strong => format!("**{text}**"),
                Tag::Emphasis => format!("*{text}*"),
                Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => match escape(&dest_url)
                {
                    address if address == text => text,
                    address => format!("{text} ({address})"),
                },
                Tag::TableCell => format!("| {text} "),
                Tag::TableRow => format!("{text}|\n"),
                Tag::TableHead => {
                    let cells = text.matches("| ").count() - text.matches("\\| ").count();
                    format!("{text}|\n{}|\n", "|---".repeat(cells))
                }
                _ => block(text.trim()),
            }
        }
    })
}

fn block(text: &str) -> String {
    format!("\n\n{text}\n\n")
}

fn indented(text: &str, first: &str, rest: &str) -> String {
    first.to_owned() + &text.replace('\n', &format!("\n{rest}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::TagEnd;

    use super::*;
    use crate::support::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn nothing_acts_or_leaves_the_quote(markdown in r"(<|>|> |img |\n|\n\n|\r|\t|    |!|\[|\]|\(|\)|:|x|`|```|~~~|\||-|- |\|-\|\n|&lt;|&#10;|# |1\. |\*|\\|=| |<b>|!\[x\]\(y\)){0,50}") {
            let page = render(&markdown).unwrap_or_default();
            prop_assert!(page.lines().all(|line| line.starts_with("> ")) && !page.contains('\r'), "{page}");
            for event in Parser::new_ext(&page, Options::ENABLE_TABLES) {
                let is_link = matches!(event, Event::End(TagEnd::Link | TagEnd::Image));
                prop_assert!(!is_link && !matches!(event, Event::Html(_) | Event::InlineHtml(_)), "{page}");
            }
        }
    }
}
