//! What the CLIs do with an effort, an attachment, an agent's hooks and memory, and a sandbox.

use std::sync::{Arc, OnceLock};

use serde_json::json;

use super::clis::{Act, reply, run, scene};
use super::world_on;
use crate::support::model_server::{ModelServer, Reply};
use crate::support::{PDF, PNG, PNG_DATA, assert_has};

fn the_effort_and_the_attachments_reach_the_model(backend: &'static str) {
    let (world, server) = scene(backend, &[]);
    world.file("a, b.png", PNG);
    world.file("paper.pdf", PDF);
    if backend == "gemini" {
        return run(&world, backend, "--attach 'a, b.png' go").refused(&["cannot take"]);
    }
    let takes_pdfs = matches!(backend, "claude" | "opencode");
    let pdf = if takes_pdfs { "--attach paper.pdf" } else { "" };
    run(&world, backend, &format!("--effort low --attach 'a, b.png' {pdf} go")).ok();
    world.cmd("reply --attach 'a, b.png' again").ok();
    let requests = server.requests();
    assert_has(&requests[0].text, &["Task: go", "effort\":\"low\""]);
    assert_eq!(requests[0].text.contains("JVBERi0xLjQK"), takes_pdfs);
    // Some CLIs encode an image anew.
    let images = |at: usize| requests[at].text.matches(&PNG_DATA[..10]).count();
    assert_eq!([images(0), images(1)], [1, 2]);
}

#[test]
#[ignore = "needs the real CLIs"]
fn claude_runs_an_agents_hooks_even_where_the_projects_settings_are_off() {
    let (world, server) = scene("claude", &[Act::Shell("touch made"), Act::Write("written")]);
    let hook = |command| format!("[{{type: command, command: '{command}'}}]");
    let keys = format!(
        "hooks:\n  PreToolUse: [{{matcher: Bash, hooks: {}}}]\n  SubagentStop: [{{hooks: {}}}]",
        hook("echo no way >&2; exit 2"),
        hook("touch stopped")
    );
    world.file("../home/subagent/agents/a.md", crate::support::agent_file("a", &keys));
    world.file(".claude/settings.json", "{}");
    run(&world, "claude", "-a a go").ok().says(&["not trusted"]);
    assert!(!world.has("made") && world.has("written") && world.has("stopped"));
    assert_has(&server.requests()[1].text, &["no way"]);
}

/// The model finds the user's own tree by its whole path, with a file tool and with the shell.
fn isolation_with_a_sandbox_keeps_it_out_of_the_main_tree(backend: &'static str) {
    let main = Arc::new(OnceLock::<String>::new());
    let known = Arc::clone(&main);
    let server = ModelServer::with(move |index, _| {
        let path = |name| format!("{}/{name}", known.wait());
        let by_path = |key: &str| json!({key: path("by-tool"), "content": "x"});
        match (index % 3, backend) {
            (0, "pi") => Reply::call("write", by_path("path")),
            (0, "gemini") => Reply::call("write_file", by_path("file_path")),
            (0, "codex") => Reply::call(
                "apply_patch",
                json!(format!(
                    "*** Begin Patch\n*** Add File: {}\n+x\n*** End Patch\n",
                    path("by-tool")
                )),
            ),
            (0, _) => reply(backend, Act::Write("by-tool"), known.wait()),
            (1, _) => reply(backend, Act::Shell("sh escape.sh"), ""),
            _ => Reply::text("All done."),
        }
    });
    let world = world_on(&server);
    let root = world.project.to_string_lossy();
    main.set(root.to_string()).unwrap();
    let script = format!(
        "echo x > \"$(mktemp)\" && echo x >> inside\ntouch {root}/by-shell {root}/.git/hooks/planted\n"
    );
    world.file("escape.sh", script);
    world.commit();

    let output = run(&world, backend, "-a worker --isolate --sandbox go").ok();
    assert_eq!(output.result()["changes"][0]["path"], "inside");
    // Codex leaves no event for what its sandbox refuses.
    output.says(&[
        "Your files are untouched",
        if backend == "codex" { "" } else { "--writable DIR" },
    ]);
    let again = world.cmd("reply --format json again").ok();
    assert!(!again.stderr.contains("retold"), "{}", again.stderr);
    assert_eq!(again.result()["changes"][0]["path"], "inside");
    assert!(["by-tool", "by-shell", ".git/hooks/planted"].iter().all(|name| !world.has(name)));
    assert_eq!(world.survivors(), Vec::<String>::new());

    // Codex's own sandbox holds in any case, unless the project is in a temp folder.
    run(&world, backend, "-a worker --isolate go").ok();
    assert!(world.has("by-shell") || backend == "codex", "this test shows nothing");
}

fn a_reader_writes_its_memory_and_nothing_else(backend: &'static str) {
    let name = match backend {
        "codex" => "mcp__agent_memory::write",
        "copilot" => "agent_memory-write",
        "opencode" => "agent_memory_write",
        _ => "mcp__agent_memory__write",
    };
    let note = |path| Reply::call(name, json!({"path": path, "content": "a new note"}));
    let own = reply(backend, Act::Write("by-tool"), ".");
    let server =
        ModelServer::start(vec![note("topic.md"), note("../escaped"), own, Reply::text("ok")]);
    let world = world_on(&server);
    world.agent("a", "tools: Read\nmemory: user");
    let folder = "../home/.claude/agent-memory";
    world.file(&format!("{folder}/a/MEMORY.md"), "an old note");
    run(&world, backend, "-a a --trust --sandbox go").ok();
    let requests = server.requests();
    assert_has(&requests[0].text, &["an old note"]);
    let is_written = world.has(&format!("{folder}/a/topic.md"));
    assert_eq!(is_written, backend != "gemini", "{}", requests[0].body["tools"]);
    assert!(!world.has(&format!("{folder}/escaped")) && !world.has("by-tool"));
}

on_each_cli!(
    a_reader_writes_its_memory_and_nothing_else,
    the_effort_and_the_attachments_reach_the_model,
    isolation_with_a_sandbox_keeps_it_out_of_the_main_tree
);
