//! The keys of a pipeline's file and of its steps.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::draft::{
    Body, Header, Input, Manner, Repeat, Step, TaskEntry, TaskOptions, Text, fields_of,
};
use super::fault::InputFault;
use super::rows::is_list_key;
use super::source::{Source, Spot};
use super::{condition, contest};
use crate::config::{Declared, Limits, Settings};
use crate::model::{OutputForm, StepKind};
use crate::support::fault;
use crate::support::fields::{FieldError, FieldResult, Fields};
use crate::support::text::{is_plain_name, is_slip, suggest};
use crate::support::yaml::Scalar;

pub(super) const MAX_ROUNDS: u32 = 1000;
const MAX_NESTING: usize = 5;

/// The keys that say what a step does. It has one.
const ACTIONS: [&str; 6] = ["parallel", "repeat", "run", "approve", "task", "message"];
/// The task settings that mean something for a command.
pub(super) const COMMAND_SETTINGS: [&str; 9] = [
    "timeout",
    "schema",
    "isolation",
    "setup",
    "sources",
    "cache",
    "sandbox",
    "allow_network",
    "writable",
];
/// What a step that goes on in a conversation takes from the one that began it.
const FIXED_BY_CONVERSATION: [&str; 9] = [
    "agent",
    "subagent_type",
    "backend",
    "model",
    "profile",
    "base_url",
    "key_env",
    "cwd",
    "tools",
];

pub(super) fn read(source: &Source, root: Value) -> Result<(Header, Vec<Step>)> {
    let (reader, top) = (Reader { source }, Spot::default());
    let mut map = match root {
        Value::Object(map) => map,
        list => return Ok((Header::default(), reader.steps(list, &top, 0)?)),
    };
    let Some(key) = map.keys().find(|key| is_list_key(key)).cloned() else {
        let slip = map.keys().find(|key| !suggest(key, ["steps"]).is_empty());
        let place = source.place(&slip.map_or_else(Spot::default, |key| top.below(key)), None);
        let suggestion = slip.map(|key| suggest(key, ["steps"])).unwrap_or_default();
        return Err(anyhow::Error::from(InputFault::NoSteps { suggestion }).context(place));
    };
    let list = map.shift_remove(&key).unwrap_or_default();
    Ok((reader.header(map)?, reader.steps(list, &top.below(key), 0)?))
}

struct Reader<'a> {
    source: &'a Source,
}

impl Reader<'_> {
    /// Gives an error about the map at `spot` the place of its key.
    fn at<T>(&self, spot: &Spot, outcome: Result<T, impl Into<anyhow::Error>>) -> Result<T> {
        outcome.map_err(|error| {
            let error = error.into();
            let place = match fault::find(&error) {
                Some(FieldError { key, word, .. }) => {
                    self.source.place(&spot.below(key), word.as_deref())
                }
                None => self.source.place(spot, None),
            };
            error.context(place)
        })
    }

    fn header(&self, map: Map<String, Value>) -> Result<Header> {
        let (mut fields, top) = (Fields::new(map), Spot::default());
        let declared: Option<Map<String, Value>> = self.at(&top, fields.typed("inputs"))?;
        let input = |(name, value): (String, Value)| {
            let input = self.at(&top.below("inputs").below(&name), read_input(&name, value))?;
            Ok((name, input))
        };
        let inputs = declared.map(|inputs| inputs.into_iter().map(input).collect::<Result<_>>());
        let inputs = inputs.transpose()?;
        let rest = || {
            let description = fields.word("description")?;
            let (settings, limits) = (Settings::read(&mut fields)?, Limits::read(&mut fields)?);
            // An editor takes the file's schema from this.
            fields.raw("$schema")?;
            fields.deny_rest().map(|()| Header { description, inputs, settings, limits })
        };
        self.at(&top, rest())
    }

    fn steps(&self, list: Value, spot: &Spot, depth: usize) -> Result<Vec<Step>> {
        let steps = match list {
            Value::Null => Vec::new(),
            Value::Array(steps) => steps,
            _ => return self.at(spot, Err(InputFault::NotSteps)),
        };
        let step = |(index, value)| self.step(value, spot.below(index), depth);
        steps.into_iter().enumerate().map(step).collect()
    }

    fn step(&self, value: Value, spot: Spot, depth: usize) -> Result<Step> {
        let mut fields = self.at(&spot, fields_of(value))?;
        let mut step = self.at(&spot, read_flow(&mut fields))?;
        step.body = match self.at(&spot, action(&fields))? {
            Some("parallel") => {
                step.id = self.at(&spot, fields.word("id"))?;
                Body::Group(self.group(fields, &spot)?)
            }
            Some("repeat") => {
                step.id = self.at(&spot, fields.word("id"))?;
                Body::Repeat(self.repeat(fields, &spot, depth + 1)?)
            }
            action => {
                if action != Some("approve") {
                    step.each = self.at(&spot, fields.word("each"))?;
                }
                Body::Task(self.at(&spot, read_entry(fields))?)
            }
        };
        Ok(Step { spot, ..step })
    }

    fn group(&self, mut fields: Fields, spot: &Spot) -> Result<Vec<TaskEntry>> {
        let members = || {
            let members = fields.typed::<Vec<Value>>("parallel")?.unwrap_or_default();
            fields.deny_rest()?;
            let empty = || FieldError::new("parallel", "is empty").advise("list at least one task");
            Some(members).filter(|members| !members.is_empty()).ok_or_else(empty)
        };
        let member = |(index, value): (usize, _)| {
            let entry =
                read_member(value).with_context(|| format!("`parallel` entry {}", index + 1));
            self.at(&spot.below("parallel").below(index), entry)
        };
        self.at(spot, members())?.into_iter().enumerate().map(member).collect()
    }

    fn repeat(&self, mut fields: Fields, spot: &Spot, depth: usize) -> Result<Repeat> {
        let keys = || {
            let wrong = |key, problem: &str, hint: &str| FieldError::new(key, problem).advise(hint);
            let steps = fields.typed::<Vec<Value>>("repeat")?.unwrap_or_default();
            let rounds = format!("a number from 1 to {MAX_ROUNDS}");
            let max_rounds = fields.parsed::<u32>("max_rounds", &rounds)?;
            let until = condition::read(&mut fields, "until")?;
            let description = fields.word("description")?;
            fields.deny_rest()?;
            let too_deep = format!("is inside {MAX_NESTING} others");
            ensure!(depth <= MAX_NESTING, wrong("repeat", &too_deep, "nest fewer loops"));
            ensure!(!steps.is_empty(), wrong("repeat", "is empty", "list at least one step"));
            let Some(max_rounds) = max_rounds else {
                bail!(wrong(
                    "max_rounds",
                    "is missing",
                    "add it beside `repeat`, as in `max_rounds: 3`"
                ));
            };
            ensure!(
                (1..=MAX_ROUNDS).contains(&max_rounds),
                FieldError::new("max_rounds", format!("must be {rounds}, not `{max_rounds}`"))
            );
            let Some(until) = until else {
                bail!(wrong(
                    "until",
                    "is missing",
                    "say when the loop is done, as in `until: status.tests == ok`"
                ));
            };
            Ok((steps, Repeat { description, max_rounds, until, steps: Vec::new() }))
        };
        let (steps, repeat) = self.at(spot, keys())?;
        Ok(Repeat { steps: self.steps(steps.into(), &spot.below("repeat"), depth)?, ..repeat })
    }
}

fn read_input(name: &str, value: Value) -> Result<Input> {
    ensure!(is_plain_name(name), InputFault::InputName { name: name.to_owned() });
    let mut fields = match value {
        Value::Object(keys) => Fields::new(keys),
        default => Fields::new([("default".to_owned(), default)]),
    };
    let input = Input {
        description: fields.word("description")?,
        default: fields.typed::<Scalar>("default")?.map(|text| text.0),
        command: fields.flag("command")? == Some(true),
    };
    fields.deny_rest()?;
    Ok(input)
}

/// The keys that every step can have.
fn read_flow(fields: &mut Fields) -> FieldResult<Step> {
    let needs = fields.raw("needs")?.map(|needs| {
        let list = if needs.is_array() { needs } else { vec![needs].into() };
        serde_json::from_value::<Vec<Scalar>>(list).map_err(|_| {
            FieldError::new("needs", "must list the ids of steps").advise("write `[]` for none")
        })
    });
    Ok(Step {
        needs: needs.transpose()?.map(|ids| ids.into_iter().map(|id| id.0).collect()),
        when: condition::read(fields, "if")?,
        may_fail: fields.flag("may_fail")? == Some(true),
        continue_on_error: fields.flag("continue_on_error")? == Some(true),
        ..Step::plain(Body::Group(Vec::new()))
    })
}

fn action(fields: &Fields) -> FieldResult<Option<&'static str>> {
    let mut present = ACTIONS.into_iter().filter(|key| fields.has(key));
    match (present.next(), present.next()) {
        (Some(first), Some(second)) if first != "task" => {
            Err(FieldError::new(second, format!("cannot be in one step with `{first}`"))
                .advise("make a step of each"))
        }
        (first, _) => Ok(first),
    }
}

fn read_member(value: Value) -> Result<TaskEntry> {
    let mut fields = fields_of(value)?;
    let of_steps = ["parallel", "repeat", "approve", "if", "needs", "each"];
    if let Some(key) = of_steps.into_iter().find(|key| fields.has(key)) {
        bail!(
            FieldError::new(key, "is for a step, and not for one of its tasks").advise(
                "make it a step of its own; those that only read overlap if `needs` allows"
            )
        );
    }
    let may_fail = fields.flag("may_fail")? == Some(true);
    let mut entry = read_entry(fields)?;
    entry.manner.get_or_insert_default().may_fail = may_fail;
    Ok(entry)
}

/// An agent's task, a command or an approval.
fn read_entry(mut fields: Fields) -> FieldResult<TaskEntry> {
    let (mut entry, mut manner) = match action(&fields)? {
        Some("run") => read_command(&mut fields)?,
        Some("approve") => {
            let manner = Manner { kind: StepKind::Approve, ..Manner::default() };
            (read_without_agent(&mut fields, "approve")?, manner)
        }
        Some(_) => read_task(&mut fields)?,
        None => return Err(lack_of_action(fields)),
    };
    if manner.kind.gives_answer() {
        manner.fail_if = condition::read(&mut fields, "fail_if")?;
    }
    entry.manner = Some(Box::new(manner));
    fields.deny_rest().map(|()| entry)
}

/// A misspelt key is the likelier mistake, so that is looked for first.
fn lack_of_action(fields: Fields) -> FieldError {
    let of_loop = ["until", "max_rounds"].into_iter().find(|key| fields.has(key));
    let slip =
        |key: &String| Some((key.clone(), ACTIONS.into_iter().find(|meant| is_slip(key, meant))?));
    match (fields.rest().keys().find_map(slip), of_loop) {
        (Some((key, meant)), _) => {
            FieldError::new(&key, "is not a known key").advise(format!("Did you mean `{meant}`?"))
        }
        (None, Some(key)) => {
            FieldError::new(key, "is for a loop").advise("list its steps under `repeat`")
        }
        (None, None) => FieldError::new("task", "is missing").advise(
            "add what the agent should do, or one of `run`, `approve`, `parallel` and `repeat`",
        ),
    }
}

fn read_task(fields: &mut Fields) -> FieldResult<(TaskEntry, Manner)> {
    let fixed = FIXED_BY_CONVERSATION.into_iter().find(|key| fields.has(key));
    let (continues, entry) = (fields.word("continue")?, TaskEntry::read(fields)?);
    if let (Some(key), Some(source)) = (fixed, continues.as_ref())
        && entry.id.as_ref() != Some(source)
    {
        return Err(FieldError::new(key, "cannot change in a conversation")
            .advise(format!("remove it, since `continue` takes it from step `{source}`")));
    }
    let contest = contest::read(fields)?;
    if contest.best_of.is_some() && continues.is_some() {
        return Err(FieldError::new("best_of", "cannot be in one step with `continue`")
            .advise("give it to the step that begins the conversation"));
    }
    Ok((entry, Manner { continues, contest, ..Manner::default() }))
}

fn read_without_agent(fields: &mut Fields, key: &'static str) -> FieldResult<TaskEntry> {
    let text = fields.text(key)?.ok_or_else(|| FieldError::new(key, "is empty"))?;
    let (id, description) = (fields.word("id")?, fields.word("description")?);
    Ok(TaskEntry { id, description, task: Text::Written(text), ..TaskEntry::default() })
}

fn read_command(fields: &mut Fields) -> FieldResult<(TaskEntry, Manner)> {
    let entry = read_without_agent(fields, "run")?;
    let mut given = Vec::new();
    for key in COMMAND_SETTINGS {
        given.extend(fields.raw(key)?.map(|value| (key.to_owned(), value)));
    }
    let options = TaskOptions {
        cwd: fields.word("cwd")?.map(PathBuf::from),
        tools: None,
        read_only: fields.flag("read_only")? == Some(true),
        settings: Settings::read(&mut Fields::new(given))?,
    };
    let output = match fields.checked("output", parse_output)? {
        None if options.settings.schema.is_some() => OutputForm::Json,
        form => form.unwrap_or_default(),
    };
    let env: IndexMap<String, Scalar> = fields.typed("env")?.unwrap_or_default();
    let is_variable = |name: &str| {
        is_plain_name(name) && !name.contains('-') && !name.starts_with(char::is_numeric)
    };
    if let Some(name) = env.keys().find(|name| !is_variable(name)) {
        return Err(FieldError::new("env", format!("has `{name}`, which a shell cannot read"))
            .about(name)
            .advise("use letters, digits and `_`"));
    }
    let manner = Manner {
        kind: StepKind::Run,
        env: env.into_iter().map(|(name, value)| (name, value.0)).collect(),
        stdin: fields.typed::<Scalar>("stdin")?.map(|text| text.0),
        output,
        ..Manner::default()
    };
    Ok((TaskEntry { options: Some(Box::new(options)), ..entry }, manner))
}

fn parse_output(text: &str) -> Result<OutputForm, String> {
    serde_json::from_value(text.to_lowercase().into())
        .map_err(|_| format!("`{text}` is none of `text`, `lines` and `json`"))
}
