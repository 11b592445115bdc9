//! All that can change an answer, besides the project's files.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::portable::text_without_root;
use crate::model::{Command, CustomProgram, Extras, Graph, OutputForm, Route, Spec};
use crate::support::secrets::Secrets;
use crate::support::text::digest;

/// Digests, by the words in which a miss says that one has changed.
pub(super) type Parts = BTreeMap<String, String>;

/// What a task's spec adds to its key. Two tasks with the same are set up alike, in any clone.
pub(crate) struct Definition(pub(super) Parts);

impl Definition {
    /// It takes each struct apart field by field, so a new setting does not compile until it is
    /// classed here. The manual's list says the same.
    pub(crate) fn of(graph: &Graph, spec: &Spec, secrets: &Secrets) -> Self {
        let Graph {
            root,
            context,
            // These reach a task through its spec and its text.
            specs: _,
            nodes: _,
            stdin: _,
            // A reply is never cached.
            parent: _,
            // It judges a hit as it does any answer.
            fail_on_denied: _,
            // These say which tasks run, how fast, and what is kept of them.
            mode: _,
            label: _,
            limits: _,
            checkpoint: _,
            shard: _,
            needs_trust: _,
            refresh: _,
        } = graph;
        let Spec {
            kind,
            is_writing_command,
            prompt,
            route,
            fallback,
            services,
            hooks,
            memory,
            workflow,
            cwd,
            schema,
            isolate,
            sandbox,
            setup,
            // It is in the `Setting`, since a resume keeps what was done under other instructions.
            guidance: _,
            // It only names where the prompt and the tools are from.
            agent: _,
            // The files that trust lets a CLI load are among the task's sources.
            trusted: _,
            trusts_variables: _,
            // These can end a task, and only a success is stored.
            timeout: _,
            idle_timeout: _,
            max_turns: _,
            retries: _,
            // A verdict is never cached.
            check: _,
            check_rounds: _,
            cache: _,
        } = spec;
        let mut definition = Self(Parts::new());
        let mut add = |name: &str, value: Value| definition.add(name, &value, (root, secrets));
        for (name, value) in of_route(route) {
            add(name, value);
        }
        add("the fallback", json!(fallback.as_ref().map(of_route)));
        add("the prompt", json!([kind, prompt, workflow]));
        add(
            "the servers or command tools",
            json!([services.servers, services.references, services.commands]),
        );
        add("the hooks", json!(hooks));
        add("the use of a memory", json!(memory.as_ref().map(|it| (it.keeping, it.is_read_only))));
        add("the schema", json!(schema));
        add("the directory", json!(cwd.strip_prefix(root).unwrap_or(cwd).to_string_lossy()));
        add("the isolation", json!([isolate, setup]));
        // The places differ from machine to machine.
        add(
            "the sandbox",
            json!(sandbox.as_ref().map(|it| (it.allows_network, it.writable.len()))),
        );
        add("`read_only`", json!(is_writing_command));
        let context: BTreeMap<_, _> =
            context.iter().filter(|_| !services.commands.is_empty()).collect();
        add("--context", json!(context));
        definition
    }

    pub(crate) fn digest(&self) -> String {
        digest(json!(self.0).to_string())
    }

    /// A new key in a server's entry leaves it the same.
    pub(super) fn add(&mut self, name: &str, value: &Value, (root, secrets): (&Path, &Secrets)) {
        let text = secrets.mask(&text_without_root(&value.to_string(), root));
        self.0.insert(name.to_owned(), digest(text)[..DIGITS].to_owned());
    }
}

pub(super) const DIGITS: usize = 32;

fn of_route(route: &Route) -> [(&'static str, Value); 5] {
    let Route {
        backend,
        custom,
        model,
        grant,
        base_url,
        params,
        effort,
        // These say who pays.
        key_env: _,
        profile: _,
        credentials: _,
        // It is where this machine has the CLI.
        program: _,
    } = route;
    let custom = custom.as_ref().map(|CustomProgram { command, format }| (command, format));
    let mut params = Value::from(params.clone());
    params.sort_all_objects();
    [
        ("the backend", json!([backend, custom, base_url])),
        ("the model", json!(model)),
        ("the parameters", params),
        ("the effort", json!(effort)),
        ("the tools", json!(grant)),
    ]
}

/// What one task adds to its key, with its placeholders filled in.
pub(crate) struct Question {
    pub(super) text: String,
    pub(super) sources: Vec<String>,
    pub(super) attached: Vec<String>,
    pub(super) output: Option<OutputForm>,
    /// The digest of a command's variables and stdin.
    pub(super) input: Option<String>,
    /// Tells the tries at one task apart. It is empty for the first.
    pub(crate) sample: String,
    /// The entry of the task in whose conversation it goes on.
    pub(crate) conversation: String,
    /// Why it has no key after all.
    pub(crate) obstacle: Option<super::Reason>,
}

impl Question {
    /// The fields of `extras` are classed here, as those of a spec are above.
    pub(crate) fn new(
        (text, extras): (&str, &Extras),
        (sources, attached): (&[String], Vec<String>),
        input: Option<String>,
    ) -> Self {
        let Extras {
            command,
            // These come filled in.
            sources: _,
            attachments: _,
            continues: _,
            specs_by_winner: _,
            // Repeats, and candidates that are set up alike, are counted in `sample`.
            seat: _,
            cell: _,
            // These are for the verdict.
            may_fail: _,
            fail_if: _,
            item: _,
            // Such a task never comes to the cache.
            stub: _,
        } = extras;
        Self {
            text: text.to_owned(),
            sources: sources.iter().flat_map(|filled| super::sources::split(filled)).collect(),
            attached,
            output: command.as_ref().map(|Command { output, env: _, stdin: _ }| *output),
            input,
            sample: String::new(),
            conversation: String::new(),
            obstacle: None,
        }
    }
}
