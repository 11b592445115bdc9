//! `OpenCode`. It is configured through the environment, and its stream has no closing event.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::adapter::{Cli, Decoder, ProjectFiles, boxed};
use super::json::{parse, text_of};
use super::launch::{Launch, Request};
use super::sessions::Sessions;
use super::shelf::folder_of;
use super::surroundings::Personal;
use crate::agent::{Abilities, Grant, McpServer, Patterns, Rule, Tool, split_mcp_name};
use crate::backend::capabilities::{MemoryAccess, Metering, Reports, TaskLimit, Turns};
use crate::backend::errors::{classify, retry_after};
use crate::backend::media::Takes;
use crate::backend::meter::Charge;
use crate::backend::step::Step;
use crate::backend::transcript::{DeadServer, News, Transcript, Verdict};
use crate::model::{CallEnd, ErrorKind, Failure, Tokens};
use crate::process::Exit;
use crate::support::files;

pub(super) static CLI: Cli = Cli {
    name: "opencode",
    package: "opencode-ai",
    tested_version: "1.19.5",
    abilities: Abilities {
        shell_patterns: Patterns::Any,
        exceptions: true,
        agent_servers: true,
        ..Abilities::PLAIN
    },
    reports: Reports {
        usage: Metering::EachReply,
        cost: Metering::EachReply,
        model: false,
        turns: Turns::Shown,
    },
    task_limit: TaskLimit::DEFAULT,
    expands_paths: false,
    project_files: ProjectFiles {
        settings: &["opencode.json", "opencode.jsonc", ".opencode"],
        plugins: &[
            ".opencode/plugin",
            ".opencode/plugins",
            "opencode.json",
            "opencode.jsonc",
            ".opencode/opencode.json",
            ".opencode/opencode.jsonc",
        ],
        stops_only_at_git: true,
        ..ProjectFiles::NONE
    },
    personal: Personal {
        folder: || Some(folder_of("XDG_CONFIG_HOME", ".config")?.join("opencode")),
        instructions: &["AGENTS.md"],
        settings: &["opencode.json", "opencode.jsonc"],
        model_variable: None,
        hides_reads: false,
    },
    state: Some(|| {
        let bases = [
            ("XDG_DATA_HOME", ".local/share"),
            ("XDG_STATE_HOME", ".local/state"),
            ("XDG_CACHE_HOME", ".cache"),
        ];
        bases.map(|(name, in_home)| Some(folder_of(name, in_home)?.join("opencode"))).into()
    }),
    endpoint_variables: None,
    takes: Takes::ImagesAndPdfs,
    memory: MemoryAccess::Server,
    runs_hooks: false,
    effort: Some(|effort| ["--variant".into(), effort.to_string()]),
    // `#high` is a variant, which its `--model` does not take.
    serves: |hint| hint.split('#').next().filter(|model| model.contains('/')),
    caveat: |grant| {
        (grant.has(Tool::Write) != grant.has(Tool::Edit))
            .then_some("has one permission for both writing and editing files")
    },
    dead_server: Some(dead_server),
    sessions: Sessions {
        history: DATABASE,
        prepare: |conversation, _| files::create_private_folder(&conversation.folder.join("db")),
        relocation: Some(RELOCATION),
        ..Sessions::PLAIN
    },
    launch,
    decoder: boxed::<Stream>,
};

const DATABASE: &str = "db/opencode.db";
/// Despite `--dir` it would write in the old directory, and never exit. An import takes the present one.
const RELOCATION: &str = r#"set -e
command -p rm -rf "$1/new"
command -p mkdir "$1/new"
"$0" export "$2" >"$1/session.json"
OPENCODE_DB="$1/new/opencode.db" "$0" import "$1/session.json"
command -p rm -r "$1/db" "$1/session.json"
command -p mv "$1/new" "$1/db""#;

const AGENT: &str = "subagent-task";
/// After a stream that ends early it asks again at once, without end.
const MAX_EMPTY_STEPS: u32 = 3;

fn launch(request: &Request<'_>) -> Launch {
    let mut launch = Launch::default();
    // A title of ours saves a request that the stream would not report.
    launch.args([
        "run",
        "--format",
        "json",
        "--title",
        "subagent",
        "--agent",
        AGENT,
        "--dir",
        &request.cwd.to_string_lossy(),
    ]);
    launch.option("--model", request.model);
    launch.option("--session", request.conversation.history.map(|_| request.conversation.id));
    launch.args.extend(request.attachments.iter().map(|path| format!("--file={path}")));
    if !request.servers.is_empty() {
        // Only its log tells of a server that did not start.
        launch.args(["--print-logs", "--log-level", "WARN"]);
    }
    let prompt = launch.file(request, "prompt.md", request.prompt);

    let inherited = (request.inherited)("OPENCODE_CONFIG_CONTENT")
        .and_then(|text| serde_json::from_str(&text).ok());
    let mut config: Map<String, Value> = inherited.unwrap_or_default();
    let agent = json!({"mode": "primary", "prompt": format!("{{file:{prompt}}}"), "permission": permissions(request.grant)});
    add(&mut config, "agent", AGENT, agent);
    for (name, server) in &request.servers {
        let server = match server {
            McpServer::Stdio { command, args, env } => {
                json!({"type": "local", "command": ([command].into_iter().chain(args).collect::<Vec<_>>()), "environment": env})
            }
            McpServer::Http { url, headers } => {
                json!({"type": "remote", "url": url, "headers": headers})
            }
        };
        add(&mut config, "mcp", name, server);
    }
    if !request.trusted {
        // After a write, these would start programs in the project's `node_modules`.
        config.extend(["lsp", "formatter"].map(|key| (key.to_owned(), false.into())));
    }
    if request.distrusted_root.is_some() {
        launch.env("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
        config.entry("instructions").or_insert_with(|| {
            json!(Vec::from_iter(request.instructions.map(|path| path.to_string_lossy())))
        });
    }
    launch.env("OPENCODE_CONFIG_CONTENT", &Value::Object(config).to_string());
    launch.env("OPENCODE_DB", &request.conversation.folder.join(DATABASE).to_string_lossy());
    launch
}

fn dead_server(line: &str) -> Option<DeadServer> {
    let (_, fields) = line.split_once(r#"message="server unavailable""#)?;
    let field = |name| fields.split_whitespace().find_map(|field| field.strip_prefix(name));
    Some(DeadServer { name: field("key=")?.to_owned(), reason: field("status=")?.to_owned() })
}

fn add(config: &mut Map<String, Value>, section: &str, name: &str, entry: Value) {
    let mut entries = config.get(section).and_then(Value::as_object).cloned().unwrap_or_default();
    entries.insert(name.to_owned(), entry);
    config.insert(section.to_owned(), entries.into());
}

/// The last matching entry wins. Left to ask, an outside path would end the run with no answer.
fn permissions(grant: &Grant) -> Map<String, Value> {
    let mut all = Map::from_iter([("*".to_owned(), json!("deny"))]);
    let mut shell = Map::from_iter([(
        "*".to_owned(),
        json!(if grant.has(Tool::Bash) { "allow" } else { "deny" }),
    )]);
    for (rules, effect) in [(grant.allowed(), "allow"), (grant.denied(), "deny")] {
        for rule in rules {
            let name = match rule {
                Rule::Scoped(_, pattern) => {
                    shell.insert(pattern.replace(":*", " *"), effect.into());
                    continue;
                }
                Rule::Mcp(name) => <[&str; 2]>::from(split_mcp_name(name)).join("_"),
                Rule::Tool(Tool::List) => "list".to_owned(),
                Rule::Tool(Tool::Write) => "edit".to_owned(),
                other => other.to_string().to_lowercase(),
            };
            all.insert(name, effect.into());
        }
    }
    if shell.len() > 1 {
        if !grant.has(Tool::Bash) {
            // A command that matches a pattern could otherwise write any file.
            shell.insert("*>*".to_owned(), "deny".into());
        }
        all.insert("bash".to_owned(), shell.into());
    }
    all.insert("external_directory".to_owned(), "deny".into());
    all
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line {
    StepStart {
        #[serde(rename = "sessionID")]
        session_id: Option<String>,
    },
    Text {
        part: TextPart,
    },
    ToolUse {
        part: Box<ToolPart>,
    },
    StepFinish {
        part: StepPart,
    },
    Error {
        error: Error,
    },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TextPart {
    text: String,
    #[serde(rename = "messageID")]
    message_id: Option<String>,
    synthetic: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolPart {
    tool: String,
    #[serde(rename = "callID")]
    call_id: String,
    state: ToolState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolState {
    status: String,
    input: Value,
    output: Value,
    error: String,
    metadata: Value,
}

#[derive(Deserialize)]
struct StepPart {
    reason: String,
    tokens: Option<Used>,
    cost: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Used {
    input: u64,
    output: u64,
    reasoning: u64,
    cache: Cache,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cache {
    read: u64,
    write: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Error {
    name: String,
    data: ErrorData,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ErrorData {
    message: Option<String>,
    status_code: Option<u16>,
    response_headers: BTreeMap<String, String>,
}

#[derive(Default)]
struct Stream {
    message: Option<String>,
    step_is_open: bool,
    step_has_calls: bool,
    empty_steps: u32,
    /// The text of the step before this one, if that step was a final answer.
    previous_answer: Option<String>,
    /// A final answer that a compaction followed. It stands unless the agent gets back to work.
    answer_before_compaction: Option<String>,
}

impl Decoder for Stream {
    fn line(&mut self, line: &[u8], transcript: &mut Transcript) {
        match parse(line) {
            Some(Line::StepStart { session_id }) => {
                transcript.session_id = session_id;
                transcript.meter.lossy |= std::mem::replace(&mut self.step_is_open, true);
                self.previous_answer =
                    (transcript.verdict == Verdict::Succeeded).then(|| transcript.answer.clone());
                transcript.set_answer(String::new());
                // It may now run a tool, and tell of that only afterwards.
                transcript.steps.push(Step::Replying);
                reopen(transcript);
            }
            // The text that came last was a summary of the conversation.
            Some(Line::Text { part }) if part.synthetic => {
                self.answer_before_compaction = self.previous_answer.take();
                reopen(transcript);
            }
            Some(Line::Text { part }) => {
                if self.message != part.message_id {
                    self.message = part.message_id;
                    transcript.set_answer(String::new());
                }
                transcript.extend_answer(&part.text);
            }
            Some(Line::ToolUse { part }) => self.tool(*part, transcript),
            Some(Line::StepFinish { part }) => self.finish_step(part, transcript),
            Some(Line::Error { error: Error { name, data } }) => {
                let status = data.status_code.or((name == "ProviderAuthError").then_some(401));
                let mut failure = classify(status, &data.message.unwrap_or_default());
                // This is also how it reports a model that it does not know.
                if name == "UnknownError" && status.is_none() && !transcript.reached_model() {
                    failure = Failure::new(ErrorKind::Request, failure.cause)
                        .advise("Check that the model is one of `opencode models`.");
                }
                failure.retry_after =
                    data.response_headers.get("retry-after").and_then(|value| retry_after(value));
                transcript.verdict = Verdict::Failed(failure);
            }
            None => {}
        }
    }

    fn finish(&mut self, exit: &Exit, _: Option<&[u8]>, transcript: &mut Transcript) {
        transcript.meter.lossy |= self.step_is_open;
        // A tool is reported only once it has ended.
        transcript.calls.acted |=
            self.step_is_open && !matches!(transcript.verdict, Verdict::Failed(_));
        if !transcript.meter.lossy && exit.code().is_some() {
            transcript.meter.settle();
        }
    }
}

fn reopen(transcript: &mut Transcript) {
    if !matches!(transcript.verdict, Verdict::Failed(_)) {
        transcript.verdict = Verdict::Open;
    }
}

impl Stream {
    fn tool(&mut self, part: ToolPart, transcript: &mut Transcript) {
        let ToolPart { tool, call_id, state } = part;
        if !std::mem::replace(&mut self.step_has_calls, true) {
            transcript.begin_turn();
        }
        self.answer_before_compaction = None;
        // A call to a tool that is not offered is turned into one to `invalid`.
        let refused = tool == "invalid"
            && state.input["error"]
                .as_str()
                .is_some_and(|error| error.contains("unavailable tool"));
        let name = state.input["tool"].as_str().filter(|_| refused).map_or(tool, str::to_owned);
        let failed = refused
            || state.status == "error"
            || state.metadata["exit"].as_i64().is_some_and(|code| code != 0);
        let denied = refused
            || ["rejected permission", "specified a rule", "unavailable tool"]
                .iter()
                .any(|words| state.error.contains(words));
        transcript.start_call(&call_id, &name, state.input);
        let output = state.error + &text_of(&state.output);
        transcript.end_call(&call_id, CallEnd::new(failed, denied), &output);
        // The step's usage is still to come, so this is not yet the moment to stop it.
        transcript.finishing = true;
    }

    fn finish_step(&mut self, part: StepPart, transcript: &mut Transcript) {
        self.step_is_open = false;
        transcript.finishing = false;
        if !std::mem::take(&mut self.step_has_calls) && part.reason != "unknown" {
            transcript.begin_turn();
        }
        match part.tokens {
            Some(used) if part.reason != "unknown" || used.input > 0 => {
                let tokens = Tokens::new(
                    used.input,
                    used.output.saturating_add(used.reasoning),
                    used.cache.read,
                    used.cache.write,
                );
                transcript.meter.add_reply(Charge::request(None, tokens, part.cost));
            }
            _ => transcript.meter.lossy = true,
        }
        self.empty_steps = if part.reason == "unknown" { self.empty_steps + 1 } else { 0 };
        let cut = || Failure::cut("the model's stream ended early");
        if self.empty_steps == MAX_EMPTY_STEPS {
            transcript.news.push(News::Abort(cut()));
        }
        if matches!(transcript.verdict, Verdict::Failed(_)) {
            return;
        }
        transcript.verdict = match part.reason.as_str() {
            "stop" => {
                if let Some(answer) = self.answer_before_compaction.take() {
                    transcript.set_answer(answer);
                }
                Verdict::Succeeded
            }
            "length" => Verdict::Failing(Failure::output_limit()),
            "unknown" => Verdict::Failing(cut()),
            "tool-calls"
                if !transcript.calls.denied.is_empty()
                    && transcript.calls.kept.last().is_some_and(|call| call.failed) =>
            {
                Verdict::Failing(Failure::new(
                    ErrorKind::Denied,
                    "opencode ended without an answer after a tool call was refused",
                ))
            }
            _ => Verdict::Open,
        };
    }
}
