//! Discovery turns and change requests, both of which update the understanding.

use minijinja::context;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::context::WorkflowContext;
use super::model_client::{AgentRole, ModelClient, ValidationResult};
use super::scheduler;
use super::stage_inputs::{self, StageInput};
use crate::blueprint::diff::preserve_ids;
use crate::blueprint::error::{ErrorKind, Result};
use crate::blueprint::model::{DesignStage, Discovery, Importance, Question, Understanding};
use crate::blueprint::store::Store;
use crate::blueprint::{Agent, Blueprint, BlueprintStatus, Speaker, TranscriptEntry};
use crate::limits;
use crate::prompts::blueprint as prompts;

const DISCOVERY_ROLE: AgentRole =
    AgentRole { instructions: prompts::DISCOVERY, chunked_properties: &["understanding"] };
const CHANGE_ROLE: AgentRole =
    AgentRole { instructions: prompts::CHANGE, chunked_properties: &["understanding"] };

/// After this many rounds, open questions get their default answers.
const MAX_QUESTION_ROUNDS: usize = 2;
/// Below this, the understanding is not ready for confirmation while a round remains.
const MIN_READY_CONFIDENCE: f64 = 0.9;
const MAX_QUESTIONS: usize = 3;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Impact {
    understanding: Understanding,
    documents: Vec<DesignStage>,
}

pub fn run_discovery_turn(
    store: &Store,
    blueprint: &mut Blueprint,
    message: Option<String>,
    context: &WorkflowContext,
) -> Result<()> {
    if let Some(message) = message {
        // Save before the provider call, so that `message` is not lost if the call fails.
        append_user_message(blueprint, message)?;
        store.save_blueprint(blueprint)?;
    }
    let round_count =
        blueprint.transcript.iter().filter(|entry| entry.role == Speaker::Agent).count();
    let may_ask = round_count < MAX_QUESTION_ROUNDS;
    let previous = &blueprint.design.understanding;
    let prompt = prompts::INTERVIEW.render(context! {
        idea => blueprint.design.idea.clone(),
        understanding => (round_count > 0).then(|| json!(previous).to_string()),
        transcript => (!blueprint.transcript.is_empty())
            .then(|| json!(blueprint.transcript).to_string()),
        may_ask,
    })?;
    let client = ModelClient::new(store, context, &blueprint.id, Agent::Discovery);
    let mut discovery = client.run_with_events(round_count as u32 + 1, Vec::new(), || {
        client.request_validated(&DISCOVERY_ROLE, &prompt, |reply: &Discovery| {
            validate_understanding(&reply.understanding)
        })
    })?;

    preserve_feature_ids(&mut discovery.understanding, previous);
    discovery.questions.retain(|entry| !entry.question.trim().is_empty());
    if may_ask && discovery.questions.is_empty() {
        discovery.questions = list_fallback_questions(&discovery);
    }
    let message = format_agent_message(&discovery.understanding, &discovery.questions);
    blueprint.transcript.push(TranscriptEntry { role: Speaker::Agent, message });
    blueprint.design.understanding = discovery.understanding;
    blueprint.confidence = discovery.confidence.clamp(0.0, 1.0);
    blueprint.missing_information = discovery.missing_information;
    blueprint.questions = discovery.questions;
    blueprint.status = BlueprintStatus::Discovery;
    if blueprint.questions.is_empty() || !may_ask {
        accept_default_answers(blueprint);
    }
    store.save_blueprint(blueprint)
}

/// Returns questions for a model that asked none, although it is not ready.
fn list_fallback_questions(discovery: &Discovery) -> Vec<Question> {
    let make_question =
        |question: String, option: &str| Question { question, options: vec![option.into()] };
    let critical =
        discovery.missing_information.iter().filter(|item| item.importance == Importance::Critical);
    let mut questions: Vec<_> = critical
        .take(MAX_QUESTIONS)
        .map(|item| {
            make_question(
                format!("What applies for {}?", item.field.replace('_', " ")),
                "The simplest choice",
            )
        })
        .collect();
    if questions.is_empty() && discovery.confidence < MIN_READY_CONFIDENCE {
        questions.push(make_question("Does the design need anything else?".into(), "Nothing else"));
    }
    questions
}

/// Needs no provider call: the understanding already assumes each question's first option.
pub fn accept_default_answers(blueprint: &mut Blueprint) {
    let assumptions = blueprint.questions.drain(..).map(|open| match open.options.first() {
        Some(recommended) => format!("{} Assumed: {recommended}", open.question),
        None => format!("{} Left open", open.question),
    });
    blueprint.design.understanding.assumptions.extend(assumptions);
    blueprint.status = BlueprintStatus::ReadyForConfirmation;
}

pub fn request_change(
    store: &Store,
    blueprint: &mut Blueprint,
    change: String,
    context: &WorkflowContext,
) -> Result<()> {
    scheduler::upgrade_input_hashes(blueprint);
    let design = &blueprint.design;
    let inputs =
        stage_inputs::format_inputs(&[StageInput::Understanding, StageInput::Architecture], design);
    let prompt = format!("{inputs}\n# change\n{change}\n");
    let client = ModelClient::new(store, context, &blueprint.id, Agent::Change);
    let mut impact = client.run_with_events(1, Vec::new(), || {
        client.request_validated(&CHANGE_ROLE, &prompt, |reply: &Impact| {
            validate_understanding(&reply.understanding)
        })
    })?;
    preserve_feature_ids(&mut impact.understanding, &design.understanding);
    if impact.documents.is_empty() && impact.understanding == design.understanding {
        return Ok(());
    }

    let responsible =
        impact.documents.iter().map(|stage| scheduler::find_responsible_stage(*stage, design));
    impact.documents.extend(responsible.collect::<Vec<_>>());
    blueprint.previous = Some(design.clone());
    blueprint.change_requests.push(change.clone());
    blueprint.design.understanding = impact.understanding;
    impact.documents.sort();
    impact.documents.dedup();
    for stage in impact.documents {
        blueprint.scheduler_state.requests.entry(stage).or_default().push(change.clone());
    }
    blueprint.transcript.push(TranscriptEntry { role: Speaker::User, message: change });
    // Earlier reviews do not apply to the changed design.
    blueprint.reviews.clear();
    blueprint.scheduler_state.issues.clear();
    blueprint.findings.clear();
    blueprint.status = BlueprintStatus::Confirmed;
    store.save_blueprint(blueprint)
}

fn append_user_message(blueprint: &mut Blueprint, message: String) -> Result<()> {
    if blueprint.transcript.len() >= limits::MAX_DISCOVERY_TURNS {
        return Err(ErrorKind::BadInput.with_message(
            format!("the interview has reached its limit of {} turns", limits::MAX_DISCOVERY_TURNS),
            "confirm the understanding as it is, and revise the blueprint afterwards",
        ));
    }
    let entry = TranscriptEntry { role: Speaker::User, message };
    if blueprint.transcript.last() != Some(&entry) {
        blueprint.transcript.push(entry);
    }
    blueprint.questions.clear();
    blueprint.status = BlueprintStatus::Discovery;
    Ok(())
}

fn validate_understanding(understanding: &Understanding) -> ValidationResult<()> {
    if understanding.core_features.iter().all(|feature| feature.text.trim().is_empty()) {
        return Err("understanding.core_features is empty".into());
    }
    Ok(())
}

fn preserve_feature_ids(new: &mut Understanding, old: &Understanding) {
    preserve_ids(
        "F",
        old.core_features.iter().map(|feature| (&*feature.id, &*feature.text)),
        new.core_features.iter_mut().map(|feature| (&mut feature.id, &*feature.text)),
    );
}

/// Numbers the options, so that the model can resolve numeric answers.
fn format_agent_message(understanding: &Understanding, questions: &[Question]) -> String {
    let mut lines = vec![understanding.summary.clone()];
    for Question { question, options } in questions {
        lines.push(question.clone());
        lines.extend(options.iter().zip(1..).map(|(option, number)| format!("{number}. {option}")));
    }
    lines.join("\n")
}
