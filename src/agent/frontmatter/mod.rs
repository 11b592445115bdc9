//! Splits an agent file into its keys and its body.

mod entries;

use std::borrow::Cow;

use serde_json::Value;

use super::AgentError;

const MAX_HEADER_BYTES: usize = 256 * 1024;

#[derive(Debug)]
pub(crate) struct Frontmatter {
    pub(crate) keys: Vec<(String, Value)>,
    pub(crate) body: String,
    /// Whether a tool that takes only regular, valid YAML frontmatter reads it too.
    pub(crate) strict: bool,
}

/// `None` for a file that has no frontmatter.
pub(crate) fn parse(text: &str) -> Result<Option<Frontmatter>, AgentError> {
    let text = unix_newlines(text);
    let start = text.len() - after_comments(&text).len();
    let line_start = text[..start].rfind('\n').map_or(0, |at| at + 1);
    let opening = text[start..].lines().next().unwrap_or_default();
    if !is_fence(opening) {
        return Ok(None);
    }
    let opening_line = text[..start].matches('\n').count() + 1;
    let rest = dedent(&text[start + opening.len()..], &text[line_start..start]);
    let rest = rest.strip_prefix('\n').unwrap_or(&rest);

    let mut header_end = 0;
    let closing = rest.split_inclusive('\n').find(|line| {
        let found = is_fence(line);
        header_end += if found { 0 } else { line.len() };
        found
    });
    let closing = closing.ok_or_else(|| {
        AgentError::new(
            opening_line,
            "the frontmatter is never closed; end it with a line of `---`",
        )
    })?;
    if header_end > MAX_HEADER_BYTES {
        let message = "the frontmatter is over the limit of 256 KiB; move long text into the body";
        return Err(AgentError::new(opening_line, message));
    }
    let (keys, valid) = entries::read(&rest[..header_end], opening_line + 1)?;
    Ok(Some(Frontmatter {
        keys,
        body: rest[header_end + closing.len()..].trim().to_owned(),
        strict: valid && start == 0 && closing.trim_end() == "---",
    }))
}

/// The text of a file that has frontmatter, with `name_line` in place of its `name`.
pub(crate) fn with_name(text: &str, name_line: &str) -> String {
    let text = unix_newlines(text);
    let indent = text
        .lines()
        .find(|line| !line.trim().is_empty())
        .map_or("", |line| &line[..line.len() - line.trim_start().len()]);
    let text = dedent(&text, indent);
    let mut lines = after_comments(&text).split_inclusive('\n').skip(1).peekable();
    let mut renamed = format!("---\n{name_line}");
    while let Some(line) = lines.next_if(|line| !is_fence(line)) {
        if line.split_once(':').is_some_and(|(key, _)| key.trim_end().eq_ignore_ascii_case("name"))
        {
            while lines.next_if(|more| more.starts_with([' ', '\t'])).is_some() {}
        } else {
            renamed += line;
        }
    }
    renamed.extend(lines);
    renamed
}

/// The text from its opening fence on, if only comments stand before that, or else all of it.
fn after_comments(text: &str) -> &str {
    let whole = text.trim_start();
    let mut rest = whole;
    loop {
        let end = match rest.strip_prefix("<!--") {
            Some(comment) => comment.split_once("-->"),
            None => {
                rest.split_once('\n').filter(|_| rest.starts_with('#') || rest.starts_with("//"))
            }
        };
        let Some((_, after)) = end else { break };
        rest = after.trim_start();
    }
    // In a document, a heading may be followed by a rule and then by prose.
    let mut lines = rest.lines().filter(|line| !line.trim().is_empty());
    let is_header = rest.len() < whole.len()
        && lines.next().is_some_and(is_fence)
        && lines.next().is_some_and(entries::starts_with_known_key);
    if is_header { rest } else { whole }
}

/// The number of the first line that would restrict an agent, in a file without frontmatter.
pub(crate) fn stray_restriction(text: &str) -> Option<usize> {
    text.lines().position(entries::starts_with_restriction).map(|index| index + 1)
}

fn is_fence(line: &str) -> bool {
    line.starts_with("---") && line.trim_end().bytes().all(|byte| byte == b'-')
}

fn unix_newlines(text: &str) -> Cow<'_, str> {
    match memchr::memchr(b'\r', text.as_bytes()) {
        None => text.into(),
        Some(_) if text.contains('\n') => text.replace("\r\n", "\n").into(),
        Some(_) => text.replace('\r', "\n").into(),
    }
}

fn dedent<'a>(text: &'a str, indent: &str) -> Cow<'a, str> {
    if indent.is_empty() {
        return text.into();
    }
    text.split_inclusive('\n').map(|line| line.strip_prefix(indent).unwrap_or(line)).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;

    use crate::agent::Agent;

    proptest! {
        #![proptest_config(crate::support::seeded())]

        #[test]
        fn a_tool_list_is_never_lost(
            before in "[a-c:'\"\\[\\]{}#&*|>é \t\n-]{0,30}",
            after in "[a-c:'\"\\[\\]{}#&*|>é \t\n-]{0,30}",
        ) {
            let text = format!("---\ndescription: {before}\ntools: Read\ncolor: {after}\n---\nBody");
            prop_assume!(!before.contains("\n---"));
            if let Ok(agent) = Agent::parse(&text, Path::new("a.md")) {
                prop_assert_eq!(agent.unwrap().tools, Some(vec!["Read".to_owned()]));
            }
        }

        #[test]
        fn free_text_is_kept_as_typed(description in "[a-z][a-z:'\",#{\\[ ]{0,40}[a-z]", windows: bool) {
            let text = format!("---\nname: a\ndescription: {description}x\nmodel: haiku\n---\nOne\nTwo\n");
            let text = if windows { text.replace('\n', "\r\n") } else { text };
            let agent = Agent::parse(&text, Path::new("a.md")).unwrap().unwrap();
            prop_assert_eq!(agent.description, description + "x");
            prop_assert_eq!(agent.settings.model.as_deref(), Some("haiku"));
            prop_assert_eq!(agent.prompt, "One\nTwo");
        }
    }
}
