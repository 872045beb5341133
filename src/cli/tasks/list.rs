//! `tasks list` and `tasks tags`. The JSON keys and their order match the Python tool's.

use std::fmt::{self, Display};
use std::path::Path;
use std::process::ExitCode;
use std::str::FromStr;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::json;

use crate::cli::global_args::{Format, GlobalArgs};
use crate::journal::ActiveRun;
use crate::tasks::{DEFAULT_TAG, Score, Store, Task, TaskId, TaskStatus};
use crate::text;
use crate::ui::{self, Layout, Table, TextStyle};
use crate::workspace::{OpenCycle, TagContext};

#[derive(Args)]
pub struct SelectionArgs {
    /// all, or a status; pending means everything that is neither done nor cancelled
    #[arg(default_value = "all")]
    filter: Filter,
    /// Only ready tasks
    #[arg(long)]
    ready: bool,
    /// Only tasks whose title, description, details, test strategy or subtasks contain this text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    search: Option<String>,
}

impl SelectionArgs {
    /// Returns the matching tasks, sorted by id.
    pub fn select_tasks<'a>(&self, context: &'a TagContext) -> Result<Vec<&'a Task>> {
        let (tag, query) = (context.get_tag()?, self.search.as_deref().map(text::fold_case));
        let mut selected = Vec::new();
        for task in tag.tasks() {
            let is_match =
                |text: &str| anyhow::Ok(context.queue.parse_record(task)?.contains_text(text));
            if self.filter.matches_task(task)
                && (!self.ready || tag.is_ready(task))
                && query.as_deref().map_or(Ok(true), is_match)?
            {
                selected.push(task);
            }
        }
        Ok(selected)
    }
}

#[derive(Clone)]
enum Filter {
    All,
    Status(TaskStatus),
}

impl FromStr for Filter {
    type Err = String;

    fn from_str(input: &str) -> Result<Self, String> {
        if input.eq_ignore_ascii_case("all") {
            Ok(Self::All)
        } else {
            input
                .parse()
                .map(Self::Status)
                .map_err(|known| format!("a filter is all or a status; {known}"))
        }
    }
}

impl Filter {
    fn matches_task(&self, task: &Task) -> bool {
        match self {
            Self::All => true,
            Self::Status(TaskStatus::Pending) => task.status.is_open(),
            Self::Status(status) => task.status == *status,
        }
    }

    fn as_str(&self) -> &str {
        match self {
            Self::All => "all",
            Self::Status(status) => status.as_str(),
        }
    }
}

pub fn cmd_list(
    root: &Path,
    context: &TagContext,
    selection: &SelectionArgs,
    layout: Layout,
    global: &GlobalArgs,
) -> Result<ExitCode> {
    #[derive(Serialize)]
    struct ListedTask<'a> {
        id: &'a TaskId,
        title: &'a str,
        status: &'a TaskStatus,
        #[serde(skip_serializing_if = "Option::is_none")]
        priority: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        complexity: Option<Score>,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        dependencies: &'a [TaskId],
        #[serde(skip_serializing_if = "Option::is_none")]
        description: Option<&'a str>,
    }
    #[derive(Serialize)]
    struct Listing<'a> {
        tasks: Vec<ListedTask<'a>>,
        tag: &'a str,
        filter: &'a str,
    }

    let tasks = selection.select_tasks(context)?.into_iter().map(|task| ListedTask {
        id: &task.id,
        title: &task.title,
        status: &task.status,
        priority: task.priority.as_deref(),
        complexity: context.scores.get_score(task),
        dependencies: &task.dependencies,
        description: task.description.as_deref(),
    });
    if global.format == Format::Json {
        let (tag, filter) = (&context.tag_name, selection.filter.as_str());
        return global.print_result(&Listing { tasks: tasks.collect(), tag, filter }, "");
    }
    let mut table = Table::new(&["ID", "Title", "Status", "Complexity", "Dependencies"]);
    let (running_ids, in_progress) = (list_running_ids(root, context), TaskStatus::InProgress);
    for task in tasks {
        let is_running = *task.status == TaskStatus::Pending && running_ids.contains(task.id);
        let status = if is_running { &in_progress } else { task.status };
        let score = format_list(task.complexity.as_slice());
        let dependencies = format_list(task.dependencies);
        let style = get_status_style(status);
        table.add_row(style, &[task.id, &task.title, status, &score, &dependencies]);
    }
    table.print(layout)?;
    Ok(ExitCode::SUCCESS)
}

/// The queue stores no status for a running task. An unreadable journal must not fail a view.
pub fn list_running_ids(root: &Path, context: &TagContext) -> Vec<TaskId> {
    let active = ActiveRun::find(root).ok().flatten();
    active.and_then(|_| OpenCycle::list_task_ids(root, &context.tag_name).ok()).unwrap_or_default()
}

pub fn get_status_style(status: &TaskStatus) -> TextStyle {
    match status {
        TaskStatus::Pending => TextStyle::Plain,
        TaskStatus::InProgress => TextStyle::Success,
        TaskStatus::Done | TaskStatus::Cancelled => TextStyle::Dim,
        _ => TextStyle::Warning,
    }
}

/// Formats `items` comma-separated, or as `-` if empty.
pub fn format_list(items: &[impl Display]) -> impl Display {
    fmt::from_fn(move |f| match items {
        [] => f.write_str("-"),
        [first, rest @ ..] => {
            first.fmt(f).and_then(|()| rest.iter().try_for_each(|item| write!(f, ", {item}")))
        }
    })
}

pub fn cmd_tags(root: &Path, layout: Layout, global: &GlobalArgs) -> Result<ExitCode> {
    let store = Store::new(root);
    let queue = store.get_queue_path().exists().then(|| store.load()).transpose()?;
    let active =
        queue.as_ref().map_or(Ok(DEFAULT_TAG.into()), |queue| store.get_active_tag(queue))?;
    let (mut table, mut listed) =
        (Table::new(&["Tag", "Total", "Done", "Pending", "Active"]), Vec::new());
    for tag in queue.iter().flat_map(|queue| queue.tags()) {
        let total = tag.tasks().len();
        let done = tag.count_tasks(TaskStatus::is_done);
        let pending = tag.count_tasks(TaskStatus::is_open);
        let is_active = tag.name == active;
        table.add_row(
            if is_active { TextStyle::Success } else { TextStyle::Plain },
            &[&tag.name, &total, &done, &pending, &if is_active { "*" } else { "" }],
        );
        listed.push(json!({"name": tag.name, "total": total, "done": done, "pending": pending, "active": is_active}));
    }
    match global.format {
        Format::Json => ui::print_json(&json!({"activeTag": active, "tags": listed}))?,
        Format::Plain => table.print(layout)?,
    }
    Ok(ExitCode::SUCCESS)
}
