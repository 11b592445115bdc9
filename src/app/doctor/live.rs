//! `--live`: has each backend read a file and say what is in it, as a real run would.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::finding::{Check, State};
use super::targets::{Setups, Target};
use crate::app::blocking::block_on;
use crate::app::discovery::Discovery;
use crate::app::launch::{self, Origin, Recording};
use crate::backend::api;
use crate::engine::{self, Control, Observer, Runtime, execute};
use crate::model::{Stop, TaskResult};
use crate::process::Signals;
use crate::report::Files;
use crate::report::{console, forms};
use crate::resolve::Checked;
use crate::store::{Entry, Place};
use crate::support::fault::Wording;
use crate::support::span::Span;
use crate::support::text::shorten;

const SECTION: &str = "Live";
const TASK: &str =
    "Read the file word.txt in the working directory, and answer with the word in it.";
const TIMEOUT: Span = Span(Duration::from_mins(2));
const MAX_TURNS: u64 = 4;
/// At about nine tokens each, they pass the 4,096 below which some models cache nothing.
const FILLER_LINES: usize = 520;

/// Adds a check for each name. Returns the signal that cut them short, if one did.
pub(super) fn check(
    discovery: &Discovery,
    names: &[String],
    checks: &mut Vec<Check>,
) -> Result<Option<Stop>> {
    let setups = Setups::load(discovery)?;
    let (targets, setup) = (setups.targets(names)?, &setups.configured);
    let (limits, _) = setup.limits(setups.limits);
    block_on(async {
        let mut signals = Signals::listen()?;
        let runtime = Runtime::new(&limits, setup.prices(&limits), setup.home.clone())?;
        let control = Control::default();
        let all = async {
            for target in targets {
                if control.reason().is_some() {
                    break;
                }
                console::note(&format!("Calling {}…", target.name));
                let called = Box::pin(call(target.clone(), (&runtime, &control))).await;
                checks.push(called.unwrap_or_else(|error| {
                    Check::new(SECTION, &target.name, State::Problem, "it would not start")
                        .advise(setup.secrets().mask(&Wording::of(&error).to_string()))
                }));
            }
        };
        tokio::select! {
            biased;
            never = runtime.obey_signals(&mut signals, &control, &|| (), &|| ()) => match never {},
            () = all => Ok(control.reason()),
        }
    })
}

async fn call(mut target: Target<'_>, engine: (&Runtime, &Control)) -> Result<Check> {
    let reach = target.reach()?;
    let is_api = reach.backend == api::API;
    // A CLI's own prompt is long enough to be cached, and a local model may have no room.
    let tries_cache = is_api && !reach.is_local;
    let filler = "This line only makes the prompt long enough.\n";
    let task = filler.repeat(if tries_cache { FILLER_LINES } else { 0 }) + TASK;
    let settings = &mut target.options.settings;
    (settings.timeout, settings.retries) = (Some(TIMEOUT), Some(0));
    settings.max_turns = is_api.then_some(MAX_TURNS);

    let folder = tempfile::tempdir()?;
    let word = format!("walrus{}", fastrand::u32(1000..10_000));
    std::fs::write(folder.path().join("word.txt"), format!("{word}\n"))?;
    let Checked { graph, .. } = target.plan(task, Some(folder.path()))?;
    let origin = Origin::New(Recording { is_on: false, keeps_raw: false });
    let mut ledger =
        launch::open(&Arc::new(graph), origin, (&target.setup.home, &Files::default()), engine)
            .await?;
    let summary = execute(&mut ledger, Vec::new(), engine, &mut Unwatched).await;
    let stored = summary.document.results.first().ok_or_else(|| anyhow!("nothing was run"))?;
    let result = stored.load()?;
    Ok(judge(&target.name, &result, &word, tries_cache).with_usage(result.usage))
}

fn judge(name: &str, result: &TaskResult, word: &str, tries_cache: bool) -> Check {
    let usage = forms::usage_line(&result.usage, result.model.as_deref());
    let check = |state, verdict: &str| {
        let parts = [verdict, &usage].into_iter().filter(|part| !part.is_empty());
        Check::new(SECTION, name, state, parts.collect::<Vec<_>>().join(": "))
    };
    match (&result.error, result.usage.tokens.cache_read) {
        (Some(failure), _) => {
            check(State::Problem, &format!("failed ({})", failure.kind)).advise(failure.to_string())
        }
        _ if !result.output.contains(word) => check(State::Problem, "did not read the file")
            .advise(format!(
                "check that the model can call tools; it said: {}",
                shorten(&result.output, 200)
            )),
        (None, Some(1..)) => check(State::Ok, "read the file, and used the cache"),
        _ if tries_cache => check(State::Warning, "read the file, but used no cache").advise(
            "try once more; if a gateway drops the cache marks, every turn costs the full price",
        ),
        _ => check(State::Ok, "read the file, with no use of a cache reported"),
    }
}

struct Unwatched;

impl Observer for Unwatched {
    fn tell(&mut self, _: Entry, _: Option<Place>, _: &engine::State) {}
}
