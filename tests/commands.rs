//! `run` steps, `needs`, and who may run beside whom.

use serde_json::json;

use crate::support::git::{User, for_each_user};
use crate::support::{World, assert_has, await_that};

const HOSTILE: &str = "a'b\"; touch spliced; $(touch spliced) `touch spliced` {input} ${HOME}";

#[test]
fn a_value_reaches_a_command_as_data_and_never_as_its_text() {
    let world = World::with_pipeline(
        r#"
inputs: {word: {}}
steps:
  - {id: list, run: 'printf "%s\n" "$WORD" second', env: {WORD: "{inputs.word}"}, output: lines}
  - {id: each, each: list, run: 'item=own; printf "%s|%s" "$SUBAGENT_ITEM" "${item}"'}
  - {id: piped, run: cat, stdin: "{steps.list}"}
  - {id: word, run: 'printf "[%s]" "$A"', env: {A: "{steps.list}"}}
"#,
    );
    let output = world.chain("--set").arg(format!("word={HOSTILE}")).ok();
    let lines = format!("{HOSTILE}\nsecond");
    assert_eq!(
        output.column("/output"),
        [
            format!("{lines}\n"),
            format!("{HOSTILE}|own"),
            "second|own".into(),
            format!("{lines}\n"),
            format!("[{lines}]")
        ]
    );
    assert_eq!(output.step("list")["structured"], json!([HOSTILE, "second"]));
    assert_eq!(
        json!([output.step("word")["kind"], output.json()["usage"]["cost_usd"]]),
        json!(["run", 0.0])
    );
    assert!(!world.has("spliced"));
}

#[test]
fn a_placeholder_is_refused_in_a_command_and_warned_of_in_a_check() {
    for (command, fix) in [
        ("echo {item}", "\"$SUBAGENT_ITEM\""),
        ("echo {item.path}", "\"$SUBAGENT_ITEM_PATH\""),
        ("echo {steps.a}", "env: {VALUE: \"{steps.a}\"}"),
        ("echo <previous>", "stdin"),
        ("echo {input}", "env:"),
    ] {
        let world = World::with_pipeline(&format!("- {{id: a, run: touch ran}}\n- run: {command}"));
        world.chain("").refused(&["p.yaml:2:13:", "no value is put into a command", fix]);
        assert!(!world.has("ran"));
    }
    let world = World::with_pipeline("- run: echo a b | awk '{print $2}'; echo {x,y}");
    assert_eq!(world.cmd("chain -f p.yaml").ok().stdout, "b\n{x,y}\n");

    world.file("rows.csv", "path,Size (KB)\n$(touch spliced),3\n");
    let check = r#"echo {path} "$SUBAGENT_ITEM_PATH" $SUBAGENT_ITEM_SIZE_KB >seen"#;
    let batch =
        world.cmd("parallel -b echo -f rows.csv --template 'see {path}' --check").arg(check);
    batch.ok().says(&["{path} in a check is not filled in", "\"$SUBAGENT_ITEM_PATH\""]);
    assert_eq!(world.read("seen"), "{path} $(touch spliced) 3\n");
}

#[test]
fn the_check_of_an_each_step_gets_its_element() {
    let world = World::with_pipeline(
        r#"
- {id: list, run: 'echo ''{"files": [{"name": "a"}], "rest": []}'' ', output: json}
- {each: list.files, task: "answer {item.name}", check: 'echo "$SUBAGENT_ITEM $SUBAGENT_ITEM_NAME" >seen'}
"#,
    );
    assert_eq!(world.chain("").ok().statuses(), "list ok, 2.1 ok");
    assert_eq!(world.read("seen"), "{\"name\":\"a\"} a\n");
}

#[test]
fn a_failure_has_its_stderr_and_is_data_only_with_may_fail() {
    let steps = |more: &str| {
        format!(
            "- {{id: t, run: 'echo out; echo err >&2; exit 3'{more}}}\n- {{run: cat, stdin: '{{steps.t}}'}}"
        )
    };
    let world = World::with_pipeline(&steps(""));
    let output = world.chain("").exits(1).says(&["│ err", "exited with code 3"]);
    assert_eq!(
        (output.statuses(), &output.result()["exit_code"]),
        ("t failed, 2 skipped".into(), &json!(3))
    );

    world.file("p.yaml", steps(", may_fail: true"));
    let output = world.chain("--junit junit.xml").ok();
    assert_eq!(output.column("/output"), ["out\nerr\n", "out\nerr\n"]);
    assert_eq!(
        json!([output.result()["tolerated"], output.json()["success"]]),
        json!([true, true])
    );
    assert_has(&world.read("junit.xml"), &["failures=\"0\"", "it may fail, and did"]);

    world.file("p.yaml", "- run: echo out; echo noise >&2");
    assert_eq!(world.cmd("chain -f p.yaml").ok().stdout, "out\n");
    world.file("p.yaml", "- {run: echo nonsense, output: json}");
    world.chain("").exits(1).says(&["the output is not JSON"]);
    world.file("p.yaml", "- {run: 'echo {}', schema: {type: array}}");
    world.chain("").exits(1).says(&["does not match the schema"]);
    world
        .file("p.yaml", "- run: seq 100000\n- {run: 'true', env: {A: <previous>}, may_fail: true}");
    world.chain("").exits(1).says(&["$A has 588894 bytes", "stdin"]);
}

#[test]
fn a_command_is_timed_and_stopped_like_an_agent() {
    let world =
        World::with_pipeline("- {run: 'echo so far; setsid sleep 60 & sleep 60', timeout: 1}");
    assert_eq!(world.chain("").exits(124).result()["output"], "so far\n");
    world.assert_clean();

    world
        .file("p.yaml", "- run: echo x >>first\n- run: '[ -e here ] || { touch here; sleep 60; }'");
    let running = world.chain("").spawn();
    await_that("it runs", || world.has("here"));
    world.cmd("runs send latest 2 hello").refused(&["no agent"]);
    running.crash(&world);
    let output = world.cmd("resume --format json").ok();
    assert_eq!(
        (world.read("first"), &output.json()["usage"]["complete"]),
        ("x\n".into(), &json!(true))
    );
    world.cmd("runs log").ok().prints(&["run: echo x >>first", "ended: ok"]);
    world.cmd("reply --task 1 hello").refused(&["no agent"]);
}

#[test]
fn readers_overlap_and_a_writer_is_alone() {
    let meet = |own: &str, other: &str| {
        format!(
            "- {{id: {own}, needs: [], read_only: true, timeout: 30, run: 'touch {own}; until [ -e {other} ]; do sleep 0.02; done; sleep 0.2; echo read >>order'}}\n"
        )
    };
    let write = |id| {
        format!("- {{id: {id}, needs: [], run: 'echo in >>order; sleep 0.2; echo out >>order'}}\n")
    };
    let world =
        World::with_pipeline(&[meet("a", "b"), write("w1"), meet("b", "a"), write("w2")].concat());
    world.chain("").ok();
    assert_eq!(world.read("order"), "read\nread\nin\nout\nin\nout\n");
    world.chain("--read-only").refused(&["p.yaml:2:", "read_only: true"]);
}

#[test]
fn a_failure_blocks_only_what_depends_on_it() {
    let world = World::with_pipeline(
        "
- {id: last, needs: [], run: cat, stdin: '{steps.good}'}
- {id: bad, needs: [], run: '[ -e mended ]'}
- {id: after, run: 'true'}
- {id: good, needs: [], run: 'echo fine; echo x >>ran'}
",
    );
    let output = world.chain("").exits(1);
    assert_eq!(output.statuses(), "last ok, bad failed, after skipped, good ok");
    assert_eq!(output.result()["output"], "fine\n");
    assert_eq!(
        world.chain("--fail-fast").exits(1).statuses(),
        "last skipped, bad failed, after skipped, good skipped"
    );
    world.file("mended", "");
    world.cmd("resume").ok();
    assert_eq!(world.read("ran"), "x\nx\n");
}

#[test]
fn a_command_runs_again_once_a_writer_before_it_has() {
    let world = World::with_pipeline(
        "- task: echo x >>work; tool write '{}'; answer done\n- run: echo x >>../tested\n- run: '[ -e ../go ]'",
    );
    world.commit();
    world.chain("--checkpoint").exits(1);
    world.cmd("resume").exits(1);
    assert_eq!(world.read("../tested"), "x\n");
    world.cmd("runs restore").ok();
    world.file("../go", "");
    world.cmd("resume").ok();
    assert_eq!((world.read("work"), world.read("../tested")), ("x\n".into(), "x\nx\n".into()));
}

#[test]
fn a_test_is_not_taken_for_passed_once_the_user_has_changed_the_files() {
    let world = World::with_pipeline(
        "
- {id: build, run: echo good >file}
- {id: test, run: 'echo x >>../tested; grep good file', read_only: true}
- {id: ship, run: '[ -e ../go ]', read_only: true}
",
    );
    world.chain("").exits(1);
    world.cmd("resume").exits(1);
    assert_eq!(world.read("../tested"), "x\n");
    world.file("file", "bad");
    world.file("../go", "");
    let output = world.cmd("resume --format json").exits(1);
    assert_eq!(output.statuses(), "build ok, test failed, ship skipped");
}

fn a_writing_command_is_isolated_captured_and_resumed(user: User) {
    let world = user.world("answer \"$task\"");
    world.file(
        "p.yaml",
        "
setup: touch installed
steps:
  - {id: make, run: 'test -e installed && echo made >>new.txt'}
  - {id: test, run: touch cache.pyc, read_only: true}
  - {id: more, run: 'echo more >>new.txt; [ -e $STAND_IN/here ] || { touch $STAND_IN/here; sleep 60; }'}
  - {id: see, task: '{steps.diff}'}
",
    );
    world.commit();
    let running = world.chain("--isolate").spawn();
    await_that("it runs", || world.has("../stand-in/here"));
    running.crash(&world);
    let output = world.cmd("resume --format json").ok();
    assert_eq!(output.step("make")["changes"][0]["path"], "new.txt");
    let seen = output.step("see")["task"].take();
    assert!(seen.as_str().unwrap().ends_with("@@ -0,0 +1,2 @@\n+made\n+more\n"), "{seen}");
    assert!(!world.has("new.txt"));
    world.cmd("runs apply").ok();
    assert!(
        world.read("new.txt") == "made\nmore\n"
            && !world.has("cache.pyc")
            && !world.has("installed")
    );
}

fn the_diff_is_what_the_steps_have_changed(user: User) {
    let world = user.world("answer \"$task\"");
    world.file("old.txt", "old\n");
    world.file(
        "p.yaml",
        "- task: '{steps.diff}'\n- run: echo new >new.txt\n- {run: cat, stdin: '{steps.diff}'}",
    );
    world.chain("").refused(&["{steps.diff} needs a git repository"]);
    world.commit();
    world.file("old.txt", "the user's own edit\n");
    world.sh("subagent chain -f p.yaml --format json >out.json 2>err.log").ok();
    let results = &world.read("out.json").parse::<serde_json::Value>().unwrap()["results"];
    assert_eq!(results[0]["task"], "(No file has changed.)");
    let diff = results[2]["output"].as_str().unwrap();
    assert!(diff.matches("diff --git").count() == 1 && diff.ends_with("+new\n"), "{diff}");

    world.file("p.yaml", "- {id: diff, run: echo mine}\n- task: '{steps.diff}'");
    assert_eq!(world.cmd("chain -f p.yaml").ok().stdout, "mine\n");
}

fn a_resume_finds_the_commits_and_the_ignored_files_of_earlier_steps(user: User) {
    let world = user.world("answer \"$task\"");
    world.file(".gitignore", "build\n");
    world.file(
        "p.yaml",
        "
- run: git switch -qc feature && echo a >a.txt && git add a.txt && git -c user.name=a -c user.email=a@localhost commit -qnm feature
- {run: 'mkdir -p build/deep build/empty; echo built >build/deep/out; echo cache >cache', read_only: true}
- {id: gate, approve: Ship?}
- run: 'test -e $STAND_IN/go -a -d build/empty && echo b >>a.txt && git branch --show-current && git log -1 --format=%s && cat build/deep/out cache'
",
    );
    world.commit();
    world.chain("--isolate").exits(4);
    world.assert_clean();
    // What is applied meanwhile is neither a stray write nor applied twice.
    world.cmd("runs apply").ok();
    world.cmd("resume --approve gate").exits(1);
    world.file("../stand-in/go", "");
    let output = world.cmd("resume").ok().says(&["untouched"]);
    assert_eq!(output.stdout, "feature\nfeature\nbuilt\ncache\n");
    world.cmd("runs apply").ok();
    assert!(world.read("a.txt").replace('\r', "") == "a\nb\n" && !world.has("cache"));
    assert_eq!(
        world.sh("git branch --list feature; find $SUBAGENT_HOME -name out").ok().stdout,
        ""
    );
}

for_each_user!(
    a_resume_finds_the_commits_and_the_ignored_files_of_earlier_steps,
    a_writing_command_is_isolated_captured_and_resumed,
    the_diff_is_what_the_steps_have_changed
);
