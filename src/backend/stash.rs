//! Where a task's conversation is kept between its turns.

use std::any::Any;
use std::cell::{Cell, OnceCell, Ref, RefCell};
use std::io;
use std::path::{Path, PathBuf};

use crate::model::SessionRef;
use crate::process::Scope;
use crate::support::files;
use crate::support::secrets::Secrets;

/// A conversation is a folder that only its backend reads. A fork is a copy of that folder.
pub(crate) struct Stash<'a> {
    /// The record's folder of conversations. `None` if the run is not recorded.
    recorded_in: Option<&'a Path>,
    /// Stands in for that, for a program that needs files.
    scratch: OnceCell<PathBuf>,
    pub(super) secrets: &'a Secrets,
    reference: RefCell<SessionRef>,
    has_changed: Cell<bool>,
    /// The folder that it is a fork of, until its own has been filled.
    pub(super) original: RefCell<Option<PathBuf>>,
    /// The next turn goes on from what is there.
    pub(crate) goes_on: Cell<bool>,
    /// What a backend in this process remembers of it.
    pub(super) memory: RefCell<Option<Box<dyn Any>>>,
}

impl<'a> Stash<'a> {
    pub(crate) fn new(recorded_in: Option<&'a Path>, secrets: &'a Secrets) -> Self {
        Self {
            recorded_in,
            scratch: OnceCell::new(),
            secrets,
            reference: RefCell::default(),
            has_changed: Cell::default(),
            original: RefCell::default(),
            goes_on: Cell::default(),
            memory: RefCell::default(),
        }
    }

    /// Turns to a conversation that has nothing in it yet.
    pub(crate) fn begin(&self, reference: SessionRef) {
        self.take_up(reference, None);
        self.goes_on.set(false);
    }

    /// Turns to one that has, in its own folder or in that of its `original`.
    pub(crate) fn take_up(&self, reference: SessionRef, original: Option<PathBuf>) {
        if self.reference.borrow().name != reference.name {
            self.memory.take();
        }
        self.update(|own| *own = reference);
        self.original.replace(original);
        self.goes_on.set(true);
    }

    pub(super) fn reference(&self) -> Ref<'_, SessionRef> {
        self.reference.borrow()
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut SessionRef)) {
        change(&mut self.reference.borrow_mut());
        self.has_changed.set(true);
    }

    /// Notes that the conversation now works in `cwd`.
    pub(super) fn arrive(&self, cwd: &Path) {
        if self.reference().cwd != cwd {
            self.update(|reference| cwd.clone_into(&mut reference.cwd));
        }
    }

    /// The reference, if it differs from the one that was last taken.
    pub(crate) fn take_change(&self) -> Option<SessionRef> {
        self.has_changed.take().then(|| self.reference().clone())
    }

    /// Its folder in the record, which need not exist yet.
    pub(super) fn recorded(&self) -> Option<PathBuf> {
        Some(self.recorded_in?.join(&self.reference().name))
    }

    /// The folder that holds what has been said so far.
    pub(super) fn source(&self) -> Option<PathBuf> {
        let in_scratch = || Some(self.scratch.get()?.join(&self.reference().name));
        self.original.borrow().clone().or_else(|| self.recorded()).or_else(in_scratch)
    }

    /// Its own folder for a program to work in, with the files of its original.
    pub(super) fn folder(&self, scope: &Scope<'_>) -> io::Result<PathBuf> {
        let folder = if let Some(folder) = self.recorded() {
            folder
        } else {
            let (scratch, name) = (scope.scratch()?, &self.reference().name);
            self.scratch.get_or_init(|| scratch.join(name)).join(name)
        };
        if let Some(original) = self.original.take() {
            files::create_private_folder(folder.parent().unwrap_or(&folder))?;
            files::copy_tree(&original, &folder, &|_, content| Some(content))?;
        }
        Ok(folder)
    }
}

impl Drop for Stash<'_> {
    fn drop(&mut self) {
        let _ = self.scratch.get().map(|scratch| files::remove_tree(scratch));
    }
}
