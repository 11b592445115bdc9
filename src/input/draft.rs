//! Tasks and steps as the user gave them, before anything is looked up.

use std::path::PathBuf;

use anyhow::{Result, bail};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::condition::{self, WrittenCondition};
use super::contest::{self, WrittenContest};
use super::fault::InputFault;
use super::source::{Source, Spot};
use crate::agent::split_tools;
use crate::config::{Declared, Limits, Settings};
use crate::model::{Mode, OutputForm, StepKind, Template};
use crate::support::fields::{FieldError, FieldResult, Fields};

pub(crate) struct Draft {
    pub(crate) mode: Mode,
    pub(crate) steps: Vec<Step>,
    pub(crate) header: Header,
    /// The file that the steps came from, as errors name it.
    pub(crate) file: Option<String>,
    pub(crate) source: Option<Source>,
    /// What a schema's path in that file is relative to.
    pub(crate) folder: PathBuf,
    /// The names that a template has filled in.
    pub(crate) columns: Vec<String>,
    /// It is a file of the project's, and so not the user's own word.
    pub(crate) is_projects: bool,
    pub(crate) warnings: Vec<String>,
}

/// What a pipeline says beside its steps.
#[derive(Default)]
pub(crate) struct Header {
    pub(crate) description: Option<String>,
    pub(crate) inputs: Option<IndexMap<String, Input>>,
    /// For the steps that do not have their own.
    pub(crate) settings: Settings,
    pub(crate) limits: Limits,
}

#[derive(Default, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields, inline)]
pub(crate) struct Input {
    /// Says what to set it to.
    #[serde(skip_serializing)]
    pub(crate) description: Option<String>,
    /// Without one, `--set` must give the value.
    #[schemars(extend("type" = ["string", "number", "boolean", "null"]))]
    pub(crate) default: Option<String>,
    /// A step runs the value as a command, so a caller over MCP cannot set it.
    #[serde(default)]
    pub(crate) command: bool,
}

impl Draft {
    /// A chain with one step for each entry, or else one group of them all.
    pub(crate) fn new(mode: Mode, entries: Vec<TaskEntry>) -> Self {
        let steps = match mode {
            Mode::Parallel => vec![Step::plain(Body::Group(entries))],
            _ => entries.into_iter().map(|entry| Step::plain(Body::Task(entry))).collect(),
        };
        Self::of_steps(mode, steps)
    }

    pub(super) fn of_steps(mode: Mode, steps: Vec<Step>) -> Self {
        Self {
            mode,
            steps,
            header: Header::default(),
            file: None,
            source: None,
            folder: PathBuf::new(),
            columns: Vec::new(),
            is_projects: false,
            warnings: Vec::new(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.steps.iter().all(|step| matches!(&step.body, Body::Group(tasks) if tasks.is_empty()))
    }
}

/// One step of a chain.
pub(crate) struct Step {
    pub(crate) body: Body,
    /// That of a group or a loop. A task has its own.
    pub(crate) id: Option<String>,
    /// `None` means the step before.
    pub(crate) needs: Option<Vec<String>>,
    pub(crate) when: Option<WrittenCondition>,
    pub(crate) each: Option<String>,
    pub(crate) may_fail: bool,
    pub(crate) continue_on_error: bool,
    pub(crate) spot: Spot,
}

pub(crate) enum Body {
    Task(TaskEntry),
    Group(Vec<TaskEntry>),
    Repeat(Repeat),
}

pub(crate) struct Repeat {
    pub(crate) description: Option<String>,
    pub(crate) max_rounds: u32,
    pub(crate) until: WrittenCondition,
    pub(crate) steps: Vec<Step>,
}

impl Step {
    pub(super) fn plain(body: Body) -> Self {
        Self {
            body,
            id: None,
            needs: None,
            when: None,
            each: None,
            may_fail: false,
            continue_on_error: false,
            spot: Spot::default(),
        }
    }

    /// Its own tasks, without those of a loop's steps.
    pub(crate) fn entries(&self) -> &[TaskEntry] {
        match &self.body {
            Body::Task(entry) => std::slice::from_ref(entry),
            Body::Group(entries) => entries,
            Body::Repeat(_) => &[],
        }
    }
}

/// One task.
#[derive(Default, JsonSchema)]
#[schemars(rename = "Task")]
pub(crate) struct TaskEntry {
    /// Names the task in results and in `{steps.ID}`. The default is its position.
    #[schemars(with = "Option<Id>")]
    pub(crate) id: Option<String>,
    /// A label for reports.
    pub(crate) description: Option<String>,
    /// An agent's name or path. The default is `--agent`, or else the base prompt alone.
    pub(crate) agent: Option<String>,
    #[schemars(with = "String")]
    pub(crate) task: Text,
    #[schemars(flatten, with = "TaskOptions")]
    pub(crate) options: Option<Box<TaskOptions>>,
    /// Where in its file the entry is.
    #[schemars(skip)]
    pub(crate) line: Option<usize>,
    /// The row that a template was filled from, as JSON.
    #[schemars(skip)]
    pub(crate) item: Option<Box<str>>,
    #[schemars(skip)]
    pub(crate) manner: Option<Box<Manner>>,
}

/// What an entry says besides how its agent is set up. The text of a `run` step is its command.
#[derive(Default)]
pub(crate) struct Manner {
    pub(crate) kind: StepKind,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) stdin: Option<String>,
    pub(crate) output: OutputForm,
    pub(crate) continues: Option<String>,
    pub(crate) may_fail: bool,
    pub(crate) fail_if: Option<WrittenCondition>,
    pub(crate) contest: WrittenContest,
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "it only describes what `Scalar` accepts")]
enum Id {
    Text(String),
    Number(u64),
}

pub(crate) enum Text {
    Written(String),
    /// Needs no scan: it came from a template, or it is data.
    Ready(Template),
}

impl Default for Text {
    fn default() -> Self {
        Self::Ready(Template::default())
    }
}

/// What an entry can set besides its agent and text.
#[derive(Clone, Default, PartialEq, Serialize, JsonSchema)]
pub(crate) struct TaskOptions {
    /// The working directory, relative to the run's.
    pub(crate) cwd: Option<PathBuf>,
    /// Narrows the agent's tools.
    #[schemars(extend("type" = ["array", "string", "null"]))]
    pub(crate) tools: Option<Vec<String>>,
    #[serde(default)]
    pub(crate) read_only: bool,
    #[serde(flatten)]
    pub(crate) settings: Settings,
}

impl TaskEntry {
    /// A task as the user wrote it, placeholders included.
    pub(crate) fn written(agent: Option<String>, task: String) -> Self {
        Self { agent, task: Text::Written(task), ..Self::default() }
    }

    pub(crate) fn ready(agent: Option<String>, task: Template) -> Self {
        Self { agent, task: Text::Ready(task), ..Self::default() }
    }

    pub(crate) fn read(fields: &mut Fields) -> FieldResult<Self> {
        let either = |a: Option<String>, b: Option<String>, key: &str, alias: &str| match (a, b) {
            (Some(a), Some(b)) if a != b => {
                Err(FieldError::new(key, format!("and `{alias}` mean the same")).advise("keep one"))
            }
            (a, b) => Ok(a.or(b)),
        };
        let [task, message] = ["task", "message"].map(|key| fields.typed::<String>(key));
        let task = either(task?, message?, "task", "message")?;
        let task = task.ok_or_else(|| {
            FieldError::new("task", "is missing").advise("add what the agent should do")
        })?;
        let [agent, alias] = ["agent", "subagent_type"].map(|key| {
            Ok(fields
                .typed::<String>(key)?
                .map(|name| name.trim().to_owned())
                .filter(|name| !name.is_empty()))
        });
        let tools = match fields.typed("tools")? {
            Some(Value::Array(names)) => {
                Some(names.iter().map(|name| Template::spell(name) + ",").collect())
            }
            other => other.map(|text| Template::spell(&text).into_owned()),
        };
        let options = TaskOptions {
            cwd: fields.word("cwd")?.map(PathBuf::from),
            tools: tools
                .map(|text| split_tools(&text))
                .transpose()
                .map_err(|problem| FieldError::new("tools", problem))?,
            read_only: fields.flag("read_only")? == Some(true),
            settings: Settings::read(fields)?,
        };
        Ok(Self {
            id: fields.word("id")?,
            description: fields.word("description")?,
            agent: either(agent?, alias?, "agent", "subagent_type")?,
            task: Text::Written(task),
            options: (options != TaskOptions::default()).then(|| Box::new(options)),
            ..Self::default()
        })
    }

    pub(crate) fn from_value(value: Value) -> Result<Self> {
        let mut fields = fields_of(value)?;
        let entry = Self::read(&mut fields)?;
        let fail_if = condition::read(&mut fields, "fail_if")?;
        let contest = contest::read(&mut fields)?;
        fields.deny_rest()?;
        let manner = (fail_if.is_some() || contest.best_of.is_some())
            .then(|| Box::new(Manner { fail_if, contest, ..Manner::default() }));
        Ok(Self { manner, ..entry })
    }

    pub(crate) fn kind(&self) -> StepKind {
        self.manner.as_ref().map_or(StepKind::Agent, |manner| manner.kind)
    }

    /// The key that holds its text.
    pub(crate) fn text_key(&self) -> String {
        if self.kind().is_agent() { "task".to_owned() } else { self.kind().to_string() }
    }
}

pub(super) fn fields_of(value: Value) -> Result<Fields> {
    match value {
        Value::Object(map) => Ok(Fields::new(map)),
        _ => bail!(InputFault::NotATask),
    }
}
