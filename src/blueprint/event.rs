//! Workflow progress events. Their serialized names are part of the HTTP API.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::BlueprintStatus;
use super::model::DesignStage;

/// The agent that makes a provider call.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Agent {
    Discovery,
    /// Applies a requested change to the understanding.
    Change,
    Requirements,
    Architecture,
    Database,
    Api,
    Devops,
    Summarizer,
    Reviewer,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    WorkflowStarted {
        /// The stages whose documents are up to date and are reused.
        #[serde(rename = "kept")]
        reused_stages: Vec<DesignStage>,
    },
    AgentStarted {
        agent: Agent,
        /// 1 for the agent's first run in this generation.
        invocation: u32,
        /// The reasons for regenerating an existing document.
        reasons: Vec<String>,
    },
    /// A chunk of a reply was received. Emitted at high frequency, for the live view only.
    #[schemars(skip)]
    AgentProgress {
        agent: Agent,
        bytes: usize,
    },
    AgentRetrying {
        agent: Agent,
        message: String,
    },
    AgentCompleted {
        agent: Agent,
        invocation: u32,
        duration_ms: u64,
    },
    AgentFailed {
        agent: Agent,
        invocation: u32,
        message: String,
    },
    ReviewStarted,
    ReviewCompleted {
        score: f64,
        issues: usize,
        blocking: usize,
    },
    ReviewFailed {
        message: String,
    },
    /// The files can be fetched. The final `workflow_completed` or `workflow_failed` follows.
    ArtifactsReady {
        artifacts: Vec<String>,
    },
    WorkflowCompleted {
        status: BlueprintStatus,
    },
    WorkflowFailed {
        status: BlueprintStatus,
        message: String,
    },
}

impl From<DesignStage> for Agent {
    fn from(stage: DesignStage) -> Self {
        match stage {
            DesignStage::Requirements => Self::Requirements,
            DesignStage::Architecture => Self::Architecture,
            DesignStage::Database => Self::Database,
            DesignStage::Api => Self::Api,
            DesignStage::Devops => Self::Devops,
        }
    }
}

display_as_serialized!(Agent);
