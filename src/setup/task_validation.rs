//! Validates the tasks in a model response.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::planner::{Resend, ValidationErrors};
use crate::tasks::{NewTask, Record, Score, Tag, Task, TaskId};
use crate::{secrets, text};

/// Indexes the entries of `response` by `id_key`. `response` is an array, or an object with an
/// array at `list_key`.
pub fn parse_entries(
    response: Value,
    list_key: &str,
    id_key: &str,
) -> Result<BTreeMap<TaskId, Record>, ValidationErrors> {
    let list = match response {
        Value::Object(mut object) => object.remove(list_key).unwrap_or_default(),
        other => other,
    };
    let Value::Array(list) = list else {
        return Err(ValidationErrors::with_full_resend(format!(
            "the JSON has no \"{list_key}\" array"
        )));
    };
    let mut entries = BTreeMap::new();
    for (entry, entry_number) in list.into_iter().zip(1..) {
        let record = Record(serde_json::from_value(entry).unwrap_or_default());
        let id: Option<TaskId> = record.get_text(id_key).and_then(|id| id.parse().ok());
        let id = id.ok_or_else(|| {
            ValidationErrors::with_full_resend(format!("entry {entry_number} has no \"{id_key}\""))
        })?;
        if entries.insert(id.clone(), record).is_some() {
            return Err(ValidationErrors::with_full_resend(format!("duplicate id {id}")));
        }
    }
    Ok(entries)
}

pub fn parse_score(record: &Record) -> Option<Score> {
    ["complexity", "complexityScore"]
        .into_iter()
        .find_map(|key| Score::from_json(&record.get_text(key)?.into()))
}

/// Accumulates task entries across responses. A repair replaces only the ids that it contains.
pub struct TaskValidator<'a> {
    /// The target tag, if it already has tasks.
    existing: Option<&'a Tag>,
    first_id: u64,
    entries: BTreeMap<TaskId, Record>,
}

impl<'a> TaskValidator<'a> {
    pub fn new(existing: Option<&'a Tag>, first_id: u64) -> Self {
        Self {
            existing: existing.filter(|tag| !tag.tasks().is_empty()),
            first_id,
            entries: BTreeMap::new(),
        }
    }

    pub fn validate_response(&mut self, response: Value) -> Result<Vec<NewTask>, ValidationErrors> {
        let result = self.merge_and_validate(response);
        if result.as_ref().is_err_and(|errors| errors.resend == Resend::AllEntries) {
            self.entries.clear();
        }
        result
    }

    fn merge_and_validate(&mut self, response: Value) -> Result<Vec<NewTask>, ValidationErrors> {
        self.entries.extend(parse_entries(response, "tasks", "id")?);
        // An empty list is valid for an existing tag: a PRD change may require no new task.
        if self.entries.is_empty() && self.existing.is_none() {
            return Err(ValidationErrors::with_full_resend("the \"tasks\" array is empty"));
        }
        let free_ids = self.first_id..self.first_id.saturating_add(u32::MAX.into());
        if let Some(id) = self
            .entries
            .keys()
            .find(|id| !matches!(id, TaskId::Number(number) if free_ids.contains(number)))
        {
            return Err(ValidationErrors::with_full_resend(format!(
                "invalid id {id}: number the new tasks from {}",
                self.first_id
            )));
        }
        let mut messages = Vec::new();
        let tasks: Vec<_> = self
            .entries
            .iter()
            .map(|(id, record)| self.parse_task(id, record, &mut messages))
            .collect();
        let graph_nodes = tasks
            .iter()
            .map(|task| Task::new(task.id.clone(), String::new(), task.dependencies.clone()));
        messages.extend(Tag::new(String::new(), graph_nodes.collect()).find_dependency_cycles());
        if messages.is_empty() {
            Ok(tasks)
        } else {
            Err(ValidationErrors { messages, resend: Resend::ChangedEntries })
        }
    }

    fn parse_task(&self, id: &TaskId, record: &Record, messages: &mut Vec<String>) -> NewTask {
        let field =
            |key: &str| record.get_text(key).map(|text| secrets::redact(text.trim()).into_owned());
        let mut report_missing = |field_description: &str| {
            messages.push(format!("task {id} is missing {field_description}"))
        };
        let mut required = |key: &str| {
            field(key).unwrap_or_else(|| {
                report_missing(&format!("\"{key}\""));
                String::new()
            })
        };
        let (title, test_strategy) =
            (text::collapse_whitespace(&required("title")), required("testStrategy"));
        let complexity = parse_score(record);
        if complexity.is_none() {
            report_missing("a \"complexity\" from 1 to 10");
        }
        let mut dependencies = BTreeSet::new();
        for raw_id in field("dependencies")
            .unwrap_or_default()
            .split([',', '\n'])
            .filter(|raw_id| !raw_id.trim().is_empty())
        {
            let is_known = |id: &TaskId| {
                self.entries.contains_key(id)
                    || self.existing.is_some_and(|tag| tag.get(id).is_some())
            };
            match raw_id.parse().ok().filter(is_known) {
                Some(dependency) => _ = dependencies.insert(dependency),
                None => messages.push(format!(
                    "task {id} depends on {}, which does not exist",
                    text::truncate_line(raw_id, 40)
                )),
            }
        }
        NewTask {
            acceptance: None,
            id: id.clone(),
            title,
            description: field("description").unwrap_or_default(),
            details: field("details").unwrap_or_default(),
            test_strategy,
            priority: field("priority")
                .map(|priority| text::normalize_keyword(&priority))
                .filter(|priority| NewTask::PRIORITIES.contains(&&**priority)),
            dependencies: dependencies.into_iter().collect(),
            complexity,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tasks::test_tag;

    fn build_task(id: impl Into<Value>, changes: Value) -> Value {
        let mut task = json!({"id": id.into(), "title": "T", "testStrategy": "S", "complexity": 3});
        task.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        task
    }

    #[test]
    fn validate_response_reports_each_error() {
        let existing = test_tag("1:done");
        for (response, expected) in [
            (
                json!([
                    build_task(2, json!({"dependencies": ["1", 3]})),
                    build_task("3", json!({"complexity": "9"}))
                ]),
                "",
            ),
            (json!({"tasks": []}), ""),
            (json!({"plan": []}), "the JSON has no \"tasks\" array"),
            (json!(["a task"]), "entry 1 has no \"id\""),
            (json!([build_task(2, json!({})), build_task("2", json!({}))]), "duplicate id 2"),
            (json!([build_task(1, json!({}))]), "invalid id 1: number the new tasks from 2"),
            (json!([build_task(2.1, json!({}))]), "invalid id 2.1: number the new tasks from 2"),
            (
                json!([build_task(2, json!({"testStrategy": " "}))]),
                "task 2 is missing \"testStrategy\"",
            ),
            (
                json!([build_task(2, json!({"complexity": 11}))]),
                "task 2 is missing a \"complexity\" from 1 to 10",
            ),
            (
                json!([build_task(2, json!({"dependencies": [9]}))]),
                "task 2 depends on 9, which does not exist",
            ),
            (
                json!([
                    build_task(2, json!({"dependencies": [3]})),
                    build_task(3, json!({"dependencies": [2]}))
                ]),
                "tasks 2, 3 depend on each other in a cycle",
            ),
        ] {
            let messages = TaskValidator::new(Some(&existing), 2)
                .validate_response(response.clone())
                .err()
                .map(|errors| errors.messages.join("; "));
            assert_eq!(messages.unwrap_or_default(), expected, "{response}");
        }
    }
}
