//! What a run would do, as far as that can be told without starting anything.
//!
//! The real scheduler goes through the graph, and a task that would run gives no answer. Whatever
//! needs such an answer stays open.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexSet;
use jiff::Timestamp;

use super::moves::{Move, Start};
use super::reuse::{Memo, answered};
use super::schedule;
use super::state::{Course, State};
use crate::cache::{Lookup, View, unmatched_warning};
use crate::config::Home;
use crate::model::{
    Contest, Failure, Graph, Key, NodeId, Passage, Role, Saving, Slot, Status, StepKind, TreePolicy,
};
use crate::store::{Entry, Fact, RunFolder};

#[derive(Clone)]
pub(crate) enum Prospect {
    Cached(Saving),
    /// With the reason, if it uses the cache.
    Runs(Option<String>),
    MayRun(String),
}

pub(crate) struct Foreseen {
    pub(crate) key: Key,
    pub(crate) id: String,
    pub(crate) prospect: Prospect,
    /// It stands for the elements of a list that is not known yet.
    pub(crate) is_many: bool,
    /// It is in a round that may never begin.
    pub(crate) is_remote: bool,
}

/// The agents' tasks and the commands of a run, but for those that are known to be needless.
pub(crate) struct Outlook {
    pub(crate) tasks: Vec<Foreseen>,
    pub(crate) warnings: IndexSet<String>,
}

struct Rehearsal {
    state: State,
    folder: RunFolder,
    /// `None` for a task that is needless.
    known: HashMap<Key, Option<Prospect>>,
    /// The nodes without a true answer, and the step that keeps each of the others open.
    unanswered: Vec<bool>,
    open: HashMap<NodeId, NodeId>,
    /// The latest step that would run and may change the files of those after it.
    writer: Option<NodeId>,
    warnings: IndexSet<String>,
}

impl Outlook {
    /// `own_files` are those that the run would write by itself.
    pub(crate) fn of(graph: &Arc<Graph>, home: &Home, own_files: Vec<PathBuf>) -> Self {
        let mut rehearsal = Rehearsal {
            state: State::new(Arc::clone(graph)),
            folder: RunFolder::new(graph.secrets()),
            known: HashMap::new(),
            unanswered: vec![false; graph.nodes.len()],
            open: HashMap::new(),
            writer: None,
            warnings: IndexSet::new(),
        };
        rehearsal.record(None, Fact::OwnFiles { paths: own_files });
        if let Some(memo) = Memo::new(&rehearsal.state, home) {
            rehearsal.run(&memo);
        }
        let tasks = (0..graph.nodes.len()).flat_map(|node| rehearsal.tasks_of(node)).collect();
        Self { tasks, warnings: rehearsal.warnings }
    }
}

impl Rehearsal {
    fn record(&mut self, key: Option<Key>, fact: Fact) {
        let entry = Entry { seq: self.state.seq + 1, at: Timestamp::UNIX_EPOCH, key, fact };
        self.state.apply(&entry, None);
    }

    fn run(&mut self, memo: &Memo) {
        let mut view = memo.eyes.view(None);
        self.record(None, Fact::RunStarted);
        while let Some(next) = schedule::next(&self.state, None, &self.folder) {
            let key = next.key();
            let role = self.state.graph.task(key).role();
            let is_stubbed = self.state.graph.task(key).extras().stub.is_some();
            match (next, self.awaited(key)) {
                // Only real candidates tell who wins.
                (Move::Record(_, Fact::Picked), _) => {
                    self.leave_unanswered(self.state.graph.pick_of(key));
                }
                _ if role.is_some_and(|it| it != Role::Candidate)
                    && !is_stubbed
                    && self.has_candidates(key) =>
                {
                    self.leave_unanswered(key);
                }
                (Move::Start(start), None) => self.look_up(memo, &mut view, *start),
                (Move::Record(_, fact), None) => self.follow(key, fact),
                (_, awaited) => {
                    self.open.extend(awaited.map(|awaited| (key.node, awaited)));
                    self.leave_unanswered(key);
                }
            }
        }
    }

    /// A node whose answer the task needs, and will not have.
    fn awaited(&self, key: Key) -> Option<NodeId> {
        let (state, node) = (&self.state, &self.state.graph.nodes[key.node]);
        let reads_previous = state.graph.task(key).uses(&Slot::Previous);
        let previous = state.answerer(node.needs.last().copied().filter(|_| reads_previous));
        let blocker = state.nodes[key.node].blocker.map(|(blocker, _)| blocker);
        let named = node.references().filter_map(|step| Some(state.meant_by(step)?.node));
        let mut needed =
            named.chain(previous).chain(blocker).chain(node.turn.as_ref().and_then(|it| it.guard));
        needed.find(|other| self.unanswered[*other] && *other != key.node)
    }

    fn has_candidates(&self, key: Key) -> bool {
        let mut candidates =
            self.state.graph.contest(key).into_iter().flat_map(Contest::candidates);
        candidates.any(|candidate| !matches!(self.known.get(&candidate), Some(None)))
    }

    fn follow(&mut self, key: Key, fact: Fact) {
        match fact.result().map(|result| result.status) {
            Some(Status::Ok | Status::NotNeeded) => drop(self.known.insert(key, None)),
            Some(_) => self.unanswered[key.node] = true,
            None => {}
        }
        self.record(Some(key), fact);
    }

    fn leave_unanswered(&mut self, key: Key) {
        let (state, graph) = (&self.state, &self.state.graph);
        let fact = if graph.nodes[key.node].checkpoint.is_some() {
            Fact::Passed { passage: Passage::Failed(Failure::unfinished()) }
        } else {
            if state.nodes[key.node].writes && graph.tree(key) != Some(TreePolicy::Own) {
                self.writer = Some(key.node);
            }
            let mut result = state.blank_result(key, String::new());
            result.conclude(None);
            Fact::TaskFinished { result: Arc::new(result), tree: None }
        };
        self.unanswered[key.node] = true;
        self.record(Some(key), fact);
    }

    fn look_up(&mut self, memo: &Memo, view: &mut View, start: Start) {
        let Start { key, spec, result, question, work, .. } = start;
        let Some(query) = question.and_then(|it| memo.query(spec, *it, &self.folder.secrets))
        else {
            self.known.insert(key, Some(Prospect::Runs(None)));
            return self.leave_unanswered(key);
        };
        let Lookup { found, unmatched } = query.look_up(view);
        self.warnings.extend(unmatched.iter().map(|source| unmatched_warning(source)));
        let found = memo.vet((key, &result.id), work.readers().0, found);
        let writer = self.writer.filter(|writer| *writer != key.node);
        let prospect = match (found, writer) {
            (Err(reason), _) => Prospect::Runs(Some(reason)),
            (Ok(_), Some(writer)) => {
                let step = &self.state.graph.nodes[writer].id;
                Prospect::MayRun(format!("it is cached, unless step {step} changes its files"))
            }
            (Ok(hit), None) => {
                if self.state.graph.tree(key) != Some(TreePolicy::Own) {
                    hit.replay.pretend(view);
                }
                self.record(Some(key), Fact::Cached { entry: hit.name.clone(), input: None });
                let result = Arc::new(answered(&result, hit));
                self.known.insert(key, result.saved.map(Prospect::Cached));
                return self.record(Some(key), Fact::TaskFinished { result, tree: None });
            }
        };
        self.known.insert(key, Some(prospect));
        self.leave_unanswered(key);
    }

    fn tasks_of(&self, index: NodeId) -> impl Iterator<Item = Foreseen> {
        let (state, graph) = (&self.state, &self.state.graph);
        let (node, written) = (&state.nodes[index], &graph.nodes[index]);
        let has_ended =
            matches!(node.passage.as_deref(), Some(Passage::Done(_) | Passage::NotNeeded(_)));
        let counts =
            graph.kind(index).gives_answer() && !(node.course == Course::NotNeeded && has_ended);
        let is_remote = !state.is_shown(index);
        let is_many = written.list().is_some() && node.items.is_none();
        let keys = (0..node.width).map(move |element| Key { node: index, element });
        let is_work = move |key: &Key| {
            graph.task(*key).extras().stub.is_none() && graph.spec(*key).kind != StepKind::Pick
        };
        keys.filter(move |key| counts && is_work(key)).filter_map(move |key| {
            let guard = written.turn.as_ref().and_then(|turn| turn.guard);
            let is_guarded = guard
                .is_some_and(|it| graph.nodes[it].tests_until() || graph.nodes[it].when.is_some());
            let is_sure = graph.spec(key).cache.is_none()
                && written.when.is_none()
                && graph.task(key).role() != Some(Role::Judge)
                && !(is_guarded || is_remote || is_many);
            let unknown = || match self.open.get(&index) {
                _ if is_sure => Prospect::Runs(None),
                Some(step) if graph.nodes[*step].checkpoint.is_none() => Prospect::MayRun(format!(
                    "it depends on what step {} gives",
                    graph.nodes[*step].id
                )),
                _ => Prospect::MayRun("that shows only once the run is under way".to_owned()),
            };
            let prospect = self.known.get(&key).cloned().unwrap_or_else(|| Some(unknown()))?;
            Some(Foreseen { key, id: state.id(key), prospect, is_many, is_remote })
        })
    }
}
