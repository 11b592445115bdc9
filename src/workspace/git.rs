//! Runs git so that no setting or variable of the user's changes what a command does.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::Arc;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::exposure::Programs;
use super::fault::WorkspaceFault;
use crate::process::{self, Program};
use crate::support::fault::Fault;
use crate::support::fault::OrFault;
use crate::support::text::head;

/// A git hook sets these, and they would send an agent's commands to the user's own repository.
pub(crate) const GIT_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];

/// The only `GIT_*` variables that our own commands inherit. They say where git's programs and
/// config are, and how to reach the remote of a partial clone or of large files.
const INHERITED: [&str; 8] =
    ["CONFIG_", "EXEC_PATH", "SSH", "SSL_", "ASKPASS", "HTTP_", "PROXY_", "LFS_"];

/// What is left to the user's config describes the files themselves: ignore rules, filters, line
/// endings, and what the file system can do.
const SETTINGS: [&str; 17] = [
    "apply.ignoreWhitespace=no",
    "color.ui=never",
    "core.checkStat=default",
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "core.trustctime=true",
    "core.untrackedCache=false",
    "diff.suppressBlankEmpty=false",
    "i18n.commitEncoding=UTF-8",
    "i18n.logOutputEncoding=UTF-8",
    "index.sparse=false",
    "log.showSignature=false",
    "merge.conflictStyle=merge",
    "submodule.recurse=false",
];

#[derive(Clone)]
pub(super) struct Git {
    pub(super) folder: PathBuf,
    /// The root whose configuration it runs under.
    repository: PathBuf,
    /// It may run only what that repository's does.
    is_nested: bool,
    settings: Vec<&'static str>,
    env: Vec<(&'static str, String)>,
    /// Holds the index that stands in for the real one.
    _scratch: Option<Arc<TempDir>>,
}

impl Git {
    pub(super) fn at(folder: &Path) -> Self {
        let (folder, repository) = (folder.to_owned(), folder.to_owned());
        Self {
            folder,
            repository,
            is_nested: false,
            settings: Vec::new(),
            env: Vec::new(),
            _scratch: None,
        }
    }

    /// One of its linked worktrees. With `own_folder`, the `.git` file there has no say.
    pub(super) fn linked(&self, folder: &Path, own_folder: Option<&Path>) -> Self {
        let git = Self { repository: self.repository.clone(), ..Self::at(folder) };
        let Some(own_folder) = own_folder else { return git };
        git.with_variable("GIT_DIR", own_folder).with_variable("GIT_WORK_TREE", folder)
    }

    /// A repository that a task may have made, with its configuration.
    pub(super) fn nested(&self, folder: &Path) -> Self {
        Self { is_nested: true, ..self.linked(folder, None) }
    }

    pub(super) fn programs(&self) -> Result<Programs> {
        let listing = self.call(&[], &["config", "--list", "-z"], &[])?;
        ensure!(listing.status.success(), failure("config", &listing));
        Ok(Programs::read(&listing.stdout))
    }

    /// The settings that take back what a task may have put into the configuration.
    fn undoing(&self) -> Result<Vec<String>> {
        let known = match Programs::noted(&self.repository)? {
            None if self.is_nested => Some(Self::at(&self.repository).programs()?),
            noted => noted,
        };
        known.map_or(Ok(Vec::new()), |known| self.programs()?.undoing(&known))
    }

    pub(super) fn with_setting(mut self, setting: &'static str) -> Self {
        self.settings.push(setting);
        self
    }

    pub(super) fn with_variable(mut self, name: &'static str, value: impl AsRef<Path>) -> Self {
        self.env.push((name, value.as_ref().to_string_lossy().into_owned()));
        self
    }

    /// The same repository with an index of its own, whose file does not exist yet.
    pub(super) fn with_scratch_index(&self) -> Result<(Self, PathBuf)> {
        let scratch = scratch_folder()?;
        let index = scratch.path().join("index");
        Ok((Self { _scratch: Some(Arc::new(scratch)), ..self.with_index(&index) }, index))
    }

    pub(super) fn with_index(&self, index: &Path) -> Self {
        let git = self.clone().with_setting("core.sparseCheckout=false");
        git.with_variable("GIT_INDEX_FILE", index)
    }

    /// The same repository with an index of its own that holds `tree`.
    pub(super) fn with_tree(&self, tree: &str) -> Result<Self> {
        let (git, _) = self.with_scratch_index()?;
        git.run(&["read-tree", tree], &[])?;
        Ok(git)
    }

    /// The same, seen from a folder with no files, so that git takes its attributes from `tree`.
    pub(super) fn with_attributes_of(&self, tree: &str) -> Result<Self> {
        let (git, index) = self.with_scratch_index()?;
        git.run(&["read-tree", tree], &[])?;
        let folder = index.with_file_name("files");
        std::fs::create_dir(&folder)?;
        let git = git.with_variable("GIT_DIR", self.own_folder()?);
        Ok(Self { folder: folder.clone(), ..git.with_variable("GIT_WORK_TREE", folder) })
    }

    pub(super) fn run(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.output(args, input)?;
        ensure!(output.status.success(), failure(args[0], &output));
        Ok(output.stdout)
    }

    /// For the commands whose exit code is an answer.
    pub(super) fn output(&self, args: &[&str], input: &[u8]) -> Result<Output> {
        let undoing = self.undoing()?;
        if undoing.is_empty() {
            return self.call(&[], args, input);
        }
        // These two cannot be taken back by a setting.
        let git = self.clone().with_variable("GIT_ALLOW_PROTOCOL", "");
        git.with_variable("GIT_WORK_TREE", &self.folder).call(&undoing, args, input)
    }

    fn call(&self, undoing: &[String], args: &[&str], input: &[u8]) -> Result<Output> {
        tracing::debug!(folder = ?self.folder, "git {}", head(&args.join(" "), 300));
        let settings = SETTINGS.iter().chain(&self.settings).copied();
        let settings = settings.chain(undoing.iter().map(String::as_str)).flat_map(|it| ["-c", it]);
        let words: Vec<_> = settings.chain(args.iter().copied()).collect();
        let mut program = Program::new("git", &words, &self.folder);
        let is_foreign = |name: &String| {
            name.strip_prefix("GIT_")
                .is_some_and(|rest| !INHERITED.iter().any(|kept| rest.starts_with(kept)))
        };
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        program.env.extend(names.filter(is_foreign).map(|name| (name, None)));
        let own = [
            ("GIT_AUTHOR_NAME", "subagent"),
            ("GIT_AUTHOR_EMAIL", "subagent@localhost"),
            ("GIT_COMMITTER_NAME", "subagent"),
            ("GIT_COMMITTER_EMAIL", "subagent@localhost"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_TERMINAL_PROMPT", "0"),
        ];
        let own = own.into_iter().chain(self.env.iter().map(|(name, value)| (*name, &**value)));
        program.env.extend(own.map(|(name, value)| (name.to_owned(), Some(value.to_owned()))));
        process::capture(program, input).map_err(|error| {
            let folder = self.folder.clone();
            if error.kind() == io::ErrorKind::NotFound {
                return WorkspaceFault::NoGit { folder }.caused_by(error);
            }
            anyhow::Error::from(error).context(format!("cannot run git in {}", folder.display()))
        })
    }

    pub(super) fn text(&self, args: &[&str]) -> Result<String> {
        self.text_from(args, &[])
    }

    pub(super) fn text_from(&self, args: &[&str], input: &[u8]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(args, input)?).trim_end_matches('\n').to_owned())
    }

    /// Runs a command that takes `-z --stdin`, unless there is no path to give it.
    pub(super) fn run_on<P: AsRef<[u8]>>(
        &self,
        args: &[&str],
        paths: impl IntoIterator<Item = P>,
    ) -> Result<()> {
        let input = nul_ended(paths);
        if !input.is_empty() {
            self.run(&[args, &["-z", "--stdin"]].concat(), &input)?;
        }
        Ok(())
    }

    /// Where the repository keeps what belongs to this working tree alone.
    pub(super) fn own_folder(&self) -> Result<PathBuf> {
        Ok(self.folder.join(self.text(&["rev-parse", "--git-dir"])?))
    }

    pub(super) fn write_tree(&self) -> Result<String> {
        self.text(&["write-tree"])
    }

    pub(super) fn commit(&self, tree: &str, parent: Option<&str>) -> Result<String> {
        let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", "Snapshot by subagent", tree];
        args.extend(parent.into_iter().flat_map(|parent| ["-p", parent]));
        self.text(&args)
    }
}

fn failure(command: &str, output: &Output) -> WorkspaceFault {
    let stderr = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    WorkspaceFault::GitFailed { command: command.to_owned(), stderr }
}

/// Private, since files pass through it as their filters decrypt them.
pub(super) fn scratch_folder() -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("subagent-").permissions(Permissions::from_mode(0o700));
    builder.tempdir().or_fault(|| WorkspaceFault::NoTempFolder)
}

pub(super) fn nul_ended<P: AsRef<[u8]>>(items: impl IntoIterator<Item = P>) -> Vec<u8> {
    items.into_iter().flat_map(|item| [item.as_ref(), b"\0"].concat()).collect()
}

/// The items of a listing that was made with `-z`.
pub(super) fn items(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|byte| *byte == 0).filter(|item| !item.is_empty())
}

pub(crate) fn ignores(folder: &Path, path: &Path) -> bool {
    Git::at(folder).run(&["check-ignore", "--quiet", "--", &path.to_string_lossy()], &[]).is_ok()
}

/// The tracked paths, and the others that are not ignored. A nested repository is one path.
pub(crate) fn visible_paths(root: &Path) -> Result<Vec<PathBuf>> {
    let listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
    let listing = Git::at(root).run(&listing, &[])?;
    Ok(items(&listing)
        .map(|path| Path::new(OsStr::from_bytes(path)).components().collect())
        .collect())
}

/// `None` before the first commit.
pub(crate) fn head_of(root: &Path) -> Option<String> {
    Git::at(root).text(&["rev-parse", "--verify", "--quiet", "HEAD"]).ok()
}
