use std::collections::HashMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{World, assert_has, files_below};

#[test]
fn fifty_tasks_survive_being_killed_again_and_again() {
    let world = World::with_pi("sleep 0.05; answer \"answer ${task%%[!0-9]*}\"");
    let numbers: Vec<_> = (1..=50).map(|n| n.to_string()).collect();
    world.file("tasks", numbers.join("\n"));
    let starts = |task: &str| {
        world.calls().iter().filter(|call| call.stdin == format!("Task: {task}")).count()
    };
    let mut random = fastrand::Rng::with_seed(7);
    let mut finished = HashMap::new();
    let mut command = "parallel -f tasks".to_owned();
    let mut kills = 0;
    while finished.len() < 50 {
        let before = world.calls().len();
        let running = world.cmd(&command).spawn();
        crate::support::await_that("a task starts", || world.calls().len() > before);
        std::thread::sleep(Duration::from_millis(random.u64(0..300)));
        running.crash(&world);
        kills += 1;
        let shown = world.cmd("runs show --format json").ok().json();
        for result in
            shown["results"].as_array().unwrap().iter().filter(|result| result["success"] == true)
        {
            let task = result["task"].as_str().unwrap();
            finished.entry(task.to_owned()).or_insert_with(|| starts(task));
        }
        command = format!("resume {}", shown["run_id"].as_str().unwrap());
    }
    let answers = world.cmd(&command).arg("--format=json").ok().column("/output");
    assert_eq!(answers, numbers.iter().map(|n| format!("answer {n}")).collect::<Vec<_>>());
    assert!(kills > 1 && finished.iter().all(|(task, count)| starts(task) == *count));
}

#[test]
fn a_chain_goes_on_from_the_failed_step_with_a_torn_journal() {
    let world = World::with_pi("case $task in b*) once b && exit 1;; esac; answer \"$task!\"");
    world.agent("a", "");
    world
        .cmd("chain --step a 'a <previous>' --step a 'b <previous>' --step a 'c <previous>'")
        .stdin("in")
        .exits(1)
        .says(&["subagent resume"]);
    world.cmd("run -b echo 'a later run that succeeds'").ok();
    let journal = files_below(&world.path("../home/subagent/runs")).remove(0);
    std::fs::File::options()
        .append(true)
        .open(journal)
        .unwrap()
        .write_all(b"{\"type\":\"task_finished\",\"id\":\"2\",\"res")
        .unwrap();
    world.agent("a", "color: red");

    assert_eq!(
        world.cmd("resume").ok().says(&["a.md has changed", "3/3 steps"]).stdout,
        "c b a in!!!\n"
    );
    assert_eq!(world.calls().len(), 4);
    world.cmd("resume").refused(&["no interrupted or failed run"]);
}

#[test]
fn a_run_that_is_still_going_is_neither_resumed_nor_pruned() {
    let world = World::with_pi("tool read '{}'; hang");
    let running = world.cmd("run go").spawn();
    crate::support::await_that("usage is recorded", || {
        world.records().contains("\"type\":\"usage\"")
    });
    world.cmd("resume").refused(&["still running"]);
    world.cmd("runs prune --older-than 0").ok().prints(&["Deleted 0 runs"]);
    let listed = || world.cmd("runs list --format json").ok().json()["runs"][0].take();
    assert_eq!(listed()["status"], "running");
    running.crash(&world);
    assert_eq!(
        json!([listed()["status"], listed()["usage"]["cost_usd"], listed()["usage"]["complete"]]),
        json!(["interrupted", 0.01, false])
    );
}

#[test]
fn the_record_is_private_and_holds_no_key() {
    let key = "sk-test-0123456789abcdef";
    let mut world = World::with_pi(
        "tool bash \"{\\\"command\\\":\\\"echo $MY_API_KEY\\\"}\"; echo $MY_API_KEY >&2; case $task in two*) once a && exit 1;; esac; answer \"$task $MY_API_KEY\"",
    );
    world.set("MY_API_KEY", key);
    let failed = world.cmd("chain --keep-raw -v --step '' one --step '' 'two <previous>'").exits(1);
    assert!(!failed.stderr.contains(key), "{}", failed.stderr);
    let answer = world.cmd("resume").ok().stdout;
    assert!(
        answer.starts_with(&format!("two one {key}\n")) && answer.ends_with(&format!(" {key}\n"))
    );
    assert!(!world.records().contains(key));
    assert_has(
        &world.records(),
        &["[redacted:MY_API_KEY]", "\"version\":2", "{\"type\":\"message_end\""],
    );
    for file in files_below(&world.path("../home/subagent/runs")) {
        for path in [&*file, file.parent().unwrap()] {
            assert_eq!(
                path.metadata().unwrap().permissions().mode() & 0o077,
                0,
                "{}",
                path.display()
            );
        }
    }
}

#[test]
fn answers_are_delivered_without_a_record() {
    let world = World::new();
    let long = "x".repeat(3000);
    world.file("tasks", format!("{long}\n").repeat(40));
    let all = vec![Value::from(long); 40];
    let batch = "subagent parallel -b echo -f tasks --format json";
    assert_eq!(world.sh(&format!("{batch} --no-record")).ok().column("/output"), all);
    assert_eq!(world.records(), "");
    for obstacle in ["export SUBAGENT_HOME=$PWD/tasks/home", "ulimit -f 20", "ulimit -f 300"] {
        let output = world.sh(&format!("{obstacle}; {batch}")).ok();
        assert_eq!(output.stderr.matches("cannot write the run record").count(), 1, "{obstacle}");
        assert_eq!(output.column("/output"), all);
    }
}

#[test]
fn runs_are_listed_shown_and_pruned() {
    let world = World::with_pi("answer \"about $task\"");
    let first = world.cmd("parallel --task scout a --task planner b --format json").ok().json();
    world.cmd("run -a scout c").ok();
    world.file("../elsewhere/x", "");
    world.cmd("run -C ../elsewhere d").ok();

    world.cmd("runs list").ok().prints(&[
        "parallel  ok      2/2    $0.0200",
        "scout    $0.0200",
        "pi  $0.0300",
        "By day",
    ]);
    assert_eq!(
        world.cmd("runs list --all --format json").ok().json()["totals"]["all"]["cost_usd"],
        0.04
    );
    world.cmd("runs show").ok().prints(&["✓ scout (bundled)", "about c"]);
    assert_eq!(
        world.cmd("runs show --format json").arg(first["run_id"].as_str().unwrap()).ok().json(),
        first
    );
    world.cmd("runs show ../x").refused(&["unknown run"]);
    world.cmd("runs prune --older-than 1d").ok().prints(&["Deleted 0 runs"]);
    world.cmd("runs prune --older-than 0").ok().prints(&["Deleted 3 runs"]);
    assert_eq!(world.records(), "");
}

/// The files in `tests/fixtures/stored` are what users have. They must open in every later version.
#[test]
fn files_of_format_version_1_open_whole() {
    let world = World::with_pi("answer \"$task, resumed\"");
    world.unpack("v1");
    world.cmd("trust").ok();
    let trust = files_below(&world.path("../home/subagent/trust"));
    let (old, new): (Vec<_>, Vec<_>) =
        trust.iter().partition(|path| path.ends_with("project.json"));
    std::fs::rename(old[0], new[0]).unwrap();

    assert_eq!(
        world.cmd("resume --format json").ok().column("/output"),
        ["first", "second after first, resumed"]
    );
    assert_eq!(world.cmd("run -a kept --format json go").ok().result()["backend"], "echo");
    world.cmd("run -a checked -b echo go").ok();
    world.cmd("sync --check --only claude,codex").ok();
}

#[test]
fn text_that_looks_like_a_mask_never_becomes_a_key() {
    let mut world = World::with_pi(
        "[ \"$task\" = first ] && answer 'see [redacted:MY_KEY]' && exit
         once second && fail '401 no' && exit; answer \"$task\"",
    );
    world.set("MY_KEY", "sk-0123456789");
    world.cmd("chain --step '' first --step '' '{previous}'").exits(1);
    assert_eq!(world.cmd("resume").ok().stdout, "see [redacted:MY_KEY]\n");
}

#[test]
fn a_harmless_value_under_a_secret_name_does_not_mislead_a_resume() {
    let world = World::with_pi("once a && fail '401 no' && exit; answer \"$task\"");
    let folder = world.path("x").parent().unwrap().to_string_lossy()[1..].to_owned();
    let with_keys =
        |args| world.cmd(args).env("PROJECT_KEY", &folder).env("CACHE_KEY", "linux-x86_64");
    with_keys("run linux-x86_64").exits(1);
    world.cmd("resume").env("PROJECT_KEY", &folder).refused(&["set CACHE_KEY"]);
    assert_eq!(with_keys("resume").ok().stdout, "linux-x86_64\n");
}

#[test]
fn a_live_run_shows_what_runs_and_what_waits() {
    let world = World::with_pi("[ $task = b ] && hang; answer done");
    let running = world.cmd("parallel -j1 --task '' a --task '' b --task '' c").spawn();
    world.await_hanging(1);
    let shown = || world.cmd("runs show --format json").ok().column("/status");
    assert_eq!(shown(), ["ok", "running", "queued"]);
    assert!(!world.cmd("runs show").ok().stdout.contains("cancelled"));
    running.crash(&world);
    assert_eq!(shown(), ["ok", "cancelled", "skipped"]);
}

#[test]
fn a_full_disk_never_makes_a_resume_pay_twice() {
    let world = World::with_pi("[ $task = 40 ] && once x && exit 1; answer \"$(cat long)\"");
    world.file("long", "x".repeat(3000));
    world.sh("seq 40 >tasks; ulimit -f 100; subagent parallel -f tasks --retries 0").exits(1);
    world.cmd("resume latest").refused(&["full disk", "would pay again"]);
    world.cmd("runs show").ok().says(&["more may have been done and spent"]);
    assert_eq!(world.calls().len(), 40);

    // A record that is whole stays so while there is no room.
    let world = World::with_pi("[ $task = b ] && once x && exit 1; answer done");
    world.cmd("parallel --task '' a --task '' b --retries 0").exits(1);
    let record = world.records();
    world.sh("ulimit -f 30; subagent resume").refused(&["no room", "hint: free some space"]);
    assert_eq!(world.records(), record);
    world.cmd("resume").ok();
    assert_eq!(world.calls().len(), 3);
}

#[test]
fn a_run_that_was_killed_before_its_checkpoint_takes_it_when_resumed() {
    let world = World::with_pi("echo edited >a.txt; answer done");
    world.file("a.txt", "committed\n");
    world.commit();
    world.file("a.txt", "mine\n");
    world.cmd("run --checkpoint go").ok();
    let cut = "cd ../home/subagent/runs/*/ && head -2 journal.jsonl >cut && mv cut journal.jsonl";
    let unpin =
        "git for-each-ref --format 'delete %(refname)' refs/subagent | git update-ref --stdin";
    world.sh(&format!("{unpin}; {cut}")).ok();
    world.file("a.txt", "mine\n");
    world.cmd("resume").ok();
    assert_eq!(world.read("a.txt"), "edited\n");
    world.cmd("runs restore").ok();
    assert_eq!(world.read("a.txt"), "mine\n");
}

#[test]
fn a_key_that_is_todays_date_leaves_the_record_whole() {
    let mut world = World::with_pi("answer done");
    world.set("CACHE_KEY", &jiff::Timestamp::now().strftime("%F").to_string());
    world.cmd("parallel --task '' a --task '' b").ok();
    assert_eq!(world.cmd("resume latest --format json").ok().column("/status"), ["ok", "ok"]);
    assert_eq!(world.calls().len(), 2);
}

#[test]
fn the_deepest_answer_is_read_back() {
    let world = World::with_pi("answer \"$(cat deep)\"");
    let deep = format!("{}{}", "[".repeat(127), "]".repeat(127));
    world.file("deep", &deep);
    world.file("schema.json", r#"{"type": "array"}"#);
    for command in ["run --schema schema.json go", "resume latest"] {
        assert_eq!(world.cmd(command).ok().stdout.replace([' ', '\n'], ""), deep);
    }
    assert_eq!(world.calls().len(), 1);
}

#[test]
fn a_damaged_journal_gets_a_warning_or_an_error_and_can_be_pruned() {
    let deep = format!("3s/^/{}/", "[".repeat(50_000));
    for (damage, code, says) in [
        (r#"s/"needs":\[\]/"needs":[2]/"#, 2, "is damaged"),
        (r#"s/"needs":\[0\]/"needs":[0,1]/"#, 2, "is damaged"),
        (r#"s/"jobs":null/"jobs":0/"#, 0, "chain 3/3"),
        (r#"/"task_finished".*"id":"1"/s/^{/x/"#, 0, "lines that cannot be read"),
        (&deep, 0, "lines that cannot be read"),
    ] {
        let world = World::new();
        world.cmd("chain -b echo --step '' a --step '' b --step '' c").ok();
        world.file("damage", damage);
        world.sh("cd ../home/subagent/runs/*/ && sed -f $OLDPWD/damage journal.jsonl >new && mv new journal.jsonl").ok();
        world.cmd("runs list").ok();
        world.cmd("resume latest").exits(code).says(&[says]);
        world.cmd("runs prune --older-than 0").ok().prints(&["Deleted 1 run"]);
    }
}
