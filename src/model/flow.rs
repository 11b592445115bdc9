//! What a pipeline adds to a graph: commands, loops, and rules about a task's result.
//!
//! A `repeat` is spelt out. Each round is a node that opens it, a copy of the steps, and a node that
//! tests `until`. After the last round comes the node that stands for the `repeat` itself.

use std::fmt;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::condition::Condition;
use super::contest::Seat;
use super::failure::Failure;
use super::template::{StepRef, Template};
use super::trial::Cell;

/// What a task does. The names are the keys of a pipeline's file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StepKind {
    #[default]
    Agent,
    Run,
    Approve,
    Repeat,
    /// It hands on the answer and the changes of the best candidate.
    Pick,
}

impl StepKind {
    #[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
    pub(crate) fn is_agent(&self) -> bool {
        *self == Self::Agent
    }

    /// Whether it starts an agent or a command.
    pub(crate) fn is_work(self) -> bool {
        matches!(self, Self::Agent | Self::Run)
    }

    /// Whether its output is something for a later step or the user to read.
    pub(crate) fn gives_answer(self) -> bool {
        matches!(self, Self::Agent | Self::Run | Self::Pick)
    }

    /// What reports call a task of this kind that has this agent.
    pub(crate) fn label(self, agent: Option<&str>) -> &str {
        match self {
            Self::Agent => agent.unwrap_or("base"),
            Self::Run => "run",
            Self::Approve => "approve",
            Self::Repeat => "repeat",
            Self::Pick => "pick",
        }
    }
}

impl fmt::Display for StepKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What few tasks have.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Extras {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) may_fail: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fail_if: Option<Condition>,
    /// The task in whose conversation it goes on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) continues: Option<StepRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) command: Option<Command>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stub: Option<Stub>,
    /// The row of a template that it was made from, for its check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) item: Option<Value>,
    /// The paths and globs that its answer depends on, for the cache.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) sources: Vec<Template>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) attachments: Vec<Attachment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) seat: Option<Seat>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cell: Option<Cell>,
    /// If its conversation began in a contest, its spec for each candidate that may have won.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) specs_by_winner: Vec<usize>,
}

/// An image or a PDF, by its path from the task's directory.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Attachment {
    pub(crate) path: Template,
    /// The user has named it, so it need not be in the project.
    pub(crate) may_be_outside: bool,
}

impl Extras {
    pub(super) const NONE: Self = Self {
        may_fail: false,
        fail_if: None,
        continues: None,
        command: None,
        stub: None,
        item: None,
        sources: Vec::new(),
        attachments: Vec::new(),
        seat: None,
        cell: None,
        specs_by_winner: Vec::new(),
    };

    pub(crate) fn boxed(self) -> Option<Box<Self>> {
        let is_plain = matches!(
            &self,
            Self {
                may_fail: false,
                fail_if: None,
                continues: None,
                command: None,
                stub: None,
                item: None,
                sources,
                attachments,
                seat: None,
                cell: None,
                specs_by_winner,
            } if sources.is_empty() && attachments.is_empty() && specs_by_winner.is_empty()
        );
        (!is_plain).then(|| Box::new(self))
    }
}

/// What goes into a `run` step, and how its output is read. The command is the task's text.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Command {
    pub(crate) env: IndexMap<String, Template>,
    pub(crate) stdin: Option<Template>,
    pub(crate) output: OutputForm,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub(crate) enum OutputForm {
    #[default]
    Text,
    Lines,
    Json,
}

/// What a result names as its backend if it is a stub.
pub(crate) const STUB: &str = "stub";

/// The result that a rehearsal gives in place of the task's own.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Stub {
    pub(crate) output: String,
    pub(crate) structured: Option<Value>,
    pub(crate) fails: bool,
}

/// A node's place in the innermost `repeat` around it. The numbers of nodes index the graph.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Turn {
    /// Counted from 1.
    pub(crate) round: u32,
    pub(crate) max_rounds: u32,
    /// The node is needed only if this checkpoint lets the loop go on.
    pub(crate) guard: Option<usize>,
    /// The same for the node to be a part of the run at all, which those of a first round are.
    pub(crate) opened_by: Option<usize>,
    /// The same step in the round before.
    pub(crate) earlier: Option<usize>,
}

/// A node at which a loop may end. It has no result, and no report shows it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Checkpoint {
    /// It opens a round, which has this many nodes.
    Round {
        width: usize,
    },
    Until(Condition),
}

/// What a checkpoint has found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Passage {
    GoOn,
    /// `until` holds. This and the next say why.
    Done(String),
    NotNeeded(String),
    Failed(Failure),
}

/// Whether `id` names the step in some round, as `review@2` does `review`.
pub(crate) fn is_round_of(id: &str, step: &str) -> bool {
    id.strip_prefix(step).is_some_and(|rest| rest.starts_with('@'))
}
