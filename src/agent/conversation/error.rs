//! Why a message was not delivered and answered.

use crate::agent::BackendError;
use crate::budget::BudgetError;
use crate::events::Purpose;
use crate::process::Signal;

#[derive(Debug, thiserror::Error)]
pub enum ConversationError {
    #[error(transparent)]
    Turn(#[from] TurnError),
    #[error(transparent)]
    Budget(#[from] BudgetError),
    #[error(transparent)]
    Interrupted(#[from] Signal),
    #[error(transparent)]
    Environment(#[from] anyhow::Error),
}

/// A backend error that remained after all retries.
#[derive(Debug, thiserror::Error)]
pub enum TurnError {
    #[error("cannot start an agent: {error}")]
    Startup { error: BackendError, hint: String },
    /// Attributed to the task: the agent worked until the phase timeout, or the model refused.
    #[error("the {0} turn failed: {1}")]
    Unfinished(Purpose, BackendError),
    /// Attributed to the backend, never to the task.
    #[error("the {0} turn failed: {1}")]
    Service(Purpose, BackendError),
    #[error("a usage limit is reached (--wait-for-limits waits for its reset): {0}")]
    UsageLimit(BackendError),
}
