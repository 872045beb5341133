//! Computes the due stages from the stored state alone, so that a first run, a resume, a fix and a
//! revision share one loop.

use std::collections::BTreeMap;

use super::stage_inputs::{self, DigestFormat};
use super::stages::{STAGES, StageDefinition};
use crate::blueprint::model::{Design, DesignStage};
use crate::blueprint::{Blueprint, checks};
use crate::text;

/// Distinguishes a hash of the complete inputs from a format 1 hash, which omits their details.
const HASH_PREFIX: &str = "2:";

pub struct Job {
    pub definition: &'static StageDefinition,
    pub trigger: Trigger,
    /// Pending change requests from the user.
    pub requests: Vec<String>,
    /// Messages of check findings and blocking review issues.
    pub findings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Trigger {
    Missing,
    /// The hash of the stage's inputs has changed.
    Stale,
    Requested,
    Findings,
}

/// The number of times each stage was rerun for its findings.
pub type RevisionCounts = BTreeMap<DesignStage, u32>;

/// Returns the due jobs of the lowest depth that has any. They are mutually independent.
pub fn find_due_jobs(
    blueprint: &Blueprint,
    revision_counts: &RevisionCounts,
    max_revisions: u32,
) -> Vec<Job> {
    let is_up_to_date =
        STAGES.iter().all(|definition| find_trigger(definition, blueprint).is_none());
    let all_findings = is_up_to_date.then(|| checks::check_design(&blueprint.design));
    for depth in 1..=STAGES.len() {
        let findings = match &all_findings {
            Some(findings) => findings,
            // Exclude deeper documents: they may be stale and cause spurious findings.
            None => &checks::check_design(&truncate_to_depth(depth, &blueprint.design)),
        };
        let job = |definition: &'static StageDefinition| {
            let messages = findings.iter().chain(&blueprint.scheduler_state.issues);
            let messages: Vec<_> = messages
                .filter(|finding| finding.stage == definition.stage)
                .map(|finding| finding.message.clone())
                .collect();
            let can_revise =
                revision_counts.get(&definition.stage).copied().unwrap_or(0) < max_revisions;
            let findings_trigger =
                (can_revise && !messages.is_empty()).then_some(Trigger::Findings);
            let requests = blueprint
                .scheduler_state
                .requests
                .get(&definition.stage)
                .cloned()
                .unwrap_or_default();
            Some(Job {
                definition,
                trigger: find_trigger(definition, blueprint).or(findings_trigger)?,
                requests,
                findings: messages,
            })
        };
        let jobs: Vec<_> = STAGES
            .iter()
            .filter(|definition| definition.compute_depth() == depth)
            .filter_map(job)
            .collect();
        if !jobs.is_empty() {
            return jobs;
        }
    }
    Vec::new()
}

/// Returns the stages that are up to date, including their transitive inputs.
pub fn list_up_to_date_stages(blueprint: &Blueprint) -> Vec<DesignStage> {
    let mut up_to_date = Vec::new();
    for definition in &STAGES {
        let mut sources = definition.inputs.iter().filter_map(|input| input.get_source_stage());
        let is_skipped = |stage| !blueprint.design.requires_stage(stage);
        if !is_skipped(definition.stage)
            && find_trigger(definition, blueprint).is_none()
            && sources.all(|stage| is_skipped(stage) || up_to_date.contains(&stage))
        {
            up_to_date.push(definition.stage);
        }
    }
    up_to_date
}

fn find_trigger(definition: &StageDefinition, blueprint: &Blueprint) -> Option<Trigger> {
    match blueprint.scheduler_state.input_hashes.get(&definition.stage) {
        _ if !blueprint.design.requires_stage(definition.stage) => None,
        None => Some(Trigger::Missing),
        Some(hash) if *hash != hash_inputs(definition, &blueprint.design) => Some(Trigger::Stale),
        _ => blueprint
            .scheduler_state
            .requests
            .contains_key(&definition.stage)
            .then_some(Trigger::Requested),
    }
}

pub fn hash_inputs(definition: &StageDefinition, design: &Design) -> String {
    let hash = text::hash_sha256(stage_inputs::format_inputs(definition.inputs, design));
    format!("{HASH_PREFIX}{hash}")
}

/// Replaces each format 1 hash that is up to date, so that its stage is not rerun.
pub fn upgrade_input_hashes(blueprint: &mut Blueprint) {
    for definition in &STAGES {
        let digest = stage_inputs::format_digest(
            definition.inputs,
            &blueprint.design,
            DigestFormat::Version1,
        );
        if let Some(hash) = blueprint.scheduler_state.input_hashes.get_mut(&definition.stage)
            && *hash == text::hash_sha256(digest)
        {
            *hash = hash_inputs(definition, &blueprint.design);
        }
    }
}

/// Returns the architecture stage if it skips `stage`, since only it can enable that stage.
pub fn find_responsible_stage(stage: DesignStage, design: &Design) -> DesignStage {
    if design.requires_stage(stage) { stage } else { DesignStage::Architecture }
}

/// Removes the document and the pending work of each stage that the architecture does not require.
pub fn remove_skipped_stages(blueprint: &mut Blueprint) {
    for definition in &STAGES {
        if !blueprint.design.requires_stage(definition.stage) {
            definition.copy_document(&Design::default(), &mut blueprint.design);
            let state = &mut blueprint.scheduler_state;
            state.input_hashes.remove(&definition.stage);
            state.requests.remove(&definition.stage);
            state.summaries.remove(&definition.stage);
            state.issues.retain(|issue| issue.stage != definition.stage);
        }
    }
}

fn truncate_to_depth(depth: usize, design: &Design) -> Design {
    let mut truncated = design.clone();
    for definition in STAGES.iter().filter(|definition| definition.compute_depth() > depth) {
        definition.copy_document(&Design::default(), &mut truncated);
    }
    truncated
}

impl Job {
    /// Returns the reasons for regenerating an existing document.
    pub fn list_reasons(&self) -> Vec<String> {
        let reason = match self.trigger {
            Trigger::Missing | Trigger::Findings => None,
            Trigger::Stale => Some("its inputs have changed".to_owned()),
            Trigger::Requested => Some("the requested change affects it".to_owned()),
        };
        reason.into_iter().chain(self.findings.iter().cloned()).collect()
    }
}
