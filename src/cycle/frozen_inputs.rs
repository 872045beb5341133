//! Keeps what judges a cycle independent of its agent: the frozen files and the task's record.

use anyhow::Result;

use super::lifecycle::Cycle;
use super::task_text::TaskText;
use crate::events::{Event, EventSink};
use crate::tasks::TaskStatus;
use crate::verify::Violation;

impl Cycle<'_, '_> {
    pub fn restore_frozen_files(&self) -> Result<()> {
        let messages = self.frozen_files.restore(&self.worker.workspace.project.root)?;
        messages.into_iter().try_for_each(|message| self.events.warn(message))
    }

    /// Call this after the gates, so that it includes the user's edits during the checks.
    pub fn list_task_violations(&mut self) -> Result<Vec<Violation>> {
        let (workspace, audit) = (&self.worker.workspace, &mut self.verifier.audit);
        let lock = workspace.project.store().lock()?;
        let new_calls = audit.read_new_calls()?;
        drop(lock);
        for call in new_calls {
            self.events.emit(Event::QueueCalled(call))?;
        }
        let queue = &workspace.tag_context.queue;
        // `QueueGate` reports a removed task.
        let Ok(task) = queue.get_task(&audit.tag, &audit.task) else { return Ok(Vec::new()) };
        if audit.find_block_reason(queue).is_some() {
            return Ok(Vec::new());
        }
        let mut violations = Vec::from_iter(TaskText { workspace, audit }.find_edit_violation()?);
        for subtask in queue.list_subtasks(task)? {
            if queue.parse_entry_record(&subtask)?.get_status() == TaskStatus::Blocked {
                violations.push(Violation::BlockedSubtask(subtask.id));
            }
        }
        Ok(violations)
    }

    /// Call this once the agent has received `Violation::TaskEdited`.
    pub fn record_task_edit(&mut self) -> Result<()> {
        let task_text = TaskText { workspace: &self.worker.workspace, audit: &self.verifier.audit };
        let prompt = task_text.append_to_handover(&self.verifier.snapshots.handover)?;
        self.conversation.set_initial_prompt(prompt);
        task_text.record_as_received()
    }
}
