//! A `run` step: what goes into its command, and what comes of it.

use super::inputs::{self, Use};
use super::run::Run;
use super::shell::{Environment, Role, Shell, check_variable, item_variables};
use super::site::Site;
use super::state::State;
use crate::input::read_output;
use crate::model::{Command, ErrorKind, Failure, Key, OutputForm, STUB, Stub, TaskResult};
use crate::process::Exit;
use crate::store::Fact;
use crate::support::files::MIB;
use crate::support::text::digest;

/// Of each stream. Past it, the middle is cut.
const OUTPUT_BYTES: usize = 16 * MIB;

pub(super) struct Invocation {
    env: Environment,
    stdin: String,
    /// It tells whether a recorded result was for the same.
    pub(super) digest: String,
}

impl Invocation {
    pub(super) fn new(state: &State, key: Key, command: &Command) -> Result<Self, Failure> {
        let text = state.graph.task(key).text.preview(None);
        let mut env = item_variables(inputs::item(state, key), &text)?;
        for (name, template) in &command.env {
            let value = inputs::fill(state, key, template, Use::Variable)?;
            check_variable(name, &value)?;
            env.push((name.clone(), Some(value)));
        }
        let stdin = command.stdin.as_ref().map(|text| inputs::fill(state, key, text, Use::Stdin));
        let stdin = stdin.transpose()?.unwrap_or_default();
        let digest = digest(serde_json::json!([env, stdin]).to_string());
        Ok(Self { env, stdin, digest })
    }

    pub(super) async fn complete(
        self,
        run: &Run<'_>,
        key: Key,
        site: &Site<'_>,
        result: &mut TaskResult,
    ) {
        let (task, env) = (run.graph.task(key), [&site.env[..], &self.env].concat());
        result.attempts = result.attempts.saturating_add(1);
        let (command, attempt) = (result.task.clone(), result.attempts);
        run.report(
            key,
            Fact::CommandStarted { command: command.clone(), attempt, input: self.digest },
        );
        let shell = Shell {
            role: Role::Step,
            command: &command,
            cwd: site.cwd,
            env: &env,
            confinement: site.confinement.as_ref(),
        };
        let printed = shell.capture(run, key, self.stdin.as_bytes(), OUTPUT_BYTES).await;

        let form = task.extras().command.as_ref().map_or(OutputForm::Text, |it| it.output);
        let read = match (form, &printed.exit) {
            (_, Err(_)) => Ok(None),
            (OutputForm::Lines | OutputForm::Json, _) if printed.is_cut => {
                Err(format!("is over {} MiB", OUTPUT_BYTES / MIB))
            }
            _ => read_output(&printed.stdout, form, run.schema(task.spec)),
        };
        if printed.is_cut && form == OutputForm::Text {
            let limit = OUTPUT_BYTES / MIB;
            run.warn(Some(key), format!("its output is over {limit} MiB, so the middle is cut"));
        }
        let advice = shell.advice(&printed.stdout, &printed.stderr);
        result.exit_code = printed.exit.as_ref().ok().and_then(Exit::code);
        let failure = match (printed.exit, &read) {
            (Err(failure), _) => Some(failure),
            (Ok(exit), _) if !exit.success() => {
                let kind = if matches!(exit, Exit::NotStarted(_)) {
                    ErrorKind::Spawn
                } else {
                    ErrorKind::Exit
                };
                let failure = Failure::new(kind, format!("the command {exit}"));
                Some(advice.iter().fold(failure, |failure, advice| failure.advise(advice)))
            }
            (_, Err(problem)) => {
                Some(Failure::new(ErrorKind::Schema, format!("the output {problem}")))
            }
            _ => None,
        };
        (result.structured, result.output) = (read.unwrap_or_default(), printed.stdout);
        if failure.is_some() && !printed.stderr.is_empty() {
            let is_open = !result.output.is_empty() && !result.output.ends_with('\n');
            result.output.extend([if is_open { "\n" } else { "" }, &printed.stderr]);
        }
        result.conclude(failure);
    }
}

/// Makes a stub the task's result.
pub(super) fn stand_in(stub: &Stub, result: &mut TaskResult) {
    (result.backend, result.model) = (STUB.to_owned(), None);
    (result.output, result.structured) = (stub.output.clone(), stub.structured.clone());
    result.conclude(stub.fails.then(|| Failure::new(ErrorKind::Exit, "its stub is a failure")));
}
