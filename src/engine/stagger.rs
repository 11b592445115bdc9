//! Spreads the first starts of a run's agents, which would otherwise all hit their server at once.

use std::cell::Cell;
use std::time::Duration;

#[derive(Default)]
pub(super) struct Stagger {
    at_work: Cell<usize>,
    slots_opened: Cell<usize>,
}

/// It counts as at work until it is dropped.
pub(super) struct Starter<'a> {
    stagger: &'a Stagger,
    pub(super) delay: Duration,
}

impl Stagger {
    /// Only a start that makes more tasks run at once than ever before has to wait.
    pub(super) fn enter(&self, longest: Duration) -> Starter<'_> {
        let others = self.at_work.replace(self.at_work.get() + 1);
        let opens_slot = others >= self.slots_opened.get();
        self.slots_opened.update(|opened| opened + usize::from(opens_slot));
        let longest = if opens_slot && others > 0 { longest } else { Duration::ZERO };
        Starter { stagger: self, delay: longest.mul_f64((1.0 + 10.0 * fastrand::f64()) / 11.0) }
    }
}

impl Drop for Starter<'_> {
    fn drop(&mut self) {
        self.stagger.at_work.update(|at_work| at_work - 1);
    }
}
