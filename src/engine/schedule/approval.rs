//! An approval is asked, passed or refused.

use super::due::Due;
use crate::engine::inputs;
use crate::engine::moves::Move;
use crate::engine::state::Look;
use crate::model::{ErrorKind, Failure, Status};
use crate::store::{Decision, Fact};
use crate::workspace::Detail;

impl Due<'_> {
    pub(super) fn approval(&self) -> Result<Move, Failure> {
        let Self { state, key, .. } = *self;
        let node = &state.nodes[key.node];
        // One that was given waits too, since a step beside it may yet change the files.
        if !node.is_due() {
            return Ok(self.record(Fact::ApprovalDue));
        }
        if self.task().success.is_some() {
            let stands = self.standing(self.task().success.as_ref(), &inputs::render(state, key)?);
            return Ok(self.record(if stands.is_some() {
                Fact::TaskReused
            } else {
                Fact::AnswerDropped
            }));
        }
        let detail = if self.reads_diff() { Detail::Whole } else { Detail::Shown };
        let Some(Look { sight, error, .. }) = node.look.as_deref().filter(|it| it.is_fresh) else {
            return self.unless_halted(Move::Look(key, detail));
        };
        error.clone().or_else(|| self.halt.clone()).map_or(Ok(()), Err)?;
        let mut result = state.blank_result(key, inputs::render(state, key)?);
        let approval = node.approval.as_deref().cloned().unwrap_or_default();
        let changed = approval.shown.as_ref().and_then(|(text, tree)| {
            let is_same_text =
                *text == result.task || *text == self.folder.secrets.mask(&result.task);
            if is_same_text {
                (*tree != sight.tree).then_some("files have")
            } else {
                Some("text has")
            }
        });
        match (approval.decision, changed) {
            (Some(Decision::Rejected { reason }), _) => {
                let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                result.conclude(Some(Failure::new(
                    ErrorKind::Rejected,
                    format!("it was not approved{reason}"),
                )));
            }
            (Some(Decision::Approved), None) if approval.shown.is_some() => {
                "approved".clone_into(&mut result.output);
                result.conclude(None);
            }
            (_, changed) => {
                let again =
                    |what| format!("the {what} changed since it was shown, so it is asked again");
                result.settle(
                    Status::Waiting,
                    changed.map_or_else(|| "it needs your approval".to_owned(), again),
                );
                result.output = [&*sight.stat, &*sight.diff].join(if sight.diff.is_empty() {
                    ""
                } else {
                    "\n"
                });
                return Ok(Move::Ask(key, Box::new(result), sight.tree.clone()));
            }
        }
        Ok(self.finish(result))
    }
}
