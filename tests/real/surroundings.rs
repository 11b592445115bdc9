//! What the CLIs do with an effort, an attachment and an agent's hooks.

use super::clis::{Act, run, scene};
use crate::support::{PDF, PNG, PNG_DATA, assert_has};

fn the_effort_and_the_attachments_reach_the_model(backend: &'static str) {
    let (world, server) = scene(backend, &[]);
    world.file("a, b.png", PNG);
    world.file("paper.pdf", PDF);
    if backend == "gemini" {
        return run(&world, backend, "--attach 'a, b.png' go").refused(&["cannot take"]);
    }
    let takes_pdfs = matches!(backend, "claude" | "opencode");
    let pdf = if takes_pdfs { "--attach paper.pdf" } else { "" };
    run(&world, backend, &format!("--effort low --attach 'a, b.png' {pdf} go")).ok();
    world.cmd("reply --attach 'a, b.png' again").ok();
    let requests = server.requests();
    assert_has(&requests[0].text, &["Task: go", "effort\":\"low\""]);
    assert_eq!(requests[0].text.contains("JVBERi0xLjQK"), takes_pdfs);
    // Some CLIs encode an image anew.
    let images = |at: usize| requests[at].text.matches(&PNG_DATA[..10]).count();
    assert_eq!([images(0), images(1)], [1, 2]);
}

#[test]
#[ignore = "needs the real CLIs"]
fn claude_runs_an_agents_hooks_even_where_the_projects_settings_are_off() {
    let (world, server) = scene("claude", &[Act::Shell("touch made"), Act::Write("written")]);
    let hook = |command| format!("[{{type: command, command: '{command}'}}]");
    let keys = format!(
        "hooks:\n  PreToolUse: [{{matcher: Bash, hooks: {}}}]\n  SubagentStop: [{{hooks: {}}}]",
        hook("echo no way >&2; exit 2"),
        hook("touch stopped")
    );
    world.file("../home/subagent/agents/a.md", crate::support::agent_file("a", &keys));
    world.file(".claude/settings.json", "{}");
    run(&world, "claude", "-a a go").ok().says(&["not trusted"]);
    assert!(!world.has("made") && world.has("written") && world.has("stopped"));
    assert_has(&server.requests()[1].text, &["no way"]);
}

on_each_cli!(the_effort_and_the_attachments_reach_the_model);
