//! The usual agent loop: ask, run the tools that the model calls, and ask again.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::client::{Answer, Model, Purpose, Question};
use super::context::Window;
use super::exchange::{Change, Exchange};
use super::history::{CallResult, Definition, Message, Said};
use super::kept::MemoryFile;
use super::repeats::Repeats;
use super::summary;
use super::tools::Toolbox;
use super::wire::{RefusedFields, is_about_images, is_about_signatures, is_too_long};
use crate::backend::inbox::Inbox;
use crate::backend::interface::Assignment;
use crate::model::Failure;
use crate::support::text::count;

/// Each takes a quarter off the window, and none is billed.
const MAX_REFUSALS: usize = 12;

/// Each step is kept as it is taken, so that the loop can go on from wherever it was cut.
pub(super) struct Conversation<'a> {
    pub(super) exchange: Exchange,
    file: MemoryFile<'a>,
    window: Window<'a>,
    repeats: Repeats,
    refused_fields: RefusedFields,
}

/// How the file of a conversation begins.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Whole<'a> {
    Free(&'a Exchange),
}

impl<'a> Conversation<'a> {
    pub(super) fn begin(model: &Model<'a>, tools: &[Definition], task: &str) -> Self {
        let shared = model.shared_start(model.assignment.prompt, tools, task);
        let media = model.assignment.attachments.to_vec();
        Self::of(model, tools, Exchange::new(Said { text: task.to_owned(), shared, media }))
    }

    pub(super) fn of(model: &Model<'a>, tools: &[Definition], exchange: Exchange) -> Self {
        let (route, system) = (model.assignment.route, model.assignment.prompt);
        let name = route.model.as_deref().unwrap_or_default();
        let mut window = Window::new(name, model.endpoint.params.context_window);
        window.add(system.len() + tools.iter().map(Definition::size).sum::<usize>());
        let (seen, unseen) = exchange.messages.split_at(exchange.seen());
        window.add(seen.iter().map(Message::size).sum());
        window.correct(exchange.counted);
        window.add(unseen.iter().map(Message::size).sum());
        let (file, (repeats, refused_fields)) =
            (MemoryFile::new(model.assignment), Default::default());
        let conversation = Self { exchange, file, window, repeats, refused_fields };
        conversation.file.replace(&Whole::Free(&conversation.exchange));
        conversation
    }

    pub(super) async fn run(
        &mut self,
        model: &Model<'_>,
        toolbox: &Toolbox<'_>,
    ) -> Result<(), Failure> {
        let Assignment { feed, inbox, .. } = model.assignment;
        loop {
            self.make_calls(toolbox).await?;
            while let Some(message) = inbox.take() {
                let said = Message::user(Inbox::worded(&message));
                self.window.add(said.size());
                self.change(Change::Added(said));
                feed.write(|transcript| transcript.hear(message));
            }
            if let Some(answer) = self.exchange.answer() {
                // An earlier attempt may have been cut between this reply and its end.
                if feed.read().answer != answer {
                    feed.write(|transcript| transcript.set_answer(answer.to_owned()));
                }
                return Ok(());
            }
            let Answer { reply, context } = self.ask(model, &toolbox.definitions).await?;
            let only_talks = reply.is_interim && reply.calls.is_empty();
            let mut reply = Message::Reply(reply);
            self.refused_fields.drop_from(&mut reply);
            self.window.add(reply.size());
            self.window.correct(context);
            self.change(Change::Replied(reply, context));
            if only_talks {
                self.repeats.check(&[], &mut [], Duration::ZERO)?;
            }
        }
    }

    async fn make_calls(&mut self, toolbox: &Toolbox<'_>) -> Result<(), Failure> {
        let (calls, start) = (self.exchange.open_calls().to_vec(), Instant::now());
        for batch in toolbox.batches(&calls) {
            toolbox.checkpoint().await;
            self.change(Change::Running(batch.len()));
            let results = toolbox.call_together(batch).await;
            self.window.add(results.iter().map(CallResult::size).sum());
            self.change(Change::Ran(results));
        }
        let Some((reply, results)) = self.exchange.last_turn().filter(|_| !calls.is_empty()) else {
            return Ok(());
        };
        let mut noted = results.to_vec();
        let is_stuck = self.repeats.check(&reply.calls, &mut noted, start.elapsed());
        if noted != results {
            self.change(Change::Amended(noted));
        }
        is_stuck
    }

    fn change(&mut self, change: Change) {
        self.file.add(&change);
        self.exchange.apply(change);
    }

    /// After earlier messages have been rewritten.
    fn keep_whole(&mut self) {
        self.exchange.counted = None;
        self.file.replace(&Whole::Free(&self.exchange));
    }

    /// Asks for the next reply, and again for as long as a refused conversation can be shortened.
    async fn ask(&mut self, model: &Model<'_>, tools: &[Definition]) -> Result<Answer, Failure> {
        let mut refusals = Vec::new();
        while refusals.len() < MAX_REFUSALS {
            let was_refused = !refusals.is_empty();
            let asked = match self.make_room(model, was_refused).await {
                Ok(false) if was_refused => break,
                Ok(_) => self.send(model, tools).await,
                Err(failure) => Err(failure),
            };
            match asked {
                Err(failure) if is_too_long(&failure) => refusals.push(failure),
                other => return other,
            }
            self.window.lower();
        }
        let refusal = refusals.swap_remove(0);
        Err(refusal.advise("shorten the task, or use a model with a larger context window"))
    }

    async fn send(&mut self, model: &Model<'_>, tools: &[Definition]) -> Result<Answer, Failure> {
        let system = model.assignment.prompt;
        loop {
            let question = Question {
                system,
                messages: &self.exchange.messages,
                tools,
                purpose: Purpose::Task,
            };
            let failure = match model.ask(question).await {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            };
            if is_about_signatures(&failure) && self.unbind() {
                let message = "the provider refused its signed reasoning, so that is left out";
                model.assignment.feed.write(|transcript| transcript.warn(message));
            } else if is_about_images(&failure) && self.exchange.drop_images() {
                let message =
                    format!("the model goes on without the images that it read: {failure}");
                model.assignment.feed.write(|transcript| transcript.warn(&message));
            } else if !self.refused_fields.learn(&failure, &mut self.exchange.messages) {
                return Err(failure);
            }
            self.keep_whole();
        }
    }

    /// Gives up the signed reasoning of every reply so far. Says whether any still counted.
    fn unbind(&mut self) -> bool {
        let mut was_bound = false;
        for message in &mut self.exchange.messages {
            if let Message::Reply(reply) = message {
                was_bound |= !std::mem::replace(&mut reply.is_unbound, true);
            }
        }
        was_bound
    }

    /// Says whether it has changed anything.
    async fn make_room(&mut self, model: &Model<'_>, was_refused: bool) -> Result<bool, Failure> {
        let strict_window = model.strict_window();
        strict_window.inspect(|tokens| self.window.limit(*tokens));
        if self.exchange.messages.len() == 1 || !self.window.is_over(80) {
            return Ok(false);
        }
        let announce = |verb: &str, number: usize, noun: &str| {
            let done = count(number, noun);
            let message = format!("{verb} {done} to stay inside the model's context window");
            if number > 0 {
                model.assignment.feed.write(|transcript| transcript.warn(&message));
            }
            number > 0
        };
        let seen = self.exchange.seen();
        let trimmed = self.window.trim(&mut self.exchange.messages[..seen]);
        let mut has_changed = announce("trimmed", trimmed, "old tool output");
        if self.window.is_over(60) {
            let turns = Box::pin(self.summarise(model, was_refused)).await?;
            has_changed |= announce("summarised", turns, "earlier turn");
        }
        // An estimate alone is no reason to withhold output, unless the server would never refuse.
        let unseen = self.exchange.seen();
        if (was_refused || strict_window.is_some())
            && self.window.is_over(80)
            && let Some(latest) = self.exchange.messages.get_mut(unseen)
        {
            has_changed |= announce("shortened", self.window.clip(latest), "tool output");
        }
        if has_changed {
            self.keep_whole();
        }
        Ok(has_changed)
    }

    /// Replaces all but the latest turns with notes, and returns how many went.
    async fn summarise(&mut self, model: &Model<'_>, is_needed: bool) -> Result<usize, Failure> {
        let mut old = self.first_recent().saturating_sub(1);
        let gain: usize = self.exchange.messages[1..=old].iter().map(Message::size).sum();
        if !is_needed && gain < self.window.percent(15) {
            return Ok(0);
        }
        let mut turns = 0;
        while old > 0 {
            let (taken, told) =
                summary::oldest(&self.exchange.messages[1..=old], self.window.percent(50));
            let Some(Message::User(first)) = self.exchange.messages.first() else { break };
            let (task, earlier) = first.text.split_at(self.exchange.task_bytes);
            let texts = [task, earlier.trim_start_matches(summary::HEADING), &told];
            let notes = summary::write(model, texts, self.window.percent(5)).await?;

            let first = Said { text: [task, summary::HEADING, &notes].concat(), ..first.clone() };
            let first = Message::User(first);
            self.window.add(first.size());
            for gone in self.exchange.messages.splice(..=taken, [first]) {
                self.window.free(gone.size());
                turns += usize::from(matches!(gone, Message::Reply(_)));
            }
            self.unbind();
            self.keep_whole();
            old -= taken;
        }
        Ok(turns)
    }

    /// Where the turns begin that stay as they are: the last, and as many as fit in a fifth of the window.
    fn first_recent(&mut self) -> usize {
        let (room, mut size, mut first) = (self.window.percent(20), 0, None);
        for (place, message) in self.exchange.messages.iter().enumerate().rev() {
            size += message.size();
            if size > room && first.is_some() {
                break;
            }
            if matches!(message, Message::Reply(_)) {
                first = Some(place);
            }
        }
        first.unwrap_or_default()
    }
}
