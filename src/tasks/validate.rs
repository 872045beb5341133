//! Diagnostics for a tag that parses, but has invalid dependencies, statuses or titles.

use serde::Serialize;

use super::{Queue, Tag, Task, TaskStatus};
use crate::error::UserError;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// At least one task can never become ready.
    Error,
    Warning,
}

#[derive(Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub tag: String,
    #[serde(flatten)]
    pub error: UserError,
}

impl Diagnostic {
    pub fn from_error(tag: &str, error: &anyhow::Error) -> Self {
        Self { severity: Severity::Error, tag: tag.into(), error: UserError::from_chain(error) }
    }
}

impl Queue {
    pub fn validate_tag(&self, name: &str) -> Vec<Diagnostic> {
        self.get_tag(name).map_or_else(
            |error| vec![Diagnostic::from_error(name, &error)],
            |tag| collect_diagnostics(self, tag),
        )
    }

    /// Returns a message if the status of `task` contradicts the statuses of its subtasks.
    fn find_subtask_mismatch(&self, task: &Task) -> Option<String> {
        let subtasks = self.list_subtasks(task).ok().filter(|subtasks| !subtasks.is_empty())?;
        let open = subtasks.iter().filter(|subtask| {
            self.parse_entry_record(subtask).is_ok_and(|record| record.get_status().is_open())
        });
        let (id, open_ids) = (&task.id, crate::text::format_list(open.map(|subtask| &subtask.id)));
        match (&task.status, open_ids.is_empty()) {
            (TaskStatus::Done, false) => {
                Some(format!("task {id} is done, but has open subtasks: {open_ids}"))
            }
            (TaskStatus::Pending, true) => {
                Some(format!("task {id} is pending, but all its subtasks are done"))
            }
            _ => None,
        }
    }
}

fn collect_diagnostics(queue: &Queue, tag: &Tag) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    let mut add = |severity, message, hint: &str| {
        let error = UserError { message, hint: Some(hint.into()) };
        diagnostics.push(Diagnostic { severity, tag: tag.name.clone(), error });
    };
    let remove_hint = "remove a dependency with `cyclopsctl tasks remove-dep ID --on OTHER`";
    let cycles = tag.find_dependency_cycles();
    for message in cycles.into_iter().chain(tag.list_unsatisfiable_dependencies()) {
        add(Severity::Error, message, remove_hint);
    }
    for task in tag.tasks() {
        let id = &task.id;
        if let TaskStatus::Other(status) = &task.status {
            let message =
                format!("task {id} has the unknown status {status:?}, so it is never ready");
            add(
                Severity::Warning,
                message,
                "set a known status with `cyclopsctl tasks set-status`",
            );
        }
        if let Some(message) = queue.find_subtask_mismatch(task) {
            let hint = "set the task's or the subtasks' status with `cyclopsctl tasks set-status`";
            add(Severity::Warning, message, hint);
        }
        if task.title.trim().is_empty() {
            let hint = "set a title with `cyclopsctl tasks edit ID --title TEXT`";
            add(Severity::Warning, format!("task {id} has no title"), hint);
        }
        // For a schedulable task, a missing dependency is already reported above as an error.
        let unchecked = task.dependencies.iter().filter(|_| !task.status.is_schedulable());
        for missing in unchecked.filter(|id| tag.resolve_dependency(id).is_none()) {
            let message = format!("task {id} depends on {missing}, which does not exist");
            add(Severity::Warning, message, remove_hint);
        }
    }
    diagnostics
}
