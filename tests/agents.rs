use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::{World, agent_file, assert_has, repository};

#[test]
fn every_sample_reads_as_expected() {
    let world = World::new();
    let folder = repository("tests/fixtures/agents");
    let expected: Value =
        serde_json::from_slice(&std::fs::read(repository("tests/fixtures/agents.json")).unwrap())
            .unwrap();
    let listing = world
        .cmd("agents list --format json --agents-dir")
        .arg(&folder)
        .ok()
        .says(&["unclosed.md:1:"]);
    let listed = listing.json();
    assert_eq!(expected.as_object().unwrap().len(), 30);
    for (file, want) in expected.as_object().unwrap() {
        let path = folder.join(file);
        let is_listed =
            listed.as_array().unwrap().iter().any(|agent| agent["path"] == path.to_str().unwrap());
        assert_eq!(is_listed, want.get("name").is_some(), "{file}");
        if is_listed {
            let shown = world.cmd("agents show --format json").arg(&path).ok().json();
            want.as_object()
                .unwrap()
                .iter()
                .for_each(|(key, value)| assert_eq!(&shown[key], value, "{file}: {key}"));
        }
    }
}

#[test]
fn unreadable_frontmatter_is_an_error_with_its_line() {
    for (keys, line) in [
        ("tools: [Read, Grep", 4),
        ("tools: \"Read", 4),
        ("tools: Bash(git log", 4),
        ("tools: 5", 4),
        ("color: 'red\ntools: Read", 4),
        ("color: 'red\ntools: Read\nvibe: calm'", 5),
        ("  tools: Read", 4),
        ("tools = Read", 4),
        ("tools: Read\ntools: Bash", 4),
        ("tools: Read\nTools: Bash", 4),
        ("timeout: soon", 4),
        ("enabled: maybe", 4),
        (&format!("tools: {}", "[".repeat(100_000)), 4),
    ] {
        let world = World::new();
        world.agent("scout", keys);
        let place = format!("scout.md:{line}:");
        world.cmd("agents validate").exits(1).says(&[&place]);
        world.cmd("run -b echo -a scout hi").refused(&[&place]);
        world.cmd("run -b echo -a planner hi").ok();
    }
}

#[test]
fn restrictions_hold_in_every_spelling() {
    let world = World::new();
    for (keys, capabilities) in [
        ("tools:Read", json!(["Read"])),
        ("Tools: Read; Grep", json!(["Read", "Grep"])),
        ("allowed-tools: Read", json!(["Read"])),
        ("tools:\n\t- Read", json!(["Read"])),
        ("tools: \"Read\", \"Grep\"", json!(["Read", "Grep"])),
        ("tools: Read Bash (git log:*)", json!(["Read", "Bash(git log:*)"])),
        ("tools: Read, Bash\ndisallowedTools: bash", json!(["Read"])),
        ("tools: Read, Bash\npermissionMode: plan", json!(["Read"])),
        ("tools: Read, Write, Edit, Bash\npermission:\n  edit: deny\n  bash: ask", json!(["Read"])),
        ("disallowedTools: '*'", json!([])),
    ] {
        world.agent("a", keys);
        assert_eq!(
            world.cmd("agents show a --format json").ok().json()["capabilities"],
            capabilities,
            "{keys}"
        );
    }
}

#[test]
fn the_first_source_wins() {
    let world = World::new();
    world.commit();
    let places = [
        ("../extra", "flag"),
        ("../system", "system"),
        ("sub/.github/agents", "project"),
        (".subagent/agents/deep", "project"),
        (".claude/agents", "project"),
        ("../home/subagent/agents", "global"),
        ("../home/.pi/agent/agents", "global"),
    ];
    for (folder, _) in places {
        world.file(&format!("{folder}/x.md"), agent_file("Scout", ""));
    }
    let show = |flags: &str| {
        world
            .cmd(&format!("agents show SCOUT --format json -C sub --agents-dir ../extra {flags}"))
            .ok()
            .json()
    };
    for (folder, source) in places {
        let shown = show("");
        assert!(
            shown["path"].as_str().unwrap().contains(folder.trim_start_matches("..")),
            "{folder}: {shown}"
        );
        assert_eq!(shown["source"], source);
        if source == "project" {
            assert_eq!(show("--scope global")["source"], "global");
        } else if source == "global" {
            assert_eq!(show("--scope project")["source"], "bundled");
        }
        std::fs::remove_file(world.path(&format!("{folder}/x.md"))).unwrap();
    }
    assert_eq!(show("")["source"], "bundled");
}

#[test]
fn bundled_agents_name_no_vendor_and_only_two_can_write() {
    let world = World::new();
    for (name, read_only) in [
        ("scout", true),
        ("planner", true),
        ("reviewer", true),
        ("worker", false),
        ("agent-writer", false),
    ] {
        let agent = world.cmd(&format!("agents show {name} --format json")).ok().json();
        assert_eq!(
            json!([agent["model"], agent["backend"], agent["read_only"]]),
            json!([null, null, read_only]),
            "{name}"
        );
    }
    world.cmd("run -b echo -a worker --dry-run go").ok().prints(&["timeout 1h"]);
    world
        .cmd("agents validate")
        .arg(repository("agents"))
        .ok()
        .prints(&["5 agents: 0 errors, 0 notices"]);
}

#[test]
fn an_unknown_name_starts_nothing() {
    let world = World::with_pi("answer ok");
    world.cmd("parallel --task scout a --task scuot b").refused(&[
        "task 2",
        "unknown agent `scuot`",
        "`scout`",
    ]);
    assert!(world.calls().is_empty());

    world
        .cmd("run -a scuot --allow-unknown-agent a")
        .ok()
        .says(&["warning: unknown agent `scuot`"]);
    world.cmd("run a").ok();
    world.cmd("run -a scout a").ok();
    let calls = world.calls();
    assert_has(&calls[0].prompt, &["working alone", "ask none"]);
    assert_eq!(calls[0].prompt, calls[1].prompt);
    assert!(
        calls[2].prompt.starts_with(&calls[0].prompt) && calls[2].prompt.contains("You explore")
    );
}

#[test]
fn a_disabled_agent_is_hidden_and_hides_its_namesakes() {
    let world = World::new();
    world.agent("worker", "enabled: false");
    assert!(!world.cmd("agents list").ok().stdout.contains("worker"));
    world.cmd("agents list --all").ok().prints(&["project (disabled)", "bundled (shadowed)"]);
    world.cmd("run -b echo -a worker go").refused(&["disabled", "worker.md"]);
}

#[test]
fn twins_are_both_listed_and_run_only_by_path() {
    let world = World::new();
    world.file(".claude/agents/a/one.md", agent_file("twin", ""));
    world.file(".claude/agents/b/two.md", agent_file("Twin", ""));
    symlink("..", world.path(".claude/agents/a/loop")).unwrap();
    assert_eq!(
        world.cmd("agents list").ok().stdout.to_lowercase().matches("about twin").count(),
        2
    );
    world.cmd("run -b echo -a twin go").refused(&["a/one.md", "b/two.md"]);
    world.cmd("run -b echo -a .claude/agents/b/two.md go").ok();
    world.cmd("agents validate").exits(1).says(&["also used by"]);
}

#[test]
fn validate_names_keys_that_have_no_effect() {
    let world = World::new();
    world.agent("a", "color: red\nbackground: true\n\ntool: Read");
    world
        .cmd("agents validate")
        .ok()
        .says(&["a.md:5: `background` has no effect", "did you mean `tools`"]);
}
