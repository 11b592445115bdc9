//! Carries out a model's calls of its tools.

use std::sync::{Arc, Weak};

use serde_json::{Map, Value};

use super::fence::Fence;
use super::habits::{fit, unheeded};
use super::hooks::Hooked;
use super::output::{MAX_OUTPUT_BYTES, Outcome, Output, Refusal};
use super::toolbox::{Handler, Toolbox};
use super::{bash, skill, web};
use crate::agent::Tool;
use crate::backend::api::history::{Call, CallResult, Definition};
use crate::backend::interface::Assignment;
use crate::model::{CallEnd, Sandbox, Skill};
use crate::process::{Clipped, within};

impl Toolbox<'_> {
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
        let Output { text, image } = outcome.unwrap_or_else(|refusal| refusal.into_text().into());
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
    pub(super) fn explained(&self, output: String) -> String {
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
