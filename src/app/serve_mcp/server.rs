//! Runs the calls of one client, on one budget and one set of job slots.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::{Map, Value};
use tokio::sync::{mpsc, oneshot, watch};

use super::answer::Finished;
use super::arguments::{self, Wish};
use super::roster;
use crate::agent::{LookupError, Scope, Source};
use crate::app::blocking::block_on;
use crate::app::discovery::Discovery;
use crate::app::ending::Ending;
use crate::app::fault::AppFault;
use crate::app::launch::{self, Origin, Recording};
use crate::app::reply::{self, Planned};
use crate::config::{Config, Trust};
use crate::engine::{Control, Observer, Runtime, State, execute};
use crate::input::{Draft, Library};
use crate::mcp::{self, Answer, Call, Caller, Offer, Progress, Request};
use crate::model::Stop;
use crate::process::Signals;
use crate::report::{Files, console, forms};
use crate::resolve::{Checked, Options, Preflight, build};
use crate::setup::{Setup, discover};
use crate::store::{Entry, Fact, Place, Record};
use crate::support::fault::{self, Fault, Wording};

pub(crate) fn serve_mcp(
    options: Options,
    discovery: &Discovery,
    trust: bool,
    recording: Recording,
) -> Result<Ending> {
    let options = Options { is_delegated: true, ..options };
    let mut setup = discovery.load()?;
    if let Some(backend) = &options.settings.backend {
        setup.check_backend(backend)?;
    }
    let claims = || [setup.claims(), Library::claims(&setup).0].concat();
    let granted = trust.then(|| Trust::in_claims(&setup.project.root, &claims()));
    setup.trusted_once = trust;
    let (limits, lowered) = setup.limits(options.limits);
    for warning in &lowered {
        console::warning(warning);
    }
    block_on(async {
        let mut signals = Signals::listen()?;
        let runtime = Runtime::new(&limits, setup.prices(&limits), setup.home.clone())?;
        let server = Server {
            discovery,
            recording,
            config: &setup.config,
            granted,
            options: Options { limits, ..options },
            runtime: &runtime,
            closing: watch::Sender::new(false),
            calls: RefCell::default(),
        };
        let mut requests = mcp::serve();
        let mut calls = FuturesUnordered::new();
        let mut exit = None;
        while exit.is_none() || !calls.is_empty() {
            tokio::select! {
                Some(request) = requests.recv() => match request {
                    Request::Describe(caller, reply) => drop(reply.send(server.offer(caller))),
                    Request::Call(call) => calls.push(server.answer(call)),
                    Request::InputEnded => drop(server.closing.send_replace(true)),
                    Request::Ended(problem) => {
                        server.closing.send_replace(true);
                        exit.get_or_insert(problem.map_or(Ok(Ending::Success), |problem| Err(anyhow::anyhow!("stdin: {problem}"))));
                    }
                },
                Some(()) = calls.next() => {}
                stop = runtime.next_stop(&mut signals, &|| ()) => {
                    if server.closing.send_replace(true) {
                        runtime.supervisor.kill_all();
                    }
                    exit = Some(Ok(Ending::Stopped(stop)));
                }
            }
        }
        exit.unwrap_or(Ok(Ending::Success))
    })
}

struct Server<'a> {
    discovery: &'a Discovery,
    recording: Recording,
    /// This and what `--trust` covers are fixed at the start, since a caller may be able to write files.
    config: &'a Config,
    granted: Option<Trust>,
    options: Options,
    runtime: &'a Runtime,
    closing: watch::Sender<bool>,
    /// The runs that a caller may reply to. Any other may have had more power than this server gives.
    calls: RefCell<HashSet<String>>,
}

impl Server<'_> {
    /// A model, not the user, picks the agent here, so a project's agents need trust.
    fn load(&self) -> Result<Setup> {
        let discovery = self.discovery;
        let mut setup = discovery.load()?;
        setup.config = self.config.clone();
        setup.trust = self.granted.clone().or(setup.trust);
        if !setup.is_trusted() {
            let scope = self.scope(&setup);
            setup.catalog = discover(&setup.home, &setup.project, scope, &discovery.agents_dir)?;
        }
        Ok(setup)
    }

    /// Where agents and pipelines may come from.
    fn scope(&self, setup: &Setup) -> Scope {
        match self.discovery.scope {
            scope if setup.is_trusted() => scope,
            Scope::Project => Scope::Neither,
            _ => Scope::Global,
        }
    }

    fn offer(&self, caller: Caller) -> Offer {
        let mut description = "Delegate work to subagents, each with a fresh context, and get their whole answers back. \
            Pass {agent, task} for one, {tasks: [...]} for several at once, or {chain: [...]} for steps in order. \
            Pass {reply_to: RUN_ID, task} to follow up with an agent that has answered.\n\nAgents:\n"
            .to_owned();
        match self.load() {
            Ok(setup) => {
                let pipelines = roster::pipelines(&Library::load(&setup, self.scope(&setup)));
                description += &roster::all(&setup.catalog, caller, pipelines.len());
                description += &pipelines;
            }
            Err(error) => description += &format!("They cannot be listed: {}", Wording::of(&error)),
        }
        Offer { description, parameters: arguments::schema() }
    }

    async fn answer(&self, call: Call) {
        let Call { caller, arguments, progress, mut answer } = call;
        let outcome = self.perform(caller, arguments, &mut Reporter(progress), &mut answer).await;
        let refusal = |error: anyhow::Error| Answer {
            text: format!("Nothing was started: {}", Wording::of(&error)),
            document: None,
            failed: true,
        };
        let _ = answer.send(outcome.unwrap_or_else(refusal));
    }

    fn plan(setup: &Setup, options: &Options, draft: Draft) -> Result<Planned> {
        let built = build(setup, options, draft);
        let (graph, warnings) = built.map_err(|error| {
            let is_unknown = matches!(fault::find(&error), Some(LookupError::Unknown { .. }));
            if is_unknown && !setup.is_trusted() {
                AppFault::AgentsUntrusted.caused_by(error)
            } else {
                error
            }
        })?;
        Ok(Planned { graph, warnings, inheritance: None })
    }

    /// A pipeline's own caps hold for its call, within those of the server.
    fn plan_pipeline(&self, setup: &Setup, name: &str, mut options: Options) -> Result<Planned> {
        let opened = Library::load(setup, self.scope(setup)).open(name, setup);
        let is_hidden = opened.is_err()
            && !setup.is_trusted()
            && Library::load(setup, Scope::Project)
                .all()
                .any(|it| it.source == Source::Project && it.name.eq_ignore_ascii_case(name));
        ensure!(!is_hidden, AppFault::PipelineUntrusted { name: name.to_owned() });
        let draft = opened?;
        let (own, limits) = (draft.header.limits, &mut options.limits);
        limits.max_cost = limits.max_cost.into_iter().chain(own.max_cost).reduce(f64::min);
        limits.max_tokens = limits.max_tokens.into_iter().chain(own.max_tokens).min();
        let mut planned = Self::plan(setup, &options, draft)?;
        planned.graph.stdin = options.input.filter(|_| planned.graph.needs_stdin());
        Ok(planned)
    }

    async fn perform(
        &self,
        caller: Caller,
        arguments: Map<String, Value>,
        reporter: &mut Reporter,
        answer: &mut oneshot::Sender<Answer>,
    ) -> Result<Answer> {
        let ((wish, refreshes), setup) = (arguments::read(arguments)?, self.load()?);
        let Planned { mut graph, warnings, inheritance } = match wish {
            Wish::Run { agent, draft } => {
                Self::plan(&setup, &Options { agent, ..self.options.clone() }, *draft)?
            }
            Wish::Pipeline { agent, name, input, inputs } => self.plan_pipeline(
                &setup,
                &name,
                Options { agent, input, sets: inputs, ..self.options.clone() },
            )?,
            Wish::Reply { agent, run, task, draft } => {
                ensure!(self.calls.borrow().contains(&run), AppFault::NotOurCall { run });
                let record = Record::find(&setup.home, &setup.project.root, Some(&run))?;
                // The server's flags are in the record already.
                let planned =
                    reply::plan(&record, task.as_deref(), &setup, &Options::default(), *draft)?;
                let own = planned.graph.specs[0].label();
                if let Some(agent) = agent.filter(|agent| !agent.eq_ignore_ascii_case(own)) {
                    bail!(AppFault::ReplyToOtherAgent { agent });
                }
                planned
            }
            Wish::Find(words) => {
                let text = roster::find(&setup.catalog, &words);
                return Ok(Answer { text, document: None, failed: false });
            }
        };
        graph.refresh.extend(refreshes.then(String::new));
        let preflight = Preflight { is_recorded: self.recording.is_on, ..Preflight::new(&setup) };
        let Checked { graph, warnings, .. } = preflight.check(graph, warnings)?;
        let graph = Arc::new(graph);

        let control = Control::default();
        let cancel = async {
            let mut closing = self.closing.subscribe();
            tokio::select! {
                () = answer.closed() => {}
                _ = closing.wait_for(|closing| *closing) => {}
            }
            control.stop(Stop::Cancelled);
            std::future::pending().await
        };
        let run = async {
            let engine = (self.runtime, &control);
            let origin = Origin::new(self.recording, inheritance);
            let mut ledger =
                launch::open(&graph, origin, (&setup.home, &Files::default()), engine).await?;
            if ledger.journal.is_recording() {
                self.calls.borrow_mut().insert(ledger.journal.folder.id.clone());
            }
            anyhow::Ok(execute(&mut ledger, warnings.clone(), engine, reporter).await)
        };
        let summary = tokio::select! {
            biased;
            never = cancel => never,
            summary = Box::pin(run) => summary?,
        };
        let takes_reply = self.calls.borrow().contains(&summary.document.run_id);
        Finished::new(&summary, &warnings, takes_reply).answer(caller)
    }
}

struct Reporter(mpsc::UnboundedSender<Progress>);

impl Observer for Reporter {
    fn tell(&mut self, entry: Entry, _place: Option<Place>, state: &State) {
        let news = match (entry.fact, entry.key) {
            (Fact::TaskStarted { backend, .. }, Some(key)) => {
                format!("{} started on {backend}", state.graph.spec(key).label())
            }
            (Fact::ToolCall { name, arguments, .. }, _) => {
                format!("→ {}", forms::tool_call(&name, &arguments))
            }
            (Fact::CommandStarted { .. }, _) => "running its command".to_owned(),
            (Fact::SetupStarted { .. }, _) => "setting up".to_owned(),
            (Fact::CheckStarted { .. }, _) => "checking".to_owned(),
            (Fact::Retry { error, .. }, _) => format!("trying again after {}", error.kind),
            (Fact::TaskFinished { result, .. }, _) => result.status.to_string(),
            (Fact::Warning { message }, _) => return console::warning(&message),
            _ => return,
        };
        let message =
            format!("[{}] {news}", entry.key.map(|key| state.id(key)).unwrap_or_default());
        let _ = self.0.send(Progress(message));
    }
}
