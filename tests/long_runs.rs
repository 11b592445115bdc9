//! What is said of runs that are too long to read, and how to find one's way in them.

use serde_json::json;

use crate::support::{Terminal, World, assert_has};

/// Tasks 3, 13, 23 and so on fail.
fn batch(tasks: usize) -> World {
    let world = World::with_pi(
        r#"tool read '{"path":"a"}'; case $task in *3.py) fail "400 no such file";; *) answer "Fine: $task";; esac"#,
    );
    world
        .file("files.txt", (1..=tasks).map(|it| format!("{it}.py\n")).collect::<Vec<_>>().concat());
    world
}

const REVIEW: &str = "parallel -a reviewer -f files.txt --template 'Review {item}'";

#[test]
fn a_long_batch_has_a_line_for_each_task_and_ends_with_its_failures_and_the_next_command() {
    let world = batch(30);
    let log = world.cmd(REVIEW).exits(1).stderr;
    let (tasks, ending) = log.split_once("\nFailures:\n").unwrap();
    assert_eq!(tasks.lines().count(), 30, "{log}");
    assert_has(tasks, &["✓ [1] 1.py · ", "$0.0200", "✗ [13] 13.py · request: 400 no such file"]);
    let failed: Vec<_> =
        ending.lines().filter_map(|it| it.strip_prefix("✗ [")?.split_once(']')).collect();
    assert_eq!(failed.iter().map(|it| it.0).collect::<Vec<_>>(), ["3", "13", "23"]);
    let commands: Vec<_> = ending.lines().filter_map(|it| it.strip_prefix("  subagent ")).collect();
    let shown = world.cmd(commands[0]).ok().stdout;
    assert_eq!((shown.matches("✗ reviewer").count(), shown.matches("✓ reviewer").count()), (3, 0));
    assert_has(&shown, &["27/30 tasks, 3 failed"]);
    let cached = world.cmd(&format!("{REVIEW} --sources files.txt --format json"));
    let screen = Terminal::run(cached, 50, "").replay().0;
    assert_eq!(screen.lines().take_while(|it| it.starts_with(['✓', '✗'])).count(), 30, "{screen}");
    world.stand_in("pi", "answer Mended.");
    world.cmd(commands[1]).ok().says(&["30/30"]);
    world.cmd(&format!("{REVIEW} -v")).ok().says(&["started on pi", "✓ reviewer (bundled)"]);
}

#[test]
fn only_the_first_failures_are_listed_again_also_for_shards() {
    let world = batch(14);
    let script = format!(
        "for it in 1 2; do subagent {REVIEW} --check false --shard $it/2 --format json >$it.json 2>&-; done; subagent runs merge ?.json"
    );
    let log = world.sh(&script).exits(1).says(&["Failures:", "... and 4 more", "14 failed"]).stderr;
    assert_eq!(log.matches("✗ [").count(), 10, "{log}");
}

#[test]
fn one_task_of_a_run_can_be_shown() {
    let world = batch(4);
    world.cmd(REVIEW).exits(1);
    assert_eq!(world.cmd("runs show latest 2 -q").ok().stdout, "Fine: Review 2.py\n");
    let failed = world.cmd("runs show --failed --format json").ok();
    assert_eq!(
        (failed.column("/id"), &failed.json()["success"]),
        (vec![json!("3")], &json!(false))
    );
    assert_eq!(world.cmd("runs show latest 2 --format json").ok().json()["success"], false);
    world.cmd("runs show 2").refused(&["latest 2"]);
    world.cmd("runs show latest 9").refused(&["9"]);
    world.cmd("runs show latest 2 --junit out.xml").refused(&["--junit"]);
}

#[test]
fn the_list_of_runs_names_their_tasks_and_can_be_narrowed() {
    let world = batch(4);
    world.cmd("run 'the first\nof all'").ok();
    world.cmd(REVIEW).exits(1);
    world.cmd("run 'the last'").ok();
    let listed = |flags: &str| {
        let list = world.cmd(&format!("runs list --format json {flags}")).ok().json();
        let tasks = list["runs"].as_array().unwrap().iter().map(|run| run["task"].clone());
        (json!(tasks.collect::<Vec<_>>()), list["totals"]["all"]["turns"].clone())
    };
    assert_eq!(listed(""), (json!(["the last", "Review 1.py", "the first"]), json!(11)));
    assert_eq!(listed("-n 1"), (json!(["the last"]), json!(2)));
    assert_eq!(listed("--failed -n 1"), (json!(["Review 1.py"]), json!(7)));
    assert_has(&Terminal::run(world.cmd("runs list"), 80, "").replay().0, &["Review 1.py"]);
}

#[test]
fn live_rows_name_their_tasks_and_enter_leaves_none_behind() {
    let world = World::with_pi("sleep 1; answer done");
    let command = world.cmd("parallel --task scout 'find models' --task scout 'find views'");
    let terminal = Terminal::converse(command, 80, &[("find views", "\n")]);
    let (screen, frames) = terminal.replay();
    assert!(
        frames.concat().iter().any(|row| row.contains("[1] scout · find models")),
        "{frames:?}"
    );
    assert!(!screen.contains('⏳'), "{screen}");
}

#[test]
fn a_terminal_gets_answers_and_hints_broken_between_words() {
    let words = "Lines of an answer break between words, and `cargo test --all` stays whole.";
    let world = World::with_pi(&format!("answer '{words}'"));
    let screen = Terminal::run(world.cmd("run -q go"), 30, "").replay().0;
    assert_eq!(
        screen,
        "Lines of an answer break\nbetween words, and\ncargo test --all stays whole."
    );
    assert_eq!(world.cmd("run -q go").ok().stdout, format!("{words}\n"));
    let screen = Terminal::run(world.cmd("run scout go"), 40, "").replay().0;
    assert!(screen.lines().all(|line| line.chars().count() <= 40), "{screen}");
    assert_has(&screen, &["`subagent run --agent scout go`"]);
}
