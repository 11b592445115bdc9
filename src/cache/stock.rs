//! Makes an entry of an answer and of all that it depends on.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::Reason;
use super::entry::{Answer, Change, Entry, Listing, Mark};
use super::fingerprint::Fingerprint;
use super::folder::MAX_ENTRY_BYTES;
use super::key::DIGITS;
use super::portable::without_root;
use super::query::Query;
use super::view::{Set, View};
use crate::support::fault::Wording;
use crate::support::files::MIB;
use crate::support::secrets::Secrets;
use crate::support::text::digest;
use crate::workspace::Body;

/// Of the content of a writer's changes. With more, it can still be up to date.
const MAX_KEPT_BYTES: usize = 32 * MIB;
/// A longer list of files is kept apart from its entry.
const MAX_LISTED_FILES: usize = 32;

/// All of an entry but the answer.
pub(crate) struct Stock {
    pub(super) query: Arc<Query>,
    pub(super) view: View,
    pub(super) sources: Vec<Arc<Set>>,
    pub(super) reads: Listing,
    pub(super) nested_instructions: Vec<Arc<Set>>,
    pub(super) tree: Option<Arc<Set>>,
    pub(super) changes: Vec<Change>,
    pub(super) contents: Vec<u8>,
}

pub(super) fn meanwhile(name: &str) -> Reason {
    format!("{name} changed while the task ran")
}

impl Stock {
    pub(crate) fn changed(&self) -> impl Iterator<Item = &str> {
        self.changes.iter().map(|change| change.path.as_str())
    }

    /// Returns the name of the entry. `superseded` is one that it takes the place of.
    pub(crate) fn store(
        self,
        answer: Answer,
        superseded: Option<&str>,
        secrets: &Secrets,
    ) -> Result<String, Reason> {
        let Self { query, view, sources, reads, nested_instructions, tree, changes, contents } =
            self;
        let folder = &query.setting.folder;
        let changed: Vec<_> = changes.iter().map(|change| change.path.as_str()).collect();
        let has_key = |bytes: &[u8]| *secrets.mask_bytes(bytes) != *bytes;
        let mark = |sets: &[Arc<Set>]| {
            let mut mark = Mark::of(sets, &changed);
            let long = mark.files.take_if(|files| files.len() > MAX_LISTED_FILES);
            // That of a writer is one of a kind, and too large to keep for a better message.
            if let Some(Ok(json)) =
                long.filter(|_| changed.is_empty()).map(|it| serde_json::to_vec(&it))
                && folder.names(&mark.digest, false).is_empty()
                && !has_key(&json)
            {
                let _ = folder.write(&mark.digest, &[&json]);
                folder.names(&mark.digest, true);
            }
            mark
        };
        let entry = Entry {
            sources: mark(&sources),
            nested_instructions: mark(&nested_instructions),
            head: tree.as_ref().and_then(|tree| tree.head.clone()),
            tree: tree.map(|tree| mark(&[tree])),
            answer: answer.without_root(&view.root).without_root(view.project()),
            reads,
            changes,
        };
        let [json, parts] = [serde_json::to_vec(&entry), serde_json::to_vec(&query.parts())]
            .map(Result::unwrap_or_default);
        if has_key(&json) || has_key(&contents) {
            return Err("its answer or its changes hold a key".to_owned());
        }
        if json.len() + contents.len() + MIB > MAX_ENTRY_BYTES {
            return Err("its answer is too large".to_owned());
        }
        let name = query.prefix() + &digest(&json)[..DIGITS];
        folder
            .write(&name, &[&json, &parts, &contents])
            .map_err(|it| Wording::of(&it).to_string())?;
        superseded.filter(|old| *old != name).inspect(|old| folder.remove(old));
        folder.drop_old_variants(&query.prefix());
        Ok(name)
    }
}

/// Reads the changed files, and notes their lengths.
pub(super) fn contents(changes: &mut [Change], view: &View) -> Result<Vec<u8>, Reason> {
    let (mut all, mut lengths) = (Vec::new(), BTreeMap::new());
    for change in changes.iter() {
        let room = MAX_KEPT_BYTES.saturating_sub(all.len());
        let Ok(body) = Body::read(&view.root, Path::new(&change.path), room) else {
            return Ok(Vec::new());
        };
        if Fingerprint::of(body.as_ref()) != change.left {
            return Err(meanwhile(&change.path));
        }
        let content = without_root(body.as_ref().map_or(&[], Body::bytes), &view.root);
        lengths
            .insert(change.path.clone(), (content.len(), matches!(body, Some(Body::Private(_)))));
        all.extend_from_slice(&content);
    }
    for change in changes {
        let (bytes, is_private) = lengths.get(&change.path).copied().unzip();
        (change.bytes, change.is_private) = (bytes, is_private == Some(true));
    }
    Ok(all)
}
