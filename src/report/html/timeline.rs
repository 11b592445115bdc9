//! When each task was at work, with its retries, checks and hits of the cache.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use super::chronicle::{Activity, Chronicle, Spell};
use super::tasks::Listed;
use super::tone::Share;
use crate::report::forms;

/// With more tasks, those that did not overlap share a lane.
const NAMED_LANES: usize = 60;
const MAX_BARS: usize = 25_000;

pub(super) struct Timeline {
    pub(super) lanes: Vec<Lane>,
    pub(super) is_packed: bool,
    /// The bars are too thin for a line between them.
    pub(super) is_dense: bool,
    pub(super) rounds: Vec<Share>,
    pub(super) ticks: [String; 3],
    pub(super) legend: Vec<Activity>,
    /// The tasks that it has no room for.
    pub(super) left_out: usize,
}

#[derive(Default)]
pub(super) struct Lane {
    /// The task's number on the page and its id, unless the lane is shared.
    pub(super) name: Option<(usize, String)>,
    pub(super) bars: Vec<Bar>,
}

pub(super) struct Bar {
    pub(super) task: usize,
    pub(super) kind: Activity,
    pub(super) x: Share,
    pub(super) width: Share,
    pub(super) length: String,
}

impl Activity {
    const ALL: [Self; 7] = [
        Self::Work,
        Self::Check,
        Self::Retried,
        Self::Failed,
        Self::Stopped,
        Self::Cached,
        Self::Setup,
    ];

    pub(super) fn class(self) -> &'static str {
        self.words().rsplit(' ').next().unwrap_or_default()
    }

    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Setup => "setup",
            Self::Work => "at work",
            Self::Check => "check",
            Self::Failed => "failed",
            Self::Retried => "failed and retried",
            Self::Stopped => "unfinished",
            Self::Cached => "from the cache",
        }
    }
}

impl Timeline {
    /// `None` if no task has begun, or the record has no times, as one of format 1.
    pub(super) fn of(chronicle: &Chronicle, listed: &[Listed]) -> Option<Self> {
        let spells_of = |task: &Listed| {
            Some(&chronicle.tasks.get(&task.key?)?.spells[..]).filter(|it| !it.is_empty())
        };
        let mut tasks: Vec<_> =
            listed.iter().filter_map(|task| Some((task, spells_of(task)?))).collect();
        tasks.sort_by_key(|(_, spells)| spells[0].from);
        let is_packed = tasks.len() > NAMED_LANES;
        let whole = Some(chronicle.length).filter(|length| !length.is_zero())?;
        let share = |time: Duration| Share(time.div_duration_f64(whole));
        let (mut lanes, mut free, mut bars) = (Vec::<Lane>::new(), BinaryHeap::new(), 0);
        let mut left_out = tasks.len();
        for (task, spells) in &tasks {
            bars += spells.len();
            if bars > MAX_BARS {
                break;
            }
            let is_free = |Reverse((since, _)): &Reverse<(Duration, usize)>| {
                is_packed && *since <= spells[0].from
            };
            let lane = free.peek().is_some_and(is_free).then(|| free.pop()).flatten();
            let lane = lane.map_or(lanes.len(), |Reverse((_, lane))| lane);
            lanes.resize_with(lanes.len().max(lane + 1), Lane::default);
            lanes[lane].name = (!is_packed).then(|| (task.number, task.id.clone()));
            let has_failed = spells.last().is_some_and(|last| last.kind == Activity::Failed);
            lanes[lane].bars.extend(spells.iter().map(|&Spell { kind, from, to }| Bar {
                task: task.number,
                // Among many, a failure that shows only in its check would be lost.
                kind: if is_packed && kind == Activity::Work && has_failed {
                    Activity::Failed
                } else {
                    kind
                },
                x: share(from),
                // A rectangle without a width is not drawn at all.
                width: share(to.saturating_sub(from).max(whole / 5000)),
                length: forms::elapsed(to.saturating_sub(from)),
            }));
            free.push(Reverse((spells[spells.len() - 1].to, lane)));
            left_out -= 1;
        }
        let is_shown =
            |kind: &Activity| lanes.iter().flat_map(|lane| &lane.bars).any(|bar| bar.kind == *kind);
        let legend = Activity::ALL.into_iter().filter(is_shown).collect();
        (!tasks.is_empty()).then(|| Self {
            legend,
            rounds: chronicle.rounds.iter().take(NAMED_LANES).map(|time| share(*time)).collect(),
            ticks: [0, 1, 2].map(|half| forms::elapsed(whole * half / 2)),
            is_dense: lanes.iter().any(|lane| lane.bars.len() > NAMED_LANES),
            lanes,
            is_packed,
            left_out,
        })
    }
}
