use std::os::unix::fs::symlink;

use crate::api::run;
use crate::support::model_server::{ModelServer, Reply};
use crate::support::{World, assert_has};

/// The system prompt that a run on `api` sends, and its stderr.
pub(crate) fn sent(world: &World, flags: &str) -> (String, String) {
    let server = ModelServer::start(vec![Reply::text("ok")]);
    let stderr = run(world, &server, &format!("-m openai/m {flags}")).ok().stderr;
    (server.requests()[0].body["messages"][0]["content"].as_str().unwrap().to_owned(), stderr)
}

fn rules(prompt: &str) -> Vec<&str> {
    prompt.split_whitespace().filter_map(|word| word.strip_prefix("rule-")).collect()
}

fn layered() -> World {
    let world = World::new();
    world.file("../home/subagent/AGENTS.md", "rule-user");
    world.file("../AGENTS.md", "rule-above");
    world
        .file("AGENTS.md", "\u{feff}rule-root\r\nSee @docs/__style__.md, and ask @maintainer.\r\n");
    world.file("CLAUDE.md", "rule-second-choice");
    world.file(
        "docs/__style__.md",
        "rule-style @../AGENTS.md `@code.md`\n\n```\n@code.md\n```\n@a.png",
    );
    world.file("docs/code.md", "rule-code");
    world.file("docs/a.png", b"\x89PNG\0\0 rule-picture");
    world.file("app/CLAUDE.md", "rule-app");
    world.file("app/deep/AGENTS.md", "rule-below");
    world.commit();
    world
}

#[test]
fn api_reads_them_from_the_root_down_with_their_imports() {
    let world = layered();
    for (flags, expected) in [
        ("-C app", &["user", "root", "style", "app"][..]),
        ("--isolate", &["user", "root", "style"]),
        ("--scope global", &["user"]),
        ("--scope project", &["root", "style"]),
        ("--no-project-context", &[]),
    ] {
        let (prompt, stderr) = sent(&world, flags);
        assert_eq!(rules(&prompt), expected, "{flags}");
        assert!(!prompt.contains('\r') && !stderr.contains("warning"), "{stderr}");
    }
}

#[test]
fn a_dry_run_shows_what_is_sent_and_a_cli_is_not_told_twice() {
    let world = layered();
    let plan = |flags: &str| {
        let plan = world.cmd(&format!("run --dry-run --format json {flags} go")).ok().json();
        plan["tasks"][0]["prompt"].as_str().unwrap().to_owned()
    };
    assert_eq!(plan("-b api -m openai/m"), sent(&world, "").0);
    assert_eq!(rules(&plan("-b pi")), [""; 0]);
    world.cmd("run --dry-run -b pi --no-project-context go").ok().says(&["pi reads the project's"]);
}

#[test]
fn what_leaves_the_project_needs_trust_path_by_path() {
    let world = World::new();
    for name in ["home/tilde.md", "above.md", "linked.md", "whole.md", "later.md"] {
        world.file(&format!("../{name}"), format!("rule-{name}"));
    }
    world.file("AGENTS.md", "rule-own @~/tilde.md @../above.md @link.md @.git/note");
    symlink("../linked.md", world.path("link.md")).unwrap();
    world.file("app/keep", "");
    symlink("../../whole.md", world.path("app/AGENTS.md")).unwrap();
    world.commit();
    world.file(".git/note", "rule-git");

    let (prompt, stderr) = sent(&world, "-C app");
    assert_eq!(rules(&prompt), ["own"]);
    assert_eq!(stderr.matches("needs your trust and is ignored").count(), 5, "{stderr}");
    world.sh("cd app && subagent trust").ok().prints(&["import", "above.md", "link"]);
    world.file("AGENTS.md", world.read("AGENTS.md") + " @../later.md");
    let (prompt, stderr) = sent(&world, "-C app");
    assert_eq!(
        rules(&prompt),
        ["own", "home/tilde.md", "above.md", "linked.md", "git", "whole.md"]
    );
    assert_has(&stderr, &["later.md`, which needs your trust"]);
}

#[test]
fn what_is_past_a_limit_is_left_out_with_a_warning() {
    let world = World::new();
    world.file("AGENTS.md", "rule-0 @1.md @huge.md");
    for hop in 1..=6 {
        world.file(&format!("{hop}.md"), format!("rule-{hop} @{}.md", hop + 1));
    }
    world.file("huge.md", "rule-huge ".repeat(30_000));
    let (prompt, stderr) = sent(&world, "");
    assert_eq!(rules(&prompt), ["0", "1", "2", "3", "4", "5"]);
    assert_has(&stderr, &["6.md is not sent", "huge.md is not sent", "over 256 KiB"]);
}

#[test]
fn an_edit_to_them_is_a_miss_and_a_resume_on_api_gets_them() {
    let mut world = layered();
    let server = ModelServer::start(vec![Reply::text("ok")]);
    let cached = || run(&world, &server, "-m openai/m -a scout --cache").ok();
    cached();
    assert_eq!(cached().result()["cached"], true);
    world.file("docs/__style__.md", "rule-new");
    cached().says(&["the instructions changed"]);

    world.stand_in("pi", "exit 1");
    world.set("OPENAI_BASE_URL", &server.url);
    world.cmd("run -b pi --retries 0 --scope project go").exits(1);
    world.cmd("resume -b api -m openai/m").ok();
    let request = server.requests().pop().unwrap();
    assert_eq!(rules(request.body["messages"][0]["content"].as_str().unwrap()), ["root", "new"]);
}
