//! Why an attempt or a task failed.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::fault::{Wording, joined};
use crate::support::secrets::{Secrets, shorten_unmasked};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ErrorKind {
    Auth,
    RateLimit,
    Server,
    Request,
    Truncated,
    EmptyAnswer,
    Signal,
    Protocol,
    Exit,
    Spawn,
    Timeout,
    MaxTurns,
    Budget,
    Cancelled,
    Skipped,
    Input,
    Schema,
    Check,
    Denied,
    Agent,
    Workspace,
    /// A condition could not be read.
    Condition,
    /// A `repeat` ran out of rounds, or came no further.
    Repeat,
    Rejected,
    /// Every candidate has failed on its merits.
    NoWinner,
    /// The judge has failed, or no candidate has passed and some could not be judged.
    Undecided,
}

impl ErrorKind {
    /// Whether it tells how well an agent did, and is no trouble of the run, the machine or the provider.
    pub(crate) fn is_verdict(self) -> bool {
        match self {
            Self::Request
            | Self::Truncated
            | Self::EmptyAnswer
            | Self::Exit
            | Self::Timeout
            | Self::MaxTurns
            | Self::Schema
            | Self::Check
            | Self::Denied
            | Self::Agent
            | Self::Condition
            | Self::Repeat
            | Self::NoWinner => true,
            Self::Auth
            | Self::RateLimit
            | Self::Server
            | Self::Signal
            | Self::Protocol
            | Self::Spawn
            | Self::Budget
            | Self::Cancelled
            | Self::Skipped
            | Self::Input
            | Self::Workspace
            | Self::Rejected
            | Self::Undecided => false,
        }
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{}", self.message())]
pub(crate) struct Failure {
    pub(crate) kind: ErrorKind,
    /// What went wrong.
    #[serde(rename = "message")]
    pub(crate) cause: String,
    /// What the user can do about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) hint: Option<String>,
    /// Whether trying again may help.
    #[serde(skip)]
    pub(crate) transient: bool,
    #[serde(skip)]
    pub(crate) retry_after: Option<Duration>,
}

impl Failure {
    pub(crate) fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self {
            kind,
            cause: cause.into(),
            hint: None,
            transient: matches!(kind, ErrorKind::RateLimit | ErrorKind::Server),
            retry_after: None,
        }
    }

    pub(crate) fn of(kind: ErrorKind, error: &anyhow::Error) -> Self {
        let Wording { cause, hints } = Wording::of(error);
        hints.iter().fold(Self::new(kind, cause), |failure, hint| failure.advise(hint))
    }

    /// The error itself if it is a failure, such as a stop, and else one of the workspace.
    pub(crate) fn in_workspace(error: anyhow::Error, doing: &'static str) -> Self {
        error
            .downcast()
            .unwrap_or_else(|error| Self::of(ErrorKind::Workspace, &error.context(doing)))
    }

    /// Adds what the user can do about it.
    pub(crate) fn advise(self, hint: &str) -> Self {
        let hint = self.hint.map_or_else(|| hint.to_owned(), |first| joined(&first, hint));
        Self { hint: Some(hint), ..self }
    }

    pub(crate) fn mask(&mut self, secrets: &Secrets) {
        self.cause = secrets.mask(&self.cause);
        self.hint = self.hint.as_deref().map(|hint| secrets.mask(hint));
    }

    /// The cause and the hint as one text.
    pub(crate) fn message(&self) -> String {
        self.hint.as_ref().map_or_else(|| self.cause.clone(), |hint| joined(&self.cause, hint))
    }

    /// Its kind and the line that says most, which for a check is the last that it printed.
    pub(crate) fn gist(&self) -> String {
        let mut lines = self.cause.lines().map(str::trim).filter(|line| !line.is_empty());
        let line = if self.kind == ErrorKind::Check { lines.next_back() } else { lines.next() };
        format!("{}: {}", self.kind, shorten_unmasked(line.unwrap_or_default(), 200))
    }

    /// A reply that broke off before its end.
    pub(crate) fn cut(message: impl Into<String>) -> Self {
        Self { transient: true, ..Self::new(ErrorKind::Protocol, message) }
    }

    pub(crate) fn output_limit() -> Self {
        Self::new(ErrorKind::Truncated, "the reply was cut at the model's output limit")
            .advise("ask for less in one task")
    }

    pub(crate) fn empty_answer() -> Self {
        Self::new(
            ErrorKind::EmptyAnswer,
            "the agent gave no answer and was not seen to change anything",
        )
        .advise("try again or use another model")
    }

    /// The run was stopped, which is no fault of the task.
    pub(crate) fn is_halt(&self) -> bool {
        matches!(self.kind, ErrorKind::Cancelled | ErrorKind::Budget)
    }

    /// Of a task whose run was killed.
    pub(crate) fn unfinished() -> Self {
        Self::new(ErrorKind::Cancelled, "the task did not finish")
    }

    pub(crate) fn max_turns(limit: u64) -> Self {
        Self::new(
            ErrorKind::MaxTurns,
            format!("the agent needs more than its limit of {limit} turns"),
        )
        .advise("raise it with --max-turns or `maxTurns:`")
    }
}
