//! Reads a Task Master file, and renumbers its records.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::plan::{Plan, PlanFormat, PlanTask};
use crate::error::make_user_error;
use crate::tasks::record::get_field_mut;
use crate::tasks::splice::{Item, Node};
use crate::tasks::{Queue, Record, TaskId};
use crate::text;

/// Parses `json` as a queue. It also accepts a tag, or a whole file, that is a bare list of tasks.
pub fn parse_task_master_queue(path: &Path, json: &str) -> Result<Queue> {
    let Some(file) = Node::parse_at(json, 0) else { return Queue::parse(path, json.into()) };
    if file.is_list() {
        return Queue::parse(path, format!("{{\"tasks\": {}}}\n", json.trim_end()));
    }
    let is_bare_list = |item: &&Item| {
        let value = item.value.get();
        !item.is_named("tasks")
            && value.starts_with('[')
            && ["\"id\"", "\"title\""].iter().all(|key| value.contains(key))
    };
    let has_flat_list = file.find_member("tasks").is_some();
    let (mut normalized, mut offset) = (String::new(), 0);
    for item in file.items.iter().filter(|item| !has_flat_list && is_bare_list(item)) {
        let span = file.get_value_span(item);
        normalized.extend([&json[offset..span.start], "{\"tasks\": ", item.value.get(), "}"]);
        offset = span.end;
    }
    Queue::parse(path, normalized + &json[offset..])
}

pub fn read_task_master(path: &Path, json: &str, from_tag: Option<&str>) -> Result<Plan> {
    let queue = parse_task_master_queue(path, json)?;
    let mut plan = Plan::new(PlanFormat::TaskMaster);
    let non_empty: Vec<_> = queue.tags().iter().filter(|tag| !tag.tasks().is_empty()).collect();
    let name = match (&non_empty[..], from_tag) {
        ([], _) => return Ok(plan),
        ([only], None) => &only.name,
        (_, Some(name)) if non_empty.iter().any(|tag| tag.name == name) => name,
        _ => {
            let names = text::format_list(non_empty.iter().map(|tag| &tag.name));
            return Err(make_user_error(
                format!("the tasks in {} are under these tags: {names}", path.display()),
                "select one with `--from-tag`",
            ));
        }
    };
    let tag = queue.get_tag(name)?;
    if let Some(cycle) = tag.find_dependency_cycles().first() {
        let message = format!("in {}, {cycle}", path.display());
        return Err(make_user_error(message, "remove one of those dependencies from the file"));
    }
    for task in tag.tasks() {
        // Rejects a record that no later command could read.
        queue.parse_record(task)?;
        let record = queue.parse_node_at(task.offset, &task.id)?.get_source();
        plan.tasks.push(PlanTask {
            id: Some(task.id.clone()),
            title: task.title.clone(),
            description: task.description.clone().unwrap_or_default(),
            status: task.status.clone(),
            references: task.dependencies.clone(),
            raw_record: Some(crate::secrets::redact(record).replace("\r\n", "\n")),
            ..PlanTask::default()
        });
    }
    Ok(plan)
}

fn iter_list_mut<'a>(
    fields: &'a mut Map<String, Value>,
    key: &str,
) -> impl Iterator<Item = &'a mut Value> {
    get_field_mut(fields, key).and_then(Value::as_array_mut).into_iter().flatten()
}

/// Maps source task ids to target task ids.
pub struct IdMapping<'a>(pub BTreeMap<&'a TaskId, &'a TaskId>);

impl IdMapping<'_> {
    pub fn renumber_record(&self, record: &mut Record) {
        record.get_mut("id").into_iter().for_each(|id| self.rewrite_id(id));
        iter_list_mut(&mut record.0, "dependencies").for_each(|id| self.rewrite_id(id));
        for subtask in iter_list_mut(&mut record.0, "subtasks").filter_map(Value::as_object_mut) {
            for key in ["parentId", "parentTaskId"] {
                get_field_mut(subtask, key).into_iter().for_each(|id| self.rewrite_id(id));
            }
            // An unqualified id refers to a sibling subtask, so it is not renumbered.
            get_field_mut(subtask, "id").into_iter().for_each(|id| self.rewrite_subtask_id(id));
            iter_list_mut(subtask, "dependencies").for_each(|id| self.rewrite_subtask_id(id));
        }
    }

    pub fn map_id(&self, old: &TaskId) -> Option<TaskId> {
        let of_subtask = || Some(old.qualify_with_parent(self.0.get(&old.split_subtask_id()?.0)?));
        self.0.get(old).copied().cloned().or_else(of_subtask)
    }

    fn rewrite_id(&self, stored: &mut Value) {
        if let Some(new) = read_id(stored).and_then(|old| self.map_id(&old)) {
            *stored = if stored.is_string() { json!(new) } else { new.to_json() };
        }
    }

    fn rewrite_subtask_id(&self, stored: &mut Value) {
        if read_id(stored).is_some_and(|id| id.split_subtask_id().is_some()) {
            self.rewrite_id(stored);
        }
    }
}

fn read_id(stored: &Value) -> Option<TaskId> {
    serde::Deserialize::deserialize(stored).ok()
}
