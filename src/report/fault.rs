//! Why a run cannot be shown.

use std::path::PathBuf;

use crate::support::fault::faults;

faults!(
    pub(crate) enum ReportFault {
        #[cause("no report is written, since a link made during the run leads {path} elsewhere")]
        #[hint("remove the link, and get the reports with `subagent runs show`")]
        Redirected { path: PathBuf },
        #[cause("two reports name the same file")]
        #[hint("give each its own")]
        SameReportFile,
        #[cause("cannot start a thread")]
        #[hint("raise `ulimit -u`")]
        NoThread,
        #[cause("--confirm needs a terminal to ask on")]
        #[hint("use --dry-run to see the plan, then run without --confirm")]
        NoTerminal,
    }
);
