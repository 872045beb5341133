//! Follows one cycle on a remote worker: records its events and its work, and forwards its merge
//! requests and the user's steering.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context;

use super::launch::read_workflow_files;
use super::protocol::{CoordinatorMessage, JobOutcome, JobSpec, MergeAnswer, Note, WorkerMessage};
use super::validation::{self, reject_result};
use super::worker_process::{POLL_INTERVAL, WorkerError, WorkerProcess};
use crate::cycle::{
    CycleError, CycleOrigin, CycleResult, MergeRequest, MergeResponse, RunContext, WorkflowUpdate,
};
use crate::error::UserError;
use crate::events::{
    CycleId, CycleInfo, CycleReport, CycleStage, Event, EventSink, Outcome, Progress,
};
use crate::git::{self, CommitId};
use crate::journal::EventWriter;
use crate::run::jobs::publish::PENDING_MERGE_STATE;
use crate::run::jobs::worker::{Job, JobResult, WorkerEnvironment, WorkerReport};
use crate::tasks::Edit;
use crate::verify::Violation;
use crate::workspace::{
    CommitRange, CycleWork, FORWARDED_EDITS_STATE, NoteDelivery, NoteStore, TagContext, TaskRecord,
    Worktree,
};
use crate::{files, secrets, text};

/// The time for a worker to cancel its turn and send its work.
const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(20);

type Result<T> = std::result::Result<T, WorkerError>;

/// One launch of a slot.
pub struct WorkerIdentity<'a> {
    pub label: &'a str,
    /// Added to its session numbers, so that a resumed session's cost replaces no earlier one.
    pub session_offset: u32,
}

impl WorkerIdentity<'_> {
    pub fn allocate_offset() -> u32 {
        static LAUNCH_COUNT: AtomicU32 = AtomicU32::new(1);
        LAUNCH_COUNT.fetch_add(1, Ordering::Relaxed).wrapping_mul(100_000)
    }

    /// Emits an event that needs no open cycle.
    pub fn emit_run_event(
        &self,
        context: &RunContext,
        cycle_id: Option<CycleId>,
        mut event: Event,
    ) -> Result<()> {
        match &mut event {
            Event::Cost(cost) => cost.session = cost.session.wrapping_add(self.session_offset),
            Event::Note { .. } | Event::Warning { .. } => {}
            _ => return Err(WorkerError::from_protocol_error("it sent an event out of order")),
        }
        Ok(context.journal.writer(cycle_id).emit(event)?)
    }
}

/// Adapts `progress` to the files of the last finished turn, which lack the running turn's changes.
pub fn discard_running_turn(progress: &mut Progress) {
    match progress.stage {
        CycleStage::Implementing => *progress = Progress::default(),
        CycleStage::Updating => progress.stage = CycleStage::Implemented,
        _ => {}
    }
}

pub struct CycleRelay<'a, 'p> {
    environment: &'a WorkerEnvironment<'a>,
    process: &'a mut WorkerProcess<'p>,
    identity: &'a WorkerIdentity<'a>,
    job: Job,
    replica: Worktree,
    events: EventWriter,
    notes: NoteStore,
    started_at: Instant,
    /// The commits on which the worker may build.
    bases: Vec<CommitId>,
    has_started: bool,
    /// Set once the merge queue has merged the task.
    merged_report: Option<CycleReport>,
    sent_note_paths: Vec<PathBuf>,
    sent_edit_count: usize,
    has_sent_budget_error: bool,
    interrupted_at: Option<Instant>,
}

impl<'a, 'p> CycleRelay<'a, 'p> {
    /// Reports the job to the dispatcher as finished or as returned. Fails if the worker did.
    pub fn run_job(
        environment: &'a WorkerEnvironment<'a>,
        process: &'a mut WorkerProcess<'p>,
        identity: &'a WorkerIdentity<'a>,
        worktree_index: u32,
        job: Job,
    ) -> Result<()> {
        let task = job.spec.task.clone();
        let finish = |result, budget_error| {
            let result = JobResult { worktree_index, task: task.clone(), result, budget_error };
            environment.send_report(WorkerReport::Finished(result));
        };
        let mut relay = match Self::new(environment, process, identity, worktree_index, job) {
            Ok(relay) => relay,
            Err(error) => {
                finish(Err(error.into()), None);
                return Ok(());
            }
        };
        let error = match relay.follow_cycle() {
            Ok((result, budget_error)) => {
                finish(result, budget_error);
                return Ok(());
            }
            Err(error) => error,
        };
        match relay.recover_cycle(&error) {
            Ok(Some(result)) => finish(Ok(result), None),
            Ok(None) => {
                environment.send_report(WorkerReport::Returned(worktree_index, Box::new(relay.job)))
            }
            Err(error) => finish(Err(error.into()), None),
        }
        Err(error)
    }

    fn new(
        environment: &'a WorkerEnvironment<'a>,
        process: &'a mut WorkerProcess<'p>,
        identity: &'a WorkerIdentity<'a>,
        worktree_index: u32,
        job: Job,
    ) -> anyhow::Result<Self> {
        let WorkerEnvironment { checkout, context, pool, tag, .. } = environment;
        let mut replica = Worktree::open(checkout, pool, worktree_index, &job.base)?;
        replica.project.settings.tag = Some(tag.to_string());
        if let CycleOrigin::New(handover) = &job.spec.origin {
            environment.prepare_records(&replica, handover)?;
            pool.remove_state(worktree_index, FORWARDED_EDITS_STATE);
        }
        Ok(Self {
            events: context.journal.writer(Some(job.spec.id.clone())),
            notes: NoteStore::new(context.get_runs_directory()?, tag, &job.spec.task),
            started_at: Instant::now(),
            bases: Vec::new(),
            has_started: false,
            merged_report: None,
            sent_note_paths: Vec::new(),
            sent_edit_count: 0,
            has_sent_budget_error: false,
            interrupted_at: None,
            environment,
            process,
            identity,
            job,
            replica,
        })
    }

    /// Returns the cycle's result, and why no further cycle may start.
    fn follow_cycle(
        &mut self,
    ) -> Result<(std::result::Result<CycleResult, CycleError>, Option<CycleError>)> {
        self.send_job()?;
        let mut polled_at = Instant::now();
        loop {
            if polled_at.elapsed() >= POLL_INTERVAL {
                self.forward_steering()?;
                polled_at = Instant::now();
            }
            match self.process.receive_message(POLL_INTERVAL)? {
                None => {}
                Some(WorkerMessage::Activity(activity)) => {
                    self.events.emit(Event::Activity(activity))?
                }
                Some(WorkerMessage::Event { cycle_id, event, attachment }) => {
                    self.forward_event(cycle_id, event, attachment.unwrap_or_default())?
                }
                Some(WorkerMessage::Work(work)) => self.store_work(&work)?,
                Some(WorkerMessage::Merge { work, report }) => self.merge_work(&work, *report)?,
                Some(WorkerMessage::Finished(mut outcome)) => {
                    let budget_error = outcome.budget_error.take();
                    let budget_error =
                        budget_error.map(|error| error.into_cycle_error(self.identity.label));
                    return Ok((self.end_cycle(*outcome)?, budget_error));
                }
                Some(_) => {
                    return Err(WorkerError::from_protocol_error("it sent a message out of order"));
                }
            }
        }
    }

    fn send_job(&mut self) -> Result<()> {
        let (replica, tag) = (&self.replica, self.environment.tag);
        let sources = match self.job.spec.origin {
            CycleOrigin::New(_) => None,
            CycleOrigin::Reopened(_) => Some(replica.capture_sources(tag)?),
        };
        let base = match &sources {
            Some(sources) => sources.base.clone(),
            None => self.job.base.clone().try_into()?,
        };
        let retry = self.load_task_record()?.retry;
        let retry_branch = retry.as_ref().and_then(|retry| retry.branch.as_deref());
        let retry_commit = retry_branch.map(|branch| replica.git.resolve_commit(branch));
        let retry_commit =
            retry_commit.transpose()?.flatten().map(CommitId::try_from).transpose()?;
        let work_commit = sources.as_ref().map(|sources| sources.commit.clone());
        let commits = [Some(base.clone()), work_commit, retry_commit.clone()];
        self.bases.push(base.clone());
        let job = JobSpec {
            spec: self.job.spec.clone(),
            files: read_workflow_files(&replica.project)?,
            work: sources.map(|sources| replica.capture_work(tag, Some(sources))),
            notes: self.read_new_notes()?,
            base,
            retry,
            retry_commit,
        };
        let commits: Vec<_> = commits.into_iter().flatten().collect();
        self.process.send_message(&CoordinatorMessage::Job(Box::new(job)), &commits)
    }

    fn load_task_record(&self) -> anyhow::Result<TaskRecord> {
        let WorkerEnvironment { context, tag, .. } = self.environment;
        TaskRecord::load(context.get_runs_directory()?, tag, &self.job.spec.task)
    }

    fn read_new_notes(&mut self) -> anyhow::Result<Vec<Note>> {
        let mut notes = Vec::new();
        for path in self.notes.list_paths() {
            if !self.sent_note_paths.contains(&path) {
                let delivery = NoteDelivery::from_path(&path);
                notes.extend(NoteStore::read_note(&path)?.map(|text| Note { text, delivery }));
                self.sent_note_paths.push(path);
            }
        }
        Ok(notes)
    }

    fn forward_steering(&mut self) -> Result<()> {
        let WorkerEnvironment { context, pool, .. } = self.environment;
        let mut messages =
            Vec::from_iter(self.read_new_notes()?.into_iter().map(CoordinatorMessage::Note));
        // The worker's baseline must exist, or it would attribute an edit to its agent.
        if self.has_started {
            let edits: Vec<Edit> =
                pool.read_state(self.replica.index, FORWARDED_EDITS_STATE).unwrap_or_default();
            let sent_count = std::mem::replace(&mut self.sent_edit_count, edits.len());
            messages.extend(edits.into_iter().skip(sent_count).map(CoordinatorMessage::Edit));
        }
        if let Err(error) = context.ensure_budget_available()
            && !std::mem::replace(&mut self.has_sent_budget_error, true)
        {
            messages.push(CoordinatorMessage::BudgetExhausted(error));
        }
        match self.interrupted_at {
            None if context.agents.interrupt.check().is_err() => {
                self.interrupted_at = Some(Instant::now());
                messages.push(CoordinatorMessage::Interrupt);
            }
            Some(time) if time.elapsed() > INTERRUPT_TIMEOUT => {
                return Err(WorkerError::Lost("it did not stop after an interrupt".into()));
            }
            _ => {}
        }
        messages.iter().try_for_each(|message| self.process.send_message(message, &[]))
    }

    fn forward_event(
        &mut self,
        cycle_id: Option<CycleId>,
        mut event: Event,
        attachment: String,
    ) -> Result<()> {
        validation::validate_event(&event)?;
        let context = self.environment.context;
        let is_own = cycle_id.as_ref() == Some(&self.job.spec.id);
        match &mut event {
            Event::CycleStarted(info) if is_own && !self.has_started => {
                return Ok(self.start_cycle(info)?);
            }
            // The setup, and the checks before the cycle's start, have no cycle id.
            Event::CheckEnded(check) if is_own || cycle_id.is_none() => {
                check.log = self.save_check_log(&check.log, &attachment)?
            }
            Event::TurnSent { prompt, .. } if is_own => {
                *prompt = attachment;
                self.events.emit(event)?;
                return self.process.send_message(&CoordinatorMessage::TurnRecorded, &[]);
            }
            Event::TurnStarted { .. } if is_own => context.agents.mark_turn_started(),
            Event::PhaseStarted { .. }
            | Event::AgentStarted { .. }
            | Event::ReviewerStarted { .. }
            | Event::ReviewEnded(_)
            | Event::PermissionAnswered(_)
            | Event::TurnEnded(_)
            | Event::Waiting { .. }
            | Event::ViolationsFound { .. }
            | Event::HandoverCompared { .. }
            | Event::QueueCalled(_)
                if is_own => {}
            _ => return self.identity.emit_run_event(context, cycle_id, event),
        }
        Ok(context.journal.writer(cycle_id).emit(event)?)
    }

    /// `--resume` reads the task and the checks from this event, so they are the coordinator's.
    fn start_cycle(&mut self, info: &CycleInfo) -> anyhow::Result<()> {
        let spec = &self.job.spec;
        self.events.emit(Event::CycleStarted(Box::new(CycleInfo {
            number: spec.number,
            task: spec.task.clone(),
            check: spec.policy.checks.format_commands(),
            check_policy: Some(spec.policy.checks.clone()),
            worker: Some(self.replica.index),
            remote_worker: Some(self.identity.label.into()),
            ..info.clone()
        })))?;
        self.has_started = true;
        let baseline = self.replica.get_baseline(self.environment.tag);
        baseline.set_owner_run(&self.environment.context.run_id)
    }

    /// Returns the path of the copy.
    fn save_check_log(&self, remote_path: &str, log: &str) -> anyhow::Result<String> {
        let WorkerEnvironment { checkout, context, .. } = self.environment;
        let stem = Path::new(remote_path).file_stem().unwrap_or_default().to_string_lossy();
        let name = format!("{stem:.40}-cycle-{}-{}", self.job.spec.number, self.identity.label);
        let path = context.journal.directory().join(text::make_slug(&name) + ".log");
        std::fs::write(&path, secrets::redact(log).as_bytes())
            .map_err(|error| files::make_write_error(&path, &error))?;
        Ok(checkout.format_path(&path))
    }

    fn store_work(&self, work: &CycleWork) -> Result<()> {
        if let Some(sources) = &work.sources {
            validation::validate_ancestry(&self.replica.git, sources, &self.bases)?;
        }
        Ok(self.replica.store_work(self.environment.tag, work)?)
    }

    fn load_workflow_update(&self, is_merge: bool) -> Result<WorkflowUpdate> {
        let (replica, tag) = (&self.replica, self.environment.tag);
        let snapshots = replica.get_baseline(tag).load_snapshots();
        let update = snapshots
            .and_then(|start| {
                WorkflowUpdate::load(replica, tag, &self.job.spec.task, start.ai_context)
            })
            .or_else(|error| reject_result(format!("{error:#}")))?;
        validation::validate_proposals(self.environment.checkout, &update.proposals, is_merge)?;
        Ok(update)
    }

    fn merge_work(&mut self, work: &CycleWork, report: CycleReport) -> Result<()> {
        let is_expected =
            self.has_started && self.merged_report.is_none() && report.outcome.is_done();
        let Some(sources @ CommitRange { base, commit }) =
            work.sources.as_ref().filter(|_| is_expected)
        else {
            return reject_result("it requested a merge out of order");
        };
        self.store_work(work)?;
        let (spec, replica) = (&self.job.spec, &self.replica);
        validation::validate_changed_paths(&replica.git, sources, &spec.policy.checks)?;
        let report = self.correct_report(report);
        let request = MergeRequest {
            id: spec.id.clone(),
            worktree_index: replica.index,
            base: base.to_string(),
            commit: commit.to_string(),
            checks: spec.policy.checks.checks.clone(),
            conflicted_paths: replica.list_conflicted_paths(),
            update: self.load_workflow_update(true)?,
            report: report.clone(),
        };
        let mut commits = Vec::new();
        let response = request.submit(&self.environment.merge_sender);
        if matches!(response, Ok(MergeResponse::Deferred(_)) | Err(_)) {
            replica.git.run(&["branch", "--force", &self.format_waiting_branch(), commit])?;
        }
        let answer = match response {
            Ok(MergeResponse::Merged(commit)) => {
                self.merged_report = Some(CycleReport { commit: commit.clone(), ..report });
                Ok(MergeAnswer::Merged(commit))
            }
            Ok(MergeResponse::Rejected { rebase, violations }) => {
                commits.push(replica.git.commit_tree(
                    &rebase.tree,
                    &rebase.base,
                    "Unverified work",
                )?);
                self.bases.push(rebase.base.clone().try_into()?);
                let violations = violations.iter().map(Violation::to_text).collect();
                Ok(MergeAnswer::Rejected { rebase, violations })
            }
            Ok(MergeResponse::Deferred(reason)) => Ok(MergeAnswer::Deferred(reason)),
            Err(error) => Err(UserError::from_chain(&error)),
        };
        self.process.send_message(&CoordinatorMessage::MergeAnswered(answer), &commits)
    }

    fn format_waiting_branch(&self) -> String {
        git::format_waiting_branch(&self.job.spec.id.run_id, self.job.spec.id.number)
    }

    /// Replaces the fields that only the coordinator can know, or that refer to the worker's disk.
    fn correct_report(&self, mut report: CycleReport) -> CycleReport {
        let seconds = self.started_at.elapsed().as_secs_f64();
        report
            .review
            .iter_mut()
            .for_each(|review| review.seconds = review.seconds.clamp(0.0, seconds));
        let (number, task) = (self.job.spec.number, self.job.spec.task.clone());
        CycleReport {
            number,
            task,
            seconds,
            commit: None,
            branch: None,
            checkpoints: None,
            ..report
        }
    }

    fn end_cycle(
        &self,
        outcome: JobOutcome,
    ) -> Result<std::result::Result<CycleResult, CycleError>> {
        let JobOutcome { result, report, work, branch_commit, .. } = outcome;
        let result =
            result.map_err(|error| match self.environment.context.agents.interrupt.check() {
                Ok(()) => error.into_cycle_error(self.identity.label),
                Err(signal) => signal.into(),
            });
        let Some(remote_report) = report.filter(|_| self.has_started) else {
            return match result {
                Err(error) if !self.has_started => Ok(Err(error)),
                _ => reject_result("it ended a cycle without a report"),
            };
        };
        let mut report = self.correct_report(remote_report.clone());
        if let Some(merged) = self.merged_report.clone() {
            let report = CycleReport { commit: merged.commit, outcome: merged.outcome, ..report };
            return Ok(Ok(self.close_cycle(report)?));
        }
        self.store_work(&work)?;
        match (result, report.outcome) {
            (
                Ok(_),
                Outcome::Blocked | Outcome::Cancelled | Outcome::Failed | Outcome::Requeued,
            ) => {
                if let Some(commit) = branch_commit {
                    let (context, spec) = (self.environment.context, &self.job.spec);
                    let branch = spec.format_saved_work_branch(&context.run_id);
                    let create = ["branch", "--force", &branch, &commit];
                    self.replica
                        .git
                        .run(&create)
                        .or_else(|error| reject_result(error.to_string()))?;
                    report.branch = Some(branch);
                }
                if report.outcome != Outcome::Requeued {
                    let (update, store) =
                        (self.load_workflow_update(false)?, self.environment.checkout.store());
                    update.proposals.apply(&store, &store.lock()?)?;
                }
                Ok(Ok(self.close_cycle(report)?))
            }
            (Err(error), Outcome::Unverified | Outcome::NotStarted) => {
                let WorkerEnvironment { checkout, tag, .. } = self.environment;
                match report.outcome {
                    Outcome::Unverified => _ = self.replica.restore_work(checkout, tag)?,
                    _ => self.replica.discard_work(tag),
                }
                self.events.emit(Event::CycleEnded(Box::new(report)))?;
                Ok(Err(error))
            }
            (_, outcome) => {
                reject_result(format!("it reported its task as {outcome} without a merge"))
            }
        }
    }

    /// Does on this machine what the cycle has done to the worker's records.
    fn close_cycle(&self, report: CycleReport) -> anyhow::Result<CycleResult> {
        let (outcome, replica) = (report.outcome, &self.replica);
        self.events.emit(Event::CycleEnded(Box::new(report)))?;
        replica.discard_work(self.environment.tag);
        replica.pool.remove_state(replica.index, PENDING_MERGE_STATE);
        if let CycleOrigin::Reopened(_) = self.job.spec.origin {
            replica.git.delete_branch(&self.format_waiting_branch())?;
        }
        self.load_task_record()?.clear_retry()?;
        if outcome.is_done() {
            self.notes.delete_notes();
        }
        Ok(CycleResult { outcome, has_remaining_changes: false })
    }

    /// After `error`, makes `self.job` the job that continues the cycle, unless it has a result.
    fn recover_cycle(&mut self, error: &WorkerError) -> anyhow::Result<Option<CycleResult>> {
        let WorkerEnvironment { checkout, context, tag, .. } = self.environment;
        if let Some(report) = self.merged_report.take() {
            return self.close_cycle(report).map(Some);
        }
        if !self.has_started {
            return Ok(None);
        }
        let state = context.journal.state();
        let info =
            state.get_open_cycle(&self.job.spec.id).context("the cycle is not open")?.clone();
        drop(state);
        let WorkerError::InvalidResult(message) = error else {
            self.replica.restore_work(checkout, tag)?;
            let mut progress = info.progress;
            discard_running_turn(&mut progress);
            self.job.spec.origin = CycleOrigin::Reopened(progress);
            return Ok(None);
        };
        let mut report = info.to_report(info.number, Outcome::NotStarted);
        report.reason =
            Some(format!("the result of worker {} is invalid: {message}", self.identity.label));
        self.events.emit(Event::CycleEnded(Box::new(report)))?;
        self.replica.discard_work(tag);
        let tag_context = TagContext::load(&checkout.with_tag(tag))?;
        self.job.spec.origin =
            self.environment.build_new_origin(&tag_context, &self.job.spec.task)?;
        Ok(None)
    }
}
