//! The tests' scripted model server, for the benchmark. It prints its address, and ends with stdin.
//! The arguments are a script and its number:
//!
//! - `delay MS` answers after so many milliseconds.
//! - `cache TURNS` models Anthropic's prompt cache, and has each task read files until that turn.
//! - `turns TURNS` has a task read as many files, at once and with its tokens counted.
//! - `deltas BYTES` streams a call's arguments in pieces of 4 bytes.
//! - `frame BYTES` streams an answer in two events.

#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/model_server/mod.rs"]
mod model_server;

use std::io::{Read, Write};
use std::time::Duration;

use anyhow::{Context, bail};
use model_server::{ModelServer, Reply, Request};
use serde_json::{Value, json};

/// How long the model takes to begin its reply, and so to make a cache entry readable.
const FIRST_TOKEN: Duration = Duration::from_millis(200);

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let script = arguments.next().context("name a script")?;
    let number: usize = arguments.next().context("give the script's number")?.parse()?;
    let hello = Reply::text("Hello from the scripted server.");
    let server = match &*script.clone() {
        "delay" => {
            ModelServer::start(vec![Reply { delay: Duration::from_millis(number as u64), ..hello }])
        }
        "cache" | "turns" => ModelServer::with(move |_, request| {
            let turn = request.body["messages"].as_array().map_or(0, Vec::len).div_ceil(2);
            let read = Reply::call("read", json!({"path": format!("part-{turn}.txt")}));
            let reply = if turn < number { read } else { hello.clone() };
            if script == "cache" {
                return Reply { is_cached: true, delay: FIRST_TOKEN, ..reply };
            }
            Reply { input: Some([request.text.len() as u64 / 4, 0, 0]), ..reply }
        }),
        "deltas" => ModelServer::with(move |_, request| {
            if request.text.contains("xxxx") { hello.clone() } else { deltas(request, number) }
        }),
        "frame" => ModelServer::start(vec![Reply::text(&"x".repeat(2 * number))]),
        _ => bail!("unknown script {script}"),
    };
    writeln!(std::io::stdout(), "{}", server.url)?;
    std::io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}

/// On the two wires whose calls are put together from their deltas.
fn deltas(request: &Request, bytes: usize) -> Reply {
    let pieces = ["{\"padding\": \""].into_iter().chain(vec!["xxxx"; bytes / 4]).chain(["\"}"]);
    let (start, piece, end): (_, fn(&str) -> Value, _) = if request.path.ends_with("/messages") {
        (
            json!({"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "a", "name": "ls", "input": {}}}),
            |text| json!({"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": text}}),
            json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}),
        )
    } else {
        (
            json!({"choices": [{"delta": {"tool_calls": [{"index": 0, "id": "a", "function": {"name": "ls"}}]}}]}),
            |text| json!({"choices": [{"delta": {"tool_calls": [{"index": 0, "function": {"arguments": text}}]}}]}),
            json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]}),
        )
    };
    Reply::events([start].into_iter().chain(pieces.map(piece)).chain([end]).collect())
}
