//! Scores task complexity, and writes the tag's complexity report.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use minijinja::context;
use serde_json::{Value, json};

use super::planner::{Planner, Resend, ValidationErrors};
use super::task_validation::{parse_entries, parse_score};
use crate::config::Project;
use crate::tasks::{DEFAULT_TAG, Record, Scores, Task};
use crate::workspace::TagContext;
use crate::{files, limits, prompts, secrets, text};

/// Tasks per request; small enough that the response is not truncated.
const BATCH_SIZE: usize = 60;
const MAX_FIELD_CHARS: usize = 800;

#[derive(Clone, Copy, PartialEq)]
pub enum Selection {
    Unscored,
    AllOpen,
}

impl Selection {
    pub fn select_tasks(self, context: &TagContext) -> Result<Vec<&Task>> {
        let open_tasks = context.get_tag()?.tasks().iter().filter(|task| task.status.is_open());
        Ok(open_tasks
            .filter(|task| self == Self::AllOpen || context.scores.get_score(task).is_none())
            .collect())
    }
}

/// Returns the report path. Each batch is saved before the next is requested.
pub fn analyze_complexity(
    project: &Project,
    context: &TagContext,
    tasks: &[&Task],
    planner: &mut Planner,
) -> Result<PathBuf> {
    let default_path = &project.settings.complexity_report;
    let tag_path = Scores::get_tag_report_path(default_path, &context.tag_name);
    let path = if context.tag_name == DEFAULT_TAG && !tag_path.exists() {
        default_path.clone()
    } else {
        tag_path
    };
    files::create_backup(&project.root, &path)?;
    for batch in tasks.chunks(BATCH_SIZE) {
        let scored = score_batch(context, batch, planner)?;
        let _lock = project.store().lock()?;
        merge_into_report(&path, scored)?;
    }
    Ok(path)
}

fn score_batch(context: &TagContext, batch: &[&Task], planner: &mut Planner) -> Result<Vec<Value>> {
    let describe = |task: &&Task| -> Result<String> {
        let record = context.queue.parse_record(task)?;
        let [description, details] = ["description", "details"].map(|key| {
            text::truncate_line(&record.get_text(key).unwrap_or_default(), MAX_FIELD_CHARS)
        });
        let (id, title) = (task.id.to_json(), &task.title);
        let described =
            json!({"taskId": id, "title": title, "description": description, "details": details});
        Ok(described.to_string())
    };
    let listed = batch.iter().map(describe).collect::<Result<Vec<_>>>()?.join("\n");
    let prompt = prompts::ANALYZE
        .render(context! { tasks => prompts::wrap_in_code_fence(&listed), scale => prompts::COMPLEXITY_SCALE.trim() })?;
    let mut responses = BTreeMap::new();
    planner.request_json(
        &format!("scoring {}", text::format_count(batch.len(), "task")),
        prompt,
        |response| {
            responses.extend(parse_entries(response, "scores", "taskId")?);
            let (mut scored, mut messages) = (Vec::new(), Vec::new());
            for task in batch {
                match responses
                    .get(&task.id)
                    .and_then(|response| build_report_entry(task, response))
                {
                    Some(entry) => scored.push(entry),
                    None => messages
                        .push(format!("task {} is missing a \"complexity\" from 1 to 10", task.id)),
                }
            }
            if messages.is_empty() {
                Ok(scored)
            } else {
                Err(ValidationErrors { messages, resend: Resend::ChangedEntries })
            }
        },
    )
}

fn build_report_entry(task: &Task, response: &Record) -> Option<Value> {
    Some(json!({
        "taskId": task.id.to_json(),
        "taskTitle": task.title,
        "complexityScore": parse_score(response)?,
        "reasoning": secrets::redact(&response.get_text("reasoning").unwrap_or_default()),
    }))
}

/// Prepends `scored` to the report at `path`, because the first match takes precedence. An entry
/// with the same id and a different title may belong to another tag, and is retained.
fn merge_into_report(path: &Path, mut scored: Vec<Value>) -> Result<()> {
    let old = files::read_text(path, limits::MAX_DATA_FILE_BYTES)?;
    let mut report: serde_json::Map<String, Value> =
        serde_json::from_str(old.as_deref().unwrap_or("{}"))
            .with_context(|| format!("{} is not a valid report", path.display()))?;
    let key =
        |entry: &Value| (entry["taskId"].to_string().replace('"', ""), entry["taskTitle"].clone());
    let rescored: Vec<_> = scored.iter().map(key).collect();
    let previous_entries =
        report.get("complexityAnalysis").and_then(Value::as_array).into_iter().flatten();
    scored.extend(previous_entries.filter(|entry| !rescored.contains(&key(entry))).cloned());
    if let Value::Object(meta) = report.entry("meta").or_insert(json!({})) {
        meta.extend([
            ("generatedAt".into(), json!(jiff::Timestamp::now())),
            ("tasksAnalyzed".into(), json!(scored.len())),
        ]);
    }
    report.insert("complexityAnalysis".into(), scored.into());
    files::write_atomic(path, &[&serde_json::to_string_pretty(&report)?, "\n"])
}
