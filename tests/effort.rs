use serde_json::json;

use crate::api::{WIRES, run};
use crate::support::World;
use crate::support::model_server::{ModelServer, Reply, Request};

#[test]
fn each_cli_gets_the_effort_in_its_own_words() {
    let world = World::new();
    world.agent("deep", "Effort: None");
    for (backend, words) in [
        ("claude", "--effort low"),
        ("codex", "-c 'model_reasoning_effort=\"none\"' -\n"),
        ("pi", "--thinking off"),
        ("copilot", "--reasoning-effort none"),
        ("opencode", "--variant none"),
    ] {
        world.cmd(&format!("run --dry-run -a deep -b {backend} go")).ok().prints(&[words]);
    }
    world.cmd("run --dry-run -a deep -b claude --effort max go").ok().prints(&["--effort max"]);
    world
        .cmd("run --dry-run -a deep -b gemini go")
        .ok()
        .says(&["`effort` has no effect on gemini"]);
    world.cmd("run -b echo --effort hard go").refused(&["--effort", "`hard` is not none, minimal"]);
}

#[test]
fn every_wire_gets_the_effort() {
    let world = World::new();
    let places = [
        ("/output_config/effort", json!("medium")),
        ("/reasoning_effort", json!("medium")),
        ("/generationConfig/thinkingConfig/thinkingBudget", json!(8000)),
        ("/reasoning/effort", json!("medium")),
    ];
    for (wire, (place, value)) in WIRES.into_iter().zip(places) {
        let server = ModelServer::start(vec![Reply::text("ok")]);
        run(&world, &server, &format!("{wire} --effort medium")).ok();
        assert_eq!(server.requests()[0].body.pointer(place), Some(&value), "{wire}");
    }
}

#[test]
fn flags_go_over_an_agents_effort_and_parameters_one_by_one() {
    let world = World::new();
    world.agent("a", "effort: low\nparams: {temperature: 1, seed: 7}");
    world.agent("b", "params: {reasoning_effort: low}");
    for (flags, sent) in [
        ("-a a --param temperature=0.2 --param user=me", json!(["low", 0.2, 7, "me"])),
        ("-a a --param reasoning_effort=high", json!(["high", 1, 7, null])),
        ("-a b --effort high", json!(["high", null, null, null])),
    ] {
        let server = ModelServer::start(vec![Reply::text("ok")]);
        run(&world, &server, &format!("-m openai/m {flags}")).ok();
        let body = &server.requests()[0].body;
        let fields = ["reasoning_effort", "temperature", "seed", "user"].map(|key| &body[key]);
        assert_eq!(json!(fields), sent, "{flags}");
    }
    let server = ModelServer::start(vec![Reply::text("ok")]);
    run(&world, &server, "-m openai/m --param model=other").refused(&["`params.model`"]);
    world.cmd("run --dry-run -b pi --param seed=1 go").ok().says(&["no effect on pi"]);
}

#[test]
fn a_reply_and_a_resume_keep_the_effort_or_take_another() {
    let world = World::with_pi("[ -e ../good ] && answer ok");
    world.cmd("run --retries 0 --effort low go").exits(1);
    world.file("../good", "");
    world.cmd("resume --effort high").ok();
    world.cmd("reply more").ok();
    world.cmd("reply --effort max more").ok();
    let calls = world.calls();
    let levels: Vec<_> = calls.iter().map(|call| call.option("--thinking").unwrap()).collect();
    assert_eq!(levels, ["low", "high", "high", "max"]);
}

#[test]
fn another_meaning_of_the_word_stays_harmless() {
    let world = World::with_pi("answer ok");
    world.agent("a", "effort: 2 hours");
    world.cmd("run -a a go").ok().says(&["`effort` is ignored"]);
    world.file("t.csv", "task,effort\ngo,high\n");
    world.cmd("parallel -f t.csv").ok();
    assert!(world.calls().iter().all(|call| call.option("--thinking").is_none()));
}

#[test]
fn a_reply_and_a_resume_put_parameters_over_the_earlier_ones() {
    let world = World::new();
    let server = ModelServer::with(|_, request| match request.body["temperature"].as_u64() {
        Some(9) => Reply::error(400, "temperature is out of range"),
        _ => Reply::text("ok"),
    });
    run(&world, &server, "-m openai/m --effort low --param temperature=9 --param seed=7").exits(1);
    world.cmd("resume --param model=other").refused(&["`params.model`"]);
    world.cmd("resume --param temperature=warm").refused(&["temperature", "a number"]);
    world.cmd("resume --param temperature=1").ok();
    world.cmd("reply --param seed=8 --param reasoning_effort=high more").ok();
    world.cmd("reply --effort medium more").ok();
    let sent = |request: &Request| {
        json!(["temperature", "seed", "reasoning_effort"].map(|key| &request.body[key]))
    };
    let sent: Vec<_> = server.requests().iter().map(sent).collect();
    assert_eq!(
        json!(sent),
        json!([[9, 7, "low"], [1, 7, "low"], [1, 8, "high"], [1, 8, "medium"]])
    );
}

#[test]
fn a_reply_on_another_wire_keeps_its_conversation() {
    for (first, second, field) in [
        ("-m openai/m", "wire=responses", "input"),
        ("-m openai/m --param wire=responses", "wire=chat", "messages"),
    ] {
        let world = World::new();
        let look = Reply::call("ls", json!({"path": "."}));
        let answer = Reply::text("first answer").thinking();
        let server = ModelServer::start(vec![look, answer, Reply::text("ok")]);
        world.cmd(&format!("run --base-url {} {first} go", server.url)).ok();
        world.cmd(&format!("reply --param {second} more")).ok();
        let requests = server.requests();
        assert!(requests[1].body.get(field).is_none(), "{first}");
        let sent = requests[2].body[field].to_string();
        assert!(sent.contains(r#"{\"path\":\".\"}"#) && sent.contains("first answer"), "{sent}");
    }
}

#[test]
fn a_reply_tunes_the_fallback_too_and_warns_of_what_has_no_effect() {
    let world = World::with_pi("answer ok");
    world.cmd("run --fallback pi:other go").ok();
    let reply = world.cmd("reply --dry-run --format json --effort max --param seed=1 more").ok();
    assert_eq!(reply.json()["tasks"][0]["fallback"]["effort"], "max");
    reply.says(&["model parameters have no effect on pi"]);
}

#[test]
fn a_dry_run_shows_the_parameters() {
    let world = World::new();
    let flags =
        "--dry-run -m openai/m --base-url http://localhost:1 --param seed=7 --param user=me";
    world.cmd(&format!("run {flags} go")).ok().prints(&["seed=7", "user=\"me\""]);
    let plan = world.cmd(&format!("run {flags} --format json go")).ok().json();
    assert_eq!(plan["tasks"][0]["params"], json!({"seed": 7, "user": "me"}));
}
