//! Resolves a task's complexity score from the reports, else from its `complexity` field.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use super::{Score, Task, TaskId};
use crate::error::make_user_error;
use crate::{files, limits, text};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ComplexityReport {
    complexity_analysis: Vec<ReportEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReportEntry {
    task_id: TaskId,
    task_title: Option<String>,
    complexity_score: Option<Score>,
}

/// The scores that apply to one tag.
#[derive(Default)]
pub struct Scores {
    /// Entries of the tag's report, matched by id.
    tag_entries: Vec<ReportEntry>,
    /// Entries of the shared report, which may describe any tag, matched by id and title.
    shared_entries: Vec<ReportEntry>,
    pub sources: Vec<PathBuf>,
}

impl Scores {
    pub fn load(shared_report: &Path, tag: &str) -> Result<Self> {
        let mut scores = Self::default();
        scores.tag_entries = scores.read_report(&Self::get_tag_report_path(shared_report, tag))?;
        scores.shared_entries = scores.read_report(shared_report)?;
        Ok(scores)
    }

    pub fn get_tag_report_path(shared_report: &Path, tag: &str) -> PathBuf {
        let stem = shared_report.file_stem().unwrap_or_default().to_string_lossy();
        let file_safe = tag.replace(['/', '\\', ':', '<', '>', '"', '|', '?', '*', '\0'], "-");
        shared_report.with_file_name(format!("{stem}_{file_safe}.json"))
    }

    pub fn validate_tag_report(shared_report: &Path, tag: &str) -> Result<()> {
        Self::default().read_report(&Self::get_tag_report_path(shared_report, tag)).map(drop)
    }

    fn read_report(&mut self, path: &Path) -> Result<Vec<ReportEntry>> {
        let Some(text) = files::read_text(path, limits::MAX_DATA_FILE_BYTES)? else {
            return Ok(Vec::new());
        };
        self.sources.push(path.to_owned());
        if text.trim() == "{}" {
            return Ok(Vec::new());
        }
        let report: ComplexityReport = serde_json::from_str(&text).map_err(|error| {
            let detail = text::format_json_error(&text, &error);
            make_user_error(
                format!("{} is not a valid complexity report: {detail}", path.display()),
                "fix the file, or delete it to use each task's `complexity` field",
            )
        })?;
        let mut entries = report.complexity_analysis;
        entries.sort_by(|a, b| a.task_id.cmp(&b.task_id));
        Ok(entries)
    }

    pub fn get_score(&self, task: &Task) -> Option<Score> {
        let normalize = |title: &str| text::fold_case(&text::collapse_whitespace(title));
        let same_title =
            |title: &String| *title == task.title || normalize(title) == normalize(&task.title);
        let shared = find_entries(&self.shared_entries, task)
            .filter(|entry| entry.task_title.as_ref().is_none_or(same_title));
        find_entries(&self.tag_entries, task)
            .chain(shared)
            .find_map(|entry| entry.complexity_score)
            .or(task.own_score)
    }
}

fn find_entries<'a>(
    sorted: &'a [ReportEntry],
    task: &'a Task,
) -> impl Iterator<Item = &'a ReportEntry> {
    let first = sorted.partition_point(|entry| entry.task_id < task.id);
    sorted[first..].iter().take_while(|entry| entry.task_id == task.id)
}
