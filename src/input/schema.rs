//! The JSON Schemas of task files and pipelines, for editors.

use schemars::{JsonSchema, Schema, json_schema};
use serde_json::{Map, Value, json};

use super::draft::{Input, TaskEntry};
use super::pipeline::{COMMAND_SETTINGS, MAX_ROUNDS};
use crate::config::{Declared, Limits, Settings};
use crate::model::{MAX_CANDIDATES, Mode, OutputForm};

const DRAFT: &str = "https://json-schema.org/draft/2020-12/schema";
const FLOW: [&str; 4] = ["needs", "if", "may_fail", "continue_on_error"];

/// That of a task file for `parallel`, or of one for `chain`.
pub(crate) fn file_schema(mode: Mode) -> Schema {
    let keys = Keys::new();
    let condition = json!({"anyOf": [
        {"type": "string", "description": "OPERAND OP VALUE, with ==, !=, <, <=, >, >= or in."},
        list_of("Condition"),
        closed(&json!({"any": list_of("Condition")}), &["any"]),
        closed(&json!({"all": list_of("Condition")}), &["all"]),
    ]});
    if mode != Mode::Chain {
        return json_schema!({
            "$schema": DRAFT,
            "title": "Tasks for subagent parallel --file",
            "type": "array",
            "items": reference("Task"),
            "$defs": {"Task": keys.task(&["best_of", "pick"]), "Condition": condition},
        });
    }
    let step = |own: &[&'static str]| [own, &FLOW].concat();
    let steps = [
        keys.task(&step(&["each", "continue", "best_of", "pick"])),
        keys.command(&step(&["each"])),
        keys.only(&step(&["approve", "id", "description"]), &["approve"]),
        keys.only(&step(&["parallel", "id"]), &["parallel"]),
        keys.only(
            &step(&["repeat", "max_rounds", "until", "id", "description"]),
            &["repeat", "max_rounds", "until"],
        ),
    ];
    let members = [keys.task(&["may_fail", "continue"]), keys.command(&["may_fail"])];
    json_schema!({
        "$schema": DRAFT,
        "title": "A pipeline for subagent chain",
        "anyOf": [{"type": "array", "items": reference("Step")}, pipeline()],
        "$defs": {"Step": {"anyOf": steps}, "Member": {"anyOf": members}, "Condition": condition},
    })
}

fn pipeline() -> Value {
    let mut keys = inline::<Settings>()["properties"].take();
    for limit in Limits::ALL.iter().filter(|limit| limit.places.in_files) {
        let kinds = if limit.placeholder.is_some() {
            json!(["number", "string"])
        } else {
            json!("boolean")
        };
        keys[limit.name] = json!({"description": limit.help, "type": kinds});
    }
    let input =
        json!({"anyOf": [inline::<Input>(), {"type": ["string", "number", "boolean", "null"]}]});
    keys["$schema"] = json!({"type": "string"});
    keys["description"] = json!({"type": "string", "description": "What the pipeline is for."});
    keys["inputs"] = json!({
        "description": "What `--set NAME=VALUE` can give, for `{inputs.NAME}`.",
        "type": "object",
        "additionalProperties": input,
    });
    keys["steps"] = json!({"type": "array", "items": reference("Step")});
    closed(&keys, &["steps"])
}

/// The schema of every key that some step has.
struct Keys {
    of_task: Value,
    others: Value,
}

impl Keys {
    fn new() -> Self {
        let mut of_task = inline::<TaskEntry>()["properties"].take();
        let text = |about: &str| json!({"type": "string", "description": about});
        let flag = |about: &str| json!({"type": "boolean", "description": about});
        let about = |mut schema: Value, about: &str| {
            schema["description"] = about.into();
            schema
        };
        of_task["message"] = text("Another name for `task`.");
        of_task["subagent_type"] = text("Another name for `agent`.");
        of_task["fail_if"] = about(
            reference("Condition"),
            "If this holds for the answer, the run exits with 5. A bare field is the answer's own.",
        );
        let (id, scalar) = (
            json!({"type": ["string", "integer"]}),
            json!({"type": ["string", "number", "boolean"]}),
        );
        let others = json!({
            "needs": about(json!({"anyOf": [id, {"type": "array", "items": id}]}), "The steps that it waits for. The default is the step before."),
            "if": about(reference("Condition"), "Unless this holds, the step is not needed."),
            "may_fail": flag("A failure is data for later steps, and the run can still succeed."),
            "continue_on_error": flag("Later steps run after a failure, but the run still fails."),
            "each": about(id.clone(), "Another step, or `ID.FIELD`. The task runs once for each element of that JSON list."),
            "continue": about(id, "The step in whose conversation the task goes on."),
            "best_of": about(json!({"type": ["integer", "string", "array"], "minimum": 1, "maximum": MAX_CANDIDATES, "items": {"type": "string"}}), "How many candidates try the task, or the BACKEND[:MODEL] of each."),
            "pick": text("Chooses among the candidates that pass: `smallest`, `cheapest`, or an agent as judge."),
            "run": about(scalar.clone(), "A shell command. Data reaches it only by `env` and `stdin`."),
            "env": about(json!({"type": "object", "additionalProperties": scalar}), "Variables for the command, which may have placeholders."),
            "stdin": about(scalar, "The command's input, which may have placeholders."),
            "output": about(inline::<OutputForm>(), "How the command's stdout is read."),
            "approve": text("What a person is asked before the steps that need this one."),
            "parallel": about(list_of("Member"), "Tasks that run at the same time."),
            "repeat": about(list_of("Step"), "The steps of one round."),
            "max_rounds": about(json!({"type": "integer", "minimum": 1, "maximum": MAX_ROUNDS}), "The loop fails if `until` does not hold by this round."),
            "until": about(reference("Condition"), "The loop ends as soon as this holds."),
        });
        Self { of_task, others }
    }

    fn only(&self, names: &[&str], required: &[&str]) -> Value {
        let schema = |name: &&str| {
            let found = self.others.get(name).unwrap_or(&self.of_task[name]);
            (ToString::to_string(name), found.clone())
        };
        closed(&names.iter().map(schema).collect::<Map<_, _>>().into(), required)
    }

    fn task(&self, more: &[&str]) -> Value {
        let own = self.of_task.as_object().into_iter().flat_map(Map::keys).map(String::as_str);
        let mut schema = self.only(&own.chain(more.iter().copied()).collect::<Vec<_>>(), &[]);
        schema["anyOf"] = json!([{"required": ["task"]}, {"required": ["message"]}]);
        schema
    }

    fn command(&self, more: &[&str]) -> Value {
        let own =
            ["run", "id", "description", "env", "stdin", "output", "cwd", "read_only", "fail_if"];
        self.only(&[&own[..], &COMMAND_SETTINGS, more].concat(), &["run"])
    }
}

fn inline<T: JsonSchema>() -> Value {
    let settings =
        schemars::generate::SchemaSettings::default().with(|it| it.inline_subschemas = true);
    T::json_schema(&mut settings.into_generator()).to_value()
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/$defs/{name}")})
}

fn list_of(name: &str) -> Value {
    json!({"type": "array", "minItems": 1, "items": reference(name)})
}

fn closed(properties: &Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}
