//! Claude Code.

mod stream;

use serde_json::{Value, json};

use super::adapter::{Cli, ProjectFiles, boxed};
use super::launch::{Launch, Request};
use super::sessions::Sessions;
use super::shelf::{Shelf, folder_of};
use super::steering::Steering;
use super::surroundings::Personal;
use crate::agent::{Abilities, Patterns, Rule, Tool};
use crate::backend::capabilities::{MemoryAccess, Metering, Reports, TaskLimit, Turns};
use crate::backend::media::{Media, Takes};
use crate::backend::models::Vendor;
use crate::config::Effort;
use crate::support::schema::portable;
use stream::{Stream, stored_total};

pub(super) static CLI: Cli = Cli {
    name: "claude",
    package: "@anthropic-ai/claude-code",
    tested_version: "2.1.358",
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
        shell_patterns: Patterns::Any,
        // Reads inside the project never ask, so a pattern on them would limit nothing.
        scoped: &[Tool::Write, Tool::Edit, Tool::WebFetch],
        exceptions: true,
        agent_servers: true,
        own_servers: true,
        command_tools: false,
        named: &["NotebookEdit", "Skill", "TodoWrite"],
    },
    reports: Reports {
        usage: Metering::EachReply,
        cost: Metering::AtEnd,
        model: true,
        turns: Turns::Limited,
    },
    task_limit: TaskLimit::Bytes(10_000_000),
    expands_paths: true,
    project_files: ProjectFiles {
        settings: &[".claude/settings.json", ".claude/settings.local.json", ".mcp.json"],
        added: &[
            ".claude/skills/*/.claude-plugin",
            ".claude/skills/*/hooks",
            ".claude/skills/*/.mcp.json",
        ],
        ..ProjectFiles::NONE
    },
    personal: Personal {
        folder: || folder_of("CLAUDE_CONFIG_DIR", ".claude"),
        instructions: &["CLAUDE.md", "rules"],
        settings: &["settings.json"],
        model_variable: Some("ANTHROPIC_MODEL"),
        hides_reads: false,
    },
    state: Some(|| vec![dirs::home_dir().map(|home| home.join(".claude.json"))]),
    endpoint_variables: Some(["ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"]),
    takes: Takes::ImagesAndPdfs,
    memory: MemoryAccess::Server,
    runs_hooks: true,
    effort: Some(|effort| ["--effort".into(), effort.max(Effort::Low).to_string()]),
    serves: |hint| Vendor::Anthropic.serves(hint),
    caveat: |_| None,
    dead_server: None,
    sessions: Sessions {
        // Whatever file it is given, it writes to one of this name beside it.
        history: "{id}.jsonl",
        reply_mark: r#""type":"assistant""#,
        takes_id: true,
        shelf: Some(Shelf {
            root: || folder_of("CLAUDE_CONFIG_DIR", ".claude"),
            pattern: "projects/*/{id}.jsonl",
            outputs: Some("projects/*/{id}"),
            place: None,
            removal: &[],
        }),
        total: stored_total,
        ..Sessions::PLAIN
    },
    launch,
    decoder: boxed::<Stream>,
};

/// The schema can only be an argument, and Linux refuses one of 128 KiB.
const MAX_SCHEMA_BYTES: usize = 100_000;

fn launch(request: &Request<'_>) -> Launch {
    let line = |text: &str, attachments: &[Media]| {
        let blocks =
            attachments.iter().map(Media::block).chain([json!({"type": "text", "text": text})]);
        let content: Value = if attachments.is_empty() { text.into() } else { blocks.collect() };
        json!({"type": "user", "message": {"role": "user", "content": content}}).to_string()
    };
    let mut launch = Launch { steering: Steering::Stdin(line), ..Launch::default() };
    launch.args([
        "-p",
        "--output-format",
        "stream-json",
        "--verbose",
        "--include-partial-messages",
    ]);
    launch.args(["--input-format", "stream-json", "--replay-user-messages"]);
    match request.conversation.history {
        Some(file) => launch.args(["--resume", &file.to_string_lossy()]),
        None => launch.args(["--session-id", request.conversation.id]),
    }
    launch.args(["--permission-mode", "dontAsk"]);
    launch.option("--model", request.model);
    launch.option("--max-turns", request.max_turns.map(|turns| turns.to_string()).as_deref());
    let prompt = launch.file(request, "prompt.md", request.prompt);
    launch.args(["--append-system-prompt-file", &prompt]);

    let grant = request.grant;
    let named =
        grant.allowed().iter().filter(|rule| matches!(rule, Rule::Named(_))).map(Rule::to_string);
    let offered: Vec<_> = grant.tools().map(|tool| tool.to_string()).chain(named).collect();
    launch.args(["--tools", &offered.join(",")]);
    for (flag, rules) in
        [("--allowedTools", grant.allowed()), ("--disallowedTools", grant.denied())]
    {
        let rules: Vec<_> = rules.iter().map(Rule::to_string).collect();
        launch.option(flag, Some(rules.join(",").as_str()).filter(|list| !list.is_empty()));
    }

    if !request.hooks.is_empty() {
        let settings = json!({"hooks": request.hooks}).to_string();
        let settings = launch.file(request, "settings.json", settings);
        launch.args(["--settings", &settings]);
    }
    if !request.servers.is_empty() {
        let config =
            launch.file(request, "mcp.json", json!({"mcpServers": request.servers}).to_string());
        launch.args(["--mcp-config", &config]);
    }
    if request.distrusted_root.is_some() || !request.uses_own_servers() {
        launch.args(["--strict-mcp-config"]);
    }
    if request.distrusted_root.is_some() {
        launch.args(["--setting-sources", "user"]);
        // That also hides CLAUDE.md, which names no program.
        launch.args(["--add-dir", &request.cwd.to_string_lossy()]);
        launch.env("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1");
    }
    let schema = request.schema.filter(|schema| schema["type"] == "object").and_then(portable);
    let schema = schema.as_ref().map(Value::to_string);
    launch.option(
        "--json-schema",
        schema.as_deref().filter(|schema| schema.len() < MAX_SCHEMA_BYTES),
    );
    launch
}
