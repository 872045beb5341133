//! Imports a Task Master project without modifying its files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use crate::config::Project;
use crate::tasks::{self, DEFAULT_TAG, Queue, Scores, TaskStatus};
use crate::{files, limits};

const QUEUE_PATHS: [&str; 2] = [".taskmaster/tasks/tasks.json", "tasks/tasks.json"];
const REPORT_DIRECTORIES: [&str; 2] = [".taskmaster/reports", "scripts"];

pub fn has_tasks(queue: &Queue) -> bool {
    queue.tags().iter().any(|tag| !tag.tasks().is_empty())
}

/// Returns each target path and its contents. The queue is last, because its existence marks the
/// import as complete.
pub fn collect_files(project: &Project) -> Result<Vec<(PathBuf, String)>> {
    let root = &project.root;
    let Some(source) = QUEUE_PATHS.iter().map(|path| root.join(path)).find(|path| path.is_file())
    else {
        return Ok(Vec::new());
    };
    let json = files::read_text(&source, limits::MAX_DATA_FILE_BYTES)?.unwrap_or_default();
    let queue = tasks::parse_task_master_queue(&source, &json)?;
    if !has_tasks(&queue) {
        return Ok(Vec::new());
    }
    let mut copies = Vec::from_iter(read_reports(project)?);
    let queue_path = project.store().get_queue_path();
    copies.push((
        queue_path.with_file_name("state.json"),
        format!("{:#}\n", json!({"currentTag": select_active_tag(root, &queue)})),
    ));
    copies.push((queue_path, queue.text().to_owned()));
    Ok(copies)
}

/// Returns the contents of each Task Master report, indexed by target path.
fn read_reports(project: &Project) -> Result<BTreeMap<PathBuf, String>> {
    let default_path = &project.settings.complexity_report;
    let directories =
        REPORT_DIRECTORIES.iter().filter_map(|name| fs::read_dir(project.root.join(name)).ok());
    let mut reports = BTreeMap::new();
    for entry in directories.flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let suffix =
            name.strip_prefix("task-complexity-report").and_then(|rest| rest.strip_suffix(".json"));
        let target = match (suffix, suffix.and_then(|suffix| suffix.strip_prefix('_'))) {
            (Some(""), _) => default_path.clone(),
            (_, Some(tag)) => Scores::get_tag_report_path(default_path, tag),
            _ => continue,
        };
        if let Some(text) = files::read_text(&entry.path(), limits::MAX_DATA_FILE_BYTES)? {
            reports.entry(target).or_insert(text);
        }
    }
    Ok(reports)
}

/// Returns Task Master's `currentTag` if it has tasks, otherwise the first tag with open tasks.
fn select_active_tag(root: &Path, queue: &Queue) -> String {
    let state =
        files::read_text(&root.join(".taskmaster/state.json"), limits::MAX_SETTINGS_FILE_BYTES)
            .ok()
            .flatten();
    let state: Value = state.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    let current_tag = queue
        .find_tag(state["currentTag"].as_str().unwrap_or(DEFAULT_TAG))
        .filter(|tag| !tag.tasks().is_empty());
    let first_open_tag = || {
        queue
            .tags()
            .iter()
            .min_by_key(|tag| (tag.count_tasks(TaskStatus::is_open) == 0, tag.tasks().is_empty()))
    };
    current_tag.or_else(first_open_tag).map_or(DEFAULT_TAG.into(), |tag| tag.name.clone())
}
