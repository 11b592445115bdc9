use std::io::Read;

use serde_json::json;

use super::{interrupted, run, story, world};
use crate::api;
use crate::support::model_server::{ModelServer, Reply};
use crate::support::{World, assert_has};

#[test]
fn of_200_files_only_the_3_that_were_edited_are_paid_for() {
    let world = world();
    let names: Vec<_> = (0..200).map(|number| format!("src/{number}.py")).collect();
    for name in &names {
        world.file(name, name);
    }
    let batch = |flags: &str| {
        let command = format!(
            "parallel -a reviewer -f - --template 'look {{item}}' --sources '{{item}}' {flags}"
        );
        world.cmd(&command).stdin(names.join("\n"))
    };
    batch("").ok().says(&["reused 0 of 200 answers\n"]);
    world.sh("for n in 7 80 199; do echo edited >src/$n.py; done; touch src/*").ok();
    let output = batch("--junit j.xml --summary s.md").ok();
    assert_eq!(world.calls().len(), 203);
    assert!(
        output.stderr.ends_with("$0.0600; reused 197 of 200 answers, saved $3.9400\n"),
        "{}",
        output.stderr
    );
    output
        .says(&["not cached: src/80.py changed"])
        .prints(&["[81] reviewer: src/80.py\nedited", "src/81.py\nsrc/81.py"]);
    assert_has(&world.read("j.xml"), &[r#"name="cached""#]);
    assert_has(&world.read("s.md"), &["ok (cached)", "reused 197"]);

    let output = batch("--format json").ok();
    let (document, hit) = (output.json(), output.result());
    assert_eq!(json!([document["saved_usd"], document["usage"]["cost_usd"]]), json!([4.0, 0.0]));
    assert_eq!(
        json!([hit["cached"], hit["attempts"], hit["usage"]["input"], hit["model"]]),
        json!([true, 0, 0, "fake-1"])
    );
    assert_eq!(world.cmd("runs show --format json").ok().json(), document);
}

#[test]
fn it_is_off_until_it_is_asked_for_and_keeps_only_successes() {
    let world = world();
    let tell = |flags| story(&run(&world, flags, "true").ok());
    assert_eq!(
        ["", "", "--cache", "--cache", "--cache --no-cache"].map(tell),
        ["off", "off", "new", "hit", "off"]
    );
    assert!(run(&world, "", "true").ok().json().get("saved_usd").is_none());
    assert_eq!(["--cache --refresh", "--cache"].map(tell), ["--refresh was given", "hit"]);
    run(&world, "--refresh", "true").ok().says(&["--refresh has no effect"]);
    run(&world, "--cache --refresh=2", "true").refused(&["`2`, which is no task"]);
    world.user_config("cache: true");
    assert_eq!(tell(""), "hit");
    for _ in 0..2 {
        assert_eq!(story(&run(&world, "", "fail '400 no'; exit").exits(1)), "new");
    }
}

#[test]
fn a_refreshed_answer_takes_the_place_of_the_old_one() {
    let world = world();
    let answer = |flags| run(&world, flags, "seen=$$").ok().result()["output"].take();
    let (first, second) = (answer("--cache"), answer("--cache --refresh=1"));
    assert_ne!(first, second);
    assert_eq!(answer("--cache"), second);
}

#[test]
fn a_miss_names_the_setting_that_changed_and_a_limit_is_none() {
    let world = world();
    world.agent("a", "tools: Read");
    world.file("sub/x", "");
    world.file("s.json", r#"{"type": "integer"}"#);
    let tell = |flags: &str| story(&run(&world, &format!("--cache -a a {flags}"), "seen=1").ok());
    world.commit();
    assert_eq!(tell(""), "new");
    for (flags, told) in [
        (
            "--timeout 9m --retries 5 --max-turns 9 --max-cost 9 -j 2 --check true --no-record",
            "hit",
        ),
        ("-m other", "the model changed"),
        ("--tools Grep", "the tools changed"),
        ("--schema s.json", "the prompt and the schema changed"),
        ("-C sub", "the directory changed"),
        ("--fallback echo", "the address and the fallback changed"),
        ("--isolate", "the isolation changed"),
        ("--sources sub", "the use of `sources` changed"),
        ("", "hit"),
    ] {
        assert_eq!(tell(flags), told, "{flags}");
    }
    world.file("../home/.pi/agent/AGENTS.md", "Be brief.");
    assert_eq!(tell(""), "your own settings or instructions for the CLI changed");
    world.file("AGENTS.md", "See @docs/style.md.");
    world.file("docs/style.md", "Tabs.");
    assert_eq!(tell(""), "AGENTS.md is new, docs/style.md is new");
    world.file("docs/style.md", "Spaces.");
    assert_eq!(tell(""), "docs/style.md changed");
    world.sh("echo More. >>.subagent/agents/a.md").ok();
    assert_eq!(tell(""), "the prompt changed");
}

#[test]
fn a_glob_that_gains_or_loses_a_file_is_a_change() {
    let world = world();
    world.sh("mkdir -p src/deep src/__pycache__ 'app/[id]' && touch src/a.py src/a.md 'app/[id]/page.tsx'").ok();
    let after = |script: &str| {
        world.sh(script).ok();
        story(
            &run(
                &world,
                "--sources 'src/**/*.{py,pyi}' --sources 'app/[id]/*.tsx' --sources './lib/*/'",
                "true",
            )
            .ok(),
        )
    };
    assert_eq!(after("true"), "new");
    assert_eq!(after("touch src/a.py src/b.md src/__pycache__/c.py"), "hit");
    assert_eq!(after("touch src/deep/b.py"), "src/deep/b.py is new");
    assert_eq!(after("mv src/deep/b.py src/c.py"), "src/c.py is new, src/deep/b.py is gone");
    assert_eq!(after("echo 1 >'app/[id]/page.tsx'"), "app/[id]/page.tsx changed");
    assert_eq!(after("mkdir -p lib/x/y && touch lib/x/y/z"), "lib/x/y/z is new");
    assert_eq!(after("rm -r lib"), "hit");
    run(&world, "--sources 'scr/*.py'", "true")
        .ok()
        .says(&["the source `scr/*.py` matches no file"]);
    run(&world, "--sources 'src/[a'", "true").refused(&["`src/[a` is no glob"]);
    run(&world, "--sources '{item}'", "true").refused(&["only a row of a template"]);
}

#[test]
fn what_the_agent_read_or_looked_for_is_a_source() {
    let world = world();
    world.sh("mkdir lib; echo A >a; echo B >lib/b; ln -s lib/b link").ok();
    for flags in ["--sources a", "--cache"] {
        let after = |script: &str| {
            world.sh(script).ok();
            story(&run(&world, flags, "look $PWD/link; look lib/../lib/c").ok())
        };
        after("rm -f lib/c lib/CLAUDE.md");
        assert_eq!(after("echo unread >>lib/d"), "hit");
        assert_eq!(after("echo more >>lib/b"), "link changed");
        assert_eq!(after("touch lib/c"), "lib/c is new");
        assert_eq!(after("echo Mind this. >lib/CLAUDE.md"), "lib/CLAUDE.md is new");
    }
    let tell = || story(&run(&world, "--sources a", "run 'cat lib/b'").ok());
    tell();
    world.file("lib/b", "other");
    assert_eq!(tell(), "lib/b changed");
}

#[test]
fn the_words_of_a_command_are_sources() {
    let world = world();
    world.sh("mkdir -p sub logs; touch a sub/b logs/c.log ../notes; echo logs >.gitignore").ok();
    world.commit();
    for (command, script, told) in [
        ("cd sub; cat b", "echo 2 >sub/b", "sub/b changed"),
        ("cat local.conf", "touch local.conf", "local.conf is new"),
        ("cat logs/*.log", "echo 2 >logs/c.log", "logs/c.log changed"),
        ("mkdir -p made", "rmdir made", "made is gone"),
        ("echo 1 >$STAND_IN/log", "true", "hit"),
    ] {
        let tell = || story(&run(&world, "--sources a", &format!("run \"{command}\"")).ok());
        assert_eq!([tell(), tell()], ["new", "hit"], "{command}");
        world.sh(script).ok();
        assert_eq!(tell(), told);
    }
    for (command, told) in [
        ("cat ../notes", "it read a file outside the project"),
        ("ls ..", "it searched outside the project"),
        ("grep -r 2 logs", "it named logs, which git ignores"),
    ] {
        assert_has(&story(&run(&world, "--cache", &format!("run '{command}'")).ok()), &[told]);
    }
}

#[test]
fn sources_are_followed_through_links_and_into_the_folder_for_answers() {
    let world = world();
    world.sh("mkdir src lib docs; touch lib/a.md docs/b.md; ln -s ../lib src/lib; ln -s ../src lib/back").ok();
    let after = |script: &str| {
        world.sh(script).ok();
        story(
            &run(&world, "--sources 'src/**/*.md' --sources '*/*.md' --output-dir docs", "true")
                .ok(),
        )
    };
    assert_eq!(["true", "test -e docs/1.md"].map(after), ["new", "hit"]);
    assert_eq!(after("echo 1 >docs/b.md"), "docs/b.md changed");
    assert_eq!(after("mkdir lib/deep; touch lib/deep/c.md"), "src/lib/deep/c.md is new");
    assert_eq!(after("touch ../CLAUDE.md"), "the instructions above the project changed");
}

#[test]
fn a_script_that_changes_during_a_run_ends_its_hits() {
    let world = world();
    world.file("../agent.sh", "echo old");
    world.user_config("backends: {own: {command: [sh, ../agent.sh], format: text}}");
    let steps = "steps:\n- {task: a, sources: s}\n- run: sh edit\n- {task: b, sources: s}";
    world.file("p.yaml", steps);
    world.sh("touch s edit").ok();
    world.cmd("chain -f p.yaml -b own").ok();
    world.file("edit", "echo 'echo new' >../agent.sh");
    let output = world.cmd("chain -f p.yaml -b own --format json").ok();
    assert_has(&story(&output), &["hit; off; ", "agent.sh changed during the run"]);
    assert_eq!(output.column("/output")[2], "new");
}

#[test]
fn without_sources_a_search_depends_on_the_whole_tree_and_head() {
    let world = world();
    (0..40).for_each(|number| world.file(&format!("{number}.txt"), ""));
    world.file(".gitignore", "*.log");
    world.commit();
    let after = |script: &str| {
        world.sh(script).ok();
        let command = "subagent run --format json --read-only --cache --cache-dir kept --junit j.xml \"tool grep {}\" >out.json; cat out.json";
        story(&world.sh(command).ok())
    };
    assert_eq!(after("true"), "new");
    assert_eq!(after("touch a.log 1.txt"), "hit");
    assert_eq!(after("echo 1 >7.txt"), "7.txt changed");
    assert_eq!(after("touch untracked"), "untracked is new");
    assert_eq!(after("git commit -qam more"), "HEAD changed");
    assert_eq!(after("git init -q nested && touch nested/x"), "nested/x is new");
    assert_eq!(world.sh("git status --porcelain kept").ok().stdout, "");
}

#[test]
fn an_answer_that_rests_on_more_than_the_project_is_not_stored() {
    let world = world();
    world.file("../notes", "N");
    let tell = |flags, task| story(&run(&world, flags, task).ok());
    assert_has(&tell("--cache", "tool web_fetch {}"), &["new / it used the web"]);
    assert_has(&tell("--cache", "tool mcp__db__query {}"), &["/ it used the tool mcp__db__query"]);
    assert_has(&tell("--cache", "look ../notes"), &["/ it read a file outside the project"]);
    for task in ["tool web_fetch {}", "look ../notes"] {
        assert_eq!([(); 2].map(|()| tell("--sources ../notes", task)), ["new", "hit"]);
    }
    world.file("../notes", "M");
    assert_eq!(tell("--sources ../notes", "look ../notes"), "../notes changed");
    let keyed = run(&world, "--cache", "seen=$MY_TOKEN").env("MY_TOKEN", api::KEY).ok();
    assert_eq!(story(&keyed), "new / its answer or its changes hold a key");
}

#[test]
fn nothing_is_stored_if_another_hand_changes_a_source_while_the_task_runs() {
    let world = world();
    world.sh("echo 1 >a; echo 1 >b; echo 1 >c").ok();
    for (flags, task, meanwhile, told) in [
        ("--sources a", "pause", "echo 2 >a", "new / a changed while the task ran"),
        (
            "--sources a",
            "pause #",
            "cp a c; echo 3 >a; cp c a",
            "new / a changed while the task ran",
        ),
        ("--sources a", "look b; pause", "echo 2 >b", "new / b changed while the task ran"),
        ("--sources a", "look d; pause", "touch d", "new / d changed while the task ran"),
        ("--sources a", "look c; pause", "rm c", "new / c changed while the task ran"),
        ("--sources a", "run 'ls'; pause", "echo 4 >a", "new / a changed while the task ran"),
        ("--sources a", "put a 5; pause", "echo 6 >a", "new / a changed while the task ran"),
        ("--sources 'x*'", "pause ##", "touch x1", "new / x1 changed while the task ran"),
        ("--cache", "tool grep {}; pause", "touch y", "new / y changed while the task ran"),
        (
            "--sources a",
            "pause; sleep 0.4; look a; sleep 0.2; put a 7",
            "echo 8 >a",
            "new / a changed while the task ran",
        ),
        ("--sources a", "run 'cat e'; pause", "touch e", "new / e changed while the task ran"),
        ("--sources a", "look a; pause", "echo 3 >b", "new"),
    ] {
        assert_eq!(interrupted(&world, run(&world, flags, task), meanwhile), told, "{task}");
    }
}

#[test]
fn a_verdict_is_never_cached() {
    let world = world();
    let tell = |flags: &str, code| {
        story(&run(&world, &format!("--cache {flags}"), r#"seen='{"bugs":1}'"#).exits(code))
    };
    assert_eq!(tell("", 0), "new");
    assert_eq!(tell("--fail-if 'bugs > 0'", 5), "hit");
    assert_eq!(tell("--check 'grep bugs >>../checked'", 0), "hit");
    assert_eq!(world.read("../checked"), "{\"bugs\":1}\n");
    assert_eq!(tell("--check false", 1), "the stored answer failed its check");
    assert_eq!(world.calls().len(), 2);
    assert_eq!(tell("--check 'sleep 30' --timeout 1s", 124), "off");
    assert_eq!(world.calls().len(), 2);
}

#[test]
fn the_same_task_twice_in_one_run_is_asked_twice() {
    let world = world();
    let outputs = || {
        world.cmd("parallel -j1 --cache --format json --task '' 'seen=$$' --task '' 'seen=$$'").ok()
    };
    let first = outputs().column("/output");
    assert_ne!(first[0], first[1]);
    let again = outputs();
    assert_eq!((story(&again), again.column("/output")), ("hit; hit".into(), first));
}

#[test]
fn a_hit_starts_no_program_and_can_be_replied_to() {
    let world = world();
    world.file("a", "APRICOT");
    run(&world, "--sources a", "look a").ok();
    // The runner is still there while it waits for someone to read its answer.
    world.file("big", "x".repeat(200_000));
    let children = |flags: &str| {
        let mut running = run(&world, &format!("--sources big {flags}"), "look big").spawn();
        running.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let threads = std::fs::read_dir(format!("/proc/{}/task", running.0.id())).unwrap();
        let lists =
            threads.flatten().flat_map(|it| std::fs::read_to_string(it.path().join("children")));
        let children = lists.collect::<String>().split_whitespace().count();
        running.exits(0);
        children
    };
    if cfg!(target_os = "linux") {
        assert_eq!([children("--read-only"), children("--read-only")], [1, 0]);
    }
    world
        .cmd("run --sources a 'look a'")
        .ok()
        .says(&["cached · saved $0.0200", "reused 1 of 1 answer"]);
    world.cmd("reply WHY").exits(0).says(&["retold as text"]);
    assert_has(&world.calls().pop().unwrap().stdin, &["look a", "You said: APRICOT", "WHY"]);
}

#[test]
fn the_api_backend_and_a_custom_one_use_it_too() {
    let world = World::new();
    world.sh("echo 1 >a; echo 1 >b").ok();
    let server = ModelServer::with(|index, _| match index % 2 {
        0 => Reply::call("read", json!({"filename": "a"}))
            .and("read", json!({"path": "/etc/passwd"})),
        _ => Reply::text("done"),
    });
    let tell = |flags: &str| {
        story(&api::run(&world, &server, &format!("-m openai/gpt-5 --cache {flags}")).ok())
    };
    assert_eq!(tell(""), "new");
    world.file("b", "2");
    assert_eq!((tell(""), server.requests().len()), ("hit".into(), 2));
    let strict = api::run(&world, &server, "-m openai/gpt-5 --cache --fail-on-denied").exits(1);
    assert_has(&story(&strict), &["had a denied call"]);
    world.file("a", "2");
    assert_eq!(tell(""), "a changed");

    world.file("../agent.sh", "cat a");
    world.user_config("backends: {own: {command: [sh, ../agent.sh], format: text}}");
    let tell = || run(&world, "-b own --cache", "go").ok();
    assert_eq!([tell(), tell()].map(|it| story(&it))[1], "hit");
    assert_eq!(
        json!([tell().json()["saved_usd"], tell().json()["saved_basis"]]),
        json!([null, "unknown"])
    );
    world.file("b", "3");
    assert_eq!(story(&tell()), "b changed");
    world.file("../agent.sh", "cat b");
    assert_eq!(story(&tell()), "a script of the backend, a tool or a hook changed");
}

#[test]
fn sources_add_up_and_come_from_no_column_and_no_agent() {
    let world = world();
    world.sh("touch a b").ok();
    world.file("t.yaml", "- {task: 'true', sources: a}\n- {task: ':', sources: [a], cache: false}");
    let tell = || story(&world.cmd("parallel -f t.yaml --sources b --format json").ok());
    assert_eq!(tell(), "new; off");
    world.sh("echo 1 >a; echo 1 >b").ok();
    assert_eq!(tell(), "a changed, b changed; off");
    world.file("t.yaml", "- task: x\n  sources: {item}");
    world.cmd("parallel -f t.yaml").refused(&["t.yaml:1", "put quotes around"]);

    world.file("t.csv", "task,sources,cache\ntrue,a,true\n");
    assert_eq!(
        story(
            &world
                .cmd("parallel -f t.csv --format json")
                .ok()
                .says(&["`sources` is no task setting"])
        ),
        "off"
    );
    let rows =
        world.cmd("parallel -f t.csv --template '{task}' --sources '{sources}' --format json");
    assert_has(&story(&rows.ok()), &["b is gone"]);
    world.agent("cited", "sources: [https://example.com]\ncache: true");
    assert_eq!(story(&run(&world, "-a cited", "true").ok()), "off");
}
