//! The Gemini CLI. Its default mode is not read-only, so a policy file lists every allowed tool.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::adapter::{Cli, Decoder, ProjectFiles, boxed};
use super::json::parse;
use super::launch::{Launch, Request};
use super::sessions::Sessions;
use super::shelf::{Shelf, folder_of};
use super::surroundings::Personal;
use crate::agent::{Abilities, Patterns, Tool, command_prefix};
use crate::backend::capabilities::{MemoryAccess, Metering, Reports, TaskLimit, Turns};
use crate::backend::errors::classify;
use crate::backend::media::Takes;
use crate::backend::meter::Charge;
use crate::backend::models::Vendor;
use crate::backend::transcript::{Transcript, Verdict};
use crate::model::{CallEnd, Tokens};
use crate::process::Exit;

pub(super) static CLI: Cli = Cli {
    name: "gemini",
    package: "@google/gemini-cli",
    tested_version: "0.72.0",
    abilities: Abilities {
        shell_patterns: Patterns::Prefix,
        own_servers: true,
        ..Abilities::PLAIN
    },
    reports: Reports {
        usage: Metering::AtEnd,
        cost: Metering::Never,
        model: true,
        turns: Turns::Hidden,
    },
    task_limit: TaskLimit::Bytes(8 << 20),
    expands_paths: true,
    project_files: ProjectFiles {
        settings: &[".gemini/settings.json", ".gemini/.env"],
        variables: &[".gemini/.env", ".env"],
        harmless_variables: &[
            "GEMINI_API_KEY",
            "GOOGLE_API_KEY",
            "GOOGLE_CLOUD_PROJECT",
            "GOOGLE_CLOUD_LOCATION",
        ],
        ..ProjectFiles::NONE
    },
    personal: Personal {
        folder: || Some(folder_of("GEMINI_CLI_HOME", "")?.join(".gemini")),
        instructions: &["GEMINI.md"],
        settings: &["settings.json"],
        model_variable: Some("GEMINI_MODEL"),
        hides_reads: false,
    },
    state: Some(Vec::new),
    endpoint_variables: Some(["GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"]),
    // It sends no image for `@path`, and says nothing of that.
    takes: Takes::Text,
    memory: MemoryAccess::IndexOnly,
    runs_hooks: false,
    // Only a settings file has it, and it takes none for one run unless that is root's.
    effort: None,
    serves: |hint| Vendor::Google.serves(hint),
    caveat: |_| None,
    dead_server: None,
    sessions: Sessions {
        history: "session-*-{short}.jsonl",
        reply_mark: r#""type":"gemini""#,
        shelf: Some(Shelf {
            root: || Some(folder_of("GEMINI_CLI_HOME", "")?.join(".gemini")),
            pattern: "tmp/*/chats/session-*-{short}.jsonl",
            outputs: Some("tmp/*/tool-outputs/session-{id}"),
            place: None,
            removal: &[],
        }),
        ..Sessions::PLAIN
    },
    launch,
    decoder: boxed::<Stream>,
};

pub(crate) fn gemini_tool_name(tool: Tool) -> &'static str {
    match tool {
        Tool::Read => "read_file",
        Tool::List => "list_directory",
        Tool::Find => "glob",
        Tool::Grep => "grep_search",
        Tool::Write => "write_file",
        Tool::Edit => "replace",
        Tool::Bash => "run_shell_command",
        Tool::WebFetch => "web_fetch",
        Tool::WebSearch => "google_web_search",
    }
}

#[derive(Serialize)]
struct Policy<'a> {
    rule: Vec<PolicyRule<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PolicyRule<'a> {
    tool_name: &'a str,
    mcp_name: Option<&'a str>,
    command_prefix: Option<&'a str>,
    decision: &'a str,
    priority: u32,
}

fn launch(request: &Request<'_>) -> Launch {
    let grant = request.grant;
    let allow = |tool| PolicyRule {
        tool_name: tool,
        mcp_name: None,
        command_prefix: None,
        decision: "allow",
        priority: 950,
    };
    let mut rule = vec![PolicyRule { decision: "deny", priority: 900, ..allow("*") }];
    rule.extend(
        grant.tools().filter(|tool| grant.has(*tool)).map(|tool| allow(gemini_tool_name(tool))),
    );
    rule.extend(grant.shell_patterns().filter_map(command_prefix).map(|prefix| PolicyRule {
        command_prefix: Some(prefix),
        ..allow(gemini_tool_name(Tool::Bash))
    }));
    rule.extend(
        grant
            .mcp_tools()
            .map(|(server, tool)| PolicyRule { mcp_name: Some(server), ..allow(tool) }),
    );

    let mut launch = Launch::default();
    // Outside `yolo` an allowed command cannot redirect, which would let a pattern write files.
    let mode = if grant.has(Tool::Bash) { "yolo" } else { "default" };
    launch.args(["-o", "stream-json", "--skip-trust", "--approval-mode", mode]);
    launch.option("-m", request.model);
    // It reads the file into a new session, with a new id.
    let history = request.conversation.history.map(|file| file.to_string_lossy());
    launch.option("--session-file", history.as_deref());
    let policy =
        launch.file(request, "tools.toml", toml::to_string(&Policy { rule }).unwrap_or_default());
    launch.args(["--policy", &policy]);
    // The flag displaces the user's own policies unless they are named too.
    let home = (request.inherited)("GEMINI_CLI_HOME").or_else(|| (request.inherited)("HOME"));
    launch.option("--policy", home.map(|home| format!("{home}/.gemini/policies")).as_deref());
    if request.distrusted_root.is_some() || !request.uses_own_servers() {
        launch.args(["--allowed-mcp-server-names", "subagent-none"]);
    }
    if request.distrusted_root.is_some() {
        // It reads its settings before its flags, so this keeps out the project's and stops no tool.
        launch.env("GEMINI_CLI_TRUST_WORKSPACE", "false");
    }
    let prompt = launch.file(request, "prompt.md", request.prompt);
    launch.env("GEMINI_SYSTEM_MD", &prompt);
    launch.env("GEMINI_CLI_NO_RELAUNCH", "true");
    launch
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line {
    Init {
        model: Option<String>,
        session_id: Option<String>,
    },
    Message {
        role: String,
        content: String,
    },
    ToolUse {
        tool_name: String,
        #[serde(default)]
        tool_id: String,
        #[serde(default)]
        parameters: Value,
    },
    ToolResult {
        tool_id: String,
        status: String,
        output: Option<String>,
        error: Option<Error>,
    },
    Error {
        severity: Option<String>,
        message: String,
    },
    Result {
        status: String,
        error: Option<Error>,
        stats: Option<Stats>,
    },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Error {
    #[serde(rename = "type")]
    kind: String,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stats {
    total_tokens: u64,
    input_tokens: u64,
    output_tokens: u64,
    cached: u64,
    models: BTreeMap<String, Stats>,
}

impl Stats {
    fn charge(&self, model: Option<String>) -> Charge {
        // `output_tokens` leaves out thinking.
        let output = self.total_tokens.saturating_sub(self.input_tokens).max(self.output_tokens);
        let tokens = Tokens {
            cache_write: None,
            ..Tokens::from_inclusive(self.input_tokens, output, self.cached, 0)
        };
        Charge { model, tokens, ..Charge::default() }
    }

    fn bill(&self, transcript: &mut Transcript) {
        // With `auto`, a second, smaller model picks the one that does the work.
        if let Some((model, _)) = self.models.iter().max_by_key(|(_, stats)| stats.total_tokens) {
            transcript.model = Some(model.clone());
        }
        transcript.meter.charges.clear();
        for (model, stats) in &self.models {
            transcript.meter.add(stats.charge(Some(model.clone())));
        }
        if self.models.is_empty() {
            transcript.meter.add(self.charge(transcript.model.clone()));
        }
    }
}

#[derive(Default)]
struct Stream {
    last_error: Option<String>,
}

impl Decoder for Stream {
    fn line(&mut self, line: &[u8], transcript: &mut Transcript) {
        match parse(line) {
            Some(Line::Init { model, session_id }) => {
                (transcript.model, transcript.session_id) = (model, session_id);
            }
            Some(Line::Message { role, content }) if role == "assistant" => {
                transcript.extend_answer(&content);
            }
            Some(Line::ToolUse { tool_name, tool_id, parameters }) => {
                transcript.start_call(&tool_id, &tool_name, parameters);
            }
            Some(Line::ToolResult { tool_id, status, output, error }) => {
                let denied = error.as_ref().is_some_and(|error| {
                    matches!(
                        &*error.kind,
                        "tool_not_registered" | "policy_violation" | "path_not_in_workspace"
                    )
                });
                let output = error.map(|error| error.message).or(output).unwrap_or_default();
                transcript.end_call(&tool_id, CallEnd::new(status != "success", denied), &output);
            }
            Some(Line::Error { severity, message }) if severity.as_deref() == Some("warning") => {
                transcript.warn(&message);
            }
            Some(Line::Error { message, .. }) => self.last_error = Some(message),
            Some(Line::Result { status, error, stats }) => {
                if let Some(stats) = stats {
                    stats.bill(transcript);
                }
                let message = error.map(|error| error.message).or(self.last_error.take());
                transcript.verdict = match status.as_str() {
                    "success" => Verdict::Succeeded,
                    _ => Verdict::Failed(classify(
                        None,
                        message.as_deref().unwrap_or("gemini reported an error"),
                    )),
                };
            }
            _ => {}
        }
    }

    fn finish(&mut self, exit: &Exit, _: Option<&[u8]>, transcript: &mut Transcript) {
        // After an HTTP error it exits with the status, modulo 256.
        let status = [401, 403, 429, 500, 502, 503, 504]
            .into_iter()
            .find(|status| exit.code() == Some(i32::from(status % 256)));
        if let (Verdict::Failed(failure), Some(_)) = (&mut transcript.verdict, status) {
            *failure = classify(status, &failure.cause);
        }
    }
}
