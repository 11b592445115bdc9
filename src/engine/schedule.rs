//! What to do next, as a function of the state. It starts nothing and reads no clock.

use std::sync::Arc;

use super::command::{self, Invocation};
use super::inputs::Use;
use super::moves::{Briefing, Comparison, Move, Start, Work};
use super::shell::item_variables;
use super::state::{Hold, Look, State, TaskState};
use super::{conditions, contest, inputs, loops};
use crate::backend::ECHO;
use crate::cache::Question;
use crate::model::{
    Contest, ErrorKind, Failure, Key, Parent, Passage, Role, Slot, Status, StepKind, TaskResult,
    TreePolicy, is_round_of,
};
use crate::store::{Decision, Fact, RunFolder, Stored};
use crate::workspace::Detail;

/// `None` if every task that is left runs or waits for another. `halt` says why nothing may start.
pub(super) fn next(state: &State, halt: Option<Failure>, folder: &RunFolder) -> Option<Move> {
    let index = state.queue.first()?;
    let (node, key) =
        (&state.graph.nodes[index], Key { node: index, element: state.nodes[index].next });
    if let (Some(checkpoint), Some(turn)) = (&node.checkpoint, &node.turn) {
        return Some(match loops::passage(state, index, (checkpoint, **turn), halt) {
            Some(passage) => Move::Record(key, Fact::Passed { passage }),
            None => Move::Look(key, Detail::None),
        });
    }
    let task = Due { state, key, halt, folder };
    Some(task.next().unwrap_or_else(|failure| task.fail(failure)))
}

/// The first task that is queued and may go.
struct Due<'a> {
    state: &'a State,
    key: Key,
    halt: Option<Failure>,
    folder: &'a RunFolder,
}

impl Due<'_> {
    fn next(&self) -> Result<Move, Failure> {
        let Self { state, key, .. } = *self;
        let (written, node) = (&state.graph.nodes[key.node], &state.nodes[key.node]);
        let kind = state.graph.spec(key).kind;
        if let Some((blocker, hold)) = node.blocker {
            return Err(held_up(&state.graph.nodes[blocker].id, hold));
        }
        if kind == StepKind::Repeat {
            return self.end_of_loop();
        }
        if node.items.is_none() {
            let when = || conditions::needless(state, written.when.as_deref());
            if let Some(reason) =
                loops::ended(state, key.node).map_or_else(when, |it| Ok(Some(it)))?
            {
                return Ok(self.settle(Status::NotNeeded, reason));
            }
            if let Some(list) = written.list() {
                return Ok(self.record(Fact::StepExpanded { items: inputs::list(state, list)? }));
            }
        }
        if kind != StepKind::Pick && self.is_outdated() {
            return Ok(self.record(Fact::AnswerDropped));
        }
        match kind {
            StepKind::Approve => self.approval(),
            _ => self.work(),
        }
    }

    fn task(&self) -> &TaskState {
        self.state.task(self.key)
    }

    fn record(&self, fact: Fact) -> Move {
        Move::Record(self.key, fact)
    }

    fn finish(&self, result: TaskResult) -> Move {
        self.record(Fact::TaskFinished { result: Arc::new(result), tree: None })
    }

    fn unstarted(&self) -> TaskResult {
        self.state.blank_result(self.key, self.state.graph.task(self.key).text.preview(None))
    }

    fn settle(&self, status: Status, reason: String) -> Move {
        let mut result = self.unstarted();
        result.settle(status, reason);
        self.finish(result)
    }

    fn fail(&self, failure: Failure) -> Move {
        let mut result = self.unstarted();
        // A failed step explains a skipped one better than a stop that came after it.
        let is_explained = failure.kind == ErrorKind::Skipped && self.state.tally.failed > 0;
        match self.halt.clone().filter(|_| !is_explained && failure.kind != ErrorKind::Repeat) {
            Some(halt) => result.skip(halt),
            None => result.conclude(Some(failure)),
        }
        self.finish(result)
    }

    fn unless_halted(&self, next: Move) -> Result<Move, Failure> {
        self.halt.clone().map_or(Ok(next), Err)
    }

    /// The last checkpoint of a loop lies just before the node that stands for it.
    fn end_of_loop(&self) -> Result<Move, Failure> {
        let last = self.key.node.checked_sub(1).map(|last| &self.state.nodes[last]);
        match last.and_then(|last| last.passage.as_deref()) {
            Some(Passage::Done(reason)) => Ok(self.settle(Status::Ok, reason.clone())),
            Some(Passage::NotNeeded(reason)) => Ok(self.settle(Status::NotNeeded, reason.clone())),
            Some(Passage::Failed(failure)) => Err(failure.clone()),
            Some(Passage::GoOn) | None => Err(Failure::unfinished()),
        }
    }

    /// Whether a recorded answer is older than what it speaks of: the files, or its conversation.
    /// A plain task's answer stands for as long as its text does.
    fn is_outdated(&self) -> bool {
        let Self { state, key, .. } = *self;
        let (task, written) = (self.task(), state.graph.task(key));
        if task.success.is_none() && task.answer.is_none() {
            return false;
        }
        let (extras, judged) =
            (written.extras(), state.graph.contest(key).map_or(key, Contest::pick));
        let is_plain = state.graph.spec(key).kind.is_agent()
            && state.graph.spec(key).cache.is_none()
            && !state.is_edited
            && state.graph.nodes[key.node].turn.is_none()
            && state.graph.task(judged).extras().fail_if.is_none()
            && extras.continues.is_none();
        let before = state.forerunners(key).next().map_or(0, |it| state.task(it).answered_at);
        let node = &state.nodes[key.node];
        (!is_plain && task.answered_at < node.last_write.max(before))
            || node.approval.as_ref().is_some_and(|it| !it.overtaken_by.is_empty())
    }

    /// The look that counts: one of this start, or one that work which is kept was done under.
    fn look(&self) -> Option<&Look> {
        let (state, index) = (self.state, self.key.node);
        let node = &state.nodes[index];
        let is_kept = |(element, task): (usize, &TaskState)| {
            task.success.is_some()
                || task.answer.is_some()
                || state.can_go_on(Key { node: index, element })
        };
        node.look.as_deref().filter(|look| {
            look.is_fresh
                || (look.error.is_none()
                    && look.seq > node.last_write
                    && node.tasks().iter().enumerate().any(is_kept))
        })
    }

    /// A recorded answer stands only for the same text: an earlier step may have changed.
    fn standing(&self, stored: Option<&Stored>, text: &str) -> Option<Arc<TaskResult>> {
        let result = stored?.load().ok()?;
        (result.task == text || result.task == self.folder.secrets.mask(text)).then_some(result)
    }

    fn reads_diff(&self) -> bool {
        self.state.graph.task(self.key).uses(&Slot::Diff)
    }

    fn work(&self) -> Result<Move, Failure> {
        let Self { state, key, .. } = *self;
        let (task, extras) = (self.task(), state.graph.task(key).extras());
        match self.reads_diff().then(|| self.look()) {
            Some(None) => return self.unless_halted(Move::Look(key, Detail::Whole)),
            Some(Some(Look { error: Some(error), .. })) => return Err(error.clone()),
            _ => {}
        }
        let (mut text, mut finalists) = (inputs::render(state, key)?, None);
        match state.graph.contest(key).map(|contest| (contest, contest.role(key))) {
            Some((_, Role::Candidate | Role::Judge)) if extras.stub.is_some() => {
                return Ok(self.settle(Status::NotNeeded, "its step is stubbed".to_owned()));
            }
            Some((contest, Role::Pick)) if extras.stub.is_none() => {
                return self.pick(contest, text);
            }
            Some((contest, Role::Judge)) => {
                let shown = contest::finalists(state, contest)?;
                if let Some(needless) = self.without_judge(contest, shown.len())? {
                    return Ok(needless);
                }
                text = contest::brief((state, self.folder), &text, &shown)?;
                finalists = Some(shown.len());
            }
            _ => {}
        }
        let command =
            extras.command.as_ref().map(|it| Invocation::new(state, key, it)).transpose()?;
        let has_same_input = extras.stub.is_some()
            || command.as_ref().is_none_or(|it| task.input.as_deref() == Some(&it.digest));
        let question = self.question(&text, command.as_ref())?;
        if has_same_input && self.standing(task.success.as_ref(), &text).is_some() {
            let keep = |question| Move::Keep(key, state.spec_index(key), question);
            return Ok(question.map_or_else(|| self.record(Fact::TaskReused), keep));
        }
        let answer = self.standing(task.unjudged(state.graph.tree(key).is_some()), &text);
        let is_left_to_judge = command.is_some() && has_same_input && task.is_judged_again;
        if let Some(answer) = answer.as_ref().filter(|_| is_left_to_judge) {
            return Ok(self.finish(TaskResult::clone(answer)));
        }
        let mut result = state.blank_result(key, text);
        if let Some(halt) = self.halt.clone() {
            result.skip(halt);
        } else if let Some(stub) = &extras.stub {
            command::stand_in(stub, &mut result);
        } else if let Some(command) = command {
            let start = self.fresh_start(result, Work::Command(command), question);
            return Ok(Move::Start(Box::new(start)));
        } else {
            let start = self.start(result, answer, (question, finalists))?;
            return Ok(Move::Start(Box::new(start)));
        }
        Ok(self.finish(result))
    }

    /// A contest that the run has cut short is decided only once a resume has finished it.
    fn unless_cut_short(&self, mut tasks: impl Iterator<Item = Key>) -> Result<(), Failure> {
        let has_ended = |key| {
            let status = self.state.task(key).result.as_ref().map(|result| result.status);
            matches!(
                status,
                Some(Status::Ok | Status::Failed | Status::Timeout | Status::NotNeeded)
            )
        };
        self.halt.clone().filter(|_| !tasks.all(has_ended)).map_or(Ok(()), Err)
    }

    /// What becomes of a judge that has nothing to decide.
    fn without_judge(&self, contest: Contest, passed: usize) -> Result<Option<Move>, Failure> {
        if self.state.is_decided(contest) && self.task().success.is_some() {
            return Ok(Some(self.record(Fact::TaskReused)));
        }
        self.unless_cut_short(contest.candidates())?;
        let reason = match passed {
            0 => "no candidate passed",
            1 => "only one candidate passed",
            _ if self.state.graph.spec(self.key).route.backend == ECHO => {
                "a rehearsal has no judge"
            }
            _ => return Ok(None),
        };
        Ok(Some(self.settle(Status::NotNeeded, reason.to_owned())))
    }

    fn pick(&self, contest: Contest, text: String) -> Result<Move, Failure> {
        let Self { state, key, .. } = *self;
        if state.is_decided(contest) {
            if self.standing(self.task().success.as_ref(), &text).is_some() {
                return Ok(self.record(Fact::TaskReused));
            }
            if let Some(answer) = self.standing(self.task().answer.as_ref(), &text) {
                return Ok(self.finish(Arc::unwrap_or_clone(answer)));
            }
        }
        if self.task().success.is_some() || self.task().answer.is_some() {
            return Ok(self.record(Fact::AnswerDropped));
        }
        self.unless_cut_short(contest.keys().filter(|it| *it != key))?;
        let mut result = state.blank_result(key, text);
        let (winner, why) = match contest::decide(state, contest) {
            Ok(decided) => decided,
            Err(failure) => {
                result.conclude(Some(failure));
                return Ok(self.finish(result));
            }
        };
        if !state.task(winner.key).is_picked {
            return Ok(Move::Record(winner.key, Fact::Picked));
        }
        contest::hand_on(&mut result, &winner.result, &why);
        let patches: Vec<_> = state.own_patches(winner.key).into_iter().cloned().collect();
        if patches.is_empty() {
            return Ok(self.finish(result));
        }
        Ok(Move::Start(Box::new(self.fresh_start(result, Work::Adoption(patches), None))))
    }

    fn attached(&self) -> Result<Vec<String>, Failure> {
        let Self { state, key, .. } = *self;
        let attachments = state.graph.task(key).extras().attachments.iter();
        attachments.map(|it| inputs::fill(state, key, &it.path, Use::Variable)).collect()
    }

    /// What the task asks of the cache, if it uses one.
    fn question(
        &self,
        text: &str,
        command: Option<&Invocation>,
    ) -> Result<Option<Box<Question>>, Failure> {
        let Self { state, key, .. } = *self;
        let extras = state.graph.task(key).extras();
        if state.graph.spec(key).cache.is_none() || extras.stub.is_some() {
            return Ok(None);
        }
        let fill = |source| inputs::fill(state, key, source, Use::Variable);
        let sources: Vec<_> = extras.sources.iter().map(fill).collect::<Result<_, _>>()?;
        let mut question = Question::new(
            (text, extras),
            (&sources, self.attached()?),
            command.map(|it| it.digest.clone()),
        );
        question.sample = state.graph.sample(key);
        if let Some(before) = state.forerunners(key).next() {
            question.conversation = state.task(before).entry.clone().unwrap_or_default().into();
            question.obstacle = (question.conversation.is_empty()).then(|| {
                format!("it goes on from step {}, which is not in the cache", state.id(before))
            });
        }
        Ok(Some(Box::new(question)))
    }

    fn start(
        &self,
        blank: TaskResult,
        answer: Option<Arc<TaskResult>>,
        (mut question, finalists): (Option<Box<Question>>, Option<usize>),
    ) -> Result<Start, Failure> {
        let Self { state, key, .. } = *self;
        let has_answer = answer.is_some();
        let past = state.pasts.get(&key);
        let open = past.filter(|past| past.can_go_on() && past.thread.is_about(&blank.task));
        let goes_on = open.is_some() && state.can_go_on(key);
        let mut thread = past.map(|past| past.thread.clone()).unwrap_or_default();
        let mut result = blank;
        match (answer, open) {
            (Some(answer), _) => {
                let TaskResult { task, usage, duration_ms, .. } = result;
                result = TaskResult { task, duration_ms, usage, ..Arc::unwrap_or_clone(answer) };
                thread.note_answer(&result);
            }
            (None, Some(past)) if goes_on => past.add_calls_to(&mut result),
            (None, _) => thread.forget(),
        }
        // Nobody has noted the files that it began with.
        let has_begun = has_answer
            || goes_on
            || !thread.undelivered.is_empty()
            || !thread.unanswered.is_empty();
        if let Some(question) = question.as_mut().filter(|_| has_begun) {
            question.obstacle = Some("it goes on from an earlier start of the run".to_owned());
        }
        let has_own_edits =
            (has_answer || goes_on) && state.graph.tree(key) == Some(TreePolicy::Own);
        let patches =
            if has_own_edits { state.kept_patches(Some(key)) } else { state.inherited_patches() };
        let check = state.graph.spec(key).check.as_deref();
        let briefing = Briefing {
            thread,
            parent: self.parent()?,
            attached: self.attached()?,
            feeds_list: state.feeds_list(key),
            is_continued: state.is_continued(key),
            finalists,
            item_variables: check
                .map(|it| item_variables(inputs::item(state, key), it))
                .transpose()?
                .unwrap_or_default(),
        };
        let (has_lost_edits, work) = (open.is_some() && !goes_on, Work::Agent(Box::new(briefing)));
        Ok(Start {
            has_answer,
            has_lost_edits,
            patches,
            ..self.fresh_start(result, work, question)
        })
    }

    /// One that takes nothing over from an earlier start.
    fn fresh_start(
        &self,
        result: TaskResult,
        work: Work,
        question: Option<Box<Question>>,
    ) -> Start {
        Start {
            key: self.key,
            spec: self.state.spec_index(self.key),
            result,
            has_answer: false,
            has_lost_edits: false,
            patches: Vec::new(),
            work,
            comparison: self.comparison(),
            question,
        }
    }

    fn comparison(&self) -> Option<Comparison> {
        let Self { state, key, .. } = *self;
        let node = &state.nodes[key.node];
        let has_failed = self.task().result.as_ref().is_some_and(|it| it.status.is_failure());
        // A command may have deployed something, which no file shows.
        let after_success =
            state.is_edited && !node.dependents.is_empty() && state.graph.spec(key).kind.is_agent();
        let matters = node.writes
            && state.graph.contest(key).is_none()
            && (after_success || (has_failed && state.graph.looks_at_files()));
        matters.then(|| Comparison { files: state.working_tree(), after_success })
    }

    /// A step that is to go on never starts blank in silence.
    fn parent(&self) -> Result<Option<Parent>, Failure> {
        let Self { state, key, .. } = *self;
        let task = state.graph.task(key);
        let Some(source) = &task.extras().continues else { return Ok(None) };
        let is_own = is_round_of(&task.id, &source.id);
        let parent = state.parent_of(key);
        if parent.is_none() && !is_own {
            let message = format!(
                "step {} has no conversation to go on in, since it gave no answer",
                source.id
            );
            return Err(inputs::bad_input(message).advise("give this step an `if` on its status"));
        }
        Ok(parent)
    }

    fn approval(&self) -> Result<Move, Failure> {
        let Self { state, key, .. } = *self;
        let node = &state.nodes[key.node];
        // One that was given waits too, since a step beside it may yet change the files.
        if !node.is_due() {
            return Ok(self.record(Fact::ApprovalDue));
        }
        if self.task().success.is_some() {
            let stands = self.standing(self.task().success.as_ref(), &inputs::render(state, key)?);
            return Ok(self.record(if stands.is_some() {
                Fact::TaskReused
            } else {
                Fact::AnswerDropped
            }));
        }
        let detail = if self.reads_diff() { Detail::Whole } else { Detail::Shown };
        let Some(Look { sight, error, .. }) = node.look.as_deref().filter(|it| it.is_fresh) else {
            return self.unless_halted(Move::Look(key, detail));
        };
        error.clone().or_else(|| self.halt.clone()).map_or(Ok(()), Err)?;
        let mut result = state.blank_result(key, inputs::render(state, key)?);
        let approval = node.approval.as_deref().cloned().unwrap_or_default();
        let changed = approval.shown.as_ref().and_then(|(text, tree)| {
            let is_same_text =
                *text == result.task || *text == self.folder.secrets.mask(&result.task);
            if is_same_text {
                (*tree != sight.tree).then_some("files have")
            } else {
                Some("text has")
            }
        });
        match (approval.decision, changed) {
            (Some(Decision::Rejected { reason }), _) => {
                let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                result.conclude(Some(Failure::new(
                    ErrorKind::Rejected,
                    format!("it was not approved{reason}"),
                )));
            }
            (Some(Decision::Approved), None) if approval.shown.is_some() => {
                "approved".clone_into(&mut result.output);
                result.conclude(None);
            }
            (_, changed) => {
                let again =
                    |what| format!("the {what} changed since it was shown, so it is asked again");
                result.settle(
                    Status::Waiting,
                    changed.map_or_else(|| "it needs your approval".to_owned(), again),
                );
                result.output = [&*sight.stat, &*sight.diff].join(if sight.diff.is_empty() {
                    ""
                } else {
                    "\n"
                });
                return Ok(Move::Ask(key, Box::new(result), sight.tree.clone()));
            }
        }
        Ok(self.finish(result))
    }
}

fn held_up(step: &str, hold: Hold) -> Failure {
    let message = match hold {
        Hold::Waiting => format!("step {step} waits for approval"),
        Hold::Matched => format!("the `fail_if` of step {step} holds"),
        Hold::Failed => format!("step {step} did not succeed"),
    };
    Failure::new(ErrorKind::Skipped, message)
}
