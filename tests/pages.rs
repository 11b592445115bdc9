//! `--html`. The same pages meet a browser in `real/pages.rs`.

use serde_json::{Value, json};

use crate::support::{World, assert_has, files_below};

const HOSTILE: &str = "</pre></details><script>window.pwned=1</script><img src=http://127.0.0.1:9/a onerror=window.pwned=1>\"'><svg onload=window.pwned=1>";

/// That text is in every place where a user, an agent or a file can put one.
pub(crate) fn hostile_page() -> World {
    let world = World::with_pi(
        r#"tool "$(echo "$HOSTILE" | tr -d '"')" '{"path": "<b>x</b>"}'; echo "$HOSTILE" >'<img src=x>.txt'; answer "$(cat "$STAND_IN/answer")""#,
    );
    let markdown = "\n\n![a](http://127.0.0.1:9/b) [b](javascript:window.pwned=1) <http://127.0.0.1:9/c> &#8238;\n\n<style>*{}</style>\n\n| a | b |\n|:-:|--:|\n| 1 | 2 |\n\n```x\" onload=\"y\ncode\n```\n";
    world.file("../stand-in/answer", format!("{HOSTILE}{markdown}{}", "w".repeat(500)));
    world.commit();
    let steps = json!([
        {"id": HOSTILE, "description": HOSTILE, "task": HOSTILE, "model": HOSTILE, "check": "echo \"$HOSTILE\"; false", "may_fail": true},
        {"run": "echo \"$HOSTILE\"; false", "if": format!("inputs.a != '{}'", HOSTILE.replace(['"', '\''], ""))},
    ]);
    world.file("p.yaml", json!({"inputs": {"a": "b"}, "steps": steps}).to_string());
    world
        .chain("--isolate --html ../page.html --label")
        .arg(&HOSTILE[..100])
        .env("HOSTILE", HOSTILE)
        .exits(1);
    world
}

/// It has a hit of the cache, a retry, a contest, a loop and a failure.
pub(crate) fn pipeline_page() -> World {
    let world = World::with_pi(
        r#"sleep 0.1; case $SUBAGENT_TASK_ID in
survey) answer 'Arguments are parsed in `cli.rs`.';;
plan) if once; then fail '503 overloaded'; else tool read '{"path": "cli.rs"}'
    answer '## Plan
1. Add **`--json`** to `cli.rs`.
2. Print with [serde](https://serde.rs).

| File | Change |
|---|---|
| cli.rs | one flag |'; fi;;
build.1) echo 'todo!()' >>cli.rs; answer 'Left a stub.';;
build.[23]) use edit '{"path": "cli.rs"}' "echo 'let json = flag();' >cli.rs"; answer 'Added the flag.';;
build.judge) answer '{"reason": "It is thorough.", "winner": "A"}';;
mend*) touch mended; answer 'Mended the test.';;
esac"#,
    );
    world.file("cli.rs", "fn main() {}\n");
    world.file(
        "p.yaml",
        "- {id: survey, agent: scout, task: Find the parser, sources: [cli.rs]}
- {id: plan, agent: planner, needs: [], task: Plan a --json flag}
- {id: build, agent: worker, needs: [survey, plan], task: 'Carry out {steps.plan}', best_of: 3, pick: reviewer, check: 'sleep 0.1; ! grep todo cli.rs'}
- id: polish
  max_rounds: 3
  until: status.tests == ok
  repeat:
    - {id: tests, run: 'sleep 0.1; ls mended', may_fail: true, read_only: true}
    - {id: mend, continue: build, task: 'Fix {steps.tests}'}
- {id: lint, run: 'echo cli.rs:1: unused variable; false', read_only: true}
- {id: ship, run: 'true'}",
    );
    world.commit();
    world.chain("").exits(1);
    world.sh("rmdir ../stand-in/once.").ok();
    world.chain("--html ../page.html").exits(1);
    world
}

/// Each task has `bytes` of text that escaping makes four times as long.
pub(crate) fn large_page(tasks: usize, bytes: usize) -> World {
    let world = World::new();
    let rows: String = (0..tasks)
        .flat_map(|id| [format!("case-{id} "), "<&> ".repeat(bytes / 4), "\n".to_owned()])
        .collect();
    world.file("../tasks", rows);
    world.cmd("parallel -b echo -f ../tasks -q --html ../page.html").ok();
    world
}

#[test]
fn a_pipelines_page_has_all_that_happened_with_failures_first() {
    let world = pipeline_page();
    let page = world.read("../page.html");
    assert_has(
        &page,
        &[
            "✗ chain 6/10 steps",
            "$0.1000",
            "<td>$0.0600<td>660<td>worker<td>pi<td>fake-1",
            "<strong><code>--json</code></strong>",
            "serde (https://serde.rs)",
            "<td>one flag</td>",
            "<span class=\"good\">+let json = flag();",
            "→ read cli.rs",
            "↻ after server",
            "<rect class=\"retried\"",
            "<rect class=\"cache\"",
            "<line class=\"round\"",
            "worker, best of 3, may write · after survey, plan",
        ],
    );
    let place = |id: &str| page.find(&format!(" {id}</b>")).unwrap();
    assert!(place("lint") < place("ship") && place("ship") < place("survey"));
    assert!(!page.contains("id=\"cut\""));
    for command in ["runs show", "runs wait"] {
        world.cmd(&format!("{command} --html ../again.html")).spawn().wait();
        assert_eq!(world.read("../again.html"), page, "{command}");
    }
}

#[test]
fn foreign_text_makes_no_tag() {
    let page = hostile_page().read("../page.html");
    let body = page.split_once("<body>").unwrap().1;
    for tag in [
        "<script",
        "<img",
        "<style",
        "<svg onload",
        "<b>x",
        "href=\"http",
        "href=\"java",
        "\u{202e}",
    ] {
        assert!(!body.contains(tag), "{tag}");
    }
    assert_has(&page, &["default-src &#39;none&#39;", "&lt;script&gt;window.pwned"]);
}

#[test]
fn keys_are_masked_in_every_part() {
    let mut world = World::with_pi(
        r#"echo "$MY_KEY" >file; tool bash "{\"command\": \"echo $MY_KEY\"}"; answer "It is $MY_KEY""#,
    );
    world.set("MY_KEY", "sk-0123456789abcdefghij");
    world.commit();
    for flags in ["--isolate", "--no-record"] {
        world.cmd(&format!("run {flags} --html ../page.html --label sk-0123456789abcdefghij sk-0123456789abcdefghij")).ok();
        let page = world.read("../page.html");
        assert_has(
            &page,
            &["It is [redacted:MY_KEY]", "$ echo [redacted:MY_KEY]", "<rect class=\"work\""],
        );
        assert!(!page.contains("sk-0123"), "{page}");
    }
    world.assert_clean();
}

#[test]
fn merged_shards_and_runs_that_were_stopped_have_a_page_too() {
    let world = crate::evals::world();
    world.file("../stand-in/more", "tool read '{\"path\": \"notes\"}'");
    for index in [1, 2] {
        let shard = crate::evals::eval(
            &world,
            &format!("--matrix model=good,poor --shard {index}/2 --format json"),
        );
        world.file(&format!("{index}.json"), shard.spawn().wait().stdout);
    }
    world.cmd("runs merge 1.json 2.json --html page.html").exits(1);
    assert_has(
        &world.read("page.html"),
        &["from results alone", "→ read notes", "model=poor: 50%", "large: 20+22", ">0/1</a>"],
    );

    world.stand_in("pi", "hang");
    let running = world.cmd("run --html page.html go").spawn();
    world.await_hanging(1);
    world.cmd("runs show --html live.html").ok();
    assert_has(&world.read("live.html"), &["1 running"]);
    running.end(rustix::process::Signal::INT, &world);
    assert_has(&world.read("page.html"), &["cancelled", "<rect class=\"unfinished\""]);
    world.cmd("run --html same --summary same go").refused(&["the same file"]);
    world.cmd("run --html . go").refused(&["cannot write"]);
    world.cmd("run --skip-empty --html page.html").stdin("").ok();
    assert_has(&world.read("page.html"), &["0/0 tasks"]);
}

#[test]
fn a_page_is_cut_to_size_and_says_so() {
    let world = large_page(1000, 2000);
    let page = world.read("../page.html");
    assert!(page.len() < 20_000_000, "{}", page.len());
    assert_has(&page, &["This page is cut to size", "case-999 "]);
    assert!(!page.contains("tasks are left out"));
}

#[test]
fn the_timeline_counts_the_time_of_each_start_and_none_between() {
    let world = World::with_pi("if once; then fail 400; else answer ok; fi");
    world.cmd("parallel --task scout go --refresh").exits(1);
    world.cmd("resume").ok();
    let journal = files_below(&world.path("../home/subagent/runs"))
        .into_iter()
        .find(|it| it.ends_with("journal.jsonl"))
        .unwrap();
    let (mut day, mut second) = (0, 0);
    let retimed = |line: &str| {
        let mut entry: Value = line.parse().unwrap();
        match entry["type"].as_str() {
            Some("run_started") => (day, second) = (day + 1, 0),
            Some("warning" | "task_finished") => second += 10,
            _ => {}
        }
        entry["at"] = format!("2030-01-{:02}T00:00:{second:02}Z", day.max(1)).into();
        format!("{entry}\n")
    };
    let lines: String = std::fs::read_to_string(&journal).unwrap().lines().map(retimed).collect();
    std::fs::write(journal, lines).unwrap();
    world.cmd("runs show --html page.html").ok();
    assert_has(
        &world.read("page.html"),
        &["2030-01-01 00:00 UTC · 30s", "<rect class=\"work\" x=\"66.67%\" width=\"33.33%\""],
    );
}
