//! Finds the skills of a project and of its user.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::border::Border;
use crate::agent::{Scope, SkillFile};
use crate::config::Project;
use crate::model::Skill;
use crate::support::fault::Wording;
use crate::support::files;
use crate::support::text::shorten;

const PROJECT_FOLDERS: [&str; 2] = [".agents/skills", ".claude/skills"];
/// The format allows 1,024, and every request carries the list.
const SUMMARY_CHARS: usize = 300;

pub(crate) struct FoundSkill {
    pub(crate) skill: Skill,
    pub(crate) body: String,
}

/// The first of each name, and the project's before the user's. `is_wanted` is given its own name
/// and its folder's.
pub(crate) fn find_skills(
    border: &mut Border<'_>,
    scope: Scope,
    is_wanted: &mut dyn FnMut(&str) -> bool,
) -> Vec<FoundSkill> {
    let (home, place) = (&border.setup.home, border.place);
    let shared = home.user.as_ref().map(|user| user.join(".agents"));
    let users = [Some(home.config.clone()), shared, home.claude()].into_iter().flatten();
    let users: Vec<_> = users.map(|folder| folder.join("skills")).collect();
    let projects = place.levels().flat_map(|level| PROJECT_FOLDERS.map(|name| level.join(name)));
    // In the home folder itself, `.claude/skills` is still the user's own.
    let projects = projects.filter(|it| scope.has(Scope::Project) && !users.contains(it));
    let folders = projects.chain(users.iter().filter(|_| scope.has(Scope::Global)).cloned());

    let mut found = IndexMap::new();
    for folder in folders.flat_map(|folder| files::list(&folder).unwrap_or_default()) {
        let (path, label) = (folder.join(SkillFile::NAME), folder.file_name().unwrap_or_default());
        let label = label.to_string_lossy();
        if label.starts_with('.') || !path.is_file() {
            continue;
        }
        let read = SkillFile::read(&path);
        let name = read.as_ref().ok().and_then(|file| file.name.clone());
        let name = name.unwrap_or_else(|| label.to_string());
        if found.contains_key(&name.to_lowercase()) || !(is_wanted(&name) || is_wanted(&label)) {
            continue;
        }
        let is_users = users.iter().any(|own| folder.starts_with(own));
        let mut follow = |to: &Path| {
            if is_users { Some(files::real(to)) } else { border.cross(&path, "link", to) }
        };
        let Some(real) = follow(&folder) else { continue };
        let file = Some(files::real(&path)).filter(|file| file.starts_with(&real));
        let Some(file) = file.or_else(|| follow(&path)) else { continue };
        match read {
            Ok(SkillFile { description, is_by_name_only, body, .. }) => {
                let line = description.split_whitespace().collect::<Vec<_>>().join(" ");
                let summary = (!is_by_name_only).then(|| shorten(&line, SUMMARY_CHARS));
                let place = if is_users { folder } else { from_cwd(place, &folder) };
                let skill = Skill { name: name.clone(), summary, file, folder: real, place };
                found.insert(name.to_lowercase(), FoundSkill { skill, body });
            }
            Err(error) => border.warnings.push(format!("skipped a skill: {}", Wording::of(&error))),
        }
    }
    found.into_values().collect()
}

fn from_cwd(place: &Project, path: &Path) -> PathBuf {
    let from = |(ups, level): (usize, &Path)| {
        Some(PathBuf::from("../".repeat(ups)).join(path.strip_prefix(level).ok()?))
    };
    place.levels().enumerate().find_map(from).unwrap_or_else(|| path.to_owned())
}
