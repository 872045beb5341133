//! Starts a cycle from a new or saved baseline, and records its end.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use minijinja::context;

use super::context::{RunContext, Worker};
use super::error::CycleError;
use super::git_state;
use super::notes::NoteInbox;
use super::retry;
use super::spec::{CommitPolicy, CycleOrigin, CycleResult, CycleSpec};
use super::task_text::TaskText;
use crate::agent::conversation::{Conversation, InitialPrompt};
use crate::config::TaskSource;
use crate::events::{CycleInfo, CycleReport, CycleStage, Event, EventSink, Outcome, Progress};
use crate::handover::{Handover, read_prd_text};
use crate::journal::EventWriter;
use crate::prompts;
use crate::tasks::{Queue, TaskStatus};
use crate::verify::{QueueAudit, StartState, Verifier};
use crate::workspace::{self, Baseline, EnvFiles, FrozenFiles, NoteStore, Snapshots, Workspace};

const MAX_UPCOMING_TASKS: usize = 5;

pub struct Cycle<'a, 'p> {
    pub spec: &'a CycleSpec,
    pub worker: &'a mut Worker<'p>,
    pub context: &'a RunContext,
    pub events: EventWriter,
    pub conversation: Conversation,
    pub verifier: Verifier,
    pub frozen_files: FrozenFiles,
    pub report: CycleReport,
    pub notes: NoteInbox,
    pub can_escalate: bool,
    pub env_files: EnvFiles,
    /// Corrections granted for rejections by the merge queue, beyond the configured ones.
    pub merge_correction_count: u32,
    /// Whether a hook or git rejected the latest commit.
    pub is_commit_rejected: bool,
    started_at: Instant,
}

impl<'a, 'p> Cycle<'a, 'p> {
    pub fn start(
        spec: &'a CycleSpec,
        worker: &'a mut Worker<'p>,
        context: &'a RunContext,
    ) -> Result<Self> {
        worker.end_previous_conversation();
        let (workspace, events) =
            (&mut worker.workspace, context.journal.writer(Some(spec.id.clone())));
        let project = workspace.project;
        let baseline = Baseline::for_tag(&project.root, &workspace.tag_context.tag_name);
        let (snapshots, queue, start_state) = match &spec.origin {
            CycleOrigin::New(handover) => {
                // The cycle has not started yet, so these events belong to the run.
                let (checks, run_events) =
                    (&spec.policy.checks.checks, context.journal.writer(None));
                let mut state = StartState::measure(
                    workspace,
                    &spec.task,
                    checks,
                    &context.checks,
                    &run_events,
                )?;
                let (snapshots, queue) =
                    save_baseline(spec, workspace, context, &baseline, handover)?;
                state.save(&project.root, &snapshots.tree, &baseline)?;
                (snapshots, queue, state)
            }
            CycleOrigin::Reopened(_) => {
                let mut snapshots = workspace.load_snapshots(&baseline)?;
                git_state::update_git_baseline(workspace, &mut snapshots)?;
                baseline.discard_untracked_paths();
                baseline.replace_snapshots(&snapshots)?;
                (snapshots, baseline.load_queue()?, StartState::load(&baseline))
            }
        };
        workspace.register_secrets(&snapshots.tree)?;
        let mut info = build_cycle_info(spec, workspace, context, &queue, &snapshots)?;
        info.worker = worker.merge_client.as_ref().map(|client| client.worktree.index);
        events.emit(Event::CycleStarted(Box::new(info.clone())))?;
        if let CycleOrigin::Reopened(_) = spec.origin {
            baseline.set_owner_run(&context.run_id)?;
        }
        let max_chars = context.agents.max_context_chars;
        if snapshots.ai_context.as_ref().is_some_and(|text| text.chars().count() > max_chars) {
            events.warn(format!(
                "{} is longer than ai_context_max_chars, so its middle is omitted",
                project.format_path(&project.settings.ai_context)
            ))?;
        }
        let env_files = EnvFiles::load(workspace, &snapshots.tree, &baseline, &events)?;
        let handover = retry::prepare_retry(spec, workspace, context, &snapshots, &events)?;
        let frozen_files = FrozenFiles::read(project);
        frozen_files.save_copy(&baseline)?;
        if let Some(output) = &spec.failed_check_output {
            baseline.save_failed_check_output(output)?;
        }
        let audit = QueueAudit::new(&workspace.tag_context.tag_name, &info, baseline, queue);
        let task_text = TaskText { workspace, audit: &audit };
        task_text.record_at_start(&info)?;
        let mut prompt = task_text.append_to_handover(&handover)?;
        if info.worker.is_some() {
            prompt = prompts::WORKTREE.render(context! { prompt => prompt.trim_end() })?;
        }
        let prompt = InitialPrompt {
            context: snapshots.ai_context.clone(),
            prompt,
            failed_check_output: spec.failed_check_output.clone(),
        };
        let (agents, sink) = (context.agents.clone(), Arc::new(events.clone()));
        let mut conversation = Conversation::new(agents, sink, info.model.clone(), prompt)
            .with_cycle(spec.number, &info.progress);
        conversation.note = spec.note.clone();
        let is_implemented = info.progress.stage >= CycleStage::Implemented;
        let summary = is_implemented.then(|| audit.baseline.load_summary()).flatten();
        let note_store = NoteStore::new(context.get_runs_directory()?, &audit.tag, &spec.task);
        Ok(Self {
            notes: NoteInbox::new(note_store, spec.note.clone()),
            report: CycleReport { summary, ..info.to_report(spec.number, Outcome::Unverified) },
            verifier: Verifier::new(audit, snapshots, info.get_check_policy(), start_state),
            can_escalate: spec.policy.allows_escalation,
            merge_correction_count: 0,
            is_commit_rejected: false,
            started_at: Instant::now(),
            env_files,
            spec,
            worker,
            context,
            events,
            conversation,
            frozen_files,
        })
    }

    pub fn is_reopened(&self) -> bool {
        matches!(self.spec.origin, CycleOrigin::Reopened(_))
    }

    /// Makes the workspace's current files and HEAD the start of the cycle.
    pub fn replace_start_state(&mut self) -> Result<()> {
        self.delete_approved_changes();
        let (workspace, verifier) = (&mut self.worker.workspace, &mut self.verifier);
        workspace.invalidate_tree();
        let mut snapshots =
            capture_snapshots(self.spec, workspace, self.context, &verifier.snapshots.handover)?;
        snapshots.ai_context = verifier.snapshots.ai_context.take();
        verifier.audit.baseline.replace_snapshots(&snapshots)?;
        let (mut start, checks) = (std::mem::take(&mut verifier.start), &verifier.policy.checks);
        start.replace_outcomes(
            &snapshots.tree,
            checks,
            &self.context.checks,
            &verifier.audit.baseline,
        )?;
        *verifier =
            Verifier::new(verifier.audit.clone(), snapshots, verifier.policy.clone(), start);
        Ok(())
    }

    /// Emits `CycleEnded` for any `result`.
    pub fn finish(self, result: Result<(), CycleError>) -> Result<CycleResult, CycleError> {
        let was_attempted = self.is_reopened() || self.conversation.has_started_turn();
        let Self { spec, worker, context, events, verifier, mut report, conversation, .. } = self;
        let has_unsent_note =
            conversation.note.is_some() || !self.notes.list_unread_paths().is_empty();
        worker.previous_conversation = Some(conversation);
        if let Some(reviewer) = &mut worker.reviewer {
            // Only now, so that a delayed cost has had the update turn in which to arrive.
            reviewer.client.close_ended_sessions()?;
        }
        let (workspace, QueueAudit { baseline, before, .. }) =
            (&mut worker.workspace, &verifier.audit);
        if result.is_err() {
            workspace.invalidate_tree();
            if !baseline.exists() {
                // The queue in memory may now be the only copy.
                context.journal.recreate_if_deleted(&workspace.project.root)?;
                baseline.save(&context.run_id, before, &verifier.snapshots)?;
            }
            // An unreadable queue marks no task done, and must not hide the cycle's error.
            if let Err(error) = workspace.revoke_done_status(baseline, &spec.task) {
                tracing::debug!("the status of task {} is unchanged: {error:#}", spec.task);
            }
        }
        git_state::recover_lost_commits(workspace, &verifier.snapshots, &events)?;
        // A failure here must not hide the outcome. The next cycle starts only if it can save.
        let saved = self.env_files.restore_values(workspace, &events).and_then(|()| {
            EnvFiles::delete_marker(baseline);
            if report.checkpoints.is_none() {
                report.checkpoints = Some(workspace.save_end_checkpoint(&verifier.snapshots.tree)?);
            }
            Ok(())
        });
        saved.or_else(|error| events.warn(format!("{error:#}")))?;
        // A rollback has already listed the changes that it moved to its branch.
        if report.branch.is_none() {
            report.changes = workspace.get_tree().list_changes_since(&verifier.snapshots.tree);
        }
        report.files_changed = report.changes.len();
        if !workspace.project.settings.git_summary {
            report.changes.clear();
        }
        if let Err(error) = &result {
            let has_started = was_attempted || report.files_changed > 0;
            report.outcome = if has_started { Outcome::Unverified } else { Outcome::NotStarted };
            report.reason = Some(error.format_for_task(&spec.task));
        } else if has_unsent_note {
            events
                .warn("the note was not sent, because the cycle needed no further turn".into())?;
        }
        let state = context.journal.state();
        if let Some(open) = state.get_open_cycle(&spec.id) {
            (report.model, report.agent) = (open.model.clone(), open.progress.agent.clone());
        }
        report.usage = state.get_cycle_usage(&spec.id);
        report.review =
            state.get_cycle(Some(&spec.id)).and_then(|cycle| cycle.report.review.clone());
        drop(state);
        report.evidence.take_if(|_| !report.outcome.is_done());
        if report.outcome.is_done() {
            report.failure_output.clear();
        }
        let calls = baseline.read_calls().unwrap_or_default();
        report.added_tasks = (calls.iter().filter_map(|call| call.parse_agent_addition()))
            .filter_map(|id| workspace.tag_context.queue.get_task(&verifier.audit.tag, &id).ok())
            .map(|task| task.title.clone())
            .collect();
        report.checked = verifier.has_passed_check();
        report.seconds = self.started_at.elapsed().as_secs_f64();

        let outcome = report.outcome;
        let has_remaining_changes = report.branch.is_none() && report.files_changed > 0;
        events.emit(Event::CycleEnded(Box::new(report)))?;
        if outcome != Outcome::Unverified {
            baseline.discard();
        }
        if result.is_ok() {
            retry::clear_retry(spec, workspace, context)?;
        }
        if outcome.is_done() {
            self.notes.store.delete_notes();
        }
        result.map(|()| CycleResult { outcome, has_remaining_changes })
    }
}

fn capture_snapshots(
    spec: &CycleSpec,
    workspace: &mut Workspace,
    context: &RunContext,
    handover: &str,
) -> Result<Snapshots> {
    let tree = workspace.save_start_checkpoint()?;
    context.journal.schedule_sync(workspace.checkpoints.take_unsynced_paths());
    let git = git_state::read_git_baseline(workspace, spec.policy.commit)?;
    let commit_base = git.as_ref().filter(|_| spec.policy.commit != CommitPolicy::Off);
    Ok(Snapshots {
        handover: handover.into(),
        ai_context: workspace::load_ai_context(workspace.project)?,
        prd: Some(read_prd_text(&workspace.project.root)),
        commit: commit_base.and_then(|git| git.head.clone()),
        branch: commit_base.map(|git| git.branch.clone()),
        git,
        checkpoint: Some(tree.compute_id()),
        tree,
        ..Snapshots::default()
    })
}

fn save_baseline(
    spec: &CycleSpec,
    workspace: &mut Workspace,
    context: &RunContext,
    baseline: &Baseline,
    handover: &Handover,
) -> Result<(Snapshots, Queue)> {
    let snapshots = capture_snapshots(spec, workspace, context, &handover.text)?;
    let _lock = workspace.project.store().lock()?;
    let queue = &mut workspace.tag_context.queue;
    queue.refresh()?;
    context.journal.schedule_sync(baseline.save(&context.run_id, queue, &snapshots)?);
    Ok((snapshots, queue.clone()))
}

fn build_cycle_info(
    spec: &CycleSpec,
    Workspace { project, tag_context, .. }: &Workspace,
    context: &RunContext,
    queue: &Queue,
    snapshots: &Snapshots,
) -> Result<CycleInfo> {
    let tag = queue.get_tag(&tag_context.tag_name)?;
    let task = queue.get_task(&tag.name, &spec.task)?;
    let score = tag_context.scores.get_score(task);
    let upcoming =
        tag.tasks().iter().filter(|other| other.status.is_schedulable() && other.id != task.id);
    Ok(CycleInfo {
        number: spec.number,
        worker: None,
        remote_worker: None,
        task: task.id.clone(),
        title: task.title.clone(),
        score,
        handover: snapshots.to_handover().to_snapshot(),
        check: spec.policy.checks.format_commands(),
        check_policy: Some(spec.policy.checks.clone()),
        sequential: spec.policy.task_source == TaskSource::Sequential,
        ai_context: Some(project.format_path(&project.settings.ai_context).into()),
        progress: match &spec.origin {
            CycleOrigin::New(_) => Progress::default(),
            CycleOrigin::Reopened(progress) => progress.clone(),
        },
        model: context.agents.lock_routes().select_model(score).clone(),
        done_count: tag.count_tasks(TaskStatus::is_done),
        remaining_count: tag.count_tasks(TaskStatus::is_open),
        upcoming: upcoming.take(MAX_UPCOMING_TASKS).map(|other| other.id.clone()).collect(),
    })
}
