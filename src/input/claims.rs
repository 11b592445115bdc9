//! Which values in a project's pipeline need trust.

use std::path::{Path, PathBuf};

use super::draft::{Body, Draft, Header, Manner, Step, TaskEntry, TaskOptions, Text};
use crate::config::Claim;
use crate::model::StepKind;
use crate::setup::Setup;

/// The first edition of trust that knows pipelines.
const EDITION: u32 = 3;

/// Each counts only for itself, so an edit to a pipeline leaves the rest of the trust standing.
pub(super) fn claims(draft: &Draft, file: &Path, setup: &Setup) -> Vec<Claim> {
    let Header { inputs, settings, limits, description: _ } = &draft.header;
    let mut claims =
        [settings.claims(file, setup.bounds()), limits.claims(setup.bounds())].concat();
    claims.extend(outside(file, setup).map(|real| Claim::new("link", real.display().to_string())));
    let mut steps: Vec<&Step> = draft.steps.iter().rev().collect();
    while let Some(step) = steps.pop() {
        if let Body::Repeat(repeat) = &step.body {
            steps.extend(repeat.steps.iter().rev());
        }
        claims.extend(step.entries().iter().flat_map(|entry| of_entry(entry, file, setup)));
    }
    // A default can reach a command through any number of steps.
    if claims.iter().any(|claim| matches!(&*claim.key, "run" | "check")) {
        for (name, input) in inputs.iter().flatten() {
            let declaration = serde_json::to_string(input).unwrap_or_default();
            claims.push(Claim::new(format!("inputs.{name}"), declaration));
        }
    }
    let separate =
        |Claim { key, value, edition, .. }| Claim::separate(key, value).since(edition.max(EDITION));
    claims.into_iter().map(separate).collect()
}

fn of_entry(entry: &TaskEntry, file: &Path, setup: &Setup) -> Vec<Claim> {
    // The tools can only narrow an agent.
    let TaskOptions { cwd, read_only, settings, tools: _ } =
        entry.options.as_deref().cloned().unwrap_or_default();
    let mut claims = settings.claims(file, setup.bounds());
    if let (Some(Manner { kind: StepKind::Run, env, stdin, .. }), Text::Written(command)) =
        (entry.manner.as_deref(), &entry.task)
    {
        let mut value = command.trim_end().to_owned();
        value.extend(env.iter().map(|(name, text)| format!("\n# env {name}: {text:?}")));
        value.extend(stdin.iter().map(|text| format!("\n# stdin: {text:?}")));
        value.extend(read_only.then_some("\n# read_only"));
        claims.push(Claim::new("run", value));
    }
    let Some(cwd) = cwd else { return claims };
    for claim in claims.iter_mut().filter(|claim| matches!(&*claim.key, "run" | "check")) {
        claim.value += &format!("\n# cwd: {}", cwd.display());
    }
    let real = outside(&setup.project.cwd.join(cwd), setup);
    claims.extend(real.map(|real| Claim::new("cwd", real.display().to_string())));
    claims
}

/// Where a path leads, if that is not in the project.
fn outside(path: &Path, setup: &Setup) -> Option<PathBuf> {
    path.canonicalize().ok().filter(|real| !real.starts_with(&setup.project.root))
}
