//! The review result. The design is approved unless an issue has `Severity::Blocking`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DesignStage;
use crate::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    /// 0 to 100
    #[serde(default)]
    pub score: f64,
    pub issues: Vec<Issue>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Issue {
    pub artifact: DesignStage,
    pub severity: Severity,
    pub problem: String,
    /// the two decisions that conflict, and where each is
    #[serde(default)]
    pub evidence: String,
    #[serde(default)]
    pub fix: String,
    /// the document that it contradicts
    #[serde(default)]
    pub source_artifact: String,
    /// what that document decided
    #[serde(default)]
    pub expected: String,
    /// what the artifact has instead
    #[serde(default)]
    pub actual: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Blocking,
    Warning,
    Suggestion,
}

impl Issue {
    /// Returns the problem, the evidence and the fix on one line.
    pub fn format_message(&self) -> String {
        let parts = [("", &self.problem), (" Evidence: ", &self.evidence), (" Fix: ", &self.fix)];
        let non_empty = parts.into_iter().filter(|(_, content)| !content.trim().is_empty());
        non_empty.fold(String::new(), |mut message, (label, content)| {
            if !message.is_empty() && !message.ends_with(['.', '!', '?']) {
                message.push('.');
            }
            message + label + &text::collapse_whitespace(content)
        })
    }
}

display_as_serialized!(Severity);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn format_message_terminates_each_part_before_the_next() {
        let issue = json!({"artifact": "api", "severity": "warning", "problem": "A.", "evidence": "B", "fix": "C"});
        let issue: Issue = serde_json::from_value(issue).unwrap();
        assert_eq!(issue.format_message(), "A. Evidence: B. Fix: C");
    }
}
