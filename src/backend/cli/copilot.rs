//! The GitHub Copilot CLI. Its stream has no token counts; it writes them to a file when it ends.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::adapter::{Cli, Decoder, ProjectFiles, boxed};
use super::json::{DeltaScanner, parse, text_of};
use super::launch::{Launch, Request};
use super::servers::ServerStatus;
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
use crate::model::{CallEnd, ErrorKind, Failure, Tokens, Total};
use crate::process::Exit;

pub(super) static CLI: Cli = Cli {
    name: "copilot",
    package: "@github/copilot",
    tested_version: "1.0.102",
    abilities: Abilities {
        tools: &[
            Tool::Read,
            Tool::Find,
            Tool::Grep,
            Tool::Write,
            Tool::Edit,
            Tool::Bash,
            Tool::WebFetch,
            Tool::WebSearch,
        ],
        shell_patterns: Patterns::Prefix,
        agent_servers: true,
        ..Abilities::PLAIN
    },
    reports: Reports {
        usage: Metering::AtEnd,
        cost: Metering::Never,
        model: true,
        turns: Turns::Shown,
    },
    task_limit: TaskLimit::DEFAULT,
    expands_paths: false,
    project_files: ProjectFiles {
        settings: &[".github/hooks", ".github/mcp.json", ".github/copilot", ".mcp.json"],
        added: &[
            ".claude/settings.json",
            ".claude/settings.local.json",
            ".github/lsp.json",
            ".github/extensions",
        ],
        unless: " unless you have trusted the folder in Copilot itself",
        ..ProjectFiles::NONE
    },
    personal: Personal {
        folder: || folder_of("COPILOT_HOME", ".copilot"),
        instructions: &["copilot-instructions.md", "instructions"],
        settings: &["settings.json"],
        model_variable: Some("COPILOT_MODEL"),
        hides_reads: false,
    },
    state: Some(|| vec![dirs::cache_dir().map(|cache| cache.join("copilot"))]),
    endpoint_variables: Some(["COPILOT_PROVIDER_BASE_URL", "COPILOT_PROVIDER_API_KEY"]),
    takes: Takes::Images,
    memory: MemoryAccess::Server,
    runs_hooks: false,
    effort: Some(|effort| ["--reasoning-effort".into(), effort.to_string()]),
    serves: |hint| (!Vendor::is_alias(hint) && !hint.contains('/')).then_some(hint),
    caveat: |grant| {
        (grant.has(Tool::Write) != grant.has(Tool::Edit))
            .then_some("gives some models one tool that both creates and edits files")
    },
    dead_server: None,
    sessions: Sessions {
        history: "{id}/events.jsonl",
        reply_mark: r#""type":"assistant.message""#,
        takes_id: true,
        shelf: Some(Shelf {
            root: || folder_of("COPILOT_HOME", ".copilot"),
            pattern: "session-state/{id}",
            outputs: None,
            place: Some(|_| "session-state".into()),
            removal: &[],
        }),
        ..Sessions::PLAIN
    },
    launch,
    decoder: boxed::<Stream>,
};

fn tool_names(tool: Tool) -> &'static str {
    match tool {
        Tool::Read | Tool::List => "view",
        Tool::Find => "glob",
        Tool::Grep => "grep",
        Tool::Write => "create,apply_patch",
        Tool::Edit => "edit,apply_patch",
        Tool::Bash => "bash,read_bash,stop_bash,list_bash",
        Tool::WebFetch => "web_fetch",
        Tool::WebSearch => "web_search",
    }
}

fn launch(request: &Request<'_>) -> Launch {
    let grant = request.grant;
    let mut launch = Launch { writes_usage_file: true, ..Launch::default() };
    launch.args([
        "--output-format",
        "json",
        "--no-auto-update",
        "--no-ask-user",
        "--disable-builtin-mcps",
    ]);
    launch.args(["--usage-output-file", &request.usage_file.to_string_lossy()]);
    launch.option("--model", request.model);
    launch.args.extend(request.attachments.iter().map(|path| format!("--attachment={path}")));
    let id = request.conversation.id;
    match request.conversation.history {
        // Without `-C` it works where it began.
        Some(_) => launch.args([&format!("--resume={id}"), "-C", &request.cwd.to_string_lossy()]),
        None => launch.args(["--session-id", id]),
    }

    let mcp_name = |(server, tool): (&str, &str)| {
        if tool == "*" { server.to_owned() } else { format!("{server}-{tool}") }
    };
    let mut tools: Vec<_> =
        grant.tools().flat_map(|tool| tool_names(tool).split(',')).map(str::to_owned).collect();
    tools.extend(grant.mcp_tools().map(mcp_name));
    // An empty list would leave every tool on.
    let tools = if tools.is_empty() { "none".to_owned() } else { tools.join(",") };
    launch.args([&format!("--available-tools={tools}")]);
    if grant.offers(Tool::Bash) && !grant.has(Tool::Bash) {
        let patterns = grant
            .shell_patterns()
            .filter_map(command_prefix)
            .map(|prefix| format!("shell({prefix}:*)"));
        let writes = (grant.has(Tool::Write) || grant.has(Tool::Edit)).then(|| "write".to_owned());
        let approved = patterns.chain(writes).chain(request.servers.keys().cloned());
        launch.args.extend(approved.map(|tool| format!("--allow-tool={tool}")));
    } else {
        launch.args(["--allow-all-tools"]);
    }
    if grant.has(Tool::WebFetch) {
        launch.args(["--allow-all-urls"]);
    }
    // Inherited as `true`, this would approve every command and trust the folder.
    launch.env("COPILOT_ALLOW_ALL", "false");
    if !request.trusted {
        for kind in ["REPO_HOOKS", "WORKSPACE_MCP", "EXTENSIONS"] {
            launch.env(&format!("GITHUB_COPILOT_PROMPT_MODE_{kind}"), "false");
        }
    }

    if !request.servers.is_empty() {
        let with_tools = |(name, server)| {
            let mut server = json!(server);
            server["tools"] = json!(["*"]);
            (String::clone(name), server)
        };
        let servers: Map<_, _> = request.servers.iter().map(with_tools).collect();
        let config = launch.file(request, "mcp.json", json!({"mcpServers": servers}).to_string());
        launch.args(["--additional-mcp-config", &format!("@{config}")]);
    }
    launch.file(request, "subagent.instructions.md", request.prompt);
    let mut folders = vec![request.folder.to_string_lossy().into_owned()];
    folders.extend((request.inherited)("COPILOT_CUSTOM_INSTRUCTIONS_DIRS"));
    launch.env("COPILOT_CUSTOM_INSTRUCTIONS_DIRS", &folders.join(","));
    launch
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    #[serde(rename = "type")]
    kind: String,
    /// Set on the events of a nested agent.
    agent_id: Option<String>,
    exit_code: Option<i32>,
    #[serde(default)]
    data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Data {
    content: Option<String>,
    delta_content: Option<String>,
    model: Option<String>,
    tool_requests: Vec<serde::de::IgnoredAny>,
    tool_call_id: String,
    tool_name: String,
    arguments: Value,
    success: Option<bool>,
    result: Value,
    error: Option<ToolError>,
    shell_execution: Option<ShellExecution>,
    error_type: Option<String>,
    #[serde(alias = "errorMessage")]
    message: Option<String>,
    status_code: Option<u16>,
    servers: Vec<ServerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolError {
    code: String,
    message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ShellExecution {
    exit_code: Option<i32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct UsageFile {
    model_metrics: BTreeMap<String, Metrics>,
    last_call_input_tokens: Option<u64>,
    last_call_output_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct Metrics {
    requests: Option<Requests>,
    usage: Used,
}

#[derive(Deserialize)]
struct Requests {
    count: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_field_names, reason = "these are the names in the file")]
struct Used {
    input_tokens: u64,
    output_tokens: u64,
    cache_read_tokens: u64,
    cache_write_tokens: u64,
}

struct Stream {
    deltas: DeltaScanner,
    /// Replies that hit the output limit. They come only as deltas, and the next one continues them.
    pieces: Vec<String>,
}

/// After this many cut replies it takes the next as final, whether that is cut or not.
const MAX_PIECES: usize = 2;

impl Default for Stream {
    fn default() -> Self {
        Self {
            deltas: DeltaScanner::new(
                r#"{"type":"assistant.message_delta""#,
                r#""data""#,
                r#""deltaContent":"#,
            ),
            pieces: Vec::new(),
        }
    }
}

impl Decoder for Stream {
    fn line(&mut self, line: &[u8], transcript: &mut Transcript) {
        if let Some(text) = self.deltas.scan(line) {
            return transcript.push_delta(&text);
        }
        let Some(Line { kind, agent_id, exit_code, data }) = parse(line) else { return };
        if agent_id.is_some() {
            // The scanner cannot tell whose deltas it took.
            return transcript.drop_deltas();
        }
        let message = data.message.unwrap_or_default();
        match kind.as_str() {
            "assistant.message_delta" => {
                transcript.push_delta(&data.delta_content.unwrap_or_default());
            }
            "session.mcp_servers_loaded" if !transcript.reached_model() => {
                data.servers.into_iter().for_each(|server| server.report(transcript));
            }
            "assistant.turn_retry" => transcript.drop_deltas(),
            "assistant.message" => {
                transcript.begin_turn();
                transcript.model = data.model.or(transcript.model.take());
                if self.pieces.len() >= MAX_PIECES && data.tool_requests.is_empty() {
                    transcript.verdict = Verdict::Failing(Failure::output_limit());
                }
                self.pieces.extend(data.content);
                transcript.set_answer(std::mem::take(&mut self.pieces).concat());
            }
            "assistant.turn_end"
                if transcript.verdict == Verdict::Open && !transcript.deltas().is_empty() =>
            {
                transcript.begin_turn();
                self.pieces.push(transcript.deltas().to_owned());
                transcript.set_answer(self.pieces.concat());
            }
            "tool.execution_start" => {
                transcript.start_call(&data.tool_call_id, &data.tool_name, data.arguments);
            }
            "tool.execution_complete" => {
                let failed = data.success == Some(false)
                    || data.shell_execution.and_then(|shell| shell.exit_code) > Some(0);
                let denied = data.error.as_ref().is_some_and(|error| {
                    error.code == "denied"
                        || (error.message.starts_with("Tool ")
                            && error.message.contains("does not exist"))
                });
                let output = data
                    .error
                    .map_or(text_of(&data.result["content"]), |error| error.message.into());
                transcript.end_call(&data.tool_call_id, CallEnd::new(failed, denied), &output);
            }
            "model.call_failure" => {
                transcript.note_retry(classify(data.status_code, &message));
            }
            "session.error" => {
                let implied = match data.error_type.as_deref() {
                    Some("authentication") => Some(401),
                    Some("rate_limit") => Some(429),
                    _ => None,
                };
                transcript.verdict =
                    Verdict::Failing(classify(data.status_code.or(implied), &message));
            }
            // After SIGINT the result still says exit code 0.
            "abort" => {
                transcript.verdict =
                    Verdict::Failing(Failure::new(ErrorKind::Signal, "copilot was interrupted"));
            }
            "result" => {
                transcript.verdict = match (std::mem::take(&mut transcript.verdict), exit_code) {
                    (Verdict::Failing(failure) | Verdict::Failed(failure), _) => {
                        Verdict::Failed(failure)
                    }
                    (_, Some(0)) => Verdict::Succeeded,
                    _ => Verdict::Open,
                };
            }
            _ => {}
        }
    }

    fn finish(&mut self, _: &Exit, usage_file: Option<&[u8]>, transcript: &mut Transcript) {
        let Some(file) = usage_file.and_then(parse::<UsageFile>) else { return };
        let meter = &mut transcript.meter;
        for (model, Metrics { requests, usage }) in file.model_metrics {
            let tokens = Tokens::from_inclusive(
                usage.input_tokens,
                usage.output_tokens,
                usage.cache_read_tokens,
                usage.cache_write_tokens,
            );
            let (model, requests) = (Some(model), requests.map(|requests| requests.count));
            let Total { model, tokens, requests, cost } =
                meter.own_part(Total { model, tokens, requests, cost: None });
            meter.add(Charge { model, tokens, hour_writes: 0, requests, cost });
        }
        meter.context = file
            .last_call_input_tokens
            .zip(file.last_call_output_tokens)
            .map(|(input, output)| input.saturating_add(output));
        meter.settle();
    }
}
