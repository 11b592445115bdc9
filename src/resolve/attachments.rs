//! The images and PDFs of a task, and whether its backends can take them.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::layers::layers;
use crate::backend::{self, Media};
use crate::config::Settings;
use crate::model::{Attachment, Graph, Node, Template};
use crate::setup::Setup;
use crate::support::files;

/// What the sources of settings attach to a task, before its placeholders are read.
#[derive(Default)]
pub(super) struct Attached {
    paths: Vec<String>,
    may_be_outside: bool,
}

impl Attached {
    /// `is_projects` says that the task and its pipeline are the project's.
    pub(super) fn to(setup: &Setup, given: [&Settings; 3], is_projects: bool) -> Result<Self> {
        let layers = layers(setup, given, Path::new(""), None);
        let Some((paths, layer)) = layers.find(|s| &s.attach) else { return Ok(Self::default()) };
        layer.approve(setup, "attach")?;
        let is_users = given[0].attach.is_some()
            || layer.file.map_or(!is_projects, |file| file == setup.config.user.path);
        // A pipeline's claims are trusted, or it would not have opened.
        let mut claims = layer.settings.claims(Path::new(""), setup.bounds()).into_iter();
        let expand = |path: &String| setup.home.expand(path).to_string_lossy().into_owned();
        Ok(Self {
            paths: paths.iter().map(expand).collect(),
            may_be_outside: is_users || claims.any(|claim| claim.key == "attach"),
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    /// A step's answer could name any file, so such a path must stay in the project.
    pub(super) fn read(
        &self,
        mut parse: impl FnMut(&str) -> Result<Template>,
    ) -> Result<Vec<Attachment>> {
        let attachment = |path: Template| Attachment {
            may_be_outside: self.may_be_outside && path.slots().next().is_none(),
            path,
        };
        self.paths.iter().map(|path| parse(path).map(attachment)).collect()
    }
}

/// Reads each file whose name is known by now. One that an earlier step may yet make can be missing.
pub(super) fn check_attachments(graph: &Graph) -> Result<()> {
    let is_writer =
        |node: &&Node| node.tasks().iter().any(|task| backend::is_writer(&graph.specs[task.spec]));
    // Of any two, one is not the task's own.
    let writers =
        LazyCell::new(|| graph.nodes.iter().filter(is_writer).take(2).collect::<Vec<_>>());
    let mut known = HashMap::<PathBuf, bool>::new();
    for (node, task) in graph.tasks().filter(|(_, task)| !task.extras().attachments.is_empty()) {
        let spec = &graph.specs[task.spec];
        let follows_writer = writers.iter().any(|writer| !std::ptr::eq(*writer, node));
        let mut check = |Attachment { path, may_be_outside }: &Attachment| {
            let file = spec.cwd.join(path.preview(None));
            let is_to_come = path.slots().next().is_some() || (follows_writer && !file.exists());
            let is_pdf = match known.get(&file) {
                _ if is_to_come => files::has_extension(&file, "pdf"),
                Some(is_pdf) => *is_pdf,
                None => {
                    let media = Media::read_in(&file, (!may_be_outside).then_some(&graph.root))?;
                    *known.entry(file).or_insert(media.is_pdf())
                }
            };
            backend::check_attachment(spec, is_pdf)
        };
        let checked = task.extras().attachments.iter().try_for_each(&mut check);
        checked.map_err(|problem| anyhow!("task {}: {problem}", task.id))?;
    }
    Ok(())
}
