//! Gives a task its job slot and its working directory, and reports how it ended.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;

use super::agent::{Job, complete};
use super::isolation::{Isolation, Stay};
use super::moves::{Start, Work};
use super::pauses;
use super::quota::Way;
use super::reuse::Reuse;
use super::run::Run;
use super::site::Site;
use crate::cache::Query;
use crate::model::{Failure, Key, TaskResult};
use crate::store::Fact;

pub(super) async fn perform(
    run: &Run<'_>,
    isolation: Option<&Isolation>,
    start: Box<Start>,
    query: Option<Arc<Query>>,
) {
    let isolation = isolation.filter(|_| run.graph.tree(start.key).is_some());
    let reuse =
        Reuse::new(run, (start.key, &run.graph.specs[start.spec]), query, start.work.readers());
    if let Some(reuse) = &reuse
        && reuse.finish_at_once(isolation, &start.result).await
    {
        return;
    }
    Box::pin(perform_in_slot(run, isolation, *start, reuse.as_deref())).await;
}

async fn perform_in_slot(
    run: &Run<'_>,
    isolation: Option<&Isolation>,
    start: Start,
    reuse: Option<&Reuse<'_>>,
) {
    let Start {
        key,
        spec: index,
        mut result,
        has_answer,
        has_lost_edits,
        patches,
        work,
        comparison,
        ..
    } = start;
    let spec = &run.graph.specs[index];
    let finished = |result| Fact::TaskFinished { result: Arc::new(result), tree: None };
    if let (false, Way::Shut(refusal)) = (has_answer, run.quotas.way(spec, false)) {
        run.warn(None, refusal.message());
        result.skip(refusal);
        return run.report(key, finished(result));
    }
    let starter = spec.kind.is_agent().then(|| run.stagger.enter(run.graph.limits.stagger()));
    let slot = async {
        if let Some(delay) = starter.as_ref().map(|it| it.delay).filter(|it| *it > Duration::ZERO) {
            tokio::time::sleep(delay).await;
        }
        run.runtime.slots.acquire().await
    };
    let waited = match work {
        // It costs nothing, and delivers what has been paid for.
        Work::Adoption(_) => Ok(slot.await),
        _ => run.unless_halted(key, slot).await,
    };
    let _slot = match waited {
        Ok(slot) => slot,
        Err(halt) => {
            result.skip(halt);
            return run.report(key, finished(result));
        }
    };

    let clock = &run.runtime.supervisor;
    let began = clock.now();
    let entered = match isolation {
        Some(isolation) => Box::pin(isolation.enter(run, key, &result.id, patches)).await.map(Some),
        None => Ok(None),
    };
    let tree = async || match (&entered, comparison.as_ref()?.files.clone()) {
        (Ok(Some(stay)), _) => Box::pin(stay.tree()).await,
        (Ok(None), files) => Box::pin(pauses::tree_of(run, Some(key), files)).await,
        (Err(_), _) => None,
    };
    let found = tree().await;
    match &entered {
        Ok(stay) => {
            if has_lost_edits {
                let message = "its earlier edits were not saved, so the task begins anew";
                run.warn(Some(key), message.to_owned());
            }
            run.blink();
            do_work((run, key, index), (stay.as_ref(), reuse), (work, has_answer), &mut result)
                .await;
            run.blink();
        }
        Err(halt) if halt.is_halt() => result.skip(halt.clone()),
        Err(failure) => result.conclude(Some(failure.clone())),
    }
    let counts =
        result.status.is_failure() || comparison.as_ref().is_some_and(|it| it.after_success);
    if found.is_some() && counts && tree().await == found {
        run.report(key, Fact::LeftAsFound);
    }
    result.duration_ms += clock.now().saturating_sub(began).as_millis() as u64;
    match entered {
        Ok(Some(stay)) => Box::pin(stay.leave(result)).await,
        _ => run.report(key, finished(result)),
    }
}

async fn do_work(
    (run, key, index): (&Run<'_>, Key, usize),
    (stay, reuse): (Option<&Stay<'_>>, Option<&Reuse<'_>>),
    (work, has_answer): (Work, bool),
    result: &mut TaskResult,
) {
    let spec = &run.graph.specs[index];
    let site = match Site::new((run, key, spec), &result.id, stay).await {
        Ok(site) => site,
        Err(error) => {
            return result.conclude(Some(Failure::in_workspace(error, "cannot start the task")));
        }
    };
    match work {
        Work::Agent(briefing) => {
            let job = Job::new((run, key, index), result.id.clone(), (&site, reuse), *briefing);
            if let Some(reuse) = reuse {
                let check = async |answer: &str| job.check(answer).await;
                if Box::pin(job.untimed(reuse.conclude(stay, result, check))).await {
                    return;
                }
            }
            complete(&job, result, has_answer).await;
        }
        Work::Adoption(patches) => {
            if let Some(Err(error)) =
                OptionFuture::from(stay.map(|it| Box::pin(it.adopt(patches)))).await
            {
                result.conclude(Some(Failure::in_workspace(
                    error,
                    "cannot take the winner's changes",
                )));
            }
        }
        Work::Command(invocation) => {
            if let Some(reuse) = reuse
                && Box::pin(reuse.conclude(stay, result, async |_| Ok(()))).await
            {
                return;
            }
            Box::pin(invocation.complete(run, key, &site, result)).await;
            if let Some(reuse) = reuse.filter(|_| result.success) {
                Box::pin(reuse.take_stock()).await;
            }
            // Like those of a check, its caches and reports are no part of the work.
            if let Some(stay) = stay.filter(|_| !spec.is_writing_command) {
                Box::pin(stay.disown_new_files()).await;
            }
        }
    }
    if let Some(reuse) = reuse {
        Box::pin(reuse.store(result)).await;
    }
}
