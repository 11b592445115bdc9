//! Random pipelines with loops, conditions and approvals are run, cut at every line of their
//! journal, and resumed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use fastrand::Rng;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::agent::Scope;
use crate::config::{Home, Project};
use crate::engine::moves::{Move, Start, Work};
use crate::engine::schedule;
use crate::engine::{State, Summary, conditions};
use crate::input::{TaskFile, read_chain};
use crate::model::{ErrorKind, Failure, Graph, Key, Status, StepKind, TaskResult};
use crate::resolve::{Options, build};
use crate::setup::Setup;
use crate::store::{Decision, Entry, Fact, RunFolder};
use crate::support::secrets::Secrets;
use crate::support::seeded_with;
use crate::support::text::digest;
use crate::workspace::Sight;

/// Writes steps whose names all lead somewhere.
struct Author {
    random: Rng,
    /// The steps so far that answer with `{"ok": BOOL}`, and whether each is an agent's.
    answering: Vec<(String, bool)>,
    count: usize,
}

impl Author {
    fn steps(&mut self, depth: usize) -> Vec<Value> {
        (0..self.random.usize(1..5 - depth)).map(|_| self.step(depth)).collect()
    }

    fn condition(&mut self, from: usize) -> Option<String> {
        let (id, _) = self.random.choice(&self.answering[from..])?;
        let forms = [format!("steps.{id}.ok? == true"), format!("status.{id} == ok")];
        self.random.choice(forms)
    }

    fn step(&mut self, depth: usize) -> Value {
        self.count += 1;
        let id = format!("s{}", self.count);
        let when = self.condition(0).filter(|_| self.random.u8(..3) == 0);
        let earlier = self.random.choice(&self.answering).cloned();
        let text = earlier
            .as_ref()
            .map_or_else(|| "go".to_owned(), |(id, _)| format!("go {{steps.{id}?}}"));
        let mut step = match (self.random.u8(..9), earlier) {
            (0 | 1, _) if depth < 2 => {
                let first = self.answering.len();
                let mut steps = vec![json!({"id": format!("{id}-test"), "run": "test"})];
                self.answering.push((format!("{id}-test"), false));
                steps.extend(self.steps(depth + 1));
                json!({"repeat": steps, "max_rounds": self.random.u8(1..5), "until": self.condition(first)})
            }
            (2, _) => json!({"approve": text}),
            (3 | 4, _) => json!({"run": "work", "stdin": text, "read_only": self.random.bool()}),
            (5, Some((source, true))) => json!({"continue": source, "task": text}),
            (6, _) => json!({"task": "see {steps.diff}"}),
            _ => json!({"task": text}),
        };
        if step.get("task").or(step.get("run")).is_some() {
            self.answering.push((id.clone(), step.get("task").is_some()));
        }
        let keys = [
            ("id", Some(json!(id))),
            ("if", when.map(Value::from)),
            ("needs", (self.random.u8(..5) == 0).then(|| json!([]))),
            ("may_fail", Some((self.random.u8(..4) > 0).into())),
        ];
        for (key, value) in keys {
            if let Some(value) = value {
                step[key] = value;
            }
        }
        step
    }
}

fn with_json_output(steps: &mut Value) {
    for step in steps.as_array_mut().into_iter().flatten() {
        step.get_mut("repeat").into_iter().for_each(with_json_output);
        if step.get("run").is_some() {
            step["output"] = "json".into();
        }
    }
}

fn pipeline(seed: u64) -> Graph {
    let mut author = Author { random: Rng::with_seed(seed), answering: Vec::new(), count: 0 };
    let mut steps = [author.steps(0), author.steps(0)].concat().into();
    with_json_output(&mut steps);
    let folder = tempfile::tempdir().unwrap();
    let (root, file) = (folder.path().to_owned(), folder.path().join("steps.json"));
    std::fs::write(&file, json!({"backend": "scripted", "steps": steps}).to_string()).unwrap();
    let home = Home { config: root.clone(), state: root.clone(), user: None };
    let project = Project { cwd: root.clone(), root };
    let setup = Setup::load_in(home, project, Scope::Neither, &[]).unwrap();
    let draft = read_chain(TaskFile::open(&file, None).unwrap()).unwrap();
    let graph = build(&setup, &Options::default(), draft).unwrap().0;
    // As a resume would read it.
    let graph: Graph = serde_json::from_value(json!(graph)).unwrap();
    assert!(graph.is_whole());
    graph
}

#[derive(Clone, Copy)]
struct Rules {
    seed: u64,
    jobs: usize,
    /// Every round is like the last.
    is_stuck: bool,
    /// The user has changed a file.
    is_edited: bool,
}

/// Stands in for the dispatcher, the tasks and the user.
struct Simulation {
    state: State,
    journal: Vec<Entry>,
    rules: Rules,
    random: Rng,
}

impl Simulation {
    fn open(graph: &Arc<Graph>, journal: &[Entry], rules: Rules) -> Self {
        let entries = journal.iter().map(|entry| (entry.clone(), None));
        let state = State::reopen(Arc::clone(graph), entries, None);
        let random = Rng::with_seed(rules.seed ^ journal.len() as u64);
        Self { state, journal: journal.to_vec(), rules, random }
    }

    fn record(&mut self, key: Option<Key>, mut fact: Fact) {
        if let (Fact::TaskFinished { result, .. }, Some(key)) = (&mut fact, key) {
            conditions::judge(&self.state, key, Arc::make_mut(result));
        }
        let entry = Entry { seq: self.state.seq + 1, at: jiff::Timestamp::UNIX_EPOCH, key, fact };
        self.state.apply(&entry, None);
        self.journal.push(entry);
    }

    /// Each command that may write leaves a file of its own.
    fn tree(&self) -> String {
        let has_written = |entry: &&Entry| matches!(entry.fact, Fact::CommandStarted { .. });
        let keys = self.journal.iter().filter(has_written).filter_map(|entry| entry.key);
        let files: BTreeSet<_> =
            keys.filter(|key| self.state.nodes[key.node].writes && !self.rules.is_stuck).collect();
        format!("{files:?} {}", self.rules.is_edited)
    }

    /// One start of the run, with nobody there to ask.
    fn start(mut self) -> Self {
        self.record(None, Fact::RunStarted);
        let mut running: Vec<(Key, Vec<Fact>)> = Vec::new();
        loop {
            while running.len() < self.rules.jobs
                && let Some(next) =
                    schedule::next(&self.state, None, &RunFolder::new(Secrets::default()))
            {
                let (key, first, rest) = match next {
                    Move::Record(key, fact) => (key, fact, Vec::new()),
                    Move::Keep(..) => panic!("no step here uses the cache"),
                    Move::Start(start) => (start.key, Fact::TaskScheduled, self.facts(*start)),
                    Move::Look(key, _) => {
                        let diff = self.tree();
                        let sight = Sight { tree: Some(self.tree()), diff, ..Sight::default() };
                        (key, Fact::LookStarted, vec![Fact::Looked { sight, error: None }])
                    }
                    Move::Ask(key, waiting, tree) => {
                        assert!(running.is_empty(), "it asks while others run");
                        let asked = Fact::ApprovalAsked { text: waiting.task.clone(), tree };
                        (
                            key,
                            asked,
                            vec![Fact::TaskFinished { result: waiting.into(), tree: None }],
                        )
                    }
                };
                self.record(Some(key), first);
                running.extend((!rest.is_empty()).then_some((key, rest)));
                let has_writer = running.iter().any(|(key, _)| self.state.nodes[key.node].writes);
                assert!(!has_writer || running.len() == 1, "a writer is not alone");
            }
            if running.is_empty() {
                let (tally, shown) = (self.state.tally, self.state.keys().count());
                assert_eq!((tally.settled, tally.planned), (shown, shown), "a task was lost");
                self.record(None, Fact::RunEnded { success: false, stopped: None });
                return self;
            }
            let at = self.random.usize(..running.len());
            let (key, fact) = (running[at].0, running[at].1.remove(0));
            self.record(Some(key), fact);
            running.retain(|(_, rest)| !rest.is_empty());
        }
    }

    /// The result follows from the task's id alone.
    fn facts(&self, Start { key, mut result, work, .. }: Start) -> Vec<Fact> {
        let name =
            if self.rules.is_stuck { result.id.split('@').next().unwrap() } else { &result.id };
        let dice = digest(format!("{name} {}", self.rules.seed)).into_bytes();
        let answer = json!({"ok": dice[0] % 3 == 0, "by": name});
        (result.output, result.structured) = (answer.to_string(), Some(answer));
        result.attempts += 1;
        let may_fail = self.state.graph.task(key).extras().may_fail;
        result
            .conclude((may_fail && dice[1] % 4 == 0).then(|| Failure::new(ErrorKind::Exit, "no")));
        let (attempt, text) = (result.attempts, result.task.clone());
        let mut facts = match work {
            Work::Command(it) => {
                vec![Fact::CommandStarted { command: text, attempt, input: it.digest }]
            }
            Work::Adoption(_) => Vec::new(),
            Work::Agent(_) => vec![
                Fact::TaskStarted { backend: "scripted".into(), model: None, attempt },
                Fact::Asked { digest: digest(&text), text },
                Fact::Replying,
            ],
        };
        facts.push(Fact::TaskFinished { result: Arc::new(result), tree: None });
        facts
    }

    fn waiting(&self) -> Vec<Key> {
        let waits = |key: &Key| {
            self.state.task(*key).result.as_ref().is_some_and(|it| it.status == Status::Waiting)
        };
        self.state.keys().filter(waits).collect()
    }

    /// Resumes it, with every approval given, for as long as one waits.
    fn finish(mut self) -> Self {
        loop {
            self = self.start();
            let waiting = self.waiting();
            if waiting.is_empty() {
                return self;
            }
            self = Self::open(&self.state.graph, &self.journal, self.rules);
            for key in waiting {
                assert!(self.state.takes_decision(key));
                self.record(Some(key), Fact::Decided(Decision::Approved));
            }
        }
    }

    fn outcome(&self) -> Vec<String> {
        let results = Summary::of(&self.state, "", false).document.results;
        let results = results.iter().map(|result| result.load().unwrap());
        let line = |it: Arc<TaskResult>| {
            let output = if it.kind.gives_answer() { &*it.output } else { "" };
            format!(
                "{} {} {output} {:?}",
                it.id,
                it.status,
                it.error.as_ref().map(|error| error.kind)
            )
        };
        results.map(line).collect()
    }

    /// Nothing that has finished starts again, and nothing starts behind an approval that was not
    /// given for the files as they then were.
    fn assert_the_journal_is_sound(&self) {
        let graph = &self.state.graph;
        let (mut done, mut shown, mut given, mut seen) =
            (HashSet::new(), HashMap::new(), HashMap::new(), HashMap::new());
        let mut passed = HashSet::new();
        for Entry { key, fact, .. } in &self.journal {
            let Some(key) = key else { continue };
            match fact {
                Fact::Looked { sight, .. } => drop(seen.insert(key, &sight.tree)),
                Fact::ApprovalAsked { tree, .. } => drop(shown.insert(key, tree)),
                Fact::Decided(_) => drop(given.insert(key, shown[key])),
                Fact::TaskFinished { result, .. } if result.kind == StepKind::Approve => {
                    assert!(result.status != Status::Ok || given[key] == seen[key]);
                    passed.extend(result.success.then_some(key.node));
                }
                Fact::TaskFinished { result, .. } if result.is_done() => drop(done.insert(key)),
                Fact::TaskScheduled => {
                    assert!(!done.contains(key), "{} runs twice", self.state.id(*key));
                    let mut gates = graph.nodes[key.node]
                        .edges()
                        .filter(|it| graph.kind(*it) == StepKind::Approve);
                    assert!(gates.all(|gate| passed.contains(&gate)), "it has passed a gate");
                }
                _ => {}
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded_with(40))]

    #[test]
    fn a_pipeline_that_is_cut_anywhere_resumes_to_the_same_end(
        (seed, jobs, is_stuck) in (any::<u64>(), 1..4usize, prop::bool::weighted(0.25)),
    ) {
        let (graph, rules) = (Arc::new(pipeline(seed)), Rules { seed, jobs, is_stuck, is_edited: false });
        let unasked = Simulation::open(&graph, &[], rules).start();
        let again = Simulation::open(&graph, &unasked.journal, rules).start();
        prop_assert_eq!(again.outcome(), unasked.outcome(), "a plain resume has changed it");

        let mut edited = Simulation::open(&graph, &unasked.journal, Rules { is_edited: true, ..rules });
        for key in unasked.waiting() {
            edited.record(Some(key), Fact::Decided(Decision::Approved));
        }
        prop_assert_eq!(edited.start().waiting(), unasked.waiting(), "other files were approved");

        let clean = Simulation::open(&graph, &[], rules).finish();
        let reread = |entry| serde_json::from_value(json!(entry)).unwrap();
        let journal: Vec<Entry> = clean.journal.iter().map(reread).collect();
        prop_assume!(journal.len() < 250);
        for cut in 0..=journal.len() {
            let resumed = Simulation::open(&graph, &journal[..cut], rules).finish();
            prop_assert_eq!(resumed.outcome(), clean.outcome(), "cut at {}", cut);
            resumed.assert_the_journal_is_sound();
        }
    }
}
