//! What `--dry-run` says of the cache and of the cost.

use serde_json::json;

use super::world;

#[test]
fn a_dry_run_lists_what_would_run_and_why_and_forecasts_the_cost() {
    let world = world();
    world.sh("echo >a; echo >b; echo >c; ls >../t.txt").ok();
    let batch = |flags: &str| {
        let template = "--template '[ {item} = a ] && look a' --sources '{item}'";
        world.cmd(&format!("parallel -a reviewer -f ../t.txt {template} {flags}")).ok()
    };
    batch("--dry-run").prints(&[
        "Would run:\n  [1] a: no answer is stored",
        "Forecast: an unknown cost for 3 tasks, since this project has no earlier cost for reviewer on pi",
    ]);
    batch("");
    world.sh("echo 1 >b; echo 1 >c").ok();
    let plan = batch("--dry-run");
    assert!(!plan.stdout.contains("[1]"), "{}", plan.stdout);
    plan.prints(&[
        "Would run:\n  [2] b: b changed\n  [3] c: c changed\n",
        "From the cache: 1 answer (saved $0.0200)\nForecast: $0.0200 to $0.0400 for 2 tasks, going by 3 earlier tasks",
    ]);
    let plan = batch("--dry-run --format json").json();
    assert_eq!(plan["outlook"][1], json!({"id": "2", "status": "runs", "reason": "b changed"}));
    assert_eq!(
        json!([plan["saved_usd"], plan["forecast"]["low_usd"], plan["forecast"]["high_usd"]]),
        json!([0.02, 0.02, 0.04])
    );
    let other = batch("--dry-run --format json -m other").json()["forecast"].take();
    assert_eq!(
        json!([other["low_usd"], other["high_usd"], other["unknown"]]),
        json!([null, null, ["reviewer on pi:other"]])
    );
    batch("--dry-run --no-cache").prints(&["$0.0300 to $0.0600 for 3 tasks"]);
    assert_eq!(world.calls().len(), 3);
}

#[test]
fn it_follows_a_pipeline_through_its_hits_and_changes_no_file() {
    let world = world();
    world.file("a", "1");
    world.file(
        "p.yaml",
        "
cache: true
steps:
  - {id: make, task: 'look a; put b $seen'}
  - {id: list, run: 'cat b', sources: b, output: lines, read_only: true}
  - {id: each, each: list, task: 'seen={item}', read_only: true}
  - {id: notes, task: 'look b', read_only: true}
  - max_rounds: 3
    until: steps.test == 1
    repeat:
      - {id: test, run: 'cat b', sources: b, read_only: true}
      - {id: mend, task: 'true'}
",
    );
    world.chain("").ok();
    let plan = || {
        let plan = world.chain("--dry-run").ok().json();
        let line =
            |it: &serde_json::Value| format!("{} {}", it["id"], it["status"]).replace('"', "");
        let lines: Vec<_> = plan["outlook"].as_array().unwrap().iter().map(line).collect();
        (
            lines.join(", "),
            json!([
                plan["forecast"]["tasks"],
                plan["forecast"]["possible_tasks"],
                plan["forecast"]["high_usd"]
            ]),
        )
    };
    world.sh("rm b").ok();
    let all_cached = "make cached, list cached, each.1 cached, notes cached, test@1 cached";
    assert_eq!((plan(), world.has("b")), ((all_cached.into(), json!([0, 0, 0.0])), false));
    world.sh("echo 1 | tr -d '\\n' >b; echo 2 >a").ok();
    let open =
        "make runs, list may_run, each may_run, notes may_run, test@1 may_run, mend@1 may_run";
    assert_eq!(plan(), (open.into(), json!([1, 5, null])));
    world.cmd("chain -f p.yaml --dry-run").ok().prints(&[
        "[list] it is cached, unless step make changes its files",
        "[each] it depends on what step list gives",
        "Forecast: at least $0.0100 for 1 or more tasks",
    ]);
}
