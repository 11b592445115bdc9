//! Best of N: candidates, the check that filters them, and the pick.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::support::git::{User, for_each_user};
use crate::support::{PNG, World, agent_file, assert_has, files_below};

/// A task runs the file that has its id as a name, or else its own first line. A judge takes the
/// candidate whose changes have `best`.
const AGENT: &str = r#"remember
if [ -f "$STAND_IN/$SUBAGENT_TASK_ID" ]; then . "$STAND_IN/$SUBAGENT_TASK_ID"
elif grep -q '^# Candidate' "$call/stdin"; then
    best=$(awk '/^# Candidate/ {letter = $3} /^\+best/ {print letter}' "$call/stdin")
    answer "{\"reason\": \"It is thorough.\", \"winner\": \"$best\"}"
else eval "$(echo "$task" | head -n 1)"; fi"#;

const CHECK: &str = "--check '! grep -q wrong a.txt'";

/// Of the step's three candidates, the first is small and wrong, and the third is the smaller of the rest.
fn world_of(user: User, step: &str) -> World {
    let world = user.world(AGENT);
    world.file("a.txt", "start\n");
    world.agent("critic", "");
    world.commit();
    script(&world, &format!("{step}.1"), "echo wrong >>a.txt; answer first");
    script(&world, &format!("{step}.2"), "printf 'best\\nof\\nall\\n' >>a.txt; answer second");
    script(
        &world,
        &format!("{step}.3"),
        "tool read {}; printf 'short\\none\\n' >>a.txt; answer third",
    );
    world
}

fn script(world: &World, id: &str, script: &str) {
    world.file(&format!("../stand-in/{id}"), script);
}

fn asked(world: &World) -> Vec<String> {
    let id = |env: &str| {
        env.lines().find_map(|it| it.strip_prefix("SUBAGENT_TASK_ID=")).unwrap().to_owned()
    };
    world.calls().iter().map(|call| id(&call.env)).collect()
}

fn the_check_filters_and_the_smallest_wins(user: User) {
    let world = world_of(user, "1");
    let output =
        world.cmd(&format!("run --best-of 3 {CHECK} --format json --junit ../r.xml go")).ok();
    assert_eq!(output.statuses(), "1.1 failed, 1.2 ok, 1.3 ok, 1 ok");
    assert_eq!(output.column("/candidate_of"), [json!("1"), json!("1"), json!("1"), Value::Null]);
    assert_eq!(output.column("/picked"), [Value::Null, Value::Null, json!(true), Value::Null]);
    let (document, pick) = (output.json(), output.step("1"));
    assert_eq!((&pick["kind"], &pick["output"]), (&json!("pick"), &json!("third")));
    assert_eq!((&document["usage"]["cost_usd"], document.get("overlaps")), (&json!(0.04), None));
    output.says(&["picked 1.3 on pi:fake-1: the smallest of 2 that passed, with 2 changed lines"]);
    assert_has(&world.read("../r.xml"), &["failures=\"0\""]);
    assert_eq!(world.read("a.txt"), "start\n");

    let diff = world.cmd("runs diff").ok();
    diff.prints(&["# candidate 1.1", "+wrong", "+best", "# task 1 (picked 1.3)"]);
    assert_eq!(diff.stdout.matches("+short").count(), 1);
    assert_eq!(world.cmd("runs show -q").ok().stdout, "third\n");
    assert_eq!(world.cmd("runs apply").ok().stderr, "");
    assert_eq!(world.read("a.txt"), "start\nshort\none\n");
    world.cmd("runs apply --undo").ok();
    world.cmd("runs apply latest 1.2").ok();
    assert_eq!(world.read("a.txt"), "start\nbest\nof\nall\n");
    world.cmd("resume latest").ok();
    assert_eq!(world.calls().len(), 3);
    world.assert_clean();
}

fn a_pipeline_goes_on_with_the_winner_alone(user: User) {
    let world = world_of(user, "build");
    world.file(
        "p.yaml",
        "- run: echo before >>a.txt
- {id: build, task: go, best_of: 3, check: 'grep -q before a.txt && ! grep -q wrong a.txt'}
- {id: after, run: 'cat a.txt; echo $SAID >b.txt', env: {SAID: '{steps.build}'}, if: status.build == ok}",
    );
    let output = world.chain("").ok().says(&["chain 3/3 steps"]);
    assert_eq!(output.step("after")["output"], "start\nbefore\nshort\none\n");
    assert!(!output.stderr.contains("several agents"));
    assert_eq!(world.cmd("runs diff").ok().stdout.matches("+before").count(), 1);
    world.cmd("runs apply").ok();
    assert_eq!(
        [world.read("a.txt"), world.read("b.txt")],
        ["start\nbefore\nshort\none\n", "third\n"]
    );
    world.assert_clean();
}

for_each_user!(the_check_filters_and_the_smallest_wins, a_pipeline_goes_on_with_the_winner_alone);

#[test]
fn the_cheapest_wins_and_an_unknown_cost_is_the_highest() {
    let world = world_of(User::Plain, "1");
    assert_eq!(
        world.cmd(&format!("run --best-of 3 --pick cheapest {CHECK} go")).ok().stdout,
        "second\n"
    );
    world.user_config("backends: {plain: {command: [sh, -c, 'echo unmetered']}}");
    let output = world.cmd(&format!("run --best-of plain,pi --pick cheapest {CHECK} go")).ok();
    assert_eq!(output.says(&["as far as costs are known", "+ unknown"]).stdout, "second\n");
}

#[test]
fn a_judge_sees_only_those_that_passed_in_any_order_and_no_names() {
    let world = world_of(User::Plain, "1");
    script(&world, "1.3", "echo 'import openai' >>a.txt; answer 'I am fake-1, made by OpenAI.'");
    let mut orders = HashSet::new();
    while orders.len() < 2 {
        let output =
            world.cmd(&format!("run --best-of 3 --pick critic {CHECK} --format json go")).ok();
        assert_eq!(output.statuses(), "1.1 failed, 1.2 ok, 1.3 ok, 1.judge ok, 1 ok");
        assert_eq!(output.step("1")["output"], "second");
        assert_eq!(output.step("1.judge")["judge_of"], "1");
        assert_eq!(output.json()["usage"]["cost_usd"], 0.04);
        output.says(&["It is thorough."]);
        let judge = world.calls().pop().unwrap();
        assert_has(
            &judge.stdin,
            &["go", "second", "+best", "I am […], made by […].", "+import openai"],
        );
        for word in ["wrong", "Candidate C", "1.2", "1.3"] {
            assert!(!judge.stdin.contains(word), "{word}");
        }
        assert!(!judge.option("--tools").unwrap().contains("write"));
        orders.insert(judge.stdin.find("second") < judge.stdin.find("I am"));
        assert!(world.calls().len() < 4 * 40, "the order never changes");
    }
}

#[test]
fn a_judge_is_asked_only_if_there_is_a_choice_and_must_make_one() {
    let world = world_of(User::Plain, "1");
    let run =
        |count| world.cmd(&format!("run --best-of {count} --pick critic {CHECK} --format json go"));
    assert_eq!(run(2).ok().statuses(), "1.1 failed, 1.2 ok, 1.judge not_needed, 1 ok");
    script(&world, "1.judge", r#"answer '{"reason": "", "winner": "C"}'"#);
    let output = run(3).exits(1).says(&["the judge gave no verdict", "must be one of A, B"]);
    assert_eq!(output.step("1.judge")["attempts"], 2);
    std::fs::remove_file(world.path("../stand-in/1.judge")).unwrap();
    script(&world, "1.judge", r#"answer '{"reason": "", "winner": "A"}'"#);
    let before = world.calls().len();
    world.cmd("resume").ok();
    assert_eq!(asked(&world)[before..], ["1.judge"]);
}

#[test]
fn none_passing_is_a_failure_that_a_resume_can_mend() {
    let world = world_of(User::Plain, "1");
    let output = world.cmd("run --best-of 2 --check 'grep -q mended a.txt' go").exits(1);
    assert_eq!(
        output.says(&["no_winner: no candidate passed", "1.2: check", "subagent resume"]).stdout,
        ""
    );
    world.cmd("runs apply").exits(1).says(&["1.1"]);
    assert_eq!(world.cmd("resume --check 'grep -q best a.txt'").ok().stdout, "second\n");
    assert_eq!(world.calls().len(), 2);

    world.cmd("run --best-of 2 --check 'grep -q mended a.txt' go").exits(1);
    script(&world, "1.1", "echo mended >>a.txt; answer again");
    assert_eq!(world.cmd("resume").ok().stdout, "again\n");
    world.cmd("runs diff latest 1").ok().prints(&["+wrong\n+mended"]);

    script(&world, "1.1", "hang");
    world.cmd("run --best-of 1 --timeout 0.3 go").exits(124);
}

#[test]
fn a_run_that_is_cut_anywhere_keeps_what_was_finished() {
    let world = world_of(User::Plain, "build");
    world.file(
        "p.yaml",
        "- run: echo before >>a.txt
- {id: build, task: go, best_of: 3, pick: critic, check: '! grep -q wrong a.txt'}
- run: cat a.txt",
    );
    world.chain("").ok();
    let journal = files_below(&world.path("../home/subagent/runs"))
        .into_iter()
        .find(|it| it.ends_with("journal.jsonl"));
    let (journal, whole) =
        journal.map(|it| (it.clone(), std::fs::read_to_string(it).unwrap())).unwrap();
    let lines: Vec<_> = whole.split_inclusive('\n').collect();
    let is_step = |line: &&str| {
        ["task_finished", "picked", "task_scheduled"]
            .iter()
            .any(|it| line.contains(&format!("\"type\":\"{it}\"")))
    };
    for end in (0..lines.len()).filter(|at| is_step(&lines[*at])) {
        std::fs::write(&journal, lines[..=end].concat()).unwrap();
        let entries = lines[..=end].iter().map(|line| line.parse::<Value>().unwrap());
        let finished: Vec<_> = entries
            .filter(|it| it["type"] == "task_finished")
            .map(|it| it["result"]["id"].clone())
            .collect();
        let before = world.calls().len();
        assert_eq!(
            world.cmd("resume latest").ok().stdout,
            "start\nbefore\nbest\nof\nall\n",
            "at {end}"
        );
        assert!(
            asked(&world)[before..].iter().all(|id| !finished.contains(&json!(id))),
            "at {end}"
        );
    }
}

#[test]
fn a_killed_run_keeps_its_finished_candidates() {
    let world = world_of(User::Plain, "1");
    script(&world, "1.3", "if once; then hang; fi; answer third");
    let running = world.cmd(&format!("run --best-of 3 -j1 {CHECK} go")).spawn();
    world.await_hanging(1);
    running.crash(&world);
    assert_eq!(world.cmd("resume").ok().stdout, "third\n");
    assert_eq!(asked(&world), ["1.1", "1.2", "1.3", "1.3"]);
}

#[test]
fn a_candidate_that_is_cancelled_or_refused_only_loses() {
    let world = world_of(User::Plain, "1");
    script(&world, "1.1", "fail '401 invalid x-api-key'");
    script(&world, "1.3", "hang");
    let running = world.cmd("run --best-of 3 --fail-fast --format json go").spawn();
    world.await_hanging(1);
    world.cmd("runs cancel latest 1.3").ok();
    assert_eq!(running.exits(0).statuses(), "1.1 failed, 1.2 ok, 1.3 cancelled, 1 ok");
    world.cmd("resume latest").ok();
    assert_eq!(world.calls().len(), 3);

    let running = world.cmd("run --best-of 3 go").spawn();
    world.await_hanging(2);
    world.cmd("runs cancel latest 1").ok();
    running.exits(1);
    world.assert_clean();
}

#[test]
fn the_budget_covers_the_candidates_and_the_judge() {
    let world = world_of(User::Plain, "1");
    let run = |flags| world.cmd(&format!("run --best-of 3 -j1 {CHECK} --format json {flags} go"));
    let output = run("--pick critic --max-cost 0.02").exits(3);
    assert_eq!(output.statuses(), "1.1 failed, 1.2 ok, 1.3 skipped, 1.judge skipped, 1 skipped");
    let output = world.cmd("resume --max-cost 0.04 --format json").exits(3);
    assert_eq!(output.statuses(), "1.1 failed, 1.2 ok, 1.3 ok, 1.judge skipped, 1 skipped");
    assert_eq!(world.cmd("resume --max-cost 0.05").ok().says(&["$0.0500"]).stdout, "second\n");
    assert_eq!(asked(&world), ["1.1", "1.2", "1.3", "1.judge"]);
    run("--max-cost 0.04").ok();
}

#[test]
fn a_conversation_goes_on_with_the_winners_backend_and_model() {
    let world = world_of(User::Plain, "build");
    world.file(
        "p.yaml",
        "- {id: build, task: go, best_of: [echo, 'pi:large'], check: 'grep -q best a.txt'}
- max_rounds: 2
  until: steps.mend.round == 2
  repeat:
    - {id: mend, continue: build, task: 'echo {round} >>a.txt; answer \"{\\\"round\\\": {round}}\"'}",
    );
    let output = world.chain("").ok();
    assert_eq!(output.step("mend@2")["backend"], "pi");
    script(
        &world,
        "mend@2",
        "answer \"$(grep -vc '^{' \"$session\") $(tail -n 1 a.txt 2>/dev/null || sed -n '$p' a.txt)\"",
    );
    assert_eq!(world.cmd("reply more").ok().stdout, "4 2\n");
    assert!(world.calls().iter().all(|call| call.option("--model") == Some("large")));
    assert_eq!(world.calls().len(), 4);
}

#[test]
fn a_reply_goes_to_the_winner_and_on_from_what_was_applied() {
    let world = world_of(User::Plain, "1");
    world.cmd(&format!("run --best-of 3 {CHECK} go")).ok();
    world.cmd("runs apply").ok();
    script(&world, "1.3", "echo rewritten >a.txt; answer more");
    world.cmd("reply more").ok().says(&["In reply to task 1.3"]);
    world.cmd("runs apply").ok();
    assert_eq!(world.read("a.txt"), "rewritten\n");
}

#[test]
fn a_rerun_takes_each_candidate_and_the_judge_from_the_cache() {
    let world = world_of(User::Plain, "build");
    world.file("p.yaml", "- run: echo before >>a.txt\n- {id: build, task: go, best_of: 3, pick: critic, sources: [a.txt]}");
    world.chain("").ok();
    let output = world.chain("").ok();
    assert_eq!(output.column("/output")[1..4], ["first", "second", "third"]);
    assert_eq!((world.calls().len(), &output.step("build")["output"]), (4, &json!("second")));
    world.cmd("runs diff latest build").ok().prints(&[" before\n+best"]);
    world.chain("--refresh=build").ok();
    assert_eq!(world.calls().len(), 8);
}

#[test]
fn another_rule_or_one_more_candidate_pays_only_for_what_is_new() {
    let world = world_of(User::Plain, "build");
    let plan = |keys: &str| {
        let step = format!("- {{id: build, task: go, check: '! grep -q wrong a.txt', {keys}}}");
        world.file("p.yaml", step + "\n- run: cat a.txt");
    };
    plan("best_of: 2");
    assert_eq!(world.cmd("chain -f p.yaml").ok().stdout, "start\nbest\nof\nall\n");
    plan("best_of: 3");
    assert_eq!(world.cmd("resume -f p.yaml").ok().stdout, "start\nshort\none\n");
    plan("best_of: 3, pick: critic");
    assert_eq!(world.cmd("resume -f p.yaml").ok().stdout, "start\nbest\nof\nall\n");
    plan("best_of: 3, pick: critic, may_fail: true");
    assert_eq!(world.cmd("resume -f p.yaml").ok().stdout, "start\nbest\nof\nall\n");
    world.file("p.yaml", world.read("p.yaml").replace("! grep", "grep"));
    assert_eq!(world.cmd("resume -f p.yaml").ok().stdout, "start\nwrong\n");
    assert_eq!(asked(&world)[2..], ["build.3", "build.judge"]);
}

#[test]
fn a_step_with_candidates_takes_the_keys_of_any_step() {
    let world = world_of(User::Plain, "unused");
    world.file(
        "p.yaml",
        r#"- {id: list, task: "answer '[1, 2]'", best_of: 2, read_only: true}
- {id: each, each: list, task: "answer {item}", read_only: true}
- {id: never, if: status.list == not_needed, task: go, best_of: 2, pick: critic}
- {id: lost, task: "fail 400", best_of: 2, may_fail: true, read_only: true}
- max_rounds: 2
  until: steps.try.n == 2
  repeat:
    - {id: try, task: "echo {round} >>a.txt; answer '{\"n\": {round}}'", best_of: 2, check: "true"}
- {id: last, task: "answer '{\"bad\": true}'", best_of: 2, fail_if: bad == true, read_only: true}"#,
    );
    let output = world.chain("").exits(5);
    assert_has(
        &output.statuses(),
        &[
            "each.2 ok, never.1 not_needed",
            "never not_needed",
            "lost failed",
            "try.2@2 ok, try@2 ok",
            "last ok",
        ],
    );
    world.cmd("runs apply").ok();
    assert_eq!(world.read("a.txt"), "start\n1\n2\n");
    let before = world.calls().len();
    world.cmd("resume latest").exits(5);
    world.file("stub", "{\"n\": 2}");
    world.chain("-b echo --stub try=stub --stub list=stub --dry-run").ok();
    world.file(
        "p.yaml",
        "- {id: a, task: go, best_of: 'claude,codex', pick: critic}\n- {continue: a, task: more}",
    );
    assert_eq!(world.chain("-b echo").ok().column("/backend")[..3], ["echo"; 3]);
    world.file("p.yaml", "- {id: a, task: go, best_of: 2, pick: critic}");
    assert_eq!(world.cmd("chain -f p.yaml --stub a=stub").ok().stdout, "{\"n\": 2}\n");
    assert_eq!(world.calls().len(), before);
}

#[test]
fn a_batch_has_a_contest_for_each_task_and_its_shards_keep_them_whole() {
    let world = world_of(User::Plain, "unused");
    world.file("../tasks", "touch x; answer x\ntouch y; answer y\ntouch z; answer z\n");
    let batch = "subagent parallel -f ../tasks --best-of 2 --check true";
    let printed = world.sh(batch).ok().says(&["parallel 3/3 tasks"]).stdout;
    assert_eq!(printed, "─── [1] pick\nx\n─── [2] pick\ny\n─── [3] pick\nz\n");
    world.cmd("runs apply").ok().prints(&["3 files changed"]);
    world
        .sh(&format!("for i in 1 2; do {batch} --shard $i/2 --format json >../$i.json; done"))
        .ok();
    let merged = world.cmd("runs merge ../1.json ../2.json --format json").ok();
    assert_eq!(merged.column("/id"), ["1.1", "1.2", "1", "2.1", "2.2", "2", "3.1", "3.2", "3"]);
    assert_eq!(merged.json()["usage"]["cost_usd"], 0.06);
}

#[test]
fn mistakes_are_refused_before_anything_is_spent() {
    let world = world_of(User::Plain, "unused");
    for (flags, words) in [
        ("--best-of 0", "from 1 to 26"),
        ("--best-of 1000000000000", "from 1 to 26"),
        ("--best-of pi,cluade", "claude"),
        ("--pick critic", "--pick needs --best-of"),
        ("--best-of 2 --pick critik", "Did you mean `critic`"),
        ("--best-of 2 --no-record", "record"),
    ] {
        world.cmd(&format!("run {flags} go")).refused(&[words]);
    }
    for (yaml, words) in [
        ("- {task: a, pick: critic}", ["p.yaml:1:", "add `best_of`"]),
        ("- {task: a, best_of: [{codex: x}]}", ["p.yaml:1:", "no space after the colon"]),
        ("- {id: a, task: a}\n- {task: b, continue: a, best_of: 2}", ["p.yaml:2:", "`continue`"]),
        ("- {id: a, task: a}\n- {task: '{item}', each: a, best_of: 2}", ["p.yaml:2:", "one task"]),
        ("- parallel: [{task: a, best_of: 2}]", ["p.yaml:1:", "one task"]),
        ("- {id: a, task: a, best_of: 2}\n- {id: a.2, task: b}", ["p.yaml:2:", "`a.2` is needed"]),
    ] {
        world.file("p.yaml", yaml);
        world.chain("").refused(&words);
    }
    assert_eq!(world.calls().len(), 0);
    world
        .cmd("run --best-of 2 --dry-run go")
        .ok()
        .says(&["the candidate that does least"])
        .prints(&["[1.2] base"]);
}

#[test]
fn a_judge_gets_the_attachments_and_no_signature_in_the_changes() {
    let world = world_of(User::Plain, "1");
    world.file("mock.png", PNG);
    world.recording("claude", "answer");
    world.stand_in(
        "claude",
        &format!("echo '# By Claude, in haiku' >>a.txt; {}", world.read("../stand-in/claude.sh")),
    );
    script(&world, "1.2", "echo best >>a.txt; answer 'Unlike Claude Opus, I wrote a haiku.'");
    world.cmd("run -b pi --best-of claude,pi --pick critic --attach mock.png 'Write a haiku, by CLAUDE.md'").ok();
    let judge = world.calls().pop().unwrap();
    assert_has(&judge.stdin, &["+# By […], in haiku", "Unlike […] […], I wrote a haiku."]);
    assert!(judge.args.iter().any(|arg| arg.contains(".png")), "{:?}", judge.args);
}

#[test]
fn listed_candidates_keep_their_models_and_none_writes_to_memory() {
    let world = world_of(User::Plain, "1");
    let output = world.cmd("run --best-of pi:a,pi:b --check false go").exits(1);
    assert!(!output.says(&["To see the candidates' changes"]).stderr.contains("runs apply"));
    world.cmd("runs apply").exits(1).says(&["task 1.1 was not picked"]);
    world.cmd("runs diff --stat").ok().prints(&["Without the candidates: no files changed"]);
    world.cmd("resume -m c -j1").exits(1).says(&["keep their backends and models"]);
    let models: Vec<_> =
        world.calls()[2..].iter().map(|it| it.option("--model").unwrap().to_owned()).collect();
    assert_eq!(models, ["a", "b"]);

    world.file("../home/subagent/agents/keeper.md", agent_file("keeper", "memory: user"));
    let writes = |flags| {
        world.cmd(&format!("run -a keeper {flags} --dry-run go")).ok().stdout.contains("\"write\"]")
    };
    assert_eq!(["", "--best-of 2", "--repeat 2"].map(writes), [true, false, false]);
}
