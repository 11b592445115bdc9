//! A scripted model server on loopback. It speaks Anthropic's Messages, `OpenAI`'s chat completions
//! and Responses, and Gemini, and picks the format by the request's path.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

/// Every reply is billed alike. `OUTPUT` includes `REASONING`, and `INPUT` excludes `CACHED`.
pub(crate) const INPUT: u64 = 1100;
pub(crate) const CACHED: u64 = 200;
pub(crate) const OUTPUT: u64 = 40;
const REASONING: u64 = 15;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Ending {
    #[default]
    Whole,
    OutputLimit,
    /// The connection is dropped in the middle of the text.
    Dropped,
    /// The HTTP body ends properly in the middle of the text.
    Early,
    Stalled,
    /// Chat completions without the closing `[DONE]`.
    NoDone,
}

#[derive(Clone, Default)]
pub(crate) struct Reply {
    pub(crate) text: String,
    /// Arguments that are a string go out as they are.
    pub(crate) calls: Vec<(String, Value)>,
    pub(crate) ending: Ending,
    pub(crate) status: Option<u16>,
    pub(crate) retry_after: Option<u64>,
    pub(crate) delay: Duration,
    /// The cost that a gateway reports.
    pub(crate) cost: Option<f64>,
    /// Stream events that are sent in place of those made from the fields above.
    pub(crate) events: Option<Vec<Value>>,
}

impl Reply {
    pub(crate) fn text(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }

    pub(crate) fn call(name: &str, arguments: Value) -> Self {
        Self::default().and(name, arguments)
    }

    pub(crate) fn and(mut self, name: &str, arguments: Value) -> Self {
        self.calls.push((name.to_owned(), arguments));
        self
    }

    pub(crate) fn error(status: u16, message: &str) -> Self {
        Self { status: Some(status), ..Self::text(message) }
    }

    pub(crate) fn broken(ending: Ending) -> Self {
        Self { ending, ..Self::text("First half. Second half") }
    }
}

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) path: String,
    pub(crate) headers: String,
    pub(crate) body: Value,
    pub(crate) text: String,
}

pub(crate) struct ModelServer {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl ModelServer {
    /// Serves the replies in order, and then the last one for ever.
    pub(crate) fn start(replies: Vec<Reply>) -> Self {
        Self::with(move |index, _| replies[index.min(replies.len() - 1)].clone())
    }

    pub(crate) fn with(script: impl Fn(usize, &Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        // The standard backlog would drop most of a thousand connections that come at once.
        rustix::net::listen(&listener, 4096).unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let (requests, script) = (Arc::clone(&server.requests), Arc::new(script));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (requests, script) = (Arc::clone(&requests), Arc::clone(&script));
                std::thread::spawn(move || serve(&stream, &requests, &*script));
            }
        });
        server
    }

    /// The requests for a model's reply so far.
    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn serve(
    mut stream: &TcpStream,
    requests: &Mutex<Vec<Request>>,
    script: &dyn Fn(usize, &Request) -> Reply,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    while let Some(request) = read_request(&mut reader)? {
        let path = request.path.split('?').next().unwrap_or_default();
        let endings: [(&str, Wire); 4] = [
            ("/messages", anthropic),
            ("/chat/completions", chat),
            ("/responses", responses),
            (":streamGenerateContent", gemini),
        ];
        let Some((_, wire)) = endings.into_iter().find(|(ending, _)| path.ends_with(ending)) else {
            send_json(stream, 404, "", &json!({}))?;
            continue;
        };
        let index = {
            let mut requests = requests.lock().unwrap();
            requests.push(request.clone());
            requests.len() - 1
        };
        let reply = script(index, &request);
        std::thread::sleep(reply.delay);
        if let Some(status) = reply.status {
            let header = reply
                .retry_after
                .map(|seconds| format!("retry-after: {seconds}\r\n"))
                .unwrap_or_default();
            send_json(
                stream,
                status,
                &header,
                &json!({"type": "error", "error": {"code": status, "message": reply.text}}),
            )?;
            continue;
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")?;
        let (opening, rest) = match &reply.events {
            Some(events) => (events.clone(), Vec::new()),
            None => wire(&reply, index, request.body["model"].as_str().unwrap_or("gemini")),
        };
        let is_cut = matches!(reply.ending, Ending::Dropped | Ending::Early | Ending::Stalled);
        for event in opening.iter().chain(rest.iter().filter(|_| !is_cut)) {
            let name =
                event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
            let frame = format!(
                "{name}data: {}\n\n",
                event.as_str().map_or_else(|| event.to_string(), str::to_owned)
            );
            stream.write_all(format!("{:x}\r\n{frame}\r\n", frame.len()).as_bytes())?;
        }
        match reply.ending {
            Ending::Dropped => return Ok(()),
            Ending::Stalled => return reader.read(&mut [0]).map(drop),
            _ => stream.write_all(b"0\r\n\r\n")?,
        }
    }
    Ok(())
}

pub(super) fn read_request(reader: &mut impl BufRead) -> io::Result<Option<Request>> {
    let mut headers = String::new();
    while !headers.ends_with("\r\n\r\n") {
        if reader.read_line(&mut headers)? == 0 {
            return Ok(None);
        }
    }
    let length = headers
        .to_lowercase()
        .lines()
        .find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
    let mut text = String::new();
    reader.take(length.unwrap_or(0)).read_to_string(&mut text)?;
    let path = headers.split(' ').nth(1).unwrap_or_default().to_owned();
    Ok(Some(Request { path, headers, body: serde_json::from_str(&text).unwrap_or_default(), text }))
}

pub(super) fn send_json(
    mut stream: &TcpStream,
    status: u16,
    headers: &str,
    body: &Value,
) -> io::Result<()> {
    let body = body.to_string();
    stream.write_all(format!("HTTP/1.1 {status} Status\r\ncontent-type: application/json\r\n{headers}content-length: {}\r\n\r\n{body}", body.len()).as_bytes())
}

/// The events up to the middle of the text, and those after it.
type Wire = fn(&Reply, usize, &str) -> (Vec<Value>, Vec<Value>);

impl Reply {
    fn halves(&self) -> (&str, &str) {
        self.text.split_at(self.text.floor_char_boundary(self.text.len() / 2))
    }

    fn numbered_calls(&self, turn: usize) -> impl Iterator<Item = (usize, String, &str, String)> {
        let spell = |arguments: &Value| {
            arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned)
        };
        self.calls.iter().enumerate().map(move |(index, (name, arguments))| {
            (index, format!("call_{turn}_{index}"), name.as_str(), spell(arguments))
        })
    }

    fn stop_reason<'a>(&self, [limit, tools, done]: [&'a str; 3]) -> &'a str {
        match (self.ending, self.calls.is_empty()) {
            (Ending::OutputLimit, _) => limit,
            (_, false) => tools,
            (_, true) => done,
        }
    }
}

fn anthropic(reply: &Reply, turn: usize, model: &str) -> (Vec<Value>, Vec<Value>) {
    let usage = json!({"input_tokens": INPUT, "cache_read_input_tokens": CACHED, "cache_creation_input_tokens": 0, "output_tokens": 1});
    let message = json!({"id": format!("msg_{turn}"), "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage});
    let start = |index: usize, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta = |index: usize, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let stop = |index: usize| json!({"type": "content_block_stop", "index": index});
    let (mut opening, mut rest) =
        (vec![json!({"type": "message_start", "message": message})], Vec::new());
    if !reply.text.is_empty() {
        let (first, second) = reply.halves();
        opening.extend([
            start(0, json!({"type": "text", "text": ""})),
            delta(0, json!({"type": "text_delta", "text": first})),
        ]);
        rest.extend([delta(0, json!({"type": "text_delta", "text": second})), stop(0)]);
    }
    for (index, id, name, arguments) in reply.numbered_calls(turn) {
        let index = index + usize::from(!reply.text.is_empty());
        let block = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
        rest.extend([
            start(index, block),
            delta(index, json!({"type": "input_json_delta", "partial_json": arguments})),
            stop(index),
        ]);
    }
    let reason = reply.stop_reason(["max_tokens", "tool_use", "end_turn"]);
    rest.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": OUTPUT}}));
    rest.push(json!({"type": "message_stop"}));
    (opening, rest)
}

fn chat(reply: &Reply, turn: usize, model: &str) -> (Vec<Value>, Vec<Value>) {
    let chunk = |choices| json!({"id": format!("chat_{turn}"), "object": "chat.completion.chunk", "created": 1, "model": model, "choices": choices});
    let delta = |delta, finish: Option<&str>| {
        chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish}]))
    };
    let (first, second) = reply.halves();
    let mut rest = vec![delta(json!({"content": second}), None)];
    for (index, id, name, arguments) in reply.numbered_calls(turn) {
        let call = json!({"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
        rest.push(delta(json!({"tool_calls": [call]}), None));
    }
    let mut last = chunk(json!([]));
    last["usage"] = json!({
        "prompt_tokens": INPUT + CACHED, "completion_tokens": OUTPUT, "total_tokens": INPUT + CACHED + OUTPUT, "cost": reply.cost,
        "prompt_tokens_details": {"cached_tokens": CACHED}, "completion_tokens_details": {"reasoning_tokens": REASONING},
    });
    rest.extend([
        delta(json!({}), Some(reply.stop_reason(["length", "tool_calls", "stop"]))),
        last,
    ]);
    rest.extend((reply.ending != Ending::NoDone).then(|| json!("[DONE]")));
    (vec![delta(json!({"role": "assistant", "content": first}), None)], rest)
}

fn responses(reply: &Reply, turn: usize, model: &str) -> (Vec<Value>, Vec<Value>) {
    let mut response = json!({"id": format!("resp_{turn}"), "object": "response", "created_at": 1, "model": model, "status": "in_progress", "output": []});
    let item_event = |stage: &str, index: usize, item: &Value| json!({"type": format!("response.output_item.{stage}"), "output_index": index, "item": item});
    let (mut opening, mut rest, mut output) =
        (vec![json!({"type": "response.created", "response": response})], Vec::new(), Vec::new());
    if !reply.text.is_empty() {
        let id = format!("msg_{turn}");
        let mut item = json!({"type": "message", "id": id, "role": "assistant", "status": "completed", "content": []});
        let delta = |text| json!({"type": "response.output_text.delta", "item_id": id, "output_index": 0, "content_index": 0, "delta": text});
        opening.extend([item_event("added", 0, &item), delta(reply.halves().0)]);
        item["content"] = json!([{"type": "output_text", "text": reply.text, "annotations": []}]);
        rest.extend([delta(reply.halves().1), item_event("done", 0, &item)]);
        output.push(item);
    }
    for (index, id, name, arguments) in reply.numbered_calls(turn) {
        let (kind, key) = if reply.calls[index].1.is_string() {
            ("custom_tool_call", "input")
        } else {
            ("function_call", "arguments")
        };
        let mut item = json!({"type": kind, "id": format!("item_{id}"), "call_id": id, "name": name, key: arguments, "status": "completed"});
        if let Some((namespace, name)) = name.split_once("::") {
            (item["namespace"], item["name"]) = (namespace.into(), name.into());
        }
        rest.extend(["added", "done"].map(|stage| item_event(stage, output.len(), &item)));
        output.push(item);
    }
    let status = reply.stop_reason(["incomplete", "completed", "completed"]);
    (response["status"], response["output"]) = (status.into(), output.into());
    response["incomplete_details"] =
        json!((status == "incomplete").then(|| json!({"reason": "max_output_tokens"})));
    response["usage"] = json!({
        "input_tokens": INPUT + CACHED, "output_tokens": OUTPUT, "total_tokens": INPUT + CACHED + OUTPUT,
        "input_tokens_details": {"cached_tokens": CACHED}, "output_tokens_details": {"reasoning_tokens": REASONING},
    });
    rest.push(json!({"type": format!("response.{status}"), "response": response}));
    (opening, rest)
}

fn gemini(reply: &Reply, _: usize, _: &str) -> (Vec<Value>, Vec<Value>) {
    let chunk = |parts: Vec<Value>| json!({"candidates": [{"index": 0, "content": {"role": "model", "parts": parts}}]});
    let (first, second) = reply.halves();
    let calls = reply
        .calls
        .iter()
        .map(|(name, arguments)| json!({"functionCall": {"name": name, "args": arguments}}));
    let mut last = chunk([json!({"text": second})].into_iter().chain(calls).collect());
    last["candidates"][0]["finishReason"] =
        reply.stop_reason(["MAX_TOKENS", "STOP", "STOP"]).into();
    last["usageMetadata"] = json!({
        "promptTokenCount": INPUT + CACHED, "cachedContentTokenCount": CACHED, "candidatesTokenCount": OUTPUT - REASONING,
        "thoughtsTokenCount": REASONING, "totalTokenCount": INPUT + CACHED + OUTPUT,
    });
    (vec![chunk(vec![json!({"text": first})])], vec![last])
}
