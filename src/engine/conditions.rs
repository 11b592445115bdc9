//! Tests conditions against the state, and applies `may_fail` and `fail_if` to a result.

use serde_json::Value;

use super::inputs;
use super::state::State;
use crate::model::{
    Condition, ErrorKind, Failure, Key, Operand, Status, StepRef, TaskResult, Test,
};
use crate::support::secrets::shorten_unmasked;

pub(super) struct Finding {
    pub(super) holds: bool,
    /// The values that were read, in words.
    pub(super) values: String,
}

/// `name` is the condition's key, and `own` the result that bare fields are read from.
pub(super) fn test(
    state: &State,
    (name, condition): (&str, &Condition),
    own: Option<&TaskResult>,
) -> Result<Finding, Failure> {
    let mut values = Vec::new();
    let holds = condition.holds(&mut |test| {
        let unreadable = |failure: Failure| Failure {
            kind: ErrorKind::Condition,
            cause: format!("`{name}: {}` cannot be decided: {}", test.written, failure.cause),
            ..failure
        };
        let (operand, value) = read(state, test, own).map_err(unreadable)?;
        let found = format!("{operand} is {}", shorten_unmasked(&value.to_string(), 100));
        let is_expected = !value.is_null() || expects_null(test);
        let passes = test.passes(&value).filter(|_| is_expected).ok_or_else(|| {
            let failure = inputs::bad_input(format!("{found}, which is another kind of value"));
            unreadable(match value {
                Value::Null => failure.advise("put `?` after the operand if that may be so"),
                Value::String(_) => failure.advise("to compare texts, put the value in quotes"),
                _ => failure,
            })
        });
        values.push(found);
        passes
    })?;
    Ok(Finding { holds, values: values.join(", and ") })
}

fn expects_null(test: &Test) -> bool {
    let is_optional = matches!(
        test.operand,
        Operand::Answer(StepRef { is_optional: true, .. }) | Operand::Own { is_optional: true, .. }
    );
    is_optional || test.values.iter().any(|value| value == "null")
}

/// What reports call the operand, and its value.
fn read(state: &State, test: &Test, own: Option<&TaskResult>) -> Result<(String, Value), Failure> {
    Ok(match &test.operand {
        Operand::Answer(step) => (step.to_string(), inputs::value(state, step)?),
        Operand::Status(step) => {
            let tells_timeouts = test.values.iter().any(|value| value == "timeout");
            let status = match status(state, step) {
                status @ (Status::Ok | Status::NotNeeded) => status,
                // Otherwise `== failed` would let a test that hangs pass unseen.
                Status::Timeout if tells_timeouts => Status::Timeout,
                _ => Status::Failed,
            };
            (format!("status.{}", step.id), status.to_string().into())
        }
        Operand::Own { field, is_optional } => {
            let value = own.map(|own| inputs::field(own, field, *is_optional)).transpose()?;
            (
                if field.is_empty() { "its output" } else { field }.to_owned(),
                value.unwrap_or_default(),
            )
        }
        Operand::Input(value) => ("the input".to_owned(), value.as_str().into()),
    })
}

/// That of several tasks is the first that is not `ok`.
fn status(state: &State, step: &StepRef) -> Status {
    let Some(key) = state.meant_by(step) else { return Status::NotNeeded };
    let tasks = state.nodes[key.node].tasks();
    let tasks = step.element.and_then(|element| tasks.get(element..=element)).unwrap_or(tasks);
    let mut statuses = tasks.iter().filter_map(|task| Some(task.outcome()?.status));
    statuses.find(|status| *status != Status::Ok).unwrap_or(Status::Ok)
}

/// Why a step is not needed, if its `if` is false.
pub(super) fn needless(state: &State, when: Option<&Condition>) -> Result<Option<String>, Failure> {
    let Some(condition) = when else { return Ok(None) };
    let Finding { holds, values } = test(state, ("if", condition), None)?;
    Ok((!holds).then(|| format!("`{condition}` is false: {values}")))
}

/// Whether [`judge`] could change the task's result.
pub(super) fn has_rules(state: &State, key: Key) -> bool {
    let extras = state.graph.task(key).extras();
    extras.may_fail || extras.fail_if.is_some()
}

/// Completes the result of a task that has just ended.
pub(super) fn judge(state: &State, key: Key, result: &mut TaskResult) {
    let extras = state.graph.task(key).extras();
    if let Some(condition) = extras.fail_if.as_ref().filter(|_| result.status == Status::Ok) {
        match test(state, ("fail_if", condition), Some(result)) {
            Ok(Finding { holds: true, values }) => {
                result.fail_if_matched = true;
                result.reason = Some(format!("`fail_if: {condition}` holds: {values}"));
            }
            Ok(_) => {}
            Err(failure) => result.conclude(Some(failure)),
        }
    }
    // These say that the work was not done or not kept, and nothing about how it went.
    let is_data = |failure: &Failure| {
        !matches!(failure.kind, ErrorKind::Condition | ErrorKind::Input | ErrorKind::Workspace)
    };
    result.tolerated =
        extras.may_fail && result.status.is_failure() && result.error.as_ref().is_some_and(is_data);
}
