//! Runs cycles until there is a reason to stop.

use std::fs;
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::git_records::record_final_state;
use super::jobs::ToolCallLog;
use super::request::RunRequest;
use super::stop;
use crate::config::Project;
use crate::cycle::{
    self, CycleError, CycleOrigin, CycleResult, CycleSpec, RunContext, VerifyPolicy, Worker,
};
use crate::events::{CycleId, Event, EventSink, Outcome, Stop, StopReason};
use crate::journal::{EventWriter, RunLock, Summary};
use crate::preflight::StartPlan;
use crate::tasks::{NextTask, TaskId};
use crate::{text, workspace};

pub struct Coordinator<'a> {
    pub request: &'a RunRequest<'a>,
    pub context: Arc<RunContext>,
    pub worker: Worker<'a>,
    /// Writes the events that belong to no cycle.
    pub events: EventWriter,
    pub cycle_count: u32,
    pub update_prompt: String,
    /// Passed to each cycle until one is done, if the checks failed before the first.
    pub failed_check_output: Option<String>,
    pub startup_files: StartupFiles,
    pub consecutive_failure_count: u32,
    pub tool_calls: ToolCallLog,
    // Declared last, so that it is released after every other field is dropped.
    pub lock: RunLock,
}

impl Coordinator<'_> {
    pub fn execute(mut self, plan: StartPlan) -> Summary {
        let stop = self.run_cycles(plan).unwrap_or_else(|error| {
            let has_started = self.context.agents.has_started_turn();
            let reason =
                if has_started { StopReason::RunFailed } else { StopReason::CouldNotStart };
            stop::convert_to_stop(error, reason)
        });
        let state = self.context.journal.state();
        let stop = stop::finalize_stop(stop, &state, self.cycle_count, &self.request.hints);
        drop(state);
        let closed = self.warn_of_changed_files().and(self.worker.close_sessions());
        if let Err(error) = record_final_state(&self.worker.workspace, &self.context) {
            let _ = self.events.warn(format!("{error:#}"));
        }
        if let Err(error) = closed.and(self.events.emit(Event::RunStopped(stop))) {
            tracing::warn!("the end of the run was not recorded: {error:#}");
        }
        self.context.journal.state().to_summary()
    }

    fn run_cycles(&mut self, plan: StartPlan) -> Result<Stop, CycleError> {
        let mut reopened = match self.apply_start_plan(plan)? {
            Continue(reopened) => reopened,
            Break(stop) => return Ok(stop),
        };
        let job_count = self.request.project.settings.get_job_count();
        // A cycle that is open in the checkout finishes there, before any job starts.
        let checkout_count = job_count.map_or(self.cycle_count, |_| reopened.is_some().into());
        for number in 1..=checkout_count {
            let spec = match reopened
                .take()
                .map_or_else(|| self.select_cycle(number), |spec| Ok(Continue(spec)))?
            {
                Continue(spec) => spec,
                Break(stop) => return Ok(stop),
            };
            let result = cycle::run_cycle(&spec, &mut self.worker, &self.context);
            self.propagate_status_to_baselines(&spec.task)?;
            if let Some(stop) = self.find_stop_after_cycle(&spec.task, result)? {
                return Ok(stop);
            }
        }
        if let Some(job_count) = job_count
            && let Some(stop) = self.run_jobs(checkout_count + 1, job_count)?
        {
            return Ok(stop);
        }
        let has_run_all =
            self.context.journal.state().ended_cycles().len() >= self.cycle_count as usize;
        let next = self.worker.workspace.tag_context.get_tag()?.select_next_task();
        Ok(match (next, self.cycle_count as usize) {
            (NextTask::Finished, _) => self.describe_idle_queue()?,
            (NextTask::Blocked(_), _) if !has_run_all => self.describe_idle_queue()?,
            (_, 0) => StopReason::CyclesDone.with_message("no new cycle was requested"),
            (_, count) => StopReason::CyclesDone
                .with_message(format!("ran {}", text::format_count(count, "cycle"))),
        })
    }

    pub fn find_stop_after_cycle(
        &mut self,
        task: &TaskId,
        result: Result<CycleResult, CycleError>,
    ) -> Result<Option<Stop>, CycleError> {
        let stop = match result {
            Err(error @ CycleError::Task(_)) => {
                StopReason::CycleFailed.with_message(error.format_for_task(task))
            }
            Err(error @ CycleError::MergeDeferred { .. }) => {
                StopReason::TaskBlocked.with_message(error.format_for_task(task))
            }
            Err(error) => return Err(error),
            Ok(CycleResult {
                outcome: outcome @ (Outcome::Blocked | Outcome::Cancelled),
                has_remaining_changes: true,
            }) => StopReason::TaskBlocked.with_message(format!(
                "task {task} is {outcome}, and its unfinished work is in the tree"
            )),
            Ok(CycleResult { outcome: Outcome::Cancelled, .. }) => return Ok(None),
            Ok(CycleResult { outcome: Outcome::Requeued, .. }) => {
                self.request.interrupt.check()?;
                stop::describe_requeued_task(&self.context.journal.state())
            }
            Ok(CycleResult { outcome: Outcome::Failed | Outcome::Blocked, .. }) => {
                self.consecutive_failure_count += 1;
                let (count, settings) =
                    (self.consecutive_failure_count, &self.request.project.settings);
                return Ok((count >= settings.max_consecutive_failures.get())
                    .then(|| stop::describe_failure_limit(count)));
            }
            Ok(_) => {
                (self.consecutive_failure_count, self.failed_check_output) = (0, None);
                return Ok(None);
            }
        };
        Ok(Some(stop))
    }

    pub fn has_ready_task(&mut self) -> Result<bool> {
        let tag_context = &mut self.worker.workspace.tag_context;
        tag_context.queue.refresh()?;
        Ok(tag_context.get_tag()?.select_next_task().task().is_some())
    }

    /// Fails on a signal or an exhausted budget. Call before each new cycle.
    pub fn find_stop_request(&mut self) -> Result<Option<Stop>, CycleError> {
        self.request.interrupt.check()?;
        self.warn_of_changed_files()?;
        let Worker { client, previous_conversation, .. } = &mut self.worker;
        self.context.ensure_budget(client, previous_conversation.as_mut())?;
        let is_requested = self.lock.is_stop_requested();
        Ok(is_requested
            .then(|| StopReason::Requested.with_message("requested by `cyclopsctl stop`")))
    }

    fn select_cycle(&mut self, number: u32) -> Result<ControlFlow<Stop, CycleSpec>, CycleError> {
        // The queue is tested first: if it is finished, no budget matters, and no cost is awaited.
        if !self.has_ready_task()? {
            return Ok(Break(self.describe_idle_queue()?));
        }
        if let Some(stop) = self.find_stop_request()? {
            return Ok(Break(stop));
        }
        let workspace = &mut self.worker.workspace;
        workspace.tag_context.queue.refresh()?;
        let tag = workspace.tag_context.get_tag()?;
        let selected = workspace::read_handover(workspace.project)
            .and_then(|handover| Ok((handover.parse_marker()?.task, handover)))
            .map_err(|error| format!("it {error}"))
            .and_then(|(task, handover)| Ok((tag.get_ready_task(&task)?.id.clone(), handover)));
        Ok(match selected {
            Ok((task, handover)) => {
                Continue(self.build_spec(number, task, CycleOrigin::New(handover)))
            }
            // The marker has just been verified, so the user has changed the queue.
            Err(reason) => Break(Stop {
                reason: StopReason::NothingReady,
                message: format!("the handover no longer names a ready task: {reason}"),
                next_command: Some(self.request.hints.format_command("handover sync")),
            }),
        })
    }

    pub fn build_spec(&mut self, number: u32, task: TaskId, origin: CycleOrigin) -> CycleSpec {
        CycleSpec {
            id: CycleId { run_id: self.context.run_id.clone(), number },
            policy: VerifyPolicy::new(&self.request.project.settings),
            update_prompt: self.update_prompt.clone(),
            note: None,
            failed_check_output: self.failed_check_output.clone(),
            number,
            task,
            origin,
        }
    }

    /// Returns the stop for a queue in which no task is ready.
    pub fn describe_idle_queue(&self) -> Result<Stop> {
        let tag = self.worker.workspace.tag_context.get_tag()?;
        Ok(match tag.select_next_task() {
            NextTask::Blocked(reasons) => StopReason::NothingReady.with_message(format!(
                "no remaining task is ready: {}",
                text::format_list(reasons)
            )),
            _ if tag.tasks().is_empty() => {
                StopReason::QueueFinished.with_message(format!("tag {} has no tasks", tag.name))
            }
            _ => StopReason::QueueFinished.with_message("the queue is finished"),
        })
    }

    fn warn_of_changed_files(&mut self) -> Result<()> {
        for (path, contents) in &mut self.startup_files.0 {
            if std::mem::replace(contents, fs::read(&path).ok()) != *contents {
                let path = self.request.project.format_path(path);
                self.events.warn(format!(
                    "{path} has changed; this run uses the version read at startup"
                ))?;
            }
        }
        Ok(())
    }
}

/// The contents of the files that a run reads only once.
pub struct StartupFiles(Vec<(PathBuf, Option<Vec<u8>>)>);

impl StartupFiles {
    pub fn read(project: &Project) -> Self {
        let paths = project.config_files.iter().chain([&project.settings.update_handover]);
        Self(paths.map(|path| (path.clone(), fs::read(path).ok())).collect())
    }
}
