//! `skill`: a skill's instructions, or one of its other files.

use std::path::Path;
use std::sync::Weak;

use serde::Deserialize;
use serde_json::{Value, json};

use super::fence::Fence;
use super::output::{Outcome, Parameters, Refusal, parse};
use super::{files, search};
use crate::agent::SkillFile;
use crate::model::Skill;
use crate::support::fault::Wording;
use crate::support::files::real;
use crate::support::text::some_of;

pub(super) const DESCRIPTION: &str = "Load a skill's instructions, or another of its files.";
pub(super) const PARAMETERS: Parameters = &[
    ("name", "string", "The skill"),
    ("file?", "string", "Relative to the skill's folder. Default: its instructions"),
    ("offset?", "integer", "First line of that file, from 1"),
];

#[derive(Deserialize)]
struct Arguments {
    #[serde(alias = "skill")]
    name: String,
    #[serde(alias = "path")]
    file: Option<String>,
    offset: Option<usize>,
}

pub(super) fn load(skills: &[Skill], cwd: &Path, wanted: Weak<()>, arguments: Value) -> Outcome {
    let Arguments { name, file, offset } = parse(arguments)?;
    let skill = skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(&name));
    let skill = skill.ok_or_else(|| {
        let names = some_of(skills.iter().map(|skill| &skill.name));
        Refusal::Failed(format!("there is no skill `{name}`; there are {names}"))
    })?;
    let inside = Fence::new(&skill.folder, wanted);
    if let Some(path) = file.filter(|path| !path.is_empty()) {
        let outside = |_| Refusal::Denied(format!("{path} is outside the skill's folder"));
        inside.resolve(&path).map_err(outside)?;
        return files::read(&inside, json!({"path": path, "offset": offset}));
    }
    if real(&skill.file) != skill.file {
        return Err(Refusal::Denied(format!("the skill `{name}` has been replaced by a link")));
    }
    let read = SkillFile::read(&skill.file);
    let body = read.map_err(|error| Refusal::Failed(Wording::of(&error).to_string()))?.body;
    // A worktree lacks a skill that git ignores.
    let folder = if cwd.join(&skill.place).is_dir() { &skill.place } else { &skill.folder };
    let listing = search::find(&inside, json!({"pattern": "**/*"}))?.text;
    Ok(format!("{body}\n\n[Its folder is {}, with these files:]\n{listing}", folder.display())
        .into())
}
