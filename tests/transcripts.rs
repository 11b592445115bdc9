use serde_json::{Value, json};

use crate::api::{KEY, run};
use crate::support::model_server::{ModelServer, Reply};
use crate::support::{Terminal, World, assert_has};

/// Each entry of `runs log` as its type, with who speaks and what is said.
pub(crate) fn log(world: &World, which: &str) -> Vec<String> {
    let log = world.cmd(&format!("runs log --format json {which}")).ok().json();
    let line = |entry: &Value| {
        assert!(entry["at"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
        let parts = ["type", "role", "status", "text", "output"].map(|key| entry[key].as_str());
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ").trim().to_owned()
    };
    log["entries"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn every_cli_gives_the_same_transcript() {
    for backend in ["claude", "codex", "pi", "gemini", "copilot", "opencode"] {
        let world = World::new();
        world.recording(backend, &format!("../../continued/{backend}/first"));
        world.cmd("run MSG_ONE").ok();
        let log = log(&world, "");
        let kinds: Vec<_> = log.iter().map(|line| line.split(' ').next().unwrap()).collect();
        assert_eq!(kinds, ["attempt", "message", "tool_call", "tool_result", "message", "end"]);
        assert_eq!([&log[1], &log[4]], ["message user MSG_ONE", "message agent ANS_ONE"]);
        // Gemini's stream leaves out what a read gave.
        assert_eq!(log[3].contains("NOTE_BODY"), backend != "gemini", "{backend}: {}", log[3]);
    }
}

#[test]
fn a_failed_call_shows_its_error_and_a_long_result_its_two_ends() {
    let mut world = World::new();
    world.set("MY_TOKEN", KEY);
    let command = "seq 9000; printf '\\033[2J%s\\nno module named x\\n' $MY_TOKEN; exit 3";
    let server = ModelServer::start(vec![
        Reply { text: "Trying.".into(), ..Reply::call("bash", json!({"command": command})) },
        Reply::text("It fails."),
    ]);
    let output = run(&world, &server, "-m openai/gpt-5 -a worker --check 'echo fine'").ok();
    assert_eq!(
        output.says(&["✗ no module named x"]).result()["tool_calls"][0]["error"],
        "no module named x"
    );

    let log = log(&world, "latest 1");
    assert_eq!(log[2], "message agent Trying.");
    assert_has(&log[4], &["tool_result failed", "1\n2\n", "bytes cut]", "[redacted:MY_TOKEN]"]);
    assert!(log[4].len() < 8300 && !world.records().contains(KEY));
    assert_eq!(log[5..], ["message agent It fails.", "check", "check_result fine", "end ok"]);

    let text = world.cmd("runs log").ok().stdout;
    assert_has(&text, &["→ $ seq 9000", "← failed\n", "more lines", "  │ ␛[2J", "check passed"]);
    assert!(
        text.lines().count() < 30 && world.cmd("runs log -v").ok().stdout.lines().count() > 1000
    );
    world.cmd("runs log latest 7").refused(&["has no task `7`"]);
    world.cmd("runs log 1").refused(&["write `latest 1`"]);
}

#[test]
fn the_last_words_of_a_failed_turn_are_marked() {
    let world = World::with_pi("delta 'So far'; exit 1");
    world.cmd("parallel --task '' a --task '' b").exits(1);
    world.cmd("runs log").ok().prints(&["[2] agent (cut short)\n  │ So far", "[1] ended: failed"]);
    assert!(!world.cmd("runs log latest 2").ok().stdout.contains("│ a\n"));
}

#[test]
fn text_events_come_only_when_asked_for_and_add_up_to_the_answer() {
    for backend in ["claude", "codex", "pi", "gemini", "copilot", "opencode"] {
        let world = World::new();
        world.recording(backend, &format!("../../continued/{backend}/first"));
        let text = |flags: &str| -> String {
            let events = world.cmd(&format!("run --format jsonl {flags} go")).ok().stdout;
            let events = events.lines().map(|line| line.parse::<Value>().unwrap());
            let texts = events.filter(|event| event["type"] == "text" && event["id"] == "1");
            texts.map(|event| event["text"].as_str().unwrap().to_owned()).collect()
        };
        assert_eq!([text("--partial"), text("")], ["ANS_ONE", ""], "{backend}");
    }
    World::new().cmd("run -b echo --partial go").refused(&["pass --format jsonl"]);
}

#[test]
fn the_live_view_shows_the_end_of_what_is_being_written() {
    let (start, end) = KEY.split_at(14);
    let mut world = World::with_pi(&format!(
        "delta '{}'; delta 'the newest words {start}'; sleep 0.5; delta '{end} more '; sleep 0.5; answer done",
        "an older word ".repeat(20)
    ));
    world.set("MY_TOKEN", KEY);
    let terminal = Terminal::run(world.cmd("run go"), 80, "");
    let (left, frames) = terminal.replay();
    let frames = frames.concat();
    assert!(frames.iter().any(|line| line.ends_with("word the newest words")), "{frames:?}");
    assert!(frames.iter().any(|line| line.ends_with("[redacted:MY_TOKEN] more")), "{frames:?}");
    assert!(frames.iter().all(|line| line.chars().count() < 80));
    assert!(!terminal.raw.contains(start) && !left.contains("newest"));
}

#[test]
fn a_step_stands_for_its_tasks() {
    let world = World::new();
    world
        .cmd("chain -b echo -f -")
        .stdin("- {id: l, task: '[7, 8]'}\n- {id: e, each: l, task: '{item}'}")
        .ok();
    let mut said = log(&world, "latest e");
    said.retain(|line| line.starts_with("message agent"));
    said.sort();
    assert_eq!(said, ["message agent 7", "message agent 8"]);
}
