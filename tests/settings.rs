//! Flags, variables and file keys, and the order in which they count.

use crate::support::World;

#[test]
fn a_variable_can_switch_off_what_the_config_switches_on() {
    let world = World::with_pi("touch $task; [ $task = bad ] && fail '400 no' || answer ok");
    world.commit();
    world.user_config("isolation: worktree\nfail_fast: true\njobs: 1");
    let batch = || world.cmd("parallel --task '' bad --task '' good --format json");
    assert_eq!(batch().exits(1).column("/status"), ["failed", "skipped"]);
    assert!(!world.has("bad"));
    let off = batch().env("SUBAGENT_ISOLATE", "false").env("SUBAGENT_FAIL_FAST", "0");
    assert_eq!(off.exits(1).column("/status"), ["failed", "ok"]);
    assert!(world.has("bad") && world.has("good"));
}

#[test]
fn a_wrong_value_is_traced_to_its_flag_or_variable() {
    let world = World::with_pi("answer ok");
    world.cmd("run --jobs 0 go").refused(&["--jobs: `0` is not a number from 1 up"]);
    world.cmd("run --max-cost '' go").refused(&["--max-cost"]);
    world.cmd("resume").env("SUBAGENT_TIMEOUT", "soon").refused(&["from SUBAGENT_TIMEOUT", "90s"]);
    world.cmd("run --model '' go").env("SUBAGENT_TIMEOUT", "").ok();
}

#[test]
fn a_flag_that_levels_steps_which_differ_gets_a_warning() {
    let world = World::with_pi("fail '400 no'");
    world.file(
        "steps.yaml",
        "- {task: a, backend: pi, model: one}\n- {task: b, backend: pi, model: two}",
    );
    world
        .cmd("chain -f steps.yaml -m three --dry-run")
        .ok()
        .says(&["--model three", "pi:one, pi:two"]);
    for flags in ["", "-b pi", "-b echo -m three"] {
        let log = world.cmd(&format!("chain -f steps.yaml --dry-run {flags}")).ok().stderr;
        assert!(!log.contains("set up to differ"), "{flags}: {log}");
    }
    world.cmd("chain -f steps.yaml").exits(1);
    world.cmd("resume -m three").exits(1).says(&["--model three", "pi:one, pi:two"]);
}
