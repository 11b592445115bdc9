//! What earlier starts of a run have left of a task, for it to go on from.

use std::collections::HashMap;

use super::thread::Thread;
use crate::backend::ECHO;
use crate::model::{CallEnd, ErrorKind, MAX_CALLS, TaskResult, ToolCall};
use crate::store::Fact;

#[derive(Clone, Default)]
pub(crate) struct Past {
    pub(crate) thread: Thread,
    /// The calls of its conversation, which a task that was killed has in no result.
    calls: Vec<ToolCall>,
    denied: Vec<ToolCall>,
    omitted: u64,
    /// Those that have not ended, with their place among `calls`.
    open: HashMap<String, (Option<usize>, ToolCall)>,
    /// It failed in a way that more of the same conversation would not mend, or would hide.
    is_dead_end: bool,
}

impl Past {
    pub(super) fn apply(&mut self, fact: &Fact) {
        self.thread.apply(fact);
        match fact {
            Fact::Asked { .. } | Fact::ConversationDropped => {
                *self = Self { thread: std::mem::take(&mut self.thread), ..Self::default() };
            }
            Fact::TaskStarted { .. } => self.open.clear(),
            // A rehearsal has nothing to save, and its answer is the task.
            Fact::Conversation(session) => self.is_dead_end |= session.backend == ECHO,
            Fact::ToolCall { call: id, name, arguments } => {
                let call = ToolCall::new(name.clone(), arguments.clone());
                let place = (self.calls.len() < MAX_CALLS).then_some(self.calls.len());
                self.calls.extend(place.map(|_| call.clone()));
                self.omitted += u64::from(place.is_none());
                self.open.insert(id.clone(), (place, call));
            }
            Fact::ToolEnded { call, status, output } => {
                let Some((place, call)) = self.open.remove(call) else { return };
                if let Some(place) = place {
                    self.calls[place].conclude(*status, output);
                }
                if *status == CallEnd::Denied && self.denied.len() < MAX_CALLS {
                    self.denied.push(ToolCall { failed: true, ..call });
                }
            }
            Fact::TaskFinished { result, .. } => {
                let kind = result.error.as_ref().map(|failure| failure.kind);
                self.is_dead_end |= matches!(
                    kind,
                    Some(
                        ErrorKind::Denied
                            | ErrorKind::Agent
                            | ErrorKind::EmptyAnswer
                            | ErrorKind::Condition
                    )
                );
            }
            _ => {}
        }
    }

    pub(crate) fn can_go_on(&self) -> bool {
        self.thread.has_reply() && !self.is_dead_end
    }

    pub(crate) fn add_calls_to(&self, result: &mut TaskResult) {
        result.tool_calls.clone_from(&self.calls);
        result.denied.clone_from(&self.denied);
        result.tool_calls_omitted = Some(self.omitted).filter(|omitted| *omitted > 0);
    }
}
