//! Exit codes.

use std::process::ExitCode;

use crate::app::Ending;
use crate::model::Stop;

/// Nothing was started.
pub(super) const USAGE: u8 = 2;

pub(super) fn code(ending: Ending) -> ExitCode {
    ExitCode::from(match ending {
        Ending::Success => 0,
        Ending::Failure | Ending::Stopped(Stop::Failure | Stop::Cancelled) => 1,
        Ending::Stopped(Stop::Budget) => 3,
        Ending::Waiting => 4,
        Ending::Matched => 5,
        Ending::TimedOut => 124,
        Ending::Stopped(Stop::Sighup) => 129,
        Ending::Stopped(Stop::Sigint) => 130,
        Ending::Stopped(Stop::Sigquit) => 131,
        Ending::Stopped(Stop::Sigterm) => 143,
    })
}
