//! The nodes of a pipeline, with every round of its loops spelt out.

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;

use super::arrange::{self, Cast};
use super::commands;
use super::fault::ResolveFault;
use super::links::{Links, Names};
use super::options::Options;
use super::outline::{ItemId, Outline, Target};
use super::spec::Resolver;
use super::stubs::Stubs;
use crate::input::{Draft, Repeat, TaskEntry, Text};
use crate::model::{
    Checkpoint, Command, Condition, Extras, Fan, Node, NodeId, Slot, StepKind, Task, Template,
    TreePolicy, Turn, find_circle,
};
use crate::support::files::MIB;

/// Of the tasks and stubs in loops, with each counted once for every round.
const MAX_REPEATED_BYTES: usize = 64 * MIB;

/// The nodes, and warnings about them.
pub(super) fn nodes(
    draft: &Draft,
    resolver: &mut Resolver<'_>,
    options: &Options,
) -> Result<(Vec<Node>, IndexSet<String>)> {
    let outline = Outline::new(draft)?;
    let stubs = Stubs::read(&options.stubs, &outline)?;
    let inputs = arrange::inputs(draft, options)?;
    let cast = arrange::cast(&outline, (resolver, options), &stubs)?;
    for (target, lineup) in &cast.lineups {
        let id = &outline.items[target.item].id;
        let mut own = lineup.names().map(|name| format!("{id}.{name}"));
        if let Some(taken) = own.find(|own| outline.names.contains_key(own)) {
            let (at, fault) =
                (outline.names[&taken], ResolveFault::IdNeeded { taken, id: id.clone() });
            return outline.at(at, "id", None, Err(fault.into()));
        }
    }
    let names = Names {
        outline: &outline,
        specs: resolver.specs(),
        spec_of: &cast.specs,
        input: options.input.as_deref(),
        inputs: inputs.as_ref(),
    };
    let mut builder = Builder {
        names: &names,
        cast: &cast,
        resolver,
        stubs: &stubs,
        options,
        nodes: Vec::new(),
        steps: Vec::new(),
        repeated_bytes: 0,
        warnings: IndexSet::new(),
    };
    for item in &outline.top {
        builder.add(*item, &[], None)?;
    }
    builder.refuse_circle()?;
    Ok((builder.nodes, builder.warnings))
}

struct Builder<'a> {
    names: &'a Names<'a>,
    cast: &'a Cast,
    stubs: &'a Stubs<'a>,
    resolver: &'a Resolver<'a>,
    options: &'a Options,
    nodes: Vec<Node>,
    /// The step that each node is made from.
    steps: Vec<ItemId>,
    repeated_bytes: usize,
    warnings: IndexSet<String>,
}

impl Builder<'_> {
    /// `turn` is that of the node which has opened the round that the step is in.
    fn add(&mut self, index: ItemId, rounds: &[usize], turn: Option<Turn>) -> Result<()> {
        let outline = self.names.outline;
        let item = &outline.items[index];
        let (step, guard) = (item.step, turn.and_then(|turn| turn.guard));
        let mut links = Links::new(self.names, index, &item.loops, rounds);
        let mut needs = match &step.needs {
            Some(ids) => ids.iter().map(|id| links.need(id)).collect::<Result<_>>()?,
            None => Vec::from_iter(item.before.map(|before| outline.node(before, rounds))),
        };
        if needs.is_empty() {
            needs.extend(guard);
        }
        let mut when =
            step.when.as_ref().map(|it| links.condition("if", it).map(Box::new)).transpose()?;
        let id = with_rounds(&item.id, rounds);
        let fan = if let Some(repeat) = item.repeat() {
            let mut entrance = self.checkpoint(index, std::mem::take(&mut needs));
            (entrance.when, entrance.also_needs) = (when.take(), std::mem::take(&mut links.edges));
            needs = self.add_rounds(index, repeat, (rounds, turn), entrance)?;
            links.edges.push(self.nodes.len() - 1);
            let fail_if = self.flagged_fail_if(index, &mut links)?;
            let extras = Extras { may_fail: step.may_fail, fail_if, ..Extras::default() }.boxed();
            let description = repeat.description.clone();
            Fan::One(Task { description, extras, ..self.bare_task(index, id.clone()) })
        } else {
            self.fan(index, rounds, &mut links)?
        };
        let earlier = outline.earlier_node(index, rounds);
        let own = self.nodes.len();
        // Only a loop may read its own steps.
        links.edges.retain(|edge| *edge != own || item.repeat().is_none());
        links.edges.extend(guard);
        self.warnings.extend(links.warnings);
        let node = Node {
            also_needs: links.edges,
            continues_on_error: !self.is_approval(index) && step.continue_on_error,
            when,
            turn: turn.map(|turn| Box::new(Turn { earlier, ..turn })),
            ..Node::new(id, needs, TreePolicy::Shared, fan)
        };
        self.push(index, node);
        Ok(())
    }

    fn push(&mut self, item: ItemId, mut node: Node) {
        node.also_needs.sort_unstable();
        node.also_needs.dedup();
        node.also_needs.retain(|edge| !node.needs.contains(edge));
        self.nodes.push(node);
        self.steps.push(item);
    }

    /// Warns of a key that might be taken for a way past it.
    fn is_approval(&mut self, item: ItemId) -> bool {
        let written = &self.names.outline.items[item];
        let is_approval = written.step.entries().iter().any(|it| it.kind() == StepKind::Approve);
        if is_approval && (written.step.may_fail || written.step.continue_on_error) {
            self.warnings.insert(format!(
                "step {} is an approval, so `may_fail` and `continue_on_error` do nothing there",
                written.id
            ));
        }
        is_approval
    }

    fn bare_task(&self, item: ItemId, id: String) -> Task {
        let spec = self.names.spec_of[item][0];
        Task { id, description: None, spec, text: Template::default(), extras: None }
    }

    fn checkpoint(&self, item: ItemId, needs: Vec<NodeId>) -> Node {
        let id = self.names.outline.items[item].id.clone();
        Node::new(id.clone(), needs, TreePolicy::Shared, Fan::One(self.bare_task(item, id)))
    }

    /// Returns the nodes of the last round's steps.
    fn add_rounds(
        &mut self,
        index: ItemId,
        repeat: &Repeat,
        (outer_rounds, outer): (&[usize], Option<Turn>),
        entrance: Node,
    ) -> Result<Vec<NodeId>> {
        let outline = self.names.outline;
        let item = &outline.items[index];
        let loops = [&item.loops[..], &[index]].concat();
        let (mut guard, mut opened_by) = outer.map_or((None, None), |it| (it.guard, it.opened_by));
        let (mut entrance, mut steps) = (Some(entrance), Vec::new());
        for round in 1..=repeat.max_rounds {
            let (start, rounds) =
                (self.nodes.len(), [outer_rounds, &[round as usize - 1]].concat());
            let mut turn =
                Turn { round, max_rounds: repeat.max_rounds, guard, opened_by, earlier: None };
            let mut opening = entrance.take().unwrap_or_else(|| self.checkpoint(index, steps));
            opening.also_needs.extend(guard);
            opening.checkpoint = Some(Box::new(Checkpoint::Round { width: item.width }));
            self.push(index, Node { turn: Some(Box::new(turn)), ..opening });

            opened_by = if round > 1 { Some(start) } else { opened_by };
            (turn.guard, turn.opened_by) = (Some(start), opened_by);
            item.children.iter().try_for_each(|child| self.add(*child, &rounds, Some(turn)))?;
            steps = item.children.iter().map(|child| outline.node(*child, &rounds)).collect();

            let mut links = Links::new(self.names, index, &loops, &rounds);
            let until = Some(Box::new(Checkpoint::Until(links.condition("until", &repeat.until)?)));
            self.warnings.extend(links.warnings);
            let test = Node {
                also_needs: links.edges,
                checkpoint: until,
                ..self.checkpoint(index, vec![start])
            };
            self.push(index, Node { turn: Some(Box::new(turn)), ..test });
            guard = Some(self.nodes.len() - 1);
            self.put_behind_test(index, &rounds, start)?;
        }
        Ok(steps)
    }

    /// The steps of a round that come after those which `until` names wait for its verdict.
    fn put_behind_test(&mut self, index: ItemId, rounds: &[usize], start: NodeId) -> Result<()> {
        let (outline, test) = (self.names.outline, self.nodes.len() - 1);
        let in_round = |node: &NodeId| (start + 1..test).contains(node);
        let last_named = self.nodes[test].edges().filter(in_round).max();
        let idle = last_named.ok_or_else(|| ResolveFault::UntilNamesNoStep.into());
        let last_named = outline.at(Target { item: index, element: None }, "until", None, idle)?;
        let (mut leads_to_test, mut next) = (vec![false; test - start], vec![test]);
        while let Some(node) = next.pop() {
            let is_new = |need: &NodeId| !std::mem::replace(&mut leads_to_test[need - start], true);
            next.extend(self.nodes[node].edges().filter(in_round).filter(is_new));
        }
        for child in &outline.items[index].children {
            let (first, last) = (outline.first_node(*child, rounds), outline.node(*child, rounds));
            if first > last_named && !leads_to_test[last - start] {
                let node = &mut self.nodes[first];
                node.also_needs.push(test);
                node.turn.iter_mut().for_each(|turn| turn.guard = Some(test));
            }
        }
        Ok(())
    }

    fn fan(&mut self, index: ItemId, rounds: &[usize], links: &mut Links<'_>) -> Result<Fan> {
        let item = &self.names.outline.items[index];
        let list = item.step.each.as_ref().map(|source| links.list(source)).transpose()?;
        let mut tasks = Vec::with_capacity(item.members.len());
        for (element, entry) in item.step.entries().iter().enumerate() {
            links.own.element = item.is_group().then_some(element);
            tasks.push(self.task(entry, rounds, links)?);
        }
        if let (Some(lineup), [task]) = (self.cast.lineups.get(&links.own), &tasks[..]) {
            let tasks =
                lineup.tasks(task, |name| with_rounds(&format!("{}.{name}", item.id), rounds));
            let more = tasks.iter().filter(|it| it.is_in_contest() && !rounds.is_empty());
            let counted = more.into_iter().try_for_each(|it| self.count_repeated(it));
            self.names.outline.at(links.own, "best_of", None, counted)?;
            return Ok(Fan::Contest(tasks));
        }
        Ok(match (tasks.pop_if(|_| !item.is_group()), list) {
            (Some(task), Some(list)) => Fan::Each { list, task },
            (Some(task), None) => Fan::One(task),
            (None, _) => Fan::Group(tasks),
        })
    }

    fn task(&mut self, entry: &TaskEntry, rounds: &[usize], links: &mut Links<'_>) -> Result<Task> {
        let (Names { outline, specs, spec_of, .. }, own) = (self.names, links.own);
        let (item, element, key) =
            (&outline.items[own.item], own.element.unwrap_or(0), entry.text_key());
        let (spec, is_each) = (spec_of[own.item][element], item.step.each.is_some());
        let refuse = |word, fault: ResolveFault| outline.at(own, &key, word, Err(fault.into()));
        let text = match &entry.task {
            Text::Ready(template) => template.clone(),
            Text::Written(text) if text.trim().is_empty() => {
                return refuse(None, ResolveFault::EmptyTask);
            }
            Text::Written(command) if entry.kind() == StepKind::Run => {
                if let Some(found) = commands::placeholder_in(command, &[]) {
                    return outline.at(
                        own,
                        &key,
                        Some(&found),
                        Err(commands::in_run(&found).into()),
                    );
                }
                Template::literal(command.clone())
            }
            Text::Written(text) => links.template(&key, text, is_each)?,
        };
        let sources = specs[spec].cache.iter().flat_map(|cache| &cache.sources);
        let sources = sources.map(|glob| links.template("sources", glob, is_each));
        let sources = sources.collect::<Result<_>>()?;
        let attached = outline.at(own, "attach", None, self.resolver.attached(entry))?;
        let attachments = attached.read(|path| links.template("attach", path, is_each))?;
        let uses_item = |text: &Template| text.slots().any(|it| matches!(it, Slot::Item(_)));
        let is_about_item = uses_item(&text) || attachments.iter().any(|it| uses_item(&it.path));
        if is_each && entry.kind().is_agent() && !is_about_item {
            return refuse(None, ResolveFault::ItemUnused);
        }
        let mut extras = Extras {
            may_fail: item.step.may_fail && entry.kind().gives_answer(),
            fail_if: self.flagged_fail_if(own.item, links)?,
            stub: self.stubs.of((own, rounds), entry, &specs[spec])?,
            sources,
            attachments,
            specs_by_winner: self.cast.by_winner.get(&own).cloned().unwrap_or_default(),
            ..Extras::default()
        };
        if let Some(manner) = &entry.manner {
            extras.may_fail |= manner.may_fail;
            if let Some(condition) = &manner.fail_if {
                let own = links.condition("fail_if", condition)?;
                extras.fail_if =
                    Condition::any_of([own].into_iter().chain(extras.fail_if).collect());
            }
            if let Some(source) = &manner.continues {
                extras.continues = links.conversation(source, is_each)?;
            }
            if manner.kind == StepKind::Run {
                let variable = |(name, text): &(String, String)| {
                    Ok((name.clone(), links.template("env", text, is_each)?))
                };
                let env = manner.env.iter().map(variable).collect::<Result<_>>()?;
                let stdin =
                    manner.stdin.as_ref().map(|text| links.template("stdin", text, is_each));
                extras.command =
                    Some(Command { env, stdin: stdin.transpose()?, output: manner.output });
            }
        }
        let id = with_rounds(&item.members[element], rounds);
        let task =
            Task { id, description: entry.description.clone(), spec, text, extras: extras.boxed() };
        if !rounds.is_empty() {
            outline.at(own, &key, None, self.count_repeated(&task))?;
        }
        Ok(task)
    }

    fn count_repeated(&mut self, task: &Task) -> Result<()> {
        let stub = task.extras().stub.as_ref().map_or(0, |stub| stub.output.len());
        self.repeated_bytes += stub + task.templates().map(Template::size).sum::<usize>();
        let limit = MAX_REPEATED_BYTES / MIB;
        ensure!(self.repeated_bytes <= MAX_REPEATED_BYTES, ResolveFault::RoundsTooLarge { limit });
        Ok(())
    }

    /// `--fail-if` judges the last step, whose answer is the run's.
    fn flagged_fail_if(&self, item: ItemId, links: &mut Links<'_>) -> Result<Option<Condition>> {
        let is_last = self.names.outline.top.last() == Some(&item);
        let flag = self.options.fail_if.as_ref().filter(|_| is_last);
        let may_not_run = self.names.outline.items[item].step.when.is_some();
        ensure!(flag.is_none() || !may_not_run, ResolveFault::NothingToJudge);
        flag.map(|condition| links.condition("fail_if", condition).context("--fail-if")).transpose()
    }

    fn refuse_circle(&self) -> Result<()> {
        let Some(circle) = find_circle(&self.nodes) else { return Ok(()) };
        let outline = self.names.outline;
        // The first of them in the file is the one that looks ahead.
        let is_step = |node: &&NodeId| self.nodes[**node].checkpoint.is_none();
        let mut steps: Vec<_> = circle.iter().filter(is_step).map(|it| self.steps[*it]).collect();
        if steps.is_empty() {
            steps.extend(circle.first().map(|node| self.steps[*node]));
        }
        let first = steps.iter().enumerate().min_by_key(|(_, item)| **item).map_or(0, |(at, _)| at);
        steps.rotate_left(first);
        let ids: Vec<_> =
            steps.iter().chain(steps.first()).map(|it| &*outline.items[*it].id).collect();
        let item = &outline.items[steps[0]];
        let advice = if item.loops.is_empty() {
            "Without `needs`, a step waits for the one before it. Move a step, or give it `needs`."
                .to_owned()
        } else {
            format!("Move a step, or write {{steps.{}?}} to read the round before.", ids[1])
        };
        let fault = ResolveFault::Cycle { steps: ids.join(" needs "), advice };
        let key = match (&item.step.needs, item.step.entries()) {
            (None, [entry]) => entry.text_key(),
            _ => "needs".to_owned(),
        };
        outline.at(Target { item: steps[0], element: None }, &key, None, Err(fault.into()))
    }
}

/// `review@2`.
fn with_rounds(id: &str, rounds: &[usize]) -> String {
    rounds.iter().fold(id.to_owned(), |id, round| format!("{id}@{}", round + 1))
}
