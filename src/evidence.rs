//! Evidence that a task is done, and findings that only a review can clear.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What the gates established about the current tree.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Assessment {
    pub evidence: Option<Evidence>,
    pub findings: Vec<Finding>,
    /// The changed tests and configuration, if there is a finding.
    pub suspect_paths: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// The task's acceptance command failed before the cycle, and passes after it.
    Acceptance,
    /// The checks fail with the cycle's tests on the earlier code, and pass on the new code.
    Test,
    /// A reviewer approved.
    Review,
    #[serde(other)]
    Unknown,
}

/// A sign that the tests were weakened, or that work was discarded. An honest change can cause one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub message: String,
    /// An excerpt of the failing command's output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    EarlierTestsFail,
    NoReport,
    FewerTests,
    NewSkip,
    /// The check exited with 0, although its runner reported a failed test.
    FailureReported,
    AssertionChanged,
    AcceptanceChanged,
    DiscardedWork,
    ChangedAfterReview,
    #[serde(other)]
    Unknown,
}

impl Finding {
    pub fn new(kind: FindingKind, message: String) -> Self {
        Self { kind, message, output: None }
    }
}

/// Ignores `output`, which contains timings.
impl PartialEq for Finding {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, &self.message) == (other.kind, &other.message)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Acceptance => "acceptance",
            Self::Test => "test",
            Self::Review => "review",
            Self::Unknown => "unknown",
        })
    }
}
