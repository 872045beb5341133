//! The records that an import adds to a tag, and the fields that it updates.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::plan::PlanSubtask;
use crate::tasks::{Record, TaskId, TaskStatus};
use crate::text;

#[derive(Clone, Default)]
pub struct TagImport {
    pub additions: Vec<(TaskId, ImportedRecord)>,
    pub updates: Vec<RecordUpdate>,
    /// The number of the plan's tasks that the tag already has.
    pub matched_count: usize,
    pub warnings: Vec<String>,
}

#[derive(Clone)]
pub enum ImportedRecord {
    Verbatim(String),
    Renumbered(Value),
    Converted(Box<ConvertedRecord>),
}

#[derive(Clone)]
pub struct RecordUpdate {
    pub id: TaskId,
    pub new_status: Option<TaskStatus>,
    /// A `None` value removes the field.
    pub fields: Vec<(&'static str, Option<Value>)>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ConvertedRecord {
    pub(super) id: Value,
    pub(super) title: String,
    pub(super) description: String,
    pub(super) details: String,
    pub(super) test_strategy: String,
    pub(super) status: TaskStatus,
    pub(super) priority: &'static str,
    pub(super) dependencies: Vec<TaskId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) subtasks: Vec<PlanSubtask>,
    pub(super) source: Provenance,
}

/// What the plan said at the last import. It distinguishes a change in the plan from a change in
/// the queue.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Provenance {
    pub path: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub plan: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<TaskId>,
    pub status: TaskStatus,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<TaskId>,
    /// The hash of the values of `TEXT_KEYS`.
    pub text_hash: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subtask_hash: String,
}

pub(super) const TEXT_KEYS: [&str; 5] =
    ["title", "description", "details", "testStrategy", "priority"];

pub(super) fn hash_fields<'a>(fields: impl IntoIterator<Item = &'a str>) -> String {
    let bytes: Vec<_> = fields.into_iter().map(str::as_bytes).collect();
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&bytes.join(&0)))
}

impl ImportedRecord {
    /// Returns the title, status, subtask count and dependencies, on one line.
    pub fn format_summary(&self) -> String {
        let fields = match self {
            Self::Verbatim(json) => serde_json::from_str(json),
            Self::Renumbered(value) => serde_json::from_value(value.clone()),
            Self::Converted(record) => serde_json::from_value(serde_json::json!(record)),
        };
        let record = Record(fields.unwrap_or_default());
        let mut notes = vec![record.get_status().to_string()];
        let subtask_count = record.iter_subtasks().count();
        notes.extend((subtask_count > 0).then(|| text::format_count(subtask_count, "subtask")));
        let dependencies = record.get_text("dependencies");
        notes.extend(
            dependencies.map(|ids| format!("depends on {}", text::format_list(ids.lines()))),
        );
        format!("{} ({})", record.get_line("title"), notes.join("; "))
    }
}

impl TagImport {
    pub fn from_records(records: Vec<(TaskId, Record)>) -> Self {
        let convert = |(id, record): (_, Record)| (id, ImportedRecord::Renumbered(record.0.into()));
        Self { additions: records.into_iter().map(convert).collect(), ..Self::default() }
    }

    pub fn list_task_ids(&self) -> impl Iterator<Item = &TaskId> {
        self.list_added_ids().chain(self.updates.iter().map(|update| &update.id))
    }

    pub fn list_added_ids(&self) -> impl Iterator<Item = &TaskId> {
        self.additions.iter().map(|(id, _)| id)
    }
}
