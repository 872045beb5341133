//! Loads the queue and the prompt files of a project.

use std::path::Path;

use anyhow::Result;

use super::baseline::Baseline;
use crate::config::Project;
use crate::error::{UserError, make_user_error};
use crate::handover::{Handover, HandoverWriter};
use crate::tasks::{Queue, Scores, Tag};
use crate::{files, limits, text};

pub fn load_required_prompt(
    project: &Project,
    path: &Path,
    description: &str,
    hint: &str,
) -> Result<String> {
    let state = match files::read_text(path, limits::MAX_PROMPT_FILE_BYTES)? {
        Some(prompt) if !prompt.trim().is_empty() => return Ok(prompt),
        Some(_) => "is empty",
        None => "does not exist",
    };
    Err(make_user_error(format!("{description}, {}, {state}", project.format_path(path)), hint))
}

/// The error is a predicate that completes "the handover ...".
pub fn read_handover(project: &Project) -> Result<Handover, String> {
    Handover::read(&project.settings.current_handover)
        .map_err(|error| format!("is unusable: {error}"))?
        .ok_or_else(|| "does not exist".into())
}

pub fn load_ai_context(project: &Project) -> Result<Option<String>> {
    let path = &project.settings.ai_context;
    if project.settings.require_ai_context {
        let hint = "write it, or have `cyclopsctl doctor --fix` start one";
        return load_required_prompt(project, path, "the required context file", hint).map(Some);
    }
    files::read_text(path, limits::MAX_PROMPT_FILE_BYTES)
}

/// The queue, with the tag that a command operates on and its scores.
pub struct TagContext {
    pub queue: Queue,
    pub tag_name: String,
    pub scores: Scores,
}

impl TagContext {
    pub fn load(project: &Project) -> Result<Self> {
        let queue = project.store().load().map_err(|error| {
            match Baseline::list_all(&project.root).next() {
                Some(baseline) => {
                    let copy = project.format_path(&baseline.get_queue_path());
                    make_user_error(
                        UserError::from_chain(&error).message,
                        format!(
                            "repair it, or restore {copy}, the queue at the start of the last cycle"
                        ),
                    )
                }
                None => error,
            }
        })?;
        let tag_name = project.resolve_tag_name(&queue)?;
        queue.get_tag(&tag_name)?;
        Ok(Self { scores: project.load_scores(&tag_name)?, queue, tag_name })
    }

    pub fn get_tag(&self) -> Result<&Tag> {
        self.queue.get_tag(&self.tag_name)
    }

    pub fn ensure_acyclic(&self, project: &Project) -> Result<()> {
        let cycles = self.get_tag()?.find_dependency_cycles();
        if cycles.is_empty() {
            return Ok(());
        }
        let hint = format!(
            "remove one of those dependencies in {}",
            project.format_path(&project.store().get_queue_path())
        );
        Err(make_user_error(text::format_list(cycles), hint))
    }

    pub fn create_handover_writer<'a>(
        &'a self,
        project: &'a Project,
    ) -> Result<HandoverWriter<'a>> {
        Ok(HandoverWriter {
            root: &project.root,
            path: &project.settings.current_handover,
            queue: &self.queue,
            tag: self.get_tag()?,
            scores: &self.scores,
            check: project.settings.get_check_command(),
        })
    }
}
