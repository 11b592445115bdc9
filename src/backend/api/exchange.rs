//! The messages of a conversation, which may stand at any point of a turn.

use serde::{Deserialize, Serialize};

use super::history::{Call, CallResult, Message, Reply, Said};
use crate::backend::media::Media;

const INTERRUPTED: &str = "This call was interrupted, and its outcome is unknown. It may have run in part or in full, so check before you repeat it.";
const UNSEEN: &str = "This is an image, which cannot be shown to you.";
const NOT_RUN: &str = "This call was not run, since the work was interrupted.";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Exchange {
    /// The first is the task, followed by the notes on any turns that were summarised.
    pub(super) messages: Vec<Message>,
    pub(super) task_bytes: usize,
    /// How many calls have been started beyond those that have their result.
    running: usize,
    /// The tokens that the server counted with the last reply, unless messages have gone since.
    pub(super) counted: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Change {
    Added(Message),
    /// With the tokens that the server counted.
    Replied(Message, Option<u64>),
    /// The next so many calls of the last reply are about to run.
    Running(usize),
    /// The results of those.
    Ran(Vec<CallResult>),
    /// All the results of the last reply, in place of those that it has.
    Amended(Vec<CallResult>),
}

impl Exchange {
    pub(super) fn new(task: Said) -> Self {
        Self { task_bytes: task.text.len(), messages: vec![Message::User(task)], ..Self::default() }
    }

    pub(super) fn apply(&mut self, change: Change) {
        self.running = 0;
        // The providers refuse a reply without content.
        if matches!(change, Change::Added(_))
            && self.answer().is_some_and(|it| it.trim().is_empty())
        {
            self.messages.pop();
        }
        match (change, self.messages.last_mut()) {
            (Change::Added(message), _) => self.messages.push(message),
            (Change::Replied(reply, counted), _) => {
                self.messages.push(reply);
                self.counted = counted;
            }
            (Change::Running(calls), _) => self.running = calls,
            (Change::Ran(more), Some(Message::Results(results))) => results.extend(more),
            (Change::Amended(all), Some(Message::Results(results))) => *results = all,
            (Change::Ran(results) | Change::Amended(results), _) => {
                self.messages.push(Message::Results(results));
            }
        }
    }

    /// Whether a file that was read has the shape that the loop relies on.
    pub(super) fn is_sound(&self) -> bool {
        matches!(self.messages.first(), Some(Message::User(task)) if task.text.is_char_boundary(self.task_bytes))
    }

    /// How many messages the model has seen, which are all up to its last reply.
    pub(super) fn seen(&self) -> usize {
        let is_reply = |message: &Message| matches!(message, Message::Reply(_));
        self.messages.iter().rposition(is_reply).map_or(0, |last| last + 1)
    }

    /// The last reply and its results so far, if nothing has been said since.
    pub(super) fn last_turn(&self) -> Option<(&Reply, &[CallResult])> {
        match &self.messages[..] {
            [.., Message::Reply(reply)] => Some((reply, &[])),
            [.., Message::Reply(reply), Message::Results(results)] => Some((reply, results)),
            _ => None,
        }
    }

    /// The calls of the last reply that have no result.
    pub(super) fn open_calls(&self) -> &[Call] {
        self.last_turn()
            .and_then(|(reply, results)| reply.calls.get(results.len()..))
            .unwrap_or(&[])
    }

    pub(super) fn answer(&self) -> Option<&str> {
        let (reply, _) = self.last_turn()?;
        (reply.calls.is_empty() && !reply.is_interim).then_some(&reply.text)
    }

    /// Makes it ready for the loop, after a cut or an answer. With a `message`, that comes next.
    pub(super) fn take_up(&mut self, message: Option<&str>, media: &[Media]) {
        // A call must not run twice, nor may those after it rely on it.
        if self.running > 0 || message.is_some() {
            self.close_calls();
        }
        let Some(text) = message else { return };
        // The message repeats any that the model has not replied to.
        while let [_, .., Message::User(last)] = &self.messages[..]
            && text.contains(&last.text)
        {
            self.messages.pop();
        }
        self.apply(Change::Added(Message::showing(text, media)));
    }

    /// Takes out the images that tools have given, and says whether there were any.
    pub(super) fn drop_images(&mut self) -> bool {
        let mut had_any = false;
        for message in &mut self.messages {
            let Message::Results(results) = message else { continue };
            for result in results.iter_mut().filter(|result| result.image.is_some()) {
                (result.image, result.text, result.failed) = (None, UNSEEN.to_owned(), true);
                had_any = true;
            }
        }
        had_any
    }

    fn close_calls(&mut self) {
        let made_up = |(place, call): (usize, &Call)| CallResult {
            id: call.id.clone(),
            name: call.name.clone(),
            text: (if place < self.running { INTERRUPTED } else { NOT_RUN }).to_owned(),
            failed: true,
            image: None,
        };
        let results: Vec<_> = self.open_calls().iter().enumerate().map(made_up).collect();
        if !results.is_empty() {
            self.apply(Change::Ran(results));
        }
    }
}
