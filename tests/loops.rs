//! `repeat`, and `continue` with it.

use serde_json::json;

use crate::continuation::RETOLD;
use crate::support::model_server::{ModelServer, Reply};
use crate::support::{Terminal, World, assert_has, await_that};

/// The tests pass once `work` has `goal` lines.
fn mending(goal: usize, rounds: usize) -> World {
    World::with_pipeline(&format!(
        "
- id: loop
  max_rounds: {rounds}
  until: status.tests == ok
  repeat:
    - {{id: tests, run: 'touch work; [ $(wc -l <work) -ge {goal} ]', may_fail: true}}
    - {{id: fix, task: 'echo x >>work; [ -e $STAND_IN/slow{{round}} ] && hang; answer round {{round}}; :'}}
- {{id: after, run: cat, stdin: '{{steps.fix?}}/<previous>'}}
"
    ))
}

#[test]
fn until_is_tested_before_the_steps_that_follow_it() {
    let world = mending(2, 5);
    let output = world.chain("").ok().says(&["↻ step loop: round 3 of 5"]);
    assert_eq!(
        output.statuses(),
        "tests@1 failed, fix@1 ok, tests@2 failed, fix@2 ok, tests@3 ok, fix@3 not_needed, loop ok, after ok"
    );
    assert_eq!(
        json!([output.step("fix@2")["round"], output.step("loop")["reason"]]),
        json!([2, "`until` holds in round 3 of 5"])
    );
    assert_eq!(world.calls().len(), 2);
    world.cmd("runs log latest fix").ok().prints(&["[fix@1]", "[fix@2]"]);
    assert_eq!(world.chain("").ok().step("after")["output"], "/");
}

#[test]
fn running_out_of_rounds_fails_and_leaves_no_fix_untested() {
    let world = mending(9, 2);
    let output = world
        .chain("--junit j.xml")
        .exits(1)
        .says(&["does not hold after 2 rounds: status.tests is \"failed\""]);
    assert_eq!(
        output.statuses(),
        "tests@1 failed, fix@1 ok, tests@2 failed, fix@2 not_needed, loop failed, after skipped"
    );
    assert!(!output.stderr.contains("subagent resume"));
    assert_has(&world.read("j.xml"), &["failures=\"1\"", "name=\"round\" value=\"2\""]);
    world.cmd("resume").exits(1);
    assert_eq!(world.calls().len(), 1);
}

#[test]
fn a_loop_that_gets_no_further_is_stopped() {
    let stuck = |work: &str, more: &str| {
        format!(
            "- {{max_rounds: 6, until: status.t == ok{more}, repeat: [{{id: t, run: 'false', may_fail: true}}, {{run: {work}}}]}}"
        )
    };
    for (is_repository, flags) in [(false, ""), (true, ""), (true, "--isolate")] {
        let world = World::with_pipeline(&stuck("echo same >file", ""));
        if is_repository {
            world.commit();
        }
        let chain = || world.sh(&format!("subagent chain -f p.yaml --format json {flags} 2>log"));
        assert_eq!(
            chain().exits(1).statuses(),
            "t@1 failed, 1.2@1 ok, t@2 failed, 1.2@2 ok, 1 failed"
        );
        assert_has(&world.read("log"), &["round 2 left the same files and outputs as round 1"]);
        world.file("p.yaml", stuck("echo more >>file", ", may_fail: true"));
        assert_eq!(chain().ok().column("/id").len(), 13);
    }
}

#[test]
fn a_loop_cannot_hang_on_a_word_in_free_text() {
    let steps = |until: &str| {
        format!(
            "- max_rounds: 3\n  until: {until}\n  repeat: [{{id: r, task: answer 'Not APPROVED yet'}}]"
        )
    };
    let world = World::with_pipeline(&steps("steps.r == APPROVED"));
    world.chain("").refused(&["p.yaml:2:10:", "free text", "`schema`"]);
    world.file("p.yaml", steps("steps.r.verdict == approve"));
    assert_eq!(
        world.chain("").exits(1).says(&["cannot be decided"]).statuses(),
        "r@1 ok, 1 failed"
    );
}

#[test]
fn a_resume_goes_on_in_mid_round() {
    for flags in ["", "--isolate"] {
        let world = mending(3, 5);
        world.commit();
        world.file("../stand-in/slow2", "");
        let running = world.chain(flags).spawn();
        world.await_hanging(1);
        let live = world.cmd("runs show --format json").ok().statuses();
        assert!(
            live.ends_with("tests@2 failed, fix@2 running, loop queued, after queued"),
            "{live}"
        );
        running.crash(&world);
        world.sh("rm $STAND_IN/slow2").ok();
        let output = world.cmd("resume --format json").ok();
        assert!(
            output.statuses().starts_with("tests@1 failed, fix@1 ok, tests@2 failed, fix@2 ok, ")
        );
        let attempts =
            ["tests@1", "fix@1", "tests@2", "fix@2"].map(|id| output.step(id)["attempts"].take());
        assert_eq!(attempts, [1, 1, 1, 2]);
    }
}

#[test]
fn one_budget_covers_every_round() {
    let world = mending(4, 9);
    let output = world.chain("--max-cost 0.02").exits(3);
    assert!(output.statuses().contains("fix@2 ok, ") && world.calls().len() == 2);
    assert_eq!(
        world.cmd("resume --max-cost 1 --format json").ok().json()["usage"]["cost_usd"],
        0.04
    );
    world.file("p.yaml", "max_cost: 0.01\nsteps: [{task: answer a}, {task: answer b}]");
    world.chain("").exits(3);
    world.chain("--max-cost 1").ok();
}

#[test]
fn loops_nest_and_a_round_can_read_the_one_before() {
    let world = World::with_pipeline(
        r#"
- id: outer
  max_rounds: 3
  until: steps.sum == -12-12
  repeat:
    - id: inner
      max_rounds: 4
      until: steps.count == 12
      repeat:
        - {id: count, run: 'printf %s $A', env: {A: "{steps.count?}{round}"}}
    - {id: sum, run: 'printf %s $A', env: {A: "{steps.sum?}-{steps.count}"}}
- {id: never, if: steps.sum == x, max_rounds: 2, until: status.n == ok, repeat: [{id: n, run: x, may_fail: true}]}
"#,
    );
    assert_eq!(
        world.chain("").ok().statuses(),
        "count@1@1 ok, count@1@2 ok, inner@1 ok, sum@1 ok, count@2@1 ok, count@2@2 ok, inner@2 ok, sum@2 ok, \
         outer ok, n@1 not_needed, never not_needed"
    );
    assert_eq!(world.cmd("chain -f p.yaml").ok().stdout, "-12-12\n");
}

#[test]
fn continue_goes_on_in_the_conversation_and_later_rounds_in_their_own() {
    let server = ModelServer::with(|index, _| Reply::text(&format!("ANSWER{index}")));
    let mut world = World::new();
    world.set("ANTHROPIC_BASE_URL", &server.url);
    world.set("ANTHROPIC_API_KEY", "dummy");
    world.file(
        "p.yaml",
        "
- {id: build, agent: scout, task: FIRST, check: grep ANSWER0}
- max_rounds: 4
  until: steps.n == 4
  repeat:
    - {id: n, run: cat, stdin: '{round}', read_only: true}
    - {id: mend, if: steps.n != 2, continue: build, task: 'MEND{round}'}
- {continue: mend, task: LAST}
",
    );
    let output = world.chain("").ok();
    assert!(!output.stderr.contains(RETOLD));
    world.cmd("reply REPLY").ok();
    let said = |index: usize| {
        let messages = server.requests()[index].body["messages"].to_string();
        let words = messages.split('"').filter(|word| {
            word.len() > 3
                && *word == word.to_uppercase()
                && word.chars().all(char::is_alphanumeric)
        });
        words.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(said(4), "FIRST ANSWER0 MEND1 ANSWER1 MEND3 ANSWER2 LAST ANSWER3 REPLY");
    assert_eq!(output.step("mend@3")["usage"]["input"], output.step("build")["usage"]["input"]);
    assert_eq!(output.step("3")["agent"], "scout");

    world.file("stub", "STUBBED");
    world.chain("--stub build=stub").ok().says(&[RETOLD]);
    assert_has(&server.requests()[5].text, &["FIRST", "STUBBED", "MEND1"]);
}

#[test]
fn a_step_may_go_on_in_its_own_rounds_but_never_starts_blank() {
    let world = World::with_pipeline(
        "- {max_rounds: 2, until: steps.w.n == 2, repeat: [{id: w, continue: w, task: 'remember; answer ''{\"n\": {round}}''; cp $session seen'}]}",
    );
    world.chain("").ok();
    assert_has(&world.read("seen"), &["\"n\": 1", "\"n\": 2"]);
    world.file(
        "p.yaml",
        "- {id: a, run: echo 1}\n- {id: b, if: steps.a == 2, task: x}\n- {continue: b, task: y}",
    );
    world.chain("").exits(1).says(&["step b has no conversation"]);
}

#[test]
fn a_detached_loop_can_be_followed_and_cancelled() {
    let world = mending(3, 5);
    world.file("../stand-in/slow2", "");
    world.cmd("chain -f p.yaml --detach").ok();
    world.await_hanging(1);
    world.cmd("runs cancel latest fix@2").ok();
    world
        .cmd("runs wait --format jsonl")
        .exits(1)
        .prints(&[r#""type":"round_started","step":"loop","round":2,"max_rounds":5"#]);
    await_that("nothing is left", || world.survivors().is_empty());
}

#[test]
fn the_live_view_has_the_round_and_the_steps_to_come() {
    let world = World::with_pipeline(
        "- {max_rounds: 3, until: steps.n == 2, repeat: [{id: n, run: 'sleep 1; cat', stdin: '{round}'}, {id: mend, run: 'true'}]}\n- {id: ship, run: 'true'}",
    );
    let (_, frames) = Terminal::run(world.cmd("chain -f p.yaml"), 80, "").replay();
    let has = |frame: &Vec<String>| {
        let frame = frame.join("\n");
        ["round 2 of 3", "[n@2] run", "sleep 1; cat", "next: mend@2, ship"]
            .iter()
            .all(|it| frame.contains(it))
    };
    assert!(frames.iter().any(has), "{frames:#?}");
}

#[test]
fn a_retelling_of_many_rounds_keeps_the_first_task() {
    let world = World::with_pipeline(
        "
- {id: a, task: GOAL}
- max_rounds: 25
  until: steps.n == 25
  repeat: [{continue: a, task: 'ROUND{round}.'}, {id: n, run: cat, stdin: '{round}'}]
",
    );
    world.user_config("backends: {own: {command: [sh, -c, 'cat >last; echo fine'], format: text}}");
    world.chain("--backend own").ok();
    let last = world.read("last");
    assert_eq!((last.matches("GOAL").count(), last.contains("ROUND4.")), (1, false));
    assert_has(&last, &["ROUND5.", "ROUND24."]);
}
