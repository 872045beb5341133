//! The persisted state of a blueprint. It is stored as JSON, so a new field needs a default.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::checks::Finding;
use super::diff::{self, DesignChange};
use super::error::{ErrorKind, Result};
use super::manifest;
use super::model::{Design, DesignStage, MissingInformation, Question, Review, Severity};
use super::provider::ProviderName;
use super::render::{self, PrdNotes, RenderedFile};
use crate::{limits, secrets, text};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blueprint {
    pub id: String,
    pub status: BlueprintStatus,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub preferences: Preferences,
    pub transcript: Vec<TranscriptEntry>,
    /// Unanswered questions.
    pub questions: Vec<Question>,
    pub confidence: f64,
    #[serde(default)]
    pub missing_information: Vec<MissingInformation>,
    pub design: Design,
    /// The design as it was before the latest `revise`.
    pub previous: Option<Design>,
    /// The text of each `revise`, oldest first.
    #[serde(default)]
    pub change_requests: Vec<String>,
    /// Reviews since the latest `revise`, oldest first.
    pub reviews: Vec<Review>,
    /// Findings that were unresolved when the latest generation ended.
    pub findings: Vec<Finding>,
    /// The error that aborted the latest generation.
    pub error: Option<String>,
    #[serde(rename = "work")]
    pub(super) scheduler_state: SchedulerState,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct SchedulerState {
    /// For each stage, the hash of the inputs from which its document was generated.
    #[serde(rename = "written_from")]
    pub input_hashes: BTreeMap<DesignStage, String>,
    /// Change requests that a stage has not yet processed.
    pub requests: BTreeMap<DesignStage, Vec<String>>,
    /// Blocking review issues that no revision has addressed.
    pub issues: Vec<Finding>,
    pub summaries: BTreeMap<DesignStage, String>,
}

/// Stored CLI flags, which are the defaults for later commands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Preferences {
    pub provider: Option<ProviderName>,
    /// For `ProviderName::Agent`. `None` selects the agent in the config.
    #[serde(default)]
    pub agent: Option<String>,
    pub model: Option<String>,
    /// Relative to the project root; absolute if outside it.
    #[serde(rename = "out")]
    pub output_directory: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Status")]
pub enum BlueprintStatus {
    Discovery,
    ReadyForConfirmation,
    /// Also after a generation that was interrupted, or whose process died.
    Confirmed,
    Generating,
    Approved,
    /// The reviewer's blocking issues were answered, and the code checks pass.
    Revised,
    NeedsAttention,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Turn")]
pub struct TranscriptEntry {
    pub role: Speaker,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    User,
    Agent,
}

impl Blueprint {
    pub(super) fn new(idea: String, preferences: Preferences) -> Self {
        let now = Timestamp::now();
        Self {
            id: generate_id(&idea),
            status: BlueprintStatus::Discovery,
            created_at: now,
            updated_at: now,
            preferences,
            transcript: Vec::new(),
            questions: Vec::new(),
            confidence: 0.0,
            missing_information: Vec::new(),
            design: Design { idea, ..Design::default() },
            previous: None,
            change_requests: Vec::new(),
            reviews: Vec::new(),
            findings: Vec::new(),
            error: None,
            scheduler_state: SchedulerState::default(),
        }
    }

    pub fn format_title(&self) -> String {
        let title = self.design.understanding.title.trim();
        text::truncate_line(if title.is_empty() { &self.design.idea } else { title }, 80)
    }

    /// Returns an empty list until the requirements document exists.
    pub fn render_files(&self) -> Vec<RenderedFile> {
        if self.design.requirements.is_none() {
            return Vec::new();
        }
        let mut files = render::render_files(&self.design, &self.collect_prd_notes());
        // The manifest omits what varies between clones and between exports.
        let mut portable = Self { updated_at: self.created_at, ..self.clone() };
        portable.preferences.output_directory = None;
        files.push(manifest::render_manifest(&portable, &files));
        files
    }

    fn collect_prd_notes(&self) -> PrdNotes {
        let format_issues = |severity| {
            let issues = self.reviews.last().into_iter().flat_map(|review| &review.issues);
            let issues = issues.filter(move |issue| issue.severity == severity);
            issues.map(|issue| {
                format!("{} ({}): {}", issue.severity, issue.artifact, issue.format_message())
            })
        };
        let status = (self.status == BlueprintStatus::NeedsAttention).then(|| {
            let cause = self.error.as_deref().unwrap_or("it has unresolved findings");
            format!("the design's status is {}: {cause}", self.status)
        });
        let findings = self
            .findings
            .iter()
            .map(|finding| format!("unresolved ({}): {}", finding.stage, finding.message));
        PrdNotes {
            open_issues: status
                .into_iter()
                .chain(findings)
                .chain(format_issues(Severity::Warning))
                .collect(),
            suggestions: format_issues(Severity::Suggestion).collect(),
            change_requests: self.change_requests.clone(),
            changes: self.diff_last_revision().iter().map(ToString::to_string).collect(),
        }
    }

    pub fn list_file_names(&self) -> Vec<String> {
        self.render_files().iter().map(|file| file.name.into()).collect()
    }

    pub fn diff_last_revision(&self) -> Vec<DesignChange> {
        self.previous
            .iter()
            .flat_map(|previous| diff::diff_designs(previous, &self.design))
            .collect()
    }

    /// Fails unless `self.status` is in `allowed`. `action` is a past participle for the message.
    pub(super) fn ensure_status(&self, allowed: &[BlueprintStatus], action: &str) -> Result<()> {
        if allowed.contains(&self.status) {
            return Ok(());
        }
        let hint = match self.status {
            BlueprintStatus::Discovery => "answer its questions first",
            BlueprintStatus::ReadyForConfirmation => "confirm its understanding first",
            BlueprintStatus::Confirmed | BlueprintStatus::NeedsAttention => {
                "generate its remaining stages"
            }
            BlueprintStatus::Generating => "wait for the generation to finish",
            BlueprintStatus::Approved | BlueprintStatus::Revised => {
                "it is finished: fetch its files, or revise it"
            }
        };
        let message = format!("{} cannot be {action} while its status is {}", self.id, self.status);
        Err(ErrorKind::WrongState.with_message(message, hint))
    }
}

display_as_serialized!(BlueprintStatus);

/// Validates, normalizes and redacts `input`. Errors refer to it as `input_name`.
pub fn validate_input_text(input: &str, input_name: &str) -> Result<String> {
    if !input.contains(char::is_alphanumeric) {
        let message = format!("the {input_name} is empty");
        return Err(ErrorKind::BadInput
            .with_message(message, "provide text with at least one letter or digit"));
    }
    if input.chars().nth(limits::MAX_IDEA_CHARS).is_some() {
        return Err(ErrorKind::BadInput.with_message(
            format!("the {input_name} is longer than {} characters", limits::MAX_IDEA_CHARS),
            "shorten it; if it is a complete PRD, pass it to `cyclopsctl init` instead",
        ));
    }
    let normalized = input.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n");
    Ok(secrets::redact(&normalized).into_owned())
}

/// Joins the last 3 words of the first sentence of `idea` and a random suffix. The id is path- and
/// URL-safe.
fn generate_id(idea: &str) -> String {
    let first_sentence = idea.split(['.', '\n']).next().unwrap_or_default().to_lowercase();
    let is_significant = |word: &&str| word.is_ascii() && (3..=16).contains(&word.len());
    let words: Vec<_> =
        first_sentence.split(|c: char| !c.is_alphanumeric()).filter(is_significant).collect();
    let name = words[words.len().saturating_sub(3)..].join("-");
    format!("{}-{:06x}", if name.is_empty() { "idea" } else { &name }, fastrand::u32(..1 << 24))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generate_id_uses_path_safe_words_of_idea() {
        for (idea, name) in [
            (
                "I want a platform where users can book football fields. Soon",
                "book-football-fields",
            ),
            ("../x", "idea"),
            ("a\"b/Shop", "shop"),
            ("予約システム", "idea"),
        ] {
            assert_eq!(generate_id(idea).rsplit_once('-').unwrap().0, name);
        }
    }
}
