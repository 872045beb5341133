//! `report --requirements`: each requirement of the PRD, with its tasks, status and evidence.

use std::collections::BTreeMap;
use std::io;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::args::load_history;
use crate::cli::global_args::{Format, GlobalArgs};
use crate::config::{ConfigSources, Project};
use crate::error::make_user_error;
use crate::evidence::Evidence;
use crate::journal::history::Report;
use crate::requirements::Requirements;
use crate::setup::Prd;
use crate::tasks::{Coverage, Queue, Task, TaskId, TaskStatus};
use crate::ui::{self, Layout, Line, Table, TextStyle};
use crate::{handover, text};

const HEADINGS: [&str; 4] = ["Requirement", "Tasks", "Status", "Evidence"];

#[derive(Serialize)]
pub struct RequirementRow<'a> {
    id: &'a str,
    text: &'a str,
    status: &'static str,
    tasks: Vec<TaskRow<'a>>,
}

#[derive(Serialize)]
struct TaskRow<'a> {
    id: &'a TaskId,
    status: &'a str,
    evidence: Option<Evidence>,
}

/// `print_rows` prints the report unless the format is JSON.
pub fn print_requirements(
    global: &GlobalArgs,
    print_rows: fn(&[RequirementRow]) -> io::Result<()>,
) -> Result<()> {
    let (root, history) = load_history(global)?;
    let project = Project::open(Some(&root), &ConfigSources::default())?;
    let prd = Prd::find(&project, None)?.ok_or_else(|| {
        make_user_error("--requirements: the project has no PRD", "write the PRD to prd.md")
    })?;
    let requirements = Requirements::parse(&prd.text);
    if requirements.is_empty() {
        return Err(make_user_error(
            format!("--requirements: {} defines no requirement ids", prd.name),
            "start each requirement with an id, as in `- FR-1: text`",
        ));
    }
    let queue = Queue::load_or_empty(&project.store().get_queue_path())?;
    let tag_name = project.resolve_tag_name(&queue)?;
    let tag = queue.find_tag(&tag_name).map(|_| queue.get_tag(&tag_name)).transpose()?;
    let coverage = Coverage::from_tag(&requirements, &queue, tag)?;

    let report = history.build_report(None, None)?;
    // The last cycle applies. The key includes the title, because a new plan reuses task ids.
    let evidence_by_task: BTreeMap<_, _> = (report.runs.iter())
        .filter(|run| run.tag == tag_name)
        .flat_map(|run| &run.cycles)
        .map(|cycle| {
            let title = text::collapse_whitespace(&cycle.report.title);
            ((cycle.report.task.clone(), title), cycle.report.evidence)
        })
        .collect();
    let mut rows = Vec::new();
    for (requirement, task_ids) in requirements.iter().zip(&coverage.task_ids) {
        let tasks: Vec<_> =
            task_ids.iter().map(|id| queue.get_task(&tag_name, id)).collect::<Result<_>>()?;
        let status = derive_status(&tasks);
        let tasks = tasks.into_iter().map(|task| {
            let key = (task.id.clone(), text::collapse_whitespace(&task.title));
            let evidence = evidence_by_task.get(&key).copied().flatten();
            let evidence = evidence.filter(|_| task.status.is_done());
            TaskRow { id: &task.id, status: task.status.as_str(), evidence }
        });
        let (id, text) = (requirement.id.as_str(), requirement.text.as_str());
        rows.push(RequirementRow { id, text, status, tasks: tasks.collect() });
    }

    for warning in report.warnings.iter().chain(&coverage.unknown_citations) {
        ui::print_warning(warning);
    }
    match global.format {
        Format::Json => {
            ui::print_json(&json!({"prd": prd.name, "tag": tag_name, "requirements": rows}))
        }
        Format::Plain => Ok(print_rows(&rows)?),
    }
}

/// Sets the `requirement_ids` of each cycle whose task is still in the queue.
pub fn add_requirement_ids(project: &Project, report: &mut Report) {
    let requirements = handover::read_requirements(&project.root);
    let ids: Vec<_> = requirements.iter().map(|requirement| &requirement.id).collect();
    let Some(queue) = (!ids.is_empty()).then(|| project.store().load().ok()).flatten() else {
        return;
    };
    for run in &mut report.runs {
        for cycle in &mut run.cycles {
            // A new plan reuses task ids, so the titles are compared too.
            if let Ok(task) = queue.get_task(&run.tag, &cycle.report.task)
                && task.title == cycle.report.title
                && let Ok(record) = queue.parse_record(task)
            {
                let indexes = requirements.find_citations(&record.join_texts()).indexes;
                cycle.requirement_ids = indexes.iter().map(|index| ids[*index].clone()).collect();
            }
        }
    }
}

fn derive_status(tasks: &[&Task]) -> &'static str {
    let has_status = |status: TaskStatus| tasks.iter().any(|task| task.status == status);
    if tasks.is_empty() {
        "uncovered"
    } else if tasks.iter().all(|task| task.status.is_done()) {
        "done"
    } else if has_status(TaskStatus::Blocked) {
        "blocked"
    } else if [TaskStatus::Done, TaskStatus::InProgress, TaskStatus::Review]
        .into_iter()
        .any(has_status)
    {
        "in-progress"
    } else {
        "pending"
    }
}

pub fn print_table(rows: &[RequirementRow]) -> io::Result<()> {
    let mut table = Table::new(&HEADINGS);
    for row in rows {
        let [id, task_ids, status, evidence] = format_cells(row);
        let style = if row.tasks.is_empty() { TextStyle::Warning } else { TextStyle::Plain };
        table.add_row(style, &[&id, &task_ids, &status, &evidence]);
    }
    table.print(Layout::for_stdout())
}

pub fn print_markdown(rows: &[RequirementRow]) -> io::Result<()> {
    let table = ui::report::markdown::format_table(HEADINGS, rows.iter().map(format_cells));
    ui::print_stdout(&Line::new(format!("## Requirements\n\n{table}")))
}

fn format_cells(row: &RequirementRow) -> [String; 4] {
    let join_cells =
        |cells: Vec<String>| if cells.is_empty() { "-".to_owned() } else { cells.join(", ") };
    let task_ids = join_cells(row.tasks.iter().map(|task| task.id.to_string()).collect());
    let evidence =
        row.tasks.iter().filter_map(|task| Some(format!("{}: {}", task.id, task.evidence?)));
    [row.id.into(), task_ids, row.status.into(), join_cells(evidence.collect())]
}
