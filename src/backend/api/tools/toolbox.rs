//! The tools that one agent has.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::built_in::{BASH_PARAMETERS, FILE_TOOLS, Run, WEB_PARAMETERS, memory_tools};
use super::flat::flatten;
use super::output::schema;
use super::program::program;
use super::{bash, command, skill, web};
use crate::agent::{McpServer, Rule, Tool};
use crate::backend::api::endpoint::Endpoint;
use crate::backend::api::history::{Definition, MAX_NAME_BYTES, acceptable_name};
use crate::backend::interface::Assignment;
use crate::mcp::Connection;
use crate::model::{ErrorKind, Failure};
use crate::support::secrets::{Secrets, model_keys};
use crate::support::text::{digest, fold_key, head, variable};

pub(super) enum Handler<'a> {
    File(Tool, Run),
    Bash,
    Web,
    Skill,
    Command(Box<command::Command<'a>>),
    Mcp { connection: usize, tool: String },
}

impl Handler<'_> {
    /// Which built-in tool it is, if any.
    pub(super) fn tool(&self) -> Option<Tool> {
        match self {
            Self::File(tool, _) => Some(*tool),
            Self::Bash => Some(Tool::Bash),
            Self::Web => Some(Tool::WebFetch),
            Self::Skill | Self::Command(_) | Self::Mcp { .. } => None,
        }
    }
}

pub(crate) struct Toolbox<'a> {
    pub(super) assignment: Assignment<'a>,
    pub(crate) definitions: Vec<Definition>,
    pub(super) handlers: IndexMap<String, Handler<'a>>,
    /// The MCP tools that exist and are not granted. No other tool stands in for one of these.
    withheld: Vec<String>,
    pub(super) connections: Vec<Connection<'a>>,
    /// The providers' keys, which a tool could still come across in a file or in `/proc`.
    pub(super) keys: Secrets,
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
    pub(super) fn meant(&self, name: &str) -> Option<(&Definition, &Handler<'a>)> {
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
}
