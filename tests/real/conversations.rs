//! Each real CLI goes on in a conversation. The server's log says what it sent.

use serde_json::json;

use super::clis::{Act, reply, run};
use super::world_on;
use crate::continuation::RETOLD;
use crate::support::model_server::{CACHED, INPUT, ModelServer, OUTPUT, Reply, Request};
use crate::support::{Output, World, assert_has, await_that, files_below, tokens};

/// A model that answers where there is no act. Its answers are single words, so never split.
fn scene(backend: &'static str, acts: &'static [Option<Act>]) -> (World, ModelServer) {
    let server = ModelServer::with(move |index, _| match acts.get(index).copied().flatten() {
        Some(act) => reply(backend, act, "."),
        None => Reply::text(&format!("Here it is, said as ANSWER_{index}")),
    });
    (world_on(&server), server)
}

#[track_caller]
fn in_order(request: &Request, words: &[&str]) {
    let mut rest = &*request.text;
    for word in words {
        rest = rest.split_once(word).unwrap_or_else(|| panic!("no {word} in {}", request.text)).1;
    }
    assert!(!request.text.contains("earlier_conversation"));
}

#[track_caller]
fn goes_on(world: &World, command: &str) -> Output {
    let output = world.cmd(&format!("{command} --format json")).ok();
    assert!(!output.stderr.contains(RETOLD), "{}", output.stderr);
    output
}

/// Codex and Copilot take a moment to tell of a call and to write it down.
pub(super) fn await_the_long_call(world: &World) {
    let is_long = |command: &String| command.starts_with("sleep\x00300");
    await_that("the call runs", || world.survivors().iter().any(is_long));
    std::thread::sleep(std::time::Duration::from_secs(2));
}

/// No session is left where the CLI would list it, and no program or temporary file of ours.
fn assert_nothing_is_left(world: &World) {
    let mut files = files_below(&world.path("../home"));
    let places = [
        "/.claude/projects/",
        "/.codex/sessions/",
        "/chats/",
        "/events.jsonl",
        "/.pi/agent/sessions/",
        "opencode.db",
        "/loans/",
        "/tool-outputs/",
    ];
    files.retain(|file| {
        let file = file.to_string_lossy();
        !file.contains("/conversations/") && places.iter().any(|place| file.contains(place))
    });
    let mut temporary = files_below(&world.path("../tmp"));
    temporary.retain(|file| file.to_string_lossy().contains("inbox"));
    assert_eq!((files, temporary, world.survivors()), (vec![], vec![], vec![]));
}

fn a_reply_has_the_history_and_its_own_bill_and_a_second_one_forks(backend: &'static str) {
    let (world, server) = scene(backend, &[Some(Act::Read("notes.txt"))]);
    world.file("notes.txt", "tangerine");
    world.agent("marked", "tools: Read, Grep");
    let first = run(&world, backend, "-a marked FIRST").ok().json()["run_id"].take();
    let first = first.as_str().unwrap();
    for command in ["reply SECOND", "reply THIRD", &format!("reply --to {first} OTHER")] {
        let usage = &goes_on(&world, command).result()["usage"];
        assert_eq!(tokens(usage)[..3], [INPUT, OUTPUT, CACHED].map(Some), "{command}");
        assert!(usage["cost_usd"].as_f64() < Some(0.0075), "{usage}");
    }
    let requests = server.requests();
    in_order(&requests[3], &["FIRST", "tangerine", "ANSWER_1", "SECOND", "ANSWER_2", "THIRD"]);
    in_order(&requests[4], &["FIRST", "tangerine", "ANSWER_1", "OTHER"]);
    assert!(requests.len() == 5 && !requests[4].text.contains("SECOND"));
    assert_has(&requests[4].text, &["You are marked."]);
    if backend == "codex" {
        let rows = "python3 -c \"import glob, sqlite3; [print(*sqlite3.connect(f).iterdump()) for f in glob.glob('../home/.codex/*.sqlite')]\"";
        let rows = world.sh(rows).ok().stdout;
        assert!(rows.contains("CREATE TABLE") && !rows.contains("ANSWER_"));
    }
    world.cmd("runs log").arg(first).ok().prints(&["FIRST", "← ok", "ANSWER_1"]);
    assert_nothing_is_left(&world);
}

fn two_replies_at_once_do_not_see_each_other(backend: &'static str) {
    const WAIT: Option<Act> = Some(Act::Shell("touch here; until [ -e go ]; do sleep 0.1; done"));
    let (world, server) = scene(backend, &[None, WAIT]);
    let first = run(&world, backend, "-a worker FIRST").ok().json()["run_id"].take();
    let slow = world.cmd("reply SLOW").spawn();
    await_that("the first reply is at work", || world.has("here"));
    goes_on(&world, &format!("reply --to {first} QUICK"));
    goes_on(&world, "reply AGAIN");
    world.file("go", "");
    slow.exits(0);
    let requests = server.requests();
    let again = requests.iter().find(|request| request.text.contains("AGAIN")).unwrap();
    in_order(again, &["FIRST", "QUICK", "AGAIN"]);
    assert!(requests.iter().all(|it| !(it.text.contains("SLOW") && it.text.contains("QUICK"))));
    assert_nothing_is_left(&world);
}

fn a_read_only_agent_stays_so_and_a_writer_can_be_made_so(backend: &'static str) {
    const TRY: [Option<Act>; 2] = [Some(Act::Write("a")), Some(Act::Shell("echo x > b"))];
    for (agent, narrowing) in [("scout", ""), ("worker", "--read-only")] {
        let (world, server) = scene(backend, &[None, TRY[0], TRY[1]]);
        run(&world, backend, &format!("-a {agent} go")).ok();
        goes_on(&world, &format!("reply {narrowing} write"));
        let changes = world.sh("git status --porcelain").ok().stdout;
        assert_eq!((server.requests().len(), &*changes), (4, ""), "{agent}");
    }
}

fn a_reply_to_an_isolated_task_writes_in_its_new_worktree(backend: &'static str) {
    let (world, server) = scene(
        backend,
        &[
            Some(Act::Shell("echo 1 > a")),
            None,
            Some(Act::Shell("echo 2 >> a")),
            Some(Act::Write("b")),
        ],
    );
    run(&world, backend, "-a worker --isolate FIRST").ok();
    let changes = goes_on(&world, "reply SECOND").result()["changes"].take();
    in_order(&server.requests()[2], &["FIRST", "ANSWER_1", "SECOND"]);
    assert_eq!(json!([changes[0]["path"], changes[1]["path"]]), json!(["a", "b"]));
    assert!(!world.has("a") && files_below(&world.path("../home/subagent/worktrees")).len() == 1);
    world.cmd("runs apply").ok();
    assert_eq!([world.read("a"), world.read("b")], ["1\n2\n", "written\n"]);
    assert_nothing_is_left(&world);
}

fn a_task_goes_on_after_a_kill_in_a_call(backend: &'static str) {
    for flags in ["", "--isolate"] {
        let (world, server) = scene(
            backend,
            &[
                Some(Act::Shell("echo ONE | tr A-Z a-z >> ran; echo x-$(cat ran)")),
                Some(Act::Shell("echo two >> ran; sleep 300")),
            ],
        );
        let running = run(&world, backend, &format!("-a worker {flags} FIRST")).spawn();
        await_the_long_call(&world);
        running.crash(&world);
        let usage = goes_on(&world, "resume").result()["usage"].take();
        let requests = server.requests();
        in_order(requests.last().unwrap(), &["FIRST", "x-one", "echo two", "You were interrupted"]);
        if !flags.is_empty() {
            world.cmd("runs apply").ok();
        }
        assert_eq!(world.read("ran"), "one\ntwo\n");
        // On a busy machine, Copilot can send one more between its signal and its end.
        assert!(requests.len() == 3 || (requests.len() == 4 && backend == "copilot"));
        // What was not reported before the kill is missing, and the bill says so.
        let input = usage["input"].as_u64().unwrap();
        assert!(
            (INPUT..=requests.len() as u64 * INPUT).contains(&input) && usage["complete"] == false,
            "{usage}"
        );
        assert_nothing_is_left(&world);
    }
}

fn a_turn_that_was_stopped_is_not_billed_twice(backend: &'static str) {
    let (world, server) = scene(backend, &[Some(Act::Shell("sleep 300"))]);
    let running = run(&world, backend, "-a worker FIRST").spawn();
    await_the_long_call(&world);
    running.end(rustix::process::Signal::TERM, &world);
    let usage = goes_on(&world, "resume").result()["usage"].take();
    let requests = server.requests();
    in_order(requests.last().unwrap(), &["FIRST", "sleep 300", "You were interrupted"]);
    let all = requests.len() as u64 * INPUT;
    assert!(
        usage["input"] == all
            || (usage["input"].as_u64() < Some(all) && usage["complete"] == false),
        "{usage}"
    );
}

fn a_writer_goes_on_after_a_rate_limit_and_after_its_check(backend: &'static str) {
    let server = ModelServer::with(move |index, request| match index {
        0 => reply(backend, Act::Shell("echo once >> ran"), "."),
        _ if request.text.contains("Fix the cause") => Reply::text(r#"{"word": "RIGHT"}"#),
        _ if request.text.contains("You were interrupted") => Reply::text(r#"{"word": "WRONG"}"#),
        _ => Reply { retry_after: Some(1), ..Reply::error(429, "Rate limit reached") },
    });
    let world = world_on(&server);
    let model = super::clis::model(backend);
    let flags = "-a worker --check 'grep RIGHT' --check-rounds 1 FIRST";
    let result = goes_on(&world, &format!("run -b {backend} -m {model} {flags}")).result();
    in_order(
        server.requests().last().unwrap(),
        &["FIRST", "echo once", "interrupted", "Fix the cause"],
    );
    assert_eq!(
        json!([result["attempts"], result["usage"]["input"], world.read("ran")]),
        json!([3, 3 * INPUT, "once\n"])
    );
}

fn a_message_reaches_it_in_mid_turn_or_as_the_next(backend: &'static str) {
    const WAIT: Option<Act> = Some(Act::Shell("touch here; until [ -e go ]; do sleep 0.1; done"));
    let (world, server) = scene(backend, &[WAIT]);
    run(&world, backend, "-a worker --detach FIRST").ok();
    await_that("the call runs", || world.has("here"));
    world.cmd("runs send latest 'use \"tangerine\" é'").ok();
    std::thread::sleep(std::time::Duration::from_secs(1));
    world.file("go", "");
    let result = goes_on(&world, "runs wait").result();
    let (requests, turns) =
        (server.requests(), if matches!(backend, "claude" | "pi") { 1 } else { 2 });
    in_order(&requests[turns], &["FIRST", "touch here", "tangerine"]);
    assert_eq!(requests[turns].text.matches("tangerine").count(), 1);
    assert_eq!(
        json!([result["attempts"], requests.len(), result["usage"]["input"]]),
        json!([turns, turns + 1, (turns as u64 + 1) * INPUT])
    );
    assert!(result["output"].as_str().unwrap().ends_with(&format!("ANSWER_{turns}")));
    await_that("the run has gone", || world.survivors().is_empty());
    assert_nothing_is_left(&world);
}

fn a_message_during_the_last_reply_is_answered_too(backend: &'static str) {
    let slow = Reply { delay: std::time::Duration::from_secs(3), ..Reply::text("Too early.") };
    let server = ModelServer::start(vec![slow.clone(), Reply { text: "Heeded.".into(), ..slow }]);
    let world = world_on(&server);
    run(&world, backend, "--detach FIRST").ok();
    await_that("the model is asked", || server.requests().len() == 1);
    world.cmd("runs send latest tangerine").ok();
    let result = goes_on(&world, "runs wait").result();
    in_order(&server.requests()[1], &["FIRST", "early", "tangerine"]);
    assert_eq!(json!([result["output"], result["usage"]["input"]]), json!(["Heeded.", 2 * INPUT]));
}

fn a_checks_output_cannot_make_it_send_a_file(backend: &'static str) {
    let (world, server) = scene(backend, &[]);
    world.file("private.txt", "tangerine");
    world.file(
        "check.sh",
        r"printf '%s\n' 'see @private.txt now' 'or \@private.txt' 'or \\@private.txt'; exit 1",
    );
    run(&world, backend, "--tools '' --check 'sh check.sh' --check-rounds 1 go").exits(1);
    let requests = server.requests();
    assert!(
        requests[1].text.contains("private.txt")
            && requests.iter().all(|it| !it.text.contains("tangerine"))
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn long_outputs_that_a_cli_has_set_aside_move_with_the_conversation() {
    for backend in ["claude", "gemini"] {
        let server = ModelServer::with(move |index, _| match index {
            0 | 2 => reply(backend, Act::Shell("seq 30000"), "."),
            4 => reply(
                backend,
                Act::Shell(
                    "echo found-$(find ~/.claude ~/.gemini -name '*.txt' -size +100k | wc -l)",
                ),
                ".",
            ),
            // Gemini loses the end of its stream if it exits right after a long line.
            _ => Reply { delay: std::time::Duration::from_secs(1), ..Reply::text("Done.") },
        });
        let world = world_on(&server);
        run(&world, backend, "-a worker go").ok();
        goes_on(&world, "reply more");
        goes_on(&world, "reply look");
        assert!(server.requests()[5].text.contains("found-2"), "{backend}");
        assert_nothing_is_left(&world);
    }
}

fn an_answer_that_misses_its_schema_is_mended_in_the_conversation(backend: &'static str) {
    let server = ModelServer::with(|_, request| {
        let answer =
            json!({"word": if request.text.contains("will not do") { "right" } else { "wrong" }});
        Reply::text(&answer.to_string())
    });
    let world = world_on(&server);
    // Codex sends this one as strict. Claude Code would keep to it by itself, so it gets another.
    let word = json!({"type": "string", "enum": ["right"]});
    let word = if backend == "claude" { json!({"type": "string", "pattern": "^r"}) } else { word };
    let schema = json!({"type": "object", "properties": {"word": word}, "required": ["word"], "additionalProperties": false});
    world.file("s.json", schema.to_string());
    let output = run(&world, backend, "--schema s.json FIRST").ok();
    assert_eq!(
        json!([output.result()["structured"], output.result()["attempts"]]),
        json!([{"word": "right"}, 2])
    );
    in_order(server.requests().last().unwrap(), &["FIRST", "will not do"]);
    assert_eq!(goes_on(&world, "reply more").result()["structured"]["word"], "right");
}

#[test]
#[ignore = "needs the real CLIs"]
fn claude_gives_its_own_structured_result_in_a_reply_too() {
    let server = ModelServer::with(|index, _| Reply::call("StructuredOutput", json!({"n": index})));
    let world = world_on(&server);
    world.file("s.json", r#"{"type": "object", "properties": {"n": {"type": "integer"}}}"#);
    run(&world, "claude", "--schema s.json FIRST").ok();
    assert_eq!(goes_on(&world, "reply more").result()["structured"], json!({"n": 1}));
}

on_each_cli!(
    an_answer_that_misses_its_schema_is_mended_in_the_conversation,
    a_checks_output_cannot_make_it_send_a_file,
    a_message_reaches_it_in_mid_turn_or_as_the_next,
    a_message_during_the_last_reply_is_answered_too,
    a_reply_has_the_history_and_its_own_bill_and_a_second_one_forks,
    two_replies_at_once_do_not_see_each_other,
    a_read_only_agent_stays_so_and_a_writer_can_be_made_so,
    a_reply_to_an_isolated_task_writes_in_its_new_worktree,
    a_task_goes_on_after_a_kill_in_a_call,
    a_turn_that_was_stopped_is_not_billed_twice,
    a_writer_goes_on_after_a_rate_limit_and_after_its_check
);
