//! All that the rest of the program knows of a backend.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use futures::future::LocalBoxFuture;
use indexmap::IndexMap;

use super::capabilities::Capabilities;
use super::feed::Feed;
use super::http::Clients;
use super::inbox::Inbox;
use super::media::Media;
use super::stash::Stash;
use crate::config::Home;
use crate::model::{Failure, Memory, Route, Spec};
use crate::process::{Confinement, Scope};

pub(crate) trait Backend: Sync {
    fn name(&self) -> &'static str;

    fn capabilities(&self, route: &Route) -> Capabilities;

    /// How to spell an agent's model hint for it, if it can serve that model.
    fn serves<'a>(&self, _route: &Route, hint: &'a str) -> Option<&'a str> {
        Some(hint)
    }

    /// The full name of the route's model.
    fn qualify(&self, route: &Route) -> Result<Option<String>> {
        Ok(route.model.clone())
    }

    /// Warnings about the project's own files. Fails if it cannot be kept from an untrusted one.
    fn inspect(&self, _spec: &Spec) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Finds the program and the keys that the route needs on this machine, now.
    fn preflight(&self, _route: &mut Route, _home: &Home) -> Result<()> {
        Ok(())
    }

    /// What it would start or call, without any of the caller's keys.
    fn preview(&self, _spec: &Spec, _route: &Route, _prompt: &str) -> Target {
        Target::default()
    }

    /// What goes into its answers besides the spec and the task.
    fn surroundings(&self, _spec: &Spec, _route: &Route) -> Surroundings {
        Surroundings::default()
    }

    /// Whether it finds all that it needs to go on with the conversation in the stash.
    fn can_take_up(&self, _stash: &Stash<'_>) -> bool {
        false
    }

    /// Starts nothing yet. What a session does start is in the assignment's scope.
    fn open<'a>(&'a self, assignment: Assignment<'a>) -> Box<dyn Session + 'a>;
}

/// One attempt's part of the conversation in the assignment's stash.
pub(crate) trait Session {
    /// Writes to the feed until the agent has answered or failed, or the feed asks it to stop.
    fn turn<'t>(&'t mut self, prompt: Prompt<'t>) -> LocalBoxFuture<'t, TurnEnd>;

    /// Whether the turn that has failed can go on from its last reply.
    fn can_go_on(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Prompt<'a> {
    Text(&'a str),
    /// Without a word, from where the conversation was cut. No program can do that.
    GoOn,
}

impl<'a> Prompt<'a> {
    pub(crate) fn text(self) -> &'a str {
        match self {
            Self::Text(text) => text,
            Self::GoOn => "",
        }
    }
}

#[derive(Default)]
pub(crate) struct TurnEnd {
    pub(crate) failure: Option<Failure>,
    pub(crate) exit_code: Option<i32>,
    /// The agent came to its end by itself, even if it was asked to stop.
    pub(crate) is_whole: bool,
    /// The conversation could not be opened after all, and nothing was sent.
    pub(crate) is_lost: bool,
}

/// Opens the file for an attempt's stream, if streams are kept.
pub(crate) type RawStreams<'a> = &'a dyn Fn(u32, &'static str) -> Option<Box<dyn Write>>;

/// What a session works with.
#[derive(Clone, Copy)]
pub(crate) struct Assignment<'a> {
    pub(crate) spec: &'a Spec,
    pub(crate) route: &'a Route,
    /// The whole system prompt.
    pub(crate) prompt: &'a str,
    /// They go with the first message of this attempt.
    pub(crate) attachments: &'a [Media],
    pub(crate) cwd: &'a Path,
    /// How the environment of everything that it starts differs from the caller's.
    pub(crate) env: &'a [(String, Option<String>)],
    /// As it is for this task, which may be in a worktree.
    pub(crate) memory: Option<&'a Memory>,
    /// What the task's sandbox allows.
    pub(crate) confinement: Option<&'a Confinement>,
    /// Merged into the arguments of every command tool.
    pub(crate) context: &'a IndexMap<String, String>,
    /// Tasks with the same name here have the same spec and route, and share their files.
    pub(crate) folder_name: &'a str,
    pub(crate) clients: &'a Clients,
    pub(crate) scope: &'a Scope<'a>,
    pub(crate) feed: &'a Feed,
    pub(crate) stash: &'a Stash<'a>,
    pub(crate) inbox: &'a Inbox,
    pub(crate) home: &'a Home,
    pub(crate) attempt: u32,
    pub(crate) raw_streams: RawStreams<'a>,
}

impl Assignment<'_> {
    pub(super) fn raw(&self, stream: &'static str) -> Option<Box<dyn Write>> {
        (self.raw_streams)(self.attempt, stream)
    }
}

#[derive(Default)]
pub(crate) struct Target {
    pub(crate) url: Option<String>,
    pub(crate) command: Option<Vec<String>>,
    pub(crate) env: Vec<(String, String)>,
    /// Name and content.
    pub(crate) files: Vec<(&'static str, String)>,
}

/// What a backend takes from the machine and the project by itself.
#[derive(Default)]
pub(crate) struct Surroundings {
    /// Where its requests go, and the model that a variable chooses.
    pub(crate) address: Vec<Option<String>>,
    /// The user's own files and folders that it loads.
    pub(crate) personal: Vec<PathBuf>,
    /// The files and folders of instructions that it looks for in each folder that it works in.
    pub(crate) instructions: &'static [&'static str],
    /// The project's files of settings that it obeys.
    pub(crate) settings: &'static [&'static str],
    /// It may read files without a call that says so.
    pub(crate) hides_reads: bool,
}
