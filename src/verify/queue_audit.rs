//! Attributes each change to the queue during a cycle to the user or the agent. It writes nothing.

use anyhow::Result;

use super::rules::{self, Successor};
use super::violation::Violation;
use crate::config::Project;
use crate::events::{Caller, CycleInfo, Outcome, QueueCall};
use crate::handover::Handover;
use crate::tasks::{self, Queue, StatusChange, TaskDiff, TaskDiffKind, TaskId, TaskStatus};
use crate::text;
use crate::workspace::Baseline;

#[derive(Clone)]
pub struct QueueAudit {
    pub tag: String,
    pub task: TaskId,
    pub baseline: Baseline,
    /// The queue at the start of the cycle, with the user's later changes applied.
    pub before: Queue,
    is_sequential: bool,
    calls: Vec<QueueCall>,
    update_start_index: usize,
}

impl QueueAudit {
    pub fn new(tag: &str, cycle: &CycleInfo, baseline: Baseline, before: Queue) -> Self {
        Self {
            tag: tag.into(),
            task: cycle.task.clone(),
            baseline,
            before,
            is_sequential: cycle.sequential,
            calls: Vec::new(),
            update_start_index: 0,
        }
    }

    /// Returns the CLI calls recorded since the last read. The caller holds the queue's lock.
    pub fn read_new_calls(&mut self) -> Result<Vec<QueueCall>> {
        let calls = self.baseline.read_calls()?;
        let new_calls = calls.get(self.calls.len()..).unwrap_or_default().to_vec();
        if new_calls.iter().any(QueueCall::is_user_mutation) {
            self.before = self.baseline.load_queue()?;
        }
        self.calls = calls;
        Ok(new_calls)
    }

    pub fn mark_update_start(&mut self) {
        self.update_start_index = self.calls.len();
    }

    /// Returns all changes except the user's and this task's status.
    pub fn find_unauthorized_changes(&self, current: &Queue) -> Vec<TaskDiff> {
        let mut changes = tasks::diff_queues(&self.before, current);
        // The user's change to a task added after the baseline is not mirrored in the baseline.
        let is_user_change = |diff: &TaskDiff| {
            matches!(diff.kind, TaskDiffKind::Added(_))
                && iter_user_changes(&self.calls)
                    .any(|change| change.tag == diff.tag && change.task == diff.task)
        };
        changes.retain(|diff| {
            !diff.is_status_change_of(&self.tag, &self.task) && !is_user_change(diff)
        });
        changes
    }

    pub fn find_edit_violation(&self, project: &Project, current: &Queue) -> Option<Violation> {
        let changes = self.find_unauthorized_changes(current);
        (!changes.is_empty()).then(|| self.make_edit_violation(project, text::format_list(changes)))
    }

    pub fn make_edit_violation(&self, project: &Project, detail: String) -> Violation {
        let baseline_path = project.format_path(&self.baseline.get_queue_path());
        Violation::QueueEdited { detail, baseline_path }
    }

    /// The update must set the task's status, and write a handover for another task.
    pub fn list_update_violations(
        &self,
        current: &Queue,
        handover: &Result<Handover, String>,
    ) -> Result<Vec<Violation>> {
        // `find_edit_violation` reports a removed task.
        let Ok(task) = current.get_task(&self.tag, &self.task) else { return Ok(Vec::new()) };
        let has_reason = current.parse_record(task)?.get_reason().is_some();
        let status_violation = match &task.status {
            status if status.is_done() || self.get_cancelled_status() == Some(status) => None,
            TaskStatus::Blocked if has_reason => None,
            TaskStatus::Blocked => Some(Violation::MissingBlockReason(self.task.clone())),
            status => Some(Violation::TaskNotDone(self.task.clone(), status.clone())),
        };
        let marker = handover.as_ref().map_err(Clone::clone).and_then(Handover::parse_marker);
        let tag = current.get_tag(&self.tag)?;
        let handover_violation =
            rules::find_handover_error(&self.task, tag, marker, self.select_successor_rule())
                .map(|detail| Violation::InvalidHandover(self.task.clone(), detail));
        Ok(status_violation.into_iter().chain(handover_violation).collect())
    }

    fn select_successor_rule(&self) -> Successor {
        let mut since_update = self.calls.iter().skip(self.update_start_index);
        if since_update.any(QueueCall::is_user_mutation) {
            Successor::AnyOther
        } else if self.is_sequential {
            Successor::Sequential
        } else {
            Successor::AnyReady
        }
    }

    pub fn get_cancelled_status(&self) -> Option<&TaskStatus> {
        find_user_cancellation(&self.calls, &self.tag, &self.task).map(|change| &change.status)
    }

    /// Returns the reason if the agent blocked the task or the user cancelled it.
    pub fn find_block_reason(&self, current: &Queue) -> Option<String> {
        let task = current.get_task(&self.tag, &self.task).ok()?;
        let reason = || current.parse_record(task).ok()?.get_reason();
        if self.get_cancelled_status() == Some(&task.status) {
            return Some(reason().unwrap_or_else(|| format!("the user set it to {}", task.status)));
        }
        (task.status == TaskStatus::Blocked).then(|| reason().unwrap_or_default())
    }

    pub fn find_no_change_reason(&self) -> Option<&String> {
        self.calls.iter().rev().find_map(|call| match call {
            QueueCall::NoChange { reason, .. } => Some(reason),
            _ => None,
        })
    }

    /// Returns a verified cycle's outcome, with the reason given for it.
    pub fn determine_outcome(&self, current: &Queue) -> (Outcome, Option<String>) {
        match (self.find_block_reason(current), self.find_no_change_reason()) {
            (Some(reason), _)
                if self
                    .get_cancelled_status()
                    .is_some_and(|status| *status != TaskStatus::Blocked) =>
            {
                (Outcome::Cancelled, Some(reason))
            }
            (Some(reason), _) => (Outcome::Blocked, Some(reason)),
            (None, Some(reason)) => (Outcome::NoChange, Some(reason.clone())),
            (None, None) => (Outcome::Done, None),
        }
    }
}

fn iter_user_changes(calls: &[QueueCall]) -> impl DoubleEndedIterator<Item = &StatusChange> {
    calls.iter().filter_map(|call| match call {
        QueueCall::SetStatus { by: Caller::User, change } => Some(change),
        _ => None,
    })
}

/// Returns the user's latest status change to `task` if it cancels, defers or blocks the task.
pub fn find_user_cancellation<'c>(
    calls: &'c [QueueCall],
    tag: &str,
    task: &TaskId,
) -> Option<&'c StatusChange> {
    let latest =
        iter_user_changes(calls).rfind(|change| change.tag == tag && change.task == *task)?;
    (!latest.status.is_schedulable() && latest.status != TaskStatus::Done).then_some(latest)
}
