//! `chain NAME`: the project's pipelines and their trust, the user's, and the bundled ones.

use serde_json::json;

use crate::support::{World, assert_has};

const PROJECT: &str = ".subagent/pipelines/ship.yaml";

#[test]
fn the_projects_comes_first_then_the_users_then_the_bundled_one() {
    let mut world = World::new();
    world.set("SUBAGENT_BACKEND", "echo");
    world.file("sub/x", "");
    world.commit();
    let plan =
        |flags: &str| world.cmd(&format!("chain plan -C sub --input goal {flags}")).ok().stdout;
    assert_has(&plan(""), &["Plan this goal"]);
    world.file("../home/subagent/pipelines/plan.yml", "- run: echo user");
    world.file(".subagent/pipelines/plan.json", r#"[{"task": "project"}]"#);
    assert_eq!([plan(""), plan("--scope global")], ["project\n", "user\n"]);
    world.cmd("chain --preset plan --input goal").ok().prints(&["Plan this goal"]);
    world.cmd("chain reveiw").refused(&["Did you mean `review`", "fix, implement"]);
    world.cmd("chain ../plan").refused(&["--file"]);
}

#[test]
fn a_projects_commands_need_trust_in_all_that_goes_into_them() {
    let world = World::with_pi("answer ok");
    world.file(".subagent/config.yaml", "check: 'true'");
    world.file("sub/x", "");
    let trusted = "inputs: {a: one}\nsteps:\n- {repeat: [{id: r, run: touch ran, env: {A: x}, stdin: x, cwd: .}], max_rounds: 1, until: steps.r == ''}";
    world.file(PROJECT, trusted);
    world.cmd("chain ship").refused(&["ship.yaml sets `run`", "subagent trust"]);
    assert!(!world.has("ran"));
    world.cmd("trust").ok().prints(&["ship.yaml", "touch ran", "env A"]);
    world.cmd("chain ship --set a=two").ok();
    for (old, new) in [
        ("ran", "other"),
        ("A: x", "A: y"),
        ("stdin: x", "stdin: y"),
        ("cwd: .", "cwd: sub"),
        ("one", "two"),
    ] {
        world.file(PROJECT, trusted.replace(old, new));
        world.cmd("chain ship").refused(&["has changed"]);
        world.cmd("chain ship --trust").ok();
    }
    // The rest of the trust stands, and so does that in a command that has only moved.
    world.cmd("run go").ok();
    world.file(PROJECT, trusted.replace("steps:", "steps:\n- task: new"));
    world.cmd("chain ship").ok();
}

#[test]
fn a_projects_pipeline_gets_no_other_power_without_trust() {
    let world = World::with_pi("answer ok");
    world.user_config("max_cost: 1\nisolation: worktree");
    world.file("../outside.yaml", "- task: a");
    world.file("mine.md", "---\nname: mine\ncheck: touch ran\n---\nHi");
    world.commit();
    for (steps, words) in [
        ("- {task: a, check: touch ran}", "`check`"),
        ("setup: touch ran\nsteps: [{task: a}]", "`setup`"),
        ("- {task: a, base_url: 'http://localhost:1'}", "`base_url`"),
        ("- {task: a, cwd: ..}", "`cwd`"),
        ("- {task: a, isolation: none}", "`isolation`"),
        ("max_cost: 9\nsteps: [{task: a}]", "`max_cost`"),
        ("- {task: a, agent: ./mine.md}", "unknown agent"),
    ] {
        world.file(PROJECT, steps);
        world.cmd("chain ship").refused(&[words]);
    }
    world.sh(&format!("ln -sf ../../../outside.yaml {PROJECT}")).ok();
    world.cmd("chain ship").refused(&["`link`"]);
    assert!(world.calls().is_empty());
}

#[test]
fn fix_mends_in_the_workers_conversation_until_the_reviewer_approves() {
    let world = World::with_pi(
        r#"case $task in
        Review*third*) answer '{"verdict": "approve", "findings": []}';;
        Review*) answer '{"verdict": "revise", "findings": ["needs a note"]}';;
        *"needs a note"*) remember; echo third >>work; cp "$session" "$STAND_IN/session"; answer noted;;
        *"too short"*) remember; echo second >>work; answer mended;;
        *) remember; echo first >>work; answer built;; esac"#,
    );
    world.commit();
    let fix = world.cmd("chain fix --isolate --format json --input 'the goal' --set");
    let output = fix.arg("test=touch junk; grep -q second work || ! echo too  short").ok();
    assert_eq!(
        output.statuses(),
        "implement ok, test@1 failed, review@1 not_needed, mend@1 ok, test@2 ok, review@2 ok, mend@2 ok, \
         test@3 ok, review@3 ok, mend@3 not_needed, rounds ok, report ok"
    );
    assert_eq!(output.step("report")["output"], "noted\n");
    assert_has(&world.read("../stand-in/session"), &["the goal"]);
    assert_has(output.step("review@2")["task"].as_str().unwrap(), &["+first\n+second"]);
    world.cmd("runs apply").ok();
    assert!(world.read("work") == "first\nsecond\nthird\n" && !world.has("junk"));
    world.cmd("chain fix --input x").refused(&["--set test="]);
}

#[test]
fn review_merges_three_reviews_and_fails_on_a_blocker() {
    let world = World::with_pi(
        r#"case $task in Merge*) answer "$(cat findings)";; *) answer 'a finding';; esac"#,
    );
    let finding = json!([{"file": "a.rs", "line": 3, "problem": "it panics", "fix": "check"}]);
    for (findings, code) in [
        (json!({"blockers": finding, "others": []}), 5),
        (json!({"blockers": [], "others": finding}), 0),
    ] {
        world.file("findings", findings.to_string());
        assert_eq!(world.cmd("chain review").stdin("+the diff").exits(code).json(), findings);
    }
    let calls = world.calls();
    assert!(calls[..3].iter().all(|call| call.stdin.contains("+the diff")));
    assert_eq!((calls.len(), calls[3].stdin.matches("a finding").count()), (8, 3));
    world.cmd("chain review --skip-empty").ok().says(&["Nothing to do"]);
}
