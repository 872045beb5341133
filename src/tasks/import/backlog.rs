//! Reads Backlog.md: one Markdown file per task, with YAML front matter.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Map, Value};

use super::ordering::make_id_key;
use super::plan::{Plan, PlanFormat, PlanTask, append_paragraph, parse_tracker_status};
use crate::error::make_user_error;
use crate::tasks::record::convert_to_text;
use crate::tasks::{NewTask, Record, TaskId};
use crate::{files, limits, text};

const TASK_DIRECTORIES: [&str; 2] = ["tasks", "completed"];
/// The other keys are not parsed: Backlog.md accepts `assignee: @name`, which is invalid YAML.
const KEYS: [&str; 6] = ["id", "title", "status", "dependencies", "priority", "parent_task_id"];

/// Splits `markdown` into its front matter and its body.
pub fn split_front_matter(markdown: &str) -> Option<(&str, &str)> {
    let (first_line, rest) = markdown.trim_start().split_once('\n')?;
    let (front_matter, body) = rest.split_once("\n---").filter(|_| first_line.trim() == "---")?;
    Some((front_matter, body.split_once('\n').map_or("", |(_, body)| body)))
}

pub fn is_task_file(markdown: &str) -> bool {
    // Searching the first lines also detects a task with text above its front matter.
    let has_key = |key| markdown.lines().take(40).any(|line| get_key(line).as_deref() == Some(key));
    ["id", "title", "status"].into_iter().all(has_key)
        && markdown.lines().take(10).any(|line| line.trim() == "---")
}

fn get_key(line: &str) -> Option<String> {
    let (key, _) = line.split_once(':').filter(|_| line.starts_with(char::is_alphabetic))?;
    Some(key.trim().to_ascii_lowercase())
}

/// Returns the backlog directory that contains `directory`, or else `directory`.
pub fn find_backlog_root(directory: &Path) -> &Path {
    let is_task_directory = TASK_DIRECTORIES.iter().any(|name| directory.ends_with(name));
    directory.parent().filter(|_| is_task_directory).unwrap_or(directory)
}

pub fn read_backlog_file(path: &Path, markdown: &str) -> Result<Plan> {
    let tasks = vec![parse_task(path, markdown)?];
    Ok(Plan { tasks, is_partial: true, ..Plan::new(PlanFormat::Backlog) })
}

pub fn read_backlog_directory(root: &Path) -> Result<Plan> {
    let mut directories: Vec<_> = TASK_DIRECTORIES.iter().map(|name| root.join(name)).collect();
    directories.retain(|directory| directory.is_dir());
    if directories.is_empty() {
        directories.push(root.to_owned());
    }
    let mut plan = Plan::new(PlanFormat::Backlog);
    for directory in directories {
        for path in list_markdown_files(&directory)? {
            let markdown =
                files::read_text(&path, limits::MAX_PROMPT_FILE_BYTES)?.unwrap_or_default();
            match is_task_file(&markdown) {
                true => plan.tasks.push(parse_task(&path, &markdown)?),
                false => plan.add_omission(
                    "files with no id, title and status",
                    files::format_relative_path(root, &path),
                ),
            }
        }
    }
    for name in ["archive", "drafts"].into_iter().filter(|name| root.join(name).is_dir()) {
        plan.add_omission("archived tasks and drafts", format_args!("{name}/"));
    }
    plan.tasks.sort_by(|a, b| a.id.cmp(&b.id));
    normalize_prefixes(&mut plan.tasks);
    Ok(plan)
}

pub fn list_markdown_files(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs_err::read_dir(directory)?.map(|entry| entry.map(|entry| entry.path()));
    let mut paths = entries.collect::<Result<Vec<_>, _>>()?;
    paths.retain(|path| {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
    });
    paths.sort();
    Ok(paths)
}

/// Resolves `task-208` to `BACK-208`, because a project's id prefix can change.
fn normalize_prefixes(tasks: &mut [PlanTask]) {
    let get_number = |id: &TaskId| {
        make_id_key(id).trim_start_matches(|c: char| !matches!(c, '1'..='9')).to_owned()
    };
    let mut ids = HashMap::new();
    for id in tasks.iter().filter_map(|task| task.id.as_ref()) {
        ids.insert(make_id_key(id), id.clone());
        ids.entry(get_number(id)).or_insert_with(|| id.clone());
    }
    for id in tasks.iter_mut().flat_map(|task| task.references.iter_mut().chain(&mut task.parent)) {
        if let Some(known) = ids.get(&make_id_key(id)).or_else(|| ids.get(&get_number(id))) {
            *id = known.clone();
        }
    }
}

fn parse_task(path: &Path, markdown: &str) -> Result<PlanTask> {
    let make_error = |detail: &str| {
        let message = format!("{} is not a valid Backlog.md task: {detail}", path.display());
        make_user_error(
            message,
            "fix the front matter, between the `---` lines at the file's start",
        )
    };
    let (front_matter, body) =
        split_front_matter(markdown).ok_or_else(|| make_error("it has no front matter"))?;
    let mut is_used = false;
    let used_lines = front_matter.lines().filter(|line| {
        is_used = get_key(line).map_or(is_used, |key| KEYS.contains(&&*key));
        is_used
    });
    let fields: Map<String, Value> =
        serde_saphyr::from_str(&used_lines.collect::<Vec<_>>().join("\n"))
            .map_err(|error| make_error(&error.to_string()))?;
    let fields = Record(fields);
    let parse_id = |id: &str| id.parse::<TaskId>().map_err(|error| make_error(&error));
    let references =
        fields.get("dependencies").cloned().and_then(convert_to_text).unwrap_or_default();
    let references = references.split([',', '\n']).filter(|id| !id.trim().is_empty());
    let priority = fields.get_line("priority");
    let mut task = PlanTask {
        id: Some(parse_id(&fields.get_line("id"))?),
        title: fields.get_line("title"),
        status: parse_tracker_status(&fields.get_line("status")),
        priority: NewTask::PRIORITIES.into_iter().find(|name| priority.eq_ignore_ascii_case(name)),
        references: references.map(parse_id).collect::<Result<_>>()?,
        parent: fields.get_line("parent_task_id").parse().ok(),
        ..PlanTask::default()
    };
    let is_marker = |line: &&str| line.starts_with("<!--") && line.ends_with("-->");
    let lines: Vec<_> = body.lines().map(str::trim_end).filter(|line| !is_marker(line)).collect();
    for section in lines.chunk_by(|_, line| !line.starts_with("## ")) {
        let heading = section[0].strip_prefix("## ").map(text::normalize_keyword);
        let (field, lines) = match heading.as_deref() {
            Some("description") => (&mut task.description, &section[1..]),
            Some("acceptance-criteria" | "definition-of-done") => {
                (&mut task.test_strategy, &section[1..])
            }
            _ => (&mut task.details, section),
        };
        append_paragraph(field, lines.join("\n").trim_start_matches('\n'));
    }
    Ok(task)
}
