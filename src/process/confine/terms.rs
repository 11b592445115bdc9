//! What a confined program may do.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Its paths have no link on them. One that has come to have a link gives nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Confinement {
    temp: OsString,
    others: Vec<OsString>,
    pub(crate) has_network: bool,
}

impl Confinement {
    pub(crate) fn new(temp: &Path, has_network: bool) -> Self {
        Self { temp: temp.into(), others: Vec::new(), has_network }
    }

    pub(crate) fn writing_in(mut self, places: impl IntoIterator<Item = PathBuf>) -> Self {
        self.others.extend(places.into_iter().map(Into::into));
        self
    }

    pub(crate) fn temp(&self) -> &Path {
        self.temp.as_ref()
    }

    pub(crate) fn writable(&self) -> impl Iterator<Item = &Path> {
        [&self.temp].into_iter().chain(&self.others).map(Path::new)
    }
}
