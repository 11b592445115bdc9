//! A task as the cache sees it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::Reason;
use super::key::{DIGITS, Parts, Question};
use super::portable::{text_without_root, without_root};
use super::setting::Setting;
use super::sources::levels;
use super::view::{Set, View, is_outside, locked};
use crate::support::text::{digest, mentions};

/// How many tasks of a run have had each key. The same task twice, as in two rounds, is asked twice.
#[derive(Default)]
pub(crate) struct Twins(Mutex<HashMap<u128, u32>>);

pub(crate) struct Query {
    pub(super) setting: Arc<Setting>,
    /// This and the next begin the name of its entries.
    pub(super) task: String,
    pub(super) rest: String,
    /// The parts of its key that are not the spec's.
    own: [(&'static str, String); 5],
    pub(super) sources: Vec<String>,
    /// The files that go to the model with the text.
    mentioned: Vec<String>,
    /// That of a `run` step.
    pub(crate) command: Option<String>,
    /// The digest of a command's variables and stdin.
    pub(crate) input: Option<String>,
    pub(super) obstacle: Option<Reason>,
}

impl Query {
    pub(crate) fn new(
        setting: Arc<Setting>,
        question: Question,
        root: &Path,
        twins: &Twins,
    ) -> Self {
        let Question {
            text,
            sources,
            attached,
            output,
            input,
            sample,
            conversation: entry,
            obstacle,
        } = question;
        let task = digest(without_root(text.as_bytes(), root))[..DIGITS].to_owned();
        let given = input.as_ref().map(|it| format!("{it} {}", json!(output))).unwrap_or_default();
        let has_sources = if sources.is_empty() { "" } else { "sources" };
        let names = text_without_root(&attached.join("\n"), root);
        let first = digest(
            [&*setting.digest, &task, &entry, &given, has_sources, &names].join("\0") + &sample,
        );
        let count = {
            let mut twins = locked(&twins.0);
            let count = twins
                .entry(u128::from_str_radix(&first[..DIGITS], 16).unwrap_or_default())
                .or_default();
            std::mem::replace(count, count.saturating_add(1)).to_string()
        };
        let rest = if count == "0" { first } else { digest(first + &count) };
        let mentioned = mentions(&text).filter(|_| setting.expands_paths);
        let mentioned =
            mentioned.chain(attached.iter().map(|path| path.trim())).map(str::to_owned).collect();
        Self {
            rest: rest[..DIGITS].to_owned(),
            own: [
                ("the conversation before it", entry),
                ("its `env`, `stdin` or `output`", given),
                ("the use of `sources`", has_sources.to_owned()),
                ("the attachments", names),
                (TWIN, count + &sample),
            ],
            command: setting.powers.is_command.then_some(text),
            setting,
            task,
            sources,
            mentioned,
            input,
            obstacle,
        }
    }

    pub(super) fn parts(&self) -> Parts {
        let own = self.own.iter().map(|(name, value)| ((*name).to_owned(), value.clone()));
        let all = self.setting.parts.clone().into_iter().chain(own);
        // They serve only to say what has changed.
        all.map(|(name, value)| (name, digest(value)[..8].to_owned())).collect()
    }

    pub(super) fn has_sources(&self) -> bool {
        !self.sources.is_empty()
    }

    /// Whether a lookup reads only a few small files, which is quicker than waking another thread.
    pub(crate) fn is_light(&self, view: &View) -> bool {
        const FILES: usize = 8;
        const BYTES: u64 = 128 * 1024;
        let is_small = |source: &String| {
            let file = view.place(&view.name_of(&self.setting.cwd, source)).metadata();
            file.is_ok_and(|file| file.is_file() && file.len() <= BYTES)
        };
        (1..=FILES).contains(&self.sources.len())
            && self.mentioned.is_empty()
            && !self.setting.powers.writes
            && self.sources.iter().all(is_small)
    }

    /// The files that it is known to depend on before it runs, and the sources that match none.
    pub(super) fn known_files(&self, view: &View) -> Result<(Vec<Arc<Set>>, Vec<String>), Reason> {
        let Setting { cwd, memory, instructions, settings, .. } = &*self.setting;
        let (mut sets, mut unmatched) = (Vec::new(), Vec::new());
        for source in &self.sources {
            let set = view.matching(cwd, source)?;
            unmatched.extend(set.files.is_empty().then(|| source.clone()));
            sets.push(set);
        }
        let mentioned = self.mentioned.iter().map(|path| view.name_of(cwd, path));
        // `@/` is how many projects spell their own root, and must not have us read the whole disk.
        for name in mentioned.filter(|name| !is_outside(name) || view.place(name).is_file()) {
            sets.push(view.named(&name)?);
        }
        sets.extend(memory.as_ref().map(|folder| view.named(folder)).transpose()?);
        let is_looked_in =
            |folder: &&str| !instructions.is_empty() && (!is_outside(cwd) || folder == cwd);
        for folder in levels(cwd).filter(is_looked_in) {
            sets.push(view.instructions(folder, instructions)?);
            for names in settings {
                sets.push(view.settings(folder, names)?);
            }
        }
        Ok((sets, unmatched))
    }

    /// The instructions beside and above files that it has worked with, which a CLI loads then.
    pub(super) fn nested_instructions<'a>(
        &self,
        view: &View,
        files: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<Arc<Set>>, Reason> {
        let Setting { cwd, instructions, .. } = &*self.setting;
        let folders = files.filter_map(|name| Some(name.rsplit_once('/')?.0));
        let folders = folders.filter(|folder| !instructions.is_empty() && !is_outside(folder));
        let folders: std::collections::BTreeSet<_> = folders.flat_map(levels).collect();
        let nested = folders.into_iter().filter(|folder| levels(cwd).all(|own| own != *folder));
        nested.map(|folder| view.instructions(folder, instructions)).collect()
    }
}

/// The part of a key that counts the equal tasks before this one.
pub(super) const TWIN: &str = "its place among equal tasks";
