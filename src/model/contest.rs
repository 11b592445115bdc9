//! Best of N: candidates for one task, and the pick among them.
//!
//! A contest is a row of tasks in one node: the candidates, then the judge if there is one, and last
//! the pick, which has the written task's id and hands on the winner's answer and changes.

use serde::{Deserialize, Serialize};

/// A judge knows each by a letter.
pub(crate) const MAX_CANDIDATES: usize = 26;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rule {
    Smallest,
    Cheapest,
    Judge,
}

/// A task's place in its contest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Seat {
    /// Counted from 0.
    pub(crate) place: usize,
    pub(crate) candidates: usize,
    pub(crate) rule: Rule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Candidate,
    Judge,
    Pick,
}

impl Seat {
    /// How many tasks the contest has.
    pub(crate) fn width(self) -> usize {
        self.candidates.saturating_add(1 + usize::from(self.rule == Rule::Judge))
    }

    pub(crate) fn role(self) -> Role {
        match self.place {
            place if place < self.candidates => Role::Candidate,
            place if place == self.width() - 1 => Role::Pick,
            _ => Role::Judge,
        }
    }
}

/// What a judge calls the candidates, in the order in which it is shown them.
pub(crate) fn letters() -> impl Iterator<Item = String> {
    ('A'..='Z').map(String::from)
}
