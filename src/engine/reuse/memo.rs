//! What the tasks of a run share of the cache.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use crate::cache::{Eyes, Folder, Hit, Own, Query, Question, Reason, Setting, Twins};
use crate::config::Home;
use crate::engine::inputs::holds_list;
use crate::engine::state::State;
use crate::model::{Caching, Graph, Key};
use crate::support::answer::{NoPick, pick_json};
use crate::support::files;
use crate::support::secrets::Secrets;

pub(crate) struct Memo {
    graph: Arc<Graph>,
    pub(crate) eyes: Arc<Eyes>,
    pub(super) home: Home,
    folders: RefCell<HashMap<PathBuf, Arc<Folder>>>,
    /// One for each spec, made on first use.
    settings: Vec<OnceCell<Arc<Setting>>>,
    twins: Twins,
}

/// The folders of records and caches that a run writes to.
pub(crate) fn stores(graph: &Graph, home: &Home) -> impl Iterator<Item = PathBuf> {
    let records = [home.runs(), home.worktrees(), home.loans(), home.writers(), home.cache()];
    let caches =
        graph.specs.iter().filter_map(|it| Some(Folder::own_part(&it.cache.as_ref()?.folder)));
    let all: BTreeSet<_> = records.into_iter().chain(caches).collect();
    all.into_iter().map(|it| files::real(&it))
}

impl Memo {
    /// `None` for a run without a cache.
    pub(crate) fn new(state: &State, home: &Home) -> Option<Self> {
        let graph = Some(Arc::clone(&state.graph)).filter(|graph| graph.caches())?;
        let stores: Vec<_> = stores(&graph, home).collect();
        let own = Own::new(&graph, &state.own_files, |path| stores.contains(path));
        Some(Self {
            eyes: Eyes::new(&graph.root, own),
            home: home.clone(),
            folders: RefCell::default(),
            settings: graph.specs.iter().map(|_| OnceCell::new()).collect(),
            twins: Twins::default(),
            graph,
        })
    }

    /// Tasks must come here in the order of the schedule, those that a resume keeps included.
    pub(crate) fn query(
        &self,
        index: usize,
        question: Question,
        secrets: &Secrets,
    ) -> Option<Arc<Query>> {
        let (graph, spec) = (&*self.graph, &self.graph.specs[index]);
        let Caching { folder, max_bytes, .. } = spec.cache.as_ref()?;
        let setting = self.settings[index].get_or_init(|| {
            let open = || Arc::new(Folder::new(folder, *max_bytes, *folder == self.home.cache()));
            let folder =
                Arc::clone(self.folders.borrow_mut().entry(folder.clone()).or_insert_with(open));
            Arc::new(Setting::new((graph, spec), folder, &self.eyes.view(None), secrets))
        });
        Some(Arc::new(Query::new(Arc::clone(setting), question, &graph.root, &self.twins)))
    }

    /// Refuses a hit that the task cannot have, though nothing that it depends on has changed.
    pub(crate) fn vet(
        &self,
        (key, id): (Key, &str),
        feeds_list: bool,
        found: Result<Hit, Reason>,
    ) -> Result<Hit, Reason> {
        if self.graph.refreshes(key, id) {
            return Err("--refresh was given".to_owned());
        }
        let hit = found?;
        if self.graph.fail_on_denied && !hit.answer.denied.is_empty() {
            return Err(
                "the stored answer had a denied call, and --fail-on-denied is set".to_owned()
            );
        }
        let is_unclear = feeds_list
            && self.graph.spec(key).schema.is_none()
            && pick_json(&hit.answer.output, holds_list) == Err(NoPick::Unclear);
        if is_unclear { Err("the stored answer is not one JSON list".to_owned()) } else { Ok(hit) }
    }

    /// What brings the caches back under their limits.
    pub(crate) fn trimming(&self) -> impl FnOnce() + use<> {
        let folders: Vec<_> = self.folders.borrow().values().cloned().collect();
        move || folders.iter().for_each(|folder| folder.trim())
    }
}
