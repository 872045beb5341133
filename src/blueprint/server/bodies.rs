//! Request and response bodies. These types and their doc comments appear in `/openapi.json`.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::documents::{Api, Architecture, Database, Requirements, Review};
use super::http::{ApiError, StatusCode};
use crate::blueprint::model::{DesignStage, Devops, MissingInformation, Question, Understanding};
use crate::blueprint::{Blueprint, BlueprintStatus, Event, TranscriptEntry};
use crate::limits::MAX_IDEA_CHARS;
use crate::text;

#[derive(Deserialize, JsonSchema)]
pub struct NewProject {
    #[schemars(length(min = 1, max = MAX_IDEA_CHARS), example = &"Book football fields")]
    pub business_idea: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Message {
    /// The answers to all open questions, as text or option numbers.
    #[schemars(length(min = 1, max = MAX_IDEA_CHARS), example = &"Players, owners and admins")]
    pub message: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Revision {
    #[schemars(length(min = 1, max = MAX_IDEA_CHARS), example = &"Add a waiting list")]
    pub change: String,
}

#[derive(Serialize, JsonSchema)]
pub struct ProjectList {
    /// Newest first.
    pub projects: Vec<ProjectSummary>,
}

#[derive(Serialize, JsonSchema)]
pub struct ProjectSummary {
    project_id: String,
    status: BlueprintStatus,
    title: String,
    #[schemars(extend("format" = "date-time"))]
    updated_at: String,
}

#[derive(Serialize, JsonSchema)]
pub struct DiscoveryState {
    project_id: String,
    status: BlueprintStatus,
    /// From 0 to 1.
    confidence: f64,
    summary: String,
    known_information: Understanding,
    missing_information: Vec<MissingInformation>,
    /// Unanswered questions.
    questions: Vec<Question>,
    transcript: Vec<TranscriptEntry>,
}

/// A document is null until it is written, or if the project does not need it.
#[derive(Serialize, JsonSchema)]
pub struct Project {
    project_id: String,
    business_idea: String,
    status: BlueprintStatus,
    #[serde(flatten)]
    understanding: Understanding,
    requirements: Option<Requirements>,
    architecture: Option<Architecture>,
    database: Option<Database>,
    api: Option<Api>,
    devops: Option<Devops>,
    review: Option<Review>,
    /// Findings that were unresolved when the latest generation ended.
    findings: Vec<Finding>,
    /// The error that aborted the latest generation.
    error: Option<String>,
    transcript: Vec<TranscriptEntry>,
    #[schemars(extend("format" = "date-time"))]
    updated_at: String,
}

#[derive(Serialize, JsonSchema)]
struct Finding {
    artifact: DesignStage,
    message: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Started {
    pub project_id: String,
    pub status: BlueprintStatus,
}

#[derive(Serialize, JsonSchema)]
pub struct Artifacts {
    pub project_id: String,
    pub artifacts: Vec<String>,
}

/// The data of a server-sent event.
#[derive(Serialize, JsonSchema)]
pub struct AgentEvent<'a> {
    #[serde(flatten)]
    pub event: &'a Event,
    pub project_id: &'a str,
    #[schemars(extend("format" = "date-time"))]
    pub timestamp: String,
}

impl From<Blueprint> for ProjectSummary {
    fn from(blueprint: Blueprint) -> Self {
        Self {
            title: blueprint.format_title(),
            project_id: blueprint.id,
            status: blueprint.status,
            updated_at: blueprint.updated_at.to_string(),
        }
    }
}

impl From<Blueprint> for DiscoveryState {
    fn from(blueprint: Blueprint) -> Self {
        Self {
            project_id: blueprint.id,
            status: blueprint.status,
            confidence: blueprint.confidence,
            summary: blueprint.design.understanding.summary.clone(),
            known_information: blueprint.design.understanding,
            missing_information: blueprint.missing_information,
            questions: blueprint.questions,
            transcript: blueprint.transcript,
        }
    }
}

impl From<Blueprint> for Project {
    fn from(mut blueprint: Blueprint) -> Self {
        let files = blueprint.render_files();
        let (design, findings) = (blueprint.design, blueprint.findings.into_iter());
        Self {
            project_id: blueprint.id,
            business_idea: design.idea,
            status: blueprint.status,
            understanding: design.understanding,
            requirements: design.requirements.map(Requirements::from),
            architecture: design.architecture.map(|document| Architecture::new(document, &files)),
            database: design.database.map(|document| Database::new(document, &files)),
            api: design.api.map(|document| Api::new(document, &files)),
            devops: design.devops,
            review: blueprint.reviews.pop().map(Review::from),
            findings: findings
                .map(|finding| Finding { artifact: finding.stage, message: finding.message })
                .collect(),
            error: blueprint.error,
            transcript: blueprint.transcript,
            updated_at: blueprint.updated_at.to_string(),
        }
    }
}

pub fn parse_body<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    // Parse as a map first, because serde also deserializes a struct from an array.
    let object = serde_json::from_slice::<serde_json::Map<_, _>>(body);
    object.and_then(|object| serde_json::from_value(object.into())).map_err(|error| {
        let message =
            format!("invalid request body: {}", text::truncate_line(&error.to_string(), 200));
        ApiError::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            message,
            "send JSON that matches the schema at /docs",
        )
    })
}
