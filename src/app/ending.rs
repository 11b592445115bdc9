//! How a command ended.

use crate::engine::Summary;
use crate::model::Stop;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Success,
    Failure,
    /// Every task that failed timed out.
    TimedOut,
    Stopped(Stop),
    /// The work was done, and a `fail_if` holds.
    Matched,
    /// For an approval.
    Waiting,
}

impl Ending {
    pub(crate) fn failure_if(found_something: bool) -> Self {
        if found_something { Self::Failure } else { Self::Success }
    }

    /// What it becomes if the run's output could not be delivered.
    pub(crate) fn at_least_failure(self) -> Self {
        if matches!(self, Self::Success | Self::Waiting | Self::Matched) {
            Self::Failure
        } else {
            self
        }
    }

    pub(crate) fn of(summary: &Summary) -> Self {
        match summary.document.stopped {
            _ if summary.document.success => Self::Success,
            None if summary.is_only_waiting() => Self::Waiting,
            None if summary.is_only_held() => Self::Matched,
            None | Some(Stop::Failure) if summary.failed == 0 && summary.timed_out > 0 => {
                Self::TimedOut
            }
            stopped => stopped.map_or(Self::Failure, Self::Stopped),
        }
    }
}
