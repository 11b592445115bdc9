//! The records on disk: finding them, and telling whether their run is still going.

use std::borrow::Cow;
use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::entry::{Entry, GraphLine, Header, JOURNAL, VERSION};
use super::fault::StoreFault;
use super::folder::RunFolder;
use super::format_1;
use super::rewrite::write_journal;
use super::socket;
use super::stored::Place;
use crate::config::Home;
use crate::model::Graph;
use crate::support::fault::OrFault;
use crate::support::files;
use crate::support::json::read_own;
use crate::support::secrets::Secrets;

const MAX_HEADER_BYTES: u64 = 64 * 1024;
/// A listing holds a lock for an instant, which must not look like a live run.
const LOCK_TRIES: u32 = 5;

#[derive(Clone)]
pub(crate) struct Record {
    pub(crate) folder: PathBuf,
    pub(crate) header: Header,
}

type Lines = Box<dyn Iterator<Item = (Vec<u8>, Option<Place>)>>;

/// The sole right to append to a journal. The system takes it back when the process dies.
pub(crate) struct Lock(pub(super) File);

impl Record {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(JOURNAL);
        let mut line = String::new();
        let file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
        BufReader::new(file.take(MAX_HEADER_BYTES)).read_line(&mut line)?;
        let version = serde_json::from_str::<serde_json::Value>(&line)
            .ok()
            .and_then(|header| header["version"].as_u64());
        ensure!(version <= Some(VERSION.into()), StoreFault::NewerRecord { path });
        let header = serde_json::from_str(&line).ok().with_context(|| {
            format!("{} has no readable first line, so nothing was recorded", path.display())
        })?;
        Ok(Self { folder: folder.to_owned(), header })
    }

    /// The folder of every record, newest first.
    pub(crate) fn folders(home: &Home) -> Result<impl Iterator<Item = PathBuf>> {
        Ok(files::list(&home.runs())?.into_iter().rev().filter(|folder| folder.is_dir()))
    }

    /// The readable records of one project, newest first.
    pub(crate) fn of_project(home: &Home, root: &Path) -> Result<impl Iterator<Item = Self>> {
        let records = Self::folders(home)?.filter_map(|folder| Self::open(&folder).ok());
        Ok(records.filter(move |record| record.header.project == root))
    }

    pub(crate) fn means_latest(id: Option<&str>) -> bool {
        matches!(id, None | Some("latest" | "last"))
    }

    /// The run with this id, the project's latest with this label, or the one with this start or end of
    /// an id. `None` is the project's latest.
    pub(crate) fn find(home: &Home, root: &Path, id: Option<&str>) -> Result<Self> {
        let Some(id) = id.filter(|_| !Self::means_latest(id)) else {
            return Self::of_project(home, root)?.next().or_fault(|| StoreFault::NoRuns);
        };
        let is_whole_id = !id.contains('/') && home.runs().join(id).join(JOURNAL).exists();
        let is_labelled = |record: &Self| record.header.label.as_deref() == Some(id);
        if !is_whole_id && let Some(record) = Self::of_project(home, root)?.find(is_labelled) {
            return Ok(record);
        }
        let fits = |folder: &PathBuf| {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            !id.is_empty() && (name.starts_with(id) || name.ends_with(id))
        };
        match &Self::folders(home)?.filter(fits).collect::<Vec<_>>()[..] {
            [folder] => Self::open(folder),
            [] => bail!(StoreFault::UnknownRun { id: id.to_string() }),
            several => bail!(StoreFault::AmbiguousRun { count: several.len(), id: id.to_string() }),
        }
    }

    pub(super) fn journal(&self) -> PathBuf {
        self.folder.join(JOURNAL)
    }

    /// When its journal was last written to, if the file system says.
    pub(crate) fn last_written(&self) -> Option<Timestamp> {
        self.journal().metadata().ok()?.modified().ok()?.try_into().ok()
    }

    pub(crate) fn is_running(&self) -> bool {
        File::open(self.journal())
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub(crate) fn connect(&self) -> std::io::Result<UnixStream> {
        socket::connect(&self.folder)
    }

    /// Removes the socket of a run that was killed.
    pub(crate) fn tidy(&self) {
        if let Ok(journal) = File::open(self.journal())
            && journal.try_lock_shared().is_ok()
        {
            socket::remove(&self.folder);
        }
    }

    pub(crate) fn lock(&mut self) -> Result<Lock> {
        if self.header.version == VERSION {
            return self.lock_as_it_is();
        }
        // A journal that is to be written to is brought to the present format first.
        let _old = self.lock_as_it_is()?;
        self.header = Self::open(&self.folder)?.header;
        ensure!(self.header.version != VERSION, StoreFault::InUse { id: self.header.id.clone() });
        let file = format_1::migrate(&self.journal(), &self.header)?;
        self.header.version = VERSION;
        Ok(Lock(file))
    }

    fn lock_as_it_is(&self) -> Result<Lock> {
        let path = self.journal();
        let file = File::options()
            .read(true)
            .append(true)
            .open(&path)
            .map_err(|error| files::write_error(&path, &error))?;
        for _ in 0..LOCK_TRIES {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                // A file system without locks cannot tell, which is no reason to refuse.
                _ => return Ok(Lock(file)),
            }
        }
        bail!(StoreFault::StillRunning { id: self.header.id.clone() })
    }

    /// Puts another journal in the place of the one whose lock the caller holds, and returns its lock.
    /// The old one stays beside it.
    pub(crate) fn replace_journal(
        &self,
        graph: &Graph,
        entries: impl Iterator<Item = Entry>,
        secrets: &Secrets,
    ) -> Result<Lock> {
        let lines = [serde_json::to_vec(&GraphLine { graph })]
            .into_iter()
            .chain(entries.map(|it| serde_json::to_vec(&it)));
        let sealed = lines.map(|line| line.map(|line| secrets.seal_json(&line).unwrap_or(line)));
        let mut names =
            (1..u32::MAX).map(|number| self.folder.join(format!("journal-{number}.jsonl")));
        let replace = || {
            fs::copy(self.journal(), names.find(|path| !path.exists()).unwrap_or_default())?;
            write_journal(&self.journal(), &self.header, sealed.map(|line| Ok(line?)))
        };
        replace().map(Lock).map_err(|error| files::write_error(&self.journal(), &error))
    }

    /// Whether its run went on after the journal could no longer be written.
    pub(crate) fn has_gaps(&self) -> bool {
        self.header.gaps != 0
    }

    pub(crate) fn has_patches(&self) -> bool {
        self.folder.join("patches").exists()
    }

    pub(crate) fn files(&self, secrets: Secrets) -> RunFolder {
        RunFolder {
            id: self.header.id.clone(),
            path: Some(self.folder.clone()),
            secrets,
            keeps_raw: false,
        }
    }

    /// The lines after the header, in the present format, each with its place if it is stored so.
    /// With `is_growing`, a last line is left until it is whole, and more may follow their end.
    fn lines(&self, is_growing: bool) -> Result<Lines> {
        let path = self.journal();
        let unreadable = || format!("cannot read {}", path.display());
        tracing::debug!(?path, "reading");
        let file = Arc::new(File::open(&path).with_context(unreadable)?);
        let (mut reader, mut line) = (BufReader::new(Arc::clone(&file)), Vec::new());
        let mut lines = std::iter::from_fn(move || {
            reader.read_until(b'\n', &mut line).ok()?;
            let is_whole = line.pop_if(|last| *last == b'\n').is_some();
            (is_whole || (!is_growing && !line.is_empty())).then(|| std::mem::take(&mut line))
        });
        // Another command may have migrated the journal since its header was read.
        let first = lines.next().unwrap_or_default();
        let header: Header = serde_json::from_slice(&first).with_context(unreadable)?;
        if header.version != VERSION {
            return Ok(Box::new(format_1::translate(&header, lines).map(|line| (line, None))));
        }
        let mut offset = first.len() as u64 + 1;
        Ok(Box::new(lines.map(move |line| {
            let place = Place { file: Arc::clone(&file), offset, length: line.len() };
            offset += line.len() as u64 + 1;
            (line, Some(place))
        })))
    }

    /// `secrets` are put back where they were masked.
    pub(crate) fn graph(&self, secrets: &Secrets) -> Result<Graph> {
        let (line, _) = self.lines(false)?.next().unwrap_or_default();
        let line = read_own::<GraphLine<Graph>>(&secrets.unseal_json(&line));
        line.ok()
            .map(|line| line.graph)
            .filter(Graph::is_whole)
            .or_fault(|| StoreFault::DamagedGraph { path: self.journal() })
    }

    /// A line that cannot be read is skipped: it is torn, or from a later version.
    pub(crate) fn entries(
        &self,
        secrets: &Secrets,
    ) -> Result<impl Iterator<Item = (Entry, Option<Place>)>> {
        self.read_entries(secrets, false)
    }

    /// The same for a run that may go on: after their end, they can be asked for more.
    pub(crate) fn follow(
        &self,
        secrets: &Secrets,
    ) -> Result<impl Iterator<Item = (Entry, Option<Place>)>> {
        self.read_entries(secrets, true)
    }

    fn read_entries(
        &self,
        secrets: &Secrets,
        is_growing: bool,
    ) -> Result<impl Iterator<Item = (Entry, Option<Place>)>> {
        Ok(self.lines(is_growing)?.skip(1).filter_map(|(line, place)| {
            let unmasked = secrets.unseal_json(&line);
            let place = place.filter(|_| matches!(unmasked, Cow::Borrowed(_)));
            Some((read_own(&unmasked).ok()?, place))
        }))
    }

    /// A variable whose value stood in the run's tasks or answers, and is not among `secrets`.
    pub(crate) fn lost_variable(&self, secrets: &Secrets) -> Result<Option<String>> {
        let lost = |(line, _): (Vec<u8>, _)| {
            secrets.first_lost(std::str::from_utf8(&line).ok()?)?;
            let line: serde_json::Value = read_own(&line).ok()?;
            let specs = line["graph"]["specs"].as_array().into_iter().flatten();
            ["/graph/root", "/graph/nodes", "/graph/stdin", "/graph/context", "/result/output"]
                .into_iter()
                .filter_map(|pointer| line.pointer(pointer))
                .chain(
                    specs
                        .flat_map(|spec| ["cwd", "prompt", "check", "setup"].map(|key| &spec[key])),
                )
                .find_map(|part| secrets.first_lost(&part.to_string()))
        };
        Ok(self.lines(false)?.find_map(lost))
    }

    /// Bytes on disk below `folder`.
    pub(crate) fn size(folder: &Path) -> u64 {
        let size = |entry: fs::DirEntry| match entry.metadata() {
            Ok(metadata) if metadata.is_dir() => Self::size(&entry.path()),
            metadata => metadata.map_or(0, |metadata| metadata.len()),
        };
        fs::read_dir(folder).into_iter().flatten().flatten().map(size).sum()
    }
}
