//! A change to one tag, and its validation.
//!
//! A change contains only the modified values, so it also applies to a cycle's queue snapshot.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Queue, Score, Tag, TaskId, TaskStatus};
use crate::error::make_user_error;
use crate::text;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StatusChange {
    pub tag: String,
    pub task: TaskId,
    pub status: TaskStatus,
    pub reason: Option<String>,
}

pub struct QueueChange {
    pub tag: String,
    pub edit: Edit,
}

/// Only the edits that are forwarded to a running task can be serialized.
#[derive(Clone, Serialize, Deserialize)]
pub enum Edit {
    /// `ids` may include subtask ids.
    SetStatus {
        ids: Vec<TaskId>,
        status: TaskStatus,
        reason: Option<String>,
    },
    #[serde(skip)]
    Add(super::NewTask),
    /// Creates the tag if it is new.
    #[serde(skip)]
    Import(super::TagImport),
    #[serde(skip)]
    AddTag,
    SetFields {
        task: TaskId,
        fields: Fields,
    },
    #[serde(skip)]
    AddDependencies {
        task: TaskId,
        on: Vec<TaskId>,
    },
    #[serde(skip)]
    RemoveDependencies {
        task: TaskId,
        on: Vec<TaskId>,
    },
    #[serde(skip)]
    Remove {
        tasks: Vec<TaskId>,
        dependents: Dependents,
    },
}

/// How `Edit::Remove` handles tasks that depend on the removed tasks.
#[derive(Clone, Copy, PartialEq)]
pub enum Dependents {
    Reject,
    Detach,
}

/// New field values. `None` leaves a field unchanged.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fields {
    pub title: Option<String>,
    pub description: Option<String>,
    pub details: Option<String>,
    pub test_strategy: Option<String>,
    pub priority: Option<String>,
    pub complexity: Option<Score>,
    pub acceptance: Option<String>,
}

impl From<StatusChange> for QueueChange {
    fn from(StatusChange { tag, task, status, reason }: StatusChange) -> Self {
        Self { tag, edit: Edit::SetStatus { ids: vec![task], status, reason } }
    }
}

impl QueueChange {
    /// Returns the ids of the modified or added tasks and subtasks.
    pub fn list_task_ids(&self) -> Vec<&TaskId> {
        match &self.edit {
            Edit::SetStatus { ids, .. } | Edit::Remove { tasks: ids, .. } => ids.iter().collect(),
            Edit::Add(task) => vec![&task.id],
            Edit::Import(import) => import.list_task_ids().collect(),
            Edit::AddTag => Vec::new(),
            Edit::SetFields { task, .. }
            | Edit::AddDependencies { task, .. }
            | Edit::RemoveDependencies { task, .. } => vec![task],
        }
    }

    /// Returns one entry per task whose status `Edit::SetStatus` or `Edit::Import` sets.
    pub fn to_status_changes(&self) -> Vec<StatusChange> {
        if let Edit::Import(import) = &self.edit {
            let changes = import.updates.iter().filter_map(|update| {
                let (task, status) = (update.id.clone(), update.new_status.clone()?);
                Some(StatusChange { tag: self.tag.clone(), task, status, reason: None })
            });
            return changes.collect();
        }
        let Edit::SetStatus { ids, status, reason } = &self.edit else { return Vec::new() };
        let change = |task: &TaskId| StatusChange {
            tag: self.tag.clone(),
            task: task.clone(),
            status: status.clone(),
            reason: reason.clone(),
        };
        ids.iter().map(change).collect()
    }

    /// Rejects a change with an unknown or duplicate id or tag, or an unsatisfiable dependency.
    pub fn validate(&self, queue: &Queue) -> Result<()> {
        let tag = &self.tag;
        let ensure_tasks_exist =
            |ids: &[TaskId]| ids.iter().try_for_each(|id| queue.get_task(tag, id).map(drop));
        match &self.edit {
            Edit::SetStatus { ids, .. } => {
                ids.iter().try_for_each(|id| queue.get_entry(tag, id).map(drop))
            }
            Edit::Add(task) => {
                queue.get_tag(tag)?;
                ensure_tasks_exist(&task.dependencies)?;
                queue.ensure_ids_unused(tag, self.list_task_ids())
            }
            Edit::Import(_) if queue.find_tag(tag).is_none() => queue.ensure_tag_unused(tag),
            Edit::Import(import) => queue.ensure_ids_unused(tag, import.list_added_ids()),
            Edit::AddTag => queue.ensure_tag_unused(tag),
            Edit::SetFields { task, .. } => queue.get_task(tag, task).map(drop),
            Edit::AddDependencies { task, on } => {
                queue.get_task(tag, task)?;
                ensure_tasks_exist(on)?;
                ensure_acyclic(queue.get_tag(tag)?, task, on)
            }
            Edit::RemoveDependencies { task, on } => {
                let dependencies = &queue.get_task(tag, task)?.dependencies;
                on.iter().find(|id| !dependencies.contains(id)).map_or(Ok(()), |id| {
                    Err(make_user_error(
                        format!("task {task} does not depend on {id}"),
                        format!("`cyclopsctl tasks show {task}` lists its dependencies"),
                    ))
                })
            }
            Edit::Remove { tasks, dependents } => {
                ensure_tasks_exist(tasks)?;
                let removed = BTreeSet::from_iter(tasks);
                let remaining = queue.get_tag(tag)?.list_dependents(&removed);
                let ids = text::format_list(remaining.map(|task| &task.id));
                if ids.is_empty() || *dependents == Dependents::Detach {
                    return Ok(());
                }
                Err(make_user_error(
                    format!("other tasks depend on {}: {ids}", text::format_list(tasks)),
                    "remove the dependent tasks too, or pass `--detach` to remove their dependencies",
                ))
            }
        }
    }
}

fn ensure_acyclic(tag: &Tag, task: &TaskId, on: &[TaskId]) -> Result<()> {
    let message = match tag.find_transitive_dependent(on, task) {
        None => return Ok(()),
        Some(id) if id == task => format!("task {task} cannot depend on itself"),
        Some(id) => {
            format!("task {id} already depends on {task}, so this would create a dependency cycle")
        }
    };
    Err(make_user_error(message, "`cyclopsctl tasks graph` shows the dependencies"))
}

/// Formats the change as a past-tense verb phrase, such as "added task 3 to tag master".
impl fmt::Display for QueueChange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (ids, tag) = (self.list_task_ids(), &self.tag);
        let tasks =
            format!("task{} {}", if ids.len() == 1 { "" } else { "s" }, text::format_list(ids));
        match &self.edit {
            Edit::SetStatus { status, .. } => write!(f, "set {tasks} of tag {tag} to {status}"),
            Edit::Add(_) => write!(f, "added {tasks} to tag {tag}"),
            Edit::Import(_) => write!(f, "imported {tasks} into tag {tag}"),
            Edit::AddTag => write!(f, "added tag {tag}"),
            Edit::SetFields { .. } => write!(f, "edited {tasks} of tag {tag}"),
            Edit::AddDependencies { on, .. } => {
                write!(f, "made {tasks} of tag {tag} depend on {}", text::format_list(on))
            }
            Edit::RemoveDependencies { on, .. } => {
                write!(f, "made {tasks} of tag {tag} no longer depend on {}", text::format_list(on))
            }
            Edit::Remove { .. } => write!(f, "removed {tasks} from tag {tag}"),
        }
    }
}
