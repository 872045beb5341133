//! `tasks retry`: reopens a task, and stores what its next agent is told.

use anyhow::Result;

use super::history::TaskHistory;
use crate::config::Project;
use crate::error::make_user_error;
use crate::events::CycleReport;
use crate::journal::ActiveRun;
use crate::tasks::{TaskId, TaskStatus};
use crate::workspace::RetryRequest;

#[derive(Clone, Copy, PartialEq)]
pub enum RetrySource {
    CurrentTree,
    SavedBranch,
}

pub struct RetryResult {
    /// The branch whose work the next cycle starts with.
    pub branch: Option<String>,
    /// Whether the latest cycle's changes were neither rolled back nor undone.
    pub has_unfinished_changes: bool,
}

pub fn retry_task(
    project: &Project,
    id: &TaskId,
    source: RetrySource,
    note: Option<String>,
) -> Result<RetryResult> {
    ActiveRun::ensure_none(&project.root)?;
    let mut history = TaskHistory::load(project, id)?;
    history.ensure_no_worktree_cycle()?;
    let (task, latest_cycle) = (&history.task, history.closed_cycles.last());
    let unfinished_cycle = latest_cycle.filter(|report| !report.outcome.is_done());
    // After an environment failure, or an earlier retry, the task is already pending.
    let is_pending_retry = task.status.is_schedulable()
        && (unfinished_cycle.is_some() || history.record.retry.is_some());
    if history.open_cycle.is_some() {
        return Err(make_user_error(
            format!("the cycle for task {id} is still open"),
            "run `cyclopsctl run --resume` or `--restart`, with `--note TEXT`",
        ));
    } else if task.status != TaskStatus::Blocked && !is_pending_retry {
        let hint = match task.status.is_done() {
            true => format!("to revert and reopen it, run `cyclopsctl undo {id}`"),
            false => "`cyclopsctl tasks list blocked` lists the blocked tasks".into(),
        };
        return Err(make_user_error(format!("task {id} is {}, not blocked", task.status), hint));
    }
    let branch = (source == RetrySource::SavedBranch).then(|| find_branch(&history)).transpose()?;
    let reason = history.workspace.tag_context.queue.parse_record(task)?.get_reason();
    let earlier = history.record.retry.take().unwrap_or_default();
    history.record.retry = Some(RetryRequest {
        failure: reason.or(earlier.failure).or(unfinished_cycle.and_then(|end| end.reason.clone())),
        note: note.or(earlier.note),
        branch: branch.clone(),
        is_reverted: earlier.is_reverted,
    });
    history.save_record()?;
    history.set_status(TaskStatus::Pending)?;
    history.sync_handover()?;
    let latest_cycle = history.list_applied_cycles().last();
    let has_unfinished_changes = latest_cycle.is_some_and(CycleReport::has_unfinished_changes);
    Ok(RetryResult { branch, has_unfinished_changes })
}

/// Fails unless the task's latest saved branch applies to the current tree.
fn find_branch(history: &TaskHistory) -> Result<String> {
    let make_error = |message| make_user_error(message, "omit --from-branch to start again");
    let id = &history.task.id;
    let branch = history.closed_cycles.iter().rev().find_map(|report| report.branch.clone());
    let branch = branch.ok_or_else(|| make_error(format!("task {id} has no saved branch")))?;
    match history.workspace.get_git()?.build_branch_patch(&branch) {
        Ok(_) => Ok(branch),
        Err(error) => Err(make_error(format!("the work on task {id} cannot be applied: {error}"))),
    }
}
