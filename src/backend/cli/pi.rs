//! pi. It exits with 0 after most failures, so only its last assistant message tells the verdict.

use std::io;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::adapter::{Cli, Decoder, ProjectFiles, boxed};
use super::json::{DeltaScanner, parse, text_of};
use super::launch::{Launch, Request};
use super::sessions::{Kept, MAX_HISTORY_BYTES, Sessions};
use super::shelf::folder_of;
use super::steering::Steering;
use super::surroundings::Personal;
use crate::agent::{Abilities, Rule, Tool};
use crate::backend::capabilities::{MemoryAccess, Metering, Reports, TaskLimit, Turns};
use crate::backend::errors::classify;
use crate::backend::media::Takes;
use crate::backend::meter::Charge;
use crate::backend::transcript::{Transcript, Verdict};
use crate::model::{CallEnd, Failure, Memory, Tokens};
use crate::process::Exit;
use crate::support::{files, variables};

const HISTORY: &str = "pi.jsonl";

pub(super) static CLI: Cli = Cli {
    name: "pi",
    package: "@earendil-works/pi-coding-agent",
    tested_version: "1.10.0",
    abilities: Abilities {
        tools: &[
            Tool::Read,
            Tool::List,
            Tool::Find,
            Tool::Grep,
            Tool::Write,
            Tool::Edit,
            Tool::Bash,
        ],
        own_servers: true,
        ..Abilities::PLAIN
    },
    reports: Reports {
        usage: Metering::EachReply,
        cost: Metering::EachReply,
        model: true,
        turns: Turns::Shown,
    },
    task_limit: TaskLimit::DEFAULT,
    expands_paths: false,
    project_files: ProjectFiles {
        settings: &[".pi/settings.json", ".pi/mcp.json", ".pi/extensions"],
        added: &[".pi/SYSTEM.md", ".pi/APPEND_SYSTEM.md"],
        ..ProjectFiles::NONE
    },
    personal: Personal {
        folder: || folder_of("PI_CODING_AGENT_DIR", ".pi/agent"),
        instructions: &["AGENTS.md", "SYSTEM.md"],
        settings: &["settings.json"],
        model_variable: None,
        hides_reads: false,
    },
    state: Some(Vec::new),
    endpoint_variables: None,
    takes: Takes::Images,
    memory: MemoryAccess::Server,
    runs_hooks: false,
    effort: Some(|effort| ["--thinking".into(), effort.to_string().replace("none", "off")]),
    serves: |hint| Some(hint),
    caveat: |_| None,
    dead_server: None,
    sessions: Sessions {
        history: HISTORY,
        reply_mark: r#""role":"assistant""#,
        prepare: set_directory,
        ..Sessions::PLAIN
    },
    launch,
    decoder: boxed::<Stream>,
};

/// It works in the directory that the first line of its file names.
fn set_directory(conversation: Kept<'_>, cwd: &Path) -> io::Result<()> {
    let Some(path) = conversation.history else { return Ok(()) };
    let history = files::read_bytes(path, MAX_HISTORY_BYTES)?;
    let (first, rest) = history.split_at(memchr::memchr(b'\n', &history).unwrap_or(history.len()));
    let (mut header, cwd): (Map<_, _>, Value) =
        (serde_json::from_slice(first)?, cwd.to_string_lossy().into());
    match header.insert("cwd".to_owned(), cwd.clone()) {
        None => Err(io::Error::other("the conversation's file has lost its first line")),
        Some(earlier) if earlier == cwd => Ok(()),
        Some(_) => files::write_atomic(path, &[&serde_json::to_vec(&header)?, rest].concat()),
    }
}

fn launch(request: &Request<'_>) -> Launch {
    let mut launch = Launch::default();
    let history = request.conversation.folder.join(HISTORY);
    launch.args(["--mode", "json", "-p", "--session", &history.to_string_lossy()]);
    // Its RPC mode takes messages too, but there the dialog of a user's extension would wait for ever.
    let extension = launch.file(request, "inbox.mjs", include_str!("pi-inbox.mjs"));
    let inbox = request.usage_file.with_extension("inbox");
    launch.args(["--extension", &extension]);
    launch.env(variables::TASK_INBOX, &inbox.to_string_lossy());
    launch.steering = Steering::File(inbox);
    if let Some(server) = request.servers.get(Memory::SERVER) {
        let mut entry = serde_json::json!(server);
        entry["exposure"] = "direct".into();
        let code = format!(
            "export default (pi) => pi.registerMcpServer({:?}, {entry});\n",
            Memory::SERVER
        );
        let extension = launch.file(request, "memory.mjs", code);
        launch.args(["--extension", &extension]);
    }
    launch.option("--model", request.model);
    let prompt = launch.file(request, "prompt.md", request.prompt);
    launch.args(["--append-system-prompt", &prompt]);
    let name = |rule: &Rule| match rule {
        Rule::Tool(Tool::Find) => "find".to_owned(),
        Rule::Tool(tool) => tool.to_string().to_lowercase(),
        // As it spells the tools of a server.
        other => other.to_string().replace(['-', '.'], "_"),
    };
    let tools: Vec<_> = request.grant.allowed().iter().map(name).collect();
    if tools.is_empty() {
        launch.args(["--no-tools"]);
    } else {
        launch.args(["--tools", &tools.join(",")]);
        // A list that names no MCP tool would keep them all. Versions without MCP lack the flag.
        let has_servers =
            request.user_file("PI_CODING_AGENT_DIR", ".pi/agent", "mcp.json").is_some()
                || (request.read)(&request.cwd.join(".pi/mcp.json")).is_some();
        if has_servers && request.grant.mcp_tools().next().is_none() {
            launch.args(["--exclude-tools", "mcp__*"]);
        }
    }
    if request.distrusted_root.is_some() {
        launch.args(["--no-approve"]);
    }
    launch.args.extend(request.attachments.iter().map(|path| format!("@{path}")));
    launch
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum Line {
    MessageEnd {
        message: Message,
    },
    MessageUpdate {
        assistant_message_event: Update,
    },
    ToolExecutionStart {
        #[serde(default)]
        tool_call_id: String,
        tool_name: String,
        #[serde(default)]
        args: Value,
    },
    ToolExecutionEnd {
        #[serde(default)]
        tool_call_id: String,
        #[serde(default)]
        is_error: bool,
        #[serde(default)]
        result: Value,
    },
    AutoRetryStart {
        #[serde(default)]
        error_message: String,
    },
    CompactionStart,
    CompactionEnd {
        result: Option<Compaction>,
    },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Update {
    TextDelta { delta: String },
}

#[derive(Deserialize)]
struct Compaction {
    usage: Option<Used>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    role: String,
    #[serde(default)]
    content: Vec<Block>,
    model: Option<String>,
    usage: Option<Used>,
    stop_reason: Option<String>,
    #[serde(rename = "errorMessage")]
    error: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum Block {
    Text {
        text: String,
    },
    ToolCall {
        #[serde(default)]
        id: String,
        name: String,
        #[serde(default)]
        arguments: Value,
    },
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Used {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
    cost: Option<Cost>,
}

#[derive(Deserialize)]
struct Cost {
    total: Option<f64>,
}

impl Used {
    fn charge(self, model: Option<String>) -> Charge {
        let tokens = Tokens::new(self.input, self.output, self.cache_read, self.cache_write);
        Charge::request(model, tokens, self.cost.and_then(|cost| cost.total))
    }
}

struct Stream {
    deltas: DeltaScanner,
    /// The verdict, set aside while a paid compaction runs after the answer.
    before_compaction: Option<Verdict>,
}

impl Default for Stream {
    fn default() -> Self {
        Self {
            deltas: DeltaScanner::new(
                r#"{"type":"message_update""#,
                r#""text_delta""#,
                r#""delta":"#,
            ),
            before_compaction: None,
        }
    }
}

impl Decoder for Stream {
    fn line(&mut self, line: &[u8], transcript: &mut Transcript) {
        if let Some(text) = self.deltas.scan(line) {
            return transcript.push_delta(&text);
        }
        // These repeat whole messages, at the cost of a parse of megabytes.
        let repeats: [&[u8]; 3] =
            [br#"{"type":"agent_end""#, br#"{"type":"turn_end""#, br#"{"type":"message_start""#];
        if repeats.iter().any(|start| line.starts_with(start)) {
            return;
        }
        match parse(line) {
            Some(Line::MessageEnd { message }) if message.role == "assistant" => {
                message.apply(transcript);
            }
            Some(Line::MessageEnd { message }) if message.role == "user" => {
                for block in message.content {
                    if let Block::Text { text } = block {
                        transcript.take_echo(&text);
                    }
                }
            }
            Some(Line::MessageUpdate { assistant_message_event: Update::TextDelta { delta } }) => {
                transcript.push_delta(&delta);
            }
            Some(Line::ToolExecutionStart { tool_call_id, tool_name, args }) => {
                transcript.start_call(&tool_call_id, &tool_name, args);
            }
            Some(Line::ToolExecutionEnd { tool_call_id, is_error, result }) => {
                let text = text_of(&result["content"]);
                let not_offered = text.starts_with("Tool ") && text.contains(" not found");
                transcript.end_call(&tool_call_id, CallEnd::new(is_error, not_offered), &text);
            }
            Some(Line::AutoRetryStart { error_message }) => {
                transcript.note_retry(classify(None, &error_message));
            }
            Some(Line::CompactionStart) => {
                self.before_compaction = Some(std::mem::take(&mut transcript.verdict));
            }
            Some(Line::CompactionEnd { result }) => {
                self.end_compaction(transcript);
                if let Some(used) = result.and_then(|result| result.usage) {
                    transcript.meter.add(used.charge(transcript.model.clone()));
                }
            }
            _ => {}
        }
    }

    fn finish(&mut self, exit: &Exit, _: Option<&[u8]>, transcript: &mut Transcript) {
        self.end_compaction(transcript);
        if matches!(exit, Exit::Code(0 | 1)) && !transcript.reached_model() {
            transcript.meter.settle();
        }
    }
}

impl Stream {
    fn end_compaction(&mut self, transcript: &mut Transcript) {
        if let (Some(verdict), Verdict::Open) = (self.before_compaction.take(), &transcript.verdict)
        {
            transcript.verdict = verdict;
        }
    }
}

impl Message {
    fn apply(self, transcript: &mut Transcript) {
        transcript.verdict = match self.stop_reason.as_deref() {
            Some("stop") => Verdict::Succeeded,
            Some("length") => Verdict::Failing(Failure::output_limit()),
            Some(reason @ ("error" | "aborted")) => {
                Verdict::Failing(classify(None, self.error.as_deref().unwrap_or(reason)))
            }
            _ => Verdict::Open,
        };
        if self.stop_reason.as_deref() == Some("error") {
            transcript.meter.turns.get_or_insert(0);
        } else {
            transcript.begin_turn();
        }
        if self.model.is_some() {
            transcript.model.clone_from(&self.model);
        }
        match self.usage {
            Some(used) => transcript.meter.add_reply(used.charge(self.model)),
            None => transcript.meter.lossy = true,
        }
        let (texts, others): (Vec<_>, Vec<_>) =
            self.content.into_iter().partition(|block| matches!(block, Block::Text { .. }));
        transcript.set_answer(String::new());
        // Calls go first in a last message, since a call sets the text before it aside.
        let blocks = if transcript.verdict == Verdict::Succeeded {
            [others, texts]
        } else {
            [texts, others]
        };
        for block in blocks.into_iter().flatten() {
            match block {
                Block::Text { text } => transcript.extend_answer(&text),
                Block::ToolCall { id, name, arguments } => {
                    transcript.start_call(&id, &name, arguments);
                }
                Block::Other => {}
            }
        }
    }
}
