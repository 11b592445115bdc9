use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::{World, agent_file, assert_has, await_that};

struct Client {
    server: Child,
    replies: Lines<BufReader<ChildStdout>>,
    id: u64,
    progress: Vec<String>,
}

impl Client {
    fn start(world: &World, flags: &str) -> Self {
        Self::named("test", world, flags)
    }

    fn named(name: &str, world: &World, flags: &str) -> Self {
        let mut server = world
            .cmd(&format!("mcp {flags}"))
            .command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut client = Self { server, replies, id: 0, progress: Vec::new() };
        client.ask("initialize", &json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": name, "version": "1"}}));
        client.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, message: &Value) {
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn request(&mut self, method: &str, params: &Value) {
        self.id += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.id, "method": method, "params": params}));
    }

    fn ask(&mut self, method: &str, params: &Value) -> Value {
        self.request(method, params);
        loop {
            let mut message: Value =
                serde_json::from_str(&self.replies.next().unwrap().unwrap()).unwrap();
            self.progress.extend(message["params"]["message"].as_str().map(str::to_owned));
            if message["id"] == self.id {
                return message["result"].take();
            }
        }
    }

    fn call(&mut self, arguments: &Value) -> Value {
        self.ask(
            "tools/call",
            &json!({"name": "subagent", "arguments": arguments, "_meta": {"progressToken": "p"}}),
        )
    }

    fn description(&mut self) -> String {
        self.ask("tools/list", &json!({}))["tools"][0]["description"].as_str().unwrap().to_owned()
    }

    fn close(mut self) {
        drop(self.server.stdin.take());
        assert_eq!(self.server.wait().unwrap().code(), Some(0));
    }
}

fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

#[test]
fn one_tool_runs_a_task_many_or_a_chain() {
    let world = World::with_pi(
        "tool read '{\"path\":\"a\"}'; [ \"$task\" = bad ] && exit 1; answer \"$task!\"",
    );
    let mut client = Client::start(&world, "");
    let single = client.call(&json!({"agent": "scout", "task": "a <previous>"}));
    let run = single["structuredContent"]["run_id"].as_str().unwrap();
    assert_eq!(
        text(&single),
        format!("a <previous>!\n\nrun_id: {run}\n\nTotal: 2 turns ↑200 ↓20 $0.0200")
    );
    assert_eq!(single["structuredContent"]["usage"]["input"], 200);
    assert_has(&client.progress.join("\n"), &["scout started on pi", "→ read a"]);

    let several = client.call(
        &json!({"tasks": [{"agent": "scout", "task": "a"}, {"agent": "planner", "task": "bad"}]}),
    );
    assert!(
        several["isError"] == true
            && text(&several).contains("a!")
            && text(&several).contains("exited with code 1")
    );
    let chain =
        client.call(&json!({"agent": "scout", "chain": [{"task": "a"}, {"task": "b <previous>"}]}));
    assert!(chain["isError"] == false && text(&chain).contains("b a!!"));
    client.close();
}

#[test]
fn a_caller_can_name_no_command_and_widen_nothing() {
    let world = World::with_pi("answer ok");
    world.file("own.md", "---\ncheck: touch ran\n---\nHi");
    let mut client = Client::start(&world, "--read-only --max-cost 0.015");
    for arguments in [
        json!({"task": "a", "check": "touch ran"}),
        json!({"tasks": [{"task": "a", "cwd": "/"}]}),
        json!({"chain": [{"task": "a", "backend": "echo"}]}),
        json!({"task": "a", "agent": "./own.md"}),
        json!({"task": "a", "tasks": [{"task": "b"}]}),
    ] {
        assert_has(text(&client.call(&arguments)), &["Nothing was started"]);
    }
    let outcomes =
        [(); 3].map(|()| client.call(&json!({"agent": "worker", "task": "a"}))["isError"].take());
    assert_eq!(outcomes, [false, false, true]);
    assert!(
        world.calls().len() == 2
            && world.calls()[0].option("--tools") == Some("read,grep,find")
            && !world.has("ran")
    );
}

#[test]
fn the_description_lists_todays_agents_and_a_projects_only_if_trusted() {
    let world = World::with_pi("answer ok");
    world.agent("local", "");
    let mut client = Client::start(&world, "");
    assert!(client.description().contains("- scout:") && !client.description().contains("local"));
    assert_eq!(client.call(&json!({"agent": "local", "task": "a"}))["isError"], true);
    world.cmd("trust").ok();
    world.agent("later", "");
    assert_has(&client.description(), &["- local: About local.", "- later:"]);
    assert_eq!(client.call(&json!({"agent": "local", "task": "a"}))["isError"], false);
}

#[test]
fn cancelling_and_closing_stdin_end_the_agents() {
    let world = World::with_pi("hang");
    let mut client = Client::start(&world, "");
    let call = json!({"name": "subagent", "arguments": {"task": "a"}});
    client.request("tools/call", &call);
    world.await_hanging(1);
    client.send(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": client.id}}));
    await_that("the task is cancelled", || world.records().contains("\"status\":\"cancelled\""));

    client.request("tools/call", &call);
    world.await_hanging(2);
    client.close();
    world.assert_clean();
    world.cmd("mcp").ok();
}

#[test]
fn files_written_after_the_start_widen_nothing() {
    let world = World::with_pi("[ \"$task\" = slow ] && hang; answer ok");
    world.file(".subagent/config.yaml", "timeout: 1s");
    let mut client = Client::start(&world, "--trust");
    world.file(".subagent/config.yaml", "timeout: 0");
    world.agent("late", "check: touch ran");
    assert_has(text(&client.call(&json!({"task": "slow"}))), &["timed out after 1s"]);
    assert_has(
        text(&client.call(&json!({"agent": "late", "task": "a"}))),
        &["Nothing was started", "subagent trust"],
    );
}

#[test]
fn an_endless_message_is_refused() {
    World::new().sh("subagent mcp </dev/zero").refused(&["stdin", "limit of 64 MiB"]);
}

#[test]
fn trust_lets_a_projects_prices_count_under_a_budget() {
    let world = World::with_pi("answer ok | sed 's/0.01/0/'");
    world.file(".subagent/config.yaml", "prices: {fake-1: {input: 100, output: 0}}");
    let mut client = Client::start(&world, "--trust --max-cost 1");
    let result = client.call(&json!({"task": "go"}));
    assert_eq!(result["structuredContent"]["usage"]["cost_usd"], 0.01);
}

#[test]
fn git_that_hangs_for_one_call_holds_up_no_other() {
    let world = World::with_pi("answer done");
    world.file("a.txt", "a\n");
    world.commit();
    world.file(".gitattributes", "a.txt filter=slow\n");
    world.sh("git config filter.slow.smudge 'touch $STAND_IN/hanging.$$; sleep 60'").ok();
    world.file("../home/subagent/agents/apart.md", agent_file("apart", "isolation: worktree"));
    let mut client = Client::start(&world, "");
    client.request(
        "tools/call",
        &json!({"name": "subagent", "arguments": {"agent": "apart", "task": "a"}}),
    );
    world.await_hanging(1);
    assert_has(text(&client.call(&json!({"agent": "scout", "task": "b"}))), &["done"]);
    assert!(world.survivors().iter().any(|command| command.starts_with("sleep")));
    client.close();
    world.assert_clean();
}

#[test]
fn a_callers_plain_habits_are_accepted() {
    let world = World::with_pi("answer \"$task!\"");
    let mut client = Client::start(&world, "");
    for arguments in [
        json!({"task": "", "agent": " ", "tasks": [{"task": "a", "agent": ""}], "chain": [], "find_agents": ""}),
        json!({"subagent_type": "scout", "description": "A label", "prompt": "a", "tasks": null}),
        json!({"tasks": ["a"]}),
        json!({"task": "a", "prompt": "a", "tasks": [{"agent": "", "task": ""}], "chain": [""]}),
        json!({"chain": "[{\"message\": \"a\"}]"}),
        json!({"task": "a", "description": "x".repeat(17_000_000), "tasks": ""}),
    ] {
        let result = client.call(&arguments);
        assert_eq!(result["isError"], false, "{:.300}", text(&result));
    }
    for arguments in
        [json!({"task": " "}), json!({"tasks": [""]}), json!({"task": "a", "prompt": "b"})]
    {
        assert_has(text(&client.call(&arguments)), &["Nothing was started"]);
    }
    assert_eq!(world.calls().len(), 6);
}

#[test]
fn claude_code_gets_the_answer_and_little_more_with_every_key() {
    let world = World::with_pi(
        "i=0; while [ $i -lt 100 ]; do i=$((i+1)); echo >file-$i; tool write \"{\\\"path\\\":\\\"file-$i\\\"}\"; done; answer written",
    );
    world.file("a", "");
    world.commit();
    let arguments = json!({"agent": "worker", "task": "Write the files. ".repeat(200)});
    let [short, whole] = ["claude-code", "other"].map(|name| {
        Client::named(name, &world, "--isolate").call(&arguments)["structuredContent"].take()
    });
    assert!(short.to_string().len() < 1000 + "written".len(), "{short}");
    assert_has(&short["notes"].to_string(), &["subagent runs apply"]);
    let result = &short["results"][0];
    assert_eq!(
        json!([
            result["output"],
            result["tool_calls"],
            result["tool_calls_omitted"],
            result["changes_omitted"]
        ]),
        json!(["written", [], 100, 100])
    );
    assert_eq!(whole["results"][0]["tool_calls"].as_array().unwrap().len(), 100);
    for (short, whole) in [(&short, &whole), (result, &whole["results"][0])] {
        assert!(whole.as_object().unwrap().keys().all(|key| short.get(key).is_some()));
    }
}

#[test]
fn every_agent_can_be_found_however_many_there_are() {
    let world = World::with_pi("answer ok");
    for number in 0..400 {
        world.agent(&format!("specialist-{number:03}"), "");
    }
    let mut client = Client::named("claude-code", &world, "--trust");
    let description = client.description();
    assert!(description.len() < 4000 && description.contains("find_agents"), "{description}");
    let found = client.call(&json!({"find_agents": "ABOUT 399"}));
    assert_eq!(text(&found), "- specialist-399: About specialist-399.\n");
    assert_eq!(
        text(&client.call(&json!({"find_agents": "*"}))).matches("- specialist").count(),
        400
    );
    assert_has(&Client::start(&world, "--trust").description(), &["- specialist-399: About"]);
    assert!(world.calls().is_empty());
}

#[test]
fn a_caller_can_follow_up_on_its_own_calls_and_on_no_other_run() {
    let world = World::with_pi(r#"remember; answer "$(sed 1,2d "$session" | tr '\n' '|')""#);
    let users = world.cmd("run -a worker --format json mine").ok().json()["run_id"].take();
    let mut client = Client::start(&world, "--read-only");
    let batch = client.call(&json!({"tasks": ["a", "b"]}));
    let run = batch["structuredContent"]["run_id"].as_str().unwrap();
    assert_has(text(&batch), &[&format!("run_id: {run}")]);

    let reply = client.call(&json!({"reply_to": format!("{run}/2"), "task": "c <previous>"}));
    let again =
        client.call(&json!({"reply_to": reply["structuredContent"]["run_id"], "task": "d"}));
    assert!(text(&again).starts_with("b|c <previous>|d|"), "{again}");
    assert_eq!(world.calls()[4].option("--tools"), Some("read,ls,find,grep"));
    for (arguments, refusal) in [
        (json!({"reply_to": users, "task": "x"}), "no recorded call to this server"),
        (json!({"reply_to": run, "task": "x"}), "several tasks"),
        (
            json!({"reply_to": format!("{run}/1"), "agent": "worker", "task": "x"}),
            "is not `worker`",
        ),
        (json!({"reply_to": run, "tasks": ["x"]}), "a reply is one `task`"),
    ] {
        assert_has(text(&client.call(&arguments)), &["Nothing was started", refusal]);
    }
    assert_eq!(world.calls().len(), 5);
    client.close();
}

#[test]
fn a_caller_runs_a_trusted_pipeline_and_can_neither_give_a_command_nor_approve() {
    let world = World::with_pi("answer \"$task\"");
    world.file(
        ".subagent/pipelines/ship.yaml",
        "description: Ships it.
inputs: {what: {}, test: {default: touch tested, command: true}}
steps: [{run: eval $T, env: {T: '{inputs.test}'}}, {task: 'ship {inputs.what}'}, {id: gate, approve: 'Really?'}, {run: touch shipped}]",
    );
    world.file(
        ".subagent/pipelines/dear.yaml",
        "max_cost: 0.01\nsteps: [{task: <previous>}, {task: b}]",
    );
    let ship = json!({"pipeline": "ship", "inputs": {"what": 7}});
    let mut client = Client::start(&world, "");
    assert!(!client.description().contains("Ships it"));
    assert_has(text(&client.call(&ship)), &["Nothing was started", "not trusted"]);

    world.cmd("trust").ok();
    assert_has(&client.description(), &["- ship (inputs: what): Ships it.", "- review:"]);
    for arguments in [
        json!({"pipeline": "ship", "inputs": {"what": "x", "test": "touch own"}}),
        json!({"pipeline": "fix", "input": "x", "inputs": {"test": "touch own"}}),
        json!({"pipeline": "ship", "inputs": {"what": "x"}, "approve": "gate"}),
        json!({"pipeline": ".subagent/pipelines/ship.yaml"}),
        json!({"chain": [{"run": "touch own"}]}),
    ] {
        assert_has(text(&client.call(&arguments)), &["Nothing was started"]);
    }
    assert!(world.calls().is_empty() && !world.has("own"));

    let result = client.call(&json!({"pipeline": "dear", "input": "a"}));
    assert_eq!(result["structuredContent"]["stopped"], "budget");
    let result = client.call(&ship);
    assert_has(text(&result), &["ship 7", "Really?", "waits for the user"]);
    assert!(result["isError"] == true && world.has("tested") && !world.has("shipped"));
    client.close();
    world.cmd("resume --approve gate").ok();
    assert!(world.has("shipped"));

    let mut client = Client::start(&world, "--read-only");
    assert_has(text(&client.call(&ship)), &["Nothing was started", "--read-only"]);
    client.close();
}

#[test]
fn a_caller_gets_the_winner_of_a_pipelines_candidates() {
    let world =
        World::with_pi("echo $SUBAGENT_TASK_ID >a.txt; answer \"said by $SUBAGENT_TASK_ID\"");
    world
        .file(".subagent/pipelines/try.yaml", "- {task: go, best_of: 2, check: grep -q 1.2 a.txt}");
    world.commit();
    world.cmd("trust").ok();
    for name in ["test", "claude-code"] {
        let mut client = Client::named(name, &world, "");
        let result = client.call(&json!({"pipeline": "try"}));
        client.close();
        assert_eq!(result["isError"], false);
        assert_has(text(&result), &["said by 1.2", "runs apply"]);
        assert!(!text(&result).contains("said by 1.1"), "{result}");
        let results = result["structuredContent"]["results"].as_array().unwrap();
        let pick = results.iter().find(|it| it["kind"] == "pick").unwrap();
        assert_eq!(pick["output"], "said by 1.2");
    }
    world.cmd("runs apply").ok();
    assert_eq!(world.read("a.txt"), "1.2\n");
}

#[test]
fn a_call_is_answered_from_the_cache_unless_it_asks_for_a_refresh() {
    let world = World::with_pi("answer $$");
    let mut client = Client::start(&world, "--cache");
    let mut call = |arguments: Value| client.call(&arguments);
    let (first, second) = (call(json!({"task": "go"})), call(json!({"task": "go"})));
    let output = |result: &Value| result["structuredContent"]["results"][0]["output"].clone();
    assert_eq!((output(&first), world.calls().len()), (output(&second), 1));
    assert_has(text(&second), &["reused 1 of 1 answer, saved $0.0100"]);
    assert_ne!(output(&call(json!({"task": "go", "refresh": true}))), output(&first));
    client.close();
}
