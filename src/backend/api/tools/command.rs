//! An agent's `commands:`. Checked arguments go to a program as JSON on stdin, never to a shell.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::flat::flatten;
use super::output::{MAX_OUTPUT_BYTES, Outcome, Refusal};
use super::program::program;
use crate::agent::CommandTool;
use crate::backend::interface::Assignment;
use crate::support::schema::Schema;
use crate::support::text::is_spelling;

pub(super) struct Command<'a> {
    tool: &'a CommandTool,
    context: Map<String, Value>,
}

impl<'a> Command<'a> {
    pub(super) fn new(tool: &'a CommandTool, context: &IndexMap<String, String>) -> Self {
        Self { tool, context: tool.typed_context(context) }
    }

    /// The parameters without those that the caller fills in.
    pub(super) fn offered_schema(&self) -> Value {
        let mut schema = flatten(&self.tool.parameters);
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.retain(|name, _| !self.context.contains_key(name));
        }
        if let Some(Value::Array(required)) = schema.get_mut("required") {
            required
                .retain(|name| !name.as_str().is_some_and(|name| self.context.contains_key(name)));
        }
        schema
    }

    pub(super) async fn run(
        &self,
        assignment: &Assignment<'_>,
        mut arguments: Map<String, Value>,
    ) -> Outcome {
        // Some JSON decoders match keys without regard to case, so `userid` must go as well.
        arguments.retain(|name, _| self.context.keys().all(|key| !is_spelling(key, name)));
        let mut checked = arguments.clone();
        let declares = |key: &String| {
            self.tool.parameters["properties"].get(key).is_some()
                || self.tool.parameters["additionalProperties"] != false
        };
        checked.extend(self.context.clone().into_iter().filter(|(key, _)| declares(key)));
        let schema = Schema::compile(&self.tool.parameters).map_err(Refusal::Failed)?;
        schema
            .check(&checked.into())
            .map_err(|faults| Refusal::Failed(format!("invalid arguments: {faults}")))?;
        arguments.extend(self.context.clone());

        // An agent that ships with its scripts must find them from any working directory.
        let agent_folder =
            assignment.spec.agent.as_ref().and_then(|agent| agent.path.as_deref()?.parent());
        let agent_folder = agent_folder.unwrap_or(assignment.cwd).to_string_lossy();
        let words: Vec<_> =
            self.tool.run.iter().map(|word| word.replace("${AGENT_DIR}", &agent_folder)).collect();
        let (path, args) = words.split_first().map_or(("", &[][..]), |(path, args)| (path, args));
        let mut program = program(assignment, path, args);
        if path.contains('/') {
            program.path = assignment.cwd.join(path).into();
        }
        let input = Value::from(arguments).to_string() + "\n";
        let captured = assignment.scope.capture(program, input.as_bytes(), MAX_OUTPUT_BYTES).await;
        if captured.exit.success() {
            Ok(captured.stdout.into())
        } else {
            Err(Refusal::Failed(format!("{path} {}\n{}", captured.exit, captured.output())))
        }
    }
}
