//! A scripted model server on loopback. It speaks Anthropic's Messages, `OpenAI`'s chat completions
//! and Responses, and Gemini, and picks the format by the request's path. It refuses what those
//! vendors refuse.

mod cache;
mod events;
mod reply;
mod rules;
mod signatures;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use cache::Cache;
use events::Wire;
pub(crate) use reply::{CACHED, Ending, INPUT, Numbering, OUTPUT, Reply};

/// What the server says of the model `qwen3` when it is asked as Ollama is.
pub(crate) const OLLAMA_WINDOW: u64 = 4096;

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
            let cache = Arc::new(Cache::default());
            for stream in listener.incoming().flatten() {
                let (requests, script) = (Arc::clone(&requests), Arc::clone(&script));
                let cache = Arc::clone(&cache);
                std::thread::spawn(move || serve(&stream, &requests, &cache, &*script));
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
    cache: &Cache,
    script: &dyn Fn(usize, &Request) -> Reply,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    while let Some(request) = read_request(&mut reader)? {
        let path = request.path.split('?').next().unwrap_or_default();
        if path == "/api/ps" {
            let loaded = json!({"name": "qwen3:latest", "context_length": OLLAMA_WINDOW});
            send_json(stream, 200, "", &json!({"models": [loaded]}))?;
            continue;
        }
        let Some(wire) = Wire::of(path) else {
            send_json(stream, 404, "", &json!({}))?;
            continue;
        };
        let index = {
            let mut requests = requests.lock().unwrap();
            requests.push(request.clone());
            requests.len() - 1
        };
        let mut reply = match rules::check(wire, &request.path, &request.body) {
            Ok(()) => script(index, &request),
            Err(problem) => Reply::error(400, &problem),
        };
        let found = reply.is_cached.then(|| cache.look_up(&request.body));
        std::thread::sleep(reply.delay);
        if let Some(found) = found {
            reply.input = Some(found.counts);
            cache.store(found);
        }
        if reply.ending == Ending::Unanswered {
            return Ok(());
        }
        if let Some(status) = reply.status {
            let wait = reply.retry_after.map(|seconds| format!("retry-after: {seconds}\r\n"));
            let usual = json!({"type": "error", "error": {"code": status, "message": reply.text}});
            let headers = wait.unwrap_or_default() + reply.headers;
            send_json(stream, status, &headers, &reply.body.unwrap_or(usual))?;
            continue;
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")?;
        for frame in wire.frames(&reply, index, &request.body) {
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

pub(crate) fn read_request(reader: &mut impl BufRead) -> io::Result<Option<Request>> {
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
