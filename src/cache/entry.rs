//! One stored answer. This is a stored format: a change to what it means needs a new `VERSION`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::fingerprint::Fingerprint;
use super::key::Parts;
use super::portable::{rewrite, text_with_root, text_without_root};
use super::view::Set;
use crate::model::{Saving, TaskResult, ToolCall};
use crate::support::json::read_own;
use crate::support::text::{digest, hex};

const VERSION: u32 = 1;
const MAGIC: &str = "subagent-cache";

pub(super) type Listing = BTreeMap<String, Fingerprint>;

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    /// The declared sources, and the files that the backend loads before it begins.
    pub(super) sources: Mark,
    /// The other files that the task was seen to read, or to look for.
    pub(super) reads: Listing,
    pub(super) nested_instructions: Mark,
    /// Only for a task that may have read anything.
    pub(super) tree: Option<Mark>,
    pub(super) head: Option<String>,
    /// Sorted by path. None of them is among the files above.
    pub(super) changes: Vec<Change>,
    pub(super) answer: Answer,
}

/// What some files held.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) digest: String,
    /// To name the one that differs. A long list is in a file of its own, which entries share.
    pub(super) files: Option<Listing>,
}

impl Mark {
    /// `left_out` is sorted.
    pub(super) fn digest_of(sets: &[Arc<Set>], left_out: &[&str]) -> String {
        let mut digests: Vec<_> =
            sets.iter().filter_map(|set| set.digest_without(left_out)).collect();
        digests.sort_unstable();
        digests.dedup();
        if digests.len() > 1 { digest(digests.concat()) } else { digests.pop().unwrap_or_default() }
    }

    pub(super) fn listing_of(sets: &[Arc<Set>], left_out: &[&str]) -> Listing {
        let files = sets.iter().flat_map(|set| &set.files);
        let kept = files.filter(|(name, _)| left_out.binary_search(&name.as_str()).is_err());
        kept.map(|(name, seen)| (name.clone(), seen.fingerprint.clone())).collect()
    }

    pub(super) fn of(sets: &[Arc<Set>], left_out: &[&str]) -> Self {
        Self {
            digest: Self::digest_of(sets, left_out),
            files: Some(Self::listing_of(sets, left_out)),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Change {
    pub(super) path: String,
    /// `None` for a file that git ignores and that was there already, which is not read beforehand.
    pub(super) found: Option<Fingerprint>,
    pub(super) left: Fingerprint,
    /// No patch would hold it.
    pub(super) is_ignored: bool,
    /// The length of its content among the entry's, if that is kept.
    pub(super) bytes: Option<usize>,
    /// Only its owner may read it.
    pub(super) is_private: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Answer {
    pub(crate) output: String,
    structured: Option<Value>,
    backend: String,
    model: Option<String>,
    /// The names of the tools whose calls were denied.
    pub(crate) denied: Vec<String>,
    cost: Saving,
}

impl Answer {
    pub(crate) fn of(result: &TaskResult) -> Self {
        Self {
            output: result.output.clone(),
            structured: result.structured.clone(),
            backend: result.backend.clone(),
            model: result.model.clone(),
            denied: result.denied.iter().map(|call| call.name.clone()).collect(),
            cost: Saving::of(&result.usage),
        }
    }

    fn rewritten(self, change: &dyn Fn(&str) -> String) -> Self {
        let structured = self.structured.map(|value| rewrite(value, change));
        Self { output: change(&self.output), structured, ..self }
    }

    pub(super) fn without_root(self, root: &Path) -> Self {
        self.rewritten(&|text| text_without_root(text, root))
    }

    pub(super) fn with_root(self, root: &Path) -> Self {
        self.rewritten(&|text| text_with_root(text, root))
    }

    /// Makes it the result of a task that has not started.
    pub(crate) fn fill(self, result: &mut TaskResult) {
        let Self { output, structured, backend, model, denied, cost } = self;
        let call = |name| ToolCall { failed: true, ..ToolCall::new(name, Value::Null) };
        (result.output, result.structured) = (output, structured);
        (result.backend, result.model) = (backend, model);
        result.denied = denied.into_iter().map(call).collect();
        (result.cached, result.saved) = (true, Some(cost));
        result.conclude(None);
    }
}

/// A file of the cache: a line with the version and a checksum, a line of JSON for each of an entry
/// and the parts of its key, and then the content of the files that it changes.
pub(super) struct Envelope {
    bytes: Vec<u8>,
    start: usize,
}

impl Envelope {
    /// The checksum covers the name too, so a file under another's name is not taken for that.
    fn header(name: &str, body: &[u8]) -> String {
        let sum = Sha256::new().chain_update(name).chain_update(body).finalize();
        format!("{MAGIC} {VERSION} {}\n", hex(&sum))
    }

    pub(super) fn seal(name: &str, sections: &[&[u8]]) -> Vec<u8> {
        let body = sections.join(&b'\n');
        [Self::header(name, &body).into_bytes(), body].concat()
    }

    /// `None` if it is torn, damaged or of another version.
    pub(super) fn open(name: &str, bytes: Vec<u8>) -> Option<Self> {
        let start = memchr::memchr(b'\n', &bytes)? + 1;
        (bytes[..start] == *Self::header(name, &bytes[start..]).as_bytes())
            .then_some(Self { bytes, start })
    }

    fn section(&self, index: usize) -> Option<&[u8]> {
        self.bytes[self.start..].splitn(3, |byte| *byte == b'\n').nth(index)
    }

    pub(super) fn entry(&self) -> Option<Entry> {
        read_own(self.section(0)?).ok()
    }

    pub(super) fn listing(&self) -> Option<Listing> {
        read_own(self.section(0)?).ok()
    }

    pub(super) fn parts(&self) -> Option<Parts> {
        read_own(self.section(1)?).ok()
    }

    pub(super) fn contents(&self) -> &[u8] {
        self.section(2).unwrap_or_default()
    }
}
