//! Resuming tasks whose agent had finished while their check had not.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Cmd, World, await_that};

/// Each agent appends to a file named after its task, for two cents.
fn world() -> World {
    let world = World::with_pi("echo edit >>$task.txt; tool write '{}'; answer $task");
    world.commit();
    world
}

/// The check hangs until `let_checks_pass`, but for a task called `quick`, which waits for a hang.
fn checked(world: &World, args: &str) -> Cmd {
    let check = "read -r task; if [ $task = quick ]; then until ls $STAND_IN/hanging.*; do sleep 0.05; done
        elif [ ! -e $STAND_IN/pass ]; then touch $STAND_IN/hanging.$$; sleep 60; fi; grep -q edit $task.txt";
    world.cmd(args).arg("--check").arg(check)
}

fn let_checks_pass(world: &World) {
    world.file("../stand-in/pass", "");
}

/// `hangs` counts from the start of the test.
fn interrupt(world: &World, command: Cmd, hangs: usize, signal: Signal) {
    let running = command.spawn();
    world.await_hanging(hangs);
    running.end(signal, world);
}

#[test]
fn only_the_check_runs_again() {
    for (args, signal) in [
        ("run a", Signal::INT),
        ("run a", Signal::KILL),
        ("run --isolate a", Signal::INT),
        ("chain --isolate --step '' a", Signal::KILL),
    ] {
        let world = world();
        interrupt(&world, checked(&world, args), 1, signal);
        interrupt(&world, world.cmd("resume"), 2, signal);
        let_checks_pass(&world);
        let result = world.cmd("resume --format json").ok().result();
        assert_eq!(
            json!([
                world.calls().len(),
                result["output"],
                result["attempts"],
                result["tool_calls"][0]["name"]
            ]),
            json!([1, "a", 1, "write"]),
            "{args}"
        );
        assert_eq!(
            json!([result["usage"]["cost_usd"], result["usage"]["complete"]]),
            json!([0.02, true])
        );
        if args.contains("--isolate") {
            assert_eq!(result["changes"][0]["path"], "a.txt");
            world.cmd("runs apply").ok();
        }
        assert_eq!(world.read("a.txt"), "edit\n");
    }
}

#[test]
fn a_resume_that_never_comes_to_the_task_keeps_its_answer_and_patch() {
    let world = world();
    let both = checked(&world, "parallel --isolate --task '' a --task '' b");
    interrupt(&world, both, 2, Signal::TERM);
    world.cmd("resume --max-cost 0.01").exits(3);
    interrupt(&world, world.cmd("resume -j1"), 3, Signal::TERM);
    world.cmd("runs diff").ok().prints(&["a.txt", "b.txt"]);
    let_checks_pass(&world);
    world.cmd("resume").ok();
    world.cmd("runs apply").ok();
    assert_eq!(
        (world.calls().len(), world.read("a.txt") + &world.read("b.txt")),
        (2, "edit\nedit\n".into())
    );
}

#[test]
fn members_of_one_step_never_make_their_edits_twice() {
    for (sibling, hangs, signal) in
        [("b", 2, Signal::TERM), ("b", 2, Signal::KILL), ("quick", 1, Signal::TERM)]
    {
        let world = world();
        world.file("../chain.yaml", format!("[{{parallel: [{{task: a}}, {{task: {sibling}}}]}}]"));
        let running = checked(&world, "chain --isolate -f ../chain.yaml").spawn();
        world.await_hanging(hangs);
        await_that("the sibling is done", || {
            sibling != "quick" || world.records().contains("task_finished")
        });
        running.end(signal, &world);
        let_checks_pass(&world);
        world.cmd("resume").ok();
        world.cmd("runs apply").ok();
        let edits = world.read("a.txt") + &world.read(&format!("{sibling}.txt"));
        assert_eq!((world.calls().len(), edits), (2, "edit\nedit\n".into()));
    }
}

#[test]
fn an_answer_does_not_outlive_a_restore_unless_that_is_undone() {
    for (undo, calls) in [(false, 2), (true, 1)] {
        let world = world();
        interrupt(&world, checked(&world, "run --checkpoint a"), 1, Signal::TERM);
        world.cmd("runs restore").ok();
        if undo {
            world.cmd("runs restore --undo").ok();
        }
        let_checks_pass(&world);
        world.cmd("resume").ok();
        assert_eq!((world.calls().len(), world.read("a.txt")), (calls, "edit\n".into()));
    }
}

#[test]
fn a_reused_answer_reports_the_edits_that_a_later_step_built_on() {
    let world = world();
    world.file("../chain.yaml", "[{task: a, continue_on_error: true, timeout: 2s}, {task: quick}]");
    checked(&world, "chain --isolate -f ../chain.yaml").exits(124);
    let_checks_pass(&world);
    let paths = world.cmd("resume --format json").ok().column("/changes/0/path");
    assert_eq!(json!([paths, world.calls().len()]), json!([["a.txt", "quick.txt"], 2]));
}

#[test]
fn a_check_that_times_out_gets_one_more_chance() {
    let world = world();
    checked(&world, "run --timeout 2s a").exits(124);
    world.cmd("resume --timeout 200ms").exits(124);
    assert_eq!(world.calls().len(), 1);
    let_checks_pass(&world);
    world.cmd("resume --timeout 1m").ok();
    assert_eq!(world.calls().len(), 2);
}

#[test]
fn an_answer_that_failed_its_check_goes_back_to_the_agent() {
    let world = World::with_pi("once a && answer wrong || answer right");
    world.cmd("run --check 'grep -q right' go").exits(1);
    assert_eq!(world.cmd("resume").ok().stdout, "right\n");
    assert!(world.calls()[1].stdin.contains("the check `grep -q right` exited with code 1"));
}
