//! The agent loop as a backend.

use anyhow::Result;
use futures::future::LocalBoxFuture;
use serde::Deserialize;

use super::client::Model;
use super::conversation::Conversation;
use super::endpoint::Endpoint;
use super::exchange::Exchange;
use super::phased::Phased;
use super::tools::Toolbox;
use super::{kept, provider};
use crate::agent::{Abilities, Patterns, Tool, Workflow};
use crate::backend::capabilities::{
    Address, Capabilities, Confined, HookSupport, MemoryAccess, Metering, Reports, Tools, Turns,
};
use crate::backend::interface::{
    Assignment, Backend, Prompt, Session, Surroundings, Target, TurnEnd,
};
use crate::backend::media::Takes;
use crate::backend::stash::Stash;
use crate::backend::transcript::Verdict;
use crate::config::{Home, Profile};
use crate::model::{ErrorKind, Failure, Route, Skill, Spec};
use crate::support::text::variable;

pub(crate) const API: &str = "api";

const ABILITIES: Abilities = Abilities {
    tools: &[
        Tool::Read,
        Tool::List,
        Tool::Find,
        Tool::Grep,
        Tool::Write,
        Tool::Edit,
        Tool::Bash,
        Tool::WebFetch,
    ],
    shell_patterns: Patterns::Any,
    scoped: &[Tool::WebFetch],
    exceptions: true,
    agent_servers: true,
    command_tools: true,
    named: &[Skill::TOOL],
    ..Abilities::PLAIN
};

pub(crate) struct Api;

impl Backend for Api {
    fn name(&self) -> &'static str {
        API
    }

    fn capabilities(&self, route: &Route) -> Capabilities {
        let priced = route.model.as_deref().is_some_and(|model| model.starts_with("openrouter/"));
        let cost = if priced { Metering::EachReply } else { Metering::Never };
        Capabilities {
            tools: Tools::Enforced(ABILITIES),
            address: Address::WithParameters,
            hooks: HookSupport::CommandsAroundCalls,
            confined: Confined::Commands,
            memory: MemoryAccess::FileTools,
            takes: Takes::ImagesAndPdfs,
            takes_effort: true,
            needs_guidance: true,
            runs_phases: true,
            reports: Reports { usage: Metering::EachReply, cost, model: true, turns: Turns::Shown },
            ..Capabilities::PLAIN
        }
    }

    fn serves<'a>(&self, route: &Route, hint: &'a str) -> Option<&'a str> {
        provider::serves(hint, route.base_url.is_some()).then_some(hint)
    }

    fn qualify(&self, route: &Route) -> Result<Option<String>> {
        provider::qualify(route.model.as_deref(), route.base_url.is_some()).map(Some)
    }

    fn preflight(&self, route: &mut Route, home: &Home) -> Result<()> {
        if let Some(name) = &route.profile {
            route.credentials = Profile::load(home, name)?.credentials(home)?;
        }
        Endpoint::of(route).map(drop)
    }

    fn preview(&self, _spec: &Spec, route: &Route, _prompt: &str) -> Target {
        let url = Endpoint::of(route).ok().map(|endpoint| endpoint.describe());
        Target { url, ..Target::default() }
    }

    fn surroundings(&self, _spec: &Spec, route: &Route) -> Surroundings {
        let provider = route.model.as_deref().and_then(provider::split);
        let address = route.base_url.clone().or_else(|| variable(provider?.0.url_variable));
        Surroundings { address: vec![address], ..Surroundings::default() }
    }

    fn can_take_up(&self, stash: &Stash<'_>) -> bool {
        let memory = &mut *stash.memory.borrow_mut();
        if memory.is_none() {
            *memory = Remembered::read(stash).map(|remembered| Box::new(remembered) as _);
        }
        memory.is_some()
    }

    fn open<'a>(&'a self, assignment: Assignment<'a>) -> Box<dyn Session + 'a> {
        Box::new(ApiSession { assignment, agent: None })
    }
}

struct ApiSession<'a> {
    assignment: Assignment<'a>,
    /// It is kept after a failed request, and so are its MCP servers.
    agent: Option<Box<Agent<'a>>>,
}

struct Agent<'a> {
    model: Model<'a>,
    toolbox: Toolbox<'a>,
    memory: Memory<'a>,
}

enum Memory<'a> {
    Free(Box<Conversation<'a>>),
    Phased(Box<Phased>),
}

/// A memory between two attempts.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Remembered {
    Free(Exchange),
    Phased(Box<Phased>),
}

impl Remembered {
    fn read(stash: &Stash<'_>) -> Option<Self> {
        let apply = |whole: &mut Self, change| {
            if let Self::Free(exchange) = whole {
                exchange.apply(change);
            }
        };
        kept::read(stash, apply).filter(|read| !matches!(read, Self::Free(it) if !it.is_sound()))
    }
}

impl Drop for ApiSession<'_> {
    fn drop(&mut self) {
        let Some(agent) = self.agent.take() else { return };
        let remembered = match agent.memory {
            Memory::Free(conversation) => Remembered::Free(conversation.exchange),
            Memory::Phased(phased) => Remembered::Phased(phased),
        };
        self.assignment.stash.memory.replace(Some(Box::new(remembered)));
    }
}

impl Session for ApiSession<'_> {
    fn turn<'t>(&'t mut self, prompt: Prompt<'t>) -> LocalBoxFuture<'t, TurnEnd> {
        Box::pin(async move {
            let feed = self.assignment.feed;
            let outcome = tokio::select! {
                biased;
                () = feed.stop_asked() => return TurnEnd::default(),
                outcome = self.work(prompt) => outcome,
            };
            feed.write(|transcript| {
                transcript.verdict =
                    outcome.clone().map_or_else(Verdict::Failed, |()| Verdict::Succeeded);
                if !transcript.meter.lossy {
                    transcript.meter.settle();
                }
            });
            TurnEnd { is_whole: outcome.is_ok(), failure: outcome.err(), ..TurnEnd::default() }
        })
    }

    /// Before the first reply there is nothing to go on from.
    fn can_go_on(&self) -> bool {
        self.agent.is_some() && self.assignment.feed.read().meter.turns > Some(0)
    }
}

impl<'a> ApiSession<'a> {
    async fn work(&mut self, prompt: Prompt<'_>) -> Result<(), Failure> {
        let agent = match &mut self.agent {
            Some(agent) => agent,
            none => none.insert(Box::pin(Self::begin(self.assignment, prompt)).await?),
        };
        let Agent { model, toolbox, memory } = &mut **agent;
        match memory {
            Memory::Free(conversation) => conversation.run(model, toolbox).await,
            Memory::Phased(phased) => Box::pin(phased.run(model, toolbox)).await,
        }
    }

    async fn begin(
        assignment: Assignment<'a>,
        prompt: Prompt<'_>,
    ) -> Result<Box<Agent<'a>>, Failure> {
        assignment.feed.read().meter.turns = Some(0);
        let endpoint =
            Endpoint::of(assignment.route).map_err(|error| Failure::of(ErrorKind::Auth, &error))?;
        let model = Model::new(assignment, endpoint)?;
        let toolbox = Toolbox::open(assignment, &model.endpoint).await?;
        let Assignment { stash, spec, cwd, attachments, .. } = assignment;
        let (tools, text) = (&toolbox.definitions, prompt.text());
        let message = matches!(prompt, Prompt::Text(_)).then_some(text);
        stash.arrive(cwd);
        let remembered = stash.memory.take().and_then(|memory| memory.downcast().ok());
        let memory = match (remembered.map(|remembered| *remembered), spec.workflow) {
            (Some(Remembered::Free(mut exchange)), _) => {
                exchange.take_up(message, attachments);
                Memory::Free(Box::new(Conversation::of(&model, tools, exchange)))
            }
            (Some(Remembered::Phased(mut phased)), _) => {
                phased.take_up(message, attachments);
                Memory::Phased(phased)
            }
            (None, Workflow::Free) => {
                Memory::Free(Box::new(Conversation::begin(&model, tools, text)))
            }
            (None, Workflow::Phased) => Memory::Phased(Box::new(Phased::new(text, attachments))),
        };
        Ok(Box::new(Agent { model, toolbox, memory }))
    }
}
