//! How far the shared worktree of a run goes back when the run is planned again.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::state::State;
use crate::backend::is_writer;
use crate::model::{Graph, Key, Node, Slot, TreePolicy};

/// The files of the patches that a fresh run of `new` might not make, and of those on top of them.
/// `kept` has the heir of each task that is as it was, and `written` gives a task's key in there.
pub(super) fn stale_patches(
    (old, new): (&State, &Graph),
    kept: &BTreeMap<Key, Key>,
    written: impl Fn(Key) -> Key,
) -> HashSet<String> {
    let open = open_nodes(new, &kept.values().copied().collect());
    let mut stale = HashSet::new();
    for patch in old.patches().filter(|it| old.graph.nodes[it.by.node].tree == TreePolicy::Shared) {
        // A candidate's patch is in no tree but its own.
        let is_sound = old.graph.task(patch.by).is_in_contest()
            || kept.get(&written(patch.by)).is_some_and(|heir| !open[heir.node]);
        if !is_sound || patch.on.as_ref().is_some_and(|below| stale.contains(below)) {
            stale.insert(patch.file.clone());
        }
    }
    stale
}

/// For each node, whether it may work again: it is not as it was, it reads one that may, or it comes
/// after a writer that may.
fn open_nodes(graph: &Graph, kept: &BTreeSet<Key>) -> Vec<bool> {
    let is_new = |(index, node): (usize, &Node)| {
        (0..node.tasks().len()).any(|element| !kept.contains(&Key { node: index, element }))
    };
    let writes = |node: &Node| node.tasks().iter().any(|it| is_writer(&graph.specs[it.spec]));
    let mut open: Vec<_> = graph.nodes.iter().enumerate().map(is_new).collect();
    let mut after_write = vec![false; open.len()];
    let mut has_spread = true;
    while std::mem::take(&mut has_spread) {
        for (index, node) in graph.nodes.iter().enumerate() {
            let is_after =
                node.edges().any(|it| after_write[it] || (open[it] && writes(&graph.nodes[it])));
            let reads_previous = node.tasks().iter().any(|task| task.uses(&Slot::Previous));
            let named = node.references().flat_map(|step| graph.meanings(step));
            let mut read = named
                .map(|key| key.node)
                .chain(node.needs.last().copied().filter(|_| reads_previous));
            let is_open = open[index] || is_after || read.any(|it| open[it]);
            has_spread |= (is_open, is_after) != (open[index], after_write[index]);
            (open[index], after_write[index]) = (is_open, is_after);
        }
    }
    open
}
