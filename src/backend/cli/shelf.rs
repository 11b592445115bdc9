//! A CLI's own folder of sessions, where a conversation is only for as long as the CLI runs.
//!
//! Such a stay is a loan, with a note that is locked while it lasts. So the next command can fetch
//! what a killed run has left there.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::Home;
use crate::support::files::{self, MIB};
use crate::support::text::{head, replace_bytes, variable, wildcard_match};

/// The keepers of a run that was killed just now need this long to end its CLIs.
const LAST_WRITES: Duration = Duration::from_millis(400);

/// Holds a CLI's long tool outputs in a conversation's folder, at their places below the CLI's.
const OUTPUTS: &str = "outputs";

pub(super) struct Shelf {
    /// The CLI's folder, by the variables.
    pub(super) root: fn() -> Option<PathBuf>,
    /// One conversation below that. See [`find`].
    pub(super) pattern: &'static str,
    /// Its folders of long tool outputs, which the history names by their whole path.
    pub(super) outputs: Option<&'static str>,
    /// Where a file of that name must be for the CLI to go on. `None` if it takes any path.
    pub(super) place: Option<fn(&str) -> PathBuf>,
    /// The arguments that, with an id, remove a session together with the copies in its databases.
    pub(super) removal: &'static [&'static str],
}

/// The folder that `name` holds, or else `in_home`.
pub(super) fn folder_of(name: &str, in_home: &str) -> Option<PathBuf> {
    variable(name).map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(in_home)))
}

/// A random UUID.
pub(super) fn new_id() -> String {
    let digits = format!("{:032x}", fastrand::u128(..));
    let part = |from: usize, to: usize| &digits[from..to];
    format!("{}-{}-4{}-8{}-{}", part(0, 8), part(8, 12), part(13, 16), part(17, 20), part(20, 32))
}

/// The paths below `root` that fit a pattern, which has `*`, `{id}`, and `{short}` for its start.
pub(super) fn find(root: &Path, pattern: &str, id: &str) -> Vec<PathBuf> {
    let mut found = vec![root.to_owned()];
    for part in pattern.replace("{id}", id).replace("{short}", head(id, 8)).split('/') {
        let below = |folder: &PathBuf| {
            if !part.contains('*') {
                return vec![folder.join(part)];
            }
            let mut paths = files::list(folder).unwrap_or_default();
            paths.retain(|path| wildcard_match(part, &name_of(path)));
            paths
        };
        found = found.iter().flat_map(below).collect();
    }
    // A session of the user's own could have an id with the same start.
    let names_id = |path: &Path| {
        let mut start = Vec::new();
        let _ = File::open(path).and_then(|file| file.take(1024).read_to_end(&mut start));
        String::from_utf8_lossy(&start).contains(id)
    };
    found.retain(|path| path.exists() && (!pattern.contains("{short}") || names_id(path)));
    found
}

pub(super) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Puts a copy of `stored` in `folder`, and returns its id there. That is a new one only if a fork
/// is at work under the same, since a provider may find its cache by the id.
pub(super) fn lend(stored: &Path, folder: &Path, id: &str) -> io::Result<String> {
    files::create_private_folder(folder)?;
    let copy_as = |new: String| {
        let copy = |path: &Path, content: Vec<u8>| {
            let renamed = || replace_bytes(content.into(), id, &new).into_owned();
            (!files::has_extension(path, "lock")).then(renamed)
        };
        files::copy_tree(stored, &folder.join(name_of(stored).replace(id, &new)), &copy)?;
        io::Result::Ok(new)
    };
    match copy_as(id.to_owned()) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => copy_as(new_id()),
        copied => copied,
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Loan {
    root: PathBuf,
    pattern: String,
    outputs: Vec<String>,
    id: String,
    /// The conversation's own folder.
    folder: PathBuf,
    /// Without this folder, the record or the scratch space is gone, and nothing is to be kept.
    owner: PathBuf,
    #[serde(skip)]
    note: Option<tempfile::NamedTempFile>,
}

impl Loan {
    pub(super) fn open(shelf: &Shelf, root: PathBuf, id: &str, folder: &Path, home: &Home) -> Self {
        let kept = folder.join(OUTPUTS);
        let earlier = shelf.outputs.into_iter().flat_map(|pattern| find(&kept, pattern, "*"));
        let earlier =
            earlier.filter_map(|path| Some(path.strip_prefix(&kept).ok()?.to_str()?.to_owned()));
        let mut loan = Self {
            root,
            pattern: shelf.pattern.to_owned(),
            outputs: earlier.chain(shelf.outputs.map(str::to_owned)).collect(),
            id: id.to_owned(),
            folder: folder.to_owned(),
            owner: folder.ancestors().nth(2).unwrap_or(folder).to_owned(),
            note: None,
        };
        // Without a note, only a kill would leave something behind.
        loan.note = loan.write_note(&home.loans()).ok();
        // Without them the agent would only have to run a command again.
        let _ = merge(&kept, &loan.root);
        loan
    }

    fn write_note(&self, notes: &Path) -> io::Result<tempfile::NamedTempFile> {
        files::create_private_folder(notes)?;
        let mut note = tempfile::Builder::new().prefix("loan-").tempfile_in(notes)?;
        note.as_file().lock()?;
        note.write_all(&serde_json::to_vec(self)?)?;
        Ok(note)
    }

    /// Copies the conversation from the CLI's folder to its own, and returns what it has found.
    pub(super) fn fetch(&self) -> io::Result<Vec<PathBuf>> {
        let mut found = find(&self.root, &self.pattern, &self.id);
        for path in found.iter().filter(|_| self.owner.exists()) {
            let (arriving, own) = (self.folder.join("arriving"), self.folder.join(name_of(path)));
            files::create_private_folder(&self.folder)?;
            files::remove_tree(&arriving)?;
            files::copy_tree(path, &arriving, &|_, content| Some(content))?;
            if own.is_dir() {
                files::remove_tree(&own)?;
            }
            fs::rename(arriving, own)?;
        }
        for path in self.outputs.iter().flat_map(|pattern| find(&self.root, pattern, &self.id)) {
            if let (true, Ok(place)) = (self.owner.exists(), path.strip_prefix(&self.root)) {
                merge(&path, &self.folder.join(OUTPUTS).join(place))?;
            }
            found.push(path);
        }
        Ok(found)
    }
}

/// Copies the files that `to` lacks.
fn merge(from: &Path, to: &Path) -> io::Result<()> {
    if !from.symlink_metadata()?.is_dir() {
        return if to.exists() { Ok(()) } else { files::copy_tree(from, to, &|_, it| Some(it)) };
    }
    files::create_private_folder(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let name = entry?.file_name();
        merge(&from.join(&name), &to.join(&name))
    })
}

pub(super) fn remove(fetched: &[PathBuf]) -> io::Result<()> {
    fetched.iter().try_for_each(|path| files::remove_tree(path))
}

/// Ends the loans of runs that were killed.
pub(crate) fn collect_abandoned(home: &Home) {
    // A second command must not go on from the record while the first is still bringing it up to date.
    let Ok(notes) = File::open(home.loans()) else { return };
    let _ = notes.lock();
    let mut has_waited = false;
    for path in files::list(&home.loans()).unwrap_or_default() {
        let Ok(note) = File::open(&path) else { continue };
        // An empty one is about to be locked by its writer.
        if note.metadata().is_ok_and(|note| note.len() == 0) || note.try_lock().is_err() {
            continue;
        }
        let loan = files::read_bytes(&path, MIB).ok();
        let Some(loan) = loan.and_then(|loan| serde_json::from_slice::<Loan>(&loan).ok()) else {
            continue;
        };
        if !std::mem::replace(&mut has_waited, true) {
            std::thread::sleep(LAST_WRITES);
        }
        if loan.fetch().and_then(|fetched| remove(&fetched)).is_ok() {
            let _ = fs::remove_file(path);
        }
    }
}
