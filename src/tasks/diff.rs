//! The differences between the tasks of two versions of a queue.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

use super::record::{REASON_KEY, get_field_mut};
use super::tag::find_tag_by_name;
use super::{Queue, Record, Tag, Task, TaskId, TaskStatus};
use crate::text;

#[derive(Debug, PartialEq)]
pub struct TaskDiff {
    pub tag: String,
    pub task: TaskId,
    pub kind: TaskDiffKind,
}

#[derive(Debug, PartialEq)]
pub enum TaskDiffKind {
    Removed,
    Status {
        from: TaskStatus,
        to: TaskStatus,
    },
    Dependencies,
    /// The task's status is unchanged, but not its reason or the status of a subtask.
    Progress,
    /// The keys of the other fields that differ.
    Fields(Vec<String>),
    /// A new task with any status except `pending`. New pending tasks are not reported.
    Added(TaskStatus),
}

/// Ignores formatting, key order and `updatedAt`.
pub fn diff_queues(before: &Queue, after: &Queue) -> Vec<TaskDiff> {
    if before.text == after.text {
        return Vec::new();
    }
    let mut diffs = diff_tags(before.tags(), after.tags());
    let identical_text = IdenticalText::find(before, after);
    for tag in before.tags() {
        let Some(current) = after.find_tag(&tag.name) else { continue };
        // `get` selects the same one of several tasks with a duplicate id on both sides.
        let pairs =
            tag.tasks().iter().filter_map(|task| tag.get(&task.id).zip(current.get(&task.id)));
        for (old, new) in pairs.filter(|(old, new)| !identical_text.contains_record(old, new)) {
            let kind = match (before.parse_record(old), after.parse_record(new)) {
                (Ok(old_record), Ok(new_record)) => diff_records(old_record, new_record),
                (Ok(_), Err(_)) => Some(TaskDiffKind::Fields(Vec::new())),
                (Err(_), _) => None,
            };
            let kind =
                kind.filter(|kind| *kind != TaskDiffKind::Progress || old.status == new.status);
            diffs.extend(kind.map(|kind| TaskDiff {
                tag: tag.name.clone(),
                task: old.id.clone(),
                kind,
            }));
        }
    }
    diffs
}

/// The records in the common prefix and suffix of two queue texts, which need not be parsed.
struct IdenticalText {
    /// The offset of the last record that starts in the prefix, and may end after it.
    prefix_end: usize,
    suffix_length: usize,
    text_lengths: [usize; 2],
}

impl IdenticalText {
    fn find(before: &Queue, after: &Queue) -> Self {
        let (old, new) = (before.text.bytes(), after.text.bytes());
        let prefix_length = old.clone().zip(new.clone()).take_while(|(a, b)| a == b).count();
        let offsets = before.tags().iter().flat_map(Tag::tasks).map(|task| task.offset);
        Self {
            prefix_end: offsets.filter(|offset| *offset <= prefix_length).max().unwrap_or(0),
            suffix_length: old.rev().zip(new.rev()).take_while(|(a, b)| a == b).count(),
            text_lengths: [before.text.len(), after.text.len()],
        }
    }

    fn contains_record(&self, old: &Task, new: &Task) -> bool {
        let [old_length, new_length] = self.text_lengths;
        let distance_to_end = old_length - old.offset;
        (old.offset < self.prefix_end && old.offset == new.offset)
            || (distance_to_end <= self.suffix_length && distance_to_end == new_length - new.offset)
    }
}

fn diff_records(mut old: Record, mut new: Record) -> Option<TaskDiffKind> {
    for record in [&mut old, &mut new] {
        // `diff_tags` compares the parsed values of these.
        record.0.retain(|key, _| !matches_key(key, &["id", "status", "dependencies"]));
        remove_fields(&mut record.0, &["updatedAt"]);
    }
    if old.0 == new.0 {
        return None;
    }
    for record in [&mut old, &mut new] {
        remove_fields(&mut record.0, &["status", REASON_KEY]);
    }
    let keys = BTreeSet::from_iter(old.0.keys().chain(new.0.keys()));
    let changed_keys: Vec<_> =
        keys.into_iter().filter(|key| old.0.get(*key) != new.0.get(*key)).cloned().collect();
    Some(if changed_keys.is_empty() {
        TaskDiffKind::Progress
    } else {
        TaskDiffKind::Fields(changed_keys)
    })
}

fn matches_key(key: &str, keys: &[&str]) -> bool {
    keys.iter().any(|other| key.eq_ignore_ascii_case(other))
}

/// Removes `keys` from `fields` and from its subtasks.
fn remove_fields(fields: &mut serde_json::Map<String, Value>, keys: &[&str]) {
    fields.retain(|key, _| !matches_key(key, keys));
    let subtasks = get_field_mut(fields, "subtasks").and_then(Value::as_array_mut);
    for subtask in subtasks.into_iter().flatten().filter_map(Value::as_object_mut) {
        remove_fields(subtask, keys);
    }
}

/// `before` and `after` must be sorted by tag name.
fn diff_tags(before: &[Tag], after: &[Tag]) -> Vec<TaskDiff> {
    let mut diffs = Vec::new();
    let mut add = |tag: &Tag, task: &TaskId, kind| {
        diffs.push(TaskDiff { tag: tag.name.clone(), task: task.clone(), kind })
    };
    for tag in before {
        let current = find_tag_by_name(after, &tag.name);
        if current.is_some_and(|current| current.has_same_schedule(tag)) {
            continue;
        }
        for old in tag.tasks() {
            let Some(new) = current.and_then(|current| current.get(&old.id)) else {
                add(tag, &old.id, TaskDiffKind::Removed);
                continue;
            };
            if old.status != new.status {
                let (from, to) = (old.status.clone(), new.status.clone());
                add(tag, &old.id, TaskDiffKind::Status { from, to });
            }
            if old.dependencies != new.dependencies
                && BTreeSet::from_iter(&old.dependencies) != BTreeSet::from_iter(&new.dependencies)
            {
                add(tag, &old.id, TaskDiffKind::Dependencies);
            }
        }
    }
    for tag in after {
        let previous = find_tag_by_name(before, &tag.name);
        for new in tag.tasks().iter().filter(|task| task.status != TaskStatus::Pending) {
            if previous.and_then(|previous| previous.get(&new.id)).is_none() {
                add(tag, &new.id, TaskDiffKind::Added(new.status.clone()));
            }
        }
    }
    diffs
}

impl Tag {
    /// Compares by index, so that an unchanged tag with duplicate ids equals itself.
    fn has_same_schedule(&self, other: &Self) -> bool {
        self.tasks().len() == other.tasks().len()
            && self.tasks().iter().zip(other.tasks()).all(|(a, b)| {
                (&a.id, &a.status, &a.dependencies) == (&b.id, &b.status, &b.dependencies)
            })
    }
}

impl TaskDiff {
    pub fn is_status_change_of(&self, tag: &str, task: &TaskId) -> bool {
        matches!(self.kind, TaskDiffKind::Status { .. } | TaskDiffKind::Progress)
            && self.tag == tag
            && self.task == *task
    }
}

impl fmt::Display for TaskDiff {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "task {} of tag {} ", self.task, self.tag)?;
        match &self.kind {
            TaskDiffKind::Removed => write!(f, "was removed"),
            TaskDiffKind::Status { from, to } => write!(f, "changed from {from} to {to}"),
            TaskDiffKind::Dependencies => write!(f, "has modified dependencies"),
            TaskDiffKind::Progress => write!(f, "has a modified status reason or subtask status"),
            TaskDiffKind::Fields(keys) if keys.is_empty() => write!(f, "is no longer readable"),
            TaskDiffKind::Fields(keys) => {
                write!(f, "has modified fields: {}", text::format_list(keys))
            }
            TaskDiffKind::Added(status) => write!(f, "was added as {status}"),
        }
    }
}
