//! Why a cycle ended without a result. Only `CycleError::Task` is attributed to the task.

use crate::agent::conversation::{ConversationError, TurnError};
use crate::budget::BudgetError;
use crate::process::Signal;
use crate::tasks::TaskId;
use crate::verify::Violation;

#[derive(Debug, thiserror::Error)]
pub enum CycleError {
    #[error("{}", .0.iter().map(Violation::to_string).collect::<Vec<_>>().join("; "))]
    Task(Vec<Violation>),
    #[error("its verified work waits on the branch {branch}, because {reason}")]
    MergeDeferred { reason: String, branch: String },
    #[error("the task was cancelled during its cycle")]
    Cancelled,
    #[error(transparent)]
    Environment(anyhow::Error),
    #[error(transparent)]
    Backend(TurnError),
    #[error(transparent)]
    Budget(#[from] BudgetError),
    #[error(transparent)]
    Interrupted(#[from] Signal),
}

impl CycleError {
    pub fn format_for_task(&self, task: &TaskId) -> String {
        match self {
            Self::Task(_) => format!("task {task} failed: {self}"),
            Self::MergeDeferred { .. } => format!("task {task} is not merged: {self}"),
            _ => self.to_string(),
        }
    }
}

/// A child process that a signal interrupted returns that signal as an `anyhow::Error`.
impl From<anyhow::Error> for CycleError {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().map_or_else(Self::Environment, Self::Interrupted)
    }
}

impl From<ConversationError> for CycleError {
    fn from(error: ConversationError) -> Self {
        match error {
            ConversationError::Turn(error @ TurnError::Unfinished(..)) => {
                Self::Task(vec![Violation::TurnFailed(error)])
            }
            ConversationError::Turn(error) => Self::Backend(error),
            ConversationError::Budget(error) => error.into(),
            ConversationError::Interrupted(signal) => signal.into(),
            ConversationError::Environment(error) => error.into(),
        }
    }
}
