//! The one way to read the YAML that users write: within limits, and as it was typed.

mod error;
mod events;
mod node;
mod scalar;

use std::collections::HashMap;
use std::rc::Rc;

use indexmap::IndexMap;

pub(crate) use error::SyntaxError;
pub(crate) use node::Node;
pub(crate) use scalar::Scalar;

use super::text::shorten;
use error::{error, over_limit};
use events::{Event, Events, Kind};
use node::Content;

const MAX_DEPTH: usize = 128;
/// How many times its own size aliases may add to a file of settings.
const MAX_GROWTH: usize = 100;
/// What a value counts for beside its text, so that empty ones are not free.
const NODE_BYTES: usize = 32;

#[derive(Clone, Copy)]
pub(crate) struct Rules {
    /// How many bytes aliases may add.
    pub(crate) growth: usize,
    /// The last of a repeated key wins. Otherwise it is an error.
    pub(crate) repeats: bool,
}

impl Rules {
    pub(crate) fn for_settings(text: &str) -> Self {
        Self { growth: text.len() * MAX_GROWTH, repeats: false }
    }
}

pub(crate) fn parse(text: &str, rules: Rules) -> Result<Node, SyntaxError> {
    let mut reader =
        Reader { events: Events::new(text), anchors: HashMap::new(), rules, position: 0 };
    let root = reader.next(0)?.map_or_else(Node::empty, |sized| sized.node);
    while let Some(Sized { node, .. }) = reader.next(0)? {
        if !node.is_null() {
            return Err(error(node.line, "a second document starts here; remove the `---` above"));
        }
    }
    Ok(root)
}

/// A node and its measures once its aliases are spelt out, which they are not until it is used.
#[derive(Clone)]
struct Sized {
    node: Node,
    bytes: usize,
    depth: usize,
}

struct Reader<'a> {
    events: Events<'a>,
    anchors: HashMap<String, Sized>,
    rules: Rules,
    /// Where the last event ends.
    position: usize,
}

impl Reader<'_> {
    /// The next value inside `level` lists and maps, or `None` at the end of the innermost.
    fn next(&mut self, level: usize) -> Result<Option<Sized>, SyntaxError> {
        let Event { line, span, anchor, tag, kind } = self.events.next()?;
        self.position = span.end;
        let tag = tag.as_deref().map(|tag| tag.strip_prefix("tag:yaml.org,2002:"));
        let (mut bytes, mut depth) = (NODE_BYTES, 0);
        let content = match kind {
            _ if tag == Some(None) => {
                return Err(error(line, "a value that starts with `!` must be in quotes"));
            }
            Kind::End => return Ok(None),
            Kind::Alias(name) => return self.alias(&name, line, level).map(Some),
            Kind::Plain { text, after } if tag != Some(Some("str")) => {
                let tail = hash_tail(after).to_owned();
                bytes += text.len() + tail.len();
                Content::Plain { text, tail }
            }
            Kind::Plain { text, .. } | Kind::Quoted(text) => {
                bytes += text.len();
                Content::Quoted(text)
            }
            Kind::ListStart | Kind::MapStart => {
                check_depth(level + 1, line)?;
                let mut members = Vec::new();
                while let Some(member) = self.next(level + 1)? {
                    bytes += member.bytes;
                    depth = depth.max(member.depth);
                    members.push(member.node);
                }
                depth += 1;
                match kind {
                    Kind::MapStart => Content::Map(self.pair_up(&members)?),
                    _ => Content::List(members),
                }
            }
        };
        let (key_start, span) = (span.start, span.start..self.position);
        let sized =
            Sized { node: Node { line, key_start, span, content: Rc::new(content) }, bytes, depth };
        self.anchors.extend(anchor.map(|anchor| (anchor, sized.clone())));
        Ok(Some(sized))
    }

    fn alias(&mut self, name: &str, line: usize, level: usize) -> Result<Sized, SyntaxError> {
        let mut sized = self.anchors.get(name).cloned().ok_or_else(|| {
            let name = shorten(name, 80);
            error(line, format!("`*{name}` has no `&{name}` above it; put text with `*` in quotes"))
        })?;
        check_depth(level + sized.depth, line)?;
        self.rules.growth = self.rules.growth.checked_sub(sized.bytes).ok_or_else(|| {
            over_limit(
                line,
                "aliases make the file too large by this line; use fewer or shorter ones",
            )
        })?;
        sized.node.line = line;
        Ok(sized)
    }

    /// The entries of a map, with those that `<<` merges in.
    fn pair_up(&self, members: &[Node]) -> Result<IndexMap<String, Node>, SyntaxError> {
        let mut map = IndexMap::with_capacity(members.len() / 2);
        for [key, value] in members.as_chunks().0 {
            let (Content::Plain { text, .. } | Content::Quoted(text)) = &*key.content else {
                return Err(error(key.line, "a key must be text; put text with `{` in quotes"));
            };
            let value = Node { key_start: key.span.start, ..value.clone() };
            if map.insert(text.clone(), value).is_some() && !self.rules.repeats {
                let text = shorten(text, 80);
                return Err(error(key.line, format!("`{text}` is given twice; keep one")));
            }
        }
        let Some(merged) = map.shift_remove("<<") else { return Ok(map) };
        for source in merged.as_list().unwrap_or(std::slice::from_ref(&merged)) {
            let entries = source.as_map().ok_or_else(|| {
                error(source.line, "`<<` takes keys and values, as in `<<: *defaults`")
            })?;
            for (key, value) in entries {
                map.entry(key.clone()).or_insert_with(|| value.clone());
            }
        }
        Ok(map)
    }
}

fn check_depth(depth: usize, line: usize) -> Result<(), SyntaxError> {
    if depth > MAX_DEPTH {
        let message = format!("this is nested over {MAX_DEPTH} levels deep; close the brackets");
        return Err(over_limit(line, message));
    }
    Ok(())
}

/// The start of `after` that YAML takes for a comment and a person would not, such as ` #42 today`.
fn hash_tail(after: &str) -> &str {
    if !after.trim_start_matches([' ', '\t']).starts_with('#') {
        return "";
    }
    let line = after.split(['\n', '\r']).next().unwrap_or_default();
    let is_comment = |at: &usize| {
        line[..*at].ends_with([' ', '\t'])
            && line[*at..].trim_start_matches('#').chars().next().is_none_or(char::is_whitespace)
    };
    let comment = line.match_indices('#').map(|(at, _)| at).find(is_comment);
    line[..comment.unwrap_or(line.len())].trim_end()
}
