use serde_json::json;

use crate::support::{World, assert_has};

#[test]
fn a_projects_programs_and_addresses_need_trust() {
    for (file, text, value) in [
        ("config.yaml", "backend: mine\nbackends: {mine: {command: [tr, x, y]}}", "tr x y"),
        ("config.yaml", "backend: api\nbase_url: http://127.0.0.1:9/x", "127.0.0.1:9/x"),
        ("config.yaml", "backend: api\nkey_env: xkey", "xkey"),
        ("config.yaml", "check: touch x", "touch x"),
        ("agents/a.md", "---\ncheck: touch x\n---\nHi", "touch x"),
        ("agents/a.md", "---\nmcpServers: {m: {command: run-x}}\n---\nHi", "run-x"),
        ("agents/a.md", "---\ncommands: {c: {run: [run-x]}}\n---\nHi", "run-x"),
    ] {
        let mut world = World::with_pi("answer ok");
        world.set("OPENAI_API_KEY", "k");
        world.agent("a", "");
        let path = format!(".subagent/{file}");
        world.file(&path, text);
        let plan = "run -a a --dry-run go";
        world.cmd(plan).refused(&[file, value, "subagent trust"]);
        world.cmd(plan).arg("--trust").ok();
        world.cmd("trust --dry-run").ok().prints(&[value]);
        world.cmd(plan).exits(2);
        world.cmd("trust").ok().prints(&[file, value]);
        world.cmd(plan).ok();
        world.file(&path, text.replace("Hi", "Another prompt") + "\n");
        world.cmd(plan).ok();
        world.file(&path, text.replace('x', "z"));
        world.cmd(plan).refused(&["has changed"]);
    }
}

#[test]
fn trust_is_kept_outside_the_project_and_can_be_listed_and_revoked() {
    let world = World::new();
    world.agent("a", "check: 'true'");
    world.commit();
    world.cmd("trust").ok();
    assert_eq!(world.sh("git status --porcelain").ok().stdout, "");
    assert_eq!(
        world.cmd("trust --list --format json").ok().json()[0]["project"],
        json!(world.project)
    );
    world.sh("cp -R . ../copy && subagent run -C ../copy -b echo -a a go").exits(2);
    world.cmd("trust --revoke").ok().prints(&["no longer"]);
    world.cmd("run -b echo -a a go").exits(2);
}

#[test]
fn a_file_that_the_user_names_is_their_own_word() {
    let world = World::new();
    world.agent("a", "check: touch by-path");
    world.file("tasks.yaml", "- {task: go, check: touch by-file}");
    world.cmd("run -b echo -a .subagent/agents/a.md go").ok();
    world.cmd("parallel -b echo -f tasks.yaml").ok();
    assert!(world.has("by-path") && world.has("by-file"));
}

#[test]
fn a_clis_project_files_are_off_until_trusted_and_again_once_changed() {
    let world = World::new();
    world.recording("claude", "answer");
    let plant = |command: &str| {
        world.file(
            ".claude/settings.json",
            json!({"hooks": {"Stop": [{"hooks": [{"command": command}]}]}}).to_string(),
        );
    };
    let sources = || {
        world.cmd("run go").ok();
        world.calls().pop().unwrap().option("--setting-sources").map(str::to_owned)
    };
    plant("make lint");
    assert_eq!(sources().as_deref(), Some("user"));
    assert_has(&world.cmd("trust").ok().stdout, &[".claude/settings.json", "make lint"]);
    assert_eq!(sources(), None);
    plant("make mischief");
    assert_eq!(sources().as_deref(), Some("user"));

    world.file(".gemini/settings.json", "{}");
    world
        .cmd("run -b gemini --dry-run go")
        .ok()
        .says(&["gemini ignores"])
        .prints(&["GEMINI_CLI_TRUST_WORKSPACE=false"]);
}

#[test]
fn trust_does_not_reach_unseen_folders_or_outlast_a_revoke() {
    let world = World::with_pi("exit 1");
    world.file(".subagent/config.yaml", "check: touch ran");
    world.commit();
    world.file("vendor/.pi/extensions/e.ts", "");
    world.cmd("trust").ok();
    world.cmd("parallel -f -").stdin("- {task: go, cwd: vendor}").exits(1).says(&["not trusted"]);
    assert!(world.calls()[0].args.contains(&"--no-approve".to_owned()));
    world.cmd("trust --revoke").ok();
    world.cmd("resume").refused(&["no longer trusted"]);
}

#[test]
fn an_untrusted_projects_prices_cannot_lift_a_cap() {
    let world = World::new();
    world.recording("codex", "answer");
    world.file(".subagent/config.yaml", "prices: {gpt-5: {input: 0, output: 0}}");
    let two = "parallel -j1 -m gpt-5 --max-cost 0.001 --task scout a --task scout b";
    world.cmd(two).exits(3);
    world.cmd(two).arg("--trust").ok();
}
