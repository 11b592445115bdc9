//! Spells out `best_of`: a task becomes its candidates, their judge and the pick.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::matrix::check_candidates;
use super::options::Options;
use super::spec::Resolver;
use super::twist::Twist;
use crate::backend::is_writer;
use crate::config::Settings;
use crate::input::{BestOf, TaskEntry, TaskOptions};
use crate::model::{Extras, Graph, Role, Rule, Seat, StepKind, Task, letters};

/// How the tasks of a contest are set up.
pub(super) struct Lineup {
    /// An index into the specs for each of its tasks.
    pub(super) specs: Vec<usize>,
    rule: Rule,
}

/// The candidates that the entry is to have. A conversation goes on with one agent.
pub(super) fn best_of<'a>(entry: &'a TaskEntry, options: &'a Options) -> Option<&'a BestOf> {
    let manner = entry.manner.as_deref();
    let can_compete = entry.kind().is_agent() && manner.is_none_or(|it| it.continues.is_none());
    options
        .contest
        .best_of
        .as_ref()
        .or_else(|| manner?.contest.best_of.as_ref())
        .filter(|_| can_compete)
}

impl BestOf {
    pub(super) fn twists(&self, base: &Twist) -> impl Iterator<Item = Twist> {
        let twist = |route: &Option<String>| match route {
            Some(route) => base.clone().on(route),
            None => base.clone(),
        };
        self.0.iter().map(twist).map(Twist::isolated)
    }
}

impl Lineup {
    /// `None` for an entry without candidates.
    pub(super) fn of(
        entry: &TaskEntry,
        (resolver, options): (&mut Resolver<'_>, &Options),
        base: Option<&Twist>,
        is_stubbed: bool,
    ) -> Result<Option<Self>> {
        let Some(best_of) = best_of(entry, options) else { return Ok(None) };
        let base = &Twist { is_candidate: true, ..base.cloned().unwrap_or_default() };
        check_candidates(base, best_of)?;
        let (agent, own) = (entry.agent.as_deref(), entry.options.as_deref());
        let candidate = |twist| resolver.twisted(agent, own, is_stubbed, Some(&twist));
        let mut specs = best_of.twists(base).map(candidate).collect::<Result<Vec<_>>>()?;
        let written = entry.manner.as_ref().and_then(|it| it.contest.pick.as_deref());
        let pick = options.contest.pick.as_deref().or(written).unwrap_or("smallest");
        let rule = match &*pick.to_lowercase() {
            "smallest" => Rule::Smallest,
            "cheapest" => Rule::Cheapest,
            _ => Rule::Judge,
        };
        let TaskOptions { cwd, settings, .. } = own.cloned().unwrap_or_default();
        let Settings { timeout, cache, sources, cache_dir, .. } = settings;
        let place = TaskOptions { cwd, ..TaskOptions::default() };
        if rule == Rule::Judge {
            let schema = Some(verdict_schema(specs.len()));
            let twist = Twist {
                settings: Settings { schema, ..Settings::default() },
                is_judge: true,
                ..Twist::default()
            };
            let settings = Settings { timeout, cache, sources, cache_dir, ..Settings::default() };
            let own = TaskOptions { read_only: true, settings, ..place.clone() };
            let judge =
                resolver.twisted(Some(pick), Some(&own), is_stubbed, Some(&twist.isolated()));
            specs.push(judge.context("`pick` must be smallest, cheapest or an agent")?);
        }
        let settings = Settings { timeout, ..Settings::default() };
        specs.push(
            resolver.without_agent(StepKind::Pick, Some(&TaskOptions { settings, ..place }))?,
        );
        Ok(Some(Self { specs, rule }))
    }

    fn candidates(&self) -> usize {
        self.specs.len() - 1 - usize::from(self.rule == Rule::Judge)
    }

    /// What the ids of its candidates and its judge end in.
    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        let judge = (self.rule == Rule::Judge).then(|| "judge".to_owned());
        (1..=self.candidates()).map(|number| number.to_string()).chain(judge)
    }

    /// `task` is as it was written, and `id` makes an id of one of the names.
    pub(super) fn tasks(&self, task: &Task, id: impl Fn(&str) -> String) -> Vec<Task> {
        let (candidates, mut names) = (self.candidates(), self.names());
        let seated = |(place, spec): (usize, &usize)| {
            let seat = Seat { place, candidates, rule: self.rule };
            let written = task.extras().clone();
            let Extras { may_fail, fail_if, stub, sources, attachments, cell, .. } =
                written.clone();
            let id = names.next().map_or_else(|| task.id.clone(), |name| id(&name));
            let extras = match seat.role() {
                Role::Candidate => Extras { may_fail: false, fail_if: None, ..written },
                Role::Judge => Extras { stub, sources, attachments, ..Extras::default() },
                Role::Pick => Extras { may_fail, fail_if, stub, ..Extras::default() },
            };
            let extras = Extras { seat: Some(seat), cell, ..extras }.boxed();
            Task { id, spec: *spec, extras, ..task.clone() }
        };
        self.specs.iter().enumerate().map(seated).collect()
    }
}

/// The reason comes first, so that the model has given it before it decides.
fn verdict_schema(candidates: usize) -> Value {
    json!({
        "type": "object",
        "properties": {
            "reason": {"type": "string"},
            "winner": {"type": "string", "enum": letters().take(candidates).collect::<Vec<_>>()},
        },
        "required": ["reason", "winner"],
        "additionalProperties": false,
    })
}

pub(super) fn warn_of_idleness(graph: &Graph) -> Option<String> {
    let rewards_idleness = |task: &Task| {
        let spec = &graph.specs[task.spec];
        task.extras().seat.is_some_and(|it| it.role() == Role::Candidate && it.rule != Rule::Judge)
            && is_writer(spec)
            && spec.check.is_none()
    };
    graph.tasks().any(|(_, task)| rewards_idleness(task)).then(|| {
        "without a check, the candidate that does least is picked; add --check, or --pick an agent as judge"
            .to_owned()
    })
}
