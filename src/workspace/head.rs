//! The commit and the branch that a worktree is on, which no patch holds.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::git::Git;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Head {
    commit: String,
    branch: Option<String>,
}

impl Head {
    /// `None` on a branch that has no commit.
    pub(super) fn read(git: &Git) -> Option<Self> {
        let text = git.text(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--"]).ok()?;
        let mut lines = text.lines();
        let (commit, name) = (lines.next()?.to_owned(), lines.next()?);
        Some(Self { commit, branch: name.strip_prefix("refs/heads/").map(str::to_owned) })
    }

    /// Goes there and leaves the files as they are. Returns what the user should know.
    pub(super) fn put_back(&self, git: &Git) -> Result<Option<String>> {
        git.run(&["update-ref", "--no-deref", "--", "HEAD", &self.commit], &[])?;
        let Some(branch) = &self.branch else { return Ok(None) };
        let name = format!("refs/heads/{branch}");
        // This makes it only if it has gone with its worktree.
        let _ = git.run(&["update-ref", "--", &name, &self.commit, ""], &[]);
        let tip = git.text(&["for-each-ref", "--format=%(objectname)%(worktreepath)", &name])?;
        if tip != self.commit {
            return Ok(Some(format!(
                "the branch {branch} has moved or is in use, so the steps go on from its commit, on no branch"
            )));
        }
        git.run(&["symbolic-ref", "HEAD", &name], &[]).map(|_| None)
    }
}
