//! The intermediate form that every plan format is read into.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::tasks::{TaskId, TaskStatus};
use crate::text;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PlanFormat {
    TaskMaster,
    SpecKit,
    Kiro,
    #[serde(rename = "openspec")]
    OpenSpec,
    Ralphex,
    Ralph,
    Backlog,
    Beads,
    Checklist,
}

impl PlanFormat {
    /// Returns whether the tool never renumbers a task or reuses its id.
    pub(super) fn has_stable_ids(self) -> bool {
        matches!(self, Self::Backlog | Self::Beads)
    }
}

impl fmt::Display for PlanFormat {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::TaskMaster => "Task Master",
            Self::SpecKit => "Spec Kit",
            Self::Kiro => "Kiro",
            Self::OpenSpec => "OpenSpec",
            Self::Ralphex => "ralphex",
            Self::Ralph => "Ralph",
            Self::Backlog => "Backlog.md",
            Self::Beads => "beads",
            Self::Checklist => "Markdown checklist",
        })
    }
}

pub struct Plan {
    pub format: PlanFormat,
    /// The plan's file or directory, relative to the project root if it is inside it.
    pub path: String,
    /// Distinguishes plans that have the same `path`, or similar tasks.
    pub(super) name: String,
    /// True for one file of a Backlog.md directory, whose references name tasks in other files.
    pub(super) is_partial: bool,
    pub(super) tasks: Vec<PlanTask>,
    /// The locations of what was not imported, by reason.
    pub omissions: BTreeMap<&'static str, Vec<String>>,
    pub warnings: Vec<String>,
}

#[derive(Default)]
pub(super) struct PlanTask {
    /// `None` for an item of a checklist.
    pub id: Option<TaskId>,
    pub title: String,
    pub description: String,
    pub details: String,
    pub test_strategy: String,
    pub status: TaskStatus,
    pub priority: Option<&'static str>,
    /// The source ids of the dependencies that are not resolved to an index.
    pub references: Vec<TaskId>,
    /// Indices into `Plan::tasks`.
    pub dependencies: Vec<usize>,
    /// The source id of the epic or parent task, in a format where both are scheduled.
    pub parent: Option<TaskId>,
    /// Consecutive tasks with the same value do not depend on each other.
    pub parallel_group: Option<usize>,
    pub is_optional: bool,
    pub subtasks: Vec<PlanSubtask>,
    /// The JSON text of a Task Master record, whose fields are all preserved.
    pub raw_record: Option<String>,
}

#[derive(Clone, Serialize)]
pub(super) struct PlanSubtask {
    pub id: u64,
    pub title: String,
    pub details: String,
    pub status: TaskStatus,
}

impl Plan {
    pub(super) fn new(format: PlanFormat) -> Self {
        Self {
            format,
            path: String::new(),
            name: String::new(),
            is_partial: false,
            tasks: Vec::new(),
            omissions: BTreeMap::new(),
            warnings: Vec::new(),
        }
    }

    pub fn count_tasks(&self) -> usize {
        self.tasks.len()
    }

    pub fn count_open_tasks(&self) -> usize {
        self.tasks.iter().filter(|task| task.status.is_open()).count()
    }

    pub(super) fn add_omission(&mut self, reason: &'static str, location: impl fmt::Display) {
        self.omissions.entry(reason).or_default().push(location.to_string());
    }

    /// Adds a warning that ends with the list of `items`, unless it is empty.
    pub(super) fn add_list_warning(&mut self, message: &str, items: &[String]) {
        self.warnings.extend(format_list_warning(message, items));
    }
}

pub(super) fn format_list_warning(message: &str, items: &[String]) -> Option<String> {
    (!items.is_empty()).then(|| format!("{message}: {}", text::format_list(items)))
}

/// Parses the status of an issue tracker. An unknown status is preserved.
pub(super) fn parse_tracker_status(status: &str) -> TaskStatus {
    match &*text::normalize_keyword(status) {
        "" | "open" | "new" | "ready" | "backlog" => TaskStatus::Pending,
        "closed" | "complete" | "resolved" => TaskStatus::Done,
        "doing" | "wip" => TaskStatus::InProgress,
        "in-review" => TaskStatus::Review,
        "won't-do" | "wont-do" | "wontfix" => TaskStatus::Cancelled,
        _ => TaskStatus::parse_lenient(status),
    }
}

/// Converts a numeric priority, where 0 is the highest.
pub(super) fn convert_priority(rank: f64) -> &'static str {
    match rank {
        ..1.0 => "critical",
        ..2.0 => "high",
        ..3.0 => "medium",
        _ => "low",
    }
}

/// Appends `paragraph` to `text` after a blank line, unless it is blank.
pub(super) fn append_paragraph(text: &mut String, paragraph: &str) {
    if !paragraph.trim().is_empty() {
        text.extend([if text.is_empty() { "" } else { "\n\n" }, paragraph.trim_end()]);
    }
}
