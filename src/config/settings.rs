//! The settings that flags, task entries, agents, profiles and config files share.
//!
//! A line here gives a setting its flag, its variable, its key in files and its schema.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::declaration::{CALLER, COLUMN, Declaration, Declared, KEY, Topic, declare};
use super::effort::Effort;
use super::syntax::{
    COMMAND, DEPTH, DOLLARS, EFFORT, FILES, FOLDERS, GLOBS, ISOLATION, JOBS, MODEL, OBJECT, SCHEMA,
    SIZE, STAGGER, SWITCH, TIME, TOKENS, URL, VARIABLE, number, word,
};
use crate::support::fields::Fields;
use crate::support::span::Span;
use crate::support::text::is_spelling;

declare! {
    /// What can differ from task to task. `None` leaves the choice to the next source.
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
    struct Settings {
        /// claude, codex, pi, gemini, copilot, opencode, api, echo, or one from the config [default: the first CLI on PATH, else api]
        backend: String = word("NAME"), COLUMN.flag(Topic::Backend).short('b');
        /// The model, passed as typed; PROVIDER/MODEL for api
        model: String = MODEL, COLUMN.flag(Topic::Backend).short('m');
        /// A saved backend, model and parameters
        profile: String = word("NAME"), COLUMN.flag(Topic::Backend);
        /// The address of a model server
        base_url: String = URL, COLUMN.flag(Topic::Backend).private();
        /// The name of the variable that holds the key
        key_env: String = VARIABLE, COLUMN;
        /// Model parameters, such as the temperature
        params: Map<String, Value> = OBJECT, COLUMN;
        /// How hard the model thinks: none, minimal, low, medium, high, xhigh or max
        effort: Effort = EFFORT, KEY.flag(Topic::Backend);
        /// An image or a PDF for the model, in the task's directory; it may have placeholders (repeatable)
        #[schemars(extend("type" = ["array", "string", "null"]))]
        attach: Vec<String> = FILES, KEY.flag(Topic::Backend).repeatable();
        /// Whether the api backend reads the project's instructions
        project_context: bool = SWITCH, KEY;
        /// Stop a task after this long, retries included: 90, 90s, 5m, 1h30m, or 0 for never [default: 5m]
        timeout: Span = TIME, COLUMN.flag(Topic::Limits);
        /// Stop an attempt whose stream is silent for this long
        idle_timeout: Span = TIME, COLUMN.flag(Topic::Limits);
        /// Stop an attempt that needs more model replies than this
        max_turns: u64 = number::<u64>(), COLUMN.flag(Topic::Limits);
        /// Repeat after a rate limit, a server error or a cut stream [default: 1]
        retries: u32 = number::<u32>(), COLUMN.flag(Topic::Limits);
        /// Where to go when the retries run out
        fallback: String = word("BACKEND[:MODEL]"), COLUMN.flag(Topic::Backend);
        /// Require an answer that matches this JSON Schema
        schema: Value = SCHEMA, COLUMN.flag(Topic::Checks);
        /// Run this shell command after each task, with the answer on stdin
        check: String = COMMAND, COLUMN.flag(Topic::Checks);
        /// How often a failed check goes back to the agent [default: 0]
        check_rounds: u32 = number::<u32>(), COLUMN.flag(Topic::Checks);
        /// Let commands write only in the task's directory and a temp folder, and reach no network
        sandbox: bool = SWITCH, KEY.flag(Topic::Sandbox);
        /// Let them reach the network
        allow_network: bool = SWITCH, KEY.flag(Topic::Sandbox);
        /// Let them write in this folder too (repeatable)
        #[schemars(extend("type" = ["array", "string", "null"]))]
        writable: Vec<String> = FOLDERS, KEY.flag(Topic::Sandbox).repeatable();
        /// Run each task in a git worktree, and keep its changes as a patch
        #[schemars(rename = "isolation", with = "Option<String>", extend("enum" = ["worktree", "none", null]))]
        isolate: bool = ISOLATION, COLUMN.flag(Topic::Record).key("isolation");
        /// Run this shell command once in each worktree, before its first task
        setup: String = COMMAND, KEY.flag(Topic::Record);
        /// Reuse an earlier answer if nothing that it depends on has changed
        cache: bool = SWITCH, KEY.flag(Topic::Cache);
        /// The files that a task depends on, which may have placeholders; turns the cache on (repeatable)
        #[schemars(extend("type" = ["array", "string", "null"]))]
        sources: Vec<String> = GLOBS, KEY.flag(Topic::Cache).repeatable();
        /// Keep the cache in this folder, as for CI or for shards [default: in the state folder]
        cache_dir: String = word("DIR"), KEY.flag(Topic::Cache);
        /// The least recently used entries go once the cache is larger than this [default: 1GB]
        #[schemars(extend("type" = ["integer", "string", "null"]))]
        cache_size: u64 = SIZE, KEY.flag(Topic::Cache);
    }
}

declare! {
    /// What holds for a run as a whole.
    #[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
    struct Limits {
        /// Stop the run once it has cost this much
        max_cost: f64 = DOLLARS, KEY.flag(Topic::Limits);
        /// Stop the run once it has used this many tokens, cached ones included
        max_tokens: u64 = TOKENS, KEY.flag(Topic::Limits);
        /// How many tasks run at once [default: 4]
        jobs: usize = JOBS, KEY.flag(Topic::Limits).short('j');
        /// The longest random wait before a job slot's first start, or 0 [default: 550ms]
        stagger: Span = STAGGER, KEY.flag(Topic::Limits);
        /// Stop all other tasks at the first failure
        fail_fast: bool = SWITCH, KEY.flag(Topic::Limits);
        /// When a backend's quota is used up, wait for it to reset instead of skipping the rest
        wait_for_quota: bool = SWITCH, KEY.flag(Topic::Limits);
        /// The time between SIGTERM and SIGKILL [default: 3s]
        grace: Span = TIME, KEY.flag(Topic::Limits);
        /// How deep runs may nest; 2 lets these agents start subagents [default: 1]
        max_depth: u32 = DEPTH, CALLER.flag(Topic::Limits);
    }
}

impl Settings {
    /// Whether a key belongs to a task and not to its agent.
    pub(crate) fn is_task_key(key: &str) -> bool {
        let is_own =
            |it: &&Declaration<Self>| it.name == "attach" || it.places.topic == Some(Topic::Cache);
        let mut own = Self::ALL.iter().filter(is_own);
        own.any(|setting| is_spelling(key, setting.key()))
    }

    /// Whether a key has the name of a setting that is newer than the agent format, and a value that is
    /// none of its own. Other tools have a `setup` that is no command, and an `effort` in hours.
    pub(crate) fn is_namesake((key, value): &(String, Value)) -> bool {
        let read = || Self::read(&mut Fields::new([(key.clone(), value.clone())]));
        Self::is_data_column(key) && read().is_err()
    }

    /// Whether a table's column is the user's own data, though a setting has its name.
    pub(crate) fn is_data_column(column: &str) -> bool {
        let mut others = Self::ALL.iter().filter(|setting| !setting.places.in_tables);
        others.any(|setting| is_spelling(column, setting.key()))
    }
}

impl Limits {
    pub(crate) fn has_cap(&self) -> bool {
        self.max_cost.is_some() || self.max_tokens.is_some()
    }

    pub(crate) fn jobs(&self) -> usize {
        self.jobs.unwrap_or(4).max(1)
    }

    /// The longest wait before a slot's first start.
    pub(crate) fn stagger(&self) -> Duration {
        self.stagger.map_or(Duration::from_millis(550), |span| span.0)
    }

    pub(crate) fn grace(&self) -> Duration {
        self.grace.map_or(Duration::from_secs(3), |span| span.0)
    }
}
