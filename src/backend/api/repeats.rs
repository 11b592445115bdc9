//! Notices a model that goes round in circles.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use super::history::{Call, CallResult};
use crate::model::{ErrorKind, Failure};

const TOLD_AT: u32 = 3;
const STOPPED_AT: u32 = 10;
/// Calls that take this long may be waiting for something, such as a build.
const WAITING: Duration = Duration::from_secs(2);
const STOPPED_WAITING_AT: u32 = 100;

#[derive(Default)]
pub(super) struct Repeats {
    hasher: RandomState,
    seen: HashSet<u64>,
    /// In how many turns each call has had its result, since the last one that was new.
    since_news: HashMap<u64, u32>,
    turns_without_calls: u32,
}

impl Repeats {
    /// Adds a note to each result that the model has had too often, and fails if that has not helped.
    pub(super) fn check(
        &mut self,
        calls: &[Call],
        results: &mut [CallResult],
        took: Duration,
    ) -> Result<(), Failure> {
        self.turns_without_calls = if calls.is_empty() { self.turns_without_calls + 1 } else { 0 };
        if self.turns_without_calls >= STOPPED_AT {
            return Err(stuck(format!(
                "the model said {STOPPED_AT} times what it would do, and did nothing"
            )));
        }
        let limit = if took < WAITING { STOPPED_AT } else { STOPPED_WAITING_AT };
        let mark = |(call, result): (&Call, &CallResult)| {
            self.hasher.hash_one((&call.name, &call.arguments, &result.text))
        };
        let marks: Vec<_> = calls.iter().zip(&*results).map(mark).collect();
        if marks.iter().any(|mark| !self.seen.contains(mark)) {
            self.seen.extend(&marks);
            self.since_news.clear();
        }
        for mark in marks.iter().collect::<HashSet<_>>() {
            *self.since_news.entry(*mark).or_default() += 1;
        }
        for (mark, result) in marks.iter().zip(results) {
            let times = self.since_news.get(mark).copied().unwrap_or_default();
            if times >= limit {
                let cause = format!(
                    "the model made the same call of `{}` {times} times, with the same result",
                    result.name
                );
                return Err(stuck(cause));
            }
            if times >= TOLD_AT {
                result.text += &format!(
                    "\n[This call has now given the same result {times} times. Do something else, or give your answer. At {limit} times the task fails.]"
                );
            }
        }
        Ok(())
    }
}

fn stuck(cause: String) -> Failure {
    Failure::new(ErrorKind::Agent, cause).advise("make the task clearer, or use another model")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_waits_may_be_repeated_for_longer() {
        let (id, name) = (String::new, || "bash".to_owned());
        let calls = [Call::from_text(id(), name(), "{}")];
        for (took, limit) in [(Duration::ZERO, 10), (Duration::from_secs(30), 100)] {
            let mut repeats = Repeats::default();
            let result = || CallResult {
                id: id(),
                name: name(),
                text: "pending".into(),
                failed: false,
                image: None,
            };
            let stopped = (1..200).find(|_| repeats.check(&calls, &mut [result()], took).is_err());
            assert_eq!(stopped, Some(limit));
        }
    }
}
