//! The graph of a reply: one task, set up as the one that it replies to.

use anyhow::{Result, bail, ensure};
use indexmap::IndexSet;

use super::batch::own_condition;
use super::fault::ResolveFault;
use super::options::Options;
use super::router::{fit_tools, narrow_tools};
use super::sandbox::{enclose_further, idle_flag};
use super::tuning::tune;
use crate::input::{Body, Draft, Text};
use crate::model::{
    Attachment, Condition, Extras, Fan, Graph, Key, Mode, Node, Parent, Role, Route, Spec, Task,
    Template, TreePolicy,
};
use crate::setup::Setup;

/// Makes it from the parent's graph, key and spec, and returns warnings about it. The options can only narrow its tools.
pub(crate) fn reply_to(
    mut graph: Graph,
    (key, index, mut parent): (Key, usize, Parent),
    (setup, options): (&Setup, &Options),
    message: Draft,
) -> Result<(Graph, Vec<String>)> {
    let text = match message.steps.into_iter().next().map(|step| step.body) {
        Some(Body::Task(entry)) => match entry.task {
            Text::Ready(template) => template,
            Text::Written(text) if text.trim().is_empty() => bail!(ResolveFault::EmptyReply),
            Text::Written(text) => Template::parse(&text, |_| anyhow::Ok(None))?,
        },
        _ => bail!(ResolveFault::EmptyReply),
    };
    let (setups, item) = (graph.setups(key), graph.task(key).extras().item.clone());
    let pick = (graph.task(key).role() == Some(Role::Candidate)).then(|| graph.pick_of(key));
    // What it says of other steps means nothing without them.
    let fail_if = graph.task(pick.unwrap_or(key)).extras().fail_if.clone();
    let fail_if = fail_if.filter(|it| it.references().next().is_none());
    let mut spec = graph.specs.swap_remove(index);
    let holds_it = |route: &mut Route| parent.session.as_ref().is_some_and(|it| it.is_on(route));
    if !holds_it(&mut spec.route)
        && let Some(fallback) = spec.fallback.take_if(holds_it)
    {
        spec.route = fallback;
    }
    if let [_, _, ..] = setups[..] {
        let each: Vec<_> = setups.iter().map(|command| format!("(\n{command}\n)")).collect();
        spec.setup = Some(each.join(" && "));
    } else {
        spec.setup = setups.into_iter().next();
    }
    let given = &options.settings;
    let skipped = graph.parent.take().and_then(|parent| parent.skipped_check);
    spec.check = given.check.clone().or(spec.check).or(skipped);
    parent.skipped_check = spec.check.take_if(|_| options.skips_check);
    spec.check_rounds = given.check_rounds.unwrap_or(spec.check_rounds);
    spec.cache = None;
    spec.isolate |= given.isolate == Some(true);
    ensure!(
        !spec.isolate || spec.cwd.starts_with(&graph.root),
        ResolveFault::OutsideRepository { cwd: spec.cwd, root: graph.root }
    );
    let mut warnings = IndexSet::new();
    tune(&mut spec, given, &mut warnings)?;
    enclose_further(&mut spec, setup, given, &mut warnings)?;
    warnings.extend(narrow(&mut spec, options));

    let (id, tree) = (parent.task.id.clone(), TreePolicy::Own);
    let flagged = options.fail_if.as_ref().map(|it| own_condition(it, &spec)).transpose()?;
    let fail_if = Condition::any_of(fail_if.into_iter().chain(flagged).collect());
    let attached = |path| {
        let path = std::path::absolute(path)?.to_string_lossy().into_owned();
        anyhow::Ok(Attachment { path: Template::literal(path), may_be_outside: true })
    };
    let attachments = given.attach.iter().flatten().map(attached).collect::<Result<_>>()?;
    let extras = Extras { fail_if, item, attachments, ..Extras::default() }.boxed();
    let fan = Fan::One(Task { id: id.clone(), description: None, spec: 0, text, extras });
    let graph = Graph {
        mode: Mode::Single,
        label: options.label.clone(),
        specs: vec![spec],
        nodes: vec![Node::new(id, Vec::new(), tree, fan)],
        stdin: None,
        fail_on_denied: graph.fail_on_denied || options.fail_on_denied,
        checkpoint: options.checkpoint,
        shard: None,
        parent: Some(parent),
        ..graph
    };
    warnings.extend(idle_flag(&graph, given));
    Ok((graph, warnings.into_iter().collect()))
}

fn narrow(spec: &mut Spec, options: &Options) -> Vec<String> {
    if options.tools.is_none() && !options.read_only {
        return Vec::new();
    }
    spec.memory.iter_mut().for_each(|memory| memory.is_read_only |= options.read_only);
    let (who, mut warnings) = (spec.agent_name().unwrap_or("the task").to_owned(), Vec::new());
    for route in [&mut spec.route].into_iter().chain(&mut spec.fallback) {
        if let Some(wanted) = &options.tools {
            warnings.extend(narrow_tools(&mut route.grant, wanted, &spec.services, &who));
        }
        if options.read_only {
            route.grant.make_read_only();
        }
        warnings.extend(fit_tools(route, &spec.services, &who));
    }
    warnings
}
