use std::os::unix::fs::symlink;

use serde_json::json;

use crate::api::{calls, offered, run};
use crate::instructions::sent;
use crate::support::model_server::{ModelServer, Reply};
use crate::support::{World, assert_has};

fn skill(world: &World, folder: &str, keys: &str, body: &str) {
    let name = folder.rsplit('/').next().unwrap();
    let text =
        format!("---\nname: {name}\ndescription: Use when: {name} is due\n{keys}\n---\n{body}\n");
    world.file(&format!("{folder}/SKILL.md"), text);
}

fn stocked() -> World {
    let world = World::with_pi("answer ok");
    skill(&world, ".agents/skills/pdf", "", "Body of pdf.");
    world.file(".agents/skills/pdf/references/forms.md", "About forms.");
    skill(&world, ".claude/skills/deploy", "disable-model-invocation: true", "Body of deploy.");
    skill(&world, "../home/.claude/skills/pdf", "", "Shadowed body.");
    skill(&world, "../home/.agents/skills/style", "", "Body of style.");
    world.file("../home/.agents/skills/style/words.txt", "Short words.");
    world.file(
        "../home/subagent/skills/bare/SKILL.md",
        "\u{feff}# Has no keys\r\nBody of bare.\r\n",
    );
    world.file("app/keep", "");
    world.commit();
    world
}

#[test]
fn named_skills_are_preloaded_on_every_backend() {
    let world = stocked();
    world.agent("a", "skills:\n  - PDF\n  - deploy, bare\n  - absent");
    for backend in ["claude", "codex", "pi", "gemini", "copilot", "opencode", "api -m openai/m"] {
        let plan = world.cmd(&format!("run --dry-run -C app -a a -b {backend} go")).ok();
        let plan = plan.says(&["a goes without these skills, which are not found: absent;"]);
        plan.prints(&[
            "Body of pdf.",
            "Body of deploy.",
            "Body of bare.",
            "\"../.agents/skills/pdf\"",
        ]);
        assert!(!plan.stdout.contains("Shadowed") && !plan.stdout.contains("Body of style"));
    }
    world.cmd("run -a a go").ok();
    assert_has(&world.calls()[0].prompt, &["You are a.", "Body of pdf."]);
}

#[test]
fn api_lists_the_others_and_loads_them_with_their_files() {
    let world = stocked();
    let (prompt, _) = sent(&world, "-a scout");
    assert_has(&prompt, &["- pdf: Use when: pdf is due", "- style:", "- bare: Has no keys"]);
    assert!(!prompt.contains("Body of") && !prompt.contains("deploy"));
    assert!(
        !sent(&world, "--scope global").0.contains("Body")
            && !sent(&world, "--scope project").0.contains("style")
    );

    world.file("../home/secret", "hidden");
    let asked = [
        json!({"name": "pdf"}),
        json!({"name": "style", "file": "words.txt"}),
        json!({"name": "style", "file": "../../../secret"}),
        json!({"name": "deploy"}),
    ];
    let (result, given) =
        calls(&world, "-m openai/m -a scout --isolate", &asked.map(|it| ("skill", it)));
    assert_has(&given[0], &["Body of pdf.", "is .agents/skills/pdf,", "references/forms.md"]);
    assert_eq!(given[1], "Short words.");
    assert_has(&given[2], &["outside the skill's folder"]);
    assert_has(&given[3], &["no skill `deploy`"]);
    assert_eq!(result["denied"].as_array().unwrap().len(), 1);
}

#[test]
fn only_an_agent_that_may_read_gets_the_tool() {
    let world = stocked();
    for (keys, tools) in [
        ("tools: Read", &["read", "skill"][..]),
        ("tools: Skill", &["skill"]),
        ("tools: Grep", &["grep"]),
        ("tools: Read\ndisallowedTools: Skill", &["read"]),
    ] {
        world.agent("a", keys);
        let server = ModelServer::start(vec![Reply::text("ok")]);
        run(&world, &server, "-m openai/m -a a").ok();
        let request = &server.requests()[0];
        assert_eq!(offered(request), tools, "{keys}");
        assert_eq!(request.text.contains("pdf is due"), tools.contains(&"skill"));
    }
}

#[test]
fn a_link_out_of_the_project_needs_trust_and_a_broken_skill_is_skipped() {
    let world = stocked();
    skill(&world, "../elsewhere/far", "", "Body of far.");
    symlink(world.path("../elsewhere/far"), world.path(".claude/skills/far")).unwrap();
    world.file(".claude/skills/torn/SKILL.md", "---\nname: torn\n");
    let (prompt, stderr) = sent(&world, "");
    assert!(!prompt.contains("far is due") && prompt.contains("pdf is due"));
    assert_has(&stderr, &["far`, which needs your trust", "torn/SKILL.md:1: the frontmatter"]);
    world.cmd("trust").ok();
    assert_has(&sent(&world, "").0, &["far is due"]);
}

#[test]
fn a_skill_that_was_loaded_is_a_source() {
    let world = stocked();
    let server = ModelServer::with(|index, _| match index % 2 {
        0 => Reply::call("skill", json!({"name": "pdf"})),
        _ => Reply::text("ok"),
    });
    let cached = || run(&world, &server, "-m openai/m -a scout --sources app").ok();
    cached();
    skill(&world, "../home/.agents/skills/style", "", "An unused body.");
    assert_eq!(cached().result()["cached"], true);
    skill(&world, ".agents/skills/pdf", "", "A new body.");
    cached().says(&[".agents/skills/pdf/SKILL.md changed"]);
}
