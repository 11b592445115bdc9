//! Best of N: candidates for one task, and the pick among them.
//!
//! A contest is a row of tasks in one node: the candidates, then the judge if there is one, and last
//! the pick, which has the written task's id and hands on the winner's answer and changes.

use serde::{Deserialize, Serialize};

use super::key::Key;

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

    /// `key` is that of the task which has this seat.
    pub(super) fn contest(self, key: Key) -> Contest {
        let Self { place, candidates, rule } = self;
        Contest { first: Key { element: key.element - place, ..key }, candidates, rule }
    }

    pub(crate) fn role(self) -> Role {
        match self.place {
            place if place < self.candidates => Role::Candidate,
            place if place == self.width() - 1 => Role::Pick,
            _ => Role::Judge,
        }
    }
}

/// Where the tasks of a contest are.
#[derive(Clone, Copy)]
pub(crate) struct Contest {
    pub(super) first: Key,
    candidates: usize,
    pub(crate) rule: Rule,
}

impl Contest {
    fn width(self) -> usize {
        Seat { place: 0, candidates: self.candidates, rule: self.rule }.width()
    }

    fn at(self, place: usize) -> Key {
        Key { element: self.first.element + place, ..self.first }
    }

    pub(crate) fn keys(self) -> impl Iterator<Item = Key> {
        (0..self.width()).map(move |place| self.at(place))
    }

    pub(crate) fn candidates(self) -> impl Iterator<Item = Key> {
        self.keys().take(self.candidates)
    }

    pub(crate) fn judge(self) -> Option<Key> {
        (self.rule == Rule::Judge).then(|| self.at(self.candidates))
    }

    pub(crate) fn pick(self) -> Key {
        self.at(self.width() - 1)
    }
}

/// What a judge calls the candidates, in the order in which it is shown them.
pub(crate) fn letters() -> impl Iterator<Item = String> {
    ('A'..='Z').map(String::from)
}

/// A backend and its model, as `best_of` takes them.
pub(crate) fn spelled_route(backend: &str, model: Option<&str>) -> String {
    model.map_or_else(|| backend.to_owned(), |model| format!("{backend}:{model}"))
}
