//! The files of a project or of one of its worktrees, by their names from its root.

use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use super::Reason;
use super::fingerprint::{Fingerprint, Seen, Stamp, Time, is_settled};
use super::own::Own;
use super::walk::{Skip, Walk, below, spell};
use crate::support::fault::Wording;
use crate::support::text::hex;
use crate::support::{files, repository};
use crate::workspace::{head_of, visible_paths};

pub(super) const MAX_FILES: usize = 1_000_000;
/// A folder that is no repository may be a whole home.
const MAX_PLAIN_FILES: usize = 20_000;
/// How long many tasks share one look at the same files, unless a task has worked meanwhile.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// A smaller file that was named alone is sooner read again than remembered.
const REMEMBERED_BYTES: u64 = 64 * 1024;

/// Some files as they were seen.
#[derive(Default)]
pub(super) struct Set {
    pub(super) files: BTreeMap<String, Seen>,
    /// That of the repository, if these are all its files.
    pub(super) head: Option<String>,
    summary: OnceLock<(String, Time)>,
}

impl Set {
    pub(super) fn new(files: BTreeMap<String, Seen>) -> Self {
        Self { files, ..Self::default() }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.files.contains_key(name)
    }

    /// `None` if no file is left.
    pub(super) fn digest_without(&self, left_out: &[&str]) -> Option<String> {
        let count = left_out.iter().filter(|name| self.has(name)).count();
        match count {
            _ if count == self.files.len() => None,
            0 => Some(self.summary().0.clone()),
            _ => Some(self.digest(left_out)),
        }
    }

    /// `left_out` is sorted.
    fn digest(&self, left_out: &[&str]) -> String {
        let mut all = Sha256::new();
        for (name, seen) in &self.files {
            if left_out.binary_search(&name.as_str()).is_err() {
                for part in ["\0", name, "\0"] {
                    all.update(part);
                }
                seen.fingerprint.feed(&mut all);
            }
        }
        hex(&all.finalize())
    }

    /// When any of them was last written.
    pub(super) fn latest(&self) -> Time {
        self.summary().1
    }

    fn summary(&self) -> &(String, Time) {
        let times = self.files.values().filter_map(|seen| Some(seen.stamp?.changed));
        self.summary.get_or_init(|| (self.digest(&[]), times.max().unwrap_or_default()))
    }
}

/// What one run has learnt of files.
pub(crate) struct Eyes {
    project: PathBuf,
    own: Own,
    known: Mutex<HashMap<Stamp, Fingerprint>>,
    recent: Mutex<Arc<Recent>>,
}

/// By the root of a view and by what was asked for, the answer and until when it holds.
type Recent = Mutex<HashMap<PathBuf, HashMap<String, (Arc<Set>, Instant)>>>;

pub(super) fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Eyes {
    pub(crate) fn new(project: &Path, own: Own) -> Arc<Self> {
        Arc::new(Self {
            project: project.to_owned(),
            own,
            known: Mutex::default(),
            recent: Mutex::default(),
        })
    }

    /// Files may have changed.
    pub(crate) fn blink(&self) {
        *locked(&self.recent) = Arc::default();
    }

    /// `None` is the user's own files.
    pub(crate) fn view(self: &Arc<Self>, worktree: Option<&Path>) -> View {
        let root = worktree.unwrap_or(&self.project).into();
        View { eyes: Arc::clone(self), root, overlay: Arc::default() }
    }
}

#[derive(Clone)]
pub(crate) struct View {
    eyes: Arc<Eyes>,
    pub(crate) root: Arc<Path>,
    /// Changes that are not on disk.
    pub(super) overlay: Arc<BTreeMap<String, Fingerprint>>,
}

pub(super) fn is_outside(name: &str) -> bool {
    name == ".." || name.starts_with("../")
}

impl View {
    pub(super) fn project(&self) -> &Path {
        &self.eyes.project
    }

    pub(super) fn blink(&self) {
        self.eyes.blink();
    }

    /// What is outside the project is the same for its worktrees.
    pub(super) fn place(&self, name: &str) -> PathBuf {
        if is_outside(name) { self.project().join(name) } else { self.root.join(name) }
    }

    /// The name of a path that was given in the folder with the name `cwd`.
    pub(super) fn name_of(&self, cwd: &str, path: &str) -> String {
        let is_plain = path.split('/').all(|part| !matches!(part, "" | "." | ".." | "~"));
        if is_plain {
            return below(cwd, path);
        }
        let in_home = path.strip_prefix("~/").and_then(|rest| Some(dirs::home_dir()?.join(rest)));
        let path = in_home.unwrap_or_else(|| self.place(cwd).join(path));
        let is_direct = |it: &&Path| it.components().all(|it| matches!(it, Component::Normal(_)));
        match path.strip_prefix(&self.root).ok().filter(is_direct) {
            Some(inside) => spell(&inside.components().collect::<PathBuf>()),
            None => self.real_name(&path),
        }
    }

    /// The name of where a path really leads. Its last parts need not exist.
    pub(super) fn real_name(&self, path: &Path) -> String {
        let real = files::real(path);
        if let Ok(inside) = real.strip_prefix(&self.root) {
            return spell(inside);
        }
        // From a worktree, the user's own files are outside too.
        let levels = self.project().ancestors().zip(0..).skip(1);
        let mut ways = levels.filter_map(|(above, up)| Some((up, real.strip_prefix(above).ok()?)));
        let (up, down) = ways.next().unwrap_or((1, &real));
        spell(&PathBuf::from("../".repeat(up)).join(down).components().collect::<PathBuf>())
    }

    pub(super) fn is_own(&self, name: &str) -> bool {
        self.eyes.own.includes(name)
    }

    pub(super) fn see(&self, name: &str) -> Seen {
        match self.overlay.get(name) {
            Some(fingerprint) => Seen { fingerprint: fingerprint.clone(), stamp: None },
            None => self.see_at(&self.place(name), REMEMBERED_BYTES),
        }
    }

    /// A file of at least `bytes` is read only once for as long as it stays the same.
    pub(super) fn see_at(&self, place: &Path, bytes: u64) -> Seen {
        let known = |stamp: &Stamp| {
            (stamp.size >= bytes).then(|| locked(&self.eyes.known).get(stamp).cloned())?
        };
        let seen = Fingerprint::take(place, &known);
        if let Some(stamp) = seen.stamp.filter(|it| it.size >= bytes && is_settled(it.changed))
            && matches!(seen.fingerprint, Fingerprint::File(_) | Fingerprint::Program(_))
        {
            locked(&self.eyes.known).insert(stamp, seen.fingerprint.clone());
        }
        seen
    }

    /// What `look` finds on disk, with the changes of the overlay whose names `belong` to it.
    pub(super) fn shared(
        &self,
        what: &str,
        look: impl FnOnce(&Self) -> Result<Set, Reason>,
        belongs: impl Fn(&str) -> bool,
    ) -> Result<Arc<Set>, Reason> {
        let (recent, began) = (Arc::clone(&locked(&self.eyes.recent)), Instant::now());
        let known = locked(&recent).get(&*self.root).and_then(|sets| sets.get(what).cloned());
        let set = if let Some((set, _)) = known.filter(|(_, until)| began < *until) {
            set
        } else {
            let set = Arc::new(look(&Self { overlay: Arc::default(), ..self.clone() })?);
            let until = Instant::now() + FRESH_FOR + began.elapsed() * 10;
            let mut recent = locked(&recent);
            let sets = recent.entry(self.root.to_path_buf()).or_default();
            if sets.len().is_power_of_two() {
                sets.retain(|_, (_, until)| began < *until);
            }
            sets.insert(what.to_owned(), (Arc::clone(&set), until));
            set
        };
        let mut changed = self.overlay.keys().filter(|name| belongs(name)).peekable();
        if changed.peek().is_none() {
            return Ok(set);
        }
        let mut files = set.files.clone();
        files.extend(changed.map(|name| (name.clone(), self.see(name))));
        files.retain(|_, seen| seen.fingerprint != Fingerprint::Missing);
        Ok(Arc::new(Set { head: set.head.clone(), ..Set::new(files) }))
    }

    pub(super) fn walk(
        &self,
        folder: &str,
        (skip, depth): (Skip, usize),
        visit: &mut dyn FnMut(String, &std::fs::DirEntry),
        too_deep: &mut dyn FnMut(String),
    ) -> Result<(), Reason> {
        let is_plain = folder.is_empty() && !repository::is_root(&self.root);
        let max_files = if is_plain && depth == usize::MAX { MAX_PLAIN_FILES } else { MAX_FILES };
        let is_left_out = &|name: &str| self.is_own(name) && !self.eyes.own.covers(folder);
        Walk { skip, depth, max_files, is_left_out }.run(
            (&self.place(folder), folder),
            visit,
            too_deep,
        )
    }

    /// Every file that git does not ignore, and HEAD. Outside a repository it is every file.
    pub(super) fn tree(&self) -> Result<Arc<Set>, Reason> {
        self.shared("\0tree", Self::read_tree, |_| true)
    }

    fn read_tree(&self) -> Result<Set, Reason> {
        let mut files = BTreeMap::new();
        if !repository::is_root(&self.root) {
            let mut places = Vec::new();
            self.walk(
                "",
                (Skip::ToolCaches, usize::MAX),
                &mut |name, it| places.push((name, it.path())),
                &mut drop,
            )?;
            files.extend(places.into_iter().map(|(name, place)| (name, self.see_at(&place, 0))));
            return Ok(Set::new(files));
        }
        let mut repositories = vec![(self.root.to_path_buf(), String::new())];
        while let Some((root, folder)) = repositories.pop() {
            for path in visible_paths(&root).map_err(|error| Wording::of(&error).to_string())? {
                let (place, name) = (root.join(&path), below(&folder, &spell(&path)));
                if self.is_own(&name) {
                    continue;
                }
                let seen = self.see_at(&place, 0);
                match seen.fingerprint {
                    Fingerprint::Folder if repository::is_root(&place) => {
                        repositories.push((place, name));
                    }
                    Fingerprint::Folder | Fingerprint::Missing => {}
                    _ => drop(files.insert(name, seen)),
                }
            }
        }
        Ok(Set { head: head_of(&self.root), ..Set::new(files) })
    }
}
