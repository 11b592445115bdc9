//! What a caller asks for.

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::app::fault::AppFault;
use crate::input::{Draft, TaskEntry};
use crate::model::{Mode, Template};
use crate::support::yaml::Scalar;

pub(super) enum Wish {
    Run {
        agent: Option<String>,
        draft: Box<Draft>,
    },
    Reply {
        agent: Option<String>,
        run: String,
        task: Option<String>,
        draft: Box<Draft>,
    },
    Pipeline {
        agent: Option<String>,
        name: String,
        input: Option<String>,
        inputs: IndexMap<String, String>,
    },
    Find(String),
}

/// Give `task`, `tasks`, `chain` or `pipeline`.
#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// The agent for `task`, and for entries that name none.
    agent: Option<String>,
    /// One task. Say all that the agent needs, since it sees nothing of this conversation.
    task: Option<String>,
    /// The `run_id` of an earlier result. `task` then goes to the same agent, which remembers its work. Add `/ID` to choose one of several tasks.
    reply_to: Option<String>,
    /// Tasks that run at the same time.
    tasks: Option<Vec<Assignment>>,
    #[schemars(
        description = "Steps that run in order. <previous> in a task is the answer of the step before."
    )]
    chain: Option<Vec<Assignment>>,
    /// The name of a pipeline to run.
    pipeline: Option<String>,
    /// The goal or other text that the pipeline works on.
    input: Option<String>,
    /// The values of the pipeline's named inputs.
    #[schemars(with = "Option<IndexMap<String, String>>")]
    inputs: Option<IndexMap<String, Scalar>>,
    /// Asks again, even if the cache has the answer.
    refresh: Option<bool>,
    /// Runs nothing, and lists the agents whose name or description has these words, or all for *.
    find_agents: Option<String>,
}

/// A caller names an agent and a task, and nothing that could widen a limit.
#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, description = "")]
struct Assignment {
    agent: Option<String>,
    task: String,
}

pub(super) fn schema() -> Map<String, Value> {
    let mut schema = schemars::schema_for!(Arguments).as_object().cloned().unwrap_or_default();
    schema.remove("$schema");
    schema
}

/// Also says whether it is to run in spite of the cache.
pub(super) fn read(arguments: Map<String, Value>) -> Result<(Wish, bool)> {
    let arguments: Arguments =
        serde_json::from_value(plain(arguments).into()).context("the arguments are wrong")?;
    let refreshes = arguments.refresh == Some(true);
    Ok((wish(arguments)?, refreshes))
}

fn wish(arguments: Arguments) -> Result<Wish> {
    let Arguments {
        agent,
        task,
        reply_to,
        tasks,
        chain,
        pipeline,
        input,
        inputs,
        find_agents,
        refresh: _,
    } = arguments;
    if let Some(name) = pipeline {
        let has_other = tasks.is_some() || chain.is_some() || find_agents.is_some();
        ensure!(!has_other && (task.is_none() || input.is_none()), AppFault::NotOneTask);
        ensure!(reply_to.is_none(), AppFault::ReplyWithSeveral);
        let inputs = inputs.into_iter().flatten().map(|(name, value)| (name, value.0)).collect();
        return Ok(Wish::Pipeline { agent, name, input: input.or(task), inputs });
    }
    ensure!(
        input.is_none() && inputs.is_none_or(|it| it.is_empty()),
        AppFault::InputsWithoutPipeline
    );
    let (mode, assignments) = match (task, tasks, chain, find_agents) {
        (Some(task), None, None, None) => (Mode::Single, vec![Assignment { agent: None, task }]),
        (None, Some(tasks), None, None) => (Mode::Parallel, tasks),
        (None, None, Some(steps), None) => (Mode::Chain, steps),
        (None, None, None, Some(words)) => return Ok(Wish::Find(words)),
        _ => bail!(AppFault::NotOneTask),
    };
    let entry = |Assignment { agent, task }: Assignment| match mode {
        Mode::Chain => TaskEntry::written(agent, task),
        _ => TaskEntry::ready(agent, Template::literal(task)),
    };
    let draft = Draft::new(mode, assignments.into_iter().map(entry).collect());
    let draft = Box::new(draft);
    let Some(to) = reply_to else { return Ok(Wish::Run { agent, draft }) };
    ensure!(mode == Mode::Single, AppFault::ReplyWithSeveral);
    let (run, task) =
        to.trim().split_once('/').map_or((to.trim(), None), |(run, id)| (run, Some(id)));
    Ok(Wish::Reply { agent, run: run.to_owned(), task: task.map(str::to_owned), draft })
}

/// Undoes callers' habits: other tools' names, blanks for what is not meant, and lists as text.
fn plain(arguments: Map<String, Value>) -> Map<String, Value> {
    let mut plain = Map::new();
    for (key, mut value) in arguments {
        let is_blank = value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty());
        let name = match key.as_str() {
            _ if is_blank => continue,
            // The label that Claude Code's own tool takes.
            "description" => continue,
            "subagent_type" => "agent",
            "message" | "prompt" => "task",
            name => name,
        };
        if matches!(name, "tasks" | "chain" | "inputs") {
            value = value.as_str().and_then(|text| text.parse().ok()).unwrap_or(value);
        }
        if matches!(name, "tasks" | "chain") {
            for entry in value.as_array_mut().into_iter().flatten() {
                *entry = match entry.take() {
                    Value::String(task) if task.trim().is_empty() => json!({}),
                    Value::String(task) => json!({"task": task}),
                    Value::Object(entry) => self::plain(entry).into(),
                    other => other,
                };
            }
            if value
                .as_array()
                .is_some_and(|entries| entries.iter().all(|entry| *entry == json!({})))
            {
                continue;
            }
        }
        // Two spellings with different values are left for the parser to refuse.
        if let Some(first) =
            plain.insert(name.to_owned(), value).filter(|first| *first != plain[name])
        {
            plain.insert(format!("another {name}"), first);
        }
    }
    plain
}
