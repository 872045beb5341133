//! Records the repository's state at the start of a cycle, and repairs what the agent does to it.

use anyhow::Result;

use super::spec::CommitPolicy;
use crate::events::EventSink;
use crate::git::{Git, GitBaseline, HeadState};
use crate::verify::Violation;
use crate::workspace::{Snapshots, Workspace};

/// Without `--commit`, returns `None` if there is no usable repository.
pub fn read_git_baseline(
    workspace: &Workspace,
    policy: CommitPolicy,
) -> Result<Option<GitBaseline>> {
    if policy != CommitPolicy::Off {
        return workspace.get_git()?.read_commit_baseline().map(Some);
    }
    let is_present = Git::is_present(&workspace.project.root);
    Ok(is_present.then(|| workspace.get_git()?.read_refs()).and_then(Result::ok))
}

/// Makes a branch that the user checked out between two runs the branch of the reopened cycle.
pub fn update_git_baseline(workspace: &Workspace, snapshots: &mut Snapshots) -> Result<()> {
    let Some(current) = read_git_baseline(workspace, CommitPolicy::Off)? else { return Ok(()) };
    // Version 0.2 stored only `commit` and `branch`, and only under `--commit`.
    let baseline = snapshots.git.get_or_insert_with(|| GitBaseline {
        head: snapshots.commit.clone().or(current.head.clone()),
        branch: snapshots.branch.clone().unwrap_or(current.branch.clone()),
        ..current.clone()
    });
    if baseline.branch != current.branch && workspace.get_git()?.was_last_moved_by_user("HEAD") {
        baseline.branch = current.branch;
    }
    Ok(())
}

/// Returns a violation if HEAD cannot be returned to the run's branch without losing work.
pub fn repair_head(
    workspace: &Workspace,
    snapshots: &Snapshots,
    events: &dyn EventSink,
) -> Result<Option<Violation>> {
    Ok(match workspace.get_git()?.repair_head(snapshots.get_git_baseline()?)? {
        HeadState::Valid => None,
        HeadState::Repaired(error) => {
            events.warn(format!("after the agent's turn, {error}; that has been repaired"))?;
            None
        }
        HeadState::Invalid(error) => Some(Violation::InvalidHead(error)),
    })
}

/// Keeps every commit reachable that was so at the cycle's start.
pub fn recover_lost_commits(
    workspace: &Workspace,
    snapshots: &Snapshots,
    events: &dyn EventSink,
) -> Result<()> {
    let Some(baseline) = &snapshots.git else { return Ok(()) };
    match workspace.get_git().and_then(|git| git.recover_lost_commits(baseline)) {
        Ok(refs) => refs.into_iter().try_for_each(|recovered| {
            events.warn(format!(
                "{} was deleted or rewritten during the cycle; its commits are saved as {}",
                recovered.old_name, recovered.new_name
            ))
        }),
        Err(error) => events.warn(format!("cannot search for lost commits: {error:#}")),
    }
}
