//! Runs that are reached from another command: `--detach`, and `runs watch`, `send`, `cancel` and `wait`.

use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::api::{KEY, WIRES, run};
use crate::continuation::bash;
use crate::support::model_server::{Ending, ModelServer, Reply};
use crate::support::{Terminal, World, assert_has, await_that, files_below};
use crate::transcripts::log;

const WAIT: &str = "touch $STAND_IN/hanging.$$; until [ -e ../go ]; do sleep 0.05; done";

/// A task that starts with `wait` lasts until the test lets it go.
fn world() -> World {
    World::with_pi(&format!(
        r#"remember; case $task in wait*) delta "working on it "; {WAIT};; bad) exit 1;; esac
        answer "$(echo "$task" | head -n 3 | tr '\n' ' ')""#
    ))
}

fn detach(world: &World, command: &str) -> String {
    world.cmd(&format!("{command} --detach")).ok().stdout.trim_end().to_owned()
}

fn sockets(world: &World) -> Vec<std::path::PathBuf> {
    let mut files = files_below(&world.root);
    files.retain(|path| path.ends_with("control"));
    files
}

fn assert_gone(world: &World) {
    await_that("nothing is left running", || world.survivors().is_empty());
    world.assert_clean();
    assert_eq!(sockets(world).len(), 0);
}

/// The detached process, which is the parent of the stand-in's keeper.
fn runner(world: &World) -> Pid {
    let parent = |pid: String| {
        let status = std::fs::read_to_string(format!("/proc/{}/status", pid.trim())).unwrap();
        status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim().to_owned()
    };
    Pid::from_raw(parent(parent(world.read("../stand-in/pids"))).parse().unwrap()).unwrap()
}

#[test]
fn wait_prints_and_exits_as_the_run_would_have() {
    for (command, code) in [
        ("run wait", 0),
        ("parallel --task '' wait --task '' bad --task '' c", 1),
        ("chain --step '' wait --step '' 'b <previous>' --max-cost 0.005", 3),
        ("run wait --timeout 1s --check 'sleep 9'", 124),
    ] {
        let world = world();
        let id = detach(&world, &format!("{command} --junit ../report.xml"));
        world.await_hanging(1);
        let waiting = world.cmd(&format!("runs wait {id}")).spawn();
        world.file("../go", "");
        let waited = waiting.exits(code);
        assert!(world.has("../report.xml"));
        assert_gone(&world);
        let late = world.cmd("runs wait --format json").exits(code);
        assert_eq!(late.json(), world.cmd("runs show --format json").ok().json());
        assert_eq!(waited.stdout, world.cmd(command).exits(code).stdout);
    }
}

#[test]
fn a_bad_set_up_is_refused_before_the_run_detaches() {
    let world = world();
    world.cmd("run --detach -a nobody go").refused(&["nobody"]);
    world.cmd("run --detach --isolate go").refused(&["repository"]);
    world.cmd("run --detach --no-record go").refused(&["drop --no-record"]);
    world.cmd("resume --detach").refused(&["no interrupted"]);
    world.file("../blocked", "");
    let home = world.path("../blocked").to_string_lossy().into_owned();
    world.cmd("run --detach go").env("SUBAGENT_HOME", &home).refused(&["cannot be detached"]);
    world.cmd("run --detach --dry-run go").ok().prints(&["command:"]);
    assert_eq!(world.calls().len(), 0);

    let started =
        world.cmd("run --detach --format json 'see <previous>'").stdin("this").ok().json();
    let waited = world.cmd("runs wait").arg(started["run_id"].as_str().unwrap()).ok();
    assert_eq!(waited.stdout, "see this \n");
}

#[test]
fn a_detached_run_outlives_its_terminal_and_only_its_owner_can_reach_it() {
    let mut world = world();
    // Too long for the address of a socket.
    world
        .set("SUBAGENT_HOME", &world.path(&format!("../{}", "deep/".repeat(30))).to_string_lossy());
    assert_eq!(Terminal::run(world.cmd("run --detach wait"), 80, "").code, Some(0));
    world.await_hanging(1);
    let socket = &sockets(&world)[0];
    let modes = [socket, socket.parent().unwrap()]
        .map(|it| it.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes, [0o600, 0o700]);
    world.cmd("runs cancel").ok().says(&["has ended"]);
    assert_eq!(world.cmd("runs wait --format json").exits(1).json()["stopped"], "cancelled");
    assert_gone(&world);

    world.file("../go", "");
    detach(&world, "resume");
    assert_eq!(world.cmd("runs wait").ok().stdout, "wait \n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_detached_run_that_is_killed_leaves_nothing_and_its_waiter_says_so() {
    for (signal, code, words) in [(Signal::KILL, 1, "was killed"), (Signal::TERM, 143, "SIGTERM")] {
        let world = world();
        detach(&world, "run wait");
        world.await_hanging(1);
        let waiting = world.cmd("runs wait").spawn();
        kill_process(runner(&world), signal).unwrap();
        waiting.exits(code).says(&[words, "subagent resume"]);
        assert_gone(&world);
    }
}

#[test]
fn a_message_arrives_with_the_next_result_on_api() {
    for wire in WIRES {
        let world = World::new();
        let server = ModelServer::start(vec![bash(WAIT).thinking(), Reply::text("done")]);
        let running = run(&world, &server, wire).spawn();
        world.await_hanging(1);
        world.cmd("runs send latest 'use pytest'").ok();
        world.cmd("runs send latest 1 -").stdin("\u{feff}and ruff").ok();
        world.file("../go", "");
        assert_eq!(running.exits(0).result()["attempts"], 1);
        assert_eq!(server.requests().len(), 2);
        assert_has(&server.requests()[1].text, &["use pytest", "\\nand ruff"]);
        assert_eq!(log(&world, "")[6..8], ["message user use pytest", "message user and ruff"]);
    }
}

#[test]
fn a_message_that_no_turn_has_taken_is_the_next_turn_even_during_a_check() {
    for command in ["run wait".to_owned(), format!("run go --check '{WAIT}'")] {
        let world = world();
        detach(&world, &command);
        world.await_hanging(1);
        world.cmd("runs send latest 'use pytest'").ok();
        world.file("../go", "");
        let events = world.cmd("runs wait --format jsonl").ok().stdout;
        let events: Vec<Value> = events.lines().map(|line| line.parse().unwrap()).collect();
        assert!(events.iter().any(|it| it["type"] == "message" && it["text"] == "use pytest"));
        assert_eq!(events.last().unwrap()["results"][0]["output"], "The user adds:  use pytest ");
        let calls = world.calls();
        assert_eq!(calls[0].option("--session"), calls[1].option("--session"));
    }
}

#[test]
fn a_message_outlasts_a_queue_and_a_kill() {
    let world = world();
    let running = world.cmd("parallel -j1 --task '' wait --task '' b").spawn();
    world.await_hanging(1);
    world.cmd("runs send latest 1 first").ok();
    world.cmd("runs send latest 2 second").ok().says(&["when it starts"]);
    running.crash(&world);
    world.file("../go", "");
    world.cmd("resume").ok();
    let calls = world.calls();
    assert_has(&calls[1].stdin, &["Task: wait\n", "first"]);
    assert_has(&calls[2].stdin, &["Task: b\n", "second"]);
    assert_eq!((calls.len(), sockets(&world).len()), (3, 0));
}

#[test]
fn one_task_can_be_cancelled_at_work_or_in_the_queue() {
    let world = world();
    detach(
        &world,
        "parallel -j2 --fail-fast --task '' wait1 --task '' wait2 --task '' c --task '' d",
    );
    world.await_hanging(2);
    world.cmd("runs send latest hello").refused(&["names no task", "1, 2, 3, 4"]);
    world.cmd("runs send latest 2").refused(&["no message"]);
    world.cmd("runs send latest 9 x").refused(&["has no task `9`"]);
    world.cmd("runs send latest 2 -").stdin("x".repeat(300_000)).refused(&["256 KiB"]);
    world.cmd("runs cancel 2").refused(&["write `latest 2`"]);
    world.cmd("runs cancel latest 3").ok().says(&["will not start"]);
    world.cmd("runs send latest 3 x").refused(&["is cancelled"]);
    world.cmd("runs send latest 1 unheard").ok();
    world.cmd("runs cancel latest 1").ok();
    world.cmd("runs send latest 1 x").refused(&["has ended", "subagent reply"]);
    world.file("../go", "");
    let output =
        world.cmd("runs wait --format json").exits(1).says(&["before a message has reached it"]);
    assert_eq!(Value::from(output.column("/status")), json!(["cancelled", "ok", "skipped", "ok"]));
    for command in ["send latest 1 x", "cancel", "watch"] {
        world.cmd(&format!("runs {command}")).refused(&["is not running"]);
    }
    assert_eq!(world.calls().len(), 3);
    assert_gone(&world);
}

#[test]
fn watch_shows_the_live_view_and_leaving_it_stops_nothing() {
    let world = World::with_pi(
        "[ $task = b ] && { tool read '{\"path\":\"a.rs\"}'; touch $STAND_IN/hanging.1; until [ -e ../go ]; do delta 'more words '; sleep 0.05; done; }; answer \"said $task\"",
    );
    detach(&world, "chain --step '' a --step '' b");
    world.await_hanging(1);
    let leaving = world.cmd("runs watch").spawn();
    std::thread::sleep(std::time::Duration::from_millis(300));
    leaving.signal(Signal::INT);
    leaving.wait();

    let mut watching = world.cmd("runs watch --format jsonl --partial").spawn();
    let events =
        std::io::BufRead::lines(std::io::BufReader::new(watching.0.stdout.take().unwrap()));
    assert!(events.map(Result::unwrap).any(|line| line.contains("more words")));
    let terminal = Terminal::run(world.sh("(sleep 2; touch ../go) & subagent runs watch"), 80, "");
    let (screen, frames) = terminal.replay();
    assert_has(&frames.concat().join("\n"), &["chain 1/2 done, 1 running", "more words"]);
    assert_has(&screen, &["step 1", "→ read a.rs", "said b", "chain 2/2 steps"]);
    assert_eq!((terminal.code, watching.wait().code), (Some(0), Some(0)));
}

#[test]
fn a_run_that_ends_at_once_when_it_is_cancelled_still_gives_its_receipt() {
    for task in ["", "latest 1"] {
        let world = World::new();
        let server = ModelServer::start(vec![Reply::broken(Ending::Stalled)]);
        let running = run(&world, &server, WIRES[0]).spawn();
        await_that("the model is asked", || server.requests().len() == 1);
        world.cmd(&format!("runs cancel {task}")).ok();
        running.exits(1);
    }
}

#[test]
fn a_watcher_gets_no_key_even_if_its_own_shell_does_not_know_it() {
    let (start, end) = KEY.split_at(14);
    let world = World::with_pi(&format!(
        "touch $STAND_IN/hanging.1; until [ -e ../go ]; do delta 'a {start}'; sleep 0.05; delta '{end} b '; done; answer ok"
    ));
    world.cmd("run --detach go").env("MY_TOKEN", KEY).ok();
    world.await_hanging(1);
    let watched =
        world.sh("(sleep 1; touch ../go) & subagent runs watch --format jsonl --partial").ok();
    assert!(watched.stdout.contains("[redacted:MY_TOKEN]") && !watched.stdout.contains(start));
}

#[test]
fn a_task_that_begins_anew_gets_the_users_messages_again() {
    let world = world();
    detach(&world, "run wait --check false");
    world.await_hanging(1);
    world.cmd("runs send latest 'leave X alone'").ok();
    world.cmd("run -b echo newer").ok();
    world.cmd("runs cancel").refused(&["but the older run"]);
    world.file("../go", "");
    await_that("it has ended", || !world.cmd("runs list").ok().stdout.contains("running"));
    world.cmd("resume --fresh").exits(1);
    assert_has(&world.calls()[2].stdin, &["Task: wait\n", "leave X alone"]);
}
