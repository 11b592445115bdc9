//! Writes a run's journal. If that fails the run goes on, and its results are kept elsewhere.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::annals::Annals;
use super::entry::{Entry, GraphLine, Header, JOURNAL, VERSION};
use super::folder::RunFolder;
use super::record::{Lock, Record};
use super::socket::Socket;
use super::stored::Place;
use crate::config::Home;
use crate::model::Graph;

/// A write survives the death of the process at once. This bounds what a power cut can take.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// Smaller runs keep their results in memory rather than pay for a temporary file.
const RESULTS_KEPT_IN_MEMORY: usize = 16;
/// With less, a resume would leave gaps in a record that is whole.
const LEAST_ROOM: usize = 64 * 1024;
/// How a header begins, up to the digit that marks a journal with gaps.
const BEFORE_GAPS: &str = r#"{"type":"run","version":2,"gaps":"#;

pub(crate) struct Journal {
    pub(crate) folder: RunFolder,
    /// Its lock is held for as long as it is open, even after a write has failed.
    file: Option<Appender>,
    /// Takes the results that the journal cannot.
    spool: Option<Appender>,
    /// Takes every line of a run that has no record, if a report is to read them.
    copy: Option<Appender>,
    unjournaled: usize,
    holds: bool,
    synced: Instant,
    problem: Option<String>,
    /// Until the engine takes it.
    pub(crate) socket: Option<Socket>,
}

struct Appender {
    file: Arc<File>,
    length: u64,
    /// Lines that go out with the next write.
    held: Vec<u8>,
    is_broken: bool,
}

impl Appender {
    fn new(file: File, length: u64) -> Self {
        Self { file: Arc::new(file), length, held: Vec::new(), is_broken: false }
    }

    /// A write has only whole lines, so that a kill can tear only the last.
    fn append(&mut self, line: Vec<u8>) -> io::Result<Place> {
        let place = self.hold(line);
        self.flush().map(|()| place)
    }

    fn hold(&mut self, mut line: Vec<u8>) -> Place {
        line.push(b'\n');
        let place = Place { file: Arc::clone(&self.file), offset: self.length, length: line.len() };
        self.length += line.len() as u64;
        if self.held.is_empty() {
            self.held = line;
        } else {
            self.held.extend(line);
        }
        place
    }

    fn flush(&mut self) -> io::Result<()> {
        let lines = std::mem::take(&mut self.held);
        (&*self.file).write_all(&lines).inspect_err(|_| self.is_broken = true)
    }
}

impl Journal {
    /// One that writes no record.
    pub(crate) fn off(folder: RunFolder) -> Self {
        Self {
            folder,
            file: None,
            spool: None,
            copy: None,
            unjournaled: 0,
            holds: false,
            synced: Instant::now(),
            problem: None,
            socket: None,
        }
    }

    pub(crate) fn create(home: &Home, graph: &Graph, mut folder: RunFolder) -> Self {
        folder.path = Some(home.runs().join(&folder.id));
        let mut journal = Self::off(folder);
        if let Err(error) = journal.begin(graph) {
            journal.fail(&error);
        }
        journal
    }

    fn begin(&mut self, graph: &Graph) -> io::Result<()> {
        let file = self.folder.create(JOURNAL)?;
        let _ = file.lock();
        let header = Header {
            version: VERSION,
            gaps: 0,
            id: self.folder.id.clone(),
            started: Timestamp::now(),
            project: graph.root.clone(),
            mode: graph.mode,
            label: graph.label.as_deref().map(|label| self.folder.secrets.mask(label)),
        };
        let file = self.file.insert(Appender::new(file, 0));
        let graph = serde_json::to_vec(&GraphLine { graph })?;
        let graph = self.folder.secrets.seal_json(&graph).unwrap_or(graph);
        file.append([serde_json::to_vec(&header)?, graph].join(&b'\n')).map(drop)
    }

    pub(crate) fn reopen(Lock(file): Lock, folder: RunFolder) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let mut last = [b'\n'];
        file.read_at(&mut last, length.saturating_sub(1))?;
        let mut file = Appender::new(file, length);
        if last != [b'\n'] {
            file.append(Vec::new())?;
        }
        Ok(Self { file: Some(file), ..Self::off(folder) })
    }

    /// Sees to it that [`Self::annals`] has the entries from here on, even without a record.
    pub(crate) fn keep_annals(&mut self) {
        let file = (!self.is_recording()).then(tempfile::tempfile).and_then(Result::ok);
        self.copy = file.map(|file| Appender::new(file, 0));
    }

    pub(crate) fn annals(&self) -> Option<Annals> {
        let recorded = || Record::open(self.folder.path.as_ref()?).ok().map(Annals::Record);
        self.copy.as_ref().map(|copy| Annals::Copy(Arc::clone(&copy.file))).or_else(recorded)
    }

    /// Opens the way by which other commands reach the run.
    pub(crate) fn listen(&mut self) -> io::Result<()> {
        let folder = self.folder.path.as_ref().filter(|_| self.is_recording());
        let unrecorded = || io::Error::other(self.problem.clone().unwrap_or_default());
        self.socket = Some(Socket::open(folder.ok_or_else(unrecorded)?)?);
        Ok(())
    }

    /// Fails if the disk is full, and leaves the journal as it was.
    pub(crate) fn try_room(&self) -> io::Result<()> {
        let Some(Appender { file, length, .. }) = &self.file else { return Ok(()) };
        // Should this process die meanwhile, the spaces read as a torn line.
        let written = (&**file).write_all(&vec![b' '; LEAST_ROOM]);
        file.set_len(*length).and(written)
    }

    /// Gives up the lock, which results that are still to be read back would keep.
    pub(crate) fn close(self) {
        let _ = self.file.map(|file| file.file.unlock());
    }

    pub(crate) fn is_recording(&self) -> bool {
        self.file.as_ref().is_some_and(|file| !file.is_broken)
    }

    /// Why recording stopped. It is returned once.
    pub(crate) fn take_problem(&mut self) -> Option<String> {
        self.problem.take()
    }

    /// Returns where an entry with a result can be read back, if anywhere. While the journal
    /// [holds](Self::hold) lines, one without a result is not yet written.
    pub(crate) fn append(&mut self, entry: &Entry) -> Option<Place> {
        let has_result = entry.fact.result().is_some();
        let json = (has_result || self.is_recording() || self.copy.is_some())
            .then(|| serde_json::to_vec(entry).ok())??;
        let sealed = self.folder.secrets.seal_json(&json);
        let (is_exact, line) = (sealed.is_none(), sealed.unwrap_or(json));
        let _ = self.copy.as_mut().map(|copy| copy.append(line.clone()));
        let is_held = self.holds && !has_result;
        let write =
            |file: &mut Appender| if is_held { Ok(file.hold(line)) } else { file.append(line) };
        let written = self.file.as_mut().filter(|file| !file.is_broken).map(write);
        let place = written.and_then(|written| written.inspect_err(|error| self.fail(error)).ok());
        if !has_result {
            return None;
        }
        self.sync_soon();
        place.filter(|_| is_exact).or_else(|| self.spool(entry))
    }

    /// Lets the entries of one moment share a write, until the next [`Self::flush`].
    pub(crate) fn hold(&mut self) {
        self.holds = true;
    }

    pub(crate) fn flush(&mut self) {
        self.holds = false;
        if let Some(Err(error)) =
            self.file.as_mut().filter(|file| !file.is_broken).map(Appender::flush)
        {
            self.fail(&error);
        }
    }

    fn spool(&mut self, entry: &Entry) -> Option<Place> {
        self.unjournaled += 1;
        if self.unjournaled == RESULTS_KEPT_IN_MEMORY + 1 {
            self.spool = tempfile::tempfile().ok().map(|file| Appender::new(file, 0));
        }
        let spool = self.spool.as_mut().filter(|spool| !spool.is_broken)?;
        spool.append(serde_json::to_vec(entry).ok()?).ok()
    }

    /// Says whether every line so far is safe on disk.
    pub(crate) fn sync(&self) -> bool {
        self.file.as_ref().is_some_and(|file| !file.is_broken && file.file.sync_data().is_ok())
    }

    fn sync_soon(&mut self) {
        if let Some(file) = self.file.as_ref().filter(|_| self.synced.elapsed() >= SYNC_INTERVAL) {
            self.synced = Instant::now();
            let file = Arc::clone(&file.file);
            let _ = std::thread::Builder::new().spawn(move || file.sync_data());
        }
    }

    fn fail(&mut self, error: &io::Error) {
        let path = self.folder.path_of(JOURNAL);
        // A file that is open for appending cannot be written in place.
        let _ = (File::options().write(true).open(&path))
            .and_then(|file| file.write_all_at(b"1", BEFORE_GAPS.len() as u64));
        self.problem = Some(format!(
            "cannot write the run record in {}: {error}. Set SUBAGENT_HOME to a writable folder",
            path.parent().unwrap_or(&path).display()
        ));
    }
}
