//! An agent as a file for one tool, and what that tool will make of it.

use anyhow::Result;
use indexmap::IndexMap;

use super::catalog::Item;
use super::native;
use super::target::{Layout, Target};
use crate::config::Config;
use crate::support::text::some_of;

const COPILOT_DESCRIPTION_LIMIT: usize = 1024;

pub(super) struct Output {
    pub(super) name: String,
    pub(super) path: String,
    pub(super) content: Vec<u8>,
}

/// What the targets will make of the files, with the files that each thing holds for.
#[derive(Default)]
pub(super) struct Problems(IndexMap<String, Vec<String>>);

impl Problems {
    /// One for each cause. It names every file, since each may need mending.
    pub(super) fn warnings(self) -> impl Iterator<Item = String> {
        self.0.into_iter().map(|(problem, files)| format!("{}: {problem}", files.join(", ")))
    }
}

impl Target {
    pub(super) fn render(
        self,
        item: &Item,
        native: bool,
        config: &Config,
        found: &mut Problems,
    ) -> Result<Output> {
        let (content, problems) = if native && self != Self::Claude {
            let (text, lost) = native::render(self, item, config)?;
            (text.into_bytes(), lost)
        } else {
            let dropped =
                self.reason_to_drop(item).map(|reason| format!("will ignore it, since {reason}"));
            let misread = [lost_limit(item), unknown_tools(item)].into_iter().flatten();
            let misread = misread.filter(|_| self == Self::Claude);
            (item.bytes.clone(), dropped.into_iter().chain(misread).collect())
        };
        for problem in problems {
            found.0.entry(format!("{self} {problem}")).or_default().push(item.shown.clone());
        }
        let Layout { folder, ending } = self.layout(native);
        Ok(Output {
            name: item.name.clone(),
            path: format!("{folder}/{}{ending}", item.name),
            content,
        })
    }

    /// Why the tool would silently skip a verbatim copy.
    fn reason_to_drop(self, item: &Item) -> Option<&'static str> {
        let Some(header) = &item.header else {
            return Some("it has no frontmatter; add `name` and `description`");
        };
        let description = &item.agent.description;
        Some(match self {
            _ if std::str::from_utf8(&item.bytes).is_err() && item.bytes.contains(&0) => {
                "it is UTF-16; save it as UTF-8"
            }
            Self::Claude | Self::Gemini if !header.has_name => "it has no `name`; add one",
            Self::Claude | Self::Codex | Self::Gemini if description.is_empty() => {
                "it has no `description`; add one"
            }
            Self::Claude if item.agent.name.contains(':') || item.agent.name.starts_with('-') => {
                "its `name` has a colon or a leading hyphen; rename it"
            }
            Self::Claude | Self::Copilot if !header.strict => {
                "its frontmatter is not valid YAML; quote any value that holds a colon"
            }
            Self::Codex if !header.strict && description.contains('\n') => {
                "its unquoted description runs over several lines; quote it"
            }
            Self::Copilot if description.chars().count() > COPILOT_DESCRIPTION_LIMIT => {
                "its description is over 1,024 characters; shorten it"
            }
            _ => return None,
        })
    }
}

/// Claude Code reads only its own keys, so a limit in another tool's spelling is lost on it.
fn lost_limit(item: &Item) -> Option<String> {
    let keys: Vec<_> = item.agent.foreign_limits.iter().map(|key| format!("`{key}`")).collect();
    (!keys.is_empty()).then(|| {
        format!("cannot keep {}; use a list in `tools` or `disallowedTools`", keys.join(", "))
    })
}

/// Claude Code's own tools start with a capital, and it passes over every other name.
fn unknown_tools(item: &Item) -> Option<String> {
    let is_foreign =
        |name: &&String| name.starts_with(char::is_lowercase) && !name.starts_with("mcp__");
    let listed = item.agent.tools.iter().flatten().chain(&item.agent.disallowed);
    let foreign: Vec<_> = listed.filter(is_foreign).collect();
    (!foreign.is_empty() && item.agent.foreign_limits.is_empty()).then(|| {
        format!(
            "has no tools called {}; use its names, such as Read, Grep and Edit",
            some_of(foreign)
        )
    })
}
