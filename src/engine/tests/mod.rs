//! Tests of the engine that start no process.

mod clock;
mod cuts;
mod flow;

use serde_json::json;

use crate::agent::Agent;
use crate::config::Limits;
use crate::model::{Graph, Mode, Node, Route, Spec};

fn route(backend: &str) -> Route {
    let grant = Agent::default().grant();
    serde_json::from_value(json!({"backend": backend, "grant": grant, "params": {}})).unwrap()
}

/// A graph whose tasks all run on the scripted backend, with the usual limits.
fn graph(nodes: Vec<Node>) -> Graph {
    let Agent { services, workflow, .. } = Agent::default();
    let spec: Spec = serde_json::from_value(json!({
        "prompt": "", "route": route("scripted"), "services": services, "workflow": workflow,
        "cwd": "/", "trusted": false, "timeout": "5m", "idle_timeout": 0, "retries": 1,
        "check_rounds": 0, "isolate": false,
    }))
    .unwrap();
    Graph {
        mode: Mode::Chain,
        label: None,
        root: "/".into(),
        limits: Limits { stagger: "0".parse().ok(), ..Limits::default() },
        specs: vec![spec],
        nodes,
        stdin: None,
        context: [].into(),
        fail_on_denied: false,
        checkpoint: false,
        shard: None,
        needs_trust: false,
        parent: None,
        refresh: Vec::new(),
    }
}
