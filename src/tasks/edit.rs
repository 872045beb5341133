//! Applies a change to a queue file. `QueueLock` is the only entry point from other modules.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::{Value, json};

use super::import::{ImportedRecord, TagImport};
use super::new_task::resolve_description;
use super::record::REASON_KEY;
use super::splice::{Addition, Item, Splices};
use super::{Edit, Fields, Queue, QueueChange, Task, TaskId, TaskStatus};

impl Queue {
    /// Writes the file once, or skips the write if the change modifies no value.
    pub(super) fn apply_change(&self, QueueChange { tag, edit }: &QueueChange) -> Result<()> {
        let mut editor = Editor { queue: self, tag, splices: Splices::new(&self.text) };
        match edit {
            Edit::Add(task) => return self.append_tasks(tag, std::slice::from_ref(task)),
            Edit::AddTag => return self.append_records(tag, &[]),
            Edit::Import(import) if import.updates.is_empty() => {
                return self.append_records(tag, &list_additions(import));
            }
            Edit::Import(import) => editor.apply_import(import)?,
            Edit::SetStatus { ids, status, reason } => editor.set_status(ids, status, reason)?,
            Edit::SetFields { task, fields } => editor.set_fields(task, fields)?,
            Edit::AddDependencies { task, on } => editor.add_dependencies(task, on)?,
            Edit::RemoveDependencies { task, on } => {
                editor.remove_dependencies(self.get_task(tag, task)?, |id| on.contains(id))?
            }
            Edit::Remove { tasks, .. } => editor.remove_tasks(tasks)?,
        }
        if editor.splices.is_empty() { Ok(()) } else { self.write_splices(&editor.splices) }
    }

    pub(super) fn mirror_change(mut self, change: &QueueChange, queue: &Self) -> Result<()> {
        let tag = &change.tag;
        // A task added by a direct file edit is missing from the snapshot.
        let changed =
            change.list_task_ids().into_iter().filter_map(|id| queue.get_entry(tag, id).ok());
        let is_newer = |id: &TaskId| self.find_tag(tag).is_none_or(|tag| tag.get(id).is_none());
        let newer: Vec<_> = changed.map(|entry| entry.task.id.clone()).filter(is_newer).collect();
        if !newer.is_empty() {
            self.append_copies(queue, tag, &newer)?;
            self.refresh()?;
        }
        let Edit::SetStatus { ids, status, reason } = &change.edit else {
            return self.apply_change(change);
        };
        // Verification ignores subtasks, so a subtask id may be missing from the snapshot.
        let ids = ids.iter().filter(|id| self.get_entry(tag, id).is_ok()).cloned().collect();
        let edit = Edit::SetStatus { ids, status: status.clone(), reason: reason.clone() };
        self.apply_change(&QueueChange { tag: tag.clone(), edit })
    }
}

struct Editor<'a> {
    queue: &'a Queue,
    tag: &'a str,
    splices: Splices<'a>,
}

impl Editor<'_> {
    fn set_status(
        &mut self,
        ids: &[TaskId],
        status: &TaskStatus,
        reason: &Option<String>,
    ) -> Result<()> {
        let entries = ids.iter().map(|id| self.queue.get_entry(self.tag, id));
        let by_offset = entries.map(|entry| entry.map(|entry| (entry.offset, entry)));
        let values = [
            ("status", Some(json!(status))),
            (REASON_KEY, reason.clone().map(Into::into)),
            build_timestamp_member(),
        ];
        for entry in by_offset.collect::<Result<BTreeMap<_, _>>>()?.values() {
            let record = self.queue.parse_entry_record(entry)?;
            if record.get_status() != *status
                || (reason.is_some() && *reason != record.get_reason())
            {
                self.splices
                    .set_members(&self.queue.parse_node_at(entry.offset, &entry.id)?, &values);
            }
        }
        Ok(())
    }

    fn apply_import(&mut self, import: &TagImport) -> Result<()> {
        for update in &import.updates {
            let task = self.queue.get_task(self.tag, &update.id)?;
            let values = [&update.fields[..], &[build_timestamp_member()]].concat();
            self.splices.set_members(&self.queue.parse_node_at(task.offset, &task.id)?, &values);
        }
        if let Some(list) = self.queue.find_task_list(self.tag) {
            self.splices.edit_items(&list, |_| false, &list_additions(import));
        }
        Ok(())
    }

    fn set_fields(&mut self, id: &TaskId, fields: &Fields) -> Result<()> {
        let task = self.queue.get_task(self.tag, id)?;
        let (record, mut fields) = (self.queue.parse_record(task)?, fields.clone());
        // A description that equals the old title is updated to the new title.
        let title = fields.title.as_ref().unwrap_or(&task.title);
        let repeats_title = record.get_text("description").is_some_and(|old| old == task.title);
        let description = fields.description.as_deref().or(repeats_title.then_some(""));
        fields.description = description.map(|new| resolve_description(new, title).to_owned());

        let fields = json!(fields);
        let provided = fields.as_object().into_iter().flatten().filter(|(_, new)| !new.is_null());
        let changed = provided.filter(|(key, new)| record.get(key) != Some(new));
        let mut values: Vec<_> = changed.map(|(key, new)| (&**key, Some(new.clone()))).collect();
        if !values.is_empty() {
            values.push(build_timestamp_member());
            self.splices.set_members(&self.queue.parse_node_at(task.offset, id)?, &values);
        }
        Ok(())
    }

    fn add_dependencies(&mut self, id: &TaskId, on: &[TaskId]) -> Result<()> {
        let task = self.queue.get_task(self.tag, id)?;
        let mut existing = BTreeSet::from_iter(&task.dependencies);
        let new: Vec<_> = on.iter().filter(|id| existing.insert(id)).collect();
        if new.is_empty() {
            return Ok(());
        }
        let node = self.queue.parse_node_at(task.offset, id)?;
        let Some(list) = node.find_list("dependencies") else {
            let values = [("dependencies", Some(json!(new))), build_timestamp_member()];
            self.splices.set_members(&node, &values);
            return Ok(());
        };
        let has_numeric_ids =
            list.items.last().and_then(Item::parse_value).is_some_and(|id| id.is_number());
        let serialize_id = |id: &TaskId| if has_numeric_ids { id.to_json() } else { json!(id) };
        let new: Vec<_> = new.into_iter().map(serialize_id).map(Addition::Element).collect();
        self.splices.edit_items(&list, |_| false, &new);
        self.splices.set_members(&node, &[build_timestamp_member()]);
        Ok(())
    }

    fn remove_dependencies(
        &mut self,
        task: &Task,
        is_removed: impl Fn(&TaskId) -> bool,
    ) -> Result<()> {
        let node = self.queue.parse_node_at(task.offset, &task.id)?;
        let list =
            node.find_list("dependencies").filter(|_| task.dependencies.iter().any(&is_removed));
        if let Some(list) = list {
            let is_removed = |item: &Item| {
                serde_json::from_str(item.value.get()).is_ok_and(|id| is_removed(&id))
            };
            self.splices.edit_items(&list, is_removed, &[]);
            self.splices.set_members(&node, &[build_timestamp_member()]);
        }
        Ok(())
    }

    fn remove_tasks(&mut self, ids: &[TaskId]) -> Result<()> {
        let (tag, removed) = (self.queue.get_tag(self.tag)?, BTreeSet::from_iter(ids));
        for task in tag.list_dependents(&removed) {
            self.remove_dependencies(task, |id| {
                tag.resolve_dependency(id).is_some_and(|task| removed.contains(&task.id))
            })?;
        }
        let offsets: BTreeSet<_> = ids.iter().filter_map(|id| Some(tag.get(id)?.offset)).collect();
        if let Some(list) = self.queue.find_task_list(self.tag) {
            let is_removed = |item: &Item| offsets.contains(&list.get_value_span(item).start);
            self.splices.edit_items(&list, is_removed, &[]);
        }
        Ok(())
    }
}

fn list_additions(import: &TagImport) -> Vec<Addition<'_>> {
    let additions = import.additions.iter().map(|(_, record)| match record {
        ImportedRecord::Verbatim(json) => Addition::Verbatim(json),
        ImportedRecord::Renumbered(value) => Addition::Element(value.clone()),
        ImportedRecord::Converted(record) => Addition::Record(record),
    });
    additions.collect()
}

fn build_timestamp_member() -> (&'static str, Option<Value>) {
    let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.3fZ");
    ("updatedAt", Some(now.to_string().into()))
}
