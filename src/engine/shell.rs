//! A shell command of the user's, supervised and timed like an agent.

use std::path::Path;

use super::run::Run;
use crate::model::{ErrorKind, Failure, Key};
use crate::process::Program;
use crate::workspace::GIT_VARIABLES;

const OUTPUT_BYTES: usize = 16 * 1024;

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

#[derive(Clone, Copy)]
pub(super) enum Role {
    Check,
    Setup,
}

pub(super) struct Shell<'a> {
    pub(super) role: Role,
    pub(super) command: &'a str,
    pub(super) cwd: &'a Path,
    pub(super) env: &'a Environment,
}

impl Shell<'_> {
    /// Returns what it printed. A failure holds that too.
    pub(super) async fn run(
        self,
        run: &Run<'_>,
        task: Key,
        input: &[u8],
    ) -> Result<String, Failure> {
        let Self { role, command, cwd, env } = self;
        let (name, kind) = match role {
            Role::Check => ("check", ErrorKind::Check),
            Role::Setup => ("setup", ErrorKind::Workspace),
        };
        let timeout = run.graph.spec(task).timeout;
        let scope = run.runtime.supervisor.scope();
        let mut program = Program::new("/bin/sh", &["-c", command], cwd);
        program.env.clone_from(env);
        let outcome = tokio::select! {
            biased;
            failure = run.control.stopped(Some(task)) => Err(failure),
            captured = scope.capture(program, input, OUTPUT_BYTES) => {
                let output = captured.output();
                if captured.exit.success() {
                    Ok(output)
                } else {
                    let message = format!("the {name} `{command}` {}\n{output}", captured.exit);
                    Err(Failure::new(kind, message.trim_end()))
                }
            }
            () = scope.sleep(timeout.0), if timeout.limit().is_some() => {
                let message = format!("the {name} `{command}` timed out after {timeout}");
                Err(Failure::new(ErrorKind::Timeout, message).advise("raise the limit with --timeout"))
            }
        };
        scope.settle().await;
        outcome
    }
}
