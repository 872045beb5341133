//! The result of one `doctor` check.

use std::fmt;

use serde::Serialize;

use crate::error::UserError;

#[derive(Serialize)]
pub struct Finding {
    #[serde(rename = "name")]
    pub subject: Subject,
    #[serde(rename = "verdict")]
    pub status: FindingStatus,
    pub detail: String,
    #[serde(rename = "remedy")]
    pub hint: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Subject {
    Config,
    Fix,
    #[serde(rename = "Update prompt")]
    UpdatePrompt,
    Context,
    Queue,
    Dependencies,
    Complexity,
    #[serde(rename = "Run lock")]
    RunLock,
    Handover,
    Git,
    Agent,
    Models,
    Check,
    Worktree,
    Launcher,
    Version,
    Setup,
    #[serde(rename = "Live cycle")]
    LiveCycle,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingStatus {
    Pass,
    Fixed,
    /// Informational; does not prevent a run.
    Note,
    Fail,
}

impl Finding {
    pub fn new(subject: Subject, status: FindingStatus, detail: impl Into<String>) -> Self {
        Self { subject, status, detail: detail.into(), hint: None }
    }

    pub fn from_error(subject: Subject, error: &anyhow::Error) -> Self {
        let UserError { message, hint } = UserError::from_chain(error);
        Self { subject, status: FindingStatus::Fail, detail: message, hint }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
