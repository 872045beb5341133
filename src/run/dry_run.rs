//! `run --dry-run`: the tasks that would run, with no key, no agent and no write.

use anyhow::Result;
use serde::Serialize;

use super::request::RunRequest;
use crate::preflight::{self, InputResults, Start};
use crate::tasks::{Estimate, NextTask, Schedule, Score, TaskId};
use crate::text;

#[derive(Serialize)]
pub struct DryRunPlan {
    pub tag: String,
    pub cycles: Vec<PlannedCycle>,
    pub notes: Vec<String>,
    /// Present with `--worktree` or `--jobs`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Estimate>,
}

#[derive(Serialize)]
pub struct PlannedCycle {
    pub cycle: u32,
    pub task: TaskId,
    pub title: String,
    pub score: Option<Score>,
    pub model: String,
}

pub fn plan_dry_run(request: &RunRequest) -> Result<DryRunPlan> {
    let (project, cycle_count) = (request.project, request.resolve_cycle_count()?);
    let (tag_context, _) = InputResults::load(project).into_inputs()?;
    let routes = preflight::resolve_routes(project, None)?;
    let (mut first, note) =
        match preflight::plan_start(project, &tag_context, request.recovery, &request.hints)?.start
        {
            Start::Task(task) => (Some(task), None),
            Start::Sync { task, reason } => {
                (Some(task), Some(format!("{reason}, so it would be rewritten")))
            }
            Start::FirstPrompt(_) => (None, Some("the first prompt would run before these".into())),
            Start::OpenCycle(task) => {
                (Some(task), Some("the first cycle is the unverified one".into()))
            }
            Start::NothingReady => (None, None),
        };

    let mut tag = tag_context.get_tag()?.clone();
    let mut plan = DryRunPlan {
        tag: tag.name.clone(),
        cycles: Vec::new(),
        notes: Vec::from_iter(note),
        schedule: None,
    };
    let mut scheduled = Vec::new().into_iter();
    if let Some(jobs) = project.settings.get_job_count() {
        let schedule = Schedule::new(&tag, |task| tag_context.scores.get_score(task));
        let estimate = schedule.estimate_run(jobs, cycle_count as usize);
        plan.notes.extend((!estimate.order.is_empty()).then(|| estimate.to_string()));
        (scheduled, first) = (estimate.order.clone().into_iter(), None);
        plan.schedule = Some(estimate);
    }
    for cycle in 1..=cycle_count {
        let task = match first
            .take()
            .or_else(|| scheduled.next())
            .and_then(|id| tag.get(&id))
            .map_or_else(|| tag.select_next_task(), NextTask::Ready)
        {
            NextTask::Ready(task) => task.clone(),
            NextTask::Finished => {
                plan.notes.push("the queue would then be finished".into());
                break;
            }
            NextTask::Blocked(reasons) => {
                plan.notes
                    .push(format!("no task would then be ready: {}", text::format_list(reasons)));
                break;
            }
        };
        tag.mark_done_in_memory(&task.id);
        let score = tag_context.scores.get_score(&task);
        plan.cycles.push(PlannedCycle {
            cycle,
            task: task.id,
            title: task.title,
            score,
            model: routes.select_model(score).to_string(),
        });
    }
    Ok(plan)
}
