use serde_json::{Value, json};

use crate::support::{Terminal, World, assert_has};

#[test]
fn run_prints_the_answer_and_what_it_cost() {
    let world = World::with_pi("tool read '{\"path\":\"a.rs\"}'; answer 'In **auth.rs**.'");
    let output = world.cmd("run --agent scout 'where is auth?'").ok();
    assert_eq!(output.stdout, "In **auth.rs**.\n");
    output.says(&["✓ scout (bundled)", "→ read a.rs", "2 turns ↑200 ↓20 $0.0200 ctx:110 fake-1"]);
    assert_eq!(world.cmd("run -q go").ok().stderr, "");
    world.assert_clean();
}

#[test]
fn the_document_has_the_contracts_keys() {
    let world = World::with_pi("tool read '{\"path\":\"a.rs\"}'; answer done");
    let mut document = world.cmd("run -a scout go --format json").ok().json();
    assert!(
        document["run_id"].take().is_string()
            && document["results"][0]["duration_ms"].take().is_u64()
    );
    let usage = json!({"turns": 2, "input": 200, "output": 20, "cache_read": 0, "cache_write": 0, "context": 110, "cost_usd": 0.02, "cost_basis": "reported", "complete": true});
    let result = json!({
        "id": "1", "agent": "scout", "source": "bundled", "backend": "pi", "model": "fake-1", "task": "go", "success": true, "status": "ok",
        "output": "done", "structured": null, "error": null, "exit_code": 0, "attempts": 1, "duration_ms": null,
        "tool_calls": [{"name": "read", "arguments": {"path": "a.rs"}, "failed": false}], "denied": [], "usage": usage,
    });
    assert_eq!(
        document,
        json!({"version": 1, "run_id": null, "mode": "single", "success": true, "results": [result], "usage": usage})
    );

    let events: Vec<Value> = world
        .cmd("run go --format jsonl")
        .ok()
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let types: Vec<_> =
        events.iter().map(|event| &event["type"]).filter(|kind| *kind != "usage").collect();
    let expected =
        ["run_started", "task_started", "tool_call", "tool_finished", "task_finished", "result"];
    assert_eq!(types, expected);
    let of_type = |kind: &str| events.iter().find(|event| event["type"] == kind).unwrap();
    assert_eq!(
        of_type("tool_call")["call_id"].as_str().unwrap(),
        of_type("tool_finished")["call_id"]
    );
    for (event, seq) in events.iter().zip(1..) {
        assert_eq!(event["seq"], seq);
        event["at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    }
    assert_eq!(events.last().unwrap()["results"][0]["output"], "done");
}

#[test]
fn parallel_answers_are_whole_and_in_order_around_a_failure() {
    let world = World::with_pi(
        "case $task in slow) sleep 0.4; answer \"$(cat long)\";; quick) answer short;; *) echo 'bad key' >&2; exit 1;; esac",
    );
    let long = "x".repeat(200_000);
    world.file("long", &long);
    let output = world
        .cmd("parallel --task scout slow --task planner quick --task scout bad")
        .exits(1)
        .says(&["bad key", "◐ parallel 2/3 tasks", "Total: "]);
    assert!(output.stdout == format!("─── [1] scout\n{long}\n─── [2] planner\nshort\n"));
}

#[test]
fn four_run_at_once_by_default() {
    let world = World::with_pi(
        "touch \"active.$task\"; while [ $(cat $STAND_IN/pids | wc -l) -lt 4 ]; do sleep 0.02; done
         sleep 0.2; answer $(ls active.* | wc -l); rm \"active.$task\"",
    );
    let tasks = (0..10).map(|n| n.to_string() + "\n").collect::<String>();
    let output =
        world.cmd("parallel -f - --format json").env("SUBAGENT_STAGGER", "").stdin(tasks).ok();
    assert_eq!(output.column("/output").iter().filter_map(Value::as_str).max(), Some("4"));
}

#[test]
fn stagger_holds_back_every_slot_but_the_first() {
    let world = World::with_pi("exit 1");
    let output = world
        .cmd("parallel --task scout a --task scout b --stagger 1m --fail-fast --format json")
        .exits(1);
    assert_eq!(output.column("/status"), ["failed", "skipped"]);
}

#[test]
fn fail_fast_stops_the_others() {
    let world = World::with_pi(
        "case $task in bad) until ls $STAND_IN/hanging.* >/dev/null 2>&1; do sleep 0.02; done; exit 1;; *) hang;; esac",
    );
    let output = world
        .cmd("parallel -j2 --fail-fast --format json --task '' slow --task '' bad --task '' queued")
        .exits(1);
    assert_eq!(output.column("/status"), ["cancelled", "failed", "skipped"]);
    world.assert_clean();
}

#[test]
fn a_chain_stops_at_its_first_failure() {
    let world = World::with_pi("case $task in bad*) fail '400 no';; *) answer \"$task!\";; esac");
    assert_eq!(
        world.cmd("chain --step scout a --step planner '<previous> {previous}'").ok().stdout,
        "a! a!!\n"
    );
    let chain = "chain --step scout a --step planner bad --step worker c";
    assert_eq!(world.cmd(chain).exits(1).says(&["step 2 (planner) failed"]).stdout, "");
    assert_eq!(
        world.cmd(chain).arg("--format=json").exits(1).column("/status"),
        ["ok", "failed", "skipped"]
    );
}

#[test]
fn a_blank_previous_fails_its_step_without_starting_it() {
    let world = World::with_pi("tool write '{}'; answer ''");
    let output =
        world.cmd("chain --step worker a --step scout 'b <previous>' --format json").exits(1);
    assert_eq!(output.column("/error/kind"), [Value::Null, "input".into()]);
    assert_eq!(world.calls().len(), 1);
}

#[test]
fn stdin_is_read_only_where_it_is_asked_for() {
    let world = World::new();
    let echo = |args: &str, stdin: &str| {
        world.cmd(&format!("run -b echo {args}")).stdin(stdin).ok().stdout
    };
    assert_eq!(echo("", "a <previous> {previous}"), "a <previous> {previous}\n");
    assert_eq!(
        echo("'[<previous>] {x} {{y}} <b>'", "$& {previous}"),
        "[$& {previous}] {x} {{y}} <b>\n"
    );
    world.file("task.txt", "\u{feff}See <previous>");
    assert_eq!(echo("--task-file task.txt", "it"), "See it\n");
    assert_eq!(
        world.sh("subagent run -b echo one | subagent run -b echo 'two <previous>'").ok().stdout,
        "two one\n\n"
    );

    world
        .cmd("run -b echo 'Review <previous>'")
        .stdin(" \n")
        .refused(&["stdin is empty", "--skip-empty"]);
    assert_eq!(
        world.cmd("run -b echo --skip-empty --format json").ok().json()["results"],
        json!([])
    );
    assert_eq!(Terminal::run(world.cmd("run -b echo"), 80, "").code, Some(2));

    world.file("list", "a\nb\n");
    let looped = world
        .sh("while read line; do subagent run -q -b echo $line; done <list")
        .ok()
        .says(&["stdin has data"]);
    assert_eq!(looped.stdout, "a\nb\n");
}

#[test]
fn task_files_take_aliases_and_settings() {
    let world = World::with_pi("answer \"${PWD##*/}\"");
    world.file("sub/x", "");
    let entries = r#"[{"subagent_type": "scout", "message": "a", "id": 7, "description": "first", "cwd": "sub", "model": "m", "timeout": 30},
        {"agent": "planner", "task": "b", "backend": "echo"}]"#;
    world.file("tasks.json", entries);
    assert_eq!(
        world.cmd("parallel -f tasks.json").ok().stdout,
        "─── [7] scout: first\nsub\n─── [2] planner\nb\n"
    );
    assert_eq!(world.calls()[0].option("--model"), Some("m"));
}

#[test]
fn a_bad_entry_is_reported_with_its_place() {
    let world = World::with_pi("answer ok");
    for (entry, problem) in [
        ("{agent: scout}", "`task` is missing"),
        ("{task: ' '}", "`task` is empty"),
        ("{task: [a]}", "`task` is wrong"),
        ("{task: a, timeout: soon}", "`timeout` must be a duration"),
        ("{task: a, modle: m}", "Did you mean `model`"),
        ("{task: a, cwd: nowhere}", "`cwd` is wrong"),
        ("{task: a, id: 1}", "used twice"),
        ("just text", "expected an object"),
    ] {
        world.file("tasks.yaml", format!("- task: fine\n\n- {entry}\n"));
        world.cmd("parallel -f tasks.yaml").refused(&["tasks.yaml:3: entry 2", problem]);
        world.cmd("chain -f tasks.yaml").refused(&["tasks.yaml:3:", problem]);
    }
    world.file("tasks.json", "[\n{\"task\": \"a\"},\n]");
    world.cmd("parallel -f tasks.json").refused(&["tasks.json:3:", "not valid JSON"]);
    assert!(world.calls().is_empty());
}

#[test]
fn settings_follow_the_order_of_precedence() {
    let world = World::new();
    let model = |flags: &str, variable: &str| {
        let plan = world
            .cmd(&format!("parallel -b pi -f tasks.yaml --dry-run --format json {flags}"))
            .env("SUBAGENT_MODEL", variable);
        plan.ok().json()["tasks"][0]["model"].take()
    };
    world.file("tasks.yaml", "- {agent: a, task: go}");
    world.agent("a", "");
    world.user_config("model: user");
    assert_eq!(model("", ""), "user");
    world.file(".subagent/config.yaml", "\u{feff}Model: project\r\n");
    assert_eq!(model("", ""), "project");
    world.cmd("profiles save p --backend pi --model profile").ok();
    world.agent("a", "profile: p");
    assert_eq!(model("", ""), "profile");
    world.agent("a", "profile: p\nmodel: agent");
    assert_eq!(model("", ""), "agent");
    assert_eq!(model("--profile p", ""), "profile");
    world.file("tasks.yaml", "- {agent: a, task: go, model: entry}");
    assert_eq!(model("", ""), "entry");
    assert_eq!(model("", "variable"), "variable");
    assert_eq!(model("-m flag", "variable"), "flag");

    world.user_config("jobs: 2\nmax_cots: 5");
    world.cmd("run -b echo go").refused(&["config.yaml:2:", "Did you mean `max_cost`"]);
}

#[test]
fn dry_run_and_confirm_start_nothing_unasked() {
    let world = World::with_pi("answer ok");
    world.cmd("chain --dry-run --step scout a --step worker 'b <previous>'").ok().prints(&[
        "pi --mode json",
        "You explore",
        "Task: b <previous>",
    ]);
    world.cmd("run --confirm go").stdin("y\n").refused(&["needs a terminal"]);
    let declined = Terminal::run(world.cmd("run --confirm -a scout go"), 80, "n\n");
    assert_has(&declined.raw, &["scout (bundled) on pi", "[y/N]"]);
    assert!(declined.code == Some(2) && world.calls().is_empty() && world.records().is_empty());
    assert_eq!(Terminal::run(world.cmd("run --confirm go"), 80, "y\n").code, Some(0));
}

#[test]
fn the_live_view_stays_small_and_leaves_no_trace() {
    let world = World::with_pi(
        "tool bash '{\"command\":\"a rather long command line 日本語 that cannot fit in sixty columns\"}'; sleep 0.6; answer ok",
    );
    world.file("tasks", "go\n".repeat(30));
    let terminal = Terminal::run(world.cmd("parallel -a scout -f tasks -j 30"), 60, "");
    let (screen, frames) = terminal.replay();
    assert!(frames.iter().all(|frame| frame.len() <= 14
        && frame.iter().all(|line| unicode_width::UnicodeWidthStr::width(&**line) < 60)));
    assert_has(&frames.concat().join("\n"), &["⏳ parallel 0/30 done", "→ $ a rather", "... and "]);
    assert!(!screen.contains('⏳') && screen.contains("✓ parallel 30/30 tasks"), "{screen}");
}

#[test]
fn an_agents_text_stays_text() {
    let world = World::with_pi(
        r#"tool bash '{"command":"\u001b[2J\n::error::x ##[error]y"}'
        [ "$task" = bad ] && printf '::set-output name=a::b\n\033]0;title\007' >&2 && exit 1
        message stop '{"type":"text","text":"**bold** \u001b]0;title\u0007"}'"#,
    );
    assert_eq!(world.cmd("run go").ok().stdout, "**bold** \x1b]0;title\x07\n");
    let log = world.cmd("run -v bad").exits(1).stderr;
    assert!(
        !log.contains(['\x1b', '\x07'])
            && !log.contains("##[")
            && !log.lines().any(|line| line.trim().starts_with("::")),
        "{log}"
    );
    let coloured = Terminal::run(world.cmd("run go"), 80, "").raw;
    assert!(
        coloured.contains("\x1b[1mbold")
            && !coloured.contains("\x1b]")
            && !coloured.contains("\x1b[2J"),
        "{coloured:?}"
    );
    assert!(
        !Terminal::run(world.cmd("run -q go").env("NO_COLOR", "1"), 80, "").raw.contains('\x1b')
    );
}

#[test]
fn a_closed_stdout_is_no_crash_but_a_full_one_is_a_failure() {
    let world = World::new();
    world.file("task", "x".repeat(1_000_000));
    assert_eq!(
        world.sh("{ subagent run -q -b echo <task; echo $? >&2; } | head -c 1").ok().stderr,
        "0\n"
    );
    if cfg!(target_os = "linux") {
        world
            .sh("subagent run -b echo go >/dev/full")
            .exits(1)
            .says(&["cannot write to stdout", "runs show"]);
    }
}
