//! `tasks split`: replaces a task by existing tasks, its parts.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::queue_guard::{AgentScope, QueueGuard};
use crate::error::make_user_error;
use crate::tasks::{Edit, Queue, QueueChange, Store, Task, TaskId, TaskStatus};
use crate::text;
use crate::verify::find_user_cancellation;
use crate::workspace::Baseline;

/// The start of a part's status reason, which prevents agents from splitting recursively.
const PART_REASON_PREFIX: &str = "a part of task ";

pub struct TaskSplit<'a> {
    pub root: &'a Path,
    pub tag: &'a str,
    pub task: &'a TaskId,
    pub parts: &'a [TaskId],
}

impl TaskSplit<'_> {
    /// Cancels the task last, so that repeating the command completes an interrupted split.
    pub fn apply(&self, scope: &AgentScope) -> Result<()> {
        let queue = Store::new(self.root).load()?;
        let task = queue.get_task(self.tag, self.task)?;
        let caller_guard = QueueGuard::open(self.root, scope)?;
        if caller_guard.calling_run().is_some() {
            caller_guard.require_own_task(self.tag, &task.id)?;
            self.authorize_agent_split(task)?;
        }
        let build_change = |edit: &Edit| QueueChange { tag: self.tag.into(), edit: edit.clone() };
        let edits = self.list_edits(&queue, task)?;
        edits.iter().try_for_each(|edit| build_change(edit).validate(&queue))?;
        // The split as a whole is authorized, so its steps run with the user's permissions.
        let guard = QueueGuard::open(self.root, &AgentScope::default())?;
        edits.iter().try_for_each(|edit| guard.apply_change(|_| Ok(build_change(edit))).map(drop))
    }

    fn list_edits(&self, queue: &Queue, task: &Task) -> Result<Vec<Edit>> {
        let (tag, id) = (queue.get_tag(self.tag)?, &task.id);
        if !task.status.is_open() {
            return Err(make_user_error(
                format!("task {id} is {}, so it cannot be split", task.status),
                format!("reopen it with `cyclopsctl tasks set-status --id {id} --status pending`"),
            ));
        }
        let mut edits = Vec::new();
        let mut parts = Vec::new();
        for part in BTreeSet::from_iter(self.parts) {
            let part = queue.get_task(self.tag, part)?;
            if part.id == *id || part.status == TaskStatus::Cancelled {
                return Err(make_user_error(
                    format!("task {} cannot be a part of task {id}", part.id),
                    "pass --into other tasks that are not cancelled; `cyclopsctl tasks add` creates one",
                ));
            }
            let mut on = task.dependencies.clone();
            on.retain(|dependency| *dependency != part.id && tag.get(dependency).is_some());
            edits.push(Edit::AddDependencies { task: part.id.clone(), on });
            if part.status == TaskStatus::Pending {
                let (ids, reason) = (vec![part.id.clone()], format!("{PART_REASON_PREFIX}{id}"));
                edits.push(Edit::SetStatus {
                    ids,
                    status: TaskStatus::Pending,
                    reason: Some(reason),
                });
            }
            parts.push(part.id.clone());
        }
        for dependent in tag.list_dependents(&BTreeSet::from([id])) {
            if !parts.contains(&dependent.id) {
                edits.push(Edit::AddDependencies { task: dependent.id.clone(), on: parts.clone() });
            }
            let mut on = dependent.dependencies.clone();
            on.retain(|other| tag.resolve_dependency(other).is_some_and(|other| other.id == *id));
            edits.push(Edit::RemoveDependencies { task: dependent.id.clone(), on });
        }
        // A merge may renumber the parts, so the reason has no ids.
        let reason = Some(format!("it was split into {}", text::format_count(parts.len(), "task")));
        edits.push(Edit::SetStatus {
            ids: vec![id.clone()],
            status: TaskStatus::Cancelled,
            reason,
        });
        Ok(edits)
    }

    fn authorize_agent_split(&self, task: &Task) -> Result<()> {
        let (baseline, id) = (Baseline::for_tag(self.root, self.tag), &task.id);
        let (snapshot, calls) = (baseline.load_queue()?, baseline.read_calls()?);
        let record = snapshot.parse_record(snapshot.get_task(self.tag, id)?)?;
        let is_added_by_agent = |part: &TaskId| {
            calls.iter().any(|call| call.parse_agent_addition().as_ref() == Some(part))
        };
        let cause = if find_user_cancellation(&calls, self.tag, id).is_some() {
            "it has been withdrawn from this cycle"
        } else if record.get_reason().is_some_and(|reason| reason.starts_with(PART_REASON_PREFIX)) {
            "it is already a part of a split task"
        } else if record.get_acceptance().is_some() {
            "it has an acceptance command"
        } else if BTreeSet::from_iter(self.parts).len() < 2
            || !self.parts.iter().all(is_added_by_agent)
        {
            "--into must name at least two tasks that it has added in this cycle"
        } else {
            return Ok(());
        };
        Err(make_user_error(
            format!("an agent may not split task {id}: {cause}"),
            "implement the task, or set it to blocked, with --reason",
        ))
    }
}
