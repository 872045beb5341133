//! The thread that runs cycles in one worktree.

use std::sync::mpsc::{Receiver, Sender, SyncSender};

use anyhow::Result;

use super::merge_queue::TARGET_BRANCH_STATE;
use super::publish::{PENDING_MERGE_STATE, TaskNotes};
use super::startup::make_setup_error;
use crate::agent::AgentEnvironment;
use crate::agent::conversation::AgentClient;
use crate::config::Project;
use crate::cycle::{
    self, CycleError, CycleOrigin, CycleResult, CycleSpec, MergeClient, MergeSender, RunContext,
    Worker,
};
use crate::files;
use crate::handover::Handover;
use crate::tasks::TaskId;
use crate::workspace::{self, TagContext, Workspace, Worktree};
use crate::worktree_pool::WorktreePool;

pub struct Job {
    pub spec: CycleSpec,
    /// The branch's latest commit, at which a new cycle starts.
    pub base: String,
}

pub struct JobResult {
    pub worktree_index: u32,
    pub task: TaskId,
    pub result: Result<CycleResult, CycleError>,
    /// Why no further cycle may start, such as a cost that cannot be measured.
    pub budget_error: Option<CycleError>,
}

/// A message from a local or remote worker to the dispatcher.
pub enum WorkerReport {
    Finished(JobResult),
    /// A remote worker was lost. The job continues its cycle, in the worktree with this index.
    Returned(u32, Box<Job>),
    Slot {
        label: String,
        state: SlotState,
    },
}

pub enum SlotState {
    /// The launcher has not started a worker yet.
    Waiting,
    /// The channel takes one job, with its worktree's index.
    Idle(SyncSender<(u32, Job)>),
    /// The worker is not launched again.
    Failed(anyhow::Error),
}

/// What every worker thread of a run shares.
#[derive(Clone)]
pub struct WorkerEnvironment<'a> {
    pub checkout: &'a Project,
    pub context: &'a RunContext,
    pub pool: &'a WorktreePool,
    pub tag: &'a str,
    pub branch: &'a str,
    pub merge_sender: MergeSender,
    pub reports: Sender<WorkerReport>,
}

impl WorkerEnvironment<'_> {
    /// Runs `first_job` and then each of `jobs`, and sends one result for each.
    pub fn run_worker(&self, index: u32, first_job: Job, jobs: &Receiver<Job>) {
        let mut task = first_job.spec.task.clone();
        if let Err(error) = self.run_jobs(index, first_job, jobs, &mut task) {
            let result = JobResult {
                worktree_index: index,
                task,
                result: Err(error.into()),
                budget_error: None,
            };
            self.send_report(WorkerReport::Finished(result));
        }
    }

    pub fn send_report(&self, report: WorkerReport) {
        let _ = self.reports.send(report);
    }

    /// Renders the handover of `task`, with the notes of its dependencies.
    pub fn build_new_origin(&self, tag_context: &TagContext, task: &TaskId) -> Result<CycleOrigin> {
        let (checkout, task) = (self.checkout, tag_context.queue.get_task(self.tag, task)?);
        let notes = TaskNotes { pool: self.pool, tag: self.tag }
            .collect_notes(&task.dependencies, workspace::read_handover(checkout).ok());
        let text = tag_context.create_handover_writer(checkout)?.render(Some(task), &notes)?;
        Ok(CycleOrigin::New(Handover { text }))
    }

    /// An error belongs to the job for `current_task`, whose cycle has not started.
    fn run_jobs(
        &self,
        index: u32,
        first_job: Job,
        jobs: &Receiver<Job>,
        current_task: &mut TaskId,
    ) -> Result<()> {
        let mut worktree = Worktree::open(self.checkout, self.pool, index, &first_job.base)?;
        worktree.project.settings.tag = Some(self.tag.into());
        let (worktree, project) = (&worktree, &worktree.project);
        self.prepare_worktree(worktree, &first_job)?;
        let environment =
            AgentEnvironment::new(&project.root)?.with_run(&self.context.run_id, self.tag);
        let mut worker = Worker::new(
            Workspace::new(project, TagContext::load(project)?),
            AgentClient::new((self.context.connect)(&project.settings.agent, environment)?),
        );
        worker.merge_client = Some(MergeClient { worktree, sender: self.merge_sender.clone() });
        let mut job = first_job;
        loop {
            let result = cycle::run_cycle(&job.spec, &mut worker, self.context);
            if result.is_ok() {
                self.pool.remove_state(index, PENDING_MERGE_STATE);
            }
            let conversation = worker.previous_conversation.as_mut();
            let budget_error = self.context.ensure_budget(&mut worker.client, conversation).err();
            let task = job.spec.task;
            let result = JobResult { worktree_index: index, task, result, budget_error };
            self.send_report(WorkerReport::Finished(result));
            let Ok(next_job) = jobs.recv() else { break };
            job = next_job;
            current_task.clone_from(&job.spec.task);
            if !self.pool.has_worktree(index) {
                drop(worker);
                return self.run_jobs(index, job, jobs, current_task);
            }
            self.prepare_worktree(worktree, &job)?;
            worker.workspace.tag_context = TagContext::load(project)?;
            worker.workspace.invalidate_tree();
        }
        if let Err(error) = worker.close_sessions() {
            tracing::warn!("the cost of worker {index} was not recorded: {error:#}");
        }
        Ok(())
    }

    fn prepare_worktree(&self, worktree: &Worktree, Job { spec, base }: &Job) -> Result<()> {
        let run_setup = || {
            worktree.copy_included_files()?;
            worktree.run_setup(&self.context.checks, &*self.context.journal)
        };
        let CycleOrigin::New(handover) = &spec.origin else {
            // The cycle may come from another machine. If its changes break the setup, the check fails.
            return run_setup().map(drop);
        };
        worktree.reset_to_commit(base)?;
        self.prepare_records(worktree, handover)?;
        let failure = run_setup()?;
        failure.map_or(Ok(()), |failure| Err(make_setup_error(&failure)))
    }

    /// Gives `worktree` the workflow's files for a new cycle.
    pub fn prepare_records(&self, worktree: &Worktree, handover: &Handover) -> Result<()> {
        worktree.discard_work(self.tag);
        self.pool.remove_state(worktree.index, PENDING_MERGE_STATE);
        self.pool.write_state(worktree.index, TARGET_BRANCH_STATE, &self.branch)?;
        files::create_ignored_directory(&worktree.project.root, "runs")?;
        let lock = self.checkout.store().lock()?;
        worktree.copy_workflow_files(self.checkout)?;
        drop(lock);
        fs_err::copy(worktree.project.store().get_queue_path(), worktree.get_initial_queue_path())?;
        files::write_atomic(&worktree.project.settings.current_handover, &[&handover.text])
    }
}
