//! Follows a worktree's files from its start, so that saving and resetting touch only what changed.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};

use super::git::{Git, items};
use super::present::{despite_vanishing_files, file_at};
use super::survey::{Sightings, Survey};
use super::tree::{Files, SUBMODULE, bytes_of};
use crate::support::files;
use crate::support::text::digest;

const CLOCK: &str = "clock";
const START_INDEX: &str = "start-index";
const UNOWNED: &str = "unowned";

pub(super) struct Watch {
    git: Git,
    /// A folder beside the worktree, for this alone.
    notes: PathBuf,
    /// The tree that tasks start from, and its files.
    pub(super) tree: String,
    tracked: Files,
    start: Survey,
    own_folder: OwnFolder,
    /// What was copied in or set up.
    furnished: Sightings,
    /// The digests of those among them that git would put in a patch.
    contents: HashMap<PathBuf, String>,
    /// What was furnished, and what checks have made. None of it is a task's work.
    unowned: Sightings,
    last: Look,
}

/// What the latest capture found.
#[derive(Default)]
struct Look {
    survey: Survey,
    /// The paths that tasks have changed.
    owned: HashSet<PathBuf>,
    /// The new files among them that the tree may lack.
    left_out: Vec<PathBuf>,
    tree: Option<String>,
}

/// Where git keeps the worktree's HEAD, index and any merge under way, with a copy of each file.
struct OwnFolder {
    path: PathBuf,
    survey: Survey,
    copies: HashMap<PathBuf, (Vec<u8>, SystemTime)>,
}

impl Watch {
    /// The worktree holds exactly `tree`.
    pub(super) fn begin(git: Git, notes: PathBuf, tree: String) -> Result<Self> {
        fs::create_dir_all(&notes)?;
        git.with_index(&notes.join(START_INDEX)).run(&["read-tree", &tree], &[])?;
        let mut watch = Self {
            tracked: git.files(&tree)?,
            own_folder: OwnFolder::copy(git.own_folder()?)?,
            start: Survey::take(&git.folder)?,
            furnished: Sightings::default(),
            contents: HashMap::new(),
            unowned: Sightings::default(),
            last: Look::default(),
            git,
            notes,
            tree,
        };
        watch.start_over().map(|()| watch)
    }

    /// Takes in files that the user's repository ignores. They may hold keys, and stay out of
    /// patches whatever is done to them.
    pub(super) fn include(&mut self, paths: &[PathBuf]) -> Result<()> {
        for path in paths {
            self.furnished.add_for_good(path);
        }
        if paths.is_empty() { Ok(()) } else { self.furnish() }
    }

    /// Makes all that has changed so far a part of the start.
    pub(super) fn furnish(&mut self) -> Result<()> {
        let now = Survey::take(&self.git.folder)?;
        let listing =
            self.git.run(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"], &[])?;
        let seen_by_git: HashSet<_> = items(&listing).collect();
        for path in self.start.differences(&now) {
            self.furnished.add(&path, now.get(&path));
            if seen_by_git.contains(bytes_of(&path))
                && let Some(content) = self.content(&path)
            {
                self.contents.insert(path, content);
            }
        }
        (self.start, self.own_folder) = (now, OwnFolder::copy(self.own_folder.path.clone())?);
        self.start_over()
    }

    fn content(&self, path: &Path) -> Option<String> {
        let file = file_at(&self.git.folder, path).filter(fs::Metadata::is_file)?;
        Some(format!("{:o} {}", file.mode(), digest(fs::read(self.git.folder.join(path)).ok()?)))
    }

    /// Where git keeps what all worktrees share.
    pub(super) fn shared_folder(&self) -> PathBuf {
        self.own_folder.path.join("../..")
    }

    fn start_over(&mut self) -> Result<()> {
        self.disown(self.furnished.clone())?;
        let (survey, tree) = (self.start.clone(), Some(self.tree.clone()));
        self.last = Look { survey, tree, ..Look::default() };
        let probe = self.notes.join(CLOCK);
        Ok(self.own_folder.survey.outwait(&probe).and_then(|()| self.start.outwait(&probe))?)
    }

    fn disown(&mut self, unowned: Sightings) -> Result<()> {
        if unowned != self.unowned {
            unowned.save(&self.notes.join(UNOWNED))?;
            self.unowned = unowned;
        }
        Ok(())
    }

    /// What the watch with these notes had found to be no task's work.
    pub(super) fn unowned(notes: &Path) -> Sightings {
        Sightings::load(&notes.join(UNOWNED))
    }

    /// Takes the files that were made since the last capture for no task's work, unless one may
    /// be another's new name.
    pub(super) fn disown_new_files(&mut self) -> Result<()> {
        let (now, mut unowned) = (self.survey()?, self.unowned.clone());
        let changed = self.last.survey.differences(&now);
        let ignored: HashSet<_> = self.last.left_out.iter().collect();
        let is_removed_work = |path: &PathBuf| {
            let is_in_tree = self.tracked.contains_key(path)
                || (self.last.owned.contains(path) && !ignored.contains(path));
            is_in_tree && self.last.survey.has_file(path) && !now.has_file(path)
        };
        if changed.iter().any(is_removed_work) {
            return Ok(());
        }
        for path in changed {
            if !self.tracked.contains_key(&path) && !self.last.owned.contains(&path) {
                unowned.add(&path, now.get(&path));
            }
        }
        self.disown(unowned)
    }

    fn survey(&self) -> Result<Survey> {
        let survey = self.start.again()?;
        survey.outwait(&self.notes.join(CLOCK))?;
        Ok(survey)
    }

    /// The starting tree with the tasks' changes. `None` if they reach into another repository,
    /// which only a look at every file can sort out.
    pub(super) fn capture(&mut self) -> Result<Option<String>> {
        despite_vanishing_files(|| self.capture_once())
    }

    fn capture_once(&mut self) -> Result<Option<String>> {
        let survey = self.survey()?;
        if self.last.tree.is_some() && self.last.survey.differences(&survey).is_empty() {
            return Ok(self.last.tree.clone());
        }
        let mut owned = self.start.differences(&survey);
        // A stash that is taken back, for one, writes the setup's files again as they were.
        let is_as_set_up = |path: &PathBuf| {
            self.contents
                .get(path)
                .is_some_and(|before| self.content(path).as_ref() == Some(before))
        };
        owned.retain(|path| !self.unowned.has(path, survey.get(path)) && !is_as_set_up(path));
        let (mut tracked, mut new): (Vec<_>, Vec<_>) =
            owned.iter().cloned().partition(|path| self.tracked.contains_key(path));
        new.retain(|path| survey.has_file(path));
        let mut tree = None;
        if !owned.iter().any(|path| self.is_in_repository(path, &survey)) {
            let mut gone: Vec<_> = tracked.extract_if(.., |path| !survey.has_file(path)).collect();
            if !new.is_empty() || !gone.is_empty() {
                let listing =
                    ["ls-files", "-t", "-z", "--cached", "--others", "--exclude-standard"];
                let listing = self.git.run(&listing, &[])?;
                let tags: HashMap<_, _> =
                    items(&listing).filter_map(|entry| Some((entry.get(2..)?, entry[0]))).collect();
                tracked.extend(new.extract_if(.., |path| tags.contains_key(bytes_of(path))));
                // What a sparse checkout leaves out is not deleted.
                gone.retain(|path| tags.get(bytes_of(path)) != Some(&b'S'));
            }
            tree = Some(self.tree_with(&tracked, &gone)?);
        }
        self.last = Look { survey, owned: owned.into_iter().collect(), left_out: new, tree };
        Ok(self.last.tree.clone())
    }

    fn is_in_repository(&self, path: &Path, survey: &Survey) -> bool {
        path.ancestors().take_while(|above| *above != Path::new("")).any(|above| {
            survey.get(&above.join(".git")).is_some()
                || self.tracked.get(above).is_some_and(|file| file.mode == SUBMODULE)
        })
    }

    fn tree_with(&self, written: &[PathBuf], gone: &[PathBuf]) -> Result<String> {
        if written.is_empty() && gone.is_empty() {
            return Ok(self.tree.clone());
        }
        let index = self.notes.join("index");
        // A file that is overwritten in place is flushed to disk at once.
        files::remove(&index)?;
        fs::copy(self.notes.join(START_INDEX), &index)?;
        // Only these commands read it, so its checksum would be time lost.
        let git = self.git.with_index(&index).with_setting("index.skipHash=true");
        git.run_on(&["update-index", "--force-remove"], gone.iter().map(|path| bytes_of(path)))?;
        let written = written.iter().map(|path| bytes_of(path));
        git.run_on(&["update-index", "--add", "--replace"], written)?;
        git.write_tree()
    }

    /// The new files of the last capture that git may have ignored.
    pub(super) fn left_out(&self) -> &[PathBuf] {
        &self.last.left_out
    }

    /// The files and folders that have been written since the start, and that `tree` lacks.
    pub(super) fn outside(&self, tree: &str) -> Result<Vec<PathBuf>> {
        let (now, saved) = (self.survey()?, self.git.files(tree)?);
        let mut paths = self.start.differences(&now);
        // Git's own data for a submodule goes with the worktree.
        let is_saved = |path: &Path| path.ancestors().any(|above| saved.contains_key(above));
        paths.retain(|path| {
            now.get(path).is_some() && !is_saved(path) && path.as_os_str() != ".git"
        });
        Ok(paths)
    }

    /// Goes back to the start from the state of the last capture. It fails if that takes a file
    /// which git does not have, such as one that was set up.
    pub(super) fn reset(&mut self) -> Result<()> {
        let changed = self.start.differences(&self.last.survey);
        let is_lost = |path: &&PathBuf| {
            let is_gits =
                self.tracked.contains_key(*path) && !self.furnished.has(path, self.start.get(path));
            self.start.has_file(path) && !is_gits
        };
        if let Some(path) = changed.iter().find(is_lost) {
            bail!("git has no copy of {}", path.display());
        }
        self.own_folder.restore()?;
        let missing = self.start.clear(changed)?;
        let paths = missing.iter().map(|path| bytes_of(path));
        self.git.run_on(&["checkout-index", "--force", "--index"], paths)?;
        missing.iter().try_for_each(|path| self.start.renew(path))?;
        self.own_folder = OwnFolder::copy(self.own_folder.path.clone())?;
        self.start_over()
    }
}

impl OwnFolder {
    fn copy(path: PathBuf) -> Result<Self> {
        let survey = Survey::take(&path)?;
        let mut copies = HashMap::new();
        // The objects of submodules are large, and git-crypt's keys are only linked.
        for name in survey.files().filter(|name| name.iter().all(|part| part != "objects")) {
            let file = path.join(&name);
            if !file.is_symlink() {
                copies.insert(name, (fs::read(&file)?, file.metadata()?.modified()?));
            }
        }
        Ok(Self { path, survey, copies })
    }

    fn restore(&self) -> Result<()> {
        for name in self.survey.clear(self.survey.differences(&self.survey.again()?))? {
            let (content, modified) = self.copies.get(&name).context("a submodule has changed")?;
            let file = self.path.join(name);
            fs::write(&file, content)?;
            // Git trusts a cached entry only if it is older than the index itself.
            File::options().write(true).open(file)?.set_modified(*modified)?;
        }
        Ok(())
    }
}
