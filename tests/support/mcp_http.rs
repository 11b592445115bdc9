//! An MCP server over streamable HTTP, whose one tool answers only when two calls are under way.

use std::io::BufReader;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Barrier};

use serde_json::json;

use super::model_server::{read_request, send_json};

/// Returns its address.
pub(crate) fn start() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let meeting = Arc::new(Barrier::new(2));
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let meeting = Arc::clone(&meeting);
            std::thread::spawn(move || serve(&stream, &meeting));
        }
    });
    url
}

fn serve(stream: &TcpStream, meeting: &Barrier) -> std::io::Result<()> {
    let mut reader = BufReader::new(stream);
    while let Some(request) = read_request(&mut reader)? {
        let result = match request.body["method"].as_str() {
            Some("initialize") => {
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "web", "version": "1"}})
            }
            Some("tools/list") => {
                json!({"tools": [{"name": "meet", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}}]})
            }
            Some("tools/call") => {
                meeting.wait();
                let text = if request.headers.contains("Bearer sk-test") {
                    "met, authorised"
                } else {
                    "met"
                };
                json!({"content": [{"type": "text", "text": text}]})
            }
            other => {
                send_json(stream, if other.is_some() { 202 } else { 405 }, "", &json!({}))?;
                continue;
            }
        };
        send_json(
            stream,
            200,
            "",
            &json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result}),
        )?;
    }
    Ok(())
}
