//! The bundled `fix`, with one vendor's CLI as the worker and another's as the reviewer.

use serde_json::json;

use super::clis::{Act, model, reply};
use super::world_on;
use crate::continuation::RETOLD;
use crate::support::model_server::{INPUT, ModelServer, Reply};
use crate::support::{agent_file, assert_has, await_that};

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
