//! Coding agents: their backends, and conversations with them.

pub mod acp;
mod backend;
pub mod classify;
mod connector;
pub mod conversation;
pub mod cursor;
mod environment;
mod pool;
pub mod scripted;
mod stderr_tail;
mod unavailable;

pub use backend::{Backend, BackendError, BackendErrorKind, TurnEvent};
pub use connector::Connector;
pub use environment::{AgentEnvironment, RUN_VARIABLE, TAG_VARIABLE, ToolAccess};
pub use pool::BackendPool;
pub use stderr_tail::{StderrTail, drain_lines};
pub use unavailable::UnavailableBackend;
