//! Reads a task's attachments, once it is to start.

use std::path::Path;

use super::job::Job;
use crate::backend::{self, MAX_ATTACHED_BYTES, Media};
use crate::engine::inputs::bad_input;
use crate::model::{Attachment, Failure};
use crate::support::files::MIB;

pub(super) fn read(job: &Job<'_>) -> Result<Vec<Media>, Failure> {
    let graph = job.run.graph;
    let mut room = MAX_ATTACHED_BYTES;
    let read = |(path, Attachment { may_be_outside, .. }): (&String, &Attachment)| {
        let path = Path::new(path.trim());
        // A worktree lacks what git ignores.
        let stay = job.site.stay.filter(|_| path.is_relative() && job.site.cwd.join(path).exists());
        let (cwd, root) = stay.map_or((&job.spec.cwd, &graph.root), |it| (&it.cwd, &it.root));
        let media = Media::read_in(&cwd.join(path), (!may_be_outside).then_some(root))?;
        backend::check_attachment(job.spec, media.is_pdf())?;
        room = room.checked_sub(media.len()).ok_or_else(|| {
            format!("the attachments are over {} MiB in all; send fewer", MAX_ATTACHED_BYTES / MIB)
        })?;
        Ok(media)
    };
    let attached = job.attached.iter().zip(&graph.task(job.key).extras().attachments);
    attached.map(read).collect::<Result<_, String>>().map_err(bad_input)
}
