//! An agent's task or a command is kept, or started with all that it needs to know.

use std::sync::Arc;

use super::due::Due;
use crate::cache::Question;
use crate::engine::command::{self, Invocation};
use crate::engine::contest;
use crate::engine::inputs::{self, Use};
use crate::engine::moves::{Briefing, Comparison, Move, Start, Work};
use crate::engine::shell::item_variables;
use crate::engine::state::Look;
use crate::model::{Failure, Parent, Role, Status, TaskResult, TreePolicy, is_round_of};
use crate::store::Fact;
use crate::workspace::Detail;

impl Due<'_> {
    pub(super) fn work(&self) -> Result<Move, Failure> {
        let Self { state, key, .. } = *self;
        let (task, extras) = (self.task(), state.graph.task(key).extras());
        match self.reads_diff().then(|| self.look()) {
            Some(None) => return self.unless_halted(Move::Look(key, Detail::Whole)),
            Some(Some(Look { error: Some(error), .. })) => return Err(error.clone()),
            _ => {}
        }
        let (mut text, mut finalists) = (inputs::render(state, key)?, None);
        match state.graph.contest(key).zip(state.graph.task(key).role()) {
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
    pub(super) fn fresh_start(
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
}
