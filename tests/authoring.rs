//! Mistakes in a pipeline are found before it starts, each with its place and its fix.

use serde_json::{Value, json};

use crate::support::{World, files_below, repository};

const START: &str = "inputs: {goal: {default: x}}
steps:
  - id: plan
    task: touch ran
    schema:
      type: object
      properties: {risk: {$ref: '#/$defs/risk'}, count: {type: integer}}
      $defs: {risk: {enum: [low, high]}}
";

#[test]
fn each_mistake_has_its_line_its_column_and_a_suggestion() {
    for (step, place, words) in [
        ("{run: a, may_fial: true}", "9:14", "Did you mean `may_fail`"),
        ("{rnu: a}", "9:6", "Did you mean `run`"),
        ("{run: a, task: b}", "9:14", "cannot be in one step with `run`"),
        ("{run: a, output: jsno}", "9:14", "none of `text`, `lines` and `json`"),
        ("{run: a, env: {my-var: 1}}", "9:20", "a shell cannot read"),
        ("{task: a, agent: scuot}", "9:15", "Did you mean `scout`"),
        ("{task: a, needs: [plan, pln]}", "9:29", "Did you mean `plan`"),
        ("{task: 'é {steps.plan.rsk}'}", "9:15", "Did you mean `risk`"),
        ("task: |\n      one\n      two {inputs.gaol}", "11:11", "Did you mean `goal`"),
        ("{task: '{input.goal}'}", "9:13", "write {inputs.goal}"),
        ("{task: a, if: steps.plan.risk == hihg}", "9:19", "Did you mean `high`"),
        ("{task: a, if: steps.plan.risk > 1}", "9:19", "It can be: low, high"),
        ("{task: a, if: steps.plan.count == many}", "9:19", "any integer"),
        ("{task: a, if: steps.plan.count.x == 1}", "9:19", "has no fields"),
        ("{task: a, if: status.plan == okay}", "9:19", "Did you mean `ok`"),
        ("{task: a, if: step.plan.risk == low}", "9:19", "Did you mean `steps`"),
        ("{task: a, if: inputs.goal > 1}", "9:19", "is not the number"),
        ("{task: a, if: inputs.goal == true}", "9:19", "true or false"),
        (
            "task: a\n    if:\n      - status.plan == ok\n      - steps.plan.risk = low",
            "12:9",
            "OPERAND OP VALUE",
        ),
        ("{task: a, if: steps.plan.count > 1 && inputs.goal == x}", "9:19", "list them"),
        ("{task: a, if: steps.plan.risk == inputs.goal}", "9:19", "not fixed"),
        ("{task: a, if: '{steps.plan.risk} == low'}", "9:20", "without them"),
        ("{task: a, if: }", "9:15", "is no condition"),
        ("{task: a, if: {none: []}}", "9:15", "`any` or `all`"),
        ("{id: a, task: a, needs: b}\n  - {id: b, task: b}", "9:22", "a needs b needs a"),
        ("{repeat: [{id: a, run: a}], until: status.a == ok}", "9:5", "`max_rounds` is missing"),
        ("{repeat: [{id: a, run: a}], max_round: 2}", "9:33", "Did you mean `max_rounds`"),
        ("{repeat: [{id: a, run: a}], max_rounds: 2}", "9:5", "`until` is missing"),
        ("{repeat: [{run: a}], max_rounds: 1001}", "9:26", "from 1 to 1000"),
        (
            "{repeat: [{run: a}], max_rounds: 2, until: steps.plan.risk == low}",
            "9:41",
            "no step of its loop",
        ),
        (
            "{repeat: [{task: '{steps.b}'}, {id: b, run: b}], max_rounds: 2, until: steps.b == 1}",
            "9:16",
            "{steps.b?}",
        ),
        ("{parallel: [{task: a}, {task: b, if: inputs.goal == x}]}", "9:38", "a step of its own"),
        ("{continue: pln, task: a}", "9:16", "Did you mean `plan`"),
        ("{continue: plan, task: a, model: m}", "9:31", "cannot change in a conversation"),
        ("{id: a, run: a}\n  - {continue: a, task: b}", "10:16", "not one task of an agent"),
        ("{id: a, run: a}\n  - {task: '{steps.a.x}'}", "10:13", "output: json"),
        ("{approve: a, each: plan}", "9:18", "not a known key"),
        ("{run: a}\nmax_cots: 1", "10:1", "Did you mean `max_cost`"),
    ] {
        let world = World::with_pipeline(&format!("{START}  - {step}\n"));
        world.chain("").refused(&[&format!("p.yaml:{place}: "), words]);
        assert!(world.calls().is_empty());
    }
}

#[test]
fn json_has_places_too_and_any_file_may_come_on_stdin() {
    let world = World::new();
    world.file("p.json", "{\"steps\": [\r\n\t{\"run\": \"\\ud83d\\ude00\"},\r\n\t{\"run\": \"b\", \"needs\": [1, \"x\"]}]}");
    world.cmd("chain -f p.json").refused(&["p.json:3:29: step 2: `x` in `needs` names no step"]);
    world.file("p.jsonl", "{\"run\": \"a\"}\n{\"run\": \"b\", \"mayfial\": 1}");
    world.cmd("chain -f p.jsonl").refused(&["p.jsonl:2:14: "]);
    let piped = "# says it\r\nMax-Cost: 1\r\ninputs: {v: 3.10}\r\nsteps:\r\n- Run: echo $V\r\n  Env: {V: '{inputs.v}'}\r\n";
    assert_eq!(world.cmd("chain -f -").stdin(format!("\u{feff}{piped}")).ok().stdout, "3.10\n");
    world.file("p.yaml", "inputs: {}\nstesp: []");
    world.chain("").refused(&["p.yaml:2:1: ", "Did you mean `steps`"]);
}

#[test]
fn inputs_must_be_declared_and_set() {
    let world = World::with_pipeline(
        "inputs:\n  goal: {description: What to do}\n  base: main\nsteps: [{task: 'answer {inputs.goal}-{inputs.base}'}]",
    );
    world.chain("").refused(&["p.yaml:2:3: ", "What to do", "--set goal=VALUE"]);
    world.chain("--set goal=").refused(&["has no value"]);
    world.chain("--set gaol=x").refused(&["Did you mean `goal`"]);
    assert_eq!(world.chain("--set goal=a=b").ok().result()["output"], "a=b-main");

    // A file without `inputs` or a loop has no such placeholders.
    world.file("p.yaml", "- task: answer '{inputs.x} {round}'");
    assert_eq!(world.chain("").ok().result()["output"], "{inputs.x} {round}");
    world.chain("--set x=1").refused(&["no input `x`"]);
}

#[test]
fn loops_past_the_limits_are_refused() {
    let nested = |depth: usize, rounds: usize, task: &str| {
        let wrap =
            |inner, _| json!([{"repeat": inner, "max_rounds": rounds, "until": "status.a == ok"}]);
        (0..depth).fold(json!([{"id": "a", "task": task, "may_fail": true}]), wrap).to_string()
    };
    let world = World::with_pipeline(&nested(5, 2, "answer a"));
    world.chain("").ok();
    for (steps, words) in [
        (nested(6, 2, "a"), "nest fewer loops"),
        (nested(5, 1000, "a"), "over 100000 steps"),
        (nested(1, 1000, &"a".repeat(70_000)), "over 64 MiB"),
    ] {
        world.file("p.yaml", steps);
        world.chain("").refused(&["p.yaml:1:", words]);
    }
}

#[test]
fn the_published_schema_takes_the_bundled_pipelines_and_refuses_slips() {
    let schema = World::new().cmd("schema chain").ok().json();
    let fits =
        |yaml: &str| jsonschema::is_valid(&schema, &serde_yaml::from_str::<Value>(yaml).unwrap());
    for file in files_below(&repository("src/input/bundled")) {
        assert!(fits(&std::fs::read_to_string(&file).unwrap()), "{}", file.display());
    }
    assert!(fits(
        "max_cost: 2\nsetup: x\nsteps: [{approve: a, needs: [], if: {any: [a == b]}}, {parallel: [{run: a, may_fail: true}]}]"
    ));
    for slip in [
        "- {run: a, model: m}",
        "- {repeat: [{run: a}], until: a == b}",
        "- {run: a, output: xml}",
        "{stesp: []}",
    ] {
        assert!(!fits(slip), "{slip}");
    }
}
