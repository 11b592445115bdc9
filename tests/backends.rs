use serde_json::{Value, json};

use crate::support::{World, assert_has, repository};

fn replay(backend: &str, folder: &str) {
    let folder = repository("tests/fixtures/streams").join(folder);
    let expected: Value =
        serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    for (name, want) in expected.as_object().unwrap() {
        let world = World::new();
        let usage = want["usage_file"]
            .as_str()
            .map(|file| format!("cp '{}' \"$usage_file\"", folder.join(file).display()));
        let end = want["signal"].as_i64().map_or_else(
            || format!("exit {}", want["exit_code"]),
            |signal| format!("kill -{signal} $$"),
        );
        // A stop by the runner must not change how the recording ends.
        let script = format!(
            "trap '' TERM\n{}\ndd bs=997 if='{}/{name}.jsonl' 2>/dev/null\ntrap - TERM\n{end}",
            usage.unwrap_or_default(),
            folder.display()
        );
        world.stand_in(backend, &script);
        world.file("schema.json", r#"{"type": "object", "required": ["word"]}"#);
        let schema = if want["needs_schema"] == true { "--schema schema.json" } else { "" };
        let output = world
            .cmd(&format!("run --format json --retries 0 {schema} go"))
            .exits(i32::from(want["success"] == false));

        let got = output.result();
        let names: Vec<_> =
            got["tool_calls"].as_array().unwrap().iter().map(|call| &call["name"]).collect();
        assert_eq!(
            json!([got["success"], got["exit_code"], names]),
            json!([want["success"], want["exit_code"], want["tool_calls"]]),
            "{name}"
        );
        assert!(want.get("output").is_none_or(|text| got["output"] == *text), "{name}: {got}");
        for key in ["input", "output", "cache_read", "cache_write"] {
            assert!(
                want.get("usage").is_none_or(|usage| got["usage"][key] == usage[key]),
                "{name}: {key}: {got}"
            );
        }
        assert!(
            want.get("usage").is_some() || got["usage"]["input"] != 0,
            "{name}: unknown is shown as zero"
        );
        match want["cost_usd"].as_f64() {
            Some(cost) => assert!(
                (got["usage"]["cost_usd"].as_f64().unwrap() - cost).abs() < 1e-9
                    && got["usage"]["cost_basis"] == "reported",
                "{name}: {got}"
            ),
            None => assert!(
                got["usage"]["cost_usd"] != 0.0 || got["usage"]["input"] == 0,
                "{name}: unknown is shown as zero"
            ),
        }
        let kind = match name.as_str() {
            "auth-error" | "tool-then-auth-error" | "no-key" => "auth",
            "rate-limit" => "rate_limit",
            "server-error" => "server",
            "cut-stream" | "cut-eof" | "stdin-slash-cmd" | "stdin-slash-mcp" => "protocol",
            "max-tokens" => "truncated",
            "max-turns" => "max_turns",
            "bad-model" | "error-after-tool" => "request",
            "empty-answer" if want["success"] == false => "empty_answer",
            _ => "",
        };
        assert!(kind.is_empty() || got["error"]["kind"] == kind, "{name}: {got}");
        if matches!(name.as_str(), "write-denied" | "perm-default" | "perm-reject") {
            assert!(
                !got["denied"].as_array().unwrap().is_empty()
                    && output.stderr.contains("was denied"),
                "{name}"
            );
        }
    }
}

#[test]
fn claude_recordings() {
    replay("claude", "claude");
}

#[test]
fn codex_recordings() {
    replay("codex", "codex");
}

#[test]
fn pi_recordings() {
    replay("pi", "pi");
    replay("pi", "pi-0.74");
}

#[test]
fn gemini_recordings() {
    replay("gemini", "gemini");
}

#[test]
fn copilot_recordings() {
    replay("copilot", "copilot");
}

#[test]
fn opencode_recordings() {
    replay("opencode", "opencode");
}

#[test]
fn the_first_cli_on_path_is_taken_and_never_probed() {
    let world = World::new();
    world.cmd("run go").refused(&["no backend found", "npm install", "--backend echo"]);
    world.cmd("run -b codex go").refused(&["npm install -g @openai/codex"]);
    world.cmd("run -b claud go").refused(&["Did you mean `claude`"]);
    for (runs, backend) in
        ["opencode", "copilot", "gemini", "pi", "codex", "claude"].into_iter().enumerate()
    {
        world.recording(backend, "answer");
        assert_eq!(
            world.cmd("run --format json -- '/compact -x'").ok().result()["backend"],
            backend
        );
        let calls = world.calls();
        assert_eq!((calls.len(), calls[runs].stdin.as_str()), (runs + 1, "Task: /compact -x"));
        let command = calls[runs].args.join(" ");
        assert!(!command.contains("compact") && !command.contains("working alone"), "{command}");
    }
    world.assert_clean();
}

#[test]
fn copilots_answer_is_put_together_after_an_output_limit() {
    let piece = r#"echo '{"type":"assistant.message_delta","data":{"deltaContent":"one "}}'; echo '{"type":"assistant.turn_end"}';"#;
    let end = r#"echo '{"type":"assistant.message","data":{"content":"two"}}'; echo '{"type":"result","exitCode":0}'"#;
    for (cuts, code, output) in [(1, 0, "one two"), (2, 1, "one one two")] {
        let world = World::new();
        world.stand_in("copilot", &(piece.repeat(cuts) + end));
        assert_eq!(world.cmd("run --format json go").exits(code).result()["output"], output);
    }
}

#[test]
fn one_chain_mixes_backends_and_says_what_is_unknown() {
    let world = World::new();
    world.recording("claude", "answer");
    world.recording("codex", "answer");
    world.file(
        "steps.yaml",
        "- {task: write, backend: claude}\n- {task: 'review <previous>', backend: codex}",
    );
    let output = world
        .cmd("chain -f steps.yaml --format json")
        .ok()
        .says(&["cost unknown", "$0.0041 + unknown"]);
    assert_eq!(world.calls()[1].stdin, "Task: review The secret word is tangerine.");
    assert_eq!(output.column("/usage/cost_basis"), ["reported", "unknown"]);
    assert_eq!(output.json()["usage"]["cost_basis"], "unknown");
}

#[test]
fn costs_are_estimated_and_the_config_overrides_the_table() {
    let world = World::new();
    world.recording("codex", "answer");
    let usage =
        || world.cmd("run -m gpt-5 --format json go").ok().says(&["~$"]).result()["usage"].take();
    // 1,100 input tokens at $1.25 a million, 200 cached at $0.125 and 40 output at $10.
    assert_eq!(json!([usage()["cost_usd"], usage()["cost_basis"]]), json!([0.0018, "estimated"]));
    world.user_config("prices:\n  gpt-5: {input: 1000, output: 2000, cache_read: 100}");
    assert_eq!(usage()["cost_usd"], 1.2);
}

#[test]
fn tools_are_translated_and_never_widened() {
    let world = World::new();
    world.agent("log", "tools: Read, Glob, Bash(git log:*), Agent(scout)");
    world.agent("none", "tools: []");
    world.agent("most", "disallowedTools: Bash(git push:*), Write");
    for (flags, has, lacks) in [
        (
            "claude -a log",
            "--tools Read,Glob,Bash --allowedTools 'Read,Glob,Bash(git log:*)' --strict-mcp-config",
            "Agent",
        ),
        ("claude -a none", "--tools ''", "--allowedTools"),
        ("claude -a most", "--disallowedTools 'Bash(git push:*)'", "Write"),
        ("claude -a worker --read-only", "--tools Read,Glob,Grep ", "Bash"),
        ("claude -a scout --tools read,Bash", "--tools Read ", "Bash"),
        ("claude -a worker --tools 'Bash(ls:*)'", "--allowedTools 'Bash(ls:*)'", "Write"),
        ("codex -a log", "-s read-only", "workspace-write"),
        ("codex -a none", "features.shell_tool=false", "workspace-write"),
        ("codex -a worker", "-s workspace-write", "danger"),
        ("pi -a log", "--tools read,find", "bash"),
        ("pi -a none", "--no-tools", "--tools"),
        ("pi -a most", "--tools read,ls,find,grep,edit\n", "bash"),
        ("gemini -a log", "commandPrefix = \"git log\"", "yolo"),
        ("copilot -a log", "--allow-tool=shell(git log:*)", "--allow-all-tools"),
        ("copilot -a none", "--available-tools=none", "view"),
        ("opencode -a log", r#""bash":{"*":"deny","git log *":"allow","*>*":"deny"}"#, "\"edit\""),
    ] {
        let plan = world.cmd(&format!("run --dry-run go -b {flags}")).ok().stdout;
        let command = &plan[plan.find("command:").unwrap()..plan.find("  prompt:").unwrap()];
        assert!(command.contains(has) && !command.contains(lacks), "{flags}: {command}");
    }
    world.cmd("run --dry-run go -b pi -a log").ok().says(&["dropped from log", "Bash(git log:*)"]);
    world.cmd("run --dry-run go -b codex -a scout").ok().says(&["read-only sandbox"]);
}

#[test]
fn a_model_in_an_agent_file_is_a_hint() {
    let world = World::new();
    world.agent("a", "model: sonnet");
    world.agent("b", "model: sonnet\nbackend: codex");
    let plan = |flags: &str| world.cmd(&format!("run --dry-run --format json go {flags}")).ok();
    let model = |flags: &str| plan(flags).json()["tasks"][0]["model"].take();
    assert_eq!(model("-a a -b claude"), "sonnet");
    assert_eq!(model("-a a -b codex"), Value::Null);
    plan("-a a -b codex").says(&["cannot serve the model `sonnet`"]);
    assert_eq!(model("-a b"), "sonnet");
    assert_eq!(model("-b codex -m sonnet"), "sonnet");
    world.user_config("models:\n  codex: {sonnet: gpt-5.5}");
    assert_eq!(model("-a a -b codex"), "gpt-5.5");
}

#[test]
fn custom_backends_get_the_task_on_stdin() {
    let world = World::new();
    world.stand_in(
        "mine",
        "answer \"$(cat \"$SUBAGENT_TASK_PROMPT_FILE\" | head -c 18) $SUBAGENT_TASK_MODEL $1\"",
    );
    world.user_config("backends:\n  upper: {command: [tr, a-z, A-Z], format: text}\n  mine: {command: [mine, 7], format: pi}\n  odd: {command: [cat], format: xml}");
    assert_eq!(
        world.cmd("run -b upper").stdin("one\r\n\ntwo").ok().says(&["usage unknown"]).stdout,
        "ONE\r\n\nTWO\n"
    );
    assert_eq!(
        world.cmd("run -b mine -m big -a scout go").ok().says(&["custom backend"]).stdout,
        "You are a subagent big 7\n"
    );
    world.cmd("run -b odd go").refused(&["config.yaml", "unknown format `xml`"]);
}

#[test]
fn megabytes_of_any_unicode_pass_unchanged() {
    let world = World::with_pi(
        "echo 'not json'; echo '{\"type\":\"novel\"}'; echo '[1'; dd bs=4099 if=stream 2>/dev/null",
    );
    let text = "é€😀\u{2028}\u{0}\r\n\"\\ $& {x} ".repeat(150_000) + "end";
    let message = json!({"message": {"role": "assistant", "content": [{"type": "text", "text": text}], "stopReason": "stop"}, "type": "message_end"});
    world.file("stream", message.to_string());
    let prompt = "ß😀 {previous} ".repeat(150_000) + "end";
    world.file("big.md", format!("---\nname: big\n---\n{prompt}"));
    assert!(world.cmd("run -a big.md").stdin(&text).ok().stdout == format!("{text}\n"));
    let call = &world.calls()[0];
    assert!(call.stdin == format!("Task: {text}") && call.prompt.ends_with(&prompt));
}

#[test]
fn a_backends_own_traps_are_named_before_it_starts() {
    let world = World::new();
    world.recording("codex", "answer");
    world.recording("claude", "answer");
    world.cmd("run -b codex").stdin("é".repeat(1 << 20)).refused(&["over this backend's limit"]);
    world.cmd("run -b codex").stdin("é".repeat(1_000_000)).ok();
    world.file("notes.txt", "");
    assert_eq!(
        world
            .cmd("run 'mail a@b.c about @notes.txt.'")
            .ok()
            .stderr
            .matches("expands @notes.txt")
            .count(),
        1
    );
    assert_has(&world.calls()[1].env, &[&format!("PWD={}", world.project.display())]);
}

#[test]
fn pi_is_given_a_servers_tools_as_it_spells_them() {
    let world = World::new();
    world.agent("a", "tools: Read, mcp__my-docs__get.page");
    let plan = world.cmd("run --dry-run go -b pi -a a --trust").ok();
    plan.prints(&["--tools read,mcp__my_docs__get_page"]);
}
