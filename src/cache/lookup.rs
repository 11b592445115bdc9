//! Finds the entry that holds for the files as they are, or says why none does.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::Reason;
use super::entry::{Answer, Change, Entry, Envelope, Listing, Mark};
use super::fingerprint::{Fingerprint, Time};
use super::portable::with_root;
use super::query::{Query, TWIN};
use super::view::{Set, View};
use crate::workspace::{Body, Edits};

const DAMAGED: &str = "its entry is damaged, or from another version of subagent";
/// How many entries of the same text are read to say what is different about this task.
const RELATIVES_READ: usize = 16;
const FILES_NAMED: usize = 3;

pub(crate) struct Lookup {
    pub(crate) found: Result<Hit, Reason>,
    /// The sources that match no file.
    pub(crate) unmatched: Vec<String>,
}

pub(crate) fn unmatched_warning(source: &str) -> String {
    format!("the source `{source}` matches no file")
}

pub(crate) struct Hit {
    pub(crate) name: String,
    pub(crate) answer: Answer,
    /// A writer's files are as it left them.
    pub(crate) is_up_to_date: bool,
    pub(crate) replay: Replay,
    /// When the files that it goes by were last written.
    pub(crate) latest: Time,
}

/// The changes of a writer whose files are as it found them.
#[derive(Clone, Default)]
pub(crate) struct Replay {
    pub(crate) edits: Edits,
    changes: Vec<Change>,
}

impl Query {
    pub(crate) fn look_up(&self, view: &View) -> Lookup {
        let is_fit = self.obstacle.clone().map_or_else(|| self.setting.is_current(), Err);
        match is_fit.and_then(|()| self.known_files(view)) {
            Ok((sources, unmatched)) => Lookup { found: self.find(view, &sources), unmatched },
            Err(reason) => Lookup { found: Err(reason), unmatched: Vec::new() },
        }
    }

    pub(super) fn prefix(&self) -> String {
        format!("{}-{}-", self.task, self.rest)
    }

    fn find(&self, view: &View, sources: &[Arc<Set>]) -> Result<Hit, Reason> {
        let (folder, prefix) = (&self.setting.folder, self.prefix());
        let (mut tried, mut reason) = (BTreeSet::new(), None);
        // Another process may have stored it since the folder was listed.
        for anew in [false, true] {
            let mut names = folder.names(&prefix, anew);
            names.retain(|name| !tried.contains(name));
            for name in if names.len() > 1 { folder.by_last_use(names) } else { names } {
                let read = folder.read(&name).ok_or_else(|| DAMAGED.to_owned());
                let tested = read.and_then(|(envelope, touch)| {
                    self.test(&name, &envelope, view, sources).inspect(|_| touch())
                });
                match tested {
                    Ok(hit) => return Ok(hit),
                    Err(why) => drop(reason.get_or_insert(why)),
                }
                tried.insert(name);
            }
        }
        Err(reason.unwrap_or_else(|| self.what_is_new()))
    }

    /// Holds it against the nearest entry for the same text.
    fn what_is_new(&self) -> Reason {
        let (folder, own) = (&self.setting.folder, self.parts());
        let differences = |name: &String| {
            let theirs = folder.read(name)?.0.parts()?;
            let names = own.iter().filter(|(name, digest)| theirs.get(*name) != Some(digest));
            Some(names.map(|(name, _)| name.as_str()).collect::<Vec<_>>())
        };
        let mut relatives = folder.names(&self.task, false);
        relatives.truncate(RELATIVES_READ);
        match folder
            .by_last_use(relatives)
            .iter()
            .filter_map(differences)
            .min_by_key(Vec::len)
            .as_deref()
        {
            None | Some([]) => "no answer is stored for this text".to_owned(),
            Some([TWIN]) => "the same task came earlier in this run, and each is asked".to_owned(),
            Some(names) => format!("{} changed", names.join(" and ")),
        }
    }

    fn test(
        &self,
        name: &str,
        envelope: &Envelope,
        view: &View,
        sources: &[Arc<Set>],
    ) -> Result<Hit, Reason> {
        let Entry { sources: declared, reads, nested_instructions, tree, head, changes, answer } =
            envelope
                .entry()
                .filter(|it| it.changes.is_empty() || self.setting.powers.writes)
                .ok_or(DAMAGED)?;
        let changed: Vec<_> = changes.iter().map(|change| change.path.as_str()).collect();
        let mut latest = Time::ZERO;
        let mut compare = |mark: &Mark, sets: &[Arc<Set>]| {
            latest = sets.iter().map(|set| set.latest()).fold(latest, Time::max);
            if Mark::digest_of(sets, &changed) == mark.digest {
                return Ok(());
            }
            let shelved = || self.setting.folder.read(&mark.digest)?.0.listing();
            let before = mark.files.clone().or_else(shelved);
            let told = before.and_then(|it| differences(&it, &Mark::listing_of(sets, &changed)));
            Err(told.unwrap_or_else(|| "the files that it depends on changed".to_owned()))
        };
        compare(&declared, sources)?;
        let names = || reads.keys().map(String::as_str).chain(changed.iter().copied());
        compare(&nested_instructions, &self.nested_instructions(view, names())?)?;
        if let Some(tree) = &tree {
            let now = view.tree()?;
            compare(tree, std::slice::from_ref(&now))?;
            if now.head != head {
                return Err("HEAD changed".to_owned());
            }
        }
        let mut see = |name: &str| {
            let seen = view.see(name);
            latest = latest.max(seen.stamp.unwrap_or_default().changed);
            seen.fingerprint
        };
        let now: Listing = reads.keys().map(|name| (name.clone(), see(name))).collect();
        differences(&reads, &now).map_or(Ok(()), Err)?;

        let now: Listing =
            changed.iter().map(|name| ((*name).to_owned(), see(name).alone())).collect();
        let left = changes.iter().map(|it| (it.path.clone(), it.left.clone())).collect();
        let is_as_found = || changes.iter().all(|it| it.found.as_ref() == now.get(&it.path));
        let replay = match differences(&left, &now) {
            None => Replay::default(),
            Some(_) if is_as_found() => Replay::read(changes, envelope.contents(), &view.root)?,
            Some(reason) => return Err(reason),
        };
        let is_up_to_date = !now.is_empty() && replay.edits.is_empty();
        Ok(Hit {
            name: name.to_owned(),
            answer: answer.with_root(view.project()),
            is_up_to_date,
            replay,
            latest,
        })
    }
}

/// `None` if both say the same. A name that one lacks is a file that is missing.
fn differences(before: &Listing, now: &Listing) -> Option<Reason> {
    let names: BTreeSet<_> = before.keys().chain(now.keys()).collect();
    let mut told = names.into_iter().filter_map(|name| {
        let [before, now] = [before, now].map(|it| it.get(name).unwrap_or(&Fingerprint::Missing));
        let verb = match (before, now) {
            _ if before == now => return None,
            (Fingerprint::Missing, _) => "is new",
            (_, Fingerprint::Missing) => "is gone",
            _ => "changed",
        };
        Some(format!("{name} {verb}"))
    });
    let first: Vec<_> = told.by_ref().take(FILES_NAMED).collect();
    let more = Some(told.count()).filter(|more| *more > 0).map(|more| format!(", and {more} more"));
    (!first.is_empty()).then(|| first.join(", ") + &more.unwrap_or_default())
}

impl Replay {
    fn read(changes: Vec<Change>, mut contents: &[u8], root: &Path) -> Result<Self, Reason> {
        let mut files = BTreeMap::new();
        for Change { path, left, bytes, is_private, .. } in &changes {
            let mut content = || {
                let bytes = bytes.ok_or("its changes were too large to keep")?;
                let content = contents.split_off(..bytes).ok_or(DAMAGED)?;
                Ok::<_, Reason>(with_root(content, root).into_owned())
            };
            let body = match left {
                Fingerprint::File(_) if *is_private => Some(Body::Private(content()?)),
                Fingerprint::File(_) => Some(Body::File(content()?)),
                Fingerprint::Program(_) => Some(Body::Program(content()?)),
                Fingerprint::Link(..) => Some(Body::Link(content()?)),
                _ => None,
            };
            if Fingerprint::of(body.as_ref()) != *left {
                return Err(format!("its change to {path} holds the path of another checkout"));
            }
            files.insert(PathBuf::from(path), body);
        }
        Ok(Self { edits: Edits::new(files).ok_or(DAMAGED)?, changes })
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> {
        self.changes.iter().map(|change| change.path.as_str())
    }

    /// Whether a patch would hold all of it.
    pub(crate) fn fits_a_patch(&self) -> bool {
        self.changes.iter().all(|change| !change.is_ignored)
    }

    fn holds(&self, view: &View, state: fn(&Change) -> Option<&Fingerprint>) -> bool {
        self.changes.iter().all(|it| state(it) == Some(&view.see(&it.path).fingerprint.alone()))
    }

    /// Returns the edits that take it back.
    pub(crate) fn make(&self, view: &View, logs: &Path) -> Result<Edits> {
        let made = self.edits.make(&view.root, logs, &|| self.holds(view, |it| it.found.as_ref()));
        view.blink();
        made
    }

    /// Unless the files are a private worktree, it fails rather than undo what has been written since.
    pub(crate) fn take_back(
        &self,
        undoing: &Edits,
        (view, is_private): (&View, bool),
        logs: &Path,
    ) -> Result<()> {
        let is_due = || is_private || self.holds(view, |it| Some(&it.left));
        let made = undoing.make(&view.root, logs, &is_due);
        view.blink();
        made.map(drop)
    }

    /// Makes the view show the changes, and leaves the files as they are.
    pub(crate) fn pretend(&self, view: &mut View) {
        let left = self.changes.iter().map(|change| (change.path.clone(), change.left.clone()));
        Arc::make_mut(&mut view.overlay).extend(left);
    }
}
