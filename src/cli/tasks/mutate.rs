//! The `tasks` subcommands that modify statuses, dependencies and tags. They do not load the
//! config, so an invalid config cannot block an agent's status update.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};

use crate::cli::global_args::GlobalArgs;
use crate::run::{AgentScope, QueueGuard};
use crate::tasks::{Dependents, Edit, Queue, QueueChange, Store, Task, TaskId, TaskStatus};
use crate::{files, text};

pub struct QueueMutator<'a> {
    pub root: &'a Path,
    pub scope: &'a AgentScope,
    pub tag: Option<&'a str>,
    pub global: &'a GlobalArgs,
}

impl QueueMutator<'_> {
    fn open_guard(&self) -> Result<QueueGuard<'_>> {
        QueueGuard::open(self.root, self.scope)
    }

    pub fn resolve_tag(&self, queue: &Queue) -> Result<String> {
        self.tag
            .map_or_else(|| Store::new(self.root).get_active_tag(queue), |tag| Ok(tag.to_owned()))
    }

    /// Applies the edit that `build_edit` returns for the locked queue and the selected tag.
    pub fn apply_edit(
        &self,
        build_edit: impl Fn(&QueueGuard, &Queue, &str) -> Result<Edit>,
    ) -> Result<QueueChange> {
        let guard = self.open_guard()?;
        guard.apply_change(|queue| {
            let tag = self.resolve_tag(queue)?;
            Ok(QueueChange { edit: build_edit(&guard, queue, &tag)?, tag })
        })
    }

    pub fn print_change(&self, change: &QueueChange, json: &Value) -> Result<ExitCode> {
        self.global.print_result(json, format!("{}.", text::capitalize_first(&change.to_string())))
    }

    pub fn set_status(
        &self,
        input_ids: &[TaskId],
        status: &TaskStatus,
        reason: Option<String>,
    ) -> Result<ExitCode> {
        let change = self.apply_edit(|_, queue, tag| {
            let stored = input_ids.iter().map(|id| Ok(queue.get_entry(tag, id)?.id));
            let ids = stored.collect::<Result<BTreeSet<_>>>()?.into_iter().collect();
            Ok(Edit::SetStatus { ids, status: status.clone(), reason: reason.clone() })
        })?;
        let ids = change.list_task_ids();
        if input_ids.len() > 1 {
            let json = json!({"updated": true, "ids": ids, "status": status});
            return self.print_change(&change, &json);
        }
        let json = json!({"updated": true, "id": ids[0], "status": status});
        self.global.print_result(&json, format!("Task {} is {status}.", ids[0]))
    }

    pub fn edit_dependencies(&self, id: &TaskId, edit: &Edit) -> Result<ExitCode> {
        let tag = self.apply_edit(|_, _, _| Ok(edit.clone()))?.tag;
        let queue = Store::new(self.root).load()?;
        let Task { id, dependencies, .. } = queue.get_task(&tag, id)?;
        let dependency_list = Some(text::format_list(dependencies)).filter(|ids| !ids.is_empty());
        self.global.print_result(
            &json!({"updated": true, "tag": tag, "id": id, "dependencies": dependencies}),
            format!("Task {id} depends on {}.", dependency_list.as_deref().unwrap_or("nothing")),
        )
    }

    pub fn remove_tasks(&self, ids: &[TaskId], dependents: Dependents) -> Result<ExitCode> {
        let tasks = BTreeSet::from_iter(ids).into_iter().cloned().collect();
        let edit = Edit::Remove { tasks, dependents };
        let change = self.apply_edit(|_, _, _| Ok(edit.clone()))?;
        let removed_path =
            files::format_relative_path(self.root, &Store::new(self.root).get_removed_path());
        self.global.print_result(
            &json!({"tag": change.tag, "removed": change.list_task_ids(), "keptIn": removed_path}),
            format!("{}; archived in {removed_path}.", text::capitalize_first(&change.to_string())),
        )
    }

    pub fn add_tag(&self, name: &str) -> Result<ExitCode> {
        self.open_guard()?
            .apply_change(|_| Ok(QueueChange { tag: name.into(), edit: Edit::AddTag }))?;
        let store = Store::new(self.root);
        let active = store.get_active_tag(&store.load()?)?;
        let argument = text::quote_shell_arg(name);
        let switch_hint = format!("Switch to it with `cyclopsctl tasks use-tag {argument}`.");
        let hint = if active == name { "It is the active tag." } else { &switch_hint };
        let json = json!({"added": true, "tag": name, "activeTag": active});
        self.global.print_result(&json, format!("Added tag {name}. {hint}"))
    }

    pub fn record_no_change(&self, reason: String) -> Result<ExitCode> {
        let tag = self.resolve_tag(&Store::new(self.root).load()?)?;
        let id = self.open_guard()?.record_no_change(&tag, reason)?;
        let message = format!("Recorded: task {id} needs no change.");
        self.global.print_result(&json!({"recorded": true, "id": id}), message)
    }

    pub fn use_tag(&self, name: &str) -> Result<ExitCode> {
        self.open_guard()?.authorize_tag_switch()?;
        Store::new(self.root).switch_tag(name)?;
        self.global.print_result(&json!({"activeTag": name}), format!("The active tag is {name}."))
    }
}
