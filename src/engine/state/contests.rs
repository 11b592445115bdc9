//! The part of the fold that follows contests: who waits, who has won, and what a resume keeps.

use super::fold::State;
use super::task::TaskProgress;
use crate::model::{Contest, Key, Role, Status};
use crate::store::Stored;

impl State {
    /// Whether the task is a judge or a pick, and a task before it in its contest has not ended.
    pub(super) fn awaits_contest(&self, key: Key) -> bool {
        let is_later = |_: &Contest| self.graph.task(key).role() != Some(Role::Candidate);
        let contest = self.graph.contest(key).filter(is_later);
        let before = contest.into_iter().flat_map(Contest::keys).take_while(|it| *it != key);
        before.into_iter().any(|other| self.task(other).progress != TaskProgress::Settled)
    }

    /// The candidate whose answer the task hands on, if it is a pick that has succeeded.
    pub(crate) fn winner(&self, pick: Key) -> Option<Key> {
        let contest = self.graph.decided_by(pick)?;
        self.task(pick).success.as_ref().filter(|it| it.status == Status::Ok)?;
        contest.candidates().find(|key| self.task(*key).is_picked)
    }

    /// The task whose conversation gave this one's answer: a pick's winner, or else itself.
    pub(crate) fn speaker(&self, key: Key) -> Key {
        self.winner(key).unwrap_or(key)
    }

    pub(crate) fn has_won(&self, key: Key) -> bool {
        self.graph.contest(key).is_some_and(|it| self.winner(it.pick()) == Some(key))
    }

    /// Whether the pick has a result that a resume keeps, and no candidate has had another since.
    pub(crate) fn is_decided(&self, contest: Contest) -> bool {
        let pick = self.task(contest.pick());
        let stands = |key| {
            let task = self.task(key);
            task.success.is_some() && task.judged_at <= pick.judged_at
        };
        (pick.success.is_some() || pick.is_judged_again) && contest.candidates().all(stands)
    }

    pub(super) fn note_winner(&mut self, winner: Key) {
        for key in self.graph.contest(winner).into_iter().flat_map(Contest::candidates) {
            self.task_mut(key).is_picked = key == winner;
        }
    }

    /// A resume does not go back to a contest that is decided, and outside an eval gives one without a
    /// winner a new chance.
    pub(super) fn close_contest(&mut self, pick: Key) {
        let Some(contest) = self.graph.decided_by(pick) else { return };
        let Some(result) = self.task(pick).result.clone() else { return };
        let has_passed = |key| self.task(key).result.as_ref().is_some_and(Stored::is_done);
        let is_lost = result.status.is_failure()
            && !result.is_in_eval
            && !contest.candidates().any(has_passed);
        let seq = self.seq;
        for key in contest.keys().filter(|key| *key != pick) {
            let task = self.task_mut(key);
            let has_run = task.result.as_ref().is_some_and(|it| it.status != Status::NotNeeded);
            if result.is_final && has_run && task.success.is_none() {
                (task.success, task.answered_at) = (task.result.clone(), seq);
            } else if !result.is_final && is_lost {
                task.success = None;
            }
        }
    }

    /// An index into the graph's specs. A step that goes on from a contest is set up as its winner was.
    pub(crate) fn spec_index(&self, key: Key) -> usize {
        let task = self.graph.task(key);
        let by_winner = || {
            let specs = Some(&task.extras().specs_by_winner).filter(|it| !it.is_empty())?;
            let before = self.forerunners(key).next()?;
            let founder = *self.founders.get(&before).unwrap_or(&before);
            specs.get(self.graph.task(founder).extras().seat?.place).copied()
        };
        by_winner().unwrap_or(task.spec)
    }
}
