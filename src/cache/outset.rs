//! Works out what a task has depended on and changed, from its files before and after.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::Reason;
use super::company::Deeds;
use super::entry::{Change, Listing};
use super::fingerprint::{CLOCK_STEP, Fingerprint, Seen, Stamp, Time, now};
use super::footprint::{Footprint, Trail};
use super::query::Query;
use super::stock::{Stock, contents, meanwhile};
use super::view::{Set, View, is_outside};
use super::walk::{Skip, below, is_within};

/// With more than this, finding that out would take too long.
const MAX_CHANGED_BYTES: u64 = 1 << 30;

/// Where a task works.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    UsersFiles,
    SharedWorktree,
    /// Only what a patch holds is left of its work.
    OwnWorktree,
}

/// The files as a task finds them.
pub(crate) struct Outset {
    pub(super) query: Arc<Query>,
    pub(super) view: View,
    pub(super) place: Place,
    pub(super) began: Time,
    pub(super) sources: Vec<Arc<Set>>,
    /// If it is needed, and could be read.
    tree: Result<Arc<Set>, Reason>,
    /// Those of all files, ignored ones too, for a task whose programs may write any.
    pub(super) stamps: Option<HashMap<String, Stamp>>,
}

/// The names whose files are not the same in both, or have been written in between.
pub(super) fn differing<'a>(before: &'a Set, now: &'a Set) -> impl Iterator<Item = &'a String> {
    let names = before.files.keys().chain(now.files.keys());
    names.filter(|name| before.files.get(*name) != now.files.get(*name))
}

fn holds(folder: &str, file: Option<&String>) -> bool {
    file.is_some_and(|file| is_within(file, folder))
}

impl Outset {
    pub(crate) fn take(query: Arc<Query>, view: View, place: Place) -> Result<Arc<Self>, Reason> {
        query.obstacle.clone().map_or(Ok(()), Err)?;
        let (began, powers) = (now(), query.setting.powers);
        // From here on, a write gets a later time than `began`.
        std::thread::sleep(CLOCK_STEP);
        view.blink();
        let needs_tree = powers.writes || (powers.has_tools && !query.has_sources());
        let tree = if needs_tree { view.tree() } else { Err(Reason::new()) };
        let sources = query.known_files(&view)?.0;
        let mut outset = Self { query, view, place, began, sources, tree, stamps: None };
        if powers.writes && powers.runs_programs && place != Place::OwnWorktree {
            outset.stamps = Some(outset.all_stamps()?);
        }
        Ok(Arc::new(outset))
    }

    pub(super) fn all_stamps(&self) -> Result<HashMap<String, Stamp>, Reason> {
        // A build is what a command is for, and only a by-product of an agent's work.
        let skip =
            if self.query.setting.powers.is_command { Skip::Nothing } else { Skip::ToolCaches };
        let mut stamps = HashMap::new();
        let mut note = |name, entry: &std::fs::DirEntry| {
            stamps.extend(entry.metadata().map(|file| (name, Stamp::of(&file))));
        };
        self.view.walk("", (skip, usize::MAX), &mut note, &mut drop)?;
        Ok(stamps)
    }

    fn before(&self, name: &str) -> Option<&Seen> {
        self.sources.iter().chain(&self.tree).find_map(|set| set.files.get(name))
    }

    /// What is to be done, on another thread, once the task has answered.
    pub(crate) fn stocktaking(
        self: &Arc<Self>,
        footprint: &Footprint,
    ) -> impl FnOnce() -> Result<Stock, Reason> + use<> {
        let others = footprint.company.as_ref().map(super::Company::deeds_of_others);
        let (outset, trail) = (Arc::clone(self), footprint.trail.clone());
        move || outset.take_stock(&trail, &others.unwrap_or_default())
    }

    fn take_stock(&self, trail: &Trail, others: &Deeds) -> Result<Stock, Reason> {
        let (query, view) = (&self.query, &self.view);
        if trail.was_steered {
            return Err("it was sent a message".to_owned());
        }
        if let Some(beyond) = trail.beyond.as_ref().filter(|_| !query.has_sources()) {
            return Err(format!("{beyond}; give it `sources` if only files matter"));
        }
        query.setting.is_current()?;
        view.blink();
        let needs_tree = trail.has_searched && !query.has_sources();
        let powers = query.setting.powers;
        let has_acted = powers.hides_reads
            || self.place == Place::OwnWorktree
            || !trail.programs.is_empty()
            || trail.written().next().is_some();
        let may_have_written = powers.writes && has_acted;
        let trees = (needs_tree || may_have_written)
            .then(|| Ok::<_, Reason>((self.tree.clone()?, view.tree()?)))
            .transpose()?;
        let sources = query.known_files(view)?.0;
        let own = match &trees {
            Some(trees) if may_have_written => self.own_writes((trail, others), trees, &sources)?,
            _ => BTreeSet::new(),
        };

        let whole = trees.as_ref().filter(|_| needs_tree).map(|(before, now)| (before, now));
        if whole.is_some_and(|(before, now)| before.head != now.head)
            && self.place != Place::OwnWorktree
        {
            return Err(meanwhile("HEAD"));
        }
        let pairs = self.sources.iter().zip(&sources).chain(whole);
        if let Some(name) = pairs.flat_map(|(a, b)| differing(a, b)).find(|it| !own.contains(*it)) {
            return Err(meanwhile(name));
        }
        let mut reads = self.reads(trail, &own)?;
        self.add_named(trail, (&own, whole.map(|(_, now)| &**now)), &mut reads)?;
        let mut changes = self.changes(&own, trees.as_ref().map(|(_, now)| &**now), &mut reads)?;
        let names = reads.keys().chain(changes.iter().map(|change| &change.path));
        let nested_instructions = query.nested_instructions(view, names.map(String::as_str))?;
        let is_new = |(name, seen): &(&String, &Seen)| self.is_recent(seen) && !own.contains(*name);
        if let Some((name, _)) = nested_instructions.iter().flat_map(|set| &set.files).find(is_new)
        {
            return Err(meanwhile(name));
        }
        let tree = whole.map(|(before, _)| Arc::clone(before));
        let contents = contents(&mut changes, view)?;
        let (query, view, sources) = (Arc::clone(query), view.clone(), self.sources.clone());
        Ok(Stock { query, view, sources, reads, nested_instructions, tree, changes, contents })
    }

    fn is_recent(&self, seen: &Seen) -> bool {
        seen.stamp.is_some_and(|stamp| stamp.changed > self.began)
    }

    /// What it has read or looked for, besides its `own` writes.
    fn reads(&self, trail: &Trail, own: &BTreeSet<String>) -> Result<Listing, Reason> {
        let mut reads = Listing::new();
        // Its other writes are among its own, so this is a file in some tool's cache.
        let is_by_product = |stamp: Option<Stamp>| {
            let is_during = |it: Stamp| trail.programs_at(it.changed).next().is_some();
            self.stamps.is_some() && stamp.map_or(!trail.programs.is_empty(), is_during)
        };
        let is_source = |name: &String| self.sources.iter().any(|it| it.has(name));
        for (name, touch) in
            trail.touched.iter().filter(|it| !own.contains(it.0) && !is_source(it.0))
        {
            if is_outside(name) {
                // Such as a log that one of its commands has put in the temp folder.
                let made = touch.stamp.map(|it| it.changed).filter(|at| *at > self.began);
                if made.is_some_and(|at| trail.programs_at(at).any(|it| it.names.contains(name))) {
                    continue;
                }
                return Err("it read a file outside the project; name that in `sources`".to_owned());
            }
            let seen = self.view.see(name);
            match self.place {
                _ if seen.stamp == touch.stamp && !self.is_recent(&seen) => {}
                // It has made that itself, and no patch holds it.
                Place::OwnWorktree => continue,
                _ if seen.stamp == touch.stamp && is_by_product(touch.stamp) => continue,
                _ => return Err(meanwhile(name)),
            }
            reads.insert(name.clone(), seen.fingerprint);
        }
        Ok(reads)
    }

    /// Adds what its commands have named and is no file. `tree` is given if it depends on that.
    fn add_named(
        &self,
        trail: &Trail,
        (own, tree): (&BTreeSet<String>, Option<&Set>),
        reads: &mut Listing,
    ) -> Result<(), Reason> {
        let is_untouched = |name: &&String| {
            !own.contains(*name) && !holds(name, own.range(below(name, "")..).next())
        };
        for name in trail.missing.iter().chain(&trail.folders).filter(is_untouched) {
            let is_unseen = |tree: &Set| {
                !holds(name, tree.files.range(below(name, "")..).next().map(|it| it.0))
            };
            let place = self.view.place(name);
            match place.read_dir().map(|mut entries| entries.next().is_none()) {
                _ if name.is_empty() || self.view.is_own(name) => {}
                // No change holds a folder, and it may have made this one.
                Ok(true) if self.place != Place::OwnWorktree => {
                    reads.insert(name.clone(), self.view.see(name).fingerprint);
                }
                Ok(false) if self.place != Place::OwnWorktree && tree.is_some_and(is_unseen) => {
                    return Err(format!("it named {name}, which git ignores; give it `sources`"));
                }
                Err(_) if Stamp::at(&place).is_none() && self.before(name).is_none() => {
                    reads.insert(name.clone(), Fingerprint::Missing);
                }
                Err(_) if self.place == Place::UsersFiles && !trail.touched.contains_key(name) => {
                    return Err(meanwhile(name));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A file that it has written and left as it was goes to `reads`.
    fn changes(
        &self,
        own: &BTreeSet<String>,
        tree: Option<&Set>,
        reads: &mut Listing,
    ) -> Result<Vec<Change>, Reason> {
        let stamps = own.iter().filter_map(|name| Stamp::at(&self.view.place(name)));
        if stamps.map(|stamp| stamp.size).fold(0, u64::saturating_add) > MAX_CHANGED_BYTES {
            return Err("it changed more than 1 GiB of files".to_owned());
        }
        let mut changes = Vec::new();
        for name in own {
            let is_in = |set: &Set| set.has(name);
            let is_ignored = !tree.is_some_and(is_in) && !self.tree.as_deref().is_ok_and(is_in);
            let was_missing =
                !is_ignored || self.stamps.as_ref().is_some_and(|it| !it.contains_key(name));
            let found = self.before(name).map(|seen| seen.fingerprint.alone());
            let (found, left) = (
                found.or(was_missing.then_some(Fingerprint::Missing)),
                self.view.see(name).fingerprint,
            );
            match left {
                Fingerprint::Unreadable => {
                    return Err(format!("{name} is no file that can be read"));
                }
                Fingerprint::Missing if name.contains("\\x") => {
                    return Err(format!("the name {name} is no UTF-8"));
                }
                _ if found == Some(left.alone()) => drop(reads.insert(name.clone(), left)),
                _ => changes.push(Change {
                    path: name.clone(),
                    found,
                    left: left.alone(),
                    is_ignored,
                    bytes: None,
                    is_private: false,
                }),
            }
        }
        Ok(changes)
    }
}
