use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::model_server::{CACHED, Ending, INPUT, ModelServer, OUTPUT, Reply, Request};
use crate::support::{Cmd, World, assert_has, repository, tokens};

pub(crate) const WIRES: [&str; 4] = [
    "-m anthropic/claude-sonnet-4-6",
    "-m openai/gpt-5",
    "-m gemini/gemini-2.5-pro",
    "--profile responses",
];
pub(crate) const KEY: &str = "sk-test-0123456789abcdef";

pub(crate) fn run(world: &World, server: &ModelServer, flags: &str) -> Cmd {
    if flags.contains("responses") {
        world.cmd("profiles save responses -b api -m openai/gpt-5 --param wire=responses").ok();
    }
    world.cmd(&format!("run --format json --base-url {} {flags} go", server.url))
}

/// Has the model make these calls in one turn, and returns the result and what each call gave.
pub(crate) fn calls(world: &World, flags: &str, calls: &[(&str, Value)]) -> (Value, Vec<String>) {
    let reply = calls
        .iter()
        .fold(Reply::default(), |reply, (name, arguments)| reply.and(name, arguments.clone()));
    let server = ModelServer::start(vec![reply, Reply::text("done")]);
    let result = run(world, &server, flags).ok().result();
    (result, tool_outputs(&server.requests()[1]))
}

pub(crate) fn tool_outputs(request: &Request) -> Vec<String> {
    let messages = request.body["messages"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|message| message["role"] == "tool");
    messages.map(|message| message["content"].as_str().unwrap().to_owned()).collect()
}

pub(crate) fn offered(request: &Request) -> Vec<&str> {
    request.body["tools"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|tool| tool["function"]["name"].as_str().unwrap())
        .collect()
}

#[test]
fn a_tool_round_trip_has_exact_tokens_on_every_wire() {
    let world = World::new();
    world.file("notes.txt", "tangerine");
    for wire in WIRES {
        let server = ModelServer::start(vec![
            Reply::call("read", json!({"path": "notes.txt"})),
            Reply::text("It is €5."),
        ]);
        let result = run(&world, &server, &format!("-a scout {wire}")).ok().result();
        assert_eq!(
            tokens(&result["usage"]),
            [2 * INPUT, 2 * OUTPUT, 2 * CACHED, 0].map(Some),
            "{wire}"
        );
        assert_eq!(
            json!([result["output"], result["usage"]["turns"], result["usage"]["cost_basis"]]),
            json!(["It is €5.", 2, "estimated"])
        );
        assert_has(&server.requests()[1].text, &["You explore", "tangerine"]);
        assert_eq!(
            server.requests()[1].text.matches("cache_control").count(),
            if wire.contains("anthropic") { 2 } else { 0 }
        );
    }
}

#[test]
fn each_fault_has_its_status_and_kind_on_every_wire() {
    let world = World::new();
    for wire in WIRES {
        for (reply, code, kind, partial) in [
            (Reply::error(401, "no"), 1, "auth", ""),
            (Reply::error(429, "no"), 1, "rate_limit", ""),
            (Reply::error(500, "no"), 1, "server", ""),
            (Reply::broken(Ending::Dropped), 1, "protocol", "First half."),
            (Reply::broken(Ending::Early), 1, "protocol", "First half."),
            (Reply::broken(Ending::Stalled), 124, "timeout", "First half."),
            (Reply::broken(Ending::OutputLimit), 1, "truncated", "First half. Second half"),
            (Reply::text(""), 1, "empty_answer", ""),
        ] {
            let idle = if code == 124 { "--idle-timeout 1s" } else { "" };
            let result = run(
                &world,
                &ModelServer::start(vec![reply]),
                &format!("--retries 0 {idle} {wire}"),
            )
            .exits(code)
            .result();
            assert_eq!(
                json!([result["error"]["kind"], result["output"], result["usage"]["complete"]]),
                json!([kind, partial, partial != "First half."]),
                "{wire}: {result}"
            );
        }
    }
}

#[test]
fn retry_after_is_honoured_and_a_cut_reply_is_billed() {
    let server = ModelServer::start(vec![
        Reply { retry_after: Some(2), ..Reply::error(429, "slow") },
        Reply::broken(Ending::Dropped),
        Reply::text("ok"),
    ]);
    let result = run(&World::new(), &server, &format!("--retries 2 {}", WIRES[0]))
        .ok()
        .says(&["trying again in 2.0s"])
        .result();
    assert_eq!(
        json!([result["attempts"], result["usage"]["input"], result["usage"]["output"]]),
        json!([3, 2 * INPUT, OUTPUT + 1])
    );
}

#[test]
fn a_gateways_own_cost_and_a_missing_done_are_understood() {
    let world = World::new();
    world.file("a", "tangerine");
    let quirky = |reply| Reply { ending: Ending::NoDone, cost: Some(0.25), ..reply };
    let server = ModelServer::start(vec![
        quirky(Reply::call("read", json!({"path": "a"}))),
        quirky(Reply::text("ok")),
    ]);
    let usage = run(&world, &server, "-m openrouter/acme/big").ok().result()["usage"].take();
    assert_eq!(
        json!([usage["cost_usd"], usage["cost_basis"], usage["input"]]),
        json!([0.5, "reported", 2 * INPUT])
    );
    assert_eq!(
        json!([server.requests()[1].body["model"], tool_outputs(&server.requests()[1])]),
        json!(["acme/big", ["tangerine"]])
    );
}

#[test]
fn the_provider_follows_the_key_that_is_set() {
    let world = World::new();
    world.agent("hinted", "model: opus");
    let model = |key: &str, flags: &str| {
        world.cmd(&format!("run --dry-run --format json {flags} go")).env(key, KEY).ok().json()["tasks"][0]["model"].take()
    };
    assert_eq!(model("ANTHROPIC_API_KEY", ""), "anthropic/claude-sonnet-5-6");
    assert_eq!(model("ANTHROPIC_API_KEY", "-a hinted"), "anthropic/claude-opus-5-6");
    assert_eq!(model("OPENAI_API_KEY", "-a hinted"), "openai/gpt-5.5");
    assert_eq!(model("GEMINI_API_KEY", "-m gemini-2.5-pro"), "gemini/gemini-2.5-pro");
    assert_eq!(
        model("OPENROUTER_API_KEY", "-m meta-llama/llama-4"),
        "openrouter/meta-llama/llama-4"
    );
    world.cmd("run -b api -m sonnet go").refused(&["ANTHROPIC_API_KEY"]);
    world.cmd("run -b api go").refused(&["needs a key or an address"]);
    world.stand_in("pi", "answer ok");
    assert_eq!(
        world.cmd("run --format json go").env("OPENAI_API_KEY", KEY).ok().result()["backend"],
        "pi"
    );
}

#[test]
fn a_key_reaches_the_provider_and_nothing_else() {
    let mut world = World::new();
    world.set("OPENAI_API_KEY", KEY);
    world.file("leak", KEY);
    let peek = Reply::call("bash", json!({"command": "env"})).and("read", json!({"path": "leak"}));
    let server =
        ModelServer::start(vec![peek, Reply::error(401, &format!("Incorrect API key: {KEY}"))]);
    let output = run(&world, &server, "--keep-raw").exits(1);
    let request = &server.requests()[1];
    assert!(
        request.headers.contains(KEY)
            && tool_outputs(request)[0].contains("PATH=")
            && !tool_outputs(request)[0].contains("OPENAI_API_KEY")
    );
    assert!(
        [&request.text, &output.stdout, &output.stderr, &world.records()]
            .iter()
            .all(|text| !text.contains(KEY))
    );
}

#[test]
fn proxy_variables_are_honoured() {
    let (proxy, origin) = (
        ModelServer::start(vec![Reply::text("via proxy")]),
        ModelServer::start(vec![Reply::text("direct")]),
    );
    let world = World::new();
    let through = |cmd: Cmd| cmd.ok().result()["output"].take();
    assert_eq!(through(run(&world, &origin, "").env("HTTP_PROXY", &proxy.url)), "via proxy");
    assert_eq!(
        through(
            run(&world, &origin, "").env("HTTP_PROXY", &proxy.url).env("NO_PROXY", "127.0.0.1")
        ),
        "direct"
    );
}

#[test]
fn a_tool_that_the_agent_lacks_and_a_path_outside_are_refused() {
    let world = World::new();
    world.file("../outside/secret", "classified");
    world.file(".git/config", "");
    symlink("../outside", world.path("link")).unwrap();
    symlink("../outside/new", world.path("dangling")).unwrap();
    world.agent("a", "tools: Read, LS, Glob, Grep, Write, Edit");
    let write = |path: &str| ("write", json!({"path": path, "content": "x"}));
    let attempts = [
        ("bash", json!({"command": "touch ran"})),
        ("read", json!({"path": "../outside/secret"})),
        ("read", json!({"path": world.path("../outside/secret")})),
        ("read", json!({"path": "link/secret"})),
        ("ls", json!({"path": "link"})),
        ("grep", json!({"pattern": "class", "path": ".."})),
        ("edit", json!({"path": "link/secret", "old_string": "class", "new_string": "x"})),
        write("link/new"),
        write("dangling"),
        write("new/../../outside/new"),
        write(".git/config"),
    ];
    let searches = [("grep", json!({"pattern": "class"})), ("find", json!({"pattern": "secret"}))];
    let (result, outputs) = calls(&world, "-a a", &[&attempts[..], &searches].concat());
    assert_eq!(result["denied"].as_array().unwrap().len(), attempts.len());
    assert_eq!(outputs[attempts.len()..], ["No matches.", "No files match."]);
    assert!(
        !outputs.concat().contains("classified")
            && !world.has("ran")
            && !world.has("../outside/new")
            && world.read("../outside/secret") == "classified"
    );
}

#[test]
fn file_tools_do_their_work_and_say_what_they_cut() {
    let world = World::new();
    world.file(".gitignore", "ignored/\n");
    world.file("ignored/a.rs", "needle");
    world.file("src/a.rs", "one\r\nNeedle\r\nthree\r\n");
    world.file("big.txt", "0123456789\n".repeat(100_000));
    std::fs::set_permissions(world.path("src/a.rs"), std::fs::Permissions::from_mode(0o751))
        .unwrap();
    let (_, outputs) = calls(
        &world,
        "",
        &[
            ("find", json!({"pattern": "*.rs"})),
            ("grep", json!({"pattern": "needle$", "ignore_case": true})),
            ("ls", json!({"path": "src"})),
            ("read", json!({"path": "src/a.rs", "offset": 2, "limit": 1})),
            (
                "edit",
                json!({"path": "src/a.rs", "old_string": "one\nNeedle", "new_string": "1\n1.5\n2"}),
            ),
            ("write", json!({"path": "deep/new.txt", "content": "fresh"})),
            ("read", json!({"path": "deep/new.txt"})),
            ("edit", json!({"path": "big.txt", "old_string": "012", "new_string": ""})),
            ("read", json!({"file": "x"})),
            ("read", json!("{\"path\": ")),
            ("read", json!({"path": "big.txt"})),
            ("grep", json!({"pattern": "012"})),
            ("bash", json!({"command": "cat big.txt; exit 3"})),
        ],
    );
    assert_eq!(
        outputs[..4],
        [
            "src/a.rs\n",
            "src/a.rs:2:Needle\n",
            "a.rs\n",
            "Needle\r\n[Cut after line 2. Continue with offset=3.]"
        ]
    );
    assert_eq!(
        (world.read("src/a.rs").as_str(), outputs[6].as_str()),
        ("1\r\n1.5\r\n2\r\nthree\r\n", "fresh")
    );
    assert_eq!(world.path("src/a.rs").metadata().unwrap().permissions().mode() & 0o777, 0o751);
    for (output, says) in outputs[7..].iter().zip([
        "occurs 100000 times",
        "missing field `path`",
        "not a valid JSON",
        "Continue with offset",
        "Output cut",
        "bytes cut",
    ]) {
        assert!(output.contains(says) && output.len() < 50_000, "{says}: {output:.200}");
    }
}

#[test]
fn bash_keeps_to_its_patterns_and_leaves_nothing_running() {
    let world = World::new();
    world.commit();
    world.agent("log", "tools: Bash(git log:*)");
    let bash = |command: &str| ("bash", json!({"command": command, "timeout": 1}));
    let (result, outputs) = calls(
        &world,
        "-a log",
        &[bash("git log --format=%s"), bash("git log; touch a"), bash("git log $(touch a)")],
    );
    assert!(
        outputs[0] == "files\n"
            && result["denied"].as_array().unwrap().len() == 2
            && !world.has("a")
    );

    assert_has(
        &calls(&world, "", &[bash("sleep 60 & echo started"), bash("sleep 60")]).1.concat(),
        &["started", "timed out"],
    );
    let server =
        ModelServer::start(vec![Reply::call("bash", json!({"command": "trap '' TERM; sleep 60"}))]);
    run(&world, &server, "--timeout 1s --grace 100ms").exits(124);
    world.assert_clean();
}

#[test]
fn limits_stop_the_loop_before_the_next_request() {
    let world = World::new();
    for (flags, code, requests) in
        [("--max-turns 3", 1, 3), ("--max-tokens 2000", 3, 2), ("-m gpt-5 --max-cost 0.001", 3, 1)]
    {
        let server = ModelServer::start(vec![Reply::call("ls", json!({}))]);
        run(&world, &server, flags).exits(code);
        assert_eq!(server.requests().len(), requests, "{flags}");
    }
}

#[test]
fn old_tool_output_is_trimmed_to_fit_the_window() {
    let world = World::new();
    world.file("big", "word ".repeat(1000));
    world.cmd("profiles save small -b api --param context_window=3000 --param temperature=0.5 --param seed=7").ok();
    let read = Reply::call("read", json!({"path": "big"}));
    let refusal = Reply::error(400, "the request exceeds the available context size");
    for (flags, third) in [("--profile small", Reply::text("ok")), ("", refusal)] {
        let server = ModelServer::start(vec![read.clone(), read.clone(), third, Reply::text("ok")]);
        run(&world, &server, flags).ok().says(&["trimmed 1 old tool output"]);
        let last = server.requests().pop().unwrap();
        assert!(
            tool_outputs(&last)[0].contains("was removed") && tool_outputs(&last)[1].len() == 5000
        );
        assert!(
            flags.is_empty()
                || json!([
                    last.body["temperature"],
                    last.body["seed"],
                    last.body["context_window"]
                ]) == json!([0.5, 7, null])
        );
    }
}

const LOOKUP: &str = "tools: []
commands:
  lookup:
    description: Finds a contact.
    parameters: {type: object, properties: {name: {type: string}, userId: {type: integer}}, required: [name, userId]}
    run: [cat]";

#[test]
fn command_tools_get_checked_arguments_and_the_callers_context() {
    let world = World::new();
    world.agent("a", LOOKUP);
    let server = ModelServer::start(vec![
        Reply::call("lookup", json!({"name": "$(touch x)", "userId": 7, "USERID": 7}))
            .and("lookup", json!({"name": 5})),
        Reply::text("ok"),
    ]);
    run(&world, &server, "-a a").refused(&["a.md", "commands.lookup", "subagent trust"]);
    run(&world, &server, "-a a --trust --context userId=me").refused(&[
        "--context",
        "`lookup`",
        "/userId",
        "integer",
    ]);
    run(&world, &server, "-a a --trust --context userId=42").ok();
    let requests = server.requests();
    assert!(offered(&requests[0]) == ["lookup"] && !requests[0].text.contains("userId"));
    let outputs = tool_outputs(&requests[1]);
    assert_eq!(outputs[0], "{\"name\":\"$(touch x)\",\"userId\":42}\n");
    assert_has(&outputs[1], &["invalid arguments", "/name"]);

    run(&world, &server, "-a a --read-only").ok();
    assert!(offered(&server.requests()[2]).is_empty());
    world
        .cmd("agents show a")
        .ok()
        .prints(&["lookup: Finds a contact. (cat)", "needed; see `subagent trust`"]);
}

#[test]
fn an_mcp_server_on_stdio_offers_only_the_listed_tools() {
    let mut world = World::new();
    world.set("OPENAI_API_KEY", KEY);
    world.set("ANIMAL", "walrus");
    let script = repository("tests/support/mcp-server.sh");
    world.agent("a", &format!("tools: mcp__probe__ping\nmcpServers:\n  probe: {{command: sh, args: ['{}'], env: {{WORD: '${{ANIMAL}}'}}}}", script.display()));
    let (result, outputs) = calls(
        &world,
        "-a a --trust",
        &[("mcp__probe__ping", json!({})), ("mcp__probe__wipe", json!({}))],
    );
    assert_eq!(
        json!([outputs[0], result["denied"][0]["name"]]),
        json!(["pong walrus key=unset", "mcp__probe__wipe"])
    );
    world.assert_clean();

    world.agent("a", "mcpServers: {broken: {command: sh, args: [-c, 'echo no token >&2']}}");
    run(&world, &ModelServer::start(vec![Reply::text("ok")]), "-a a --trust")
        .exits(1)
        .says(&["MCP server `broken`", "no token"]);

    world.agent("a", "mcpServers: {endless: {command: cat, args: [/dev/zero]}}");
    run(&world, &ModelServer::start(vec![Reply::text("ok")]), "-a a --trust")
        .exits(1)
        .says(&["MCP server `endless`", "limit of 64 MiB"]);
    world.assert_clean();
}

#[test]
fn an_mcp_server_over_http_gets_its_headers_and_read_only_calls_run_together() {
    let world = World::new();
    let mcp = crate::support::mcp_http::start();
    world.agent("a", &format!("mcpServers:\n  web: {{type: http, url: '{mcp}', headers: {{Authorization: Bearer {KEY}}}}}"));
    let meet = ("mcp__web__meet", json!({}));
    let (_, outputs) = calls(&world, "-a a --trust --timeout 30s", &[meet.clone(), meet]);
    assert_eq!(outputs, ["met, authorised", "met, authorised"]);
    assert!(
        !world.records().contains(KEY) && !world.cmd("agents show a").ok().stdout.contains(KEY)
    );
}

#[test]
fn a_phased_agent_that_never_stops_calling_ends_after_three_rounds() {
    let world = World::new();
    world.agent("a", &format!("workflow: phased\n{LOOKUP}"));
    let server = ModelServer::start(vec![Reply::call("lookup", json!({"name": "x", "userId": 1}))]);
    let result = run(&world, &server, "-a a --trust").exits(1).result();
    assert_eq!((result["tool_calls"].as_array().unwrap().len(), server.requests().len()), (3, 8));
    assert_eq!(result["structured"]["success"], false);
    world.stand_in("pi", "answer ok");
    world.cmd("run -a a --trust -b pi go").refused(&["--backend api"]);
}

#[test]
fn the_contacts_example_answers_from_the_callers_own_data() {
    let world = World::new();
    world.add_python();
    let example = repository("examples/contacts/contacts.md");
    for (success, code) in [(true, 0), (false, 1)] {
        let server = ModelServer::start(vec![
            Reply::text("TOOLS: find_contacts\nPARAMS: query=plumb\nSTATUS: Executing"),
            Reply::call("find_contacts", json!({"query": "plumb", "userId": 7})),
            Reply::text("**STATUS:** Complete\nRESULT: one\nmatch"),
            Reply::text(&json!({"success": success, "message": "Call 555-0142."}).to_string()),
        ]);
        let output =
            run(&world, &server, &format!("-v --context userId=42 -a {}", example.display()))
                .exits(code);
        let result = output.says(&["after assess:", "after round 1:", "STATUS: Complete"]).result();
        assert_eq!(
            json!([result["output"], result["structured"]["success"]]),
            json!(["Call 555-0142.", success])
        );
        assert_eq!(
            result["structured"]["metadata"]["tools"][0]["result"],
            json!([{"name": "Plumber", "phone": "555-0142", "email": "plumber@example.com"}])
        );
        let last = server.requests().pop().unwrap();
        assert!(
            last.body["messages"].as_array().unwrap().len() == 2
                && last.text.contains("REQUEST: go")
                && last.text.contains("RESULT: one\\nmatch")
        );
    }
}

fn events(events: Vec<Value>) -> ModelServer {
    ModelServer::start(vec![Reply { events: Some(events), ..Reply::default() }])
}

/// One chat completion with this content, finish reason and usage.
fn completion(delta: &Value, reason: &str, usage: &Value) -> ModelServer {
    events(vec![
        json!({"choices": [{"index": 0, "delta": delta}]}),
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}),
        json!("[DONE]"),
    ])
}

#[test]
fn only_a_known_finish_reason_is_a_success_and_reasoning_is_billed() {
    let world = World::new();
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 610,
        "completion_tokens_details": {"reasoning_tokens": 500}});
    for (reason, code) in [("stop", 0), ("eos", 0), ("abort", 1), ("tool_calls", 1)] {
        let server = completion(&json!({"content": "half"}), reason, &usage);
        let result = run(&world, &server, "--retries 0").exits(code).result();
        assert_eq!(result["usage"]["output"], 510, "{reason}");
    }
}

#[test]
fn a_reply_without_events_or_to_a_blocked_prompt_is_explained_and_not_called_free() {
    let blocked = json!({"promptFeedback": {"blockReason": "SAFETY"}});
    for (sent, wire, words) in
        [(vec![], WIRES[1], "no stream events"), (vec![blocked], WIRES[2], "SAFETY")]
    {
        let result =
            run(&World::new(), &events(sent), &format!("--retries 0 {wire}")).exits(1).result();
        assert_has(&result["error"].to_string(), &[words]);
        assert_eq!(result["usage"]["complete"], false);
    }
}

#[test]
fn a_server_that_reports_no_usage_cannot_outrun_a_budget() {
    let call = json!({"tool_calls": [{"index": 0, "id": "c", "type": "function",
        "function": {"name": "ls", "arguments": "{}"}}]});
    let server = completion(&call, "tool_calls", &Value::Null);
    run(&World::new(), &server, "--max-tokens 5").exits(3).prints(&["cannot be enforced"]);
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_passing_fault_in_mid_conversation_repeats_only_that_request() {
    let world = World::new();
    let append = Reply::call("bash", json!({"command": "echo x >>log"}));
    let server =
        ModelServer::start(vec![append, Reply::error(429, "slow down"), Reply::text("done")]);
    assert_eq!(run(&world, &server, "").ok().says(&["retrying"]).result()["output"], "done");
    assert_eq!((world.read("log"), server.requests().len()), ("x\n".to_owned(), 3));

    let server = ModelServer::start(vec![Reply::call("ls", json!({})), Reply::error(500, "oops")]);
    run(&world, &server, "-a scout").exits(1);
    assert_eq!(server.requests().len(), 3);

    let closed = Reply { retry_after: Some(90), ..Reply::error(429, "later") };
    let server = ModelServer::start(vec![Reply::call("ls", json!({})), closed]);
    run(&world, &server, "-a scout --timeout 1m").exits(1).says(&["asks to wait 1m30s"]);
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_phased_agent_fails_however_it_says_so() {
    let world = World::new();
    world.agent("a", "workflow: phased");
    for (status, answer, code) in [
        ("Complete", r#"{"success":false}"#, 1),
        ("Complete", r#"{"success":"false","message":"no"}"#, 1),
        ("Complete", "{\"success\": false, \"message\": \"a\nb\"}", 1),
        ("Executing", "I could not do it.", 1),
        ("Complete", "It is 42.", 0),
    ] {
        let server = ModelServer::start(vec![
            Reply::text(&format!("STATUS: {status}")),
            Reply::text(answer),
        ]);
        assert_eq!(
            run(&world, &server, "-a a").exits(code).result()["structured"]["success"],
            code == 0
        );
    }
}

#[test]
fn a_placeholder_key_stays_readable_and_a_mask_is_never_saved() {
    let mut world = World::new();
    world.set("OPENAI_API_KEY", "anything");
    world.set("ANTHROPIC_API_KEY", KEY);
    world.file("a", "delete anything");
    let write = json!({"path": "a", "content": "[redacted:ANTHROPIC_API_KEY]"});
    let (_, outputs) =
        calls(&world, "-m openai/x", &[("write", write), ("read", json!({"path": "a"}))]);
    assert_has(&outputs.concat(), &["holds a mask", "delete anything"]);
}

#[test]
fn a_doubtful_tool_list_never_widens_and_programs_are_checked_first() {
    let world = World::new();
    let commands =
        "commands:\n  lookup: {description: d, run: [cat]}\n  wipe: {description: d, run: [cat]}";
    for (keys, expected) in [
        (format!("tools: Lookup\n{commands}"), &["lookup"][..]),
        (format!("tools: lokup\n{commands}"), &[]),
        (format!("tools: []\n{commands}"), &["lookup", "wipe"]),
        ("disallowedTools: Write Edit, Bash, Grep Glob LS".to_owned(), &["read", "web_fetch"]),
        ("allowed-tools: Read\ntools: {webfetch: false}".to_owned(), &["read"]),
        ("allowed-tools: Read\ntools: Read, Bash".to_owned(), &["read"]),
    ] {
        world.agent("a", &keys);
        let server = ModelServer::start(vec![Reply::text("ok")]);
        run(&world, &server, "-a a --trust").ok();
        assert_eq!(offered(&server.requests()[0]), expected, "{keys}");
    }
    let server = ModelServer::start(vec![Reply::text("ok")]);
    world.agent("a", "disallowedTools: Bsh");
    run(&world, &server, "-a a").ok().says(&["did you mean `Bash`"]);
    world.agent("a", &commands.replace("cat", "no-such-program"));
    run(&world, &server, "-a a --trust").refused(&["no-such-program"]);
}
