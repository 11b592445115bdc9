//! A backend for tests on a paused clock. It starts no process, and does what its task says.
//!
//! A task is scripts for its attempts, with `|` between them; the last serves all further ones.
//! A script is steps such as `sleep 5m; say so far; fail 429 slow down`.

use futures::future::LocalBoxFuture;

use super::capabilities::Capabilities;
use super::echo::Echo;
use super::errors::classify;
use super::feed::Feed;
use super::interface::{Assignment, Backend, Prompt, Session, TurnEnd};
use super::stash::Stash;
use crate::model::{Failure, Route};
use crate::support::span::Span;

pub(super) struct Scripted;

impl Backend for Scripted {
    fn name(&self) -> &'static str {
        "scripted"
    }

    fn capabilities(&self, route: &Route) -> Capabilities {
        Echo.capabilities(route)
    }

    fn can_take_up(&self, _stash: &Stash<'_>) -> bool {
        true
    }

    fn open<'a>(&'a self, assignment: Assignment<'a>) -> Box<dyn Session + 'a> {
        let Assignment { feed, stash, attempt, .. } = assignment;
        Box::new(Play { feed, stash, attempt: attempt as usize })
    }
}

struct Play<'a> {
    feed: &'a Feed,
    stash: &'a Stash<'a>,
    attempt: usize,
}

impl Play<'_> {
    async fn follow(&self, task: &str) -> Option<Failure> {
        let scripts = task.lines().next().unwrap().split('|');
        for step in scripts.take(self.attempt).last().unwrap().split(';') {
            match step.trim().split_once(' ').unwrap() {
                ("sleep", time) => tokio::time::sleep(time.parse::<Span>().unwrap().0).await,
                ("say", text) => self.feed.write(|transcript| transcript.push_delta(text)),
                ("retry", error) => {
                    self.feed.write(|transcript| transcript.note_retry(classify(None, error)));
                }
                ("answer", text) => {
                    self.feed.write(|transcript| transcript.set_answer(text.to_owned()));
                }
                ("fail", error) => return Some(classify(None, error)),
                _ => panic!("unknown step `{step}`"),
            }
        }
        None
    }
}

impl Session for Play<'_> {
    fn turn<'t>(&'t mut self, prompt: Prompt<'t>) -> LocalBoxFuture<'t, TurnEnd> {
        Box::pin(async move {
            let task = {
                let mut memory = self.stash.memory.borrow_mut();
                let first = memory.get_or_insert_with(|| Box::new(prompt.text().to_owned()));
                first.downcast_ref::<String>().unwrap().clone()
            };
            tokio::select! {
                biased;
                () = self.feed.stop_asked() => TurnEnd::default(),
                failure = self.follow(&task) => TurnEnd { failure, is_whole: true, ..TurnEnd::default() },
            }
        })
    }
}
