//! Detects the format of a plan's file or directory, and reads it.

use std::path::Path;

use anyhow::Result;

use super::plan::{Plan, PlanFormat, append_paragraph};
use super::{backlog, beads, markdown, ordering, outline, ralph, task_master};
use crate::error::make_user_error;
use crate::tasks::TaskStatus;
use crate::tasks::splice::Node;
use crate::{files, limits, text};

const FORMATS_HINT: &str = "pass a plan of Task Master, Spec Kit, Kiro, OpenSpec, ralphex, Ralph (prd.json), Backlog.md or beads, or a Markdown checklist with lines like `- [ ] Title`";
/// The files beside a `tasks.md` that its tasks refer to.
const COMPANION_FILES: [&str; 5] =
    ["spec.md", "plan.md", "requirements.md", "design.md", "proposal.md"];

/// Reads the plan at `path`, for the project at `root`.
pub fn read_plan(root: &Path, path: &Path, from_tag: Option<&str>) -> Result<Plan> {
    let inner_file = ["tasks.md", "issues.jsonl", "tasks.json", "tasks/tasks.json"]
        .into_iter()
        .map(|name| path.join(name))
        .find(|path| path.is_file());
    let path = inner_file.as_deref().unwrap_or(path);
    let absolute = dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let relative = absolute.strip_prefix(root).unwrap_or(&absolute);
    let mut plan = match path.is_dir() {
        true => backlog::read_backlog_directory(backlog::find_backlog_root(&absolute))?,
        false => read_file(path, relative, from_tag)?,
    };
    if plan.tasks.is_empty() {
        let reasons = text::format_list(plan.omissions.keys());
        let detail = if reasons.is_empty() { reasons } else { format!(", only {reasons}") };
        let message = format!("{} has no tasks in a supported format{detail}", path.display());
        return Err(make_user_error(message, FORMATS_HINT));
    }
    if from_tag.is_some() && plan.format != PlanFormat::TaskMaster {
        let message =
            format!("{} has the format {}, which has no tags", path.display(), plan.format);
        return Err(make_user_error(message, "omit `--from-tag`; `--tag` selects the target tag"));
    }
    let directory = if path.is_dir() { &absolute } else { absolute.parent().unwrap_or(root) };
    let location = match plan.format {
        PlanFormat::Backlog => backlog::find_backlog_root(directory),
        _ => &absolute,
    };
    plan.path = files::format_relative_path(root, location);
    if plan.path.is_empty() {
        plan.path = ".".into();
    }
    // A tool gives each feature a directory, and often the same title.
    if directory
        .parent()
        .is_some_and(|parent| parent.ends_with("specs") || parent.ends_with("changes"))
    {
        plan.name = directory.file_name().unwrap_or_default().to_string_lossy().into_owned();
    }
    if plan.format != PlanFormat::TaskMaster {
        ordering::resolve_dependencies(&mut plan).map_err(|cycle| {
            let message = format!("in {}, {cycle}", path.display());
            make_user_error(message, "remove one of those dependencies from the file")
        })?;
    }
    if ordering::is_sequential(&plan) {
        ordering::add_sequence_edges(&mut plan.tasks);
        append_source_references(&mut plan, directory);
    }
    for task in &mut plan.tasks {
        task.dependencies.sort_unstable();
        task.dependencies.dedup();
    }
    add_status_warnings(&mut plan, relative);
    Ok(plan)
}

fn read_file(path: &Path, relative_path: &Path, from_tag: Option<&str>) -> Result<Plan> {
    let contents = files::read_text(path, limits::MAX_DATA_FILE_BYTES)?.ok_or_else(|| {
        make_user_error(format!("{} does not exist", path.display()), FORMATS_HINT)
    })?;
    let has_extension =
        |name| path.extension().is_some_and(|other| other.eq_ignore_ascii_case(name));
    let start = contents.trim_start();
    if start.starts_with('{')
        || (!start.is_empty() && (has_extension("json") || has_extension("jsonl")))
    {
        return read_json(path, &contents, from_tag);
    }
    if contents.len() as u64 > limits::MAX_PROMPT_FILE_BYTES {
        let (path, limit) = (path.display(), limits::MAX_PROMPT_FILE_BYTES / limits::MIB);
        let message = format!("{path} is larger than the limit of {limit} MiB for a checklist");
        return Err(make_user_error(message, "split it, and import each part"));
    }
    let contents = contents.replace("\r\n", "\n").replace('\r', "\n");
    // Text that was copied from a terminal has color codes, which would hide its markers.
    let contents = anstream::adapter::strip_str(&contents).to_string();
    if backlog::is_task_file(&contents) {
        let outline = outline::parse_outline(&contents);
        let plan = outline.map(|outline| markdown::read_markdown(relative_path, &outline));
        // Another tool's plan can have the same keys in its front matter.
        let is_other_plan =
            !contents.contains("\ndependencies:") && plan.is_ok_and(|plan| !plan.tasks.is_empty());
        if !is_other_plan {
            return backlog::read_backlog_file(path, &contents);
        }
    }
    let outline = outline::parse_outline(&contents).map_err(|(line_number, detail)| {
        make_user_error(
            format!("{}, line {line_number}, {detail}", path.display()),
            "fix or remove that line",
        )
    })?;
    Ok(markdown::read_markdown(relative_path, &outline))
}

fn read_json(path: &Path, json: &str, from_tag: Option<&str>) -> Result<Plan> {
    let make_error = |description: &str, detail: String| {
        let message = format!("{} is not {description}: {detail}", path.display());
        make_user_error(message, format!("fix the file, or {FORMATS_HINT}"))
    };
    let Some(first_value) = Node::parse_at(json, 0) else {
        return match serde_json::from_str::<serde::de::IgnoredAny>(json) {
            Ok(_) => Ok(Plan::new(PlanFormat::TaskMaster)),
            Err(error) => Err(make_error("valid JSON", text::format_json_error(json, &error))),
        };
    };
    let has_key = |key: &str| first_value.find_member(key).is_some();
    if ralph::STORY_KEYS.into_iter().any(has_key) {
        return ralph::read_ralph(json).map_err(|detail| make_error("a valid Ralph plan", detail));
    }
    let first_element = first_value.items.first().and_then(|item| first_value.parse_child(item));
    // `bd list --json` prints the issues as one list.
    if first_element.is_some_and(|issue| issue.find_member("issue_type").is_some()) {
        let lines: Vec<_> = first_value.items.iter().map(|item| item.value.get()).collect();
        return beads::read_beads(&lines.join("\n"))
            .map_err(|detail| make_error("a valid beads file", detail));
    }
    if has_key("_type") || (has_key("id") && has_key("title") && !has_key("tasks")) {
        return beads::read_beads(json).map_err(|detail| make_error("a valid beads file", detail));
    }
    let is_task =
        |node: Node| node.find_member("id").is_some() && node.find_member("title").is_some();
    let is_task_list = |node: &Node| {
        node.items.first().and_then(|item| node.parse_child(item)).is_some_and(is_task)
    };
    // Only Task Master has a tag that is a bare list, and its default tag is `master`.
    let is_task_master = match first_value.is_list() {
        true => is_task_list(&first_value),
        false => {
            has_key("tasks")
                || has_key("master")
                || first_value.items.iter().any(|item| {
                    first_value.parse_child(item).is_some_and(|tag| {
                        tag.find_member("tasks").is_some()
                            || (path.ends_with("tasks.json") && tag.is_list() && is_task_list(&tag))
                    })
                })
        }
    };
    match is_task_master {
        true => task_master::read_task_master(path, json, from_tag),
        false => Ok(Plan::new(PlanFormat::TaskMaster)),
    }
}

/// Tells the agent where each task is defined, since its text refers to the rest of the plan.
fn append_source_references(plan: &mut Plan, directory: &Path) {
    let has_companions =
        matches!(plan.format, PlanFormat::SpecKit | PlanFormat::Kiro | PlanFormat::OpenSpec);
    let companions = COMPANION_FILES.into_iter().filter(|name| {
        has_companions && !plan.path.ends_with(name) && directory.join(name).is_file()
    });
    let companions = match text::format_list(companions) {
        names if names.is_empty() => names,
        names => format!(" See also {names} in its directory."),
    };
    for task in &mut plan.tasks {
        let Some(id) = &task.id else { continue };
        append_paragraph(
            &mut task.details,
            &format!("Source: task {id} of {}.{companions}", plan.path),
        );
    }
}

fn add_status_warnings(plan: &mut Plan, relative_path: &Path) {
    let (mut unknown, mut unfinished, mut finished) = (Vec::new(), Vec::new(), Vec::new());
    for task in &plan.tasks {
        let name = || {
            task.id.as_ref().map_or_else(
                || format!("{:?}", text::truncate_line(&task.title, 40)),
                ToString::to_string,
            )
        };
        let has_open_subtask = task.subtasks.iter().any(|subtask| subtask.status.is_open());
        match &task.status {
            TaskStatus::Other(status) => unknown.push(format!("{} ({status:?})", name())),
            TaskStatus::Done if has_open_subtask => unfinished.push(name()),
            TaskStatus::Pending if !has_open_subtask && !task.subtasks.is_empty() => {
                finished.push(name())
            }
            _ => {}
        }
    }
    plan.add_list_warning("tasks with an unknown status are never ready", &unknown);
    plan.add_list_warning("tasks are done, so their open subtasks will not run", &unfinished);
    plan.add_list_warning("tasks are pending, although all their subtasks are done", &finished);
    let is_archived = relative_path.ancestors().any(|path| path.ends_with("changes/archive"));
    if is_archived && plan.count_open_tasks() > 0 {
        plan.tasks
            .iter_mut()
            .filter(|task| task.status.is_open())
            .for_each(|task| task.status = TaskStatus::Deferred);
        plan.warnings.push("the change is archived, so its open tasks are deferred".into());
    }
}
