//! Which tasks cite each requirement of the PRD.

use anyhow::Result;

use super::{Queue, Tag, TaskId, TaskStatus};
use crate::requirements::Requirements;
use crate::text;

#[derive(Clone)]
pub struct Coverage<'a> {
    requirements: &'a Requirements,
    /// The citing tasks of each requirement, in the order of `Requirements::iter`.
    pub task_ids: Vec<Vec<TaskId>>,
    /// One message for each task that cites an undefined id.
    pub unknown_citations: Vec<String>,
}

impl<'a> Coverage<'a> {
    /// A cancelled task covers nothing.
    pub fn from_tag(
        requirements: &'a Requirements,
        queue: &Queue,
        tag: Option<&Tag>,
    ) -> Result<Self> {
        let task_ids = requirements.iter().map(|_| Vec::new()).collect();
        let mut coverage = Self { requirements, task_ids, unknown_citations: Vec::new() };
        for task in tag.filter(|_| !requirements.is_empty()).map_or(&[][..], Tag::tasks) {
            if task.status != TaskStatus::Cancelled {
                coverage.add_task(&task.id, &queue.parse_record(task)?.join_texts());
            }
        }
        Ok(coverage)
    }

    pub fn add_task(&mut self, id: &TaskId, task_text: &str) {
        let citations = self.requirements.find_citations(task_text);
        for index in citations.indexes {
            self.task_ids[index].push(id.clone());
        }
        if !citations.unknown_ids.is_empty() {
            let ids = text::format_list(citations.unknown_ids);
            self.unknown_citations
                .push(format!("task {id} cites {ids}, which the PRD does not define"));
        }
    }

    fn list_uncited_ids(&self) -> Vec<&str> {
        let entries = self.requirements.iter().zip(&self.task_ids);
        let uncited = entries.filter(|(_, task_ids)| task_ids.is_empty());
        uncited.map(|(requirement, _)| requirement.id.as_str()).collect()
    }

    pub fn list_warnings(&self) -> Vec<String> {
        let ids = self.list_uncited_ids();
        let uncited = (!ids.is_empty()).then(|| format!("no task cites {}", ids.join(", ")));
        uncited.into_iter().chain(self.unknown_citations.iter().cloned()).collect()
    }
}
