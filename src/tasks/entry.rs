//! Locates a task or subtask in the queue text, and parses its record on demand.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Map;

use super::queue::REPAIR_HINT;
use super::splice::Node;
use super::{Queue, Record, Task, TaskId};
use crate::error::make_user_error;

/// A task or subtask, and the byte offset of its record in the queue text.
pub struct TaskEntry<'a> {
    /// Qualified for a subtask: `7.1`.
    pub id: TaskId,
    /// The task itself, or the subtask's parent.
    pub task: &'a Task,
    pub(super) offset: usize,
}

impl TaskEntry<'_> {
    pub fn is_subtask(&self) -> bool {
        self.offset != self.task.offset
    }
}

impl Queue {
    pub fn parse_record(&self, task: &Task) -> Result<Record> {
        self.parse_record_at(task.offset, &task.id)
    }

    pub fn parse_entry_record(&self, entry: &TaskEntry) -> Result<Record> {
        self.parse_record_at(entry.offset, &entry.id)
    }

    fn parse_record_at(&self, offset: usize, id: &TaskId) -> Result<Record> {
        let mut parser = serde_json::Deserializer::from_str(&self.text[offset..]);
        Map::deserialize(&mut parser).map(Record).map_err(|error| self.make_record_error(id, error))
    }

    pub(super) fn parse_node_at(&self, offset: usize, id: &TaskId) -> Result<Node<'_>> {
        Node::parse_at(&self.text, offset)
            .ok_or_else(|| self.make_record_error(id, "it is not an object"))
    }

    fn make_record_error(&self, id: &TaskId, detail: impl std::fmt::Display) -> anyhow::Error {
        make_user_error(
            format!("task {id} in {} cannot be read: {detail}", self.path.display()),
            REPAIR_HINT,
        )
    }

    pub fn get_entry(&self, tag: &str, id: &TaskId) -> Result<TaskEntry<'_>> {
        let tasks = self.get_tag(tag)?;
        let parent = id.split_subtask_id().and_then(|(parent, _)| tasks.get(&parent));
        let Some(parent) = parent.filter(|_| tasks.get(id).is_none()) else {
            let task = self.get_task(tag, id)?;
            return Ok(TaskEntry { id: task.id.clone(), task, offset: task.offset });
        };
        let id = id.qualify_with_parent(&parent.id);
        let mut matches =
            self.list_subtasks(parent)?.into_iter().filter(|subtask| subtask.id == id);
        match (matches.next(), matches.next()) {
            (Some(subtask), None) => Ok(subtask),
            (Some(_), Some(_)) => Err(self.make_record_error(&id, "duplicate subtask id")),
            (None, _) => Err(make_user_error(
                format!("task {} has no subtask {id}", parent.id),
                format!("`cyclopsctl tasks show {}` lists its subtasks", parent.id),
            )),
        }
    }

    /// A subtask without an `id` is numbered by its 1-based index in the list.
    pub fn list_subtasks<'a>(&'a self, task: &'a Task) -> Result<Vec<TaskEntry<'a>>> {
        let Some(list) = self.parse_node_at(task.offset, &task.id)?.find_list("subtasks") else {
            return Ok(Vec::new());
        };
        let entries = list.items.iter().zip(1..).filter_map(|(item, number)| {
            let subtask = list.parse_child(item).filter(|subtask| !subtask.is_list())?;
            // Use the raw text: `7.10` stored as a JSON number would otherwise become `7.1`.
            let stored = subtask.find_member("id").map(|id| id.value.get());
            let stored = stored.map(|id| id.strip_suffix(".0").unwrap_or(id).trim_matches('"'));
            let id = stored.and_then(|id| id.parse().ok()).unwrap_or(TaskId::Number(number));
            Some(TaskEntry {
                id: id.qualify_with_parent(&task.id),
                task,
                offset: list.get_value_span(item).start,
            })
        });
        Ok(entries.collect())
    }
}
