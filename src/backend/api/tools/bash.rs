//! `bash`, under a keeper like any other program.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::output::{MAX_OUTPUT_BYTES, Outcome, Parameters, Refusal, parse};
use super::patterns;
use super::program::shell;
use crate::agent::{Grant, Tool};
use crate::backend::interface::Assignment;
use crate::process::Clipped;

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);

pub(super) const PARAMETERS: Parameters =
    &[("command", "string", "The command line"), ("timeout?", "integer", "Seconds. Default: 600")];

pub(super) fn description(grant: &Grant) -> String {
    let mut text = "Run a shell command in the working directory. Each call is a new shell with no input, and background processes end with it.".to_owned();
    if !grant.has(Tool::Bash) {
        let allowed: Vec<_> = grant.shell_patterns().collect();
        text += &format!(
            " Only plain commands that match these patterns are allowed: {}",
            allowed.join(", ")
        );
    }
    text
}

#[derive(Deserialize)]
struct Arguments {
    command: String,
    timeout: Option<u32>,
}

pub(super) async fn run(assignment: &Assignment<'_>, arguments: Value) -> Outcome {
    let Arguments { command, timeout } = parse(arguments)?;
    patterns::check(&assignment.route.grant, &command).map_err(Refusal::Denied)?;
    let (child, pipes) = assignment.scope.spawn(shell(assignment, &command)).await?;

    let limit = timeout
        .filter(|seconds| *seconds > 0)
        .map_or(DEFAULT_TIMEOUT, |seconds| Duration::from_secs(seconds.into()));
    let output = std::cell::RefCell::new(Clipped::new(MAX_OUTPUT_BYTES / 4, MAX_OUTPUT_BYTES / 2));
    let take = |bytes: &[u8]| {
        // Output is a sign of life for `--idle-timeout`.
        assignment.feed.write(|_| output.borrow_mut().push(bytes));
    };
    let mut timed_out = false;
    let watch = async {
        assignment.scope.sleep(limit).await;
        timed_out = true;
        child.terminate();
        std::future::pending().await
    };
    let exit = tokio::select! {
        exit = child.exchange(pipes, &[], take, take) => exit,
        never = watch => never,
    };
    let text = output.into_inner().into_text();
    match (timed_out, exit.success()) {
        (true, _) => Err(Refusal::Failed(format!(
            "the command timed out after {} seconds\n{text}",
            limit.as_secs()
        ))),
        (false, false) => Err(Refusal::Failed(format!("the command {exit}\n{text}"))),
        (false, true) => Ok(text.into()),
    }
}
