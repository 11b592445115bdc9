//! Checks a draft whole, and turns it into a graph.

use std::collections::HashSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::IndexMap;

use super::fault::ResolveFault;
use super::options::Options;
use super::spec::Resolver;
use crate::backend;
use crate::input::{Draft, Group, Step, TaskEntry, TaskStep, Text, place};
use crate::model::{
    Fan, Graph, Key, MAX_EACH_ITEMS, MAX_ID_BYTES, Mode, Node, NodeId, Part, Shard, Slot, Task,
    Template, TreePolicy, is_name, is_valid_id,
};
use crate::setup::Setup;
use crate::support::fault::OrFault;
use crate::support::schema::Schema;
use crate::support::text::{digest, is_slip, suggest};

/// The graph, and warnings about it.
pub(crate) fn build(
    setup: &Setup,
    options: &Options,
    draft: Draft,
) -> Result<(Graph, Vec<String>)> {
    let Draft { mode, steps, file, folder, warnings } = draft;
    let mut builder = Builder {
        resolver: Resolver::new(setup, options, folder, warnings),
        options,
        mode,
        file,
        nodes: Vec::new(),
        ids: HashSet::new(),
        earlier: IndexMap::new(),
    };
    for step in steps {
        builder.add(step)?;
    }
    let Builder { resolver, nodes, .. } = builder;
    let (specs, mut warnings) =
        resolver.finish(nodes.iter().any(|node| node.tree == TreePolicy::Shared))?;
    let (limits, lowered) = setup.limits(options.limits);
    warnings.extend(lowered);
    let mut graph = Graph {
        mode,
        root: setup.project.root.clone(),
        limits,
        specs,
        nodes,
        stdin: None,
        context: options.context.clone(),
        fail_on_denied: options.fail_on_denied,
        checkpoint: options.checkpoint,
        shard: None,
        needs_trust: setup.relied_on_trust.get(),
        parent: None,
    };
    graph.shard = options.shard.and_then(|share| take_shard(&mut graph, share));
    if let Some(spec) =
        graph.specs.iter().find(|spec| spec.isolate && !spec.cwd.starts_with(&graph.root))
    {
        anyhow::bail!(ResolveFault::OutsideRepository {
            cwd: spec.cwd.clone(),
            root: graph.root.clone()
        });
    }
    for spec in &graph.specs {
        for route in spec.routes() {
            tracing::debug!(agent = spec.agent_name(), backend = route.backend, model = route.model, timeout = %spec.timeout, isolate = spec.isolate, "resolved");
        }
    }
    warnings.extend(warn_of_writers(&graph));
    if !graph.context.is_empty() {
        warnings.extend(check_context(&graph)?);
    }
    Ok((graph, warnings))
}

/// The model cannot mend a wrong value, so every call with it would fail and be paid for.
fn check_context(graph: &Graph) -> Result<Option<String>> {
    let mut tools = graph.specs.iter().flat_map(|spec| &spec.services.commands).peekable();
    if tools.peek().is_none() {
        return Ok(Some(
            "--context has no effect, since no agent of this run has command tools".to_owned(),
        ));
    }
    for (name, tool) in tools {
        if let Ok(schema) = Schema::compile(&tool.parameters) {
            schema.check_members(&tool.typed_context(&graph.context).into()).map_err(|faults| {
                anyhow!(ResolveFault::ContextMisfit {
                    faults: graph.secrets().mask(&faults),
                    name: name.clone()
                })
            })?;
        }
    }
    Ok(None)
}

struct Builder<'a> {
    resolver: Resolver<'a>,
    options: &'a Options,
    mode: Mode,
    file: Option<String>,
    nodes: Vec<Node>,
    ids: HashSet<String>,
    /// What each id of the steps so far names: a node, or one task in it.
    earlier: IndexMap<String, (NodeId, Option<usize>)>,
}

impl Builder<'_> {
    fn add(&mut self, step: Step) -> Result<()> {
        let index = self.nodes.len();
        let (id, may_fail, fan) = match step {
            Step::Task(TaskStep { entry, each, continue_on_error }) => {
                let place = self.place(index + 1, entry.line);
                let fan = self.single(entry, each.as_deref());
                let (id, fan) = if self.mode == Mode::Single { fan? } else { fan.context(place)? };
                (id, continue_on_error, fan)
            }
            Step::Group(Group { id, parallel, continue_on_error }) => {
                let id = id.unwrap_or_else(|| (index + 1).to_string());
                let tasks = self.group(&id, parallel)?;
                (id, continue_on_error, Fan::Group(tasks))
            }
        };
        let is_step = self.mode == Mode::Chain;
        if is_step {
            self.earlier.insert(id.clone(), (index, None));
            if let Fan::Group(tasks) = &fan {
                let named = |(task, element): (&Task, _)| (task.id.clone(), (index, Some(element)));
                self.earlier.extend(tasks.iter().zip(0..).map(named));
            }
        }
        let tree = if is_step { TreePolicy::Shared } else { TreePolicy::Own };
        let needs = Vec::from_iter(index.checked_sub(1));
        self.nodes.push(Node { id, needs, may_fail, tree, fan });
        Ok(())
    }

    fn single(&mut self, entry: TaskEntry, each: Option<&str>) -> Result<(String, Fan)> {
        let list = each.map(|source| self.list(source)).transpose()?;
        let task = self.task(entry, (self.nodes.len() + 1).to_string(), list.is_some())?;
        let id = task.id.clone();
        let Some(list) = list else { return Ok((id, Fan::One(task))) };
        let mut members = (1..=MAX_EACH_ITEMS).map(|number| format!("{id}.{number}"));
        if let Some(taken) = members.find(|member| self.ids.contains(member)) {
            bail!(ResolveFault::IdNeeded { taken, id: id.clone() });
        }
        Ok((id, Fan::Each { list, task }))
    }

    fn group(&mut self, id: &str, entries: Vec<TaskEntry>) -> Result<Vec<Task>> {
        let number = self.nodes.len() + 1;
        if self.mode == Mode::Chain {
            self.claim_id(id).with_context(|| self.place(number, None))?;
        }
        let mut tasks = Vec::with_capacity(entries.len());
        for (entry, member) in entries.into_iter().zip(1..) {
            let line = entry.line;
            let (default_id, position) = match self.mode {
                Mode::Chain => (format!("{id}.{member}"), number),
                _ => (member.to_string(), member),
            };
            let task = self.task(entry, default_id, false);
            tasks.push(task.with_context(|| self.place(position, line))?);
        }
        Ok(tasks)
    }

    fn place(&self, number: usize, line: Option<usize>) -> String {
        let noun = match (self.mode, &self.file) {
            (Mode::Chain, _) => "step",
            (_, Some(_)) => "entry",
            (_, None) => "task",
        };
        place(self.file.as_deref(), noun, number, line)
    }

    fn claim_id(&mut self, id: &str) -> Result<()> {
        ensure!(is_valid_id(id), ResolveFault::InvalidId { limit: MAX_ID_BYTES });
        let step = id.rsplit_once('.').filter(|(_, number)| number.parse::<usize>().is_ok());
        let generated = step
            .and_then(|(step, _)| self.earlier.get(step))
            .is_some_and(|(node, _)| self.nodes[*node].list().is_some());
        ensure!(
            !generated && self.ids.insert(id.to_owned()),
            ResolveFault::RepeatedId { id: id.to_string() }
        );
        Ok(())
    }

    /// The task whose answer an `each` step goes through.
    fn list(&self, source: &str) -> Result<Key> {
        let (node, element) = self.earlier(source, || format!("`each: {source}`"))?;
        ensure!(
            element.is_some() || self.nodes[node].is_one(),
            ResolveFault::EachOverSeveral { source: source.to_string() }
        );
        Ok(Key { node, element: element.unwrap_or(0) })
    }

    /// `reference` is how the file names it.
    fn earlier(
        &self,
        id: &str,
        reference: impl FnOnce() -> String,
    ) -> Result<(NodeId, Option<usize>)> {
        self.earlier.get(id).copied().or_fault(|| {
            let reference = reference();
            if self.nodes.is_empty() {
                return ResolveFault::NoStepBefore { reference };
            }
            let suggestion = suggest(id, self.earlier.keys().map(String::as_str));
            let steps = self.nodes.iter().map(|node| node.id.clone()).collect();
            ResolveFault::UnknownStep { reference, suggestion, steps }
        })
    }

    fn task(&mut self, entry: TaskEntry, default_id: String, in_each: bool) -> Result<Task> {
        let id = entry.id.unwrap_or(default_id);
        self.claim_id(&id)?;
        let text = match entry.task {
            Text::Ready(template) => template,
            Text::Written(text) => {
                ensure!(!text.trim().is_empty(), ResolveFault::EmptyTask);
                Template::parse(&text, |name| self.meaning(name, in_each))?
            }
        };
        let uses_item = text.slots().any(|slot| matches!(slot, Slot::Item(_)));
        ensure!(uses_item || !in_each, ResolveFault::ItemUnused);
        let agent = [&entry.agent, &self.options.agent]
            .into_iter()
            .flatten()
            .map(String::as_str)
            .find(|name| !name.is_empty());
        let spec = self.resolver.spec(agent, entry.options.as_deref())?;
        Ok(Task { id, description: entry.description, spec, text })
    }

    fn meaning(&self, name: &str, in_each: bool) -> Result<Option<Part>> {
        if self.mode != Mode::Chain {
            return Ok(None);
        }
        let slot = match name.split_once('.') {
            Some(("steps", id)) => {
                let (node, element) = self.earlier(id, || format!("{{{name}}}"))?;
                Slot::Step { id: id.to_owned(), node, element }
            }
            Some((word, id)) if is_name(name) && is_slip(word, "steps") => {
                bail!(ResolveFault::MisspeltStep { name: name.to_owned(), id: id.to_owned() })
            }
            Some(("item", field)) if in_each => Slot::Item(Some(field.to_owned())),
            None if name == "item" && in_each => Slot::Item(None),
            None if name == "input" => {
                return match (&self.options.input, &self.file) {
                    (Some(input), _) => Ok(Some(Part::Text(input.clone()))),
                    (None, Some(_)) => Err(ResolveFault::NoInput.into()),
                    (None, None) => Ok(None),
                };
            }
            None if self.options.input.is_some() && is_slip(name, "input") => {
                bail!(ResolveFault::MisspeltInput { name: name.to_owned() })
            }
            None if name == "item" && self.file.is_some() => bail!(ResolveFault::ItemOutsideEach),
            _ => return Ok(None),
        };
        Ok(Some(Part::Slot(slot)))
    }
}

/// Deals the tasks out in turn, so that a share depends on nothing but the batch.
fn take_shard(graph: &mut Graph, (index, count): (usize, usize)) -> Option<Shard> {
    let [Node { fan: Fan::Group(all), .. }] = &mut graph.nodes[..] else { return None };
    let identity = |task: &Task| {
        digest(format!(
            "{:?}",
            (&task.id, graph.specs[task.spec].agent_name(), task.text.preview(None))
        ))
    };
    let batch = all.iter().fold(String::new(), |so_far, task| digest(so_far + &identity(task)));
    let tasks = all.len();
    *all = std::mem::take(all).into_iter().skip(index - 1).step_by(count).collect();
    Some(Shard { index, count, tasks, batch })
}

fn warn_of_writers(graph: &Graph) -> Option<String> {
    for node in graph.nodes.iter().filter(|_| graph.limits.jobs() > 1) {
        let mut folders = HashSet::new();
        for task in node.tasks() {
            let spec = &graph.specs[task.spec];
            let shares_folder = !spec.isolate || node.tree == TreePolicy::Shared;
            let writes = backend::may_write(&spec.route)
                && spec.route.grant.tools().any(|tool| !tool.is_read_only());
            if writes && shares_folder && (!folders.insert(&spec.cwd) || node.list().is_some()) {
                let advice = if node.tree == TreePolicy::Shared {
                    "--jobs 1"
                } else {
                    "--isolate, --read-only or --jobs 1"
                };
                return Some(format!(
                    "several agents can write in {} at once and may overwrite each other; consider {advice}",
                    spec.cwd.display()
                ));
            }
        }
    }
    None
}
