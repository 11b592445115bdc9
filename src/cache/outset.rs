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
use super::walk::Skip;

/// With more than this, finding that out would take too long.
const MAX_CHANGED_BYTES: u64 = 1 << 30;
const CROWDED: &str = "its changes cannot be told from those of another task that wrote at the same time; use --isolate or --jobs 1";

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
    query: Arc<Query>,
    view: View,
    place: Place,
    began: Time,
    sources: Vec<Arc<Set>>,
    /// If it is needed, and could be read.
    tree: Result<Arc<Set>, Reason>,
    /// Those of all files, ignored ones too, for a task whose programs may write any.
    stamps: Option<HashMap<String, Stamp>>,
}

/// The names whose files are not the same in both, or have been written in between.
fn differing<'a>(before: &'a Set, now: &'a Set) -> impl Iterator<Item = &'a String> {
    let names = before.files.keys().chain(now.files.keys());
    names.filter(|name| before.files.get(*name) != now.files.get(*name))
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

    fn all_stamps(&self) -> Result<HashMap<String, Stamp>, Reason> {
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
        view.blink();
        let needs_tree = trail.has_searched && !query.has_sources();
        let is_looked_at = needs_tree || query.setting.powers.writes;
        let trees = is_looked_at
            .then(|| Ok::<_, Reason>((self.tree.clone()?, view.tree()?)))
            .transpose()?;
        let sources = query.known_files(view)?.0;
        let own = match &trees {
            Some(trees) if query.setting.powers.writes => self.own_writes(trail, others, trees)?,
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

    /// The files that it has written. It fails where that cannot be told.
    fn own_writes(
        &self,
        trail: &Trail,
        others: &Deeds,
        (before, now): &(Arc<Set>, Arc<Set>),
    ) -> Result<BTreeSet<String>, Reason> {
        let (view, powers) = (&self.view, self.query.setting.powers);
        let named = trail.touched.iter().filter(|(_, touch)| touch.is_written).map(|it| it.0);
        if named.clone().any(|name| is_outside(name)) {
            return Err("it wrote outside the project".to_owned());
        }
        let mut written: BTreeSet<_> = named.cloned().collect();
        if self.place == Place::OwnWorktree {
            written.retain(|name| now.files.contains_key(name));
            return Ok(differing(before, now).cloned().chain(written).collect());
        }
        let ran_programs = powers.hides_reads || !trail.programs.is_empty();
        if ran_programs {
            if before.head != now.head {
                return Err(meanwhile("HEAD"));
            }
            written.extend(differing(before, now).cloned());
            if let Some(before) = &self.stamps {
                let now = self.all_stamps()?;
                let names = before.keys().chain(now.keys());
                written.extend(names.filter(|it| before.get(*it) != now.get(*it)).cloned());
            }
        }
        let mut own = BTreeSet::new();
        for name in written {
            let stamp = Stamp::at(&view.place(&name));
            let is_as_written =
                trail.touched.get(&name).is_some_and(|it| it.is_written && it.stamp == stamp);
            let is_by_program = powers.edits
                && (powers.hides_calls
                    || self.place != Place::UsersFiles
                    || trail.had_program_at(stamp));
            let is_ignored = !before.files.contains_key(&name) && !now.files.contains_key(&name);
            match () {
                () if others.may_include(&name) => return Err(CROWDED.to_owned()),
                () if is_as_written => {}
                () if is_by_program && !others.is_empty() => return Err(CROWDED.to_owned()),
                () if is_by_program => {}
                // Such as the log of a server that the user has running.
                () if is_ignored && !trail.touched.contains_key(&name) => continue,
                () => return Err(meanwhile(&name)),
            }
            own.insert(name);
        }
        Ok(own)
    }

    /// What it has read or looked for, besides its `own` writes.
    fn reads(&self, trail: &Trail, own: &BTreeSet<String>) -> Result<Listing, Reason> {
        let mut reads = Listing::new();
        // Its other writes are among its own, so this is a file in some tool's cache.
        let is_by_product = |stamp| self.stamps.is_some() && trail.had_program_at(stamp);
        let is_source = |name: &String| self.sources.iter().any(|it| it.files.contains_key(name));
        for (name, touch) in
            trail.touched.iter().filter(|it| !own.contains(it.0) && !is_source(it.0))
        {
            if is_outside(name) {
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
            let is_in = |set: &Set| set.files.contains_key(name);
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
                }),
            }
        }
        Ok(changes)
    }
}
