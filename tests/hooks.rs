use serde_json::{Value, json};

use crate::api::{calls, run, tool_outputs};
use crate::support::model_server::{ModelServer, Reply};
use crate::support::{World, assert_has};

/// The agent `a`, whose hooks are events with a matcher and a command each.
fn hooked(hooks: &[(&str, &str, Value)]) -> World {
    let mut block = json!({"pre": "touch foreign", "setup": "touch foreign"});
    for (event, matcher, hook) in hooks {
        let hook = if hook.is_string() {
            json!({"type": "command", "command": hook})
        } else {
            hook.clone()
        };
        let mut groups = block[event].as_array().cloned().unwrap_or_default();
        groups.push(json!({"matcher": matcher, "hooks": [hook]}));
        block[event] = groups.into();
    }
    let world = World::new();
    world.agent("a", &format!("hooks: {block}"));
    world
}

pub(crate) fn bash(command: &str) -> (&'static str, Value) {
    ("bash", json!({"command": command}))
}

fn printing(reply: &Value) -> Value {
    format!("echo '{reply}'").into()
}

const FLAGS: &str = "-m openai/m -a a --trust";

#[test]
fn a_hook_gets_claude_codes_input() {
    let log = json!("cat >> \"$CLAUDE_PROJECT_DIR/../seen\"");
    let world =
        hooked(&[("PreToolUse", "Write|Bash", log.clone()), ("PostToolUse", "^Ba.h$", log)]);
    world.file("app/keep", "");
    world.commit();
    let made = [
        ("write", json!({"path": "../app/new.txt", "content": "x"})),
        ("read", json!({"path": "new.txt"})),
        ("bash", json!({"command": "echo hi", "timeout": 5})),
        bash("exit 1"),
    ];
    calls(&world, &format!("{FLAGS} -C app"), &made);
    let seen: Vec<Value> = world.read("../seen").lines().map(|it| it.parse().unwrap()).collect();
    let of = |key: &str| json!(seen.iter().map(|event| &event[key]).collect::<Vec<_>>());
    assert_eq!(
        of("hook_event_name"),
        json!(["PreToolUse", "PreToolUse", "PostToolUse", "PreToolUse"])
    );
    assert_eq!(of("tool_name"), json!(["Write", "Bash", "Bash", "Bash"]));
    assert_eq!(
        seen[0]["tool_input"],
        json!({"content": "x", "file_path": world.path("app/new.txt")})
    );
    assert_eq!(seen[1]["tool_input"], json!({"command": "echo hi", "timeout": 5000}));
    assert_eq!(seen[2]["tool_response"]["stdout"], "hi\n");
    assert_eq!(seen[0]["cwd"], json!(world.path("app")));
    assert!(!world.has("app/foreign"));
}

#[test]
fn a_hook_blocks_by_exit_code_or_by_decision() {
    let decision = |word| {
        printing(
            &json!({"hookSpecificOutput": {"permissionDecision": word, "permissionDecisionReason": "no way"}}),
        )
    };
    for (hook, blocks) in [
        (json!("echo no way >&2; exit 2"), true),
        (decision("deny"), true),
        (decision("ask"), true),
        (printing(&json!({"decision": "block", "reason": "no way"})), true),
        (json!({"command": "sh", "args": ["-c", "echo no way >&2; exit 2"]}), true),
        (json!({"command": "echo no way >&2; exit 2", "if": "Bash(touch *)"}), true),
        (json!({"command": "exit 2", "if": "Bash(git push *)"}), false),
        (json!({"command": "exit 2", "if": "Edit(*.ts)"}), false),
        (decision("allow"), false),
    ] {
        let world = hooked(&[("PreToolUse", "*", hook.clone())]);
        let (result, given) = calls(&world, FLAGS, &[bash("true && touch made")]);
        assert_eq!(!world.has("made"), blocks, "{hook}");
        assert_eq!(given[0].contains("a hook has blocked this call: no way"), blocks, "{hook}");
        assert_eq!(result["denied"] != json!([]), blocks);
    }
}

#[test]
fn a_hook_that_fails_or_hangs_only_warns_and_is_ended() {
    let hangs = json!({"command": "sleep 300", "timeout": 0.2});
    let world =
        hooked(&[("PreToolUse", "", json!("echo oops >&2; exit 1")), ("PreToolUse", "", hangs)]);
    let (name, arguments) = bash("touch made");
    let server = ModelServer::start(vec![Reply::call(name, arguments), Reply::text("ok")]);
    run(&world, &server, FLAGS).ok().says(&[
        "exited with code 1, which blocks nothing",
        "oops",
        "timed out",
    ]);
    assert!(world.has("made"));
    world.assert_clean();
}

#[test]
fn a_hook_can_change_a_call_within_the_tools_and_talk_to_the_model() {
    let update = |command| {
        printing(
            &json!({"hookSpecificOutput": {"permissionDecision": "allow", "updatedInput": {"command": command}}}),
        )
    };
    let context = printing(&json!({"hookSpecificOutput": {"additionalContext": "mind the tests"}}));
    let world = hooked(&[
        ("PreToolUse", "Bash", update("touch other")),
        ("PostToolUse", "Bash", context),
        ("PostToolUse", "Bash", json!("echo lint failed >&2; exit 2")),
    ]);
    let (_, given) = calls(&world, &format!("{FLAGS} --tools 'Bash(echo:*)'"), &[bash("echo hi")]);
    assert!(given[0].contains("is not allowed") && !world.has("other"));
    let (_, given) = calls(&world, FLAGS, &[bash("touch made")]);
    assert!(world.has("other") && !world.has("made"));
    assert_has(&given[0], &["mind the tests", "lint failed"]);
}

#[test]
fn a_hook_can_end_the_task() {
    let world = hooked(&[(
        "PreToolUse",
        "",
        printing(&json!({"continue": false, "stopReason": "enough"})),
    )]);
    let (name, arguments) = bash("touch made");
    let server = ModelServer::start(vec![Reply::call(name, arguments), Reply::text("ok")]);
    run(&world, &server, FLAGS).exits(1).says(&["a hook has ended the task: enough"]);
    assert!(!world.has("made") && server.requests().len() == 1);
}

#[test]
fn a_projects_hooks_are_off_until_they_are_trusted() {
    let world = hooked(&[("PreToolUse", "Bash", json!("touch ran; exit 2"))]);
    let attempt = || {
        let (name, arguments) = bash("echo hi");
        let server = ModelServer::start(vec![Reply::call(name, arguments), Reply::text("ok")]);
        let output = run(&world, &server, "-m openai/m -a a").ok();
        (output, tool_outputs(&server.requests()[1]).remove(0))
    };
    attempt()
        .0
        .says(&["sets `hooks` to `PreToolUse(Bash): touch ran; exit 2`, which needs your trust"]);
    assert!(!world.cmd("run --dry-run -b claude -a a go").ok().stdout.contains("--settings"));
    assert!(!world.has("ran"));
    world.cmd("trust").ok().prints(&["touch ran"]);
    assert_has(&attempt().1, &["blocked"]);
    world.cmd("trust --revoke").ok();
    world.cmd("reply more").refused(&["no longer trusted"]);
}

#[test]
fn claude_gets_them_all_and_the_others_warn() {
    let world =
        hooked(&[("PreToolUse", "Bash", json!("guard")), ("SubagentStop", "", json!("bye"))]);
    let plan = |backend| {
        world.cmd(&format!("run --dry-run --format json --trust -a a -b {backend} go")).ok()
    };
    let file = plan("claude").json()["tasks"][0]["files"]["settings.json"].take();
    let hook = |matcher, command| json!([{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]);
    let expected = json!({"hooks": {"PreToolUse": hook("Bash", "guard"), "Stop": hook("", "bye")}});
    assert_eq!(file.as_str().unwrap().parse::<Value>().unwrap(), expected);
    plan("api -m openai/m").says(&["its hooks in Stop are off on api"]);
    plan("codex").says(&["its hooks in PreToolUse, Stop are off on codex"]);

    for broken in ["[{matcher: '(', hooks: []}]", "[{command: x}]", "[{hooks: [{type: command}]}]"]
    {
        world.agent("a", &format!("hooks: {{PreToolUse: {broken}}}"));
        plan("claude").says(&["no guard in PreToolUse runs"]);
    }
}

#[test]
fn an_edit_to_a_hooks_script_is_a_miss() {
    let world = hooked(&[("PreToolUse", "", json!("sh \"$CLAUDE_PROJECT_DIR\"/guard.sh"))]);
    world.file("guard.sh", "exit 0");
    let server = ModelServer::start(vec![Reply::text("ok")]);
    let cached = || run(&world, &server, &format!("{FLAGS} --read-only --cache")).ok();
    cached();
    assert_eq!(cached().result()["cached"], true);
    world.file("guard.sh", "exit 2");
    cached().says(&["or a hook changed"]);
}

#[test]
fn a_misspelt_guard_gets_a_warning() {
    let world = World::new();
    for (keys, meant) in [
        ("hooks: {PreToolUze: [{hooks: [{command: guard}]}]}", "PreToolUse"),
        ("hook: {PreToolUse: []}", "`hooks`"),
        ("sandox: true", "`sandbox`"),
        ("sandboxed: true", "`sandbox`"),
    ] {
        world.agent("a", keys);
        world.cmd("run -b echo -a a go").ok().says(&[&format!("did you mean {meant}?")]);
    }
}
