//! Proves that a worktree can run the checks, and maintains the pool between runs.

use std::path::Path;

use anyhow::{Context, Result};

use crate::checks::{CheckExecutor, CheckRun};
use crate::config::Project;
use crate::error::make_user_error;
use crate::events::{CheckPurpose, Event, EventSink};
use crate::files::FileLock;
use crate::git::{CommitId, Git};
use crate::workspace::{OpenCycle, Worktree};
use crate::worktree_pool::{MERGE_WORKTREE_INDEX, WorktreePool};

/// The merge queue's worktree at HEAD, after the checks have run there.
pub struct CheckedWorktree {
    pub worktree: Worktree,
    pub base: CommitId,
    /// The checks that also fail in the checkout.
    pub failures: Vec<CheckRun>,
    pub pool_lock: FileLock,
}

/// Locks the pool, and gives worktree `index` the files of HEAD and the result of the setup.
pub(super) fn prepare_worktree(
    project: &Project,
    git: &Git,
    index: u32,
    executor: &CheckExecutor,
    events: &dyn EventSink,
) -> Result<(Worktree, FileLock)> {
    let head = git.get_head()?.context("the repository has no commit")?;
    let prefix = project.root.strip_prefix(dunce::canonicalize(&git.top_level)?)?;
    let pool = WorktreePool::create(&project.root, prefix)?;
    let pool_lock = pool.lock()?;
    let worktree = Worktree::open(project, &pool, index, &head)?;
    worktree.reset_to_commit(&head)?;
    worktree.copy_included_files()?;
    worktree.copy_workflow_files(project)?;
    let failure = worktree.run_setup(executor, events)?;
    failure.map_or(Ok((worktree, pool_lock)), |failure| Err(make_setup_error(&failure)))
}

/// Fails if the setup does, or if the checks pass only in the checkout.
pub(super) fn check_worktree(
    project: &Project,
    git: &Git,
    executor: &CheckExecutor,
    events: &dyn EventSink,
) -> Result<CheckedWorktree> {
    let (worktree, pool_lock) =
        prepare_worktree(project, git, MERGE_WORKTREE_INDEX, executor, events)?;
    let base = worktree.git.get_head()?.context("the worktree has no commit")?.try_into()?;
    let checks = project.settings.list_checks();
    let failures = worktree.run_checks(executor, &checks, events)?.into_failures();
    if let Some(failure) = failures.first()
        && executor
            .run_checks(&project.root, &checks, CheckPurpose::Delivered, events)?
            .has_passed()
    {
        return Err(make_user_error(
            format!("the check passes in your checkout, but not in a worktree of HEAD: {failure}"),
            "commit the files that it needs, list ignored ones in .worktreeinclude, or set `worktree_setup` to the command that installs the dependencies",
        ));
    }
    Ok(CheckedWorktree { worktree, base, failures, pool_lock })
}

/// For checks whose results are part of no journal.
pub struct NullSink;

impl EventSink for NullSink {
    fn emit(&self, _: Event) -> Result<()> {
        Ok(())
    }
}

pub fn make_setup_error(failure: &CheckRun) -> anyhow::Error {
    make_user_error(
        format!("the worktree setup failed: {failure}"),
        "fix `worktree_setup` or .cursor/worktrees.json; `cyclopsctl doctor --jobs 1` tests it",
    )
}

/// Errors are ignored here, and reported by the preflight.
pub fn has_open_worktree_cycle(project: &Project) -> bool {
    let list_cycles = || {
        OpenCycle::list_in_worktrees(
            &project.root,
            &project.resolve_tag_name(&project.store().load()?)?,
        )
    };
    WorktreePool::find(&project.root).is_some()
        && list_cycles().is_ok_and(|cycles| !cycles.is_empty())
}

/// Removes the worktrees that have no open cycle, and returns their count.
pub fn prune_worktrees(root: &Path) -> Result<usize> {
    let Some(pool) = WorktreePool::find(root) else { return Ok(0) };
    let _lock = pool.lock()?;
    let mut indexes = pool.list_indexes();
    indexes.retain(|index| !Worktree::has_open_cycle(&pool, *index));
    indexes.iter().try_for_each(|index| Worktree::remove(&pool, *index))?;
    Ok(indexes.len())
}

/// Removes the pool's directory too, unless a worktree has an open cycle.
pub fn remove_worktree_pool(root: &Path) -> Result<()> {
    prune_worktrees(root)?;
    let pool = WorktreePool::find(root).filter(|pool| pool.list_indexes().is_empty());
    Ok(pool.map_or(Ok(()), |pool| fs_err::remove_dir_all(pool.directory))?)
}
