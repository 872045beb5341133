//! Functional and non-functional requirements.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Requirements {
    /// ids FR-1, FR-2...
    pub functional_requirements: Vec<Requirement>,
    /// ids NFR-1...
    #[serde(default)]
    pub non_functional_requirements: Vec<Item>,
    #[serde(default)]
    pub user_stories: Vec<String>,
    #[serde(default)]
    pub constraints: Vec<String>,
    #[serde(default)]
    pub assumptions: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    pub id: String,
    pub text: String,
    /// ids
    #[serde(default)]
    pub features: Vec<String>,
    #[serde(default)]
    pub acceptance_criteria: Vec<String>,
}

/// A statement that other documents reference by `id`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    pub id: String,
    pub text: String,
}

impl Requirements {
    pub fn iter_ids(&self) -> impl Iterator<Item = &str> {
        let functional = self.functional_requirements.iter().map(|item| item.id.as_str());
        functional.chain(self.non_functional_requirements.iter().map(|item| item.id.as_str()))
    }
}
