//! `tasks show` and `tasks next`. The JSON keys and their order match the Python tool's.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::list::{format_list, get_status_style, list_running_ids};
use crate::cli::global_args::{Format, GlobalArgs};
use crate::command_hints::CommandHints;
use crate::journal::history::{CycleRecord, History};
use crate::tasks::{NextTask, TaskEntry, TaskId, TaskStatus};
use crate::text;
use crate::ui::{self, Line, TextStyle};
use crate::workspace::TagContext;

const RECENT_RUN_COUNT: usize = 3;

pub fn cmd_show(
    root: &Path,
    context: &TagContext,
    id: &TaskId,
    global: &GlobalArgs,
) -> Result<ExitCode> {
    let entry = context.queue.get_entry(&context.tag_name, id)?;
    let last_cycle = find_last_cycle(root, context, &entry);
    if global.format == Format::Plain {
        return print_task(root, context, &entry, last_cycle);
    }
    let mut record = context.queue.parse_entry_record(&entry)?;
    record.set("id", json!(entry.id));
    record.set("status", json!(record.get_status()));
    if !entry.is_subtask() {
        if record.has_field("dependencies") {
            record.set("dependencies", json!(entry.task.dependencies));
        }
        if let Some(score) = context.scores.get_score(entry.task) {
            record.set("complexity", json!(score));
        }
    }
    let mut output = json!({"found": true, "task": record.0});
    if let Some((run, cycle)) = last_cycle {
        output["lastCycle"] = json!(cycle);
        output["lastCycle"]["run"] = run.into();
    }
    global.print_result(&output, "")
}

/// Most pending tasks have no cycle, so only the recent runs are searched for one.
fn find_last_cycle(
    root: &Path,
    context: &TagContext,
    entry: &TaskEntry,
) -> Option<(String, CycleRecord)> {
    let max_run_count = match entry.task.status.is_schedulable() {
        _ if entry.is_subtask() => return None,
        true => RECENT_RUN_COUNT,
        false => usize::MAX,
    };
    History::load(root).ok()?.find_latest_cycle(&context.tag_name, entry.task, max_run_count)
}

fn format_cycle((run, CycleRecord { report, .. }): (String, CycleRecord)) -> String {
    let result = format!("{}, in run {run}", ui::summary::format_result(&report));
    let reason = report.reason.as_deref().map(text::collapse_whitespace);
    let evidence = report.evidence.map(|evidence| format!("evidence: {evidence}"));
    let lines = [result].into_iter().chain(reason).chain(evidence);
    lines.chain(ui::evidence::list_details(&report)).collect::<Vec<_>>().join("\n")
}

pub fn cmd_next(root: &Path, context: &TagContext, global: &GlobalArgs) -> Result<ExitCode> {
    let tag = &context.tag_name;
    let none = |state: &str| json!({"found": false, "tag": tag, "task": null, "state": state});
    let (json, message) = match context.get_tag()?.select_next_task() {
        NextTask::Ready(task) if global.format == Format::Plain => {
            return cmd_show(root, context, &task.id, global);
        }
        NextTask::Ready(task) => {
            let task = json!({
                "id": task.id, "title": task.title, "status": task.status, "priority": task.priority,
                "complexity": context.scores.get_score(task), "description": task.description,
            });
            (json!({"found": true, "tag": tag, "task": task}), String::new())
        }
        NextTask::Finished if context.get_tag()?.tasks().is_empty() => {
            (none("finished"), "has no tasks. Add one with `cyclopsctl tasks add TITLE`".into())
        }
        NextTask::Finished => (none("finished"), "is finished".into()),
        NextTask::Blocked(reasons) => {
            let mut json = none("blocked");
            json["blockedBy"] = json!(reasons);
            (json, format!("is blocked: {}", text::format_list(&reasons)))
        }
    };
    global.print_result(&json, format!("Tag {tag} {message}."))
}

fn print_task(
    root: &Path,
    context: &TagContext,
    entry: &TaskEntry,
    last_cycle: Option<(String, CycleRecord)>,
) -> Result<ExitCode> {
    let (record, task) = (context.queue.parse_entry_record(entry)?, entry.task);
    let is_running = !entry.is_subtask() && list_running_ids(root, context).contains(&task.id);
    let status = match record.get_status() {
        TaskStatus::Pending if is_running => TaskStatus::InProgress,
        status => status,
    };
    let last_cycle = last_cycle.filter(|(_, cycle)| cycle.ended || !is_running);
    let next_command = (status == TaskStatus::Blocked && !entry.is_subtask()).then(|| {
        let cycle = last_cycle.as_ref().map(|(_, cycle)| &cycle.report);
        CommandHints::for_tag(Some(&context.tag_name)).suggest_retry(&task.id, cycle)
    });
    let title = record.get_text("title").unwrap_or_default();
    let reason = record.get_reason().map(|reason| format!(" ({reason})")).unwrap_or_default();
    let heading = format!("Task {}: {}", entry.id, record.get_line("title"));
    let mut page = Line::from_styled(TextStyle::Bold, heading)
        .with_text("\nStatus: ")
        .with_styled(get_status_style(&status), &status)
        .with_text(reason);
    let mut subtasks = Vec::new();
    if !entry.is_subtask() {
        let score = context.scores.get_score(task);
        page = page
            .with_text(format!("\nPriority: {}", format_list(task.priority.as_slice())))
            .with_text(format!("\nComplexity: {}", format_list(score.as_slice())))
            .with_text(format!("\nDependencies: {}", format_list(&task.dependencies)));
        for subtask in context.queue.list_subtasks(task)? {
            let record = context.queue.parse_entry_record(&subtask)?;
            let title = record.get_line("title");
            subtasks.push(format!("{} {title} ({})", subtask.id, record.get_status()));
        }
    }
    let sections = [
        ("Description", record.get_text("description").filter(|description| *description != title)),
        ("Details", record.get_text("details")),
        ("Test strategy", record.get_text("testStrategy")),
        ("Acceptance command", record.get_acceptance()),
        ("Subtasks", super::values::trim_non_blank(&subtasks.join("\n"))),
        ("Last cycle", last_cycle.map(format_cycle)),
    ];
    for (heading, body) in sections {
        let Some(body) = body else { continue };
        page = page.with_text("\n\n").with_styled(TextStyle::Bold, heading);
        page = page.with_text(format_args!("\n{body}"));
    }
    if let Some(command) = next_command {
        page = page.with_text("\n\n").with_styled(TextStyle::Bold, "Next: ").with_text(command);
    }
    ui::print_stdout(&page)?;
    Ok(ExitCode::SUCCESS)
}
