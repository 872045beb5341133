//! Schedules the agents' provider calls and handles failed, invalid and truncated replies.

mod chunked_request;
mod context;
mod discovery;
mod generation;
mod model_client;
mod scheduler;
mod stage_inputs;
mod stages;

pub use self::context::{ProviderConnection, WorkflowContext};
pub(super) use self::discovery::{accept_default_answers, request_change, run_discovery_turn};
pub(super) use self::generation::generate_design;
