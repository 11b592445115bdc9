//! What a backend can do, and what it tells.

use std::path::Path;

use super::media::Takes;
use crate::agent::{Abilities, Grant};
use crate::support::text::mentions;

/// Keeps a task that starts with `/` or `-` from being taken for a command.
pub(crate) const TASK_PREFIX: &str = "Task: ";

#[derive(Clone, Copy)]
pub(crate) struct Capabilities {
    pub(crate) tools: Tools,
    /// Where it gives more than a grant says.
    pub(crate) caveat: fn(&Grant) -> Option<&'static str>,
    pub(crate) address: Address,
    pub(crate) hooks: HookSupport,
    pub(crate) confined: Confined,
    pub(crate) memory: MemoryAccess,
    pub(crate) takes: Takes,
    pub(crate) takes_effort: bool,
    /// It does not find the project's instructions by itself.
    pub(crate) needs_guidance: bool,
    /// It can run an agent with `workflow: phased`.
    pub(crate) runs_phases: bool,
    /// Each attempt starts a program, and so needs a keeper.
    pub(crate) is_program: bool,
    /// Its stream tells nothing of what it does.
    pub(crate) hides_calls: bool,
    pub(crate) reports: Reports,
    pub(crate) task_limit: TaskLimit,
    /// What it puts before the task.
    pub(crate) task_prefix: &'static str,
    /// Whether `@path` in a task makes it send that file.
    pub(crate) expands_paths: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Tools {
    /// It keeps to a grant, as far as these abilities go.
    Enforced(Abilities),
    /// It is told the grant, and may not keep to it.
    Unenforced,
    None,
}

/// What a sandbox holds of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Confined {
    /// It starts nothing.
    Nothing,
    /// Each program that it starts.
    Commands,
    /// Its whole program, which needs the network.
    Writes,
    /// It has a sandbox of its own, which would not work inside ours.
    ByItself,
}

/// How its agent gets at a memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MemoryAccess {
    IndexOnly,
    FileTools,
    /// A CLI's own tools cannot be held to one folder whatever its settings say, and ours can.
    Server,
}

/// Which of an agent's hooks it runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HookSupport {
    None,
    CommandsAroundCalls,
    All,
}

/// What can be said about where its requests go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Address {
    /// An address, a key and the model's parameters.
    WithParameters,
    WithoutParameters,
    /// Only its own configuration can say.
    Fixed,
    /// It sends none.
    Ignored,
}

impl Capabilities {
    pub(super) const PLAIN: Self = Self {
        tools: Tools::None,
        caveat: |_| None,
        address: Address::Fixed,
        hooks: HookSupport::None,
        confined: Confined::Nothing,
        memory: MemoryAccess::IndexOnly,
        takes: Takes::Text,
        takes_effort: false,
        needs_guidance: false,
        runs_phases: false,
        is_program: false,
        hides_calls: false,
        reports: Reports::NOTHING,
        task_limit: TaskLimit::DEFAULT,
        task_prefix: "",
        expands_paths: false,
    };

    /// `text` with each `@` escaped, where the backend would send the file behind it.
    pub(crate) fn without_mentions(&self, text: &str) -> String {
        let mut escaped = String::with_capacity(text.len());
        let mut is_escaped = false;
        for c in text.chars() {
            if c == '@' && !is_escaped && self.expands_paths {
                escaped.push('\\');
            }
            is_escaped = c == '\\' && !is_escaped;
            escaped.push(c);
        }
        escaped
    }

    /// A file that the backend would send, because the task mentions it with `@`.
    pub(crate) fn expanded_path<'a>(&self, task: &'a str, cwd: &Path) -> Option<&'a str> {
        let exists = |path: &&str| path.starts_with("~/") || cwd.join(path).exists();
        self.expands_paths.then(|| mentions(task).find(exists))?
    }
}

/// What a backend's stream tells.
#[derive(Clone, Copy)]
pub(crate) struct Reports {
    pub(crate) usage: Metering,
    pub(crate) cost: Metering,
    pub(crate) model: bool,
    pub(crate) turns: Turns,
}

impl Reports {
    pub(super) const NOTHING: Self =
        Self { usage: Metering::Never, cost: Metering::Never, model: false, turns: Turns::Hidden };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Metering {
    Never,
    AtEnd,
    EachReply,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turns {
    Hidden,
    Shown,
    /// Shown, and the backend keeps to a limit by itself.
    Limited,
}

#[derive(Clone, Copy)]
pub(crate) enum TaskLimit {
    Bytes(usize),
    Chars(usize),
}

impl TaskLimit {
    /// Some CLIs echo the task several times in one line of their stream.
    pub(crate) const DEFAULT: Self = Self::Bytes(16 << 20);

    pub(crate) fn check(self, task: &str) -> Result<(), String> {
        let (size, limit, unit) = match self {
            Self::Bytes(limit) => (task.len(), limit, "bytes"),
            Self::Chars(limit) => (task.chars().count(), limit, "characters"),
        };
        let limit = limit - TASK_PREFIX.len();
        if size <= limit {
            return Ok(());
        }
        Err(format!(
            "the task has {size} {unit}, over this backend's limit of {limit}; put the text in a file and name that in the task"
        ))
    }
}
