//! `--stub`: answers that stand in for those of steps, so that a pipeline can be rehearsed.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::fault::ResolveFault;
use super::outline::{Outline, Target};
use crate::input::{TaskEntry, read_output};
use crate::model::{Spec, StepKind, Stub};
use crate::support::answer::{NoPick, UNCLEAR, pick_json};
use crate::support::fault::OrFault;
use crate::support::files::{self, MIB};
use crate::support::schema::Schema;
use crate::support::text::{some_of, suggest};

const MAX_BYTES: usize = 16 * MIB;

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct StubFlag {
    /// A step, which `@2` narrows to one round.
    pub(crate) id: String,
    pub(crate) file: PathBuf,
    pub(crate) fails: bool,
}

struct Given<'a> {
    flag: &'a StubFlag,
    target: Target,
    /// Counted from 0. It may leave the inner loops open.
    rounds: Vec<usize>,
    text: String,
}

pub(super) struct Stubs<'a>(Vec<Given<'a>>);

impl<'a> Stubs<'a> {
    pub(super) fn read(flags: &'a [StubFlag], outline: &Outline<'_>) -> Result<Self> {
        let read = |flag: &'a StubFlag| {
            let (target, rounds) = find(&flag.id, outline)?;
            anyhow::Ok(Given {
                flag,
                target,
                rounds,
                text: files::read_named(&flag.file, MAX_BYTES)?,
            })
        };
        let all = flags
            .iter()
            .map(|flag| read(flag).with_context(|| format!("the stub for `{}`", flag.id)));
        all.collect::<Result<_>>().map(Self)
    }

    /// The narrowest one wins.
    fn find(&self, task: Target, rounds: &[usize]) -> Option<&Given<'a>> {
        let fits = |given: &&Given<'a>| {
            given.target.item == task.item
                && given.target.element.is_none_or(|element| Some(element) == task.element)
                && rounds.starts_with(&given.rounds)
        };
        self.0.iter().filter(fits).max_by_key(|given| (given.rounds.len(), given.target.element))
    }

    /// Whether the task never runs, and so needs no backend.
    pub(super) fn cover(&self, task: Target) -> bool {
        self.find(task, &[]).is_some()
    }

    /// Fails if the stub is no answer that the task could have given.
    pub(super) fn of(
        &self,
        (task, rounds): (Target, &[usize]),
        entry: &TaskEntry,
        spec: &Spec,
    ) -> Result<Option<Stub>> {
        let Some(Given { flag, text, .. }) = self.find(task, rounds) else { return Ok(None) };
        let schema = spec.schema.as_ref().and_then(|schema| Schema::compile(schema).ok());
        let (output, value) = match (entry.manner.as_deref(), schema) {
            (Some(manner), schema) if manner.kind == StepKind::Run => {
                (&**text, read_output(text, manner.output, schema.as_ref()))
            }
            (_, Some(schema)) if !flag.fails => {
                (text.trim_end(), structured(text, &schema).map(Some))
            }
            _ => (text.trim_end(), Ok(None)),
        };
        let misfit =
            |problem| anyhow!("the stub {} for `{}` {problem}", flag.file.display(), flag.id);
        let structured =
            if flag.fails { value.unwrap_or_default() } else { value.map_err(misfit)? };
        Ok(Some(Stub { output: output.to_owned(), structured, fails: flag.fails }))
    }
}

fn find(id: &str, outline: &Outline<'_>) -> Result<(Target, Vec<usize>)> {
    let (mut name, mut rounds) = (id, Vec::new());
    while !outline.names.contains_key(name)
        && let Some((rest, Ok(round))) =
            name.rsplit_once('@').map(|(rest, it)| (rest, it.parse::<usize>()))
    {
        rounds.insert(0, round.wrapping_sub(1));
        name = rest;
    }
    let target = *outline.names.get(name).or_fault(|| ResolveFault::UnknownStep {
        reference: "it".to_owned(),
        suggestion: suggest(name, outline.names.keys().map(String::as_str)),
        steps: some_of(outline.names.keys()),
    })?;
    let item = &outline.items[target.item];
    let answers = item.step.entries().first().is_some_and(|entry| entry.kind().gives_answer());
    ensure!(answers, ResolveFault::StubWithoutAnswer);
    let last = outline.with_last_rounds(target.item, &[]);
    let exists =
        rounds.len() <= last.len() && rounds.iter().zip(last).all(|(it, last)| *it <= last);
    ensure!(exists, ResolveFault::NoSuchRound { id: name.to_owned() });
    Ok((target, rounds))
}

fn structured(text: &str, schema: &Schema) -> Result<Value, String> {
    match pick_json(text, |value| schema.fits(value)) {
        Ok(value) | Err(NoPick::Unfit(value)) => schema.check(&value).map(|()| value),
        Err(NoPick::NoJson) => Err("it holds no valid JSON".to_owned()),
        Err(NoPick::Unclear) => Err(UNCLEAR.to_owned()),
    }
    .map_err(|faults| format!("does not match the schema: {faults}"))
}
