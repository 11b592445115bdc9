//! The events of `--format jsonl`. They are public, and so apart from the entries that they show.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::engine::Tally;
use crate::model::{
    CallEnd, Checkpoint, Document, Failure, Graph, Mode, Passage, Speaker, TaskResult, Turn, Usage,
};
use crate::store::{Entry, Fact, Stored};

/// A line of `--format jsonl`.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Event")]
pub(crate) struct EventLine<'a> {
    #[serde(flatten)]
    pub(super) event: Event<'a>,
    /// Counts the lines of the stream, from 1.
    pub(super) seq: u64,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub(super) at: Timestamp,
}

/// `id` is that of the task which the event is about.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Event<'a> {
    RunStarted {
        run_id: &'a str,
        mode: Mode,
        tasks: usize,
    },
    /// An `each` step now knows its list, and stands for this many tasks instead of one.
    StepExpanded {
        step: &'a str,
        tasks: usize,
    },
    /// A round of the `repeat` with the id `step` begins.
    RoundStarted {
        step: &'a str,
        round: u32,
        max_rounds: u32,
    },
    /// The step's `task_finished` says what came of it.
    ApprovalAsked {
        id: &'a str,
        text: &'a str,
    },
    /// The task waits for its worktree to be set up.
    SetupStarted {
        id: &'a str,
        command: &'a str,
    },
    /// An attempt begins.
    TaskStarted {
        id: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        description: Option<&'a str>,
        agent: Option<&'a str>,
        backend: &'a str,
        model: Option<&'a str>,
        attempt: u32,
    },
    /// `call_id` is unique within the run.
    ToolCall {
        id: &'a str,
        call_id: String,
        name: &'a str,
        arguments: &'a Value,
    },
    /// One follows for each call.
    ToolFinished {
        id: &'a str,
        call_id: String,
        status: CallEnd,
        /// The gist of what a call that failed gave back.
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
    /// A message of `runs send` has reached the agent.
    Message {
        id: &'a str,
        text: &'a str,
    },
    /// A piece of what the agent is writing, with `--partial`.
    Text {
        id: &'a str,
        text: &'a str,
    },
    /// The task's usage so far, over all its attempts.
    Usage {
        id: &'a str,
        usage: &'a Usage,
    },
    /// The memory of a phased agent after one of its phases.
    Phase {
        id: &'a str,
        phase: &'a str,
        text: &'a str,
    },
    /// The task's check command is judging an answer.
    CheckStarted {
        id: &'a str,
        agent: Option<&'a str>,
        command: &'a str,
    },
    /// An attempt failed and another follows.
    Retry {
        id: &'a str,
        error: &'a Failure,
        delay_ms: u64,
    },
    Warning {
        id: Option<&'a str>,
        message: &'a str,
    },
    TaskFinished {
        id: &'a str,
        result: &'a TaskResult,
    },
    /// A resumed run keeps this task's recorded answer.
    TaskReused {
        id: &'a str,
    },
    /// Always the last line.
    Result(#[schemars(with = "Document<Vec<TaskResult>>")] &'a Document<Vec<Stored>>),
}

/// An entry, with what the state said of it.
pub(super) struct Told<'a> {
    pub(super) run_id: &'a str,
    pub(super) graph: &'a Graph,
    pub(super) entry: &'a Entry,
    /// Of its task, if it has one.
    pub(super) id: Option<&'a str>,
    pub(super) tally: Tally,
}

impl<'a> Told<'a> {
    pub(super) fn agent(&self) -> Option<&'a str> {
        self.graph.spec(self.entry.key?).agent_name()
    }

    pub(super) fn description(&self) -> Option<&'a str> {
        self.graph.task(self.entry.key?).description.as_deref()
    }

    /// The task as it was written.
    pub(super) fn text(&self) -> Option<String> {
        Some(self.graph.task(self.entry.key?).text.preview(None))
    }

    pub(super) fn label(&self) -> &'a str {
        self.entry.key.map_or("", |key| self.graph.spec(key).label())
    }

    pub(super) fn is_in_contest(&self) -> bool {
        self.entry.key.is_some_and(|key| self.graph.task(key).is_in_contest())
    }

    /// The loop and the round that the entry opens, if it does.
    pub(super) fn new_round(&self) -> Option<(&'a str, Turn)> {
        let node = &self.graph.nodes[self.entry.key?.node];
        let opens = matches!(self.entry.fact, Fact::Passed { passage: Passage::GoOn })
            && matches!(node.checkpoint.as_deref(), Some(Checkpoint::Round { .. }));
        Some((&node.id, *node.turn.as_deref().filter(|_| opens)?))
    }

    /// `None` for what only the journal needs.
    pub(super) fn event(&self) -> Option<Event<'a>> {
        let (id, agent) = (self.id.unwrap_or_default(), self.agent());
        let call_id = |call| format!("{id}/{call}");
        Some(match &self.entry.fact {
            Fact::RunStarted => Event::RunStarted {
                run_id: self.run_id,
                mode: self.graph.mode,
                tasks: self.tally.planned,
            },
            Fact::StepExpanded { items } => Event::StepExpanded {
                step: &self.graph.task(self.entry.key?).id,
                tasks: items.len(),
            },
            Fact::TaskStarted { backend, model, attempt } => {
                let (description, model) = (self.description(), model.as_deref());
                Event::TaskStarted { id, description, agent, backend, model, attempt: *attempt }
            }
            Fact::CommandStarted { attempt, .. } => {
                let (description, backend) =
                    (self.description(), &self.graph.spec(self.entry.key?).route.backend);
                Event::TaskStarted {
                    id,
                    description,
                    agent,
                    backend,
                    model: None,
                    attempt: *attempt,
                }
            }
            Fact::Passed { .. } => {
                let (step, Turn { round, max_rounds, .. }) = self.new_round()?;
                Event::RoundStarted { step, round, max_rounds }
            }
            Fact::ApprovalAsked { text, .. } => Event::ApprovalAsked { id, text },
            Fact::ToolCall { call, name, arguments } => {
                Event::ToolCall { id, call_id: call_id(call), name, arguments }
            }
            Fact::ToolEnded { call, status, output } => {
                let error = status.error(output);
                Event::ToolFinished { id, call_id: call_id(call), status: *status, error }
            }
            Fact::Said { by: Speaker::User, text, .. } => Event::Message { id, text },
            Fact::Usage { usage } => Event::Usage { id, usage },
            Fact::Phase { phase, text } => Event::Phase { id, phase, text },
            Fact::SetupStarted { command } => Event::SetupStarted { id, command },
            Fact::CheckStarted { command } => Event::CheckStarted { id, agent, command },
            Fact::Retry { error, delay_ms } => Event::Retry { id, error, delay_ms: *delay_ms },
            Fact::Warning { message } => Event::Warning { id: self.id, message },
            Fact::TaskFinished { result, .. } => Event::TaskFinished { id, result },
            Fact::TaskReused => Event::TaskReused { id },
            _ => return None,
        })
    }
}
