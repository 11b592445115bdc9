//! What the real CLIs' streams and files tell the cache.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::clis::{Act, reply, run};
use super::world_on;
use crate::support::World;
use crate::support::model_server::{ModelServer, Reply};

/// A model that does `act` in every task, and then says which fruit it has seen.
fn scene(backend: &'static str, act: Act) -> (World, ModelServer) {
    let (project, requests) = (Arc::new(OnceLock::<String>::new()), AtomicUsize::new(0));
    let known = Arc::clone(&project);
    let server = ModelServer::with(move |_, request| {
        if requests.fetch_add(1, Ordering::Relaxed) % 2 == 0 {
            return reply(backend, act, known.wait());
        }
        let fruit = ["tangerine", "damson"].into_iter().find(|it| request.text.contains(it));
        Reply::text(fruit.unwrap_or("none"))
    });
    let world = world_on(&server);
    project.set(world.project.to_string_lossy().into_owned()).unwrap();
    world.file("declared.txt", "");
    (world, server)
}

/// The answer, and why it was not from the cache.
fn ask(world: &World, backend: &str, flags: &str) -> String {
    let result = run(world, backend, &format!("{flags} --sources declared.txt go")).ok().result();
    assert!(result["not_stored"].is_null(), "{result}");
    format!(
        "{}: {}",
        result["output"].as_str().unwrap(),
        result["cache_miss"].as_str().unwrap_or("hit")
    )
}

fn a_file_that_the_agent_read_invalidates_its_answer(backend: &'static str) {
    let (world, server) = scene(backend, Act::Read("notes.txt"));
    let ask = || ask(&world, backend, "--read-only");
    world.file("notes.txt", "tangerine");
    assert_eq!(ask(), "tangerine: no answer is stored for this text");
    world.file("unread.txt", "other");
    assert_eq!((ask(), server.requests().len()), ("tangerine: hit".into(), 2));
    world.file("notes.txt", "damson");
    assert_eq!((ask(), server.requests().len()), ("damson: notes.txt changed".into(), 4));
}

fn what_a_writer_wrote_is_written_again(backend: &'static str) {
    let (world, server) = scene(backend, Act::Write("new.txt"));
    ask(&world, backend, "");
    world.sh("rm new.txt").ok();
    assert_eq!(ask(&world, backend, ""), "none: hit");
    assert_eq!((world.read("new.txt"), server.requests().len()), ("written\n".into(), 2));
}

on_each_cli!(
    a_file_that_the_agent_read_invalidates_its_answer,
    what_a_writer_wrote_is_written_again
);
