//! Carries the entries of a run over to a graph that was planned again.
//!
//! Each task keeps its history under its new key, so the usual rules of a resume decide what runs.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;

use super::rewind::stale_patches;
use super::state::State;
use crate::cache::Definition;
use crate::model::{Checkpoint, ErrorKind, Graph, Key, Role, StepKind, TaskResult, Template};
use crate::store::{Entry, Fact, Patch, Retired, Stored, Tree};
use crate::support::text::digest;

const FIRST: Key = Key { node: 0, element: 0 };

#[derive(Default)]
pub(crate) struct Carry {
    /// For each task as it was written, the one that it has become.
    heirs: BTreeMap<Key, Key>,
    /// By old key, what has to be said of a task besides its history.
    news: BTreeMap<Key, Vec<Fact>>,
    /// The tasks whose text or set-up is another now.
    edited: BTreeSet<Key>,
    /// The files of the patches that the shared worktree loses.
    stale: HashSet<String>,
}

/// A task as it was written.
struct Written<'a> {
    key: Key,
    id: &'a str,
    /// What kind of node it is in.
    role: String,
    /// All that makes its answer, besides its text.
    setting: String,
    text: String,
}

fn written(graph: &Graph) -> Vec<Written<'_>> {
    let secrets = graph.secrets();
    let define = |spec| Definition::of(graph, spec, &secrets).digest();
    let definitions: Vec<_> = graph.specs.iter().map(define).collect();
    let mut all = Vec::new();
    for (index, node) in graph.nodes.iter().enumerate() {
        let opens = node.checkpoint.as_deref().map(|it| matches!(it, Checkpoint::Round { .. }));
        for (element, task) in node.tasks().iter().enumerate() {
            let (extras, round) = (task.extras(), node.turn.as_ref().map(|turn| turn.round));
            let output = extras.command.as_ref().map(|command| command.output);
            let stub = extras.stub.as_ref().map(|stub| (&stub.output, stub.fails));
            let continues = extras.continues.as_ref().map(|step| &step.id);
            let attached: Vec<_> =
                extras.attachments.iter().map(|it| own_words(&it.path)).collect();
            let specs: Vec<_> = task.specs().map(|spec| &definitions[spec]).collect();
            // Another check may make another winner.
            let contest = extras.seat.filter(|seat| seat.role() == Role::Pick);
            let contest = contest.map(|seat| {
                (seat, &graph.spec(Key { node: index, element: element - seat.place }).check)
            });
            let setting = serde_json::json!([specs, output, stub, continues, attached, contest]);
            all.push(Written {
                key: Key { node: index, element },
                id: &task.id,
                role: format!(
                    "{} {opens:?} {round:?} {} {:?}",
                    graph.specs[task.spec].kind,
                    node.list().is_some(),
                    task.role()
                ),
                setting: digest(setting.to_string()),
                text: own_words(&task.text),
            });
        }
    }
    all
}

/// Without the names in its placeholders, which a resume holds against the record once they are filled in.
fn own_words(text: &Template) -> String {
    let Ok(words) = text.render(|_| Ok::<_, Infallible>("\0".into()));
    digest(words)
}

/// What judges a task's answer.
fn judges(graph: &Graph, key: Key) -> (Option<&str>, Option<String>, bool) {
    let extras = graph.task(key).extras();
    (
        graph.spec(key).check.as_deref(),
        extras.fail_if.as_ref().map(ToString::to_string),
        extras.may_fail,
    )
}

impl Carry {
    /// An id that is a position changes when a step is put in, so what a task says counts first.
    pub(crate) fn new(old: &State, new: &Graph) -> Self {
        let (mut before, mut after) = (written(&old.graph), written(new));
        let mut carry = Self::default();
        // What was approved was the old plan.
        if new.has(StepKind::Approve) && !is_same_plan((&old.graph, &before), (new, &after)) {
            after.retain(|task| new.spec(task.key).kind != StepKind::Approve);
        }
        let likenesses: [fn(&Written<'_>) -> String; 3] = [
            |it| [&*it.role, it.id, &it.setting, &it.text].join("\0"),
            |it| [&*it.role, &it.setting, &it.text].join("\0"),
            |it| [&*it.role, it.id].join("\0"),
        ];
        for likeness in likenesses {
            let mut free = HashMap::<_, VecDeque<_>>::new();
            after
                .drain(..)
                .for_each(|task| free.entry(likeness(&task)).or_default().push_back(task));
            before.retain(|task| {
                let heir = free.get_mut(&likeness(task)).and_then(VecDeque::pop_front);
                heir.map(|heir| carry.pair((old, task), (new, &heir))).is_none()
            });
            after.extend(free.into_values().flatten());
            after.sort_by_key(|task| task.key);
        }
        carry.rewind(old, new);
        carry
    }

    /// The work in a shared worktree stands only on the edits that it was done on.
    fn rewind(&mut self, old: &State, new: &Graph) {
        let condition =
            |graph: &Graph, key: &Key| graph.nodes[key.node].when.as_ref().map(ToString::to_string);
        let mut kept = self.heirs.clone();
        kept.retain(|task, heir| {
            !self.edited.contains(task) && condition(&old.graph, task) == condition(new, heir)
        });
        self.stale = stale_patches((old, new), &kept, |key| as_written(&old.graph, key));
        for (key, _) in old.all_tasks().filter(|_| !self.stale.is_empty()) {
            if old.patch_after(key).is_some_and(|top| self.stale.contains(&top.file)) {
                self.news.insert(key, begun_anew());
            }
        }
    }

    /// Whether the new graph lacks the task, or has it in another form.
    pub(crate) fn outdoes(&self, old: &Graph, key: Key) -> bool {
        self.lacks(old, key) || self.edited.contains(&as_written(old, key))
    }

    pub(crate) fn lacks(&self, old: &Graph, key: Key) -> bool {
        self.heir(old, key).is_none()
    }

    fn pair(&mut self, (old, task): (&State, &Written<'_>), (new, heir): (&Graph, &Written<'_>)) {
        self.heirs.insert(task.key, heir.key);
        let is_edited = task.setting != heir.setting || task.text != heir.text;
        self.edited.extend(is_edited.then_some(task.key));
        for key in instances(old, task.key) {
            let news = if is_edited {
                begun_anew()
            } else if judges(&old.graph, task.key) != judges(new, heir.key) {
                judged_again(old, key)
            } else {
                continue;
            };
            self.news.insert(key, news);
        }
    }

    /// An answer that has failed a check goes to the one that `new` has in its place. In an eval
    /// all do, so that one check has judged the whole table.
    pub(crate) fn judge_failures_again(&mut self, old: &State, new: &Graph) {
        let differs =
            |(task, heir): &(&Key, &Key)| old.graph.spec(**task).check != new.spec(**heir).check;
        for (task, _) in self.heirs.iter().filter(differs) {
            let is_open = |key: &Key| {
                let is_decided = old.graph.contest(*key).is_some_and(|it| old.is_decided(it));
                let has_passed = old.task(*key).success.as_ref().is_some_and(Stored::is_done);
                new.is_eval() || !(is_decided || has_passed)
            };
            for key in instances(old, *task).filter(is_open) {
                self.news.entry(key).or_insert_with(|| judged_again(old, key));
            }
        }
    }

    /// `None` for a task that the new graph lacks.
    fn heir(&self, old: &Graph, key: Key) -> Option<Key> {
        if old.nodes.get(key.node)?.list().is_none() {
            return self.heirs.get(&key).copied();
        }
        self.heirs.get(&Key { element: 0, ..key }).map(|heir| Key { node: heir.node, ..key })
    }

    /// The journal of the run as it would be with the new graph. `more` goes at its end.
    pub(crate) fn entries<'a>(
        &'a self,
        (old, new, run): (&'a State, &'a Graph, &'a str),
        recorded: impl Iterator<Item = Entry> + 'a,
        more: Vec<Fact>,
    ) -> impl Iterator<Item = Entry> + 'a {
        let gone =
            old.all_tasks().filter(|(key, task)| task.attempts > 0 && self.lacks(&old.graph, *key));
        let retired =
            gone.filter(|(key, _)| old.graph.spec(*key).kind.is_agent()).map(|(key, task)| {
                let (agent, backends) =
                    (old.graph.spec(key).label().to_owned(), task.by_backend().collect());
                Fact::Retired(Retired { id: old.id(key), agent, backends })
            });
        let news = self
            .news
            .iter()
            .flat_map(|(key, facts)| facts.iter().map(|fact| (Some(*key), fact.clone())));
        let added = news.chain(retired.chain(more).map(|fact| (None, fact)));
        let added =
            added.map(|(key, fact)| Entry { seq: 0, at: jiff::Timestamp::now(), key, fact });
        let carried =
            recorded.chain(added).filter_map(move |entry| self.carry((old, new, run), entry));
        carried.zip(1..).map(|(entry, seq)| Entry { seq, ..entry })
    }

    fn carry(&self, (old, new, run): (&State, &Graph, &str), mut entry: Entry) -> Option<Entry> {
        let adopt = |patch: &mut Patch| {
            let heir = self.heir(&old.graph, patch.by);
            patch.from_run =
                patch.from_run.take().or_else(|| heir.is_none().then(|| run.to_owned()));
            patch.by = heir.unwrap_or(FIRST);
        };
        let is_stale =
            |tree: &Tree| tree.top.as_ref().is_some_and(|it| self.stale.contains(&it.file));
        match &mut entry.fact {
            Fact::Answered { tree, .. } | Fact::TaskFinished { tree, .. } => {
                tree.take_if(|tree| is_stale(tree));
                tree.iter_mut().flat_map(|tree| &mut tree.top).for_each(adopt);
            }
            Fact::Rescued { tree } if is_stale(tree) => return None,
            Fact::Rescued { tree: Tree { top: Some(patch), .. } } | Fact::Inherited(patch) => {
                adopt(patch);
            }
            _ => {}
        }
        let Some(key) = entry.key else { return Some(entry) };
        let heir = self.heir(&old.graph, key)?;
        if let Fact::Answered { result, .. } | Fact::TaskFinished { result, .. } = &mut entry.fact {
            let (task, result) = (new.task(heir), Arc::make_mut(result));
            let element = result.id.strip_prefix(&old.graph.task(key).id).unwrap_or_default();
            let id = format!("{}{element}", task.id);
            let named = new.blank_result((heir, task.spec), id, String::new());
            (result.id, result.description) = (named.id, named.description);
            (result.candidate_of, result.judge_of) = (named.candidate_of, named.judge_of);
            (result.case, result.variant, result.repeat) =
                (named.case, named.variant, named.repeat);
        }
        Some(Entry { key: Some(heir), ..entry })
    }
}

fn is_same_plan(old: (&Graph, &[Written<'_>]), new: (&Graph, &[Written<'_>])) -> bool {
    let plan = |(graph, tasks): (&Graph, &[Written<'_>])| {
        let settings = tasks.iter().map(|task| (&task.setting, &graph.spec(task.key).check));
        serde_json::json!([graph.nodes, settings.collect::<Vec<_>>()])
    };
    plan(old) == plan(new)
}

fn begun_anew() -> Vec<Fact> {
    vec![Fact::AnswerDropped, Fact::ConversationDropped]
}

/// All elements of an `each` step come of one task.
fn as_written(graph: &Graph, key: Key) -> Key {
    if graph.nodes[key.node].list().is_some() { Key { element: 0, ..key } } else { key }
}

/// The tasks that have come of one that was written.
fn instances(state: &State, task: Key) -> impl Iterator<Item = Key> {
    let is_each = state.graph.nodes[task.node].list().is_some();
    let elements = if is_each { 0..usize::MAX } else { task.element..task.element + 1 };
    elements.map(move |element| Key { element, ..task }).take_while(|key| state.has(*key))
}

/// Takes the verdict off a task. Its answer stays, so that only judging it is left to do.
fn judged_again(state: &State, key: Key) -> Vec<Fact> {
    let task = state.task(key);
    let Some(result) = task.success.as_ref().or(task.result.as_ref()).and_then(|it| it.load().ok())
    else {
        return Vec::new();
    };
    let is_verdict = |kind| matches!(kind, ErrorKind::Check | ErrorKind::Condition);
    let has_answer =
        result.error.as_ref().map_or(result.is_done(), |failure| is_verdict(failure.kind));
    if !has_answer || !result.kind.gives_answer() {
        return Vec::from_iter(task.success.as_ref().map(|_| Fact::AnswerDropped));
    }
    let result = TaskResult {
        error: None,
        reason: None,
        tolerated: false,
        fail_if_matched: false,
        usage: task.usage,
        ..Arc::unwrap_or_clone(result)
    };
    vec![Fact::VerdictDropped, Fact::Answered { result: Arc::new(result), tree: None }]
}
