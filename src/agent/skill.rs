//! A `SKILL.md`, in the Agent Skills format.

use std::path::Path;

use anyhow::{Result, anyhow};

use super::frontmatter::{self, Frontmatter};
use crate::support::fields::Fields;
use crate::support::files::{self, MIB};

pub(crate) struct SkillFile {
    pub(crate) name: Option<String>,
    pub(crate) description: String,
    /// Claude Code's `disable-model-invocation`.
    pub(crate) is_by_name_only: bool,
    pub(crate) body: String,
}

impl SkillFile {
    pub(crate) const NAME: &str = "SKILL.md";

    /// The format requires a name and a description, and Claude Code does without both.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let text = files::read_text(path, MIB)?;
        let parsed = frontmatter::parse(&text)
            .map_err(|error| anyhow!("{}:{}: {error}", path.display(), error.line))?;
        let (keys, body) = match parsed {
            Some(Frontmatter { keys, body, .. }) => (keys, body),
            None => (Vec::new(), text.trim().replace("\r\n", "\n")),
        };
        let mut fields = Fields::new(keys);
        let first_line = || body.lines().next().unwrap_or_default().trim_matches(['#', ' ']).into();
        Ok(Self {
            name: fields.word("name").unwrap_or_default(),
            description: fields.word("description").unwrap_or_default().unwrap_or_else(first_line),
            is_by_name_only: matches!(fields.flag("disable_model_invocation"), Ok(Some(true))),
            body,
        })
    }
}
