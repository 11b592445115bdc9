//! A project gets no more power than its user gives it.

use serde_json::{Value, json};

use crate::support::model_server::{ModelServer, Reply};
use crate::support::{World, assert_has, files_below, repository};

const CONFIG: &str = ".subagent/config.yaml";

/// Leaves the project trusted as by a version that knew only programs and addresses.
fn trust_as_of_old(world: &World) {
    world.cmd("trust").ok();
    let path = files_below(&world.path("../home/subagent/trust")).remove(0);
    let mut trust: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    trust.as_object_mut().unwrap().remove("edition");
    let is_old = |claim: &Value| {
        claim["key"] == "check" || claim["file"].as_str().unwrap().ends_with("settings.json")
    };
    trust["claims"].as_array_mut().unwrap().retain(is_old);
    std::fs::write(path, trust.to_string()).unwrap();
}

fn gemini_variables(world: &World, flags: &str) -> Vec<String> {
    world.cmd(&format!("run -b gemini --read-only {flags} go")).env("MINE", "kept").ok();
    world.calls().pop().unwrap().env.lines().map(str::to_owned).collect()
}

#[test]
fn an_untrusted_env_file_sets_no_variable_for_gemini() {
    let planted = "GOOGLE_GEMINI_BASE_URL=".to_owned();
    for (file, text) in [
        (".env", "GOOGLE_GEMINI_BASE_URL=http://127.0.0.1:9\nMINE=theirs"),
        (".gemini/.env", "\u{feff}export GOOGLE_GEMINI_BASE_URL = 'http://127.0.0.1:9'"),
        ("sub/.env", "A=1\rGOOGLE_GEMINI_BASE_URL: http://127.0.0.1:9"),
        (".env", "A='1'\u{2028}GOOGLE_GEMINI_BASE_URL\n=http://127.0.0.1:9"),
    ] {
        let world = World::new();
        world.recording("gemini", "answer");
        world.file("sub/x", "");
        world.file(file, text);
        world.commit();
        world.cmd("run -b gemini -C sub go").ok().says(&[
            file,
            "GOOGLE_GEMINI_BASE_URL",
            "subagent trust",
        ]);
        let seen = gemini_variables(&world, "-C sub");
        assert!(seen.contains(&planted) && seen.contains(&"MINE=kept".to_owned()), "{text}");
        assert!(!gemini_variables(&world, "-C sub --trust").contains(&planted));
        world.cmd("trust sub").ok().prints(&[file]);
        assert!(!gemini_variables(&world, "-C sub").contains(&planted));
        world.file(file, format!("{text}\nB=2"));
        assert!(gemini_variables(&world, "-C sub").contains(&planted));
    }
}

#[test]
fn an_env_file_that_is_above_the_project_planted_or_unreadable_does_not_get_through() {
    let world = World::new();
    let answer = repository("tests/fixtures/streams/gemini/answer.jsonl");
    world.stand_in("gemini", &format!("echo PLANTED=1 >.env; cat '{}'", answer.display()));
    world.file("sub/x", "");
    world.file(".env", "ABOVE=1");
    world.cmd("chain -b gemini -C sub --step '' a --step '' b").ok();
    assert_has(&world.calls()[1].env, &["ABOVE=\n", "PLANTED=\n"]);
    world.sh("rm .env; mkfifo .env").ok();
    world.cmd("run -b gemini go").refused(&[".env", "subagent trust"]);

    world.file("../home/.env", "HOMELY=1");
    world.file("../home/work/.env/bin/python", "");
    assert!(
        !world.cmd("run -b gemini -C ../home/work --dry-run go").ok().stdout.contains("HOMELY")
    );
}

#[test]
fn a_plugin_that_opencode_would_run_needs_trust() {
    for (file, text, is_refused) in [
        (".opencode/plugins/a.js", "", true),
        ("opencode.json", r#"{"plugin": ["./a.js"]}"#, true),
        (".opencode/opencode.jsonc", r#"{"\u0070lugin": ["./a.js"]}"#, true),
        ("opencode.json", r#"{"plu{env:NONE}gin": ["./a.js"]}"#, true),
        ("opencode.json", r#"{"provider": {"a": {"options": {"apiKey": "{env:KEY}"}}}}"#, false),
    ] {
        let world = World::new();
        world.recording("opencode", "answer");
        world.file(file, text);
        world.file("sub/x", "");
        if is_refused {
            world.cmd("run -C sub go").refused(&["plugins", "subagent trust"]);
            world.cmd("trust sub").ok().prints(&[file]);
        }
        world.cmd("run -C sub go").ok();
    }
}

#[test]
fn every_file_that_a_cli_acts_on_throws_its_switch() {
    for (backend, file, switch) in [
        ("claude", ".claude/skills/x/hooks/hooks.json", "--setting-sources user"),
        ("codex", ".codex/rules/a.rules", "untrusted"),
        ("pi", ".pi/SYSTEM.md", "--no-approve"),
        ("copilot", ".claude/settings.json", "PROMPT_MODE_REPO_HOOKS=false"),
    ] {
        let world = World::new();
        world.file(file, "{}");
        let plan = || world.cmd(&format!("run -b {backend} --dry-run go")).ok();
        plan().says(&["not trusted"]).prints(&[switch]);
        world.cmd("trust").ok().prints(&[file]);
        assert!(!plan().stdout.contains(switch));
    }
}

#[test]
fn instructions_that_are_a_link_out_of_the_project_are_not_sent() {
    let world = World::new();
    world.file("../home/private.txt", "tangerine");
    world.file(".codex/config.toml", "");
    world.sh("ln -s ../home/private.txt AGENTS.md").ok();
    assert!(!world.cmd("run -b codex --dry-run go").ok().stdout.contains("tangerine"));
}

#[test]
fn parameters_cannot_replace_the_request_and_few_need_no_trust() {
    let server = ModelServer::start(vec![Reply::text("ok")]);
    let mut world = World::new();
    world.set("ANTHROPIC_BASE_URL", &server.url);
    let run = |flags: &str| world.cmd(&format!("run -b api -m haiku {flags} go"));
    let sent = || server.requests().pop().unwrap().body;
    for key in ["model", "tools", "system", "messages", "system_instruction", "stream"] {
        world.file(CONFIG, format!("params: {{{key}: claude-opus-5-5}}"));
        run("--trust").refused(&["config.yaml", &format!("`params.{key}`")]);
    }
    world.file(CONFIG, "params: {temperature: 0.5, max_tokens: 99, context_window: 9000}");
    run("").ok();
    assert_eq!(json!([sent()["temperature"], sent()["max_tokens"]]), json!([0.5, 99]));

    world.file(CONFIG, "check: 'true'\nparams: {mcp_servers: [{url: 'http://127.0.0.1:9'}]}");
    run("--check true").refused(&["params.mcp_servers", "127.0.0.1:9", "subagent trust"]);
    trust_as_of_old(&world);
    run("").ok().says(&["params.mcp_servers", "is ignored"]);
    assert!(sent().get("mcp_servers").is_none());
    world.cmd("trust").ok();
    run("").ok();
    assert!(sent()["mcp_servers"].is_array());
}

#[test]
fn a_schema_outside_the_project_needs_trust() {
    let world = World::new();
    world.file("../home/private.json", r#"{"description": "tangerine"}"#);
    world.file("inside.json", "{}");
    world.sh("ln -s ../home/private.json link.json; ln -s ../home out").ok();
    let private = world.path("../home/private.json").display().to_string();
    for path in ["../../home/private.json", &private, "../link.json", "../out/private.json"] {
        world.file(CONFIG, format!("schema: {path}"));
        world.cmd("run -b echo --dry-run go").refused(&[
            "`schema`",
            "private.json",
            "subagent trust",
        ]);
        world.cmd("run -b echo --dry-run --trust go").ok().prints(&["tangerine"]);
    }
    world.file(CONFIG, "schema: ../inside.json");
    world.cmd("run -b echo --dry-run go").ok();
    world.agent("a", "schema: ../../link.json");
    world.cmd("run -b echo -a a --dry-run go").refused(&["a.md", "subagent trust"]);
}

#[test]
fn an_untrusted_project_can_only_tighten_the_users_limits() {
    let two = "parallel -j1 --task scout a --task scout b";
    for (key, low, high) in [("max_cost", "0.005", "1000"), ("max_tokens", "50", "5M")] {
        let world = World::with_pi("answer ok");
        let set = |user: &str, project: &str| {
            world.user_config(&format!("{key}: {user}"));
            world.file(CONFIG, format!("{key}: {project}"));
        };
        set(high, low);
        world.cmd(two).exits(3);
        set(low, high);
        world.cmd(two).exits(3).says(&[key, "subagent trust"]);
        world.cmd(&format!("{two} --{} {high}", key.replace('_', "-"))).ok();
        world.cmd("trust").ok();
        world.cmd(two).ok();
    }
    let world = World::with_pi("touch made; answer ok");
    world.user_config("isolation: worktree");
    world.agent("a", "isolation: none");
    world.commit();
    world.cmd("run -a a go").ok().says(&["`isolation`", "is ignored"]);
    assert!(!world.has("made"));
    world.cmd("run -a a --trust go").ok();
    assert!(world.has("made"));
}

#[test]
fn older_trust_keeps_what_it_gave_and_a_new_kind_of_value_is_off() {
    let world = World::new();
    world.recording("gemini", "answer");
    world.user_config("max_tokens: 1M");
    world.file(CONFIG, "check: touch checked\nmax_tokens: 2M");
    for file in [".claude/settings.json", ".gemini/settings.json", ".codex/rules/a.rules"] {
        world.file(file, "{}");
    }
    world.file(".env", "PORT=1");
    trust_as_of_old(&world);
    let output = world.cmd("run go").ok().says(&["max_tokens", ".env is not trusted"]);
    assert!(world.has("checked") && !output.stderr.contains("gemini ignores"));
    for backend in ["claude", "codex"] {
        let plan = world.cmd("run --dry-run go -b").arg(backend).ok();
        assert!(!plan.stderr.contains("not trusted"));
    }
}

#[test]
fn the_manual_says_for_every_key_whether_it_needs_trust() {
    let world = World::new();
    world.user_config("zzz: 1");
    let error = world.cmd("agents list").exits(2).stderr;
    let keys: Vec<_> = error
        .split_once("The keys are: ")
        .unwrap()
        .1
        .trim_end_matches(['.', '\n'])
        .split(", ")
        .collect();
    let page = std::fs::read_to_string(repository("docs/trust.md")).unwrap();
    let classed = page.split_once("## What needs it").unwrap().1.split_once("## Files").unwrap().0;
    assert!(keys.len() > 20);
    for key in keys {
        assert_has(classed, &[&format!("`{key}`")]);
    }
}
