//! `resume` with an edited file or with other flags: a new graph for a run that has begun.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::discovery::Discovery;
use super::fault::AppFault;
use super::start::Tasks;
use crate::config::Settings;
use crate::engine::{Carry, State};
use crate::model::{Graph, Mode};
use crate::resolve::{Options, Recipe, amend, amendment, build};
use crate::setup::Setup;
use crate::support::fault::OrFault;

pub(super) struct Replanned {
    pub(super) graph: Graph,
    pub(super) carry: Carry,
    pub(super) recipe: Option<Recipe>,
    pub(super) warnings: Vec<String>,
}

/// `old` is the run as it is recorded.
pub(super) fn replan(
    old: &State,
    file: Option<&Path>,
    (given, setup): (&Settings, &Setup),
) -> Result<Replanned> {
    let mut recipe = old.recipe.as_deref().cloned();
    let (mut graph, mut warnings) = match file {
        Some(file) => {
            let recipe = recipe.as_mut().or_fault(|| AppFault::NoRecipe)?;
            plan_again(&old.graph, (recipe, file), given, setup.trusted_once)?
        }
        None => (old.graph.duplicate()?, Vec::new()),
    };
    // The flags are for what is left, so they make no finished task differ.
    let mut carry = Carry::new(old, &graph);
    if let Some(amendment) = amendment(given) {
        warnings.extend(amend(&mut graph, setup, given)?);
        carry.judge_failures_again(old, &graph);
        if let Some(recipe) = &mut recipe {
            recipe.amendments.push(amendment);
        }
    }
    Ok(Replanned { graph, carry, recipe, warnings })
}

/// The graph that the run would have, had it begun with this file.
fn plan_again(
    old: &Graph,
    (recipe, file): (&mut Recipe, &Path),
    given: &Settings,
    trust: bool,
) -> Result<(Graph, Vec<String>)> {
    let here = std::env::current_dir()?;
    let is_elsewhere = here != recipe.began_in && file != Path::new("-");
    let path = if is_elsewhere { here.join(file) } else { file.to_owned() };
    recipe.file = file.canonicalize().ok();
    // The paths among the run's flags are relative to where they were typed.
    std::env::set_current_dir(&recipe.began_in)
        .or_fault(|| AppFault::FolderGone { cwd: recipe.began_in.clone() })?;
    let plan = || {
        let Recipe { options, cwd, scope, agents_dir, format, template, amendments, .. } =
            recipe.clone();
        let mut setup = Discovery { cwd, scope, agents_dir }.load()?;
        setup.trusted_once = trust;
        let tasks = if old.mode == Mode::Chain {
            Tasks::Chain(path)
        } else {
            Tasks::Batch { path, format, template }
        };
        let draft = tasks.read(&setup, scope)?;
        ensure!(
            !draft.is_empty(),
            AppFault::NothingToDo { reason: "the file has no tasks".to_owned() }
        );
        let keeps_rows = amendments.iter().chain([given]).any(|it| it.check.is_some());
        let (mut graph, mut warnings) =
            build(&setup, &Options { keeps_rows, refresh: Vec::new(), ..options }, draft)?;
        for amendment in &amendments {
            warnings.extend(amend(&mut graph, &setup, amendment)?);
        }
        Ok((graph, warnings))
    };
    let planned = plan();
    std::env::set_current_dir(here).context("cannot go back to the working directory")?;
    let (graph, warnings) = planned?;
    ensure!(graph.root == old.root && graph.isolates() == old.isolates(), AppFault::OtherWorkspace);
    Ok((Graph { stdin: old.stdin.clone(), ..graph }, warnings))
}
