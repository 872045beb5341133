//! The git operations of `tasks retry` and `undo`.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::index::Index;
use super::repository::Git;

/// The start of the message of a saved branch's first commit.
pub const SAVED_WORK_SUBJECT: &str = "Unfinished work on task";

impl Git {
    /// Returns the changes on `branch` as a patch that applies to the working tree. Changes neither
    /// a file nor the index.
    pub fn build_branch_patch(&self, branch: &str) -> Result<Vec<u8>> {
        let tip = self.resolve_commit(&format!("refs/heads/{branch}"))?;
        let tip = tip.with_context(|| format!("the branch {branch} has been deleted"))?;
        // The user may have added commits to the branch, or rebased the current one.
        let pattern = format!("--grep=^{SAVED_WORK_SUBJECT}");
        let base = match self.run(&["rev-list", "-1", &pattern, &tip, "^HEAD"])? {
            commit if commit.is_empty() => self.run(&["merge-base", "HEAD", &tip])?,
            commit => format!("{commit}^"),
        };
        let patch = self.command(&["diff-tree", "-r", "--binary", &base, &tip])?.read_bytes()?;
        if patch.is_empty() {
            return Ok(patch);
        }
        let index = Index::create_from_commit(self, "HEAD")?;
        let merge = index.command(&["apply", "--cached", "--3way", "--whitespace=nowarn"])?;
        (merge.with_input(patch).run())
            .with_context(|| format!("the branch {branch} conflicts with later commits"))?;
        let patch = index.command(&["diff-index", "--cached", "--binary", "HEAD"])?.read_bytes()?;
        self.run_apply(&["--check"], patch.clone())
            .with_context(|| format!("the branch {branch} conflicts with uncommitted changes"))?;
        Ok(patch)
    }

    /// Changes no file on a conflict.
    pub fn apply_branch(&self, branch: &str) -> Result<()> {
        self.run_apply(&[], self.build_branch_patch(branch)?)
    }

    fn run_apply(&self, options: &[&str], patch: Vec<u8>) -> Result<()> {
        if patch.is_empty() {
            return Ok(());
        }
        self.command(&[&["apply", "--whitespace=nowarn"], options].concat())?
            .with_input(patch)
            .run()
    }

    /// Sets the index entries of `paths` to their versions in HEAD.
    pub fn unstage_paths(&self, paths: &[PathBuf]) -> Result<()> {
        let reset = ["reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul"];
        let paths = paths.iter().filter_map(|path| self.to_repository_path(path));
        self.command(&reset)?.with_variable("GIT_LITERAL_PATHSPECS", "1").with_records(paths).run()
    }

    /// Returns those of `paths` that are tracked, and differ from HEAD.
    pub fn list_edited_paths(&self, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        let command = self.command(&["diff", "--name-only", "--no-renames", "-z", "HEAD", "--"])?;
        let edited: HashSet<_> = command.read_records()?.into_iter().collect();
        paths.retain(|path| {
            self.to_repository_path(path).is_some_and(|path| edited.contains(&path))
        });
        Ok(paths)
    }
}
