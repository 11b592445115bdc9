//! Gives a task its job slot and its working directory, and reports how it ended.

use std::sync::Arc;
use std::time::Duration;

use super::agent::{Job, complete};
use super::isolation::Isolation;
use super::pauses;
use super::quota::Way;
use super::run::Run;
use super::schedule::{Start, Work};
use crate::store::Fact;

pub(super) async fn perform(
    run: &Run<'_>,
    isolation: Option<&Isolation>,
    start: Start,
    delay: Duration,
) {
    let Start { key, mut result, has_answer, has_lost_edits, patches, work, retried_in } = start;
    let spec = run.graph.spec(key);
    let finished = |result| Fact::TaskFinished { result: Arc::new(result), tree: None };
    if let (false, Way::Shut(refusal)) = (has_answer, run.quotas.way(spec, false)) {
        run.warn(None, refusal.message());
        result.skip(refusal);
        return run.report(key, finished(result));
    }
    let waited = run.unless_halted(key, async {
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        run.runtime.slots.acquire().await
    });
    let _slot = match waited.await {
        Ok(slot) => slot,
        Err(halt) => {
            result.skip(halt);
            return run.report(key, finished(result));
        }
    };

    let clock = &run.runtime.supervisor;
    let began = clock.now();
    let entered = match isolation.filter(|_| run.graph.tree(key).is_some()) {
        Some(isolation) => Box::pin(isolation.enter(run, key, &result.id, patches)).await.map(Some),
        None => Ok(None),
    };
    let tree = async || match (&entered, retried_in.clone()?) {
        (Ok(Some(stay)), _) => Box::pin(stay.tree()).await,
        (Ok(None), files) => Box::pin(pauses::tree_of(run, Some(key), files)).await,
        (Err(_), _) => None,
    };
    let found = tree().await;
    match (&entered, work) {
        (Ok(stay), Work::Agent(briefing)) => {
            if has_lost_edits {
                let message = "its earlier edits were not saved, so the task begins anew";
                run.warn(Some(key), message.to_owned());
            }
            let job = Job::new(run, key, result.id.clone(), stay.as_ref(), *briefing);
            complete(&job, &mut result, has_answer).await;
        }
        (Ok(stay), Work::Command(invocation)) => {
            let cwd = stay.as_ref().map_or(&spec.cwd, |stay| &stay.cwd);
            Box::pin(invocation.complete(run, key, cwd, &mut result)).await;
            // Like those of a check, its caches and reports are no part of the work.
            if let Some(stay) = stay.as_ref().filter(|_| !spec.is_writing_command) {
                Box::pin(stay.disown_new_files()).await;
            }
        }
        (Err(halt), _) if halt.is_halt() => result.skip(halt.clone()),
        (Err(failure), _) => result.conclude(Some(failure.clone())),
    }
    if found.is_some() && result.status.is_failure() && tree().await == found {
        run.report(key, Fact::LeftAsFound);
    }
    result.duration_ms += clock.now().saturating_sub(began).as_millis() as u64;
    match entered {
        Ok(Some(stay)) => Box::pin(stay.leave(result)).await,
        _ => run.report(key, finished(result)),
    }
}
