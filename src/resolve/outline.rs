//! A pipeline's steps by name, and where each round's copy of them lies in the graph.

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;

use super::fault::ResolveFault;
use crate::input::{Body, Draft, Repeat, Spot, Step, TaskEntry, place};
use crate::model::{MAX_EACH_ITEMS, MAX_ID_BYTES, NodeId, is_valid_id};

/// Of the steps in loops, with each counted once for every round.
pub(super) const MAX_REPEATED_STEPS: usize = 100_000;

/// An index into [`Outline::items`].
pub(super) type ItemId = usize;

/// A step as it is written.
pub(super) struct Item<'a> {
    pub(super) step: &'a Step,
    pub(super) id: String,
    /// The ids of its tasks.
    pub(super) members: Vec<String>,
    /// The loops around it, outermost first.
    pub(super) loops: Vec<ItemId>,
    /// The steps of its rounds, if it is a loop.
    pub(super) children: Vec<ItemId>,
    /// The step written before it in the same list.
    pub(super) before: Option<ItemId>,
    /// Its place in that list, from 1.
    number: usize,
    /// Its first node, counted from the start of the graph or of the round that it is in.
    offset: usize,
    /// How many nodes it takes, and each of its rounds.
    size: usize,
    pub(super) width: usize,
}

/// A step, or one task of a group.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Target {
    pub(super) item: ItemId,
    pub(super) element: Option<usize>,
}

pub(super) struct Outline<'a> {
    pub(super) draft: &'a Draft,
    /// In the order of the file.
    pub(super) items: Vec<Item<'a>>,
    pub(super) top: Vec<ItemId>,
    pub(super) names: IndexMap<String, Target>,
}

impl<'a> Item<'a> {
    pub(super) fn repeat(&self) -> Option<&'a Repeat> {
        if let Body::Repeat(repeat) = &self.step.body { Some(repeat) } else { None }
    }

    pub(super) fn max_rounds(&self) -> usize {
        self.repeat().map_or(1, |repeat| repeat.max_rounds as usize)
    }

    pub(super) fn is_group(&self) -> bool {
        matches!(self.step.body, Body::Group(_))
    }
}

impl<'a> Outline<'a> {
    pub(super) fn new(draft: &'a Draft) -> Result<Self> {
        let mut outline =
            Self { draft, items: Vec::new(), top: Vec::new(), names: IndexMap::new() };
        outline.top = outline.add_all(&draft.steps, &[])?.0;
        let loops = outline.top.iter().filter(|item| outline.items[**item].repeat().is_some());
        let mut repeated = 0usize;
        for &item in loops {
            repeated = repeated.saturating_add(outline.copies(item));
            if repeated > MAX_REPEATED_STEPS {
                let fault = ResolveFault::TooManyRounds { limit: MAX_REPEATED_STEPS };
                return outline.at(
                    Target { item, element: None },
                    "max_rounds",
                    None,
                    Err(fault.into()),
                );
            }
        }
        for (id, target) in &outline.names {
            outline.at(*target, "id", None, outline.check_not_generated(id))?;
        }
        Ok(outline)
    }

    /// Returns the steps and how many nodes they take.
    fn add_all(&mut self, steps: &'a [Step], loops: &[ItemId]) -> Result<(Vec<ItemId>, usize)> {
        let (mut added, mut size) = (Vec::with_capacity(steps.len()), 0usize);
        let prefix = loops.last().map(|it| format!("{}.", self.items[*it].id)).unwrap_or_default();
        for (step, number) in steps.iter().zip(1..) {
            let own = if let Body::Task(entry) = &step.body { &entry.id } else { &step.id };
            let id = own.clone().unwrap_or_else(|| format!("{prefix}{number}"));
            let member = |(entry, number): (&TaskEntry, usize)| match &step.body {
                Body::Group(_) => entry.id.clone().unwrap_or_else(|| format!("{id}.{number}")),
                _ => id.clone(),
            };
            let index = self.items.len();
            self.items.push(Item {
                step,
                members: step.entries().iter().zip(1..).map(member).collect(),
                id,
                loops: loops.to_vec(),
                children: Vec::new(),
                before: added.last().copied(),
                number,
                // A round begins with the node that opens it.
                offset: size.saturating_add(usize::from(!loops.is_empty())),
                size: 1,
                width: 0,
            });
            self.name(index)?;
            if let Body::Repeat(repeat) = &step.body {
                let (children, body) = self.add_all(&repeat.steps, &[loops, &[index]].concat())?;
                let item = &mut self.items[index];
                (item.children, item.width) = (children, body.saturating_add(2));
                item.size = item.width.saturating_mul(item.max_rounds()).saturating_add(1);
            }
            size = size.saturating_add(self.items[index].size);
            added.push(index);
        }
        Ok((added, size))
    }

    fn name(&mut self, item: ItemId) -> Result<()> {
        let written = &self.items[item];
        let members = written.members.iter().zip(0..).filter(|_| written.is_group());
        let members = members.map(|(id, element)| (id, Some(element)));
        for (id, element) in [(&written.id, None)].into_iter().chain(members) {
            let target = Target { item, element };
            let is_new = !self.names.contains_key(id);
            self.at(target, "id", None, check_id(id, is_new))?;
            self.names.insert(id.clone(), target);
        }
        Ok(())
    }

    /// How many tasks a step stands for over all its rounds.
    fn copies(&self, item: ItemId) -> usize {
        let item = &self.items[item];
        let inner = item.children.iter().map(|child| self.copies(*child));
        inner.fold(item.members.len(), usize::saturating_add).saturating_mul(item.max_rounds())
    }

    /// The tasks of `each` are called `ID.1`, and those of a loop `ID@1`.
    fn check_not_generated(&self, id: &str) -> Result<()> {
        let of_each = id.rsplit_once('.').filter(|(step, number)| {
            number.parse().is_ok_and(|number: usize| (1..=MAX_EACH_ITEMS).contains(&number))
                && self.names.get(*step).is_some_and(|it| self.items[it.item].step.each.is_some())
        });
        let is_repeated = |step| {
            self.names.get(step).is_some_and(|it: &Target| !self.items[it.item].loops.is_empty())
        };
        let of_loop =
            id.match_indices('@').map(|(at, _)| &id[..at]).find(|step| is_repeated(*step));
        if let Some(step) = of_each.map(|(step, _)| step).or(of_loop) {
            bail!(ResolveFault::IdNeeded { taken: id.to_owned(), id: step.to_owned() });
        }
        Ok(())
    }

    /// The step's first node. `rounds` has one for each loop around it, counted from 0.
    pub(super) fn first_node(&self, item: ItemId, rounds: &[usize]) -> NodeId {
        let item = &self.items[item];
        let of_loop = |(outer, round): (&ItemId, &usize)| {
            self.items[*outer].offset + round * self.items[*outer].width
        };
        item.offset + item.loops.iter().zip(rounds).map(of_loop).sum::<usize>()
    }

    /// The node that stands for the step.
    pub(super) fn node(&self, item: ItemId, rounds: &[usize]) -> NodeId {
        self.first_node(item, rounds) + self.items[item].size - 1
    }

    /// The same in the round before, which may be the last of an outer loop's round before.
    pub(super) fn earlier_node(&self, item: ItemId, rounds: &[usize]) -> Option<NodeId> {
        let level = rounds.iter().rposition(|round| *round > 0)?;
        let start = [&rounds[..level], &[rounds[level] - 1]].concat();
        Some(self.node(item, &self.with_last_rounds(item, &start)))
    }

    /// `start`, followed by the last round of each further loop around the step.
    pub(super) fn with_last_rounds(&self, item: ItemId, start: &[usize]) -> Vec<usize> {
        let further = self.items[item].loops.iter().skip(start.len());
        start.iter().copied().chain(further.map(|it| self.items[*it].max_rounds() - 1)).collect()
    }

    /// The one task that `target` names, if it is no more than one.
    pub(super) fn entry(&self, target: Target) -> Option<&'a TaskEntry> {
        match (&self.items[target.item].step.body, target.element) {
            (Body::Task(entry), _) => Some(entry),
            (Body::Group(entries), Some(element)) => entries.get(element),
            _ => None,
        }
    }

    /// Gives an error the place of `word` in the value of the target's `key`.
    pub(super) fn at<T>(
        &self,
        target: Target,
        key: &str,
        word: Option<&str>,
        outcome: Result<T>,
    ) -> Result<T> {
        outcome.with_context(|| self.place(target, key, word))
    }

    pub(super) fn place(&self, target: Target, key: &str, word: Option<&str>) -> String {
        let item = &self.items[target.item];
        let Some(source) = &self.draft.source else {
            let line = self.entry(target).and_then(|entry| entry.line);
            return place(self.draft.file.as_deref(), "step", item.number, line);
        };
        let member = |element| item.step.spot.below("parallel").below(element);
        let spot: Spot = target.element.map_or_else(|| item.step.spot.clone(), member);
        format!("{}: step {}", source.place(&spot.below(key), word), item.id)
    }
}

pub(super) fn check_id(id: &str, is_new: bool) -> Result<()> {
    ensure!(is_valid_id(id), ResolveFault::InvalidId { limit: MAX_ID_BYTES });
    ensure!(is_new, ResolveFault::RepeatedId { id: id.to_owned() });
    Ok(())
}
