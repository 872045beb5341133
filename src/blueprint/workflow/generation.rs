//! Generates, checks and reviews the design for a confirmed understanding.

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::sync::{Mutex, MutexGuard};
use std::thread;

use minijinja::context;

use super::context::WorkflowContext;
use super::model_client::{AgentRole, ModelClient};
use super::scheduler::{self, Job, RevisionCounts, Trigger};
use super::stage_inputs::{self, StageInput};
use super::stages::StageDefinition;
use crate::blueprint::checks::{self, Finding};
use crate::blueprint::error::{ErrorKind, Result};
use crate::blueprint::model::{Design, DesignStage, Review, Severity};
use crate::blueprint::mutex::lock_ignoring_poison;
use crate::blueprint::store::{LockedBlueprint, Store};
use crate::blueprint::{Agent, Blueprint, BlueprintStatus, Event};
use crate::prompts::blueprint as prompts;

const REVIEWER: AgentRole =
    AgentRole { instructions: prompts::REVIEWER, chunked_properties: &["issues"] };

struct Generation<'a> {
    store: &'a Store,
    context: &'a WorkflowContext<'a>,
    blueprint: Mutex<&'a mut Blueprint>,
}

pub fn generate_design(
    store: &Store,
    mut locked: LockedBlueprint,
    context: &WorkflowContext,
) -> Result<Blueprint> {
    scheduler::upgrade_input_hashes(&mut locked.blueprint);
    (context.emit_event)(Event::WorkflowStarted {
        reused_stages: scheduler::list_up_to_date_stages(&locked.blueprint),
    });

    let outcome = Generation { store, context, blueprint: Mutex::new(&mut locked.blueprint) }.run();
    apply_outcome(&mut locked.blueprint, &outcome);
    let outcome = outcome.and(store.save_blueprint(&mut locked.blueprint));
    let blueprint = locked.blueprint.clone();
    // Unlock before the final event, whose receiver may start another generation immediately.
    drop(locked);

    let artifacts = blueprint.list_file_names();
    if !artifacts.is_empty() {
        (context.emit_event)(Event::ArtifactsReady { artifacts });
    }
    let status = blueprint.status;
    (context.emit_event)(match &outcome {
        Ok(()) => Event::WorkflowCompleted { status },
        Err(error) => Event::WorkflowFailed { status, message: error.details.message.clone() },
    });
    outcome.map(|()| blueprint)
}

fn apply_outcome(blueprint: &mut Blueprint, outcome: &Result<()>) {
    // After an abort, stale documents would produce spurious findings.
    blueprint.findings =
        if outcome.is_ok() { collect_open_findings(blueprint) } else { Vec::new() };
    blueprint.error = outcome.as_ref().err().map(|error| error.details.message.clone());
    blueprint.status = match outcome {
        Err(error) if matches!(error.kind, ErrorKind::Interrupted(_)) => BlueprintStatus::Confirmed,
        Err(_) => BlueprintStatus::NeedsAttention,
        Ok(()) if !blueprint.findings.is_empty() => BlueprintStatus::NeedsAttention,
        Ok(()) if blueprint.reviews.last().is_some_and(is_blocking) => BlueprintStatus::Revised,
        Ok(()) => BlueprintStatus::Approved,
    };
}

fn collect_open_findings(blueprint: &Blueprint) -> Vec<Finding> {
    [checks::check_design(&blueprint.design), blueprint.scheduler_state.issues.clone()].concat()
}

fn is_blocking(review: &Review) -> bool {
    review.issues.iter().any(|issue| issue.severity == Severity::Blocking)
}

impl<'a> Generation<'a> {
    fn run(&self) -> Result<()> {
        let mut invocations = BTreeMap::new();
        self.run_due_stages(&mut invocations)?;
        while self.is_due_for_review() {
            self.run_review()?;
            self.run_due_stages(&mut invocations)?;
        }
        Ok(())
    }

    /// Terminates because a stage becomes stale only when an earlier one runs, and revisions are
    /// bounded.
    fn run_due_stages(&self, invocations: &mut BTreeMap<DesignStage, u32>) -> Result<()> {
        let max_revisions = self.context.settings.max_revisions;
        let mut revision_counts = RevisionCounts::new();
        loop {
            let jobs =
                scheduler::find_due_jobs(&self.lock_state(), &revision_counts, max_revisions);
            if jobs.is_empty() {
                return Ok(());
            }
            for job in &jobs {
                *invocations.entry(job.definition.stage).or_default() += 1;
                *revision_counts.entry(job.definition.stage).or_default() +=
                    u32::from(job.trigger == Trigger::Findings);
            }
            // If one job fails, the scope still joins the others, so their results are saved.
            thread::scope(|scope| {
                let start = |job| {
                    let job: &Job = job;
                    let invocation = invocations[&job.definition.stage];
                    scope.spawn(move || self.run_job(job, invocation))
                };
                let threads: Vec<_> = jobs.iter().map(start).collect();
                threads.into_iter().try_for_each(|handle| {
                    handle.join().unwrap_or_else(|panic| resume_unwind(panic))
                })
            })?;
        }
    }

    fn run_job(&self, job: &Job, invocation: u32) -> Result<()> {
        let (definition, before) = (job.definition, self.lock_state().clone());
        let old = definition.get_document(&before.design);
        let prompt = prompts::TASK.render(context! {
            inputs => format_inputs_with_summaries(definition.inputs, &before),
            budget => definition.compute_size_budget(&before.design),
            existing => old.as_ref().map(ToString::to_string),
            stale => job.trigger == Trigger::Stale,
            requests => job.requests.clone(),
            findings => job.findings.clone(),
        })?;
        let client =
            ModelClient::new(self.store, self.context, &before.id, definition.stage.into());
        let generated = client.run_with_events(invocation, job.list_reasons(), || {
            let generated = definition.generate_document(&before.design, &client, &prompt)?;
            let has_changed = definition.get_document(&generated) != old;
            self.update_blueprint(|blueprint| {
                definition.copy_document(&generated, &mut blueprint.design);
                let state = &mut blueprint.scheduler_state;
                state
                    .input_hashes
                    .insert(definition.stage, scheduler::hash_inputs(definition, &before.design));
                state.requests.remove(&definition.stage);
                if has_changed {
                    state.issues.retain(|issue| issue.stage != definition.stage);
                    state.summaries.remove(&definition.stage);
                }
                if definition.stage == DesignStage::Architecture {
                    scheduler::remove_skipped_stages(blueprint);
                }
            })?;
            Ok(has_changed.then_some(generated))
        })?;
        match generated {
            Some(design) if self.context.settings.summarize => {
                self.summarize_document(definition, &design, &before.id)
            }
            _ => Ok(()),
        }
    }

    /// Summaries are optional, so a provider error is only logged.
    fn summarize_document(
        &self,
        definition: &StageDefinition,
        design: &Design,
        id: &str,
    ) -> Result<()> {
        let document = definition.get_document(design).unwrap_or_default().to_string();
        let client = ModelClient::new(self.store, self.context, id, Agent::Summarizer);
        match client.request_text(prompts::SUMMARIZER, &document) {
            Ok(summary) => self.update_blueprint(|blueprint| {
                _ = blueprint.scheduler_state.summaries.insert(definition.stage, summary)
            }),
            Err(error) => {
                let (stage, details) = (definition.stage, error.details);
                tracing::warn!("continuing without a summary of the {stage}: {details}");
                Ok(self.context.interrupt.check()?)
            }
        }
    }

    /// Returns `false` while findings are open, to avoid a needless reviewer call.
    fn is_due_for_review(&self) -> bool {
        let blueprint = self.lock_state();
        blueprint.reviews.len() < self.context.settings.max_review_rounds as usize
            && blueprint.reviews.last().is_none_or(is_blocking)
            && collect_open_findings(&blueprint).is_empty()
    }

    fn run_review(&self) -> Result<()> {
        let emit_event = self.context.emit_event;
        let before = self.lock_state().clone();
        emit_event(Event::ReviewStarted);
        let client = ModelClient::new(self.store, self.context, &before.id, Agent::Reviewer);
        let prompt = format_inputs_with_summaries(&StageInput::REVIEWER_INPUTS, &before);
        let review: Review = client.request_document(&REVIEWER, &prompt).inspect_err(|error| {
            emit_event(Event::ReviewFailed { message: error.details.message.clone() });
        })?;
        let blocking = review.issues.iter().filter(|issue| issue.severity == Severity::Blocking);
        let blocking: Vec<_> = blocking
            .map(|issue| Finding {
                stage: scheduler::find_responsible_stage(issue.artifact, &before.design),
                message: issue.format_message(),
            })
            .collect();
        let completed = Event::ReviewCompleted {
            score: review.score,
            issues: review.issues.len(),
            blocking: blocking.len(),
        };
        self.update_blueprint(|blueprint| {
            blueprint.scheduler_state.issues = blocking;
            blueprint.reviews.push(review);
        })?;
        emit_event(completed);
        Ok(())
    }

    fn update_blueprint(&self, change: impl FnOnce(&mut Blueprint)) -> Result<()> {
        let mut blueprint = self.lock_state();
        change(&mut blueprint);
        self.store.save_blueprint(&mut blueprint)
    }

    fn lock_state(&self) -> MutexGuard<'_, &'a mut Blueprint> {
        lock_ignoring_poison(&self.blueprint)
    }
}

/// Formats `stage_inputs`, followed by any summaries of their source documents and the revision.
fn format_inputs_with_summaries(stage_inputs: &[StageInput], blueprint: &Blueprint) -> String {
    let mut inputs = stage_inputs::format_inputs(stage_inputs, &blueprint.design);
    for (stage, summary) in &blueprint.scheduler_state.summaries {
        if stage_inputs.iter().any(|input| input.get_source_stage() == Some(*stage)) {
            inputs += &format!("\n# {stage}, in summary\n{summary}\n");
        }
    }
    inputs + &format_revision(blueprint)
}

/// Returns the latest change request and the diff so far, or an empty string outside a revision.
fn format_revision(blueprint: &Blueprint) -> String {
    let Some(request) = blueprint.change_requests.last() else { return String::new() };
    let changes = blueprint.diff_last_revision();
    let changes: String = changes.iter().map(|change| format!("{change}\n")).collect();
    format!("\n# the owner's latest change, and its effects so far\n{request}\n{changes}")
}
