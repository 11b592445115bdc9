//! The `api` backend against what others wrote: the vendors' SDKs and the `LiteLLM` proxy.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::api::run;
use crate::support::model_server::{CACHED, INPUT, ModelServer, OUTPUT, Reply, Request};
use crate::support::{PDF, PNG, World, assert_has, repository, tokens};

fn python_program(name: &str) -> PathBuf {
    let tools = std::env::var("SUBAGENT_TOOLS").expect("run this with scripts/check-real");
    [&tools, "python/bin", name].iter().collect()
}

/// Two calls, of which one fails, then one more, then the answer. It goes by what it is sent, so
/// that a request can be repeated.
fn three_turns(thinks: bool) -> (World, ModelServer) {
    let world = World::new();
    world.file("first.txt", "tangerine");
    world.file("second.txt", "walrus");
    let server = ModelServer::with(move |_, request| {
        let read = |path: &str| json!({"path": path});
        let reply = if request.text.contains("walrus") {
            Reply::text("Both are read.")
        } else if request.text.contains("tangerine") {
            Reply::call("read", read("second.txt"))
        } else {
            Reply::text("Reading.").and("read", read("first.txt")).and("read", read("none.txt"))
        };
        Reply { thinks, ..reply }
    });
    (world, server)
}

/// For each request, its faults or else what the SDK read in the reply.
fn judged(world: &World, server: &ModelServer, requests: &[Request]) -> Value {
    let requests: Vec<_> = requests
        .iter()
        .map(|request| json!({"path": request.path, "body": request.body}))
        .collect();
    let (python, script) = (python_program("python"), repository("tests/real/sdks.py"));
    let input = json!({"url": server.url, "requests": requests}).to_string();
    world.sh(&format!("'{}' '{}'", python.display(), script.display())).stdin(input).ok().json()
}

#[test]
#[ignore = "needs the vendors' SDKs"]
fn the_sdks_accept_each_request_of_a_tool_loop_and_read_each_reply() {
    let read = |path: &str| json!(["read", {"path": path}]);
    let expected = json!([
        ["Reading.", [read("first.txt"), read("none.txt")], OUTPUT],
        ["", [read("second.txt")], OUTPUT],
        ["Both are read.", [], OUTPUT],
    ]);
    for (model, thinks) in [
        ("anthropic/claude-sonnet-4-5", true),
        ("anthropic/opus", true),
        ("openai/gpt-5", false),
        ("openai/gpt-5.6-sol", true),
        ("gemini/gemini-2.5-pro", true),
        ("gemini/gemini-3.8-flash", true),
    ] {
        for params in ["{}", "{reasoning_effort: high, max_tokens: 30000}"] {
            let (world, server) = three_turns(thinks);
            world.agent("a", &format!("params: {params}"));
            run(&world, &server, &format!("-a a -m {model}")).ok();
            assert_eq!(judged(&world, &server, &server.requests()), expected, "{model} {params}");
        }
    }
}

#[test]
#[ignore = "needs the vendors' SDKs"]
fn the_sdks_accept_a_conversation_that_began_on_the_other_wire() {
    for (first, second) in [("chat", "responses"), ("responses", "chat")] {
        let (world, server) = three_turns(false);
        run(&world, &server, &format!("-m openai/gpt-5 --param wire={first}")).ok();
        world.cmd(&format!("reply --param wire={second} more")).ok();
        let judgement = judged(&world, &server, &server.requests()[3..]);
        assert_eq!(judgement, json!([["Both are read.", [], OUTPUT]]), "{second}");
    }
}

#[test]
#[ignore = "needs the vendors' SDKs"]
fn the_sdks_accept_attachments_and_an_image_from_a_tool() {
    let expected = json!([["", [["read", {"path": "a.png"}]], OUTPUT], ["Seen.", [], OUTPUT]]);
    for model in ["anthropic/opus", "openai/gpt-5", "openai/gpt-5.6-sol", "gemini/gemini-2.5-pro"] {
        let world = World::new();
        world.file("a.png", PNG);
        world.file("a.pdf", PDF);
        let server = ModelServer::with(|_, request| {
            if request.text.contains("is this image") {
                return Reply::text("Seen.");
            }
            Reply::call("read", json!({"path": "a.png"}))
        });
        run(&world, &server, &format!("-m {model} --attach a.png --attach a.pdf")).ok();
        assert_eq!(judged(&world, &server, &server.requests()), expected, "{model}");
    }
}

#[test]
#[ignore = "needs the vendors' SDKs"]
fn the_sdks_find_a_field_that_is_unknown_to_them() {
    for model in ["anthropic/opus", "openai/gpt-5", "openai/gpt-5.6-sol", "gemini/gemini-2.5-pro"] {
        let (world, server) = three_turns(false);
        run(&world, &server, &format!("-m {model}")).ok();
        let mut request = server.requests().pop().unwrap();
        let history = ["messages", "input", "contents"].map(|key| format!("/{key}/1"));
        let place = history.iter().find(|place| request.body.pointer(place).is_some()).unwrap();
        request.body.pointer_mut(place).unwrap()["invented"] = true.into();
        assert_has(&judged(&world, &server, &[request]).to_string(), &["invented"]);
    }
}

const PROXY_KEY: &str = "sk-5f2c9a7e41b8d06c3e9f17a4b2d8c6e05a3f9b1d7c4e8a26";

struct Proxy(Child);

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Returns the proxy's address once it listens.
fn litellm(world: &World, models: &[Value]) -> (Proxy, String) {
    let settings = json!({"telemetry": false, "num_retries": 0});
    world.file(
        "../litellm.yaml",
        json!({"model_list": models, "litellm_settings": settings, "general_settings": {"master_key": PROXY_KEY}}).to_string(),
    );
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let program = python_program("litellm");
    let line = format!(
        "exec '{}' --config ../litellm.yaml --host 127.0.0.1 --port {} >../litellm.log 2>&1",
        program.display(),
        address.port()
    );
    let mut command = world.sh(&line).env("LITELLM_LOCAL_MODEL_COST_MAP", "True").command;
    let mut proxy = Proxy(command.stdin(Stdio::null()).spawn().unwrap());
    let start = Instant::now();
    while TcpStream::connect(address).is_err() {
        let is_starting = proxy.0.try_wait().unwrap().is_none() && start.elapsed().as_secs() < 300;
        assert!(is_starting, "{}", world.read("../litellm.log"));
        std::thread::sleep(Duration::from_millis(100));
    }
    (proxy, format!("http://{address}"))
}

#[test]
#[ignore = "needs the LiteLLM proxy"]
fn a_tool_loop_with_reasoning_passes_through_litellm() {
    let (world, server) = three_turns(true);
    let behind = |name: &str, model: &str, path: &str| {
        let base = format!("{}{path}", server.url);
        json!({"model_name": name, "litellm_params": {"model": model, "api_base": base, "api_key": "none"}})
    };
    let (_proxy, url) = litellm(
        &world,
        &[
            behind("claude-sonnet-4-6", "anthropic/claude-sonnet-4-6", ""),
            behind("gemini-3.8-flash", "gemini/gemini-3.8-flash", "/v1beta"),
            behind("deepseek-reasoner", "deepseek/deepseek-reasoner", "/v1"),
            behind("gpt-5.6-sol", "openai/gpt-5.6-sol", "/v1"),
        ],
    );
    // From Chat Completions it puts all thinking before the calls, which costs one refusal.
    for (model, requests) in [
        ("openai/claude-sonnet-4-6", 4),
        ("anthropic/claude-sonnet-4-6", 3),
        ("openai/gemini-3.8-flash", 3),
        ("openai/deepseek-reasoner", 3),
        ("openai/gpt-5.6-sol", 3),
    ] {
        let before = server.requests().len();
        let command = format!("run --format json --retries 0 --base-url {url} -m {model} go");
        let command = world.cmd(&command).env("OPENAI_API_KEY", PROXY_KEY);
        let result = command.env("ANTHROPIC_API_KEY", PROXY_KEY).ok().result();
        assert_eq!(
            json!([result["output"], result["tool_calls"].as_array().unwrap().len()]),
            json!(["Both are read.", 3]),
            "{model}"
        );
        assert_eq!(server.requests().len() - before, requests, "{model}");
        assert_eq!(
            tokens(&result["usage"])[..3],
            [3 * INPUT, 3 * OUTPUT, 3 * CACHED].map(Some),
            "{model}"
        );
    }
}
