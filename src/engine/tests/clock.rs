//! Timeouts, retries and quotas, on a clock that jumps to the next timer.

use std::sync::Arc;

use serde_json::json;
use tokio::time::Instant;

use super::{graph, route};
use crate::backend::Prices;
use crate::config::Home;
use crate::engine::{Control, Ledger, Observer, Runtime, State, execute};
use crate::model::{
    ErrorKind, Fan, Graph, Node, Route, Status, Task, TaskResult, Template, TreePolicy,
};
use crate::store::{Entry, Fact, Journal, Place, RunFolder};
use crate::support::secrets::Secrets;

struct Log {
    began: Instant,
    /// When each attempt began, in seconds.
    starts: Vec<f64>,
    seconds: u64,
    results: Vec<Arc<TaskResult>>,
}

impl Observer for Log {
    fn tell(&mut self, entry: Entry, _: Option<Place>, _: &State) {
        if matches!(entry.fact, Fact::TaskStarted { .. }) {
            self.starts.push(self.began.elapsed().as_secs_f64());
        }
    }
}

impl Log {
    fn statuses(&self) -> String {
        let words: Vec<_> = self.results.iter().map(|result| result.status.to_string()).collect();
        words.join(" ")
    }

    fn error(&self, task: usize) -> String {
        self.results[task].error.as_ref().unwrap().to_string()
    }
}

/// Runs the scripts as one batch, one at a time unless `adjust` says otherwise.
async fn batch(scripts: &[&str], adjust: impl FnOnce(&mut Graph)) -> Log {
    let task = |(script, number): (&&str, u32)| Task {
        id: number.to_string(),
        description: None,
        extras: None,
        spec: 0,
        text: Template::parse(script, |_| anyhow::Ok(None)).unwrap(),
    };
    let fan = Fan::Group(scripts.iter().zip(1..).map(task).collect());
    let node = Node::new("all".into(), vec![], TreePolicy::Own, fan);
    let mut graph = graph(vec![node]);
    graph.limits.jobs = Some(1);
    adjust(&mut graph);
    let home = Home { config: "/nonexistent".into(), state: "/nonexistent".into(), user: None };
    let runtime = Runtime::new(&graph.limits, Prices::default(), home).unwrap();
    let journal = Journal::off(RunFolder::new(Secrets::default()));
    let mut ledger = Ledger { journal, state: State::new(Arc::new(graph)) };
    let mut log = Log { began: Instant::now(), starts: vec![], seconds: 0, results: vec![] };
    let summary = execute(&mut ledger, vec![], (&runtime, &Control::default()), &mut log).await;
    log.seconds = log.began.elapsed().as_secs();
    log.results = summary.document.results.iter().map(|result| result.load().unwrap()).collect();
    log
}

fn with_fallback(graph: &mut Graph) {
    graph.specs[0].fallback = Some(route("echo"));
}

fn waiting(graph: &mut Graph) {
    graph.limits.wait_for_quota = Some(true);
}

#[tokio::test(start_paused = true)]
async fn the_wait_between_retries_doubles_up_to_a_minute() {
    let log = batch(&["fail 500 oops"], |graph| {
        (graph.specs[0].retries, graph.specs[0].timeout) = (9, "1h".parse().unwrap());
    })
    .await;
    let waits = log.starts.windows(2).map(|pair| pair[1] - pair[0]);
    let longest = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 60.0, 60.0, 60.0];
    assert_eq!(log.starts.len(), 10);
    for (wait, longest) in waits.zip(longest) {
        assert!((longest / 2.0..longest + 0.01).contains(&wait), "{wait} of {longest}");
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honoured_and_holds_up_the_siblings() {
    let scripts = ["fail 429 Retry-After: 90 | answer a", "sleep 1; answer b", "answer c"];
    let log = batch(&scripts, |graph| graph.limits.jobs = Some(2)).await;
    assert_eq!(log.statuses(), "ok ok ok");
    assert!(log.starts[2..].iter().all(|start| (90.0..92.0).contains(start)), "{:?}", log.starts);
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_halves_how_many_run_at_once_and_successes_raise_it() {
    let mut scripts = vec!["sleep 1; fail 429 slow down | sleep 10; answer a"; 4];
    scripts.extend(["sleep 10; answer b"; 8]);
    let log = batch(&scripts, |graph| graph.limits.jobs = Some(4)).await;
    assert!(log.results.iter().all(|result| result.success));
    let wave = |from: f64| {
        log.starts[4..].iter().filter(|start| (from..from + 10.0).contains(start)).count()
    };
    assert_eq!([0.0, 10.0, 20.0].map(wave), [2, 3, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_would_pass_the_timeout_is_not_begun() {
    let log = batch(&["fail 429 Retry-After: 400"], |_| ()).await;
    assert!(
        log.seconds == 0
            && log.error(0).contains("6m40s")
            && log.error(0).contains("raise --timeout")
    );
    let log = batch(&["fail 429 Retry-After: 400"; 2], with_fallback).await;
    assert!(log.statuses() == "ok ok" && log.seconds < 5);
}

#[tokio::test(start_paused = true)]
async fn the_timeout_covers_every_attempt_and_round() {
    let log = batch(&["sleep 3m; fail 500 oops"], |_| ()).await;
    assert_eq!((log.statuses(), log.starts.len(), log.seconds), ("timeout".into(), 2, 300));
    let log = batch(&["sleep 3m; answer prose"], |graph| {
        graph.specs[0].schema = Some(json!({"type": "array"}));
    })
    .await;
    assert_eq!((log.statuses(), log.starts.len(), log.seconds), ("timeout".into(), 2, 300));
}

#[tokio::test(start_paused = true)]
async fn silence_times_out_while_a_talking_sibling_succeeds() {
    let talking = "say .; sleep 20; ".repeat(10) + "answer ok";
    let log = batch(&["say so far; sleep 1h", &talking], |graph| {
        (graph.limits.jobs, graph.specs[0].idle_timeout) = (Some(2), "30".parse().unwrap());
    })
    .await;
    assert_eq!((log.statuses(), &*log.results[0].output), ("timeout ok".into(), "so far"));
    assert!(log.error(0).contains("30s of silence") && log.results[0].duration_ms / 1000 == 30);
}

#[tokio::test(start_paused = true)]
async fn time_lost_to_a_backends_own_retries_is_a_case_for_the_fallback() {
    let scripts = ["retry 503 overloaded; sleep 1h", "retry 503 overloaded; say writing; sleep 1h"];
    let log = batch(&scripts, with_fallback).await;
    assert_eq!((log.statuses(), &*log.results[0].backend), ("ok timeout".into(), "echo"));
}

#[tokio::test(start_paused = true)]
async fn a_spent_quota_stops_the_queue() {
    for (error, says) in [
        ("429 retry-after: 10800", "out of quota until 2"),
        ("You've hit your weekly limit · resets Jan 3", "resets Jan 3"),
        ("429 insufficient_quota", "--wait-for-quota"),
    ] {
        let scripts = ["answer a", &format!("fail {error}"), "answer c", "answer d"];
        let log = batch(&scripts, |_| ()).await;
        assert_eq!((log.statuses(), log.starts.len()), ("ok failed skipped skipped".into(), 2));
        assert!(log.error(3).contains(says), "{}", log.error(3));

        let log = batch(&scripts, with_fallback).await;
        let tries: Vec<_> =
            log.results.iter().map(|result| (&*result.backend, result.attempts)).collect();
        assert_eq!(tries, [("scripted", 1), ("echo", 2), ("echo", 1), ("echo", 1)]);
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_quota_takes_none_of_the_timeout_or_the_retries() {
    let scripts =
        ["fail 429 retry-after: 10800 | fail 500 oops | answer a", "sleep 1; answer b", "answer c"];
    let log = batch(&scripts, |graph| {
        waiting(graph);
        graph.limits.jobs = Some(2);
    })
    .await;
    assert_eq!(log.statuses(), "ok ok ok");
    assert!(
        log.starts[2..].iter().all(|start| (10_800.0..10_810.0).contains(start)),
        "{:?}",
        log.starts
    );
    let log = batch(&["fail usage limit | fail usage limit | answer a"], waiting).await;
    assert_eq!((log.statuses(), log.seconds), ("ok".into(), 20 * 60));
}

#[tokio::test(start_paused = true)]
async fn of_two_spent_quotas_the_one_that_resets_first_is_waited_for() {
    for (first, second, model) in [(3600, 10_800, None), (10_800, 3600, Some("other"))] {
        let script =
            format!("fail 429 retry-after: {first} | fail 429 retry-after: {second} | answer a");
        let log = batch(&[&script], |graph| {
            waiting(graph);
            graph.specs[0].fallback =
                Some(Route { model: Some("other".into()), ..route("scripted") });
        })
        .await;
        assert_eq!(
            (log.statuses(), log.seconds, log.results[0].model.as_deref()),
            ("ok".into(), 3600, model)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn three_refusals_of_a_key_in_a_row_stop_the_queue() {
    let (refused, fine) = ("fail 401 invalid key", "answer a");
    let log = batch(&[refused, refused, fine, refused, refused, refused, fine], waiting).await;
    assert_eq!(log.statuses(), "failed failed ok failed failed failed skipped");
    let last = &log.results[6];
    assert_eq!(
        (last.status, last.error.as_ref().unwrap().kind),
        (Status::Skipped, ErrorKind::Auth)
    );
}
