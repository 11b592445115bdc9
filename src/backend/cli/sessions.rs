//! How a CLI's conversation is kept in a folder of ours, and handed to the CLI for a turn.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::shelf::{self, Loan, Shelf};
use crate::backend::interface::Assignment;
use crate::backend::stash::Stash;
use crate::backend::transcript::Transcript;
use crate::model::{SessionRef, Total};
use crate::process::Program;
use crate::support::files::{self, MIB};
use crate::support::text::is_plain_name;

pub(super) const MAX_HISTORY_BYTES: usize = 1024 * MIB;
const REMOVAL_PATIENCE: Duration = Duration::from_secs(5);

/// What the CLIs say of a conversation that they cannot open.
const NOT_FOUND: [&str; 7] = [
    "no conversation found",
    "no rollout found",
    "thread/resume failed",
    "error resuming session",
    "error importing session",
    "no session, task, or name matched",
    "session not found",
];

pub(crate) struct Sessions {
    /// The file with the history, in the conversation's folder. See [`shelf::find`].
    pub(super) history: &'static str,
    /// It holds this once the model has replied. Some CLIs would start blank on any other file.
    pub(super) reply_mark: &'static str,
    /// The CLI takes the id that it is given.
    pub(super) takes_id: bool,
    /// `None` if it writes straight into our folder.
    pub(super) shelf: Option<Shelf>,
    /// Makes the files fit for a turn in this directory.
    pub(super) prepare: fn(Kept<'_>, &Path) -> io::Result<()>,
    /// Reads the total that the CLI will go on from, where that may not be the last one reported.
    pub(super) total: fn(&Path) -> Option<Total>,
    /// A shell script that makes it work in the present directory. `$0` is the CLI, `$1` the
    /// conversation's folder and `$2` its id.
    pub(super) relocation: Option<&'static str>,
}

/// A conversation, as the command of its next turn needs it.
#[derive(Clone, Copy)]
pub(crate) struct Kept<'a> {
    pub(super) folder: &'a Path,
    /// Empty until the CLI has named it.
    pub(super) id: &'a str,
    /// `None` for a new one.
    pub(super) history: Option<&'a Path>,
}

impl Kept<'_> {
    /// For a command that is only shown, or that keeps its conversations by itself.
    pub(super) fn placeholder() -> Self {
        Self { folder: Path::new("<record>"), id: "<id>", history: None }
    }
}

impl Sessions {
    pub(super) const PLAIN: Self = Self {
        history: "",
        reply_mark: "",
        takes_id: false,
        shelf: None,
        prepare: |_, _| Ok(()),
        total: |_| None,
        relocation: None,
    };

    fn history_in(&self, folder: &Path, id: &str) -> Option<PathBuf> {
        shelf::find(folder, self.history, id).pop()
    }

    pub(super) fn are_in(&self, stash: &Stash<'_>) -> bool {
        let id = stash.reference().id.clone().unwrap_or_default();
        let history = stash.source().and_then(|folder| self.history_in(&folder, &id));
        let content = history.and_then(|path| files::read_bytes(&path, MAX_HISTORY_BYTES).ok());
        content.is_some_and(|content| {
            !content.is_empty()
                && memchr::memmem::find(&content, self.reply_mark.as_bytes()).is_some()
        })
    }
}

pub(super) fn is_not_found(error: &str) -> bool {
    let error = error.to_lowercase();
    NOT_FOUND.iter().any(|words| error.contains(words))
}

/// A conversation for the length of one turn.
pub(super) struct Visit<'a> {
    sessions: &'a Sessions,
    assignment: Assignment<'a>,
    folder: PathBuf,
    id: String,
    history: Option<PathBuf>,
    loan: Option<Loan>,
}

impl<'a> Visit<'a> {
    pub(super) fn begin(sessions: &'a Sessions, assignment: Assignment<'a>) -> io::Result<Self> {
        let Assignment { stash, scope, cwd, feed, .. } = assignment;
        let SessionRef { id, totals, .. } = stash.reference().clone();
        let (folder, id) = (stash.folder(scope)?, id.unwrap_or_default());
        let history = stash.goes_on.get().then(|| sessions.history_in(&folder, &id)).flatten();
        if stash.goes_on.get() && history.is_none() {
            return Err(io::Error::other("the conversation's file is gone"));
        }
        let stored = history.as_deref().and_then(sessions.total);
        feed.read().meter.earlier_totals = stored.map_or(totals, |total| vec![total]);

        let mut visit = Self { sessions, assignment, folder, id, history, loan: None };
        (sessions.prepare)(visit.kept(), cwd)?;
        let place = sessions.shelf.as_ref().and_then(|shelf| shelf.place);
        match (visit.stored(), place.zip(visit.root())) {
            (Some(stored), Some((place, root))) => {
                let name = shelf::name_of(&stored);
                let id = shelf::lend(&stored, &root.join(place(&name)), &visit.id)?;
                visit.name(id);
            }
            (Some(_), None) if sessions.takes_id => visit.name(visit.id.clone()),
            (None, _) if sessions.takes_id => visit.name(shelf::new_id()),
            _ => {}
        }
        Ok(visit)
    }

    pub(super) fn kept(&self) -> Kept<'_> {
        Kept { folder: &self.folder, id: &self.id, history: self.history.as_deref() }
    }

    /// The script that has to run first, if the conversation is from another directory.
    pub(super) fn relocation(&self) -> Option<&'static str> {
        let Assignment { stash, cwd, .. } = self.assignment;
        self.sessions.relocation.filter(|_| self.history.is_some() && stash.reference().cwd != cwd)
    }

    /// The history's file, or the folder that it is in below the conversation's own.
    fn stored(&self) -> Option<PathBuf> {
        let inside = self.history.as_ref()?.strip_prefix(&self.folder).ok()?;
        Some(self.folder.join(inside.iter().next()?))
    }

    fn root(&self) -> Option<PathBuf> {
        Some(self.assignment.cwd.join((self.sessions.shelf.as_ref()?.root)()?))
    }

    /// Keeps what the stream has told of the conversation, since a kill may come before its end.
    pub(super) fn take_note(&mut self, transcript: &mut Transcript) {
        if let Some(id) = transcript.session_id.take() {
            self.name(id);
        }
        let (stash, totals) = (self.assignment.stash, &transcript.meter.totals);
        if !totals.is_empty() && stash.reference().totals != *totals {
            stash.update(|reference| reference.totals.clone_from(totals));
        }
    }

    /// Takes the id under which the CLI keeps the conversation in this turn.
    fn name(&mut self, id: String) {
        // It goes into commands and patterns.
        let is_sound = is_plain_name(&id) && (16..100).contains(&id.len()) && !id.starts_with('-');
        if !is_sound || self.loan.is_some() {
            return;
        }
        let Assignment { stash, home, .. } = self.assignment;
        let shelf = self.sessions.shelf.as_ref().zip(self.root());
        self.loan = shelf.map(|(shelf, root)| Loan::open(shelf, root, &id, &self.folder, home));
        if self.id != id {
            stash.update(|reference| reference.id = Some(id.clone()));
            self.id = id;
        }
    }

    /// Says whether the CLI has removed the session itself.
    async fn have_it_removed(&self) -> bool {
        let Assignment { route, scope, .. } = self.assignment;
        let removal = self.sessions.shelf.as_ref().map(|shelf| shelf.removal).unwrap_or_default();
        if removal.is_empty() {
            return false;
        }
        // Away from the project, whose files it would otherwise read.
        let arguments = [removal, &[&self.id]].concat();
        let program = Program::new(&route.program, &arguments, Path::new("/"));
        tokio::select! {
            ended = scope.capture(program, &[], 0) => ended.exit.success(),
            () = scope.sleep(REMOVAL_PATIENCE) => false,
        }
    }

    /// The CLI has ended.
    pub(super) async fn end(mut self) -> io::Result<()> {
        let feed = self.assignment.feed;
        self.take_note(&mut feed.read());
        let Some(loan) = &self.loan else { return Ok(()) };
        let fetched = loan.fetch()?;
        if !fetched.is_empty() && !Box::pin(self.have_it_removed()).await {
            shelf::remove(&fetched)?;
        }
        // Under a new id, the CLI has written all of it anew.
        let now = self.sessions.history_in(&self.folder, &self.id);
        let outdated = self.stored().filter(|_| now.is_some() && now != self.history);
        outdated.map_or(Ok(()), |outdated| files::remove_tree(&outdated))
    }
}
