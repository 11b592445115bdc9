//! Pipelines and evals whose agents are the real CLIs of several vendors.

use serde_json::json;

use super::clis::{Act, model, reply};
use super::world_on;
use crate::continuation::RETOLD;
use crate::support::model_server::{INPUT, ModelServer, Reply};
use crate::support::{agent_file, assert_has, await_that, repository};

#[test]
#[ignore = "needs the real CLIs"]
fn fix_survives_a_kill_in_round_2_with_claude_as_worker_and_codex_as_reviewer() {
    let server = ModelServer::with(|_, request| {
        let has = |words: &str| request.text.contains(words);
        let shell = |command| reply("claude", Act::Shell(command), ".");
        match () {
            () if request.path.contains("responses") && has("+NOTED") => {
                Reply::text(r#"{"verdict":"approve","findings":[]}"#)
            }
            () if request.path.contains("responses") => {
                Reply::text(r#"{"verdict":"revise","findings":["LACKS_NOTE"]}"#)
            }
            () if has("You were interrupted") => Reply::text("REPORT_3"),
            () if has("LACKS_NOTE") => shell("echo NOTED >>value; sleep 300"),
            () if has("echo right") => Reply::text("REPORT_2"),
            () if has("VALUE_IS_wrong") => shell("echo right >value"),
            () if has("echo wrong") => Reply::text("REPORT_1"),
            () => shell("echo wrong >value"),
        }
    });
    let world = world_on(&server);
    for (name, backend, tools) in [("worker", "claude", "Bash"), ("reviewer", "codex", "Read")] {
        let keys = format!("backend: {backend}\nmodel: {}\ntools: {tools}", model(backend));
        world.file(&format!("../home/subagent/agents/{name}.md"), agent_file(name, &keys));
    }
    world.file("value", "missing\n");
    world.file("test.sh", "grep -q right value || { echo VALUE_IS_$(cat value); exit 1; }");
    world.commit();
    world.sh("sh test.sh").exits(1);

    let running = world.cmd("chain fix --isolate --input THE_GOAL --set 'test=sh test.sh'").spawn();
    await_that("round 2 is mending", || server.requests().len() >= 6);
    super::conversations::await_the_long_call(&world);
    running.crash(&world);
    let output = world.cmd("resume --format json").ok();
    assert!(!output.stderr.contains(RETOLD), "{}", output.stderr);
    assert_eq!(
        output.statuses(),
        "implement ok, test@1 failed, review@1 not_needed, mend@1 ok, test@2 ok, review@2 ok, mend@2 ok, \
         test@3 ok, review@3 ok, mend@3 not_needed, rounds ok, report ok"
    );
    let of = |id: &str| {
        let step = output.step(id);
        json!([step["backend"], step["attempts"], step["usage"]["input"]])
    };
    assert_eq!(
        ["implement", "mend@1", "review@2", "review@3"].map(of),
        [
            json!(["claude", 1, 2 * INPUT]),
            json!(["claude", 1, 2 * INPUT]),
            json!(["codex", 1, INPUT]),
            json!(["codex", 1, INPUT])
        ]
    );
    let requests = server.requests();
    assert_eq!(requests.len(), 8);
    assert_has(
        &requests[6].text,
        &["THE_GOAL", "REPORT_1", "VALUE_IS_wrong", "REPORT_2", "LACKS_NOTE"],
    );

    assert_eq!(world.read("value"), "missing\n");
    world.cmd("runs apply").ok();
    assert_eq!((world.read("value"), world.survivors()), ("right\nNOTED\n".into(), vec![]));
}

#[test]
#[ignore = "needs the real CLIs"]
fn claude_and_codex_compete_before_a_judge_and_the_winner_goes_on() {
    let server = ModelServer::with(|_, request| {
        let has = |words: &str| request.text.contains(words);
        let backend = if request.path.contains("responses") { "codex" } else { "claude" };
        let text = &request.text;
        match () {
            () if has("# Candidate A") => {
                let letter = if text.find("+ONE") < text.find("+TWO") { "B" } else { "A" };
                Reply::text(&json!({"reason": "It is the second.", "winner": letter}).to_string())
            }
            () if has("FOLLOW_UP") => Reply::text("WENT_ON"),
            () if has(">>value") => Reply::text(&format!("Done by {backend}.")),
            () => reply(
                backend,
                Act::Shell(if backend == "codex" {
                    "echo TWO >>value"
                } else {
                    "echo ONE >>value"
                }),
                ".",
            ),
        }
    });
    let world = world_on(&server);
    world.file(
        "../home/subagent/agents/critic.md",
        agent_file("critic", "backend: api\nmodel: anthropic/claude-haiku-4-5"),
    );
    let candidates = ["claude", "codex"].map(|backend| format!("{backend}:{}", model(backend)));
    let steps = json!([
        {"id": "build", "task": "THE_GOAL", "tools": "Bash", "best_of": candidates, "pick": "critic", "check": "test -s value"},
        {"id": "more", "continue": "build", "task": "FOLLOW_UP"},
    ]);
    world.file("p.yaml", steps.to_string());
    let output = world.chain("").ok();
    assert!(!output.stderr.contains(RETOLD), "{}", output.stderr);
    assert_eq!(
        json!([output.step("build.2")["picked"], output.step("more")["backend"]]),
        json!([true, "codex"])
    );
    let requests = server.requests();
    assert_has(&requests[requests.len() - 1].text, &["THE_GOAL", "Done by codex."]);
    let judged = &requests[requests.len() - 2].text;
    assert!(!judged.contains("codex") && judged.contains("Done by […]."), "{judged}");
    world.cmd("runs apply").ok();
    assert_eq!((world.read("value"), world.survivors()), ("TWO\n".into(), vec![]));
}

#[test]
#[ignore = "needs the real CLIs"]
fn the_example_eval_runs_as_it_is_on_pi() {
    let server = ModelServer::with(|_, request| {
        Reply::text(if request.text.contains("step by step") { "So it is\n2" } else { "0" })
    });
    let world = world_on(&server);
    let run = format!("'{}' -b pi -m {}", repository("examples/evals/run").display(), model("pi"));
    world.sh(&run).ok().says(&["agent=direct   0/24", "agent=careful  3/24"]);
}
