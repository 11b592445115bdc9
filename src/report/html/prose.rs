//! An agent's markdown as HTML that has no link, no image and none of the agent's own tags.

use pulldown_cmark::{
    Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd, html,
};

use crate::report::harmless;
use crate::report::markdown::{is_dunder, is_json};

pub(super) fn render(markdown: &str) -> String {
    let (mut events, mut links) = (Vec::new(), Vec::new());
    let text = |text: &str| Event::Text(harmless::text(text).into_owned().into());
    let code = || Event::Start(Tag::CodeBlock(CodeBlockKind::Indented));
    for (event, span) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
        let source = &markdown[span];
        events.push(match event {
            _ if is_dunder(&event, source) => text("__"),
            // An entity such as `&#8238;` is harmful only once it is decoded.
            Event::Text(words) | Event::Html(words) | Event::InlineHtml(words) => text(&words),
            Event::Code(words) => Event::Code(harmless::line(&words).into()),
            Event::SoftBreak => Event::HardBreak,
            Event::Start(Tag::CodeBlock(_) | Tag::HtmlBlock) => code(),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
            // The page's own headings stay above those of an answer.
            Event::Start(Tag::Heading { .. }) => Event::Start(Tag::Heading {
                level: HeadingLevel::H4,
                id: None,
                classes: Vec::new(),
                attrs: Vec::new(),
            }),
            Event::End(TagEnd::Heading(_)) => Event::End(TagEnd::Heading(HeadingLevel::H4)),
            // It would be an inline style, which the policy forbids.
            Event::Start(Tag::Table(columns)) => {
                Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))
            }
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                links.push(Some(dest_url).filter(|_| !source.starts_with('<')));
                continue;
            }
            Event::End(TagEnd::Link | TagEnd::Image) => text(
                &links.pop().flatten().map(|address| format!(" ({address})")).unwrap_or_default(),
            ),
            plain => plain,
        });
    }
    if is_json(markdown) {
        events = vec![code(), text(markdown), Event::End(TagEnd::CodeBlock)];
    }
    let mut page = String::new();
    html::push_html(&mut page, events.into_iter());
    page
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::support::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn only_plain_tags_come_out(markdown in r#"(<|>|script|img |a |\n|\n\n|!|\[|\]|\(|\)|:|http://x|"|`|```|\||-|:-:|&lt;|# |1\. |3\. |\*|=| ){0,60}"#) {
            let page = render(&markdown);
            let known = "p h4 pre code em strong br hr ul ol li blockquote table thead tbody tr th td";
            for tag in page.split('<').skip(1).map(|rest| rest.split('>').next().unwrap()) {
                let name = tag.trim_matches(['/', ' ']);
                let is_numbered = name.strip_prefix("ol start=\"").is_some_and(|it| it.trim_end_matches('"').parse::<u32>().is_ok());
                prop_assert!(is_numbered || known.split(' ').any(|it| it == name), "{page}");
            }
        }
    }
}
