//! What the runner and a keeper say to each other.

use std::ffi::OsString;
use std::fmt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::confine::Confinement;

/// A program to start. It inherits the runner's environment, changed by `env`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Program {
    pub(crate) path: OsString,
    pub(crate) args: Vec<String>,
    /// `None` removes the variable.
    pub(crate) env: Vec<(String, Option<String>)>,
    pub(crate) cwd: OsString,
    /// Only a keeper obeys it.
    pub(crate) confinement: Option<Confinement>,
}

impl Program {
    pub(crate) fn new<S: AsRef<str>>(path: impl Into<OsString>, args: &[S], cwd: &Path) -> Self {
        let args = args.iter().map(|arg| arg.as_ref().to_owned()).collect();
        Self { path: path.into(), args, env: Vec::new(), cwd: cwd.into(), confinement: None }
    }

    /// An argument's value may be a task or a key, so only the names of flags are logged.
    pub(super) fn log_start(&self) {
        let flags = self.args.iter().filter_map(|arg| {
            let is_name =
                |name: &&str| name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
            // A short flag's value may follow it with nothing between.
            let name = if arg.starts_with("--") { arg.split('=').next() } else { arg.get(..2) };
            name.filter(|name| name.starts_with('-')).filter(is_name)
        });
        tracing::debug!(
            program = ?self.path,
            flags = flags.collect::<Vec<_>>().join(" "),
            sets = self.env.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(" "),
            cwd = ?self.cwd,
            confinement = ?self.confinement,
            "starting"
        );
    }

    pub(super) fn command(&self) -> Command {
        self.complete(Command::new(&self.path))
    }

    /// Gives a command that starts its path the rest.
    pub(super) fn complete(&self, mut command: Command) -> Command {
        command.args(&self.args).current_dir(&self.cwd);
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    /// Comes with the program's three standard streams. `scratch` goes if the runner dies.
    Spawn {
        program: Program,
        scratch: Option<OsString>,
    },
    Terminate {
        grace: Duration,
    },
    Pause,
    Resume,
    /// The runner is done with this keeper. An end of file without it means that the runner died.
    Close,
}

impl Request {
    /// The request after its length, so that the reader never takes bytes of the next one.
    pub(super) fn frame(&self) -> Vec<u8> {
        let body = serde_json::to_vec(self).unwrap_or_default();
        [&(body.len() as u32).to_le_bytes()[..], &body].concat()
    }
}

/// A line from a keeper.
#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// The program has exited with code 0, and its descendants are still to be ended.
    Succeeded,
    /// No descendant is left.
    Ended(Exit),
}

/// How a program ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Exit {
    Code(i32),
    Signal(i32),
    NotStarted(String),
    KeeperLost,
}

impl Exit {
    pub(crate) fn code(&self) -> Option<i32> {
        match self {
            Self::Code(code) => Some(*code),
            _ => None,
        }
    }

    pub(crate) fn success(&self) -> bool {
        *self == Self::Code(0)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Signal(number) => {
                write!(f, "was killed by signal {number}")?;
                signal_hook::low_level::signal_name(*number)
                    .map_or(Ok(()), |name| write!(f, " ({name})"))
            }
            Self::NotStarted(reason) => write!(f, "could not be started: {reason}"),
            Self::KeeperLost => f.write_str("was stopped because its keeper process was killed"),
        }
    }
}
