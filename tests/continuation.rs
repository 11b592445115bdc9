//! A task goes on in its conversation: after a check, a fault, a limit or a kill.

use serde_json::{Value, json};

use crate::api::{KEY, WIRES, run, tool_outputs};
use crate::support::model_server::{INPUT, ModelServer, Reply};
use crate::support::{World, assert_has, await_that, files_below, repository};
use crate::wires::THINKERS;

pub(crate) const GPT: &str = "-m openai/gpt-5 -a worker";
pub(crate) const RETOLD: &str = "retold as text";

pub(crate) fn bash(command: &str) -> Reply {
    Reply::call("bash", json!({"command": command}))
}

pub(crate) fn conversation_files(world: &World) -> Vec<std::path::PathBuf> {
    let mut files = files_below(&world.path("../home/subagent/runs"));
    files.retain(|path| path.to_string_lossy().contains("/conversations/"));
    files
}

#[test]
fn a_check_and_a_schema_talk_back_in_the_same_conversation_on_every_wire() {
    for (wire, record) in WIRES.into_iter().zip(["", "--no-record"].into_iter().cycle()) {
        let world = World::new();
        world.file("s.json", r#"{"type": "array"}"#);
        let replies =
            [bash("echo >> ran"), Reply::text("prose"), Reply::text("[1]"), Reply::text("[2]")];
        let server = ModelServer::start(replies.map(Reply::thinking).to_vec());
        let flags = format!("{wire} {record} --schema s.json --check 'grep 2' --check-rounds 1");
        let output = run(&world, &server, &flags).ok();
        let (result, requests) = (output.result(), server.requests());
        assert_eq!(
            json!([result["structured"], result["usage"]["input"]]),
            json!([[2], 4 * INPUT])
        );
        assert_has(&requests[3].text, &["echo >> ran", "no valid JSON", "`grep 2`"]);
        assert!(
            !requests[3].text.contains("earlier_conversation") && !output.stderr.contains(RETOLD)
        );
        assert_eq!(world.read("ran"), "\n");
        assert_eq!(conversation_files(&world).len(), usize::from(record.is_empty()));
        world.assert_clean();
    }
}

#[test]
fn a_kill_in_a_call_repeats_no_request_and_no_call() {
    for model in THINKERS {
        let mut world = World::new();
        world.set("MY_TOKEN", KEY);
        let three = bash("echo $MY_TOKEN; echo 1 >> ran")
            .and("bash", json!({"command": "echo 2 >> ran; sleep 60"}))
            .and("bash", json!({"command": "echo 3 >> ran"}));
        let server = ModelServer::start(vec![three.thinking(), Reply::text("done")]);
        let running = run(&world, &server, model).spawn();
        await_that("the call runs", || world.has("ran") && world.read("ran").contains('2'));
        await_that("it is recorded", || world.records().contains("\"call\":\"1.2\""));
        running.crash(&world);
        assert!(!world.records().contains(KEY));

        let result = world.cmd("resume --format json").ok().result();
        let requests = server.requests();
        assert_eq!((requests.len(), &*world.read("ran")), (2, "1\n2\n"), "{model}");
        assert_has(&requests[1].text, &[KEY, "its outcome is unknown", "was not run"]);
        assert_eq!(json!([result["output"], result["usage"]["input"]]), json!(["done", 2 * INPUT]));
        assert_eq!(result["tool_calls"].as_array().unwrap().len(), 2);
    }
}

#[test]
fn a_resume_after_a_limit_pays_only_for_the_turns_that_are_left() {
    for (limit, code, more) in [
        ("--max-tokens 2500", 3, "--max-tokens 1M"),
        ("--max-turns 2", 1, "--max-turns 9"),
        ("--timeout 2s", 124, "--timeout 1m"),
    ] {
        let world = World::new();
        let second = if code == 124 { "echo 2 >> ran; sleep 60" } else { "echo 2 >> ran" };
        let replies =
            vec![bash("echo 1 >> ran"), bash(second), bash("echo 3 >> ran"), Reply::text("done")];
        let server = ModelServer::start(replies);
        run(&world, &server, &format!("{GPT} {limit}")).exits(code);
        let result = world.cmd(&format!("resume --format json {more}")).ok().result();
        assert_eq!(world.read("ran"), "1\n2\n3\n", "{limit}");
        assert_eq!(json!([result["usage"]["turns"], server.requests().len()]), json!([4, 4]));
        assert_eq!(tool_outputs(&server.requests()[3]).len(), 3);
    }
}

/// Cuts the conversation's file at each line, as a kill would, and in the middle of each.
#[test]
fn a_conversation_can_be_taken_up_from_every_line_of_its_file() {
    for cut in 0.. {
        let world = World::new();
        let server = ModelServer::with(|index, _| match index {
            0 => bash("echo 1 >> ran").and("bash", json!({"command": "echo 2 >> ran"})).thinking(),
            1 => Reply::error(401, "no"),
            _ => Reply::text("done"),
        });
        run(&world, &server, WIRES[0]).exits(1);
        let file = &conversation_files(&world)[0];
        let text = std::fs::read_to_string(file).unwrap();
        let mut ends = text.match_indices('\n').flat_map(|(end, _)| [end + 1, end + 5]);
        let Some(kept) = ends.nth(cut).and_then(|end| text.get(..end)) else {
            return assert_eq!(cut, 11);
        };
        std::fs::write(file, kept).unwrap();
        std::fs::remove_file(world.path("ran")).unwrap();
        assert!(!world.cmd("resume").ok().stderr.contains(RETOLD));
        let ran = std::fs::read_to_string(world.path("ran")).unwrap_or_default();
        assert_eq!(ran, ["", "1\n2\n", "", "2\n", "", ""][cut / 2], "{kept}");
    }
}

#[test]
fn an_isolated_task_goes_on_with_its_edits_in_another_worktree() {
    for mode in ["run go", "chain --step '' go"] {
        let world = World::new();
        world.commit();
        let first = bash("echo 1 > a; touch $STAND_IN/hanging.1; sleep 60");
        let server = ModelServer::start(vec![first, bash("echo 2 >> a; pwd"), Reply::text("done")]);
        let running =
            world.cmd(&format!("{mode} --isolate {GPT} --base-url {}", server.url)).spawn();
        world.await_hanging(1);
        running.crash(&world);
        world.cmd("resume").ok();
        let place = tool_outputs(&server.requests()[2]).remove(1);
        assert_has(&server.requests()[1].text, &[&format!("directory is now {}", place.trim())]);
        world.cmd("runs apply").ok();
        assert_eq!(world.read("a"), "1\n2\n");
    }
}

#[test]
fn a_lost_or_damaged_conversation_is_retold_with_a_warning() {
    for damage in [
        None,
        Some(""),
        Some("{\"free\": {\"messages\": [], \"task_bytes\": 0, \"running\": 0}}\n"),
    ] {
        let world = World::new();
        let replies = vec![bash("echo walrus"), Reply::error(401, "no"), Reply::text("done")];
        let server = ModelServer::start(replies);
        run(&world, &server, GPT).exits(1);
        let file = &conversation_files(&world)[0];
        damage
            .map_or_else(|| std::fs::remove_file(file), |text| std::fs::write(file, text))
            .unwrap();
        world.cmd("resume").ok().says(&[RETOLD]);
        assert_has(
            &server.requests()[2].text,
            &["You called bash", "The result (ok): walrus", "Go on"],
        );
    }
}

#[test]
fn a_task_begins_anew_when_asked_to_or_when_its_conversation_would_mislead() {
    let begins_anew = |world: &World, resume: &str| {
        assert!(!world.cmd(resume).spawn().wait().stderr.contains(RETOLD));
        let calls = world.calls();
        assert!(
            calls[1].stdin == "Task: go"
                && calls[1].option("--session") != calls[0].option("--session")
        );
    };
    let failing = "remember; tool write '{}'; echo x > a; fail '401 no'";
    let world = World::with_pi(failing);
    world.cmd("run go").exits(1);
    begins_anew(&world, "resume --fresh");

    let world = World::with_pi(failing);
    world.commit();
    world.cmd("run --checkpoint go").exits(1);
    world.cmd("runs restore").ok();
    begins_anew(&world, "resume");

    let world = World::with_pi("remember; tool read '{}'; answer ''");
    world.cmd("run go").exits(1);
    begins_anew(&world, "resume");
}

#[test]
fn a_denial_before_a_cut_still_fails_the_task_after_it() {
    let world = World::new();
    let server = ModelServer::start(vec![bash("ls"), Reply::error(401, "no"), Reply::text("done")]);
    run(&world, &server, "-m openai/gpt-5 -a scout --fail-on-denied").exits(1);
    assert_eq!(world.cmd("resume --format json").exits(1).result()["error"]["kind"], "denied");
}

#[test]
fn a_writer_that_meets_a_rate_limit_goes_on_and_a_fallback_is_told_what_was_done() {
    let script = "remember; once a && tool edit '{}' && fail '429 slow down' || answer done";
    let world = World::with_pi(script);
    let output = world.cmd("run --format json edit").ok();
    let calls = world.calls();
    assert!(
        !output.stderr.contains(RETOLD) && calls[1].stdin.starts_with("Task: You were interrupted")
    );
    assert_eq!(calls[1].args.len(), calls[0].args.len());
    assert_eq!(calls[1].option("--session"), calls[0].option("--session"));
    assert_eq!(output.result()["usage"]["cost_usd"], 0.03);

    let world = World::with_pi(script);
    let answer = world.cmd("run --retries 0 --fallback echo edit").ok().says(&[RETOLD]).stdout;
    assert!(answer.starts_with("edit\n") && answer.contains("You called edit"));
}

#[test]
fn feedback_that_got_no_reply_is_sent_again() {
    let world =
        World::with_pi("remember; once a && answer wrong || { once b && exit 1 || answer right; }");
    world.cmd("run --check 'grep -q right' --check-rounds 1 go").exits(1);
    assert_eq!(world.cmd("resume").ok().stdout, "right\n");
    let calls = world.calls();
    assert!(calls[1].stdin.starts_with("Task: Your changes") && calls[2].stdin == calls[1].stdin);
}

#[test]
fn without_a_record_a_cli_goes_on_too_and_nothing_is_kept() {
    let world = World::with_pi("remember; answer \"$(wc -l < \"$session\")\"");
    let output = world.cmd("run --no-record --check 'grep 4' --check-rounds 1 go").ok();
    assert!(!output.stderr.contains(RETOLD) && !world.has("../home/subagent/runs"));
    world.assert_clean();
}

const CLAUDE_ID: &str = r#"id=$(tr '\0' '\n' < "$call/args" | grep -A1 -e --session-id | sed 1d)"#;

/// A stand-in that keeps its session where the real CLI does, and replays two recorded runs.
pub(crate) fn keeper_of_sessions(world: &World, backend: &str, then: &str) {
    let codex_id = "01a2ade7-6513-7b10-8c4f-9d644b66666d";
    let (find_id, file, content) = match backend {
        "claude" => (CLAUDE_ID, ".claude/projects/p/$id.jsonl".into(), r#"{"type":"assistant"}"#),
        "copilot" => (
            CLAUDE_ID,
            ".copilot/session-state/$id/events.jsonl".into(),
            r#"{"type":"assistant.message"}"#,
        ),
        _ => (
            "",
            format!(".codex/sessions/2026/01/31/rollout-2026-01-31T09-00-00-{codex_id}.jsonl"),
            r#"{"type":"response_item"}"#,
        ),
    };
    let recorded = repository("tests/fixtures/continued").join(backend);
    let script = format!(
        "[ \"$1\" = delete ] && rm \"$HOME/{file}\" && exit
        {find_id}
        if grep -q resume \"$call/args\"; then part=continued; find \"$HOME\"/.c* -type f > ../lent; else
            part=first; file=\"$HOME/{file}\"; mkdir -p \"${{file%/*}}\"; echo '{content}' > \"$file\"
        fi
        [ -z \"${{usage_file-}}\" ] || cp '{0}'/$part.usage.json \"$usage_file\"
        cat '{0}'/$part.jsonl\n{then}",
        recorded.display()
    );
    world.stand_in(backend, &script);
}

fn left_with_the_cli(world: &World, backend: &str) -> usize {
    files_below(&world.path(&format!("../home/.{backend}"))).len()
}

#[test]
fn the_total_of_a_whole_session_is_not_billed_twice_and_the_session_moves_to_the_record() {
    for backend in ["claude", "codex", "copilot"] {
        let world = World::new();
        keeper_of_sessions(&world, backend, "");
        let output = world.cmd("run --check 'grep TWO' --check-rounds 1 --format json go").ok();
        let usage: &Value = &output.result()["usage"];
        assert!(usage["input"] == 3000 && !output.stderr.contains(RETOLD), "{backend}: {usage}");
        assert_eq!(world.read("../lent").lines().count(), usize::from(backend != "claude"));
        assert_eq!((left_with_the_cli(&world, backend), conversation_files(&world).len()), (0, 1));
    }
}

#[test]
fn the_next_command_fetches_the_session_of_a_killed_run() {
    for (record, kept) in [("", 1), ("--no-record", 0)] {
        let world = World::new();
        world.file("../home/.claude/projects/p/mine.jsonl", "the user's own");
        keeper_of_sessions(&world, "claude", "trap '' TERM; hang");
        let running = world.cmd(&format!("run --grace 1m {record} go")).spawn();
        world.await_hanging(1);
        world.cmd("runs list").ok();
        assert_eq!(left_with_the_cli(&world, "claude"), 2);
        running.crash(&world);
        world.cmd("runs list").ok();
        assert_eq!(
            (left_with_the_cli(&world, "claude"), conversation_files(&world).len()),
            (1, kept)
        );
        world.cmd("runs prune --older-than 0").ok();
        assert_eq!(files_below(&world.path("../home/subagent")).len(), 0);
    }
}

#[test]
fn a_session_that_the_cli_cannot_open_is_retold() {
    let world = World::new();
    keeper_of_sessions(&world, "claude", "");
    let missing = repository("tests/fixtures/continued/claude/missing.jsonl");
    let script = world.read("../stand-in/claude.sh");
    let refusal =
        format!("grep -q -e --resume \"$call/args\" && cat '{}' && exit 1\n", missing.display());
    world.stand_in("claude", &(refusal + &script));
    world
        .cmd("run --retries 0 --check 'test -e ../seen || ! touch ../seen' --check-rounds 1 go")
        .ok()
        .says(&[RETOLD]);
    assert_has(
        &world.calls()[2].stdin,
        &["Task: go\n", "NOTE_BODY", "You said: ANS_ONE", "Fix the cause"],
    );
}

#[test]
fn a_phased_agent_goes_on_from_its_phase() {
    let world = World::new();
    world.agent("p", "workflow: phased\ntools: Bash");
    let server = ModelServer::start(vec![
        Reply::text("STATUS: Executing"),
        bash("echo 1 >> ran; sleep 60"),
        Reply::text("STATUS: Complete"),
        Reply::text(r#"{"success": true, "message": "done"}"#),
    ]);
    let running = run(&world, &server, "-m openai/gpt-5 -a p").spawn();
    await_that("the call runs", || world.has("ran"));
    running.crash(&world);
    assert_eq!(world.cmd("resume").ok().stdout, "done\n");
    assert_eq!((server.requests().len(), &*world.read("ran")), (4, "1\n"));
    assert_has(&server.requests()[2].text, &["unknown outcome", "echo 1"]);
}

#[test]
fn what_an_agent_or_a_check_has_written_mentions_no_file() {
    let world = World::with_pi(r#"tool grep '{"pattern": "@a"}'; fail '500 oops'"#);
    world.recording("claude", "answer");
    let check = r"printf '%s\n' @b '\@c' '\\@d'; exit 1";
    world
        .cmd("run -b pi --retries 0 --fallback claude --check-rounds 1 'see @mine' --check")
        .arg(check)
        .exits(1);
    let sent = &world.calls()[2].stdin;
    assert_has(sent, &["Task: see @mine", r#""pattern":"\@a""#, "\n\\@b\n\\@c\n\\\\\\@d"]);
}

#[test]
fn a_conversation_that_is_refused_names_the_way_out() {
    let world = World::with_pi("remember; once a && tool read '{}'; fail '400 bad history'");
    assert!(!world.cmd("run go").exits(1).stderr.contains("--fresh"));
    world.cmd("resume").exits(1).says(&["resume --fresh"]);
}
