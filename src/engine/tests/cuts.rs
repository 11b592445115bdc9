//! Random graphs are run, cut at every line of their journal, and resumed.

use std::collections::HashSet;
use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

use crate::engine::moves::{Move, Start, Work};
use crate::engine::schedule;
use crate::engine::{State, Summary};
use crate::model::{
    ErrorKind, Failure, Fan, Graph, Key, Node, Part, Slot, StepRef, Task, Template, TreePolicy,
};
use crate::store::{Entry, Fact, Patch, RunFolder, Tree};
use crate::support::secrets::Secrets;
use crate::support::seeded_with;
use crate::support::text::digest;

/// A node's fan (0 for one task, 1 for `each`, else a group's size), its needs as a set of bits,
/// and whether it may fail.
type Shape = (usize, u8, bool);

fn build(shapes: &[Shape], is_isolated: bool) -> Graph {
    let mut nodes: Vec<Node> = Vec::new();
    for (index, &(fan, bits, may_fail)) in shapes.iter().enumerate() {
        let needs: Vec<_> = (0..index).filter(|need| bits & (1 << need) != 0).collect();
        let list = needs.iter().find(|need| fan == 1 && nodes[**need].is_one());
        let task = |id: String| {
            let mut text = format!("task {id}");
            text.extend(needs.iter().map(|need| format!(" {{{need}}}")));
            text.extend(list.map(|_| " {item}"));
            let slot = |name: &str| match name.parse() {
                Ok(node) => Slot::Step(StepRef { node, ..StepRef::default() }),
                Err(_) => Slot::Item(None),
            };
            let text =
                Template::parse(&text, |name| anyhow::Ok(Some(Part::Slot(slot(name))))).unwrap();
            Task { id, description: None, spec: 0, text, extras: None }
        };
        let fan = match (list, fan) {
            (Some(&node), _) => Fan::Each {
                list: StepRef { node, element: Some(0), ..StepRef::default() },
                task: task(index.to_string()),
            },
            (None, 0 | 1) => Fan::One(task(index.to_string())),
            (None, size) => {
                Fan::Group((0..size).map(|member| task(format!("{index}-{member}"))).collect())
            }
        };
        let node = Node::new(index.to_string(), needs, TreePolicy::Own, fan);
        nodes.push(Node { continues_on_error: may_fail, ..node });
    }
    let mut graph = super::graph(nodes);
    graph.specs[0].isolate = is_isolated;
    graph
}

/// Stands in for the dispatcher and its tasks.
struct Simulation {
    state: State,
    journal: Vec<Entry>,
    random: fastrand::Rng,
}

impl Simulation {
    /// Opens a journal as a new process would.
    fn open(graph: &Arc<Graph>, journal: &[Entry], seed: u64) -> Self {
        let reread = |entry| serde_json::from_value(json!(entry)).unwrap();
        let journal: Vec<Entry> = journal.iter().map(reread).collect();
        let state = State::reopen(
            Arc::clone(graph),
            journal.iter().map(|entry| (entry.clone(), None)),
            None,
        );
        Self { state, journal, random: fastrand::Rng::with_seed(seed) }
    }

    fn record(&mut self, key: Option<Key>, fact: Fact) {
        let entry = Entry { seq: self.state.seq + 1, at: jiff::Timestamp::UNIX_EPOCH, key, fact };
        self.state.apply(&entry, None);
        self.journal.push(entry);
    }

    /// One start of the run, whose tasks take their steps in random order.
    fn run(mut self, jobs: usize, has_failures: bool) -> Self {
        self.record(None, Fact::RunStarted);
        let (mut running, mut settled) = (Vec::new(), HashSet::new());
        loop {
            while running.len() < jobs
                && let Some(next) =
                    schedule::next(&self.state, None, &RunFolder::new(Secrets::default()))
            {
                match next {
                    Move::Record(key, fact) => {
                        assert!(matches!(fact, Fact::StepExpanded { .. }) || settled.insert(key));
                        self.record(Some(key), fact);
                    }
                    Move::Keep(..) | Move::Look(..) | Move::Ask(..) => {
                        panic!("no step here has a use for that")
                    }
                    Move::Start(start) => {
                        let needs = &self.state.graph.nodes[start.key.node].needs;
                        let is_missing =
                            |key: Key| needs.contains(&key.node) && !settled.contains(&key);
                        assert!(!self.state.keys().any(is_missing), "it started too early");
                        self.record(Some(start.key), Fact::TaskScheduled);
                        let fails = has_failures && self.random.u8(..4) == 0;
                        running.push((start.key, self.facts(*start, fails)));
                    }
                }
            }
            if running.is_empty() {
                assert_eq!(settled, self.state.keys().collect(), "a task was lost");
                return self;
            }
            let at = self.random.usize(..running.len());
            let (key, fact) = (running[at].0, running[at].1.remove(0));
            self.record(Some(key), fact);
            if running[at].1.is_empty() {
                running.swap_remove(at);
                assert!(settled.insert(key));
            }
        }
    }

    /// What a task reports. Its answer is a list that follows from its text, and costs a token.
    fn facts(
        &self,
        Start { key, mut result, has_answer, patches, work, .. }: Start,
        fails: bool,
    ) -> Vec<Fact> {
        let Work::Agent(briefing) = work else { panic!("no step here is a command") };
        let thread = briefing.thread;
        let (mut facts, word) = (Vec::new(), digest(&result.task));
        let top = Patch {
            file: format!("{word} {}", self.state.seq),
            on: None,
            by: key,
            changes: vec![],
            masks: vec![],
            from_run: None,
        };
        let tree = self
            .state
            .graph
            .tree(key)
            .map(|_| Tree { top: patches.last().cloned().or(Some(top)), head: None });
        if has_answer || thread.has_reply() {
            assert!(
                tree.is_none() || patches[0].file.starts_with(&word),
                "an answer lost its edits"
            );
        }
        if !has_answer {
            result.attempts += 1;
            result.usage.tokens.input = Some(result.attempts.into());
            result.output =
                json!(vec![&word[..6]; usize::from(word.as_bytes()[0] % 3)]).to_string();
            let (backend, attempt) = ("scripted".into(), result.attempts);
            facts.push(Fact::TaskStarted { backend, model: None, attempt });
            if !thread.has_reply() {
                facts.extend([
                    Fact::Asked { text: result.task.clone(), digest: word.clone() },
                    Fact::ToolCall { call: "1".into(), name: word, arguments: json!({}) },
                ]);
            }
            facts.extend([
                Fact::Usage { usage: result.usage },
                Fact::Answered { result: Arc::new(result.clone()), tree: tree.clone() },
            ]);
        }
        result.conclude(fails.then(|| Failure::new(ErrorKind::Check, "no")));
        facts.push(Fact::TaskFinished { result: Arc::new(result), tree });
        facts
    }

    /// Each task's id, status and answer, and the texts that the patches to apply were made for.
    fn outcome(&self) -> (Vec<String>, Vec<&str>) {
        let results = Summary::of(&self.state, "", false).document.results;
        let results = results.iter().map(|result| result.load().unwrap());
        let patches = self.state.succeeded_patches().into_iter();
        (
            results
                .map(|result| format!("{} {} {}", result.id, result.status, result.output))
                .collect(),
            patches.filter_map(|patch| patch.file.split(' ').next()).collect(),
        )
    }

    /// No task is asked the same again unless its answer has failed, and the bill has every request.
    fn assert_nothing_was_paid_twice(&self) {
        let (mut standing, mut paid) = (std::collections::HashMap::new(), 0);
        let mut calls = std::collections::HashMap::new();
        for Entry { key, fact, .. } in &self.journal {
            match fact {
                // Here nothing rescues the worktree of a task that is cut, so that one begins anew.
                Fact::ToolCall { name, .. } if !self.state.graph.isolates() => {
                    assert_ne!(calls.insert(key, name), Some(name), "a call was made twice");
                }
                Fact::Usage { .. } => paid += 1,
                Fact::Answered { result, .. } => {
                    assert_ne!(
                        standing.insert(key, &result.task),
                        Some(&result.task),
                        "it was paid for twice"
                    );
                }
                Fact::TaskFinished { result, .. }
                    if result
                        .error
                        .as_ref()
                        .is_some_and(|error| error.kind == ErrorKind::Check) =>
                {
                    standing.remove(key);
                }
                _ => {}
            }
        }
        assert!(self.state.usage().tokens.input >= Some(paid));
    }
}

proptest! {
    #![proptest_config(seeded_with(48))]

    #[test]
    fn a_run_that_is_cut_anywhere_resumes_to_the_same_end(
        shapes in vec((0..4usize, any::<u8>(), any::<bool>()), 1..7),
        (jobs, is_isolated, has_failures, seed) in (1..5usize, any::<bool>(), any::<bool>(), any::<u64>()),
    ) {
        let graph = Arc::new(build(&shapes, is_isolated));
        let clean = Simulation::open(&graph, &[], seed).run(jobs, false);
        let first = Simulation::open(&graph, &[], seed).run(jobs, has_failures);
        prop_assert_eq!(Simulation::open(&graph, &first.journal, 0).outcome().0, first.outcome().0);
        for cut in 0..=first.journal.len() {
            let mut second = Simulation::open(&graph, &first.journal[..cut], seed).run(jobs, false);
            prop_assert_eq!(second.outcome(), clean.outcome(), "cut at {}", cut);
            // The resume is cut too.
            let cut = second.random.usize(cut..=second.journal.len());
            let third = Simulation::open(&graph, &second.journal[..cut], seed).run(jobs, false);
            prop_assert_eq!(third.outcome(), clean.outcome());
            third.assert_nothing_was_paid_twice();
        }
    }
}
