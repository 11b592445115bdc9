//! An agent gets the tools that its file gives it, in whichever tool's format that is written.

use serde_json::{Value, json};

use crate::support::World;

fn capabilities(world: &World, agent: &str) -> Value {
    world.cmd("agents show --format json").arg(agent).ok().json()["capabilities"].take()
}

#[test]
fn text_above_the_frontmatter_never_lets_a_namesake_run() {
    let world = World::new();
    let worker = |start: &str| {
        world.file(".claude/agents/worker.md", format!("{start}tools: Read\n---\nHi"));
    };
    for comment in ["<!-- Generated.\nDo not edit. -->", "# Copyright", "// a\r\n\r\n<!-- b -->"] {
        worker(&format!("{comment}\n---\n"));
        assert_eq!(capabilities(&world, "worker"), json!(["Read"]));
    }
    for start in ["Here is your agent:\n---\n", "```markdown\n---\n", "name: worker\n", "— \n"] {
        worker(start);
        world.cmd("run -b echo -a worker go").refused(&["worker.md:", "not in frontmatter"]);
    }
    world.file(
        ".claude/agents/README.md",
        "# Agents\n\n---\n\nLike so:\n```\n---\nname: scout\ntools: Read\n---\n```",
    );
    assert!(!world.cmd("run -b echo -a scout go").ok().stderr.contains("warning"));
}

#[test]
fn a_restriction_in_another_spelling_is_obeyed_or_warned_of() {
    let world = World::new();
    let (reading, both) = (json!(["Read"]), json!(["Read", "Bash"]));
    for (keys, allowed, warning) in [
        ("permissionMode: read-only", &reading, ""),
        ("permission_mode: ReadOnly", &reading, ""),
        ("permissionMode: plann", &reading, "taken to mean read-only"),
        ("permissionMode: careful", &both, "limits nothing"),
        ("permissionMode: acceptEdits", &both, ""),
        ("tool: Read", &reading, "did you mean `tools`"),
        ("tool: jira", &both, "`tool` is ignored"),
        ("excludeTools: [run_shell_command]", &reading, ""),
        ("denied-tools: Bash", &reading, ""),
        ("excludeTools: 5", &both, "`excludeTools` is ignored"),
        ("disalowedTools: Bash", &both, "did you mean `disallowedTools`"),
        ("blocked_commands: [rm]", &both, "`blocked_commands` is ignored"),
        ("sandbox_mode: read-only", &reading, ""),
        ("sandbox_mode: workspace-write", &both, "not enforced"),
        (
            "hooks:\n  PreToolUse:\n    - {matcher: Bash, hooks: [{command: exit 2}]}",
            &both,
            "needs your trust",
        ),
        (
            "hooks:\n  PreToolUse:\n    - matcher: Bash: all\n   bad",
            &both,
            "no guard in PreToolUse",
        ),
        ("hooks: {pre: echo hello}", &both, ""),
    ] {
        // After a description that is not valid YAML, each key is read on its own.
        for description in ["Fine", "Use when: this\nuser: and that"] {
            world.file(
                ".claude/agents/a.md",
                format!("---\ndescription: {description}\n{keys}\ntools: Read, Bash\n---\nHi"),
            );
            assert_eq!(&capabilities(&world, "a"), allowed, "{keys}");
            let said = world.cmd("run -b echo -a a go").ok().says(&[warning]).stderr;
            assert_eq!(said.contains("warning"), !warning.is_empty(), "{keys}: {said}");
        }
    }
    world.agent("worker", "disable: true");
    world.cmd("run -b echo -a worker go").refused(&["disabled", "worker.md"]);
}

#[test]
fn copilots_groups_are_spelt_out_in_its_own_files_alone() {
    let world = World::new();
    for (path, tools, allowed) in [
        ("a.agent.md", "[read, edit, search]", json!(["Read", "Edit", "Write", "Grep", "Glob"])),
        (".github/agents/a.md", "['codebase', 'execute']", json!(["Read", "Grep", "Glob", "Bash"])),
        (".github/agents/b.md", "[Read, Edit]", json!(["Read", "Edit"])),
        (".claude/agents/a.md", "[read, edit]", json!(["Read", "Edit"])),
    ] {
        world.file(path, format!("---\ntools: {tools}\n---\nHi"));
        assert_eq!(capabilities(&world, path), allowed, "{path}");
    }
}

#[test]
fn opencodes_switches_and_patterns_take_away_only_what_they_name() {
    let world = World::new();
    let shell_and_writing = |keys: &str| {
        world.agent("a", keys);
        let mut tools: Vec<String> = serde_json::from_value(capabilities(&world, "a")).unwrap();
        assert!(tools.iter().any(|tool| tool == "Read"), "{keys}");
        tools.retain(|tool| ["Bash", "Write", "Edit"].iter().any(|name| tool.starts_with(name)));
        tools.sort();
        tools.join(" ")
    };
    for (keys, allowed) in [
        (r#"permission: {bash: {"*": ask, "git diff": allow}}"#, "Bash(git diff) Edit Write"),
        ("permission: {edit: deny}", "Bash"),
        ("tools: {bash: true, write: false}", "Bash Edit"),
        ("tools: {edit: false}", "Bash"),
        ("tools: {bash: false, write: false}", ""),
        (r#"tools: {"*": false, read: true}"#, ""),
    ] {
        assert_eq!(shell_and_writing(keys), allowed, "{keys}");
    }
}

#[test]
fn a_prompt_or_a_temperature_in_the_frontmatter_is_used_or_warned_of() {
    let world = World::with_pi("answer ok");
    world.file("a.md", "---\nprompt: You count ferries.\ntemperature: 0.1\n---\n");
    world.cmd("run -a a.md go").ok().says(&["`temperature` is ignored", "`params`"]);
    assert!(world.calls()[0].prompt.contains("You count ferries."));
    world.file("a.md", "---\nprompt: '{file:./long.txt}'\n---\n");
    world.cmd("run -a a.md go").ok().says(&["`prompt` is ignored"]);
}

/// The header is valid YAML, in which a quote that was left open swallows the tool list.
#[test]
fn a_restriction_inside_another_value_is_refused() {
    let world = World::new();
    world.agent("a", "model: \"haiku\ntools: Read\ncolor: red\"");
    world.cmd("run -b echo -a a go").refused(&["a.md:", "looks like a restriction"]);
}
