//! The user's folders and the project's root.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::fault::ConfigFault;
use crate::support::fault::OrFault;
use crate::support::text::variable;
use crate::support::{files, repository, variables};

#[derive(Clone, Debug)]
pub(crate) struct Home {
    pub(crate) config: PathBuf,
    pub(crate) state: PathBuf,
    pub(crate) user: Option<PathBuf>,
}

impl Home {
    pub(crate) fn locate() -> Result<Self> {
        let user = dirs::home_dir().map(|home| home.canonicalize().unwrap_or(home));
        if let Some(home) = std::env::var_os(variables::HOME).filter(|home| !home.is_empty()) {
            let home = std::path::absolute(home)?;
            return Ok(Self { config: home.clone(), state: home, user });
        }
        // A container may run as a user with no home. That only costs it the run record.
        let ours =
            |base: Option<PathBuf>| base.unwrap_or_else(|| "/nonexistent".into()).join("subagent");
        let state = dirs::state_dir().or_else(dirs::data_local_dir);
        Ok(Self { config: ours(dirs::config_dir()), state: ours(state), user })
    }

    pub(crate) fn config_file(&self) -> PathBuf {
        config_in(&self.config)
    }

    pub(crate) fn agents(&self) -> PathBuf {
        self.config.join("agents")
    }

    pub(crate) fn saved_agents(&self) -> PathBuf {
        self.config.join("subagents")
    }

    pub(crate) fn profiles(&self) -> PathBuf {
        self.config.join("profiles")
    }

    /// A path as the user wrote it, with their home folder for a leading `~/`.
    pub(crate) fn expand(&self, path: &str) -> PathBuf {
        let in_home = path.strip_prefix("~/").zip(self.user.as_ref());
        in_home.map_or_else(|| path.into(), |(rest, user)| user.join(rest))
    }

    /// Claude Code's own folder.
    pub(crate) fn claude(&self) -> Option<PathBuf> {
        let moved = variable("CLAUDE_CONFIG_DIR").map(PathBuf::from);
        moved.or_else(|| Some(self.user.as_ref()?.join(".claude")))
    }

    pub(crate) fn trust(&self) -> PathBuf {
        self.config.join("trust")
    }

    pub(crate) fn runs(&self) -> PathBuf {
        self.state.join("runs")
    }

    pub(crate) fn cache(&self) -> PathBuf {
        self.state.join("cache")
    }

    /// Where the runs that use a cache keep out of each other's way.
    pub(crate) fn writers(&self) -> PathBuf {
        self.state.join("writers")
    }

    /// Notes of git's configuration from before a sandboxed task could change it.
    pub(crate) fn exposures(&self) -> PathBuf {
        self.state.join("exposures")
    }

    pub(crate) fn worktrees(&self) -> PathBuf {
        self.state.join("worktrees")
    }

    /// Notes of the conversations that are in the agent CLIs' own folders at present.
    pub(crate) fn loans(&self) -> PathBuf {
        self.state.join("loans")
    }

    /// Keeps records and worktrees out of snapshots, should `SUBAGENT_HOME` be inside the project.
    pub(crate) fn hide_from_git(&self) {
        for folder in [self.runs(), self.worktrees()] {
            // If this fails, so does the record, with a better message.
            let _ = files::create_private_folder(&folder)
                .and_then(|()| std::fs::write(folder.join(".gitignore"), "*\n"));
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Project {
    /// The git repository's root, or else the working directory.
    pub(crate) root: PathBuf,
    pub(crate) cwd: PathBuf,
}

impl Project {
    pub(crate) fn locate(cwd: Option<&Path>) -> Result<Self> {
        let given = cwd.unwrap_or(Path::new("."));
        let cwd = given
            .canonicalize()
            .or_fault(|| ConfigFault::NoSuchFolder { path: given.to_owned() })?;
        ensure!(cwd.is_dir(), ConfigFault::NotAFolder { path: given.to_path_buf() });
        let root = repository::root_of(&cwd).unwrap_or(&cwd).to_owned();
        Ok(Self { root, cwd })
    }

    /// The working directory and each folder above it, up to the root.
    pub(crate) fn levels(&self) -> impl Iterator<Item = &Path> {
        self.cwd.ancestors().take_while(|folder| folder.starts_with(&self.root))
    }

    /// The folders above the root, as far as they are not the user's home or above that.
    pub(crate) fn above(&self) -> impl Iterator<Item = &Path> {
        let home = dirs::home_dir().and_then(|home| home.canonicalize().ok());
        let is_foreign =
            move |folder: &&Path| home.as_ref().is_none_or(|home| !home.starts_with(folder));
        self.root.ancestors().skip(1).take_while(is_foreign)
    }

    /// The first of `names` that is in any of the project's levels, and is no link out of it.
    pub(crate) fn find(&self, names: &[&str]) -> Option<PathBuf> {
        self.levels()
            .flat_map(|level| names.iter().map(|name| level.join(name)))
            .find(|path| path.canonicalize().is_ok_and(|real| real.starts_with(&self.root)))
    }

    pub(crate) fn config_file(&self) -> PathBuf {
        config_in(&self.root.join(".subagent"))
    }
}

/// `config.yaml`, unless only `config.yml` is there.
fn config_in(folder: &Path) -> PathBuf {
    let (usual, short) = (folder.join("config.yaml"), folder.join("config.yml"));
    if !usual.exists() && short.exists() { short } else { usual }
}
