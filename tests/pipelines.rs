use serde_json::{Value, json};

use crate::support::{World, assert_has};

const REVIEW: &str = "
- id: list
  task: List {input}
- id: review
  each: list
  task: Review {item.path}
  schema: {type: object, required: [verdict]}
- task: |-
    Summarise {steps.list}
    <previous>
";

#[test]
fn a_pipeline_that_is_killed_resumes_to_the_same_result() {
    let script = r#"case $task in
        List*) answer 'Here: [{"path": "a"}, {"path": "b"}, {"path": "c"}]';;
        *b) [ -e slow ] && hang; answer '{"verdict": "b is fine"}';;
        Review*) answer "{\"verdict\": \"$task\"}";;
        *) answer "$task";; esac"#;
    let command = "chain -f review.yaml --input src -j1 --format json";
    let essence = |output: crate::support::Output| {
        ["/id", "/task", "/output", "/structured", "/usage/cost_usd"].map(|key| output.column(key))
    };
    let world = World::with_pi(script);
    world.file("review.yaml", REVIEW);
    let expected = essence(world.cmd(command).ok());
    assert_eq!(expected[0], ["list", "review.1", "review.2", "review.3", "3"]);
    assert_has(
        expected[2][4].as_str().unwrap(),
        &["Summarise Here: [", "## review.1 (base)\n\n{\"verdict\": \"Review a\"}\n\n## review.2"],
    );

    world.file("slow", "");
    let running = world.cmd(command).spawn();
    world.await_hanging(1);
    running.crash(&world);
    world.sh("rm slow review.yaml").ok();
    assert_eq!(essence(world.cmd("resume --format json").ok()), expected);
    assert_eq!(world.calls().len(), 5 + 6);
}

#[test]
fn a_failed_member_stops_the_chain_unless_it_may_continue() {
    let world = World::with_pi(
        "[ \"$task\" = bad ] && [ ! -e mended ] && fail '400 broke' && exit; answer \"$task\"",
    );
    let steps = |more: &str| {
        format!(
            "- {{parallel: [{{task: good, id: g}}, {{task: bad}}]{more}}}\n- task: '{{steps.g}} / <previous>'"
        )
    };
    world.file("steps.yaml", steps(""));
    assert_eq!(
        world.cmd("chain -f steps.yaml --format json").exits(1).column("/status"),
        ["ok", "failed", "skipped"]
    );
    world.file("steps.yaml", steps(", continue_on_error: true"));
    assert_eq!(
        world.cmd("chain -f steps.yaml").exits(1).stdout,
        "good / ## g (base)\n\ngood\n\n## 1.2 (base)\n\nThis task failed (request): 400 broke\n"
    );

    // The last step saw a failure that is now mended, so its answer no longer stands.
    world.file("mended", "");
    assert!(world.cmd("resume").ok().stdout.ends_with("## 1.2 (base)\n\nbad\n"));
}

#[test]
fn references_are_checked_up_front() {
    let world = World::with_pi("answer ok");
    for (second, problem) in [
        ("{task: '{steps.lsit}'}", "Did you mean `list`"),
        ("{task: '{steps.later}'}", "2 needs later needs 2"),
        ("{id: me, task: '{steps.me}'}", "me needs me"),
        ("{each: lsit, task: '{item}'}", "Did you mean `list`"),
        ("{each: list, task: same}", "must use {item}"),
        ("{task: '{stesp.list}'}", "write {steps.list}"),
        ("{task: '{item}'}", "only in an `each` step"),
        ("{task: '{input}'}", "--input"),
        ("{parallel: [{agent: scout}]}", "entry 1: `task` is missing"),
    ] {
        world.file(
            "steps.yaml",
            format!("- {{id: list, task: a}}\n- {second}\n- {{id: later, task: b}}"),
        );
        world.cmd("chain -f steps.yaml").refused(&["steps.yaml:2:", problem]);
    }
    assert!(world.calls().is_empty());
}

#[test]
fn each_needs_a_list_of_bounded_length() {
    let world = World::new();
    world.file(
        "steps.yaml",
        "- {id: list, task: '{input}'}\n- {each: list, task: 'do {item}'}\n- task: <previous>",
    );
    let chain = |input: &str| world.cmd("chain -b echo -f steps.yaml --input").arg(input);
    chain(r#"{"files": ["a", 2]}"#).ok().prints(&["do a", "do 2"]);
    chain("[]").ok().prints(&["list was empty"]);
    chain("no list").exits(1).says(&["did not answer with a JSON list"]);
    chain(&json!(vec![0; 1001]).to_string()).exits(1).says(&["cap of 1000"]);
}

#[test]
fn presets_run_their_agents_in_order() {
    let world = World::new();
    for (preset, agents) in [
        ("implement", &["scout", "planner", "worker"][..]),
        ("plan", &["scout", "planner"]),
        ("implement-and-review", &["worker", "reviewer", "worker"]),
    ] {
        let output = world
            .cmd("chain -b echo --format json --input 'add <previous>' --preset")
            .arg(preset)
            .ok();
        assert_eq!(output.column("/agent"), agents);
        assert!(
            output
                .column("/task")
                .iter()
                .all(|task| task.as_str().unwrap().contains("add <previous>"))
        );
    }
}

#[test]
fn a_schema_is_validated_here_and_asked_for_once_more() {
    let world = World::with_pi(
        r#"case $task in mend*"does not match"*) answer '{"n": 1}';; *) answer '{"n": "one"}';; esac"#,
    );
    world.file("schema.json", r#"{"properties": {"n": {"type": "integer"}}}"#);
    let result = world.cmd("run --schema schema.json --format json mend").ok().result();
    assert_eq!(
        json!([result["structured"], result["attempts"], result["usage"]["input"]]),
        json!([{"n": 1}, 2, 200])
    );
    assert!(
        world.calls()[0].prompt.contains("\"integer\"") && world.calls()[1].stdin.contains("at /n")
    );

    world.agent("typed", "schema: ../../schema.json");
    let result = world.cmd("run -a typed --format json insist").exits(1).result();
    assert_eq!(
        json!([result["error"]["kind"], result["structured"], result["attempts"]]),
        json!(["schema", null, 2])
    );
    for bad in [r#"{"type": "nope"}"#, r#"{"$ref": "file:///nowhere/schema.json"}"#, "{"] {
        world.file("schema.json", bad);
        world.cmd("run -a typed go").refused(&["schema.json"]);
    }
}

#[test]
fn a_check_judges_or_sends_the_task_back() {
    let world = World::with_pi(
        "case $task in *'no file yet'*) touch done;; esac; answer '$(touch spliced)'",
    );
    world.file("sub/x", "");
    let check = "run -C sub --format json --check 'cat >seen; [ -e done ] || { echo no file yet; exit 4; }' go";
    let result = world.cmd(check).exits(1).says(&["exited with code 4", "no file yet"]).result();
    assert_eq!(json!([result["error"]["kind"], result["attempts"]]), json!(["check", 1]));
    assert_eq!(world.cmd(check).arg("--check-rounds=3").ok().result()["attempts"], 2);
    assert!(world.read("sub/seen") == "$(touch spliced)" && !world.has("sub/spliced"));
    world.cmd("run --timeout 1s --check 'sleep 60' go").exits(124);
    world.assert_clean();
}

#[test]
fn fail_on_denied_turns_a_warning_into_a_failure() {
    let world = World::new();
    world.recording("claude", "perm-default");
    assert_eq!(
        world.cmd("run --fail-on-denied --format json go").exits(1).result()["error"]["kind"],
        "denied"
    );
}

#[test]
fn the_published_schemas_fit_real_files_and_results() {
    let world = World::with_pi("tool read '{}'; fail '400 no'");
    let fits = |name: &str, value: &Value| {
        jsonschema::is_valid(&world.cmd("schema").arg(name).ok().json(), value)
    };
    assert!(fits("chain", &serde_yaml::from_str(REVIEW).unwrap()));
    assert!(fits(
        "chain",
        &json!([{"id": 1, "parallel": [{"message": "a", "subagent_type": "b", "timeout": 5}], "continue_on_error": true}])
    ));
    assert!(fits(
        "tasks",
        &json!([{"agent": "a", "task": "b", "cwd": ".", "tools": "Read", "isolation": "worktree", "timeout": "5m"}])
    ));
    assert!(
        !fits("tasks", &json!([{"agent": "a"}]))
            && !fits("chain", &json!([{"task": "a", "modle": "b"}]))
    );
    assert!(fits(
        "result",
        &world.cmd("chain --step scout a --step '' b --format json").exits(1).json()
    ));
    assert!(!fits("result", &json!({"version": 1})));
    let lines = |text: &str| -> Vec<Value> {
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let events = lines(&world.cmd("run --no-record go --format jsonl").exits(1).stdout);
    let entries = lines(&world.records()).split_off(2);
    for (name, values) in [("events", events), ("journal", entries)] {
        assert!(values.len() > 4 && !fits(name, &json!({"type": "warning"})));
        for value in values {
            assert!(fits(name, &value), "{value}");
        }
    }
    for name in ["tasks", "chain", "result", "events", "journal"] {
        let published = std::fs::read_to_string(crate::support::repository(&format!(
            "docs/schemas/{name}.json"
        )))
        .unwrap();
        assert!(
            published == world.cmd("schema").arg(name).ok().stdout,
            "run `subagent schema {name} > docs/schemas/{name}.json`"
        );
    }
}

#[test]
fn fail_fast_stops_a_group_of_a_chain() {
    let world =
        World::with_pi("case $task in slow) hang;; bad) fail '400 no';; *) answer ok;; esac");
    world.file(
        "steps.yaml",
        "- parallel: [{task: slow}, {task: bad}, {task: queued}]\n- task: last\n",
    );
    let output = world.cmd("chain -j2 --fail-fast --file steps.yaml --format json").exits(1);
    assert_eq!(output.column("/status"), ["cancelled", "failed", "skipped", "skipped"]);
    world.assert_clean();
}
