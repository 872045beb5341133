//! Sends a message of a cycle, and tells its conversation what the agent has changed.

use std::fs;
use std::sync::Arc;

use anyhow::Result;

use super::error::CycleError;
use super::lifecycle::Cycle;
use crate::agent::conversation::{Message, WorkState};
use crate::config::Project;
use crate::events::{EventSink, Purpose};
use crate::process::platform;
use crate::verify::find_user_cancellation;
use crate::workspace::Baseline;
use crate::{secrets, text};

const MAX_LISTED_FILES: usize = 200;
const MAX_SUMMARY_CHARS: usize = 600;

/// Differs after a write to the queue, the handover or the context file, and after a CLI call.
#[derive(PartialEq)]
struct WorkflowVersion {
    files: [Option<(u64, (i64, i64))>; 3],
    call_count: usize,
}

impl WorkflowVersion {
    fn read(project: &Project, baseline: &Baseline) -> Result<Self> {
        let (settings, queue_path) = (&project.settings, project.store().get_queue_path());
        let files = [&queue_path, &settings.current_handover, &settings.ai_context].map(|path| {
            fs::metadata(path).ok().map(|file| (file.len(), platform::get_change_time(&file)))
        });
        Ok(Self { files, call_count: baseline.read_calls()?.len() })
    }
}

impl Cycle<'_, '_> {
    /// Adds the user's new notes, and continues a turn that `note --now` interrupts. Fails with
    /// `CycleError::Cancelled` once the user has cancelled, deferred or blocked the task.
    pub fn send_message(&mut self, message: Message) -> Result<(), CycleError> {
        let (purpose, mut pending) = (message.purpose, Some(message));
        while let Some(message) = pending {
            let is_cancelled = self.create_cancellation_check();
            if is_cancelled() {
                return Err(CycleError::Cancelled);
            }
            self.attach_new_notes()?;
            let notes = self.notes.clone();
            self.conversation.preemption_check =
                Some(Arc::new(move || is_cancelled() || notes.has_unread_immediate_note()));
            self.run_turn(message)?;
            pending = self.conversation.preempted_message.take();
        }
        if matches!(purpose, Purpose::Implement | Purpose::Escalation) {
            let reply = text::collapse_whitespace(&secrets::redact(&self.conversation.final_text));
            self.report.summary =
                (!reply.is_empty()).then(|| text::truncate_line(&reply, MAX_SUMMARY_CHARS));
            self.verifier.audit.baseline.save_summary(self.report.summary.as_deref())?;
        }
        Ok(())
    }

    /// An unreadable call log cancels nothing here, since `QueueGate` reports it.
    fn create_cancellation_check(&self) -> impl Fn() -> bool + Send + Sync + use<> {
        let audit = &self.verifier.audit;
        let (baseline, tag, task) = (audit.baseline.clone(), audit.tag.clone(), audit.task.clone());
        move || {
            let calls = baseline.read_calls().unwrap_or_default();
            find_user_cancellation(&calls, &tag, &task).is_some()
        }
    }

    fn attach_new_notes(&mut self) -> Result<()> {
        for note in self.notes.read_new_notes()? {
            self.events.note(format!("the user's note: {}", text::truncate_line(&note, 200)))?;
            let earlier = self.conversation.note.take().map(|earlier| earlier + "\n\n");
            self.conversation.note = Some(earlier.unwrap_or_default() + &note);
        }
        Ok(())
    }

    fn run_turn(&mut self, message: Message) -> Result<(), CycleError> {
        let (workspace, verifier) = (&mut self.worker.workspace, &self.verifier);
        let (project, baseline) = (workspace.project, &verifier.audit.baseline);
        let version = WorkflowVersion::read(project, baseline)?;
        let earlier_tree = (message.purpose != Purpose::Implement).then(|| workspace.take_tree());
        workspace.invalidate_tree();
        let mut inspect_work = || -> Result<WorkState> {
            let (tree, start_tree) = (workspace.take_tree(), &verifier.snapshots.tree);
            let changes = tree.list_changes_since(start_tree);
            let lines = changes.iter().take(MAX_LISTED_FILES).map(|change| {
                format!("{} {}", change.kind, text::collapse_whitespace(&change.path))
            });
            Ok(WorkState {
                has_new_changes: tree != *earlier_tree.as_ref().unwrap_or(start_tree)
                    || WorkflowVersion::read(project, baseline)? != version,
                changed_files: lines.collect(),
            })
        };
        let client = &mut self.worker.client;
        let result = self.conversation.send_with_inspector(client, message, &mut inspect_work);
        let restored = self.env_files.restore_values(workspace, &self.events);
        result?;
        restored?;
        Ok(self.restore_frozen_files()?)
    }
}
