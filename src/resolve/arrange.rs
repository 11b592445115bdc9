//! How each step of a pipeline is set up, which is the same in every round, and its inputs.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;

use super::contest::{Lineup, best_of};
use super::fault::ResolveFault;
use super::links::unknown_input;
use super::options::Options;
use super::outline::{Outline, Target};
use super::spec::Resolver;
use super::stubs::Stubs;
use super::twist::Twist;
use crate::agent::LookupError;
use crate::config::Declared;
use crate::input::{Draft, Spot, TaskEntry, TaskOptions};
use crate::model::StepKind;
use crate::support::fault::{self, OrFault};
use crate::support::text::{some_of, suggest};

/// The entry that has begun a task's conversation, and so names its agent, and the task's options.
type Arrangement<'a> = (&'a TaskEntry, Option<TaskOptions>);

/// Indexes into the specs.
#[derive(Default)]
pub(super) struct Cast {
    /// By step and task. A loop has one for itself, and a contest that of its first candidate.
    pub(super) specs: Vec<Vec<usize>>,
    pub(super) lineups: HashMap<Target, Lineup>,
    /// For a task that goes on from a contest, one for each candidate.
    pub(super) by_winner: HashMap<Target, Vec<usize>>,
}

pub(super) fn cast<'a>(
    outline: &Outline<'a>,
    (resolver, flags): (&mut Resolver<'_>, &Options),
    stubs: &Stubs<'_>,
) -> Result<Cast> {
    let (mut cast, mut known) = (Cast::default(), HashMap::new());
    for (index, item) in outline.items.iter().enumerate() {
        if item.repeat().is_some() {
            cast.specs.push(vec![resolver.without_agent(StepKind::Repeat, None)?]);
            continue;
        }
        let spec = |(element, entry): (usize, &'a TaskEntry)| {
            let task = Target { item: index, element: item.is_group().then_some(element) };
            let outcome = if entry.kind().is_agent() {
                let (first, options) = arrangement(outline, (task, entry), &known)?;
                let (agent, is_stubbed) = (first.agent.as_deref(), stubs.cover(task));
                let mut spec = || {
                    let is_one = !item.is_group() && item.step.each.is_none();
                    ensure!(
                        is_one || best_of(entry, flags).is_none(),
                        ResolveFault::ContestAmongSeveral
                    );

                    if let Some(lineup) = Lineup::of(entry, (resolver, flags), None, is_stubbed)? {
                        return Ok(cast.lineups.entry(task).or_insert(lineup).specs[0]);
                    }
                    let Some(candidates) = best_of(first, flags) else {
                        return resolver.spec(agent, options.as_ref(), is_stubbed);
                    };
                    let heir =
                        |it| resolver.twisted(agent, options.as_ref(), is_stubbed, Some(&it));
                    let specs =
                        candidates.twists(&Twist::default()).map(heir).collect::<Result<_>>()?;
                    Ok(cast.by_winner.entry(task).or_insert(specs)[0])
                };
                let spec = spec();
                if entry.manner.as_ref().is_some_and(|it| it.continues.is_some()) {
                    known.insert(task, (first, options));
                }
                spec
            } else {
                resolver.without_agent(entry.kind(), entry.options.as_deref())
            };
            let is_about_agent =
                outcome.as_ref().is_err_and(|it| fault::find::<LookupError>(it).is_some());
            outline.at(
                task,
                &if is_about_agent { "agent".to_owned() } else { entry.text_key() },
                None,
                outcome,
            )
        };
        let specs = item.step.entries().iter().enumerate().map(spec).collect::<Result<_>>()?;
        cast.specs.push(specs);
    }
    Ok(cast)
}

/// A step with `continue` is set up like the one that began the conversation. What judged that
/// step's answer does not judge this one.
fn arrangement<'a>(
    outline: &Outline<'a>,
    (task, entry): (Target, &'a TaskEntry),
    known: &HashMap<Target, Arrangement<'a>>,
) -> Result<Arrangement<'a>> {
    let (mut at, mut first, mut options) = (task, entry, entry.options.as_deref().cloned());
    // A circle of them is found with all the others.
    for _ in 0..outline.names.len() {
        let Some(id) = first.manner.as_ref().and_then(|manner| manner.continues.as_ref()) else {
            break;
        };
        let (source, earlier) =
            outline.at(at, "continue", Some(id), conversation(outline, at, id))?;
        if source == at {
            break;
        }
        let whole = known.get(&source);
        let TaskOptions { cwd, tools, read_only, mut settings } = whole
            .map_or(earlier.options.as_deref(), |(_, it)| it.as_ref())
            .cloned()
            .unwrap_or_default();
        (settings.schema, settings.check, settings.check_rounds) = (None, None, None);
        let own = options.unwrap_or_default();
        let (read_only, settings) = (read_only || own.read_only, own.settings.or(settings));
        (at, first, options) =
            (source, earlier, Some(TaskOptions { cwd, tools, read_only, settings }));
        if let Some((first, _)) = whole {
            return Ok((*first, options));
        }
    }
    Ok((first, options))
}

fn conversation<'a>(
    outline: &Outline<'a>,
    own: Target,
    id: &str,
) -> Result<(Target, &'a TaskEntry)> {
    let source = *outline.names.get(id).or_fault(|| ResolveFault::UnknownStep {
        reference: format!("`continue: {id}`"),
        suggestion: suggest(id, outline.names.keys().map(String::as_str)),
        steps: some_of(outline.names.keys()),
    })?;
    let is_each = outline.items[source.item].step.each.is_some() && source != own;
    let entry = outline.entry(source).filter(|entry| entry.kind().is_agent() && !is_each);
    Ok((source, entry.or_fault(|| ResolveFault::NoConversation { id: id.to_owned() })?))
}

/// The value of each input. `None` for a file that declares none.
pub(super) fn inputs(draft: &Draft, options: &Options) -> Result<Option<IndexMap<String, String>>> {
    let declared = draft.header.inputs.as_ref();
    for name in options.sets.keys() {
        let known = declared.into_iter().flat_map(IndexMap::keys);
        let input = declared.and_then(|inputs| inputs.get(name));
        let input = input.or_fault(|| unknown_input(name, known)).context("--set")?;
        ensure!(
            !input.command || !options.is_delegated,
            ResolveFault::CommandFromCaller { name: name.clone() }
        );
    }
    let Some((declared, source)) = declared.zip(draft.source.as_ref()) else { return Ok(None) };
    let mut values = IndexMap::new();
    for (name, input) in declared {
        // A blank one is most often a variable of the shell's that is not set.
        let is_usable = |value: &&String| {
            !value.trim().is_empty() || (input.default.is_some() && !input.command)
        };
        let value = options
            .sets
            .get(name)
            .map_or(input.default.as_ref(), |set| Some(set).filter(is_usable));
        let value = || {
            let about =
                input.description.as_ref().map(|text| format!(" ({text})")).unwrap_or_default();
            match value {
                Some(value) => Ok(value.clone()),
                None if input.command && options.is_delegated => {
                    bail!(ResolveFault::CommandFromCaller { name: name.clone() })
                }
                None => bail!(ResolveFault::InputNotSet { name: name.clone(), about }),
            }
        };
        let place = || source.place(&Spot::default().below("inputs").below(name), None);
        values.insert(name.clone(), value().with_context(place)?);
    }
    Ok(Some(values))
}
