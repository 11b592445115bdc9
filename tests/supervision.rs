use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{World, await_that};

/// Ignores every polite signal, and has a grandchild that did so too, after setsid and a double fork.
#[cfg(target_os = "linux")]
const STUBBORN: &str = "trap '' TERM INT HUP
    [ \"$task\" = quick ] && answer done && exit
    (setsid sh -c '(sleep 60 &)' >/dev/null 2>&1 &)
    delta partial; hang";

#[cfg(target_os = "linux")]
const THREE_TASKS: &str =
    "parallel -j1 --task '' quick --task '' stubborn --task '' queued --grace 200ms";

#[test]
#[cfg(target_os = "linux")]
fn a_timeout_leaves_no_process() {
    let world = World::with_pi(STUBBORN);
    let result = world
        .cmd("run --timeout 1s --grace 200ms --format json go")
        .exits(124)
        .says(&["--timeout"])
        .result();
    assert_eq!(
        json!([result["status"], result["output"], result["usage"]["input"]]),
        json!(["timeout", "partial", null])
    );
    world.assert_clean();
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_leaves_no_process_and_finished_answers_are_printed() {
    // Under nohup, children would inherit an ignored SIGHUP. A caught one is reset for them.
    signal_hook::flag::register(libc::SIGHUP, std::sync::Arc::default()).unwrap();
    for (signal, code) in
        [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 129), (Signal::QUIT, 131)]
    {
        let world = World::with_pi(STUBBORN);
        let running = world.cmd(THREE_TASKS).spawn();
        world.await_hanging(1);
        running.signal(signal);
        assert_eq!(running.exits(code).stdout, "─── [1] base\ndone\n");
        assert_eq!(world.calls().len(), 2);
        world.assert_clean();
        assert_eq!(
            world.cmd("runs show --format json").ok().column("/status"),
            ["ok", "cancelled", "skipped"]
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn sigkill_to_the_runner_or_its_group_leaves_no_process() {
    use std::os::unix::process::CommandExt;
    for whole_group in [false, true] {
        let world = World::with_pi(STUBBORN);
        let mut cmd = world.cmd("parallel --task '' a --task '' b --task '' c");
        cmd.command.process_group(0);
        let running = cmd.spawn();
        world.await_hanging(3);
        await_that("the grandchildren run", || {
            world.survivors().iter().filter(|command| command.starts_with("sleep")).count() == 6
        });
        if whole_group {
            rustix::process::kill_process_group(
                rustix::process::Pid::from_child(&running.0),
                Signal::KILL,
            )
            .unwrap();
        }
        running.crash(&world);
        world.assert_clean();
    }
}

#[cfg(target_os = "linux")]
const KILLS_ITS_KEEPER: &str = "[ \"$task\" = fine ] && sleep 0.5 && answer ok && exit
    (setsid sleep 60 &)
    [ \"$task\" = bad ] && kill -9 $PPID
    hang";

#[test]
#[cfg(target_os = "linux")]
fn a_killed_keeper_costs_only_its_own_task() {
    let world = World::with_pi(KILLS_ITS_KEEPER);
    let output = world
        .cmd("parallel -j2 --task '' bad --task '' fine --task '' fine --format json")
        .exits(1);
    assert_eq!(output.column("/status"), ["failed", "ok", "ok"]);
    world.assert_clean();
}

#[test]
#[cfg(target_os = "linux")]
fn a_server_that_an_entry_script_started_before_exec_is_left_alone() {
    let world = World::with_pi(KILLS_ITS_KEEPER);
    world
        .sh("setsid sh -c ': >up; until [ -e done ] || [ ! -e up ]; do sleep 0.05; done; : >lived' >/dev/null 2>&1 &
             until [ -e up ]; do sleep 0.05; done; sleep 0.05
             exec subagent run bad")
        .exits(1);
    world.file("done", "");
    await_that("the server ends by itself", || world.has("lived"));
    await_that("nothing is left running", || world.survivors().is_empty());
}

/// In a container the caller's session has the id 0, and a sandbox may keep the outer `/proc`.
#[test]
#[cfg(target_os = "linux")]
#[allow(clippy::print_stderr)]
fn nothing_is_left_in_a_pid_namespace() {
    for proc in ["--mount-proc", ""] {
        let world = World::with_pi(KILLS_ITS_KEEPER);
        let unshare = format!("unshare --map-root-user --pid --fork {proc}");
        if world.sh(&format!("{unshare} sh -c :")).spawn().wait().code != Some(0) {
            eprintln!("skipped: this system does not allow `{unshare}`");
            continue;
        }
        // The shell stays, since the end of a namespace's first process would end the rest too.
        let running = world
            .sh(&format!(
                "exec {unshare} sh -c 'subagent parallel --timeout 3s --format json \
                     --task worker bad --task worker slow --task worker fine
                 : >ended; until [ -e seen ] || [ ! -e ended ]; do sleep 0.05; done'"
            ))
            .spawn();
        await_that("the run has ended", || world.has("ended"));
        let mut survivors = world.survivors();
        world.file("seen", "");
        assert_eq!(running.exits(0).column("/status"), ["failed", "timeout", "ok"]);
        survivors
            .retain(|command| command.starts_with("sleep\x0060") || command.contains("bin/pi"));
        assert_eq!(survivors, Vec::<String>::new());
    }
}

#[test]
fn a_second_interrupt_skips_the_grace_period() {
    let world = World::with_pi(
        "trap 'touch asked' TERM; : >$STAND_IN/hanging.1; while :; do sleep 0.1; done",
    );
    let running = world.cmd("run --grace 1h go").spawn();
    world.await_hanging(1);
    running.signal(Signal::INT);
    await_that("the agent is asked to stop", || world.has("asked"));
    running.signal(Signal::INT);
    running.exits(130);
    world.assert_clean();
}

#[test]
fn output_is_still_read_during_the_grace_period() {
    let world = World::with_pi(
        "trap 'head -c 300000 /dev/zero | tr \"\\0\" \"\\n\"; fail stopped; exit' TERM; hang",
    );
    let result = world.cmd("run --timeout 1s --grace 1m --format json go").exits(124).result();
    assert_eq!(result["usage"]["input"], 100);
}

#[test]
fn a_step_that_dies_or_never_concludes_ends_the_chain() {
    for (ending, kind, cause) in
        [("kill -9 $$", "signal", "signal 9"), ("exit 0", "protocol", "without a final event")]
    {
        let world = World::with_pi(&format!("delta 'some text'; {ending}"));
        let output = world
            .cmd("chain --retries 0 --step '' one --step '' two --format json")
            .exits(1)
            .says(&[cause]);
        assert_eq!(
            json!([output.column("/error/kind"), output.result()["output"]]),
            json!([[kind, "skipped"], "some text"])
        );
        assert_eq!(world.calls().len(), 1);
    }
}

#[test]
fn an_answer_stands_when_the_agent_or_its_grandchild_stays() {
    for rest in [
        "hang",
        "sleep 60 &",
        "while :; do echo noise; sleep 0.01; done &",
        "while :; do echo noise; sleep 0.01; done",
    ] {
        let world = World::with_pi(&format!("answer ok; {rest}"));
        assert_eq!(world.cmd("run --timeout 30s go").ok().stdout, "ok\n");
        world.assert_clean();
    }
}

#[test]
fn max_turns_stops_an_agent_that_would_go_on() {
    let world =
        World::with_pi("tool read '{}'; tool read '{}'; [ \"$task\" = more ] && hang; answer ok");
    world.agent("short", "maxTurns: 2");
    assert_eq!(
        world.cmd("run -a short --format json more").exits(1).says(&["--max-turns"]).result()["error"]
            ["kind"],
        "max_turns"
    );
    world.cmd("run -a short --max-turns 3 enough").ok();
    world.cmd("run -a short -b codex --dry-run go").ok().says(&["cannot be enforced"]);
}

#[test]
fn nesting_needs_the_outermost_callers_consent() {
    let world = World::with_pi(
        "subagent run -b echo --max-depth 9 inner >/dev/null 2>refusal; answer \"exit $?\"",
    );
    assert_eq!(world.cmd("run go").ok().stdout, "exit 2\n");
    assert!(world.read("refusal").contains("--max-depth"));
    assert_eq!(world.cmd("run --max-depth 2 go").ok().stdout, "exit 0\n");
}

#[test]
fn a_line_over_the_limit_fails_and_only_the_tail_of_stderr_is_kept() {
    let world = World::with_pi(
        "case $task in line) head -c 70000000 /dev/zero; hang;; *) head -c 10000000 /dev/zero | tr '\\0' e >&2; echo 'last words' >&2; exit 3;; esac",
    );
    let output = world
        .cmd("parallel --task '' line --task '' noisy --format json")
        .exits(1)
        .says(&["limit of 64 MiB", "last words"]);
    assert!(output.stdout.len() < 10_000);
}

#[test]
fn too_few_file_descriptors_mean_a_queue_or_a_higher_limit() {
    let world = World::new();
    world.user_config("backends: {nap: {command: [sh, -c, 'sleep 0.3; ulimit -n']}}");
    world.file("tasks", "go\n".repeat(120));
    for (limit, queues) in [("-n", true), ("-Sn", false)] {
        let output = world
            .sh(&format!(
                "ulimit {limit} 256; subagent parallel -b nap -f tasks -j 500 -q --format json"
            ))
            .ok();
        assert_eq!(output.stderr.contains("the rest queue"), queues);
        assert_eq!(output.column("/output"), vec![Value::from("256"); 120]);
    }
}

#[test]
fn a_reader_that_stalls_does_not_hold_up_a_timeout() {
    let world = World::with_pi("[ \"$task\" = big ] && answer \"$(cat long)\" && exit; hang");
    world.file("long", "x".repeat(300_000));
    let running = world.cmd("parallel -j1 --timeout 2s --task '' big --task '' slow").spawn();
    await_that("the run has ended", || world.records().contains("run_ended"));
    assert!(running.exits(124).stdout.len() > 300_000);
}

#[test]
fn nohup_is_respected() {
    let world = World::with_pi(": >$STAND_IN/hanging.1; sleep 0.5; answer ok");
    let running = world.sh("exec nohup subagent run go").spawn();
    world.await_hanging(1);
    running.signal(Signal::HUP);
    running.exits(0);
}

#[test]
#[cfg(target_os = "linux")]
fn ctrl_z_suspends_the_agents_and_their_clocks() {
    let world = World::with_pi(
        ": >$STAND_IN/hanging.1; until [ -e go-on ]; do sleep 0.05; done; answer ok",
    );
    let running = world.cmd("run --timeout 2s go").spawn();
    world.await_hanging(1);
    running.signal(Signal::TSTP);
    let stat = format!("/proc/{}/stat", world.read("../stand-in/pids").trim());
    await_that("the agent is stopped", || std::fs::read_to_string(&stat).unwrap().contains(") T "));
    std::thread::sleep(std::time::Duration::from_millis(2200));
    world.file("go-on", "");
    running.signal(Signal::CONT);
    running.exits(0);
}

#[test]
fn output_that_a_wrapper_relays_after_its_exit_is_not_lost() {
    let world = World::with_pi("(sleep 0.05; answer late) &");
    assert_eq!(world.cmd("run go").ok().stdout, "late\n");
}

#[test]
fn an_answer_is_recorded_while_its_program_lingers() {
    let world = World::with_pi("answer kept; echo '{\"type\":\"agent_settled\"}'; hang");
    let running = world.cmd("run go").spawn();
    crate::support::await_that("the answer is recorded", || world.records().contains("kept"));
    running.crash(&world);
    world.cmd("runs show").ok().prints(&["kept"]);
    assert_eq!(world.cmd("resume latest").ok().stdout, "kept\n");
    assert_eq!(world.calls().len(), 1);
}

#[test]
fn an_answer_survives_a_kill_while_a_stubborn_helper_is_being_stopped() {
    let helper = "trap '' TERM; touch ready; sleep 60";
    let start = "sh helper >/dev/null 2>&1 & until [ -e ready ]; do sleep 0.01; done";
    for backend in ["pi", "plain"] {
        let world = World::with_pi(&format!("{start}; answer kept"));
        world.stand_in("plain", &format!("{start}; echo kept"));
        world.user_config("backends: {plain: {command: [plain], format: text}}");
        world.file("helper", helper);
        let running = world.cmd(&format!("run -b {backend} go")).spawn();
        await_that("the answer is recorded", || world.records().contains("kept"));
        running.crash(&world);
        assert!(world.records().contains(r#""type":"answered""#), "{backend}");
        assert_eq!(world.cmd("resume latest").ok().stdout, "kept\n");
        assert_eq!(world.calls().len(), 1);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn answers_that_nobody_reads_yet_take_no_memory() {
    let peak_mib = |tasks: usize, format: &str| {
        let world = World::new();
        world.file("long", "x".repeat(1 << 20));
        world.file("tasks", "go\n".repeat(tasks));
        world.user_config("backends: {long: {command: [cat, long], format: text}}");
        let running =
            world.cmd(&format!("parallel -b long -j2 -f tasks --format {format}")).spawn();
        await_that("the run has ended", || {
            world
                .sh("cat ../home/subagent/runs/*/journal.jsonl | grep -q run_ended")
                .spawn()
                .wait()
                .code
                == Some(0)
        });
        let status = std::fs::read_to_string(format!("/proc/{}/status", running.0.id())).unwrap();
        let kib = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
        assert!(running.exits(0).stdout.len() > tasks << 20);
        kib.parse::<usize>().unwrap() / 1024
    };
    for format in ["text", "jsonl"] {
        let (few, many) = (peak_mib(4, format), peak_mib(44, format));
        assert!(many < few + 20, "{format}: {few} MiB, then {many} MiB");
    }
}

#[test]
fn one_sigterm_is_enough_when_nobody_reads_the_output() {
    let world = World::with_pi("[ \"$task\" = big ] || hang; answer \"$(seq 100000)\"");
    world.file("tasks", "big\nslow\n");
    world
        .sh("mkfifo out && seq 0 || exit; exec 3<>out; subagent parallel -j1 -f tasks >out & run=$!
         until ls \"$STAND_IN\"/hanging.* >/dev/null 2>&1; do sleep 0.05; done
         kill $run; wait $run")
        .exits(143);
}

#[test]
fn an_agent_is_stopped_before_its_tools_so_that_it_makes_no_further_request() {
    let world = World::with_pi(
        r#"setsid sh -c 'trap "echo tool >>order; exit" TERM; touch ready; sleep 60 & wait' &
        trap 'sleep 0.1; echo agent >>order; exit' TERM
        sleep 60 & wait"#,
    );
    let running = world.cmd("run go").spawn();
    await_that("the tool runs", || world.has("ready"));
    running.end(Signal::TERM, &world);
    assert_eq!(world.read("order"), "agent\ntool\n");
}
