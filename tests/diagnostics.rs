//! Errors, their hints, and the debug log.

use crate::support::{Terminal, World, assert_has, await_that};

#[test]
fn a_failure_has_its_hint_apart_from_its_message() {
    let world = World::with_pi("tool read '{}'; tool read '{}'; tool read '{}'; answer late");
    let error = world.cmd("run --max-turns 1 --format json go").exits(1).result()["error"].take();
    let hint = "raise it with --max-turns or `maxTurns:`";
    assert_eq!(error["hint"], hint);
    assert_eq!(error["message"], "the agent needs more than its limit of 1 turns");
    world.cmd("runs show").ok().prints(&[&format!("\n  hint: {hint}\n")]);
    assert_eq!(world.cmd("runs show --format json").ok().result()["error"], error);
}

#[test]
fn the_debug_log_tells_what_was_done_and_holds_no_text_or_key() {
    let mut world = World::with_pi("once a && fail '500 overloaded' && exit; answer ANSWERED");
    world.set("MY_API_KEY", "sk-0123456789abcdef");
    world.agent("helper", "");
    world.file("sk-0123456789abcdef\x1b[2J/task", "ASKED");
    let log = world.sh("subagent run -vv -a helper --task-file sk-*/task").ok();
    assert_eq!(log.stdout, "ANSWERED\n");
    let lines: Vec<_> = log.stderr.lines().filter(|line| line.starts_with("debug: ")).collect();
    let log = lines.join("\n");
    assert_has(&log, &["helper.md", "backend=\"pi\"", "task{id=\"1\"}", "bin/pi", "next=Retry"]);
    assert_has(&log, &["exited", "task_finished", "[redacted:MY_API_KEY]"]);
    for hidden in ["ASKED", "ANSWERED", "You are helper", "sk-0123", "\x1b"] {
        assert!(!log.contains(hidden), "{hidden}: {log}");
    }
}

#[test]
fn the_variable_starts_the_log_for_any_command() {
    let world = World::new();
    let has_log = |args: &str, name: &str, value: &str| {
        world.cmd(args).env(name, value).ok().stderr.contains("debug: ")
    };
    assert!(has_log("agents list", "SUBAGENT_LOG", "debug"));
    assert!(has_log("run -b echo hi", "SUBAGENT_VERBOSE", "2"));
    assert!(!has_log("run -b echo hi", "SUBAGENT_VERBOSE", "yes"));
    for off in ["", "0", "Off"] {
        assert!(!has_log("run -v -b echo hi", "SUBAGENT_LOG", off));
    }
    let (screen, frames) = Terminal::run(world.cmd("run -vv -b echo hi"), 80, "").replay();
    assert!(screen.contains("debug: ") && frames.iter().all(Vec::is_empty), "{screen}");
}

#[test]
fn a_log_that_nobody_reads_holds_up_no_timeout_and_names_no_arguments_value() {
    let world = World::with_pi(
        "tool read '{}' >call; for n in $(seq 1000); do echo call; done >list; cat $(cat list); hang",
    );
    world.user_config("backends: {own: {command: [pi, -phunter, --key=hunter], format: pi}}");
    let running = world.cmd("run -vv -b own --timeout 2s go").spawn();
    await_that("the run has ended", || world.records().contains("run_ended"));
    assert!(!running.exits(124).says(&["-p --key"]).stderr.contains("hunter"));
}
