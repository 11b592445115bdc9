use std::io::{BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::api::calls;
use crate::support::model_server::read_request;
use crate::support::{PNG, World, assert_has};

/// A web site on loopback, which notes the paths that it is asked for.
struct Site {
    port: u16,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { port: listener.local_addr().unwrap().port(), asked: Arc::default() };
        let (port, asked) = (site.port, Arc::clone(&site.asked));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let path = read_request(&mut BufReader::new(&stream)).unwrap().unwrap().path;
                let (start, body) = page(&path, port);
                asked.lock().unwrap().push(path);
                let start = format!("HTTP/1.1 {start}\r\nconnection: close\r\n\r\n");
                let _ = stream.write_all(&[start.as_bytes(), &body].concat());
            }
        });
        site
    }

    fn fetch(&self, host: &str, path: &str) -> (&'static str, Value) {
        ("web_fetch", json!({"url": format!("http://{host}:{}{path}", self.port)}))
    }
}

fn page(path: &str, port: u16) -> (String, Vec<u8>) {
    let of_kind =
        |kind: &str, body: &[u8]| (format!("200 OK\r\ncontent-type: {kind}"), body.to_vec());
    let moved = |to: &str| (format!("302 Found\r\nlocation: {to}"), Vec::new());
    match path {
        "/page" => of_kind(
            "text/html; charset=ISO-8859-1",
            b"<style>p{}</style><script>hidden()</script><h1>Caf\xe9</h1><p>See <a href=/more>more</a>.",
        ),
        "/data" => of_kind("application/json", b"{\"tag\": \"<b>\"}"),
        "/long" => of_kind("text/plain", format!("a{}end", "€".repeat(20_000)).as_bytes()),
        "/huge" => of_kind("text/plain", &vec![b'a'; 6 << 20]),
        "/deep" => of_kind("text/html", "<span>".repeat(200_000).as_bytes()),
        "/image" => of_kind("image/png", PNG),
        "/moved" => moved("/data"),
        "/circle" => moved("/circle"),
        "/other-name" => moved(&format!("http://localhost:{port}/secret")),
        "/to-file" => moved("file:///dev/null"),
        _ => ("404 Not Found".to_owned(), Vec::new()),
    }
}

fn fetched(tools: &str, made: &[(&str, Value)]) -> (Value, Vec<String>) {
    let world = World::new();
    world.agent("a", tools);
    let outcome = calls(&world, "-m openai/m -a a", made);
    world.assert_clean();
    outcome
}

const NAMED: &str = "tools: WebFetch, WebFetch(domain:127.0.0.1)";

#[test]
fn a_page_comes_as_markdown_and_a_long_one_in_parts() {
    let site = Site::start();
    let mut made = ["/page", "/moved", "/long", "/long"].map(|path| site.fetch("127.0.0.1", path));
    made[0] = ("WebFetch", json!({"url": made[0].1["url"], "prompt": "what is it?"}));
    made[3].1["offset"] = 49_150.into();
    let (_, given) = fetched(NAMED, &made);
    assert_eq!(given[0], "# Café\n\nSee [more](/more).");
    assert_eq!(
        given[1],
        format!("[Redirected to http://127.0.0.1:{}/data]\n{{\"tag\": \"<b>\"}}", site.port)
    );
    assert!(
        given[2].ends_with("€\n[Cut. Continue with offset=49150.]") && given[3].ends_with("€end")
    );
    assert_eq!(given[2..].concat().matches('€').count(), 20_000);
}

#[test]
fn what_is_past_a_limit_fails_the_call_alone() {
    let site = Site::start();
    let cases = [
        ("/huge", "over 5 MiB"),
        ("/circle", "more than 5 redirects"),
        ("/image", "no text, but image/png"),
        ("/absent", "404"),
        ("/deep", "Error: "),
    ];
    let (result, given) = fetched(NAMED, &cases.map(|(path, _)| site.fetch("127.0.0.1", path)));
    for ((_, words), given) in cases.iter().zip(&given) {
        assert_has(given, &[words]);
    }
    assert_eq!(result["denied"], json!([]));
}

#[test]
fn loopback_is_refused_however_it_is_spelt_unless_it_is_named() {
    let site = Site::start();
    let spellings = ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"];
    for tools in ["", "tools: WebFetch(domain:*)"] {
        let (result, given) = fetched(tools, &spellings.map(|host| site.fetch(host, "/secret")));
        assert!(given.iter().all(|it| it.contains("loopback or private address")), "{given:?}");
        assert_ne!(result["denied"], json!([]));
    }
    let (_, given) =
        fetched(NAMED, &["/other-name", "/to-file"].map(|path| site.fetch("127.0.0.1", path)));
    assert_has(&given[0], &["takes `WebFetch(domain:localhost)`"]);
    assert_has(&given[1], &["no http or https address"]);

    let both = ["localhost", "127.0.0.1"].map(|host| site.fetch(host, "/data"));
    let (_, given) = fetched("tools: WebFetch(domain:localhost)", &both);
    assert_has(&given[0], &["tag"]);
    assert_has(&given[1], &["may not fetch from 127.0.0.1"]);
    assert!(!site.asked.lock().unwrap().contains(&"/secret".to_owned()));
}
