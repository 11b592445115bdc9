//! The tools that an agent brings along: MCP servers and command tools.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::tools::Rule;
use crate::config::Claim;
use crate::support::fault::Wording;
use crate::support::fields::{FieldError, FieldResult, Fields};
use crate::support::secrets::{Secrets, url_password};
use crate::support::text::{fold_key, is_plain_name};
use crate::support::yaml::Scalar;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Services {
    pub(crate) servers: IndexMap<String, McpServer>,
    /// Servers that are only named. The backend's own configuration or `.mcp.json` defines them.
    pub(crate) references: Vec<String>,
    pub(crate) commands: IndexMap<String, CommandTool>,
}

/// Serialises to Claude Code's form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum McpServer {
    Stdio { command: String, args: Vec<String>, env: IndexMap<String, String> },
    Http { url: String, headers: IndexMap<String, String> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CommandTool {
    pub(crate) description: String,
    pub(crate) parameters: Value,
    pub(crate) run: Vec<String>,
}

impl Services {
    /// Also returns a warning for each key of a server that has no effect.
    pub(super) fn read(fields: &mut Fields) -> FieldResult<(Self, Vec<String>)> {
        let (mut services, mut cautions) = (Self::default(), Vec::new());
        let entries = match fields.typed("mcpServers")? {
            Some(Value::Array(entries)) => entries,
            entry => entry.into_iter().collect(),
        };
        for entry in entries {
            match entry {
                Value::String(names) => {
                    services.references.extend(names.split(',').map(|name| name.trim().to_owned()));
                }
                Value::Object(servers) => {
                    for (name, entry) in read_named("mcpServers", servers, ServerEntry::read)? {
                        let Some(ServerEntry { server, unused }) = entry else { continue };
                        cautions.extend(unused.iter().map(|key| {
                            format!("`{key}` of the MCP server `{name}` has no effect in subagent")
                        }));
                        services.servers.insert(name, server);
                    }
                }
                _ => return Err(FieldError::new("mcpServers", "must map names to servers")),
            }
        }
        // Other tools use `commands` for a list of slash commands, which is not ours to judge.
        if let Some(Value::Object(commands)) = fields.typed("commands")?
            && commands.values().any(Value::is_object)
        {
            services.commands = read_named("commands", commands, CommandTool::read)?;
        }
        Ok((services, cautions))
    }

    /// The server of this name in the text of a `.mcp.json`, unless it is switched off.
    pub(crate) fn server_in(text: &str, name: &str) -> Result<Option<McpServer>, String> {
        let file: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let entry = file["mcpServers"].get(name).map(|entry| (name.to_owned(), entry.clone()));
        let read = read_named("mcpServers", entry.into_iter().collect(), ServerEntry::read);
        let mut read = read.map_err(|error| Wording::of_fault(&error).to_string())?;
        Ok(read.pop().and_then(|(_, entry)| Some(entry?.server)))
    }

    /// Reads a tool entry, where a command tool's name wins over a standard tool's.
    pub(super) fn rule(&self, entry: &str) -> Rule {
        match Rule::parse(entry) {
            _ if self.commands.contains_key(entry) => Rule::Named(entry.to_owned()),
            Rule::Named(name) => {
                let command = self.commands.keys().find(|known| known.eq_ignore_ascii_case(&name));
                Rule::Named(command.cloned().unwrap_or(name))
            }
            rule => rule,
        }
    }

    /// A program that is needed and not installed. One given by a relative path may yet be built.
    pub(crate) fn missing_program(&self) -> Option<(&str, String)> {
        let servers = self.servers.iter().filter_map(|(name, server)| match server {
            McpServer::Stdio { command, env, .. } if !env.contains_key("PATH") => {
                Some((name, command))
            }
            _ => None,
        });
        let commands =
            self.commands.iter().filter_map(|(name, tool)| Some((name, tool.run.first()?)));
        servers
            .chain(commands)
            .filter(|(_, program)| program.starts_with('/') || !program.contains('/'))
            .find(|(_, program)| !program.contains('$') && which::which(program).is_err())
            .map(|(name, program)| (name.as_str(), program.clone()))
    }

    pub(crate) fn claims(&self) -> Vec<Claim> {
        // A reference names a server that the user has set up, as a tool's name does.
        let Self { servers, commands, references: _ } = self;
        let servers = servers
            .iter()
            .map(|(name, server)| Claim::new(format!("mcpServers.{name}"), server.describe()));
        let commands =
            commands.iter().map(|(name, CommandTool { run, description: _, parameters: _ })| {
                Claim::command(format!("commands.{name}"), run)
            });
        servers.chain(commands).collect()
    }

    /// Registers the credentials that are written into the file itself.
    pub(crate) fn collect_secrets(&self, secrets: &mut Secrets) {
        let mut find_in_words = |name: &str, words: &[String]| {
            let typed = words.iter().zip(1..).filter(|(word, _)| !word.contains("${"));
            for (word, number) in typed {
                secrets.add(&format!("{name}:{number}"), url_password(word).unwrap_or_default());
            }
        };
        self.commands.iter().for_each(|(name, tool)| find_in_words(name, &tool.run));
        for (name, server) in &self.servers {
            if let McpServer::Stdio { args, .. } = server {
                find_in_words(name, args);
            }
        }
        for server in self.servers.values() {
            if let McpServer::Http { url, .. } = server {
                secrets.add("password", url_password(url).unwrap_or_default());
            }
            for (name, value) in
                server.variables().iter().filter(|(_, value)| !value.contains("${"))
            {
                secrets.find_in_header(name, value);
            }
        }
    }
}

fn read_named<T>(
    key: &str,
    entries: serde_json::Map<String, Value>,
    read: fn(Fields) -> FieldResult<T>,
) -> FieldResult<IndexMap<String, T>> {
    let read_entry = |(name, value): (String, Value)| {
        let wrong = |problem: String| FieldError::new(key, format!("entry `{name}`: {problem}"));
        if !is_plain_name(&name) || name.contains("__") {
            return Err(wrong("a name holds only letters, digits, `-` and single `_`".to_owned()));
        }
        let Value::Object(map) = value else {
            return Err(wrong("expected keys and values".to_owned()));
        };
        let entry =
            read(Fields::new(map)).map_err(|error| wrong(Wording::of_fault(&error).to_string()))?;
        Ok((name, entry))
    };
    entries.into_iter().map(read_entry).collect()
}

fn read_words(fields: &mut Fields, key: &'static str) -> FieldResult<Vec<String>> {
    Ok(fields.typed::<Vec<Scalar>>(key)?.into_iter().flatten().map(|word| word.0).collect())
}

fn read_variables(fields: &mut Fields, key: &'static str) -> FieldResult<IndexMap<String, String>> {
    let variables = fields.typed::<IndexMap<String, Scalar>>(key)?.into_iter().flatten();
    Ok(variables.map(|(name, value)| (name, value.0)).collect())
}

struct ServerEntry {
    server: McpServer,
    unused: Vec<String>,
}

impl ServerEntry {
    /// `None` for a server that is switched off.
    fn read(mut fields: Fields) -> FieldResult<Option<Self>> {
        if fields.flag("disabled")? == Some(true) || fields.flag("enabled")? == Some(false) {
            return Ok(None);
        }
        let kind = fields.word("type")?;
        if matches!(kind.as_deref(), Some("sse" | "ws")) {
            return Err(FieldError::new("type", "must be `stdio` or `http` (streamable HTTP)"));
        }
        let server = McpServer::read(&mut fields)?;
        let fitting: &[&str] = match server {
            McpServer::Stdio { .. } => &["stdio", "local"],
            McpServer::Http { .. } => &["http", "streamablehttp", "remote"],
        };
        let unfit = kind.filter(|kind| !fitting.contains(&&*fold_key(kind)));
        let keys = fields.rest().into_iter().map(|(key, _)| key);
        let unused = unfit.map(|kind| format!("type: {kind}")).into_iter().chain(keys).collect();
        Ok(Some(Self { server, unused }))
    }
}

impl McpServer {
    fn read(fields: &mut Fields) -> FieldResult<Self> {
        match (fields.word("command")?, fields.word("url")?) {
            (Some(command), None) => Ok(Self::Stdio {
                command,
                args: read_words(fields, "args")?,
                env: read_variables(fields, "env")?,
            }),
            (None, Some(url)) => {
                Ok(Self::Http { url, headers: read_variables(fields, "headers")? })
            }
            _ => Err(FieldError::new("command", "or `url` is needed, but not both")),
        }
    }

    /// The environment of a program, or the headers of an address.
    fn variables(&self) -> &IndexMap<String, String> {
        let (Self::Stdio { env: variables, .. } | Self::Http { headers: variables, .. }) = self;
        variables
    }

    pub(crate) fn describe(&self) -> String {
        let variables = self.variables().iter().map(|(name, value)| format!("{name}={value}"));
        let words: Vec<_> = match self {
            Self::Stdio { command, args, .. } => {
                variables.chain([command.clone()]).chain(args.clone()).collect()
            }
            Self::Http { url, .. } => [url.clone()].into_iter().chain(variables).collect(),
        };
        crate::support::text::shell_words(&words)
    }

    /// Fills in `${NAME}` and `${NAME:-default}`, as Claude Code does.
    pub(crate) fn expand(&self, lookup: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        let mut expanded = self.clone();
        let texts: Vec<_> = match &mut expanded {
            Self::Stdio { command, args, env } => {
                [command].into_iter().chain(args).chain(env.values_mut()).collect()
            }
            Self::Http { url, headers } => [url].into_iter().chain(headers.values_mut()).collect(),
        };
        for text in texts {
            let mut filled = String::new();
            let mut rest = text.as_str();
            while let Some((before, (reference, after))) = rest
                .split_once("${")
                .and_then(|(before, open)| Some((before, open.split_once('}')?)))
            {
                let (name, default) = reference
                    .split_once(":-")
                    .map_or((reference, None), |(name, default)| (name, Some(default)));
                let value = lookup(name).or_else(|| default.map(str::to_owned));
                filled += before;
                filled += &value.ok_or_else(|| format!("needs the variable {name}; set it"))?;
                rest = after;
            }
            *text = filled + rest;
        }
        Ok(expanded)
    }
}

impl CommandTool {
    /// The caller's `--context` values, in the types that this tool declares for them.
    pub(crate) fn typed_context(&self, context: &IndexMap<String, String>) -> Map<String, Value> {
        let typed = |(key, text): (&String, &String)| {
            let is_json = match &self.parameters["properties"][key]["type"] {
                Value::Array(kinds) => kinds.iter().all(|kind| kind != "string"),
                kind => kind.as_str().is_some_and(|kind| kind != "string"),
            };
            let value = is_json.then(|| serde_json::from_str(text).ok()).flatten();
            (key.clone(), value.unwrap_or_else(|| text.as_str().into()))
        };
        context.iter().map(typed).collect()
    }

    fn read(mut fields: Fields) -> FieldResult<Self> {
        let tool = Self {
            description: fields.text("description")?.unwrap_or_default(),
            parameters: fields
                .typed("parameters")?
                .unwrap_or_else(|| json!({"type": "object", "properties": {}})),
            run: read_words(&mut fields, "run")?,
        };
        if tool.run.is_empty() {
            return Err(FieldError::new("run", "is needed, as a list: [program, args...]"));
        }
        if !tool.parameters.is_object() {
            return Err(FieldError::new("parameters", "must be a JSON Schema for an object"));
        }
        fields.deny_rest().map(|()| tool)
    }
}
