//! Every `SUBAGENT_*` variable, besides those that `config/settings.rs` gives each setting.

pub(crate) const PREFIX: &str = "SUBAGENT_";

macro_rules! variables {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {
        $($(#[$doc])* pub(crate) const $name: &str = concat!("SUBAGENT_", stringify!($name));)*
    };
}

// Each stands in for the flag of its name.
variables! {
    AGENT, AGENTS_DIR, ALLOW_UNKNOWN_AGENT, CHECKPOINT, CONFIRM, CWD, DRY_RUN, FAIL_IF, FAIL_ON_DENIED,
    FORMAT, KEEP_RAW, NO_CACHE, NO_PROJECT_CONTEXT, NO_RECORD, QUIET, READ_ONLY, SCOPE, SHARD,
    SKIP_EMPTY, TOOLS, TRUST, VERBOSE,
}

// These have no flag.
variables! {
    /// The one folder for the user's config and state.
    HOME,
    /// The folder of the system's agents.
    SYSTEM_DIR,
    /// Switches the debug log on, for any command.
    LOG,
    /// Set by a shell that asks for completions.
    COMPLETE,
}

// These are set for the programs that a run starts.
variables! {
    /// How many runs are above the program.
    DEPTH,
    /// How many the outermost caller allows.
    DEPTH_LIMIT,
    TASK_ID,
    /// The element or row that a command is run for. With `_` and a name after it, one field.
    ITEM,
    /// The file from which pi takes the messages of `runs send`.
    TASK_INBOX,
    /// This and the next three are for a custom backend.
    TASK_PROMPT_FILE,
    TASK_MODEL,
    TASK_TOOLS,
    TASK_USAGE_FILE,
    /// With a number after it, it carries a server's secret past Codex's command line.
    MCP_,
}

/// The variable for a field of an item: `Size (KB)` is in `SUBAGENT_ITEM_SIZE_KB`.
pub(crate) fn of_item(field: &str) -> String {
    let words = field.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    format!("{ITEM}_{}", words.collect::<Vec<_>>().join("_").to_uppercase())
}
