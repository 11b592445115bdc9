//! Where a task works: its directory, and its memory and its sandbox if it has them.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::errand::Purpose;
use super::isolation::Stay;
use super::run::Run;
use super::shell::{Environment, environment};
use crate::model::{Keeping, Key, Memory, Sandbox, Spec};
use crate::process::Confinement;
use crate::support::{files, variables};
use crate::workspace::{Exposure, ignores};

pub(super) struct Site<'a> {
    pub(super) cwd: &'a Path,
    /// Its place in a worktree, if it is isolated.
    pub(super) stay: Option<&'a Stay<'a>>,
    /// For everything that it starts.
    pub(super) env: Environment,
    pub(super) memory: Option<Memory>,
    pub(super) confinement: Option<Confinement>,
}

impl<'a> Site<'a> {
    pub(super) async fn new(
        (run, key, spec): (&'a Run<'a>, Key, &'a Spec),
        id: &str,
        stay: Option<&'a Stay<'a>>,
    ) -> Result<Self> {
        let cwd = stay.map_or(&spec.cwd, |stay| &stay.cwd);
        let mut env = environment(cwd, spec.isolate);
        env.push((variables::TASK_ID.to_owned(), Some(id.to_owned())));
        let mut memory = None;
        if let Some(given) = &spec.memory {
            let folder = Box::pin(memory_folder((run, key), given, stay)).await?;
            memory = Some(open_memory(given, folder).context("cannot open the agent's memory")?);
        }
        let mut site = Self { cwd, stay, env, memory, confinement: None };
        let Some(Sandbox { allows_network, writable }) = &spec.sandbox else { return Ok(site) };

        // An earlier task may have put a link in its place.
        let is_in_place =
            stay.map_or_else(|| files::real(cwd) == *cwd, |it| cwd.starts_with(&it.root));
        ensure!(is_in_place, "{} has become a link", spec.cwd.display());
        if stay.is_none() || !writable.is_empty() {
            let (errands, root) = (run.errands(Some(key)), run.graph.root.clone());
            let begin = || errands.run(Purpose::Preparing, move || Exposure::begin(&root));
            Box::pin(run.exposure.get_or_try_init(begin)).await?;
        }
        let name = format!("tmp-{:08x}", fastrand::u32(..));
        let temp = files::real(run.runtime.supervisor.scope().scratch()?).join(name);
        fs::create_dir(&temp)?;
        let variables = ["TMPDIR", "CLAUDE_CODE_TMPDIR"].map(str::to_owned);
        site.env.extend(variables.map(|name| (name, Some(temp.to_string_lossy().into_owned()))));
        let memory = site.memory.iter().filter(|it| !it.is_read_only).map(|it| &it.folder);
        let places = [cwd].into_iter().chain(writable).chain(memory).cloned();
        site.confinement = Some(Confinement::new(&temp, *allows_network).writing_in(places));
        Ok(site)
    }
}

/// What is under version control is in the task's own tree, and so in its patch.
async fn memory_folder(
    (run, key): (&Run<'_>, Key),
    given: &Memory,
    stay: Option<&Stay<'_>>,
) -> Result<PathBuf> {
    let root = run.graph.root.clone();
    let inside =
        given.folder.strip_prefix(&root).ok().filter(|_| given.keeping == Keeping::Versioned);
    let Some((stay, inside)) = stay.zip(inside) else { return Ok(given.folder.clone()) };
    let index = inside.join(Memory::INDEX);
    let is_ignored = move || Ok(ignores(&root, &index));
    let is_ignored = run.errands(Some(key)).run(Purpose::Preparing, is_ignored).await?;
    Ok(if is_ignored { given.folder.clone() } else { stay.root.join(inside) })
}

fn open_memory(given: &Memory, folder: PathBuf) -> Result<Memory> {
    ensure!(files::real(&folder) == folder, "{} has become a link", given.folder.display());
    if !given.is_read_only {
        fs::create_dir_all(&folder).map_err(|error| files::write_error(&folder, &error))?;
        let rules = (given.keeping == Keeping::Hidden).then(|| folder.with_file_name(".gitignore"));
        // If it is there, it is the user's.
        let _ = rules.map(|path| File::create_new(path).and_then(|mut it| it.write_all(b"*\n")));
    }
    Ok(Memory { folder, ..given.clone() })
}

impl Drop for Site<'_> {
    fn drop(&mut self) {
        let _ = self.confinement.as_ref().map(|terms| files::remove_tree(terms.temp()));
    }
}
