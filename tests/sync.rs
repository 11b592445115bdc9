use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::{World, agent_file, files_below};

const COPIES_OF_X: [&str; 4] = [
    ".claude/agents/x.md",
    ".codex/skills/x/SKILL.md",
    ".github/skills/x/SKILL.md",
    ".gemini/skills/x/SKILL.md",
];

fn world_with_x() -> World {
    let world = World::new();
    world.file("agents/agents/team/file.md", agent_file("x", "tools: Read"));
    world
}

/// Every file with its content and time.
fn state(world: &World) -> Vec<impl PartialEq + std::fmt::Debug + use<>> {
    files_below(&world.project)
        .into_iter()
        .map(|path| {
            (std::fs::read(&path).unwrap(), path.metadata().unwrap().modified().unwrap(), path)
        })
        .collect()
}

#[test]
fn copies_are_verbatim_and_a_second_run_writes_nothing() {
    let world = World::new();
    let source = "\u{feff}---\r\nname: x\r\ndescription: d\r\n---\r\nBody";
    world.file("agents/agents/a.md", source);
    world.file("agents/agents/README.md", "# Ours");
    world.file("agents/agents/.DS_Store", "\0");
    let untouched = state(&world);
    world.cmd("sync --dry-run").ok().prints(&["created  .claude/agents/x.md"]);
    world.cmd("sync --check").exits(1);
    assert_eq!(state(&world), untouched);

    let report = world.cmd("sync --format json").ok().says(&["codex: agents are converted"]).json();
    assert_eq!(
        report["targets"]["codex"],
        json!({"created": 1, "updated": 0, "converted": 1, "skipped": 0, "removed": 0, "unchanged": 0})
    );
    assert_eq!(COPIES_OF_X.map(|path| world.read(path)), [source; 4]);
    let synced = state(&world);
    world.cmd("sync").ok().prints(&["1 unchanged", "Nothing was written"]);
    world.cmd("sync --check").ok();
    assert_eq!(state(&world), synced);

    let listed = || world.cmd("agents list --all").ok().stdout.matches("\nx ").count();
    assert_eq!(listed(), 1);
    world.file(COPIES_OF_X[0], agent_file("x", "color: red"));
    assert_eq!(listed(), 2);
}

#[test]
fn files_that_are_not_its_own_survive() {
    let world = world_with_x();
    world.file("agents/agents/reviewer.md", agent_file("reviewer", ""));
    world.file(".claude/agents/reviewer.md", "by hand");
    world.file(".claude/agents/mine.md", "mine");
    world.file(".claude/agents/other.md", agent_file("x", ""));
    world.cmd("sync").ok().says(&[
        "skipped .claude/agents/reviewer.md",
        "--force reviewer",
        "both define `x`",
    ]);
    world.cmd("sync --check").exits(1);
    world.file(COPIES_OF_X[0], "edited");
    std::fs::remove_dir_all(world.path("agents")).unwrap();
    world.cmd("sync").ok().says(&["skipped .claude/agents/x.md", "edited"]);
    assert_eq!(
        ["reviewer", "mine", "x"].map(|name| world.read(&format!(".claude/agents/{name}.md"))),
        ["by hand", "mine", "edited"]
    );
    assert!(!world.has(".codex/skills"));

    world.cmd("sync --force y").refused(&["matches no agent"]);
    world.cmd("sync --force x").ok();
    assert!(!world.has(COPIES_OF_X[0]) && world.has(".claude/agents/reviewer.md"));
}

#[test]
fn an_identical_file_is_adopted_and_other_targets_are_untouched() {
    let world = world_with_x();
    world.file(COPIES_OF_X[0], agent_file("x", "tools: Read"));
    world.cmd("sync --skip gemini").ok();
    std::fs::remove_file(world.path("agents/agents/team/file.md")).unwrap();
    world.cmd("sync --only claude,copilot").ok();
    assert_eq!(COPIES_OF_X.map(|path| world.has(path)), [false, true, false, false]);
}

#[test]
fn every_fault_is_listed_before_anything_is_written() {
    let world = world_with_x();
    let faults = [
        ("upper.md", agent_file("X", "")),
        ("slug-a.md", agent_file("C/.NET Janitor", "")),
        ("slug-b.md", agent_file("c-net-janitor", "")),
        ("open.md", "---\nname: open\n".to_owned()),
        ("empty.md", " \n".to_owned()),
    ];
    for (name, text) in &faults {
        world.file(&format!("agents/agents/{name}"), text);
    }
    let before = state(&world);
    world.cmd("sync").refused(&faults.map(|(name, _)| name));
    world.cmd("sync --from nowhere").refused(&["not a folder"]);
    std::fs::create_dir(world.path(".claude")).unwrap();
    world.cmd("sync --from .claude").refused(&["--skip claude"]);
    assert_eq!(state(&world), before);
}

#[test]
fn names_become_safe_and_files_that_a_target_drops_get_a_warning() {
    let world = World::new();
    world.file("agents/agents/a.md", agent_file("../x", ""));
    world.file("agents/agents/nameless.md", "---\ndescription: Use when: asked\n---\nHi");
    world.file(
        "agents/agents/long.md",
        format!("---\nname: long\ndescription: {}\n---\nHi", "d".repeat(1025)),
    );
    let warnings = world.cmd("sync").ok().stderr;
    let ignored: Vec<_> = warnings
        .lines()
        .filter_map(|line| line.strip_prefix("warning: agents/agents/")?.split_once(" will ignore"))
        .map(|(who, _)| who)
        .collect();
    assert_eq!(
        ignored,
        ["nameless.md: claude", "long.md: copilot", "nameless.md: copilot", "nameless.md: gemini"]
    );
    assert!(world.has(COPIES_OF_X[0]) && world.has(".claude/agents/nameless.md"));
}

#[test]
fn native_files_are_translated_and_remembered() {
    let world = World::new();
    let body = "Keep ''' and \"\"\" and \\d+ and C:\\new\\\n\ttabbed \u{7f} end\\";
    world.file("team/x.md", format!("---\nname: x\ndescription: Use when: asked\ntools: Read, Grep, Bash(git log:*)\ncolor: red\nmodel: sonnet\nmaxTurns: 9\n---\n{body}\n"));
    world.cmd("sync --from team").ok();
    world.cmd("sync --native").ok().says(&[
        "codex cannot keep the tool list",
        "gemini cannot keep Bash(git log:*)",
        "copilot cannot keep `maxTurns`",
        "model `sonnet`",
    ]);
    assert_eq!(COPIES_OF_X.map(|path| world.has(path)), [true, false, false, false]);

    let codex: Value = toml::from_str(&world.read(".codex/agents/x.toml")).unwrap();
    assert_eq!(
        codex,
        json!({"name": "x", "description": "Use when: asked", "sandbox_mode": "read-only", "developer_instructions": body})
    );
    let header = |path| {
        serde_yaml::from_str::<Value>(world.read(path).split("---\n").nth(1).unwrap()).unwrap()
    };
    assert_eq!(
        header(".gemini/agents/x.md"),
        json!({"name": "x", "description": "Use when: asked", "tools": ["read_file", "grep_search"], "max_turns": 9})
    );
    assert_eq!(header(".github/agents/x.agent.md")["tools"], json!(["Read", "Grep"]));

    world.commit();
    world
        .sh("git clone -q -c core.autocrlf=true . ../clone && cd ../clone && subagent sync --check")
        .ok();
    assert!(world.read("../clone/.codex/agents/x.toml").contains("\r\n"));
    world.cmd("sync --no-native").ok();
    assert!(world.has(COPIES_OF_X[1]) && !world.has(".codex/agents"));
}

#[test]
fn neither_the_manifest_nor_a_symlink_leads_outside() {
    let world = world_with_x();
    world.cmd("sync --only claude").ok();
    let text = world.read(COPIES_OF_X[0]);
    let mut manifest: Value = serde_json::from_str(&world.read(".subagent/sync.json")).unwrap();
    let files = &mut manifest["targets"]["claude"]["files"];
    let victims = [
        "src/keep.md",
        ".claude/agents/../../src/keep.md",
        "../outside/keep.md",
        &world.path("src/keep.md").to_string_lossy(),
        ".claude/agents/link.md",
    ]
    .map(str::to_owned);
    for victim in &victims {
        files[victim] = files[COPIES_OF_X[0]].clone();
    }
    world.file(".subagent/sync.json", manifest.to_string());
    world.file("src/keep.md", &text);
    world.file("../outside/keep.md", &text);
    symlink("../../src/keep.md", world.path(".claude/agents/link.md")).unwrap();
    symlink("../outside", world.path(".codex")).unwrap();

    world.cmd("sync --force x").ok().says(&[".codex is a symlink", "left alone"]);
    assert!(world.read("src/keep.md") == text && files_below(&world.path("../outside")).len() == 1);
}

#[test]
fn an_interrupted_sync_is_mended_by_the_next() {
    let world = world_with_x();
    world.cmd("sync").ok();
    world.file("agents/agents/team/file.md", agent_file("x", "color: red"));
    world.file("agents/agents/z.md", agent_file("z", "") + &"long ".repeat(20_000));
    world.file("agents/agents/a.md", agent_file("a", ""));
    // It stops at the first large file, after a smaller one. A kill would leave half a file too.
    world.sh("ulimit -f 20; subagent sync").refused(&["cannot write"]);
    world.file(".claude/agents/.subagent-partial-abc", "half");
    assert!(world.has(".claude/agents/a.md"));
    std::fs::remove_file(world.path("agents/agents/a.md")).unwrap();

    assert!(!world.cmd("sync").ok().stderr.contains("skipped"));
    assert_eq!(
        files_below(&world.path(".claude")),
        ["x", "z"].map(|name| world.path(&format!(".claude/agents/{name}.md")))
    );
    world.cmd("sync --check").ok();
}

#[test]
fn a_script_beside_an_agent_or_a_symbol_in_its_name_stops_nothing() {
    let world = World::new();
    world.file("agents/agents/lint.sh", "exit 0");
    for (file, name) in ["C# Expert", "C++ Expert", "C Expert", "F# Coach"].iter().enumerate() {
        world.file(&format!("agents/agents/{file}.md"), agent_file(name, ""));
    }
    world.cmd("sync --only claude").ok().says(&["not synced", "lint.sh"]);
    let copies = ["c-expert", "c-plus-plus-expert", "c-sharp-expert", "f-coach"]
        .map(|name| format!(".claude/agents/{name}.md"));
    assert_eq!(files_below(&world.path(".claude")), copies.each_ref().map(|path| world.path(path)));

    for copy in &copies {
        world.file(copy, "edited");
    }
    world.cmd("sync --only claude --force 'c# expert'").ok();
    assert_eq!(copies.map(|path| world.read(&path) == "edited"), [true, true, false, true]);
}

#[test]
fn what_a_target_would_misread_is_respelt_or_warned_of() {
    let world = World::new();
    let prompt = "Look in ${HOME}, log `${user_id}`, and keep ${A:-b}, ${} and ${query}.";
    world
        .file("agents/agents/x.md", agent_file("x", "tools: [codebase, Read, editFiles]") + prompt);
    world.file("agents/agents/y.md", "Notes\n\ntools: Read\n");
    world.cmd("sync --native").ok().says(&[
        "x.md: gemini fails on `${NAME}`",
        "x.md: claude has no tools called codebase, editFiles;",
        "y.md: codex gives it every tool",
    ]);
    assert!(
        world
            .read(".gemini/agents/x.md")
            .contains("Look in ${HOME-}, log `${ user_id }`, and keep ${A:-b}, ${} and ${query}.")
    );
    assert!(world.read(".github/agents/x.agent.md").contains(prompt));
}

#[test]
fn a_new_agent_is_synced_or_said_to_be_left_out() {
    let world = World::new();
    world.cmd("agents new migrator").ok();
    world.cmd("sync").ok().prints(&[".claude/agents/migrator.md"]);
    assert_eq!(world.cmd("agents list").ok().stdout.matches("migrator").count(), 1);
    world.file("agents/agents/other.md", agent_file("other", ""));
    world.cmd("sync --check").ok();
    world.cmd("sync --from agents/agents").ok();
    world.cmd("sync").ok().says(&["not synced", ".subagent/agents/migrator.md"]);
}

#[test]
fn a_cause_has_one_warning_however_many_agents_have_it() {
    let world = World::new();
    for number in 0..20 {
        let tools = ["Read", "Read, Grep"][number % 2];
        let keys = format!("model: haiku\ntools: {tools}");
        world.file(&format!("agents/agents/{number}.md"), agent_file(&format!("a{number}"), &keys));
    }
    let log = world.cmd("sync --native --only codex").ok().says(&["19.md", "tool list"]).stderr;
    assert_eq!(log.lines().count(), 2, "{log}");
}
