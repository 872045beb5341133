//! Starts a task whenever a worker is free and the task's dependencies are merged.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, Scope};
use std::time::Duration;

use anyhow::{Context, Result};

use super::checkout_monitor::CheckoutMonitor;
use super::merge_queue::MergeQueue;
use super::remote::LaunchPlan;
use super::startup::{CheckedWorktree, check_worktree};
use super::worker::{Job, JobResult, WorkerEnvironment, WorkerReport};
use super::worker_pool::WorkerPool;
use crate::cycle::{CycleError, CycleSpec, MergeSender};
use crate::events::{Event, EventSink, Outcome, Phase, Stop, StopReason};
use crate::git::Git;
use crate::preflight::Recovery;
use crate::process::Interrupt;
use crate::run::coordinator::Coordinator;
use crate::run::git_records::commit_queue;
use crate::tasks::{Schedule, TaskId, TaskStatus};
use crate::workspace::{OpenCycle, Worktree};

/// How often a free worker looks for a task that the user has added.
const QUEUE_POLL_INTERVAL: Duration = Duration::from_secs(1);

struct Dispatcher<'a, 'r> {
    coordinator: &'a mut Coordinator<'r>,
    workers: WorkerPool<'a>,
    git: &'a Git,
    /// While this is false, tasks run one at a time.
    is_base_passing: bool,
    next_number: u32,
    /// The cycles of an earlier run or of a lost worker, with their worktree indexes.
    reopened: VecDeque<(u32, CycleSpec)>,
    /// By worktree index.
    running: BTreeMap<u32, TaskId>,
    /// The tasks whose cycles are open and not running.
    waiting: BTreeSet<TaskId>,
    deferral: Option<Stop>,
    stop: Option<Result<Stop, CycleError>>,
}

impl Coordinator<'_> {
    /// Runs the cycles from `first_number` on in worktrees. Returns `None` if all have run.
    pub fn run_jobs(
        &mut self,
        first_number: u32,
        job_count: u32,
    ) -> Result<Option<Stop>, CycleError> {
        let git = Git::open(&self.request.project.root)?;
        let branch = git.get_branch()?;
        let stop = self.run_worktree_cycles(first_number, job_count, &git, &branch);
        if let Err(error) = self.finish_workflow_files(&git, &branch) {
            self.events.warn(format!("{error:#}"))?;
        }
        stop
    }

    fn run_worktree_cycles(
        &mut self,
        mut next_number: u32,
        job_count: u32,
        git: &Git,
        branch: &str,
    ) -> Result<Option<Stop>, CycleError> {
        let (checkout, context) = (self.request.project, self.context.clone());
        let tag = &self.worker.workspace.tag_context.tag_name.clone();
        let mut reopened = VecDeque::new();
        for (pool, index, open) in OpenCycle::list_in_worktrees(&checkout.root, tag)? {
            let mut worktree = Worktree::open(checkout, &pool, index, "HEAD")?;
            worktree.project.settings.tag = Some(tag.clone());
            reopened.extend(
                self.recover_worktree_cycle(&worktree, open, next_number, git)?
                    .map(|spec| (index, spec)),
            );
            next_number += u32::from(self.request.recovery != Some(Recovery::Accept));
        }
        if reopened.is_empty() && (next_number > self.cycle_count || !self.has_ready_task()?) {
            return Ok(None);
        }
        self.events.emit(Event::PhaseStarted { phase: Phase::Preflight })?;
        let CheckedWorktree { worktree, base, failures, pool_lock: _pool_lock } =
            check_worktree(checkout, git, &context.checks, &self.events)?;
        let is_base_passing = failures.is_empty();
        if reopened.is_empty() {
            self.accept_initial_failures(failures)?;
        }
        if !is_base_passing && job_count > 1 {
            self.events.note(
                "the checks do not pass yet, so tasks run one at a time until they do".into(),
            )?;
        }
        let pool = &worktree.pool.clone();
        let monitor = CheckoutMonitor::new(checkout, git, self.tool_calls.clone())?;
        let mut merge_queue = MergeQueue { checkout, git, worktree, context: &context, monitor };
        let ((merge_sender, requests), (reports, receiver)): ((MergeSender, _), _) =
            (mpsc::channel(), mpsc::channel());
        let (request, shutdown) = (self.request, Interrupt::default());
        let plan = LaunchPlan {
            run_id: &context.run_id,
            keys: &request.forwarded_keys,
            log_directory: context.journal.directory(),
            checkout,
            git,
            tag,
            base,
            is_base_passing,
        };
        let remote_workers = checkout.settings.list_remote_workers()?;
        let open_count =
            self.worker.workspace.tag_context.get_tag()?.count_tasks(TaskStatus::is_open);
        let task_count = self.cycle_count.min(open_count.max(1) as u32);
        let environment = WorkerEnvironment {
            checkout,
            context: &context,
            pool,
            tag,
            branch,
            merge_sender,
            reports,
        };
        let mut dispatcher = Dispatcher {
            next_number,
            workers: WorkerPool::new(environment, &shutdown),
            coordinator: self,
            running: BTreeMap::new(),
            waiting: BTreeSet::new(),
            deferral: None,
            stop: None,
            git,
            is_base_passing,
            reopened,
        };
        thread::scope(|scope| {
            scope.spawn(move || {
                for (request, response) in requests {
                    let _ = response.send(merge_queue.merge_result(&request));
                }
            });
            dispatcher.workers.launch_slots(scope, &plan, &remote_workers, task_count)?;
            dispatcher.dispatch_jobs(scope, &receiver)
        })
    }

    /// Writes the handover for a later run in the checkout, and commits what no merge has.
    fn finish_workflow_files(&mut self, git: &Git, branch: &str) -> Result<()> {
        let workspace = &mut self.worker.workspace;
        workspace.tag_context.queue.refresh()?;
        let state = self.context.journal.state();
        let last_closed =
            state.ended_cycles().iter().rfind(|cycle| cycle.outcome != Outcome::Unverified);
        let Some(last_task) = last_closed.map(|cycle| cycle.task.clone()) else { return Ok(()) };
        drop(state);
        if git.get_branch()? != branch {
            return Ok(());
        }
        let next_task = workspace.tag_context.get_tag()?.select_next_task().task();
        workspace.tag_context.create_handover_writer(workspace.project)?.write(next_task, None)?;
        commit_queue(workspace, &last_task)
    }
}

impl<'a> Dispatcher<'a, '_> {
    /// Dropping `self` closes the channels, which ends the worker and merge threads.
    fn dispatch_jobs<'s>(
        mut self,
        scope: &'s Scope<'s, '_>,
        reports: &Receiver<WorkerReport>,
    ) -> Result<Option<Stop>, CycleError>
    where
        'a: 's,
    {
        loop {
            let should_wait = self.start_jobs(scope).unwrap_or_else(|error| {
                self.stop = Some(Err(error));
                false
            });
            if self.running.is_empty() && !should_wait {
                self.end_returned_cycles()?;
                return self.stop.or(self.deferral.map(Ok)).transpose();
            }
            match reports.recv_timeout(QUEUE_POLL_INTERVAL) {
                Ok(WorkerReport::Finished(result)) => self.apply_result(result),
                Ok(WorkerReport::Returned(index, job)) => {
                    self.running.remove(&index);
                    self.reopened.push_back((index, job.spec));
                }
                Ok(WorkerReport::Slot { label, state }) => {
                    if let Err(error) = self.workers.apply_slot_state(label, state) {
                        self.stop.get_or_insert(Err(error.into()));
                    }
                }
                Err(_) => {}
            }
        }
    }

    /// Returns whether a job waits for a remote worker to start.
    fn start_jobs<'s>(&mut self, scope: &'s Scope<'s, '_>) -> Result<bool, CycleError>
    where
        'a: 's,
    {
        while self.stop.is_none() && (self.is_base_passing || self.running.is_empty()) {
            if !self.workers.has_idle_worker() {
                return self.should_wait_for_worker();
            }
            let Some((index, job)) = self.select_job()? else { break };
            let task = job.spec.task.clone();
            match self.workers.start_job(scope, index, job) {
                None => _ = self.running.insert(index, task),
                Some(job) => self.reopened.push_front((index, job.spec)),
            }
        }
        Ok(false)
    }

    fn should_wait_for_worker(&mut self) -> Result<bool, CycleError> {
        if !self.running.is_empty() || self.reopened.is_empty() && self.find_next_task()?.is_none()
        {
            return Ok(false);
        }
        self.stop = self.coordinator.find_stop_request()?.map(Ok);
        self.workers.ensure_worker_remains()?;
        Ok(self.stop.is_none())
    }

    /// Records the end of each cycle that no worker continued after its own was lost.
    fn end_returned_cycles(&self) -> Result<()> {
        let journal = &self.workers.environment.context.journal;
        for (_, CycleSpec { id, task, .. }) in &self.reopened {
            let state = journal.state();
            let cycle = state.get_cycle(Some(id)).filter(|cycle| cycle.is_open());
            let Some(mut report) = cycle.map(|cycle| cycle.report.clone()) else { continue };
            drop(state);
            report.reason = Some(format!("the worker of task {task} was lost"));
            journal.writer(Some(id.clone())).emit(Event::CycleEnded(Box::new(report)))?;
        }
        Ok(())
    }

    /// Returns a job and its worktree's index, or `None` if none can start now.
    fn select_job(&mut self) -> Result<Option<(u32, Job)>, CycleError> {
        self.coordinator.request.interrupt.check()?;
        let (index, spec) = match self.reopened.pop_front() {
            Some(reopened) => reopened,
            None => {
                let Some(spec) = self.select_new_cycle()? else { return Ok(None) };
                let is_free = |index: &u32| {
                    !self.running.contains_key(index)
                        && !Worktree::has_open_cycle(self.workers.environment.pool, *index)
                };
                let mut indexes = self.workers.get_first_worktree_index()..;
                (indexes.find(is_free).context("no worktree is free")?, spec)
            }
        };
        // Read after the queue, so that it contains every task that was done there.
        let base = self.git.get_head()?.context("the checkout has no commit")?;
        Ok(Some((index, Job { spec, base })))
    }

    /// Returns the task to start next, and the simulated remaining time of the run.
    fn find_next_task(&mut self) -> Result<Option<(TaskId, f64)>> {
        let coordinator = &mut *self.coordinator;
        if self.next_number > coordinator.cycle_count {
            return Ok(None);
        }
        let tag_context = &mut coordinator.worker.workspace.tag_context;
        tag_context.queue.refresh()?;
        let tasks = tag_context.get_tag()?;
        let schedule = Schedule::new(tasks, |task| tag_context.scores.get_score(task));
        let is_taken =
            |id: &TaskId| self.waiting.contains(id) || self.running.values().any(|task| task == id);
        let requested = coordinator.request.project.settings.task_id.as_ref();
        let requested = requested.filter(|id| self.next_number == 1 && !is_taken(id));
        let requested = requested.and_then(|id| tasks.get_ready_task(id).ok());
        let Some(task) = requested.or_else(|| schedule.select_next_task(is_taken)) else {
            return Ok(None);
        };
        let task_count =
            (coordinator.cycle_count - self.next_number) as usize + 1 + self.running.len();
        let estimate = schedule.estimate_run(self.workers.get_capacity().max(1) as u32, task_count);
        Ok(Some((task.id.clone(), estimate.relative_duration)))
    }

    fn select_new_cycle(&mut self) -> Result<Option<CycleSpec>, CycleError> {
        let Some((task, relative_duration)) = self.find_next_task()? else { return Ok(None) };
        let (coordinator, environment) = (&mut *self.coordinator, &self.workers.environment);
        let origin =
            environment.build_new_origin(&coordinator.worker.workspace.tag_context, &task)?;
        self.stop = coordinator.find_stop_request()?.map(Ok);
        if self.stop.is_none() && self.git.get_branch()? != environment.branch {
            let message = format!("the checkout is no longer on the branch {}", environment.branch);
            self.stop = Some(Ok(StopReason::TaskBlocked.with_message(message)));
        }
        if self.stop.is_some() {
            return Ok(None);
        }
        environment.context.journal.emit(Event::ScheduleEstimated { relative_duration })?;
        self.next_number += 1;
        Ok(Some(coordinator.build_spec(self.next_number - 1, task, origin)))
    }

    fn apply_result(
        &mut self,
        JobResult { worktree_index, task, result, budget_error }: JobResult,
    ) {
        self.running.remove(&worktree_index);
        self.workers.release_worktree(worktree_index);
        if result.is_err() {
            self.workers.end_local_thread(worktree_index);
            self.waiting.insert(task.clone());
        }
        self.is_base_passing |= result.as_ref().is_ok_and(|result| result.outcome.is_done());
        let is_deferred = matches!(result, Err(CycleError::MergeDeferred { .. }));
        let mut stop = self.coordinator.find_stop_after_cycle(&task, result).transpose();
        if is_deferred && self.workers.environment.checkout.settings.keep_going {
            self.deferral = stop.take().and_then(Result::ok);
        }
        // A budget is no reason to stop if nothing is left to start.
        let has_more_tasks = self.next_number <= self.coordinator.cycle_count
            && self.coordinator.has_ready_task().unwrap_or(true);
        let stop = stop.or(budget_error.filter(|_| has_more_tasks).map(Err));
        if self.stop.is_none() || matches!(stop, Some(Err(CycleError::Interrupted(_)))) {
            self.stop = stop;
        }
    }
}
