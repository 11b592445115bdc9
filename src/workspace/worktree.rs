//! One isolated working tree. A state file beside it lets a later command finish what a crash left.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::fault::WorkspaceFault;
use super::git::Git;
use super::head::Head;
use super::include::copy_included;
use super::present::{Present, file_at, folders_above, is_direct};
use super::shelf::{move_files, take_down};
use super::sight::{Detail, Sight};
use super::snapshot::Snapshot;
use super::survey::Stamp;
use super::traces::{Refs, Traces};
use super::tree::{Changes, Difference, SUBMODULE, bytes_of};
use super::watch::Watch;
use crate::support::fault::Fault;
use crate::support::fault::OrFault;
use crate::support::files::{self, MIB};
use crate::support::repository;
use crate::workspace::git::items;
use crate::workspace::survey::Survey;
use crate::workspace::tree::path_of;

#[derive(Serialize, Deserialize)]
pub(crate) struct Worktree {
    pub(crate) path: PathBuf,
    base: Snapshot,
    /// Its folder in the repository. The first release did not say.
    #[serde(default)]
    own_folder: Option<PathBuf>,
    /// As they were before its task.
    #[serde(flatten)]
    refs: Refs,
    #[serde(flatten)]
    pub(crate) label: Label,
    /// The state that is safe in the record. `None` until the worktree is ready for a task.
    saved: Option<String>,
    /// The user has been told that its changes cannot be saved.
    #[serde(default)]
    pub(crate) is_known_unsaved: bool,
    /// Only the process that checked it out has this.
    #[serde(skip)]
    watch: Option<Watch>,
}

/// What its user needs to know of a worktree that a crash has left.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Label {
    /// Whose changes come next.
    pub(crate) task: String,
    /// The start of its run that used it. The first release did not say.
    pub(crate) start: Option<u32>,
    /// The name under which its saved state was recorded.
    pub(crate) on: Option<String>,
}

impl Worktree {
    /// Only notes where it will be. Whatever follows, [`Self::remove`] cleans up.
    pub(crate) fn reserve(base: Snapshot, path: PathBuf) -> Result<Self> {
        let folder = path.parent().unwrap_or(&path);
        files::create_private_folder(folder).map_err(|error| files::write_error(folder, &error))?;
        let worktree = Self {
            path,
            base,
            own_folder: None,
            refs: Refs::default(),
            label: Label::default(),
            saved: None,
            is_known_unsaved: false,
            watch: None,
        };
        worktree.store().map(|()| worktree)
    }

    /// Checks out the base, with its uncommitted edits staged, and copies in what
    /// `.worktreeinclude` names.
    pub(crate) fn check_out(&mut self) -> Result<()> {
        let repository = Git::at(&self.base.repository);
        let tree = &self.base.tree;
        let head = self.base.head.clone().map_or_else(|| repository.commit(tree, None), Ok)?;
        {
            let _alone = lock_registry(&repository)?;
            repository.run(
                &[
                    "worktree",
                    "add",
                    "--detach",
                    "--no-checkout",
                    &self.path.to_string_lossy(),
                    &head,
                ],
                &[],
            )?;
        }
        self.own_folder = Some(self.git().own_folder()?);
        let git = self.git();
        // git-crypt looks for its keys among the files of each worktree, not the shared ones.
        let keys = repository.own_folder()?.join("git-crypt");
        if keys.is_dir() {
            std::os::unix::fs::symlink(keys, git.own_folder()?.join("git-crypt"))?;
        }
        git.run(&["read-tree", "--reset", "-u", tree], &[])?;
        self.bring_in_uncommitted(&head)?;
        let mut watch = Watch::begin(git.clone(), self.notes(), git.write_tree()?)?;
        watch.include(&copy_included(&repository, &self.path)?)?;
        self.watch = Some(watch);
        Ok(())
    }

    fn watch(&mut self) -> Result<&mut Watch> {
        self.watch.as_mut().context("the worktree is not ready")
    }

    /// Makes all that is in it now a part of what tasks start from, and of no patch.
    pub(crate) fn furnish(&mut self) -> Result<()> {
        self.watch()?.furnish()
    }

    /// Leaves out of all patches the files that were made since the last capture.
    pub(crate) fn disown_new_files(&mut self) -> Result<()> {
        self.watch.as_mut().map_or(Ok(()), Watch::disown_new_files)
    }

    /// Puts back what earlier tasks had changed. From there on, what changes in it is a task's
    /// work. [`Self::relabel`] stores that.
    pub(crate) fn open(&mut self, patches: &[Vec<u8>]) -> Result<()> {
        let start = self.watch()?.tree.clone();
        let tree =
            self.put_on(start, patches).context("cannot put back the edits of earlier steps")?;
        self.refs = Refs::read(&self.git(), &[])?.with_settings(&self.watch()?.shared_folder());
        self.saved = Some(tree);
        Ok(())
    }

    /// Applies patches on top of what is saved, as a task's work. Nothing is written unless all fit.
    pub(crate) fn adopt(&mut self, patches: &[Vec<u8>]) -> Result<()> {
        self.put_on(self.saved()?, patches).map(drop)
    }

    /// The files are written whole, since the setup may have changed what a patch is about.
    fn put_on(&mut self, start: String, patches: &[Vec<u8>]) -> Result<String> {
        let git = self.git();
        if patches.is_empty() {
            return Ok(start);
        }
        let patched = git.with_tree(&start)?;
        for patch in patches {
            patched.run(&["apply", "--cached", "--whitespace=nowarn"], patch)?;
        }
        let tree = patched.write_tree()?;
        let (written, gone): (Vec<_>, Vec<_>) =
            git.differences(&start, &tree)?.into_iter().partition(|file| file.new.is_some());
        for Difference { path, .. } in gone.iter().filter(|file| is_direct(&self.path, &file.path))
        {
            files::remove_tree(&self.path.join(path))?;
            let mut folders = folders_above(path).into_iter().rev();
            let _ = folders.try_for_each(|folder| fs::remove_dir(self.path.join(folder)));
        }
        let [written, gone] =
            [&written, &gone].map(|files| files.iter().map(|file| bytes_of(&file.path)));
        patched.run_on(&["checkout-index", "--force"], written.clone())?;
        git.run_on(&["update-index", "--force-remove"], gone)?;
        git.run_on(&["update-index", "--add", "--replace"], written)?;
        // The watch must know them for a task's work before a check runs.
        self.capture().map(|_| tree)
    }

    pub(crate) fn head(&self) -> Option<Head> {
        Head::read(&self.git())
    }

    /// Moves the files that no patch holds, such as a build, to `place`.
    pub(crate) fn shelve(&mut self, place: &Path) -> Result<()> {
        let saved = self.saved()?;
        let paths = self.watch()?.outside(&saved)?;
        move_files(paths, &self.path, place)
    }

    /// Puts back what an earlier worktree had besides its patches. Returns what the user should know.
    pub(crate) fn take_over(
        &mut self,
        head: Option<&Head>,
        shelf: &Path,
    ) -> Result<Option<String>> {
        if shelf.is_dir() {
            take_down(shelf, &self.path, &self.git().files(&self.saved()?)?)?;
            self.disown_new_files()?;
        }
        head.map_or(Ok(None), |head| head.put_back(&self.git()))
    }

    /// A sparse checkout leaves out what is outside its cone, even the user's own new files.
    fn bring_in_uncommitted(&self, head: &str) -> Result<()> {
        let git = self.git();
        let mut missing = git.differences(head, &self.base.tree)?;
        missing.retain(|file| file.new.is_some() && file_at(&self.path, &file.path).is_none());
        let paths = || missing.iter().map(|file| bytes_of(&file.path));
        git.run_on(&["update-index", "--no-skip-worktree"], paths())?;
        git.run_on(&["checkout-index", "--force", "--index"], paths())
    }

    /// The user's `core.fileMode` is about their file system, and would hide a task's `chmod`.
    fn git(&self) -> Git {
        let git = Git::at(&self.base.repository).linked(&self.path, self.own_folder.as_deref());
        git.with_setting("core.fileMode=true")
    }

    /// Each worktree that has a state file in `folder`.
    pub(crate) fn left_in(folder: &Path) -> Result<impl Iterator<Item = Result<Self>>> {
        let states =
            files::list(folder)?.into_iter().filter(|path| files::has_extension(path, "json"));
        Ok(states.map(|path| {
            let damaged = || WorkspaceFault::DamagedLabel { path: path.clone() };
            serde_json::from_str(&files::read_text(&path, 16 * MIB)?).or_fault(damaged)
        }))
    }

    /// `saved` is a state that has become safe elsewhere.
    pub(crate) fn relabel(&mut self, label: Label, saved: Option<String>) -> Result<()> {
        (self.label, self.saved) = (label, saved.or(self.saved.take()));
        self.store()
    }

    pub(crate) fn leave_unsaved(&mut self) -> Result<()> {
        self.is_known_unsaved = true;
        self.store()
    }

    /// Moves its files to `place`, where they are no worktree any more.
    pub(crate) fn set_aside(&mut self, place: &Path) -> Result<Vec<String>> {
        fs::create_dir_all(place.parent().unwrap_or(place))?;
        fs::rename(&self.path, place).map_err(|error| files::write_error(place, &error))?;
        let _ = fs::remove_file(place.join(".git"));
        self.remove()
    }

    /// Whether a task may have worked in it.
    pub(crate) fn was_used(&self) -> bool {
        self.saved.is_some() && self.path.exists()
    }

    pub(crate) fn saved(&self) -> Result<String> {
        self.saved.clone().context("the worktree is not ready")
    }

    /// The tasks' work as a tree, committed or not.
    pub(crate) fn capture(&mut self) -> Result<String> {
        if !self.path.exists() {
            self.watch = None;
            return self.saved();
        }
        // Without this file, git would find some repository further up.
        ensure!(self.path.join(".git").is_file(), self.unsavable());
        match self.watch.as_mut().map(Watch::capture) {
            Some(Ok(Some(tree))) => Ok(tree),
            Some(Ok(None)) | None => self.capture_whole(),
            Some(Err(_)) => {
                // Git can pass over a folder that cannot be read. The watch has then lost track.
                self.watch = None;
                self.capture_whole()
            }
        }
    }

    fn unsavable(&self) -> WorkspaceFault {
        WorkspaceFault::Unsavable { worktree: self.path.clone() }
    }

    /// The same from a look at every file.
    fn capture_whole(&self) -> Result<String> {
        let git = self.git();
        let Present { tree, unborn, .. } = Present::read(&git).or_fault(|| self.unsavable())?;
        let (unowned, mut files) = (Watch::unowned(&self.notes()), git.files(&tree)?);
        let is_work = |path: &Path| !unowned.has(path, Stamp::at(&self.path.join(path)));
        ensure!(
            !git.submodules(&tree)?.chain(unborn).any(|path| self.has_work_in(&path, &is_work)),
            self.unsavable().caused_by(WorkspaceFault::WroteInSubmodule)
        );
        for Difference { path, old, .. } in git.differences(&self.saved()?, &tree)? {
            if !is_work(&path) {
                files.remove(&path);
                files.extend(old.map(|version| (path, version)));
            }
        }
        git.tree_of(&files)
    }

    /// The tasks' work as it was last saved.
    pub(crate) fn look(&mut self, detail: Detail) -> Result<Sight> {
        let start = self.watch.as_ref().map_or(&self.base.tree, |watch| &watch.tree);
        Sight::in_worktree(&Git::at(&self.base.repository), start, &self.saved()?, detail)
    }

    pub(crate) fn unsaved_changes(&mut self) -> Result<Option<Changes>> {
        let (saved, tree) = (self.saved()?, self.capture()?);
        (tree != saved).then(|| self.changes(&saved, &tree)).transpose()
    }

    pub(crate) fn changes(&self, from: &str, to: &str) -> Result<Changes> {
        let changes =
            Git::at(&self.base.repository).changes(from, to).or_fault(|| self.unsavable())?;
        ensure!(
            changes
                .differences
                .iter()
                .flat_map(|file| &file.new)
                .all(|file| file.mode != SUBMODULE),
            self.unsavable().caused_by(WorkspaceFault::NestedRepository)
        );
        Ok(changes)
    }

    /// Removes the worktree, and the branches made in it whose work is in its patches.
    /// Returns what the user should know about the rest.
    pub(crate) fn remove(&mut self) -> Result<Vec<String>> {
        let traces = self.close();
        self.delete(traces)
    }

    /// The same, except that it is put back to its start for another task if that can be done, in
    /// which case it [is kept](Self::is_kept). Nothing has changed in it since the last capture.
    pub(crate) fn vacate(&mut self) -> Result<Vec<String>> {
        let traces = self.close();
        if let Err(reason) = self.watch().and_then(Watch::reset) {
            tracing::debug!("the worktree cannot be used again: {reason:#}");
            return self.delete(traces);
        }
        let repository = Git::at(&self.base.repository);
        let _alone = traces.has_branches().then(|| lock_registry(&repository));
        Ok(traces.tidy(&repository))
    }

    pub(crate) fn is_kept(&self) -> bool {
        self.watch.is_some()
    }

    fn close(&mut self) -> Traces {
        // A crash from here on must not be read as the task deleting files.
        if self.saved.take().is_none() {
            return Traces::default();
        }
        let _ = self.store();
        let (repository, left_out) =
            (Git::at(&self.base.repository), self.watch.as_ref().map(Watch::left_out));
        let find = || Traces::find(&self.git(), &repository, &self.refs, left_out).ok();
        self.path.join(".git").is_file().then(find).flatten().unwrap_or_default()
    }

    fn delete(&mut self, traces: Traces) -> Result<Vec<String>> {
        self.watch = None;
        for folder in [&self.path, &self.notes()] {
            files::remove_tree(folder)
                .or_fault(|| WorkspaceFault::CannotRemove { path: folder.clone() })?;
        }
        // The repository may be gone.
        let repository = Git::at(&self.base.repository);
        let _alone = lock_registry(&repository);
        let _ = repository
            .run(&["worktree", "remove", "--force", "--force", &self.path.to_string_lossy()], &[]);
        let remarks = traces.tidy(&repository);
        files::remove(&self.state_file()).map(|_| remarks)
    }

    /// A patch holds only a pointer to a submodule, and none of its files.
    fn has_work_in(&self, submodule: &Path, is_work: &dyn Fn(&Path) -> bool) -> bool {
        let folder = self.path.join(submodule);
        let changed: Option<Vec<_>> = if repository::is_root(&folder) {
            let git = Git::at(&self.base.repository).nested(&folder);
            // Git itself would look into those inside it under their own configuration.
            let status = [
                "status",
                "--porcelain",
                "-z",
                "--no-renames",
                "--untracked-files=all",
                "--ignore-submodules=dirty",
            ];
            let has_work = |inner: PathBuf| {
                !folder.join(&inner).is_symlink()
                    && self.has_work_in(&submodule.join(inner), is_work)
            };
            if git.submodules("HEAD").is_ok_and(|mut inner| inner.any(has_work)) {
                return true;
            }
            git.run(&status, &[]).ok().map(|listing| {
                items(&listing).filter_map(|entry| entry.get(3..)).map(path_of).collect()
            })
        } else if folder.is_dir() {
            Survey::take(&folder).ok().map(|survey| survey.files().collect())
        } else {
            return false;
        };
        changed.is_none_or(|paths| paths.iter().any(|path| is_work(&submodule.join(path))))
    }

    fn notes(&self) -> PathBuf {
        self.path.with_extension("notes")
    }

    fn state_file(&self) -> PathBuf {
        self.path.with_extension("json")
    }

    fn store(&self) -> Result<()> {
        files::save(&self.state_file(), &serde_json::to_vec(self)?)
    }
}

/// Git reads the other worktrees' files while it adds or removes one, and fails on half-made ones.
/// The folder of objects is one that all worktrees share, and that no transaction locks.
fn lock_registry(repository: &Git) -> Result<File> {
    let objects = repository.text(&["rev-parse", "--git-path", "objects"])?;
    let lock = File::open(repository.folder.join(objects))?;
    crate::process::lock(&lock)?;
    Ok(lock)
}
