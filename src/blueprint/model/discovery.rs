//! The user's requirements, as collected by the interview.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Item;

/// One interview turn. The interview is complete when `questions` is empty at high `confidence`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Discovery {
    pub understanding: Understanding,
    /// 0 to 1
    #[serde(default)]
    pub confidence: f64,
    #[serde(default)]
    pub missing_information: Vec<MissingInformation>,
    pub questions: Vec<Question>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MissingInformation {
    pub field: String,
    pub importance: Importance,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Importance {
    Critical,
    Optional,
    NotApplicable,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Question {
    pub question: String,
    /// the recommended one first
    pub options: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Understanding {
    pub title: String,
    pub summary: String,
    pub problem: String,
    pub target_users: Vec<String>,
    /// names only
    pub user_roles: Vec<String>,
    pub business_goals: Vec<String>,
    /// ids F-1, F-2...
    pub core_features: Vec<Item>,
    pub out_of_scope: Vec<String>,
    pub constraints: Vec<String>,
    pub integrations: Vec<String>,
    pub technology_preferences: Vec<String>,
    pub assumptions: Vec<String>,
    pub scope: String,
    pub security_requirements: Vec<String>,
    pub performance_requirements: Vec<String>,
    pub deployment_requirements: Vec<String>,
    pub auth_requirement: String,
    pub authorization_requirement: String,
    pub payment_requirement: String,
    pub notification_requirement: String,
}

impl Understanding {
    /// Returns the label and text of each non-empty field from `scope` on.
    pub fn list_details(&self) -> Vec<(&'static str, String)> {
        let details = [
            ("Scope", self.scope.clone()),
            ("Security", self.security_requirements.join("; ")),
            ("Performance", self.performance_requirements.join("; ")),
            ("Deployment", self.deployment_requirements.join("; ")),
            ("Sign-in", self.auth_requirement.clone()),
            ("Authorization", self.authorization_requirement.clone()),
            ("Payments", self.payment_requirement.clone()),
            ("Notifications", self.notification_requirement.clone()),
        ];
        details.into_iter().filter(|(_, text)| !text.trim().is_empty()).collect()
    }
}
