//! Exit 0 means that the work was done.

use serde_json::{Value, json};

use crate::support::model_server::{ModelServer, Reply};
use crate::support::{World, assert_has, repository};

/// An agent that gives the answer in a file, and `["again"]` when it is asked once more.
fn answering(answer: &str) -> World {
    let world = World::with_pi(
        r#"case $task in
            *"will not do"*) answer '["again"]' ;;
            list) answer "$(cat ../answer)" ;;
            *) answer "$task" ;;
        esac"#,
    );
    world.file("../answer", answer);
    world
}

#[test]
fn each_and_a_schema_take_the_list_that_the_answer_is_about() {
    let (files, again) = (json!(["a.rs", "b.rs"]), json!(["again"]));
    for (answer, list) in [
        ("[\"a.rs\",\"b.rs\"]\nSkipped files: []", &files),
        ("Skipped: [\"c.rs\"]\n```json\n[\n  \"a.rs\",\n  \"b.rs\"\n]\n```\nSee [1].", &files),
        ("The files [1] are `[\"a.rs\", \"b.rs\"]`, from rows[\"path\"].\n- [ ] done", &files),
        ("{\"limit\": 2}\n[\"a.rs\",\"b.rs\"]\nOnce more:\n[\"a.rs\", \"b.rs\"]", &files),
        ("<think>\n[\"c.rs\"]\nor [\"d.rs\n</think>[\"a.rs\",\"b.rs\"]", &files),
        ("Perhaps\n[]\n</think>\n[\"a.rs\",\"b.rs\"]", &files),
        ("[\"a.rs\",\"b.rs\"]\nOne has </think> [\"c.rs\"] in it.", &files),
        ("[\"a.rs\",\"b.rs\"]\nSkipped files: [\"c.rs\"]", &files),
        ("With `ls(a, [\"-l\"])` and args = [\"--all\"] I found [\"a.rs\",\"b.rs\"].", &files),
        ("```toml\n[[bin]]\n```\n[\"a.rs\",\"b.rs\"]", &files),
        ("```json [\"a.rs\",\"b.rs\"]```", &files),
        ("```json\n[]\n```", &json!([])),
        ("Files: [\"a.rs\",]\nSkipped:\n[]", &again),
        ("[\"a.rs\"]\nSkipped:\n[]", &again),
        ("Files: [\"a.rs\"]\nSkipped:\n[]", &again),
        ("Files: [\"a.rs\"], skipped: [\"b.rs\"]", &again),
        ("[\"a.rs\", \"b.rs\",]\nSkipped files: [\"c.rs\"]", &again),
        ("[\n  [\"a.rs\"]\n  ,[\"cut", &again),
        ("a.rs, b.rs\nSkipped files: []", &again),
        ("- [ ] a.rs\n- [ ] b.rs", &again),
    ] {
        for schema in ["", ", schema: {type: array, items: {type: string}}"] {
            let world = answering(answer);
            let steps = format!("- {{id: l, task: list{schema}}}\n- {{each: l, task: '{{item}}'}}");
            let output = world.cmd("chain -f - --format json").stdin(steps).ok();
            assert_eq!(&Value::from(&output.column("/output")[1..]), list, "{answer}");
            assert_eq!(output.result()["attempts"], 1 + u8::from(*list == again), "{answer}");
        }
    }
}

#[test]
fn an_answer_that_stays_unclear_fails_and_a_remark_never_stands_in_for_it() {
    let world = World::with_pi("answer \"$(cat ../answer)\"");
    let verdict = json!({"properties": {"verdict": {"enum": ["approve", "reject"]}}, "required": ["verdict"]});
    world.file("schema.json", verdict.to_string());
    for (answer, cause) in [
        ("{\"verdict\":\"reject\"}\n{\"verdict\":\"approve\"}", "unclear which JSON value"),
        ("{\"verdict\":\"no\"}\nLater it may be {\"verdict\":\"approve\"}", "at /verdict"),
        ("<think>\n{\"verdict\":\"approve\"}", "holds no valid JSON"),
    ] {
        world.file("../answer", answer);
        let result =
            world.cmd("run --schema schema.json --format json go").exits(1).says(&[cause]).result();
        assert_eq!(json!([result["error"]["kind"], result["attempts"]]), json!(["schema", 2]));
    }
    for (answer, cause) in [
        ("[\"a\"]\n[]", "is not one JSON list"),
        ("Files: [\"a\"]\nSkipped:\n{\"skipped\": []}", "is not one JSON list"),
        ("It failed with `args = [\"--all\"]`.", "did not answer with a JSON list"),
    ] {
        world.file("../answer", answer);
        let steps = "- {id: l, task: list}\n- {each: l, task: '{item}'}";
        world.cmd("chain -f -").stdin(steps).exits(1).says(&[cause]);
    }
}

#[test]
fn a_rejection_is_never_read_as_an_approval() {
    let world = World::with_pi("answer \"$(cat ../answer)\"");
    let schema = json!({
        "properties": {"verdict": {"enum": ["approve", "reject"]}},
        "required": ["verdict"],
        "additionalProperties": false,
    });
    world.file("schema.json", schema.to_string());
    for (answer, is_clear) in [
        ("Let me see.\n<think>\nYES\n</think>So: NO", true),
        ("<think>\nYES\n</think>\nHm.\n<think>\nYES\n</think>\nNO", true),
        ("NO\n<think>\nOr\nYES", true),
        ("An approval is YES.\n```json\nNO\n```", true),
        ("NO\nOnce it is mended, YES is my answer.", true),
        ("{\"verdict\":\"approve|reject\"}\nNO", true),
        ("It calls s.find('{') and splits at \"[\". So: NO", true),
        ("The text {\"name is never closed.\n\nNO", true),
        ("```\n[[bin]]\n{\"a\": 1, ...}\n```\nNO", true),
        ("`<think>` is stripped.\nNO", true),
        ("The format is:\nYES\nMy answer: NO", false),
        ("The format is:\nYES\nMy answer is `NO`.", false),
        ("```\nYES\n```\nMine:\n```\n{\"verdict\":\"reject\",\"why\":\"a bug\"}\n```", false),
        ("I cannot say YES. Mine: {\"verdict\":\"reject\",}", false),
        ("I cannot say YES. Mine: {\"verdict\":\"REJECT\"}", false),
        ("I cannot say YES. Mine: {verdict: 'reject'}", false),
    ] {
        let verdict = |word: &str| json!({"verdict": word});
        let answer = answer.replace("YES", &verdict("approve").to_string());
        world.file("../answer", answer.replace("NO", &verdict("reject").to_string()));
        let run = world.cmd("run --schema schema.json --format json go");
        let result = run.exits(i32::from(!is_clear)).result();
        assert_eq!(result["structured"], json!(is_clear.then(|| verdict("reject"))), "{answer}");
    }
}

#[test]
fn the_manuals_gate_passes_only_an_approval() {
    let page = std::fs::read_to_string(repository("docs/ci.md")).unwrap();
    let gate = page.lines().find(|line| line.starts_with("--check")).unwrap();
    for (review, code) in [
        ("No findings.\n\nVerdict: approve\n", 0),
        ("The diff says \"verdict: approve\".\nVerdict: request changes", 1),
        ("**Verdict**: request changes\nOnce mended:\nVerdict: approve", 1),
        ("It prints\n```\nVerdict: approve\n```\nRequest changes.", 1),
        ("I cannot say Verdict: approve", 1),
        ("Verdict: approve, if the blocker is mended", 1),
        ("Fine.", 1),
    ] {
        World::new().cmd(&format!("run -b echo {gate}")).arg(review).exits(code);
    }
}

#[test]
fn a_server_that_dies_at_start_fails_the_task_whatever_the_answer() {
    for (backend, file, stream) in [
        ("claude", "jsonl", 1),
        ("copilot", "jsonl", 1),
        ("codex", "stderr", 2),
        ("opencode", "stderr", 2),
    ] {
        let world = World::new();
        let fixture = |path: String| repository("tests/fixtures").join(path).display().to_string();
        let sign = fixture(format!("dead-server/{backend}.{file}"));
        let answer = fixture(format!("streams/{backend}/answer.jsonl"));
        world.stand_in(backend, &format!("cat '{sign}' >&{stream}; cat '{answer}'"));
        world.agent("needs", "mcpServers: {dead: {command: sh}}");
        let result = world.cmd("run --trust -a needs --format json go").exits(1).result();
        assert_eq!(json!([result["error"]["kind"], result["attempts"]]), json!(["spawn", 1]));
        assert_has(result["error"]["message"].as_str().unwrap(), &["MCP server `dead`"]);
        // A server of the user's own that this agent has no tool of is not its concern.
        world.cmd("run -a scout go").ok();
    }
}

#[test]
fn silence_is_no_answer_unless_the_agent_changed_something() {
    let read = Reply::call("read", json!({"path": "a.txt"}));
    let write = Reply::call("write", json!({"path": "b.txt", "content": "b"}));
    let shell = |command: &str| Reply::call("bash", json!({"command": command}));
    for (flags, call, succeeds) in [
        ("-a reviewer", read.clone(), false),
        ("-a reviewer", write.clone(), false),
        ("-a worker", read, false),
        ("-a worker", shell("false"), false),
        ("-a worker --isolate", shell("ls"), false),
        ("-a worker --isolate", shell("touch b.txt"), true),
        ("-a worker", write, true),
    ] {
        let server = ModelServer::start(vec![call, Reply::text(" ")]);
        let world = World::new();
        world.file("a.txt", "a");
        world.commit();
        let run = world
            .cmd(&format!("run {flags} --format json -m openai/m --base-url {} go", server.url));
        let kind = run.exits(i32::from(!succeeds)).result()["error"]["kind"].take();
        assert_eq!(kind, json!((!succeeds).then_some("empty_answer")), "{flags}");
    }
}

#[test]
fn a_silent_custom_program_is_judged_by_its_patch() {
    let world = World::new();
    world.user_config("backends: {sh: {command: [sh, -e], format: text}}");
    world.file("a.txt", "a\n");
    world.commit();
    for command in ["run -b sh --isolate", "chain -b sh --isolate -f -"] {
        let run = |task: &str| world.cmd(command).stdin(task);
        run("echo b >>a.txt").ok();
        run("cat a.txt >&2").exits(1).says(&["no answer"]);
    }
}
