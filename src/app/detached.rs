//! The moment at which a run with `--detach` leaves its caller.

use anyhow::Result;

use super::fault::AppFault;
use crate::engine::{Answer, Control, Ledger, Observer, State};
use crate::model::{Key, Stop, TaskResult};
use crate::process::detach;
use crate::report::{Format, View, console};
use crate::store::{Entry, Place, RunFolder};
use crate::support::fault::OrFault;

/// Gives the warnings so far, and returns what a run prints as it detaches.
pub(super) fn farewell(ledger: &mut Ledger, warnings: &[String], view: View) -> Result<String> {
    let journal = &mut ledger.journal;
    if journal.socket.is_none() {
        journal.listen().or_fault(|| AppFault::CannotDetach)?;
    }
    let RunFolder { id, secrets, .. } = &journal.folder;
    for warning in warnings {
        console::warning(&secrets.mask(warning));
    }
    if !view.quiet {
        console::note(&format!("Follow it with `subagent runs watch {id}`."));
    }
    Ok(match view.format.unwrap_or_default() {
        Format::Text => format!("{id}\n"),
        Format::Json | Format::Jsonl => format!("{}\n", serde_json::json!({"run_id": id})),
    })
}

/// Detaches once the start is in the journal, so that `runs wait` finds this start and no older one.
pub(super) struct Detacher<'a, O> {
    /// `None` for a run that stays, or has left.
    pub(super) farewell: Option<String>,
    pub(super) control: &'a Control,
    pub(super) then: O,
}

impl<O: Observer> Observer for Detacher<'_, O> {
    fn tell(&mut self, entry: Entry, place: Option<Place>, state: &State) {
        // Nobody would know of a run whose caller has gone.
        if self.farewell.take().is_some_and(|words| detach::go_on_alone(&words).is_err()) {
            self.control.stop(Stop::Cancelled);
        }
        self.then.tell(entry, place, state);
    }

    fn ask(&mut self, waiting: &TaskResult) -> Option<Answer> {
        self.then.ask(waiting)
    }

    fn hear(&mut self, key: Key, text: String, state: &State) {
        self.then.hear(key, text, state);
    }
}
