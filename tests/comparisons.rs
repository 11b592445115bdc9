//! `runs compare`, and the labels that name runs.

use serde_json::{Value, json};

use crate::evals::{eval, world};
use crate::support::World;

/// Saves a run in which each case has so many passes of `repeats`.
fn save(world: &World, file: &str, repeats: u32, passes: &[u32]) {
    let rows: String = passes
        .iter()
        .zip(1..)
        .flat_map(|(passes, id)| [format!("c{id},{passes}"), "\n".into()])
        .collect();
    world.file("../rates.csv", format!("id,passes\n{rows}"));
    let check = "test ${SUBAGENT_TASK_ID##*@} -le $SUBAGENT_ITEM_PASSES";
    let run = format!(
        "parallel -b echo -f ../rates.csv --template '{{id}}' --repeat {repeats} --format json -q --check"
    );
    world.file(file, world.cmd(&run).arg(check).spawn().wait().stdout);
}

fn ids(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|case| case["id"].as_str().unwrap()).collect()
}

#[test]
fn a_case_that_passed_and_now_fails_is_exit_1() {
    let world = world();
    eval(&world, "-m good --label main").ok();
    world.file("../stand-in/more", "tool read {}");
    eval(&world, "-m poor --label 'new prompt'").exits(1);
    world.cmd("runs compare main").exits(1).prints(&[
        "(main)",
        "(new prompt)",
        "Broke:\n  large  passed → failed  20+22\n    check: ",
        "passed         2/2 (100%)  →  1/2 (50%)",
        "cost per task  $0.0100     →  $0.0200    +100%",
        "median time",
        "✗ 1 case broke, 0 mended",
    ]);
    let back = world.cmd("runs compare 'new prompt' main --format json").ok().json();
    assert_eq!((ids(&back["mended"]), &back["regressed"]), (vec!["large"], &json!(false)));
    assert_eq!(back["before"]["usage"]["cost_usd"], 0.04);
}

#[test]
fn a_saved_result_is_a_baseline_on_any_machine() {
    let world = world();
    let json = eval(&world, "--matrix model=good,poor --format json").exits(1).stdout;
    world.file("base.json", format!("\u{feff}{}", json.replace('\n', "\r\n")));
    world.file("../cases.csv", "id,sum,expected\nnew,2+0,2\nlarge,20+22,42\n");
    world
        .file("now.jsonl", eval(&world, "--matrix model=poor,good --format jsonl").exits(1).stdout);
    std::fs::remove_dir_all(world.path("../home/subagent/runs")).unwrap();
    world.cmd("runs compare base.json now.jsonl").ok().prints(&[
        "Only before: small (model=good), small (model=poor)",
        "Only after: new (model=poor)",
        "✓ 0 cases broke",
    ]);
    world.sh("cat now.jsonl | subagent runs compare base.json /dev/stdin").ok();
    eval(&world, "-m good").ok();
    world.cmd("runs compare base.json").refused(&["no task in common", "`small@good`", "`new`"]);
    world.cmd("runs compare bsae.json").refused(&["`bsae.json` is neither a file nor a run"]);
    world.cmd("runs compare ../cases.csv").refused(&["cases.csv", "--format json"]);
    for runs in ["latest", "latest last"] {
        world.cmd(&format!("runs compare {runs}")).refused(&["with itself"]);
    }
}

#[test]
fn a_run_that_did_not_judge_a_case_is_no_pass() {
    let world = world();
    eval(&world, "-m good --label main").ok();
    eval(&world, "-m good -j1 --max-tokens 100").exits(3);
    world.cmd("runs compare main").exits(1).prints(&[
        "large  passed → no verdict",
        "1 without a verdict",
        "$0.0100     →  $0.0100",
    ]);
}

#[test]
fn with_repeats_only_a_fall_beyond_chance_counts() {
    let world = World::new();
    let compare = |repeats, before: &[u32], after: &[u32], code| {
        save(&world, "a.json", repeats, before);
        save(&world, "b.json", repeats, after);
        world.cmd("runs compare a.json b.json --format json").exits(code).json()
    };
    // The lady tasting tea.
    let tea = compare(4, &[3, 4], &[1, 4], 0);
    assert_eq!(format!("{:.4}", tea["fell"][0]["p"].as_f64().unwrap()), "0.2429");
    world
        .cmd("runs compare a.json b.json")
        .ok()
        .prints(&["3/4 → 1/4  p=0.243", "Fisher's exact test"]);
    assert_eq!(ids(&compare(3, &[3, 3, 0], &[3, 0, 0], 1)["broke"]), ["c2"]);

    let noisy = compare(5, &[5, 2, 3, 0], &[1, 3, 4, 5], 0);
    assert_eq!((ids(&noisy["fell"]), ids(&noisy["mended"])), (vec!["c1"], vec!["c4"]));

    let everywhere = compare(2, &[2; 4], &[0, 0, 1, 2], 1);
    assert_eq!(
        (ids(&everywhere["broke"]).len(), &everywhere["variants"][0]["fell"]),
        (0, &json!(true))
    );
}

#[test]
fn a_loop_that_needs_more_rounds_costs_more() {
    let world = World::with_pi("answer $SUBAGENT_TASK_ID");
    for rounds in [1, 3] {
        let steps = format!(
            "[{{id: fix, max_rounds: 3, until: steps.n == {rounds}, repeat: [{{task: go}}, {{id: n, run: cat, stdin: '{{round}}'}}]}}, {{task: last}}]"
        );
        world.file("p.yaml", steps);
        world.chain(&format!("--label r{rounds}")).ok();
    }
    world
        .cmd("runs compare r1 r3")
        .ok()
        .prints(&["2/2 (100%)", "$0.0100     →  $0.0200     +100%"]);
}

#[test]
fn cases_that_have_moved_get_a_warning() {
    let world = World::new();
    for items in ["a\nb\n", "new\na\nb\n"] {
        world.cmd("parallel -b echo -f - --template {item} --label items").stdin(items).ok();
    }
    let first = world.cmd("runs list --format json").ok().json()["runs"][1]["run_id"].take();
    world.cmd("runs compare").arg(first.as_str().unwrap()).ok().says(&["may be other cases: 1, 2"]);
}

#[test]
fn a_label_names_the_latest_run_that_has_it() {
    let world = World::new();
    for task in ["old", "new"] {
        assert_eq!(
            world.cmd("run -b echo --label 1 --format json").arg(task).ok().json()["label"],
            "1"
        );
    }
    assert_eq!(world.cmd("reply more --format json").ok().json().get("label"), None);
    assert_eq!(world.cmd("runs show 1 -q").ok().stdout, "new\n");
    world.cmd("runs log 1").ok().prints(&["new"]);
    world.cmd("runs list").ok().prints(&["LABEL"]);
    for label in ["latest", " ", "a\nb"] {
        world.cmd("run -b echo go --label").arg(label).refused(&["--label"]);
    }
}
