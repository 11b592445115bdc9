//! Who else may have written in a tree while a task did, in this process or in another.
//!
//! The writers of a project share a log of lines `WHO TREE DEED`. Each holds a shared lock on it, so
//! one that finds no lock knows that it is alone, and empties it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::support::files;
use crate::support::text::digest;

const ANYTHING: &str = "*";
const END: &str = "end";

pub(crate) struct Company {
    /// Without one, anybody may have done anything.
    log: Option<File>,
    who: String,
    tree: String,
    /// How long the log was when this writer came.
    joined_at: u64,
}

/// What the others have done.
#[derive(Default)]
pub(super) struct Deeds(HashSet<String>);

impl Deeds {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn may_include(&self, name: &str) -> bool {
        self.0.contains(ANYTHING) || self.0.contains(&short(name))
    }
}

fn short(text: impl AsRef<[u8]>) -> String {
    digest(text)[..16].to_owned()
}

impl Company {
    pub(crate) fn join(logs: &Path, project: &Path, tree: &Path) -> Self {
        let [project, tree] = [project, tree].map(|it| short(it.as_os_str().as_encoded_bytes()));
        let open = || {
            files::create_private_folder(logs)?;
            let log =
                File::options().read(true).append(true).create(true).open(logs.join(project))?;
            if log.try_lock().is_ok() {
                log.set_len(0)?;
            }
            let _ = log.lock_shared();
            io::Result::Ok((log.metadata()?.len(), log))
        };
        let (joined_at, log) = open().ok().unzip();
        Self {
            log,
            who: format!("{:016x}", fastrand::u64(..)),
            tree,
            joined_at: joined_at.unwrap_or(0),
        }
    }

    fn tell(&self, deed: &str) {
        if let Some(mut log) = self.log.as_ref() {
            let _ = log.write_all(format!("{} {} {deed}\n", self.who, self.tree).as_bytes());
        }
    }

    /// It is about to write this file, or with `None`, any.
    pub(crate) fn announce(&self, name: Option<&str>) {
        self.tell(&name.map_or_else(|| ANYTHING.to_owned(), short));
    }

    /// Those of the writers that had not ended when this one came.
    pub(super) fn deeds_of_others(&self) -> Deeds {
        let read = |log: &File| {
            let mut bytes = vec![0; usize::try_from(log.metadata().ok()?.len()).ok()?];
            log.read_exact_at(&mut bytes, 0).ok()?;
            String::from_utf8(bytes).ok()
        };
        let Some(text) = self.log.as_ref().and_then(read) else {
            return Deeds([ANYTHING.to_owned()].into());
        };
        let earlier = text.get(..self.joined_at as usize).unwrap_or_default();
        let mut gone: HashSet<_> =
            lines(earlier).filter(|it| it[2] == END).map(|it| it[0]).collect();
        gone.insert(&self.who);
        let others = lines(&text)
            .filter(|[who, tree, deed]| !gone.contains(who) && *tree == self.tree && *deed != END);
        Deeds(others.map(|[.., deed]| deed.to_owned()).collect())
    }
}

fn lines(text: &str) -> impl Iterator<Item = [&str; 3]> {
    text.lines().filter_map(|line| line.split(' ').collect::<Vec<_>>().try_into().ok())
}

impl Drop for Company {
    fn drop(&mut self) {
        self.tell(END);
    }
}
