//! How a system is used, and the entry points that are not HTTP endpoints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Interface {
    Http,
    #[serde(alias = "cli")]
    CommandLine,
    Library,
    Mobile,
    Batch,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Command {
    /// with its positional arguments, such as: tool add FILE
    pub name: String,
    #[serde(default)]
    pub summary: String,
    /// ids
    #[serde(default)]
    pub requirements: Vec<String>,
    #[serde(default)]
    pub flags: Vec<Flag>,
    #[serde(default)]
    pub exit_codes: Vec<Status>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Flag {
    /// such as: --out DIR
    pub name: String,
    #[serde(default)]
    pub description: String,
}

/// An exit code or an HTTP status code, and the condition that causes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub code: u16,
    #[serde(default)]
    pub description: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Operation {
    pub name: String,
    pub kind: OperationKind,
    /// its trigger or signature, and its result
    #[serde(default)]
    pub description: String,
    /// ids
    #[serde(default)]
    pub requirements: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OperationKind {
    Job,
    Function,
    Screen,
}

impl Interface {
    pub fn display_name(self) -> &'static str {
        match self {
            Self::Http => "HTTP",
            Self::CommandLine => "command line",
            Self::Library => "library",
            Self::Mobile => "mobile",
            Self::Batch => "batch",
        }
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.code, self.description)
    }
}

display_as_serialized!(Interface, OperationKind);
