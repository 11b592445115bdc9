//! What the CLIs load by themselves, which the cache must know of.

use std::path::PathBuf;

use crate::backend::interface::Surroundings;
use crate::model::Route;
use crate::support::text::variable;

/// One list serves all, since the CLIs read each other's files, and more of them with each release.
pub(crate) const INSTRUCTIONS: &[&str] = &[
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    "GEMINI.md",
    ".claude/AGENTS.md",
    ".claude/CLAUDE.md",
    ".claude/rules",
    ".github/copilot-instructions.md",
    ".github/instructions",
    ".pi/APPEND_SYSTEM.md",
];

/// What a CLI takes from its user.
pub(crate) struct Personal {
    pub(super) folder: fn() -> Option<PathBuf>,
    /// This and the next are in that folder.
    pub(super) instructions: &'static [&'static str],
    /// They choose the model of a task that names none.
    pub(super) settings: &'static [&'static str],
    pub(super) model_variable: Option<&'static str>,
    /// It reads files through its shell, and its stream leaves some calls out.
    pub(crate) hides_reads: bool,
}

impl Personal {
    /// `address` is the variable that holds the CLI's address.
    pub(super) fn surroundings(&self, route: &Route, address: Option<&str>) -> Surroundings {
        let chooses = route.model.is_none();
        let names = self.instructions.iter().chain(self.settings.iter().filter(|_| chooses));
        let folder = (self.folder)();
        Surroundings {
            address: vec![
                route.base_url.clone().or_else(|| variable(address?)),
                self.model_variable.filter(|_| chooses).and_then(variable),
            ],
            personal: names.filter_map(|name| Some(folder.as_ref()?.join(name))).collect(),
            instructions: INSTRUCTIONS,
            settings: &[],
            hides_reads: self.hides_reads,
        }
    }
}
