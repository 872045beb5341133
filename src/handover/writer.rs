//! Writes the handover for a task, from the project's template.

use std::path::{Path, PathBuf};

use anyhow::Result;
use minijinja::{Value, context};
use serde::Serialize;

use super::markdown::escape_markdown;
use super::prd_path::{find_prd_path, read_requirements};
use super::{Handover, Marker};
use crate::error::{HintExt, make_user_error};
use crate::files::{self, STATE_DIR};
use crate::prompts::{self, Template};
use crate::tasks::{NextTask, Queue, Scores, Tag, Task, TaskId};
use crate::{limits, secrets, text};

/// The heading that follows the task's text in the built-in template.
pub const RULES_HEADING: &str = "## Rules";

pub struct HandoverWriter<'a> {
    pub root: &'a Path,
    pub path: &'a Path,
    pub queue: &'a Queue,
    pub tag: &'a Tag,
    pub scores: &'a Scores,
    pub check: Option<String>,
}

#[derive(Serialize)]
pub struct SyncResult {
    pub task: TaskId,
    pub changed: bool,
    #[serde(rename = "kept")]
    pub backup_path: Option<PathBuf>,
}

impl SyncResult {
    pub fn format_summary(&self, root: &Path) -> String {
        let subject = if self.task == TaskId::NONE {
            "states that no task is ready".into()
        } else {
            format!("is for task {}", self.task)
        };
        let action = if self.changed {
            "wrote the handover, which"
        } else {
            "the handover is unchanged, and"
        };
        let backup = self.backup_path.as_ref().map(|path| files::format_relative_path(root, path));
        let backup = backup.map(|path| format!("; backup: {path}")).unwrap_or_default();
        format!("{action} {subject}{backup}")
    }
}

impl HandoverWriter<'_> {
    pub fn get_template_path(root: &Path) -> PathBuf {
        root.join(STATE_DIR).join("handover-template.md")
    }

    /// If `notes` is `None`, reuses the notes of the previous handover.
    pub fn write(&self, task: Option<&Task>, notes: Option<&str>) -> Result<SyncResult> {
        // Ignore read errors: `sync` is the fix for an unreadable handover, and backs it up below.
        let old = Handover::read(self.path).ok().flatten();
        let (old_notes, old) =
            (old.as_ref().and_then(Handover::extract_notes), old.map(|old| old.text));
        let text = self.render(task, notes.or(old_notes.as_deref()).unwrap_or_default())?;
        let (changed, mut backup_path) = (old.as_ref() != Some(&text), None);
        if changed {
            backup_path = files::create_backup(self.root, self.path)?;
            files::write_atomic(self.path, &[&text])?;
        }
        Ok(SyncResult { task: get_marker_id(task), changed, backup_path })
    }

    pub fn render(&self, task: Option<&Task>, notes: &str) -> Result<String> {
        let path = Self::get_template_path(self.root);
        let name = files::format_relative_path(self.root, &path);
        let custom_source = files::read_text(&path, limits::MAX_PROMPT_FILE_BYTES)?;
        let template = custom_source
            .as_deref()
            .map_or(prompts::HANDOVER, |source| Template { name: &name, source });
        let hint = format!("fix {name}, or delete it to use the built-in template");
        let text = template.render(self.build_context(task, notes)?).with_hint(&hint)?;
        let text = secrets::redact(&text).into_owned();
        match Marker::parse(&text) {
            Ok(marker) if marker.task == get_marker_id(task) => Ok(text),
            _ => Err(make_user_error(
                format!("{name} must render exactly one `# Task ID: {{{{ id }}}}` line"),
                hint,
            )),
        }
    }

    /// Returns the section of the built-in handover that has the text of `task`.
    pub fn render_task_section(&self, task: &Task) -> Result<String> {
        let writer = HandoverWriter { check: None, ..*self };
        let text = prompts::HANDOVER.render(writer.build_context(Some(task), "")?)?;
        let start = text.find("\n## ").unwrap_or(0);
        let end = text.rfind(RULES_HEADING).unwrap_or(text.len());
        Ok(secrets::redact(text[start..end].trim()).into_owned())
    }

    fn build_context(&self, task: Option<&Task>, notes: &str) -> Result<Value> {
        let blocked_by = match task.map_or_else(|| self.tag.select_next_task(), NextTask::Ready) {
            NextTask::Blocked(reasons) => text::collapse_whitespace(&text::format_list(reasons)),
            _ => String::new(),
        };
        Ok(context! {
            id => get_marker_id(task).to_string(),
            tag => text::collapse_whitespace(&self.tag.name),
            task => task.map(|task| self.build_task_context(task)).transpose()?,
            blocked_by,
            prd => find_prd_path(self.root).map(|path| text::collapse_whitespace(&files::format_relative_path(self.root, &path))).unwrap_or_default(),
            notes => escape_markdown(notes),
            check => self.check.as_deref().map(prompts::wrap_in_code_fence).unwrap_or_default(),
        })
    }

    fn build_task_context(&self, task: &Task) -> Result<Value> {
        let record = self.queue.parse_record(task)?;
        let field = |key| escape_markdown(&record.get_text(key).unwrap_or_default());
        let subtasks = record.iter_subtasks().map(|subtask| {
            context! {
                title => subtask.get_line("title"),
                status => text::collapse_whitespace(subtask.get_status().as_str()),
                description => subtask.get_line("description"),
                details => escape_markdown(&subtask.get_text("details").unwrap_or_default()),
                test_strategy => escape_markdown(&subtask.get_text("testStrategy").unwrap_or_default()),
            }
        });
        Ok(context! {
            id => task.id.to_string(),
            title => text::collapse_whitespace(&task.title),
            priority => record.get_line("priority"),
            complexity => self.scores.get_score(task).map(|score| score.to_string()).unwrap_or_default(),
            dependencies => task.dependencies.iter().map(TaskId::to_string).collect::<Vec<_>>(),
            description => field("description"),
            details => field("details"),
            test_strategy => field("testStrategy"),
            acceptance => record.get_acceptance().as_deref().map(prompts::wrap_in_code_fence).unwrap_or_default(),
            requirements => read_requirements(self.root).format_cited(&record.join_texts(), escape_markdown),
            subtasks => subtasks.collect::<Vec<_>>(),
        })
    }
}

fn get_marker_id(task: Option<&Task>) -> TaskId {
    task.map_or(TaskId::NONE, |task| task.id.clone())
}
