//! The lines of a journal. They are a stored format, so a new field needs a default.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{
    CallEnd, Failure, FileChange, Key, Mode, Passage, SessionRef, Speaker, Stop, TaskResult, Usage,
};
use crate::resolve::Recipe;
use crate::workspace::{Head, Sight, Snapshot};

pub(super) const JOURNAL: &str = "journal.jsonl";
pub(super) const VERSION: u32 = 2;

/// The first line. It is never masked: runs are found by their project's path, whatever is in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename = "run")]
pub(crate) struct Header {
    pub(super) version: u32,
    /// Set to 1 in place, which takes no room on a full disk, once a line could not be written.
    #[serde(default)]
    pub(super) gaps: u8,
    pub(crate) id: String,
    pub(crate) started: Timestamp,
    pub(crate) project: PathBuf,
    pub(crate) mode: Mode,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) label: Option<String>,
}

/// The second line.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "graph")]
pub(super) struct GraphLine<Graph> {
    pub(super) graph: Graph,
}

/// A line of a run's journal, from the third on.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Entry {
    /// Counts the entries, from 1.
    pub(crate) seq: u64,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub(crate) at: Timestamp,
    /// The task that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<Key>,
    #[serde(flatten)]
    pub(crate) fact: Fact,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Fact {
    /// What isolated tasks start from.
    Base(Snapshot),
    Checkpoint(Snapshot),
    /// A patch of the task that the run replies to, or of a step that the plan no longer has, on top
    /// of the base and any such before it.
    Inherited(Patch),
    /// The user's files when such a run began, to tell whether it has left them alone.
    UsersFiles(Snapshot),
    /// Files that the run's own output goes to. They are no work of its steps.
    OwnFiles {
        paths: Vec<PathBuf>,
    },
    /// The git tree of the user's files before the first step, where steps work in those.
    TreeFound {
        tree: String,
    },
    /// What tells the user's files apart as this start leaves them, if an approval depends on that.
    TreeLeft {
        tree: String,
    },
    /// The flags that the graph was made with.
    Planned {
        #[schemars(with = "Value")]
        recipe: Box<Recipe>,
    },
    Retired(Retired),
    /// The run begins, or is resumed.
    RunStarted,
    RunEnded {
        success: bool,
        stopped: Option<Stop>,
    },
    /// After its end, the run could not write a report.
    ReportFailed {
        message: String,
    },
    /// `runs restore` has changed the working tree.
    Restored {
        undo: bool,
    },
    /// `runs apply` has taken the patches with these files, and saved the state before under that ref.
    Applied {
        saved_as: String,
        patches: Vec<String>,
    },
    Warning {
        message: String,
    },
    /// The `each` node of the key now knows its list.
    StepExpanded {
        items: Vec<Value>,
    },
    /// The node waits while its files are looked at.
    LookStarted,
    Looked {
        #[serde(flatten)]
        sight: Sight,
        error: Option<Failure>,
    },
    /// A loop has come to a checkpoint.
    Passed {
        passage: Passage,
    },
    /// The approval is to be asked once nothing else can run.
    ApprovalDue,
    /// An answer counts only for this text and this tree.
    ApprovalAsked {
        text: String,
        tree: Option<String>,
    },
    Decided(Decision),
    /// A `run` step begins. `input` is a digest of its variables and its stdin.
    CommandStarted {
        command: String,
        attempt: u32,
        input: String,
    },
    /// The task's answer is the cache's entry of this name. `input` is as above.
    Cached {
        entry: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        input: Option<String>,
    },
    /// A writer has run again and changed no file, so what was said of the files still holds.
    LeftAsFound,
    /// The task has a job slot.
    TaskScheduled,
    /// A worktree is being set up, before the task starts in it.
    SetupStarted {
        command: String,
    },
    /// An attempt begins, and so no earlier answer of the task counts any more.
    TaskStarted {
        backend: String,
        model: Option<String>,
        attempt: u32,
    },
    /// A conversation begins with the task. `digest` is that of its whole text.
    Asked {
        text: String,
        digest: String,
    },
    /// A later message. `is_cut` marks the last words of a turn that failed.
    Said {
        by: Speaker,
        text: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_cut: bool,
    },
    /// The model has begun a reply, of which its backend will tell only later.
    Replying,
    /// Where the attempt's conversation is kept.
    Conversation(Box<SessionRef>),
    /// The task is to begin anew.
    ConversationDropped,
    /// `runs send` has given the task a message, which is `said` once it reaches the agent.
    Sent {
        text: String,
    },
    /// `call` is unique within the task.
    ToolCall {
        call: String,
        name: String,
        arguments: Value,
    },
    ToolEnded {
        call: String,
        status: CallEnd,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        output: String,
    },
    /// The task's usage so far, over all its attempts.
    Usage {
        usage: Usage,
    },
    /// The memory of a phased agent after one of its phases.
    Phase {
        phase: String,
        text: String,
    },
    /// An attempt or a round failed, and another follows.
    Retry {
        error: Failure,
        delay_ms: u64,
    },
    /// The agent has answered, and the answer is yet to be judged. That of an isolated task counts
    /// only with its tree.
    Answered {
        result: Arc<TaskResult>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tree: Option<Tree>,
    },
    /// The task's answer no longer stands.
    AnswerDropped,
    /// The answer that follows is the one that it had given, to be judged by other rules.
    VerdictDropped,
    /// A resume has given the run another plan, from a file or by its flags alone.
    Replanned {
        from_file: bool,
    },
    CheckStarted {
        command: String,
    },
    CheckEnded {
        passed: bool,
        output: String,
    },
    TaskFinished {
        result: Arc<TaskResult>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tree: Option<Tree>,
    },
    /// The candidate has won its contest. That counts once the pick has finished.
    Picked,
    /// A resumed run keeps the task's recorded result.
    TaskReused,
    /// What the task's worktree held when its run was killed.
    Rescued {
        tree: Tree,
    },
}

/// A task that an earlier plan of the run had, and that has been paid for.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Retired {
    pub(crate) id: String,
    pub(crate) agent: String,
    /// What it has used on each.
    pub(crate) backends: Vec<(String, Usage)>,
}

impl Retired {
    pub(crate) fn usage(&self) -> Usage {
        self.backends.iter().map(|(_, usage)| *usage).sum()
    }
}

/// The user's answer to an approval.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub(crate) enum Decision {
    Approved,
    Rejected { reason: Option<String> },
}

/// The state of a worktree: the run's base, and a pile of patches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Tree {
    /// Null for the base alone.
    pub(crate) top: Option<Patch>,
    /// That of a chain's worktree, for the steps to come.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) head: Option<Head>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Patch {
    /// Relative to the record's folder.
    pub(crate) file: String,
    /// The file of the patch below it.
    pub(crate) on: Option<String>,
    /// The task that made the changes.
    pub(crate) by: Key,
    pub(crate) changes: Vec<FileChange>,
    /// The masks that stand in the file for keys.
    pub(crate) masks: Vec<String>,
    /// It was made earlier in the conversation, by the run with this id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) from_run: Option<String>,
}

impl Fact {
    pub(crate) fn result(&self) -> Option<&Arc<TaskResult>> {
        match self {
            Self::Answered { result, .. } | Self::TaskFinished { result, .. } => Some(result),
            _ => None,
        }
    }

    /// Its `type` in the journal. This is slow, and only for the debug log.
    pub(crate) fn name(&self) -> String {
        let written = serde_json::to_value(self).unwrap_or_default();
        written["type"].as_str().unwrap_or_default().to_owned()
    }
}
