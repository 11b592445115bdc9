//! `approve`: nothing but a person's answer to what was shown gets past it.

use serde_json::json;

use crate::support::{Terminal, World, assert_has, await_that};

const GATED: &str = r#"
- {id: plan, task: 'echo change >>notes.txt; answer "the plan"'}
- {id: gate, approve: 'Ship {steps.plan}?', may_fail: true, continue_on_error: true}
- {id: ship, run: 'cat >>$STAND_IN/shipped; [ ! -e $STAND_IN/broken ]', stdin: <previous>}
- {id: aside, needs: [], run: echo aside}
"#;

fn gated() -> World {
    let world = World::with_pipeline(GATED);
    world.commit();
    world
}

#[test]
fn without_a_terminal_the_rest_finishes_and_the_run_waits() {
    for flags in ["", "--isolate"] {
        let world = gated();
        let output =
            world.chain(&format!("{flags} --junit j.xml --summary s.md")).stdin("y\n").exits(4);
        assert_eq!(output.statuses(), "plan ok, gate waiting, ship skipped, aside ok");
        for text in [
            &output.stderr,
            &output.stdout,
            &world.read("s.md"),
            &world.cmd("runs show").ok().stdout,
        ] {
            assert_has(text, &["Ship the plan?", "notes.txt", "+change"]);
        }
        output.says(&["--approve gate", "do nothing there"]);
        world.cmd("runs show").ok().prints(&["--approve gate"]);
        assert_has(&world.read("j.xml"), &["failures=\"0\"", "type=\"waiting\""]);
        assert_eq!(
            world.cmd("runs list --format json").ok().json()["runs"][0]["status"],
            "waiting"
        );
        world.assert_clean();

        for command in ["resume", "resume --fresh", "runs wait"] {
            world.cmd(command).env("SUBAGENT_APPROVE", "gate").exits(4);
        }
        world.cmd("resume --approve ship").refused(&["those that wait are: gate"]);
        world.cmd("resume --approve gate --reject gate").refused(&["twice"]);
        assert!(!world.has("../stand-in/shipped"));
        world.cmd("resume --approve gate").ok();
        assert_eq!(
            (world.read("../stand-in/shipped"), world.calls().len()),
            ("the plan".into(), 1)
        );
    }
}

#[test]
fn it_cannot_be_stubbed_answered_in_advance_or_left_unrecorded() {
    let world = gated();
    world.chain("--stub gate=p.yaml").refused(&["resume --approve"]);
    world.chain("--no-record").refused(&["drop --no-record"]);
    world.chain("--max-cost 0").exits(3);
    world.cmd("resume --max-cost 1 --approve gate").refused(&["only once it has been shown"]);
    assert!(world.calls().is_empty());
}

#[test]
fn a_rejection_skips_what_depends_on_it_whatever_may_fail_says() {
    let world = gated();
    world.chain("").exits(4);
    let output = world.cmd("resume --reject gate --reason 'not today' --format json").exits(1);
    assert_eq!(output.statuses(), "plan ok, gate failed, ship skipped, aside ok");
    assert_eq!(
        output.step("gate")["error"],
        json!({"kind": "rejected", "message": "it was not approved: not today"})
    );
    world.cmd("resume").exits(4);
    assert!(!world.has("../stand-in/shipped"));
}

#[test]
fn it_is_asked_again_if_the_files_or_the_text_have_changed() {
    for world in [gated(), World::with_pipeline(GATED)] {
        world.chain("").exits(4);
        world.file("extra.txt", "slipped in");
        world.cmd("resume --approve gate").exits(4).says(&["the files have changed"]);
        world.cmd("resume").exits(4);

        // What it has let through stands, until someone else changes the files.
        world.file("../stand-in/broken", "");
        world.cmd("resume --approve gate").exits(1);
        world.cmd("resume").exits(1);
        world.file("extra.txt", "changed again");
        world.cmd("resume").exits(4);
        assert_eq!(world.read("../stand-in/shipped"), "the planthe plan");
    }
    let world = World::with_pipeline(
        "- {id: a, run: 'cat ../word; false', read_only: true, continue_on_error: true}\n- {id: g, approve: '{steps.a}'}",
    );
    world.file("../word", "one");
    world.chain("").exits(1);
    world.file("../word", "two");
    let output =
        world.cmd("resume --approve g --format json").exits(1).says(&["the text has changed"]);
    assert_eq!(output.statuses(), "a failed, g waiting");
}

#[test]
fn a_terminal_is_asked_and_shown_the_changes() {
    for (typed, code, has_shipped) in [("y\n", 0, true), ("No\n", 1, false), ("\n", 4, false)] {
        let world = gated();
        // Neither what is typed ahead nor a slip is an answer.
        let turns = [("", "y\n"), ("later: ", "yy\n"), ("later: ", typed)];
        let terminal = Terminal::converse(world.cmd("chain -f p.yaml"), 80, &turns);
        assert_has(&terminal.replay().0, &["│ +change\n  Ship the plan?\nApprove step gate?"]);
        assert_eq!((terminal.code, world.has("../stand-in/shipped")), (Some(code), has_shipped));
    }
}

#[test]
fn after_a_kill_it_holds_only_for_the_files_that_were_shown() {
    for (is_edited, code) in [(false, 0), (true, 4)] {
        let world = World::with_pipeline(
            "- {id: gate, approve: Go?}\n- run: '[ -e ../here ] || { touch ../here; sleep 60; }'",
        );
        world.commit();
        world.chain("").exits(4);
        let running = world.cmd("resume --approve gate").spawn();
        await_that("it runs", || world.has("../here"));
        running.crash(&world);
        if is_edited {
            world.file("unreviewed", "");
        }
        world.cmd("resume").exits(code);
    }
}

#[test]
fn each_round_is_approved_for_itself_and_an_earlier_approval_is_not_asked_again() {
    let world = World::with_pipeline(
        "
- {id: begin, approve: Begin?}
- max_rounds: 3
  until: steps.work == 2
  repeat: [{id: gate, approve: 'Round {round}?'}, {id: work, run: 'echo x >>work; wc -l <work'}]
",
    );
    world.chain("").exits(4);
    world.cmd("resume --approve begin").exits(4);
    world.cmd("resume --approve gate").exits(4).says(&["Round 2?", "--approve gate@2"]);
    world.cmd("resume --approve gate@1").refused(&["gate@2"]);
    world.file("edited", "");
    let output = world.cmd("resume --format json").exits(4);
    assert!(output.statuses().starts_with("begin ok, gate@1 ok, work@1 ok, gate@2 waiting"));
    assert_eq!(world.cmd("resume --approve gate@2").ok().stdout.trim(), "2");
}

#[test]
fn a_verdict_outranks_a_wait() {
    let world = World::with_pipeline(
        "- approve: Go?\n- {id: n, needs: [], run: echo 1, fail_if: steps.n > 0}",
    );
    assert_eq!(world.chain("").exits(5).statuses(), "1 waiting, n ok");
}

#[test]
fn a_step_cannot_hide_its_changes_as_binary() {
    let world = World::with_pipeline(
        "- run: echo hidden >a.txt; echo bulk >a.lock; echo '* -diff' >.gitattributes\n- approve: Go?",
    );
    world.file(".gitattributes", "*.lock -diff\n");
    world.commit();
    for flags in ["--isolate", ""] {
        world.chain(flags).exits(4).says(&["+hidden", "b/a.lock differ"]);
    }
}

#[test]
fn a_writer_that_is_tried_again_takes_back_an_approval_only_if_it_changes_something() {
    for flags in ["", "--isolate"] {
        let world = World::with_pipeline(
            "
- {id: lint, run: '[ ! -e $STAND_IN/edits ] || echo x >>file; false', continue_on_error: true}
- {id: gate, needs: [], approve: Go?}
- {id: staging, needs: [lint, gate], run: 'echo staging >>$STAND_IN/log'}
- {id: prod, run: '[ -e $STAND_IN/go ] && echo prod >>$STAND_IN/log'}
",
        );
        world.commit();
        let resume =
            |flags: &str| world.cmd(&format!("resume --format json {flags}")).exits(1).statuses();
        world.chain(flags).exits(1);
        assert_eq!(resume("--approve gate"), "lint failed, gate ok, staging ok, prod failed");
        assert_eq!(resume(""), "lint failed, gate ok, staging ok, prod failed");
        world.file("../stand-in/go", "");
        world.file("../stand-in/edits", "");
        assert_eq!(resume(""), "lint failed, gate waiting, staging skipped, prod skipped");
        assert_eq!(world.read("../stand-in/log"), "staging\n");
    }
}
