//! The entries of a run, to be read once more for a report.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::sync::Arc;

use anyhow::Result;

use super::entry::Entry;
use super::record::Record;
use super::stored::Place;
use crate::support::json::read_own;
use crate::support::secrets::Secrets;

pub(crate) enum Annals {
    Record(Record),
    /// A temporary file, for a run without a record.
    Copy(Arc<File>),
}

impl Annals {
    /// With their masks.
    pub(crate) fn entries(&self) -> Result<Box<dyn Iterator<Item = (Entry, Option<Place>)> + '_>> {
        static MASKED: Secrets = Secrets::NONE;
        Ok(match self {
            Self::Record(record) => Box::new(record.entries(&MASKED)?),
            Self::Copy(file) => {
                (&**file).rewind()?;
                let lines = BufReader::new(&**file).split(b'\n').map_while(Result::ok);
                Box::new(lines.filter_map(|line| Some((read_own(&line).ok()?, None))))
            }
        })
    }
}
