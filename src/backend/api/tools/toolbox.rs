//! The tools that one agent has, and the dispatch of its calls.

use std::sync::{Arc, Weak};

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::built_in::{BASH_PARAMETERS, FILE_TOOLS, Run, WEB_PARAMETERS, memory_tools};
use super::fence::Fence;
use super::flat::flatten;
use super::habits::{fit, unheeded};
use super::hooks::Hooked;
use super::output::{MAX_OUTPUT_BYTES, Outcome, Output, Refusal, schema};
use super::program::program;
use super::{bash, command, skill, web};
use crate::agent::{McpServer, Rule, Tool};
use crate::backend::api::endpoint::Endpoint;
use crate::backend::api::history::{Call, CallResult, Definition, MAX_NAME_BYTES, acceptable_name};
use crate::backend::interface::Assignment;
use crate::mcp::Connection;
use crate::model::{CallEnd, ErrorKind, Failure, Sandbox, Skill};
use crate::process::{Clipped, within};
use crate::support::secrets::{Secrets, model_keys};
use crate::support::text::{digest, fold_key, head, variable};

enum Handler<'a> {
    File(Tool, Run),
    Bash,
    Web,
    Skill,
    Command(Box<command::Command<'a>>),
    Mcp { connection: usize, tool: String },
}

impl Handler<'_> {
    /// Which built-in tool it is, if any.
    fn tool(&self) -> Option<Tool> {
        match self {
            Self::File(tool, _) => Some(*tool),
            Self::Bash => Some(Tool::Bash),
            Self::Web => Some(Tool::WebFetch),
            Self::Skill | Self::Command(_) | Self::Mcp { .. } => None,
        }
    }
}

pub(crate) struct Toolbox<'a> {
    assignment: Assignment<'a>,
    pub(crate) definitions: Vec<Definition>,
    handlers: IndexMap<String, Handler<'a>>,
    /// The MCP tools that exist and are not granted. No other tool stands in for one of these.
    withheld: Vec<String>,
    connections: Vec<Connection<'a>>,
    /// The providers' keys, which a tool could still come across in a file or in `/proc`.
    keys: Secrets,
}

impl<'a> Toolbox<'a> {
    /// Starts the agent's MCP servers, which end when the toolbox is dropped.
    pub(crate) async fn open(
        assignment: Assignment<'a>,
        endpoint: &Endpoint,
    ) -> Result<Self, Failure> {
        let mut toolbox = Self {
            assignment,
            definitions: Vec::new(),
            handlers: IndexMap::new(),
            withheld: Vec::new(),
            connections: Vec::new(),
            keys: Secrets::default(),
        };
        for (name, key) in
            model_keys().chain(endpoint.key.clone().map(|key| ("key".to_owned(), key)))
        {
            // A local server's placeholder, such as `not-needed`, would be found in ordinary files.
            if key.len() >= 12 && key.contains(char::is_numeric) {
                toolbox.keys.find_in(&name, &key);
            }
        }

        let (grant, services) = (&assignment.route.grant, &assignment.spec.services);
        for (name, tool) in services
            .commands
            .iter()
            .filter(|(name, _)| grant.permits(&Rule::Named((*name).clone())))
        {
            let command = command::Command::new(tool, assignment.context);
            toolbox.offer(
                &toolbox.free_name(name),
                &tool.description,
                command.offered_schema().into(),
                Handler::Command(Box::new(command)),
            );
        }
        for tool in grant.tools() {
            if let Some(file) = FILE_TOOLS.iter().find(|file| file.tool == tool) {
                let (schema, handler) =
                    (Arc::clone(&file.parameters), Handler::File(tool, file.run));
                toolbox.offer(file.name, file.description, schema, handler);
            } else if tool == Tool::Bash {
                let schema = Arc::clone(&BASH_PARAMETERS);
                toolbox.offer("bash", &bash::description(grant), schema, Handler::Bash);
            } else if tool == Tool::WebFetch {
                let schema = Arc::clone(&WEB_PARAMETERS);
                toolbox.offer("web_fetch", &web::description(grant), schema, Handler::Web);
            }
        }
        for file in assignment.memory.iter().flat_map(|it| memory_tools(it.is_read_only)) {
            let description = format!("Only for the files of your memory. {}", file.description);
            let (schema, handler) =
                (Arc::clone(&file.parameters), Handler::File(file.tool, file.run));
            toolbox.offer(file.name, &description, schema, handler);
        }
        if !assignment.spec.guidance.skills_for(grant).is_empty() {
            let parameters = schema(skill::PARAMETERS).into();
            toolbox.offer("skill", skill::DESCRIPTION, parameters, Handler::Skill);
        }
        for (server, config) in &grant.used_of(services).servers {
            toolbox.connect(server, config).await?;
        }
        Ok(toolbox)
    }

    async fn connect(&mut self, server: &str, config: &McpServer) -> Result<(), Failure> {
        let assignment = self.assignment;
        let unusable = |problem: String| {
            Failure::new(
                ErrorKind::Spawn,
                self.explained(format!("the MCP server `{server}` {problem}")),
            )
        };
        let config = config.expand(&variable).map_err(unusable)?;
        let http = |url: &str| assignment.clients.for_url(url);
        assignment.feed.write(|transcript| transcript.starting = Some(server.to_owned()));
        let connection = Box::pin(Connection::open(
            &config,
            program(&assignment, "", &[""; 0]),
            assignment.scope,
            &http,
        ))
        .await
        .map_err(unusable)?;
        assignment.feed.write(|transcript| transcript.starting = None);
        if connection.tools.is_empty() {
            let warning = format!("the MCP server `{server}` has no tools");
            assignment.feed.write(|transcript| transcript.warn(&warning));
        }
        for tool in &connection.tools {
            let name = format!("mcp__{server}__{}", tool.name);
            if assignment.route.grant.permits(&Rule::Mcp(name.clone())) {
                let handler =
                    Handler::Mcp { connection: self.connections.len(), tool: tool.name.clone() };
                self.offer(
                    &self.free_name(&name),
                    &tool.description,
                    flatten(&tool.parameters).into(),
                    handler,
                );
            } else {
                self.withheld.push(name);
            }
        }
        self.connections.push(connection);
        Ok(())
    }

    /// A name that providers take, and that differs wherever `name` does.
    fn free_name(&self, name: &str) -> String {
        let plain = acceptable_name(name);
        if name.len() <= MAX_NAME_BYTES && !self.handlers.contains_key(&plain) {
            return plain;
        }
        format!("{}_{}", head(&plain, MAX_NAME_BYTES - 9), head(&digest(name), 8))
    }

    /// The tool that a model means by `name`, which may be what another harness calls it.
    fn meant(&self, name: &str) -> Option<(&Definition, &Handler<'a>)> {
        let tools = || self.definitions.iter().zip(self.handlers.values());
        let bare = name.trim().trim_start_matches("functions.").trim_start_matches("default_api.");
        if self.withheld.iter().any(|name| name == bare) {
            return None;
        }
        let (folded, standard) = (fold_key(&acceptable_name(bare)), Tool::named(bare));
        let mut alike = tools().filter(|(tool, _)| fold_key(&tool.name) == folded);
        let exact = tools().find(|(tool, _)| tool.name == bare);
        exact.or_else(|| alike.next().filter(|_| alike.next().is_none())).or_else(|| {
            tools().find(|(_, handler)| standard.is_some() && handler.tool() == standard)
        })
    }

    /// A command tool comes first, and so wins over a built-in tool of its name.
    fn offer(&mut self, name: &str, description: &str, schema: Arc<Value>, handler: Handler<'a>) {
        if !self.handlers.contains_key(name) {
            let (name, description) = (name.to_owned(), description.to_owned());
            self.definitions.push(Definition {
                name: name.clone(),
                description,
                parameters: schema,
            });
            self.handlers.insert(name, handler);
        }
    }

    /// A turn's calls run in order, but neighbours that only read run together.
    pub(crate) fn batches<'c>(&self, calls: &'c [Call]) -> Vec<&'c [Call]> {
        let only_reads = |call: &Call| match self.meant(&call.name).map(|(_, handler)| handler) {
            Some(Handler::File(tool, _)) => tool.is_read_only(),
            Some(Handler::Web | Handler::Skill) => true,
            Some(Handler::Mcp { connection, tool }) => self.connections[*connection]
                .tools
                .iter()
                .any(|known| known.name == *tool && known.read_only),
            _ => false,
        };
        calls.chunk_by(|a, b| only_reads(a) && only_reads(b)).collect()
    }

    /// Where the turn is stopped, if it is to be, rather than in the middle of a call.
    pub(crate) async fn checkpoint(&self) {
        self.assignment.feed.checkpoint().await;
    }

    pub(crate) async fn call_together(&self, batch: &[Call]) -> Vec<CallResult> {
        let calls = batch.iter().enumerate().map(|(index, call)| self.call(index, call));
        futures::future::join_all(calls).await
    }

    /// Some servers give every call the same id, so its place in the batch stands in.
    async fn call(&self, index: usize, call: &Call) -> CallResult {
        let feed = self.assignment.feed;
        let (id, meant) = (index.to_string(), self.meant(&call.name));
        let arguments = call.object().map(|arguments| match meant {
            Some((tool, handler)) => fit(arguments, &tool.parameters, handler.tool().is_some()),
            None => arguments,
        });
        feed.write(|transcript| {
            transcript.start_call(
                &id,
                meant.map_or(&call.name, |(tool, _)| &tool.name),
                arguments.clone().map_or_else(|_| call.arguments.clone(), Value::from),
            );
            // A command tool may be called `search` and still change things.
            transcript.calls.acted |= matches!(meant, Some((_, Handler::Command(_))));
        });
        feed.await_record().await;
        let outcome = match (meant, arguments) {
            (None, _) => {
                let offered: Vec<_> = self.handlers.keys().map(String::as_str).collect();
                Err(Refusal::Denied(format!(
                    "the tool `{}` is not available to you. Your tools are: {}",
                    call.name,
                    offered.join(", ")
                )))
            }
            (_, Err(problem)) => Err(Refusal::Failed(problem)),
            (Some((tool, handler)), Ok(arguments))
                if handler.tool().is_some_and(|tool| !tool.is_read_only())
                    && let Some(name) = unheeded(&arguments, &tool.parameters).cloned() =>
            {
                Err(Refusal::Failed(format!(
                    "`{}` has no argument `{name}`; nothing was done",
                    tool.name
                )))
            }
            (Some((_, handler)), Ok(arguments)) if self.assignment.spec.hooks.is_empty() => {
                self.dispatch(handler, arguments).await
            }
            (Some(meant), Ok(arguments)) => Box::pin(self.with_hooks(meant, call, arguments)).await,
        };
        let end = CallEnd::new(outcome.is_err(), matches!(outcome, Err(Refusal::Denied(_))));
        let failed = outcome.is_err();
        let Output { text, image } =
            outcome.unwrap_or_else(|(Refusal::Denied(text) | Refusal::Failed(text))| text.into());
        let text =
            if text.trim().is_empty() { "(no output)".to_owned() } else { self.keys.mask(&text) };
        let runs_program = meant.is_some_and(|(_, it)| {
            matches!(it, Handler::Bash | Handler::Command(_) | Handler::Mcp { .. })
        });
        let text = if runs_program { self.explained(text) } else { text };
        feed.write(|transcript| transcript.end_call(&id, end, &text));
        CallResult { id: call.id.clone(), name: call.name.clone(), text, failed, image }
    }

    /// Adds to a program's output what would lift a refusal of the sandbox.
    fn explained(&self, output: String) -> String {
        let advice =
            self.assignment.confinement.and_then(|it| Sandbox::advice(&output, it.has_network));
        advice
            .into_iter()
            .fold(output, |output, advice| format!("{}\n[{advice}]", output.trim_end()))
    }

    async fn with_hooks(
        &self,
        (definition, handler): (&Definition, &Handler<'_>),
        call: &Call,
        arguments: Map<String, Value>,
    ) -> Outcome {
        let (assignment, tool) = (&self.assignment, handler.tool());
        let name = match handler {
            Handler::Skill => Skill::TOOL.to_owned(),
            _ => tool.map_or_else(|| definition.name.clone(), |tool| tool.to_string()),
        };
        let mut hooked =
            Hooked { assignment, id: &call.id, name: &name, tool, remarks: Vec::new() };
        let updated = hooked.before(&arguments).await?;
        let arguments =
            updated.map_or(arguments, |it| fit(it, &definition.parameters, tool.is_some()));
        let mut outcome = self.dispatch(handler, arguments.clone()).await;
        if let Ok(output) = &outcome {
            hooked.after(&arguments, &self.keys.mask(&output.text)).await;
        }
        let (Ok(Output { text, .. }) | Err(Refusal::Denied(text) | Refusal::Failed(text))) =
            &mut outcome;
        text.extend(hooked.remarks.iter().map(|remark| format!("\n[A hook says: {remark}]")));
        outcome
    }

    async fn dispatch(&self, handler: &Handler<'_>, arguments: Map<String, Value>) -> Outcome {
        match handler {
            Handler::File(Tool::Write | Tool::Edit, _)
                if arguments.values().filter_map(Value::as_str).any(|text| self.keys.has_mask(text)) =>
            {
                Err(Refusal::Failed("the text holds a mask that hides a key from you; edit only the lines around it".to_owned()))
            }
            Handler::File(tool, run) => {
                let Assignment { cwd, confinement, memory, route, .. } = self.assignment;
                let (memory, is_for_memory) = (memory.map(|it| it.folder.clone()), !route.grant.has(*tool));
                let (run, cwd, terms) = (*run, cwd.to_owned(), confinement.cloned());
                off_thread(move |wanted| {
                    let mut fence = Fence::new(&cwd, wanted);
                    (fence.memory, fence.is_for_memory) = (memory, is_for_memory);
                    let Some(terms) = terms else { return run(&fence, arguments.into()) };
                    fence.writable = Some(terms.writable().map(Into::into).collect());
                    within(&terms, || run(&fence, arguments.into()))?
                })
                .await
            }
            Handler::Skill => {
                let Assignment { spec, cwd, .. } = self.assignment;
                let (skills, cwd) = (spec.guidance.skills.clone(), cwd.to_owned());
                off_thread(move |wanted| skill::load(&skills, &cwd, wanted, arguments.into())).await
            }
            Handler::Bash => Box::pin(bash::run(&self.assignment, arguments.into())).await,
            Handler::Web => Box::pin(web::run(&self.assignment, arguments.into())).await,
            Handler::Command(command) => Box::pin(command.run(&self.assignment, arguments)).await,
            Handler::Mcp { connection, tool } => {
                let clip = |text: String| Clipped::of(&text, MAX_OUTPUT_BYTES, 0);
                Box::pin(self.connections[*connection].call(tool, arguments))
                    .await
                    .map(|text| clip(text).into())
                    .map_err(|text| Refusal::Failed(clip(text)))
            }
        }
    }
}

/// The work is given something that dies once nobody waits for it.
async fn off_thread(work: impl FnOnce(Weak<()>) -> Outcome + Send + 'static) -> Outcome {
    let wanted = Arc::new(());
    let sign = Arc::downgrade(&wanted);
    let finished = tokio::task::spawn_blocking(move || work(sign)).await;
    finished.unwrap_or_else(|error| Err(Refusal::Failed(error.to_string())))
}
