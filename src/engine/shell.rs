//! A shell command of the user's, supervised and timed like an agent.

use std::path::Path;

use serde_json::Value;

use super::run::Run;
use crate::model::{ErrorKind, Failure, Key, Sandbox, Template};
use crate::process::{Captured, Clipped, Confinement, Exit, Program};
use crate::support::text::tail;
use crate::support::variables;
use crate::workspace::GIT_VARIABLES;

const OUTPUT_BYTES: usize = 16 * 1024;
/// Linux takes 128 KiB for a variable with its name.
const MAX_VARIABLE_BYTES: usize = 120_000;

/// How an environment differs from the caller's.
pub(super) type Environment = Vec<(String, Option<String>)>;

/// For everything that is started in `cwd`.
pub(super) fn environment(cwd: &Path, is_isolated: bool) -> Environment {
    let mut env = vec![("PWD".to_owned(), Some(cwd.to_string_lossy().into_owned()))];
    if is_isolated {
        env.extend(GIT_VARIABLES.map(|name| (name.to_owned(), None)));
    }
    env
}

/// Fails if no system could pass the value to a program.
pub(super) fn check_variable(name: &str, value: &str) -> Result<(), Failure> {
    let problem = match value.len() {
        _ if value.contains('\0') => "holds a NUL".to_owned(),
        length if length > MAX_VARIABLE_BYTES => {
            format!("has {length} bytes, over the limit of {MAX_VARIABLE_BYTES}")
        }
        _ => return Ok(()),
    };
    let failure = Failure::new(ErrorKind::Input, format!("the value for ${name} {problem}"));
    Err(failure.advise("pass it as the `stdin` of a `run` step"))
}

/// `$SUBAGENT_ITEM`, and one for each field. One that cannot be passed is left out, unless `command`
/// names it.
pub(super) fn item_variables(item: Option<&Value>, command: &str) -> Result<Environment, Failure> {
    let Some(item) = item else { return Ok(Environment::new()) };
    let text = |value: &Value| {
        if value.is_null() { String::new() } else { Template::spell(value).into_owned() }
    };
    let fields = item.as_object().into_iter().flatten();
    let fields = fields.map(|(name, value)| (variables::of_item(name), text(value)));
    let is_named = |name: &str| {
        command.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name)
    };
    let variable = |(name, value): (String, String)| match check_variable(&name, &value) {
        Err(failure) if is_named(&name) => Err(failure),
        checked => Ok((name, checked.ok().map(|()| value))),
    };
    [(variables::ITEM.to_owned(), text(item))].into_iter().chain(fields).map(variable).collect()
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Check,
    Setup,
    Step,
}

pub(super) struct Shell<'a> {
    pub(super) role: Role,
    pub(super) command: &'a str,
    pub(super) cwd: &'a Path,
    pub(super) env: &'a Environment,
    pub(super) confinement: Option<&'a Confinement>,
}

/// What a command has printed, even if it was stopped.
pub(super) struct Printed {
    /// The failure says why it was stopped.
    pub(super) exit: Result<Exit, Failure>,
    pub(super) stdout: String,
    pub(super) stderr: String,
    /// The middle of `stdout` is missing.
    pub(super) is_cut: bool,
}

impl Shell<'_> {
    fn name(&self) -> String {
        match self.role {
            Role::Check => format!("the check `{}`", self.command),
            Role::Setup => format!("the setup `{}`", self.command),
            Role::Step => "the command".to_owned(),
        }
    }

    /// What would lift a refusal of the sandbox that its output tells of.
    pub(super) fn advice(&self, stdout: &str, stderr: &str) -> Option<String> {
        let has_network = self.confinement?.has_network;
        Sandbox::advice(&[stdout, stderr].map(|it| tail(it, OUTPUT_BYTES)).join("\n"), has_network)
    }

    /// Returns what it printed. A failure holds that too.
    pub(super) async fn run(
        self,
        run: &Run<'_>,
        task: Key,
        input: &[u8],
    ) -> Result<String, Failure> {
        let Printed { exit, stdout, stderr, .. } =
            self.capture(run, task, input, OUTPUT_BYTES).await;
        let captured = Captured { exit: exit?, stdout, stderr };
        let output = captured.output();
        if captured.exit.success() {
            return Ok(output);
        }
        let kind =
            if matches!(self.role, Role::Setup) { ErrorKind::Workspace } else { ErrorKind::Check };
        // The agent is told the cause, and so this too.
        let advice = self.advice(&captured.stdout, &captured.stderr).unwrap_or_default();
        Err(Failure::new(
            kind,
            format!("{} {}\n{output}\n{advice}", self.name(), captured.exit).trim_end(),
        ))
    }

    /// Keeps at most `limit` bytes of each output.
    pub(super) async fn capture(
        &self,
        run: &Run<'_>,
        task: Key,
        input: &[u8],
        limit: usize,
    ) -> Printed {
        let spec = run.graph.spec(task);
        let timeout = spec.timeout;
        let scope = run.runtime.supervisor.scope();
        let mut program = Program::new("/bin/sh", &["-c", self.command], self.cwd);
        program.confinement = self.confinement.cloned();
        // It may run what an agent has written.
        let keys = self.confinement.iter().flat_map(|_| spec.key_variables());
        program.env = keys.map(|name| (name, None)).chain(self.env.iter().cloned()).collect();
        let mut outputs = [(); 2].map(|()| Clipped::new(limit / 2, limit / 2));
        let exit = tokio::select! {
            biased;
            failure = run.control.stopped(Some(task)) => Err(failure),
            exit = scope.capture_into(program, input, &mut outputs) => Ok(exit),
            () = scope.sleep(timeout.0), if timeout.limit().is_some() => {
                let message = format!("{} timed out after {timeout}", self.name());
                Err(Failure::new(ErrorKind::Timeout, message).advise("raise the limit with --timeout"))
            }
        };
        scope.settle().await;
        let is_cut = outputs[0].is_cut();
        let [stdout, stderr] = outputs.map(Clipped::into_text);
        Printed { exit, stdout, stderr, is_cut }
    }
}
