//! Reruns that pay only for what has changed.

mod folder;
mod model;
mod outlook;
mod pipelines;
mod readers;
mod writers;

use crate::support::{Cmd, Output, World};

/// It runs the first line of its task as a script, in which `look`, `put` and `run` are its tools.
const AGENT: &str = r#"
look() { use read "{\"path\":\"$1\"}" "seen=\$seen\$(cat '$1' 2>/dev/null || echo none)"; }
put() { use write "{\"path\":\"$1\"}" "mkdir -p \"\$(dirname '$1')\"; printf %s '$2' >'$1'"; }
run() { use bash "{\"command\":\"$1\"}" "seen=\$seen\$($1)"; }
dirname() { case $1 in */*) echo "${1%/*}" ;; *) echo . ;; esac; }
pause() { : >"$STAND_IN/hanging.$$"; until [ -e "$STAND_IN/go" ]; do sleep 0.02; done; }
eval "$(echo "$task" | head -n 1)"
answer "${seen:-done}"
"#;

fn world() -> World {
    World::with_pi(AGENT)
}

fn run(world: &World, flags: &str, task: &str) -> Cmd {
    world.cmd(&format!("run --format json {flags}")).arg(task)
}

/// For each task `hit`, or why it was none, and why it was not stored.
fn story(output: &Output) -> String {
    let tell = |result: &serde_json::Value| {
        let not_stored = result["not_stored"].as_str().map(|why| format!(" / {why}"));
        let miss = result["cache_miss"].as_str().map(|why| match why {
            "no answer is stored for this text" => "new",
            why => why,
        });
        let first = if result["cached"] == true { "hit" } else { miss.unwrap_or("off") };
        format!("{first}{}", not_stored.unwrap_or_default())
    };
    output.column("").iter().map(tell).collect::<Vec<_>>().join("; ")
}

/// Runs a task that pauses, and does `meanwhile` during that.
fn interrupted(world: &World, command: Cmd, meanwhile: &str) -> String {
    world.sh("rm -f $STAND_IN/go $STAND_IN/hanging.*").ok();
    let running = command.spawn();
    world.await_hanging(1);
    // The runner must have read the agent's last call, and be sure that it is over.
    std::thread::sleep(std::time::Duration::from_millis(400));
    world.sh(&format!("{meanwhile}; touch $STAND_IN/go")).ok();
    story(&running.exits(0))
}
