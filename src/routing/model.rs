//! A resolved model, as sent to a backend.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::BackendName;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub id: String,
    #[serde(default)]
    pub value: String,
}

impl Parameter {
    pub(super) fn from_effort(effort: &str) -> Self {
        Self { id: "effort".into(), value: effort.into() }
    }

    /// Cursor's models have three names for this parameter.
    pub(super) fn is_effort(&self) -> bool {
        matches!(&*self.id, "effort" | "reasoning_effort" | "reasoning")
    }
}

/// A model id with all parameters explicit, because an omitted one may default to a higher price.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub id: String,
    #[serde(default)]
    pub params: Vec<Parameter>,
    /// `None` for the agent that the `agent` setting names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<BackendName>,
}

impl Model {
    /// The placeholder id for the default model of an agent that does not report one.
    pub const UNNAMED: &str = "default";

    pub fn from_id(id: impl Into<String>) -> Self {
        Self { id: id.into(), params: Vec::new(), agent: None }
    }

    /// Formats the agent and the id, without the parameters.
    pub fn format_name(&self) -> String {
        self.agent.as_ref().map_or_else(|| self.id.clone(), |agent| format!("{agent}:{}", self.id))
    }

    pub fn get_effort(&self) -> Option<&str> {
        self.params.iter().find(|param| param.is_effort()).map(|param| param.value.as_str())
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let params: Vec<_> = self.params.iter().map(|p| format!("{}={}", p.id, p.value)).collect();
        if params.is_empty() {
            f.write_str(&self.format_name())
        } else {
            write!(f, "{}[{}]", self.format_name(), params.join(","))
        }
    }
}
