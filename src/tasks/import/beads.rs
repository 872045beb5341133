//! Reads the `issues.jsonl` of beads. People's names in it are not copied.

use serde::Deserialize;
use serde_aux::field_attributes::deserialize_option_number_from_string;

use super::plan::{
    Plan, PlanFormat, PlanTask, append_paragraph, convert_priority, parse_tracker_status,
};
use crate::tasks::TaskId;
use crate::text;

#[derive(Deserialize)]
struct Issue {
    #[serde(rename = "_type")]
    record_type: Option<String>,
    id: Option<TaskId>,
    title: Option<String>,
    description: Option<String>,
    design: Option<String>,
    acceptance_criteria: Option<String>,
    notes: Option<String>,
    status: Option<String>,
    #[serde(default, deserialize_with = "deserialize_option_number_from_string")]
    priority: Option<f64>,
    dependencies: Option<Vec<Edge>>,
}

#[derive(Deserialize)]
struct Edge {
    depends_on_id: TaskId,
    #[serde(rename = "type")]
    edge_type: String,
}

pub fn read_beads(jsonl: &str) -> Result<Plan, String> {
    let mut plan = Plan::new(PlanFormat::Beads);
    let mut issues = serde_json::Deserializer::from_str(jsonl).into_iter::<Issue>();
    while let Some(issue) = issues.next() {
        let issue = issue.map_err(|error| text::format_json_error(jsonl, &error))?;
        if let Some(record_type) = issue.record_type.filter(|record_type| record_type != "issue") {
            plan.add_omission("records that are not issues", record_type);
            continue;
        }
        let (Some(id), Some(title)) = (issue.id, issue.title) else {
            let line_number = text::get_line_number(jsonl, issues.byte_offset());
            return Err(format!("the issue on line {line_number} has no \"id\" or no \"title\""));
        };
        let status = issue.status.unwrap_or_default();
        if status.trim().eq_ignore_ascii_case("tombstone") {
            plan.add_omission("deleted issues", id);
            continue;
        }
        let mut task = PlanTask {
            id: Some(id),
            title: text::collapse_whitespace(&title),
            description: issue.description.unwrap_or_default(),
            details: issue.design.unwrap_or_default(),
            test_strategy: issue.acceptance_criteria.unwrap_or_default(),
            status: parse_tracker_status(&status),
            priority: issue.priority.map(convert_priority),
            ..PlanTask::default()
        };
        append_paragraph(&mut task.details, &issue.notes.unwrap_or_default());
        for edge in issue.dependencies.into_iter().flatten() {
            match &*text::normalize_keyword(&edge.edge_type) {
                "blocks" => task.references.push(edge.depends_on_id),
                "parent-child" => task.parent = Some(edge.depends_on_id),
                _ => {}
            }
        }
        plan.tasks.push(task);
    }
    Ok(plan)
}
