//! Where an agent's memory is, which is where Claude Code has it.

use super::border::Border;
use crate::agent::{Entry, MemoryScope, Scope, Source};
use crate::model::{Keeping, Memory};
use crate::support::files;
use crate::support::text::slug;

pub(crate) fn find_memory(border: &mut Border<'_>, entry: &Entry) -> Option<Memory> {
    let (setup, scope) = (border.setup, entry.agent.memory?);
    let name = Some(slug(&entry.agent.name)).filter(|name| !name.is_empty())?;
    let (keeping, base) = match scope {
        MemoryScope::Project => (Keeping::Versioned, ".claude/agent-memory"),
        MemoryScope::Local => (Keeping::Hidden, ".claude/agent-memory-local"),
        MemoryScope::User => {
            let file = entry.path.as_deref().filter(|_| entry.source == Source::Project);
            let is_let_in = |(file, claim)| setup.lets_in((file, &claim), &mut border.warnings);
            let folder = files::real(&setup.home.claude()?.join("agent-memory").join(name));
            let memory = Memory { folder, keeping: Keeping::Apart, is_read_only: false };
            return file.zip(scope.claim()).is_none_or(is_let_in).then_some(memory);
        }
    };
    if !setup.scope.has(Scope::Project) {
        border.warnings.push(format!("--scope global leaves out the project's memory of {name}"));
        return None;
    }
    let written = border.place.root.join(base).join(name);
    // A link, also to a folder of the project, would let a reader write there.
    let (folder, keeping) = match files::real(&written) {
        real if real == written => (real, keeping),
        real => (border.ask(&written, "link", real)?, Keeping::Apart),
    };
    Some(Memory { folder, keeping, is_read_only: false })
}
