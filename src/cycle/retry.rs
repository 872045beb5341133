//! Passes what `tasks retry` or `undo` stored for a task to its next cycle.

use anyhow::Result;
use minijinja::context;

use super::context::RunContext;
use super::spec::{CycleOrigin, CycleSpec};
use crate::events::EventSink;
use crate::prompts;
use crate::workspace::{RetryRequest, Snapshots, TaskRecord, Workspace};

/// Applies the requested branch, if any, and returns the handover with the failure and the note.
pub fn prepare_retry(
    spec: &CycleSpec,
    workspace: &mut Workspace,
    context: &RunContext,
    snapshots: &Snapshots,
    events: &dyn EventSink,
) -> Result<String> {
    let Some(RetryRequest { failure, note, branch, is_reverted }) =
        load_record(spec, workspace, context)?.retry
    else {
        return Ok(snapshots.handover.clone());
    };
    let mut is_applied = true;
    if let Some(branch) = &branch
        && (matches!(spec.origin, CycleOrigin::New(_)) || *workspace.get_tree() == snapshots.tree)
    {
        let result = workspace.get_git().and_then(|git| git.apply_branch(branch));
        workspace.invalidate_tree();
        is_applied = result.is_ok();
        match result {
            Ok(()) => events.note(format!("the work on the branch {branch} has been applied"))?,
            Err(error) => events.warn(format!("the saved work is not applied: {error}"))?,
        }
    }
    let prompt = snapshots.handover.trim_end().to_owned();
    prompts::RETRY.render(context! { prompt, failure, note, branch, is_applied, is_reverted })
}

pub fn load_retry_note(
    spec: &CycleSpec,
    workspace: &Workspace,
    context: &RunContext,
) -> Result<Option<String>> {
    Ok(load_record(spec, workspace, context)?.retry.and_then(|retry| retry.note))
}

pub fn clear_retry(spec: &CycleSpec, workspace: &Workspace, context: &RunContext) -> Result<()> {
    load_record(spec, workspace, context)?.clear_retry()
}

fn load_record(
    spec: &CycleSpec,
    workspace: &Workspace,
    context: &RunContext,
) -> Result<TaskRecord> {
    TaskRecord::load(context.get_runs_directory()?, &workspace.tag_context.tag_name, &spec.task)
}
