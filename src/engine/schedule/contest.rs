//! When a judge is asked, and when a contest is decided.

use std::sync::Arc;

use super::due::Due;
use crate::backend::ECHO;
use crate::engine::contest;
use crate::engine::moves::{Move, Work};
use crate::model::{Contest, Failure, Key, Status};
use crate::store::Fact;

impl Due<'_> {
    /// A contest that the run has cut short is decided only once a resume has finished it.
    fn unless_cut_short(&self, mut tasks: impl Iterator<Item = Key>) -> Result<(), Failure> {
        let has_ended = |key| {
            let status = self.state.task(key).result.as_ref().map(|result| result.status);
            matches!(
                status,
                Some(Status::Ok | Status::Failed | Status::Timeout | Status::NotNeeded)
            )
        };
        self.halt.clone().filter(|_| !tasks.all(has_ended)).map_or(Ok(()), Err)
    }

    /// What becomes of a judge that has nothing to decide.
    pub(super) fn without_judge(
        &self,
        contest: Contest,
        passed: usize,
    ) -> Result<Option<Move>, Failure> {
        if self.state.is_decided(contest) && self.task().success.is_some() {
            return Ok(Some(self.record(Fact::TaskReused)));
        }
        self.unless_cut_short(contest.candidates())?;
        let reason = match passed {
            0 => "no candidate passed",
            1 => "only one candidate passed",
            _ if self.state.graph.spec(self.key).route.backend == ECHO => {
                "a rehearsal has no judge"
            }
            _ => return Ok(None),
        };
        Ok(Some(self.settle(Status::NotNeeded, reason.to_owned())))
    }

    pub(super) fn pick(&self, contest: Contest, text: String) -> Result<Move, Failure> {
        let Self { state, key, .. } = *self;
        if state.is_decided(contest) {
            if self.standing(self.task().success.as_ref(), &text).is_some() {
                return Ok(self.record(Fact::TaskReused));
            }
            if let Some(answer) = self.standing(self.task().answer.as_ref(), &text) {
                return Ok(self.finish(Arc::unwrap_or_clone(answer)));
            }
        }
        if self.task().success.is_some() || self.task().answer.is_some() {
            return Ok(self.record(Fact::AnswerDropped));
        }
        self.unless_cut_short(contest.keys().filter(|it| *it != key))?;
        let mut result = state.blank_result(key, text);
        let (winner, why) = match contest::decide(state, contest) {
            Ok(decided) => decided,
            Err(failure) => {
                result.conclude(Some(failure));
                return Ok(self.finish(result));
            }
        };
        if !state.task(winner.key).is_picked {
            return Ok(Move::Record(winner.key, Fact::Picked));
        }
        contest::hand_on(&mut result, &winner.result, &why);
        let patches: Vec<_> = state.own_patches(winner.key).into_iter().cloned().collect();
        if patches.is_empty() {
            return Ok(self.finish(result));
        }
        Ok(Move::Start(Box::new(self.fresh_start(result, Work::Adoption(patches), None))))
    }
}
