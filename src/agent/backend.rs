//! The interface between the workflows and a coding agent.

use std::fmt;
use std::sync::mpsc::Receiver;

use crate::config::Money;
use crate::events::{Activity, AgentId, Permission, Usage};
use crate::process::Signal;
use crate::routing::{BackendName, Catalog, LimitDetails, Model};

/// Dropping a backend terminates every process that it started.
pub trait Backend: Send {
    fn name(&self) -> &str;

    /// Directs `list_models` to `agent`. Only a backend of several agents has an effect.
    fn select_agent(&mut self, _agent: &BackendName) -> anyhow::Result<()> {
        Ok(())
    }

    /// Returns what the user must be told before the first turn.
    fn list_warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether an idle timeout may be the only sign of a usage limit.
    fn is_idle_at_usage_limit(&self) -> bool {
        false
    }

    /// Also verifies that the backend starts and that the account is accepted.
    fn list_models(&mut self) -> Result<Catalog, BackendError>;

    /// Starts an agent with an empty conversation.
    fn start_agent(&mut self, model: &Model) -> Result<AgentId, BackendError>;

    /// Reattaches to `agent` and its conversation, after an error or from an earlier run.
    fn resume_agent(&mut self, agent: &AgentId, model: &Model) -> Result<(), BackendError>;

    /// Starts a turn. The channel is bounded, so the agent's output rate cannot increase memory
    /// use.
    fn send_message(
        &mut self,
        agent: &AgentId,
        message: &str,
    ) -> Result<Receiver<TurnEvent>, BackendError>;

    /// Requests cancellation. The turn's channel still delivers `TurnEvent::Ended`.
    fn cancel_turn(&mut self, agent: &AgentId, run: &str);

    /// Kills the backend's process. The next call starts a new one.
    fn kill(&mut self);

    /// Returns the id of the supervisor of the backend's process, if one is running.
    fn get_supervisor_pid(&self) -> Option<u32> {
        None
    }

    /// Returns the cumulative list price of `agent`, or `None` if the backend has not reported one.
    fn get_cost(&mut self, agent: &AgentId) -> Result<Option<Money>, BackendError>;

    /// Whether `get_cost` may still increase after a turn has ended.
    fn is_cost_delayed(&self) -> bool {
        true
    }

    fn close_agent(&mut self, agent: &AgentId);

    /// Returns the hint to print after a startup error.
    fn get_hint(&self, failure: &BackendError) -> String;
}

pub enum TurnEvent {
    Started {
        run: String,
    },
    Activity(Activity),
    Permission(Permission),
    /// The turn's cumulative usage.
    Usage(Usage),
    /// An error in the agent's text. It applies only if the turn changed nothing.
    ErrorText(BackendError),
    /// Derived from the backend's status, never from the agent's text.
    Ended(Result<(), BackendError>),
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct BackendError {
    pub kind: BackendErrorKind,
    pub message: String,
    /// Applies only to `BackendErrorKind::UsageLimit`.
    pub limit: LimitDetails,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BackendErrorKind {
    /// The network, a rate limit or an overloaded service.
    Transient,
    /// The backend's process exited, or a turn's stream could not be reconnected.
    Disconnected,
    /// The backend sent a malformed message.
    Protocol,
    /// The account's credit or usage quota is exhausted.
    UsageLimit,
    Unauthorized,
    /// The agent reported at startup that it has no credentials.
    LoggedOut,
    /// The request is invalid, so a retry cannot succeed.
    Rejected,
    UnknownAgent,
    /// The session's history no longer fits in the model's context window.
    ContextWindowFull,
    /// The model declined the task.
    Refused,
    /// The turn ended with no text, tool call or change.
    EmptyTurn,
    Cancelled,
    Unknown,
    Idle,
    TimedOut,
    Interrupted(Signal),
}

impl BackendErrorKind {
    pub fn with_message(self, message: impl fmt::Display) -> BackendError {
        BackendError { kind: self, message: message.to_string(), limit: LimitDetails::default() }
    }
}

impl From<Signal> for BackendError {
    fn from(signal: Signal) -> Self {
        BackendErrorKind::Interrupted(signal).with_message(signal)
    }
}

impl BackendError {
    /// Whether the backend's process must be killed before the next call.
    pub fn is_connection_lost(&self) -> bool {
        matches!(self.kind, BackendErrorKind::Disconnected | BackendErrorKind::Protocol)
    }
}
