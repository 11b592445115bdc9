//! Why files cannot be captured, applied or restored.

use std::path::PathBuf;

use crate::support::fault::faults;

faults!(
    pub(crate) enum WorkspaceFault {
        #[cause("git's setting `{key}` may be a task's, and cannot be switched off")]
        #[hint("remove it with `git config --edit`")]
        PlantedSetting { key: String },
        #[cause("{path}, which says what git may run after a sandboxed task, is damaged")]
        #[hint("review `git config --list`, and run `subagent trust`")]
        DamagedExposure { path: PathBuf },
        #[cause("the steps' changes are over {limit} MiB as a patch")]
        #[hint("have git ignore the files that are generated")]
        DiffTooLong { limit: usize },
        #[cause("later edits conflict with it in {paths}")]
        #[hint("take those back first")]
        LaterEdits { paths: String },
        #[cause("a filter hides from git some of the text that a task changed, in {paths}")]
        #[hint("clear that text, such as a notebook's outputs, and try again")]
        HiddenByFilter { paths: String },
        #[cause("it conflicts in {paths}")]
        Conflict { paths: String },
        #[cause("run {run} was never restored, so there is nothing to undo")]
        NeverRestored { run: String },
        #[cause("git {command}: {stderr}")]
        GitFailed { command: String, stderr: String },
        #[cause("cannot make a temporary folder")]
        #[hint("check TMPDIR and free some space")]
        NoTempFolder,
        #[cause("cannot take a snapshot")]
        #[hint("mend or ignore the path that git names")]
        NoSnapshot,
        #[cause("{root} is not in a git repository")]
        #[hint("run `git init` there")]
        NotARepository { root: PathBuf },
        #[cause("{obstacle} is in the way of {path}")]
        #[hint("move it elsewhere and try again")]
        InTheWay { obstacle: PathBuf, path: PathBuf },
        #[cause("{path} has just changed")]
        #[hint("try again when nothing else writes to it")]
        JustChanged { path: PathBuf },
        #[cause("cannot remove {path}")]
        #[hint("delete it yourself")]
        CannotRemove { path: PathBuf },
        #[cause("some files were written since, so both versions stay:\n{kept}")]
        #[hint("merge them and try again")]
        BothVersionsKept { kept: String },
        #[cause("{path} is damaged")]
        #[hint("delete it")]
        DamagedLog { path: PathBuf },
        #[cause("{path} is damaged")]
        #[hint("delete it and its folder")]
        DamagedLabel { path: PathBuf },
        #[cause("the changes cannot be saved as a patch, so they stay in {worktree}")]
        #[hint("copy what you need and delete that folder")]
        Unsavable { worktree: PathBuf },
        #[cause("the task wrote inside a submodule or nested repository")]
        WroteInSubmodule,
        #[cause("the task made or moved a nested repository")]
        NestedRepository,
        #[cause("cannot run git in {folder}")]
        #[hint("is git installed?")]
        NoGit { folder: PathBuf },
        #[cause("it builds on task {task}")]
        BuildsOn { task: String },
    }
);
