//! The `echo` backend, for rehearsals: the answer is the task.

use futures::future::LocalBoxFuture;

use super::capabilities::{
    Address, Capabilities, HookSupport, MemoryAccess, Metering, Reports, Turns,
};
use super::feed::Feed;
use super::interface::{Assignment, Backend, Prompt, Session, TurnEnd};
use super::media::Takes;
use super::stash::Stash;
use crate::model::Route;

pub(crate) const ECHO: &str = "echo";

pub(super) struct Echo;

impl Backend for Echo {
    fn name(&self) -> &'static str {
        ECHO
    }

    fn capabilities(&self, _route: &Route) -> Capabilities {
        let (usage, cost) = (Metering::EachReply, Metering::EachReply);
        Capabilities {
            address: Address::Ignored,
            hooks: HookSupport::All,
            memory: MemoryAccess::FileTools,
            takes: Takes::ImagesAndPdfs,
            takes_effort: true,
            runs_phases: true,
            reports: Reports { usage, cost, model: true, turns: Turns::Shown },
            ..Capabilities::PLAIN
        }
    }

    fn can_take_up(&self, _stash: &Stash<'_>) -> bool {
        true
    }

    fn open<'a>(&'a self, assignment: Assignment<'a>) -> Box<dyn Session + 'a> {
        Box::new(Rehearsal(assignment.feed))
    }
}

struct Rehearsal<'a>(&'a Feed);

impl Session for Rehearsal<'_> {
    fn turn<'t>(&'t mut self, prompt: Prompt<'t>) -> LocalBoxFuture<'t, TurnEnd> {
        self.0.write(|transcript| {
            transcript.set_answer(prompt.text().to_owned());
            transcript.meter.settle();
        });
        Box::pin(std::future::ready(TurnEnd {
            exit_code: Some(0),
            is_whole: true,
            ..TurnEnd::default()
        }))
    }
}
