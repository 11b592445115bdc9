//! The command that starts an agent's program, and what it is made from.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value;

use super::sessions::Kept;
use super::steering::Steering;
use crate::agent::{Grant, Hooks, McpServer};
use crate::model::{Memory, Route, Sandbox, Spec};
use crate::support::files::{self, MIB};

/// Everything that goes into a command, but for the task, which goes to stdin.
pub(crate) struct Request<'a> {
    pub(crate) prompt: &'a str,
    pub(crate) model: Option<&'a str>,
    /// Already fitted to the backend's abilities.
    pub(crate) grant: &'a Grant,
    pub(crate) servers: IndexMap<String, McpServer>,
    pub(crate) hooks: &'a Hooks,
    /// The paths of copies, in `folder`.
    pub(crate) attachments: &'a [String],
    pub(crate) memory: Option<&'a Memory>,
    pub(crate) schema: Option<&'a Value>,
    pub(crate) max_turns: Option<u64>,
    pub(crate) cwd: &'a Path,
    pub(crate) sandbox: Option<&'a Sandbox>,
    pub(crate) trusted: bool,
    /// The project's root, if it is not trusted and has some of the backend's `project_files`.
    pub(crate) distrusted_root: Option<&'a Path>,
    /// That project's instruction file, which switching its files off may hide as well.
    pub(crate) instructions: Option<&'a Path>,
    /// A private folder, which holds [`Launch::files`] when the command starts.
    pub(crate) folder: &'a Path,
    /// A fresh path, which the decoder gets to read.
    pub(crate) usage_file: &'a Path,
    pub(crate) conversation: Kept<'a>,
    /// Looks up a variable of the caller's environment.
    pub(crate) inherited: &'a dyn Fn(&str) -> Option<String>,
    /// Reads one of the CLI's own configuration files.
    pub(crate) read: &'a dyn Fn(&Path) -> Option<String>,
}

impl<'a> Request<'a> {
    /// `inherited` gives the caller's variables.
    pub(super) fn new(
        (spec, route, prompt): (&'a Spec, &'a Route, &'a str),
        cwd: &'a Path,
        usage_file: &'a Path,
        inherited: &'a dyn Fn(&str) -> Option<String>,
    ) -> Self {
        let servers = route.grant.used_of(&spec.services).servers.into_iter();
        Self {
            prompt,
            model: route.model.as_deref(),
            grant: &route.grant,
            servers: servers
                .map(|(name, server)| (name, server.expand(inherited).unwrap_or(server)))
                .collect(),
            hooks: &spec.hooks,
            attachments: &[],
            memory: spec.memory.as_ref(),
            schema: spec.schema.as_ref(),
            max_turns: spec.max_turns,
            cwd,
            sandbox: spec.sandbox.as_ref(),
            trusted: spec.trusted,
            distrusted_root: None,
            instructions: None,
            folder: usage_file.parent().unwrap_or(usage_file),
            usage_file,
            conversation: Kept::placeholder(),
            inherited,
            read: &|path| files::read_optional(path, MIB).ok().flatten(),
        }
    }

    /// A file in the CLI's folder, which is at `variable` or else at `in_home`.
    pub(super) fn user_file(&self, variable: &str, in_home: &str, name: &str) -> Option<String> {
        let folder = (self.inherited)(variable)
            .or_else(|| Some(format!("{}/{in_home}", (self.inherited)("HOME")?)))?;
        (self.read)(&Path::new(&folder).join(name))
    }

    /// Whether the grant has tools of servers that the backend's own configuration defines.
    pub(super) fn uses_own_servers(&self) -> bool {
        self.grant.mcp_tools().any(|(server, _)| !self.servers.contains_key(server))
    }
}

#[derive(Default)]
pub(crate) struct Launch {
    pub(crate) args: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    /// Name and content.
    pub(crate) files: Vec<(&'static str, String)>,
    /// How many of the arguments must stay at the end.
    pub(crate) closing_args: usize,
    pub(crate) writes_usage_file: bool,
    pub(crate) steering: Steering,
}

impl Launch {
    pub(super) fn args<const N: usize>(&mut self, args: [&str; N]) {
        self.args.extend(args.map(str::to_owned));
    }

    /// Adds flags to a command that is otherwise whole.
    pub(super) fn put_in(&mut self, flags: impl IntoIterator<Item = String>) {
        let end = self.args.len() - self.closing_args;
        self.args.splice(end..end, flags);
    }

    pub(super) fn option(&mut self, flag: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.args([flag, value]);
        }
    }

    pub(crate) fn env(&mut self, name: &str, value: &str) {
        self.env.push((name.to_owned(), value.to_owned()));
    }

    /// Adds a file and returns its path.
    pub(crate) fn file(
        &mut self,
        request: &Request<'_>,
        name: &'static str,
        content: impl Into<String>,
    ) -> String {
        self.files.push((name, content.into()));
        request.folder.join(name).to_string_lossy().into_owned()
    }
}
