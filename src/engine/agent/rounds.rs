//! One task from its first attempt to its result: an answer, its review, and further rounds.

use std::sync::Arc;
use std::time::Duration;

use super::job::Job;
use super::pause::NO_TIME_LEFT;
use super::retry::Asker;
use super::review::{Review, Reviewer, Rounds, feedback};
use crate::model::{ErrorKind, Failure, TaskResult};
use crate::store::Fact;

/// With `has_answer`, `result` holds an answer that an earlier start of the run left unjudged.
pub(crate) async fn complete(job: &Job<'_>, result: &mut TaskResult, has_answer: bool) {
    let attempts = result.attempts;
    let is_refusal = |failure: &Failure| {
        failure.is_halt() || matches!(failure.kind, ErrorKind::RateLimit | ErrorKind::Auth)
    };
    let outcome = go_through_rounds(job, result, has_answer).await;
    job.inbox.is_closed.set(true);
    match outcome {
        Err(reason) if is_refusal(&reason) && !has_answer && result.attempts == attempts => {
            result.skip(reason);
        }
        outcome => result.conclude(outcome.err()),
    }
}

async fn go_through_rounds(
    job: &Job<'_>,
    result: &mut TaskResult,
    has_answer: bool,
) -> Result<(), Failure> {
    let (mut asker, mut rounds) = (Asker::new(job), Rounds::default());
    let mut objection = job.thread.borrow_mut().objection.take().filter(|_| !has_answer);
    let mut needs_answer = !has_answer;
    loop {
        while std::mem::take(&mut needs_answer) || !job.inbox.is_empty() {
            asker.ask(objection.take().map(|objection| feedback(job, &objection)), result).await?;
            job.thread.borrow_mut().note_answer(result);
            rounds.schema_asked_again |= asker.asked_again;
            record_answer(job, result).await?;
        }
        if let Some(reuse) = job.reuse {
            Box::pin(job.untimed(reuse.take_stock())).await;
        }
        let has_message = || !job.inbox.is_empty();
        match (Reviewer { job, result }).review(&mut rounds).await {
            Review::Passed if job.inbox.is_empty() => return Ok(()),
            // A message has come during the check.
            Review::Passed => rounds.schema_asked_again = false,
            Review::Failed(failure) if failure.kind == ErrorKind::Check && has_message() => {
                objection = Some(failure);
            }
            Review::Failed(failure) => return Err(failure),
            Review::Again(failure) if job.timer.left() == Some(Duration::ZERO) => {
                return Err(failure.advise(NO_TIME_LEFT));
            }
            Review::Again(failure) => {
                job.announce_retry(failure.clone(), Duration::ZERO);
                (objection, needs_answer) = (Some(failure), true);
            }
        }
    }
}

/// Where the task's result does not follow at once.
async fn record_answer(job: &Job<'_>, result: &mut TaskResult) -> Result<(), Failure> {
    if job.site.stay.is_some()
        || job.spec.check.is_some()
        || job.spec.schema.is_some()
        || job.reuse.is_some()
    {
        job.report(Fact::Answered { result: Arc::new(result.clone()), tree: None });
    }
    let Some(stay) = job.site.stay else { return Ok(()) };
    Box::pin(job.timer.excluding(stay.record_answer(result))).await
}
