//! Generates tasks from a PRD or a PRD diff. Existing tasks are never modified.

use std::cell::RefCell;

use anyhow::Result;
use minijinja::context;
use serde::Serialize;

use super::planner::Planner;
use super::prd::{Prd, PrdStatus};
use super::project_facts;
use super::task_validation::TaskValidator;
use crate::config::Project;
use crate::error::make_user_error;
use crate::requirements::Requirements;
use crate::tasks::{Coverage, NewTask, Queue, Tag, TaskId};
use crate::{json_extract, prompts, text};

const DEFAULT_MAX_TASKS: u32 = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Scoring {
    Keep,
    /// Discards the scores, so that new tasks are routed to the model for unscored tasks.
    Drop,
}

pub struct Bootstrap<'a> {
    project: &'a Project,
    prd: &'a Prd,
    pub tag: String,
    pub prd_status: PrdStatus,
    queue: Queue,
    first_id: u64,
    /// The facts of the replies so far, which `save_tasks` writes.
    facts: RefCell<Vec<String>>,
}

#[derive(Serialize)]
pub struct AddedTasks {
    pub tag: String,
    pub tasks: Vec<TaskId>,
    pub warning: Option<String>,
}

impl<'a> Bootstrap<'a> {
    /// `tag` defaults to the project's tag. The queue file need not exist.
    pub fn new(project: &'a Project, prd: &'a Prd, tag: Option<String>) -> Result<Self> {
        let store = project.store();
        let queue = Queue::load_or_empty(&store.get_queue_path())?;
        let tag = tag.map_or_else(|| project.resolve_tag_name(&queue), Ok)?;
        let existing = queue.find_tag(&tag).map(|_| queue.get_tag(&tag)).transpose()?;
        let first_id = store.find_next_id_number(&queue, &tag)?;
        Ok(Self {
            prd_status: prd.get_status(existing)?,
            project,
            prd,
            tag,
            first_id,
            queue,
            facts: RefCell::default(),
        })
    }

    fn find_existing_tag(&self) -> Option<&Tag> {
        self.queue.find_tag(&self.tag)
    }

    pub fn is_new_tag(&self) -> bool {
        self.find_existing_tag().is_none()
    }

    pub fn list_nonempty_tags(&self) -> Vec<&str> {
        let tags = self.queue.tags().iter();
        tags.filter(|tag| !tag.tasks().is_empty()).map(|tag| tag.name.as_str()).collect()
    }

    fn get_max_tasks(&self) -> u32 {
        self.project.settings.max_tasks.map_or(DEFAULT_MAX_TASKS, |max_tasks| max_tasks.get())
    }

    pub fn request_tasks(
        &self,
        planner: &mut Planner,
        stack: Option<&str>,
    ) -> Result<Vec<NewTask>> {
        let existing = self.find_existing_tag().map_or(&[][..], Tag::tasks).iter();
        let existing: Vec<_> = existing
            .map(|task| {
                format!("{} ({}) {}", task.id, task.status, text::truncate_line(&task.title, 120))
            })
            .collect();
        let difference = match &self.prd_status {
            PrdStatus::Changed(difference) => Some(prompts::wrap_in_code_fence(difference)),
            _ => None,
        };
        let prompt = prompts::PARSE.render(context! {
            prd => prompts::wrap_in_code_fence(&self.prd.text),
            first_id => self.first_id,
            max_tasks => self.get_max_tasks(),
            check => self.project.settings.get_check_command().as_deref().map(prompts::wrap_in_code_fence),
            stack => stack.map(text::collapse_whitespace),
            scale => prompts::COMPLEXITY_SCALE.trim(),
            existing,
            difference,
        })?;
        let mut validator = TaskValidator::new(self.find_existing_tag(), self.first_id);
        let requirements = Requirements::parse(&self.prd.text);
        let mut coverage =
            Coverage::from_tag(&requirements, &self.queue, self.find_existing_tag())?;
        // A repair cannot change an existing task.
        coverage.unknown_citations.clear();
        planner.request_json_with_warnings(
            &format!("generating tasks from {}", self.prd.name),
            prompt,
            |response| {
                self.record_facts(&response);
                validator.validate_response(response)
            },
            |tasks: &Vec<NewTask>| list_coverage_warnings(coverage.clone(), tasks),
        )
    }

    /// Validates `saved_reply` like a live response, without starting an agent.
    pub fn parse_saved_reply(&self, saved_reply: &str) -> Result<Vec<NewTask>> {
        let make_error = |reason: String| {
            make_user_error(
                format!("invalid --from-reply file: {reason}"),
                "fix the file, and retry",
            )
        };
        let response = json_extract::extract_json(saved_reply)
            .map_err(|reason| make_error(reason.to_string()))?;
        self.record_facts(&response);
        TaskValidator::new(self.find_existing_tag(), self.first_id)
            .validate_response(response)
            .map_err(|errors| make_error(text::format_list(errors.messages)))
    }

    /// A repair that omits the facts retains the earlier ones.
    fn record_facts(&self, response: &serde_json::Value) {
        let facts = project_facts::parse_facts(response);
        if !facts.is_empty() {
            self.facts.replace(facts);
        }
    }

    pub fn save_tasks(&self, mut tasks: Vec<NewTask>, scoring: Scoring) -> Result<AddedTasks> {
        let store = self.project.store();
        let lock = store.lock()?;
        let queue = Queue::load_or_empty(&store.get_queue_path())?;
        // Shift the new ids past any tasks that were added during the agent turn.
        let id_offset = store.find_next_id_number(&queue, &self.tag)?.saturating_sub(self.first_id);
        for task in &mut tasks {
            for id in task.dependencies.iter_mut().chain([&mut task.id]) {
                if let TaskId::Number(number) = id
                    && *number >= self.first_id
                {
                    *number += id_offset;
                }
            }
            task.complexity.take_if(|_| scoring == Scoring::Drop);
        }
        let requirements = Requirements::parse(&self.prd.text);
        let coverage = Coverage::from_tag(&requirements, &queue, queue.find_tag(&self.tag))?;
        let mut warnings = list_coverage_warnings(coverage, &tasks);
        if !tasks.is_empty() {
            lock.add_tasks(&queue, &self.tag, &tasks)?;
        }
        self.prd.save_snapshot(&self.tag)?;
        project_facts::append_facts(&self.project.settings.ai_context, &self.facts.borrow())?;
        let max_tasks = self.get_max_tasks();
        warnings.extend((tasks.len() > max_tasks as usize).then(|| {
            format!(
                "the agent returned {} tasks, exceeding max_tasks = {max_tasks}; all were saved",
                tasks.len()
            )
        }));
        Ok(AddedTasks {
            tag: self.tag.clone(),
            tasks: tasks.into_iter().map(|task| task.id).collect(),
            warning: (!warnings.is_empty()).then(|| warnings.join("; ")),
        })
    }
}

fn list_coverage_warnings(mut coverage: Coverage, tasks: &[NewTask]) -> Vec<String> {
    for NewTask { id, title, description, details, test_strategy, .. } in tasks {
        coverage.add_task(id, &format!("{title}\n{description}\n{details}\n{test_strategy}"));
    }
    coverage.list_warnings()
}
