//! Keeps the file tools inside the working directory.

use std::path::{Component, Path, PathBuf};
use std::sync::Weak;

use super::output::Refusal;
use crate::model::Sandbox;

pub(super) const PATH: (&str, &str, &str) = ("path", "string", "Relative to the working directory");

pub(super) struct Fence {
    /// Canonical.
    pub(super) root: PathBuf,
    /// The sandbox's further places. `None` without one.
    pub(super) writable: Option<Vec<PathBuf>>,
    /// The folder of the agent's memory.
    pub(super) memory: Option<PathBuf>,
    /// The agent has this tool for its memory alone.
    pub(super) is_for_memory: bool,
    /// Dead once nobody waits for the result, since a thread cannot be dropped like a future.
    wanted: Weak<()>,
}

impl Fence {
    pub(super) fn new(root: &Path, wanted: Weak<()>) -> Self {
        Self { root: root.to_owned(), writable: None, memory: None, is_for_memory: false, wanted }
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.wanted.strong_count() > 0
    }

    /// Where `path` really leads, through `..` and links. The last parts need not exist yet.
    pub(super) fn resolve(&self, path: &str) -> Result<PathBuf, Refusal> {
        let outside = || Refusal::Denied(format!("{path} is outside {}", self.describe()));
        let joined = self.root.join(path);
        let existing = joined
            .ancestors()
            .find(|ancestor| ancestor.symlink_metadata().is_ok())
            .ok_or_else(outside)?;
        // A link to nowhere would create its target, wherever that is.
        let real = existing
            .canonicalize()
            .map_err(|error| Refusal::Denied(format!("{path} cannot be followed: {error}")))?;
        let rest = joined.strip_prefix(existing).map_err(|_| outside())?;
        if !self.holds(&real) || !rest.components().all(|part| matches!(part, Component::Normal(_)))
        {
            return Err(outside());
        }
        Ok(real.components().chain(rest.components()).collect())
    }

    fn holds(&self, real: &Path) -> bool {
        let usual = [&self.root].into_iter().chain(self.writable.iter().flatten());
        usual.filter(|_| !self.is_for_memory).chain(&self.memory).any(|it| real.starts_with(it))
    }

    fn describe(&self) -> String {
        match (self.memory.as_ref().filter(|_| self.is_for_memory), &self.writable) {
            (Some(memory), _) => {
                format!("your memory in {}, which is all that this tool is for", memory.display())
            }
            (None, Some(_)) => format!("the working directory; {}", Sandbox::TO_WRITE),
            (None, None) => "the working directory".to_owned(),
        }
    }

    /// Git runs what is in its hooks and config, so writing there would amount to a shell.
    pub(super) fn resolve_for_writing(&self, path: &str) -> Result<PathBuf, Refusal> {
        let real = self.resolve(path)?;
        if self
            .relative(&real)
            .components()
            .any(|part| part.as_os_str().eq_ignore_ascii_case(".git"))
        {
            return Err(Refusal::Denied(format!("{path} belongs to git and cannot be written")));
        }
        Ok(real)
    }

    pub(super) fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }
}

/// Opening a pipe or a device could block for ever.
pub(super) fn regular_file<'a>(real: &'a Path, shown: &str) -> Result<&'a Path, Refusal> {
    match real.metadata() {
        Ok(metadata) if metadata.is_file() => Ok(real),
        Ok(_) => Err(Refusal::Failed(format!("{shown} is not a regular file"))),
        Err(error) => Err(Refusal::Failed(format!("{shown}: {error}"))),
    }
}
