use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::api::{calls, offered, run};
use crate::instructions::sent;
use crate::support::model_server::{ModelServer, Reply};
use crate::support::{World, assert_has};

const PROJECT: &str = ".claude/agent-memory/a";

fn write(path: impl Into<String>) -> (&'static str, Value) {
    ("write", json!({"path": path.into(), "content": "a note"}))
}

/// A model that writes a note where its prompt says.
fn diarist() -> ModelServer {
    ModelServer::with(|_, request| {
        let (_, rest) = request.text.split_once("from task to task, in ").unwrap();
        let (name, arguments) =
            write(format!("{}/MEMORY.md", rest.split(". Your").next().unwrap()));
        if request.text.contains("Wrote") {
            Reply::text("ok")
        } else {
            Reply::call(name, arguments)
        }
    })
}

#[test]
fn each_scope_has_claude_codes_folder_also_from_a_worktree_and_a_sandbox() {
    let flags = if cfg!(target_os = "linux") { "--isolate --sandbox" } else { "--isolate" };
    for (scope, folder) in [
        ("User", "../home/.claude/agent-memory/a"),
        ("project", PROJECT),
        ("local", ".claude/agent-memory-local/a"),
    ] {
        let world = World::new();
        world.agent("a", &format!("tools: Grep\nmemory: {scope}"));
        world.commit();
        let output = run(&world, &diarist(), &format!("-m openai/m -a a --trust {flags}")).ok();
        assert!(!output.stderr.contains("warning"), "{}", output.stderr);
        assert_eq!(world.sh("git status --porcelain").ok().stdout, "");
        if scope == "project" {
            world.cmd("runs apply").ok();
        }
        assert_eq!(world.read(&format!("{folder}/MEMORY.md")), "a note");
        assert_has(&sent(&world, "-a a --trust").0, &["<memory file=\"MEMORY.md\">\na note\n"]);
    }
}

#[test]
fn it_adds_no_power_outside_its_folder() {
    let world = World::new();
    world.agent("a", "tools: Grep\nmemory: project");
    world.file("source.txt", "hidden");
    world.file(&format!("{PROJECT}/topic.md"), "known");
    symlink(world.path("source.txt"), world.path(&format!("{PROJECT}/MEMORY.md"))).unwrap();
    let made = [
        ("read", json!({"path": format!("{PROJECT}/topic.md")})),
        ("read", json!({"path": "source.txt"})),
        ("ls", json!({})),
        write("source.txt"),
        write(format!("{PROJECT}/MEMORY.md")),
        write(format!("{PROJECT}/../b/MEMORY.md")),
        write(format!("{PROJECT}-twin/MEMORY.md")),
    ];
    let (_, given) = calls(&world, "-m openai/m -a a", &made);
    assert_eq!(given[0], "known");
    assert!(given[1..].iter().all(|it| it.contains("outside your memory")), "{given:?}");
    assert!(world.read("source.txt") == "hidden" && !sent(&world, "-a a").0.contains("hidden"));
}

#[test]
fn read_only_only_reads_it_and_a_long_index_is_cut() {
    let world = World::new();
    world.agent("a", "tools: []\nmemory: project");
    let server = ModelServer::start(vec![Reply::text("ok")]);
    run(&world, &server, "-m openai/m -a a --read-only").ok();
    assert!(!world.has(".claude"));
    let lines: Vec<_> = (1..=300).map(|number| format!("line {number}.")).collect();
    world.file(&format!("{PROJECT}/MEMORY.md"), lines.join("\n"));
    run(&world, &server, "-m openai/m -a a").ok();
    world.cmd("reply --read-only more").ok();
    let requests = server.requests();
    let tools: Vec<_> = requests.iter().map(|request| offered(request).join(" ")).collect();
    assert_eq!(tools, ["read ls", "read ls write edit", "read ls"]);
    assert_has(&requests[2].text, &["line 200.", "should be made shorter", "only read it"]);
    assert!(!requests[2].text.contains("line 201."));
}

#[test]
fn the_users_folder_and_any_link_need_trust() {
    let world = World::new();
    world.agent("u", "memory: user");
    world.agent("a", "memory: project");
    world.file("src/MEMORY.md", "source");
    world.file(".claude/agent-memory/keep", "");
    symlink("../../src", world.path(PROJECT)).unwrap();
    for (agent, key) in [("u", "`memory` to `user`"), ("a", "`link` to")] {
        let (prompt, stderr) = sent(&world, &format!("-a {agent}"));
        assert!(!prompt.contains("<memory") && stderr.contains(key), "{stderr}");
    }
    world.cmd("trust").ok();
    assert!(["-a u", "-a a"].iter().all(|flags| sent(&world, flags).0.contains("<memory")));
    let (prompt, stderr) = sent(&world, "--scope global -a .subagent/agents/a.md");
    assert!(!prompt.contains("<memory") && stderr.contains("leaves out the project's memory"));
}

#[test]
fn a_cli_gets_a_server_or_else_a_warning() {
    let world = World::new();
    world.agent("a", "tools: Read\nmemory: project");
    let plan = |backend| world.cmd(&format!("run --dry-run -a a -b {backend} go")).ok();
    for backend in ["claude", "codex", "pi", "copilot", "opencode"] {
        plan(backend).prints(&["__memory", "the `agent_memory` server"]);
    }
    plan("claude").prints(&["--tools Read --allowedTools 'Read,mcp__agent_memory__*'"]);
    plan("codex").prints(&["-s read-only"]);
    plan("gemini").says(&["a only reads its memory"]).prints(&["only read it"]);
}

#[test]
fn an_answer_is_reused_only_while_the_memory_is_the_same() {
    for (scope, folder) in [("project", PROJECT), ("user", "../home/.claude/agent-memory/a")] {
        let world = World::new();
        world.agent("a", &format!("tools: Read\nmemory: {scope}"));
        let cached = |server: &ModelServer| {
            let flags = format!("-m openai/m -a a --trust --cache --base-url {}", server.url);
            world.cmd(&format!("run --format json {flags} go")).ok().result()["cached"] == true
        };
        let (idle, writing) = (ModelServer::start(vec![Reply::text("ok")]), diarist());
        assert_eq!([cached(&idle), cached(&idle)], [false, true], "{scope}");
        assert_eq!(
            [cached(&writing), cached(&writing), cached(&idle), cached(&idle)],
            [false, false, false, true],
            "{scope}"
        );
        world.file(&format!("{folder}/topic.md"), "more");
        assert!(!cached(&idle));
    }
}
