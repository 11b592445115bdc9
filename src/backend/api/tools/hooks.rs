//! An agent's hooks around a call, with the input and the exit codes that they have in Claude Code.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::output::{MAX_OUTPUT_BYTES, Refusal};
use super::patterns::mentions;
use super::program::{program, shell};
use crate::agent::{Hook, Moment, Rule, Tool};
use crate::backend::api::kept;
use crate::backend::interface::Assignment;
use crate::backend::transcript::News;
use crate::model::{ErrorKind, Failure};
use crate::process::{Captured, Exit};
use crate::support::files::{self, MIB};
use crate::support::repository;
use crate::support::secrets::shorten_unmasked;
use crate::support::text::{head, wildcard_match};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);
const BLOCKING_EXIT: i32 = 2;
/// A hook may give back the whole content of a `write`.
const MAX_REPLY_BYTES: usize = 16 * MIB;

/// One call, as its hooks see it.
pub(super) struct Hooked<'a> {
    pub(super) assignment: &'a Assignment<'a>,
    pub(super) id: &'a str,
    /// As Claude Code has it.
    pub(super) name: &'a str,
    pub(super) tool: Option<Tool>,
    /// What the hooks have to tell the model.
    pub(super) remarks: Vec<String>,
}

/// What a hook may print when it exits with 0.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reply {
    r#continue: Option<bool>,
    stop_reason: Option<String>,
    system_message: Option<String>,
    decision: Option<String>,
    reason: Option<String>,
    hook_specific_output: Option<Specific>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Specific {
    permission_decision: Option<String>,
    permission_decision_reason: Option<String>,
    updated_input: Option<Map<String, Value>>,
    additional_context: Option<String>,
}

impl Hooked<'_> {
    /// Returns the arguments that a hook has put in place of the model's, if one has.
    pub(super) async fn before(
        &mut self,
        arguments: &Map<String, Value>,
    ) -> Result<Option<Map<String, Value>>, Refusal> {
        let (mut input, mut is_updated) = (self.in_claudes_words(arguments), false);
        for hook in self.assignment.spec.hooks.around(Moment::Before, self.name) {
            let asked = self.ask(hook, (&input, None)).await;
            let blocked = |why| Refusal::Denied(format!("a hook has blocked this call: {why}"));
            if let Some(updated) = asked.map_err(blocked)? {
                (input, is_updated) = (updated, true);
            }
        }
        Ok(is_updated.then(|| self.scale_timeout(input, |ms| ms.div_ceil(1000))))
    }

    /// After a success.
    pub(super) async fn after(&mut self, arguments: &Map<String, Value>, output: &str) {
        let input = self.in_claudes_words(arguments);
        let response = match self.tool {
            Some(Tool::Bash) => json!({"stdout": output, "stderr": "", "interrupted": false}),
            Some(Tool::Write | Tool::Edit) => {
                json!({"filePath": input.get("file_path"), "success": true})
            }
            _ => output.into(),
        };
        for hook in self.assignment.spec.hooks.around(Moment::After, self.name) {
            let objection = self.ask(hook, (&input, Some(&response))).await.err();
            self.remarks.extend(objection);
        }
    }

    fn in_claudes_words(&self, arguments: &Map<String, Value>) -> Map<String, Value> {
        let mut input =
            self.scale_timeout(arguments.clone(), |seconds| seconds.saturating_mul(1000));
        if matches!(self.tool, Some(Tool::Read | Tool::Write | Tool::Edit))
            && let Some(Value::String(path)) = input.shift_remove("path")
        {
            // A guard must see the file that would be touched, however the model has spelt it.
            let real = files::real(&self.assignment.cwd.join(path));
            input.insert("file_path".to_owned(), real.to_string_lossy().into());
        }
        input
    }

    /// Claude Code's Bash counts in milliseconds.
    fn scale_timeout(
        &self,
        mut input: Map<String, Value>,
        scale: fn(u64) -> u64,
    ) -> Map<String, Value> {
        let timeout = input.get("timeout").and_then(Value::as_u64);
        if let (Some(Tool::Bash), Some(timeout)) = (self.tool, timeout) {
            input.insert("timeout".to_owned(), scale(timeout).into());
        }
        input
    }

    /// Fails with the hook's objection.
    async fn ask(
        &mut self,
        hook: &Hook,
        (input, response): (&Map<String, Value>, Option<&Value>),
    ) -> Result<Option<Map<String, Value>>, String> {
        if !hook.condition.as_deref().is_none_or(|entry| self.is_meant(entry, input)) {
            return Ok(None);
        }
        let Assignment { feed, .. } = self.assignment;
        let warn = |what: &str| {
            let command = shorten_unmasked(hook.command.as_deref().unwrap_or_default(), 100);
            let message =
                format!("the hook `{command}` {}", shorten_unmasked(what.trim_end(), 400));
            feed.write(|transcript| transcript.warn(&message));
        };
        let Some(ended) = self.run(hook, &self.event(input, response)).await else {
            warn("timed out, and so had no say");
            return Ok(None);
        };
        let reply: Reply = match &ended.exit {
            Exit::Code(BLOCKING_EXIT) => {
                return Err(head(ended.stderr.trim(), MAX_OUTPUT_BYTES).into());
            }
            Exit::Code(0) if !ended.stdout.trim_start().starts_with('{') => return Ok(None),
            Exit::Code(0) => serde_json::from_str(&ended.stdout).unwrap_or_else(|error| {
                warn(&format!("printed JSON that cannot be read ({error}), and so had no say"));
                Reply::default()
            }),
            exit => {
                warn(&format!("{exit}, which blocks nothing\n{}", ended.stderr));
                return Ok(None);
            }
        };
        reply.system_message.inspect(|message| warn(&format!("says: {message}")));
        if reply.r#continue == Some(false) {
            let why = reply.stop_reason.unwrap_or_else(|| "it gave no reason".to_owned());
            let failure =
                Failure::new(ErrorKind::Agent, format!("a hook has ended the task: {why}"));
            feed.write(|transcript| transcript.news.push(News::Abort(failure)));
            return Err(why);
        }
        let specific = reply.hook_specific_output.unwrap_or_default();
        self.remarks.extend(specific.additional_context);
        // Nobody is there to ask, and `allow` gives no more than the agent's tools do.
        let is_refused = specific.permission_decision.is_some_and(|it| it != "allow")
            || reply.decision.is_some_and(|it| it == "block");
        if is_refused {
            return Err(specific.permission_decision_reason.or(reply.reason).unwrap_or_default());
        }
        Ok(specific.updated_input)
    }

    /// Whether the call matches a hook's `if`. In doubt it does.
    fn is_meant(&self, entry: &str, input: &Map<String, Value>) -> bool {
        let text = |key| input.get(key).and_then(Value::as_str);
        let is_same =
            |tool| self.tool == Some(tool) || (tool, self.tool) == (Tool::Edit, Some(Tool::Write));
        match (Rule::parse(entry), text("command"), text("file_path")) {
            (Rule::Scoped(Tool::Bash, pattern), Some(command), _) if is_same(Tool::Bash) => {
                mentions(command, &pattern)
            }
            (Rule::Scoped(tool, pattern), _, Some(path)) => {
                let pattern = pattern.trim_start_matches("./").replace("**/", "*");
                is_same(tool)
                    && wildcard_match(
                        &format!("*/{}", pattern.trim_start_matches(['~', '/'])),
                        path,
                    )
            }
            (Rule::Tool(tool) | Rule::Scoped(tool, _), ..) => is_same(tool),
            (Rule::Mcp(name) | Rule::Named(name), ..) => {
                wildcard_match(name.split('(').next().unwrap_or_default(), self.name)
            }
        }
    }

    fn event(&self, input: &Map<String, Value>, response: Option<&Value>) -> Value {
        let Assignment { spec, cwd, stash, .. } = self.assignment;
        let transcript = stash.recorded().map(|folder| folder.join(kept::FILE));
        let mut event = json!({
            "session_id": stash.reference().name,
            "transcript_path": transcript.unwrap_or_default().to_string_lossy(),
            "cwd": cwd.to_string_lossy(),
            "permission_mode": "dontAsk",
            "hook_event_name": response.map_or(Moment::Before, |_| Moment::After).event(),
            "agent_type": spec.agent_name(),
            "tool_name": self.name,
            "tool_input": input,
            "tool_use_id": self.id,
        });
        if let Some(response) = response {
            event["tool_response"] = response.clone();
        }
        event
    }

    /// `None` if it has run out of time.
    async fn run(&self, hook: &Hook, event: &Value) -> Option<Captured> {
        let Assignment { scope, cwd, .. } = self.assignment;
        let root = repository::root_of(cwd).unwrap_or(cwd);
        let (root, command) = (root.to_string_lossy(), hook.command.as_deref().unwrap_or_default());
        let mut program = match (&hook.args, hook.words(&root).split_first()) {
            (Some(_), Some((path, args))) => program(self.assignment, path, args),
            _ => shell(self.assignment, command),
        };
        program.env.push((Hook::PROJECT.to_owned(), Some(root.into_owned())));
        let limit = hook.timeout.filter(|seconds| (0.001..1e6).contains(seconds));
        let input = format!("{event}\n");
        tokio::select! {
            ended = scope.capture(program, input.as_bytes(), MAX_REPLY_BYTES) => Some(ended),
            () = scope.sleep(limit.map_or(DEFAULT_TIMEOUT, Duration::from_secs_f64)) => None,
        }
    }
}
