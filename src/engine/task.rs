//! Gives a task its job slot and its working directory, and reports how it ended.

use std::sync::Arc;
use std::time::Duration;

use super::agent::{Job, complete};
use super::isolation::Isolation;
use super::quota::Way;
use super::run::Run;
use super::schedule::Start;
use crate::store::Fact;

pub(super) async fn perform(
    run: &Run<'_>,
    isolation: Option<&Isolation>,
    start: Start,
    delay: Duration,
) {
    let Start { key, mut result, has_answer, thread, has_lost_edits, patches, feeds_list } = start;
    let finished = |result| Fact::TaskFinished { result: Arc::new(result), tree: None };
    if let (false, Way::Shut(refusal)) = (has_answer, run.quotas.way(run.graph.spec(key), false)) {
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
    match &entered {
        Ok(stay) => {
            if has_lost_edits {
                let message = "its earlier edits were not saved, so the task begins anew";
                run.warn(Some(key), message.to_owned());
            }
            let job = Job::new(run, key, result.id.clone(), stay.as_ref(), thread, feeds_list);
            complete(&job, &mut result, has_answer).await;
        }
        Err(halt) if halt.is_halt() => result.skip(halt.clone()),
        Err(failure) => result.conclude(Some(failure.clone())),
    }
    result.duration_ms += clock.now().saturating_sub(began).as_millis() as u64;
    match entered {
        Ok(Some(stay)) => Box::pin(stay.leave(result)).await,
        _ => run.report(key, finished(result)),
    }
}
