//! A plan as `--dry-run` and `--confirm` show it.

use std::borrow::Cow;
use std::collections::HashSet;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value};

use super::harmless;
use super::outlook::{Forecast, Prospects};
use super::sketch::Sketch;
use super::table::field;
use crate::agent::Source;
use crate::backend::{self, Target};
use crate::config::Effort;
use crate::engine::Outlook;
use crate::model::{Graph, Mode, Node, Role, Route, Sandbox, Spec, StepKind, Task, Template};
use crate::support::span::Span;
use crate::support::text::{count, shell_words, shorten};

/// How much `--confirm` shows, so that the question stays on the screen.
const BRIEF_TASKS: usize = 20;
const BRIEF_CHARS: usize = 200;

#[derive(Serialize)]
pub(crate) struct Preview<'a> {
    version: u32,
    dry_run: bool,
    mode: Mode,
    jobs: usize,
    max_cost: Option<f64>,
    max_tokens: Option<u64>,
    #[serde(flatten)]
    sketch: Sketch<'a>,
    /// Of a loop, those of its first round.
    tasks: Vec<TaskPreview<'a>>,
    #[serde(flatten)]
    prospects: Prospects<'a>,
}

#[derive(Serialize)]
struct TaskPreview<'a> {
    id: &'a str,
    /// Tasks with the same step run at the same time.
    step: &'a str,
    each: Option<&'a str>,
    task: String,
    /// This and the next are what goes into a command.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    variables: IndexMap<&'a str, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stdin: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attach: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stubbed: bool,
    #[serde(flatten)]
    setup: std::rc::Rc<Arrangement<'a>>,
    #[serde(skip)]
    spec: usize,
}

#[derive(Serialize)]
struct Arrangement<'a> {
    #[serde(skip_serializing_if = "StepKind::is_agent")]
    kind: StepKind,
    agent: Option<&'a str>,
    source: Option<Source>,
    #[serde(flatten)]
    route: RoutePreview<'a>,
    fallback: Option<RoutePreview<'a>>,
    cwd: String,
    timeout: Span,
    retries: u32,
    #[serde(skip_serializing_if = "String::is_empty")]
    hooks: String,
    check: Option<&'a str>,
    isolate: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    sandbox: Option<&'a Sandbox>,
    setup: Option<&'a str>,
    prompt: Cow<'a, str>,
}

#[derive(Serialize)]
struct RoutePreview<'a> {
    backend: &'a str,
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<Effort>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    params: &'a Map<String, Value>,
    tools: String,
    url: Option<String>,
    command: Option<Vec<String>>,
    env: IndexMap<String, String>,
    /// The temporary files besides the prompt.
    files: IndexMap<&'static str, String>,
}

impl<'a> RoutePreview<'a> {
    /// Returns the route's system prompt too.
    fn new(spec: &'a Spec, route: &'a Route) -> (Self, Cow<'a, str>) {
        let is_agent = spec.kind.is_agent();
        let prompt = backend::system_prompt(spec, route, spec.memory.as_ref());
        let Target { url, command, env, files } = if is_agent {
            backend::of(route).preview(spec, route, &prompt)
        } else {
            Target::default()
        };
        let preview = Self {
            backend: &route.backend,
            model: route.model.as_deref(),
            effort: route.effort,
            params: &route.params,
            tools: if is_agent { route.grant.describe() } else { String::new() },
            url,
            command,
            env: env.into_iter().collect(),
            files: files.into_iter().filter(|(_, content)| *content != prompt).collect(),
        };
        (preview, prompt)
    }

    fn target(&self) -> String {
        let model = self.model.map(|model| format!(", model {model}")).unwrap_or_default();
        let url = self.url.as_ref().map(|url| format!(", at {url}")).unwrap_or_default();
        let effort = self.effort.map(|effort| format!(", effort {effort}")).unwrap_or_default();
        format!("{}{model}{effort}{url}", self.backend)
    }
}

impl<'a> Preview<'a> {
    pub(crate) fn new(graph: &'a Graph, outlook: &'a Outlook, forecast: Forecast) -> Self {
        let setups: Vec<_> =
            graph.specs.iter().map(Arrangement::new).map(std::rc::Rc::new).collect();
        let preview = |(node, task): (&'a Node, &'a Task)| {
            let (spec, extras) = (&graph.specs[task.spec], task.extras());
            let prefix =
                spec.routes().next().map_or("", |it| backend::capabilities(it).task_prefix);
            let (command, shown) = (extras.command.as_ref(), |text: &Template| text.preview(None));
            let variables = command.into_iter().flat_map(|command| &command.env);
            TaskPreview {
                id: &task.id,
                step: &node.id,
                each: node.list().map(|list| list.id.as_str()),
                variables: variables.map(|(name, text)| (name.as_str(), shown(text))).collect(),
                stdin: command.and_then(|command| command.stdin.as_ref()).map(shown),
                attach: extras.attachments.iter().map(|it| shown(&it.path)).collect(),
                stubbed: extras.stub.is_some(),
                task: match task.role() {
                    Some(Role::Judge) => {
                        "(the answers and changes of the candidates that pass)".to_owned()
                    }
                    _ => prefix.to_owned() + &graph.preview(node, task),
                },
                setup: setups[task.spec].clone(),
                spec: task.spec,
            }
        };
        let tasks = graph.first_tasks().filter(|(_, task)| {
            !matches!(graph.specs[task.spec].kind, StepKind::Repeat | StepKind::Pick)
        });
        let tasks = tasks.map(preview).collect();
        let limits = graph.limits;
        Self {
            version: 1,
            dry_run: true,
            mode: graph.mode,
            jobs: limits.jobs(),
            max_cost: limits.max_cost,
            max_tokens: limits.max_tokens,
            sketch: Sketch::new(graph),
            tasks,
            prospects: Prospects::new(graph, outlook, forecast),
        }
    }

    /// `brief` leaves out commands and prompts, and shortens the tasks.
    pub(crate) fn render(&self, brief: bool) -> String {
        let mut text = format!("Plan: {}, {}", self.mode, count(self.tasks.len(), "task"));
        text.extend((self.mode == Mode::Parallel).then(|| format!(", {} at once", self.jobs)));
        text.extend(self.max_cost.map(|cap| format!(", at most ${cap}")));
        text.extend(self.max_tokens.map(|cap| format!(", at most {cap} tokens")));
        text.push('\n');
        let most = if brief { BRIEF_TASKS } else { usize::MAX };
        if self.mode == Mode::Chain {
            text += &self.sketch.render(most);
        }
        let mut shown_with = IndexMap::new();
        let cached: HashSet<_> = self.prospects.cached().collect();
        let due: Vec<_> = self.tasks.iter().filter(|task| !cached.contains(task.id)).collect();
        for task in due.iter().take(most) {
            let setup = &task.setup;
            let source = setup.source.map(|source| format!(" ({source})")).unwrap_or_default();
            let target = match setup.kind {
                _ if task.stubbed => ", stubbed".to_owned(),
                StepKind::Agent => format!(" on {}", setup.route.target()),
                _ => String::new(),
            };
            let each = task
                .each
                .map(|step| format!(", for each element from step {step}"))
                .unwrap_or_default();
            text += &format!(
                "\n{}\n",
                harmless::line(&format!(
                    "[{}] {}{source}{target}{each}",
                    task.id,
                    setup.kind.label(setup.agent),
                ))
            );
            match *shown_with.entry(task.spec).or_insert(task.id) {
                _ if setup.kind == StepKind::Approve => {}
                first if first == task.id => setup.render(&mut text, brief),
                first => text += &field("set up", &format!("like [{first}]")),
            }
            for (name, value) in &task.variables {
                text += &field("env", &format!("{name}={}", shell_words(&[value])));
            }
            text.extend(task.attach.iter().map(|path| field("attach", path)));
            text.extend(task.stdin.iter().map(|stdin| field("stdin", stdin)));
            text += &field(
                if setup.kind.is_agent() { "task" } else { setup.kind.label(None) },
                &if brief {
                    shorten(&harmless::line(&task.task), BRIEF_CHARS)
                } else {
                    task.task.clone()
                },
            );
        }
        text.extend(
            (due.len() > most)
                .then(|| format!("\n... and {} more; --dry-run shows all\n", due.len() - most)),
        );
        text + &self.prospects.render(most)
    }
}

impl<'a> Arrangement<'a> {
    fn new(spec: &'a Spec) -> Self {
        let (route, prompt) = RoutePreview::new(spec, &spec.route);
        Self {
            kind: spec.kind,
            agent: spec.agent_name(),
            source: spec.agent.as_ref().map(|agent| agent.source),
            route,
            fallback: spec.fallback.as_ref().map(|route| RoutePreview::new(spec, route).0),
            cwd: spec.cwd.display().to_string(),
            timeout: spec.timeout,
            retries: spec.retries,
            hooks: spec.hooks.describe(),
            check: spec.check.as_deref(),
            setup: spec.setup.as_deref(),
            isolate: spec.isolate,
            sandbox: spec.sandbox.as_ref(),
            prompt,
        }
    }

    fn render(&self, text: &mut String, brief: bool) {
        let is_agent = self.kind.is_agent();
        text.extend(is_agent.then(|| field("tools", &self.route.tools)));
        for (name, value) in self.route.params {
            *text += &field("param", &format!("{name}={value}"));
        }
        *text += &field(
            "cwd",
            &format!("{}{}", self.cwd, if self.isolate { ", in a worktree" } else { "" }),
        );
        if let Some(Sandbox { allows_network, writable }) = self.sandbox {
            let places =
                writable.iter().map(|place| format!(", also writes in {}", place.display()));
            let network = if *allows_network { "with the network" } else { "no network" };
            *text += &field("sandbox", &places.fold(network.to_owned(), |all, it| all + &it));
        }
        let timeout =
            self.timeout.limit().map_or_else(|| "none".to_owned(), |_| self.timeout.to_string());
        let retries = if is_agent { format!(", retries {}", self.retries) } else { String::new() };
        *text += &field("limits", &format!("timeout {timeout}{retries}"));
        self.setup.iter().for_each(|setup| *text += &field("setup", setup));
        text.extend((!self.hooks.is_empty()).then(|| field("hooks", &self.hooks)));
        self.check.iter().for_each(|check| *text += &field("check", check));
        self.fallback.iter().for_each(|route| *text += &field("fallback", &route.target()));
        if brief || !is_agent {
            return;
        }
        self.route
            .command
            .iter()
            .for_each(|command| *text += &field("command", &shell_words(command)));
        self.route.env.iter().for_each(|(name, value)| {
            *text += &field("env", &format!("{name}={}", shell_words(&[value])));
        });
        self.route
            .files
            .iter()
            .for_each(|(name, content)| *text += &field("file", &format!("{name}\n{content}")));
        *text += &field("prompt", &self.prompt);
    }
}
