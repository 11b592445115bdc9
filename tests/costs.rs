//! `runs cost`.

use serde_json::{Value, json};

use crate::support::{World, files_below};

fn rows(world: &World, flags: &str) -> Vec<(String, Value)> {
    let document = world.cmd(&format!("runs cost --format json {flags}")).ok().json();
    let name = |row: &Value, facet: &Value| {
        row[facet.as_str().unwrap()].as_str().unwrap_or("null").to_owned()
    };
    let row = |row: &Value| {
        let names: Vec<_> =
            document["by"].as_array().unwrap().iter().map(|facet| name(row, facet)).collect();
        (names.join(" "), row["usage"]["cost_usd"].clone())
    };
    document["rows"].as_array().unwrap().iter().map(row).collect()
}

fn world() -> World {
    let world = World::with_pi(
        "case $task in busy) tool read {}; fail '503 overloaded';; *) answer ok;; esac",
    );
    world.user_config("backends: {plain: {command: [sh, -c, 'echo unmetered']}}");
    world
}

#[test]
fn each_attempt_counts_where_it_ran_and_unknown_stays_unknown() {
    let world = world();
    world.cmd("parallel --task scout a --task scout b --task planner c").ok();
    world.cmd("run -a planner --retries 0 --fallback plain busy").ok();
    assert_eq!(
        rows(&world, "--by backend,model,backend"),
        [
            ("plain null".to_owned(), Value::Null),
            ("pi fake-1".to_owned(), json!(0.03)),
            ("pi null".to_owned(), json!(0.02))
        ]
    );
    world.cmd("runs cost --by Agent").ok().prints(&[
        "planner  3         330     $0.0300 + unknown",
        "scout    2         220     $0.0200",
    ]);
    let listed = world.cmd("runs list --format json").ok().json();
    assert_eq!(rows(&world, "")[0].1, listed["totals"]["all"]["cost_usd"]);
    world.cmd("runs cost --by backend --format csv").ok().prints(&[
        "\"backend\",\"attempts\",\"input\",\"output\",\"cache_read\",\"cache_write\",\"cost_usd\",\"cost_basis\",",
        "\"plain\",1,\"\",\"\",\"\",\"\",\"\",\"unknown\"",
        "\"pi\",4,500,50,0,0,0.05,\"reported\"",
    ]);
}

#[test]
fn since_goes_by_when_the_money_was_spent() {
    let world = world();
    world.cmd("run --retries 0 busy").exits(1);
    let journal = files_below(&world.path("../home/subagent/runs"))
        .into_iter()
        .find(|it| it.ends_with("journal.jsonl"))
        .unwrap();
    let today = jiff::Timestamp::now().strftime("\"%FT").to_string();
    let old = std::fs::read_to_string(&journal).unwrap().replace(&today, "\"2020-02-03T");
    std::fs::write(journal, old).unwrap();
    world.stand_in("pi", "answer ok");
    world.cmd("resume").ok();
    let costs = |flags| rows(&world, flags).into_iter().map(|(_, cost)| cost).collect::<Vec<_>>();
    assert_eq!(costs(""), [0.02, 0.01]);
    assert_eq!(costs("--since 7d"), [0.01]);
    assert_eq!(costs("--since 2020-02-01 --by agent"), [0.03]);
    assert_eq!(world.cmd("runs cost --since 2999-01-01").ok().stdout, "");
    for time in ["7", "soon", "2026-13-01"] {
        world.cmd("runs cost --since").arg(time).refused(&["such as 12h or 7d"]);
    }
}

#[test]
fn other_projects_count_only_when_asked_for() {
    let world = world();
    world.file("../other/.git/HEAD", "");
    world.cmd("run a").ok();
    world.cmd("run -C ../other b").ok();
    assert_eq!(
        (rows(&world, "")[0].1.clone(), rows(&world, "--all")[0].1.clone()),
        (json!(0.01), json!(0.02))
    );
    assert_eq!(rows(&world, "--by project").len(), 2);
}

#[test]
fn a_name_that_a_spreadsheet_would_run_stays_text() {
    let world = World::new();
    for model in ["=1+1", "+x", "@SUM(A1)", "-2+3", "a;=b", "\u{1b}[2J"] {
        world.cmd("run -b echo go").arg(format!("--model={model}")).ok();
    }
    let sheet = world.cmd("runs cost --by model --format csv").ok();
    sheet.prints(&["\"'=1+1\"", "\"'+x\"", "\"'@SUM(A1)\"", "\"'-2+3\"", "\"a;=b\"", "\"␛[2J\""]);
}

#[test]
fn the_records_of_a_release_add_up_as_their_list_does() {
    for fixture in std::fs::read_dir(crate::support::repository("tests/fixtures/stored"))
        .unwrap()
        .flatten()
        .filter(|it| it.path().is_dir())
    {
        let world = World::new();
        world.unpack(fixture.file_name().to_str().unwrap());
        let listed = world.cmd("runs list --all --format json").ok().json()["totals"]["all"].take();
        let summed = world.cmd("runs cost --all --format json").ok().json()["usage"].take();
        for key in ["cost_usd", "cost_basis", "input", "complete"] {
            assert_eq!(listed[key], summed[key], "{key} of {}", fixture.path().display());
        }
    }
}
