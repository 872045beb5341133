//! Applies a worker's changes to its copy of the queue to the project's queue.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;

use super::change::{Edit, QueueChange};
use super::store::Store;
use super::{Queue, QueueLock, Task, TaskId};

/// A worker's copy of the queue at the start and at the end of its cycle.
pub struct Proposals {
    pub tag: String,
    pub task: TaskId,
    pub before: Queue,
    pub after: Queue,
}

impl Proposals {
    /// Adds the new tasks under unused ids, then applies the changed dependencies and statuses. The
    /// task's own status is written last.
    pub fn apply(&self, store: &Store, lock: &QueueLock) -> Result<()> {
        let (before, after) = (self.before.get_tag(&self.tag)?, self.after.get_tag(&self.tag)?);
        let mut queue = store.load()?;
        let mut allocator = store.create_id_allocator([&queue], &self.tag)?;
        let is_new = |task: &&Task| before.get(&task.id).is_none();
        let (mut new_ids, mut added) = (BTreeMap::new(), Vec::new());
        for task in after.tasks().iter().filter(is_new) {
            // Another worker, or an interrupted call, may have added the same task.
            let mut others = queue.get_tag(&self.tag)?.tasks().iter().filter(is_new);
            let existing = others.find(|other| {
                (&other.title, &other.description) == (&task.title, &task.description)
            });
            added.extend(existing.is_none().then_some(task));
            new_ids.insert(
                &task.id,
                existing.map_or_else(|| allocator.allocate_id(), |other| other.id.clone()),
            );
        }
        let map_id = |id: &TaskId| new_ids.get(id).unwrap_or(id).clone();

        let mut edits = Vec::new();
        let mut records = Vec::new();
        for task in added {
            let mut record = self.after.parse_record(task)?;
            record.set("id", map_id(&task.id).to_json());
            record.set("dependencies", json!(Vec::from_iter(task.dependencies.iter().map(map_id))));
            records.push((map_id(&task.id), record));
        }
        edits.extend(
            (!records.is_empty()).then_some(Edit::Import(super::TagImport::from_records(records))),
        );
        for (old, new) in before.tasks().iter().filter_map(|old| Some((old, after.get(&old.id)?))) {
            let subtract = |ids: &[TaskId], others: &[TaskId]| -> Vec<_> {
                ids.iter().filter(|id| !others.contains(id)).map(map_id).collect()
            };
            let on = subtract(&new.dependencies, &old.dependencies);
            edits.extend(
                (!on.is_empty()).then(|| Edit::AddDependencies { task: old.id.clone(), on }),
            );
            let on = subtract(&old.dependencies, &new.dependencies);
            edits.extend(
                (!on.is_empty()).then(|| Edit::RemoveDependencies { task: old.id.clone(), on }),
            );
        }
        edits.extend(self.list_status_edits()?);

        for edit in edits {
            let change = QueueChange { tag: self.tag.clone(), edit };
            queue.refresh()?;
            // The user may have removed a task or a dependency that the proposal refers to.
            if change.validate(&queue).is_ok() {
                lock.apply_change(&queue, &change)?;
            }
        }
        Ok(())
    }

    fn list_status_edits(&self) -> Result<Vec<Edit>> {
        let task = self.after.get_task(&self.tag, &self.task)?;
        let mut entries = self.after.list_subtasks(task)?;
        entries.push(self.after.get_entry(&self.tag, &self.task)?);
        let mut edits = Vec::new();
        for entry in entries {
            let record = self.after.parse_entry_record(&entry)?;
            let old_entry = self.before.get_entry(&self.tag, &entry.id);
            let old_record = old_entry.and_then(|old| self.before.parse_entry_record(&old)).ok();
            let (status, reason) = (record.get_status(), record.get_reason());
            if old_record.is_some_and(|old| old.get_status() != status) {
                edits.push(Edit::SetStatus { ids: vec![entry.id], status, reason });
            }
        }
        Ok(edits)
    }
}
