//! The gates on the queue, the context file, the handover and the project's files.

use std::path::Path;

use anyhow::{Result, bail};

use super::check_gate::CheckGate;
use super::queue_audit::QueueAudit;
use super::rules;
use super::verifier::{Gate, Inspection, Verifier};
use super::violation::Violation;
use crate::config::Project;
use crate::events::Event;
use crate::handover::Handover;
use crate::workspace::{OpenCycle, TagContext, read_handover};
use crate::{files, limits, secrets};

/// These must pass before the update prompt is sent.
pub const IMPLEMENTATION_GATES: &[&dyn Gate] = &[&QueueGate, &ContextGate, &CheckGate];
pub const UPDATE_GATES: &[&dyn Gate] = &[&QueueGate, &ContextGate, &UpdateGate];
pub const FINAL_GATES: &[&dyn Gate] = &[&QueueGate, &ContextGate, &UpdateGate, &CheckGate];

/// Rejects direct edits to the queue. It runs first, because it also reloads the queue and the audit.
pub struct QueueGate;

impl Gate for QueueGate {
    fn inspect(
        &self,
        verifier: &mut Verifier,
        inspection: &mut Inspection,
    ) -> Result<Vec<Violation>> {
        let (audit, project) = (&mut verifier.audit, inspection.workspace.project);
        let tag_context = &mut inspection.workspace.tag_context;
        if !audit.baseline.exists() {
            bail!(
                "{}/runs was deleted during the cycle, as by `git clean -x`; this cycle's journal is recreated, and the earlier queue is {}",
                files::STATE_DIR,
                project.format_path(&audit.baseline.get_queue_path())
            );
        }
        let lock = project.store().lock()?;
        let reloaded = tag_context.queue.refresh().and_then(|()| tag_context.get_tag().map(drop));
        let new_calls = audit.read_new_calls()?;
        drop(lock);
        new_calls
            .into_iter()
            .try_for_each(|call| inspection.events.emit(Event::QueueCalled(call)))?;
        Ok(Vec::from_iter(match reloaded {
            Ok(()) => audit.find_edit_violation(project, &tag_context.queue),
            Err(error) => Some(audit.make_edit_violation(project, error.to_string())),
        }))
    }
}

/// Rejects the loss of the context file's contents.
struct ContextGate;

impl Gate for ContextGate {
    fn inspect(
        &self,
        verifier: &mut Verifier,
        inspection: &mut Inspection,
    ) -> Result<Vec<Violation>> {
        let (project, before) =
            (inspection.workspace.project, verifier.snapshots.ai_context.as_deref());
        Ok(Vec::from_iter(find_context_loss(project, &project.settings.ai_context, before)))
    }
}

fn find_context_loss(project: &Project, path: &Path, before: Option<&str>) -> Option<Violation> {
    let before = before?;
    let after =
        files::read_text(path, limits::MAX_PROMPT_FILE_BYTES).unwrap_or(Some(String::new()));
    let loss = rules::detect_context_loss(before, after.as_deref())?;
    Some(Violation::ContextLost(format!("{} {loss}", project.format_path(path))))
}

/// Requires the task's final status and a handover for another task.
struct UpdateGate;

impl Gate for UpdateGate {
    fn inspect(
        &self,
        verifier: &mut Verifier,
        inspection: &mut Inspection,
    ) -> Result<Vec<Violation>> {
        let Inspection { workspace, events, log_directory, cycle_number, .. } = inspection;
        let handover = read_handover(workspace.project);
        events.emit(Event::HandoverCompared {
            before: verifier.snapshots.to_handover().to_snapshot(),
            after: handover.as_ref().map(Handover::to_snapshot).unwrap_or_default(),
        })?;
        let violations =
            verifier.audit.list_update_violations(&workspace.tag_context.queue, &handover)?;
        if !violations.is_empty() {
            let after = handover.as_ref().map_or("", |handover| &handover.text);
            let get_path =
                |suffix| log_directory.join(format!("handover-{cycle_number}-{suffix}.md"));
            for (suffix, text) in [("before", &*verifier.snapshots.handover), ("after", after)] {
                files::write_atomic(&get_path(suffix), &[&secrets::redact(text)])?;
            }
            let pattern = workspace.project.format_path(&get_path("*"));
            events.note(format!("the handover before and after is in {pattern}"))?;
        }
        Ok(violations)
    }
}

/// Returns the violations of `UPDATE_GATES` for `open`, without writing a file or an event.
pub fn list_update_violations(
    project: &Project,
    TagContext { queue, tag_name, .. }: &TagContext,
    OpenCycle { info, baseline, .. }: &OpenCycle,
) -> Result<Vec<Violation>> {
    let mut audit = QueueAudit::new(tag_name, info, baseline.clone(), baseline.load_queue()?);
    audit.read_new_calls()?;
    let context_path =
        project.root.join(info.ai_context.as_ref().unwrap_or(&project.settings.ai_context));
    let context_before = baseline.load_snapshots()?.ai_context;
    let mut violations = Vec::from_iter(audit.find_edit_violation(project, queue));
    violations.extend(find_context_loss(project, &context_path, context_before.as_deref()));
    violations.extend(audit.list_update_violations(queue, &read_handover(project))?);
    Ok(violations)
}
