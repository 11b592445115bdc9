//! The files beside a run's journal: patches and raw streams.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::entry::Patch;
use super::fault::StoreFault;
use super::raw::RawStream;
use crate::config::Home;
use crate::model::Key;
use crate::support::files;
use crate::support::secrets::{Secrets, origin_of};
use crate::support::text::slug;
use crate::workspace::Changes;

const CONVERSATIONS: &str = "conversations";

#[derive(Clone)]
pub(crate) struct RunFolder {
    pub(crate) id: String,
    /// `None` if the run is not recorded.
    pub(super) path: Option<PathBuf>,
    pub(crate) secrets: Secrets,
    pub(crate) keeps_raw: bool,
}

impl RunFolder {
    /// A new id, and no folder yet.
    pub(crate) fn new(secrets: Secrets) -> Self {
        // Ids sort by time, down to the millisecond.
        let now = Timestamp::now();
        let random: String = std::iter::repeat_with(|| fastrand::digit(36)).take(4).collect();
        let id =
            format!("{}-{:03}{random}", now.strftime("%Y%m%d-%H%M%S"), now.subsec_millisecond());
        Self { id, path: None, secrets, keeps_raw: false }
    }

    pub(crate) fn path_of(&self, name: &str) -> PathBuf {
        self.path.as_deref().unwrap_or(Path::new("")).join(name)
    }

    pub(crate) fn conversations(&self) -> PathBuf {
        self.path_of(CONVERSATIONS)
    }

    pub(crate) fn conversations_of(home: &Home, run: &str) -> PathBuf {
        home.runs().join(run).join(CONVERSATIONS)
    }

    pub(super) fn create(&self, name: &str) -> io::Result<File> {
        if self.path.is_none() {
            return Err(io::Error::other("the run is not being recorded"));
        }
        let path = self.path_of(name);
        files::create_private_folder(path.parent().unwrap_or(&path))?;
        File::options().read(true).append(true).create_new(true).mode(0o600).open(path)
    }

    pub(crate) fn raw(&self, task: &str, attempt: u32, stream: &str) -> Option<RawStream> {
        let mut names = (0..100)
            .map(|copy| format!("raw/{}{}.{attempt}.{stream}", slug(task), "_".repeat(copy)));
        let file = self.keeps_raw.then(|| names.find_map(|name| self.create(&name).ok()))??;
        Some(RawStream::new(file, self.secrets.clone()))
    }

    /// Makes a patch's file durable. It counts once a line of the journal names it.
    pub(crate) fn write_patch(
        &self,
        (by, task): (Key, &str),
        on: Option<String>,
        changes: Changes,
    ) -> io::Result<Patch> {
        let file = format!("patches/{}-{:08x}.patch", slug(task), fastrand::u32(..));
        let (mut out, sealed) = (self.create(&file)?, self.secrets.seal(&changes.patch));
        out.write_all(&sealed)?;
        out.sync_all()?;
        let masks = self.secrets.masks_in(&sealed);
        Ok(Patch { file, on, by, changes: changes.files, masks, from_run: None })
    }

    /// Copies in a patch of the run that this one replies to, so that either can be pruned alone.
    pub(crate) fn inherit(&self, parent: &Self, patch: &Patch) -> Result<Patch> {
        let mut out = self.create(&patch.file)?;
        out.write_all(&parent.sealed_patch(patch)?)?;
        out.sync_all()?;
        let from_run = patch.from_run.clone().or_else(|| Some(parent.id.clone()));
        Ok(Patch { by: Key { node: 0, element: 0 }, from_run, ..patch.clone() })
    }

    /// With a mask for every key.
    pub(crate) fn sealed_patch(&self, patch: &Patch) -> Result<Vec<u8>> {
        let path = self.path_of(&patch.file);
        std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    /// The patch as the task made it.
    pub(crate) fn read_patch(&self, patch: &Patch) -> Result<Vec<u8>> {
        if let Some(mask) = patch.masks.iter().find(|mask| !self.secrets.has_mask(mask)) {
            bail!(StoreFault::KeyInPatch {
                file: patch.file.clone(),
                variable: origin_of(mask).to_string(),
                mask: mask.clone()
            });
        }
        Ok(self.secrets.unseal(&self.sealed_patch(patch)?).into_owned())
    }

    /// The patch to show, and the masks that are still in it. A key that the task brought in stays
    /// masked. One that was in the user's file already does not, or the patch would not fit there.
    pub(crate) fn shown_patch<'a>(&self, patch: &'a Patch) -> Result<(Vec<u8>, Vec<&'a str>)> {
        let sealed = self.sealed_patch(patch)?;
        let old_lines =
            sealed.split_inclusive(|byte| *byte == b'\n').filter(|line| line[0] != b'+');
        let revealed = self.secrets.revealed_by(&old_lines.collect::<Vec<_>>().concat());
        let left = patch.masks.iter().map(String::as_str).filter(|mask| !revealed.has_mask(mask));
        Ok((revealed.unseal(&sealed).into_owned(), left.collect()))
    }
}
