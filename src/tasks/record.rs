//! The JSON fields of a task or subtask, with case-insensitive keys.

use serde_json::{Map, Value};

use super::TaskStatus;
use crate::text;

pub(super) const REASON_KEY: &str = "statusReason";
pub(super) const ACCEPTANCE_KEY: &str = "acceptance";
const TEXT_KEYS: [&str; 4] = ["title", "description", "details", "testStrategy"];

/// The fields of a task or subtask, in file order.
#[derive(Debug, Clone)]
pub struct Record(pub Map<String, Value>);

impl Record {
    pub(super) fn get(&self, key: &str) -> Option<&Value> {
        self.0.iter().find(|(stored, _)| stored.eq_ignore_ascii_case(key)).map(|(_, value)| value)
    }

    pub(super) fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        get_field_mut(&mut self.0, key)
    }

    /// Sets the field `key`, which is matched case-insensitively, or appends it.
    pub fn set(&mut self, key: &str, value: Value) {
        match self.get_mut(key) {
            Some(stored) => *stored = value,
            None => drop(self.0.insert(key.into(), value)),
        }
    }

    pub fn has_field(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn get_text(&self, key: &str) -> Option<String> {
        convert_to_text(self.get(key)?.clone()).filter(|text| !text.trim().is_empty())
    }

    /// Returns the field `key` with whitespace collapsed, or an empty string if it is missing.
    pub fn get_line(&self, key: &str) -> String {
        text::collapse_whitespace(&self.get_text(key).unwrap_or_default())
    }

    pub fn get_status(&self) -> TaskStatus {
        self.get_text("status")
            .map_or(TaskStatus::Pending, |stored| TaskStatus::parse_lenient(&stored))
    }

    pub fn get_reason(&self) -> Option<String> {
        self.get_text(REASON_KEY)
    }

    /// Returns the fields that describe the work, with whitespace collapsed.
    pub fn list_texts(&self) -> [String; 4] {
        TEXT_KEYS.map(|key| self.get_line(key))
    }

    /// Returns the fields that describe the work, including those of the subtasks.
    pub fn join_texts(&self) -> String {
        let subtask_texts = self.iter_subtasks().map(|subtask| subtask.join_texts());
        self.list_texts().into_iter().chain(subtask_texts).collect::<Vec<_>>().join("\n")
    }

    /// Returns the acceptance command. Other tools store criteria under this key, as a list.
    pub fn get_acceptance(&self) -> Option<String> {
        self.get_text(ACCEPTANCE_KEY)
            .filter(|_| self.get(ACCEPTANCE_KEY).is_some_and(Value::is_string))
    }

    pub fn iter_subtasks(&self) -> impl Iterator<Item = Self> {
        let subtasks = self.get("subtasks").and_then(Value::as_array).into_iter().flatten();
        subtasks.filter_map(|subtask| subtask.as_object().cloned().map(Self))
    }

    /// Returns whether a text field here or in a subtask contains the case-folded `query`.
    pub fn contains_text(&self, query: &str) -> bool {
        let mut texts = TEXT_KEYS.iter().filter_map(|key| self.get_text(key));
        texts.any(|field| text::fold_case(&field).contains(query))
            || self.iter_subtasks().any(|subtask| subtask.contains_text(query))
    }
}

pub(super) fn get_field_mut<'a>(
    fields: &'a mut Map<String, Value>,
    key: &str,
) -> Option<&'a mut Value> {
    fields.iter_mut().find(|(stored, _)| stored.eq_ignore_ascii_case(key)).map(|(_, value)| value)
}

/// Converts a JSON value of any type to text. Array elements are joined by newlines.
pub(super) fn convert_to_text(value: Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text),
        Value::Array(items) => {
            Some(items.into_iter().filter_map(convert_to_text).collect::<Vec<_>>().join("\n"))
        }
        other => Some(other.to_string()),
    }
}
