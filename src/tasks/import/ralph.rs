//! Reads Ralph's `prd.json`.

use serde::Deserialize;
use serde_aux::field_attributes::deserialize_bool_from_anything;
use serde_json::Value;

use super::context::truncate_context;
use super::plan::{Plan, PlanFormat, PlanTask, append_paragraph, convert_priority};
use crate::tasks::record::convert_to_text;
use crate::tasks::{NewTask, TaskId, TaskStatus};
use crate::text;

pub const STORY_KEYS: [&str; 3] = ["userStories", "user_stories", "stories"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    #[serde(default)]
    project: Value,
    #[serde(default)]
    branch_name: Value,
    #[serde(default)]
    description: Value,
    #[serde(alias = "user_stories", alias = "stories")]
    user_stories: Vec<Story>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Story {
    id: Option<TaskId>,
    title: Option<String>,
    description: Value,
    #[serde(alias = "acceptance_criteria")]
    acceptance_criteria: Value,
    priority: Value,
    #[serde(deserialize_with = "deserialize_bool_from_anything")]
    passes: bool,
    status: Option<String>,
    #[serde(alias = "depends_on", alias = "dependencies", alias = "blockedBy")]
    depends_on: Option<Vec<TaskId>>,
    notes: Value,
    completion_notes: Value,
}

pub fn read_ralph(json: &str) -> Result<Plan, String> {
    let document: Document =
        serde_json::from_str(json).map_err(|error| text::format_json_error(json, &error))?;
    let to_text = |value| convert_to_text(value).unwrap_or_default();
    let context = truncate_context(&to_text(document.description));
    let mut stories = document.user_stories;
    // Without `dependsOn`, the priorities are the execution order.
    let is_sequential = stories.iter().all(|story| story.depends_on.is_none());
    if is_sequential {
        stories.sort_by(|a, b| {
            a.get_rank().unwrap_or(f64::MAX).total_cmp(&b.get_rank().unwrap_or(f64::MAX))
        });
    }
    let mut plan = Plan::new(PlanFormat::Ralph);
    plan.name = convert_to_text(document.branch_name).unwrap_or_else(|| to_text(document.project));
    for (index, story) in stories.into_iter().enumerate() {
        let rank = story.get_rank();
        let named_priority = NewTask::PRIORITIES.into_iter().find(|name| {
            story.priority.as_str().is_some_and(|priority| priority.eq_ignore_ascii_case(name))
        });
        let title = text::collapse_whitespace(story.title.as_deref().unwrap_or_default());
        let description = to_text(story.description);
        if title.is_empty() && description.trim().is_empty() {
            return Err(format!(
                "story {} has no \"title\"",
                story.id.unwrap_or(TaskId::Number(index as u64 + 1))
            ));
        }
        let mut details = to_text(story.notes);
        append_paragraph(&mut details, &to_text(story.completion_notes));
        if !context.is_empty() {
            append_paragraph(&mut details, &format!("Part of: {context}"));
        }
        let criteria = to_text(story.acceptance_criteria);
        let criteria: Vec<_> =
            criteria.lines().map(|criterion| ["- ", criterion].concat()).collect();
        plan.tasks.push(PlanTask {
            id: story.id,
            title: if title.is_empty() { text::truncate_line(&description, 120) } else { title },
            description,
            details,
            test_strategy: criteria.join("\n"),
            status: match story.status.as_deref().map(super::plan::parse_tracker_status) {
                _ if story.passes => TaskStatus::Done,
                None | Some(TaskStatus::Other(_)) => TaskStatus::Pending,
                Some(status) => status,
            },
            priority: rank.map(convert_priority).or(named_priority),
            references: story.depends_on.unwrap_or_default(),
            parallel_group: is_sequential.then_some(index),
            ..PlanTask::default()
        });
    }
    Ok(plan)
}

impl Story {
    fn get_rank(&self) -> Option<f64> {
        let from_text =
            || self.priority.as_str()?.trim().trim_start_matches(['P', 'p']).parse().ok();
        self.priority.as_f64().or_else(from_text)
    }
}
