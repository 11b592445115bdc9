//! `if`, `fail_if`, and rehearsing their branches.

use serde_json::json;

use crate::support::{World, assert_has};

const FACTS: &str =
    r#"{"risk": "high", "n": 3, "ok": true, "none": null, "list": [], "in": {"a.b": "x y"}}"#;

fn guarded(condition: &str) -> World {
    let world = World::with_pipeline(&format!(
        "inputs: {{env: prod, n: 1.10}}\nsteps:\n- {{id: f, run: cat facts, output: json}}\n- {{id: n, run: echo 7}}\n\
         - id: work\n  run: touch done\n  may_fail: true\n  if: {condition}\n"
    ));
    world.file("facts", FACTS);
    world
}

#[test]
fn each_operator_and_each_kind_of_value() {
    for (condition, holds) in [
        ("steps.f.risk == high", true),
        ("steps.f.risk=='High'", false),
        ("steps.f.risk != \"low\"", true),
        ("steps.f.risk in [low, 'a, b', high]", true),
        ("steps.f.n in [1, 2]", false),
        ("steps.f.n == 3.0", true),
        ("steps.f.n < 3", false),
        ("steps.f.n <= 3", true),
        ("steps.f.n > 10", false),
        ("steps.n >= 7", true),
        ("steps.n == 7.0", true),
        ("steps.n == '7.0'", false),
        ("steps.f.risk == '0'", false),
        ("steps.f.ok == true", true),
        ("steps.f.none == null", true),
        ("steps.f.none? == high", false),
        ("steps.f.list != []", false),
        ("steps.f.in.a.b == x y", true),
        ("steps.f.absent? == 1", false),
        ("status.f == not_needed", false),
        ("inputs.n == 1.10", true),
        ("[inputs.env == prod, steps.f.n == 4]", false),
        ("[steps.f.n == 4, steps.f.absent == 1]", false),
        ("{any: [inputs.env == test, [steps.f.n == 3, steps.f.ok == true]]}", true),
    ] {
        let world = guarded(condition);
        let status = world.chain("").ok().step("work")["status"].take();
        assert_eq!((status == "ok", world.has("done")), (holds, holds), "{condition}");
    }
}

#[test]
fn a_condition_that_cannot_be_read_fails_the_step_even_if_that_may_fail() {
    for condition in [
        "steps.f.absent == 1",
        "steps.f.absent != 1",
        "steps.f.risk > 1",
        "steps.f.n == many",
        "steps.f.ok == yes",
        "steps.f.risk == 0",
        "steps.f.risk == []",
        "steps.f.none == high",
        "steps.f.risk != false",
        "steps.n in [true, false]",
        "steps.f.list == 0",
        "{any: [steps.f.absent == 1, steps.f.n == 3]}",
    ] {
        let world = guarded(condition);
        let work = world.chain("").exits(1).says(&["cannot be decided"]).step("work");
        assert_eq!(json!([work["status"], work["error"]["kind"]]), json!(["failed", "condition"]));
        assert!(!world.has("done"));
    }
    let world = World::with_pipeline(
        "- {id: a, task: answer 'risk is high'}\n- {if: steps.a.risk == high, run: 'true'}",
    );
    world.chain("").exits(1).says(&["there is no one `risk`", "schema"]);
}

#[test]
fn a_step_that_is_not_needed_is_passed_over_and_says_why() {
    let steps = |last: &str| {
        format!(
            "- {{id: a, run: echo first}}\n- {{id: b, if: steps.a == other, parallel: [{{task: x}}, {{run: x}}]}}\n- {last}"
        )
    };
    let world = World::with_pipeline(&steps("task: answer '<previous>[{steps.b?}]'"));
    let output = world.chain("--junit j.xml --summary s.md --output-dir out").ok();
    assert_eq!(output.statuses(), "a ok, b.1 not_needed, b.2 not_needed, 3 ok");
    assert_eq!(output.step("3")["output"], "first[]");
    let why = "is false: steps.a is ";
    for text in [&output.stderr, &output.stdout, &world.read("j.xml"), &world.read("s.md")] {
        assert_has(text, &[why]);
    }
    assert!(world.has("out/a.md") && !world.has("out/b.1.md"));

    world.file("p.yaml", steps("{task: 'answer {steps.b}', may_fail: true}"));
    world.chain("").exits(1).says(&["step b was not needed", "`steps.b?`"]);
    world.file("p.yaml", steps("{if: status.b == ok, task: x}"));
    assert_eq!(world.cmd("chain -f p.yaml").ok().stdout, "first\n");
}

#[test]
fn a_timeout_counts_as_failed() {
    let world = World::with_pipeline(
        "- {id: t, run: sleep 60, timeout: 100ms, may_fail: true}\n- {if: status.t == failed, run: 'true'}\n- {if: status.t == timeout, run: 'true'}",
    );
    assert_eq!(world.chain("").ok().statuses(), "t timeout, 2 ok, 3 ok");
    world.file("p.yaml", "- {id: t, run: 'true'}\n- {if: status.t == failed, run: 'true'}");
    world.chain("").ok().says(&["can never see a failure", "may_fail"]);
}

#[test]
fn fail_if_keeps_the_answer_and_exits_with_5() {
    let world = World::with_pipeline(
        r#"
- id: review
  task: >-
    answer '{"verdict": "reject"}'
  schema: {properties: {verdict: {enum: [approve, reject]}}}
  fail_if: verdict == reject
  continue_on_error: true
- {id: ship, run: touch shipped}
- {id: aside, needs: [], run: '[ ! -e broken ]'}
"#,
    );
    let output = world.chain("--junit j.xml").exits(5).says(&["`fail_if` holds for review"]);
    assert_eq!(output.statuses(), "review ok, ship skipped, aside ok");
    assert_eq!(
        json!([output.json()["success"], output.result()["fail_if_matched"]]),
        json!([false, true])
    );
    assert_has(&world.read("j.xml"), &["failures=\"1\"", "type=\"fail_if\""]);
    world.cmd("resume").exits(5).prints(&["{\"verdict\": \"reject\"}"]);
    world.cmd("runs wait").exits(5);
    assert!(world.calls().len() == 1 && !world.has("shipped"));
    world.file("broken", "");
    world.chain("").exits(1);
}

#[test]
fn the_flag_judges_a_task_a_batch_its_shards_and_the_end_of_a_chain() {
    let world = World::new();
    let run = |task: &str| world.cmd("run -b echo --fail-if 'bugs > 0'").arg(task);
    assert_eq!(run(r#"{"bugs": 2}"#).exits(5).stdout, "{\"bugs\": 2}\n");
    world.cmd(r#"reply '{"bugs": 1}'"#).exits(5);
    world.cmd(r#"reply --fail-if 'bugs > 5' '{"bugs": 1}'"#).exits(5);
    run(r#"{"bugs": 0}"#).ok();
    run("no JSON").exits(1).says(&["cannot be decided"]);
    world.file("s.json", r#"{"properties": {"bugs": {"type": "integer"}}}"#);
    world
        .cmd("run -b echo --schema s.json --fail-if 'bug > 0' x")
        .refused(&["Did you mean `bugs`"]);
    world.cmd("run -b echo --fail-if bugs x").refused(&["--fail-if", "OPERAND OP VALUE"]);

    world.file(
        "t.jsonl",
        "{\"task\": \"{\\\"n\\\": 1}\", \"fail_if\": \"n == 1\"}\n{\"task\": \"b\"}",
    );
    for (shard, code) in [(1, 5), (2, 0)] {
        let output =
            world.cmd(&format!("parallel -b echo -f t.jsonl --shard {shard}/2 --format json"));
        world.file(&format!("{shard}.json"), output.exits(code).stdout);
    }
    world.cmd("runs merge 1.json 2.json").exits(5);
    world.cmd(r#"chain -b echo --step '' text --step '' '{"n": 1}' --fail-if 'n == 1'"#).exits(5);

    // The flag adds to a task's own condition, and needs an answer to judge.
    world.cmd("parallel -b echo -f t.jsonl --shard 1/2 --fail-if 'n == 2'").exits(5);
    world.file("p.yaml", "- {id: a, run: echo 1, fail_if: steps.a == 1}");
    world.chain("--fail-if 'steps.a == 2'").exits(5);
    world.file("p.yaml", "- {id: a, run: echo 1}\n- {if: steps.a == 2, run: echo 2}");
    world.chain("--fail-if 'steps.a == 1'").refused(&["may give no answer"]);
}

#[test]
fn stubs_walk_each_branch_with_no_backend() {
    let world = World::new();
    world.file(
        "p.yaml",
        "
- {id: plan, task: plan, schema: {type: object, required: [risk], properties: {risk: {enum: [low, high]}}}}
- {id: tests, run: touch ran, may_fail: true}
- {id: careful, if: steps.plan.risk == high, run: echo careful}
- {id: mend, if: status.tests == failed, run: cat, stdin: '{steps.tests}'}
",
    );
    world.file("low", r#"{"risk": "low"}"#);
    world.file("high", "\u{feff}{\"risk\": \"high\"}\r\n");
    world.file("log", "2 failed\n");
    let output = world.chain("--stub plan=low --stub tests=log").ok();
    assert_eq!(output.statuses(), "plan ok, tests ok, careful not_needed, mend not_needed");
    let output = world.chain("--stub plan=high --stub-failure tests=log").ok();
    assert_eq!(output.statuses(), "plan ok, tests failed, careful ok, mend ok");
    assert_eq!(
        json!([output.step("mend")["output"], output.result()["backend"]]),
        json!(["2 failed\n", "stub"])
    );
    assert!(!world.has("ran"));
    world.chain("--stub plan=log").refused(&["does not match the schema"]);
    world.chain("--stub pln=low").refused(&["Did you mean `plan`"]);
    world.chain("--stub plan@2=low").refused(&["no such round"]);
    world.chain("--stub plan=nowhere").refused(&["nowhere"]);
}
