use serde_json::json;

use crate::api::{WIRES, offered, run};
use crate::continuation::{GPT, RETOLD, bash, keeper_of_sessions};
use crate::support::model_server::{INPUT, ModelServer, Reply};
use crate::support::{Output, World, assert_has};
use crate::transcripts::log;

/// It answers with every task of its conversation, and runs the task's first line if that is a command.
const AGENT: &str = r#"remember; first=$(echo "$task" | head -n 1)
    case $first in echo*) sh -c "$first";; esac
    answer "$(sed 1,2d "$session" | tr '\n' '|')""#;

fn id(output: &Output) -> String {
    output.json()["run_id"].as_str().unwrap().to_owned()
}

#[test]
fn a_reply_sends_the_history_and_is_billed_for_its_own_requests() {
    for wire in WIRES {
        let world = World::new();
        let replies = [bash("echo tangerine"), Reply::text("one"), Reply::text("two")];
        let server = ModelServer::start(replies.map(Reply::thinking).into());
        let first = id(&run(&world, &server, wire).ok());
        let output = world.cmd("reply --format json 'Why? <previous>'").stdin("piped").ok();
        assert_eq!(output.json()["parent"], json!({"run_id": first, "id": "1"}));
        let result = output.result();
        assert_eq!(
            json!([result["output"], result["usage"]["input"], result["tool_calls"]]),
            json!(["two", INPUT, []])
        );
        assert_has(&server.requests()[2].text, &["tangerine", "Why? piped"]);
        assert_eq!(log(&world, "")[1..3], ["message user Why? piped", "message agent two"]);
        world.cmd("runs show").ok().prints(&[&format!("In reply to task 1 of run {first}")]);
    }
}

#[test]
fn replies_go_on_from_the_latest_and_a_second_one_forks() {
    let world = World::with_pi(AGENT);
    let first = id(&world.cmd("run --format json a").ok());
    assert_eq!(world.cmd("reply b").ok().stdout, "a|b|\n");
    assert_eq!(world.cmd("reply").stdin("c").ok().stdout, "a|b|c|\n");
    assert_eq!(world.cmd(&format!("reply --no-record --to {first} d")).ok().stdout, "a|d|\n");
    assert_eq!(world.cmd(&format!("reply --to {first} e")).ok().stdout, "a|e|\n");
    std::fs::remove_dir_all(world.path(&format!("../home/subagent/runs/{first}"))).unwrap();
    assert_eq!(world.cmd("reply f").ok().stdout, "a|e|f|\n");
    world.assert_clean();
}

#[test]
fn a_cli_that_reports_the_whole_session_is_billed_for_the_reply_alone() {
    for backend in ["claude", "codex", "copilot"] {
        let world = World::new();
        keeper_of_sessions(&world, backend, "");
        world.cmd("run go").ok();
        let result = world.cmd("reply --format json more").ok().result();
        assert_eq!(json!([result["output"], result["usage"]["input"]]), json!(["ANS_TWO", 1000]));
    }
}

#[test]
fn the_set_up_is_kept_and_flags_only_narrow_it() {
    let (world, server) = (World::new(), ModelServer::start(vec![Reply::text("ok")]));
    world.agent("a", "tools: Read, Write");
    run(&world, &server, "-m openai/gpt-5 -a a --check 'echo >> checked'").ok();
    world.agent("a", "tools: Read, Write, Bash");
    world.cmd("reply more").env("SUBAGENT_BACKEND", "echo").ok().says(&["has changed"]);
    world.cmd("reply --tools Write,Bash more").ok().says(&["can only narrow"]);
    world.cmd("reply --read-only more").ok();
    let requests = server.requests();
    let tools: Vec<_> = requests.iter().map(|request| offered(request).join(" ")).collect();
    assert_eq!(tools, ["read write", "read write", "write", ""]);
    assert_eq!(world.read("checked").len(), 4);
    world.cmd("reply --check false more").exits(1);
    world.cmd("reply -b echo more").refused(&["keeps the agent, backend and model"]);

    // pi has no patterns, so the whole shell goes.
    let world = World::with_pi(AGENT);
    world.cmd("run go").ok();
    world.cmd("reply --tools 'Read,Bash(ls:*)' more").ok().says(&["dropped from"]);
    assert_eq!(world.calls()[1].option("--tools"), Some("read"));
}

#[test]
fn a_reply_needs_the_trust_that_its_run_had() {
    let world = World::with_pi(AGENT);
    world.file(".subagent/config.yaml", "check: 'true'");
    world.cmd("trust").ok();
    world.cmd("run a").ok();
    world.cmd("trust --revoke").ok();
    world.cmd("reply b").refused(&["no longer trusted"]);
    world.cmd("reply --trust b").ok();
}

#[test]
fn a_task_is_chosen_or_the_reply_is_refused_before_anything_is_spent() {
    let world = World::with_pi(&format!(
        "[ \"$task\" = bad ] && exit 1; [ \"$task\" = slow ] && hang; {AGENT}"
    ));
    world.cmd("reply x").refused(&["no recorded run"]);
    world.cmd("parallel --task '' a --task '' bad").exits(1);
    world.cmd("reply x").refused(&["several tasks: 1, 2", "--task"]);
    world.cmd("reply --task 3 x").refused(&["has no task `3`"]);
    world.cmd("reply --task 2 x").refused(&["has no conversation"]);
    world.cmd("reply --to nothing x").refused(&["unknown run"]);
    world.cmd("reply --task 1 ' '").refused(&["empty"]);
    world.cmd("reply --task 1").stdin("").refused(&["stdin is empty"]);
    world.cmd("reply --task 1 --dry-run x").ok();
    assert_eq!(world.calls().len(), 2);
    assert_eq!(world.cmd("reply --task 1 x").ok().stdout, "a|x|\n");

    world.cmd("chain --step '' a --step '' b").ok();
    assert_eq!(world.cmd("reply x").ok().stdout, "b|x|\n");

    let running = world.cmd("parallel -j1 --task '' a --task '' slow").spawn();
    world.await_hanging(1);
    world.cmd("reply --task 2 x").refused(&["has not ended", "runs send"]);
    assert_eq!(world.cmd("reply --task 1 x").ok().stdout, "a|x|\n");
    running.crash(&world);
}

#[test]
fn a_reply_to_an_isolated_task_builds_on_its_tree_and_can_be_applied_at_any_point() {
    for applies_each in [false, true] {
        let world = World::with_pi(AGENT);
        world.commit();
        world.cmd("parallel --isolate --task '' 'echo 1 > a' --task '' 'echo other > b'").ok();
        world.file("later", "the user's");
        let apply =
            |which: &str| applies_each.then(|| world.cmd(&format!("runs apply {which}")).ok());
        apply("latest 1");
        let result = world.cmd("reply --task 1 --format json 'echo $(cat *) 2 > a'").ok().result();
        assert_eq!(result["changes"], json!([{"path": "a", "insertions": 1, "deletions": 1}]));
        apply("");
        assert_eq!(world.cmd("reply --format json why").ok().result()["changes"], json!([]));
        world.cmd("reply 'echo $(cat a) 3 > a'").ok();
        assert_eq!(world.cmd("runs diff --stat").ok().stdout.matches("run 2").count(), 2);
        world.cmd("runs apply").ok();
        assert!(world.read("a") == "1 2 3\n" && !world.has("b"));
        assert!(world.calls().last().unwrap().stdin.contains("The working directory is now"));
        world.cmd("reply --no-record x").refused(&["record"]);
    }
}

#[test]
fn a_killed_reply_resumes_in_its_own_fork_and_tree() {
    let world = World::new();
    world.commit();
    let cut = bash("echo 2 >> a; touch $STAND_IN/hanging.1; sleep 60");
    let server =
        ModelServer::start(vec![bash("echo 1 > a"), Reply::text("one"), cut, Reply::text("two")]);
    run(&world, &server, &format!("{GPT} --isolate")).ok();
    let running = world.cmd("reply more").spawn();
    world.await_hanging(1);
    running.crash(&world);
    assert_eq!(world.cmd("resume").ok().stdout, "two\n");
    assert_has(&server.requests()[3].text, &["echo 1", "\"more", "echo 2"]);
    world.cmd("runs apply").ok();
    assert_eq!(world.read("a"), "1\n2\n");
}

#[test]
fn a_program_of_ones_own_and_a_record_of_the_first_release_get_the_conversation_retold() {
    let world = World::new();
    world.stand_in("upper", r#"echo "$task" | sed -n '$p' | tr a-z A-Z"#);
    world.user_config("backends: {upper: {command: [upper]}}");
    world.cmd("run -b upper one").ok();
    world.cmd("reply two").ok().says(&[RETOLD]);
    assert_eq!(world.cmd("reply three").ok().stdout, "THREE\n");
    assert_has(
        &world.calls()[2].stdin,
        &["The user said: one\n\nYou said: ONE\n\nThe user said: two\n\nYou said: TWO"],
    );

    let world = World::with_pi("answer new");
    world.unpack("v1-finished");
    assert_eq!(log(&world, "latest 2")[1..3], ["message user b", "message agent old b"]);
    world.cmd("reply --task 2 more").ok().says(&[RETOLD]);
    assert_has(&world.calls()[0].stdin, &["The user said: b\n\nYou said: old b", "more"]);
}

#[test]
fn an_apply_takes_only_what_no_earlier_one_has() {
    let world = World::with_pi(AGENT);
    world.file("f", "base\n");
    world.commit();
    world.cmd("run --isolate 'echo one >> f; touch n'").ok();
    world.cmd("runs apply").ok();
    let undoing = world.cmd("reply 'echo base > f; rm n'").ok().says(&["Your files are untouched"]);
    assert!(!undoing.stderr.contains("warning"), "{}", undoing.stderr);
    world.cmd("runs apply").ok().says(&["applied before"]);
    assert!(world.read("f") == "base\n" && !world.has("n"));

    world.cmd("runs apply --undo").ok();
    world.cmd("runs apply --undo").ok();
    world.cmd("reply 'echo two >> f'").ok();
    assert!(!world.cmd("runs apply").ok().stderr.contains("applied before"));
    assert!(world.read("f") == "base\ntwo\n" && !world.has("n"));
}

#[test]
fn a_reply_keeps_its_tasks_id_and_check_whatever_the_variables_say() {
    let world = World::with_pi(AGENT);
    world.cmd("parallel --check 'grep -v why' --task '' a --task '' b").ok();
    world
        .cmd("reply --task 2 why")
        .env("SUBAGENT_CHECK", "true")
        .exits(1)
        .says(&["In reply to task 2"]);
    world.cmd("reply --task 1 x").refused(&["has no task `1`"]);
    assert_eq!(world.cmd("reply --no-check --task 2 so").ok().stdout, "b|why|so|\n");
    world.cmd("reply again").exits(1);
}

#[test]
fn commands_that_would_miss_a_reply_name_the_run_that_is_meant() {
    let world = World::with_pi(AGENT);
    world.commit();
    let first = id(&world.cmd("run --checkpoint --check false --format json a").exits(1));
    world.cmd("reply --check true b").ok();
    world.cmd("runs restore").refused(&[&format!("runs restore {first}")]);
    world.cmd("resume").refused(&["may do its work again", &format!("resume {first}")]);
    assert_eq!(world.calls().len(), 2);
}

#[test]
fn a_key_that_json_escapes_is_masked_in_the_conversation_too() {
    let mut world = World::new();
    world.set("DB_PASSWORD", "hunter\"two\\Abc123");
    let server = ModelServer::start(vec![bash("echo 'hunter\"two\\Abc123'"), Reply::text("ok")]);
    run(&world, &server, GPT).ok();
    world.cmd("reply more").ok();
    let requests = server.requests();
    assert_eq!(requests[2].body["messages"][2], requests[1].body["messages"][2]);
    assert!(!world.records().contains("Abc123"));
}

#[test]
fn a_total_that_was_billed_before_a_kill_is_not_billed_to_the_reply() {
    let world = World::new();
    keeper_of_sessions(&world, "codex", "[ $part = continued ] || { trap '' TERM; hang; }");
    let running = world.cmd("run --grace 1m go").spawn();
    crate::support::await_that("it has answered", || world.records().contains("\"answered\""));
    running.crash(&world);
    // Of two commands, the second waits until the first has fetched the conversation.
    let listing = world.cmd("runs list").spawn();
    std::thread::sleep(std::time::Duration::from_millis(100));
    let output = world.cmd("reply --format json more").ok();
    assert!(output.result()["usage"]["input"] == 1000 && !output.stderr.contains(RETOLD));
    listing.exits(0);
}
