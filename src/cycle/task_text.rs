//! Gives the agent the task's text in the queue, at the start and after the user has edited it.

use anyhow::Result;
use minijinja::context;

use crate::events::CycleInfo;
use crate::handover::{HandoverWriter, RULES_HEADING};
use crate::verify::{QueueAudit, Violation};
use crate::workspace::Workspace;
use crate::{prompts, text};

/// The baseline's file with the digest of the text that the agent has received.
const DIGEST_FILE: &str = "task-text.sha256";

/// Reads the baseline's queue, which has the user's edits but not the agent's.
pub struct TaskText<'a, 'p> {
    pub workspace: &'a Workspace<'p>,
    pub audit: &'a QueueAudit,
}

impl TaskText<'_, '_> {
    /// Returns `handover`, followed by the task's text unless it contains exactly that.
    pub fn append_to_handover(&self, handover: &str) -> Result<String> {
        let task = self.render_section()?;
        let expected = text::collapse_whitespace(&format!("{task} {RULES_HEADING}"));
        if text::collapse_whitespace(handover).contains(&expected) {
            return Ok(handover.into());
        }
        prompts::CURRENT_TASK.render(context! { handover => handover.trim_end(), task })
    }

    /// The agent of a resumed cycle may have received an earlier text, whose digest is retained.
    pub fn record_at_start(&self, cycle: &CycleInfo) -> Result<()> {
        if cycle.progress.has_initial_prompt { Ok(()) } else { self.record_as_received() }
    }

    pub fn record_as_received(&self) -> Result<()> {
        self.audit.baseline.write_file(DIGEST_FILE, &self.compute_digest()?)
    }

    pub fn find_edit_violation(&self) -> Result<Option<Violation>> {
        match self.audit.baseline.read_file(DIGEST_FILE)? {
            Some(digest) if digest != self.compute_digest()? => {
                Ok(Some(Violation::TaskEdited(self.render_section()?)))
            }
            _ => Ok(None),
        }
    }

    fn render_section(&self) -> Result<String> {
        let (Workspace { project, tag_context, .. }, audit) = (self.workspace, self.audit);
        let writer = HandoverWriter {
            root: &project.root,
            path: &project.settings.current_handover,
            queue: &audit.before,
            tag: audit.before.get_tag(&audit.tag)?,
            scores: &tag_context.scores,
            check: None,
        };
        writer.render_task_section(audit.before.get_task(&audit.tag, &audit.task)?)
    }

    fn compute_digest(&self) -> Result<String> {
        let QueueAudit { before, tag, task, .. } = self.audit;
        let record = before.parse_record(before.get_task(tag, task)?)?;
        let subtask_texts = record.iter_subtasks().map(|subtask| subtask.list_texts());
        let texts: Vec<_> = subtask_texts.chain([record.list_texts()]).collect();
        Ok(text::hash_sha256(serde_json::to_string(&texts)?))
    }
}
