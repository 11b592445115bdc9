//! New content for some files, which can be put on disk or made into a patch.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};

use super::git::Git;
use super::present::file_at;
use super::transaction::{self, Content, Mode, Transaction};
use super::tree::{Changes, bytes_of, path_of};
use crate::support::text::digest;
use crate::support::{files, repository};

#[derive(Clone)]
pub(crate) enum Body {
    File(Vec<u8>),
    /// A file that only its owner may read.
    Private(Vec<u8>),
    Program(Vec<u8>),
    /// With its target.
    Link(Vec<u8>),
}

impl Body {
    /// `None` where there is neither a file nor a link.
    pub(crate) fn read(root: &Path, path: &Path, limit: usize) -> io::Result<Option<Self>> {
        let Some(file) = file_at(root, path) else { return Ok(None) };
        if file.is_symlink() {
            return Ok(Some(Self::Link(bytes_of(&fs::read_link(root.join(path))?).to_vec())));
        }
        let bytes = files::read_bytes(&root.join(path), limit)?;
        Ok(Some(match file.mode() & 0o177 {
            0 => Self::Private(bytes),
            1..0o100 => Self::File(bytes),
            _ => Self::Program(bytes),
        }))
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        let (Self::File(bytes) | Self::Private(bytes) | Self::Program(bytes) | Self::Link(bytes)) =
            self;
        bytes
    }

    /// A file that it replaces passes its permissions on.
    fn content(&self, replaced: Option<u32>) -> Content {
        let mode = match (self, replaced) {
            (Self::Link(target), _) => return Content::Link(path_of(target)),
            (Self::File(_), None) => Mode::AtMost(0o666),
            (Self::Program(_), None) => Mode::AtMost(0o777),
            (Self::Private(_), None) => Mode::AtMost(0o600),
            (Self::File(_) | Self::Private(_), Some(mode)) => Mode::Exactly(mode & 0o666),
            (Self::Program(_), Some(mode)) if mode & 0o100 != 0 => Mode::Exactly(mode & 0o777),
            (Self::Program(_), Some(mode)) => Mode::Exactly(mode & 0o666 | (mode & 0o444) >> 2),
        };
        Content::File { bytes: self.bytes().to_vec(), mode }
    }
}

/// By path from the root, which none can leave. `None` removes the file.
#[derive(Clone, Default)]
pub(crate) struct Edits(BTreeMap<PathBuf, Option<Body>>);

impl Edits {
    /// `None` if a path leads out of the root, into git's own files, or through another new file.
    pub(crate) fn new(files: BTreeMap<PathBuf, Option<Body>>) -> Option<Self> {
        let is_plain = |part: Component<'_>| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
        let is_sound = |(path, body): (&PathBuf, &Option<Body>)| {
            let mut above = path.ancestors().skip(1);
            path.file_name().is_some()
                && path.components().all(is_plain)
                && (body.is_none() || !above.any(|it| matches!(files.get(it), Some(Some(_)))))
        };
        files.iter().all(is_sound).then_some(Self(files))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Makes all of them or none, if `is_due` still holds once nobody else may. Returns those that
    /// take them back. Outside a repository, the transaction has its log in `logs`.
    pub(crate) fn make(&self, root: &Path, logs: &Path, is_due: &dyn Fn() -> bool) -> Result<Self> {
        let transaction = if repository::is_root(root) {
            Transaction::begin(&Git::at(root))?
        } else {
            let folder = logs.join(digest(bytes_of(root)));
            files::create_private_folder(&folder)?;
            Transaction::begin_in(root.to_owned(), folder)?
        };
        ensure!(is_due(), "the files have just changed");
        let (mut changes, mut before) = (transaction::Changes::default(), Self::default());
        for (path, body) in &self.0 {
            before.0.insert(path.clone(), Body::read(root, path, usize::MAX >> 1)?);
            let mode = file_at(root, path).filter(fs::Metadata::is_file).map(|file| file.mode());
            changes.files.insert(path.clone(), body.as_ref().map(|body| body.content(mode)));
        }
        transaction.commit(&changes, &|| Ok(())).map(|()| before)
    }

    /// The git tree that they make of `tree`, and the patch that leads there. No file is checked out.
    pub(crate) fn on_tree(&self, repository: &Path, tree: &str) -> Result<(String, Changes)> {
        let repository = Git::at(repository);
        let git = repository.with_attributes_of(tree)?.with_setting("core.fileMode=true");
        let (written, gone): (Vec<_>, Vec<_>) = self.0.iter().partition(|(_, it)| it.is_some());
        for (path, body) in self.0.iter().filter_map(|(path, body)| Some((path, body.as_ref()?))) {
            let place = git.folder.join(path);
            fs::create_dir_all(place.parent().unwrap_or(&place))?;
            transaction::stage(&place, &body.content(None), None)?;
        }
        let [written, gone] = [written, gone].map(|it| it.into_iter().map(|it| bytes_of(it.0)));
        git.run_on(&["update-index", "--force-remove"], gone)?;
        git.run_on(&["update-index", "--add", "--replace"], written)?;
        let edited = git.write_tree()?;
        let changes = repository.changes(tree, &edited)?;
        Ok((edited, changes))
    }
}
