use serde_json::json;

use crate::support::{World, repository};

#[test]
fn a_rate_limit_is_tried_again_and_an_auth_error_is_not() {
    let world = World::with_pi(
        "[ \"$task\" = locked ] && [ ! -e key ] && fail '401 invalid x-api-key' && exit
         if [ $task != locked ] && once $task; then fail '429 rate limit'; else answer \"$task\"; fi",
    );
    world.file("tasks", "a\nb\nlocked\nc\nd\ne\n");
    let output = world.cmd("parallel -f tasks -j6 --retries 5 --format json").exits(1);
    assert_eq!(output.column("/status"), ["ok", "ok", "failed", "ok", "ok", "ok"]);
    assert_eq!(
        json!([output.column("/attempts")[2], output.column("/error/kind")[2]]),
        json!([1, "auth"])
    );
    let starts = world.calls().len();
    assert!(starts > 6 && output.json()["usage"]["input"] == 100 * starts);

    world.file("key", "");
    let resumed = world.cmd("resume --format json").ok();
    assert_eq!(resumed.column("/output"), ["a", "b", "locked", "c", "d", "e"]);
    assert_eq!(
        json!([world.calls().len(), resumed.json()["usage"]["input"]]),
        json!([starts + 1, 100 * (starts + 1)])
    );
}

#[test]
fn only_passing_faults_are_repeated() {
    for (fault, attempts) in [
        ("fail '500 oops'", 2),
        ("fail terminated", 2),
        ("delta cut", 2),
        ("fail '400 bad'", 1),
        ("message length ''", 1),
        ("exit 7", 1),
    ] {
        let world = World::with_pi(fault);
        assert_eq!(
            world.cmd("run --format json go").exits(1).result()["attempts"],
            attempts,
            "{fault}"
        );
    }
}

#[test]
fn a_checks_time_is_not_the_tasks() {
    let slow_check =
        "run -b echo --timeout 2s --check 'sleep 0.7; false' --check-rounds 3 --format json a";
    let result = World::new().cmd(slow_check).exits(1).result();
    assert_eq!(json!([result["error"]["kind"], result["attempts"]]), json!(["check", 4]));
}

#[test]
fn claudes_weekly_limit_stops_the_queue_until_it_resets() {
    let world = World::new();
    let refuse = |reset: i64| {
        let event = json!({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": reset}});
        let result = json!({"type": "result", "subtype": "success", "is_error": true, "result": "You've hit your weekly limit"});
        world.file("refusal", format!("{event}\n{result}\n"));
    };
    let answer = repository("tests/fixtures/streams/claude/answer.jsonl");
    world.stand_in(
        "claude",
        &format!(
            "[ -e refusal ] && cat refusal && rm refusal && exit 1; cat '{}'",
            answer.display()
        ),
    );
    refuse(4_102_488_000);
    let batch = world.cmd("parallel -j1 --task '' a --task '' b --format json").env("TZ", "UTC");
    assert_eq!(
        batch
            .exits(1)
            .says(&["warning: claude is out of quota until 2100-01-01"])
            .column("/status"),
        ["failed", "skipped"]
    );
    assert_eq!(world.calls().len(), 1);
    refuse(1);
    world.cmd("resume --wait-for-quota").ok().says(&["waiting for the quota"]);
    assert_eq!(world.calls().len(), 4);
}

#[test]
fn no_round_starts_once_the_time_is_up() {
    let world = World::with_pi("answer ok; hang");
    let output = world.cmd("run --timeout 1900ms --check false --check-rounds 1 --format json go");
    let result = output.exits(1).says(&["No time is left"]).result();
    assert_eq!(json!([result["error"]["kind"], result["attempts"]]), json!(["check", 1]));
}

#[test]
fn claude_is_stopped_at_its_first_notice_of_a_401() {
    let world = World::new();
    world.stand_in(
        "claude",
        &format!(
            "head -n 2 '{}'; hang",
            repository("tests/fixtures/streams/claude/auth-error.jsonl").display()
        ),
    );
    let result = world.cmd("run --retries 3 --timeout 30s --format json go").exits(1).result();
    assert_eq!(json!([result["error"]["kind"], result["attempts"]]), json!(["auth", 1]));
}

#[test]
fn the_fallback_takes_over_when_retries_run_out() {
    let world = World::with_pi("fail '503 overloaded'");
    world.recording("claude", "answer");
    let result =
        world.cmd("run -b pi -m mine --fallback claude:haiku --format json go").ok().result();
    assert_eq!(
        json!([result["backend"], result["attempts"], result["usage"]["input"]]),
        json!(["claude", 3, 1300])
    );
    assert_eq!(world.calls()[2].option("--model"), Some("haiku"));
    let totals = world.cmd("runs list --format json").ok().json()["totals"]["backend"].take();
    assert_eq!(json!([totals["pi"]["cost_usd"], totals["claude"]["input"]]), json!([0.02, 1100]));
    world.cmd("run -b pi --fallback codex go").refused(&["fallback", "not on PATH"]);
}

#[test]
fn a_program_that_does_not_show_what_it_has_done_is_not_repeated() {
    let world = World::new();
    world.stand_in("mine", "echo '500 oops' >&2; exit 1");
    world.user_config("backends: {mine: {command: [mine]}}");
    let output = world.cmd("run -b mine --fallback echo --format json edit").exits(1);
    assert_eq!(output.says(&["may already have changed files"]).result()["attempts"], 1);
}

#[test]
fn the_budget_stops_running_tasks_and_starts_no_more() {
    for cap in ["--max-cost 0.025", "--max-tokens 300"] {
        let world = World::with_pi(
            "[ \"$task\" = long ] && [ ! -e rich ] && tool read '{}' && tool read '{}' && hang; answer ok",
        );
        let output = world
            .cmd(&format!(
                "parallel -j1 {cap} --task '' a --task '' long --task '' c --format json"
            ))
            .exits(3);
        assert_eq!(output.column("/status"), ["ok", "over_budget", "skipped"]);
        world.assert_clean();

        world.file("rich", "");
        world.cmd("resume").exits(3).says(&["is spent"]);
        assert_eq!(world.calls().len(), 2);
        assert_eq!(
            world.cmd("resume --max-cost 1 --max-tokens 1M --format json").ok().json()["usage"]["cost_usd"],
            0.05
        );
    }
}

#[test]
fn a_backend_that_reports_at_its_end_is_left_to_finish() {
    let world = World::with_pi("answer ok; touch spent");
    world.stand_in(
        "codex",
        &format!(
            "until [ -e spent ]; do sleep 0.05; done; sleep 0.3; cat '{}'",
            repository("tests/fixtures/streams/codex/answer.jsonl").display()
        ),
    );
    world.file(
        "tasks.yaml",
        "[{task: a, backend: codex}, {task: b, backend: pi}, {task: c, backend: pi}]",
    );
    assert_eq!(
        world
            .cmd("parallel -f tasks.yaml -j2 --max-tokens 50 --format json")
            .exits(3)
            .column("/status"),
        ["ok", "ok", "skipped"]
    );
}

#[test]
fn a_dollar_cap_that_cannot_be_enforced_says_what_to_do() {
    let world = World::with_pi("answer ok | sed 's/0.01/0/'");
    world.stand_in("codex", "exit 1");
    world.cmd("run -b codex --max-cost 1 go").refused(&["cannot be enforced", "prices:"]);
    world.cmd("run -b codex -m mystery-1 --max-cost 1 go").refused(&["mystery-1", "--max-tokens"]);
    assert!(world.calls().is_empty());

    let two = "parallel -b pi -j1 --max-cost 1 --task '' a --task '' b --format json";
    assert_eq!(
        world.cmd(two).exits(3).says(&["fake-1", "prices:"]).column("/status"),
        ["ok", "skipped"]
    );
    world.user_config("prices: {fake-1: {input: 1, output: 1}}");
    world.cmd(two).ok();
}
