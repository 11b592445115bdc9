//! The Codex CLI. It has sandboxes instead of tool lists, and reports usage only after a success.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use super::adapter::{Cli, Decoder, ProjectFiles, boxed};
use super::json::{parse, text_of};
use super::launch::{Launch, Request};
use super::sessions::Sessions;
use super::shelf::{Shelf, folder_of};
use super::surroundings::Personal;
use crate::agent::{Abilities, Grant, McpServer, Tool};
use crate::backend::capabilities::{MemoryAccess, Metering, Reports, TaskLimit, Turns};
use crate::backend::errors::classify;
use crate::backend::media::Takes;
use crate::backend::meter::Charge;
use crate::backend::models::Vendor;
use crate::backend::transcript::{DeadServer, Transcript, Verdict};
use crate::model::{CallEnd, Sandbox, Tokens, Total};
use crate::support::schema::is_strict;
use crate::support::secrets::shorten_unmasked;
use crate::support::variables;

pub(super) static CLI: Cli = Cli {
    name: "codex",
    package: "@openai/codex",
    tested_version: "0.177.3",
    abilities: Abilities {
        tools: &[
            Tool::Read,
            Tool::List,
            Tool::Find,
            Tool::Grep,
            Tool::Write,
            Tool::Edit,
            Tool::Bash,
            Tool::WebSearch,
        ],
        agent_servers: true,
        ..Abilities::PLAIN
    },
    reports: Reports {
        usage: Metering::AtEnd,
        cost: Metering::Never,
        model: false,
        turns: Turns::Hidden,
    },
    task_limit: TaskLimit::Chars(1 << 20),
    expands_paths: false,
    project_files: ProjectFiles {
        settings: &[".codex/config.toml", ".codex/hooks.json"],
        added: &[".codex/rules"],
        ..ProjectFiles::NONE
    },
    personal: Personal {
        folder: || folder_of("CODEX_HOME", ".codex"),
        instructions: &["AGENTS.md", "AGENTS.override.md"],
        settings: &["config.toml"],
        model_variable: None,
        hides_reads: true,
    },
    state: None,
    endpoint_variables: None,
    takes: Takes::Images,
    memory: MemoryAccess::Server,
    runs_hooks: false,
    effort: Some(|effort| ["-c".into(), format!("model_reasoning_effort=\"{effort}\"")]),
    serves: |hint| Vendor::OpenAi.serves(hint),
    caveat,
    dead_server: Some(dead_server),
    sessions: Sessions {
        history: "rollout-*-{id}.jsonl",
        reply_mark: r#""type":"response_item""#,
        shelf: Some(Shelf {
            root: || folder_of("CODEX_HOME", ".codex"),
            pattern: "sessions/*/*/*/rollout-*-{id}.jsonl",
            outputs: None,
            place: Some(folder_of_day),
            removal: &["delete", "--force"],
        }),
        ..Sessions::PLAIN
    },
    launch,
    decoder: boxed::<Stream>,
};

/// `rollout-2026-01-31T09-00-00-ID.jsonl` belongs in `sessions/2026/01/31`.
fn folder_of_day(name: &str) -> PathBuf {
    ["sessions"].into_iter().chain(name.split(['-', 'T']).skip(1).take(3)).collect()
}

fn writes(grant: &Grant) -> bool {
    grant.tools().any(|tool| !tool.is_read_only())
}

/// Codex reads and searches files through its shell.
fn needs_shell(grant: &Grant) -> bool {
    grant.tools().any(|tool| !matches!(tool, Tool::WebSearch | Tool::Write | Tool::Edit))
}

fn caveat(grant: &Grant) -> Option<&'static str> {
    let all =
        [Tool::Read, Tool::Write, Tool::Edit, Tool::Bash].into_iter().all(|tool| grant.has(tool));
    match (writes(grant), needs_shell(grant)) {
        (true, true) if !all => Some(
            "has no tool list; its workspace-write sandbox lets the agent run commands and write in the working directory",
        ),
        (false, true) => Some("has no tool list; the agent gets a shell in its read-only sandbox"),
        _ => None,
    }
}

fn launch(request: &Request<'_>) -> Launch {
    let mut launch = Launch::default();
    let sandbox = if writes(request.grant) { "workspace-write" } else { "read-only" };
    launch.args(["exec", "--json", "--skip-git-repo-check", "-s", sandbox]);
    launch.option("-m", request.model);
    // In a project that it is told not to trust, Codex skips the instructions too.
    let instructions = request
        .instructions
        .and_then(request.read)
        .map(|text| format!("\n\nThe project's instructions:\n\n{text}"));
    let prompt = launch.file(
        request,
        "prompt.md",
        request.prompt.to_owned() + &instructions.unwrap_or_default(),
    );
    set(&mut launch, "model_instructions_file", prompt);
    set(&mut launch, "approval_policy", "never");
    set(&mut launch, "agents.enabled", false);
    // Unlike `--disable`, a key that another version lacks is not fatal.
    set(&mut launch, "features.unbounded_connection_retries", false);
    if !needs_shell(request.grant) {
        set(&mut launch, "features.shell_tool", false);
    }
    if !request.grant.has(Tool::WebSearch) {
        set(&mut launch, "web_search", "disabled");
    }
    if let Some(Sandbox { allows_network, writable }) = request.sandbox {
        // Each goes over the user's own config. `$TMPDIR` is the task's, and a project may be in /tmp.
        let places: Vec<_> = writable.iter().map(|it| it.to_string_lossy().into_owned()).collect();
        set(&mut launch, "sandbox_workspace_write.writable_roots", places);
        set(&mut launch, "sandbox_workspace_write.network_access", *allows_network);
        set(&mut launch, "sandbox_workspace_write.exclude_slash_tmp", true);
        set(&mut launch, "sandbox_workspace_write.exclude_tmpdir_env_var", false);
        // A command that a rule allows runs outside.
        launch.args(["--ignore-rules"]);
    }
    if let Some(root) = request.distrusted_root {
        let project = toml::Table::from_iter([("trust_level".to_owned(), "untrusted".into())]);
        let levels = request.cwd.ancestors().take_while(|level| level.starts_with(root));
        let projects: toml::Table = levels
            .map(|level| (level.to_string_lossy().into_owned(), project.clone().into()))
            .collect();
        set(&mut launch, "projects", projects);
    }
    // The user's own MCP servers run outside the sandbox, and the agent's file did not ask for them.
    let own = request
        .user_file("CODEX_HOME", ".codex", "config.toml")
        .and_then(|text| text.parse::<toml::Table>().ok());
    let own = own.as_ref().and_then(|config| config.get("mcp_servers")?.as_table());
    for name in own
        .into_iter()
        .flat_map(toml::Table::keys)
        .filter(|name| !request.servers.contains_key(*name))
    {
        set(&mut launch, &format!("mcp_servers.{name}.enabled"), false);
    }
    for (name, server) in &request.servers {
        add_server(&mut launch, name, server, request.grant);
    }
    // The API refuses any other schema, since Codex sends it as strict.
    if let Some(schema) = request.schema.filter(|schema| is_strict(schema)) {
        let schema = launch.file(request, "schema.json", schema.to_string());
        launch.args(["--output-schema", &schema]);
    }
    let flags = launch.args.len();
    if request.conversation.history.is_some() {
        // Every other flag must come before this. Without `-C` it works where it began.
        launch.args(["-C", &request.cwd.to_string_lossy(), "resume", request.conversation.id]);
    }
    // After a space, it would take the `-` for one more.
    launch.args.extend(request.attachments.iter().map(|path| format!("--image={path}")));
    launch.args(["-"]);
    launch.closing_args = launch.args.len() - flags;
    launch
}

fn set(launch: &mut Launch, key: &str, value: impl Into<toml::Value>) {
    launch.args(["-c", &format!("{key}={}", value.into())]);
}

/// Values that may be keys travel in the environment, since anyone can read a command line.
fn add_server(launch: &mut Launch, name: &str, server: &McpServer, grant: &Grant) {
    let mut table = toml::Table::new();
    match server {
        McpServer::Stdio { command, args, env } => {
            // Set directly, the server's variables would change Codex's own, such as its key.
            let mut script = String::from("exec env");
            let mut carriers = Vec::new();
            let mut words = Vec::new();
            for (variable, value) in env {
                let carrier = format!("{}{}", variables::MCP_, launch.env.len());
                script += &format!(" \"${carrier}\"");
                launch.env(&carrier, &format!("{variable}={value}"));
                carriers.push(carrier);
            }
            if !env.is_empty() {
                words.extend(["/bin/sh", "-c", &(script + " \"$@\""), "sh"].map(str::to_owned));
            }
            words.extend([command].into_iter().chain(args).cloned());
            table.insert("command".to_owned(), words.remove(0).into());
            table.insert("args".to_owned(), words.into());
            table.insert("env_vars".to_owned(), carriers.into());
        }
        McpServer::Http { url, headers } => {
            let mut carriers = toml::Table::new();
            for (header, value) in headers {
                let carrier = format!("{}{}", variables::MCP_, launch.env.len());
                launch.env(&carrier, value);
                carriers.insert(header.clone(), carrier.into());
            }
            table.insert("url".to_owned(), url.as_str().into());
            table.insert("env_http_headers".to_owned(), carriers.into());
        }
    }
    let tools: Vec<_> =
        grant.mcp_tools().filter(|(server, _)| *server == name).map(|(_, tool)| tool).collect();
    if !tools.contains(&"*") {
        table.insert("enabled_tools".to_owned(), tools.into());
    }
    table.insert("default_tools_approval_mode".to_owned(), "approve".into());
    // Otherwise Codex waits one second, and then goes on without the server and without a word.
    table.insert("required".to_owned(), true.into());
    set(launch, &format!("mcp_servers.{name}"), table);
}

fn dead_server(line: &str) -> Option<DeadServer> {
    let (_, servers) = line.split_once("required MCP servers failed to initialize: ")?;
    let (name, reason) = servers.split_once(": ")?;
    Some(DeadServer { name: name.to_owned(), reason: shorten_unmasked(reason, 200) })
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Line {
    #[serde(rename = "thread.started")]
    ThreadStarted { thread_id: String },
    #[serde(rename = "item.started")]
    ItemStarted { item: Item },
    #[serde(rename = "item.completed")]
    ItemCompleted { item: Item },
    #[serde(rename = "turn.completed")]
    TurnCompleted { usage: Option<TurnUsage> },
    #[serde(rename = "turn.failed")]
    TurnFailed { error: Error },
    #[serde(rename = "error")]
    Error(Error),
}

#[derive(Deserialize)]
struct Error {
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    text: Option<String>,
    message: Option<String>,
    status: Option<String>,
    aggregated_output: Option<String>,
    command: Value,
    changes: Value,
    query: Value,
    server: Option<String>,
    tool: Option<String>,
    arguments: Value,
    /// This and the next are those of an MCP call.
    result: Value,
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
#[expect(clippy::struct_field_names, reason = "these are the names in the stream")]
struct TurnUsage {
    input_tokens: u64,
    cached_input_tokens: u64,
    cache_write_input_tokens: u64,
    output_tokens: u64,
}

#[derive(Default)]
struct Stream;

impl Decoder for Stream {
    fn line(&mut self, line: &[u8], transcript: &mut Transcript) {
        match parse(line) {
            Some(Line::ThreadStarted { thread_id }) => transcript.session_id = Some(thread_id),
            Some(Line::ItemStarted { item }) => item.start(transcript),
            Some(Line::ItemCompleted { item }) => item.complete(transcript),
            Some(Line::TurnCompleted { usage }) => {
                if let Some(used) = usage {
                    let tokens = Tokens::from_inclusive(
                        used.input_tokens,
                        used.output_tokens,
                        used.cached_input_tokens,
                        used.cache_write_input_tokens,
                    );
                    let Total { tokens, .. } =
                        transcript.meter.own_part(Total { tokens, ..Total::default() });
                    transcript.meter.add(Charge { tokens, ..Charge::default() });
                }
                transcript.verdict = Verdict::Succeeded;
            }
            Some(Line::TurnFailed { error }) => {
                transcript.verdict = Verdict::Failed(classify(None, &error.message));
            }
            Some(Line::Error(error)) => {
                let failure = classify(None, &error.message);
                if error.message.starts_with("Reconnecting") {
                    transcript.note_retry(failure.clone());
                }
                if matches!(transcript.verdict, Verdict::Open | Verdict::Failing(_)) {
                    transcript.verdict = Verdict::Failing(failure);
                }
            }
            None => {}
        }
    }
}

impl Item {
    fn start(&self, transcript: &mut Transcript) {
        let (name, arguments) = match (self.kind.as_str(), &self.server, &self.tool) {
            ("command_execution", ..) => (self.kind.clone(), json!({"command": self.command})),
            ("file_change", ..) => (
                self.kind.clone(),
                json!({"path": self.changes[0]["path"], "changes": self.changes}),
            ),
            ("web_search", ..) => (self.kind.clone(), json!({"query": self.query})),
            ("mcp_tool_call", Some(server), Some(tool)) => {
                (format!("mcp__{server}__{tool}"), self.arguments.clone())
            }
            ("collab_tool_call", ..) => (self.kind.clone(), json!({"tool": self.tool})),
            _ => return,
        };
        if matches!(transcript.verdict, Verdict::Failing(_)) {
            transcript.verdict = Verdict::Open;
        }
        transcript.start_call(&self.id, &name, arguments);
    }

    fn complete(self, transcript: &mut Transcript) {
        match self.kind.as_str() {
            "agent_message" => transcript.set_answer(self.text.unwrap_or_default()),
            "error" => transcript.warn(&self.message.unwrap_or_default()),
            _ => {
                self.start(transcript);
                let status = self.status.unwrap_or_default();
                let output = self.aggregated_output.unwrap_or_default();
                let sandboxed = self.kind == "file_change"
                    || output.contains("Read-only file system")
                    || output.contains("Operation not permitted");
                let end = CallEnd::new(
                    matches!(status.as_str(), "failed" | "declined"),
                    sandboxed || status == "declined",
                );
                let told = [&self.result["content"], &self.error["message"]].map(text_of);
                transcript.end_call(&self.id, end, &(output + &told.concat()));
            }
        }
    }
}
