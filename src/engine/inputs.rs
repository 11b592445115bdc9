//! Fills a task's slots from the answers before it.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::state::{State, TaskState};
use crate::model::{
    ErrorKind, Failure, Key, MAX_EACH_ITEMS, NodeId, Slot, Status, StepKind, StepRef, TaskResult,
    Template,
};
use crate::store::Stored;
use crate::support::answer::pick_json;
use crate::support::secrets::shorten_unmasked;

/// What a text is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    /// An agent or a person reads it.
    Prose,
    Variable,
    Stdin,
}

pub(super) fn bad_input(message: String) -> Failure {
    Failure::new(ErrorKind::Input, message)
}

pub(super) fn load(stored: &Stored) -> Result<Arc<TaskResult>, Failure> {
    stored.load().map_err(|error| bad_input(format!("cannot read an earlier answer back: {error}")))
}

/// The task's whole text.
pub(super) fn render(state: &State, key: Key) -> Result<String, Failure> {
    let text = fill(state, key, &state.graph.task(key).text, Use::Prose)?;
    if text.trim().is_empty() && state.graph.spec(key).kind.is_agent() {
        return Err(bad_input(
            "the task is blank once it is filled in; nothing was started".to_owned(),
        ));
    }
    Ok(text)
}

pub(super) fn fill(
    state: &State,
    key: Key,
    text: &Template,
    purpose: Use,
) -> Result<String, Failure> {
    let (graph, reader) = (&state.graph, Reader { state, purpose });
    let is_for_agent = graph.spec(key).kind.is_agent();
    text.render(|slot| {
        let (text, is_needed): (Cow<'_, str>, _) = match slot {
            Slot::Previous => {
                let text = match state.answerer(graph.nodes[key.node].needs.last().copied()) {
                    Some(node) => reader.answers(node, None)?.into(),
                    None => graph.stdin.as_deref().map(Cow::Borrowed).ok_or_else(|| {
                        bad_input(format!(
                            "{slot} has no value, since no step before this one was needed"
                        ))
                    })?,
                };
                (text, true)
            }
            Slot::Step(step) => {
                let is_answer = step.field.is_none() && graph.kind(step.node).is_agent();
                (reader.step(step)?.into(), is_answer && !step.is_optional)
            }
            Slot::Diff => {
                let diff = state.nodes[key.node].look.as_ref().map_or("", |look| &look.sight.diff);
                let is_worded = diff.is_empty() && purpose == Use::Prose;
                (if is_worded { "(No file has changed.)" } else { diff }.into(), false)
            }
            Slot::Item(field) => {
                let item = item(state, key).unwrap_or(&Value::Null);
                let value = field.as_ref().map_or(Some(item), |path| Template::field(item, path));
                let missing = || {
                    let item = shorten_unmasked(&item.to_string(), 200);
                    bad_input(format!("{slot} is not in the element {item}"))
                };
                (value.map(Template::spell).ok_or_else(missing)?, false)
            }
        };
        if is_needed && is_for_agent && text.trim().is_empty() {
            return Err(bad_input(format!(
                "{slot} is blank, since that step gave no text; nothing was started"
            )));
        }
        Ok(text)
    })
}

/// The element of an `each` step, or the row of a template, that the task is for.
pub(super) fn item(state: &State, key: Key) -> Option<&Value> {
    let element = state.nodes[key.node].items.as_ref().and_then(|items| items.get(key.element));
    element.or(state.graph.task(key).extras().item.as_ref())
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    state: &'a State,
    purpose: Use,
}

impl Reader<'_> {
    fn step(self, step: &StepRef) -> Result<String, Failure> {
        let state = self.state;
        if step.field.is_some() {
            let value = value(state, step)?;
            let is_blank = step.is_optional && value.is_null();
            return Ok(if is_blank { String::new() } else { Template::spell(&value).into_owned() });
        }
        let node = state.meant_by(step).map(|key| key.node);
        let is_loop = state.graph.kind(step.node) == StepKind::Repeat;
        match node.and_then(|node| if is_loop { state.answerer(Some(node)) } else { Some(node) }) {
            Some(node) => self.answers(node, step.element),
            None if step.is_optional => Ok(String::new()),
            None => Err(not_needed(step)),
        }
    }

    /// What a node, or one task in it, has answered.
    fn answers(self, index: NodeId, element: Option<usize>) -> Result<String, Failure> {
        let (node, tasks) = (&self.state.graph.nodes[index], self.state.nodes[index].tasks());
        let tasks = element.and_then(|element| tasks.get(element..=element)).unwrap_or(tasks);
        if tasks.is_empty() && self.purpose == Use::Prose {
            return Ok(format!("(Step {} had nothing to do: its list was empty.)", node.id));
        }
        let several = element.is_none() && !node.is_one();
        let section = |stored: &Stored| Ok::<_, Failure>(self.section(&*load(stored)?, several));
        let results = tasks.iter().filter_map(TaskState::outcome);
        Ok(results.map(section).collect::<Result<Vec<_>, _>>()?.join("\n\n"))
    }

    fn section(self, result: &TaskResult, is_one_of_several: bool) -> String {
        let is_command = result.kind == StepKind::Run;
        let is_exact = !is_command || (self.purpose == Use::Stdin && !is_one_of_several);
        let output =
            if is_exact { &result.output } else { result.output.trim_end_matches(['\r', '\n']) };
        // The output of a command that has merely exited badly says all there is to say.
        let speaks_for_itself = |failure: &&Failure| {
            result.tolerated
                && is_command
                && (self.purpose != Use::Prose
                    || (failure.kind == ErrorKind::Exit && !output.trim().is_empty()))
        };
        let about = result.description.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
        let label = format!("## {} ({}){about}", result.id, result.agent_name());
        match result.error.as_ref().filter(|failure| !speaks_for_itself(failure)) {
            Some(failure) => {
                let is_kept = (is_command || result.tolerated) && !output.trim().is_empty();
                let output = if is_kept { format!("\n\n{output}") } else { String::new() };
                format!("{label}\n\nThis task failed ({}): {failure}{output}", failure.kind)
            }
            None if is_one_of_several => format!("{label}\n\n{output}"),
            None => output.to_owned(),
        }
    }
}

fn not_needed(step: &StepRef) -> Failure {
    bad_input(format!("`{step}` cannot be read, since step {} was not needed", step.id))
        .advise(&format!("write `{step}?` if that may be so"))
}

/// The JSON that a reference to one task means. With `?`, what is not there is null.
pub(super) fn value(state: &State, step: &StepRef) -> Result<Value, Failure> {
    let result = state.meant_by(step).filter(|key| state.has(*key));
    match result.and_then(|key| state.task(key).result.as_ref()) {
        Some(result) => {
            field(&*load(result)?, step.field.as_deref().unwrap_or_default(), step.is_optional)
        }
        None if step.is_optional => Ok(Value::Null),
        None => Err(not_needed(step)),
    }
}

/// The field of an answer at `path`, or with an empty one all of it.
pub(super) fn field(result: &TaskResult, path: &str, is_optional: bool) -> Result<Value, Failure> {
    let get = |value: &Value| {
        if path.is_empty() { Some(value.clone()) } else { Template::field(value, path).cloned() }
    };
    let found = match (&result.structured, result.kind) {
        (Some(value), _) => get(value),
        (None, StepKind::Run) => get(&result.output.trim().into()),
        (None, _) if result.status != Status::Ok => None,
        (None, _) => {
            pick_json(&result.output, |value| get(value).is_some()).ok().as_ref().and_then(get)
        }
    };
    found.or(is_optional.then_some(Value::Null)).ok_or_else(|| {
        let (id, answer) = (&result.id, shorten_unmasked(result.output.trim(), 200));
        match &result.error {
            Some(_) => bad_input(format!("step {id} failed, so it has no `{path}`"))
                .advise("test its status first"),
            None => {
                bad_input(format!("there is no one `{path}` in the answer of step {id}: {answer}"))
                    .advise("give that step a `schema` that requires it")
            }
        }
    })
}

/// The JSON list that a task answered with.
pub(super) fn list(state: &State, step: &StepRef) -> Result<Vec<Value>, Failure> {
    let Some(key) = state.meant_by(step) else {
        return if step.is_optional { Ok(Vec::new()) } else { Err(not_needed(step)) };
    };
    let id = state.id(key);
    let result = state.task(key).result.as_ref().filter(|result| result.is_fine());
    let failed = || bad_input(format!("step {id} failed, so there is no list to go through"));
    let result = load(result.ok_or_else(failed)?)?;
    let value = match (&step.field, &result.structured) {
        (Some(path), _) => Some(field(&result, path, step.is_optional)?),
        (None, None) if result.tolerated => return Err(failed()),
        (None, None) => pick_json(&result.output, holds_list).ok(),
        (None, value) => value.clone(),
    };
    match value.as_ref().and_then(list_in) {
        Some(items) if items.len() <= MAX_EACH_ITEMS => Ok(items.clone()),
        Some(items) => Err(bad_input(format!(
            "step {id} listed {} elements, over the cap of {MAX_EACH_ITEMS} for `each`",
            items.len()
        ))
        .advise("narrow it, or use `subagent parallel --file`")),
        None if step.is_optional && value == Some(Value::Null) => Ok(Vec::new()),
        None => Err(bad_input(format!("step {id} did not answer with a JSON list")).advise(
            if result.kind == StepKind::Run {
                "for a list of its lines, give that step `output: lines`"
            } else {
                "ask for one, or give that step a `schema`"
            },
        )),
    }
}

/// A list alone, or the only list in an object.
fn list_in(value: &Value) -> Option<&Vec<Value>> {
    let Value::Object(fields) = value else { return value.as_array() };
    let mut lists = fields.values().filter_map(Value::as_array);
    lists.next().filter(|_| lists.next().is_none())
}

pub(super) fn holds_list(value: &Value) -> bool {
    list_in(value).is_some()
}
