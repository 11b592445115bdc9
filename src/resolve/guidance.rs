//! An agent's skills, and what the `api` backend must be given since only the CLIs find it.

use anyhow::Result;
use indexmap::IndexSet;

use crate::agent::{Agent, Rule};
use crate::backend;
use crate::config::Project;
use crate::model::{Guidance, Skill, Spec};
use crate::setup::{Border, FoundSkill, Setup, find_skills, read_instructions};
use crate::support::text::some_of;

const MAX_LISTED_SKILLS: usize = 200;

/// The agent's guidance as far as it is the same on every backend, and its skills as text.
pub(super) fn preload(
    agent: &Agent,
    (setup, place): (&Setup, &Project),
    warnings: &mut IndexSet<String>,
) -> (Guidance, Vec<String>) {
    let tool = Rule::Named(Skill::TOOL.to_owned());
    let lists_skills = !agent.disallowed.iter().any(|entry| Rule::parse(entry).covers(&tool));
    let mut guidance = Guidance { scope: setup.scope, lists_skills, ..Guidance::default() };
    if agent.skills.is_empty() {
        return (guidance, Vec::new());
    }
    let (mut border, mut missing) = (Border::new(setup, place), agent.skills.clone());
    let found = find_skills(&mut border, setup.scope, &mut |name| {
        let before = missing.len();
        missing.retain(|wanted| !wanted.eq_ignore_ascii_case(name));
        missing.len() < before
    });
    warnings.extend(border.warnings);
    warnings.extend((!missing.is_empty()).then(|| {
        format!(
            "{} goes without these skills, which are not found: {}; each is a folder with a SKILL.md, in .agents/skills or .claude/skills",
            agent.name,
            some_of(&missing)
        )
    }));
    let mut texts = Vec::new();
    for FoundSkill { skill, body } in found {
        let (name, folder) = (&skill.name, skill.place.display());
        texts.push(format!("<skill name=\"{name}\" folder=\"{folder}\">\n{body}\n</skill>"));
        guidance.skills.push(Skill { summary: None, ..skill });
    }
    (guidance, texts)
}

pub(super) fn needs_guidance(spec: &Spec) -> bool {
    spec.routes().any(|route| backend::capabilities(route).needs_guidance)
}

/// Fills in the spec's guidance, if one of its backends needs that.
pub(super) fn guide(spec: &mut Spec, setup: &Setup, warnings: &mut IndexSet<String>) -> Result<()> {
    if !needs_guidance(spec) {
        return Ok(());
    }
    let place = Project::locate(Some(&spec.cwd))?;
    let (guidance, mut border) = (&mut spec.guidance, Border::new(setup, &place));
    if guidance.reads_instructions {
        guidance.instructions = read_instructions(&mut border, guidance.scope);
    }
    if guidance.lists_skills {
        let mut others = find_skills(&mut border, guidance.scope, &mut |_| true);
        let is_preloaded = |name| guidance.skills.iter().any(|known| known.name == name);
        others.retain(|it| it.skill.summary.is_some() && !is_preloaded(it.skill.name.clone()));
        border.warnings.extend((others.len() > MAX_LISTED_SKILLS).then(|| {
            format!("only the first {MAX_LISTED_SKILLS} skills are listed; name others in `skills`")
        }));
        guidance.skills.extend(others.into_iter().take(MAX_LISTED_SKILLS).map(|it| it.skill));
    }
    warnings.extend(border.warnings);
    Ok(())
}
