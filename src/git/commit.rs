//! Stages a `CommitPlan`, and commits it to the current branch or saves it to a new one.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail};
use bstr::BString;

use super::baseline::GitBaseline;
use super::command::GitCommand;
use super::exclusion::Exclusions;
use super::index::{Index, sanitize_message};
use super::plan::{ChangeSet, CommitPlan, StagedScope};
use super::repository::Git;
use crate::error::make_user_error;
use crate::{secrets, text};

impl Git {
    /// Stages `paths`, and redacts in the index each secret that `base` does not contain.
    pub fn stage_without_secrets(&self, paths: &BTreeSet<BString>, base: &str) -> Result<()> {
        stage_paths(&Index::open(self), paths, &self.find_secret_files(paths, Some(base))?)
    }

    /// Stages `plan`, and calls `run_command` with the `git commit` command, unless there is
    /// nothing to commit. The caller runs it as a check, because hooks can reject it.
    pub fn commit_plan<T>(
        &self,
        plan: &CommitPlan,
        message: &str,
        run_command: impl FnOnce(Command) -> Result<T>,
    ) -> Result<Option<T>> {
        self.run_commit(plan, message, |command| run_command(command.into_command()))
    }

    /// Commits the working tree's version of `changes` alone, with hooks. Returns the commit's id,
    /// or `None` if nothing differs from HEAD.
    pub fn commit_changes(&self, changes: &ChangeSet, message: &str) -> Result<Option<String>> {
        if let Some(operation) = self.find_operation() {
            bail!("{} is in progress", operation.description);
        }
        let plan = self.plan_commit(&self.read_refs()?, changes, StagedScope::Nothing)?;
        if !plan.leaking_paths.is_empty() {
            bail!("{} would put a secret into the commit", self.format_paths(&plan.leaking_paths));
        }
        self.run_commit(&plan, message, GitCommand::run)?.map_or(Ok(None), |()| self.get_head())
    }

    /// Like `commit_changes`, for `paths` that are absolute or relative to the project's root.
    pub fn commit_paths(&self, paths: &[PathBuf], message: &str) -> Result<Option<String>> {
        let changes = ChangeSet { changed_paths: paths.to_vec(), ..ChangeSet::default() };
        self.commit_changes(&changes, message)
    }

    fn run_commit<T>(
        &self,
        plan: &CommitPlan,
        message: &str,
        run_command: impl FnOnce(GitCommand) -> Result<T>,
    ) -> Result<Option<T>> {
        let index = match plan.user_staged_paths.is_empty() {
            true => Index::open(self),
            false => Index::create_copy(self)?,
        };
        index.revert(&plan.rejected_changes)?;
        stage_plan(&index, plan)?;
        let mut result = None;
        if !index.list_staged()?.is_empty() {
            let commit = ["commit", "--quiet", "--message", &sanitize_message(message)];
            result = Some(run_command(index.command(&commit)?));
        }
        if index.is_temporary() {
            Index::open(self).unstage_except(&plan.user_staged_paths)?;
        }
        result.transpose()
    }

    /// Returns whether HEAD has the working tree's version of each changed file.
    pub fn is_committed(&self, baseline: &GitBaseline, changes: &ChangeSet) -> Result<bool> {
        let plan = self.plan_commit(baseline, changes, StagedScope::Nothing)?;
        let index = Index::create_copy(self)?;
        index.revert(&plan.rejected_changes)?;
        stage_plan(&index, &plan)?;
        Ok(index.list_staged()?.is_empty())
    }

    /// Undoes the commit that `commit_plan` has just made.
    pub fn undo_last_commit(&self) -> Result<()> {
        self.undo_commits(self.resolve_commit("HEAD^")?.as_deref())
    }

    /// Moves HEAD back to `parent`, and leaves the changes since then staged.
    fn undo_commits(&self, parent: Option<&str>) -> Result<()> {
        match parent {
            Some(parent) => self.run(&["reset", "--quiet", "--soft", parent, "--"]),
            None => self.run(&["update-ref", "-d", "HEAD"]),
        }
        .map(drop)
    }

    /// Undoes the agent's commits if one contains a secret or an excluded path, so that only the
    /// task's commit delivers their changes. Returns whether it did.
    pub fn undo_unsafe_commits(&self, baseline: &GitBaseline, changes: &ChangeSet) -> Result<bool> {
        let base = baseline.head.as_deref();
        let Some(head) = self.read_refs()?.head.filter(|head| Some(&**head) != base) else {
            return Ok(false);
        };
        let agent_commits = self.list_agent_commits(baseline, &head)?;
        if agent_commits.is_empty() {
            return Ok(false);
        }
        let history = self.run(&["rev-list", "--first-parent", &head, "--"])?;
        let parent = history.lines().find(|id| !agent_commits.contains(*id));
        let commits = history.lines().take_while(|id| agent_commits.contains(*id));
        let commits: String = commits.map(|id| format!("{id}\n")).collect();
        let read_diff = |flags: &[&str]| {
            let diff = [&["diff-tree", "--stdin", "-r", "--root"], flags].concat();
            anyhow::Ok(self.command(&diff)?.with_input(commits.as_str()))
        };
        let names = read_diff(&["--no-commit-id", "--name-only", "-z"])?.read_records()?;
        let mut paths: BTreeSet<_> = names.into_iter().collect();
        let path_count = paths.len();
        let ignored_paths = self.to_repository_paths(&changes.ignored_paths);
        self.remove_excluded_paths(&mut paths, &ignored_paths, base)?;
        let mut is_unsafe = paths.len() < path_count
            || baseline.iter_edited_env_files().any(|path| paths.contains(&path));
        if !is_unsafe && secrets::has_secrets() {
            let patch = read_diff(&["--patch", "--text", "--format=%B"])?.read_bytes()?;
            for secret in secrets::find_secrets(&patch) {
                is_unsafe |= !self.is_value_committed(&secret, base)?;
            }
        }
        if is_unsafe {
            self.undo_commits(parent)?;
        }
        Ok(is_unsafe)
    }

    /// Creates `branch` with one commit of `changes` on top of the base, with every secret
    /// redacted. Changes neither HEAD, the index nor a file.
    pub fn save_to_branch(
        &self,
        baseline: &GitBaseline,
        changes: &ChangeSet,
        branch: &str,
        message: &str,
    ) -> Result<Exclusions> {
        let base = baseline.head.as_deref().context("there is no base commit")?;
        let plan = self.plan_commit(baseline, changes, StagedScope::Nothing)?;
        let is_repository = |path: &&BString| self.to_absolute_path(path).join(".git").exists();
        if let Some(path) = plan.nested_repositories.iter().chain(&plan.paths).find(is_repository) {
            return Err(make_user_error(
                format!("{} is a nested git repository with changes", self.format_path(path)),
                "finish or revert the work there, or delete its `.git`",
            ));
        }
        let index = Index::create_from_commit(self, base)?;
        stage_plan(&index, &plan)?;
        self.run(&["branch", "--force", branch, &index.write_commit(base, message)?])?;
        Ok(plan.exclusions)
    }

    pub fn format_paths(&self, paths: &BTreeSet<BString>) -> String {
        text::format_list(paths.iter().map(|path| self.format_path(path)))
    }
}

fn stage_plan(index: &Index, plan: &CommitPlan) -> Result<()> {
    stage_paths(index, &plan.paths, &(&plan.redacted_paths | &plan.leaking_paths))
}

/// No object with a secret is written.
fn stage_paths(
    index: &Index,
    paths: &BTreeSet<BString>,
    secret_paths: &BTreeSet<BString>,
) -> Result<()> {
    index.stage_paths(&(paths - secret_paths))?;
    // A secret in a file's name cannot be redacted.
    let mut redactable = secret_paths.iter().filter(|path| secrets::find_secrets(path).is_empty());
    redactable.try_for_each(|path| index.stage_redacted(path))
}
