//! The phases of a cycle: implement, check, update, verify, commit.

use minijinja::{context, value::Serde};

use super::context::{RunContext, Worker};
use super::error::CycleError;
use super::git_state;
use super::lifecycle::Cycle;
use super::spec::{CommitPolicy, CycleResult, CycleSpec};
use crate::agent::conversation::Message;
use crate::events::{CycleStage, Event, EventSink, Phase, Purpose};
use crate::verify::{self, Gate, Inspection, QueueGate, Violation};
use crate::workspace::FrozenFiles;
use crate::{prompts, text};

type Result<T> = std::result::Result<T, CycleError>;

pub fn run_cycle(
    spec: &CycleSpec,
    worker: &mut Worker,
    context: &RunContext,
) -> Result<CycleResult> {
    let mut cycle = Cycle::start(spec, worker, context)?;
    let result = match cycle.run_phases() {
        Err(CycleError::Cancelled) => cycle.close_cancelled_task(),
        result => result,
    };
    // A remaining process could write to the tree after the rollback.
    let terminated = cycle.conversation.terminate_remaining_processes(&mut cycle.worker.client);
    let restored = cycle.restore_frozen_files();
    if restored.is_ok() {
        FrozenFiles::delete_copy(&cycle.verifier.audit.baseline);
    }
    let result = match result.and(terminated.and(restored).map_err(Into::into)) {
        Ok(()) => cycle.roll_back_blocked_task().map_err(Into::into),
        Err(error) => cycle.roll_back_failure(error),
    };
    let result = result.and_then(|()| Ok(cycle.check_base()?));
    let result = result.and_then(|()| Ok(cycle.release_worktree()?));
    cycle.finish(result)
}

impl Cycle<'_, '_> {
    /// A resumed cycle skips the turns that it has finished.
    fn run_phases(&mut self) -> Result<()> {
        self.finish_rebase()?;
        if self.get_stage() < CycleStage::Implemented {
            self.send_task()?;
        }
        if self.get_stage() < CycleStage::Updating {
            self.verify_with_corrections(Phase::Check, Self::verify_implementation)?;
            self.restore_handover()?;
        }
        if self.get_stage() < CycleStage::Updated {
            self.send_update()?;
        }
        self.verify_with_corrections(Phase::Verify, Self::verify_and_commit)?;
        let queue = &self.worker.workspace.tag_context.queue;
        (self.report.outcome, self.report.reason) = self.verifier.audit.determine_outcome(queue);
        Ok(())
    }

    /// Writes the next handover in place of the update turn.
    fn close_cancelled_task(&mut self) -> Result<()> {
        let mut violations = self.run_gates(verify::IMPLEMENTATION_GATES)?;
        // `run_gates` has restored the context file.
        violations.retain(|violation| !matches!(violation, Violation::ContextLost(_)));
        if !violations.is_empty() {
            return Err(CycleError::Task(violations));
        }
        // The user may have reopened the task since its turn was cancelled.
        if !self.verifier.is_task_blocked(&self.worker.workspace) {
            return Err(CycleError::Cancelled);
        }
        self.restore_unapproved_work()?;
        let queue = &self.worker.workspace.tag_context.queue;
        (self.report.outcome, self.report.reason) = self.verifier.audit.determine_outcome(queue);
        Ok(self.write_next_handover(self.report.outcome)?)
    }

    fn get_stage(&self) -> CycleStage {
        let state = self.context.journal.state();
        state.get_open_cycle(&self.spec.id).map(|cycle| cycle.progress.stage).unwrap_or_default()
    }

    fn send_task(&mut self) -> Result<()> {
        if self.is_reopened() {
            self.run_gates(&[&QueueGate])?;
            if self.verifier.is_task_blocked(&self.worker.workspace) {
                return Ok(());
            }
            self.restore_handover()?;
        }
        let project = self.worker.workspace.project;
        let source =
            format!("the handover, {},", project.format_path(&project.settings.current_handover));
        let message = Message::from_source(Purpose::Implement, None, &source)?;
        self.send_phase_message(Phase::Implement, CycleStage::Implementing, message)
    }

    fn send_update(&mut self) -> Result<()> {
        if self.get_stage() == CycleStage::Updating
            && self.run_gates(verify::UPDATE_GATES)?.is_empty()
        {
            return Ok(());
        }
        let project = self.worker.workspace.project;
        let source = project.format_path(&project.settings.update_handover);
        let message =
            Message::from_source(Purpose::Update, Some(self.spec.update_prompt.clone()), &source)?;
        self.send_phase_message(Phase::Update, CycleStage::Updating, message)
    }

    /// If the cycle is already at `stage`, its turn was interrupted, and is continued.
    fn send_phase_message(
        &mut self,
        phase: Phase,
        stage: CycleStage,
        mut message: Message,
    ) -> Result<()> {
        if self.get_stage() == stage {
            message.mark_delivered();
        }
        self.start_phase(phase)?;
        self.send_message(message)
    }

    pub fn start_phase(&self, phase: Phase) -> Result<()> {
        self.context.agents.interrupt.check()?;
        Ok(self.events.emit(Event::PhaseStarted { phase })?)
    }

    fn verify_with_corrections(
        &mut self,
        phase: Phase,
        find_violations: fn(&mut Self) -> Result<Vec<Violation>>,
    ) -> Result<()> {
        loop {
            self.start_phase(phase)?;
            // A repair changes files, so it precedes the checks.
            self.repair_worktree_setup()?;
            let violations = match self.repair_head()? {
                Some(violation) => vec![violation],
                None => find_violations(self)?,
            };
            if violations.is_empty() {
                return Ok(());
            }
            self.request_correction(violations)?;
        }
    }

    /// Prepares the worktree again if the agent has deleted an ignored file, as `git clean -x` does.
    fn repair_worktree_setup(&self) -> anyhow::Result<()> {
        let Some(worktree) = self.get_worktree() else { return Ok(()) };
        let (root, tree) = (&worktree.project.root, &self.verifier.snapshots.tree);
        if tree.iter_ignored().all(|path| root.join(path.to_path()).symlink_metadata().is_ok()) {
            return Ok(());
        }
        worktree.copy_included_files()?;
        // If the setup fails, so does the check.
        worktree.run_setup(&self.context.checks, &self.events).map(drop)
    }

    fn repair_head(&self) -> Result<Option<Violation>> {
        if self.spec.policy.commit == CommitPolicy::Off {
            return Ok(None);
        }
        Ok(git_state::repair_head(&self.worker.workspace, &self.verifier.snapshots, &self.events)?)
    }

    fn verify_implementation(&mut self) -> Result<Vec<Violation>> {
        let violations = self.run_gates_and_review(Phase::Check, verify::IMPLEMENTATION_GATES)?;
        self.verifier.audit.mark_update_start();
        Ok(violations)
    }

    fn verify_and_commit(&mut self) -> Result<Vec<Violation>> {
        let violations = self.run_gates_and_review(Phase::Verify, verify::FINAL_GATES)?;
        let should_commit = violations.is_empty()
            && self.spec.policy.commit != CommitPolicy::Off
            && !self.verifier.is_task_blocked(&self.worker.workspace);
        if !should_commit {
            return Ok(violations);
        }
        let violations = self
            .commit_task(|cycle| cycle.run_gates_and_review(Phase::Verify, verify::FINAL_GATES))?;
        if violations.is_empty() { self.merge_task() } else { Ok(violations) }
    }

    /// Also restores the context file if a gate reports its loss.
    pub fn run_gates(&mut self, gates: &[&dyn Gate]) -> Result<Vec<Violation>> {
        let workspace = &mut self.worker.workspace;
        let inspection = Inspection {
            workspace,
            checks: &self.context.checks,
            events: &self.events,
            log_directory: self.context.journal.directory(),
            cycle_number: self.spec.number,
        };
        let mut violations = self.verifier.run_gates(gates, inspection)?;
        for violation in &mut violations {
            if let Violation::ContextLost(detail) = violation
                && let Some(text) = &self.verifier.snapshots.ai_context
            {
                let backup =
                    workspace.restore_file(&workspace.project.settings.ai_context, text)?;
                *detail += &format!(", and has been restored{}", backup.unwrap_or_default());
            }
        }
        // A check runs the agent's code, which may write the frozen files too.
        self.restore_frozen_files()?;
        violations.extend(self.list_task_violations()?);
        Ok(violations)
    }

    /// With a changed handover, the agent would implement or mark another task.
    fn restore_handover(&self) -> Result<()> {
        let workspace = &self.worker.workspace;
        let path = &workspace.project.settings.current_handover;
        if let Some(backup) = workspace.restore_file(path, &self.verifier.snapshots.handover)? {
            self.events.warn(format!(
                "the handover changed before the update, and has been restored{backup}"
            ))?;
        }
        Ok(())
    }

    /// Uses a correction, else the one escalation, else fails the cycle.
    fn request_correction(&mut self, violations: Vec<Violation>) -> Result<()> {
        let (client, task) = (&mut self.worker.client, &self.spec.task);
        let causes = violations.iter().map(Violation::to_string).collect();
        self.events.emit(Event::ViolationsFound { faults: causes })?;
        self.report.failure_output =
            violations.iter().flat_map(Violation::list_first_output_lines).collect();
        let stronger_model =
            self.context.agents.lock_routes().find_escalation_model(self.report.score).cloned();
        let is_task_edited =
            violations.iter().any(|found| matches!(found, Violation::TaskEdited(_)));
        let escalation = match stronger_model {
            _ if is_task_edited => None,
            _ if self.report.corrections
                < self.spec.policy.max_corrections + self.merge_correction_count =>
            {
                None
            }
            Some(model) if self.can_escalate => Some(model),
            _ => {
                self.restore_unapproved_work()?;
                return Err(CycleError::Task(violations));
            }
        };
        self.context.ensure_budget(client, Some(&mut self.conversation))?;
        let purpose = if escalation.is_some() { Purpose::Escalation } else { Purpose::Correction };
        if let Some(model) = escalation {
            self.can_escalate = false;
            self.events.note(format!("escalating task {task} to {model}"))?;
            self.conversation.switch_model(client, model)?;
        }
        self.report.corrections += u32::from(!is_task_edited);
        let correction = prompts::CORRECTION.render(context! {
            task => text::quote_shell_arg(&task.to_string()).into_owned(),
            violations => Serde(&violations),
            checks => self.verifier.policy.format_commands().map(|line| prompts::wrap_in_code_fence(&line)),
        })?;
        self.send_message(Message::from_text(purpose, correction))?;
        if is_task_edited {
            self.record_task_edit()?;
        }
        Ok(())
    }
}
