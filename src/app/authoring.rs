//! `agents new`, `edit`, `save` and `delete`.

use anyhow::{Result, bail, ensure};
use std::path::PathBuf;

use super::discovery::Discovery;
use super::ending::Ending;
use super::fault::AppFault;
use super::generate::generate;
use super::start::is_stdin;
use super::validate::validate;
use crate::agent::saved::{self, Slot};
use crate::agent::{Entry, LookupError, MAX_FILE_BYTES, frontmatter};
use crate::config::{Home, Profile, check_name};
use crate::process::{self, Program};
use crate::report::{console, forms};
use crate::setup::Setup;
use crate::support::fault::Fault;
use crate::support::fault::OrFault;
use crate::support::fault::Wording;
use crate::support::files;
use crate::support::text::variable;

const SKELETON: &str = "description: \"Say in one sentence what it does and when to use it.\"
tools: Read, Grep, Glob
---

Say what the job is, how to go about it, and what the reply should look like.
";

/// Where a saved agent's prompt comes from.
pub(crate) enum PromptSource {
    Text(String),
    /// `-` is stdin.
    File(PathBuf),
    /// A model writes it, for this.
    Purpose(String),
}

pub(crate) fn new(
    name: &str,
    global: bool,
    from: Option<&str>,
    discovery: &Discovery,
) -> Result<Ending> {
    check_name("agent", name)?;
    let setup = discovery.load()?;
    let folder = if global {
        setup.home.agents()
    } else {
        setup.project.root.join(crate::agent::OWN_FOLDER)
    };
    let path = folder.join(format!("{name}.md"));
    let namesakes =
        setup.catalog.entries.iter().filter(|entry| entry.agent.name.eq_ignore_ascii_case(name));
    let taken =
        namesakes.filter_map(|entry| entry.path.as_ref()).find(|other| other.starts_with(&folder));
    if let Some(taken) = taken.or(path.symlink_metadata().is_ok().then_some(&path)) {
        bail!(AppFault::AgentExists { path: taken.clone(), name: name.to_string() });
    }
    // The YAML writer quotes a name such as `007` or `true`.
    let name_line = format!("name: {}", serde_yaml::to_string(name)?);
    let text = match from {
        Some(source) => copy(&setup.catalog.resolve(source)?, &name_line)?,
        None => format!("---\n{name_line}{SKELETON}"),
    };
    files::save(&path, text.as_bytes())?;
    console::print(&format!(
        "Created {}\nWrite its prompt with `subagent agents edit {name}`.\n",
        path.display()
    ))?;
    Ok(Ending::Success)
}

/// The agent's file under another name, with its comments and every other key as they are.
fn copy(source: &Entry, name_line: &str) -> Result<String> {
    if source.path.as_deref().is_some_and(|path| files::has_extension(path, "json")) {
        let profile = serde_yaml::to_string(&source.agent.settings.profile)?;
        let description = serde_json::to_string(&source.agent.description)?;
        return Ok(format!(
            "---\n{name_line}description: {description}\nprofile: {profile}---\n\n{}\n",
            source.agent.prompt
        ));
    }
    Ok(frontmatter::with_name(&source.text()?, name_line))
}

pub(crate) fn edit(name: &str, setup: &Setup) -> Result<Ending> {
    let path = match setup.catalog.resolve(name) {
        Ok(entry) => entry.path.or_fault(|| AppFault::AgentIsBundled { name: name.to_string() })?,
        Err(LookupError::Broken { file: broken }) => broken.path,
        Err(other) => return Err(other.into()),
    };
    let editor = variable("EDITOR").or_else(|| variable("VISUAL"));
    let editor = editor.or_fault(|| AppFault::NoEditor { path: path.clone() })?;
    let path = path.to_string_lossy().into_owned();
    // The variable may hold arguments, as in `code --wait`. The path never meets the shell.
    let program = Program::new(
        "/bin/sh",
        &["-c", &format!("{editor} \"$1\""), "sh", &path],
        &setup.project.cwd,
    );
    ensure!(process::interact(&program)?, AppFault::EditorFailed { editor });
    validate(setup, &[path], false)
}

pub(crate) fn save(name: &str, profile: Option<String>, source: PromptSource) -> Result<Ending> {
    let home = Home::locate()?;
    let slot = Slot::open(&home, name)?;
    let profile = profile.filter(|name| !name.trim().is_empty());
    let profile = profile.or_fault(|| AppFault::NoProfile)?;
    Profile::load(&home, &profile)?;
    let generated = matches!(source, PromptSource::Purpose(_));
    let prompt = match source {
        PromptSource::File(path) if is_stdin(&path) => {
            files::decode(files::read_limited(std::io::stdin(), 0, MAX_FILE_BYTES / 2)?)
        }
        PromptSource::File(path) => files::read_named(&path, MAX_FILE_BYTES / 2)?,
        PromptSource::Purpose(purpose) => match generate(&profile, &purpose)? {
            Ok(prompt) => prompt,
            Err(exit) => {
                console::error(&Wording::of_fault(&AppFault::NotGenerated));
                return Ok(exit);
            }
        },
        PromptSource::Text(prompt) => prompt,
    };
    slot.save(&profile, &prompt).map_err(|error| {
        if generated { AppFault::GeneratedPromptUnsaved.caused_by(error) } else { error }
    })?;
    console::print(&format!(
        "{} agent `{}` in {}\n",
        if slot.is_taken() { "Updated" } else { "Saved" },
        name,
        forms::path(&slot.path)
    ))?;
    Ok(Ending::Success)
}

pub(crate) fn delete(name: &str) -> Result<Ending> {
    let message = if saved::delete(&Home::locate()?, name)? {
        format!("Deleted agent `{name}`.")
    } else {
        let file = Discovery::default()
            .load()
            .ok()
            .and_then(|setup| setup.catalog.find(name).ok()?.path.clone());
        let markdown = file.map(|path| {
            format!(
                " The agent of that name is the file {}, which you can remove your",
                path.display()
            )
        });
        format!(
            "Nothing to delete: there is no saved agent `{name}`.{}",
            markdown.unwrap_or_default()
        )
    };
    console::print(&format!("{message}\n")).map(|()| Ending::Success)
}
