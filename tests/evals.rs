//! Evals: `--matrix`, `--repeat`, and the table of how each variant did.

use serde_json::{Value, json};

use crate::support::{World, assert_has, repository};

const EVAL: &str =
    "parallel -f ../cases.csv --template '{sum}' --check 'grep -qx \"$SUBAGENT_ITEM_EXPECTED\"'";

/// The model `good` can add, and any other says 2. Each answer is new, for the cache's sake.
pub(crate) fn world() -> World {
    let world = World::with_pi(
        r#"case "$*" in *good*) said=$(($task));; *) said=2;; esac
[ ! -f "$STAND_IN/more" ] || . "$STAND_IN/more"
answer "$said
$$""#,
    );
    world.file("../cases.csv", "id,sum,expected\nsmall,1+1,2\nlarge,20+22,42\n");
    world
}

pub(crate) fn eval(world: &World, flags: &str) -> crate::support::Cmd {
    world.cmd(&format!("{EVAL} --read-only {flags}"))
}

fn scores(document: &Value, key: &str) -> Vec<Value> {
    document["variants"].as_array().unwrap().iter().map(|score| score[key].clone()).collect()
}

#[test]
fn a_sheet_of_cases_ends_in_a_table() {
    let world = world();
    let flags = "--matrix model=good,poor --repeat 2 --format json -q --summary ../s.md";
    let output = eval(&world, flags).exits(1);
    assert_eq!(output.column("/id")[..3], ["small@good@1", "small@good@2", "small@poor@1"]);
    let (document, last) = (output.json(), output.step("large@poor@2"));
    assert_eq!(
        json!([last["case"], last["variant"], last["repeat"]]),
        json!(["large", {"model": "poor"}, 2])
    );
    assert_eq!(scores(&document, "pass_rate"), [1.0, 0.5]);
    assert_eq!(scores(&document, "cost_per_pass_usd"), [0.01, 0.02]);
    assert!(jsonschema::is_valid(&world.cmd("schema result").ok().json(), &document));
    let table = [
        "VARIANT     PASSED  RATE  95% INTERVAL  COST     PER PASS  MEDIAN TIME\n",
        "model=good  4/4     100%  51% to 100%   $0.0400  $0.0100",
        "model=poor  2/4     50%   15% to 85%    $0.0400  $0.0200",
    ];
    assert!(!output.says(&table).stderr.contains("resume"));
    world.cmd("runs show").ok().prints(&table);
    assert_has(&world.read("../s.md"), &["| model=poor | 2/4 | 50% | 15% to 85% |"]);
    world.cmd("runs log latest large@poor").ok().prints(&["[large@poor@1]", "[large@poor@2]"]);
}

#[test]
fn every_key_varies_and_several_multiply() {
    let world = World::with_pi("answer ok");
    world.agent("terse", "");
    world.cmd("profiles save cheap --backend pi --model small").ok();
    world.cmd("profiles save dear --backend pi --model large").ok();
    let flags = "--matrix profile=cheap,dear --matrix Effort=low --matrix effort=high --matrix agent=terse,scout";
    let output =
        world.cmd(&format!("run -a planner --read-only {flags} -j1 --format json go")).ok();
    assert_eq!(
        (&output.json()["mode"], &output.result()["id"]),
        (&json!("parallel"), &json!("1@terse,low,cheap"))
    );
    assert_eq!(output.column("/agent"), [["terse"; 4], ["scout"; 4]].concat());
    let calls = world.calls();
    assert_eq!([1, 2].map(|at| calls[at].option("--model")), [Some("large"), Some("small")]);
    assert_eq!([1, 2].map(|at| calls[at].option("--thinking")), [Some("low"), Some("high")]);

    let output = world.cmd("run -b pi -m own --read-only --matrix backend=pi,echo,pi:other --fallback echo --format json go").ok();
    assert_eq!(output.column("/backend"), ["pi", "echo", "pi"]);
    assert_eq!(output.says(&["the fallback is off"]).column("/model")[1], Value::Null);
    let rehearsal = world.cmd("run -b echo --matrix backend=claude,codex --format json go").ok();
    assert_eq!(rehearsal.column("/backend"), ["echo", "echo"]);
}

#[test]
fn a_resume_runs_what_was_not_judged_and_gives_no_second_try() {
    let world = world();
    world.file("../stand-in/more", "if once; then fail '503 overloaded'; exit; fi");
    let output = eval(&world, "--matrix model=poor --repeat 2 --retries 0 -j1").exits(1);
    output.says(&["model=poor  1/3", "leaves out 1 task of model=poor", "subagent resume"]);
    world.cmd("resume -m good").refused(&["eval", "runs compare"]);
    world.cmd("resume").exits(1).says(&["model=poor  2/4"]);
    world.cmd("resume").exits(1).says(&["model=poor  2/4"]);
    let opposite = "resume --check '! grep -qx \"$SUBAGENT_ITEM_EXPECTED\"' --format json";
    assert_eq!(world.cmd(opposite).exits(1).column("/status"), ["failed", "failed", "ok", "ok"]);
    assert_eq!(world.calls().len(), 5);
}

#[test]
fn repeats_share_no_cache_entry_even_across_shards() {
    let world = world();
    let shard = |index| {
        eval(&world, &format!("-m good --repeat 2 --cache --shard {index}/2 --format json")).ok()
    };
    for index in [1, 2] {
        world.file(&format!("../{index}.json"), shard(index).stdout);
    }
    assert_eq!(world.calls().len(), 4);
    let merged =
        world.cmd("runs merge ../2.json ../1.json --format json").ok().says(&["all      4/4"]);
    assert_eq!(merged.column("/id"), ["small@1", "small@2", "large@1", "large@2"]);
    let again =
        eval(&world, "-m good --repeat 3 --cache --format json").ok().says(&["The cache gave 4"]);
    assert_eq!(again.column("/output")[..2], merged.column("/output")[..2]);
    assert_eq!((world.calls().len(), scores(&again.json(), "cost_usd")), (6, vec![json!(0.06)]));
    eval(&world, "-m good --repeat 3 --cache --refresh=small").ok();
    assert_eq!(world.calls().len(), 9);
}

#[test]
fn writers_do_not_see_each_other() {
    let world = World::with_pi("echo $$ >>notes; answer \"$(wc -l <notes)\"");
    world.cmd("run --repeat 3 go").refused(&["--read-only", "git init"]);
    world.commit();
    let output = world.cmd("run --repeat 3 --format json go").ok();
    assert_eq!(
        (output.column("/output"), output.json().get("overlaps")),
        (vec![json!("1"); 3], None)
    );
    world.cmd("runs apply").refused(&["is an eval"]);
    assert!(!world.has("notes"));
    world.cmd("runs apply latest 1@2").ok();
    assert!(world.has("notes"));
}

#[test]
fn a_contest_counts_as_one_task_at_the_cost_of_all() {
    let world = world();
    world.commit();
    let output = eval(&world, "--matrix model=good,poor --best-of 2 --format json").exits(1);
    assert_eq!(scores(&output.json(), "passed"), [2, 1]);
    assert_eq!(scores(&output.json(), "cost_per_task_usd"), [0.02, 0.02]);
    world.cmd("resume").exits(1);
    assert_eq!(world.calls().len(), 8);
}

#[test]
fn an_unknown_cost_is_not_zero_and_fail_if_fails_a_case() {
    let world = World::new();
    world.user_config(r#"backends: {plain: {command: [sh, -c, 'echo "{\"score\": 1}"']}}"#);
    world.commit();
    let output =
        world.cmd("run -b plain --repeat 2 --fail-if 'score < 2' --format json go").exits(5);
    assert_eq!(scores(&output.json(), "cost_usd"), [Value::Null]);
    output.says(&["0/2     0%    0% to 66%     unknown  unknown"]);
}

#[test]
fn mistakes_are_refused_before_anything_is_spent() {
    let world = world();
    for (flags, words) in [
        ("--matrix model", "KEY=A,B"),
        ("--matrix temperature=1,2", "none of model"),
        ("--matrix model=a,", "blank"),
        ("--matrix model={a}", "without braces"),
        ("--matrix model=a,a", "--repeat"),
        ("--matrix effort=low,hard", "`hard` is not"),
        ("--matrix agent=scout,nobody", "nobody"),
        ("--matrix backend=pi,codex", "codex"),
        ("--matrix backend=pi:a --matrix model=b", "chosen twice"),
        ("--matrix backend=pi --best-of pi,echo", "chosen twice"),
        ("--repeat 0", "1..=1000"),
        (
            &format!(
                "--repeat 1000 --matrix model={}",
                (0..51).map(|it| it.to_string()).collect::<Vec<_>>().join(",")
            ),
            "limit of 100000",
        ),
    ] {
        eval(&world, flags).refused(&[words]);
    }
    assert_eq!(world.calls().len(), 0);
    eval(&world, "--matrix model=a,b --dry-run")
        .ok()
        .prints(&["4 tasks", "[large@b] base on pi, model b"]);
}

#[test]
fn the_example_runs_as_it_is_and_its_check_takes_only_the_right_answer() {
    let world = World::with_pi(
        "case $task in *'-7 // 2'*) answer 'It rounds down.\n\n**`-4`**';; *) answer 'Perhaps 2, 4, 5 or 6';; esac",
    );
    let run =
        |flags| world.sh(&format!("'{}' {flags}", repository("examples/evals/run").display()));
    run("--backend echo").ok().says(&["agent=direct   0/24", "agent=careful  0/24"]);
    run("").ok().says(&["agent=direct   3/24", "expected ngb, got"]);
    run("--matrix model=").exits(2);
}

#[test]
fn a_contest_that_met_trouble_has_no_verdict_until_a_resume_has_finished_it() {
    let world = World::with_pi(
        r#"case $SUBAGENT_TASK_ID in
1@1.1) if once a; then fail '503 overloaded'; else answer right; fi;;
1@2.judge) if once b; then fail '400 no'; else answer '{"reason": "", "winner": "A"}'; fi;;
1@2.*) answer right;;
*) answer wrong;;
esac"#,
    );
    world.commit();
    let run = "run --best-of 2 --pick reviewer --repeat 2 --retries 0 --check 'grep right'";
    world.cmd(run).arg("go").exits(1).says(&["all      0/0", "leaves out 2 tasks"]);
    world.cmd("resume").ok().says(&["all      2/2"]);
    assert_eq!(world.calls().len(), 7);
}
