//! Tells a writer's changes from those of other hands.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::Reason;
use super::company::Deeds;
use super::fingerprint::{Stamp, Time};
use super::footprint::{Program, Trail};
use super::outset::{Outset, Place, differing};
use super::stock::meanwhile;
use super::view::{Set, is_outside};
use super::walk::is_within;

const CROWDED: &str = "its changes cannot be told from those of another task that wrote at the same time; use --isolate or --jobs 1";

impl Outset {
    /// The files that it has written. It fails where that cannot be told. `sources` are as they are now.
    pub(super) fn own_writes(
        &self,
        (trail, others): (&Trail, &Deeds),
        (before, now): &(Arc<Set>, Arc<Set>),
        sources: &[Arc<Set>],
    ) -> Result<BTreeSet<String>, Reason> {
        let (view, powers) = (&self.view, self.query.setting.powers);
        if trail.written().any(|name| is_outside(name)) {
            return Err("it wrote outside the project".to_owned());
        }
        let mut written: BTreeSet<_> = trail.written().cloned().collect();
        if self.place == Place::OwnWorktree {
            written.retain(|name| now.has(name));
            return Ok(differing(before, now).cloned().chain(written).collect());
        }
        if powers.hides_reads || !trail.programs.is_empty() {
            if before.head != now.head {
                return Err(meanwhile("HEAD"));
            }
            written.extend(differing(before, now).cloned());
            if let Some(before) = &self.stamps {
                let now = self.all_stamps()?;
                let names = before.keys().chain(now.keys());
                written.extend(names.filter(|it| before.get(*it) != now.get(*it)).cloned());
            }
        }
        let is_watched = self.place == Place::UsersFiles && !powers.hides_calls;
        let is_foreign = |at: Time| at > self.began && trail.programs_at(at).next().is_none();
        let mut own = BTreeSet::new();
        for name in written {
            let (stamp, touch) = (Stamp::at(&view.place(&name)), trail.touched.get(&name));
            let is_as_written = touch.is_some_and(|it| it.is_written && it.stamp == stamp);
            let [found, left] = [before, now].map(|it| Some(&it.files.get(&name)?.fingerprint));
            let changed = stamp.map_or_else(|| emptied_at(&view.place(&name)), |it| it.changed);
            let names_it = |program: &Program| {
                let has_come_or_gone = found.is_none() || left.is_none();
                let is_above = |it: &String| !it.is_empty() && is_within(&name, it);
                program.names.contains(&name)
                    || (has_come_or_gone && program.names.iter().any(is_above))
            };
            let is_named = trail.programs_at(changed).any(names_it)
                || (stamp.is_none() && trail.programs.iter().any(names_it));
            let is_by_program = powers.edits
                && (!is_watched || is_named || trail.programs_at(changed).next().is_some());
            // To take the user's edit of such a file for the task's own would make its answer stale.
            let is_in_doubt = || {
                let is_source = self.sources.iter().chain(sources).any(|it| it.has(&name));
                (is_watched || (powers.is_command && self.place == Place::UsersFiles))
                    && found != left
                    && !is_named
                    && touch
                        .filter(|_| is_watched)
                        .map_or(is_source || !self.query.has_sources(), |it| !it.is_written)
            };
            match () {
                () if others.may_include(&name) => return Err(CROWDED.to_owned()),
                () if is_watched
                    && touch.is_some_and(|it| it.found.iter().any(|at| is_foreign(*at))) =>
                {
                    return Err(meanwhile(&name));
                }
                () if is_as_written => {}
                () if is_by_program && !others.is_empty() => return Err(CROWDED.to_owned()),
                () if is_by_program && is_in_doubt() => {
                    return Err(meanwhile(&name) + "; if it did that itself, use --isolate");
                }
                () if is_by_program => {}
                // Such as the log of a server that the user has running.
                () if found.is_none() && left.is_none() && touch.is_none() => continue,
                () => return Err(meanwhile(&name)),
            }
            own.insert(name);
        }
        Ok(own)
    }
}

/// A file that is gone has left its time on the nearest folder above it.
fn emptied_at(place: &Path) -> Time {
    let folder = place.ancestors().skip(1).find_map(|folder| folder.metadata().ok());
    folder.as_ref().map(Stamp::time_of).unwrap_or_default()
}
