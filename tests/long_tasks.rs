//! Conversations on `api` that outgrow the model's window, and what the prompt cache saves.

use std::time::Duration;

use serde_json::{Value, json};

use crate::api::{WIRES, run, tool_outputs};
use crate::support::model_server::{
    Ending, INPUT, ModelServer, OLLAMA_WINDOW, OUTPUT, Reply, Request,
};
use crate::support::{Cmd, World, assert_has, tokens};
use crate::wires::THINKERS;

const TASK: &str = "Write the twelve chapters.";

fn is_for_notes(request: &Request) -> bool {
    request.text.contains("You keep the notes")
}

fn counted(request: &Request, reply: Reply) -> Reply {
    Reply { input: Some([request.text.len() as u64 / 4, 0, 0]), ..reply }
}

/// A model whose own calls fill its window, so that no trimming can help.
fn author(window: usize, notes: impl Fn(usize) -> Reply + Send + Sync + 'static) -> ModelServer {
    let progress = std::sync::Mutex::new([0, 0]);
    ModelServer::with(move |_, request| {
        if request.text.len() / 4 > window {
            return Reply::error(400, "prompt is too long");
        }
        let kind = usize::from(is_for_notes(request));
        let mut progress = progress.lock().unwrap();
        progress[kind] += 1;
        let reply = match (kind, progress[kind]) {
            (1, number) => notes(number),
            (_, 13) => Reply::text("All written.").thinking(),
            (_, chapter) => {
                let arguments =
                    json!({"path": chapter.to_string(), "content": "word ".repeat(1200)});
                Reply::call("write", arguments).thinking()
            }
        };
        counted(request, reply)
    })
}

fn notes(number: usize) -> Reply {
    Reply::text(&format!("Notes, edition {number}."))
}

fn write_chapters(world: &World, server: &ModelServer, flags: &str) -> Cmd {
    world.cmd(&format!("run --format json --trust --base-url {} {flags}", server.url)).arg(TASK)
}

#[test]
fn older_turns_are_summarised_and_billed_and_the_task_stays() {
    for (model, params) in
        THINKERS.into_iter().zip(["params: {context_window: 9000}", ""].iter().cycle())
    {
        let (world, server) = (World::new(), author(9000, notes));
        // The tools' definitions take a share of so small a window.
        world.agent("a", &format!("tools: Read, LS, Glob, Grep, Write, Edit, Bash\n{params}"));
        let output = write_chapters(&world, &server, &format!("-a a {model}")).ok();
        let result = output.says(&["summarised"]).result();
        assert!(result["output"] == "All written." && world.has("12"), "{model}");

        let requests = server.requests();
        assert!(requests.iter().all(|request| request.text.contains(TASK)));
        let served: Vec<_> = requests.iter().filter(|one| one.text.len() / 4 <= 9000).collect();
        assert!(params.is_empty() || served.len() == requests.len(), "{model}");
        let input: usize = served.iter().map(|request| request.text.len() / 4).sum();
        assert_eq!(
            json!([result["usage"]["input"], result["usage"]["turns"]]),
            json!([input, served.len()])
        );

        let summaries: Vec<_> = served.iter().filter(|request| is_for_notes(request)).collect();
        assert!((2..=6).contains(&summaries.len()), "{model}: {}", summaries.len());
        assert_has(&summaries[1].text, &["Notes, edition 1."]);
        let last = &served.last().unwrap().text;
        assert_eq!(last.matches("Notes, edition").count(), 1);
        assert_has(last, &[&format!("Notes, edition {}.", summaries.len())]);
    }
}

#[test]
fn a_summary_is_retried_and_limited_like_any_request_and_is_never_the_answer() {
    let world = World::new();
    world.agent("a", "params: {context_window: 9000}");
    let server =
        author(9000, |number| if number == 1 { Reply::error(500, "oops") } else { notes(number) });
    let result = write_chapters(&world, &server, "-a a").ok().says(&["retrying"]).result();
    assert_eq!(result["tool_calls"].as_array().unwrap().len(), 12);

    let turns = server.requests().iter().position(is_for_notes).unwrap() + 1;
    let server = author(9000, notes);
    let output = write_chapters(&world, &server, &format!("-a a --max-turns {turns}")).exits(1);
    assert!(is_for_notes(server.requests().last().unwrap()));
    assert_eq!(json!([output.result()["output"], server.requests().len()]), json!(["", turns]));
}

#[test]
fn a_summary_that_runs_into_the_output_limit_is_still_used() {
    let world = World::new();
    world.agent("a", "params: {context_window: 9000, response_format: {type: json_object}}");
    let server = author(9000, |_| Reply::broken(Ending::OutputLimit));
    write_chapters(&world, &server, "-a a").ok();
    let requests = server.requests();
    assert_has(&requests.last().unwrap().text, &["First half."]);
    assert!(requests.iter().all(|one| one.body["response_format"].is_null() == is_for_notes(one)));
}

#[test]
fn trimming_leaves_no_signature_that_has_become_void() {
    let world = World::new();
    world.agent("a", "params: {context_window: 12000}");
    world.file("big", "word\n".repeat(2000));
    for model in THINKERS {
        let server = ModelServer::with(|turn, request| {
            let read = Reply::call("read", json!({"path": "big", "offset": turn + 1}));
            counted(request, if turn < 8 { read } else { Reply::text("ok") }.thinking())
        });
        run(&world, &server, &format!("-a a --trust {model}")).ok().says(&["trimmed"]);
        assert_eq!(server.requests().len(), 9);
    }
}

fn run_big(world: &World, server: &ModelServer, flags: &str) -> Cmd {
    world
        .cmd(&format!("run --format json --base-url {} {flags}", server.url))
        .arg(world.read("big"))
}

#[test]
fn what_cannot_fit_is_shortened_if_it_is_output_and_refused_if_it_is_the_task() {
    let world = World::new();
    world.file("big", format!("first {} last", "word ".repeat(8000)));
    let server = ModelServer::with(|turn, request| match turn {
        _ if request.text.len() > 20_000 => Reply::error(400, "prompt is too long"),
        0 => Reply::call("read", json!({"path": "big"})),
        _ => Reply::text("ok"),
    });
    run(&world, &server, "").ok().says(&["shortened 1 tool output"]);
    assert_has(
        &tool_outputs(server.requests().last().unwrap())[0],
        &["first", "bytes cut", "last"],
    );

    let before = server.requests().len();
    run_big(&world, &server, "").exits(1).says(&["too long", "horten the task"]);
    assert_eq!(server.requests().len(), before + 1);
}

#[test]
fn ollama_never_gets_to_answer_half_of_a_conversation() {
    let world = World::new();
    world.file("big", "word ".repeat(8000));
    // Like Ollama, it counts only what it has kept.
    let ollama = |first: Reply| {
        ModelServer::with(move |turn, request| match request.text.len() as u64 / 4 {
            size if size > OLLAMA_WINDOW => {
                Reply { input: Some([2050, 0, 0]), ..Reply::text("No problems") }
            }
            _ => counted(request, if turn == 0 { first.clone() } else { Reply::text("Read.") }),
        })
    };
    let server = ollama(Reply::text("unused"));
    let output = run_big(&world, &server, "-m ollama/qwen3").exits(1);
    let result = output.says(&["window of 4096 tokens", "OLLAMA_CONTEXT_LENGTH=32768"]).result();
    assert_eq!(json!([result["output"], result["usage"]["input"]]), json!(["", 2050]));

    let server = ollama(Reply::call("read", json!({"path": "big"})));
    let result = run(&world, &server, "-m ollama/qwen3").ok().says(&["shortened"]).result();
    assert_eq!(json!([result["output"], server.requests().len()]), json!(["Read.", 2]));

    // Few words, and more tokens than fit.
    for dense in
        ["漢字文章".repeat(1500), "0f3a9c27e1d45b86".repeat(1000), "31.4,".repeat(1000).repeat(4)]
    {
        world.file("big", dense);
        run_big(&world, &ollama(Reply::text("unused")), "-m ollama/qwen3")
            .exits(1)
            .says(&["Ollama cut"]);
    }
    world
        .file("big", "It is an ordinary text, which just happens to fill half of it. ".repeat(100));
    let half = ModelServer::start(vec![Reply { input: Some([2050, 0, 0]), ..Reply::text("ok") }]);
    run_big(&world, &half, "-m ollama/qwen3").ok();
}

#[test]
fn a_model_that_repeats_itself_is_told_and_then_stopped() {
    let world = World::new();
    let look = |path: &str| Reply::call("ls", json!({"path": path}));
    let server = ModelServer::start(vec![look(".")]);
    let result = run(&world, &server, "").exits(1).says(&["same call of `ls` 10 times"]).result();
    assert_eq!(tokens(&result["usage"])[..2], [10 * INPUT, 10 * OUTPUT].map(Some));
    let told: Vec<_> =
        tool_outputs(&server.requests()[3]).iter().map(|text| text.contains("3 times")).collect();
    assert_eq!(told, [false, false, true]);

    let in_turn = ModelServer::with(move |turn, _| look([".", "./"][turn % 2]));
    run(&world, &in_turn, "").exits(1).says(&["10 times"]);

    // A test that keeps failing between different edits is no circle.
    let working = ModelServer::with(move |turn, _| match turn {
        30 => Reply::text("ok"),
        _ if turn % 2 == 0 => Reply::call("read", json!({"path": "missing"})),
        _ => Reply::call("write", json!({"path": "a", "content": turn.to_string()})),
    });
    run(&world, &working, "").ok();
    assert!(!working.requests()[30].text.contains("same result"));
}

fn cached(reply: Reply) -> Reply {
    Reply { is_cached: true, ..reply }
}

#[test]
fn of_many_tasks_that_share_a_prompt_at_most_two_pay_to_cache_it() {
    let shared = "A line of the style guide, forty bytes.\n".repeat(2000);
    for (prompt, start) in [(&*shared, ""), ("Review.", &*shared)] {
        let world = World::new();
        world.file(
            ".subagent/agents/a.md",
            format!("---\nname: a\ndescription: A.\ntools: read\n---\n{prompt}"),
        );
        let tasks: Vec<_> =
            (0..20).map(|number| json!({"task": format!("{start}Check file {number}.")})).collect();
        world.file("tasks.json", Value::from(tasks).to_string());
        let slow = Reply { delay: Duration::from_millis(200), ..cached(Reply::text("ok")) };
        // A leader that fails hands over to the next.
        let server = ModelServer::start(vec![Reply::error(400, "no"), slow]);
        let flags = format!(
            "-a a --trust -f tasks.json -j 20 --format json --base-url {} {}",
            server.url, WIRES[0]
        );
        let written = world.cmd(&format!("parallel {flags}")).exits(1).column("/usage/cache_write");
        let writers = written.iter().filter(|tokens| tokens.as_u64() > Some(10_000)).count();
        assert!((1..=2).contains(&writers), "{written:?}");
    }
}

#[test]
fn a_long_conversation_is_read_from_the_cache_also_after_many_calls_at_once() {
    let world = World::new();
    world.file("notes", "A line of notes.\n".repeat(100));
    let server = ModelServer::with(|turn, _| {
        let read = |reply: Reply, call| {
            reply.and("read", json!({"path": "notes", "offset": turn + 1, "limit": 100 - call}))
        };
        let calls = if turn == 3 { 15 } else { 1 };
        cached(
            if turn < 29 { (0..calls).fold(Reply::default(), read) } else { Reply::text("ok") }
                .thinking(),
        )
    });
    let usage =
        run(&world, &server, &format!("-a scout {}", WIRES[0])).ok().result()["usage"].take();
    let [input, _, read, write] = tokens(&usage).map(Option::unwrap);
    assert!(read * 10 >= (input + read + write) * 9, "{usage}");
    // Nothing was written twice.
    assert!(write <= usage["context"].as_u64().unwrap(), "{usage}");
}
