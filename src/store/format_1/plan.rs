//! The plan of format 1, as a graph.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::{Fan, Graph, Mode, Node, NodeId, StepRef, Task, TreePolicy};

#[derive(Deserialize)]
struct Stage {
    id: String,
    kind: Kind,
    continue_on_error: bool,
    tasks: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    One,
    Many,
    Each(String),
}

/// `None` if the line is damaged.
pub(super) fn graph(line: &[u8]) -> Option<Graph> {
    let mut plan = serde_json::from_slice::<Value>(line).ok()?.get_mut("plan")?.take();
    let fields = plan.as_object_mut()?;
    let stages: Vec<Stage> = serde_json::from_value(fields.remove("stages")?).ok()?;
    for spec in fields.get_mut("specs")?.as_array_mut()? {
        for name in ["route", "fallback"] {
            if let Some(route) = spec.get_mut(name).and_then(Value::as_object_mut) {
                let custom = route.get("driver")?.get("custom").cloned();
                route.extend(custom.map(|custom| ("custom".to_owned(), custom)));
            }
        }
    }
    fields.extend([("nodes".to_owned(), json!([])), ("checkpoint".to_owned(), false.into())]);
    fields.entry("needs_trust").or_insert(false.into());
    let mut graph: Graph = serde_json::from_value(plan).ok()?;

    let tree = if graph.mode == Mode::Chain { TreePolicy::Shared } else { TreePolicy::Own };
    let mut named = HashMap::new();
    for (index, Stage { id, kind, continue_on_error, tasks }) in stages.into_iter().enumerate() {
        let mut tasks: Vec<_> =
            tasks.into_iter().map(|old| task(old, &named)).collect::<Option<_>>()?;
        named.extend(
            tasks.iter().zip(0..).map(|(task, element)| (task.id.clone(), (index, Some(element)))),
        );
        named.insert(id.clone(), (index, None));
        let fan = match kind {
            Kind::One => Fan::One(tasks.pop()?),
            Kind::Many => Fan::Group(tasks),
            Kind::Each(source) => {
                let (node, element) = *named.get(&source)?;
                let list = StepRef { id: source, node, element, ..StepRef::default() };
                Fan::Each { list, task: tasks.pop()? }
            }
        };
        let needs = Vec::from_iter(index.checked_sub(1));
        let node = Node::new(id, needs, tree, fan);
        graph.nodes.push(Node { continues_on_error: continue_on_error, ..node });
    }
    Some(graph)
}

/// A slot named a step by its id alone.
fn task(mut task: Value, named: &HashMap<String, (NodeId, Option<usize>)>) -> Option<Task> {
    let parts = task.get_mut("text")?.as_array_mut()?.iter_mut();
    for step in parts.filter_map(|part| part.pointer_mut("/slot/step")) {
        let (node, element) = named.get(step.as_str()?)?;
        *step = json!({"id": step, "node": node, "element": element});
    }
    serde_json::from_value(task).ok()
}
