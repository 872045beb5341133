//! Non-destructive repairs that need no agent: `doctor --fix`, and the handover refresh.

use anyhow::Result;

use super::scaffold::{ReplacePolicy, Scaffold};
use crate::config::{BackendName, Project};
use crate::handover::Handover;
use crate::journal::ActiveRun;
use crate::process::CURSOR_KEY_VARIABLE;
use crate::prompts;
use crate::tasks::TaskId;
use crate::workspace::{OpenCycle, TagContext};

/// Creates missing workflow files, and returns a description of each change.
pub fn repair_project(project: &Project) -> Result<Vec<String>> {
    // Without a queue the directory may not be a project. `doctor` reports that error.
    if TagContext::load(project).is_err() {
        return Ok(Vec::new());
    }
    let mut scaffold = Scaffold::new(project, ReplacePolicy::Nothing)?;
    scaffold.add_file_if_missing(project.settings.update_handover.clone(), prompts::UPDATE);
    scaffold.add_file_if_missing(project.settings.ai_context.clone(), prompts::AI_CONTEXT);
    let env_file = project.root.join(".env");
    let is_key_missing = project.settings.agent == BackendName::Cursor
        && std::env::var_os(CURSOR_KEY_VARIABLE).is_none();
    if is_key_missing && !env_file.exists() {
        scaffold.add_ignore_entries()?;
        scaffold.add_file_if_missing(env_file, &format!("{CURSOR_KEY_VARIABLE}=\n"));
    }
    scaffold.write_files()?;
    let written = scaffold.operations.iter().map(|step| format!("wrote {}", step.path));
    Ok(written.chain(refresh_handover(project)?).collect())
}

/// Rewrites the handover only if `run` would reject it, because it may contain agent notes.
pub fn refresh_handover(project: &Project) -> Result<Option<String>> {
    let context = TagContext::load(project)?;
    let tag = context.get_tag()?;
    let next = tag.select_next_task().task();
    let marker = Handover::read(&project.settings.current_handover)
        .ok()
        .flatten()
        .and_then(|handover| handover.parse_marker().ok());
    let is_usable = marker.is_some_and(|marker| {
        let is_same_tag = marker.tag.is_none_or(|marker_tag| marker_tag == tag.name);
        is_same_tag
            && (tag.get_ready_task(&marker.task).is_ok()
                || (marker.task == TaskId::NONE && next.is_none()))
    });
    // An unverified cycle's handover is preserved until the user selects a recovery flag.
    if is_usable
        || ActiveRun::find(&project.root)?.is_some()
        || OpenCycle::find(&project.root, &tag.name)?.is_some()
    {
        return Ok(None);
    }
    Ok(Some(
        context.create_handover_writer(project)?.write(next, None)?.format_summary(&project.root),
    ))
}
