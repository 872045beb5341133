//! Keeps a task from being `done` in the queue while its cycle is stopped and unverified.

use anyhow::Result;

use super::baseline::Baseline;
use super::checkout::Workspace;
use crate::events::{CycleInfo, CycleStage};
use crate::tasks::{Queue, StatusChange, TaskId, TaskStatus};

const UNVERIFIED_REASON: &str = "its agent marked it done, but its cycle is not verified";

/// Returns whether `Workspace::revoke_done_status` has changed the task of `cycle` after its update.
pub fn is_done_status_revoked(queue: &Queue, tag: &str, cycle: &CycleInfo) -> bool {
    let record = queue.get_task(tag, &cycle.task).and_then(|task| queue.parse_record(task));
    cycle.progress.stage >= CycleStage::Updating
        && record.is_ok_and(|record| {
            record.get_status() == TaskStatus::InProgress
                && record.get_reason().as_deref() == Some(UNVERIFIED_REASON)
        })
}

impl Workspace<'_> {
    /// Sets `task` to `in-progress` if the agent marked it done. The user's `done` is preserved.
    pub fn revoke_done_status(&mut self, baseline: &Baseline, task: &TaskId) -> Result<()> {
        let earlier_queue = baseline.load_queue()?;
        self.set_status_if(task, TaskStatus::InProgress, Some(UNVERIFIED_REASON), |queue, tag| {
            let is_done =
                |queue: &Queue| queue.get_task(tag, task).is_ok_and(|task| task.status.is_done());
            is_done(queue) && !is_done(&earlier_queue)
        })
    }

    /// Reverts `revoke_done_status`, so that the reopened `cycle` needs no turn to mark its task.
    pub fn restore_done_status(&mut self, cycle: &CycleInfo) -> Result<()> {
        self.set_status_if(&cycle.task, TaskStatus::Done, None, |queue, tag| {
            is_done_status_revoked(queue, tag, cycle)
        })
    }

    /// Calls `should_set` with the locked queue and the tag's name.
    pub fn set_status_if(
        &mut self,
        task: &TaskId,
        status: TaskStatus,
        reason: Option<&str>,
        should_set: impl FnOnce(&Queue, &str) -> bool,
    ) -> Result<()> {
        let lock = self.project.store().lock()?;
        let (queue, tag) = (&mut self.tag_context.queue, self.tag_context.tag_name.clone());
        queue.refresh()?;
        if should_set(queue, &tag) {
            let (task, reason) = (task.clone(), reason.map(Into::into));
            lock.set_status(queue, &StatusChange { tag, task, status, reason })?;
        }
        queue.refresh()
    }
}
