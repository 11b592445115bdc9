//! `resume` with an edited file, or with another model, backend or check.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::{World, assert_has};

/// The first line of each task that an agent has been given, since the last time.
fn asked(world: &World) -> Vec<String> {
    let first = |text: &str| text.lines().next().unwrap().replace("Task: ", "");
    let tasks = world.calls().iter().map(|call| first(&call.stdin)).collect();
    world.sh("rm -f $STAND_IN/order").ok();
    tasks
}

fn resume_with(world: &World, yaml: &str, flags: &str) -> crate::support::Cmd {
    world.file("p.yaml", yaml);
    asked(world);
    world.cmd(&format!("resume --file p.yaml --format json {flags}"))
}

#[test]
fn mending_a_typo_in_the_last_step_pays_for_that_step_alone() {
    let steps = "inputs: {word: {}}\nsteps:\n- task: answer {inputs.word}\n- run: echo >>../ran\n";
    let world = World::with_pipeline(&format!("{steps}- task: answer tpyo"));
    let first = world.chain("--set word=plum -m m1").ok();
    world.cmd("chain -b echo --step '' other").ok();
    let output = resume_with(&world, &format!("{steps}- task: answer typo"), "")
        .ok()
        .says(&["Kept 2 answers"]);
    assert_eq!(output.column("/output"), ["plum", "", "typo"]);
    assert_eq!(world.calls()[0].option("--model"), Some("m1"));
    assert_eq!((asked(&world), world.read("../ran")), (vec!["answer typo".into()], "\n".into()));
    assert_eq!(
        json!([output.json()["run_id"], output.json()["usage"]["cost_usd"]]),
        json!([first.json()["run_id"], 0.03])
    );
    let shown = world.cmd("runs show --format json").arg(first.json()["run_id"].as_str().unwrap());
    assert_eq!(shown.ok().json(), output.json());
}

#[test]
fn steps_are_kept_wherever_they_now_stand_and_the_bill_keeps_those_that_are_gone() {
    let world = World::with_pipeline(
        "[{task: answer a}, {task: answer b}, {task: 'answer <previous>c'}, {task: answer d}]",
    );
    world.chain("").ok();
    let edited = "[{task: answer new}, {task: answer a}, {id: x, task: answer b}, {task: 'answer <previous>c'}]";
    let output = resume_with(&world, edited, "").ok().says(&["the file no longer has"]);
    assert_eq!(
        (output.statuses(), asked(&world)),
        ("1 ok, 2 ok, x ok, 4 ok".into(), vec!["answer new".into()])
    );
    assert_eq!(
        (output.column("/output"), &output.json()["usage"]["cost_usd"]),
        (["new", "a", "b", "bc"].map(Into::into).to_vec(), &json!(0.05))
    );
    let totals = world.cmd("runs list --format json").ok().json()["totals"].take();
    assert_eq!(
        json!([totals["all"]["cost_usd"], totals["backend"]["pi"]["cost_usd"]]),
        json!([0.05, 0.05])
    );

    resume_with(&world, &edited.replace("id: x,", "id: x, model: other,"), "").ok();
    assert_eq!(asked(&world), ["answer b"]);
    resume_with(&world, &edited.replace("answer b", "answer e"), "").ok();
    assert_eq!(asked(&world), ["answer e", "answer ec"]);
}

#[test]
fn a_new_check_or_condition_judges_the_answer_that_is_there() {
    let step = |rules: &str| {
        format!("- {{task: \"answer '{{\\\"bugs\\\": 1}}'\", {rules}}}\n- task: answer next")
    };
    let world = World::with_pipeline(&step("check: 'grep bgus'"));
    world.chain("").exits(1);
    resume_with(&world, &step("check: 'grep bugs', fail_if: 'bgus > 0'"), "").exits(1);
    assert!(asked(&world).is_empty());
    assert_eq!(
        resume_with(&world, &step("fail_if: 'bugs > 0'"), "").exits(5).statuses(),
        "1 ok, 2 skipped"
    );
    assert!(asked(&world).is_empty());
    resume_with(&world, &step("fail_if: 'bugs > 1', timeout: 1m"), "").ok();
    assert_eq!(asked(&world), ["answer next"]);
    resume_with(&world, &step("check: 'false'"), "").exits(1);
}

#[test]
fn an_isolated_pipeline_goes_back_to_before_the_first_writer_that_differs() {
    let steps = |names: &str| {
        names
            .chars()
            .map(|name| format!("- task: touch {name}; answer done\n"))
            .collect::<Vec<_>>()
            .concat()
    };
    let world = World::with_pipeline(&steps("abc"));
    world.file(".gitignore", "p.yaml");
    world.commit();
    world.chain("--isolate").ok();
    for (names, paid) in [("abe", 1), ("ab", 0), ("adb", 2), ("db", 2)] {
        resume_with(&world, &steps(names), "").ok();
        assert_eq!(asked(&world).len(), paid, "{names}");
        let patch = world.cmd("runs diff").ok().stdout;
        let made = patch.lines().filter_map(|line| line.strip_prefix("diff --git a/")?.get(..1));
        assert_eq!(made.collect::<BTreeSet<_>>(), names.split_inclusive(|_| true).collect());
    }
    world.cmd("runs apply").ok();
    assert_eq!(world.sh("ls").ok().stdout, "b\nd\np.yaml\n");
}

#[test]
fn a_step_runs_again_once_a_writer_before_it_has_changed_the_files() {
    let steps = |first: &str| format!("- task: {first}; answer done\n- task: answer $(cat a)");
    let world = World::with_pipeline(&steps("echo 1 >a"));
    world.chain("").ok();
    let output = resume_with(&world, &steps("echo 2 >a; tool bash {}"), "").ok();
    assert_eq!(output.column("/output"), ["done", "2"]);
    resume_with(&world, &steps("true"), "").ok().says(&["your files keep the edits", ": 1\n"]);
    assert_eq!(asked(&world), ["true; answer done"]);

    let [write, read] =
        ["- run: echo 3 >a\n", "- {task: answer $(cat a), read_only: true, check: 'true'}\n"];
    resume_with(&world, &[read, write].concat(), "").ok();
    let output = resume_with(&world, &[write, &read.replace("'true'", "':'")].concat(), "").ok();
    assert_eq!(output.column("/output"), ["", "3"]);
}

#[test]
fn other_rules_for_a_verdict_run_nothing_again() {
    let steps = |rules: &str| {
        format!(
            "- {{run: echo >>../deployed, {rules}}}\n- {{id: a, task: answer a, {rules}}}\n- {{task: answer b, continue: a}}"
        )
    };
    let world = World::with_pi("answer done");
    world.file("p.yaml", steps(""));
    world.chain("").ok();
    resume_with(&world, &steps("may_fail: true"), "").ok();
    assert_eq!((asked(&world), world.read("../deployed")), (Vec::new(), "\n".into()));
}

#[test]
fn an_approval_holds_only_for_the_plan_that_it_was_given_to() {
    let steps = |target: &str| {
        format!("- {{id: gate, approve: Go?}}\n- {{run: echo {target}, read_only: true}}")
    };
    let world = World::with_pipeline(&steps("staging"));
    world.chain("").exits(4);
    resume_with(&world, &steps("staging"), "--approve gate").ok();
    resume_with(&world, &steps("staging"), "").ok();
    let before = world.records();
    resume_with(&world, &steps("production"), "--approve gate").refused(&["gate"]);
    assert_eq!(world.records(), before);
    let output = resume_with(&world, &steps("production"), "").exits(4);
    assert_eq!(output.statuses(), "gate waiting, 2 skipped");
}

#[test]
fn loops_lists_and_approvals_are_carried_over() {
    let pipeline = |rounds: u32, last: &str| {
        format!(
            "- {{id: list, run: seq 2, output: lines, read_only: true}}
- {{each: list, task: 'answer {{item}}', read_only: true}}
- {{max_rounds: {rounds}, until: steps.n.n == 3, repeat: [{{id: n, read_only: true, task: \"answer '{{\\\"n\\\": {{round}} }}'\"}}]}}
- {{id: gate, approve: Go?}}
- task: answer {last}"
        )
    };
    let world = World::with_pipeline(&pipeline(2, "one"));
    world.chain("").exits(1);
    resume_with(&world, &pipeline(5, "one"), "").exits(4);
    assert_eq!(asked(&world), [r#"answer '{"n": 3 }'"#]);
    world.cmd("resume --approve gate").ok();
    resume_with(&world, &pipeline(5, "two"), "").exits(4);
    assert_eq!(world.cmd("resume --approve gate").ok().stdout, "two\n");
    assert_eq!(asked(&world), ["answer two"]);
}

#[test]
fn a_batch_keeps_its_template_and_flags_from_any_folder() {
    let world = World::with_pi("answer \"$task\"");
    world.file("sub/rows.txt", "a\nb");
    world.file("own.md", "---\nname: own\n---\nOWN_PROMPT");
    world.commit();
    world.cmd("parallel -a ./own.md -f sub/rows.txt --template 'do {item}'").ok();
    world.file("sub/rows.txt", "c\nb\na");
    asked(&world);
    let output = world
        .sh("cd sub && subagent resume -f rows.txt --format json --check 'test $SUBAGENT_ITEM = c'")
        .ok();
    assert_has(&world.calls()[0].prompt, &["OWN_PROMPT"]);
    assert_eq!(
        (output.column("/description"), asked(&world)),
        (["c", "b", "a"].map(Into::into).to_vec(), vec!["do c".into()])
    );
}

#[test]
fn a_file_that_is_wrong_leaves_the_run_as_it_was() {
    let world = World::with_pipeline("- task: answer a");
    world.commit();
    world.cmd("run hello").exits(1);
    world.cmd("resume latest --file p.yaml").refused(&["cannot be planned again"]);
    world.chain("").ok();
    let before = world.records();
    resume_with(&world, "- tsak: x", "").refused(&["p.yaml:1", "Did you mean `task`"]);
    resume_with(&world, "- {task: x, isolation: worktree}", "")
        .refused(&["whether the run is isolated"]);
    resume_with(&world, "- {task: x, backend: claude}", "").refused(&["claude"]);
    resume_with(&world, "[]", "").refused(&["no tasks"]);
    world.file("other.yaml", "- task: answer b");
    world.cmd("resume --file other.yaml").refused(&["no run began with other.yaml"]);
    assert_eq!(world.records(), before);
    world.cmd("resume latest -m other").ok().says(&["no agent's task is left"]);
}

#[test]
fn another_model_backend_or_check_holds_for_what_is_left() {
    let world = World::with_pi("case $task in good*) answer $task ;; *) fail '400 no' ;; esac");
    world.file("t.txt", "good\nbad");
    world.cmd("parallel -f t.txt -m m1").exits(1);
    let model = || world.calls().pop().unwrap().option("--model").map(str::to_owned);
    world.cmd("resume").env("SUBAGENT_MODEL", "m2").env("SUBAGENT_BACKEND", "echo").exits(1);
    assert_eq!(model().as_deref(), Some("m1"));
    for flags in ["-m m2", "", "--file t.txt"] {
        world.cmd(&format!("resume {flags}")).exits(1);
        assert_eq!(model().as_deref(), Some("m2"));
    }
    world.cmd("resume -b nonesuch").refused(&["nonesuch"]);
    world.cmd("resume --check 'test -n \"$SUBAGENT_ITEM\"'").refused(&["--file"]);
    let output = world.cmd("resume -b echo --check false --format json").exits(1);
    assert_eq!(
        json!([output.column("/backend"), output.column("/error/kind")]),
        json!([["pi", "echo"], [null, "check"]])
    );
    let attempts = output.column("/attempts");
    assert_eq!(world.cmd("resume --check true --format json").ok().column("/attempts"), attempts);
    assert_eq!(asked(&world).iter().filter(|task| *task == "good").count(), 1);
}
