//! A task that is not yet in a queue, and its JSON record.

use serde_json::{Value, json};

use super::record::ACCEPTANCE_KEY;
use super::{Score, TaskId, TaskStatus};

#[derive(Debug, Clone)]
pub struct NewTask {
    pub id: TaskId,
    pub title: String,
    pub description: String,
    pub details: String,
    pub test_strategy: String,
    pub priority: Option<String>,
    pub dependencies: Vec<TaskId>,
    pub complexity: Option<Score>,
    pub acceptance: Option<String>,
}

impl NewTask {
    /// Task Master rejects a queue that contains any other priority.
    pub const PRIORITIES: [&str; 4] = ["low", "medium", "high", "critical"];

    /// Returns the record in the Python tool's format: a numeric id and string dependencies. Task
    /// Master rejects a queue in which a task has no `description` or `priority`.
    pub(super) fn to_json(&self) -> Value {
        let mut record = json!({
            "id": self.id.to_json(),
            "title": self.title,
            "description": resolve_description(&self.description, &self.title),
            "details": self.details,
            "testStrategy": self.test_strategy,
            "status": TaskStatus::Pending,
            "priority": self.priority.as_deref().unwrap_or("medium"),
            "dependencies": self.dependencies,
        });
        if let Some(score) = self.complexity {
            record["complexity"] = json!(score);
        }
        if let Some(command) = &self.acceptance {
            record[ACCEPTANCE_KEY] = json!(command);
        }
        record
    }
}

pub(super) fn resolve_description<'a>(description: &'a str, title: &'a str) -> &'a str {
    if description.trim().is_empty() { title } else { description }
}
